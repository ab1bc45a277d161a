"""Settings take effect or are refused, and those that would stop all learning are named."""

import inspect
import warnings

import numpy as np
import pytest

import ogive

CHANGES = {
    "n_trees": 2,
    "learning_rate": 0.02,
    "max_depth": 2,
    "max_bins": 7,
    "l1": 3,
    "l2": 50,
    "min_child_weight": 40,
    "min_child_rows": 40,
    "max_leaves": 5,
    "subsample": 0.5,
    "column_sample": 0.5,
    "random_cuts": 0.5,
    "smoothing": 20,
}


@pytest.mark.parametrize(("name", "value"), CHANGES.items())
def test_an_assigned_setting_takes_effect(problem, name, value):
    model, expected = ogive.Booster(n_trees=3), ogive.Booster(**{"n_trees": 3, name: value})
    setattr(model, name, value)
    with pytest.raises(ValueError, match=name):
        setattr(model, name, -1)
    assert getattr(model, name) == value
    assert model.fit(*problem()).to_bytes() == expected.fit(*problem()).to_bytes()


def test_a_new_rate_scales_only_the_trees_to_come(problem):
    X, y, _ = problem()
    fast, slow = (ogive.Booster(n_trees=3).fit(X, y) for _ in range(2))
    before, slow.learning_rate = fast.predict(X), 0.02
    np.testing.assert_array_equal(slow.predict(X), before)
    fast.n_trees = slow.n_trees = 1
    steps = [model.fit(X, y, warm_start=True).predict(X) - before for model in (fast, slow)]
    np.testing.assert_allclose(steps[1], steps[0] / 5, atol=1e-12)


@pytest.mark.parametrize("name", ["objective", "n_classes", "bins"])
def test_what_defines_the_model_cannot_be_assigned(name):
    with pytest.raises(AttributeError, match=name):
        setattr(ogive.Booster(), name, None)


def test_max_bins_cannot_change_given_bins():
    with pytest.warns(UserWarning, match="no effect"):
        ogive.Booster(bins=ogive.Bins([1])).max_bins = 7


def test_the_constructor_shows_and_checks_its_parameters():
    assert CHANGES.keys() < inspect.signature(ogive.Booster).parameters.keys()
    with pytest.raises(TypeError, match="unexpected keyword argument 'eta'"):
        ogive.Booster(eta=0.3)


@pytest.mark.parametrize("total", [1, 10])
def test_light_weights_need_no_warning(problem, objective, total):
    X, y, weights = problem(objective, 400)
    light, usual = (ogive.Booster(objective, n_trees=1) for _ in range(2))
    for _ in range(2):
        with warnings.catch_warnings(action="error"):
            light.fit(X, y, weights * total / weights.sum(), warm_start=True)
        usual.fit(X, y, weights / weights[weights > 0].mean(), warm_start=True)
        np.testing.assert_allclose(light.predict(X), usual.predict(X), atol=1e-6)
    assert light.predict(X).std(axis=0).all()


@pytest.mark.parametrize("name", ["min_child_weight", "l1"])
def test_a_penalty_that_forbids_every_split_warns(problem, name):
    X, y, _ = problem()
    with pytest.warns(UserWarning, match=f"{name}=5000, so the model will be constant"):
        ogive.Booster(n_trees=1, **{name: 5000}).fit(X, y)
    with warnings.catch_warnings(action="error"):  # constant labels are no mistake
        ogive.Booster(n_trees=1, **{name: 5000}).fit(X, np.ones(len(X)))
