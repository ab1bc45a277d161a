"""The native pool's manners: training on more threads than cores, beside busy processes, and idle.

Each time is that of `Booster.fit`, as a multiple of one thread's time under the same conditions.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from boosters import make_labels
from harness import best_time, make_table, print_table

import ogive
from ogive._base.cores import usable_cores

N_CORES = usable_cores()
THREADS = N_CORES, 4 * N_CORES, 32 * N_CORES
SIZES = (2_000, 100), (20_000, 50), (200_000, 10)  # rows, and trees


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        time.sleep(0.5 * bool(count))  # until they have started, and spread over the cores
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def row(n_busy: int, n_rows: int, n_trees: int) -> list[object]:
    X, y = table[:n_rows], labels[:n_rows]

    def seconds(n_threads: int) -> float:
        model = ogive.Booster("logistic", n_trees=n_trees, n_threads=n_threads)
        return best_time(lambda: model.fit(X, y), 1)

    with busy_processes(n_busy):  # a lucky turn could have a core to itself, so take medians
        one, *others = np.median([[*map(seconds, (1, *THREADS))] for _ in range(3)], axis=0)
    return [n_busy, f"{n_rows:,}", f"{one:.3f} s", *(f"{each / one:.2f}" for each in others)]


table = make_table(200_000)
labels = make_labels(table)
print_table(
    ["Busy processes", "Rows", "One thread", *(f"{count} threads" for count in THREADS)],
    (row(n_busy, *size) for n_busy in (0, N_CORES // 2, N_CORES) for size in SIZES),
)
ogive.Booster(n_trees=5, n_threads=THREADS[-1]).fit(table, labels)
before = time.process_time()
time.sleep(1)
print(f"CPU time in the second after a fit: {(time.process_time() - before) * 1e3:.2f} ms")
