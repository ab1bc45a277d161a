"""Leaf-wise growth, least rows and sampling, against naive growers and counts."""

import heapq

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive._boosting.data.sampling import Sampler
from ogive._boosting.settings import Settings
from ogive._input import as_table
from ogive._kernels.base import simd

ONE_TREE = {"n_trees": 1, "learning_rate": 1, "max_bins": 12}
ALL = {"max_leaves": 11, "min_child_rows": 9, "subsample": 0.6, "column_sample": 0.7, "seed": 5}
ALL |= {"random_cuts": 0.5, "smoothing": 8}


def best_first(X, edges, residuals, max_leaves, max_depth, fewest):
    """Each row's step, from one split at a time."""

    def score(rows):
        return residuals[rows].sum() ** 2 / (rows.sum() + 1) if rows.sum() >= fewest else -np.inf

    def entry(rows, depth):
        cuts = [(x, cut) for x, each in zip(X.T, edges, strict=True) for cut in [*each, np.inf]]
        sides = [side for x, cut in cuts for side in (x <= cut, ~(x > cut))]
        gains = [score(rows & side) + score(rows & ~side) - score(rows) for side in sides]
        return (
            -max(gains) if depth < max_depth else 0,
            rows.argmax(),
            depth,
            rows,
            sides[np.argmax(gains)],
        )

    leaves = [entry(np.ones(len(X), bool), 0)]
    while len(leaves) < max_leaves and leaves[0][0] < 0:
        *_, depth, rows, side = heapq.heappop(leaves)
        for child in (rows & side, rows & ~side):
            heapq.heappush(leaves, entry(child, depth + 1))
    return sum(rows * residuals[rows].sum() / (rows.sum() + 1) for *_, rows, _ in leaves)


@pytest.mark.parametrize(
    ("max_leaves", "max_depth", "fewest"),
    [(2, 6, 1), (3, 1, 1), (7, 3, 1), (25, 32, 1), (40, 7, 6), (500, 32, 30), (None, 4, 25)],
)
def test_equals_one_split_at_a_time(problem, max_leaves, max_depth, fewest):
    X, y, _ = problem()
    settings = {"max_leaves": max_leaves, "max_depth": max_depth, "min_child_rows": fewest}
    model = ogive.Booster(**ONE_TREE, **settings).fit(X, y)
    steps = best_first(X, model.bins.edges, y - y.mean(), max_leaves or 999, max_depth, fewest)
    assert_allclose(model.predict(X), y.mean() + steps, atol=1e-5)


def test_leaf_wise_equals_xgboost(problem):
    X, y, weights = problem(n_rows=5000)
    X = np.nan_to_num(X * 4).round()
    model = ogive.Booster(n_trees=4, max_leaves=20, max_depth=32).fit(X, y, weights)
    settings = {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0, "eta": 0.1}
    peer = xgboost.train(settings | {"nthread": 1}, xgboost.DMatrix(X, y, weight=weights), 4)
    assert_allclose(model.predict(X), peer.inplace_predict(X), atol=1e-4)


def test_least_rows_count_neither_weight_nor_rows_without_it(problem, objective):
    X, y, weights = problem(objective)
    weights = 100 * weights * (np.arange(600) % 3 > 0)
    model = ogive.Booster(objective, n_trees=4, min_child_rows=20).fit(X, y, weights)
    leaves = model._model.forest.find_leaves(as_table(X[weights > 0]), 1)
    assert 20 <= min(np.unique(each, return_counts=True)[1].min() for each in leaves) < 23
    with pytest.warns(UserWarning, match="min_child_rows=301, so the model will be constant"):
        ogive.Booster(objective, n_trees=1, min_child_rows=301).fit(X, y)


@pytest.mark.parametrize("max_leaves", [None, 9])
def test_a_sampled_tree_is_that_of_the_drawn_rows_and_columns(problem, max_leaves):
    X, y, _ = problem(n_rows=70_000)
    sampling = {"subsample": 0.3, "column_sample": 0.5, "seed": 3}
    model = ogive.Booster(**ONE_TREE, max_leaves=max_leaves, **sampling).fit(X, y)
    sampler = Sampler(Settings(**sampling), [range(len(y))], 7, 1)
    rows, columns = sampler.rows("0") > 0, sampler.columns("0", 0)
    some, edges = X[rows][:, columns], [model.bins.edges[column] for column in columns]
    steps = best_first(some, edges, y[rows] - y.mean(), max_leaves or 999, 6, 1)
    assert_allclose(model.predict(X[rows]), y.mean() + steps, atol=1e-5)
    assert model.history["train"][0] == pytest.approx(np.mean((model.predict(X) - y) ** 2))


