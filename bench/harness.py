"""The table, the clock and the output that every benchmark shares."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


def make_table(n_rows: int = 1_000_000, n_columns: int = 32, seed: int = 0) -> NDArray[np.float32]:
    """Row-major float32; the columns cycle normal, log-normal, uniform and rounded exponential."""
    random = np.random.default_rng(seed)
    draws = [random.normal, random.lognormal, random.uniform]
    draws.append(lambda size: random.exponential(size=size).round())
    table = np.empty((n_rows, n_columns), np.float32)
    for column in range(n_columns):
        table[:, column] = draws[column % 4](size=n_rows)
    return table


def make_weights(n_rows: int = 1_000_000, seed: int = 1) -> NDArray[np.float64]:
    return np.random.default_rng(seed).exponential(size=n_rows)


def best_time(work: Callable[[], object], repeats: int = 5, patience: float = 3.0) -> float:
    """The fastest of up to `repeats` runs, in seconds. No run starts after `patience` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(*works: Callable[[], object]) -> list[float]:
    """Each one's best time, in three rounds, so that a slow spell of the machine hits them all."""
    return list(np.min([[best_time(work, 3, 0.3) for work in works] for _ in range(3)], axis=0))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
