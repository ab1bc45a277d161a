"""The op that sums gradients and hessians by feature, node and bucket."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._accumulating.arguments import as_integer, refusing
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_HISTOGRAM_CELLS
from ogive._compute import dispatch
from ogive._compute.sums import check_range
from ogive._input import as_vector, to_host, using_gpu_of
from ogive._tensorflow.operands import as_integers, as_reals, together

_PAGE = 2**16  # the most buckets that the histogram's codes tell apart
_FEATURES = "bucketized_features_list"


def boosted_trees_make_stats_summary(
    node_ids: Any,
    gradients: Any,
    hessians: Any,
    bucketized_features_list: Iterable[Any],
    max_splits: int,
    num_buckets: int,
    name: str | None = None,
) -> NDArray[np.float32]:
    """Sum gradients and hessians by feature, node and bucket.

    Parameters
    ----------
    node_ids : array_like of int, [n] or [n, 1]
        From 0 to max_splits - 1, or -1 to skip a row.
    gradients, hessians : array_like, [n] or [n, 1]
        Summed in float64. NaN or infinity shows in the cells of its own row.
    bucketized_features_list : list of array_like of int, each [n] or [n, 1]
        From 0 to num_buckets - 1.
    max_splits, num_buckets : int
        The numbers of nodes and of buckets.
    name : str, optional
        Ignored.

    Returns
    -------
    ndarray of float32, [features, max_splits, num_buckets, 2]
        The sums of gradients, and of hessians.

    Raises
    ------
    InvalidArgumentError
        For no feature, a wrong shape, a node or bucket out of range, or more than 2**28 cells.

    Examples
    --------
    >>> from ogive import ops
    >>> ops.boosted_trees_make_stats_summary(
    ...     [0, 0, -1], [0.5, 0.25, 9], [1, 1, 9], [[1, 1, 0]], max_splits=1, num_buckets=2
    ... ).tolist()
    [[[[0.0, 0.0], [0.75, 2.0]]]]
    """
    n_nodes = as_integer(max_splits, "max_splits", 1, 2**31 - 1)
    n_buckets = as_integer(num_buckets, "num_buckets", 1, 2**31 - 1)
    with refusing():
        given = {"node_ids": as_integers(node_ids, "node_ids", gpu=True)}
        given["gradients"] = as_reals(gradients, "gradients", gpu=True)
        given["hessians"] = as_reals(hessians, "hessians", gpu=True)
        for k, feature in enumerate(bucketized_features_list):
            given[f"{_FEATURES}[{k}]"] = as_integers(feature, f"{_FEATURES}[{k}]", gpu=True)
        n_rows = given["node_ids"].size
        vectors = [as_vector(array, label, n_rows, array) for label, array in given.items()]
    nodes, *vectors = together(*vectors)
    pair, features = vectors[:2], vectors[2:]
    if not features:
        raise InvalidArgumentError(f"{_FEATURES} must hold at least one feature")
    if len(features) * n_nodes * n_buckets > MAX_HISTOGRAM_CELLS:
        raise InvalidArgumentError(
            f"features x max_splits x num_buckets is {len(features)} x {n_nodes} x {n_buckets}, "
            f"which needs too much memory: the limit is {MAX_HISTOGRAM_CELLS:,}"
        )
    out = np.zeros((len(features), n_nodes, n_buckets, 2), np.float32)
    with using_gpu_of(nodes):
        _check_range(nodes, "node_ids", -1, n_nodes - 1)
        if n_rows:
            _sum_rows(out, nodes, [_finite_part(vector) for vector in pair], features)
            _add_not_finite(out, nodes, pair, features)
    return out


def _sum_rows(
    out: NDArray[np.float32],
    nodes: NDArray[Any],
    pair: list[NDArray[Any]],
    features: list[NDArray[Any]],
) -> None:
    _, n_nodes, n_buckets, _ = out.shape
    codes = dispatch.stack_codes(features, n_buckets) if n_buckets <= _PAGE else None
    if codes is not None:
        _store(out, *dispatch.sum_pairs(codes, pair, nodes, (len(features), n_nodes, n_buckets)))
        return
    # Too many buckets, or one out of range, which is allowed in a skipped row. Number each
    # feature's cells in a row, and let the histogram's nodes stand for pages of them.
    n_cells = n_nodes * n_buckets
    n_pages, n_slots = -(-n_cells // _PAGE), min(n_cells, _PAGE)
    for k, feature in enumerate(features):
        feature = np.where(nodes < 0, 0, feature)
        _check_range(feature, f"{_FEATURES}[{k}]", 0, n_buckets - 1)
        pages, slots = np.divmod(np.where(nodes < 0, -1, nodes * n_buckets + feature), n_slots)
        sums = dispatch.build_histogram(
            slots[:, None], pair[0], pair[1], pages, n_pages, n_slots, None
        )
        _store(out[k], *(array.ravel()[:n_cells].reshape(n_nodes, -1) for array in sums[:2]))


def _store(out: NDArray[np.float32], gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
    with np.errstate(over="ignore", under="ignore"):
        out[..., 0], out[..., 1] = gradient, hessian


def _finite_part(vector: NDArray[Any]) -> NDArray[Any]:
    finite = np.isfinite(vector)
    return vector if finite.all() else np.where(finite, vector, 0)


def _add_not_finite(
    out: NDArray[np.float32],
    nodes: NDArray[Any],
    pair: list[NDArray[Any]],
    features: list[NDArray[Any]],
) -> None:
    """TensorFlow lets NaN and infinity into their cells, whereas the histogram refuses them."""
    for side, vector in enumerate(pair):
        rows = np.flatnonzero(~np.isfinite(vector))
        rows = rows[nodes[rows] >= 0]
        for k, feature in enumerate(features if len(rows) else ()):
            *cells, terms = (to_host(array[rows], "a row") for array in (nodes, feature, vector))
            with np.errstate(invalid="ignore"):
                np.add.at(out[k, :, :, side], tuple(cells), terms)


def _check_range(vector: NDArray[Any], label: str, low: int, high: int) -> None:
    if vector.size:
        with refusing():
            check_range(label, vector, 0, low, high)
