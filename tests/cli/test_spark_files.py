"""Files in the shapes that Spark and Hive leave. `tests/interop/spark.py` has Spark's own."""

import datetime as dt
import gzip
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._input.kinds import Kind

pytestmark = pytest.mark.filterwarnings("ignore:Passed over")
END, START = dt.datetime(9999, 12, 31, 23, 59, 59), dt.datetime(1, 1, 1)


def put(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def x(*values):
    return pa.table({"x": values})


def values(shell, *names):
    shell("sketch", *names, "-o", "s")
    sketch = ogive.load("s")["x"]
    return sketch.quantile((np.arange(sketch.count) + 0.5) / sketch.count).tolist()


def test_a_glob_reads_what_the_folder_does(shell):
    put("lake/_day=1/part-00000-a.c000.snappy.parquet", x(1))
    put("lake/_day=2/part-00000-a.c000.snappy.parquet", x(2))
    put("lake/_day=2/part-00001-a.c000.snappy.parquet", "")
    put("lake/_temporary/0/task_1/_day=2/part-00000-a.c000.snappy.parquet", x(2))
    put("lake/_common_metadata", x(9))
    for name in ("_SUCCESS", "_committed_12", "._SUCCESS.crc", "_day=1/a.crc", "_day=1_$folder$"):
        put(f"lake/{name}", "x\n9\n")
    for name in ("lake", "lake/*", "lake/**", "lake/**/*", "lake/**/*.parquet", "lake/*/*"):
        assert values(shell, name) == [1, 2], name
    for pattern in ("*", "**/*.parquet"):  # as a shell expands them
        assert values(shell, *Path("lake").glob(pattern)) == [1, 2]
    for name in ("lake/_temporary", "lake/_temp*/**/*.parquet"):
        assert values(shell, name) == [2]
    assert "only dead, empty or hidden" in shell.refuses("sketch", "lake/*/*01-a*", "-o", "s")


def test_every_format_in_a_folder_is_read(shell):
    put("d/a.csv", "x\n1\n")
    put("d/b.jsonl", '{"x": 2}\n')
    put("d/part-00000.json", '{"x": 3}\n')
    put("d/part-00001-5f0c.c000.json.gz", gzip.compress(b'{"x": 4}\n'))
    put("d/part-00002-5f0c.c000.json.gz", gzip.compress(b""))
    put("d/000000_0", x(5))
    put("d/000000_0_copy_1", x(6))
    put("d/part-r-00000", '{"x": 7}\n')
    put("d/0000_part_00", x(8))
    for name in ("schema.json", "LICENSE", "part-00003.csv._COPYING_", "000001_0.crc"):
        put(f"d/{name}", '{"x": 99}\n')
    assert values(shell, "d") == [*range(1, 9)]
    assert "Passed over 3 names" in shell("sketch", "d", "-o", "s").stderr
    put("only/events.json", '{"x": 1}\n')
    assert values(shell, "only") == [1]
    put("d/part-00004.snappy.orc", b"ORC\0")
    assert "part-00004.snappy.orc: ORC" in shell.refuses("sketch", "d", "-o", "s")


def test_hives_text_has_no_header(shell):
    put("t/000000_0", "a, b\x01\\N\nc\x012\n")
    sketch = ogive.sketch("t")
    assert sketch["column1"].categories()[0] == ["a, b", "c"]
    assert (sketch["column2"].max, sketch["column2"].missing) == (2, 1)


def test_hives_text_has_no_quotes_and_no_footer(shell, small_batches):
    names = ['"Weird Al" Y', '"open', " b ", 'c"'] * 300 + ["Total"]
    put("t/000000_0", "\r\n".join(f"{name}\x01{n}" for n, name in enumerate(names)))
    sketch = ogive.sketch("t")
    assert {*sketch["column1"].categories()[0]} == {*names}
    assert sketch["column2"].count == len(names)
    put("part-00000.csv", 'k\x01n\n"a\x01b"\x011\n')  # as Spark writes with that delimiter
    assert ogive.sketch("part-00000.csv")["k"].categories()[0] == ["a\x01b"]


def test_only_what_a_streaming_job_committed_is_read(shell):
    for name, value in (("a", 1), ("b", 2), ("failed", 2)):
        put(f"out/part-00000-{name}.csv", f"x\n{value}\n")
    for batch, name in (("0", "a"), ("1.compact", "b")):
        entry = {"path": f"file:///elsewhere/part-00000-{name}.csv", "action": "add"}
        put(f"out/_spark_metadata/{batch}", f"v1\n{json.dumps(entry)}")
    assert values(shell, "out") == values(shell, "out/*.csv") == [1, 2]


def bucketized(shell, name):
    put("bins", ogive.Bins([[0.0]], columns=["x"]).to_json())
    shell("bucketize", name, "--bins", "bins", "-o", "copy.parquet")
    return pq.read_table("copy.parquet").drop_columns("x").to_pydict()


def test_int96_times_do_not_wrap(shell):
    times = {"t": [START, END], "s": [{"t": END}, None], "l": [[START], []]}
    table = pa.table({"x": [1, 2], **times})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    sketch = ogive.sketch("a.parquet", columns=["t", "s.t"])
    assert (sketch["t"].min, sketch["s.t"].min) == (np.datetime64(START), np.datetime64(END))
    assert bucketized(shell, "a.parquet") == times


@pytest.mark.parametrize(
    "facts",
    [
        {"org.apache.spark.version": "2.4.8"},
        {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""},
        {"writer.date.proleptic": "false"},
    ],
)
def test_julian_dates_keep_their_spelling(shell, facts):
    """The days are those of java.sql.Date for these dates."""
    days = pa.array([-719_164, -354_280, -141_428, -141_427, None], pa.date32())
    dates = [dt.date(*each) for each in ((1, 1, 1), (1000, 1, 1), (1582, 10, 4), (1582, 10, 15))]
    put("a.parquet", pa.table({"x": range(5), "d": days}).replace_schema_metadata(facts))
    assert bucketized(shell, "a.parquet") == {"d": [*dates, None]}


def test_legacy_times_that_depend_on_a_zone_are_refused(shell):
    times = pa.array([(-719_164 * 86_400 + 1) * 10**6], pa.timestamp("us", "UTC"))
    for zone in ("UTC", "Asia/Tokyo"):
        facts = {"org.apache.spark.legacyDateTime": "", "org.apache.spark.timeZone": zone}
        put(f"{zone}/a.parquet", pa.table({"t": times}).replace_schema_metadata(facts))
    assert ogive.sketch("UTC")["t"].min == np.datetime64("0001-01-01T00:00:01")
    with pytest.raises(ogive.ReadError, match="before 1900 in a legacy calendar") as caught:
        ogive.sketch("Asia")
    assert caught.value.column == "t"


@pytest.mark.parametrize(
    ("keys", "kind", "labels"),
    [
        (["3.1", "3.10"], "category", ["3.1", "3.10"]),
        (["3", "3.0"], "category", ["3", "3.0"]),
        (["1", "01"], "category", ["01", "1"]),
        (["10", "09"], "number", ["09", "10"]),
        (["1000", "1e3"], "category", ["1000", "1e3"]),
        (["7", "a%2Fb%3D%25"], "category", ["7", "a/b=%"]),
        (["NA"], "category", ["NA"]),
        (["1", "%201"], "category", ["1", " 1"]),
        (["2", "-1"], "number", [-1, 2]),
        (["__HIVE_DEFAULT_PARTITION__", "a"], "category", ["a", None]),
        (["2024-03", "2024-03-01"], "category", ["2024-03", "2024-03-01"]),
        (["2024-03-04", "unknown"], "category", ["2024-03-04", "unknown"]),
    ],
)
def test_a_keys_kind_does_not_depend_on_the_order_of_files(shell, keys, kind, labels):
    for order in itertools.permutations(keys):
        shutil.rmtree("lake", ignore_errors=True)
        for index, key in enumerate(order):
            put(f"lake/{index}/k={key}/a.csv", f"x\n{index}\n")
            shell("sketch", "lake", "--by", "k", "-o", f"by-{order}", "--resume")
            shell("sketch", "lake", "--all-columns", "-o", f"all-{order}", "--resume")
        resumed = ogive.load(f"all-{order}")["k"]
        assert (resumed.kinds, resumed.count + resumed.missing) == ([kind], len(keys))
        assert {*ogive.load(f"by-{order}")} == {*labels}
        assert ogive.sketch("lake")["k"].kinds == [kind]
        shell("sketch", "lake", "--by", "k", "-o", "by")
        assert {*ogive.load("by")} == {*labels}


def test_a_key_that_the_first_file_lacks(shell):
    for folder in ("a", "k=1", "k=x"):
        put(f"lake/{folder}/a.csv", "x\n1\n")
    shell("sketch", "lake", "--all-columns", "--allow-absent", "-o", "s")
    assert sorted(ogive.load("s")["k"].categories()[0]) == ["1", "x"]


def test_a_key_whose_rows_cannot_be_counted_again_keeps_its_values_apart(shell):
    run = "sketch", "lake", "--by", "hour", "-o", "s", "--resume", "--gone", "keep"
    for hour in ("23", "00"):
        shutil.rmtree("lake", ignore_errors=True)
        put(f"lake/hour={hour}/a.csv", f"x\n{hour}\n")
        shell(*run)
    assert {*ogive.load("s")} == {0, 23}
    put("lake/hour=023/a.csv", "x\n5\n")
    assert "give the key 'hour' another kind" in shell.refuses(*run)


def test_fractions_that_version_2_read_as_numbers_go_on(shell, monkeypatch):
    run = "sketch", "lake", "--all-columns", "-o", "s", "--resume"
    put("lake/v=3.1/a.csv", "x\n1\n")
    with monkeypatch.context() as patch:
        patch.setattr(
            "ogive._input.reading.columns.choosing.key_kind", lambda *_, **__: Kind.NUMBER
        )
        shell(*run)
    put("lake/v=3.2/a.csv", "x\n2\n")
    assert "(1 new)" in shell(*run).stdout and ogive.load("s")["v"].max == 3.2
    put("lake/v=3.10/a.csv", "x\n3\n")
    shell(*run)
    assert sorted(ogive.load("s")["v"].categories()[0]) == ["3.1", "3.10", "3.2"]
