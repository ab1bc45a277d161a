"""One row gives what the same row gives in a table, whatever holds it."""

import datetime
import sqlite3
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import ogive


@pytest.fixture(scope="module")
def table():
    random, size = np.random.default_rng(0), 300
    start = pd.to_datetime(random.integers(0, 2 * 10**18, size))
    frame = pd.DataFrame(
        {
            "fare": random.normal(size=size).astype(np.float32),
            "seats": random.integers(0, 9, size),
            "city": random.choice(["Zürich", "", "Oslo", *map(str, range(30))], size),
            "zone": random.choice([2**60 + 1, 2**60 + 2, 7], size),
            "start": start,
            "landed": start.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "took": pd.to_timedelta(random.integers(-(10**9), 10**9, size), "us"),
        }
    )
    for name in ("fare", "city", "start", "landed", "took"):
        frame[name] = frame[name].mask(random.random(size) < 0.1)
    return frame


@pytest.fixture(scope="module")
def bins(table):
    return ogive.Sketch(categorical="zone").update(table[:200]).bins(16)


SHAPES = {
    "dicts": lambda table: table.to_dict("records"),
    "reversed, with more": lambda table: (
        table.assign(id=[[]] * 300).iloc[:, ::-1].to_dict("records")
    ),
    "mappings": lambda table: table.to_dict("records", into=OrderedDict),
    "series": lambda table: [row for _, row in table.iloc[:, ::-1].iterrows()],
    "named tuples": lambda table: table.iloc[:, ::-1].itertuples(),
    "tuples": lambda table: table.itertuples(index=False, name=None),
    "objects": lambda table: table.to_numpy(object),
    "Polars": lambda table: pl.from_pandas(table).iter_rows(named=True),
    "Arrow": lambda table: pa.Table.from_pandas(table).to_pylist(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_codes_are_those_of_the_table(table, bins, shape):
    codes = [bins.transform_one(row) for row in SHAPES[shape](table)]
    assert codes == bins.transform(table).tolist()
    assert {type(code) for row in codes for code in row} == {int}


@pytest.mark.parametrize("objective", ["squared_error", "logistic", "softmax"])
@pytest.mark.parametrize("raw", [False, True])
def test_predictions_have_the_same_bits(table, objective, raw):
    y = (table["seats"] + (table["city"] == "Oslo") + (table["zone"] == 7)) % 3
    model = ogive.Booster(objective, n_trees=8, categorical=["zone"], max_bins=16)
    model.fit(table, y > 0 if objective == "logistic" else y)
    found = [model.predict_one(row, raw=raw) for row in table.to_dict("records")]
    assert_array_equal(found, model.predict(table, raw=raw))
    assert type(found[0]) is (np.ndarray if objective == "softmax" else float)


def test_a_row_follows_an_update():
    model = ogive.Booster(n_trees=20).update([["a"], ["b"]] * 50, [0, 1] * 50)
    before = model.predict_one(["c"])
    model.update([["c"], ["b"]] * 500, [9, 1] * 500)
    assert before < 1 and model.predict_one(["c"]) == model.predict([["c"]])[0] > 3


@pytest.mark.parametrize("n_edges", [0, 1, 2, 3, 7, 8, 254, 1000])
def test_the_search_is_numpys(n_edges):
    edges = np.arange(float(n_edges))
    values = [-np.inf, *np.arange(-1, n_edges + 1, 0.5), np.inf]
    bins = ogive.Bins([[], edges, [0.0]])
    assert [bins.transform_one([0, x, 1])[1] for x in values] == edges.searchsorted(values).tolist()


def test_other_holders():
    bins = ogive.Bins([[1.5], [0.1]], columns=["a", "b"])
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    for row in [
        database.execute("select 0.1 as b, 2 as a").fetchone(),
        np.array([(0.1, 2)], [("b", "f8"), ("a", "i1")])[0],
        np.array([2, 0.1]),
        (x for x in [np.int8(2), Decimal("0.10")]),
        pl.Series([2, 0.1], dtype=pl.Float64),
        pa.array([2, 0.1]),
        pd.Series([2, 0.1]),
    ]:
        assert bins.transform_one(row) == [1, 0]
    database.close()
    assert bins.transform_one(np.ma.MaskedArray([2, 1], [True, False])) == [2, 1]
    assert ogive.Bins([[1.5], [0.1]]).transform_one({1: 0.1, 0: 2}) == [1, 0]


def test_a_single_column_takes_a_bare_cell():
    assert ogive.Bins([1.5]).transform_one(2) == ogive.Bins([1.5]).transform_one({"x": 2}) == [1]
    assert ogive.Sketch().update(["UA", "AA"]).bins().transform_one("UA") == [1]
    days = ogive.Sketch().update(np.array(["2024-01-01", "2024-02-01"], "M8[D]")).bins()
    assert days.transform_one(np.array(["2024-03-01"], "M8[ns]")) == [1]
    assert days.transform_one(datetime.date(2023, 1, 1)) == [0]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"fare": "9.5"}, TypeError, "'fare' held numbers, but now holds text"),
        ({"city": 7}, TypeError, "'city' held text, but now holds numbers"),
        ({"start": 5}, TypeError, "'start' held dates"),
        ({"landed": datetime.datetime(2024, 1, 1)}, TypeError, "'landed' held times with a zone"),
        ({"seats": [1]}, TypeError, "'seats' must hold"),
        ({"seats": 10**400}, ValueError, "'seats'"),
        ({"city": "x" * 4097}, ValueError, "'city': a category of 4,097 bytes"),
    ],
)
def test_a_bad_cell_names_its_column(table, bins, change, error, message):
    with pytest.raises(error, match=message):
        bins.transform_one(table.iloc[0].to_dict() | change)


def test_rows_that_do_not_fit(table, bins):
    for row, error, message in [
        (table.iloc[0].drop("zone").to_dict(), ValueError, "absent columns: 'zone'"),
        (table.iloc[0].drop("zone"), ValueError, "absent columns: 'zone'"),
        ([1, 2], ValueError, "expected 7 columns, but got 2"),
        (table[:1], TypeError, "for a table"),
        ({*range(7)}, TypeError, "not set"),
    ]:
        with pytest.raises(error, match=message):
            bins.transform_one(row)
    with pytest.raises(ValueError, match="have no names"):
        ogive.Bins([[1], [2]]).transform_one({"a": 1, "b": 2})


def test_a_named_tuple_that_lost_names_is_not_guessed_at():
    frame = pd.DataFrame({"a": [2], "b c": [0]})
    bins = ogive.Bins([[1], [1]], columns=frame.columns)
    assert bins.transform_one(next(frame.itertuples(index=False))) == [1, 0]
    with pytest.raises(ValueError, match="pass a dict"):
        bins.transform_one(next(frame[["b c", "a"]].itertuples(index=False)))
