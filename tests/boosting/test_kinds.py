"""Categories and times as the booster's input."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ogive
from ogive import Booster, Sketch
from ogive.sklearn import BoostedRegressor, QuantileBinner

EFFECTS = dict(zip("mcxaqkzb", [3.0, -2, 5, 0, 1, -4, 2, 7], strict=True))


def make_rows(tags, n_rows=2000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"tag": random.choice([*tags], n_rows), "x": random.random(n_rows)})
    days = 25 * random.integers(0, 40, n_rows)  # few enough for each to have a bin
    X["at"] = pd.to_datetime(days, unit="D", utc=True)
    return X, (X["tag"].map(EFFECTS) + (X["at"].dt.year > 1970)).to_numpy(float)


def error_of(model, X, y):
    return np.abs(model.predict(X) - y).max()


def learn(model, method, X, y):
    return model.update(X, y) if method == "update" else model.fit(X, y, warm_start=True)


def test_the_trees_are_those_of_the_codes_in_any_library(tmp_path):
    X, y = make_rows(EFFECTS)
    numbers = X.assign(
        tag=X["tag"].map(sorted(EFFECTS).index), at=X["at"].map(pd.Timestamp.timestamp)
    )
    model = Booster(n_trees=20).fit(X, y, validation=(X[:50], y[:50]))
    expected = Booster(n_trees=20, categorical=["tag"]).fit(numbers, y).predict(numbers)
    reordered = X.assign(
        tag=pd.Categorical(X["tag"], [*EFFECTS]), at=X["at"].dt.tz_convert("Asia/Tokyo")
    )
    for frame in (X, reordered, pl.from_pandas(X), pa.table(reordered), X.to_numpy()):
        np.testing.assert_array_equal(ogive.from_bytes(model.to_bytes()).predict(frame), expected)
    assert model.history["validation"][-1] == pytest.approx(np.mean((expected - y)[:50] ** 2))

    def batches():
        return ((X[start : start + 500], y[start : start + 500]) for start in range(0, 2000, 500))

    streamed = Booster(n_trees=20).fit_stream(batches, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(streamed.predict(X), expected)
    X.loc[7, "tag"] = "other"
    with pytest.raises(ValueError, match="other data"):
        Booster(n_trees=20).fit_stream(batches, checkpoint=tmp_path / "run")


def test_numbers_named_as_categories():
    X = np.array([[10], [20], [30], [30], [30]] * 20)
    model = Booster(categorical=[0]).fit(X, X[:, 0])
    assert ogive.from_bytes(model.to_bytes()).bins.categories == [[10, 20, 30]]
    assert (
        model.predict([[11]])
        == model.predict([[29]])
        == model.predict([[30]])
        != model.predict([[10]])
    )
    with pytest.raises(ValueError, match="column 0, which the bins cut as numbers"):
        Booster(categorical=[0], bins=ogive.Bins([15])).fit(X, X[:, 0])


@pytest.mark.parametrize("base", ["update", "fit", "serving"])
@pytest.mark.parametrize("method", ["update", "warm start"])
def test_categories_that_come_late_are_learned(base, method):
    model = Booster(learning_rate=0.3, n_trees=40, max_depth=4)
    model = getattr(model, "fit" if base == "serving" else base)(*make_rows("mxq"))
    model = model.for_serving() if base == "serving" else model
    model.n_trees = 10  # for each warm start
    for seed in range(1, 9):
        learn(model, method, *make_rows(EFFECTS, 4000, seed))
        model = ogive.from_bytes(model.to_bytes())
    assert model.bins.categories[0] == [*"mqxabckz"]
    assert error_of(model, *make_rows(EFFECTS, seed=99)) < 0.5


def test_a_newcomer_changes_no_prediction_until_it_is_learned():
    X, y = make_rows(EFFECTS, 40)
    model = Booster(n_trees=10, replay=16_384).update(*make_rows("mxq", 20_000))
    before = model.predict(X)
    model.update(X, y)  # so few rows wait
    assert len(model.bins.categories[0]) == 8
    np.testing.assert_array_equal(model.predict(X), before)


def test_categories_that_have_faded_give_up_their_codes():
    model = Booster(learning_rate=0.3, n_trees=30, max_bins=5, half_life=2000)
    for seed in range(12):
        X, _ = make_rows("mcxa" if seed < 2 else "mqkz", seed=seed)
        model.update(X[["tag"]], X["tag"].map(EFFECTS))
    assert sorted(model.bins.categories[0]) == [*"kmqz"]
    assert error_of(model, X, X["tag"].map(EFFECTS)) < 0.5


@pytest.mark.parametrize("method", ["update", "warm start"])
def test_a_column_that_was_empty_takes_a_kind_and_no_other_changes(method):
    X, y = make_rows(EFFECTS)
    model = learn(Booster(n_trees=30, learning_rate=0.3), method, X.assign(tag=np.nan), y)
    first = error_of(model, X, y)
    for _ in range(6):
        learn(model, method, X, y)
    assert model.bins.kinds[0] == "category" and error_of(model, X, y) < first / 3
    learn(model, method, X.assign(tag=np.nan, at=None), y)
    before = model.to_bytes()
    for call in (partial(learn, model, method), lambda X, y: model.predict(X)):
        with pytest.raises(TypeError, match="column 'tag' held text, but now holds numbers"):
            call(X.assign(tag=1), y)
        with pytest.raises(TypeError, match="column 'x' held numbers, but now holds text"):
            call(X.assign(x="a"), y)
    assert model.to_bytes() == before


def test_given_bins_keep_their_categories():
    X, y = make_rows(EFFECTS)
    bins = Sketch().update(X[X["tag"] < "n"]).bins()
    model = Booster(bins=bins, n_trees=5).update(X, y).update(X, y).fit(X, y, warm_start=True)
    assert model.bins == bins


def test_an_export_says_what_xgboost_needs(tmp_path):
    import xgboost

    (X, y), path = make_rows(EFFECTS), tmp_path / "model.json"
    model = Booster(n_trees=5).fit(X[["at"]], y)
    with pytest.warns(UserWarning, match="column 'at' as microseconds"):
        model.export_xgboost(path)
    micro = pd.DataFrame({"at": X["at"].map(pd.Timestamp.timestamp) * 1e6})
    served = xgboost.Booster(model_file=path).inplace_predict(micro)
    np.testing.assert_allclose(served, model.predict(X), atol=1e-5)


def test_the_estimators_take_frames_and_arrays_of_objects():
    X, y = make_rows(EFFECTS)
    X["x"] = (X["x"] * 3).astype(int)
    for table, name in ((X, "x"), (X.to_numpy(), 1)):
        assert BoostedRegressor(categorical=[name]).fit(table, y).score(table, y) > 0.999
        binner = QuantileBinner(2000, categorical=[name]).fit(table)
        assert binner.bins_.kinds == ["category", "category", "datetime"]
        values = binner.inverse_transform(binner.transform(table))
        assert values[:, :2].tolist() == X[["tag", "x"]].to_numpy().tolist()
        np.testing.assert_array_equal(values[:, 2].astype("M8[us]"), X["at"].dt.tz_convert(None))
    assert QuantileBinner().fit([["a", 5], ["1", 6]]).transform([["1", 6]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(("n_rows", "weight"), [(30, 1), (2000, 1e-9)])
def test_one_light_burst_takes_no_code_from_a_common_category(n_rows, weight):
    X, y = make_rows("mcxa", 5000)
    model = Booster(learning_rate=0.5, n_trees=20, max_bins=5).update(X[["tag"]], y)
    before = model.predict(X)
    model.update(X[["tag"]][:n_rows].assign(tag="z"), np.full(n_rows, 2), np.full(n_rows, weight))
    assert model.bins.categories == [[*"acmx"]]
    np.testing.assert_allclose(model.predict(X), before, atol=0.1)


def test_missing_cells_do_not_make_a_category_look_rare():
    X = pd.DataFrame({"tag": [*"abcd"] * 100 + [None] * 9600})
    model = Booster(n_trees=2, max_bins=5).update(X, X["tag"] == "a")
    X["tag"] = [*"abc"] * 100 + ["z"] * 60 + [None] * 9640
    assert model.update(X, X["tag"] == "a").bins.categories == [[*"abcd"]]


def test_a_batch_that_takes_a_code_away_is_first_measured_with_it():
    X = pd.DataFrame({"tag": ["b"] * 100 + [*"cxa"] * 600})
    model = Booster(learning_rate=0.5, n_trees=20, max_bins=5).update(X, X["tag"].map(EFFECTS))
    X["tag"] = ["b"] * 100 + [*"czz"] * 600
    y = X["tag"].map(EFFECTS)
    expected = np.mean((model.predict(X) - y) ** 2)
    assert model.update(X, y).bins.categories == [[*"acxz"]]
    assert model.history["batch"][-1] == pytest.approx(expected, rel=1e-12)


def test_a_column_with_no_edges_keeps_its_kind_through_a_blank_batch():
    X, y = make_rows("mc")
    X["at"] = X.assign(at=X["at"].max())["at"].where(X["tag"] == "m")
    model = Booster(n_trees=3).update(X[["at", "x"]], y).for_serving()
    assert not len(model.bins.edges[0])  # the trees ask only whether it is missing
    model.fit(X[["at", "x"]].assign(at=np.nan), y, warm_start=True)
    assert model.bins.kinds == ["datetime", "number"]


@pytest.mark.parametrize("replay", [None, 300])
def test_same_bytes_through_renumbering_and_restarts(replay):
    def run(n_threads, restart):
        model = Booster(n_trees=4, max_bins=5, replay=replay, half_life=300, n_threads=n_threads)
        for seed, tags in enumerate(["mc", "mcx", "mcxa", "qk", "qkz", "qkz", "qkzb", "qkzb"]):
            X, y = make_rows(tags, 3 if seed % 3 == 1 else 900, seed)
            if seed == 3:
                model.fit(X, y, warm_start=True).fit_stream([(X, y)].copy, warm_start=True)
            model.update(X, y)
            model = ogive.from_bytes(model.to_bytes()) if restart else model
        return model

    model = run(1, restart=False)
    assert sorted(model.bins.categories[0]) == [*"bkqz"]
    assert model.to_bytes() == run(3, restart=True).to_bytes()
