"""The device's results against the CPU's, and exact ranks: python bench/gpu_checks.py

Long tables keep every multiprocessor busy, which the tests' short ones do not.
"""

import sys
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from harness import print_table
from numpy.typing import NDArray

import ogive

SHARES = np.linspace(0, 1, 2001)


def make_hard_table(n_rows: int) -> NDArray[np.float64]:
    """Smooth, sorted, converging, mostly 0, of few values, subnormal in float32, half missing."""
    random, numbers = np.random.default_rng(0), np.arange(n_rows)
    noise, chance = random.normal(size=n_rows), random.random(n_rows)
    columns = [noise, np.sort(np.exp(noise)), (-1) ** numbers / (1 + numbers)]
    columns += [noise * (chance < 0.01), noise.round(), 1e-42 * noise]
    return np.stack([*columns, np.where(chance < 0.5, np.nan, 1e6 + noise)], axis=1)


def is_certified(sketch: ogive.Sketch, table: NDArray[Any], weights: NDArray[Any]) -> bool:
    errors = []
    for values, answers in zip(table.T, sketch.quantile(SHARES).T, strict=True):
        order = np.argsort(values)[: np.count_nonzero(values == values)]
        running = np.append(0, np.cumsum(weights[order]))
        below, through = (
            running[np.searchsorted(values[order].astype(float), answers, side)] / running[-1]
            for side in ("left", "right")
        )
        errors.append(np.maximum(below - SHARES, SHARES - through).max())
    bounds = sketch.error_bound
    return bool((errors <= bounds + 1e-10).all() and (bounds <= sketch.epsilon).all())


def sketch_of(table: Any, weights: NDArray[Any] | None) -> ogive.Sketch:
    """In two batches, so that the second meets the pivots of the first."""
    sketch, split = ogive.Sketch(), len(table) // 3
    for rows in slice(split), slice(split, None):
        sketch.update(table[rows], None if weights is None else weights[rows])
    return sketch


def check(table: NDArray[Any], weights: NDArray[Any] | None) -> dict[str, bool]:
    on_device = cupy.asarray(table)
    sketch, again, expected = (sketch_of(each, weights) for each in (on_device, on_device, table))
    bins, terms = sketch.bins(255), np.ones(len(table)) if weights is None else weights
    codes = bins.transform(on_device), bins.transform(table)
    summed, summed_again, sums = (
        ogive.Histogram(bins).update(each, -terms, terms) for each in (codes[0], *codes)
    )
    return {
        "Within its bound": is_certified(sketch, table, terms),
        "Counts and extremes": all(
            np.array_equal(getattr(sketch, name), getattr(expected, name))
            for name in ("count", "missing", "min", "max")
        ),
        "Moments": np.allclose(sketch.std, expected.std, 1e-9, 0)
        and bool((abs(sketch.mean - expected.mean) <= 1e-9 * expected.std).all()),
        "Codes": np.array_equal(codes[0].get(), codes[1]),
        "Histogram": np.array_equal(summed.count, sums.count)
        and np.allclose(summed.gradient, sums.gradient, 1e-10, 0),
        "The same bytes twice": sketch.to_bytes() == again.to_bytes()
        and summed.to_bytes() == summed_again.to_bytes(),
    }


def check_all(n_rows: int) -> Iterator[tuple[str, dict[str, bool]]]:
    table, random = make_hard_table(n_rows), np.random.default_rng(1)
    yield "float32", check(table.astype(np.float32), None)
    yield "float32, weighted", check(table.astype(np.float32), random.exponential(size=n_rows))
    yield "float64, by columns", check(np.asfortranarray(table), None)
    yield "float64, weights of all sizes", check(table, 10 ** random.uniform(-60, 0, n_rows))


if __name__ == "__main__":
    found = dict(check_all(2_000_000))
    print_table(
        ["Table", *found["float32"]],
        ([name, *("yes" if ok else "NO" for ok in each.values())] for name, each in found.items()),
    )
    sys.exit(not all(all(each.values()) for each in found.values()))
