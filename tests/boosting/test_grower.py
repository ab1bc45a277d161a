"""Training against a brute-force booster, and its independence of threads, tiers and layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_softmax, softmax

import ogive
from ogive._kernels.base import simd
from ogive._kernels.trees import objectives


def brute_force_tree(X, edges, pairs, rows, depth, l1, l2, least):
    """Each row's Newton step, from trying every threshold and direction on the floats."""

    def pull(mask):
        gradient, hessian = pairs[mask].sum(axis=0)
        return np.sign(gradient) * max(abs(gradient) - l1, 0), hessian

    def score(mask):
        gradient, hessian = pull(mask)
        return gradient**2 / (hessian + l2) if hessian >= least else -np.inf

    best, sides = score(rows) + 1e-9, None
    for column, cuts in zip(X.T, edges, strict=True) if depth else ():
        for cut in [*cuts, np.inf]:
            for left in (column <= cut, ~(column > cut)):
                if (both := score(rows & left) + score(rows & ~left)) > best:
                    best, sides = both, (rows & left, rows & ~left)
    if sides is None:
        gradient, hessian = pull(rows)
        return rows * -gradient / (hessian + l2)
    return sum(brute_force_tree(X, edges, pairs, side, depth - 1, l1, l2, least) for side in sides)


@pytest.mark.parametrize(("l1", "l2", "least"), [(0, 1, 1), (2, 0, 8)])
def test_equals_brute_force(problem, objective, l1, l2, least):
    X, y, weights = problem(objective, 300)
    model = ogive.Booster(
        objective, n_trees=2, max_depth=3, max_bins=6, l1=l1, l2=l2, min_child_weight=least
    ).fit(X, y, weights)
    weights = weights / min(weights.mean(), 1)
    targets = np.eye(3)[y] if objective == "softmax" else y[:, None]
    mean = np.average(targets, axis=0, weights=weights)
    if objective != "squared_error":
        mean = np.log(mean / (1 - mean) if objective == "logistic" else mean)
    scores, everyone = np.tile(mean, (len(y), 1)), np.ones(len(y), bool)
    for _ in range(2):
        p = {"logistic": expit(scores), "softmax": softmax(scores, axis=1)}.get(objective, scores)
        h = {"logistic": p * (1 - p), "softmax": 2 * p * (1 - p)}.get(objective, np.ones_like(p))
        for k, pairs in enumerate(np.stack([(p - targets).T * weights, h.T * weights], axis=2)):
            step = brute_force_tree(X, model.bins.edges, pairs, everyone, 3, l1, l2, least)
            scores[:, k] += 0.1 * step
    assert_allclose(model.predict(X, raw=True), scores.squeeze(), atol=1e-6)


@pytest.mark.parametrize(("n_rows", "max_bins"), [(32_767, 255), (32_768, 16), (70_001, 300)])
def test_history_is_the_loss_of_the_predictions(problem, objective, n_rows, max_bins):
    X, y, weights = problem(objective, n_rows)
    held = problem(objective, 501, seed=1)
    model = ogive.Booster(objective, n_trees=3, max_bins=max_bins)
    model.fit(X, y, weights, validation=held)
    for name, (table, labels, scale) in {"train": (X, y, weights), "validation": held}.items():
        raw = model.predict(table, raw=True)
        if objective == "softmax":
            losses = -log_softmax(raw, axis=1)[np.arange(len(raw)), labels]
            assert_allclose(model.predict(table), softmax(raw, axis=1))
        elif objective == "logistic":
            losses = np.logaddexp(0, raw) - labels * raw
            assert_allclose(model.predict(table), expit(raw))
        else:
            losses = (raw - labels) ** 2
        assert_allclose(model.history[name][-1], np.average(losses, weights=scale), rtol=1e-11)


def test_same_bytes_for_any_threads_tier_and_layout(problem, objective, tier):
    X, y, weights = problem(objective, 160_000)

    def train(table, n_threads):
        model = ogive.Booster(objective, n_trees=2, max_depth=5, n_threads=n_threads)
        return model.fit(table, y, weights).to_bytes()

    results = {train(X, 2), train(np.asfortranarray(X), 5)}
    simd.use_tier("portable")
    assert results == {train(X, 1)}


def test_deep_trees_without_penalties_interpolate():
    random = np.random.default_rng(0)
    x, y = np.array([-np.inf, np.inf, np.nan, *range(200)]), random.normal(size=203)
    model = ogive.Booster(n_trees=1, learning_rate=1, max_depth=32, l2=0, min_child_weight=0)
    assert_allclose(model.fit(x, y + np.arange(203)).predict(x), y + np.arange(203), atol=1e-4)


@pytest.mark.parametrize("label", [0.0, 5.0, 10.0])
def test_missing_values_learn_their_direction(label):
    x, y = np.repeat([1, 2, np.nan], 50), np.repeat([0, 10, label], 50)
    model = ogive.Booster(n_trees=1, learning_rate=1, max_depth=2, l2=0).fit(x, y)
    assert_allclose(model.predict([1, 2, np.nan]), [0, 10, label], atol=1e-5)


@pytest.mark.parametrize("random_cuts", [0, 1])
@pytest.mark.parametrize("values", [[0, 1, 1], [-1, -1, 0], [-2, 0, 3, 3], [2, 5, 5], [-5, -5, -2]])
def test_unseen_missing_values_go_the_way_of_0(values, random_cuts):
    x = np.array(values * 20)
    model = ogive.Booster(n_trees=3, random_cuts=random_cuts).fit(x, x)
    assert np.ptp(model.predict(values)) > 0
    assert model.predict([np.nan]) == model.predict([0])


def test_weights_are_repetitions(problem, objective):
    X, y, _ = problem(objective, 200)
    counts = np.random.default_rng(1).choice([0, 1, 2, 4], 200)
    weighted = ogive.Booster(objective, n_trees=5).fit(X, y, counts)
    repeated = ogive.Booster(objective, n_trees=5).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-9)


def test_nothing_to_learn():
    assert_array_equal(ogive.Booster().fit([[1, 2]], [3]).predict([[0, np.nan]]), [3])
    X, y = np.full((4, 2), [1, np.nan]), [0, 1, 1, 1]
    model = ogive.Booster("logistic", l2=0, min_child_weight=0).fit(X, y)
    assert_allclose(model.predict(X), 0.75, atol=1e-6)
    assert model.importances == {0: 0, 1: 0}


def test_logistic_derivatives_over_the_whole_range(tier):
    scores = np.concatenate([np.linspace(-80, 80, 1001), [-1e9, -0.0, 1e9]])
    labels, pairs = np.arange(1004.0) % 2, np.empty((1004, 2), np.float32)
    objectives.differentiate(objectives.Formula.LOGISTIC, scores, labels, None, None, 0, pairs)
    gradients = np.where(labels, -expit(-scores), expit(scores))
    fractions, exponents = np.frexp([gradients, expit(scores) * expit(-scores)])
    assert_allclose(pairs.T, np.ldexp(np.round(fractions * 2**20), exponents - 20), rtol=1e-7)
    values = np.geomspace(1e-300, 1e300, 999)
    assert_allclose([*map(objectives.logarithm, values)], np.log(values), rtol=1e-13, atol=1e-15)
