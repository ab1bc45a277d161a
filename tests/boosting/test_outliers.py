"""Labels, weights and classes that are far outside all others."""

import numpy as np
import pytest
from freeze import DATA

import ogive
from ogive.sklearn import BoostedRegressor

SMALL = {"n_trees": 2, "max_depth": 2}


def counts(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, random.poisson(np.exp(X[:, 0] / 2)).astype(float)


@pytest.mark.parametrize("objective", ["squared_error", "poisson"])
@pytest.mark.parametrize("start", ["nothing", "fit", "serving copy"])
@pytest.mark.parametrize("wild", [[1e9], [99_999], [1e9, 2e9, 1e20]])
def test_a_wild_label_is_refused_with_its_row_unless_forced(objective, start, wild):
    model = ogive.Booster(objective, **SMALL)
    if start != "nothing":
        model.fit(*counts(2000, 0))
    model = ogive.from_bytes((model.for_serving() if "copy" in start else model).to_bytes())
    (X, y), before = counts(500, 1), model.to_bytes()
    y[17 : 17 + len(wild)] = wild
    with pytest.raises(ValueError, match=r"row 17: the label .* force=True"):
        model.update(X, y)
    assert model.to_bytes() == before
    assert model.update(X, y, force=True).to_bytes() != before


def test_one_wild_row_alone_a_negative_one_and_other_units_are_refused():
    model, (X, y) = ogive.Booster(**SMALL).fit(*counts(2000, 0)), counts(500, 1)
    for batch in ((X[:1], [1e9]), (X[:2], [1, -1e9]), (X, (y + 1) * 1e5)):
        with pytest.raises(ValueError, match="far outside"):
            model.update(*batch)


def test_a_model_of_an_earlier_release_refuses_one_too():
    model = ogive.load(DATA / "format-2" / "regressor.ogive")
    X = np.zeros((2, len(model.bins.edges)))
    with pytest.raises(ValueError, match="row 1"):
        model.update(X, [0, 1e9])


def test_a_wild_label_does_no_harm_without_weight_or_to_a_median():
    (X, y), weights = counts(500, 1), np.ones(500)
    y[3], weights[3] = 1e9, 0
    for objective, given in (("squared_error", weights), ("absolute_error", None)):
        model = ogive.Booster(objective, **SMALL).fit(*counts(2000, 0))
        assert model.update(X, y, given).predict(X).max() < 5


TAILS = {
    "log-normal": lambda random, size: random.lognormal(0, 2.5, size),
    "Pareto": lambda random, size: random.pareto(1.1, size),
    "Cauchy": lambda random, size: random.standard_cauchy(size),
    "rare claims": lambda random, size: (
        (random.random(size) < 0.003) * random.lognormal(8, 2, size)
    ),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("size", [1, 30, 1000])
def test_heavy_tails_pass(tail, size):
    for seed in range(3):
        random, model = np.random.default_rng(seed), ogive.Booster(n_trees=1, max_depth=1)
        for _ in range(25):
            model.update(random.normal(size=size), TAILS[tail](random, size))
        assert len(model.history["batch"]) == 25


def test_a_weight_that_would_wipe_out_the_model_is_refused():
    model, (X, y) = BoostedRegressor(**SMALL).fit(*counts(2000, 0)), counts(500, 1)
    weights = np.where(np.arange(500) == 9, 1e9, 1)
    with pytest.raises(ValueError, match="row 9: the weight 1e"):
        model.partial_fit(X, y, weights)
    assert model.partial_fit(X, y, weights, force=True).booster_._model.memory.seen > 1e9


@pytest.mark.parametrize("train", ["fit", "update", "later update"])
@pytest.mark.parametrize("stray", [99, 999])
def test_a_stray_class_is_refused_unless_the_classes_are_given(train, stray):
    X, y = np.arange(300.0), np.arange(300) % 3

    def trained(**settings):
        model = ogive.Booster("softmax", n_trees=1, max_depth=1, **settings)
        if train == "later update":
            model.update(X, y)
        return getattr(model, train.split()[-1])(X, np.append(y[1:], stray))

    with pytest.raises(ValueError, match=f"class {stray}, .* n_classes"):
        trained()
    assert trained(n_classes=stray + 1).n_classes == stray + 1


@pytest.mark.parametrize(
    ("earlier", "labels"),
    [
        (np.zeros(200), [0, 0, 1e9]),
        (None, [1, 2, 1e9, 3, 5, 4]),
        (None, np.where(np.arange(500) % 50 == 2, 999_999_999, np.arange(500))),
        (np.linspace(-65, 398, 4000), [*range(2), 9999, *range(97)]),
    ],
)
def test_wild_labels_with_little_to_go_by(earlier, labels):
    model = ogive.Booster(**SMALL)
    if earlier is not None:
        model.fit(earlier, earlier)
    with pytest.raises(ValueError, match="row 2: the label"):
        model.update(np.arange(len(labels)), labels)


@pytest.mark.parametrize(("small", "large"), [(0, 1e8), (1e-15, 10)])
def test_a_first_batch_of_mostly_zeros_passes(small, large):
    random = np.random.default_rng(0)
    y = np.where(random.random(500) < 0.7, small, large) * random.uniform(1, 9, 500)
    assert ogive.Booster(**SMALL).update(y, y).n_rounds == 2


def test_a_wild_weight_among_light_ones_is_refused():
    model = ogive.Booster(**SMALL).fit(*counts(5000, 0), np.full(5000, 2e-4))
    with pytest.raises(ValueError, match="row 9: the weight"):
        model.update(*counts(500, 1), np.where(np.arange(500) == 9, 2e5, 2e-4))
