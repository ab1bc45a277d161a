"""Work on pages of keys' summaries. Keys are independent, so threads share out the pages."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._compute.cpu.inserting import Batches
from ogive._input import DenseTable
from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.key_tables import KeyTable
from ogive._kernels.sketch.pages import PAGE_KEYS, Page
from ogive._kernels.sketch.segments import Segments, order_rows

Pages = tuple[Page, ...]  # of one column
NO_ROWS = Page()
_STRETCH = 2**15
_COST = 8  # of a grouped value, in those of a plain sketch


def number_keys(
    table: KeyTable,
    chunks: Sequence[Cells],
    weights: NDArray[np.float64] | None = None,
    n_threads: int | None = 1,
) -> tuple[KeyTable, NDArray[np.int32]]:
    """Return the table with these rows' keys, and each row's number: -1 if it has no weight.

    Only new keys are taken in by one thread. So stretches start short, and grow as keys get known.
    """
    numbers, done = np.empty(sum(map(len, chunks)), np.int32), 0
    for chunk in chunks:
        start = 0
        while size := min(len(chunk) - start, max(7 * done, _STRETCH)):
            cells, rows = chunk.cut(start, start + size), slice(done, done + size)
            is_known = _look_up(table, cells, numbers[rows], n_threads)
            if weights is not None or not is_known:
                own = None if weights is None else weights[rows]
                table = table.extended(cells, numbers[rows], own)
            start, done = start + size, done + size
    return table, numbers


def _look_up(table: KeyTable, cells: Cells, out: NDArray[np.int32], n_threads: int | None) -> bool:
    n_threads, found = threads.thread_count(n_threads, 2 * len(cells)), []
    parts = threads.spans(len(cells), -(-len(cells) // n_threads))

    def task(index: int) -> None:
        rows = parts[index]
        found.append(table.look_up(cells.cut(rows.start, rows.stop), out[rows]))

    threads.run(task, len(parts), n_threads)
    return all(found)


def padded(pages: Pages, n_keys: int) -> Pages:
    return pages + (NO_ROWS,) * (-(-n_keys // PAGE_KEYS) - len(pages))


def fold_groups(
    columns: Sequence[Pages],
    accuracy: Accuracy,
    table: DenseTable,
    rows: slice,
    numbers: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    n_threads: int | None,
) -> tuple[Pages, ...]:
    """Return the columns' pages, which must cover every key, with these rows of these keys."""
    starts, order = order_rows(numbers, len(columns[0]))
    touched = np.flatnonzero(np.diff(starts)).tolist()

    def fold(column: int) -> Pages:
        pages, values = columns[column], table.column(rows, column)

        def step(segments: Segments, place: int) -> Page:
            own = order[starts[place] : starts[place + 1]]
            return segments.fold(pages[place], own, values, weights)

        return _replaced(pages, touched, step, accuracy, len(order), n_threads)

    return tuple(map(fold, range(len(columns))))


def insert_groups(
    columns: Sequence[Pages],
    accuracy: Accuracy,
    batches: Batches,
    numbers: NDArray[np.int32],
    n_threads: int | None,
) -> tuple[Pages, ...]:
    """As `fold_groups`, for float64 rows that have waited: see insertion.pyx."""
    starts, order = order_rows(numbers, len(columns[0]))
    touched = np.flatnonzero(np.diff(starts)).tolist()
    table, weights, ends = batches
    assert isinstance(table, DenseTable)
    cells = np.asarray(table.source)
    unless_ones = None if (weights == 1).all() else weights
    of_rows = np.arange(len(ends), dtype=np.int32).repeat(np.diff(ends, prepend=0))

    def insert(column: int) -> Pages:
        pages, values = columns[column], cells[:, column]

        def step(segments: Segments, place: int) -> Page:
            own = order[starts[place] : starts[place + 1]]
            return segments.insert(pages[place], own, values, unless_ones, of_rows)

        return _replaced(pages, touched, step, accuracy, len(order), n_threads)

    return tuple(map(insert, range(len(columns))))


def merge_groups(
    pages: Pages,
    others: Pages,
    numbers: NDArray[np.int32],
    accuracy: Accuracy,
    n_threads: int | None,
) -> Pages:
    """`numbers` says which of the keys of `pages` each of the others' is."""
    sources = np.full((len(pages), PAGE_KEYS), -1, np.int32)
    sources.ravel()[numbers] = np.arange(len(numbers))
    touched = np.flatnonzero(sources.max(axis=1) >= 0).tolist()

    def step(segments: Segments, place: int) -> Page:
        return segments.merge(pages[place], others, sources[place])

    return _replaced(pages, touched, step, accuracy, 0, n_threads)


def read_groups(
    pages: Pages, read: Callable[[Page, Any], None], out: NDArray[Any], n_threads: int | None
) -> None:
    """Have each page write its keys' rows of `out`."""
    n_values = sum(page.n_pivots for page in pages) + out.size

    def task(place: int) -> None:
        read(pages[place], out[place * PAGE_KEYS : (place + 1) * PAGE_KEYS])

    threads.run(task, len(pages), threads.thread_count(n_threads, n_values))


def _replaced(
    pages: Pages,
    places: list[int],
    step: Callable[[Segments, int], Page],
    accuracy: Accuracy,
    n_rows: int,
    n_threads: int | None,
) -> Pages:
    result, idle = list(pages), list[Segments]()

    def task(index: int) -> None:
        try:
            segments = idle.pop()
        except IndexError:
            segments = Segments(accuracy)
        result[places[index]] = step(segments, places[index])
        idle.append(segments)

    n_values = _COST * n_rows + 2 * sum(pages[place].n_pivots for place in places)
    threads.run(task, len(places), threads.thread_count(n_threads, n_values))
    return tuple(result)
