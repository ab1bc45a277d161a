"""Draws that depend only on the seed, a tag for the draw, and the number of what is drawn."""

import hashlib
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.labels import Vector
from ogive._boosting.settings import Settings
from ogive._kernels.trees.sampling import draw_exactly, draw_rows, draw_uniform

_TASK_ROWS = 2**18


class Sampler:
    """The rows that a round is fitted to, and the columns that a tree may split."""

    def __init__(
        self, settings: Settings, numbers: Sequence[range], n_columns: int, n_threads: int | None
    ) -> None:
        """`numbers` are those that the rows at hand have among all rows."""
        self.settings, self.all_columns = settings, np.arange(n_columns, dtype=np.int32)
        self.n_columns = max(round(settings.column_sample * n_columns), 1)
        self.tasks: list[tuple[int, slice]] = []  # a first number, and the rows from it on
        self.n_rows = 0
        for run in numbers:
            for part in threads.spans(len(run), _TASK_ROWS):
                rows = slice(self.n_rows + part.start, self.n_rows + part.stop)
                self.tasks.append((run[part.start], rows))
            self.n_rows += len(run)
        self.n_threads = threads.thread_count(n_threads, self.n_rows)

    def rows(self, seed_tag: str) -> NDArray[np.uint8] | None:
        """1 for each row that is drawn, or None for all."""
        if (chance := self.settings.subsample) == 1:
            return None
        key = key_of(self.settings.seed, f"rows {seed_tag}")
        chosen = np.empty(self.n_rows, np.uint8)

        def draw(index: int) -> None:
            first, rows = self.tasks[index]
            draw_rows(key, first, chance, chosen[rows])

        threads.run(draw, len(self.tasks), self.n_threads)
        return chosen

    def columns(self, seed_tag: str, output: int) -> NDArray[np.int32]:
        if self.n_columns == len(self.all_columns):
            return self.all_columns
        key = key_of(self.settings.seed, f"columns {seed_tag} {output}")
        draw_exactly(key, len(self.all_columns), chosen := np.empty(self.n_columns, np.int32))
        return chosen

    def cut_key(self, seed_tag: str, output: int) -> int:
        """From which a tree's random cuts follow."""
        if not self.settings.random_cuts:
            return 0
        return key_of(self.settings.seed, f"cuts {seed_tag} {output}")


def hold_out(strata: NDArray[Any], share: float, seed: int) -> NDArray[np.bool_]:
    """Flag about that share of each stratum's rows for validation, but never all of them."""
    if not (isinstance(share, Real) and 0 < share < 1):
        raise ValueError(f"validation_fraction must be between 0 and 1, not {share!r}")
    is_held, order = np.zeros(len(strata), bool), np.argsort(strata, kind="stable")
    for number, rows in enumerate(np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)):
        chosen = np.empty(min(math.ceil(share * len(rows)), len(rows) - 1), np.int32)
        draw_exactly(key_of(seed, f"validation {number}"), len(rows), chosen)
        is_held[rows[chosen]] = True
    if not is_held.any():
        raise ValueError(
            f"patience needs rows to validate on, and n_samples={len(strata)} is too few"
        )
    return is_held


def systematic_sample(
    weights: Vector, n_draws: int, key: int
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The rows that were drawn, rising, and how often each was.

    The draws fall at even steps through the running total of the weights, from a random start. So
    a row is drawn as often as its share of the weight asks, rounded up or down at random.
    """
    running = (weights / weights.max()).cumsum()
    reached = np.minimum(running / running[-1] * n_draws + uniform(key, 1), n_draws)
    counts = reached.astype(np.int64)
    counts[1:] -= counts[:-1].copy()
    rows = counts.nonzero()[0]
    return rows, counts[rows]


def uniform(key: int, count: int) -> Vector:
    draw_uniform(key % 2**64, numbers := np.empty(count))
    return numbers


def key_of(seed: int, seed_tag: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {seed_tag}".encode()).digest()[:8])
