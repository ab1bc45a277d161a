"""`weight_of_evidence` beside optbinning: seconds, and the information value of the bins."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from harness import best_time, print_table
from optbinning import OptimalBinning
from public_sets import SETS, flights

import ogive

TRENDS = {None: None, "auto": "auto_asc_desc"}  # as optbinning spells ours
Case = tuple[str, pd.DataFrame, Any, Any]  # its name, X, y and weights


def made_up(n_rows: int, shape: str, seed: int = 0) -> Case:
    random = np.random.default_rng(seed)
    x = random.normal(size=n_rows)
    logit = {"wavy": np.sin(3 * x) / 2 + x / 3, "steps": (x > -0.4) + (x > 0.77) / 2}.get(shape, x)
    y = random.random(n_rows) < 1 / (1 + np.exp(2 - logit))
    X = pd.DataFrame({"x": np.where(random.random(n_rows) < 0.03, np.nan, x)})
    if shape == "categories":
        X["x"] = (8 * X["x"]).clip(-20, 19).round().map(str, na_action="ignore")
    weights = random.exponential(size=n_rows) if shape == "weighted" else None
    return f"{shape}, {n_rows:,}", X, y, weights


def has_one_label(codes: Any, y: Any, missing_code: int) -> bool:
    """Whether a bin lacks a label, which optbinning does not allow."""
    only = np.setxor1d(*(np.flatnonzero(np.bincount(codes[y == label])) for label in (0, 1)))
    return bool((only != missing_code).any())


def cases(part: str) -> Iterator[Case]:
    if part == "large":
        yield from (made_up(10**6, each) for each in ("smooth", "steps", "weighted", "categories"))
    elif part == "small":
        yield from (made_up(10**power, each) for power in (3, 4, 5) for each in ("smooth", "wavy"))
    else:
        for name, load in (
            ("credit", SETS["credit"]),
            ("churn", SETS["churn"]),
            ("flights", flights),
        ):
            _, X, y = load()
            yield f"{name}, {len(X):,} x {X.shape[1]}", X, y, None


def information(codes: Any, y: Any, weights: Any) -> float:
    """Both libraries' bins are scored by this, from the rows, by the formula in the manual."""
    weights = np.ones(len(y)) if weights is None else weights
    codes = np.unique(codes, return_inverse=True)[1]
    sums = np.array([np.bincount(codes, weights * (y == label)) for label in (0, 1)])
    good, bad = sums / sums.sum(axis=1, keepdims=True)
    extra = (sums == 0).T @ (weights.mean() / 2 / sums.sum(axis=1))
    return float(((good - bad) * np.log((good + extra) / (bad + extra))).sum())


def peer(column: pd.Series, y: Any, weights: Any, monotone: str | None) -> tuple[float, float]:
    """Its seconds and its information value, under the same limits."""
    is_number = column.dtype.kind in "iuf"
    x = column.to_numpy(float if is_number else object)
    binning = OptimalBinning(
        dtype="numerical" if is_number else "categorical",
        max_n_bins=8,
        min_bin_size=0.05,
        monotonic_trend=TRENDS[monotone],
    )
    start = time.perf_counter()
    binning.fit(x, y, weights)
    seconds = time.perf_counter() - start
    codes = binning.transform(x, metric="indices", metric_missing=-1)
    return seconds, information(codes, y, weights)


def measure(case: Case, monotone: str | None) -> list[str]:
    name, X, y, weights = case

    def from_rows() -> Any:
        return ogive.weight_of_evidence(X, y, weights, monotone=monotone, min_share=0.05)

    def in_one_pass() -> Any:
        groups = ogive.GroupedSketch(1e-4).update(y, X, weights)
        return ogive.weight_of_evidence(groups, monotone=monotone, min_share=0.05)

    seconds, theirs = np.array([peer(X[column], y, weights, monotone) for column in X]).T
    cells = [name, "yes" if monotone else "no", f"{seconds.sum():.3f} s", f"{theirs.sum():.4f}"]
    for work in (from_rows, in_one_pass):
        codes = (bins := work().bins).transform(X).T
        ours = np.array([information(each, y, weights) for each in codes])
        mark = "*" * any(has_one_label(each, y, bins.missing_code) for each in codes)
        n_lower = np.count_nonzero(ours < theirs - 1e-9)
        cells.append(f"{seconds.sum() / best_time(work, 2):.1f}x")
        cells.append(f"{ours.sum():.4f}{mark}" + f" (lower in {n_lower})" * bool(n_lower))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["large", "small", "real"])
    measure(made_up(1000, "smooth"), "auto")  # loads the solver
    header = "Rows", "Monotone", "optbinning", "Its IV", "From rows", "IV", "One pass", "IV"
    every = (case for part in parser.parse_args().parts for case in cases(part))
    print_table(header, (measure(case, monotone) for case in every for monotone in TRENDS))


if __name__ == "__main__":
    main()
