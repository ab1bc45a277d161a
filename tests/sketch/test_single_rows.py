import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from truth import assert_certified

import ogive


@pytest.mark.parametrize("decay", [1, 0.999])
def test_queries_and_saves_between_values_change_no_byte(decay):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=25_000), random.integers(0, 3, 25_000)
    quiet, busy = ogive.Sketch(0.01), ogive.Sketch(0.01)
    for step, row in enumerate(zip(values.tolist(), weights.tolist(), strict=True)):
        quiet.update(*row).decay(decay)
        busy.update(*row).decay(decay)
        if step % 997 == 0:
            busy.quantile(0.5)
        if step % 3001 == 0:
            busy = ogive.from_bytes(busy.to_bytes())
    assert busy.to_bytes() == quiet.to_bytes()
    assert_certified(quiet, values, weights * decay ** np.arange(len(values), 0, -1))


def test_a_value_counts_as_a_list_of_it_does():
    one_by_one, lists = ogive.Sketch(0.01), ogive.Sketch(0.01)
    for value in np.random.default_rng(1).normal(size=11_000).tolist():
        one_by_one.update(value)
        lists.update([value])
    assert one_by_one.to_bytes() == lists.to_bytes()


def test_values_of_any_class():
    sketch = ogive.Sketch()
    for value in (1.0, 2, np.float32(3), np.int8(4), Decimal(5), True, None, np.nan, pd.NA):
        sketch.update(value)
    assert (sketch.count, sketch.missing, sketch.mean) == (6, 3, pytest.approx(16 / 6))
    with pytest.warns(UserWarning, match="float64"):
        sketch.update(2**53 + 1)
    day = datetime.datetime(2024, 5, 1)
    assert ogive.Sketch().update(day).update(pd.NaT).max == np.datetime64(day)


@pytest.mark.parametrize("later", [2.5, ["a"], datetime.timedelta(1)])
def test_a_first_none_is_missing(later):
    sketch = ogive.Sketch().update(None).update(later)
    assert (sketch.count, sketch.missing) == (1, 1)
    assert ogive.GroupedSketch().update("key", None).missing.tolist() == [1]


def test_dict_rows_match_by_name():
    rows = [{"a": 1, "b": 2.5}, {"b": None, "a": 3}, {"b": 7, "a": np.float64(4)}] * 20
    sketch = ogive.Sketch()
    for row in rows:
        sketch.update(row, 2)
    frame = ogive.Sketch().update(pd.DataFrame(rows), np.full(60, 2))
    assert sketch.describe().to_dict() == frame.describe().to_dict()
    mixed = ogive.Sketch().update({"a": 1, "tag": "x"}).update({"tag": "x", "a": 2})
    assert mixed["tag"].categories()[0] == ["x"]


@pytest.mark.parametrize(
    ("row", "weight", "message"),
    [
        ({"a": 1}, None, "'b'"),
        ({"a": 1, "c": 2}, None, "'[bc]'"),
        ({"a": 1, "b": 2, "c": 3}, None, "'c'"),
        ({"a": 1, "b": "x"}, None, "'b'"),
        (3.5, None, "column"),
        ({"a": 1, "b": 2}, -1, "weight"),
        ({"a": 1, "b": 2}, np.nan, "weight"),
        ({"a": 1, "b": 2}, np.inf, "weight"),
    ],
)
def test_a_refused_row_changes_nothing(row, weight, message):
    sketch = ogive.Sketch().update({"a": 1, "b": 2}).update({"a": 1, "b": 2})
    before = sketch.to_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        sketch.update(row, weight)
    assert sketch.to_bytes() == before


def test_a_sparse_dictionary_of_keys_is_no_row():
    matrix = scipy.sparse.dok_matrix([[1.0, 0], [2, 5], [3, 0]])
    assert ogive.Sketch().update(matrix).max.tolist() == [3, 5]
