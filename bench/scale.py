"""Each job beside a tenth of its size. Every run has its own process, so peak memory is its own.

Usage: python bench/scale.py [JOB ...]
"""

import multiprocessing
import resource
import signal
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from harness import make_table, print_table
from scipy import sparse

import ogive

Work = Callable[[], object]  # any text that it returns is printed as a note
Job = Callable[[int], Work]


def one_column(n_rows: int) -> Work:
    batch = np.random.default_rng(0).standard_normal(10**6, np.float32)

    def work() -> object:
        sketch = ogive.Sketch()
        for number in range(n_rows // len(batch)):
            sketch.update(batch + np.float32(number * 1e-6))  # so that no batch repeats
        return sketch.quantile(0.5)

    return work


def wide(n_columns: int) -> Work:
    table = np.tile(make_table(20_000, 100), n_columns // 100)
    return lambda: ogive.Sketch().update(table).bins().transform(table)


def mostly_absent(n_rows: int) -> Work:
    random = np.random.default_rng(0)
    columns = random.integers(0, 1000, (n_rows, 10), np.int32) + np.arange(0, 10_000, 1000, "i4")
    values = random.standard_normal(columns.size, np.float32)
    starts = np.arange(0, columns.size + 1, 10, np.int32)
    matrix = sparse.csr_array((values, columns.ravel(), starts), (n_rows, 10_000))
    return lambda: ogive.Sketch().update(matrix).quantile(0.5)


def shards(count: int) -> Work:
    random = np.random.default_rng(0)

    def work() -> object:
        total = ogive.Sketch()
        for _ in range(count):
            total.merge(ogive.Sketch().update(random.standard_normal(10_000)))
        return total.quantile(0.5)

    return work


def distinct_categories(count: int) -> Work:
    batches = np.arange(count).astype(str).reshape(-1, 100).tolist()

    def work() -> None:
        sketch = ogive.Sketch(max_categories=2**20)
        for batch in batches:
            sketch.update(batch)
        sketch.to_bytes()

    return work


def row_and_query(n_rows: int) -> Work:
    table = make_table(n_rows)

    def work() -> None:
        sketch = ogive.Sketch()
        for row in table:
            sketch.update(row[None]).quantile(0.5)

    return work


def single_values(count: int) -> Work:
    def work() -> str:
        sketch = ogive.Sketch().update([0.0])  # the first update imports modules
        tracemalloc.start()  # which sees the buffer and not the pivots, and slows the job
        for value in range(count):
            sketch.update([float(value)])
        return f"buffer of {tracemalloc.get_traced_memory()[0] / 1000:.0f} KB"

    return work


def exact(n_rows: int, batch_rows: int | None = None) -> Work:
    values = np.random.default_rng(0).standard_normal(n_rows)

    def work() -> None:
        sketch = ogive.Sketch(0)
        for batch in np.split(values, n_rows // (batch_rows or n_rows)):
            sketch.update(batch)
        sketch.quantile(0.5)

    return work


def interrupted(method: str, n_values: int) -> Work:
    random = np.random.default_rng(0)
    query = getattr(ogive.Sketch(0).update(random.random(2_000_000)), method)
    questions = np.tile(random.random(10**6, np.float32), n_values // 10**6)

    def work() -> str:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        due = time.perf_counter() + 0.1
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            query(questions)
        except KeyboardInterrupt:
            return f"stopped {time.perf_counter() - due:.3f} s later"
        signal.setitimer(signal.ITIMER_REAL, 0)
        return "ended first"

    return work


def drifting(n_rows: int, decay: float = 1) -> Work:
    batch = np.random.default_rng(0).standard_normal(100_000)

    def work() -> str:
        sketch = ogive.Sketch()
        for number in range(n_rows // len(batch)):
            weights = None if decay == 1 else np.full(len(batch), decay**number)
            sketch.update(batch + 0.1 * number, weights)
        return f"{sketch._summaries()[0].size:,} pivots"

    return work


def boosting(n_rows: int, n_columns: int, **settings: int) -> Work:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    y = X.sum(axis=1) + random.standard_normal(n_rows)
    return lambda: ogive.Booster(n_trees=1, **settings).fit(X, y)


JOBS: dict[str, tuple[str, Job, list[int]]] = {
    "column": ("Rows of one column, in batches of 1M", one_column, [10**7, 10**8, 10**9]),
    "wide": ("Columns of 20,000 rows: sketch, bins, `transform`", wide, [1000, 10_000]),
    "sparse": ("Rows of 10,000 columns, 99.9% sparse", mostly_absent, [300_000, 3_000_000]),
    "shards": ("Shards of 10,000 rows, made and merged", shards, [1000, 10_000]),
    "categories": (
        "Distinct categories in batches of 100, with `max_categories=2**20`",
        distinct_categories,
        [10**5, 10**6],
    ),
    "queries": ("Rows of 32 columns, each followed by a query", row_and_query, [5000, 50_000]),
    "values": ("Updates of one value", single_values, [9900, 99_000]),
    "exact": ("Rows at `epsilon=0`, in one batch", exact, [2 * 10**6, 2 * 10**7]),
    "exact-batches": (
        "The same, in batches of 20,000",
        partial(exact, batch_rows=20_000),
        [2 * 10**6, 2 * 10**7],
    ),
    "rank": ("Values in `rank`, with Ctrl-C", partial(interrupted, "rank"), [4 * 10**7, 4 * 10**8]),
    "quantile": (
        "The same in `quantile`",
        partial(interrupted, "quantile"),
        [4 * 10**7, 4 * 10**8],
    ),
    "drift": ("Rows whose mean drifts, in batches of 100,000", drifting, [2 * 10**8, 2 * 10**9]),
    "decay": (
        "The same, with weights of 0.995^batch",
        partial(drifting, decay=0.995),
        [2 * 10**8, 2 * 10**9],
    ),
    "bins": (
        "Rows of 256 columns: a tree with `max_bins=65535`",
        partial(boosting, n_columns=256, max_bins=65_535),
        [200, 2000],
    ),
    "depth": (
        "Rows of 8 columns: a tree of depth 32",
        partial(boosting, n_columns=8, max_depth=32),
        [200_000, 2_000_000],
    ),
}


def measure(job: Job, size: int) -> list[str]:
    work = job(size)
    start = time.perf_counter()
    note = work()
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [f"{seconds:.2f}", f"{megabytes:.0f}", note if isinstance(note, str) else ""]


def rows(names: list[str]) -> Iterator[list[object]]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for title, job, sizes in (JOBS[name] for name in names):
            for size in sizes:
                label = title if size == sizes[0] else ""
                yield [label, f"{size:,}", *pool.submit(measure, job, size).result()]


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(JOBS):
        sys.exit(f"usage: scale.py [JOB ...], from {', '.join(JOBS)}")
    header = ["Job", "Size", "Seconds", "Peak MB, with the input", "Note"]
    print_table(header, rows(sys.argv[1:] or list(JOBS)))
