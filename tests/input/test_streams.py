"""`ogive.sketch` and `fit_stream` give, from any source, what the table in memory gives."""

import ast
import re

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import ogive
from ogive._input import lazy

HAS_BATCHES = hasattr(pl.LazyFrame, "collect_batches")


@pytest.fixture(scope="module")
def table():
    random, size = np.random.default_rng(0), 900
    return pa.table(
        {
            "fare": pa.array(random.normal(size=size).round(2), mask=random.random(size) < 0.1),
            "city": pa.array(random.choice(["Zürich", "a,b", "Oslo"], size)),
            "day": pa.array(random.integers(0, 20_000, size).astype("M8[D]")),
            "w": random.integers(0, 4, size),
            "y": random.integers(0, 9, size) / 4,
        }
    )


@pytest.fixture
def sources(table, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BATCH_CELLS", 1000)
    monkeypatch.setattr(lazy, "_PIECE_ROWS", 70)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        pq.write_table(table[300 * part :][:300], tmp_path / f"parts/{part}.parquet")
    pq.write_table(table, whole := tmp_path / "whole.parquet")
    (frame := pl.from_arrow(table)).write_csv(tmp_path / "in.csv")
    frame.write_ndjson(tmp_path / "in.jsonl")
    frame.write_ipc(tmp_path / "in.arrow")

    class Exporter:
        def __arrow_c_stream__(self, requested_schema=None):
            return table.to_reader(50).__arrow_c_stream__(requested_schema)

    return {
        "table": lambda: table,
        "pandas": table.to_pandas,
        "list": lambda: [frame[:10], table[10:500], table[500:].to_pandas()],
        "lazy": lambda: pl.scan_parquet(whole),
        "dataset": lambda: ds.dataset(tmp_path / "parts"),
        "scanner": lambda: ds.dataset(tmp_path / "parts").scanner(),
        "Parquet file": lambda: pq.ParquetFile(whole),
        "DuckDB": lambda: duckdb.read_parquet(str(whole)),
        "stream": Exporter,
        "function": lambda: lambda: table.to_reader(100),
        "folder": lambda: tmp_path / "parts",
        "glob": lambda: str(tmp_path / "parts/*.parquet"),
        "file URL": whole.as_uri,
        "CSV": lambda: [tmp_path / "in.csv"],
        "JSON Lines": lambda: tmp_path / "in.jsonl",
        "Arrow file": lambda: tmp_path / "in.arrow",
        "paths": lambda: iter(sorted(tmp_path.glob("parts/*"))),
        "reader": lambda: table.to_reader(100),
        "generator": lambda: (batch for batch in table.to_batches(7)),
    }


TWICE = [
    *("table", "pandas", "list", "dataset", "scanner", "Parquet file", "DuckDB", "stream"),
    *("function", "folder", "glob", "file URL", "CSV", "JSON Lines", "Arrow file", "paths"),
    pytest.param("lazy", marks=pytest.mark.skipif(not HAS_BATCHES, reason="an older Polars")),
]


def facts(sketch):
    values, weights = sketch["city"].categories()
    numbers = sketch.quantile(np.linspace(0, 1, 21)), sketch.total_weight, sketch.missing
    return sketch.columns, sketch.kinds, values, weights.tolist(), repr(numbers)


@pytest.mark.parametrize("name", [*TWICE, "reader", "generator"])
def test_a_sketch_of_any_source(table, sources, name):
    assert facts(ogive.sketch(sources[name]())) == facts(ogive.Sketch().update(table))
    chosen = ["day", "city"]
    found = ogive.sketch(sources[name](), columns=chosen, weights="w", epsilon=0.01)
    assert facts(found) == facts(ogive.Sketch().update(table.select(chosen), table["w"]))
    assert found.epsilon == 0.01
    assert ogive.sketch(sources[name](), weights="w", exclude="y").columns == table.column_names[:3]


@pytest.mark.parametrize("name", TWICE)
def test_training_on_any_source(table, sources, name):
    model = ogive.Booster(n_trees=3).fit_stream(sources[name](), target="y", weights="w")
    expected = ogive.Booster(n_trees=3).fit(table.select([0, 1, 2]), table["y"], table["w"])
    assert model.columns == ["fare", "city", "day"]
    assert_array_equal(model.predict(table), expected.predict(table))


@pytest.mark.parametrize("name", ["reader", "generator"])
def test_training_refuses_what_is_read_once(sources, name):
    with pytest.raises(TypeError, match="only once"):
        ogive.Booster().fit_stream(sources[name](), target="y")


@pytest.mark.parametrize("name", ["table", "dataset", "DuckDB", "CSV", "reader"])
def test_an_absent_column_is_named(sources, name):
    for choice in ({"columns": ["fare", "tip"]}, {"weights": "tip"}, {"exclude": ["tip"]}):
        with pytest.raises(ValueError, match="no column 'tip'"):
            ogive.sketch(sources[name](), **choice)


def test_the_bytes_do_not_follow_an_engines_cuts(monkeypatch):
    monkeypatch.setattr(lazy, "BATCH_CELLS", 4 * 30_000)
    table = pa.table({"x": np.random.default_rng(0).normal(size=100_000)})
    found = {ogive.sketch(table.to_reader(size), epsilon=0.01).to_bytes() for size in (999, 10**6)}
    assert len(found) == 1


def test_a_source_is_consumed_as_it_comes(table, monkeypatch):
    monkeypatch.setattr(lazy, "BATCH_CELLS", 500)
    given = []
    batches = (given.append(batch) or batch for batch in table.to_batches(30))
    next(lazy.lazy_batches(pa.RecordBatchReader.from_batches(table.schema, batches), None))
    assert len(given) == 4


def test_a_source_without_rows_keeps_its_names(table, tmp_path):
    pq.write_table(table[:0], tmp_path / "none.parquet")
    for source in (table[:0].to_reader(), tmp_path / "none.parquet"):
        assert ogive.sketch(source).columns == table.column_names
    assert ogive.sketch(iter(())).count == 0


def test_arrays_are_chosen_by_position():
    X = np.array([[1.0, 5, 2], [3, 0, 1], [4, 7, 0]])
    for source in (X, X.tolist(), [X[:1], X[1:]], sparse.coo_array(X)):
        sketch = ogive.sketch(source, weights=2)
        assert (sketch.max.tolist(), sketch.total_weight.tolist()) == ([3, 5], [3, 3])
    assert ogive.sketch(np.split(np.arange(6), 2)).quantile(1) == ogive.sketch([0, 5]).max == 5


def test_structs_become_columns(tmp_path):
    table = pa.table({"size": [{"low": 1, "more": {"unit": "m"}}, None], "n": [1, 2]})
    pq.write_table(table, path := tmp_path / "in.parquet")
    for source in (table, pl.from_arrow(table), ds.dataset(path), path):
        assert ogive.sketch(source).columns == ["size.low", "size.more.unit", "n"]
        assert ogive.sketch(source, columns="size.low").missing.tolist() == [1]
        assert ogive.sketch(source, columns="size").columns == ["size.low", "size.more.unit"]
        assert ogive.sketch(source, exclude="size").columns == ["n"]
        assert ogive.sketch(source, by="size").keys == [(1, "m"), (None, None)]
        model = ogive.Booster(n_trees=1).fit_stream(source, target="n")
        assert model.columns == ["size.low", "size.more.unit"]
    for columns in ([1], np.array([1])):
        assert ogive.sketch(table, columns=columns).columns == ["size.more.unit"]
    for source in (table, ds.dataset(path)):
        sketch = ogive.sketch(source, columns="size", weights=-1)
        assert sketch.columns == ["size.low", "size.more.unit"]
    assert ogive.sketch(table, columns=[1, 2]).columns == ["size.more.unit", "n"]
    bins = ogive.sketch(path).bins()
    codes = [bins.transform_one(row) for row in table.to_pylist()]
    assert codes == [[0, 0, 0], [255, 255, 1]] == bins.transform(table).tolist()
    assert ogive.Sketch().update(pl.from_arrow(table)).bins() == bins


@pytest.mark.parametrize("index", ["__index_level_0__", "__null_dask_index__"])
def test_a_stored_index_is_no_feature(tmp_path, index):
    pq.write_table(pa.table({"x": [1], index: [7]}), path := tmp_path / "in.parquet")
    assert ogive.sketch(ds.dataset(path)).columns == ["x"]
    assert ogive.sketch(ds.dataset(path), columns=index).max == 7
    with pytest.warns(UserWarning, match="index"):
        assert ogive.sketch(path).columns == ["x"]


def test_intervals_of_duckdb():
    spans = "select unnest([interval '1 day 2 microseconds', null, interval '-3 hours']) as d"
    sketch = ogive.sketch(duckdb.sql(spans))
    assert (sketch.kinds, sketch.missing) == (["duration"], 1)
    assert (sketch.min, sketch.max) == (-3 * 3600e6, 86_400e6 + 2)
    with pytest.raises(ValueError, match="'d' holds an interval of months"):
        ogive.sketch(duckdb.sql("select interval '1 month' as d"))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (iter([(1, 2)]), {}, "must be a table, not tuple"),
        ({"a": [1]}, {}, "not dict"),
        (3, {}, "not int"),
        ([[1, 2]], {"weights": [1]}, "names a column"),
        ([[1, 2]], {"epsilom": 0.1}, "epsilom"),
        ("in.csv", {"epsilom": 0.1}, "epsilom"),
        (dd.from_dict({"a": [1]}, npartitions=1), {}, "ogive.dask"),
    ],
)
def test_what_is_no_source(source, options, message):
    with pytest.raises(TypeError, match=message):
        ogive.sketch(source, **options)


