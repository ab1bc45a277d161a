"""The stamped accumulator of one feature's quantiles."""

from typing import Any, Self

import numpy as np

from ogive._base.errors import InvalidArgumentError
from ogive._base.files import StrPath
from ogive._base.limits import MAX_COUNT, check_integer
from ogive._format.persistent import Persistent, load
from ogive._format.record import SavedState
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.tensorflow.stream import Stream, add_summaries
from ogive._tensorflow import registry, stamps
from ogive._tensorflow.features import Values, as_feature, as_sorted
from ogive._tensorflow.messages import check_float32, decode_summary
from ogive._tensorflow.operands import as_text
from ogive._tensorflow.registry import ResourceHandle
from ogive._tensorflow.stamps import QuantileAccumulatorSerialize, as_stamp

_SETTINGS = ("epsilon", "num_quantiles", "generate_quantiles")


class QuantileAccumulator(Persistent, kind="quantile_accumulator"):
    """Gathers a feature's weighted values in rounds, and turns each round into buckets.

    Every update carries a stamp, and one that is not the current round's is dropped. `epsilon` is
    TensorFlow's: no gap is wider than `epsilon` times the total weight, as in
    `Sketch(epsilon / 2)`. `name` is a label and `max_elements` a hint. Accumulators with the same
    `container` and `shared_name` share one state, which the first of them creates.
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
        super().__init__()
        self._name = None if name is None else as_text(name, "name")
        self._handle = ResourceHandle(container, shared_name)
        stream = stamps.new_stream(
            init_stamp_token, epsilon, num_quantiles, max_elements, generate_quantiles
        )
        _check_settings(registry.create(self._handle, stream), stream)
        self._arguments = {
            "init_stamp_token": init_stamp_token,
            "epsilon": epsilon,
            "num_quantiles": num_quantiles,
            "max_elements": max_elements,
            "container": container,
            "generate_quantiles": generate_quantiles,
            "shared_name": shared_name,
        }

    def __setattr__(self, name: str, value: Any) -> None:
        # The same value is no change, and a subclass may well keep its arguments so.
        arguments = vars(self).get("_arguments", {})
        if name in arguments and value != arguments[name]:
            raise AttributeError(f"{name} is fixed: make a new accumulator with {name}={value!r}")
        super().__setattr__(name, value)

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def resource_handle(self) -> ResourceHandle:
        """The handle to this state that `ogive.ops` takes."""
        return self._handle

    @property
    def stamp_token(self) -> int:
        """The stamp of the current round."""
        return self._stream.stamp

    @property
    def stale_updates(self) -> int:
        """How many updates were dropped for their stamp, through any handle."""
        return self._stream.stale_updates

    def is_initialized(self) -> bool:
        """Whether the state exists: true until it is destroyed, or its container reset."""
        return registry.exists(self._handle)

    def add_summary(self, stamp_token: int, column: Any, example_weights: Any = None) -> bool:
        """Add a column's values, rounded to float32. Return whether the stamp was current.

        A dense column is [n] or [n, 1]. A sparse one is (indices, values, dense_shape), an object
        with those attributes, or a SciPy matrix; only its stored values count. NaN is skipped.
        """
        stream, feature = self._stream, as_feature(column, example_weights)
        return stream.extend(
            as_stamp(stamp_token), lambda summary: feature.fold([summary], stream.epsilon)[0]
        )

    def add_prebuilt_summary(self, stamp_token: int, summary: bytes) -> bool:
        """Add a serialized summary. Return whether the stamp was current."""
        decoded = decode_summary(summary, "summary")
        return add_summaries([self._stream], as_stamp(stamp_token), [decoded])[0]

    def flush(self, stamp_token: int, next_stamp_token: int) -> None:
        """Turn the round into buckets, and start the next. A stale stamp raises StaleStampError."""
        stamps.flush(self._stream, stamp_token, next_stamp_token)

    def flush_summary(self, stamp_token: int, next_stamp_token: int) -> bytes:
        """Like `flush`, but return the round as a serialized summary, and leave the buckets."""
        return stamps.flush_summary(self._stream, stamp_token, next_stamp_token)

    def get_buckets(self, stamp_token: int) -> tuple[bool, Values]:
        """Return True and the last flush's buckets; False and none before one, or if stale."""
        return self._stream.get_buckets(as_stamp(stamp_token))

    def serialize(self) -> QuantileAccumulatorSerialize:
        """Return the four values that TensorFlow 1.15 checkpoints, and can read."""
        return stamps.serialize(self._stream)

    def deserialize(
        self, stamp_token: int, stream_state: bytes, are_buckets_ready: bool, buckets: Any
    ) -> None:
        """Replace the state with what `serialize` returned, here or in TensorFlow."""
        stamps.deserialize(self._stream, stamp_token, stream_state, are_buckets_ready, buckets)

    def restore(self, path: StrPath) -> Self:
        """Replace the state and `metadata` with those that `save` wrote, under equal settings."""
        saved, stream = load(path), self._stream
        if not isinstance(saved, QuantileAccumulator):
            raise InvalidArgumentError(f"{path} holds a {type(saved).__name__}, not an accumulator")
        _check_settings(stream, saved._stream)
        stream.deserialize(*saved._stream.serialize())
        self.metadata = saved.metadata
        return self

    def __repr__(self) -> str:
        return f"<QuantileAccumulator name={self._name!r} on {self._handle}>"

    @property
    def _stream(self) -> Stream:
        return registry.look_up(self._handle)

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
