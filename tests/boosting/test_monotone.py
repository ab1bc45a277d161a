"""Monotone constraints hold over every cell of the model's grid."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import ogive

OBJECTIVES = ["squared_error", "absolute_error", "quantile", "poisson", "logistic"]


def make_rows(random, objective, n_rows):
    """Labels that go against any constraint somewhere."""
    X = random.normal(size=(n_rows, 3)).round(1)
    y = np.sin(X @ random.normal(size=3) * 2) + X @ random.normal(size=3) / 2
    y += random.normal(size=n_rows) / 3
    X[random.random(X.shape) < 0.1] = np.nan
    y = {"poisson": np.exp(y).round(), "logistic": y > 0}.get(objective, y)
    return X, y, random.exponential(size=n_rows)


def worst_step(model, directions):
    """The largest move the wrong way, between any two neighbouring cells."""
    trees = model._model.trees
    cuts = [[t.value[(t.left > 0) & (t.column == column)] for t in trees] for column in range(3)]
    axes = [[*np.unique([-np.inf, np.inf, *np.concatenate(each)]), np.nan] for each in cuts]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    scores = model.predict(grid.reshape(-1, 3), raw=True).reshape(grid.shape[:3])
    steps = [-sign * np.diff(np.delete(scores, -1, i), axis=i) for i, sign in directions.items()]
    return max(each.max() for each in steps)


@pytest.mark.parametrize("replay", [None, 300])
@pytest.mark.parametrize("seed", range(20))
def test_whole_grids_after_every_kind_of_training(seed, replay):
    random, objective = np.random.default_rng(seed), OBJECTIVES[seed % 5]
    columns = random.choice(3, random.integers(1, 4), replace=False).tolist()
    directions = {column: int(random.choice([-1, 1])) for column in columns}
    settings = {
        "quantile": 0.8 if objective == "quantile" else None,
        "n_trees": 8,
        "learning_rate": random.choice([0.2, 1]),
        "max_bins": 16,
        "max_leaves": [None, 12][seed % 2],
        "subsample": random.choice([0.7, 1]),
        "l1": random.choice([0, 0.5]),
        "half_life": [None, None, 500][seed % 3],
        "replay": replay,
    }
    rows = make_rows(random, objective, 800)
    assert worst_step(ogive.Booster(objective, **settings).fit(*rows), directions) > 0
    model = ogive.Booster(objective, monotone=directions, **settings).fit(*rows)
    for method in ("update", "update", "warm start", "update", "update"):
        assert worst_step(model, directions) <= 0
        model = ogive.from_bytes(model.to_bytes())
        rows = make_rows(random, objective, 800)
        model.update(*rows) if method == "update" else model.fit(*rows, warm_start=True)
    assert worst_step(model, directions) <= 0


def test_equals_xgboost(problem):
    X, y, weights = problem(n_rows=3000)
    X = np.nan_to_num(X * 4).round()
    model = ogive.Booster(n_trees=5, max_depth=4, monotone={2: 1, 3: -1, 0: 1}).fit(X, y, weights)
    settings = {"monotone_constraints": (1, 0, 1, -1, 0, 0, 0), "max_depth": 4, "eta": 0.1}
    peer = xgboost.train(settings | {"nthread": 1}, xgboost.DMatrix(X, y, weight=weights), 5)
    assert_allclose(model.predict(X), peer.inplace_predict(X), atol=1e-4)


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_a_true_constraint_costs_updates_nothing(objective):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(9000, 3)), columns=[*"abc"])
    truth = np.tanh(2 * X.a) - X.b + np.sin(3 * X.c)
    y, errors = truth + random.normal(size=9000), []
    for monotone in ({"a": 1, "b": -1}, None):
        model = ogive.Booster(objective, n_trees=30, learning_rate=0.2, monotone=monotone)
        for start in range(0, 9000, 1500):
            model.update(X[start : start + 1500], y[start : start + 1500])
        errors.append(np.mean((model.predict(X) - truth) ** 2))
    assert errors[0] < errors[1]


def test_missing_values_are_free():
    x, y = np.repeat([1, 2, np.nan], 50), np.repeat([0, 5, -9], 50)
    model = ogive.Booster(n_trees=30, learning_rate=1, monotone={0: 1}).fit(x, y)
    assert_allclose(model.predict([1, 2, np.nan]), [0, 5, -9], atol=1e-4)


def test_zero_is_no_constraint(problem):
    models = [ogive.Booster(n_trees=2, monotone=each).fit(*problem()) for each in ({1: 0}, None)]
    assert_array_equal(*(model.to_bytes() for model in models))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"x": 2}}, "map 'x' to 1, -1 or 0, not 2"),
        ({"monotone": [1, 0]}, "monotone must map columns"),
        ({"monotone": {"z": 1}}, "monotone does not fit X: there is no column 'z'"),
        ({"monotone": {"x": 1, 0: -1}}, "each only once"),
        ({"monotone": {"tag": 1}}, "column 'tag', but categories have no order"),
        ({"monotone": {"x": 1}, "categorical": ["x"]}, "column 'x', but categories"),
        ({"monotone": {"x": 1}, "objective": "softmax"}, "cannot hold for softmax"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ogive.Booster(**settings).fit(pd.DataFrame({"x": [1, 2], "tag": ["a", "b"]}), [0, 1])
