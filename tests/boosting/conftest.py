import numpy as np
import pytest


@pytest.fixture
def problem():
    """Make (X, y, weights) for an objective; X has ties, and missing values that matter."""

    def make(objective="squared_error", n_rows=600, seed=0):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n_rows, 7)).astype(np.float32)
        X[:, 2] = X[:, 2].round()
        signal = X[:, 0] * X[:, 1] + X[:, 2] + np.sin(2 * X[:, 3]) + random.normal(size=n_rows) / 3
        X[(signal > 1) & (random.random(n_rows) < 0.5), 4] = np.nan
        X[random.random(n_rows) < 0.1, 2] = np.nan
        cuts = {"logistic": [0], "softmax": [-0.5, 0.7]}.get(objective)
        y = signal if cuts is None else np.digitize(signal, cuts)
        return X, y, random.exponential(size=n_rows)

    return make


@pytest.fixture(params=["squared_error", "logistic", "softmax"])
def objective(request):
    return request.param
