"""Summaries as TensorFlow's messages. A field that TensorFlow skips carries the exact state."""

import functools
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ogive._base.errors import InvalidArgumentError
from ogive._format.persistent import from_bytes
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.tensorflow.entries import from_entries, thinned, to_entries
from ogive._kernels.tensorflow.stream import check_totals
from ogive._sketch.sketch import Sketch
from ogive._sketch.state import NO_DATA
from ogive._tensorflow.protos import Field, define, parse

_ENTRY_FIELDS = ("value", "weight", "min_rank", "max_rank")

# Field 1 of 20 bytes, holding float fields 1 to 4. protobuf parses a run of these much
# faster than Python adds entries one by one.
_BLANK_ENTRY = b"\x0a\x14" + b"".join(bytes([field << 3 | 5, 0, 0, 0, 0]) for field in (1, 2, 3, 4))
_ENTRY_LAYOUT = np.dtype([("head", "<u2"), ("fields", [("tag", "u1"), ("number", "<f4")], 4)])


@functools.cache
def messages() -> SimpleNamespace:
    return define(
        QuantileConfig=[Field(1, "eps", "double"), Field(2, "num_quantiles", "int64")],
        QuantileEntry=[Field(i, name, "float") for i, name in enumerate(_ENTRY_FIELDS, 1)],
        QuantileSummaryState=[
            Field(1, "entries", "QuantileEntry", repeated=True),
            Field(1000, "ogive_sketch", "bytes"),  # a one-column Sketch
        ],
        QuantileStreamState=[Field(1, "summaries", "QuantileSummaryState", repeated=True)],
    )


def encode_summary(summary: Summary, epsilon: float) -> bytes:
    """Return a QuantileSummaryState. `epsilon` is TensorFlow's, here and below."""
    message = messages().QuantileSummaryState()
    _write(message, thinned(summary, epsilon), epsilon)
    return bytes(message.SerializeToString())


def encode_stream(summary: Summary, epsilon: float) -> bytes:
    """Return a QuantileStreamState of at most one level. It drops no value, being a checkpoint."""
    message = messages().QuantileStreamState()
    if summary.size:
        _write(message.summaries.add(), summary, epsilon)
    message.summaries.add()  # the scratch summary
    return bytes(message.SerializeToString())


def decode_summary(data: object, argument: str) -> Summary:
    return _read(parse(messages().QuantileSummaryState, data, argument), argument)


def decode_stream(data: object, epsilon: float) -> Summary:
    """Merge the levels, which are all the summaries but the last."""
    message = parse(messages().QuantileStreamState, data, "stream_state")
    levels = [
        _read(level, f"level {index} of stream_state")
        for index, level in enumerate(message.summaries[:-1])
    ]
    while len(levels) > 1:  # as a tree, so that many levels cost no more than sorting them
        pairs = zip(levels[::2], [*levels[1::2], NO_DATA], strict=False)
        levels = [left.merged(right, epsilon / 2) for left, right in pairs]
        for level in levels:
            check_totals(level)
    return levels[0] if levels else NO_DATA


def check_float32(summary: Summary) -> Summary:
    values = summary.to_array()[:, 0]
    with np.errstate(over="ignore"):
        if (values.astype(np.float32) != values).any():
            raise ValueError("its values are not float32")
    return summary


def _write(message: Any, summary: Summary, epsilon: float) -> None:
    if summary.size:
        # No op reads the moments, and their last digits differ on a GPU.
        plain = Summary.from_array(summary.to_array(), summary.count, summary.missing, (0, 0, 0))
        message.ogive_sketch = Sketch._of_summary(epsilon / 2, plain).to_bytes()
        _write_entries(message, summary)


def _write_entries(message: Any, summary: Summary) -> None:
    check_totals(summary)
    records = np.frombuffer(bytearray(_BLANK_ENTRY * summary.size), _ENTRY_LAYOUT)
    records["fields"]["number"] = to_entries(summary)
    message.MergeFromString(records.tobytes())


def _read(message: Any, argument: str) -> Summary:
    try:
        if message.ogive_sketch:
            return _read_exact(message)
        rows = map(operator.attrgetter(*_ENTRY_FIELDS), message.entries)
        summary = from_entries(np.fromiter(rows, np.dtype((np.float32, 4)), len(message.entries)))
        check_totals(summary)
    except ValueError as error:
        raise InvalidArgumentError(f"{argument} is not a valid summary: {error}") from None
    return summary


def _read_exact(message: Any) -> Summary:
    sketch = from_bytes(message.ogive_sketch)
    if not isinstance(sketch, Sketch) or sketch._schema.n_columns != 1 or sketch._schema.kinds:
        raise ValueError("its exact state is not a sketch of one column")
    summary = check_float32(sketch._summaries()[0])
    # TensorFlow reads the entries, so both must tell the same story.
    expected = messages().QuantileSummaryState(ogive_sketch=message.ogive_sketch)
    _write_entries(expected, summary)
    message.DiscardUnknownFields()
    if message.SerializeToString() != expected.SerializeToString():
        raise ValueError("its entries differ from its exact state, so one of them was altered")
    return summary
