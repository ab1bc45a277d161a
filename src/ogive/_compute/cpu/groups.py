"""Work on pages of keys' summaries. Keys are independent, so threads share out the pages."""

from __future__ import annotations  # or each call would build those of its inner functions

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import Accuracy
from ogive._compute.cpu.inserting import Batches
from ogive._input import DenseTable
from ogive._input.numbers import cast
from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.key_tables import KeyTable
from ogive._kernels.sketch.pages import PAGE_KEYS, Page
from ogive._kernels.sketch.regrouping import Regrouper
from ogive._kernels.sketch.segments import Segments, count_rows, place_rows
from ogive._kernels.sketch.summary import Summary

Pages = tuple[Page, ...]  # of one column
NO_ROWS = Page()
_STRETCH, _DENSE_STRETCH = 2**15, 2**18
_TASK_VALUES = 2**22  # so that Ctrl-C need not wait long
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
        if weights is None and not done:
            size = min(len(chunk), _DENSE_STRETCH)
            if (longer := table.extended_if_dense(chunk.cut(0, size), numbers[:size])) is not None:
                table, start, done = longer, size, size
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
    values = (table.column(rows, column) for column in range(len(columns)))
    return _fold(columns, accuracy, values, numbers, weights, None, n_threads)


def insert_groups(
    columns: Sequence[Pages],
    accuracy: Accuracy,
    batches: Batches,
    numbers: NDArray[np.int32],
    n_threads: int | None,
) -> tuple[Pages, ...]:
    """As `fold_groups`, for rows that have waited: see insertion.pyx."""
    table, weights, ends = batches
    assert isinstance(table, DenseTable)
    of_rows = np.zeros(len(weights), np.int32)
    of_rows[ends[:-1]] = 1
    np.add.accumulate(of_rows, out=of_rows)
    values = np.asarray(table.source).T
    return _fold(columns, accuracy, values, numbers, _unless_ones(weights), of_rows, n_threads)


def insert_key(
    pages: Pages, slot: int, accuracy: Accuracy, batches: Batches, rows: NDArray[np.int64]
) -> tuple[Summary, ...]:
    """What `insert_groups` makes of the key that has these rows, from its page in each column."""
    table, weights, ends = batches
    assert isinstance(table, DenseTable)
    own_weights, of_rows = _unless_ones(weights[rows]), ends.searchsorted(rows, "right")
    columns = cast(np.ascontiguousarray(np.asarray(table.source)[rows].T), np.float64)
    segments, numbered = Segments(accuracy), of_rows.astype(np.int32)
    return tuple(
        segments.summary_with(page, slot, values, own_weights, numbered)
        for page, values in zip(pages, columns, strict=True)
    )


def _unless_ones(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    return weights if np.count_nonzero(weights != 1) else None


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
    touched = np.flatnonzero(sources.max(axis=1) >= 0)

    def step(segments: Segments, places: NDArray[np.int64]) -> Pages:
        return segments.merge(pages, places, others, sources)

    return _replaced(pages, touched, step, accuracy, 0, n_threads)


def regroup(
    pages: Pages,
    sources: NDArray[np.int32],
    starts: NDArray[np.int64],
    accuracy: Accuracy,
    n_threads: int | None,
) -> Pages:
    """The pages of new keys, of which key i merges the old sources[starts[i]:starts[i + 1]]."""
    result = list(padded((), len(starts) - 1))

    def task(span: slice) -> None:
        own = starts[span.start * PAGE_KEYS : span.stop * PAGE_KEYS + 1]
        result[span] = Regrouper(pages, accuracy).regroup(sources, own)

    _share(task, len(result), sum(page.n_pivots for page in pages), n_threads)
    return tuple(result)


def read_groups(
    pages: Pages,
    read: Callable[[Pages, NDArray[np.float64]], None],
    out: NDArray[np.float64],
    n_threads: int | None,
) -> None:
    """Have the pages write their keys' rows of `out`."""

    def task(span: slice) -> None:
        read(pages[span], out[span.start * PAGE_KEYS : span.stop * PAGE_KEYS])

    _share(task, len(pages), sum(page.n_pivots for page in pages) // 2 + out.size, n_threads)


def _fold(
    columns: Sequence[Pages],
    accuracy: Accuracy,
    values: Iterable[NDArray[np.floating]],
    numbers: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    batches: NDArray[np.int32] | None,
    n_threads: int | None,
) -> tuple[Pages, ...]:
    if not columns[0]:  # no row so far has had any weight
        return tuple(columns)
    starts, order = _order_rows(numbers, len(columns[0]), n_threads)
    touched = (starts[1:] > starts[:-1]).nonzero()[0]

    def fold(pages: Pages, own: NDArray[np.floating]) -> Pages:
        def step(segments: Segments, places: NDArray[np.int64]) -> Pages:
            return segments.fold(pages, places, starts, order, own, weights, batches)

        return _replaced(pages, touched, step, accuracy, len(order), n_threads)

    return tuple(map(fold, columns, values))


def _order_rows(
    numbers: NDArray[np.int32], n_pages: int, n_threads: int | None
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Where each page's rows start, and the rows page after page, as `place_rows` writes them."""
    n_threads = threads.thread_count(n_threads, len(numbers) // 4)
    if n_threads == 1:  # the same, in the fewer steps that a small batch notices
        starts = np.zeros(n_pages + 1, np.int64)
        count_rows(numbers, starts[1:])
        order = np.empty(np.add.accumulate(starts, out=starts)[-1], np.uint32)
        place_rows(numbers, 0, starts[:-1].copy(), order)
        return starts, order
    parts = threads.spans(len(numbers), -(-len(numbers) // n_threads))
    counts = np.zeros((len(parts), n_pages + 16), np.int64)[:, :n_pages]  # a cache line apart
    threads.run(lambda i: count_rows(numbers[parts[i]], counts[i]), len(parts), n_threads)
    ends = counts.T.cumsum()  # page after page, and in each, part after part
    counts[:] = ends.reshape(n_pages, -1).T - counts
    starts = np.concatenate([counts[0], ends[-1:]])
    order = np.empty(starts[-1], np.uint32)

    def place(index: int) -> None:
        place_rows(numbers[parts[index]], parts[index].start, counts[index], order)

    threads.run(place, len(parts) if len(order) else 0, n_threads)
    return starts, order


def _replaced(
    pages: Pages,
    places: NDArray[np.int64],
    step: Callable[[Segments, NDArray[np.int64]], Pages],
    accuracy: Accuracy,
    n_rows: int,
    n_threads: int | None,
) -> Pages:
    result, idle, listed = list(pages), list[Segments](), places.tolist()

    def task(span: slice) -> None:
        try:
            segments = idle.pop()
        except IndexError:
            segments = Segments(accuracy)
        for place, page in zip(listed[span], step(segments, places[span]), strict=True):
            result[place] = page
        idle.append(segments)

    n_values = _COST * n_rows + 2 * sum(pages[place].n_pivots for place in listed)
    _share(task, len(listed), n_values, n_threads)
    return tuple(result)


def _share(
    task: Callable[[slice], None], n_pages: int, n_values: int, n_threads: int | None
) -> None:
    """Give it spans of the pages: a few for each thread, since each ends in a wait for the GIL."""
    n_threads = threads.thread_count(n_threads, n_values)
    if (n_tasks := 4 * n_threads - 3 + n_values // _TASK_VALUES) == 1:
        return task(slice(0, n_pages))
    spans = threads.spans(n_pages, max(n_pages // n_tasks, 1))
    return threads.run(lambda index: task(spans[index]), len(spans), n_threads)
