"""Each CUDA kernel's rate, beside that of a copy on the device: python bench/gpu_kernels.py

With --once it only launches every kernel on small tables, for compute-sanitizer to watch.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import cupy
import numpy as np
from harness import best_time, make_table, make_weights, print_table

import ogive
from ogive import ops
from ogive._compute.gpu import launch, tallies

Launch = tuple[str, int, float]  # a kernel, the bytes of its arrays, and its seconds


def make_jobs(table: Any, weights: Any, max_bins: int = 255) -> dict[str, Callable[[], object]]:
    table, weights = cupy.asarray(table), cupy.asarray(weights)
    bins = ogive.Sketch().update(table).bins(max_bins)
    codes, gradients = bins.transform(table), cupy.ascontiguousarray(table[:, 0])
    nodes, splits = cupy.asarray(np.arange(len(table)) % 64), [0, len(table)]
    return {
        "Codes": lambda: bins.transform(table),
        "Sketch": lambda: ogive.Sketch().update(table),
        "Weighted sketch": lambda: ogive.Sketch().update(table, weights),
        "Histogram": lambda: ogive.Histogram(bins).update(codes, gradients, gradients),
        "Histogram of 64 nodes": lambda: ogive.Histogram(bins, 64).update(
            codes, gradients, weights, nodes
        ),
        "Numeric summary": lambda: ops.debug_numeric_summary(table),
        "Ragged sums": lambda: ops.ragged_count_sparse_output(splits, nodes, gradients, False),
    }


def wait() -> None:
    cupy.cuda.get_current_stream().synchronize()


@contextmanager
def timed_launches() -> Iterator[list[Launch]]:
    """Each time includes a launch and a wait, which are some microseconds."""
    launches: list[Launch] = []
    load = launch._load

    def load_timed(device: int, file: str, expression: str) -> tuple[Any, int]:
        kernel, n_threads = load(device, file, expression)

        def call(grid: Any, block: Any, arguments: Any, **options: Any) -> None:
            wait()
            seconds = best_time(lambda: (kernel(grid, block, arguments, **options), wait()), 1)
            arrays = [each for each in arguments if isinstance(each, cupy.ndarray)]
            launches.append((expression, sum(a.size * a.itemsize for a in arrays), seconds))

        return call, n_threads

    with mock.patch.object(launch, "_load", load_timed):
        yield launches


@mock.patch("ogive._compute.dispatch.SHORT_ROWS", 0)  # so that a sample fits any card
def launch_all(n_rows: int = 8000) -> None:
    """Both widths and layouts; then as if nothing fitted shared memory, however large it is."""
    table, weights = make_table(n_rows, 3), make_weights(n_rows)
    table[:, 1], table[::50, 2] = np.sort(table[:, 1]), np.nan
    for job in make_jobs(table, weights).values():
        job()
    with (
        mock.patch.object(launch, "shared_bytes", return_value=0),
        mock.patch.object(tallies, "shared_bytes", return_value=0),
    ):
        for job in make_jobs(np.asfortranarray(table, np.float64), weights, 300).values():
            job()
    wait()


def time_all(n_rows: int = 4_000_000, n_columns: int = 32) -> None:
    table = make_table(n_rows, n_columns)
    source, copy = cupy.asarray(table), cupy.asarray(table)

    def copy_once() -> None:
        copy[:] = source
        wait()

    copy_rate = 2 * table.nbytes / best_time(copy_once)
    print(f"{n_rows:,} x {n_columns} float32. A copy reads and writes {copy_rate / 1e9:,.0f} GB/s.")
    print("A rate is the bytes of a kernel's arrays over its time, in its longest launch.")
    print("`sample` and `pack_marked` read only a part of theirs.\n")
    rows = []
    for name, job in make_jobs(table, make_weights(n_rows)).items():
        job()  # compiles, and fills the memory pool
        whole = best_time(lambda job=job: (job(), wait()), 3, 1)
        rows.append([name, "the whole call", "", f"{1e3 * whole:.3f}", ""])
        with timed_launches() as launches:
            job()
        for kernel in dict.fromkeys(each[0] for each in launches):
            own = [(seconds, n_bytes) for each, n_bytes, seconds in launches if each == kernel]
            (longest, n_bytes), total = max(own), sum(seconds for seconds, _ in own)
            share = n_bytes / longest / copy_rate
            rows.append(["", f"`{kernel}`", len(own), f"{1e3 * total:.3f}", f"{share:.0%}"])
    print_table(["Work", "Kernel", "Launches", "ms", "Of the copy's rate"], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--once"]:
        # CuPy's pool rounds sizes up and reuses memory, which would hide bad reads and writes.
        cupy.cuda.set_allocator(None)
        launch_all()
    else:
        time_all()
