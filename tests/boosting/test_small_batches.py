"""Updates by a small share of the weight, which make up no rows; and the order of rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ogive
from ogive._boosting.updating import update as updating

QUICK = {"n_trees": 10, "learning_rate": 0.4, "max_depth": 3}
OBJECTIVES = ["squared_error", "absolute_error", "poisson", "logistic", "softmax"]


@pytest.fixture
def full_updates(monkeypatch):
    """Gains an item for each update that makes up rows."""
    calls, stand_ins = [], updating.stand_ins
    monkeypatch.setattr(updating, "stand_ins", lambda *given: calls.append(1) or stand_ins(*given))
    return calls


def rows(objective, n_rows, seed, slope=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    y = slope * X[:, 0] + X[:, 1] + random.normal(size=n_rows)
    cuts = {"logistic": [0], "softmax": [-1, 1], "poisson": [-1, 0, 1, 2]}.get(objective)
    return X, y if cuts is None else np.digitize(y, cuts)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_few_rows_at_a_time_teach_about_what_one_batch_does(objective, full_updates):
    first = ogive.Booster(objective, **QUICK).fit(*rows(objective, 2000, 0)).to_bytes()
    (X, y), test = rows(objective, 800, 1, slope=0.3), rows(objective, 5000, 2, slope=0.3)
    frozen, apart, together = (ogive.from_bytes(first) for _ in range(3))
    for part in np.split(np.arange(800), 200):
        apart.update(X[part], y[part])
    assert len(full_updates) < 20
    together.update(X, y)
    before, small, large = (m.update(*test).history["batch"][-1] for m in (frozen, apart, together))
    assert before - small > 0.8 * (before - large) > 0


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "logistic", "softmax"])
def test_a_burst_moves_its_region_no_further_than_a_full_update(objective, monkeypatch):
    """Every tree has a leaf for the region, and each would take a step by the same rows."""
    random = np.random.default_rng(0)
    X, y = random.integers(0, 4, (20_000, 1)), random.integers(0, 2, 20_000)
    model = ogive.Booster(objective).fit(X, y | (X[:, 0] == 3) & (random.random(20_000) < 0.5))
    full, regions = ogive.from_bytes(model.to_bytes()), np.arange(4)[:, None]
    before, burst = model.predict(regions), (np.zeros((40, 1)), np.ones(40))
    moved = abs(model.update(*burst).predict(regions) - before).max()
    monkeypatch.setattr(updating, "learn_small_batch", lambda *_: None)
    assert 0 < moved < 1.2 * abs(full.update(*burst).predict(regions) - before).max()


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "logistic", "softmax"])
@pytest.mark.parametrize("n_rows", [1, 4])
def test_a_burst_in_pieces_moves_its_region_about_as_far_as_in_one(objective, n_rows, full_updates):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 4, (20_100, 1)), random.integers(0, 2, 20_100)
    model = ogive.Booster(objective).fit(X[100:], y[100:])
    for row in range(100):
        model.update(X[[row]], y[[row]])
    assert len(full_updates) < 5
    twin, whole = (ogive.from_bytes(model.to_bytes()) for _ in range(2))
    regions, piece = np.arange(4)[:, None], (np.zeros((n_rows, 1)), np.ones(n_rows))
    before = model.predict(regions)
    for _ in range(40 // n_rows):
        model.update(*piece)
        twin = ogive.from_bytes(twin.update(*piece).to_bytes())
    whole.update(np.zeros((40, 1)), np.ones(40))
    moved, in_one = (abs(each.predict(regions) - before).max() for each in (model, whole))
    assert 0.8 * in_one < moved < 1.3 * in_one
    assert model.to_bytes() == twin.to_bytes()


@pytest.mark.parametrize("half_life", [None, 1000])
def test_the_level_follows_the_weights(half_life, full_updates):
    """2,000 rows of 0, and then 1,000 of 1, with nothing to split on."""
    model = ogive.Booster(half_life=half_life).fit(np.zeros(2000), np.tile([-1, 1], 1000))
    for _ in range(125):
        model.update(np.zeros(8), np.ones(8))
    arrivals = np.maximum(np.arange(3000), 2000)
    weights = arrivals if half_life is None else 2 ** (arrivals / half_life)
    assert model.predict([0]) == pytest.approx(weights[2000:].sum() / weights.sum(), abs=0.005)
    assert len(full_updates) < 10


@pytest.mark.parametrize("objective", ["absolute_error", "logistic", "softmax"])
def test_saving_on_the_way_changes_no_byte(objective, full_updates):
    model = ogive.Booster(objective, **QUICK).fit(*rows(objective, 2000, 0))
    twin, (X, y) = ogive.from_bytes(model.to_bytes()), rows(objective, 20, 1)
    for row in range(20):
        before = model.predict(X, raw=True)
        assert (model.update(X[[row]], y[[row]]).predict(X, raw=True) != before).any()
        twin = ogive.from_bytes(twin.update(X[[row]], y[[row]]).to_bytes())
    assert model.to_bytes() == twin.to_bytes()
    assert len(full_updates) < 5


def test_earlier_wild_labels_do_not_lengthen_a_medians_steps():
    (X, y), test = rows("absolute_error", 2100, 0), rows("absolute_error", 2000, 1)
    y[:5] = 1e9
    model = ogive.Booster("absolute_error", **QUICK).fit(X[:2000], y[:2000])
    for part in np.split(np.arange(2000, 2100), 25):
        model.update(X[part], y[part])
    assert np.abs(model.predict(test[0]) - test[1]).mean() < test[1].std()


def test_monotone_constraints_hold(full_updates):
    model = ogive.Booster(monotone={0: 1}, **QUICK).fit(*rows("squared_error", 5000, 0, 0.1))
    for seed in range(1, 40):
        model.update(*rows("squared_error", 50, seed, slope=-0.3))
    line = np.linspace(-3, 3, 200)[:, None] * [1, 0, 0]
    assert all((np.diff(model.predict(line + np.array([0, x, 0]))) >= 0).all() for x in (-1, 0, 1))
    assert len(full_updates) < 10


@pytest.mark.parametrize("kind", ["numbers", "categories", "sparse", "replay"])
@pytest.mark.parametrize("objective", ["squared_error", "absolute_error", "softmax"])
def test_the_order_of_a_batchs_rows_changes_no_byte(objective, kind):
    def table(X):
        if kind == "sparse":
            return scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, 100)]))
        if kind == "categories":
            return pd.DataFrame({"x": X[:, 0], "tag": (3 * X[:, 1]).round().astype(str)})
        return X

    def run(seed):
        model = ogive.Booster(objective, replay=300 if kind == "replay" else None, **QUICK)
        X, y = rows(objective, 100, 0)
        model.fit(table(X), y)
        for n_rows in (700, 6):
            X, y = rows(objective, n_rows, n_rows)
            X[0, 0], X[3], y[3] = np.nan, X[2], y[2]
            weights = 1 + np.random.default_rng(0).random(n_rows)
            order = np.random.default_rng(seed).permutation(n_rows)
            model.update(table(X[order]), y[order], weights[order])
        return model.to_bytes() if kind != "replay" else model.predict(X).tobytes()

    assert run(1) == run(2)
