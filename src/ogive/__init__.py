"""Streaming weighted quantiles, bins and gradient histograms, with a certified error."""

import importlib as _importlib
import typing as _typing

from ogive import _moved  # noqa: F401
from ogive._base.threads import importing as _importing

__version__ = "3.0.0"

__all__ = [
    "Accumulator",
    "Bins",
    "Booster",
    "CheckpointError",
    "GroupedSketch",
    "Histogram",
    "InvalidArgumentError",
    "NotFoundError",
    "QuantileAccumulator",
    "ReadError",
    "Sketch",
    "StaleStampError",
    "Window",
    "compare",
    "from_bytes",
    "kernel_tier",
    "load",
    "reset",
    "sketch",
    "weight_of_evidence",
]

# Each name is imported on first use, so that the command loads only what it runs.
_HOMES = {
    "Accumulator": "_accumulating.accumulator",
    "Bins": "_binning.bins",
    "Booster": "_boosting",
    "CheckpointError": "_base.errors",
    "GroupedSketch": "_sketch.groups.grouped",
    "Histogram": "_binning.histogram",
    "InvalidArgumentError": "_base.errors",
    "NotFoundError": "_base.errors",
    "QuantileAccumulator": "_tensorflow.accumulator",
    "ReadError": "_base.errors",
    "Sketch": "_sketch.sketch",
    "StaleStampError": "_base.errors",
    "Window": "_sketch.window",
    "compare": "_sketch.comparing",
    "from_bytes": "_format.persistent",
    "kernel_tier": "_kernels.base.simd",
    "load": "_format.persistent",
    "reset": "_accumulating.registry",
    "sketch": "_sketch.streaming",
    "weight_of_evidence": "_scorecards.evidence",
}

if _typing.TYPE_CHECKING:
    from ogive._accumulating.accumulator import Accumulator
    from ogive._accumulating.registry import reset
    from ogive._base.errors import (
        CheckpointError,
        InvalidArgumentError,
        NotFoundError,
        ReadError,
        StaleStampError,
    )
    from ogive._binning.bins import Bins
    from ogive._binning.histogram import Histogram
    from ogive._boosting import Booster
    from ogive._format.persistent import from_bytes, load
    from ogive._kernels.base.simd import kernel_tier
    from ogive._scorecards.evidence import weight_of_evidence
    from ogive._sketch.comparing import compare
    from ogive._sketch.groups.grouped import GroupedSketch
    from ogive._sketch.sketch import Sketch
    from ogive._sketch.streaming import sketch
    from ogive._sketch.window import Window
    from ogive._tensorflow.accumulator import QuantileAccumulator
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ogive' has no attribute {name!r}")
        with _importing:
            found = getattr(_importlib.import_module(f"ogive.{_HOMES[name]}"), name)
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
