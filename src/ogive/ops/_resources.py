"""The ops on accumulators, which are reached through handles."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ogive._kernels.tensorflow.stream import add_summaries
from ogive._tensorflow import registry, stamps
from ogive._tensorflow.features import Values, as_lists
from ogive._tensorflow.messages import decode_summary
from ogive._tensorflow.registry import ResourceHandle, look_up
from ogive._tensorflow.stamps import QuantileAccumulatorSerialize, as_stamp


class QuantileAccumulatorGetBuckets(NamedTuple):
    are_buckets_ready: list[bool]
    buckets: list[Values]


def quantile_stream_resource_handle_op(
    container: str = "", shared_name: str = "", name: str | None = None
) -> ResourceHandle:
    """Return a handle, and create nothing. Without a `shared_name` it is private."""
    return ResourceHandle(container, shared_name)


def create_quantile_accumulator(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    epsilon: float,
    num_quantiles: int,
    container: str = "",
    shared_name: str = "",
    max_elements: int | None = 2**40,
    generate_quantiles: bool = False,
    name: str | None = None,
) -> None:
    """Create an accumulator under the handle's key, unless one exists.

    As in TensorFlow, `container` and `shared_name` have no effect here.
    """
    stream = stamps.new_stream(
        stamp_token, epsilon, num_quantiles, max_elements, generate_quantiles
    )
    registry.create(quantile_accumulator_handle, stream)


def quantile_accumulator_is_initialized(
    quantile_accumulator_handle: ResourceHandle, name: str | None = None
) -> bool:
    """Return whether the accumulator exists."""
    return registry.exists(quantile_accumulator_handle)


def quantile_accumulator_add_summaries(
    quantile_accumulator_handles: Iterable[ResourceHandle],
    stamp_token: int,
    summaries: Iterable[bytes],
    name: str | None = None,
) -> None:
    """Add summary i to accumulator i. One with another stamp drops its own; an error drops all."""
    handles, messages = as_lists(
        quantile_accumulator_handles=quantile_accumulator_handles, summaries=summaries
    )
    streams = [look_up(handle) for handle in handles]
    decoded = [decode_summary(data, f"summaries[{i}]") for i, data in enumerate(messages)]
    add_summaries(streams, as_stamp(stamp_token), decoded)


def quantile_accumulator_flush(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    next_stamp_token: int,
    name: str | None = None,
) -> None:
    """Turn the stream into buckets, empty it, and take the next stamp."""
    stamps.flush(look_up(quantile_accumulator_handle), stamp_token, next_stamp_token)


def quantile_accumulator_flush_summary(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    next_stamp_token: int,
    name: str | None = None,
) -> bytes:
    """Return the stream as one summary, empty it, and take the next stamp. The buckets stay."""
    stream = look_up(quantile_accumulator_handle)
    return stamps.flush_summary(stream, stamp_token, next_stamp_token)


def quantile_accumulator_get_buckets(
    quantile_accumulator_handles: Iterable[ResourceHandle],
    stamp_token: int,
    name: str | None = None,
) -> QuantileAccumulatorGetBuckets:
    """Return each accumulator's buckets: False and none before a flush, or under another stamp."""
    [handles] = as_lists(quantile_accumulator_handles=quantile_accumulator_handles)
    stamp = as_stamp(stamp_token)
    found = [look_up(handle).get_buckets(stamp) for handle in handles]
    return QuantileAccumulatorGetBuckets(
        [ready for ready, _ in found], [buckets for _, buckets in found]
    )


def quantile_accumulator_serialize(
    quantile_accumulator_handle: ResourceHandle, name: str | None = None
) -> QuantileAccumulatorSerialize:
    """Return the four values that TensorFlow 1.15 checkpoints, and can read."""
    return stamps.serialize(look_up(quantile_accumulator_handle))


def quantile_accumulator_deserialize(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    stream_state: bytes,
    are_buckets_ready: bool,
    buckets: Any,
    name: str | None = None,
) -> None:
    """Replace those four values in an existing accumulator."""
    stream = look_up(quantile_accumulator_handle)
    stamps.deserialize(stream, stamp_token, stream_state, are_buckets_ready, buckets)
