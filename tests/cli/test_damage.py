"""What the fuzzer found: odd names, false lengths and altered records."""

import json
import struct
import sys
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._input.reading import arrow_ipc

TABLE = pa.table({"x": [1.0, 2.0, 3.0, 4.0], "y": [*"abab"]})


@pytest.fixture
def rows(shell):
    pq.write_table(TABLE, "rows.parquet")
    return "rows.parquet"


def as_stream(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("suffix", ["csv", "jsonl.gz", "parquet", "arrow"])
def test_a_name_need_not_be_utf8(shell, rows, suffix):
    shell("sketch", rows, "-o", "first")
    for _ in range(2):  # the second run looks into what it replaces
        shell("bucketize", rows, "--bins", "first", "-o", f"caf\udce9.{suffix}")
    for _ in range(2):
        shell("sketch", f"caf\udce9.{suffix}", "-o", "codes", "--resume")
        assert ogive.load("codes")["x"].quantile([0, 1]).tolist() == [0, 3]
        assert ogive.load("codes")["x"].count == 4


@pytest.mark.parametrize("message", [0, 1])
def test_a_false_length_in_a_stream_takes_no_memory(shell, message):
    data = bytearray(as_stream(TABLE))
    struct.pack_into("<i", data, message * len(TABLE.schema.serialize()) + 4, 2**31 - 8)
    Path("rows.arrows").write_bytes(data)
    tracemalloc.start()
    try:
        assert "rows.arrows: cannot be read" in shell.refuses("sketch", "rows.arrows", "-o", "s")
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [b"outer", b"inner"])
def test_a_columns_name_that_is_not_utf8_blames_its_file(shell, name):
    data = as_stream(pa.table({"outer": [{"inner": 1}]}))
    Path("rows.arrows").write_bytes(data.replace(name, b"\xab" * len(name)))
    assert "rows.arrows: cannot be read" in shell.refuses("sketch", "rows.arrows", "-o", "s")


def test_a_nul_in_a_columns_name_is_refused(shell):
    pq.write_table(pa.table({"a\0b": ["x"]}), "rows.parquet")
    assert "holds a NUL" in shell.refuses("sketch", "rows.parquet", "--all-columns", "-o", "s")


def test_a_long_message_is_read_in_parts(shell, monkeypatch):
    monkeypatch.setattr(arrow_ipc, "READ_BYTES", 7)
    Path("rows.arrows").write_bytes(as_stream(TABLE) * 2)
    assert ogive.sketch("rows.arrows")["x"].histogram(4)[0].tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"columns": ["x", "x"]}, "a column is listed twice"),
        ({"columns": [7]}, "7 is out of place"),
        ({"files": [{"path": "a", "fingerprint": "1-1-1", "rows": -1}]}, "-1 is out of place"),
        ({"files": [{"path": "a", "fingerprint": ""}]}, "does not begin with a size"),
        ({"dialect": {"encoding": "hex"}}, "'hex' is not a text encoding"),
        ({"kinds": {"x": "colour"}}, "'colour' is not a valid Kind"),
        ({"by": ["y"]}, "the key 'y' has no kind"),
        ({"later": 1}, "'later' is not known"),
    ],
)
def test_an_altered_record_of_files_is_refused(shell, rows, change, cause):
    shell("sketch", rows, "-o", "s")
    (sketch := ogive.load("s")).metadata["ogive sketch"].update(change)
    sketch.save("s")
    line = shell.refuses("sketch", rows, "-o", "s", "--resume")
    assert "record of its files was altered" in line and line.endswith(cause)
    assert Path("s").read_bytes() == sketch.to_bytes()


@pytest.mark.parametrize("classes", [2, {"a": 0}, ["a"], ["a", 1]])
def test_a_programs_own_classes_must_name_each_class(shell, rows, classes):
    model = ogive.Booster("logistic", n_trees=1).fit(TABLE.select(["x"]), [0, 1, 1, 1], [9] * 4)
    model.metadata["classes"] = classes
    model.save("m")
    assert "metadata['classes'] must list" in shell.refuses("predict", rows, "--model", "m")
    model.metadata["classes"] = ["no", "yes"]
    model.save("m")
    assert shell("predict", rows, "--model", "m").stdout.count("\nyes,") == 4


@pytest.mark.parametrize("classes", [["a", "a"], [None, "a"]])
def test_classes_may_repeat_or_be_none_in_predictions_but_not_in_updates(shell, rows, classes):
    shell("train", rows, "--target", "y", "--objective", "logistic", "-o", "m")
    (model := ogive.load("m")).metadata["classes"] = classes
    model.save("m")
    shell("predict", rows, "--model", "m", "-o", "out.parquet")
    assert {*pq.read_table("out.parquet")["prediction"].to_pylist()} <= {*classes}
    assert "must list" in shell.refuses("train", rows, "--target", "y", "--update", "m", "-o", "n")


def test_a_record_must_fit_its_sketch_or_model(shell, rows):
    shell("sketch", rows, "-o", "s")
    (sketch := ogive.load("s")).metadata["ogive sketch"]["columns"] = ["x", "y"]
    sketch.save("s")
    assert "differ in their columns" in shell.refuses("sketch", rows, "-o", "s", "--resume")
    shell("train", rows, "--target", "y", "--objective", "logistic", "-o", "m")
    (model := ogive.load("m")).metadata["ogive train"]["target"] = "x"
    model.save("m")
    line = shell.refuses("train", rows, "--target", "x", "--update", "m", "-o", "n")
    assert line.endswith("the target 'x' is a feature too")


def test_a_folders_record_deletes_nothing_outside_it(shell, rows):
    shell("sketch", rows, "-o", "s")
    shell("bucketize", rows, "--bins", "s", "-o", "out/")
    header, _, line = Path(".out.ogive").read_text().splitlines()
    Path("out", rows).rename("kept.parquet")
    line = json.dumps(json.loads(line) | {"place": "../kept.parquet"})
    Path(".out.ogive").write_text(f"{header}\n{line}\n")
    assert "is not a record of out" in shell.refuses("bucketize", rows, "--bins", "s", "-o", "out/")
    assert Path("kept.parquet").exists()


def test_classes_that_share_a_column_are_refused(shell, rows):
    model = ogive.Booster("softmax", n_trees=1).fit(TABLE.select(["x"]), [0, 1, 2, 2], [9] * 4)
    model.metadata["classes"] = ["a", "a", "b"]
    model.save("m")
    assert "classes repeat a name" in shell.refuses("predict", rows, "--model", "m")
