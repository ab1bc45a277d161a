"""Columns that come and go while a model learns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ogive
from ogive.sklearn import BoostedRegressor


def rows(seed, without=(), n_rows=600):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["late", "price", "size"])
    X["city"] = random.choice(["Oslo", "Rome"], n_rows)
    y = 2 * X.late + X.price + X["size"] + 4 * (X.city == "Rome") + random.normal(size=n_rows) / 4
    return X.drop(columns=[*without]), y.to_numpy()


def trained(without=(), n_batches=2, **settings):
    model = ogive.Booster(n_trees=40, max_depth=4, **settings)
    for seed in range(n_batches):
        model.update(*rows(seed, without))
    return model


@pytest.mark.parametrize("column", ["late", "city"])
@pytest.mark.parametrize("replay", [None, 2000])
def test_a_new_column_is_learned_at_once_even_late_in_a_stream(column, replay):
    model, (X, y) = trained([column], 12, replay=replay), rows(99)
    before = np.mean((model.predict(X) - y) ** 2)
    model.update(*rows(50))
    assert model.columns[-1] == column
    assert np.mean((model.predict(X) - y) ** 2) < before / 2


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_it_is_as_if_older_rows_had_it_missing_and_saving_changes_nothing(library):
    model = trained(["late"], replay=500)
    twin = ogive.from_bytes(model.to_bytes())
    for seed, without in enumerate([(), ["price"], ()], 5):
        X, y = rows(seed, without)
        model.update(X.assign(**dict.fromkeys(without, np.nan)), y)
        twin = ogive.from_bytes(twin.update(library(X), y, allow_absent=True).to_bytes())
    assert twin.to_bytes() == model.to_bytes()


def test_an_absent_column_is_refused_by_name_unless_allowed():
    model, (X, y) = trained(), rows(5, ["city", "size"])
    for call in (lambda: model.update(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match=r"absent columns: 'size', 'city'.*allow_absent=True"):
            call()
    expected = model.predict(X.assign(city=None, size=np.nan))
    assert (model.predict(X, allow_absent=True) == expected).all()
    with pytest.raises(ValueError, match="all that the model has"):
        model.predict(X.add_prefix("x."), allow_absent=True)


@pytest.mark.parametrize("name", ["Price", "prce", "price ", "pirce"])
@pytest.mark.parametrize("allow_absent", [False, True])
def test_a_misspelt_column_is_refused(name, allow_absent):
    model, (X, y) = trained(), rows(5)
    before, X = model.to_bytes(), X.rename(columns={"price": name})
    with pytest.raises(ValueError, match=f"'price'.*'{name}'"):
        model.update(X, y, allow_absent=allow_absent)
    with pytest.raises(ValueError, match=f"'price'.*'{name}'"):
        model.predict(X, allow_absent=allow_absent)
    assert model.to_bytes() == before


def test_a_column_that_may_have_been_renamed_is_warned_of():
    X, y = rows(5)
    with pytest.warns(UserWarning, match="lacks 'price' and brings 'cost'"):
        trained().update(X.rename(columns={"price": "cost"}), y, allow_absent=True)


def test_a_refused_batch_brings_no_column_and_old_validation_rows_serve_on():
    model, held, (X, y) = trained(["late"]), rows(99, ["late"]), rows(5)
    assert "late" not in model.update(X, -y, validation=rows(99)).columns
    for seed in (6, 7):
        model = ogive.from_bytes(model.update(*rows(seed), validation=held).to_bytes())
    assert model.history["accepted"][-3:].tolist() == [False, True, True]
    assert "late" in model.columns


def test_the_target_is_not_taken_for_a_new_column():
    model, (X, y) = trained(), rows(5)
    with pytest.raises(ValueError, match="'total' is new, and equals the labels"):
        model.update(X.assign(total=y), y)
    assert "total" in model.update(X.assign(total=y), y, force=True).columns


def test_a_new_column_is_learned_from_small_batches():
    model, (X, y) = ogive.Booster(n_trees=60, max_depth=4).fit(*rows(0, ["late"], 5000)), rows(99)
    before = np.mean((model.predict(X) - y) ** 2)
    for seed in range(1, 9):
        model.update(*rows(seed, n_rows=50))
    assert np.mean((model.predict(X) - y) ** 2) < before / 3


def test_a_warm_start_takes_a_new_column():
    model = trained(["city"]).fit(*rows(5), warm_start=True, validation=rows(6, ["city"]))
    assert model.importances["city"] > 0.1


def test_a_stream_of_more_trees_takes_old_validation_rows():
    model = trained(["late"]).update(*rows(5))
    model.fit_stream(lambda: [rows(6)], warm_start=True, validation=rows(7, ["late"]))
    assert np.isfinite(model.history["validation"][40:]).sum() == 40


def test_a_model_of_few_trees_learns_a_new_column():
    model = ogive.Booster(n_trees=2).fit(*rows(0, ["late"], 20_000)).update(*rows(1))
    assert model.importances["late"] > 0


def test_models_that_can_gain_no_column_say_why():
    X, _ = rows(0, ["late"])
    for settings, cause in [
        ({"bins": ogive.Sketch().update(X).bins()}, "given bins"),
        ({"monotone": {-2: 1}}, "monotone counts columns from the end"),
    ]:
        with pytest.raises(ValueError, match=f"'late'.*{cause}"):
            trained(["late"], **settings).update(*rows(5))


def test_the_estimators_follow():
    model = BoostedRegressor(n_trees=40, max_depth=4)
    for seed in range(2):
        model.partial_fit(*rows(seed, ["late"]))
    expected, (X, _) = trained(["late"]).update(*rows(5)), rows(99)
    assert (model.partial_fit(*rows(5)).predict(X) == expected.predict(X)).all()
    assert model.feature_names_in_.tolist() == expected.columns and model.n_features_in_ == 4
    with pytest.raises(ValueError, match="'size'"):
        model.partial_fit(*rows(6, ["size"]))
    model.set_params(allow_absent=True).partial_fit(*rows(6, ["size"]))
    expected.update(*rows(6, ["size"]), allow_absent=True)
    assert (model.predict(X[["city"]]) == expected.predict(X[["city"]], allow_absent=True)).all()
