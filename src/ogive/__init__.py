"""Streaming weighted quantiles, bins and gradient histograms, with a certified error."""

from ogive._accumulator import QuantileAccumulator
from ogive._bins import Bins
from ogive._boosting import Booster
from ogive._checkpoint import from_bytes, load
from ogive._errors import CheckpointError, InvalidArgumentError, NotFoundError, StaleStampError
from ogive._histogram import Histogram
from ogive._kernels.simd import kernel_tier
from ogive._registry import reset
from ogive._sketch import Sketch

__version__ = "1.0.0"

__all__ = [
    "Bins",
    "Booster",
    "CheckpointError",
    "Histogram",
    "InvalidArgumentError",
    "NotFoundError",
    "QuantileAccumulator",
    "Sketch",
    "StaleStampError",
    "from_bytes",
    "kernel_tier",
    "load",
    "reset",
]
