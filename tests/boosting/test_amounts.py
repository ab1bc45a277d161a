"""Huber, gamma and Tweedie, against SciPy, scikit-learn and XGBoost."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import huber
from sklearn.metrics import mean_tweedie_deviance

import ogive
from ogive._boosting.data.scoring import ScoredRows, loss_changes
from ogive._boosting.settings import Settings
from ogive._kernels.base import simd

QUICK = {"n_trees": 20, "learning_rate": 0.3, "max_depth": 3}
each_objective = pytest.mark.parametrize("objective", ["huber", "gamma", "tweedie"])


def make_rows(objective, n_rows, seed=0, shift=0, tail=0.5):
    """Prices, or for Tweedie claims that are mostly 0."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 4))
    y = 100 * np.exp(3 * X[:, 0] + shift * X[:, 2]) * (1 + (X[:, 1] > 0.5))
    y *= random.lognormal(0, tail, n_rows)
    return X, y * (random.random(n_rows) < 0.3) if objective == "tweedie" else y


def mean_loss(objective, shape, y, predicted, weights=None):
    if objective == "huber":
        return np.average(huber(shape, y - predicted), weights=weights)
    return mean_tweedie_deviance(y, predicted, power=shape, sample_weight=weights)


def loss_of(model, X, y, weights=None, delta=None):
    shape = {"gamma": 2, "tweedie": 1.5}.get(model.objective, delta or model.delta)
    return mean_loss(model.objective, shape, y, model.predict(X), weights)


@pytest.mark.parametrize(
    ("objective", "shape"),
    [
        ("huber", {"delta": 2}),
        ("gamma", {}),
        *(("tweedie", {"power": power}) for power in (1.01, 1.5, 1.99)),
    ],
)
def test_derivatives_are_those_of_the_loss(objective, shape):
    y = make_rows(objective, 20)[1] / 300
    scores, step = np.random.default_rng(1).normal(size=(1, 20)), 1e-3
    loss, is_huber = Settings(objective, **shape).loss, objective == "huber"

    def losses(scores):
        means = scores[0] if is_huber else np.exp(scores[0])
        rows = zip(y[:, None], means[:, None], strict=True)
        return np.array([mean_loss(objective, loss.shape, *row) for row in rows])

    below, at, above = (losses(scores + each) for each in (-step, 0, step))
    assert_allclose(loss_changes(loss, y, scores, scores + step), above - at, atol=1e-9)
    ((gradients, hessians),) = map(np.transpose, ScoredRows(loss, y, None, scores, 1).derivatives())
    half = 1 if is_huber else 0.5  # a deviance is twice the loss that is differentiated
    assert_allclose(gradients, half * (above - below) / (2 * step), rtol=1e-4, atol=1e-5)
    curvature = half * (above - 2 * at + below) / step**2
    if not is_huber and loss.shape > 1.5:  # it is drawn towards its expectation
        expected = np.exp((2 - loss.shape) * scores[0])
        curvature = expected + (curvature - expected) * 0.5 / (loss.shape - 1)
    assert_allclose(hessians, gradients / (scores[0] - y) if is_huber else curvature, rtol=1e-4)


@each_objective
def test_history_one_row_files_and_xgboost_agree(objective, tmp_path):
    (X, y), weights = make_rows(objective, 2000), np.arange(2000) % 3
    held = make_rows(objective, 300, seed=1)
    model = ogive.Booster(objective, **QUICK).fit(X, y, weights, validation=held)
    assert model.history["train"][-1] == pytest.approx(loss_of(model, X, y, weights), rel=1e-9)
    assert model.history["validation"][-1] == pytest.approx(loss_of(model, *held), rel=1e-9)
    expected = loss_of(model, *held)
    assert model.update(*held).history["batch"][-1] == pytest.approx(expected, rel=1e-9)
    predicted = ogive.from_bytes(model.to_bytes()).predict(X)
    assert_array_equal([model.predict_one(row) for row in X[:30]], predicted[:30])
    for name in ("model.json", "model.ubj"):
        model.export_xgboost(tmp_path / name)
        served = xgboost.Booster({"nthread": 1}, model_file=tmp_path / name).inplace_predict(X)
        assert_allclose(served, predicted, rtol=2e-5)


