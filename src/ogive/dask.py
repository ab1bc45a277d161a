"""Sketches, codes, histograms and boosted trees of Dask arrays and frames.

Each partition is summarized by its own task. The summaries are merged in a tree that depends only
on their number, so the result does not depend on the workers, their timing or their failures.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from ogive import Bins, Booster, GroupedSketch, Histogram, Sketch
from ogive._base.files import StrPath
from ogive._boosting.cluster.driver import fit_on_cluster
from ogive._boosting.fitting.training import Callback
from ogive._compute.accuracy import DEFAULT_TAILS
from ogive._format.persistent import from_bytes
from ogive._input import dask_rows, dask_text
from ogive._input.conforming import find_chosen
from ogive._sketch.categories import DEFAULT_CATEGORIES
from ogive._sketch.streaming import check_by

__all__ = ["contributions", "fit", "histogram", "leaves", "sketch", "transform"]

_Summary = TypeVar("_Summary", "_Sketched", Histogram)
_Missing = Literal["code", "nan"]
_FAN_IN = 8


@dataclass(frozen=True)
class _Sketched:
    sketch: Any
    signs: dask_text.Signs

    def __add__(self, other: "_Sketched") -> "_Sketched":
        signs = dask_text.merged_signs([self.signs, other.signs])
        return _Sketched(self.sketch + other.sketch, signs)


def sketch(
    data: Any,
    *,
    weights: Any = None,
    by: str | Iterable[str] | None = None,
    epsilon: float = 1e-3,
    tails: float | None = DEFAULT_TAILS,
    categorical: Iterable[str | int] | None = None,
    max_categories: int = DEFAULT_CATEGORIES,
) -> Any:
    """Compute the `Sketch` of a Dask collection, or the `GroupedSketch` of a frame.

    Parameters
    ----------
    data : Dask array, frame or series, [rows] or [rows, columns]
        Each partition is read as by `Sketch.update`.
    weights : str, Dask array or series, or ndarray, optional
        The name of a column of the frame, which is then not sketched; or [rows], matched by
        position. An ndarray needs `data` to be an array of known chunk sizes.
    by : str or list of str, optional
        The columns of the frame that hold the rows' keys, which are then not sketched.
    epsilon : float
        The most error in rank.
    tails, categorical, max_categories
        As in `ogive.Sketch`.

    Returns
    -------
    Sketch, or with `by` a GroupedSketch
        The same bytes for the same partitions, on any cluster.

    Raises
    ------
    ValueError
        If `weights` or `by` names no column, or the weights cannot be matched to the rows, as
        after separate runs of a shuffle. Also if Dask has turned decimals or dates into text.

    Examples
    --------
    >>> import dask.dataframe as dd, ogive.dask
    >>> frame = dd.from_dict({"price": [1, 2, 9], "volume": [1, 1, 5]}, npartitions=2)
    >>> ogive.dask.sketch(frame, weights="volume").quantile(0.5).tolist()
    [9.0]
    """
    keys, column = check_by(by), weights if isinstance(weights, str) else None
    for argument, name in (("weights", column), *(("by", key) for key in keys)):
        if name is not None and (not isinstance(data, dd.DataFrame) or name not in data.columns):
            raise ValueError(f"{argument} names the column {name!r}, which data does not have")
    empty = (GroupedSketch if keys else Sketch)(
        epsilon, tails=tails, categorical=categorical, max_categories=max_categories
    )
    # They go inside each task: as a task of their own, they would draw partitions to its worker.
    settings = empty.to_bytes(), column, tuple(keys)
    apart = weights if column is None else None
    total = _reduce(_sketch_partition, settings, data=data, weights=apart)
    dask_text.check_signs(total.signs)
    total.sketch.n_threads = None  # lifts the tasks' limit of one thread
    return total.sketch


def transform(bins: Bins, data: Any, *, missing: _Missing = "code") -> Any:
    """Turn a Dask collection into codes, lazily.

    Parameters
    ----------
    bins : Bins
        The edges.
    data : Dask array, frame or series, [rows] or [rows, columns]
        Each partition is read as by `Bins.transform`.
    missing : {"code", "nan"}
        Whether a missing value becomes `bins.missing_code`, or NaN among float32 codes.

    Returns
    -------
    Dask array, frame or series
        Of the same kind as `data`, with its partitions of rows and any index.

    Raises
    ------
    ValueError
        If the columns do not fit the bins. Where they are known, no work has started.

    Examples
    --------
    >>> import dask.array as da, ogive.dask
    >>> ogive.dask.transform(ogive.Bins([1.5]), da.arange(4, chunks=2)).compute().tolist()
    [0, 0, 1, 1]
    """
    if not isinstance(bins, Bins):
        raise TypeError(f"bins must be a Bins, not {type(bins).__name__}")
    data = dask_rows.whole_rows("data", data)
    # Transforming no rows finds the dtype, and refuses the wrong columns before any work starts.
    if isinstance(data, dask_rows.FRAMES):
        meta = _transform_frame(data._meta, bins, missing)
        argument = bins if dask_rows.IS_OLD_DASK else _shared(bins)
        return data.map_partitions(_transform_frame, argument, missing, meta=meta)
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
    """Compute the `Histogram` of Dask codes.

    Parameters
    ----------
    bins : Bins
        Those that gave the codes.
    codes : Dask array, frame or series, [rows, columns]
        From `transform`. For one column, also [rows].
    gradients, hessians : Dask array or series, or ndarray, [rows]
        Matched by position. An ndarray needs `codes` to be an array of known chunk sizes.
    node_ids : like `gradients`, optional
        From 0 to n_nodes - 1, or -1 to skip a row. By default every row is in node 0.
    n_nodes : int
        The number of nodes.

    Returns
    -------
    Histogram
        The same bytes for the same partitions, on any cluster.

    Raises
    ------
    ValueError
        If the inputs' rows cannot be matched, or `Histogram.update` refuses a partition.

    Examples
    --------
    >>> import dask.array as da, ogive.dask
    >>> bins, x = ogive.Bins([1.5]), da.arange(4, chunks=2)
    >>> codes = ogive.dask.transform(bins, x)
    >>> ogive.dask.histogram(bins, codes, x, np.ones(4)).gradient.tolist()
    [[[1.0, 5.0, 0.0]]]
    """
    empty = Histogram(bins, n_nodes)
    for name, values in {"gradients": gradients, "hessians": hessians}.items():
        if values is None:
            raise TypeError(f"{name} must hold a number for each row, not None")
    inputs = {"codes": codes, "gradients": gradients, "hessians": hessians, "node_ids": node_ids}
    return empty.merge(_reduce(_histogram_partition, _shared((bins, n_nodes)), **inputs))


def fit(
    model: Booster,
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    checkpoint: StrPath | None = None,
    validation: Any = None,
    patience: int | None = None,
    callback: Callback | None = None,
) -> Booster:
    """Train a booster afresh on the workers of the present `distributed.Client`.

    With the same bins, its trees are those of `Booster.fit`, however the rows are partitioned. If
    a worker is lost, Dask computes its partitions again, and training goes on.

    Parameters
    ----------
    model : Booster
        It gives the settings, and any bins.
    X : Dask array or frame, [rows, columns]
        Read twice, or once if the model has bins.
    y, weights : str, Dask array or series, or ndarray
        As the `weights` of `sketch`: a column of the frame, which is then no feature, or [rows].
    checkpoint : path, optional
        Where the client saves its progress. If it dies, the same call goes on to the same model.
    validation : (X, y) or (X, y, weights), optional
        Of the same kinds. Their loss is recorded after each round.
    patience, callback : optional
        As in `Booster.fit`. The callback runs on the client, a little after its round.

    Returns
    -------
    Booster
        `model`.

    Raises
    ------
    ValueError, TypeError
        As in `Booster.fit`, or if there is no client, the chunks are sparse, or the checkpoint is
        another run's.
    ConnectionError
        If lost rows cannot be computed again, or workers keep being lost, or none is left.

    Examples
    --------
    >>> import dask.array as da, distributed, ogive.dask
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> local = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with distributed.Client(processes=False, **local):
    ...     model = ogive.dask.fit(ogive.Booster(), X, X[:, 0] // 50)
    >>> model.predict([[10], [90]]).round(2).tolist()
    [0.0, 1.0]
    """
    fit_on_cluster(model, (X, y, weights), validation, patience, callback, checkpoint, sketch)
    return model


def contributions(
    model: Booster, X: Any, *, n_rounds: int | None = None, allow_absent: bool = False
) -> Any:
    """Compute `Booster.contributions` of a Dask collection, lazily.

    Parameters
    ----------
    model : Booster
        It is used as it is now, whatever it learns before the result is computed.
    X : Dask array or frame, [rows, columns]
        Each partition is read as by `Booster.predict`.
    n_rounds, allow_absent
        As in `Booster.predict`.

    Returns
    -------
    Dask array, [rows, columns + 1] or for softmax [rows, classes, columns + 1]
        With a chunk for each partition of rows.

    Raises
    ------
    ValueError
        If the model is not trained, or a column is absent. No work has then started.

    Examples
    --------
    >>> import dask.array as da, ogive.dask
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> model = ogive.Booster().fit(X.compute(), np.arange(100) // 50)
    >>> ogive.dask.contributions(model, X)[-1].compute().round(2).tolist()
    [0.5, 0.5]
    """
    return _map_rows("contributions", model, X, n_rounds=n_rounds, allow_absent=allow_absent)


def leaves(
    model: Booster, X: Any, *, n_rounds: int | None = None, allow_absent: bool = False
) -> Any:
    """Compute `Booster.leaves` of a Dask collection, lazily.

    Parameters
    ----------
    model, X, n_rounds, allow_absent
        As in `contributions`.

    Returns
    -------
    Dask array, [rows, trees]
        With a chunk for each partition of rows.

    Raises
    ------
    ValueError
        If the model is not trained, or a column is absent. No work has then started.

    Examples
    --------
    >>> import dask.array as da, ogive.dask
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> model = ogive.Booster(n_trees=3).fit(X.compute(), np.arange(100) // 50)
    >>> ogive.dask.leaves(model, X)[-1].compute().tolist()
    [2, 2, 2]
    """
    return _map_rows("leaves", model, X, n_rounds=n_rounds, allow_absent=allow_absent)


def _map_rows(method: str, model: Booster, X: Any, **options: Any) -> Any:
    """Call a method that gives an array for each row, on each partition."""
    if not isinstance(model, Booster):
        raise TypeError(f"model must be a Booster, not {type(model).__name__}")
    X, serving = dask_rows.whole_rows("X", X), model.for_serving()
    if isinstance(X, dask_rows.FRAMES):
        no_rows, heights = X._meta, (np.nan,) * X.npartitions
    else:
        width = serving._trained().schema.n_columns
        row_shape = [width if np.isnan(size) else size for size in X.shape[1:]]
        no_rows, heights = np.empty((0, *row_shape), X.dtype), X.chunks[0]
    call = partial(_call_on_one_thread, method, options)
    meta, shared = call(serving, no_rows), _shared(serving)
    parts = [delayed(call)(shared, part) for part in dask_rows.cut(X=X)["X"]]
    return da.concatenate(
        [
            da.from_delayed(part, (height, *meta.shape[1:]), meta=meta)
            for part, height in zip(parts, heights, strict=True)
        ]
    )


def _call_on_one_thread(method: str, options: dict[str, Any], model: Booster, rows: Any) -> Any:
    model.n_threads = 1  # Dask already runs a task on each, and a worker's copy has lost this
    return getattr(model, method)(rows, **options)


def _shared(value: object) -> Any:
    """Put a value in the graph once, however many tasks use it."""
    return delayed(value, traverse=False)


def _reduce(summarize: Callable[..., _Summary], settings: Any, **inputs: Any) -> _Summary:
    """Summarize a table, the first input, with its per-row companions."""
    pieces = dask_rows.cut(**inputs)
    # Inputs in as many pieces are mostly cut alike, and then need no pass to count their rows.
    alike = len(set(map(len, pieces.values()))) == 1
    total = _compute(summarize, settings, pieces) if alike else None
    if total is None:
        total = _compute(summarize, settings, dask_rows.recut(pieces))
    if total is None:
        raise dask_rows.unsteady(next(iter(inputs)))
    return total


def _compute(
    summarize: Callable[..., _Summary], settings: Any, pieces: dask_rows.Pieces
) -> _Summary | None:
    """None if some piece has more or fewer rows than its companions."""
    parts = zip(*pieces.values(), strict=True)
    level = [delayed(_summarize_if_even)(summarize, settings, *part) for part in parts]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [delayed(_merge)(*group) for group in groups]
    total: _Summary | None = level[0].compute()
    return total


def _summarize_if_even(summarize: Callable[..., Any], settings: Any, *part: Any) -> Any:
    return summarize(settings, *part) if len({rows.shape[0] for rows in part}) == 1 else None


def _merge(*summaries: Any) -> Any:
    # Not in place: Dask hands a retried task the same inputs again.
    return None if None in summaries else sum(summaries[1:], summaries[0])


def _sketch_partition(
    settings: tuple[bytes, str | None, tuple[str, ...]], data: Any, weights: Any = None
) -> _Sketched:
    empty, column, by = settings
    keys = [data[[*by]]] if by else []
    if column is not None:
        weights = data[column]
    if by or column is not None:
        data = data.drop(columns=[*{*by, column} - {None}])
    leaf = from_bytes(empty)
    leaf.n_threads = 1  # Dask already runs a task on each
    leaf.update(*keys, data, weights)
    signs: dask_text.Signs = {}
    if isinstance(data, pd.DataFrame | pd.Series) and len(data):
        chosen = find_chosen(leaf._state.settings.categorical or (), leaf._schema)
        signs = dask_text.find_signs(pd.DataFrame(data), chosen)
    return _Sketched(leaf._flush(), signs)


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
