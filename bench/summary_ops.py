"""Times the stats, ragged count, numeric and histogram summaries beside TensorFlow's.

Usage: python bench/summary_ops.py [--tensorflow1 PYTHON] [--tensorflow2 PYTHON]

Only TensorFlow 1 has a kernel for the stats summary. Its inputs are already tensors when timed.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import best_time, print_table
from tensorflow_peer import time_tensorflow

from ogive import ops

N_NODES, N_BUCKETS = 32, 256


def their_stats(nodes: Any, pair: Any, features: Any, sizes: Any) -> Callable:
    import tensorflow as tf

    def held(array: Any) -> Any:  # a constant would be folded, and a feed may be copied
        return tf.Variable(array, trainable=False)

    summary = tf.raw_ops.BoostedTreesMakeStatsSummary(
        node_ids=held(nodes),
        gradients=held(pair[0]),
        hessians=held(pair[1]),
        bucketized_features_list=[held(feature) for feature in features],
        max_splits=int(sizes[0]),
        num_buckets=int(sizes[1]),
    )
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return lambda: session.run(summary)


def their_ragged(splits: Any, values: Any) -> Callable:
    import tensorflow as tf

    splits, values, weights = tf.constant(splits), tf.constant(values), tf.zeros(0, tf.int64)
    return lambda: tf.raw_ops.RaggedCountSparseOutput(
        splits=splits, values=values, weights=weights, binary_output=False
    )


def their_numeric(values: Any) -> Callable:
    import tensorflow as tf

    values = tf.constant(values)
    return lambda: tf.raw_ops.DebugNumericSummary(input=values, tensor_name="t:0")


def their_histogram(values: Any) -> Callable:
    import tensorflow as tf

    values = tf.constant(values)
    return lambda: tf.raw_ops.HistogramSummary(tag="h", values=values)


def row(
    label: str, size: int, ours: Callable, python: str | None, theirs: Callable, **arrays: Any
) -> list[str]:
    our_time = best_time(ours) / size * 1e9
    if python is None:
        return [label, f"{our_time:.2f}", "not run", ""]
    their_time = time_tensorflow(python, theirs, 5, **arrays) / size * 1e9
    return [label, f"{our_time:.2f}", f"{their_time:.1f}", f"{their_time / our_time:.1f}x"]


def rows(tensorflow1: str | None, tensorflow2: str | None) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    nodes = random.integers(0, N_NODES, 1_000_000, np.int32)
    pair = random.random((2, len(nodes), 1), np.float32)
    features = random.integers(0, N_BUCKETS, (32, len(nodes)), np.int32)
    sizes = N_NODES, N_BUCKETS
    yield row(
        "stats summary, 32 columns of 1M",
        features.size,
        lambda: ops.boosted_trees_make_stats_summary(nodes, *pair, list(features), *sizes),
        tensorflow1,
        their_stats,
        nodes=nodes,
        pair=pair,
        features=features,
        sizes=sizes,
    )

    words = random.zipf(1.3, 4_000_000) % 1_000_000
    splits = np.arange(0, len(words) + 1, 40)
    yield row(
        "ragged count, 4M Zipf values, 40 a row",
        len(words),
        lambda: ops.ragged_count_sparse_output(splits, words, None, False),
        tensorflow2,
        their_ragged,
        splits=splits,
        values=words,
    )

    values = random.standard_normal(16_000_000, np.float32)
    yield row(
        "numeric summary, 16M float32",
        len(values),
        lambda: ops.debug_numeric_summary(values),
        tensorflow2,
        their_numeric,
        values=values,
    )
    yield row(
        "histogram summary, 16M float32",
        len(values),
        lambda: ops.histogram_summary("h", values),
        tensorflow2,
        their_histogram,
        values=values,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorflow1", metavar="PYTHON", help="a Python with TensorFlow 1.15.5")
    parser.add_argument("--tensorflow2", metavar="PYTHON", help="a Python with TensorFlow 2")
    header = ["Op", "ogive, ns a value", "TensorFlow", "Speed-up"]
    print_table(header, rows(**vars(parser.parse_args())))
