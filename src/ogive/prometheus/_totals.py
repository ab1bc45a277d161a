"""Each series' count and sum, of the rows that its source has forgotten."""

import copy
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive.prometheus._series import Reading, label_values, read

MOST_GONE = 100_000  # keys whose totals outlast their rows


class _Rows(dict[Any, int]):
    """Numbers keys as they come, and spells each one's labels only once."""

    def __init__(self, by_labels: dict[tuple[str, ...], int]) -> None:
        self.by_labels = by_labels

    def __missing__(self, key: Any) -> int:
        row = self[key] = self.by_labels.setdefault(label_values(key), len(self.by_labels))
        return row

    def __copy__(self) -> "_Rows":
        other = _Rows(self.by_labels.copy())
        other.update(self)
        return other


class Totals:
    """Watches a source, and is changed under its lock. A scrape adds what is held to a copy.

    A decay is only noted. The notes are added up once the source has flushed its buffer, so that
    they cost one more flush however many they are.
    """

    def __init__(self, n_panes: int) -> None:
        self.part_names: tuple[str, ...] | None = None  # which an emptied source forgets
        self._n_panes = n_panes
        self._step = 0  # how many whole states have been forgotten
        self._rows, self._columns = _Rows({}), dict[str | None, int]()
        self._totals = np.zeros((0, 0, 2))  # as in a `Reading`, with room for more keys
        self._steps = np.zeros(0, np.int64)  # at which each key's totals last grew
        self._most_rows = MOST_GONE
        self._decayed: Any = None  # the state that `_decays` are of
        self._decays: dict[int, float] = {}

    def forgetting(self, state: Any, share: float) -> None:
        if share < 1:
            self.decayed(state, {state.buffer.n_rows: share * state.totals.unit})
            return
        self._add_decays()
        self._step += 1
        self.add(read(state))
        if len(self._rows.by_labels) > self._most_rows:
            self._drop_oldest()

    def decayed(self, state: Any, decays: dict[int, float]) -> None:
        if self._decayed is not None and _flushed(state) is not _flushed(self._decayed):
            self._add_decays()
        self._decayed = state
        for n_rows, lost in decays.items():
            self._decays[n_rows] = self._decays.get(n_rows, 0) + lost

    def copy(self) -> Self:
        other = copy.copy(self)
        for name in "_rows", "_columns", "_totals", "_steps", "_decays":
            setattr(other, name, copy.copy(getattr(self, name)))
        return other

    def add(self, reading: Reading, times: float = 1) -> NDArray[np.intp]:
        """Return the row of each of its keys."""
        self.part_names = reading.part_names or self.part_names
        rows = np.fromiter(map(self._rows.__getitem__, reading.keys), np.intp, len(reading.keys))
        places = [self._columns.setdefault(name, len(self._columns)) for name in reading.columns]
        n_rows, (height, width, _) = len(self._rows.by_labels), self._totals.shape
        if n_rows > height or len(self._columns) > width:
            more = 0, 2 * n_rows - height if n_rows > height else 0
            self._totals = np.pad(self._totals, [more, (0, len(self._columns) - width), (0, 0)])
            self._steps = np.pad(self._steps, more)
        with np.errstate(all="ignore"):
            self._totals[rows[:, None], places] += times * reading.totals
        self._steps[rows] = self._step
        return rows

    def of(self, columns: list[str | None]) -> tuple[list[tuple[str, ...]], NDArray[np.float64]]:
        """Each row's labels, and its totals in these columns."""
        self._add_decays()
        labels = [*self._rows.by_labels]
        return labels, self._totals[: len(labels), [self._columns[name] for name in columns]]

    def _add_decays(self) -> None:
        """A row in the buffer has lost weight only to the decays that came after it."""
        state, decays = self._decayed, self._decays
        self._decayed, self._decays = None, {}
        if not any(decays.values()):
            return
        lost = np.bincount([*decays], [*decays.values()], state.buffer.n_rows + 1)
        since = lost[::-1].cumsum()[::-1]
        with np.errstate(under="ignore"):
            buffer = state.buffer.scaled(since[1:] / since[0])
        self.add(
            read(state._replace(buffer=buffer, totals=state.totals._replace(unit=1))), since[0]
        )

    def _drop_oldest(self) -> None:
        """A key that stays in a window is in a leaving pane at least every `n_panes` steps."""
        steps = self._steps[: len(self._rows.by_labels)]
        n_gone = np.count_nonzero(steps + self._n_panes <= self._step)
        is_kept = np.ones(len(steps), bool)
        is_kept[steps.argsort(kind="stable")[: max(n_gone - MOST_GONE, 0)]] = False
        kept = compress(self._rows.by_labels, is_kept.tolist())
        self._rows = _Rows({labels: row for row, labels in enumerate(kept)})
        self._totals, self._steps = self._totals[: len(steps)][is_kept], steps[is_kept]
        self._most_rows = len(self._steps) * 5 // 4


def _flushed(state: Any) -> object:
    """While this stays the same object, the state's buffer only grows."""
    return state.summaries if hasattr(state, "summaries") else state.pages
