"""The same work on one thread and on more, up to all cores: python bench/thread_scaling.py

It also checks that the results have the same bytes.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
from harness import best_time, make_table, make_weights, print_table

import ogive
from ogive._base.cores import usable_cores

table, weights = make_table(), make_weights()
labels = table[:, 0] * table[:, 2] + np.log(table[:, 1]) + weights
keys = np.random.default_rng(2).integers(0, 10_000, len(table))
bins = ogive.Sketch().update(table).bins()
codes, model = bins.transform(table), ogive.Booster(n_trees=50).fit(table[:50_000], labels[:50_000])


def predict(n_threads: int) -> object:
    model.n_threads = n_threads
    return model.predict(table)


JOBS: dict[str, Callable[[int], object]] = {
    "Weighted sketch": lambda n: ogive.Sketch(n_threads=n).update(table, weights),
    "Sketch of 4 columns by 10,000 keys": lambda n: (
        ogive.GroupedSketch(n_threads=n).update(keys, table[:, :4]).quantile(0.5)
    ),
    "Codes": lambda n: bins.transform(table, n_threads=n),
    "Histogram": lambda n: ogive.Histogram(bins, n_threads=n).update(codes, labels, weights),
    "Training 20 trees": lambda n: ogive.Booster(n_trees=20, n_threads=n).fit(table, labels),
    "Predicting with 50 trees": predict,
}


def row(name: str, counts: list[int]) -> Iterator[str]:
    results, times = set(), []
    for n_threads in counts:
        result = JOBS[name](n_threads)
        results.add(result.tobytes() if isinstance(result, np.ndarray) else result.to_bytes())
        times.append(best_time(lambda n=n_threads: JOBS[name](n), 5, 0.7))
    if len(results) > 1:
        sys.exit(f"{name}: the result depends on the number of threads")
    yield from (name, f"{1e3 * times[0]:,.0f} ms", *(f"{times[0] / t:.1f}x" for t in times[1:]))


n_cores = usable_cores()
counts = sorted({n_cores, *(2**k for k in range(n_cores.bit_length()))})
print(
    f"ogive {ogive.__version__}, {ogive.kernel_tier()} kernels, {n_cores} cores, 1M x 32 float32.\n"
)
header = ["Work", "One thread", *(f"Speed-up on {n}" for n in counts[1:])]
print_table(header, (row(name, counts) for name in JOBS))
