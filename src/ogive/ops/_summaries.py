"""The ops that make and merge TensorBoard's Summary messages."""

import math
import sys
from collections.abc import Iterator, Sized
from functools import cache
from typing import Any

import numpy as np

from ogive._accumulating.arguments import as_text
from ogive._base.errors import InvalidArgumentError
from ogive._compute import dispatch
from ogive._compute.edges import Edges
from ogive._input import to_host, using_gpu_of
from ogive._tensorflow.operands import as_reals
from ogive._tensorflow.protos import check_size, parse
from ogive.ops._event_messages import messages


def scalar_summary(tags: Any, values: Any, name: str | None = None) -> bytes:
    """Make a TensorBoard summary with one number for each tag.

    Parameters
    ----------
    tags : str or array_like of str
        Of any shape.
    values : float or array_like
        Of the same shape, and rounded to float32.
    name : str, optional
        Ignored.

    Returns
    -------
    bytes
        A serialized `Summary`.

    Raises
    ------
    InvalidArgumentError
        If the shapes differ, or a tag is not text.

    Examples
    --------
    >>> from ogive import ops
    >>> from tensorboard.compat.proto.summary_pb2 import Summary
    >>> [value] = Summary.FromString(ops.scalar_summary("loss", 0.25)).value
    >>> value.tag, value.simple_value
    ('loss', 0.25)
    """
    tags, values = np.array(tags, object), as_reals(to_host(values, "values"), "values")
    if tags.shape != values.shape:
        raise InvalidArgumentError(f"tags has shape {tags.shape}, but values has {values.shape}")
    with np.errstate(over="ignore", under="ignore"):
        numbers = values.astype(np.float32).ravel().tolist()
    summary = messages().Summary()
    for tag, number in zip(tags.ravel(), numbers, strict=True):
        summary.value.add(tag=as_text(tag, "tags"), simple_value=number)
    return bytes(summary.SerializeToString())


def histogram_summary(tag: str | bytes, values: Any, name: str | None = None) -> bytes:
    """Make a TensorBoard summary with one histogram, in TensorFlow's buckets.

    Parameters
    ----------
    tag : str or bytes
        The histogram's name.
    values : array_like
        Finite numbers, of any shape.
    name : str, optional
        Ignored.

    Returns
    -------
    bytes
        A serialized `Summary`.

    Raises
    ------
    InvalidArgumentError
        If a value is NaN or infinite, or the tag is not text.

    Examples
    --------
    >>> from ogive import ops
    >>> from tensorboard.compat.proto.summary_pb2 import Summary
    >>> [value] = Summary.FromString(ops.histogram_summary("w", [1, 2, 4])).value
    >>> value.histo.num, value.histo.sum
    (3.0, 7.0)
    """
    tag, values = as_text(tag, "tag"), as_reals(values, "values", gpu=True)
    limits, edges = _buckets()
    with using_gpu_of(values):
        counts, least, greatest, total, squares = dispatch.count_values(edges, values.reshape(-1))
    if math.isnan(total) or math.isinf(least) or math.isinf(greatest):
        raise InvalidArgumentError(f"the values for histogram {tag!r} hold NaN or infinity")
    counts = np.append(counts[:-2], counts[-2:].sum())  # no limit is above the largest float64
    written = (counts > 0) | np.append(counts[1:] > 0, True)
    histogram = {
        "min": least,
        "max": greatest,
        "num": values.size,
        "sum": total,
        "sum_squares": squares,
        "bucket_limit": np.compress(written, limits).tolist(),
        "bucket": counts[written].tolist(),
    }
    return bytes(messages().Summary(value=[{"tag": tag, "histo": histogram}]).SerializeToString())


@cache
def _buckets() -> tuple[list[float], Edges]:
    """The limits, and the edges with which the search sends a value on a limit to the right."""
    positive = [1e-12]
    while (limit := positive[-1] * 1.1) < 1e20:
        positive.append(limit)
    positive.append(sys.float_info.max)
    limits = [*(-limit for limit in reversed(positive)), 0.0, *positive]
    below = np.array([math.nextafter(limit, -math.inf) for limit in limits])
    return limits, Edges([below])


def merge_summary(inputs: Any, name: str | None = None) -> bytes:
    """Join TensorBoard summaries, whatever kinds of values they hold.

    Parameters
    ----------
    inputs : bytes, or lists or arrays of bytes
        Serialized `Summary` messages.
    name : str, optional
        Ignored.

    Returns
    -------
    bytes
        One `Summary` with all their values, in order.

    Raises
    ------
    InvalidArgumentError
        If a message is malformed, or a tag that is not empty repeats.

    Examples
    --------
    >>> from ogive import ops
    >>> parts = [ops.scalar_summary("a", 1), ops.scalar_summary("b", 2)]
    >>> ops.merge_summary(parts) == ops.scalar_summary(["a", "b"], [1, 2])
    True
    """
    merged, tags = messages().RawSummary(), set()
    parts = list(_flatten(inputs))
    check_size(sum(len(part) for part in parts if isinstance(part, Sized)), "the sum of inputs")
    for index, data in enumerate(parts):
        argument = f"inputs[{index}]"
        for value in parse(messages().Summary, data, argument).value:
            if value.tag and value.tag in tags:
                raise InvalidArgumentError(f"{argument} repeats the tag {value.tag!r}")
            tags.add(value.tag)
        merged.value.extend(parse(messages().RawSummary, data, argument).value)
    return bytes(merged.SerializeToString())


def _flatten(inputs: Any) -> Iterator[object]:
    if isinstance(inputs, np.ndarray):
        yield from inputs.ravel().tolist()
    elif isinstance(inputs, list | tuple):
        for item in inputs:
            yield from _flatten(item)
    else:
        yield inputs
