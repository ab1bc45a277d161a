"""Which categories a model keeps, and what it learns of many, or of few rows with much weight."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive import Booster
from ogive.sklearn import BoostedRegressor


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def make_levels(n_levels, n_each, noise):
    """The table, the labels, and the labels without noise."""
    random = np.random.default_rng(0)
    codes = random.permutation(np.arange(n_levels).repeat(n_each))
    truth = random.normal(size=n_levels)[codes]
    X = pd.DataFrame({"shop": np.char.add("s", codes.astype(str))})
    return X, truth + noise * random.normal(size=len(codes)), truth


def make_totals(n_regions, n_ages, interaction=0):
    random = np.random.default_rng(0)
    regions, ages = np.divmod(np.arange(n_regions * n_ages), n_ages)
    X = pd.DataFrame({"region": np.char.add("r", regions.astype(str)), "age": ages})
    y = 3 * random.normal(size=n_regions)[regions] + ages
    return X, y + interaction * random.normal(size=len(y))


def in_batches(size, *arrays):
    return lambda: (
        tuple(each[start : start + size] for each in arrays)
        for start in range(0, len(arrays[0]), size)
    )


@pytest.mark.parametrize(
    ("n_levels", "n_each", "noise"),
    [(300, 60, 1), (1000, 60, 1), (1000, 60, 0.1), (5000, 20, 0.3), (20_000, 8, 0.3)],
)
def test_each_of_many_categories_is_learned_as_well_as_its_rows_allow(n_levels, n_each, noise):
    X, y, truth = make_levels(n_levels, n_each, noise)
    model = Booster().fit(X, y)
    assert len(model.bins.categories[0]) == n_levels
    assert rmse(model.predict(X), truth) < 1.1 * noise / n_each**0.5


@pytest.mark.parametrize("objective", ["squared_error", "softmax"])
def test_a_stopped_run_remembers_what_a_column_has_explained(objective, tmp_path):
    X, y, _ = make_levels(300, 30, 1)
    y = np.digitize(y, [-1, 1]) if objective == "softmax" else y
    settings, batches = {"n_trees": 20, "learning_rate": 0.3}, in_batches(4000, X, y)

    def stop(progress):
        if progress.round == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Booster(objective, **settings).fit_stream(
            batches, checkpoint=tmp_path / "run", callback=stop
        )
    resumed = Booster(objective, **settings).fit_stream(batches, checkpoint=tmp_path / "run")
    assert_array_equal(resumed.predict(X), Booster(objective, **settings).fit(X, y).predict(X))


def test_one_telling_category_among_thousands_is_found():
    X, y, truth = make_levels(2000, 10, 1)
    y += 3 * (X.shop == "s7").to_numpy() - truth
    model = Booster(n_trees=1, learning_rate=1).fit(X, y)
    assert_allclose(model.predict(pd.DataFrame({"shop": ["s7", "s8"]})), [3, 0], atol=0.8)


def test_categories_stay_within_the_limit_on_bins(monkeypatch):
    monkeypatch.setattr("ogive._boosting.data.sketching.MAX_CELLS", 800)
    X, y, _ = make_levels(500, 8, 1)
    bins = Booster(n_trees=1).fit(X.assign(x=y), y).bins
    assert (len(bins.categories[0]), bins.max_bins) == (399, 400)
    assert len(bins.edges[1]) == 254
    assert len(Booster(n_trees=1, max_bins=50).fit(X, y).bins.categories[0]) == 49


@pytest.mark.parametrize("shape", [(30, 5), (30, 5, 1), (30, 1), (200, 1), (3, 1), (1000, 3, 1)])
def test_an_aggregated_table_is_learned(shape):
    X, y = make_totals(*shape)
    weights = np.full(len(y), 1000)
    predicted = Booster().fit(X, y, weights).predict(X)
    assert rmse(predicted, y) < 0.02
    streamed = Booster().fit_stream(in_batches(len(y) // 3, X, y, weights))
    assert_array_equal(streamed.predict(X), predicted)
    assert_array_equal(BoostedRegressor().fit(X, y, weights).predict(X), predicted)


def test_an_aggregated_table_of_several_blocks_is_learned():
    X, y = make_totals(200, 200, 1)
    weights, model = np.full(len(y), 1000), Booster(n_trees=3)
    streamed = model.fit_stream(in_batches(9000, X, y, weights)).predict(X)
    assert_array_equal(model.fit(X, y, weights).predict(X), streamed)
    # Only an aggregated table's categories are judged by their weight, and not by their few rows.
    X, y = make_totals(17_000, 2, 1)
    model = Booster(n_trees=5, learning_rate=0.5).fit(X, y, np.full(len(y), 1000))
    assert rmse(model.predict(X), y) < 0.2 * y.std()


def test_a_small_table_of_groups_needs_no_weights():
    X, y = make_totals(30, 5)
    assert rmse(Booster().fit(X, y).predict(X), y) < 0.1


def test_uneven_counts_teach_what_their_rows_do():
    X, y = make_totals(30, 5, 1)
    counts = np.random.default_rng(1).integers(1, 60, len(y))
    rows = np.arange(len(y)).repeat(counts)
    expanded = Booster().fit(X.iloc[rows], y[rows]).predict(X)
    assert rmse(Booster().fit(X, y, counts).predict(X), expanded) < 0.1


def test_counts_of_outcomes_are_learned():
    X, y = make_totals(30, 5)
    chances = 1 / (1 + np.exp(2 - y / 10))
    counts = np.round(1000 * np.append(1 - chances, chances))
    model = Booster("logistic").fit(pd.concat([X, X]), np.repeat([0, 1], len(y)), counts)
    assert rmse(model.predict(X), chances) < chances.std() / 20


def test_a_few_heavy_rows_that_agree_are_learned_in_any_table():
    (X, y), random = make_totals(300, 4), np.random.default_rng(1)
    X, held = (X.assign(u=random.random(len(y)), v=random.random(len(y))) for _ in range(2))
    assert rmse(Booster().fit(X, y, np.full(len(y), 1000)).predict(held), y) < 0.2


@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("spread", [0, 1])
def test_survey_weights_make_no_evidence_of_noisy_levels(spread, is_discrete):
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 3))
    X = X.round().clip(-1, 1) if is_discrete else X
    y = X[:, 0] + np.abs(X[:, 1]) * X[:, 2] + random.standard_t(5, len(X))
    weights = np.ceil(1000 * random.lognormal(0, spread, 15_000))
    noisy, losses = np.column_stack([X, random.integers(0, 4000, len(y))]), []
    for table, chosen in ((X, None), (noisy, [3])):
        model = Booster(n_trees=25, learning_rate=0.3, max_depth=5, categorical=chosen)
        model.fit(table[:15_000], y[:15_000], weights)
        losses.append(rmse(model.predict(table[15_000:]), y[15_000:]) ** 2)
    assert losses[1] < 1.01 * losses[0]


@pytest.mark.parametrize("n_each", [2, 3])
def test_a_tiny_clean_table_is_learned(n_each):
    tags, y = [*"abcde"] * n_each, [0, 4, 1, 3, 2] * n_each
    assert_allclose(Booster().fit(tags, y).predict(tags), y, atol=0.05)


WEIGHTS = {
    "none": lambda n: None,
    "one heavy": lambda n: np.append(1e9, np.ones(n - 1)),
    "all heavy": lambda n: np.full(n, 1000),
    "survey": lambda n: 1000 * np.random.default_rng(0).lognormal(size=n),
}


@pytest.mark.filterwarnings("ignore:.*(XGBoost|constant)")
@pytest.mark.parametrize("weigh", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("n_rows", [3, 20, 3000])
def test_no_saved_byte_holds_a_value_that_was_seen_once(n_rows, weigh, tmp_path):
    x = np.arange(n_rows) % 7
    X = pd.DataFrame({"mail": [f"user{row}@example.org" for row in range(n_rows)], "x": x})
    model = Booster(n_trees=3).fit(X, x, weigh(n_rows)).for_serving()
    assert model.bins.categories[0] == []
    assert b"example" not in model.to_bytes() + pickle.dumps(model)
    model.export_xgboost(path := tmp_path / "model.json")
    assert str([*b"example"])[1:-1] not in str(json.loads(path.read_text()))
    assert_array_equal(model.predict(X.assign(mail="new")), model.predict(X))


@pytest.mark.filterwarnings("ignore:.*constant")
@pytest.mark.parametrize(("n_rows", "name"), [(20, "one heavy"), (20, "none"), (300, "all heavy")])
def test_a_lone_column_of_identifiers_is_not_taken_for_groups(n_rows, name):
    tags = [f"user{row}" for row in range(n_rows)]
    model = Booster(n_trees=1).fit(tags, np.arange(n_rows), WEIGHTS[name](n_rows))
    assert model.bins.categories == [[]]


@pytest.mark.parametrize("columns", [["mail"], ["mail", "x"]])
@pytest.mark.parametrize("weigh", WEIGHTS.values(), ids=WEIGHTS)
def test_a_common_value_brings_no_identifiers_with_it(weigh, columns):
    X = pd.DataFrame({"mail": [f"user{row}" for row in range(100)] + ["none"] * 2000})
    X["x"] = np.arange(len(X)) % 3
    model = Booster(n_trees=1).fit(X[columns], X.mail == "none", weigh(len(X)))
    assert model.bins.categories[0] == ["none"]


def test_rows_are_counted_through_batches_with_and_without_weights():
    def batch(tags, weights=None):
        return pd.DataFrame({"tag": tags}), np.arange(len(tags)), weights

    others = [f"user{row}" for row in range(300)]
    batches = [
        batch(["seven"] * 4 + ["six"] * 6 + ["heavy pair"] + others),
        batch(["heavy pair", "heavy one", "heavy one", "six"], [6, 500, 0, 0]),
        batch(["seven"] * 3),
    ]
    model = Booster(n_trees=1).fit_stream(batches.copy)
    assert model.bins.categories == [["heavy pair", "seven"]]


def test_given_bins_and_a_sketchs_bins_keep_every_category():
    X = pd.DataFrame({"tag": [*"abcdef"], "x": range(6)})
    bins = ogive.Sketch().update(X).bins()
    assert Booster(n_trees=1, bins=bins).fit(X, X.x).bins.categories[0] == [*"abcdef"]
