"""The ops on accumulators, which are reached through handles."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ogive._accumulating import registry
from ogive._accumulating.arguments import as_stamp
from ogive._accumulating.registry import ResourceHandle, look_up
from ogive._kernels.tensorflow.stream import Stream, add_summaries
from ogive._tensorflow import stamps
from ogive._tensorflow.features import Values, as_lists
from ogive._tensorflow.messages import decode_summary
from ogive._tensorflow.stamps import QuantileAccumulatorSerialize


class QuantileAccumulatorGetBuckets(NamedTuple):
    are_buckets_ready: list[bool]
    buckets: list[Values]


def quantile_stream_resource_handle_op(
    container: str = "", shared_name: str = "", name: str | None = None
) -> ResourceHandle:
    """Return a handle, and create nothing.

    Parameters
    ----------
    container, shared_name : str
        The accumulator's key in this process. Without a `shared_name` it is private.
    name : str, optional
        Ignored.

    Returns
    -------
    ResourceHandle
        For `create_quantile_accumulator` and the other accumulator ops.

    Examples
    --------
    >>> from ogive import ops
    >>> ops.quantile_stream_resource_handle_op(shared_name="fare")
    ResourceHandle(container='', shared_name='fare')
    """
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

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    stamp_token : int
        The first round's stamp.
    epsilon, num_quantiles, max_elements, generate_quantiles
        As in `QuantileAccumulator`.
    container, shared_name, name : str, optional
        Ignored: as in TensorFlow, the handle gives the key.

    Raises
    ------
    InvalidArgumentError
        If an argument is out of range.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ops.quantile_stream_resource_handle_op()
    >>> ops.create_quantile_accumulator(handle, 0, epsilon=0.01, num_quantiles=4)
    >>> ops.quantile_accumulator_is_initialized(handle)
    True
    """
    stream = stamps.new_stream(
        stamp_token, epsilon, num_quantiles, max_elements, generate_quantiles
    )
    registry.create(quantile_accumulator_handle, stream)


def quantile_accumulator_is_initialized(
    quantile_accumulator_handle: ResourceHandle, name: str | None = None
) -> bool:
    """Say whether the accumulator exists.

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    name : str, optional
        Ignored.

    Returns
    -------
    bool
        True from its creation until it is destroyed.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ops.quantile_stream_resource_handle_op()
    >>> ops.quantile_accumulator_is_initialized(handle)
    False
    """
    return registry.exists(quantile_accumulator_handle)


def quantile_accumulator_add_summaries(
    quantile_accumulator_handles: Iterable[ResourceHandle],
    stamp_token: int,
    summaries: Iterable[bytes],
    name: str | None = None,
) -> None:
    """Add summary i to accumulator i. One with another stamp drops its own; an error drops all.

    Parameters
    ----------
    quantile_accumulator_handles : list of ResourceHandle
        The accumulators.
    stamp_token : int
        The round that the summaries belong to.
    summaries : list of bytes
        One for each handle, as from `make_quantile_summaries`.
    name : str, optional
        Ignored.

    Raises
    ------
    InvalidArgumentError
        If the lists differ in length, or a summary is malformed.
    NotFoundError
        If an accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> summaries, _ = ops.make_quantile_summaries([[3, 1, 2]], [], [], [], None, 0.01)
    >>> ops.quantile_accumulator_add_summaries([handle], 0, summaries)
    >>> ops.quantile_accumulator_flush(handle, 0, 1)
    >>> ops.quantile_accumulator_get_buckets([handle], 1).buckets[0].tolist()
    [1.0, 2.0, 3.0]
    """
    handles, messages = as_lists(
        quantile_accumulator_handles=quantile_accumulator_handles, summaries=summaries
    )
    streams = [look_up(handle, Stream) for handle in handles]
    decoded = [decode_summary(data, f"summaries[{i}]") for i, data in enumerate(messages)]
    add_summaries(streams, as_stamp(stamp_token), decoded)


def quantile_accumulator_flush(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    next_stamp_token: int,
    name: str | None = None,
) -> None:
    """Turn the stream into buckets, empty it, and take the next stamp.

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    stamp_token, next_stamp_token : int
        The stamps of the current round and of the next.
    name : str, optional
        Ignored.

    Raises
    ------
    StaleStampError
        If `stamp_token` is not current. Nothing changes.
    NotFoundError
        If the accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> ops.quantile_accumulator_flush(handle, 0, 1)
    >>> ops.quantile_accumulator_get_buckets([handle], 1).are_buckets_ready
    [True]
    """
    stamps.flush(look_up(quantile_accumulator_handle, Stream), stamp_token, next_stamp_token)


