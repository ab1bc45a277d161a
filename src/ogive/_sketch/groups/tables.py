"""One column of categories in groups: a table for each key."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.categories import CategorySummary
from ogive._sketch.categories import NO_CATEGORIES

KeyTables = tuple[CategorySummary, ...]  # by key; those past the end have no values


def table_of(tables: KeyTables, number: int) -> CategorySummary:
    return tables[number] if number < len(tables) else NO_CATEGORIES


def padded_tables(tables: KeyTables, n_keys: int) -> list[CategorySummary]:
    return [*tables, *itertools.repeat(NO_CATEGORIES, n_keys - len(tables))]


def with_cells(
    tables: list[CategorySummary],
    cells: Cells,
    numbers: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    most: int,
) -> KeyTables:
    """Give each key its rows of a batch."""
    for number, own, own_weights in _by_key(cells, numbers, weights):
        block = CategorySummary.of_cells([own], own_weights, most)
        tables[number] = tables[number].merged(block, most)
    return tuple(tables)


def with_single_cells(
    tables: list[CategorySummary],
    cells: Cells,
    numbers: NDArray[np.int32],
    weights: NDArray[np.float64],
    most: int,
) -> KeyTables:
    """As `with_cells`, for rows that are each a batch."""
    unless_ones = None if (weights == 1).all() else weights
    for number, own, own_weights in _by_key(cells, numbers, unless_ones):
        tables[number] = tables[number].with_rows(own, own_weights, most)
    return tuple(tables)


def regrouped_tables(
    tables: list[CategorySummary], sources: NDArray[np.int32], starts: NDArray[np.int64], most: int
) -> KeyTables:
    """As `dispatch.regroup`. Each round merges every new key's tables in pairs."""
    found = np.fromiter(tables, object, len(tables))[sources]
    sizes = np.diff(starts)
    while len(found) > len(sizes):
        places = np.arange(len(found)) - (sizes.cumsum() - sizes).repeat(sizes)
        seconds = np.flatnonzero(places % 2)
        pairs = found[seconds - 1], found[seconds], itertools.repeat(most)
        found[seconds - 1] = np.fromiter(map(CategorySummary.merged, *pairs), object, len(seconds))
        found, sizes = np.delete(found, seconds), (sizes + 1) // 2
    return tuple(found)


def _by_key(
    cells: Cells, numbers: NDArray[np.int32], weights: NDArray[np.float64] | None
) -> Iterator[tuple[int, Cells, NDArray[np.float64] | None]]:
    """Each key that has rows of some weight, with their cells and weights."""
    order = np.argsort(numbers, kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    bounds = [*starts.tolist(), len(order)]
    own_weights: Iterator[NDArray[np.float64] | None] = itertools.repeat(None)
    if weights is not None:
        own_weights = map(weights[order].__getitem__, map(slice, bounds, bounds[1:]))
    own_cells = map(cells.taken(order).cut, bounds, bounds[1:])
    return zip(numbers[order[starts]].tolist(), own_cells, own_weights, strict=False)
