"""The time of a call of `Booster.update`: `python bench/update_speed.py`.

Each model takes 20,000 rows of Friedman 1, with 16 columns, and then batches of one size.
"""

import time

import numpy as np
from harness import print_table

import ogive

BATCHES = {1: 600, 10: 200, 100: 60, 1000: 24, 5000: 10}  # by their rows


def milliseconds(objective: str, n_rows: int) -> str:
    """The mean of a call, as a few calls do most of the work."""
    random = np.random.default_rng(0)
    X = random.random((20_000 + n_rows * BATCHES[n_rows], 16))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    y += random.normal(0, 2, len(y))
    y = y > 14 if objective == "logistic" else y
    model, start = ogive.Booster(objective).update(X[:20_000], y[:20_000]), time.perf_counter()
    for first in range(20_000, len(y), n_rows):
        model.update(X[first : first + n_rows], y[first : first + n_rows])
    return f"{1000 * (time.perf_counter() - start) / BATCHES[n_rows]:.2f}"


if __name__ == "__main__":
    rows = (
        [f"{n_rows:,}", milliseconds("squared_error", n_rows), milliseconds("logistic", n_rows)]
        for n_rows in BATCHES
    )
    print_table(["Rows", "Squared error, ms", "Logistic, ms"], rows)
