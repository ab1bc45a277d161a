"""A series' name is its column's name, at every entry point."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ogive
import ogive.dask

FRAME = pd.DataFrame({"price": [1.0, 2.0, 3.0, 4.0], "age": [30.0, 40.0, 50.0, 60.0]})
Y = [0.0, 0.0, 1.0, 1.0]


def sketch(data):
    return ogive.Sketch().update(data)


def groups(data):
    return ogive.GroupedSketch().update("key", data)


def lazily(series):
    return dd.from_pandas(series, npartitions=2)


ENTRIES = {
    "update": lambda old, new: sketch(old).update(new),
    "reloaded": lambda old, new: ogive.from_bytes(sketch(old).to_bytes()).update(new),
    "merge": lambda old, new: sketch(old).merge(sketch(new)),
    "batches": lambda old, new: ogive.sketch(iter([old, new])),
    "transform": lambda old, new: sketch(old).bins().transform(new),
    "groups": lambda old, new: groups(old).update("other", new),
    "merged groups": lambda old, new: groups(old) + groups(new),
    "window": lambda old, new: ogive.Window(sketch(old)).advance().update(new),
    "predict": lambda old, new: ogive.Booster(n_trees=1).fit(old, Y).predict(new),
    "learn": lambda old, new: ogive.Booster(n_trees=1).fit(old, Y).update(new, Y),
    "stream": lambda old, new: ogive.Booster(n_trees=1).fit_stream(lambda: [(old, Y), (new, Y)]),
}


@pytest.mark.filterwarnings("ignore:.*constant")
@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
@pytest.mark.parametrize("old", [FRAME[["price"]], FRAME["price"]], ids=["frame", "series"])
def test_another_name_is_refused_and_none_is_taken(entry, old):
    ages = FRAME["age"]
    for new in (ages, pl.Series("age", ages.to_numpy())):
        with pytest.raises(ValueError, match="'price'"):
            entry(old, new)
    for new in (FRAME["price"], ages.rename(None), pl.Series(ages.to_numpy()), ages.to_numpy()):
        entry(old, new)


def test_a_selected_column_keeps_its_name():
    whole = sketch(FRAME)
    with pytest.raises(ValueError, match="expected column 'price', but the series is named 'age'"):
        whole["price"].update(FRAME["age"])
    with pytest.raises(ValueError, match="'price'"):
        whole["price"].merge(whole["age"])
    assert whole["price"].update(FRAME["price"]).count == 8


def test_dask_keeps_the_name():
    bins = ogive.dask.sketch(lazily(FRAME["price"])).bins()
    with pytest.raises(ValueError, match="'price'"):
        ogive.dask.transform(bins, lazily(FRAME["age"])).compute()
    assert ogive.dask.transform(bins, lazily(FRAME["price"])).compute().tolist() == [0, 1, 2, 3]


def test_values_to_rank_may_have_any_name():
    assert sketch(FRAME["price"]).rank(pd.Series([2.0], name="limit")).tolist() == [0.5]
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"]), name="day")
    assert sketch(days).rank(days.rename("deadline")).tolist() == [0.5, 1]


def test_a_row_whose_labels_name_no_column_is_refused():
    row = pd.Series({"Age": 40.0, "Price": 1.0})
    for call in (sketch(FRAME).rank, sketch(FRAME).bins().transform_one):
        with pytest.raises(ValueError, match="'Age', 'Price' name no column"):
            call(row)


def test_an_index_and_a_tuple_name_a_column_too():
    with pytest.raises(ValueError, match="'price'"):
        sketch(FRAME["price"]).update(pd.Index([3.0], name="age"))
    assert sketch(FRAME["price"]).update(pd.Index([3.0], name="price")).count == 5
    nested = pd.concat({"old": FRAME}, axis=1)
    for first in (nested["old", "price"], nested[[("old", "price")]]):
        assert np.all(sketch(first).update(nested["old", "price"]).count == 8)
        with pytest.raises(ValueError, match="'price'"):
            sketch(first).update(nested["old", "age"])


def test_categorical_does_not_take_a_series_of_another_name():
    with pytest.raises(ValueError, match="'zip'"):
        ogive.Sketch(categorical=["zip"]).update(FRAME["price"])
    for data in (FRAME["price"].rename("zip"), FRAME["price"].to_numpy()):
        assert ogive.Sketch(categorical=["zip"]).update(data).categories()[0] == [1, 2, 3, 4]
