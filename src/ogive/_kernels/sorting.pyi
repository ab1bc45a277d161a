# This module has only a C interface: see pyx/sorting.pxd.
