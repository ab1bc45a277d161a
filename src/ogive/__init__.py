"""Streaming weighted quantiles, bins and gradient histograms, with a certified error."""

from ogive import _moved  # noqa: F401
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
from ogive._sketch.comparing import compare
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.streaming import sketch
from ogive._sketch.window import Window
from ogive._tensorflow.accumulator import QuantileAccumulator
from ogive._tensorflow.registry import reset

__version__ = "2.0.0"

__all__ = [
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
]
