"""TensorFlow's quantile, histogram, count and summary ops: eager, and without TensorFlow.

Function names, argument names, defaults and named-tuple fields are TensorFlow's. Every function
takes `name` and ignores it. Serialized messages are `bytes`.
"""

from ogive.ops._bucketing import bucketize_with_input_boundaries, quantiles
from ogive.ops._debug import debug_numeric_summary
from ogive.ops._ragged import ragged_count_sparse_output
from ogive.ops._resources import (
    create_quantile_accumulator,
    quantile_accumulator_add_summaries,
    quantile_accumulator_deserialize,
    quantile_accumulator_flush,
    quantile_accumulator_flush_summary,
    quantile_accumulator_get_buckets,
    quantile_accumulator_is_initialized,
    quantile_accumulator_serialize,
    quantile_stream_resource_handle_op,
)
from ogive.ops._sketching import make_quantile_summaries, quantile_buckets
from ogive.ops._stats import boosted_trees_make_stats_summary
from ogive.ops._summaries import histogram_summary, merge_summary, scalar_summary

__all__ = [
    "boosted_trees_make_stats_summary",
    "bucketize_with_input_boundaries",
    "create_quantile_accumulator",
    "debug_numeric_summary",
    "histogram_summary",
    "make_quantile_summaries",
    "merge_summary",
    "quantile_accumulator_add_summaries",
    "quantile_accumulator_deserialize",
    "quantile_accumulator_flush",
    "quantile_accumulator_flush_summary",
    "quantile_accumulator_get_buckets",
    "quantile_accumulator_is_initialized",
    "quantile_accumulator_serialize",
    "quantile_buckets",
    "quantile_stream_resource_handle_op",
    "quantiles",
    "ragged_count_sparse_output",
    "scalar_summary",
]
