"""A pickle names the private module of its class. These are the names that releases have used."""

import sys

from ogive._base.deferred import DeferredModule

# The old name, and the module that holds today what was public in it.
_MOVED = {
    "_accumulator": "_tensorflow.accumulator",
    "_bins": "_binning.bins",
    "_boosting.training": "_boosting.fitting.training",
    "_checkpoint": "_format.persistent",
    "_errors": "_base.errors",
    "_histogram": "_binning.histogram",
    "_kernels.simd": "_kernels.base.simd",
    "_registry": "_accumulating.registry",
    "_rounds": "_tensorflow.stamps",
    "_tensorflow.registry": "_accumulating.registry",
}

for _old, _new in _MOVED.items():
    sys.modules[f"ogive.{_old}"] = DeferredModule(f"ogive.{_old}", f"ogive.{_new}")
