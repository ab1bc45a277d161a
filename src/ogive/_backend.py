"""The one place that picks the CPU or the GPU for per-row work: it runs where the table is."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike, NDArray

from ogive._cpu import binning, histograms, sketching
from ogive._cpu.bucket_counts import count_values as count_values
from ogive._cpu.bucket_counts import stack_codes as stack_codes
from ogive._cpu.moments import measure_moments as measure_moments
from ogive._cpu.ragged import count_ragged as count_ragged
from ogive._edges import Edges
from ogive._input import DeviceTable, Rounding, Table, Weights, as_vector, as_weights, on_gpu
from ogive._kernels.summary import Summary
from ogive._sums import Sums


def check_weights(weights: Any, table: Table, n_threads: int | None) -> Weights:
    """Check one weight for each row. Beside a table on a GPU they may be there or on the host."""
    if isinstance(table, DeviceTable) and on_gpu(weights):
        from ogive._gpu import arrays

        return arrays.check_weights(as_vector(weights, "weights", table.n_rows, table.source))
    return as_weights(weights, table.n_rows, n_threads)


def fold_table(
    summaries: Sequence[Summary],
    epsilon: float,
    table: Table,
    weights: Weights,
    n_threads: int | None,
) -> tuple[Summary, ...]:
    if isinstance(table, DeviceTable):
        from ogive._gpu import sketching as gpu

        return gpu.fold_table(summaries, epsilon, table, weights)
    return sketching.fold_table(summaries, epsilon, table, weights, n_threads)


def bucketize(
    edges: Edges,
    table: Table,
    dtype: DTypeLike,
    missing: int,
    n_threads: int | None,
    rounding: Rounding = "up",
) -> NDArray[Any]:
    if isinstance(table, DeviceTable):
        from ogive._gpu import binning as gpu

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
        from ogive._gpu import histograms as gpu

        return gpu.build_histogram(*arguments)
    return histograms.build_histogram(*arguments, n_threads)
