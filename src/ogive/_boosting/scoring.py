"""What a loss means: where scores start, their derivatives, and the predictions they give."""

import math

import numpy as np
from numpy.typing import NDArray

from ogive import _threads
from ogive._kernels.objectives import Loss, differentiate, logarithm, normalize

_PART_ROWS = 2**16  # fixed, so that sums do not depend on the thread count


class Objective:
    """Labelled rows, and their scores [outputs, rows] as trees are added."""

    def __init__(
        self,
        loss: Loss,
        labels: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        scores: NDArray[np.float64],
        n_threads: int | None,
    ) -> None:
        self.loss, self.labels, self.weights, self.scores = loss, labels, weights, scores
        self.total_weight = total_weight(labels, weights)
        self.pairs = np.empty((len(labels), 2), np.float32)
        self.normalizers = np.empty(len(labels)) if loss == Loss.SOFTMAX else None
        self.parts = _threads.spans(len(labels), _PART_ROWS)
        self.n_threads = _threads.thread_count(n_threads, len(labels))
        self.sums: list[float] = []

    def begin_round(self) -> float:
        """Return the mean loss of the present scores, and leave output 0 in `pairs`."""
        if (normalizers := self.normalizers) is not None:
            _threads.run(
                lambda i: normalize(self.scores[:, self.parts[i]], normalizers[self.parts[i]]),
                len(self.parts),
                self.n_threads,
            )
        total = 0.0
        for output in reversed(range(len(self.scores))):
            self.differentiate(output)
            total += self.sums[2]
        return total / self.total_weight

    def differentiate(self, output: int) -> None:
        """Fill `pairs`, and `sums` of |gradient|, hessian and loss, as of the round's beginning."""
        sums = np.empty((len(self.parts), 3))

        def fill(index: int) -> None:
            rows = self.parts[index]
            sums[index] = differentiate(
                self.loss,
                self.scores[output, rows],
                self.labels[rows],
                None if self.weights is None else self.weights[rows],
                None if self.normalizers is None else self.normalizers[rows],
                output,
                self.pairs[rows],
            )

        _threads.run(fill, len(self.parts), self.n_threads)
        with np.errstate(over="ignore"):
            self.sums = sums.sum(axis=0).tolist()


def total_weight(labels: NDArray[np.float64], weights: NDArray[np.float64] | None) -> float:
    with np.errstate(over="ignore"):
        total = float(len(labels) if weights is None else weights.sum())
    if not total:
        raise ValueError("there are no rows, or every weight is zero")
    if total == math.inf:
        raise too_large()
    return total


def too_large() -> ValueError:
    return ValueError("y or weights are too large: gradients must sum to under 1e38; rescale them")


def check_scale(
    loss: Loss, labels: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> None:
    """Refuse rows whose gradients would all vanish in float32, and leave a constant model."""
    weight = 1.0 if weights is None else float(weights.max())
    label = float(max(labels.max(), -labels.min())) if loss == Loss.SQUARED_ERROR else 1.0
    if weight * min(label or 1, 1) < 1e-38:
        raise ValueError("y or weights are too small: gradients must reach 1e-38; rescale them")


def find_intercept(
    loss: Loss,
    labels: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    n_classes: int | None,
) -> NDArray[np.float64]:
    """The constant scores of least loss, one for each output."""
    total = total_weight(labels, weights)
    parts = [
        (labels[rows], None if weights is None else weights[rows])
        for rows in _threads.spans(len(labels), _PART_ROWS)
    ]
    if loss == Loss.SQUARED_ERROR:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array([sum((y if w is None else y * w).sum() for y, w in parts) / total])
    size = n_classes or max(int(labels.max()) + 1, 2)
    shares = np.sum([np.bincount(y.astype(np.intp), w, size) for y, w in parts], axis=0) / total
    # An absent class counts as half a row, so that later batches can still teach it.
    floor = 0.5 / (len(labels) if weights is None else np.count_nonzero(weights))
    logs = np.array([logarithm(share if share > 1e-300 else floor) for share in shares])
    return logs[1:] - logs[0] if loss == Loss.LOGISTIC else logs


def to_predictions(loss: Loss, scores: NDArray[np.float64]) -> None:
    """Turn scores [rows, outputs] into values or probabilities, in place."""
    if loss == Loss.LOGISTIC:
        with np.errstate(over="ignore"):
            np.divide(1, 1 + np.exp(-scores), out=scores)
    elif loss == Loss.SOFTMAX:
        np.exp(scores - scores.max(axis=1, keepdims=True), out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