@each_objective
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_units_of_the_labels_do_not_matter(objective, unit):
    (X, y), later = make_rows(objective, 1000), make_rows(objective, 1000, seed=1)
    plain, scaled = (ogive.Booster(objective, **QUICK).fit(X, y * each) for each in (1, unit))
    assert_allclose(scaled.predict(X) / unit, plain.predict(X), rtol=1e-3)
    plain.update(*later), scaled.update(later[0], later[1] * unit)
    assert np.corrcoef(scaled.predict(X), plain.predict(X))[0, 1] > 0.9  # other rows are made up
    assert scaled.predict(X).mean() / unit == pytest.approx(plain.predict(X).mean(), rel=0.05)


@each_objective
def test_same_bytes_in_any_order_on_any_threads_and_tier(objective, tier):
    X, y = make_rows(objective, 66_000)  # more than one part of the labels
    X = X[:, :2]
    rows = X, y, np.random.default_rng(0).exponential(size=len(y))
    bins = ogive.Sketch().update(X).bins()
    first, second = (ogive.Booster(objective, n_trees=2, bins=bins, n_threads=n) for n in (3, 1))
    parts = slice(999, None), slice(998, None, -1)
    first.fit_stream(lambda: (tuple(each[part] for each in rows) for part in parts))
    first = ogive.from_bytes(first.to_bytes()).update(*(each[8999::-1] for each in rows))
    simd.use_tier("portable")
    assert first.to_bytes() == second.fit(*rows).update(*(each[:9000] for each in rows)).to_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "huber", "delta": 5},
        *({"objective": o} for o in ("huber", "gamma", "tweedie")),
    ],
    ids=str,
)
@pytest.mark.parametrize(("shift", "replay"), [(0, None), (1.5, None), (1.5, 2000)])
def test_updates_keep_up_with_retraining(settings, shift, replay):
    objective = settings["objective"]
    batches = [make_rows(objective, 1000, seed, shift * (seed > 0)) for seed in range(9)]
    model = ogive.Booster(**settings, **QUICK, replay=replay).fit(*batches[0])
    assert model._model.remembered(None).weight == pytest.approx(1000, rel=1e-4)
    held = *make_rows(objective, 10_000, 99, shift), None, model.delta
    frozen = loss_of(model, *held)
    for batch in batches[1:]:
        model.update(*batch)
    everything = map(np.concatenate, zip(*batches, strict=True))
    retrained = ogive.Booster(**settings, **QUICK).fit(*everything)
    assert frozen - loss_of(model, *held) > 0.6 * (frozen - loss_of(retrained, *held)) > 0


@each_objective
def test_small_batches_follow_a_change(objective):
    model = ogive.Booster(objective, **QUICK).fit(*make_rows(objective, 1000))
    X, y = make_rows(objective, 3000, seed=1)
    before = model.predict(X).mean()
    for rows in np.split(np.arange(1000), 100):
        model.update(X[rows], 2 * y[rows])
    assert 1.4 < model.predict(X).mean() / before < 2


def test_huber_resists_wild_labels_and_reaches_far_true_ones():
    (X, y), held = make_rows("huber", 3000), make_rows("huber", 3000, seed=1)
    wild = np.where(np.arange(3000) % 50, y, 1e30)
    clean, soiled = (ogive.Booster("huber").fit(X, each).update(X, each) for each in (y, wild))
    assert clean.delta == pytest.approx(np.median(np.abs(y - np.median(y))), rel=0.01)
    assert loss_of(soiled, *held, delta=clean.delta) < 1.15 * loss_of(clean, *held)
    far = ogive.Booster("huber").fit(X, y + (X[:, 3] > 0.9) * 100 * clean.delta)
    assert far.predict([[0.5, 0, 0, 0.99]]) == pytest.approx(100 * clean.delta, rel=0.05)


