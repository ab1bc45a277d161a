# This module has only a C interface: see pyx/sketch/refine.pxd.
