"""`make_quantile_summaries` and `quantiles`, beside TensorFlow 1.15.5 in another interpreter."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from harness import best_time, make_table, make_weights, print_table
from tensorflow_peer import time_tensorflow

from ogive import ops

EPSILON = 1e-3
N_BUCKETS = 256


def prepare_tensorflow(
    columns: np.ndarray,
    weights: np.ndarray | None = None,
    epsilon: np.ndarray | None = None,
    buckets: np.ndarray | None = None,
) -> Callable[[], object]:
    """The inputs sit in variables and the outputs are not fetched, so only the op is timed."""
    import tensorflow as tf
    from tensorflow.contrib.boosted_trees.python.ops import quantile_ops

    session = tf.Session()

    def resident(array: np.ndarray) -> object:
        source = tf.placeholder(array.dtype, array.shape)
        variable = tf.Variable(source)
        session.run(variable.initializer, {source: array})
        return variable

    dense = [resident(column[:, None]) for column in columns]
    if buckets is None:
        made = quantile_ops.make_quantile_summaries(
            dense, [], [], [], resident(weights[:, None]), float(epsilon)
        )
    else:
        made = quantile_ops.quantiles(dense, [], [resident(row) for row in buckets], [], [])
    return lambda: session.run(made[0][0].op)


def measure(python: str | None) -> Iterator[list[str]]:
    columns = np.ascontiguousarray(make_table().T)
    weights = make_weights().astype(np.float32)
    shares = np.linspace(0, 1, N_BUCKETS)
    buckets = np.quantile(columns[:, :50_000], shares, axis=1).T.astype(np.float32)
    cases = [
        (
            f"`make_quantile_summaries`, epsilon {EPSILON}",
            lambda: ops.make_quantile_summaries(columns, [], [], [], weights, EPSILON),
            {"weights": weights, "epsilon": EPSILON},
        ),
        (
            f"`quantiles`, {N_BUCKETS} buckets",
            lambda: ops.quantiles(columns, [], buckets, [], []),
            {"buckets": buckets},
        ),
    ]
    for label, work, arrays in cases:
        ours = best_time(work) * 1e9 / columns.size
        if python is None:
            yield [label, f"{ours:.2f}", "not run", ""]
            continue
        seconds = time_tensorflow(python, prepare_tensorflow, columns=columns, **arrays)
        theirs = seconds * 1e9 / columns.size
        yield [label, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorflow1", metavar="PYTHON", help="a Python with TensorFlow 1.15.5")
    header = ["Op, 32 columns of 1M", "ogive, ns a value", "TensorFlow 1.15.5", "Speed-up"]
    print_table(header, measure(parser.parse_args().tensorflow1))


if __name__ == "__main__":
    main()
