"""The model before its first new tree: its intercept, and what it remembers of the rows."""

from dataclasses import replace

from ogive._binning.bins import Bins, schema_of
from ogive._boosting.data.sampling import key_of
from ogive._boosting.data.sketching import Census
from ogive._boosting.labels import Labels, Survey, Vector, mean_label
from ogive._boosting.model.marginals import Marginals, bins_as_values
from ogive._boosting.model.outliers import LabelSpread
from ogive._boosting.model.state import Model
from ogive._boosting.model.tied_cuts import find_tied_cuts
from ogive._boosting.settings import Settings


def starting_model(
    settings: Settings,
    base: Model | None,
    bins: Bins,
    labels: Labels,
    survey: Survey,
    columns: Census | Vector,
    ties: Vector | None,
) -> Model:
    """A model without trees, or else `base` with these bins.

    `columns` are the sketches that the bins were chosen from. With given bins they are each bin's
    number of rows, from `count_bins`, and `ties` is from `tally_ties`.
    """
    loss = settings.loss
    if base is None:
        # Gradients that all vanish in float32 would leave a constant model.
        largest = min(loss.gradient_scale(survey.extremes) or 1, 1)
        if survey.heaviest * survey.weight_scale * largest < 1e-38:
            raise ValueError("y is too small: gradients must reach 1e-38; rescale it")
        base = Model(bins, loss.intercept(labels, survey, settings.n_classes))
    tied_cuts, spread = base.tied_cuts, None
    if isinstance(columns, Census):
        tied_cuts = find_tied_cuts(columns.sketch._summaries(), bins, base.trees, tied_cuts)
    if loss.minds_outliers:
        spread = base.spread or LabelSpread(mean_label(labels, survey), 0.0, 0.0)
        spread = spread.including(labels)
    return replace(
        base.calibrated(loss, labels),
        bins=bins,
        weight_scale=max(survey.weight_scale, base.weight_scale),
        # An export to XGBoost needs these two, and `update` the next two.
        ties=ties,
        tied_cuts=tied_cuts,
        marginals=_marginals(settings, base, bins, survey, columns),
        spread=spread,
    )


def _marginals(
    settings: Settings, base: Model, bins: Bins, survey: Survey, columns: Census | Vector
) -> Marginals:
    """Each column's distribution, over the new rows and any that `base` has learned from."""
    schema, n_rows, key = schema_of(bins), survey.n_weighted, key_of(settings.seed, "marginals")
    if isinstance(columns, Census):
        unweighted = columns.sketch if columns.rows is None else columns.rows
        new = Marginals.of_sketch(unweighted, bins, key)
    else:
        new = Marginals.of(bins_as_values(bins, columns), n_rows, schema, key)
    if base.marginals is None:
        return new
    weight = survey.total_weight * survey.weight_scale
    share = weight / (weight + base.remembered(settings.loss).weight)
    return base.marginals.blended(new.weighted(), n_rows, share, schema, key)
