"""Whether an update does harm, as validation rows tell. docs/updating.md explains the rule."""

import math
from typing import NamedTuple

import numpy as np

from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.scoring import ScoredRows, loss_changes
from ogive._boosting.labels import Vector
from ogive._boosting.losses import Loss
from ogive._boosting.metrics import weighted_mean
from ogive._boosting.model.state import Model
from ogive._input import DenseTable, Kind

_CHANCE = 2  # standard errors
# An honest batch regrows trees, which moves any loss a little. Such a rise stays under both:
_WOBBLE_ERRORS, _WOBBLE_SHARE = 4, 0.15  # standard errors of the loss itself; a share of the loss
_USUAL_SIZES = 0.02, 0.98  # quantiles of a column's magnitudes
_OTHER_UNITS = 3  # a median so many times beyond those is taken to be in other units
_FEWEST_VALUES = 20  # for such a median


class Mean(NamedTuple):
    value: float
    deviation: float  # of one row
    n_rows: float  # of equal weight, that would tell as much

    @classmethod
    def of(cls, values: Vector, weights: Vector | None) -> "Mean":
        shares = np.ones(len(values)) if weights is None else weights / weights.max()
        values = np.where(shares > 0, values, 0)
        mean = weighted_mean(values, shares)
        variance = weighted_mean((values - mean) ** 2, shares * shares)
        n_rows = math.fsum(shares.tolist()) / weighted_mean(shares, shares)
        return cls(mean, math.sqrt(variance), n_rows)

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.n_rows)


def mean_loss(loss: Loss, rows: LabelledRows, scores: Vector) -> Mean:
    ScoredRows(loss, rows.labels, None, scores, 1).begin_round(losses := np.empty(len(rows.labels)))
    return Mean.of(losses, rows.weights)


def judge(
    model: Model,
    loss: Loss,
    batch: LabelledRows,
    batch_loss: Mean,
    held: LabelledRows,
    before: Vector,
    after: Vector,
) -> tuple[float, str | None]:
    """The rise in the loss of the `held` rows between two scores, and any reason to refuse it.

    `model` is the one before the update, which has `batch_loss` on the batch.
    """
    level = mean_loss(loss, held, before)
    rise = Mean.of(loss_changes(loss, held.labels, before, after), held.weights)
    chance = level.deviation * math.sqrt(1 / level.n_rows + 1 / batch_loss.n_rows)
    is_unusual = not batch_loss.value - level.value <= _CHANCE * chance
    if is_unusual and (column := _rescaled_column(model, batch, held)) is not None:
        return rise.value, f"{model.schema.label(column)} seems to be in other units"
    # An objective function gives changes of its loss, but no level to compare them with.
    wobble = _WOBBLE_ERRORS * rise.error
    if loss.is_measured:
        wobble = min(_WOBBLE_ERRORS * level.error, _WOBBLE_SHARE * level.value)
    if rise.value <= max(_CHANCE * rise.error, 0 if is_unusual else wobble):
        return rise.value, None
    start = f" from {level.value:.6g}" if loss.is_measured else ""
    return rise.value, f"it would raise the validation loss by {rise.value:.6g}{start}"


def _rescaled_column(model: Model, batch: LabelledRows, held: LabelledRows) -> int | None:
    """One whose numbers are of another size than both the earlier rows' and the held ones'.

    Trees set such rows apart, so learning them hardly shows in the held rows' loss.
    """
    if not (isinstance(batch.table, DenseTable) and isinstance(held.table, DenseTable)):
        return None
    schemas = model.schema, batch.table.schema, held.table.schema
    for column in range(model.schema.n_columns):
        if any(each.kind(column) is not Kind.NUMBER for each in schemas):
            continue
        new, known = (_values(rows, column) for rows in (batch, held))
        if not (median := _sizes(*new, (0.5,), _FEWEST_VALUES)):
            continue
        usual = _sizes(*known, _USUAL_SIZES)
        if model.marginals is not None:
            usual += _sizes(*model.marginals.column(column), _USUAL_SIZES)
        if usual and not min(usual) / _OTHER_UNITS <= median[0] <= max(usual) * _OTHER_UNITS:
            return column
    return None


def _values(rows: LabelledRows, column: int) -> tuple[Vector, Vector]:
    """A column's cells, and 1 for each row that has weight."""
    assert isinstance(rows.table, DenseTable)
    cells = rows.table.column(slice(0, rows.table.n_rows), column).astype(np.float64)
    return cells, np.ones(len(cells)) if rows.weights is None else np.sign(rows.weights)


def _sizes(
    values: Vector, counts: Vector, shares: tuple[float, ...], fewest: int = 1
) -> list[float]:
    """Quantiles of the magnitudes that a change of units would move; none if there are too few."""
    moves = np.isfinite(values) & (values != 0) & (counts > 0)
    if len(sizes := np.abs(values[moves])) < fewest:
        return []
    ranks = counts[moves][order := sizes.argsort(kind="stable")].cumsum()
    return [float(sizes[order[ranks.searchsorted(share * ranks[-1])]]) for share in shares]
