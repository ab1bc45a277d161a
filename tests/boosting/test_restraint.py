"""`smoothing` and `random_cuts`, against their definitions."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import ogive

ONE_TREE = {"n_trees": 1, "learning_rate": 1, "l2": 0}


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_each_node_is_averaged_with_its_parent(objective):
    x, y = np.repeat([0, 1, 2], [50, 40, 10]), np.repeat([0.0, 100, 130], [50, 40, 10])
    model = ogive.Booster(objective, **ONE_TREE, smoothing=30).fit(x, y, np.full(100, 2))

    def towards(parent, rows):
        return (2 * y[rows].sum() + 30 * parent) / (2 * rows.sum() + 30)

    upper = towards(y.mean(), x > 0)
    expected = [towards(y.mean(), x == 0), towards(upper, x == 1), towards(upper, x == 2)]
    if objective == "absolute_error":  # the signs cannot tell the upper two apart
        upper = (2 * 50 * 100 + 30 * 50) / 130
        expected = [30 * 50 / 130, upper, upper]
    assert_allclose(model.predict([0, 1, 2]), expected, rtol=1e-5)


def test_a_classifiers_smoothing_counts_rows_and_not_hessians():
    x = np.repeat([0, 1], [90, 10])
    plain, smooth = (
        ogive.Booster(
            "logistic", **ONE_TREE | {"learning_rate": 0.1}, min_child_weight=0, smoothing=each
        )
        .fit(x, x)
        .predict([0, 1], raw=True)
        - np.log(1 / 9)
        for each in (0, 10)
    )
    assert_allclose(smooth, plain * [90 / 100, 10 / 20], atol=1e-6)


@pytest.mark.parametrize("replay", [40, 1000])
@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_an_update_learns_less_noise_with_smoothing(objective, replay):
    def spread(smoothing, sample):
        random = np.random.default_rng(sample)
        X, y = random.normal(size=(900, 4)), random.normal(size=900)
        model = ogive.Booster(objective, n_trees=20, replay=replay).fit(X[:50], y[:50] / 10)
        model.smoothing = smoothing
        return model.update(X[50:600], y[50:600]).predict(X[600:]).std()

    # For the median, one sample's ratio goes from 0.8 to 1 as a few cuts move.
    smooth, plain = (sum(spread(each, sample) for sample in range(10)) for each in (100, 0))
    assert smooth < 0.9 * plain


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_an_update_draws_its_cuts(problem, objective):
    X, y, _ = problem()
    bins = ogive.Sketch().update(X).bins()  # an update's own bins follow the seed too

    def updated(seed, random_cuts, replay=1000):
        model = ogive.Booster(objective, n_trees=9, seed=seed, replay=replay, bins=bins)
        model.update(X[:50], y[:50]).random_cuts = random_cuts
        return model.update(X, y).predict(X).tobytes()

    assert updated(0, 0) == updated(1, 0)
    assert updated(0, 1) == updated(0, 1) != updated(1, 1)
    assert updated(0, 1, None) == updated(0, 1, None) != updated(0, 0, None)


def first_cuts(x, y, **settings):
    models = (ogive.Booster(**ONE_TREE, max_depth=1, seed=seed, **settings) for seed in range(300))
    return np.array([model.fit(x, y)._model.trees[0].value[0] for model in models])


def test_a_random_cut_is_even_over_the_rows_and_comes_by_its_chance():
    x = np.arange(200.0) ** 3
    ranks = (
        x.searchsorted(first_cuts(x, x > x[30], random_cuts=0.6, min_child_rows=20), "right") - 1
    )
    drawn = ranks[ranks != 30]
    assert len(drawn) == pytest.approx(180, abs=30)
    assert 19 <= drawn.min() < 25 < 173 < drawn.max() <= 179
    assert_allclose(np.quantile(drawn, [0.25, 0.5, 0.75]), [59, 99, 139], atol=15)


@pytest.mark.parametrize("rare", [-1, 1, np.nan])
def test_a_rare_flag_is_always_offered(rare):
    x = np.where(np.arange(200) < 3, rare, 0)
    for seed in range(10):
        model = ogive.Booster(**ONE_TREE, random_cuts=1, seed=seed).fit(x, x != 0)
        assert_allclose(model.predict([0, rare]), [0, 1], atol=1e-5)


@pytest.mark.parametrize("fewest", [1, 4])
def test_a_sparse_table_has_the_dense_ones_trees(fewest):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 20)) * (random.random((2000, 20)) < 0.025)
    y = np.sin(3 * X).sum(axis=1)
    X[X > 1.5] = np.nan
    settings = {"n_trees": 5, "random_cuts": 0.7, "smoothing": 5, "min_child_rows": fewest}
    dense = ogive.Booster(**settings).fit(X, y)
    sparse = ogive.Booster(**settings, bins=dense.bins).fit(scipy.sparse.csr_array(X), y)
    assert_array_equal(sparse.predict(X), dense.predict(X))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_end_value_does_not_take_a_columns_one_cut(sign):
    x = np.repeat([0, 1, 2], [100, 2890, 10])
    model = ogive.Booster(**ONE_TREE, random_cuts=1, min_child_rows=20).fit(sign * x, x > 0)
    assert_allclose(model.predict(sign * x), x > 0, atol=1e-5)


def test_smoothing_does_not_outweigh_light_rows():
    x = np.arange(500.0)
    model = ogive.Booster(**ONE_TREE, min_child_weight=0, smoothing=20)
    expected = model.fit(x, x).predict(x)
    assert_allclose(model.fit(x, x, np.full(500, 1 / 500)).predict(x), expected, rtol=1e-6)
