"""A category is its value, whatever holds it."""

import datetime
import pickle
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import ogive
from ogive import Bins, Sketch

# Either side of each length at which the layouts or the keys change, and some that differ late.
WORDS = [
    "",
    "a",
    "a\0b",
    "NA",
    "\u00e9",
    "e\u0301",
    "東京",
    "🙂",
    *("x" * size for size in (8, 12, 13, 16, 17)),
]
WORDS += [f"{'y' * size}{end}" for size in (11, 15, 16, 31, 32, 4095) for end in "01"]


def draw(values, n_rows=600, seed=0):
    places = np.random.default_rng(seed).zipf(1.2, n_rows) % (len(values) + 1)
    return [[*values, None][place] for place in places]


def in_chunks(array):
    padded = pa.concat_arrays([array[:3], array])[3:]  # an offset that is not a whole byte
    return pa.chunked_array([padded[:5], padded[5:5], padded[5:211], padded[211:]])


def coded(cells, kind, index=None):
    """Each chunk has a dictionary of its own: reversed, with a null and every value twice."""
    chunks = []
    for part in (cells[:100], cells[100:]):
        values = [*dict.fromkeys([None, *part])][::-1] * 2
        places = [values.index(cell) + row % 2 * len(values) // 2 for row, cell in enumerate(part)]
        indices = pa.array(places, index or pa.int32())
        chunks.append(pa.DictionaryArray.from_arrays(indices, pa.array(values, kind)))
    return pa.chunked_array(chunks)


TEXT = {
    "list": list,
    "objects": lambda cells: np.array(cells, object),
    "strided": lambda cells: np.array(cells, object).repeat(2)[::2],
    "masked": lambda cells: np.ma.array([each or "" for each in cells], mask=pd.isna(cells)),
    "pandas": pd.Series,
    "pandas objects": lambda cells: pd.Series(cells, dtype=object).fillna(np.nan),
    "pandas python": lambda cells: pd.Series(cells, dtype="string[python]"),
    "pandas pyarrow": lambda cells: pd.Series(cells, dtype="string[pyarrow]"),
    "pandas arrow": lambda cells: pd.Series(cells, dtype=pd.ArrowDtype(pa.string())),
    "pandas categorical": lambda cells: pd.Categorical(cells, ["unused", *WORDS[::-1]]),
    "pandas many": lambda cells: pd.Categorical(cells, [*map(str, range(40_000)), *WORDS]),
    "polars": lambda cells: pl.concat([pl.Series(cells[:9]), pl.Series(cells[9:])], rechunk=False),
    "polars slice": lambda cells: pl.Series(["z", *cells])[1:],
    "polars categorical": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(["unused", *WORDS[::-1]])),
    "arrow": lambda cells: in_chunks(pa.array(cells)),
    "arrow large": lambda cells: in_chunks(pa.array(cells, pa.large_string())),
    "arrow views": lambda cells: pa.array(["z", *cells], pa.string_view())[1:],
    "arrow dictionary": lambda cells: coded(cells, pa.string()),
    "arrow bytes": lambda cells: coded(cells, pa.large_string(), pa.uint8()),
    "arrow longs": lambda cells: coded(cells, pa.string(), pa.int64()),
}
if hasattr(np.dtypes, "StringDType"):
    TEXT["strings"] = lambda cells: np.array(cells, np.dtypes.StringDType(na_object=None))


@pytest.mark.parametrize("container", TEXT)
def test_text_is_the_same_in_any_container(container):
    cells, weights = draw(WORDS), np.random.default_rng(1).exponential(size=600)
    column = TEXT[container](cells)
    sketch = Sketch().update(column, weights)
    assert sketch.to_bytes() == Sketch().update(cells, weights).to_bytes()
    truth = Counter()
    for cell, weight in zip(cells, weights, strict=True):
        truth[cell] += weight
    del truth[None]
    assert list(zip(*sketch.categories(), strict=True)) == truth.most_common()
    assert (sketch.kinds, sketch.missing, sketch.error_bound) == (
        ["category"],
        cells.count(None),
        0,
    )
    bins = sketch.bins(10)
    known = sorted(value for value, _ in truth.most_common(9))
    assert bins.categories == [known]
    expected = [10 if cell is None else [*known, cell].index(cell) for cell in cells]
    assert bins.transform(column).tolist() == expected


NUMBERS = {
    "list": list,
    "floats": lambda cells: np.array(cells, float),
    "float32": lambda cells: np.array(cells, np.float32),
    "decimals": lambda cells: pa.array([each if each is None else Decimal(each) for each in cells]),
    "pandas nullable": lambda cells: pd.array(cells, "Int16"),
    "pandas categorical": pd.Categorical,
    "polars": pl.Series,
    "arrow dictionary": lambda cells: coded(cells, pa.int32()),
}


@pytest.mark.parametrize("container", NUMBERS)
def test_numbers_are_the_same_in_any_container(container):
    cells = draw([7, -1, 0, 2134, 10])
    column = NUMBERS[container](cells)
    sketch = Sketch(categorical=[0]).update(column)
    truth = Counter(cell for cell in cells if cell is not None)
    assert dict(zip(*sketch.categories(), strict=True)) == truth
    assert sketch.bins().categories == [[-1, 0, 7, 10, 2134]]
    expected = [255 if cell is None else [-1, 0, 7, 10, 2134].index(cell) for cell in cells]
    assert sketch.bins().transform(column).tolist() == expected


