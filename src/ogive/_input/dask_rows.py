"""Cuts a Dask table and its per-row companions into pieces that hold the same rows."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import delayed
from packaging.version import Version

from ogive._input import as_numbers
from ogive._input.dask_order import check_labels, check_order

FRAMES = (dd.DataFrame, dd.Series)

# An old Dask hands a task the key of a persisted chunk that it has optimized, and a frame's task a
# delayed argument, in place of their values.
IS_OLD_DASK = Version(version("dask")) < Version("2025.5.1")

Pieces = dict[str, list[Any]]  # by the input's name, the table first


def whole_rows(name: str, table: Any) -> Any:
    if isinstance(table, FRAMES):
        return table
    if not isinstance(table, da.Array):
        raise TypeError(f"{name} must be a Dask array, frame or series, not {type(table).__name__}")
    if table.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, not {table.ndim}-D")
    return table.rechunk({1: -1}) if table.ndim == 2 and table.numblocks[1] > 1 else table


def cut(**inputs: Any) -> Pieces:
    """Return the delayed pieces of each input that is not None, cut alike where sizes are known."""
    (table_name, table), *others = inputs.items()
    table = whole_rows(table_name, table)
    companions = {name: _cut_like(table, name, each) for name, each in others if each is not None}
    if not companions:
        return {table_name: _pieces(table, optimize=isinstance(table, FRAMES) or not IS_OLD_DASK)}
    # Optimized apart, two inputs would each repeat their common steps.
    inputs = {table_name: table} | companions
    pieces = {name: _pieces(each, optimize=False) for name, each in inputs.items()}
    are_related = check_order(inputs, pieces)
    for name, each in companions.items():
        are_frames = isinstance(table, FRAMES) and isinstance(each, FRAMES)
        if are_frames and len(pieces[name]) == len(pieces[table_name]):
            pairs = zip(pieces[name], pieces[table_name], strict=True)
            pieces[name] = [delayed(check_labels)(name, *pair, are_related) for pair in pairs]
    return pieces


def recut(pieces: Pieces) -> Pieces:
    """Count every piece's rows, in a pass over the data, and cut the companions as the table is."""
    (sizes,) = compute({name: list(map(delayed(_size), pieces[name])) for name in pieces})
    table_name, *companions = pieces
    n_rows, matched = sum(sizes[table_name]), {table_name: pieces[table_name]}
    for name in companions:
        if sum(sizes[name]) != n_rows:
            raise ValueError(f"{name} has {sum(sizes[name])} rows, but the table has {n_rows}")
        matched[name] = []
        overlaps = _overlaps(sizes[table_name], sizes[name])
        for table, runs in zip(pieces[table_name], overlaps, strict=True):
            taken = (delayed(_take)(pieces[name][i], name, sizes[name][i], run) for i, run in runs)
            matched[name].append(delayed(_join)(name, table, *taken))
    return matched


def unsteady(name: str) -> ValueError:
    return ValueError(f"the partitions of {name} changed size between two passes: persist it")


def _has_known_rows(table: Any) -> bool:
    return isinstance(table, da.Array) and not np.isnan(table.shape[0])


def _cut_like(table: Any, name: str, values: Any) -> Any:
    if _has_known_rows(table) and not is_dask_collection(values):
        values = da.from_array(as_numbers(values, name, gpu=True), chunks=-1)
    values = whole_rows(name, values)
    if not (_has_known_rows(table) and _has_known_rows(values)):
        return values
    if len(values) != len(table):
        raise ValueError(f"{name} has {len(values)} rows, but the table has {len(table)}")
    return values.rechunk({0: table.chunks[0]})


def _pieces(table: Any, *, optimize: bool) -> list[Any]:
    pieces = table.to_delayed(optimize_graph=optimize)
    return list(pieces.ravel() if isinstance(table, da.Array) else pieces)


def _overlaps(wanted: list[int], given: list[int]) -> Iterator[list[tuple[int, slice]]]:
    """For each wanted size in turn, the given pieces that make it up, and their rows."""
    starts, index = [0, *accumulate(given)], 0
    for start, stop in pairwise([0, *accumulate(wanted)]):
        runs = []
        while start < stop:
            while starts[index + 1] <= start:
                index += 1
            end = min(stop, starts[index + 1])
            runs.append((index, slice(start - starts[index], end - starts[index])))
            start = end
        yield runs or [(index, slice(0, 0))]


def _size(piece: Any) -> int:
    return int(piece.shape[0])  # a sparse chunk has no len


def _take(piece: Any, name: str, size: int, rows: slice) -> Any:
    if len(piece) != size:
        raise unsteady(name)
    return getattr(piece, "iloc", piece)[rows]


def _join(name: str, table: Any, *runs: Any) -> Any:
    if hasattr(table, "iloc"):
        bounds = pairwise([0, *accumulate(map(len, runs))])
        for run, (start, stop) in zip(runs, bounds, strict=True):
            check_labels(name, run, table.iloc[start:stop])
    arrays = [as_numbers(run, name, gpu=True) for run in runs]
    return (np.ma if any(map(np.ma.isMaskedArray, arrays)) else np).concatenate(arrays)