@pytest.mark.parametrize(
    ("text", "largest"),
    [
        ("a;b\n1.234,5;1\n", 1234.5),
        ("a,b\n1,1\n?,1\n3,1\n", 3),
        ("a,b\n25/04/1970,1\n", 114 * 86_400e6),
        ("sales of 2024,\na,b\n1,2\n3,4\nthe end\n", 3),
        ("7,2\n3,4\n", 3),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_advice_is_in_keywords_that_work(tmp_path, text, largest):
    (path := tmp_path / "in.csv").write_text(text)
    options = {}
    for _ in range(3):
        try:
            sketch = ogive.sketch(path, **options)
            break
        except ValueError as error:
            assert "--" not in str(error)
            advice = re.search(r"(\w+=(\[.*?\]|'.*?'|\w+)(, (?=\w+=))?)+", str(error))[0]
            call = ast.parse(f"f({advice})", mode="eval").body
            options |= {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    assert options and sketch.max[0] == largest


def test_notes_on_files_are_warnings(tmp_path):
    pq.write_table(pa.table({"a": [1], "b": [[1]]}), tmp_path / "in.parquet")
    with pytest.warns(UserWarning, match="Skipped column 'b': its type is list"):
        assert ogive.sketch(tmp_path).columns == ["a"]


def test_chunks_of_pandas(tmp_path):
    (path := tmp_path / "in.csv").write_text("a,b\n1,\n2,\n3,x\n")
    with pd.read_csv(path, chunksize=2) as chunks:
        assert ogive.sketch(chunks).kinds == ["number", "category"]