def test_numbers_keep_their_exact_values():
    values = [-np.inf, -(2**63), -0.5, 0, 2**53, 2**53 + 1, 2**63, 2**64 - 1, 2.0**70]
    sketch = Sketch(categorical=0).update(values)
    sketch.update(np.array([2**53 + 1, 2**64 - 1], np.uint64))
    sketch.update(np.array([-0.0, 2.0**63, -(2.0**63), 2.0**70, -np.inf, -0.5, 2.0**53]))
    assert sketch.categories()[0] == values and set(sketch.categories()[1]) == {2}
    bins = sketch.bins()
    assert Bins.from_json(bins.to_json()) == bins == ogive.from_bytes(bins.to_bytes())
    with pytest.raises(ValueError, match=r"column 0: .* make the column text"):
        sketch.update([2**70 + 1])


def test_a_categorical_of_numbers_needs_no_setting_and_takes_plain_ones_later():
    sketch = Sketch().update(pd.DataFrame({"size": pd.Categorical([2, 4, 4])}))
    sketch.update(pl.DataFrame({"size": [2.0, None, 2.0]}))
    assert dict(zip(*sketch["size"].categories(), strict=True)) == {2: 3, 4: 2}


def test_intervals_are_their_text():
    sketch = Sketch().update(pd.cut([1, 7, 8, 99], [0, 5, 10]))
    assert (sketch.categories()[0], sketch.missing) == (["(5, 10]", "(0, 5]"], 1)


def test_text_that_is_not_unicode_comes_back():
    name = b"caf\xe9".decode(errors="surrogateescape")
    bins = Sketch().update([name]).bins()
    assert Bins.from_json(bins.to_json()).categories == [[name]]


def test_rows_of_mixed_kinds():
    rows = [["a", 1.5, datetime.date(1970, 1, 2)], ["b", None, None]]
    for table in (rows, np.array(rows, object)):
        sketch = Sketch().update(table)
        assert sketch.kinds == ["category", "number", "datetime"]
        np.testing.assert_array_equal(sketch.max, [np.nan, 1.5, 86_400e6])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        ([1.5], TypeError, "column 'tag' held text, but now holds numbers"),
        ([datetime.date(2020, 1, 1)], TypeError, "column 'tag' held text, but now holds dates"),
        ([[1, 2]], TypeError, "column 'tag' must hold real numbers, text, dates or durations"),
        ([b"blob"], TypeError, "column 'tag' must hold real numbers, text, dates or durations"),
        (["é" * 2049], ValueError, "column 'tag': a category of 4,098 bytes is past the limit"),
    ],
)
def test_a_bad_column_is_named_and_nothing_is_lost(library, cells, error, message):
    sketch = Sketch().update(library({"x": [1.0], "tag": ["a"]}))
    before = sketch.to_bytes()
    for call in (sketch.update, sketch.bins().transform):
        with pytest.raises(error, match=message):
            call(library({"tag": cells, "x": [2.0]}))
    assert sketch.to_bytes() == before


@pytest.mark.parametrize("cells", [["a", 1], [1, "n/a"], ["a", b"a"], [None, "a", ["a"]]])
def test_a_column_of_mixed_objects_is_named(cells):
    with pytest.raises(TypeError, match="column 'tag'"):
        Sketch().update(pd.DataFrame({"tag": pd.Series(cells, dtype=object)}))


def test_an_index_outside_its_dictionary_is_refused():
    column = pa.DictionaryArray.from_arrays(pa.array([0, 5]), pa.array(["a"]), safe=False)
    with pytest.raises(ValueError, match="not in its dictionary"):
        Sketch().update(column)


@pytest.mark.parametrize(
    ("categorical", "X", "error", "message"),
    [
        (["zip"], pd.DataFrame({"a": [1]}), ValueError, "does not have: 'zip'"),
        ([2], np.ones((1, 2)), ValueError, "does not have: 2"),
        ([True, False], np.ones((1, 2)), TypeError, "names or positions"),
        ([0], scipy.sparse.csr_array(np.ones((1, 2))), TypeError, "column 0 .* sparse"),
        ([0], np.array(["2020"], "M8[Y]"), TypeError, "make it text"),
    ],
)
def test_categorical_is_checked(categorical, X, error, message):
    with pytest.raises(error, match=message):
        Sketch(categorical=categorical).update(X)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_arrow_buffers_may_lie_at_any_address(kind):
    words, codes, buffers = pa.array(["a", "b", None, "a"], kind), pa.array([1, 1, 0, 3]), []
    coded = pa.DictionaryArray.from_arrays(codes, words)
    table = pa.table({"word": words, "number": codes, "coded": coded})
    data = pickle.dumps(table, 5, buffer_callback=buffers.append)
    table = pickle.loads(data, buffers=[memoryview(b"\0" + each.raw())[1:] for each in buffers])
    assert table["word"].chunk(0).buffers()[1].address % 2
    sketch = Sketch().update(table)
    assert sketch["word"].categories()[0] == ["a", "b"] == sketch["coded"].categories()[0]
    assert sketch["number"].quantile([0, 0.5, 1]).tolist() == [0, 1, 3]
