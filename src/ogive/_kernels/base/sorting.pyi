# This module has only a C interface: see pyx/base/sorting.pxd.
