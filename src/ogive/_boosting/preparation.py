"""Turns labelled rows into a dataset of codes, and a model ready to train on it."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ogive._bins import Bins
from ogive._boosting.batches import Batch, Batches, Reader
from ogive._boosting.dataset import Cache, Codes, Dataset
from ogive._boosting.model import Model
from ogive._boosting.objective import check_scale, find_intercept, total_weight
from ogive._boosting.settings import MAX_CELLS, Settings
from ogive._files import StrPath
from ogive._kernels.objectives import Loss
from ogive._sketch import Sketch

Prepared = tuple[Model, Dataset, NDArray[np.float64]]  # with the model's scores on the dataset


@dataclass
class Preparation:
    settings: Settings
    base: Model | None  # the model to add to
    bins: Bins | None  # None if they are to come from a sketch
    n_threads: int | None

    def __post_init__(self) -> None:
        base, settings = self.base, self.settings
        known = self.bins if base is None else base.bins
        n_classes = settings.n_classes if base is None else len(base.intercept)
        self.reader = Reader(settings.loss, n_classes, None if known is None else known._schema)
        self.sketch = None if base is None else base.sketch
        self.digest = ""  # of the stream's batches

    def from_memory(self, batch: Batch) -> Prepared:
        total_weight(batch.labels, batch.weights)
        self._check_size(batch)
        bins = self.bins
        if bins is None:
            self.sketch = self._new_sketch().update(batch.X, batch.weights)
            bins = self.sketch.bins(self.settings.max_bins)
        codes = Codes.from_array(bins.transform(batch.X, n_threads=self.n_threads))
        scores = [] if self.base is None else [self.base.scores(batch.table, self.n_threads)]
        return self._assemble(bins, Dataset(codes, batch.labels, batch.weights), scores)

    def from_stream(self, batches: Batches, folder: StrPath | None) -> Prepared:
        bins, first, second, scores = self.bins, None, [], []
        with Cache(folder) as cache:
            if bins is None:
                self.sketch, first = self._new_sketch(), []
                for batch in self.reader.stream(batches):
                    self._check_size(batch)
                    self.sketch.update(batch.X, batch.weights)
                    first.append(batch.digest())
                if not first:
                    raise _empty()
                bins = self.sketch.bins(self.settings.max_bins)
            for number, batch in enumerate(self.reader.stream(batches)):
                self._check_size(batch)
                second.append(batch.digest())
                if first is not None and first[number : number + 1] != second[-1:]:
                    raise _unstable(number)
                codes = bins.transform(batch.X, n_threads=self.n_threads)
                cache.append(codes.reshape(len(codes), -1), batch.labels, batch.weights)
                if self.base is not None:
                    scores.append(self.base.scores(batch.table, self.n_threads))
            if first is not None and len(first) != len(second):
                raise _unstable(len(second))
            if not second:
                raise _empty()
            self.digest = hashlib.sha256(b"".join(second)).hexdigest()
            return self._assemble(bins, cache.finish(), scores)

    def _check_size(self, batch: Batch) -> None:
        n_columns, n_bins = batch.table.schema.n_columns, (self.bins or self.settings).max_bins
        if n_columns * n_bins > MAX_CELLS:
            raise ValueError(
                f"{n_columns:,} columns of {n_bins:,} bins are past the limit of {MAX_CELLS:,} "
                "bins in all: lower max_bins"
            )

    def _new_sketch(self) -> Sketch:
        """A sketch that knows the base model's rows, but can change without changing that model."""
        sketch = Sketch(min(1e-3, 0.3 / self.settings.max_bins), n_threads=self.n_threads)
        return sketch if self.sketch is None else sketch.merge(self.sketch)

    def _assemble(
        self, bins: Bins, dataset: Dataset, scores: list[NDArray[np.float64]]
    ) -> Prepared:
        if self.base is not None:
            model = replace(self.base, sketch=self.sketch, bins=bins)
            return model, dataset, np.concatenate(scores, axis=1)
        loss, n_classes = self.settings.loss, self.settings.n_classes
        intercept = find_intercept(loss, dataset.labels, dataset.weights, n_classes)
        check_scale(loss, dataset.labels, dataset.weights)
        if loss == Loss.SOFTMAX:
            self.reader.n_classes = len(intercept)
        start = intercept[:, None].repeat(len(dataset.labels), axis=1)
        return Model(self.sketch, bins, intercept), dataset, start


def _empty() -> ValueError:
    return ValueError("the stream is empty: batches() yielded no rows")


def _unstable(number: int) -> ValueError:
    return ValueError(
        f"the two passes over the stream differ after {number} batches with rows: "
        "each call of batches() must yield the same batches in the same order"
    )
