"""How many trees an update regrows, and which."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.labels import Vector
from ogive._boosting.model.marginals import Marginals
from ogive._boosting.model.memory import Memory
from ogive._boosting.model.replay import Sample
from ogive._input import Schema
from ogive._kernels.trees.objectives import exponential, logarithm

_REGROWTH = 0.35  # the share of the trees regrown while the evidence is renewed e-fold
_FOREIGN_PACE = 1.5  # foreign rows renew the evidence about them so many times as fast as the rest
_NEW_COLUMN_TREES, _NEW_COLUMN_ROWS = 0.25, 200  # so many rows of a new column earn this share
_FAR_WORSE = 3.5  # times the usual loss: dates are always out of range, so a little worse is usual


@dataclass
class NewRows:
    """The rows that an update takes in, and what the old model makes of them."""

    rows: Sample
    leaves: NDArray[Any]  # [trees, rows]
    scores: Vector  # [outputs, rows]
    share: float  # of all the weight, once the old weight has faded
    fading: float  # the factor on the old weight
    loss_ratio: float  # their mean loss, over the one that rows have just after they are learned
    old_marginals: Marginals

    def trees_for_new_columns(self, n_rounds: int, n_late_columns: int) -> float:
        """The trees of one output to regrow for a column's first values, which few trees read.

        A column that joined late earns them over as many batches as those values take to come.
        """
        old, values = self.old_marginals, self.rows.values
        is_new = np.isnan(old.values[old.starts[:-1]])  # NaN comes last
        is_new[len(is_new) - n_late_columns :] = True
        if not (is_new.any() and isinstance(values, np.ndarray)):
            return 0
        n_old_rows, n_earning = len(values) * (1 / max(self.share, 1e-300) - 1), 0.0
        for column in np.flatnonzero(is_new).tolist():
            cells, counts = old.column(column)
            n_before = n_old_rows * (counts[~np.isnan(cells)].sum() / counts.sum())
            n_now = int(np.count_nonzero(~np.isnan(values[:, column])))
            n_earning = max(n_earning, min(n_now, _NEW_COLUMN_ROWS - n_before))
        return max(_NEW_COLUMN_TREES * n_rounds, 1) * n_earning / _NEW_COLUMN_ROWS

    def foreign_share(
        self, error_share: float, crowding: Callable[[], float], schema: Schema | None
    ) -> float:
        """For rows from a region that the model barely knows, their share of what it knows; or 0.

        That is the mean of their share of all errors, and of the weight in the leaves that they
        reach, their `crowding`. Both must be high: errors alone rise in any bad week, and a column
        of dates alone crowds new rows together. With a `schema`, a new range counts as crowding.
        """
        least = 1 - exponential(_FOREIGN_PACE * logarithm(max(1 - self.share, 1e-9)))
        if not error_share > least:
            return 0
        if (crowded := crowding()) > least or (
            schema is not None and self.loss_ratio > _FAR_WORSE and self._new_range(schema) > least
        ):
            return (error_share + crowded) / 2
        return 0

    def _new_range(self, schema: Schema) -> float:
        """The share of the rows, beyond chance, in the column where most pass all old numbers.

        No leaf sets such rows apart until a tree splits on that column.
        """
        if not isinstance(values := self.rows.values, np.ndarray):
            return 0
        old, starts = self.old_marginals.values, self.old_marginals.starts[:-1]
        lowest, highest = np.fmin.reduceat(old, starts), np.fmax.reduceat(old, starts)
        shares = ((values < lowest) | (values > highest)).mean(axis=0)
        shares[schema.category_columns] = 0
        return float(shares.max()) - 2 / math.sqrt(len(values))


def trees_earned(n_rounds: int, novelty: float, foreign: float, trust: float) -> float:
    """The trees of one output that come due if this share of its evidence is new.

    Few rows that stand for many would grow worse trees than those they replace, so `trust` in them
    is under 1. It does not hold back a class or a region of which the old rows know little.
    """
    renewal = -logarithm(max(1 - max(novelty, foreign), 1e-9))
    return min(_REGROWTH * max(1 if foreign else trust, novelty) * renewal, 1) * n_rounds


def take_turns(memory: Memory, earned: Vector, n_rounds: int) -> tuple[list[int], Vector, Any]:
    """The numbers of the trees that are due, rising, and the memory's next `credit` and `turns`."""
    credit, turns = memory.credit + earned, memory.turns % n_rounds
    counts = np.minimum(credit, n_rounds).astype(np.int64)
    # This stride visits every round once, and spreads neighbouring turns far apart.
    stride = next(s for s in range(n_rounds * 3 // 8, n_rounds + 1) if math.gcd(s, n_rounds) == 1)
    due = [
        turn * stride % n_rounds * len(counts) + output
        for output, (first, count) in enumerate(zip(turns.tolist(), counts.tolist(), strict=True))
        for turn in range(first, first + count)
    ]
    return sorted(due), credit % 1, turns + counts
