# This module has only a C interface: see pyx/sketch/row_storage.pxd.
