"""Labelled rows with their scores, and the loss's derivatives there."""

import copy
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from ogive._base import threads
from ogive._boosting.exact_sums import Allreduce, exact_sum, on_one_machine
from ogive._boosting.labels import Vector, too_large, total_weight
from ogive._boosting.losses import Loss
from ogive._kernels.base.exact_sums import ACCUMULATOR_SIZE, rounded
from ogive._kernels.trees import objectives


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
        allreduce: Allreduce = on_one_machine,
    ) -> None:
        """Unless it `measures`, it gives only derivatives, which is quicker, and no loss."""
        self.measures, self.allreduce = measures, allreduce
        self.loss, self.labels, self.weights, self.scores = loss, labels, weights, scores
        self.total_weight = total_weight(labels, weights, allreduce)
        self.pairs = np.empty((len(labels), 2), np.float32)  # each row's gradient and hessian
        self.normalizers = np.empty(len(labels)) if loss.output_per_class else None
        self.n_threads = threads.thread_count(n_threads, 25 * len(labels))  # a row is much work

    @property
    def is_alone(self) -> bool:
        """Whether no other machine has rows."""
        return self.allreduce is on_one_machine

    def with_own_pairs(self) -> Self:
        """The same rows and scores, for a thread that differentiates other outputs."""
        twin = copy.copy(self)
        twin.pairs = np.empty_like(self.pairs)
        return twin

    def begin_round(self, row_losses: Vector | None = None) -> float:
        """Return the mean loss of the present scores, and leave output 0 in `pairs`."""
        total = np.zeros(ACCUMULATOR_SIZE, np.int64) if self.measures else None
        loss, (scores, labels) = self.loss, self.loss.operands(self.scores, self.labels)
        rows = scores, labels, self.weights, self.normalizers, self.pairs
        objectives.begin_round(
            loss.formula, *rows, total, loss.shape, loss.factor, self.n_threads, row_losses
        )
        if total is None:
            return math.nan
        self.allreduce(total)
        mean = rounded(total) / self.total_weight
        return math.inf if math.isnan(mean) else mean  # some row's loss overflowed

    def differentiate(self, output: int) -> None:
        """Fill `pairs` for this output of softmax, as of the round's beginning."""
        rows = self.scores[output], self.labels, self.weights, self.normalizers
        objectives.differentiate(
            self.loss.formula, *rows, output, self.pairs, n_threads=self.n_threads
        )

    def derivatives(self) -> Iterator[Vector]:
        """Yield each output's gradients and hessians at the present scores, as [rows, 2]."""
        self.begin_round()
        for output in range(len(self.scores)):
            if output:
                self.differentiate(output)
            self.check_sums()
            yield self.pairs.astype(np.float64)

    def check_sums(self) -> None:
        if not np.abs(self.pairs).sum(dtype=np.float64) < 1e38:
            raise too_large()

    def exact_magnitudes(self) -> list[float]:
        """The sums of |gradient|, of hessian and of squared gradient, over all machines' rows."""
        gradients, hessians = np.abs(self.pairs.T, dtype=np.float64)
        return [exact_sum(each, self.allreduce) for each in (gradients, hessians, gradients**2)]


def row_losses(loss: Loss, labels: Vector, scores: Vector) -> Vector:
    """Each row's loss at these scores [outputs, rows], for a weight of 1."""
    ScoredRows(loss, labels, None, scores, 1).begin_round(losses := np.empty(len(labels)))
    return losses


def loss_changes(loss: Loss, labels: Vector, before: Vector, after: Vector) -> Vector:
    """How much each row's loss rises between two scores [outputs, rows], for a weight of 1."""
    if loss.is_measured:
        return row_losses(loss, labels, after) - row_losses(loss, labels, before)
    # A function gives only the gradient, so integrate that from one score to the other.
    (places, weights), steps = np.polynomial.legendre.leggauss(5), after - before
    slopes = [loss.operands(before + steps * (1 + each) / 2, labels)[0][0] for each in places]
    changes: Vector = steps[0] * np.average(slopes, axis=0, weights=weights)
    return changes
