"""Files that a real Spark writes, read by ogive and by DuckDB. `make test-spark` runs it."""

import datetime as dt
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = """
select id, if(id % 7 = 0, null, id / 8) as x, cast(id / 100 as decimal(12, 2)) as price,
    element_at(array('3.1', '3.10', 'a/b=c: 5%', null), int(id % 4) + 1) as release,
    int(2023 + id % 2) as year,
    element_at(array(timestamp'9999-12-31 23:59:59', timestamp'2024-03-04 08:30:00',
        timestamp'0001-01-01 00:00:00'), int(id % 3) + 1) as time,
    element_at(array(date'9999-12-31', date'1582-10-04', date'1000-03-01', date'0001-01-01',
        date'1500-02-28'), int(id % 5) + 1) as day
from range(0, 60, 1, 2)
"""
COLUMNS = ["id", "x", "price", "release", "year", "time", "day"]
REBASING = "datetimeRebaseModeInWrite", "int96RebaseModeInWrite"


@pytest.fixture(scope="module")
def lake(spark, tmp_path_factory):
    root = tmp_path_factory.mktemp("spark")
    try:
        rows = spark.sql(ROWS)
        rows.write.partitionBy("release", "year").parquet(f"{root}/parquet")
        rows.write.partitionBy("release").json(f"{root}/json")
        rows.write.csv(f"{root}/csv", header=True, compression="gzip")
        rows.where("id >= 30").write.json(f"{root}/half", compression="gzip")
        rows.where("id >= 30").write.json(f"{root}/zero")
        rows.write.orc(f"{root}/orc")
        stream = spark.readStream.schema(rows.schema).option("header", True).csv(f"{root}/csv")
        sink = stream.writeStream.option("checkpointLocation", f"{root}/progress")
        sink.trigger(availableNow=True).start(f"{root}/streamed").awaitTermination()
        for mode in REBASING:
            spark.conf.set(f"spark.sql.parquet.{mode}", "LEGACY")
        rows.write.parquet(f"{root}/legacy")
        spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MILLIS")
        rows.write.parquet(f"{root}/legacy-millis")
    finally:
        for name in (*REBASING, "outputTimestampType"):
            spark.conf.unset(f"spark.sql.parquet.{name}")
    # What a task leaves if it dies before its commit.
    shutil.copytree(root / "parquet/release=3.1", root / "parquet/_temporary/0/release=3.1")
    part = next(root.glob("streamed/part-*"))
    shutil.copy(part, part.with_name("part-00000-retried.parquet"))
    return root


@pytest.fixture(scope="module")
def truth(lake):
    """DuckDB knows nothing of the legacy calendar, so it reads the files in today's."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    files = f"read_parquet('{lake}/parquet/release=*/*/*.parquet', hive_partitioning = true)"
    table = database.sql(f"select {', '.join(COLUMNS)} from {files} order by id").arrow()
    return (table.read_all() if hasattr(table, "read_all") else table).to_pydict()


def check(sketch, truth):
    assert sorted(sketch.columns) == sorted(COLUMNS)
    for name, cells in truth.items():
        column, filled = sketch[name], sorted(cell for cell in cells if cell is not None)
        assert (column.count, column.missing) == (len(filled), cells.count(None)), name
        if name == "release":
            assert dict(zip(*column.categories()[:2], strict=True)) == Counter(filled)
            continue
        found = column.quantile((np.arange(len(filled)) + 0.5) / len(filled))
        assert found.tolist() == np.array(filled, found.dtype).tolist(), name


@pytest.mark.parametrize(
    "name",
    [
        *("parquet", "parquet/*", "parquet/**/*.parquet", "json", "json/**", "csv", "csv/*"),
        *("legacy", "legacy-millis", "streamed", "streamed/*.parquet"),
    ],
)
def test_the_values_are_duckdbs(lake, truth, name):
    assert len(truth["id"]) == 60 and max(truth["time"]) == dt.datetime(9999, 12, 31, 23, 59, 59)
    text = ["release=text"] if name.startswith("csv") else []  # CSV has no types
    check(ogive.sketch(f"{lake}/{name}", categorical=text), truth)


@pytest.mark.parametrize("name", ["half", "zero"])
def test_a_part_without_rows(lake, truth, name):
    assert len([*lake.glob(f"{name}/part-*")]) == 2
    sketch = ogive.sketch(lake / name, categorical=["release=text"])
    check(sketch, {column: cells[30:] for column, cells in truth.items()})


@pytest.mark.parametrize("name", ["parquet", "legacy"])
def test_bucketize_copies_times_as_they_are(lake, truth, name, tmp_path):
    Path(bins := tmp_path / "bins").write_text(ogive.Bins([[1.0]], columns=["x"]).to_json())
    arguments = "bucketize", lake / name, "--bins", bins, "-o", tmp_path / "copy.parquet"
    subprocess.run([sys.executable, "-m", "ogive", *arguments], check=True)
    copy = pq.read_table(tmp_path / "copy.parquet").sort_by("id").to_pydict()
    assert (copy["time"], copy["day"]) == (truth["time"], truth["day"])


def test_orc_is_refused_by_name(lake):
    with pytest.raises(ogive.ReadError, match="ORC"):
        ogive.sketch(lake / "orc")
