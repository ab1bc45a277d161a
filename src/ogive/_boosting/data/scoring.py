"""Labelled rows with their scores, and the loss's derivatives there."""

from collections.abc import Iterator

import numpy as np

from ogive._base import threads
from ogive._boosting.data.labels import (
    PART_ROWS,
    AddUp,
    Vector,
    on_one_machine,
    too_large,
    total_weight,
)
from ogive._boosting.losses import Loss
from ogive._kernels.trees.objectives import differentiate, normalize


class ScoredRows:
    """`scores` are [outputs, rows], and change as trees are added."""

    def __init__(
        self,
        loss: Loss,
        labels: Vector,
        weights: Vector | None,
        scores: Vector,
        n_threads: int | None,
        *,
        measures: bool = True,
        add_up: AddUp = on_one_machine,
    ) -> None:
        """Unless it `measures`, it gives only derivatives, which is quicker, and no loss."""
        self.measures, self.add_up = measures, add_up
        self.loss, self.labels, self.weights, self.scores = loss, labels, weights, scores
        self.total_weight = total_weight(labels, weights, add_up)
        self.pairs = np.empty((len(labels), 2), np.float32)  # each row's gradient and hessian
        self.normalizers = np.empty(len(labels)) if loss.output_per_class else None
        self.parts = threads.spans(len(labels), PART_ROWS)
        self.n_threads = threads.thread_count(n_threads, len(labels))
        self.sums: list[float] = []

    def begin_round(self) -> float:
        """Return the mean loss of the present scores, and leave output 0 in `pairs`."""
        if (normalizers := self.normalizers) is not None:
            threads.run(
                lambda i: normalize(self.scores[:, self.parts[i]], normalizers[self.parts[i]]),
                len(self.parts),
                self.n_threads,
            )
        total = 0.0
        for output in reversed(range(len(self.scores) if self.measures else 1)):
            self.differentiate(output)
            total += self.sums[2]
        self.add_up(totals := np.array([total]))
        return float(totals[0]) / self.total_weight

    def derivatives(self) -> Iterator[Vector]:
        """Yield each output's gradients and hessians at the present scores, as [rows, 2]."""
        self.begin_round()
        for output in range(len(self.scores)):
            if output:
                self.differentiate(output)
            self.check_sums()
            yield self.pairs.astype(np.float64)

    def check_sums(self) -> None:
        if not all(total < 1e38 for total in self.sums[:2]):
            raise too_large()

    def set_pairs(self, gradients: Vector, hessians: Vector) -> None:
        self.pairs[:, 0], self.pairs[:, 1] = gradients, hessians
        self.sums = [float(np.abs(gradients).sum()), float(hessians.sum()), 0]

    def subtract_gradients(self, gradients: Vector) -> None:
        self.pairs[:, 0] -= gradients
        self.sums[0] += float(np.abs(gradients).sum())

    def differentiate(self, output: int) -> None:
        """Fill `pairs`, and `sums` of |gradient|, hessian and loss, as of the round's beginning."""
        sums = np.empty((len(self.parts), 3))

        def fill(index: int) -> None:
            rows = self.parts[index]
            sums[index] = differentiate(
                self.loss.formula,
                self.scores[output, rows],
                self.labels[rows],
                None if self.weights is None else self.weights[rows],
                None if self.normalizers is None else self.normalizers[rows],
                output,
                self.pairs[rows],
                self.measures,
                self.loss.level or 0,
            )

        threads.run(fill, len(self.parts), self.n_threads)
        with np.errstate(over="ignore"):
            self.sums = sums.sum(axis=0).tolist()
