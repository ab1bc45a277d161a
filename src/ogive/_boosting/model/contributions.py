"""SHAP values of a forest's scores. pyx/trees/contributions.pyx has the method."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.batches import entry_ranges
from ogive._boosting.model.forest import Forest, JoinedTrees, Tree
from ogive._boosting.settings import MAX_DEPTH
from ogive._input import Table
from ogive._kernels.trees.contributions import Task, Walks, explain

_MAX_POINTS = MAX_DEPTH // 2
# A step is one row at one split, for one point of the quadrature: about a nanosecond.
_TASK_STEPS = 2**27  # bounds the wait for Ctrl-C
_FEWEST_TASK_ROWS = 4  # one vector, which takes as long as one row


class Explainer:
    """For a forest of at least one round. A node's cover is its sum of hessians."""

    def __init__(
        self, forest: Forest, trees: Sequence[Tree], intercept: NDArray[np.float64]
    ) -> None:
        trees = JoinedTrees.of(trees)
        self._forest = forest
        self._walks = Walks(forest.layout, trees.nodes.value, trees.nodes.hessian)
        means = np.reshape(self._walks.means, (-1, len(intercept))).T.tolist()
        self._baseline = intercept + [math.fsum(each) for each in means]
        n_sums = len(intercept) * len(forest.layout.inputs)  # that are copied to a row's result
        self._n_steps = int(trees.sizes // 2 @ self._walks.n_points) + len(trees) + n_sums
        self._rules = _quadrature_rules((int(forest.depths.max()) + 1) // 2)

    def fill(self, table: Table, found: NDArray[np.float64], n_threads: int | None) -> None:
        """`found` is [rows, outputs, columns + 1], and holds zeros."""
        n_threads = threads.thread_count(n_threads, table.n_rows * self._n_steps)
        n_waves = table.n_rows * self._n_steps // (n_threads * _TASK_STEPS) + 1
        height = -(-table.n_rows // (n_waves * n_threads))
        parts = entry_ranges(table, max(height, _FEWEST_TASK_ROWS))
        for first in range(0, len(parts), n_threads):
            wave = parts[first : first + n_threads]
            explain([self._task(table, rows, found) for rows in wave])
        found[:, :, -1] = self._baseline

    def _task(self, table: Table, rows: slice, found: NDArray[np.float64]) -> Task:
        return Task(self._walks, self._rules, self._forest.tiles(table, rows), found[rows])


@functools.cache
def _quadrature_rules(most_points: int) -> NDArray[np.float64]:
    """Entry n has the n points of the Gauss-Legendre rule on [0, 1], and then their weights.

    NumPy's `leggauss` goes through LAPACK, whose last bits differ between machines.
    """
    rules = np.zeros((most_points + 1, 2, _MAX_POINTS))
    roots: list[float] = []
    for degree in range(1, most_points + 1):
        # A polynomial has one root between each two of the one before it.
        roots = [_bisect(degree, *ends) for ends in zip([-1.0, *roots], [*roots, 1.0], strict=True)]
        for place, root in enumerate(roots):
            before, value = _legendre(degree, root)
            scaled_slope = degree * (before - root * value)  # the derivative times 1 - root^2
            weight = (1 - root) * (1 + root) / (scaled_slope * scaled_slope)
            rules[degree, :, place] = (1 + root) / 2, weight
    return rules


def _bisect(degree: int, low: float, high: float) -> float:
    rises = _legendre(degree, high)[1] > 0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if (_legendre(degree, middle)[1] > 0) == rises else (middle, high)
    return high


def _legendre(degree: int, x: float) -> tuple[float, float]:
    """The Legendre polynomials of one degree less, and of this degree."""
    before, value = 0.0, 1.0
    for n in range(degree):
        before, value = value, ((2 * n + 1) * x * value - n * before) / (n + 1)
    return before, value
