"""What a model remembers from one update to the next, and its checkpoint fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_COUNT, check_integer
from ogive._boosting.data.compressed import SparseRows
from ogive._boosting.labels import Vector
from ogive._boosting.losses import Loss
from ogive._boosting.model.replay import Sample
from ogive._format.narrowing import narrowed, widened
from ogive._format.record import SavedState

MAX_HISTORY = 2**16  # batches whose loss is remembered
ACCEPTED = "accepted"  # the series that is 0 for an update that the guard refused, and else 1
_MOST_MULTIPLICITY = 2.0**200  # no kept row may stand for more rows, so that their sum is finite
MOST_CREDIT = 3  # trees that may wait to be regrown together, as regrowing any has a fixed cost


@dataclass(frozen=True, eq=False)
class Memory:
    kept: Sample
    waiting: Sample  # rows too few to be worth a pass over the kept ones
    seen: float  # all weight ever learned from
    weight: float  # what forgetting has left of it
    loss: float  # the mean over that weight, each row's just after it was learned
    n_draws: int  # samples drawn so far
    credit: Vector  # [outputs]: the trees that are due to be regrown, with their fractions
    turns: NDArray[np.int64]  # [outputs]: trees regrown so far
    gradients: Vector  # each node's sum, for the trees that an update has met
    batch_losses: Vector
    candidates: NDArray[np.int64]  # categories without a code: see admission.py
    leaves: NDArray[Any] | None = None  # [trees, kept rows]: saves time, and is not saved
    series: Mapping[str, Vector] = field(default_factory=dict)  # each as long as `batch_losses`
    recent_errors: Vector = field(default_factory=lambda: np.empty(0))  # see bursts.py

    @classmethod
    def blank(cls, n_columns: int, n_outputs: int, weight: float, loss: float) -> "Memory":
        """Of a model that has learned from this much weight, and kept nothing."""
        none, turns = Sample.empty(n_columns), np.zeros(n_outputs, np.int64)
        empty, candidates = np.empty(0), np.empty(0, np.int64)
        return cls(
            none,
            none,
            weight,
            weight,
            float(np.nan_to_num(loss)),
            0,
            np.zeros(n_outputs),
            turns,
            empty,
            empty,
            candidates,
        )

    def without_rows(self) -> "Memory":
        none = Sample.empty(self.kept.values.shape[1])
        return replace(self, kept=none, waiting=none, leaves=None)

    def with_loss(self, loss: float) -> Vector:
        """`batch_losses` after one more batch."""
        return np.append(self.batch_losses, loss)[-MAX_HISTORY:]

    def with_entry(self, entry: Mapping[str, float]) -> "Memory":
        """With the latest batch's values in the series. A series has NaN where it had no value."""
        size, series = len(self.batch_losses), {}
        for name in {**self.series, **entry}:
            blank = 1.0 if name == ACCEPTED else math.nan
            earlier = self.series[name] if name in self.series else np.full(size, blank)
            series[name] = np.append(earlier, entry.get(name, blank))[-size:]
        return replace(self, series=series)

    def export(self) -> SavedState:
        fields = {
            "seen": self.seen,
            "weight": self.weight,
            "loss": self.loss,
            "n_draws": self.n_draws,
        }
        arrays = {
            name: getattr(self, name) for name in ("credit", "turns", "gradients", "batch_losses")
        }
        arrays["candidates"] = narrowed(self.candidates)
        if len(self.recent_errors):
            arrays["recent_errors"] = self.recent_errors
        for name, sample in (("kept", self.kept), ("waiting", self.waiting)):
            arrays |= {f"{name}_{part}": array for part, array in sample._asdict().items()}
            if isinstance(sample.values, SparseRows):
                arrays |= sample.values.export(name)
        record = SavedState(fields, arrays)
        export_series(record, "series", self.series)
        return record

    @classmethod
    def restore(
        cls, record: SavedState, loss: Loss, n_columns: int, n_outputs: int, n_nodes: int
    ) -> "Memory":
        memory = cls(
            _restore_sample(record, "kept", loss, n_columns, n_outputs),
            _restore_sample(record, "waiting", loss, n_columns, n_outputs),
            float(record.fields["seen"]),
            float(record.fields["weight"]),
            float(record.fields["loss"]),
            check_integer("n_draws", record.fields["n_draws"], 0, MAX_COUNT),
            record.array("credit", np.float64, n_outputs),
            record.array("turns", np.int64, n_outputs),
            record.array("gradients", np.float64, None),
            losses := record.array("batch_losses", np.float64, None),
            widened(record, "candidates", np.int64, None),
            series=restore_series(record, "series", len(losses)),
        )
        if "recent_errors" in record.arrays:
            memory = replace(memory, recent_errors=record.array("recent_errors", np.float64, None))
        if not (
            0 < memory.weight < np.inf
            and math.isfinite(memory.loss)
            and 0 < memory.seen < np.inf
            and ((memory.credit >= 0) & (memory.credit < MOST_CREDIT) & (memory.turns >= 0)).all()
            and (np.diff(memory.candidates) > 0).all()
            and len(memory.gradients) <= n_nodes
            and np.isfinite(memory.gradients).all()
            and np.isfinite(memory.recent_errors).all()
            and (memory.recent_errors[:2] >= 0).all()
        ):
            raise ValueError("the state of the updates is out of range")
        return memory


def export_series(record: SavedState, key: str, series: Mapping[str, Any]) -> None:
    """Equally long series, if there are any: their names as a field, their values as an array."""
    if series:
        record.fields[key], record.arrays[key] = [*series], np.array([*series.values()], np.float64)


def restore_series(record: SavedState, key: str, length: int) -> dict[str, Vector]:
    if key not in record.fields:
        return {}
    names = record.fields[key]
    if not all(isinstance(name, str) for name in names) or len({*names}) < len(names):
        raise ValueError(f"the names in {key} are not distinct text")
    return dict(zip(names, record.array(key, np.float64, len(names), length), strict=True))


def _restore_sample(
    record: SavedState, name: str, loss: Loss, n_columns: int, n_outputs: int
) -> Sample:
    labels = record.array(f"{name}_labels", np.float64, None)
    dtype = np.float32 if record.arrays[f"{name}_values"].itemsize == 4 else np.float64
    values = (
        SparseRows.restore(record, name, dtype, len(labels), n_columns)
        if f"{name}_starts" in record.arrays
        else record.array(f"{name}_values", dtype, len(labels), n_columns)
    )
    weights, own = (
        record.array(f"{name}_{part}", np.float64, len(labels))
        for part in ("weights", "own_weights")
    )
    with np.errstate(under="ignore"):
        is_in_range = (own > 0) & (own <= weights) & (own >= weights / _MOST_MULTIPLICITY)
    if not (np.isfinite([labels, weights]).all() and is_in_range.all()):
        raise ValueError(f"the {name} rows have a label or a weight that is out of range")
    loss.check_labels(labels, weights, loss.count_classes(n_outputs))
    return Sample(values, labels, weights, own)
