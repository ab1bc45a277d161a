"""Turns labelled rows into codes, and a model ready to train on them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.files import StrPath
from ogive._binning.bins import Bins, numbered, schema_of
from ogive._boosting.data.batches import Batches, BatchReader, LabelledRows
from ogive._boosting.data.coded import Cache, CodedRows, Codes, encode_table
from ogive._boosting.data.compressed import has_sparse_nan, table_of
from ogive._boosting.data.labels import (
    Labels,
    LocalLabels,
    Survey,
    Vector,
    mean_label,
    total_weight,
    weight_scale,
)
from ogive._boosting.data.sketching import Census, choose_bins, new_sketch
from ogive._boosting.data.ties import tally_ties, worth_keeping
from ogive._boosting.growing.monotony import directions_of
from ogive._boosting.growing.sampling import key_of
from ogive._boosting.model.state import Model
from ogive._boosting.model.tied_cuts import find_tied_cuts
from ogive._boosting.settings import MAX_CELLS, Settings
from ogive._boosting.updating.marginals import Marginals, bins_as_values, count_bins
from ogive._boosting.updating.outliers import LabelSpread
from ogive._boosting.updating.renumbering import following
from ogive._boosting.updating.replay import Reservoir, Sample
from ogive._boosting.updating.stand_ins import independent_rows
from ogive._input import Kind, SparseTable, Table
from ogive._input.conforming import find_chosen, without_columns
from ogive._sketch.sketch import Sketch


class Prepared(NamedTuple):
    model: Model
    rows: CodedRows
    scores: Vector  # the model's, on the rows
    sample: Sample | None  # of the rows, if some are to be kept
    survey: Survey


@dataclass
class Preparation:
    settings: Settings
    base: Model | None  # the model to add to
    bins: Bins | None  # None if they are to come from a sketch
    n_threads: int | None
    is_resumed: bool = False  # `base` has seen these rows before

    def __post_init__(self) -> None:
        base, loss = self.base, self.settings.loss
        given = None if self.bins is None else schema_of(self.bins)
        if given is not None and self.settings.categorical:
            for column in find_chosen(self.settings.categorical, given) - {*given.category_columns}:
                raise ValueError(
                    f"categorical names {given.label(column)}, which the bins cut as numbers"
                )
        n_classes = loss.count_classes(self.settings.n_classes if base is None else base.n_outputs)
        self.reader = BatchReader(loss, n_classes, given if base is None else base.schema)
        self.reservoir = Reservoir(self.settings)
        self.bin_counts: Vector | float = 0.0  # with given bins: see `count_bins`
        self.ties = None if base is None else base.ties
        self.had_sparse_nan = base is not None and base.had_sparse_nan
        self.digest = ""  # of the stream's batches

    def from_memory(self, batch: LabelledRows) -> Prepared:
        total_weight(batch.labels, batch.weights)
        self._check_size(batch)
        if self.bins is None:
            self.census = Census(self._new_sketch())
            weights = batch.weights
            if weights is not None and weights.min() == weights.max() < 1:
                weights = None  # as they will be scaled to 1; their rounded sums would move edges
            self.census.add(batch.table, weights)
        bins = self._choose_bins()
        batch = batch._replace(table=numbered(batch.table, bins))
        codes = encode_table(bins, batch.table, self.n_threads)
        self._take_notes(batch, bins, codes.as_array() if isinstance(codes, Codes) else None)
        scores = [] if self.base is None else [self.base.scores(batch.table, self.n_threads)]
        return self._assemble(bins, CodedRows(codes, batch.labels, batch.weights), scores)

    def from_stream(
        self, batches: Batches, folder: StrPath | None, digest: Callable[[LabelledRows], bytes]
    ) -> Prepared:
        first, second, scores = None, [], []
        with Cache(folder, self.n_threads) as cache:
            if self.bins is None:
                self.census, first = Census(self._new_sketch()), []
                for batch in self.reader.stream(batches):
                    self._check_size(batch)
                    self.census.add(batch.table, batch.weights)
                    first.append(digest(batch))
                if not first:
                    raise _empty()
            bins = self._choose_bins()
            for number, batch in enumerate(self.reader.stream(batches)):
                self._check_size(batch)
                second.append(digest(batch))
                if first is not None and first[number : number + 1] != second[-1:]:
                    raise _unstable(number)
                batch = batch._replace(table=numbered(batch.table, bins))
                self._take_notes(batch, bins, cache.append(bins, batch))
                if self.base is not None:
                    scores.append(self.base.scores(batch.table, self.n_threads))
            if first is not None and len(first) != len(second):
                raise _unstable(len(second))
            if not second:
                raise _empty()
            self.digest = hashlib.sha256(b"".join(second)).hexdigest()
            return self._assemble(bins, cache.finish(), scores)

    def _take_notes(self, batch: LabelledRows, bins: Bins, codes: NDArray[Any] | None) -> None:
        """Of what the model will need of the raw rows, which training does not keep."""
        self.reservoir.add(batch)
        self.had_sparse_nan |= has_sparse_nan(batch.table)
        if self.bins is not None and not self.is_resumed:
            self.ties = tally_ties(bins, batch, self.ties, self.n_threads, codes)
            self.bin_counts += count_bins(bins, batch, codes)

    def _check_size(self, batch: LabelledRows) -> None:
        check_size(batch.table, (self.bins or self.settings).max_bins)
        directions_of(self.settings, self.reader.schema or batch.table.schema)

    def _new_sketch(self) -> Sketch:
        if self.base is None:
            return new_sketch(self.settings, self.n_threads)
        schema = self.base.schema
        chosen = (
            *find_chosen(self.settings.categorical or (), schema),
            *schema.columns_of(Kind.CODE),
        )
        return new_sketch(replace(self.settings, categorical=chosen), self.n_threads)

    def _choose_bins(self) -> Bins:
        if self.bins is not None:
            return self.bins
        sketch, base = self.census.sketch, self.base
        if base is None:
            return choose_bins(sketch, self.settings, self.census.rows)
        if base.marginals is not None:  # the bins are for the old rows' numbers too
            schema, (n_rows, total, _) = base.schema, sketch._state.totals
            values = independent_rows(base.marginals, schema.n_columns, 0, self.n_threads)
            table = without_columns(table_of(values, schema), schema.category_columns)
            weight = base.remembered(self.settings.loss).weight / weight_scale(total or 1, n_rows)
            old = self._new_sketch().update(table, np.full(table.n_rows, weight / table.n_rows))
            sketch = old.merge(sketch)
        bins = choose_bins(sketch, self.settings, self.census.rows)
        self.base = following(base, bins, self.settings)
        return self.base.bins

    def _assemble(self, bins: Bins, rows: CodedRows, scores: list[Vector]) -> Prepared:
        survey, model = (
            Survey.of(labels := LocalLabels(rows.labels, rows.weights, self.n_threads)),
            self.base,
        )
        if model is None or not self.is_resumed:
            source = self.census if self.bins is None else np.asarray(self.bin_counts)
            model = starting_model(
                self.settings, model, bins, labels, survey, source, worth_keeping(self.ties)
            )
        if self.base is None:
            self.reader.n_classes = self.settings.loss.count_classes(model.n_outputs)
            scores = [model.intercept[:, None].repeat(len(rows.labels), axis=1)]
        start = scores[0] if len(scores) == 1 else np.concatenate(scores, axis=1)
        model = replace(model, had_sparse_nan=self.had_sparse_nan)
        model, rows = model.named_after(self.reader.schema), rows.scaled(model.scale_for(survey))
        return Prepared(model, rows, start, self.reservoir.sample(), survey)


def starting_model(
    settings: Settings,
    base: Model | None,
    bins: Bins,
    labels: Labels,
    survey: Survey,
    source: Census | Vector,
    ties: Vector | None,
) -> Model:
    """The model before its new rounds. `source` is the rows' census, or their `count_bins`."""
    loss, scale, key = settings.loss, survey.weight_scale, key_of(settings.seed, "marginals")
    schema, n_rows = schema_of(bins), survey.n_weighted
    if isinstance(source, Census):
        marginals = Marginals.of_sketch(
            source.sketch if source.rows is None else source.rows, bins, key
        )
    else:
        marginals = Marginals.of(bins_as_values(bins, source), n_rows, schema, key)
    if base is None:
        # Gradients that all vanish in float32 would leave a constant model.
        if survey.heaviest * scale * min(loss.gradient_scale(survey.extremes) or 1, 1) < 1e-38:
            raise ValueError("y is too small: gradients must reach 1e-38; rescale it")
        base = Model(bins, loss.intercept(labels, survey, settings.n_classes))
    elif base.marginals is not None:
        weight = survey.total_weight * scale
        share = weight / (weight + base.remembered(loss).weight)
        marginals = base.marginals.blended(marginals.weighted(), n_rows, share, schema, key)
    if isinstance(source, Census):
        base = replace(
            base,
            tied_cuts=find_tied_cuts(source.sketch._summaries(), bins, base.trees, base.tied_cuts),
        )
    spread = None
    if loss.minds_outliers:
        start = base.spread or LabelSpread(mean_label(labels, survey), 0.0, 0.0)
        spread = start.including(labels)
    return replace(
        base,
        bins=bins,
        ties=ties,
        marginals=marginals,
        spread=spread,
        weight_scale=max(scale, base.weight_scale),
    )


def check_size(table: Table, n_bins: int) -> None:
    """Only a dense table has histograms."""
    n_columns = table.schema.n_columns
    if n_columns * n_bins > MAX_CELLS and not isinstance(table, SparseTable):
        raise ValueError(
            f"{n_columns:,} columns of {n_bins:,} bins are past the limit of {MAX_CELLS:,} "
            "bins in all: lower max_bins"
        )


def _empty() -> ValueError:
    return ValueError("the stream is empty: batches() yielded no rows")


def _unstable(number: int) -> ValueError:
    return ValueError(
        f"the two passes over the stream differ after {number} batches with rows: "
        "each call of batches() must yield the same batches in the same order"
    )
