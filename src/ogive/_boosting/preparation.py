"""Turns labelled rows into codes, and a model ready to train on them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.files import StrPath
from ogive._binning.bins import Bins, numbered, schema_of
from ogive._boosting.batches import Batches, BatchReader, LabelledRows
from ogive._boosting.coded import Cache, CodedRows, Codes, encode_table
from ogive._boosting.labels import Labels, LocalLabels, Survey, Vector, total_weight
from ogive._boosting.model import Model
from ogive._boosting.monotony import directions_of
from ogive._boosting.renumbering import following
from ogive._boosting.replay import Reservoir, Sample
from ogive._boosting.settings import MAX_CELLS, Settings
from ogive._boosting.sketching import Census, choose_bins, new_sketch
from ogive._boosting.ties import count_ties
from ogive._input import Kind, SparseTable, Table
from ogive._input.conforming import find_chosen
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
    keeps_rows: bool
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
        self.sketch = None if base is None else base.sketch
        self.reservoir = Reservoir(self.settings, self.keeps_rows)
        self.ties = None if base is None else base.ties
        self.digest = ""  # of the stream's batches

    def from_memory(self, batch: LabelledRows) -> Prepared:
        total_weight(batch.labels, batch.weights)
        self._check_size(batch)
        if self.bins is None:
            self.census = Census(self._new_sketch())
            self.census.add(batch.table, batch.weights)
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
        if self.bins is not None and not self.is_resumed:
            self.ties = count_ties(bins, batch, self.ties, self.n_threads, codes)

    def _check_size(self, batch: LabelledRows) -> None:
        check_size(batch.table, (self.bins or self.settings).max_bins)
        directions_of(self.settings, self.reader.schema or batch.table.schema)

    def _new_sketch(self) -> Sketch:
        """A sketch that knows the base model's rows, but can change without changing that model."""
        if self.base is None:
            return new_sketch(self.settings, self.n_threads)
        schema = self.base.schema
        chosen = (
            *find_chosen(self.settings.categorical or (), schema),
            *schema.columns_of(Kind.CODE),
        )
        sketch = new_sketch(replace(self.settings, categorical=chosen), self.n_threads)
        return self.base.values_seen(sketch)

    def _choose_bins(self) -> Bins:
        if self.bins is not None:
            return self.bins
        self.sketch = self.census.sketch
        bins = choose_bins(self.sketch, self.settings, self.census.rows)
        if self.base is None:
            return bins
        self.base = following(self.base, bins)
        return self.base.bins

    def _assemble(self, bins: Bins, rows: CodedRows, scores: list[Vector]) -> Prepared:
        survey = Survey.of(labels := LocalLabels(rows.labels, rows.weights))
        if self.base is None:
            intercept = first_intercept(self.settings, labels, survey)
            self.reader.n_classes = self.settings.loss.count_classes(len(intercept))
            model = Model(self.sketch, bins, intercept, ties=self.ties)
            start = intercept[:, None].repeat(len(rows.labels), axis=1)
        else:
            model = replace(self.base, sketch=self.sketch, bins=bins, ties=self.ties)
            start = np.concatenate(scores, axis=1)
        model = model.named_after(self.reader.schema)
        return Prepared(model, rows, start, self.reservoir.sample(), survey)


def first_intercept(settings: Settings, labels: Labels, survey: Survey) -> Vector:
    # Gradients that all vanish in float32 would leave a constant model.
    if survey.heaviest * min(settings.loss.gradient_scale(survey.extremes) or 1, 1) < 1e-38:
        raise ValueError("y or weights are too small: gradients must reach 1e-38; rescale them")
    return settings.loss.intercept(labels, survey, settings.n_classes)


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
