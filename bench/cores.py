"""The serial share of sketching, coding and training, and what each would take on many cores.

python bench/cores.py [sketching coding training]

The work is cut as for 32 threads, but the tasks run one after another, so that each can be timed.
"""

import heapq
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

from boosters import make_labels
from harness import make_table, make_weights, print_table

import ogive
from ogive._base import threads
from ogive._kernels.base import pool

N_CORES, N_TREES = 32, 100


@dataclass
class Ledger:
    n_tasks: int = 0
    shared: float = 0  # seconds in tasks that had company
    longest: float = 0  # the same, if each thread had taken the next task when it was free
    own_time: float = 0  # seconds in this bookkeeping

    def run(self, task: Callable[[int], object], n_tasks: int, n_threads: int) -> None:
        """Stands in for the Python pool."""
        ticks = [time.perf_counter()]
        for index in range(n_tasks):
            task(index)
            ticks.append(time.perf_counter())
        self.note([end - start for start, end in itertools.pairwise(ticks)], n_threads)

    def note(self, seconds: list[float], n_threads: int) -> None:
        """Takes the times of one parallel region's tasks."""
        start, ends = time.perf_counter(), [0.0] * min(len(seconds), n_threads)
        if len(ends) > 1:
            for each in seconds:
                heapq.heapreplace(ends, ends[0] + each)
            self.n_tasks += len(seconds)
            self.shared += sum(ends)
            self.longest += max(ends)
        self.own_time += time.perf_counter() - start


def row(job: str, n_rows: int, n_columns: int) -> list[str]:
    table, weights = make_table(n_rows), make_weights(n_rows)
    X, y = table[:, :n_columns].copy(), make_labels(table)
    bins = ogive.Sketch().update(X).bins()
    work = {
        "sketching": lambda: ogive.Sketch(n_threads=N_CORES).update(X, weights),
        "coding": lambda: bins.transform(X, n_threads=N_CORES),
        "training": lambda: ogive.Booster("logistic", n_trees=N_TREES, n_threads=N_CORES).fit(X, y),
    }[job]

    def run() -> tuple[float, Ledger]:
        ledger = Ledger()
        pool.set_profiler(ledger.note)
        with mock.patch.object(threads, "run", ledger.run):
            start = time.perf_counter()
            work()
            return time.perf_counter() - start - ledger.own_time, ledger

    total, ledger = min((run() for _ in range(1 if job == "training" else 7)), key=lambda x: x[0])
    serial = total - ledger.shared
    return [
        job.capitalize(),
        f"{n_rows:,} × {n_columns}",  # noqa: RUF001
        f"{total:.3g} s",
        f"{serial / total:.1%}",
        f"{ledger.n_tasks:,}",
        f"{total / (serial + ledger.longest):.0f}x",
    ]


header = ["Work", "Table", "One core", "Serial share", "Tasks", f"Predicted for {N_CORES} cores"]
shapes = (10**6, 32), (10**6, 8), (4 * 10**6, 8)
jobs = sys.argv[1:] or ["sketching", "coding", "training"]
print_table(header, (row(job, *shape) for job in jobs for shape in shapes))
