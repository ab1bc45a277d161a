"""Sends a table's values to their shares of a sketch's weight, or back."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._base import threads
from ogive._input import DenseTable
from ogive._kernels.sketch.rank_maps import RankMap, map_columns
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.sketch import Sketch

Maps = tuple[RankMap, ...]  # by column

# A task is tall, so that it repays loading each column's map into the cache.
_TASK_ROWS, _TASK_VALUES = 2**14, 2**18
_cached: weakref.WeakKeyDictionary[Sketch, tuple[tuple[Summary, ...], dict[bool, Maps]]]
_cached = weakref.WeakKeyDictionary()


def maps_of(sketch: Sketch, *, inverse: bool) -> Maps:
    """They are built on first use, and again once the sketch has changed."""
    summaries, cached = sketch._summaries(), _cached.get(sketch)
    if cached is None or cached[0] is not summaries:
        cached = _cached[sketch] = summaries, {}
    if inverse not in cached[1]:
        cached[1][inverse] = tuple(RankMap(summary, inverse) for summary in summaries)
    return cached[1][inverse]


def map_dense(
    maps: Maps, table: DenseTable, dtype: DTypeLike, *, normal: bool, n_threads: int | None
) -> NDArray[Any]:
    """Return a column-major array of float32 or float64."""
    out = np.empty((table.n_rows, len(maps)), dtype, order="F")
    n_threads = threads.thread_count(n_threads, out.size)
    size = min(_TASK_VALUES, -(-out.size // n_threads))
    width = 1  # a frame's columns lie apart
    if isinstance(table.source, np.ndarray):
        width = min(len(maps), max(size // min(table.n_rows, _TASK_ROWS), 1))
    groups = threads.spans(len(maps), width)
    tasks = [
        (rows, group) for group in groups for rows in threads.spans(len(out), -(-size // width))
    ]

    def run(index: int) -> None:
        rows, columns = tasks[index]
        ((_, panel),) = table.panels(rows, columns)
        map_columns(maps[columns], panel, out[rows, columns], normal)

    threads.run(run, len(tasks), n_threads)
    return out


def map_sparse(maps: Maps, matrix: Any, dtype: DTypeLike, *, n_threads: int | None) -> Any:
    """Return SciPy's compressed columns, with the same cells absent."""
    out = matrix.tocsc(copy=True)
    out.check_format()
    out.sum_duplicates()
    values, starts = out.data.astype(np.float64)[:, None], out.indptr
    zeros = np.zeros((1, len(maps)))
    map_columns(maps, zeros.copy(), zeros, False)
    for column in np.flatnonzero((zeros[0] != 0) & (np.diff(starts) < out.shape[0]))[:1]:
        raise ValueError(
            f"the zeros of feature {column} would become {zeros[0, column]:g}, "
            "so the result cannot be sparse: make X dense"
        )
    out.data = np.empty(len(values), dtype)

    def run(column: int) -> None:
        stored = slice(starts[column], starts[column + 1])
        map_columns(maps[column : column + 1], values[stored], out.data[stored, None], False)

    threads.run(run, len(maps), threads.thread_count(n_threads, len(values)))
    return out
