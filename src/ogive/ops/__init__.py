"""TensorFlow's quantile, histogram, count and summary ops: eager, and without TensorFlow.

Function names, argument names, defaults and named-tuple fields are TensorFlow's. Every function
takes `name` and ignores it. Serialized messages are `bytes`.
"""

from ogive.ops._debug import debug_numeric_summary
from ogive.ops._ragged import ragged_count_sparse_output
from ogive.ops._stats import boosted_trees_make_stats_summary
from ogive.ops._summaries import histogram_summary, merge_summary, scalar_summary

__all__ = [
    "boosted_trees_make_stats_summary",
    "debug_numeric_summary",
    "histogram_summary",
    "merge_summary",
    "ragged_count_sparse_output",
    "scalar_summary",
]
