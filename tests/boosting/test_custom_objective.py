"""A function as the objective, against the built-in losses that it imitates."""

import copy
import pickle

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

import ogive
from ogive._boosting.data.scoring import loss_changes
from ogive._boosting.settings import Settings
from ogive.sklearn import BoostedRegressor

QUICK = {"n_trees": 20, "learning_rate": 0.3, "max_depth": 3}


def squared_error(scores, y):
    scores -= y  # its arguments are its own
    return scores, np.ones(len(y), int)


def logistic(scores, y):
    assert np.isin(y, [0, 1]).all()  # it is never given a made-up label
    return expit(scores) - y, expit(scores) * expit(-scores)


def gamma(scores, y):
    return 1 - y * np.exp(-scores), (1 + y * np.exp(-scores)) / 2


def poisson(scores, y):
    return np.exp(scores) - y, np.exp(scores)


each_function = pytest.mark.parametrize("function", [squared_error, logistic, gamma])


def make_rows(function=squared_error, n_rows=1000, seed=0, shift=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    y = X[:, 0] + np.sign(X[:, 1]) + shift * X[:, 2] + random.normal(size=n_rows) / 2
    return X, {logistic: 1.0 * (y > 1), gamma: 1e6 * np.exp(y / 2)}.get(function, 1e6 + y)


@each_function
def test_it_trains_as_the_built_in_loss_does(function, tmp_path):
    (X, y), weights = make_rows(function), 1 + np.arange(1000) % 3
    settings = {"n_trees": 10, "max_depth": 3, "l2": 0, "min_child_weight": 0}
    own = ogive.Booster(function, **settings).fit(X, y, weights)
    built_in = ogive.Booster(function.__name__, **settings).fit(X, y, weights)
    assert_allclose(own.predict(X), built_in.predict(X, raw=True), rtol=0, atol=1e-4)
    squares = function(own.predict(X), y)[0] ** 2
    assert own.history["train"][-1] == pytest.approx(np.average(squares, weights=weights))
    own.export_xgboost(tmp_path / "model.json")
    served = xgboost.Booster({"nthread": 1}, model_file=tmp_path / "model.json")
    assert_allclose(served.inplace_predict(X), own.predict(X), rtol=1e-5, atol=1e-5)

    scores = own.predict(X, n_rounds=1)[None], own.predict(X)[None]
    found, true = (loss_changes(each._settings.loss, y, *scores) for each in (own, built_in))
    assert_allclose(found * (1 if function is logistic else 2), true, atol=1e-3)


@each_function
@pytest.mark.parametrize(("size", "replay"), [(1000, None), (1000, 500), (20, None)])
def test_it_updates_as_well_as_the_built_in_loss(function, size, replay):
    X, y = make_rows(function, 5000, 99, shift=1)
    loss, gains = Settings(function.__name__).loss, []
    for objective in (function, function.__name__):
        model = ogive.Booster(objective, **QUICK, replay=replay).update(*make_rows(function))
        before = model.predict(X, raw=True)[None]
        for seed in range(1, 5 if size > 20 else 20):
            model.update(*make_rows(function, size, seed, shift=1))
        gains.append(-loss_changes(loss, y, before, model.predict(X, raw=True)[None]).mean())
    assert gains[0] > 0.85 * gains[1] > 0


@pytest.mark.parametrize(("function", "unit"), [(gamma, 1e20), (gamma, 1e-20), (poisson, 1e-20)])
def test_the_intercept_is_found_in_any_units(function, unit):
    X, y = make_rows(gamma, 100)
    model = ogive.Booster(function, n_trees=1, min_child_weight=0).fit(X, y * unit)
    assert model.predict(X[:1], n_rounds=0) == pytest.approx(np.log(y.mean() * unit))


def test_tiny_labels_far_from_zero_are_learned():
    X, y = make_rows()
    model, plain = (ogive.Booster(squared_error, **QUICK).fit(X, y * each) for each in (1e-30, 1))
    assert_allclose(model.predict(X) * 1e30, plain.predict(X), rtol=0, atol=0.01)


def test_a_step_is_limited_only_where_scores_are_logarithms():
    X = np.linspace(0, 1, 1000)
    y = 1000.0 * (X > 0.995)
    model = ogive.from_bytes(ogive.Booster(poisson).fit(X, y).to_bytes())
    assert np.exp(model.predict([1])) == pytest.approx(1000, rel=0.01)
    model.objective = poisson
    assert np.exp(model.update(X, y[::-1]).predict([0, 1])).max() < 1000
    assert ogive.Booster(squared_error).fit(X, y).predict([1]) == pytest.approx(1000, rel=0.01)


def test_a_stream_may_begin_with_one_class():
    X, y = make_rows(logistic)
    model = ogive.Booster(logistic, **QUICK).update(X, 0 * y)
    for seed in range(1, 5):
        model.update(*make_rows(logistic, seed=seed))
    assert np.mean((model.predict(X) > 0) == y) > 0.8


def test_a_function_need_not_be_defined_far_from_the_labels():
    def identity_link(scores, y):
        return np.log1p(scores) - np.log1p(y), 1 / (1 + scores)

    X = np.arange(100.0)
    model = ogive.Booster(identity_link).fit(X, 1 + X // 50)
    assert_allclose(model.predict([0, 99]), [1, 2], atol=0.01)


def test_a_wild_label_is_refused_unless_it_has_no_weight():
    X, y = make_rows(n_rows=200)
    wild, weights = np.append(1e300, y[1:]), np.arange(200) > 0
    model, clean = (ogive.Booster(squared_error, n_trees=3).fit(X, it, weights) for it in (wild, y))
    with pytest.raises(ValueError, match=r"row 0: the label 1e.09 is far outside"):
        model.update(X, np.minimum(wild, 1e9))
    assert model.to_bytes() == clean.to_bytes()


def test_a_loaded_model_predicts_and_asks_for_the_function():
    X, y = make_rows()
    model = ogive.Booster(squared_error, **QUICK).fit(X, y)
    loaded = ogive.from_bytes(model.to_bytes())
    assert loaded.objective == "custom"
    assert_array_equal(loaded.predict(X), model.predict(X))
    for train in (loaded.fit, loaded.update, lambda *rows: loaded.fit_stream([rows].copy)):
        with pytest.raises(ValueError, match=r"not saved.*model.objective = f"):
            train(X, y)
    loaded.objective = squared_error
    assert loaded.update(X, y).to_bytes() == model.update(X, y).to_bytes()
    with pytest.raises(AttributeError, match="'poisson' cannot change"):
        ogive.Booster("poisson").objective = squared_error


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copies_and_pickles_carry_the_function(duplicate):
    X, y = make_rows()
    estimator = BoostedRegressor(objective=squared_error, **QUICK).fit(X, y)
    twin, cloned = duplicate(estimator), clone(estimator).fit(X, y)
    assert twin.booster_.objective is twin.objective is squared_error
    results = {each.partial_fit(X, y).booster_.to_bytes() for each in (estimator, twin, cloned)}
    assert len(results) == 1
    with pytest.raises(ValueError, match="objective"):
        twin.set_params(objective="huber").partial_fit(X, y)


def test_a_stopped_run_goes_on_only_with_the_same_function(tmp_path):
    batches, path = [make_rows(), make_rows(seed=1)].copy, tmp_path / "run.ogive"

    def stop(progress):
        if progress.round == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ogive.Booster(squared_error, **QUICK).fit_stream(batches, checkpoint=path, callback=stop)
    with pytest.raises(ValueError, match="another objective function"):
        ogive.Booster(gamma, **QUICK).fit_stream(batches, checkpoint=path)
    resumed = ogive.Booster(squared_error, **QUICK).fit_stream(batches, checkpoint=path)
    assert (
        resumed.to_bytes() == ogive.Booster(squared_error, **QUICK).fit_stream(batches).to_bytes()
    )


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda g, h: 1 / 0, ZeroDivisionError, "came from the objective function"),
        (lambda g, h: g, TypeError, r"must return \(gradients, hessians\), not ndarray"),
        (lambda g, h: (g, None), TypeError, "hessians must be numbers"),
        (lambda g, h: (g[:, None], h), ValueError, r"gradients must have the shape .*, 1\)"),
        (lambda g, h: (g, h[1:]), ValueError, "hessians must have the shape"),
        (lambda g, h: (g * np.nan, h), ValueError, "gave the gradient nan for the score"),
        (lambda g, h: (g, -h), ValueError, "gave the hessian -1 .* at least 0"),
    ],
)
def test_a_fault_at_any_call_is_named_and_changes_nothing(fault, error, message):
    X, y = make_rows(n_rows=200)
    model = ogive.Booster(squared_error, n_trees=10).fit(X, y)
    before = model.to_bytes()
    for train, n_sound in [
        (model.fit, 0),
        (model.fit, 28),
        *((model.update, n) for n in (0, 2, 15)),
    ]:
        calls = iter(range(n_sound))
        model.objective = lambda *rows, calls=calls: (
            fault(*squared_error(*rows)) if next(calls, None) is None else squared_error(*rows)
        )
        with pytest.raises(error, match=message):
            train(X, y)
        assert model.to_bytes() == before


@pytest.mark.parametrize("objective", [gamma, "gamma", "tweedie", "huber"])
def test_metrics_and_the_guard_work_with_it(objective):
    (X, y), held = make_rows(gamma), make_rows(gamma, seed=1)
    model = ogive.Booster(objective, **QUICK, metrics=["mae"])
    model.fit(X, y, validation=held, patience=3)
    X, y = make_rows(gamma, seed=2)
    model.update(X, y, validation=held).update(X, y[::-1], validation=held)
    assert model.history["accepted"].tolist() == [True, False]


def test_what_a_function_cannot_do_is_refused_by_name():
    X, y = make_rows()
    with pytest.raises(ValueError, match="patience needs a metric"):
        ogive.Booster(squared_error).fit(X, y, validation=(X, y), patience=3)
    with pytest.raises(ValueError, match="gradients must reach 1e-38"):
        ogive.Booster(squared_error).fit(X, y * 1e-100)
    with pytest.raises(ValueError, match="gradients sum to 0 at no score"):
        ogive.Booster(lambda scores, y: (y - scores, y)).fit(X, y)
