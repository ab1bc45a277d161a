"""The stamped accumulator of one feature's quantiles."""

from typing import Any, Self

import numpy as np

from ogive._accumulating import registry
from ogive._accumulating.arguments import as_stamp, as_text, rising
from ogive._accumulating.base import BaseAccumulator
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT, check_integer
from ogive._format.record import SavedState
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.tensorflow.stream import Stream, add_summaries
from ogive._tensorflow import stamps
from ogive._tensorflow.features import Values, as_feature, as_sorted
from ogive._tensorflow.messages import check_float32, decode_summary
from ogive._tensorflow.stamps import QuantileAccumulatorSerialize

_SETTINGS = ("epsilon", "num_quantiles", "generate_quantiles")
_FIXED = {*_SETTINGS, "init_stamp_token", "max_elements", "container", "shared_name"}


class QuantileAccumulator(BaseAccumulator, kind="quantile_accumulator"):
    """Gathers a feature's weighted values in rounds, and turns each round into buckets.

    Every update carries a stamp, and one that is not the current round's is dropped. A call that
    is refused changes nothing. Once the state is destroyed, using it raises `NotFoundError`.

    Parameters
    ----------
    init_stamp_token : int
        The first round's stamp, an int64.
    epsilon : float
        TensorFlow's: no gap holds more than this share of the weight, as in `Sketch(epsilon / 2)`.
        At least 0 and below 1.
    num_quantiles : int
        About how many intervals the buckets mark. Below 2, it is taken as 2.
    max_elements : int, optional
        Only a hint.
    name : str, optional
        A label, which shares nothing.
    container : str, optional
        The group that `shared_name` is in.
    generate_quantiles : bool
        Whether a flush gives exactly `num_quantiles` + 1 values, repeats kept, or distinct ones.
    shared_name : str, optional
        Accumulators with the same one and `container` share a state, which the first creates.

    Raises
    ------
    InvalidArgumentError
        If an argument is out of range, or the shared state has other settings.

    Examples
    --------
    >>> accumulator = ogive.QuantileAccumulator(0, 0.01, 2, name="fare", generate_quantiles=True)
    >>> accumulator.add_summary(0, np.arange(101))
    True
    >>> accumulator.flush(0, 1)
    >>> accumulator.get_buckets(1)[1].tolist()
    [0.0, 50.0, 100.0]
    >>> accumulator.add_summary(0, [7.0])  # too late
    False
    >>> accumulator.name, accumulator.stamp_token, accumulator.stale_updates
    ('fare', 1, 1)
    >>> accumulator.resource_handle
    ResourceHandle(container='', shared_name='')
    """

    def __init__(
        self,
        init_stamp_token: int,
        epsilon: float,
        num_quantiles: int,
        max_elements: int | None = None,
        name: str | None = None,
        container: str | None = None,
        generate_quantiles: bool = False,
        *,
        shared_name: str | None = None,
    ) -> None:
        super().__init__(container, shared_name)
        self._name = None if name is None else as_text(name, "name")
        stream = stamps.new_stream(
            init_stamp_token, epsilon, num_quantiles, max_elements, generate_quantiles
        )
        _check_settings(registry.create(self._handle, stream), stream)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED:  # it would be ignored
            raise AttributeError(f"{name} is fixed: make a new accumulator with {name}={value!r}")
        super().__setattr__(name, value)

    @property
    def name(self) -> str | None:
        """The label that was given, or None."""
        return self._name

    def add_summary(self, stamp_token: int, column: Any, example_weights: Any = None) -> bool:
        """Add a column's values to the round. They are rounded to float32, and NaN is skipped.

        Parameters
        ----------
        stamp_token : int
            The round that the values belong to.
        column : array_like of [n] or [n, 1], or sparse
            A sparse one is (indices, values, dense_shape), an object with those attributes, or a
            SciPy matrix. Only its stored values count, each with its row's weight.
        example_weights : array_like of [n], optional
            Finite and at least 0; by default 1.

        Returns
        -------
        bool
            Whether the stamp was current, and so the values were added.

        Raises
        ------
        InvalidArgumentError
            For a bad shape, index or weight, or if the round's weight would overflow float32.

        Examples
        --------
        >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
        >>> accumulator.add_summary(0, [3, 1, 2], [1, 1, 5]), accumulator.add_summary(9, [4])
        (True, False)
        """
        stream, feature = self._stream, as_feature(column, example_weights)
        return stream.extend(
            as_stamp(stamp_token), lambda summary: feature.fold([summary], stream.epsilon)[0]
        )

    def add_prebuilt_summary(self, stamp_token: int, summary: bytes) -> bool:
        """Add a serialized summary to the round.

        Parameters
        ----------
        stamp_token : int
            The round that the summary belongs to.
        summary : bytes
            From `ops.make_quantile_summaries`, `flush_summary` or TensorFlow 1.15.

        Returns
        -------
        bool
            Whether the stamp was current, and so the summary was added.

        Raises
        ------
        InvalidArgumentError
            If the summary is malformed.

        Examples
        --------
        >>> from ogive import ops
        >>> [summary], _ = ops.make_quantile_summaries([[3, 1, 2]], [], [], [], None, 0.01)
        >>> ogive.QuantileAccumulator(0, 0.01, 4).add_prebuilt_summary(0, summary)
        True
        """
        decoded = decode_summary(summary, "summary")
        return add_summaries([self._stream], as_stamp(stamp_token), [decoded])[0]

    def flush(self, stamp_token: int, next_stamp_token: int) -> None:
        """Turn the round into buckets (none if it is empty), and start the next.

        Parameters
        ----------
        stamp_token, next_stamp_token : int
            The stamps of the current round and of the next, which must be higher.

        Raises
        ------
        StaleStampError
            If `stamp_token` is not current. Nothing changes.
        InvalidArgumentError
            If `next_stamp_token` is not above it. Nothing changes.

        Examples
        --------
        >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
        >>> accumulator.flush(0, 1)
        >>> accumulator.stamp_token
        1
        """
        stamps.flush(self._stream, *rising(stamp_token, next_stamp_token))

    def flush_summary(self, stamp_token: int, next_stamp_token: int) -> bytes:
        """Hand the round over as a summary, and start the next. The buckets stay.

        Parameters
        ----------
        stamp_token, next_stamp_token : int
            The stamps of the current round and of the next, which must be higher.

        Returns
        -------
        bytes
            A serialized summary, for `add_prebuilt_summary`.

        Raises
        ------
        StaleStampError
            If `stamp_token` is not current. Nothing changes.
        InvalidArgumentError
            If `next_stamp_token` is not above it. Nothing changes.

        Examples
        --------
        >>> worker, chief = (ogive.QuantileAccumulator(0, 0.01, 4) for _ in range(2))
        >>> worker.add_summary(0, [3, 1, 2])
        True
        >>> chief.add_prebuilt_summary(0, worker.flush_summary(0, 1))
        True
        """
        return stamps.flush_summary(self._stream, *rising(stamp_token, next_stamp_token))

    def get_buckets(self, stamp_token: int) -> tuple[bool, Values]:
        """Return the buckets of the last flush.

        Parameters
        ----------
        stamp_token : int
            The current round's stamp.

        Returns
        -------
        ready : bool
            False before the first flush, or under another stamp.
        buckets : ndarray of float32, [buckets]
            In rising order, and empty unless ready.

        Examples
        --------
        >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
        >>> accumulator.add_summary(0, [3, 1, 2])
        True
        >>> accumulator.flush(0, 1)
        >>> print(*accumulator.get_buckets(1), *accumulator.get_buckets(0))
        True [1. 2. 3.] False []
        """
        return self._stream.get_buckets(as_stamp(stamp_token))

    def serialize(self) -> QuantileAccumulatorSerialize:
        """Return the named tuple of four values that TensorFlow 1.15 checkpoints, and can read.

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

        Examples
        --------
        >>> state = ogive.QuantileAccumulator(7, epsilon=0.01, num_quantiles=4).serialize()
        >>> state.stamp_token, state.are_buckets_ready
        (7, False)
        """
        return stamps.serialize(self._stream)

    def deserialize(
        self, stamp_token: int, stream_state: bytes, are_buckets_ready: bool, buckets: Any
    ) -> None:
        """Replace the state with what `serialize` returned, here or in TensorFlow.

        Parameters
        ----------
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
        InvalidArgumentError
            If the stream is malformed, or the buckets are not sorted.

        Examples
        --------
        >>> accumulator = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4)
        >>> accumulator.deserialize(*ogive.QuantileAccumulator(7, 0.01, 4).serialize())
        >>> accumulator.stamp_token
        7
        """
        stamps.deserialize(self._stream, stamp_token, stream_state, are_buckets_ready, buckets)

    def __repr__(self) -> str:
        return f"<QuantileAccumulator name={self._name!r} on {self._handle}>"

    @property
    def _stream(self) -> Stream:
        return registry.look_up(self._handle, Stream)

    def _take_state(self, saved: Self) -> None:
        stream = self._stream
        _check_settings(stream, saved._stream)
        stream.deserialize(*saved._stream.serialize())

    def _export(self) -> SavedState:
        stream = self._stream
        stamp, summary, ready, buckets, stale_updates = stream.serialize()
        fields = {setting: getattr(stream, setting) for setting in _SETTINGS}
        fields.update(
            name=self._name,
            stamp_token=stamp,
            are_buckets_ready=ready,
            stale_updates=stale_updates,
            count=summary.count,
            missing=summary.missing,
        )
        return SavedState(fields, {"pivots": summary.to_array(), "buckets": buckets})

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        fields = record.fields
        settings = {setting: fields[setting] for setting in _SETTINGS}
        accumulator = cls(fields["stamp_token"], name=fields["name"], **settings)
        count, missing, stale_updates = (
            check_integer(name, fields[name], 0, MAX_COUNT // 2)
            for name in ("count", "missing", "stale_updates")
        )
        pivots = record.array("pivots", np.float64, None, 4)
        accumulator._stream.deserialize(
            accumulator.stamp_token,
            check_float32(Summary.from_array(pivots, count, missing)),
            stamps.as_flag(fields["are_buckets_ready"], "are_buckets_ready"),
            as_sorted(record.array("buckets", np.float32, None), "buckets"),
            stale_updates,
        )
        return accumulator


def _check_settings(existing: Stream, wanted: Stream) -> None:
    for setting in _SETTINGS:
        has, asked = getattr(existing, setting), getattr(wanted, setting)
        if has != asked:
            raise InvalidArgumentError(
                f"the accumulator exists with {setting}={has}, which conflicts with {asked}"
            )
