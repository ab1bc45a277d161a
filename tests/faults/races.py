"""Fits that take every parallel path, for `make tsan` to watch. Two threads run them at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse

import ogive

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(140_000, 12))
X[:, 1] = RANDOM.integers(0, 40, len(X))
Y = np.abs(X[:, 0] + np.sin(X[:, 1]) + X[:, 2] * X[:, 3])
WEIGHTS = RANDOM.exponential(size=len(X))
SPARSE = scipy.sparse.csr_array(X * (RANDOM.random(X.shape) < 0.03))
X[RANDOM.random(X.shape) < 0.05] = np.nan

CASES = {
    "squared_error": (X, Y, {"categorical": [1], "monotone": {0: 1}}),
    "logistic": (X, Y > 1, {"max_leaves": 31, "max_depth": 12, "min_child_rows": 20}),
    "softmax": (X, Y.clip(0, 2).round(), {"subsample": 0.6, "column_sample": 0.7}),
    "absolute_error": (X, Y, {"max_bins": 1000, "random_cuts": 0.5, "smoothing": 5}),
    "poisson": (SPARSE, Y, {}),
}


def train(objective, n_rows, n_threads):
    table, y, settings = CASES[objective]
    model = ogive.Booster(objective, n_trees=2, n_threads=n_threads, **settings)
    model.fit(table[:n_rows], y[:n_rows], WEIGHTS[:n_rows], validation=(table[:999], y[:999]))
    model.update(table[-3000:], y[-3000:])
    return model.to_bytes(), model.predict(table[:n_rows]).tobytes()


def check(objective):
    for n_rows in (3000, len(X)):
        assert train(objective, n_rows, 2) == train(objective, n_rows, 5)
    print(objective, flush=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as callers:
        list(callers.map(check, CASES))
