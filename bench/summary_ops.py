"""Times the stats, ragged count, numeric and histogram summaries beside TensorFlow's.

Usage: python bench/summary_ops.py PYTHON_WITH_TENSORFLOW_1 PYTHON_WITH_TENSORFLOW_2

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


def row(label: str, size: int, target: float, ours: Callable, theirs: float) -> list[str]:
    seconds = best_time(ours)
    times = [f"{time / size * 1e9:.2f}" for time in (seconds, theirs)]
    return [label, *times, f"{theirs / seconds:.1f}x", f"{target:g}x"]


def rows(python1: str, python2: str) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    nodes = random.integers(0, N_NODES, 1_000_000, np.int32)
    pair = random.random((2, len(nodes), 1), np.float32)
    features = random.integers(0, N_BUCKETS, (32, len(nodes)), np.int32)
    sizes = N_NODES, N_BUCKETS
    yield row(
        "stats summary, 32 columns of 1M",
        features.size,
        1.5,
        lambda: ops.boosted_trees_make_stats_summary(nodes, *pair, list(features), *sizes),
        time_tensorflow(
            python1, their_stats, 5, nodes=nodes, pair=pair, features=features, sizes=sizes
        ),
    )

    words = random.zipf(1.3, 4_000_000) % 1_000_000
    splits = np.arange(0, len(words) + 1, 40)
    yield row(
        "ragged count, 4M Zipf values, 40 a row",
        len(words),
        4,
        lambda: ops.ragged_count_sparse_output(splits, words, None, False),
        time_tensorflow(python2, their_ragged, 5, splits=splits, values=words),
    )

    values = random.standard_normal(16_000_000, np.float32)
    yield row(
        "numeric summary, 16M float32",
        len(values),
        5,
        lambda: ops.debug_numeric_summary(values),
        time_tensorflow(python2, their_numeric, 5, values=values),
    )
    yield row(
        "histogram summary, 16M float32",
        len(values),
        10,
        lambda: ops.histogram_summary("h", values),
        time_tensorflow(python2, their_histogram, 5, values=values),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python1", help="an interpreter with TensorFlow 1.15")
    parser.add_argument("python2", help="an interpreter with TensorFlow 2")
    header = ["Op", "ogive, ns per value", "TensorFlow", "Ratio", "Target"]
    print_table(header, rows(**vars(parser.parse_args())))
