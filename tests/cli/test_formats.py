"""JSON Lines and Arrow files, against Python's own json and the table that was written."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._input.reading.json import json_lines


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 3000)


def write(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def values(name, path="s"):
    column = ogive.load(path)[name]
    return column.quantile((np.arange(column.count) + 0.5) / column.count).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_types_may_change_from_line_to_line(shell, seed):
    draw, rows, truth = random.Random(seed), [], []
    for line in range(900):
        number = draw.choice([line, line, line + 0.5] if line > 200 * seed else [line])
        cell = draw.choice([number] * 50 + [None, str(number), "NA"] * (seed % 2))
        other = draw.choice([1, "a", [1, "b"], {"k": 1}] if seed > 3 else [[1]])
        row = {"x": cell, "other": other, "in": {"y": -line, "tag": draw.choice("ab")}}
        rows.append({key: row[key] for key in draw.sample(list(row), 3) if row[key] is not None})
        truth += [] if cell in (None, "NA") else [number]
    write(rows)
    shell("sketch", "in.jsonl", "-o", "s", "--columns", "x,in")
    assert values("x") == truth and values("in.y") == list(range(-899, 1))
    assert ogive.load("s")["x"].missing == 900 - len(truth)
    assert ogive.load("s")["in.tag"].categories()[1].max() >= 450


@pytest.mark.parametrize("first", [float("nan"), 0.5])
def test_long_identifiers_stay_apart_beside_a_float(shell, first):
    write({"id": each} for each in [first, 10**17 + 1, 10**17 + 2])
    found = ogive.sketch("in.jsonl", categorical=["id=text"])["id"].categories()[0]
    assert found == ["0.5"] * (first == 0.5) + [str(10**17 + 1), str(10**17 + 2)]


@pytest.mark.filterwarnings("ignore:Column .k. is read as categories")
def test_a_number_among_text_has_one_spelling_and_nan_is_missing(shell):
    numbers = [{"k": each} for each in (1.0, 1e-7, 10**15, float("nan"))]
    write([{"k": "a"}] * 9 + numbers)
    write(numbers, "later.jsonl")
    column = ogive.sketch(["in.jsonl", "later.jsonl"])["k"]
    found, weights = column.categories()
    assert dict(zip(found, weights, strict=True)) == {"a": 9, "1": 2, "1e-07": 2, str(10**15): 2}
    assert column.missing == 2


def test_as_users_save_them(shell):
    text = (
        '\ufeff{"a": 1, "b": true}\r\n\r\n  {"b": false, "a": 2e0, "a": NaN} \r\n{"a": -Infinity}'
    )
    Path("in.ndjson.gz").write_bytes(gzip.compress(text.encode()))
    Path("in.json").write_text(text[1:], "utf-16")
    for arguments in (["in.ndjson.gz"], ["in.json", "--encoding", "utf-16"]):
        shell("sketch", *arguments, "-o", "s")
        assert (values("a"), values("b")) == ([-np.inf, 1], [0, 1])


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ('{"a": 1, "in": {"y', 'line 901: \'{"a": 1, "in": {"y\' is cut short'),
        ('{"a": 1} {"a": 2}\n', 'line 901: \'{"a": 1} {"a": 2}\' is not one whole object'),
        ("[1, 2]\n", "line 901: '[1, 2]' is not an object"),
        ('{"a": "many"}\n', "line 901, column 'a': 'many' is not a number"),
        ('{"a": 01}\n', "line 901: '{\"a\": 01}' is not JSON"),
        ('{"a": ' + "[" * 10**5 + "]" * 10**5 + "}\n", "line 901"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named(shell, ending, message):
    Path("in.jsonl").write_text('{"a": 1, "in": {"y": 2}}\n' * 900 + ending)
    assert message in shell.refuses("sketch", "in.jsonl", "-o", "s", "--all-columns")


def test_an_array_is_told_from_lines(shell):
    Path("in.json").write_text(json.dumps([{"a": 1}], indent=1))
    assert "jq -c '.[]'" in shell.refuses("sketch", "in.json", "-o", "s")


def test_other_columns_keep_their_cells(shell):
    write(rows := [{"a": n, "id": 2**60 + n, "tags": ["x"], "in": {"s": "é"}} for n in range(300)])
    Path("bins").write_text(ogive.Bins([[0.5]], columns=["a"]).to_json())
    shell("bucketize", "in.jsonl", "--bins", "bins", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [r | {"a": min(r["a"], 1)} for r in rows]


def test_format_chooses_among_a_folders_files(shell):
    Path("data").mkdir()
    write([{"a": 1}], "data/1.jsonl")
    shell("sketch", "data", "-o", "s")
    Path("data/2.csv").write_text("a\n2\n")
    shell("sketch", "data", "-o", "t")
    shell("sketch", "data", "-o", "u", "--format", "jsonl")
    assert [values("a", name) for name in "stu"] == [[1], [1, 2], [1]]


def stream_of(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, 7)
    return sink.getvalue().to_pybytes()


def test_arrow_files_and_streams(shell):
    table = pa.table({"c": pa.array(["a", "b"] * 50).dictionary_encode(), "x": range(100)})
    feather.write_feather(table, "in.feather", chunksize=9)
    Path("bare").write_bytes(stream_of(table))
    Path("in.arrows.gz").write_bytes(gzip.compress(stream_of(table[:30]) + stream_of(table[30:])))
    for name in ("in.feather", "bare", "in.arrows.gz"):
        shell("sketch", name, "-o", "s", "--all-columns")
        assert values("x") == list(range(100))
        assert ogive.load("s")["c"].categories()[1].tolist() == [50, 50]
    Path("cut").write_bytes(stream_of(table)[:-8])
    assert "cut short" in shell("sketch", "cut", "-o", "s").stderr
    Path("cut").write_bytes(stream_of(table)[:-20])
    assert "cut: cannot be read" in shell.refuses("sketch", "cut", "-o", "s")


def test_dictionaries_as_polars_writes_them(shell):
    frame = pl.DataFrame({"c": ["b", None, "a"], "x": [1, 2, 3]}).cast({"c": pl.Categorical})
    frame.with_columns(inner=pl.struct("c")).write_ipc("in.arrow")
    shell("sketch", "in.arrow", "-o", "s", "--all-columns")
    assert ogive.load("s").bins().categories == [["a", "b"], None, ["a", "b"]]
    shell("sketch", "in.arrow", "-o", "s")
    shell("bucketize", "in.arrow", "--bins", "s", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["c"].to_pylist() == ["b", None, "a"]
