"""Absolute error, quantiles, counts and soft labels, against NumPy, scikit-learn and XGBoost."""

import math

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import ogive
from ogive._boosting.labels import LocalLabels, Survey
from ogive._boosting.quantiles import label_quantile
from ogive._input import as_table
from ogive._kernels.base import simd

SETTINGS = [
    {"objective": "absolute_error"},
    {"objective": "quantile", "quantile": 0.9},
    {"objective": "poisson"},
]
QUICK = {"n_trees": 30, "learning_rate": 0.3, "max_depth": 4}
each_objective = pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: each["objective"])


def make_rows(n_rows, seed=0, counts=False, shift=0):
    """Skewed labels, whose spread varies twentyfold."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 4))
    exp = np.vectorize(math.exp)  # NumPy's own gives other last digits under AVX-512
    scale = exp(3 * X[:, 0] + shift * X[:, 2]) * (1 + (X[:, 1] > 0.5))
    X[::20, 3] = np.nan
    return X, random.poisson(scale / 5) if counts else scale * random.lognormal(0, 0.5, n_rows)


def rows_for(settings, n_rows, seed=0, shift=0):
    return make_rows(n_rows, seed, settings["objective"] == "poisson", shift)


def loss_of(model, X, y, weights=None):
    options, predicted = {"sample_weight": weights}, model.predict(X)
    if model.objective == "quantile":
        return metrics.mean_pinball_loss(y, predicted, alpha=0.9, **options)
    if model.objective == "poisson":
        return metrics.mean_poisson_deviance(y, predicted, **options)
    return metrics.mean_absolute_error(y, predicted, **options)


@pytest.mark.parametrize("level", [1e-9, 0.25, 0.5, 0.999])
def test_the_quantile_of_labels_is_exact(level):
    random = np.random.default_rng(0)
    for y in (random.standard_cauchy(70_001), 1e9 + random.random(99), random.integers(-2, 3, 64)):
        counts = random.integers(0, 4, len(y))
        expected = np.quantile(y.repeat(counts), level, method="inverted_cdf")
        assert label_quantile(LocalLabels(y * 1.0, counts * 1.0), level) == expected


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="it sums in pieces")
@pytest.mark.parametrize("n_rows", [1, 65_536, 65_537, 300_001])
def test_the_total_weight_is_exact(n_rows):
    weights = np.random.default_rng(0).lognormal(0, 3, n_rows)
    assert Survey.of(LocalLabels(weights, weights)).total_weight == math.fsum(weights)


@pytest.mark.parametrize(("n_rows", "max_depth"), [(500, 3), (120_000, 9)])
def test_a_leaf_is_the_weighted_quantile_of_its_residuals(n_rows, max_depth):
    X, y = make_rows(n_rows)
    counts = np.random.default_rng(1).integers(0, 4, n_rows)
    model = ogive.Booster("quantile", quantile=0.75, n_trees=2, max_depth=max_depth, n_threads=2)
    model.fit(X, y, counts)
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    residuals, tree = y - model.predict(X, n_rounds=1), model._model.trees[1]
    leaves = model._model.forest.find_leaves(as_table(X), 1)[1]
    for leaf in np.flatnonzero(tree.left == 0):
        expected = np.quantile(residuals[leaves == leaf], 0.75, method="inverted_cdf")
        assert tree.value[leaf] == pytest.approx(0.1 * expected, rel=3e-7)


def test_the_ninth_decile_covers_nine_tenths_of_new_rows():
    X, y = make_rows(20_000, seed=1)
    is_covered = y <= ogive.Booster("quantile", quantile=0.9).fit(*make_rows(20_000)).predict(X)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.015)
    for part in (X[:, 0] < 0.3, X[:, 0] > 0.7):
        assert is_covered[part].mean() == pytest.approx(0.9, abs=0.03)


def test_the_median_ignores_wild_labels():
    X, y = make_rows(3000)
    wild = np.where(np.arange(3000) % 50, y, 1e30)
    clean, soiled = (ogive.Booster("absolute_error", **QUICK).fit(X, each) for each in (y, wild))
    X, y = make_rows(3000, seed=1)
    assert np.median(np.abs(soiled.predict(X) - y)) < 1.1 * np.median(np.abs(clean.predict(X) - y))


def test_poisson_equals_xgboost():
    X, y = make_rows(3000, counts=True)
    X, weights = np.nan_to_num(X * 20).round(), np.random.default_rng(0).exponential(size=3000)
    model = ogive.Booster("poisson", n_trees=5, max_depth=3).fit(X, y, weights)

    def derivatives(scores, _):
        return weights * (np.exp(scores) - y), weights * np.exp(scores)

    start = np.log(np.average(y, weights=weights))
    settings = {"max_depth": 3, "eta": 0.1, "base_score": start, "nthread": 1}
    peer = xgboost.train(settings, xgboost.DMatrix(X), 5, obj=derivatives)
    assert_allclose(model.predict(X), np.exp(peer.inplace_predict(X)), rtol=1e-5)


@pytest.mark.parametrize("y", [[0] * 100, [0] * 99 + [10**9], [1e-20] * 50 + [1e20] * 50])
def test_poisson_stays_finite_and_descends(y):
    model = ogive.Booster("poisson", learning_rate=1, l2=0).fit(np.arange(100), y)
    assert model.history["train"][-1] <= model.history["train"][0] < np.inf
    assert_allclose(model.predict([99]), y[-1], rtol=1e-4, atol=0.01)


def test_a_soft_label_is_two_weighted_rows(problem):
    X, y, _ = problem()
    chances = np.digitize(y, [-1, 0, 0.5, 1]) / 4
    soft = ogive.Booster("logistic", n_trees=5, max_depth=3).fit(X, chances, np.full(600, 2))
    hard = ogive.Booster("logistic", n_trees=5, max_depth=3, bins=soft.bins)
    hard.fit(np.vstack([X, X]), np.repeat([0, 1], 600), 2 * np.append(1 - chances, chances))
    assert_allclose(soft.predict(X), hard.predict(X), atol=1e-6)
    assert_allclose(soft.history["train"], hard.history["train"], atol=1e-6)
    soft = ogive.Booster("logistic", **QUICK).fit(X, chances)
    for _ in range(12):
        soft.update(X, np.full(600, 0.9))
    assert soft.predict(X).mean() == pytest.approx(0.9, abs=0.05)


@each_objective
def test_history_one_row_files_and_xgboost_agree(settings, tmp_path):
    (X, y), weights = rows_for(settings, 2000), np.arange(2000) % 3
    held = rows_for(settings, 300, seed=1)
    model = ogive.Booster(**settings, **QUICK).fit(X, y, weights, validation=held)
    assert model.history["train"][-1] == pytest.approx(loss_of(model, X, y, weights), rel=1e-9)
    assert model.history["validation"][-1] == pytest.approx(loss_of(model, *held), rel=1e-9)
    predicted = ogive.from_bytes(model.to_bytes()).predict(X)
    assert_array_equal([model.predict_one(row) for row in X[:30]], predicted[:30])
    for name in ("model.json", "model.ubj"):
        model.export_xgboost(tmp_path / name)
        served = xgboost.Booster({"nthread": 1}, model_file=tmp_path / name).inplace_predict(X)
        assert_allclose(served, predicted, rtol=1e-5)


@each_objective
def test_same_bytes_from_a_stream_on_any_threads_and_tier(settings, tier):
    X, y = rows_for(settings, 140_000)
    weights, bins = (
        np.random.default_rng(0).exponential(size=len(y)),
        ogive.Sketch().update(X).bins(),
    )

    def new(n_threads):
        return ogive.Booster(**settings, n_trees=2, subsample=0.8, bins=bins, n_threads=n_threads)

    batches = [(X[rows], y[rows], weights[rows]) for rows in (slice(999), slice(999, None))]
    streamed = new(3).fit_stream(batches.copy).update(X, y, weights)
    simd.use_tier("portable")
    assert streamed.to_bytes() == new(1).fit(X, y, weights).update(X, y, weights).to_bytes()


@each_objective
@pytest.mark.parametrize("start", ["update", "fit"])
@pytest.mark.parametrize("shift", [0, 1.5])
def test_updates_keep_up_with_retraining(settings, start, shift):
    batches = [rows_for(settings, 1500, seed, shift * (seed > 0)) for seed in range(9)]
    model = getattr(ogive.Booster(**settings, **QUICK), start)(*batches[0])
    held = rows_for(settings, 10_000, 99, shift)
    frozen = loss_of(model, *held)
    for batch in batches[1:]:
        model = ogive.from_bytes(model.update(*batch).to_bytes())
    retrained = ogive.Booster(**settings, **QUICK).fit(
        *map(np.concatenate, zip(*batches, strict=True))
    )
    assert frozen - loss_of(model, *held) > 0.6 * (frozen - loss_of(retrained, *held)) > 0
    if settings["objective"] == "quantile":
        assert (held[1] <= model.predict(held[0])).mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"objective": "quantile"}, 0, "needs a quantile"),
        ({"objective": "quantile", "quantile": 1}, 0, "between 0 and 1, not 1"),
        ({"quantile": 0.5}, 0, "needs the objective 'quantile', not 'squared_error'"),
        ({"objective": "poisson"}, -1, "at least 0 for poisson, but row 1 has -1"),
        ({"objective": "absolute_error"}, 1e300, "within ±1e38, but row 1"),
        ({"objective": "logistic"}, 1.5, "1.5, in row 1: .* or a chance between"),
    ],
)
def test_mistakes_are_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        ogive.Booster(**settings).fit([0, 1], [0, y])


def test_classes_with_names_point_to_the_estimator():
    with pytest.raises(TypeError, match="BoostedClassifier"):
        ogive.Booster("logistic").fit([1, 2], ["late", "ok"])
