"""The time of `Booster.update`, beside a release's. Usage: update_speed.py [RELEASE/src]

Each model takes 20,000 rows of Friedman 1, with 16 columns, and then batches of one size.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np
from harness import print_table

import ogive

BATCHES = {1: 600, 10: 200, 100: 60, 1000: 24, 5000: 10}  # by their rows
OBJECTIVES = os.environ.get("OBJECTIVES", "squared_error logistic").split()


def milliseconds(objective: str, n_rows: int) -> float:
    """The mean of a call, as a few calls do most of the work."""
    random = np.random.default_rng(0)
    X = random.random((20_000 + n_rows * BATCHES[n_rows], 16))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    y += random.normal(0, 2, len(y))
    y = y > 14 if objective == "logistic" else y
    model, start = ogive.Booster(objective).update(X[:20_000], y[:20_000]), time.perf_counter()
    for first in range(20_000, len(y), n_rows):
        model.update(X[first : first + n_rows], y[first : first + n_rows])
    return 1000 * (time.perf_counter() - start) / BATCHES[n_rows]


def in_release(source: str, objective: str, n_rows: int) -> float:
    command = [sys.executable, __file__, "--one", objective, str(n_rows)]
    found = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source})
    return float(json.loads(found))


def row(objective: str, n_rows: int, source: str | None) -> list[str]:
    ours = milliseconds(objective, n_rows)
    cells = [objective, f"{n_rows:,}", f"{ours:.2f}"]
    if source is None:
        return cells
    theirs = in_release(source, objective, n_rows)
    return [*cells, f"{theirs:.2f}", f"{theirs / ours:.1f}x"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(milliseconds(sys.argv[2], int(sys.argv[3])))
    else:
        source = sys.argv[1] if sys.argv[1:] else None
        header = ["Objective", "Rows", "ms", *(["The release, ms", "Speed"] if source else [])]
        print_table(header, (row(each, n, source) for each in OBJECTIVES for n in BATCHES))
