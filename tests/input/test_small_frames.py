"""A small frame is read in one step, to the same bytes as a column at a time."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ogive
from ogive._input import small_frames

NUMBERS = ["bool", "i1", "u1", "i2", "u2", "f4", "i4", "u4", "i8", "u8", "f8"]


def drawn(random):
    """An Arrow table of random types, in chunks and with an offset."""
    columns, has_nulls = {}, random.random() < 0.5
    for name in random.permutation(12)[: random.integers(1, 12)]:
        dtype = random.choice(NUMBERS[: random.choice([6, 11])])
        values = random.integers(0, 2 ** random.choice([7, 40, 62]), 40).astype(dtype)
        cells = pa.array(values, mask=(random.random(40) < 0.2) & has_nulls)
        if (draw := random.random()) < 0.1:
            cells = cells.cast(pa.string())
        elif draw < 0.15 and dtype == "i8":
            cells = cells.cast(pa.duration("us"))
        cut = random.integers(40)
        columns[f"c{name}"] = pa.chunked_array([cells[:cut], cells[cut:]])
    return pa.table(columns)[3:]


def outcome(frame, names):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sketch = ogive.Sketch(categorical=names[:1] if len(names) > 8 else None)
        try:
            sketch.update(frame).update(frame[:5])
        except TypeError as error:
            return str(error)
        codes = sketch[names[::-1][:4]].bins().transform(frame).tolist()
    return sketch.to_bytes(), codes, [str(each.message) for each in caught]


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow, pa.Table.to_pandas])
def test_both_ways_agree(convert, monkeypatch):
    random = np.random.default_rng(0)
    for _ in range(40):
        frame = convert(table := drawn(random))
        quick = outcome(frame, table.column_names)
        with monkeypatch.context() as patch:
            patch.setattr(small_frames, "_MOST_ROWS", 0)
            assert quick == outcome(frame, table.column_names)


def test_numbers_that_stand_for_something_else_are_not_read_as_numbers():
    months = pa.table(pd.DataFrame({"x": pd.period_range("2024-01", periods=2, freq="M")}))
    with pytest.raises(TypeError, match="column 'x'"):
        ogive.Sketch().update(months)
    coded = pd.DataFrame({name: [1, 2] for name in "abcde"}).astype({"c": "category"})
    for frame in (coded, pa.table(coded)):
        assert ogive.Sketch().update(frame).kinds.index("category") == 2


def test_repeated_names_are_refused():
    for frame in (pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], ["a", "a"])):
        with pytest.raises(ValueError, match="repeated column names: 'a'"):
            ogive.Sketch().update(frame)