def test_huber_takes_its_delta_from_the_first_labels_that_differ():
    X, y = make_rows("huber", 1000)
    model = ogive.from_bytes(ogive.Booster("huber", **QUICK).update(X[:1], y[:1]).to_bytes())
    assert model.delta is None
    assert model.update(X, y).delta == pytest.approx(np.median(np.abs(y - y[0])), rel=0.01)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.8
    assert ogive.Booster("huber", n_trees=1).fit(X, 7 * (X[:, 0] > 0.9)).delta == 7


@pytest.mark.parametrize("delta", [None, 1e-3])
def test_huber_outgrows_a_few_first_labels_that_lie_close(delta):
    X, y = make_rows("huber", 1000)
    model = ogive.Booster("huber", delta=delta, **QUICK).update(X[:2], [300, 300.001])
    assert np.corrcoef(model.update(X, y).predict(X), y)[0, 1] > 0.8
    settled = model.delta
    assert model.update(*make_rows("huber", 2000, seed=1, shift=1)).delta == settled


@pytest.mark.parametrize(("share", "noise"), [(0.1, 1), (0.3, 1e-6)])
def test_huber_reaches_a_group_that_is_far_beyond_the_noise(share, noise):
    random = np.random.default_rng(0)
    X = random.random((2000, 2))
    model = ogive.Booster("huber").fit(X, 1000 * (X[:, 0] < share) + random.normal(0, noise, 2000))
    assert_allclose(model.predict([[0.05, 0.5], [0.5, 0.5]]), [1000, 0], atol=10)


@pytest.mark.parametrize("objective", ["gamma", "tweedie"])
def test_heavy_tails_pass_and_a_wild_claim_is_refused(objective):
    model = ogive.Booster(objective, n_trees=2)
    for seed in range(40):
        X, y = make_rows(objective, 300, seed, tail=2.5)
        model.update(X, y)
    before, y[7] = model.to_bytes(), 1e13
    with pytest.raises(ValueError, match=r"row 7: the label 1e.13 is far outside"):
        model.update(X, y)
    assert model.to_bytes() == before


def test_the_guard_names_a_row_that_alone_does_the_harm():
    (X, y), held = make_rows("gamma", 1200, tail=0.05), make_rows("gamma", 1000, 1, tail=0.05)
    model = ogive.Booster("gamma", **QUICK).fit(X[200:], y[200:])
    X, y = X[:200], y[:200]
    assert "row" not in model.update(X, 2 * y, validation=held).refusal.replace("rows", "")
    y[row := X[:, 0].argmin()] = 5000
    assert (
        f"row {row} of the batch, with the label 5000"
        in model.update(X, y, validation=held).refusal
    )


def test_rare_first_claims_pass_in_any_currency():
    X, y = make_rows("gamma", 1000)
    y[5:] = 0
    assert ogive.Booster("tweedie", n_trees=2).update(X, 1e9 * y).n_rounds == 2


def test_gamma_ignores_the_label_of_a_row_without_weight():
    X, y = make_rows("tweedie", 500)
    model = ogive.Booster("gamma", n_trees=3).fit(X, y, y > 0)
    alone = ogive.Booster("gamma", n_trees=3, bins=model.bins).fit(X[y > 0], y[y > 0])
    assert_allclose(model.predict(X), alone.predict(X))


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"objective": "gamma"}, [1, 0], "above 0 for gamma, but row 1 has 0; 'tweedie' takes"),
        ({"objective": "tweedie"}, [1, -1], "at least 0 for tweedie, but row 1 has -1"),
        ({"objective": "tweedie"}, [0, 0], "needs a label above 0"),
        ({"objective": "tweedie", "power": 2}, [0, 1], "power must be between 1 and 2, not 2"),
        ({"objective": "gamma", "power": 1.5}, [1, 1], "power needs the objective 'tweedie'"),
        ({"objective": "huber", "delta": 0}, [0, 1], "delta must be finite and above 0"),
        ({"objective": "huber"}, [0, 1e300], "within ±1e38, but row 1"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "update"])
def test_mistakes_are_named(settings, y, message, method):
    with pytest.raises(ValueError, match=message):
        getattr(ogive.Booster(**settings), method)([0, 1], y)
