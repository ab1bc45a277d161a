"""All that comes before the first tree.

1. Sketch the columns and choose their bins, unless the user gave bins.
2. Replace each value by its bin's code. Training never reads the values again.
3. Make the model that the trees are added to, and its scores on the rows.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.files import StrPath
from ogive._binning.bins import Bins, numbered, schema_of
from ogive._boosting.data.batches import Batches, BatchReader, LabelledRows, check_size
from ogive._boosting.data.coded import Cache, CodedRows, Codes, encode_table
from ogive._boosting.data.compressed import has_sparse_nan, table_of
from ogive._boosting.data.sketching import Census, choose_bins, new_sketch
from ogive._boosting.fitting.starting import starting_model
from ogive._boosting.labels import (
    LocalLabels,
    Survey,
    Vector,
    weight_scale,
)
from ogive._boosting.model.marginals import count_bins
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.replay import Reservoir, Sample
from ogive._boosting.model.state import Model
from ogive._boosting.model.ties import tally_ties, worth_keeping
from ogive._boosting.settings import Settings
from ogive._boosting.updating.renumbering import following
from ogive._boosting.updating.stand_ins import independent_rows
from ogive._input import Kind, Table
from ogive._input.conforming import find_chosen, without_columns
from ogive._sketch.sketch import Sketch


class Prepared(NamedTuple):
    """What the training loop starts from."""

    model: Model
    rows: CodedRows
    scores: Vector  # the model's, as [outputs, rows]
    sample: Sample | None  # raw rows, if `replay` asks to keep some
    survey: Survey


@dataclass
class Preparation:
    """Serves one call. Its `reader` checks the rows, and the validation rows after them."""

    settings: Settings
    base: Model | None  # the model to add trees to
    bins: Bins | None  # None if they are to be chosen
    n_threads: int | None
    is_resumed: bool = False  # `base` is a stopped run's model, which has seen these rows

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
        self.digest = ""  # a hash of a stream's batches
        # What the model keeps of the raw rows, gathered batch by batch.
        self.reservoir = Reservoir(self.settings)
        self.had_sparse_nan = base is not None and base.had_sparse_nan
        self.census: Census | None = None  # only if the bins are chosen
        self.bin_counts: Vector | float = 0.0  # only if they are given, as also `ties`
        self.ties = None if base is None else base.ties

    def from_memory(self, batch: LabelledRows) -> Prepared:
        survey = Survey.of(LocalLabels(batch.labels, batch.weights, self.n_threads))
        self._check_columns(batch)
        if self.bins is None:
            # Equal weights will be scaled to 1, and their rounded sums would move edges.
            weights = batch.weights
            are_light = weights is not None and weights.min() == survey.heaviest < 1
            self._sketch(batch.table, None if are_light else weights)
        bins = self.bins or self._choose_bins()
        batch = batch._replace(table=numbered(batch.table, bins))
        codes = encode_table(bins, batch.table, self.n_threads)
        self._take_notes(batch, bins, codes.as_array() if isinstance(codes, Codes) else None)
        scores = None if self.base is None else self.base.scores(batch.table, self.n_threads)
        return self._start(bins, CodedRows(codes, batch.labels, batch.weights), survey, scores)

    def from_stream(
        self, batches: Batches, folder: StrPath | None, digest: Callable[[LabelledRows], bytes]
    ) -> Prepared:
        """One pass sketches the batches, and another writes their codes to a cache in `folder`."""
        first_pass, second_pass, scores = [], [], []  # each pass has its batches' digests
        with Cache(folder, self.n_threads) as cache:
            if self.bins is None:
                for batch in self.reader.stream(batches):
                    self._check_columns(batch)
                    self._sketch(batch.table, batch.weights)
                    first_pass.append(digest(batch))
                if not first_pass:
                    raise _empty()
            bins = self.bins or self._choose_bins()
            for number, batch in enumerate(self.reader.stream(batches)):
                self._check_columns(batch)
                second_pass.append(digest(batch))
                if first_pass and first_pass[number : number + 1] != second_pass[-1:]:
                    raise _unstable(number)
                batch = batch._replace(table=numbered(batch.table, bins))
                self._take_notes(batch, bins, cache.append(bins, batch))
                if self.base is not None:
                    scores.append(self.base.scores(batch.table, self.n_threads))
            if len(second_pass) < len(first_pass):
                raise _unstable(len(second_pass))
            if not second_pass:
                raise _empty()
            self.digest = hashlib.sha256(b"".join(second_pass)).hexdigest()
            rows = cache.finish()
        survey = Survey.of(LocalLabels(rows.labels, rows.weights, self.n_threads))
        return self._start(bins, rows, survey, np.concatenate(scores, axis=1) if scores else None)

    def _check_columns(self, batch: LabelledRows) -> None:
        """Refuse a table that is too wide, or that lacks a column named in `monotone`."""
        check_size(batch.table, (self.bins or self.settings).max_bins)
        directions_of(self.settings, self.reader.schema or batch.table.schema)

    def _sketch(self, table: Table, weights: Vector | None) -> None:
        self.census = self.census or Census(self._new_sketch())
        self.census.add(table, weights)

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
        assert self.census is not None
        sketch, unweighted = self.census.sketch, self.census.rows
        if self.base is None:
            return choose_bins(sketch, self.settings, unweighted)
        bins = choose_bins(self._with_old_rows(sketch, self.base), self.settings, unweighted)
        self.base = following(self.base, bins, self.settings)  # its categories keep their meaning
        return self.base.bins

    def _with_old_rows(self, sketch: Sketch, base: Model) -> Sketch:
        """A warm start's bins must suit the earlier rows too, so draw numbers like theirs."""
        if base.marginals is None:
            return sketch
        schema, (n_rows, total, _) = base.schema, sketch._state.totals
        values = independent_rows(base.marginals, schema.n_columns, 0, self.n_threads)
        table = without_columns(table_of(values, schema), schema.category_columns)
        weight = base.remembered(self.settings.loss).weight / weight_scale(total or 1, n_rows)
        old = self._new_sketch().update(table, np.full(table.n_rows, weight / table.n_rows))
        return old.merge(sketch)

    def _take_notes(self, batch: LabelledRows, bins: Bins, codes: NDArray[Any] | None) -> None:
        """Gather what the model keeps of a batch's raw rows. `codes` is None if they are sparse."""
        self.reservoir.add(batch)
        self.had_sparse_nan |= has_sparse_nan(batch.table)
        if self.bins is not None and not self.is_resumed:
            self.ties = tally_ties(bins, batch, self.ties, self.n_threads, codes)
            self.bin_counts += count_bins(bins, batch, codes)

    def _start(
        self, bins: Bins, rows: CodedRows, survey: Survey, scores: Vector | None
    ) -> Prepared:
        """`scores` are those of `base`, if there is one."""
        model = self.base
        if model is None or not self.is_resumed:
            labels = LocalLabels(rows.labels, rows.weights, self.n_threads)
            columns, ties = self.census or np.asarray(self.bin_counts), worth_keeping(self.ties)
            model = starting_model(self.settings, model, bins, labels, survey, columns, ties)
        if scores is None:
            self.reader.n_classes = self.settings.loss.count_classes(model.n_outputs)
            scores = model.intercept[:, None].repeat(len(rows.labels), axis=1)
        model = replace(model, had_sparse_nan=self.had_sparse_nan).named_after(self.reader.schema)
        rows = rows.scaled(model.scale_for(survey))
        return Prepared(model, rows, scores, self.reservoir.sample(), survey)


def _empty() -> ValueError:
    return ValueError("the stream is empty: batches() yielded no rows")


def _unstable(number: int) -> ValueError:
    return ValueError(
        f"the two passes over the stream differ after {number} batches with rows: "
        "each call of batches() must yield the same batches in the same order, without shuffling"
    )
