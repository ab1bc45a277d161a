"""Sketches, codes and histograms of Dask arrays and frames.

Each partition is summarized by its own task. The summaries are merged in a tree that depends only
on their number, so the result does not depend on the workers, their timing or their failures.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from dask.delayed import delayed

from ogive import Bins, Histogram, Sketch
from ogive._state import check_epsilon

__all__ = ["histogram", "sketch", "transform"]

_Summary = TypeVar("_Summary", Sketch, Histogram)
_Missing = Literal["code", "nan"]
_FAN_IN = 8
_FRAMES = (dd.DataFrame, dd.Series)


def sketch(data: Any, *, weights: Any = None, epsilon: float = 1e-3) -> Sketch:
    """Compute the `Sketch` of a Dask array (1-D or 2-D), frame or series.

    `weights` holds one weight per row, or names a column of the frame, which is then not sketched.
    """
    epsilon = check_epsilon(epsilon)
    if isinstance(weights, str):
        if not isinstance(data, dd.DataFrame) or weights not in data.columns:
            raise ValueError(f"weights names the column {weights!r}, which data does not have")
        parts = [(part, weights) for (part,) in _partitions(data=data)]
    else:
        parts = _partitions(data=data, weights=weights)
    return _reduce(_sketch_partition, epsilon, parts)


def transform(bins: Bins, data: Any, *, missing: _Missing = "code") -> Any:
    """Return `bins.transform(data)` lazily, partitioned by row as `data` is.

    An array gives an array. A frame or series gives one with the same index.
    """
    if not isinstance(bins, Bins):
        raise TypeError(f"bins must be a Bins, not {type(bins).__name__}")
    data = _whole_rows("data", data)
    # Transforming no rows finds the dtype, and refuses the wrong columns before any work starts.
    if isinstance(data, _FRAMES):
        meta = _transform_frame(data._meta, bins, missing)
        return data.map_partitions(_transform_frame, _shared(bins), missing, meta=meta)
    row_shape = [len(bins.edges) if np.isnan(size) else size for size in data.shape[1:]]
    meta = _transform_array(np.empty((0, *row_shape), data.dtype), bins, missing)
    return data.map_blocks(_transform_array, _shared(bins), missing, meta=meta)


def histogram(
    bins: Bins,
    codes: Any,
    gradients: Any,
    hessians: Any,
    node_ids: Any = None,
    *,
    n_nodes: int = 1,
) -> Histogram:
    """Compute the `Histogram` of Dask `codes`, with one gradient, hessian and node per row."""
    empty = Histogram(bins, n_nodes)
    parts = _partitions(codes=codes, gradients=gradients, hessians=hessians, node_ids=node_ids)
    return empty.merge(_reduce(_histogram_partition, _shared((bins, n_nodes)), parts))


def _shared(value: object) -> Any:
    """Put a value in the graph once, however many tasks use it."""
    return delayed(value, traverse=False)


def _whole_rows(name: str, table: Any) -> Any:
    if isinstance(table, _FRAMES):
        return table
    if not isinstance(table, da.Array):
        raise TypeError(f"{name} must be a Dask array, frame or series, not {type(table).__name__}")
    if table.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, not {table.ndim}-D")
    return table.rechunk({1: -1}) if table.ndim == 2 and table.numblocks[1] > 1 else table


def _has_known_rows(table: Any) -> bool:
    return isinstance(table, da.Array) and not np.isnan(table.shape[0])


def _partitions(**inputs: Any) -> list[tuple[Any, ...]]:
    """Cut a table (the first input) and its per-row companions into matching delayed pieces."""
    (table_name, table), *companions = inputs.items()
    table = _whole_rows(table_name, table)
    # Optimized apart, two inputs would each repeat their common steps, and two runs of a shuffle
    # need not order the rows alike.
    alone = all(values is None for _, values in companions)
    columns = [_pieces(table, optimize=alone)]
    count = len(columns[0])
    for name, values in companions:
        if values is None:
            columns.append([None] * count)
            continue
        columns.append(_pieces(_cut_like(table, name, values), optimize=False))
        if len(columns[-1]) != count:
            raise ValueError(f"{name} has {len(columns[-1])} partitions, {table_name} has {count}")
    return list(zip(*columns, strict=True))


def _cut_like(table: Any, name: str, values: Any) -> Any:
    if _has_known_rows(table) and not is_dask_collection(values):
        values = da.from_array(np.asanyarray(values), chunks=-1)
    values = _whole_rows(name, values)
    if not (_has_known_rows(table) and _has_known_rows(values)):
        return values
    if len(values) != len(table):
        raise ValueError(f"{name} has {len(values)} rows, but the table has {len(table)}")
    return values.rechunk({0: table.chunks[0]})


def _pieces(table: Any, *, optimize: bool) -> list[Any]:
    pieces = table.to_delayed(optimize_graph=optimize)
    return list(pieces.ravel() if isinstance(table, da.Array) else pieces)


def _reduce(
    summarize: Callable[..., _Summary], settings: Any, parts: Sequence[tuple[Any, ...]]
) -> _Summary:
    level = [delayed(summarize)(settings, *part) for part in parts]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [delayed(_merge)(*group) for group in groups]
    total: _Summary = level[0].compute()
    total.n_threads = None  # the tasks' limit of one thread
    return total


def _merge(first: _Summary, *others: _Summary) -> _Summary:
    # Not in place: Dask hands a retried task the same inputs again.
    return sum(others, first)


def _sketch_partition(epsilon: float, data: Any, weights: Any) -> Sketch:
    if isinstance(weights, str):
        data, weights = data.drop(columns=weights), data[weights]
    # One thread: Dask already runs a task on each.
    leaf = Sketch(epsilon, n_threads=1).update(data, weights)
    return leaf._fold_backlog()  # or a small partition would travel as rows


def _histogram_partition(settings: tuple[Bins, int], *rows: Any) -> Histogram:
    return Histogram(*settings, n_threads=1).update(*rows)


def _transform_array(block: Any, bins: Bins, missing: _Missing) -> Any:
    return bins.transform(block, missing=missing, n_threads=1)


def _transform_frame(part: Any, bins: Bins, missing: _Missing) -> Any:
    codes = _transform_array(part, bins, missing)
    if part.ndim == 1:
        return pd.Series(codes, part.index, name=part.name, copy=False)
    labels = {str(label): label for label in part.columns}
    columns = [labels[name] for name in bins.columns or labels]
    return pd.DataFrame(codes, part.index, columns, copy=False)
