"""The one place that picks the CPU or the GPU for per-row work."""

from ogive._cpu.binning import bucketize
from ogive._cpu.histograms import build_histogram
from ogive._cpu.sketching import fold_table

__all__ = ["bucketize", "build_histogram", "fold_table"]
