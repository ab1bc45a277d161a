"""Each series' count and sum over all its rows, also those that its source has forgotten."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ogive.prometheus._series import NO_ROWS, Reading, Series, read

_SPARE_SERIES = 4096  # so many that have gone may wait for a scrape, beside those of the window


@dataclass(slots=True)
class _Forgotten:
    weight: float = 0.0
    total: float = 0.0
    step: int = 0  # at which it last grew


@dataclass(slots=True)
class Counter:
    """What the source has forgotten, plus what it holds. It never falls, even by rounding."""

    forgotten: float = 0.0
    value: float = 0.0

    def update(self, held: float) -> None:
        if self.forgotten + held < self.value:
            self.forgotten = self.value - held
        else:
            self.value = self.forgotten + held


class Totals:
    """`forgetting` and `take_forgotten` run under the source's lock; `scraped`, one at a time."""

    def __init__(self, n_panes: int) -> None:
        self._n_panes = n_panes
        self._step = 0  # how often all of a state has been forgotten
        self._forgotten: dict[Series, _Forgotten] = {}  # since the last scrape
        self._room = _SPARE_SERIES
        self._counters: dict[Series, tuple[Counter, Counter]] = {}  # of the last scrape

    def forgetting(self, state: Any, share: float) -> None:
        self._step += share == 1
        for series, reading in read(state, (), 1).items():
            if (entry := self._forgotten.get(series)) is None:
                entry = self._forgotten[series] = _Forgotten()
            entry.weight += share * reading.weight
            entry.total += share * reading.total
            entry.step = self._step
        if len(self._forgotten) > self._room:
            # A key that stays in a window is in a leaving pane at least every `n_panes` steps.
            self._forgotten = {
                series: entry
                for series, entry in self._forgotten.items()
                if entry.step + self._n_panes > self._step or series in self._counters
            }
            self._room = 2 * len(self._forgotten) + _SPARE_SERIES

    def take_forgotten(self) -> dict[Series, _Forgotten]:
        taken, self._forgotten, self._room = self._forgotten, {}, _SPARE_SERIES
        return taken

    def scraped(
        self, forgotten: dict[Series, _Forgotten], held: dict[Series, Reading]
    ) -> Iterator[tuple[Series, float, float | None]]:
        """Each series, its count and its sum, if it has one. One that has gone shows once more."""
        self._counters = {
            series: self._counters.get(series) or (Counter(), Counter())
            for series in (*held, *forgotten)
        }
        for series, entry in forgotten.items():
            count, total = self._counters[series]
            count.forgotten += entry.weight
            total.forgotten += entry.total
        for series, (count, total) in self._counters.items():
            reading = held.get(series, NO_ROWS)
            count.update(reading.weight)
            if reading.is_counter:
                total.update(reading.total)
            yield series, _whole_if_close(count.value), total.value if reading.is_counter else None


def _whole_if_close(count: float) -> float:
    """Decay splits a count into shares, which add up again only to within rounding."""
    whole = round(count, 0)
    return whole if math.isclose(count, whole, rel_tol=1e-9) else count
