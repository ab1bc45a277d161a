"""What the accumulator class and the resource ops share: checked calls on a stamped stream."""

from typing import Any, NamedTuple

import numpy as np

from ogive._accumulating.arguments import as_integer, as_scalar, as_stamp, refusing
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._kernels.tensorflow.stream import Stream
from ogive._sketch.settings import check_epsilon
from ogive._tensorflow.features import Values, as_sorted
from ogive._tensorflow.messages import decode_stream, encode_stream, encode_summary

MAX_GENERATED_QUANTILES = 2**20  # the quantile rule returns this many whatever the data


class QuantileAccumulatorSerialize(NamedTuple):
    stamp_token: int
    stream_state: bytes
    are_buckets_ready: bool
    buckets: Values


def as_epsilon(value: Any) -> float:
    with refusing():
        return check_epsilon(as_scalar(value))


def as_flag(value: Any, name: str) -> bool:
    value = as_scalar(value)
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InvalidArgumentError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def new_stream(
    stamp_token: Any, epsilon: Any, num_quantiles: Any, max_elements: Any, generate_quantiles: Any
) -> Stream:
    if max_elements is not None:  # only a hint: a summary grows as its bound needs
        as_integer(max_elements, "max_elements", 1, MAX_COUNT)
    generate = as_flag(generate_quantiles, "generate_quantiles")
    most = MAX_GENERATED_QUANTILES if generate else MAX_COUNT
    count = as_integer(num_quantiles, "num_quantiles", 0, most)
    return Stream(as_stamp(stamp_token), as_epsilon(epsilon), count, generate)


def flush(stream: Stream, stamp_token: Any, next_stamp_token: Any) -> None:
    stream.flush(as_stamp(stamp_token), as_stamp(next_stamp_token, "next_stamp_token"))


def flush_summary(stream: Stream, stamp_token: Any, next_stamp_token: Any) -> bytes:
    return stream.flush_summary(
        as_stamp(stamp_token),
        as_stamp(next_stamp_token, "next_stamp_token"),
        lambda summary: encode_summary(summary, stream.epsilon),
    )


def serialize(stream: Stream) -> QuantileAccumulatorSerialize:
    stamp, summary, ready, buckets, _ = stream.serialize()
    state = encode_stream(summary, stream.epsilon)
    return QuantileAccumulatorSerialize(stamp, state, ready, buckets)


def deserialize(
    stream: Stream, stamp_token: Any, stream_state: Any, are_buckets_ready: Any, buckets: Any
) -> None:
    stream.deserialize(
        as_stamp(stamp_token),
        decode_stream(stream_state, stream.epsilon),
        as_flag(are_buckets_ready, "are_buckets_ready"),
        as_sorted(buckets, "buckets"),
    )