def quantile_accumulator_flush_summary(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    next_stamp_token: int,
    name: str | None = None,
) -> bytes:
    """Return the stream as one summary, empty it, and take the next stamp. The buckets stay.

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    stamp_token, next_stamp_token : int
        The stamps of the current round and of the next.
    name : str, optional
        Ignored.

    Returns
    -------
    bytes
        A serialized summary.

    Raises
    ------
    StaleStampError
        If `stamp_token` is not current. Nothing changes.
    NotFoundError
        If the accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> summary = ops.quantile_accumulator_flush_summary(handle, 0, 1)
    >>> ogive.QuantileAccumulator(0, 0.01, 4).add_prebuilt_summary(0, summary)
    True
    """
    stream = look_up(quantile_accumulator_handle, Stream)
    return stamps.flush_summary(stream, stamp_token, next_stamp_token)


def quantile_accumulator_get_buckets(
    quantile_accumulator_handles: Iterable[ResourceHandle],
    stamp_token: int,
    name: str | None = None,
) -> QuantileAccumulatorGetBuckets:
    """Return each accumulator's buckets, in a named tuple.

    Parameters
    ----------
    quantile_accumulator_handles : list of ResourceHandle
        The accumulators.
    stamp_token : int
        The current round's stamp.
    name : str, optional
        Ignored.

    Returns
    -------
    are_buckets_ready : list of bool
        False before a flush, or under another stamp.
    buckets : list of ndarray of float32, each [buckets]
        In rising order, and empty unless ready.

    Raises
    ------
    NotFoundError
        If an accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> [ready], [buckets] = ops.quantile_accumulator_get_buckets([handle], 0)
    >>> ready, buckets.tolist()
    (False, [])
    """
    [handles] = as_lists(quantile_accumulator_handles=quantile_accumulator_handles)
    stamp = as_stamp(stamp_token)
    found = [look_up(handle, Stream).get_buckets(stamp) for handle in handles]
    return QuantileAccumulatorGetBuckets(
        [ready for ready, _ in found], [buckets for _, buckets in found]
    )


def quantile_accumulator_serialize(
    quantile_accumulator_handle: ResourceHandle, name: str | None = None
) -> QuantileAccumulatorSerialize:
    """Return the named tuple of four values that TensorFlow 1.15 checkpoints, and can read.

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    name : str, optional
        Ignored.

    Returns
    -------
    stamp_token : int
        The current round's stamp.
    stream_state : bytes
        A serialized `QuantileStreamState`.
    are_buckets_ready : bool
        Whether a flush has made buckets.
    buckets : ndarray of float32, [buckets]
        Those buckets, in rising order.

    Raises
    ------
    NotFoundError
        If the accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> ops.quantile_accumulator_serialize(handle).stamp_token
    0
    """
    return stamps.serialize(look_up(quantile_accumulator_handle, Stream))


def quantile_accumulator_deserialize(
    quantile_accumulator_handle: ResourceHandle,
    stamp_token: int,
    stream_state: bytes,
    are_buckets_ready: bool,
    buckets: Any,
    name: str | None = None,
) -> None:
    """Replace an existing accumulator's state with one serialized here or in TensorFlow.

    Parameters
    ----------
    quantile_accumulator_handle : ResourceHandle
        From `quantile_stream_resource_handle_op`.
    stamp_token : int
        The current round's stamp.
    stream_state : bytes
        A serialized `QuantileStreamState`.
    are_buckets_ready : bool
        Whether a flush has made buckets.
    buckets : ndarray of float32, [buckets]
        Those buckets, in rising order.
    name : str, optional
        Ignored.

    Raises
    ------
    InvalidArgumentError
        If the stream is malformed, or the buckets are not sorted.
    NotFoundError
        If the accumulator does not exist.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
    >>> state = ogive.QuantileAccumulator(7, 0.01, 4).serialize()
    >>> ops.quantile_accumulator_deserialize(handle, *state)
    >>> ops.quantile_accumulator_serialize(handle).stamp_token
    7
    """
    stream = look_up(quantile_accumulator_handle, Stream)
    stamps.deserialize(stream, stamp_token, stream_state, are_buckets_ready, buckets)
