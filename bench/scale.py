"""Each job beside a tenth of its size. Every run has its own process, so peak memory is its own."""

import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import make_table, print_table
from scipy import sparse

import ogive

Job = Callable[[int], Callable[[], object]]


def one_column(n_rows: int) -> Callable[[], object]:
    batch = np.random.default_rng(0).standard_normal(10**6, np.float32)

    def work() -> object:
        sketch = ogive.Sketch()
        for number in range(n_rows // len(batch)):
            sketch.update(batch + np.float32(number * 1e-6))  # so that no batch repeats
        return sketch.quantile(0.5)

    return work


def wide(n_columns: int) -> Callable[[], object]:
    table = np.tile(make_table(20_000, 100), n_columns // 100)
    return lambda: ogive.Sketch().update(table).bins().transform(table)


def mostly_absent(n_rows: int) -> Callable[[], object]:
    random = np.random.default_rng(0)
    columns = random.integers(0, 1000, (n_rows, 10), np.int32) + np.arange(0, 10_000, 1000, "i4")
    values = random.standard_normal(columns.size, np.float32)
    starts = np.arange(0, columns.size + 1, 10, np.int32)
    matrix = sparse.csr_array((values, columns.ravel(), starts), (n_rows, 10_000))
    return lambda: ogive.Sketch().update(matrix).quantile(0.5)


def shards(count: int) -> Callable[[], object]:
    random = np.random.default_rng(0)

    def work() -> object:
        total = ogive.Sketch()
        for _ in range(count):
            total.merge(ogive.Sketch().update(random.standard_normal(10_000)))
        return total.quantile(0.5)

    return work


def measure(job: Job, size: int) -> tuple[float, float]:
    work = job(size)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def rows() -> Iterator[list[object]]:
    jobs: list[tuple[str, Job, list[int]]] = [
        ("Rows of one column, in batches of 1M", one_column, [10**7, 10**8, 10**9]),
        ("Columns of 20,000 rows: sketch, bins, `transform`", wide, [1000, 10_000]),
        ("Rows of 10,000 columns, 99.9% sparse", mostly_absent, [300_000, 3_000_000]),
        ("Shards of 10,000 rows, made and merged", shards, [1000, 10_000]),
    ]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name, job, sizes in jobs:
            for size in sizes:
                seconds, megabytes = pool.submit(measure, job, size).result()
                label = name if size == sizes[0] else ""
                yield [label, f"{size:,}", f"{seconds:.2f}", f"{megabytes:.0f}"]


if __name__ == "__main__":
    print_table(["Job", "Size", "Seconds", "Peak MB, with the input"], rows())
