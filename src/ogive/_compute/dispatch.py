"""The one place that picks the CPU or the GPU for per-row work: it runs where the rows are.

Each function is described beside its CPU driver.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._compute.accuracy import Accuracy
from ogive._compute.cpu import binning, bucket_counts, histograms, moments, ragged, sketching
from ogive._compute.cpu.categories import fold_categories as fold_categories  # no GPU twin
from ogive._compute.cpu.groups import Pages as Pages  # nor have groups
from ogive._compute.cpu.groups import fold_groups as fold_groups
from ogive._compute.cpu.groups import insert_groups as insert_groups
from ogive._compute.cpu.groups import insert_key as insert_key
from ogive._compute.cpu.groups import merge_groups as merge_groups
from ogive._compute.cpu.groups import number_keys as number_keys
from ogive._compute.cpu.groups import padded as padded
from ogive._compute.cpu.groups import read_groups as read_groups
from ogive._compute.cpu.groups import regroup as regroup
from ogive._compute.cpu.inserting import Batches as Batches  # nor has the buffer
from ogive._compute.cpu.inserting import Plans as Plans
from ogive._compute.cpu.inserting import insert_batches as insert_batches
from ogive._compute.edges import Edges
from ogive._compute.moments import Distribution, Moments
from ogive._compute.sums import Sums
from ogive._input import (
    DenseTable,
    DeviceTable,
    Rounding,
    Table,
    Weights,
    as_floats,
    as_vector,
    as_weights,
    on_gpu,
    using_gpu_of,
)
from ogive._input.devices import gpu_of, to_host
from ogive._input.numbers import cast
from ogive._kernels.sketch.summary import Summary

SHORT_ROWS = 2**13
_SHRINK = 2.0**-64  # no sum of values scaled by this overflows


def together(*arrays: Any) -> list[Any]:
    """Return checked arrays, or None, in one place: on a GPU if any is there."""
    devices = {gpu_of(array): array for array in arrays if on_gpu(array)}
    if len(devices) > 1:
        raise ValueError(f"the arguments are on different GPUs: {', '.join(map(str, devices))}")
    for resident in devices.values():
        from ogive._compute.gpu.arrays import upload

        with using_gpu_of(resident):
            return [None if array is None else upload(array) for array in arrays]
    return list(arrays)


def round_to_float32(array: NDArray[Any]) -> Any:
    if on_gpu(array):
        from ogive._compute.gpu import arrays

        with using_gpu_of(array):
            return arrays.as_floats(array, np.float32).reshape(array.shape)
    return cast(as_floats(array)[0], np.float32)


def check_weights(weights: Any, n_rows: int, beside: Any, n_threads: int | None) -> Weights:
    """Check one weight for each row, on the host or on the same GPU as `beside`."""
    if on_gpu(weights):
        vector = as_vector(weights, "weights", n_rows, beside)
        from ogive._compute.gpu import weights as gpu

        return gpu.check_weights(vector)
    return as_weights(weights, n_rows, n_threads)


def fetch_if_short(table: Table, weights: Weights) -> tuple[Table, Weights]:
    """Bring to the host a device batch that is smaller than its tallies would be."""
    if not isinstance(table, DeviceTable) or table.n_rows > SHORT_ROWS:
        return table, weights
    with using_gpu_of(table.source):
        fetched = DenseTable(table.schema, table.n_rows, table.source.get())
        return fetched, weights._replace(array=to_host(weights.array, "weights"))


def fold_table(
    summaries: Sequence[Summary],
    accuracy: Accuracy,
    table: Table,
    weights: Weights,
    n_threads: int | None,
) -> tuple[Summary, ...]:
    if isinstance(table, DeviceTable):
        from ogive._compute.gpu import sketching as gpu

        return gpu.fold_table(summaries, accuracy, table, weights, n_threads)
    return sketching.fold_table(summaries, accuracy, table, weights, n_threads)


def bucketize(
    edges: Edges,
    table: Table,
    dtype: DTypeLike,
    missing: int,
    n_threads: int | None,
    rounding: Rounding = "nearest",
) -> NDArray[Any]:
    if isinstance(table, DeviceTable):
        from ogive._compute.gpu import binning as gpu

        codes: NDArray[Any] = gpu.bucketize(edges, table, dtype, missing, rounding)
        return codes
    return binning.bucketize(edges, table, dtype, missing, n_threads, rounding)


def build_histogram(
    codes: NDArray[Any],
    gradients: NDArray[Any],
    hessians: NDArray[Any],
    node_ids: NDArray[Any] | None,
    n_nodes: int,
    n_slots: int,
    n_threads: int | None,
) -> Sums:
    arguments = codes, gradients, hessians, node_ids, n_nodes, n_slots
    if on_gpu(codes):
        from ogive._compute.gpu import histograms as gpu

        return gpu.build_histogram(*arguments)
    return histograms.build_histogram(*arguments, n_threads)


def stack_codes(features: Sequence[NDArray[Any]], n_buckets: int) -> Any:
    if on_gpu(features[0]):
        from ogive._compute.gpu import histograms as gpu

        return gpu.stack_codes(features, n_buckets)
    return histograms.stack_codes(features, n_buckets)


def sum_pairs(
    codes: NDArray[Any],
    pair: Sequence[NDArray[Any]],
    nodes: NDArray[Any],
    shape: tuple[int, int, int],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The sums of gradients and of hessians, without counts, as [columns, nodes, slots]."""
    if not on_gpu(codes) and histograms.repays_grouping(pair, shape):
        both = histograms.sum_grouped(codes, pair, nodes, shape)
        return both[..., 0], both[..., 1]
    sums = build_histogram(codes, pair[0], pair[1], nodes, *shape[1:], None)
    return sums.gradient.swapaxes(0, 1), sums.hessian.swapaxes(0, 1)


def count_values(edges: Edges, values: NDArray[Any]) -> Distribution:
    if on_gpu(values):
        from ogive._compute.gpu import moments as gpu

        return gpu.count_values(edges, values)
    return bucket_counts.count_values(edges, values)


def measure_moments(values: NDArray[Any], limits: NDArray[np.float64]) -> Moments:
    measure = moments.measure_moments
    if on_gpu(values):
        from ogive._compute.gpu import moments as gpu

        measure = gpu.measure_moments
    found = measure(values, limits)
    if found.finite and not math.isfinite(found.mean):
        return found._replace(mean=measure(values * _SHRINK, limits).mean / _SHRINK)
    return found


def count_ragged(
    splits: NDArray[np.int64], values: NDArray[Any], weights: NDArray[Any] | None, limit: int
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    if on_gpu(values):
        from ogive._compute.gpu import ragged as gpu

        return gpu.count_ragged(splits, values, weights, limit)
    return ragged.count_ragged(splits, values, weights, limit)
