from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ogive import Bins, Histogram, Sketch


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:1], table[1:]])


FRAMES = {
    "pandas nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": chunked,
    "arrow batch": pa.record_batch,
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


@pytest.mark.parametrize("repeats", [1, 9000])
def test_nulls_are_missing(frame, repeats):
    columns = {"i": [1, None, 3], "f": [0.5, 1.5, None], "b": [True, None, False], "n": [None] * 3}
    columns = {name: values * repeats for name, values in columns.items()}
    array = np.array(list(columns.values()), float).T
    sketch, expected = Sketch().update(frame(columns)), Sketch().update(array)
    assert sketch.columns == list(columns)
    np.testing.assert_array_equal(sketch.missing, expected.missing)
    np.testing.assert_array_equal(sketch.quantile([0, 0.5, 1]), expected.quantile([0, 0.5, 1]))
    codes = sketch.bins().transform(frame(columns))
    np.testing.assert_array_equal(codes, expected.bins().transform(array))


def test_columns_are_matched_by_name(frame):
    sketch = Sketch().update(frame({"a": [1.0], "b": [10.0]})).update(frame({"b": [20], "a": [2]}))
    sketch.merge(Sketch().update(frame({"b": [30], "a": [3]})))
    assert sketch.max.tolist() == [3, 30]
    codes = sketch.bins().transform(frame({"note": ["x"], "b": [10], "a": [3]}))
    assert codes.tolist() == [[2, 0]]
    for call in (sketch.update, sketch.bins().transform):
        with pytest.raises(ValueError, match="absent columns: 'b'"):
            call(frame({"a": [1], "c": [1]}))
    with pytest.raises(ValueError, match="unexpected columns: 'c'"):
        sketch.update(frame({"a": [1], "b": [1], "c": [1]}))


@pytest.mark.parametrize("cell", [b"1.5", {1.5}])
def test_other_columns_are_refused_by_name(frame, cell):
    with pytest.raises(TypeError, match="column 'what'"):
        Sketch().update(frame({"fine": [1], "what": [cell]}))


def test_large_integers_beside_nulls_warn(frame):
    with pytest.warns(UserWarning, match="column 'id'"):
        Sketch().update(frame({"id": [2**60 + 1, None]}))


def test_decimals(frame):
    assert Sketch().update(frame({"price": [Decimal("1.5"), None]})).max == 1.5
    with pytest.warns(UserWarning, match="column 'price'"):
        assert Sketch().update(frame({"price": [Decimal("0.1")]})).max == 0.1


def test_series_as_data_and_as_weights(frame):
    table = frame({"x": [1.0, 2.0, None], "w": [1, 3, 2]})
    sketch = Sketch().update(table["x"], table["w"])
    assert (sketch.quantile(0.5), sketch.total_weight, sketch.missing) == (2, 4, 1)
    with pytest.raises(ValueError, match="row 2"):
        Sketch().update(table["w"], table["x"])


def test_numpy_backed_frames():
    data = np.random.default_rng(0).normal(size=(30_000, 3))
    expected = Sketch().update(data).quantile([0.1, 0.9])
    for frame in (pd.DataFrame(data), pd.DataFrame(data, copy=False), pl.DataFrame(data)):
        np.testing.assert_array_equal(Sketch().update(frame).quantile([0.1, 0.9]), expected)
    with pytest.raises(ValueError, match="repeated"):
        Sketch().update(pd.DataFrame(data, columns=["a", "b", "a"]))
    with pytest.raises(TypeError, match="lazy"):
        Sketch().update(pl.LazyFrame(data))


def test_arrow_record_batches():
    assert Sketch().update(pa.record_batch({"a": [1, None, 3]})).max.tolist() == [3]


def test_ranks_and_codes_are_matched_by_name(frame):
    sketch = Sketch().update(frame({"a": [1, 2], "b": [10, 20]}))
    asked = frame({"b": [10, None], "label": ["x", "y"], "a": [2, 0]})
    np.testing.assert_array_equal(sketch.rank(asked), [[1, 0.5], [0, np.nan]])
    histogram = Histogram(sketch.bins(2)).update(frame({"b": [1], "a": [0]}), [1], [1])
    assert histogram.count.tolist() == [[[1, 0, 0], [0, 1, 0]]]
    with pytest.raises(TypeError, match="masked"):
        histogram.update(frame({"b": [1, None], "a": [0, 0]}), [1, 1], [1, 1])
    with pytest.raises(TypeError, match="not a frame"):
        Bins(frame({"a": [1, 2]}))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**60 + 1, None]),
        pd.array([2**60 + 1, None], "Int64"),
        pd.Series([2**60 + 1, pd.NA], dtype=object),
        [np.int64(2**60 + 1), pd.NA],
    ],
)
def test_a_null_does_not_hide_rounding(column):
    with pytest.warns(UserWarning, match="rounded"):
        sketch = Sketch().update(column)
    assert (sketch.count, sketch.missing, sketch.max) == (1, 1, 2.0**60)


def test_sparse_pandas_columns_are_numbers():
    dense = pd.DataFrame({"a": [0, 3, 0] * 30_000, "b": [np.nan, 1.5, 2] * 30_000})
    sparse = dense.astype({"a": pd.SparseDtype(int, 0), "b": pd.SparseDtype(float)})
    assert Sketch().update(sparse).to_bytes() == Sketch().update(dense).to_bytes()


def test_a_series_is_a_column_and_its_name_counts(frame):
    table = frame({"a": [1, 5], "b": [5, 1]})
    bins = Bins([[2]], columns=["a"])
    with pytest.raises(ValueError, match="expected column 'a', but the series is named 'b'"):
        bins.transform(pd.Series([1], name="b"))
    assert bins.transform(pd.Series([1], name="b").rename("a")).tolist() == [0]
    assert bins.transform(table["a"]).tolist() == [0, 1]


def test_a_row_is_passed_as_a_frame():
    bins, row = Bins([[2], [2]], columns=["a", "b"]), pd.Series({"b": 1, "a": 5})
    with pytest.raises(ValueError, match=r"series\.to_frame\(\)\.T"):
        bins.transform(row)
    assert bins.transform(row.to_frame().T).tolist() == [[1, 0]]


def test_the_keys_of_a_mapping_are_not_edges():
    edges = {0: [5], 1: [7]}
    with pytest.raises(TypeError, match="pass its values, and columns=keys"):
        Bins(edges)
    assert Bins(edges.values(), columns=edges.keys()) == Bins([[5], [7]], columns=["0", "1"])


def test_coded_text_and_categories_are_not_numbers():
    coded = pa.array(["1"]).dictionary_encode(), pa.array([1]).dictionary_encode()
    for column in (*coded, pd.Series([1], dtype="category")):
        with pytest.raises(TypeError, match="held numbers"):
            Sketch().update([1]).update(column)


def test_a_slice_of_polars_objects():
    sketch = Sketch().update(pl.Series([Decimal(9), Decimal(2), None], dtype=pl.Object)[1:])
    assert (sketch.max, sketch.missing) == (2, 1)
