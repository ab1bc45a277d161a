"""Whether an update does harm, as validation rows tell. docs/updating.md explains the rule."""

import math
from typing import NamedTuple

import numpy as np

from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.scoring import loss_changes, row_losses
from ogive._boosting.labels import Vector, weights_or_ones
from ogive._boosting.losses import Loss
from ogive._boosting.metrics import weighted_mean
from ogive._boosting.model.state import Model
from ogive._input import DenseTable, Kind

_CHANCE = 2  # standard errors
# An honest batch regrows trees, which moves any loss a little. Such a rise stays under both:
_WOBBLE_ERRORS, _WOBBLE_SHARE = 4, 0.15  # standard errors of the loss itself; a share of the loss
# A batch's labels ignore the scores if they correlate under this share as well as the held rows',
_LEAST_AGREEMENT, _AGREEMENT_ERRORS = 0.25, 3  # and fall short by so many standard errors
_FEWEST_OTHERS = 7  # if so many other labels are due, having none has a chance under 1 in 1,000
_FORESEEN = 0.25  # the model foresaw a label if its loss is under this share of that in other rows
_USUAL_SIZES = 0.02, 0.98  # quantiles of a column's magnitudes
# A median so many times beyond those is in other units: in an unusual batch, and in any batch.
_LIKELY_UNITS, _SURE_UNITS = 3, 10
_FEWEST_VALUES = 20  # for such a median
_WORST_SHARE, _WORST_RATIO = 0.2, 20  # a row is named if it has so much of the sum, and of the mean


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
    return Mean.of(row_losses(loss, rows.labels, scores), rows.weights)


def _blame(loss: Loss, batch: LabelledRows, scores: Vector) -> str:
    """A clause that names the batch's worst row, if that holds much of its loss."""
    losses = row_losses(loss, batch.labels, scores)
    weights = weights_or_ones(losses, batch.weights)
    losses = np.where(weights > 0, losses * weights, 0)
    share = losses[row := int(losses.argmax())] / losses.sum()
    if not share > max(_WORST_SHARE, _WORST_RATIO / np.count_nonzero(weights)):
        return ""
    label = f"the label {batch.labels[row]:g}"
    if not loss.output_per_class:
        label += f" and the prediction {loss.predict_row([scores[0, row]]):g}"
    return f"; row {row} of the batch, with {label}, has {share:.0%} of its loss"


def judge(
    model: Model,
    loss: Loss,
    batch: LabelledRows,
    batch_scores: Vector,
    held: LabelledRows,
    before: Vector,
    after: Vector,
) -> tuple[float, str | None]:
    """The rise in the loss of the `held` rows between two scores, and any reason to refuse it.

    `model` is the one before the update, which gives `batch_scores` to the batch.
    """
    level, batch_loss = mean_loss(loss, held, before), mean_loss(loss, batch, batch_scores)
    rise = Mean.of(loss_changes(loss, held.labels, before, after), held.weights)
    noise = math.sqrt(1 / level.n_rows + 1 / batch_loss.n_rows)  # in a difference of two means
    is_unusual = not batch_loss.value - level.value <= _CHANCE * level.deviation * noise
    factor = _LIKELY_UNITS if is_unusual else _SURE_UNITS
    if (column := _rescaled_column(model, batch, held, factor)) is not None:
        return rise.value, f"{model.schema.label(column)} seems to be in other units"
    # A small batch moves the model too little for its harm to show, so look at its labels too.
    may_harm = rise.value >= -_CHANCE * rise.error
    if may_harm and (label := _stuck_label(loss, batch, batch_loss, held, before)) is not None:
        return rise.value, f"all its labels are {label:g}, unlike the validation rows'"
    (own, spread), (usual, usual_spread) = _agreement(batch, batch_scores), _agreement(held, before)
    # Rows that the model scores much alike, as one shop's are, cannot correlate as well.
    expected = usual * min(spread / usual_spread, 1) if usual > 0 else math.nan
    if own < expected - _AGREEMENT_ERRORS * noise:
        are_reversed = own < -_CHANCE / math.sqrt(batch_loss.n_rows)
        are_unrelated = own < _LEAST_AGREEMENT * expected  # as on some honest days too
        # Noise can lower the loss of a model that is too sure, while it spoils its ranking.
        is_worse = rise.value > 0 or _agreement(held, after)[0] < usual
        if (are_reversed and may_harm) or (are_unrelated and is_worse):
            return rise.value, (
                f"its labels correlate with the model's scores by {own:.2f}, "
                f"but the validation rows' by {usual:.2f}"
            )
    # An objective function gives changes of its loss, but no level to compare them with.
    wobble = _WOBBLE_ERRORS * rise.error
    if loss.is_measured:
        wobble = min(_WOBBLE_ERRORS * level.error, _WOBBLE_SHARE * level.value)
    if rise.value <= max(_CHANCE * rise.error, 0 if is_unusual else wobble):
        return rise.value, None
    start = f" from {level.value:.6g}" if loss.is_measured else ""
    blame = _blame(loss, batch, batch_scores)
    return rise.value, f"it would raise the validation loss by {rise.value:.6g}{start}{blame}"


def _stuck_label(
    loss: Loss, batch: LabelledRows, batch_loss: Mean, held: LabelledRows, held_scores: Vector
) -> float | None:
    """The label of all its rows, as from a dead feed, unless chance or the model explains that."""
    labels = batch.labels if batch.weights is None else batch.labels[batch.weights > 0]
    label = float(labels[0])
    if (labels != label).any() or (loss.output_per_class and label >= len(held_scores)):
        return None
    n_others = batch_loss.n_rows * Mean.of(1.0 * (held.labels != label), held.weights).value
    elsewhere = mean_loss(loss, held._replace(labels=np.full(len(held.labels), label)), held_scores)
    is_foreseen = batch_loss.value < _FORESEEN * elsewhere.value
    return None if n_others < _FEWEST_OTHERS or is_foreseen else label


def _agreement(rows: LabelledRows, scores: Vector) -> tuple[float, float]:
    """The correlation of labels and scores, NaN if either is constant; and the scores' variance."""
    weights = weights_or_ones(rows.labels, rows.weights)
    moments = np.zeros(3)
    for output, own in enumerate(scores):
        labels = rows.labels if len(scores) == 1 else 1.0 * (rows.labels == output)
        x, y = (each - weighted_mean(each, weights) for each in (own, labels))
        moments += [weighted_mean(each, weights) for each in (x * y, x * x, y * y)]
    return float(moments[0] / np.sqrt(moments[1] * moments[2])), float(moments[1])


def _rescaled_column(
    model: Model, batch: LabelledRows, held: LabelledRows, factor: float
) -> int | None:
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
        if usual and not min(usual) / factor <= median[0] <= max(usual) * factor:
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