def test_draws_are_even_and_independent():
    settings = Settings(subsample=0.3, column_sample=0.25)
    sampler = Sampler(settings, [range(2000)], 20, 1)
    rows = np.array([sampler.rows(str(number)) for number in range(2000)])
    for axis in (0, 1):  # a binomial's spread, along both
        assert rows.mean(axis).std() == pytest.approx((0.3 * 0.7 / 2000) ** 0.5, rel=0.1)
    assert rows.mean() == pytest.approx(0.3, abs=0.001)
    columns = np.array([sampler.columns(str(number), 0) for number in range(2000)])
    assert (np.diff(columns) > 0).all()
    assert_allclose(np.bincount(columns.ravel()), 500, atol=70)
    apart = Sampler(settings, [range(1500, 2000), range(7)], 20, 1)
    assert_array_equal(apart.rows("9"), rows[9, np.r_[1500:2000, :7]])


def test_only_the_seed_changes_the_bytes(problem, objective, tier):
    X, y, weights = problem(objective, 140_000)

    def train(n_threads, **changes):
        model = ogive.Booster(objective, n_trees=2, n_threads=n_threads, **ALL | changes)
        return model.fit(X, y, weights).predict(X[:500]).tobytes()

    result = train(3)
    simd.use_tier("portable")
    assert train(1) == result != train(1, seed=6)


@pytest.mark.parametrize(("n_columns", "n_threads"), [(1, 2), (3, 5), (7, 4), (7, 64)])
@pytest.mark.parametrize("settings", [{}, ALL], ids=["plain", "all"])
def test_sharing_out_the_rows_changes_no_byte(problem, n_columns, n_threads, settings):
    X, y, weights = problem(n_rows=100_000)

    def train(n_threads):
        model = ogive.Booster(n_trees=2, max_bins=30, n_threads=n_threads, **settings)
        return model.fit(X[:, -n_columns:], y, weights).to_bytes()

    assert train(n_threads) == train(1)


def test_a_stream_and_a_resumed_one_draw_as_memory_does(problem, objective, tmp_path):
    X, y, _ = problem(objective)
    batches = [(X[:77], y[:77]), (X[77:], y[77:])].copy

    def stop(progress):
        if progress.round == 3:
            raise KeyboardInterrupt

    def new():
        return ogive.Booster(objective, n_trees=6, bins=ogive.Sketch().update(X).bins(), **ALL)

    with pytest.raises(KeyboardInterrupt):
        new().fit_stream(batches, checkpoint=tmp_path / "run", callback=stop)
    resumed = new().fit_stream(batches, checkpoint=tmp_path / "run")
    assert resumed.to_bytes() == new().fit(X, y).to_bytes()


def test_updates_keep_the_settings_and_learn(problem):
    model = ogive.Booster(n_trees=30, learning_rate=0.3, **ALL).fit(*problem())
    first = model._model.trees
    X, y, _ = problem(n_rows=3000, seed=99)
    before = np.mean((model.predict(X) - y) ** 2)
    for seed in range(1, 7):
        model.update(*problem(n_rows=3000, seed=seed))
    assert np.mean((model.predict(X) - y) ** 2) < 0.7 * before
    trees = model._model.trees
    assert any(not np.array_equal(a.column, b.column) for a, b in zip(first, trees, strict=True))
    assert max(len(tree.left) for tree in trees) == 21
    assert max(len({*tree.column[tree.left > 0]}) for tree in trees) == 5


def test_the_first_rounds_predict_as_a_shorter_model(problem, objective):
    X, y, _ = problem(objective)
    long, short = (ogive.Booster(objective, n_trees=n, **ALL).fit(X, y) for n in (5, 2))
    assert_array_equal(long.predict(X, n_rounds=2), short.predict(X))
    assert not np.ptp(long.predict(X, n_rounds=0), axis=0).any()
    with pytest.raises(ValueError, match="n_rounds must be from 0 to 5, not 6"):
        long.predict(X, n_rounds=6)


def test_categories_too_rare_to_judge_are_not_passed_over_in_silence():
    X, y = [[f"c{i}"] for i in range(50)], np.arange(50) % 2
    with pytest.warns(UserWarning, match="under 7 rows each"):
        ogive.Booster(n_trees=1).fit(X, y)
    for count in (2, 6, 7):
        model = ogive.Booster().fit(X * count, np.tile(y, count))
        assert_allclose(model.predict(X), y, atol=0.01)
