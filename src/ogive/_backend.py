"""The one place that picks the CPU or the GPU for per-row work."""

from ogive._cpu.binning import bucketize
from ogive._cpu.bucket_counts import count_values, stack_codes
from ogive._cpu.histograms import build_histogram
from ogive._cpu.moments import measure_moments
from ogive._cpu.ragged import count_ragged
from ogive._cpu.sketching import fold_table

__all__ = [
    "bucketize",
    "build_histogram",
    "count_ragged",
    "count_values",
    "fold_table",
    "measure_moments",
    "stack_codes",
]
