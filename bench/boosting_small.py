"""100 trees beside LightGBM, with binning: on tables of every size, and on the public sets.

python bench/boosting_small.py [sizes] [public]
"""

import sys
import time
from typing import Any

import lightgbm
from boosters import lightgbm_settings, make_labels
from boosting_quality import count_classes
from harness import best_time, make_table, print_table
from public_sets import SETS

import ogive

# Our settings, and LightGBM's. The last are its defaults, but for L2.
SHAPES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Depth 6": ({}, {}),
    "31 leaves": ({"max_leaves": 31, "max_depth": 32}, {"num_leaves": 31, "max_depth": -1}),
    "31 leaves of 20 rows": (
        {"max_leaves": 31, "max_depth": 32, "min_child_rows": 20, "min_child_weight": 1e-3},
        {"num_leaves": 31, "max_depth": -1, "min_data_in_leaf": 20, "min_data_in_bin": 3}
        | {"min_sum_hessian_in_leaf": 1e-3},
    ),
}


def race(objective: str, X: Any, y: Any, shape: str) -> str:
    """The two take turns, and each has its best time."""
    ours, theirs = SHAPES[shape]
    theirs = lightgbm_settings(objective, count_classes(objective, (X, y))) | theirs
    own = peer = float("inf")
    for _ in range(2):
        own = min(own, best_time(lambda: ogive.Booster(objective, **ours).fit(X, y), 3, 0.2))
        peer = min(peer, best_time(lambda: lightgbm.train(theirs, lightgbm.Dataset(X, y)), 3, 0.2))
        time.sleep(0.05)  # until OpenMP's threads have stopped spinning
    return f"{own * 1e3:,.0f} ms, {peer / own:.1f}x"


def sizes() -> None:
    def row(n_rows: int, objective: str) -> list[str]:
        X = make_table(n_rows)
        return [f"{n_rows:,}", objective, *(race(objective, X, make_labels(X), s) for s in SHAPES)]

    objectives = "squared_error", "logistic"
    rows = (row(n_rows, each) for n_rows in (500, 3000, 20_000, 100_000) for each in objectives)
    print_table(["Rows", "Objective", *SHAPES], rows)


def public() -> None:
    def row(name: str) -> list[str]:
        problem = SETS[name]()
        return [name, *(race(*problem, shape) for shape in SHAPES)]

    print_table(["Data", *SHAPES], map(row, SETS))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, public)}
    for name in sys.argv[1:] or parts:
        parts[name]()
