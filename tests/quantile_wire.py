"""TensorFlow's view of the quantile messages, which knows nothing of the exact state."""

import numpy as np
from truth import exact_shares

from ogive import ops
from ogive._tensorflow.protos import Field, define

NAMES = ("value", "weight", "min_rank", "max_rank")
MESSAGES = define(
    Entry=[Field(number, name, "float") for number, name in enumerate(NAMES, 1)],
    Summary=[Field(1, "entries", "Entry", repeated=True)],
    Stream=[Field(1, "summaries", "bytes", repeated=True)],
)


def entries_of(summary):
    entries = MESSAGES.Summary.FromString(summary).entries
    return np.array([[getattr(entry, name) for name in NAMES] for entry in entries]).reshape(-1, 4)


def summary_of(rows):
    entries = [dict(zip(NAMES, row, strict=True)) for row in rows]
    return MESSAGES.Summary(entries=entries).SerializeToString()


def stream_of(*summaries):
    return MESSAGES.Stream(summaries=summaries).SerializeToString()


def summarize(values, weights=None, epsilon=1e-3):
    return ops.make_quantile_summaries([values], [], [], [], weights, epsilon).dense_summaries[0]


def assert_within(summary, data, weights, epsilon, rounding=1e-6):
    """Hold the entries against exact ranks, and their gaps against epsilon."""
    value, weight, min_rank, max_rank = entries_of(summary).T
    total = len(data) if weights is None else np.sum(weights, dtype=np.float64)
    below, through = exact_shares(data, weights, value)
    assert (value[0], value[-1]) == (data.min(), data.max())
    assert abs(max_rank[-1] / total - 1) <= rounding
    assert (min_rank / total <= below + rounding).all()
    assert (max_rank / total >= through - rounding).all()
    assert (weight / total <= through - below + rounding).all()
    assert ((max_rank - weight)[1:] - (min_rank + weight)[:-1]).max() / total <= epsilon + rounding
