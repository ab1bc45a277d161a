"""One column of categories in groups: a table for each key."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.categories import CategorySummary
from ogive._sketch.categories import NO_CATEGORIES

_PAGE = 256  # tables
_EMPTY_PAGE = [NO_CATEGORIES] * _PAGE
_Weights = NDArray[np.float64] | None


class KeyTables:
    """By key; those past the end have no values. It never changes.

    The tables lie in pages, so that a few rows cost a copy of their own pages, and not of all.
    """

    def __init__(self, tables: Iterable[CategorySummary] = ()) -> None:
        listed = [*tables]
        listed += _EMPTY_PAGE[: -len(listed) % _PAGE]
        self._pages = [listed[start : start + _PAGE] for start in range(0, len(listed), _PAGE)]

    def __getitem__(self, number: int) -> CategorySummary:
        place, slot = divmod(number, _PAGE)
        return self._pages[place][slot] if place < len(self._pages) else NO_CATEGORIES

    __iter__ = None  # which `__getitem__` would otherwise supply, without an end

    def listed(self, n_keys: int) -> list[CategorySummary]:
        tables = [*itertools.islice(itertools.chain.from_iterable(self._pages), n_keys)]
        return tables + [NO_CATEGORIES] * (n_keys - len(tables))

    def with_batch(
        self, cells: Cells, numbers: NDArray[np.int32], weights: _Weights, most: int
    ) -> "KeyTables":
        """Give each key its rows of a batch."""
        result = self._copy()
        for page, slot, own, own_weights in result._rows_by_key(cells, numbers, weights):
            page[slot] = page[slot].merged(CategorySummary.of_cells([own], own_weights, most), most)
        return result

    def with_rows(
        self, cells: Cells, numbers: NDArray[np.int32], weights: NDArray[np.float64], most: int
    ) -> "KeyTables":
        """As `with_batch`, for rows that are each a batch."""
        result, unless_ones = self._copy(), None if (weights == 1).all() else weights
        for page, slot, own, own_weights in result._rows_by_key(cells, numbers, unless_ones):
            page[slot] = page[slot].with_rows(own, own_weights, most)
        return result

    def regrouped(
        self, sources: NDArray[np.int32], starts: NDArray[np.int64], most: int
    ) -> "KeyTables":
        """As `dispatch.regroup`. Each round merges every new key's tables in pairs."""
        found = np.fromiter(self.listed(int(sources.max()) + 1), object)[sources]
        sizes = np.diff(starts)
        while len(found) > len(sizes):
            places = np.arange(len(found)) - (sizes.cumsum() - sizes).repeat(sizes)
            seconds = np.flatnonzero(places % 2)
            pairs = found[seconds - 1], found[seconds], itertools.repeat(most)
            found[seconds - 1] = np.fromiter(map(CategorySummary.merged, *pairs), object)
            found, sizes = np.delete(found, seconds), (sizes + 1) // 2
        return KeyTables(found)

    def _copy(self) -> "KeyTables":
        copy = KeyTables()
        copy._pages = self._pages.copy()
        return copy

    def _rows_by_key(
        self, cells: Cells, numbers: NDArray[np.int32], weights: _Weights
    ) -> Iterator[tuple[list[CategorySummary], int, Cells, _Weights]]:
        """For a new copy to be filled: each key's page and slot, and its rows of some weight."""
        order = np.argsort(numbers, kind="stable")
        starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
        places, slots = np.divmod(numbers[order[starts]], _PAGE)
        pages = self._pages
        pages += [_EMPTY_PAGE] * (int(places.max(initial=-1)) + 1 - len(pages))
        for place in set(places.tolist()):
            pages[place] = pages[place].copy()
        bounds = [*starts.tolist(), len(order)]
        own_weights: Iterator[_Weights] = itertools.repeat(None)
        if weights is not None:
            own_weights = map(weights[order].__getitem__, map(slice, bounds, bounds[1:]))
        own_cells = map(cells.taken(order).cut, bounds, bounds[1:])
        own_pages = map(pages.__getitem__, places.tolist())
        return zip(own_pages, slots.tolist(), own_cells, own_weights, strict=False)


NO_TABLES = KeyTables()
