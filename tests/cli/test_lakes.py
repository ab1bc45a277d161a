"""Delta and Iceberg tables, as their own libraries write them."""

import datetime as dt
import gzip
import json
import os
import shutil
import struct
import sys
from decimal import Decimal
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.table.update import snapshot
from pyiceberg.transforms import MonthTransform
from pyiceberg.typedef import Record
from pyroaring import BitMap

import ogive
from ogive._input.reading.parquet import ParquetSource

pytestmark = pytest.mark.filterwarnings("ignore:(Skipped c|C)olumn")
KEYS = ["a b/c%20+é", None, "01", "1", "null"]


def rows(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "x": pa.array([each / 4 for each in ids], pa.float32()),
            "k": [KEYS[each % 5] for each in ids],
            "day": [dt.date(2024, 1 + each % 2, 1) for each in ids],
            "size": [{"low": each, "tags": [{"n": -each}]} for each in ids],
        }
    )


def copied(shell, *names):
    """The rows that the command reads, by way of `bucketize`, which leaves `id` as its rank."""
    Path("bins").write_text(ogive.Bins([np.arange(0.5, 250)], columns=["id"]).to_json())
    shell("bucketize", *names, "--bins", "bins", "-o", "copy.parquet")
    return listed(pq.read_table("copy.parquet"))


def listed(table):
    return sorted(pa.table(table).to_pylist(), key=lambda row: row["id"])


def ids(shell, *names):
    return [row["id"] for row in copied(shell, *names)]


@pytest.fixture
def catalog(shell, tmp_path):
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("lake")
    yield catalog
    catalog.close()


@pytest.fixture(params=["Delta", "Iceberg"])
def table(request, shell, catalog):
    """At lake/t, with the ids 10 to 39, and dead files. `table(rows)` appends."""
    if request.param == "Delta":
        write_deltalake("lake/t", rows(100, 150), partition_by=["day"])
        write_deltalake("lake/t", rows(0, 40), mode="overwrite")
        DeltaTable("lake/t").delete("id < 10")
        return Writer(lambda: DeltaTable("lake/t"), "lake/t/day=2024-01-01")
    iceberg = catalog.create_table("lake.t", rows(0, 1).schema)
    with iceberg.update_spec() as spec:
        spec.add_identity("day")
    iceberg.append(rows(100, 150))
    iceberg.overwrite(rows(0, 40))
    iceberg.delete("id < 10")
    return Writer(lambda: catalog.load_table("lake.t"), "lake/t/data/day=2024-01-01")


class Writer:
    def __init__(self, load, january):
        self.load, self.january = load, january

    def append(self, more):
        if isinstance(table := self.load(), DeltaTable):
            write_deltalake(table, more, mode="append")
        else:
            table.append(more)


def test_no_way_of_naming_a_table_counts_dead_files(shell, table):
    assert copied(shell, "lake/t") == listed(rows(10, 40))
    Path("link").symlink_to(table.january)
    expanded = [*Path("lake/t").iterdir()], [*Path("lake").rglob("*.parquet")]
    for names in (
        ["lake"],
        ["lake/*"],
        ["lake/t/*"],
        ["lake/**"],
        ["**/t/**/*.parquet"],
        *expanded,
    ):
        assert ids(shell, *names) == [*range(10, 40)], names
    assert ids(shell, "lake/t", "link", "lake") == [*range(10, 40)]
    for name in (table.january, "link", "link/*"):
        assert ids(shell, name) == [*range(10, 40, 2)]


def test_a_table_that_was_copied_or_moved_is_read_where_it_is(shell, table):
    shutil.copytree("lake/t", "far away/region=eu/t#1")
    table.append(rows(40, 50))
    assert ids(shell, "far away") == [*range(10, 40)]
    os.rename("lake", "moved")
    assert ids(shell, "moved/t") == [*range(10, 50)]
    assert ogive.sketch("far away")["region"].categories()[0] == ["eu"]


def test_every_command_and_python_read_the_current_rows(shell, table):
    older = table.load()
    table.append(rows(40, 50))
    assert ogive.sketch(older)["id"].count == 30
    for source in ("lake/t", table.load(), [Path("lake")]):
        sketch = ogive.sketch(source, exclude=["size"])
        assert sketch.columns == ["id", "x", "k", "day"]
        assert (sketch["id"].count, sketch["id"].min, sketch["id"].max) == (40, 10, 49)
    assert "40 rows" in shell("sketch", "lake/t", "-o", "s").stdout
    shell("compare", "s", "lake/t")
    shell("train", "lake/t", "--target", "x", "--columns", "id,k", "--n-trees", 2, "-o", "m")
    shell("predict", "--model", "m", "lake/t", "--keep", "id", "-o", "p.csv")
    assert sorted(pd.read_csv("p.csv").id) == [*range(10, 50)]


def test_a_table_without_rows_has_its_columns(shell, table):
    table.load().delete()
    assert "0 rows, 2 columns" in shell("sketch", "lake/t", "-o", "s").stdout
    assert copied(shell, "lake") == []
    assert pq.read_schema("copy.parquet").names == rows(0, 1).schema.names


def test_resume_reads_only_appended_files_and_follows_deletes(shell, table, monkeypatch):
    def resumed(name):
        read.clear()
        shell("bucketize", name, "--bins", "bins", "-o", "codes/", "--resume")
        assert ids(shell, "codes") == (live := ids(shell, name))
        read.clear()
        shell("sketch", name, "-o", "s", "--resume")
        sketch = ogive.load("s")["id"]
        assert (sketch.count, sketch.min, sketch.max) == (len(live), live[0], live[-1])
        return len(read)

    read, batches = set(), ParquetSource.batches
    monkeypatch.setattr(
        ParquetSource, "batches", lambda file, *rest: read.add(file.path) or batches(file, *rest)
    )
    copied(shell, "lake/t")
    assert resumed("lake/t") == 2
    table.append(rows(40, 41))
    assert resumed("lake/t") == 1
    table.load().delete("id < 15")
    assert resumed("lake/t") == 3
    shutil.copytree("lake", "moved")
    assert resumed("moved/t") == 0
    table.load().delete()
    assert ": 0 rows" in shell("sketch", "lake/t", "-o", "s", "--resume").stdout
    table.append(rows(0, 2))
    assert resumed("lake/t") == 2


def test_naming_one_partition_leaves_the_other_live_files_counted(shell, table):
    copied(shell, "lake/t")
    sketch, mirror = ("sketch", "-o", "s"), ("bucketize", "--bins", "bins", "-o", "codes/")
    for command in sketch, mirror:
        shell(*command, "lake/t")
    table.load().delete("id < 15")
    os.rename("lake", "moved")
    january = table.january.replace("lake", "moved")
    for command in sketch, mirror:
        assert "name the whole table" in shell.refuses(*command, january, "--resume")
        shell(*command, "moved/t", "--resume")
        shell(*command, january, "--resume")
    assert (ogive.load("s")["id"].count, ids(shell, "codes")) == (25, [*range(15, 40)])


def test_resume_follows_a_tables_schema(shell, catalog):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    table.append(rows(0, 5))
    shell("sketch", "lake", "-o", "s")
    with table.update_schema() as schema:
        schema.rename_column("x", "y").add_column("tip", types.DoubleType())
    shell("sketch", "lake", "-o", "s", "--resume")
    assert (ogive.load("s").columns, ogive.load("s")["y"].count) == (["id", "y", "tip"], 5)


def test_keep_spares_the_outputs_of_a_tables_deleted_rows(shell, table):
    copied(shell, "lake/t")
    shell(*(mirror := ("bucketize", "lake/t", "--bins", "bins", "-o", "codes/")), "--gone", "keep")
    table.load().delete("day = '2024-01-01'")
    shell(*mirror, "--resume")
    table.append(rows(40, 42))
    shell(*mirror, "--resume")
    table.load().delete("id = 11")
    assert "may repeat them" in shell.refuses(*mirror, "--resume")
    assert ids(shell, "codes") == [*range(10, 42)]
    shell(*mirror, "--resume", "--gone", "drop")
    assert ids(shell, "codes") == ids(shell, "lake/t")


def test_a_model_never_learns_a_tables_rewritten_rows_again(shell, table):
    update = "train", "lake/t", "--update", "m", "--target", "x", "--columns", "id", "--n-trees", 1
    shell(*update)
    table.load().delete("day = '2024-01-01'")
    assert "--gone keep" in shell.refuses(*update)
    assert "nothing new" in shell(*update, "--gone", "keep").stdout
    table.append(rows(40, 42))
    assert "2 new rows" in shell(*update).stdout
    table.load().delete("id = 11")
    assert "may repeat them" in shell.refuses(*update)


def test_a_table_that_was_counted_as_plain_files_goes_on(shell):
    """As version 2.0 counted it, with any dead files."""
    update = "train", "t", "--update", "m", "--target", "x", "--columns", "id", "--n-trees", 1
    write_deltalake("t", rows(0, 10))
    os.rename("t/_delta_log", "log")
    shell(*update)
    os.rename("log", "t/_delta_log")
    write_deltalake("t", rows(10, 12), mode="append")
    assert "2 new rows" in shell(*update).stdout
    DeltaTable("t").optimize.compact()
    os.rename("t/_delta_log", "log")
    assert "24 rows" in shell("sketch", "t", "-o", "s", "--columns", "id").stdout
    os.rename("log", "t/_delta_log")
    assert "12 rows" in shell("sketch", "t", "-o", "s", "--resume").stdout


def test_a_live_file_that_is_gone_is_an_error(shell, table):
    shutil.rmtree(table.january)
    assert "its table lists it, but it is gone" in shell.refuses("sketch", "lake", "-o", "s")


def test_a_table_at_a_url_is_refused(shell, table):
    memory = fsspec.filesystem("memory")
    memory.put("lake", "/lake", recursive=True)
    try:
        for name in ("lake", "lake/t/**/*.parquet", table.january, f"{table.january}/*"):
            assert "not read from a URL" in shell.refuses("sketch", f"memory://{name}", "-o", "s")
    finally:
        memory.rm("/lake", recursive=True)


def test_a_table_in_an_archive_is_refused(shell, table):
    shutil.make_archive("own", "zip", "lake/t")
    shutil.make_archive("all", "zip", "lake")
    for url in ("zip://**/*.parquet::own.zip", "zip://t/**/*.parquet::all.zip", "zip://::all.zip"):
        assert "not read from a URL" in shell.refuses("sketch", url, "-o", "s")


def test_without_its_library_a_table_is_refused(shell, table, monkeypatch):
    for name in ("delta", "iceberg"):
        monkeypatch.delitem(sys.modules, f"ogive._input.reading.lakes.{name}", raising=False)
    for name in ("deltalake", "pyiceberg.io.pyarrow"):
        monkeypatch.setitem(sys.modules, name, None)
    line = shell.refuses("sketch", "lake/**/*.parquet", "-o", "s")
    assert "ogive[lakes]" in line and ("Delta" in line or "Iceberg" in line)


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_delta_through_updates_compaction_and_new_columns(shell, mapping):
    def check():
        assert copied(shell, "t") == listed(DeltaTable("t").scan().read_all())

    settings = {"delta.columnMapping.mode": mapping}
    write_deltalake("t", rows(0, 20), partition_by=["k"], configuration=settings)
    write_deltalake("t", rows(20, 40), mode="append")
    assert copied(shell, "t") == listed(rows(0, 40))
    DeltaTable("t").update({"x": "x + 100"}, predicate="id > 30")
    DeltaTable("t").create_checkpoint()
    check()
    if mapping == "none":
        DeltaTable("t").optimize.compact()
        wider = rows(40, 45).append_column("price", [[Decimal("1.50")] * 5])
        write_deltalake("t", wider, mode="append", schema_mode="merge")
        check()
        narrower = rows(0, 5).select(["id", "day"]).rename_columns(["id", "when"])
        write_deltalake("t", narrower, mode="overwrite", schema_mode="overwrite", partition_by=[])
        check()


def commit(*actions):
    """What Spark would write to Delta's log."""
    path = Path(f"t/_delta_log/{DeltaTable('t').version() + 1:020}.json")
    path.write_text("\n".join(map(json.dumps, actions)))


def first_action(kind):
    lines = Path(f"t/_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def delete_by_vector(positions):
    """An inline deletion vector: a Roaring bitmap, in Z85."""
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    data = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(positions).serialize()
    words = np.frombuffer(data + bytes(-len(data) % 4), ">u4").tolist()
    text = "".join(digits[word // 85**power % 85] for word in words for power in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(data)}
    add = first_action("add")
    commit(
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector | {"cardinality": len(positions)}}},
    )


def test_deltas_deletion_vectors(shell, monkeypatch):
    monkeypatch.setattr("ogive._input.reading.parquet.BATCH_CELLS", 50)
    settings = {"delta.enableDeletionVectors": "true"}
    data = rows(0, 60).set_column(2, "k", [[KEYS[0]] * 60])
    write_deltalake("t", data, partition_by=["k"], configuration=settings)
    shell("sketch", "t", "-o", "s")
    delete_by_vector(dead := [0, 9, *range(10, 30), 41])
    assert f"{60 - len(dead)} rows" in shell("sketch", "t", "-o", "s", "--resume").stdout
    assert ids(shell, "t") == sorted({*range(60)} - {*dead})
    assert copied(shell, "t") == listed(DeltaTable("t").scan().read_all())
    assert ogive.sketch("t", columns=["k"]).count.tolist() == [60 - len(dead)]


def test_sparks_times_and_widened_columns_in_delta(shell):
    end = dt.datetime(9999, 12, 31, tzinfo=dt.UTC)
    data = pa.table({"id": [7], "t": [end], "x": [0.5]})
    write_deltalake("t", data)
    narrow = data.cast(pa.schema({"id": pa.int8(), "t": data["t"].type, "x": pa.float32()}))
    path = Path("t", first_action("add")["path"])
    pq.write_table(narrow, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert copied(shell, "t") == listed(data)
    assert pq.read_schema("copy.parquet").field("x").type == pa.float64()


def test_an_unknown_feature_of_delta_is_refused_by_name(shell):
    write_deltalake("t", rows(0, 5))
    features = {"readerFeatures": ["futureThing"], "writerFeatures": ["futureThing"]}
    commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    assert "futureThing" in shell.refuses("sketch", "t", "-o", "s")


def test_iceberg_through_hidden_partitions_and_changes_of_schema(shell, catalog):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    table.append(rows(0, 10))
    with table.update_spec() as spec:
        spec.add_identity("k")
    table.append(rows(10, 19))
    with table.update_spec() as spec:
        spec.add_field("day", MonthTransform(), "month")
    (hidden := Path("lake/t/data/k=x/month=2024-02/a.parquet")).parent.mkdir(parents=True)
    pq.write_table(rows(19, 20).drop_columns("x"), hidden)
    table.add_files([str(hidden.absolute())])
    assert copied(shell, "lake") == listed(table.scan().to_arrow())
    assert ogive.sketch("lake", exclude=["size"]).columns == ["id", "x", "k", "day"]
    with table.update_schema() as schema:
        schema.rename_column("size.low", "least").rename_column("size.tags.element.n", "m")
        schema.update_column("id", types.LongType()).delete_column("x")
        schema.add_column(("size", "high"), types.DoubleType()).rename_column("k", "key")
    with table.update_schema() as schema:
        schema.add_column("x", types.StringType())
    assert (found := copied(shell, "lake")) == listed(table.scan().to_arrow())
    size = {"least": 1, "tags": [{"m": -1}], "high": None}
    assert found[1] == {"id": 1, "key": None, "day": dt.date(2024, 2, 1), "size": size, "x": None}


def test_files_added_to_iceberg_from_elsewhere(shell, catalog, tmp_path):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    for start in (0, 5):
        Path(f"old/n={start}").mkdir(parents=True)
        pq.write_table(rows(start, start + 5), path := tmp_path / f"old/n={start}/a.parquet")
        table.add_files([str(path)])
    with table.update_schema() as schema:
        schema.rename_column("x", "y")
    assert copied(shell, "lake") == listed(rows(0, 10).rename_columns({"x": "y"}))


def add_deletes(table, content, positions, monkeypatch):
    """PyIceberg reads delete files, but only Spark and Flink write them."""
    target = next(iter(table.scan().plan_files())).file.file_path
    path = Path(f"lake/t/data/deletes-{positions[0]}.parquet").absolute()
    pq.write_table(pa.table({"file_path": [target] * len(positions), "pos": positions}), path)
    file = DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(positions),
        file_size_in_bytes=path.stat().st_size,
    )
    with monkeypatch.context() as patch, table.transaction() as transaction:
        patch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
        with snapshot.UpdateSnapshot(transaction, table.io).fast_append() as append:
            append.append_data_file(file)


def test_icebergs_delete_files(shell, catalog, monkeypatch):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    table.append(rows(0, 10))
    for positions, left in (([9, 2], 8), ([0, 2], 7)):
        add_deletes(table, DataFileContent.POSITION_DELETES, positions, monkeypatch)
        assert f"s: {left} rows" in shell("sketch", "lake", "-o", "s", "--resume").stdout
    table.append(rows(10, 12))
    assert copied(shell, "lake") == listed(table.scan().to_arrow())
    shutil.copytree("lake", "other")
    assert ids(shell, "other/**/*.parquet") == [1, 3, 4, 5, 6, 7, 8, 10, 11]
    add_deletes(table, DataFileContent.EQUALITY_DELETES, [1], monkeypatch)
    assert "equality deletes" in shell.refuses("sketch", "lake", "-o", "s")


def test_icebergs_metadata_in_another_folder(shell, catalog, tmp_path):
    elsewhere = {"write.metadata.path": f"file://{tmp_path}/lake/t/log"}
    table = catalog.create_table("lake.t", rows(0, 1).schema, properties=elsewhere)
    table.append(rows(0, 5))
    table.delete("id < 2")
    assert ogive.sketch(table)["id"].count == 3
    assert ids(shell, table.metadata_location) == [2, 3, 4]
    assert "name its current metadata file" in shell.refuses("sketch", "lake", "-o", "s")


def test_icebergs_metadata_under_other_names(shell, catalog):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    table.append(rows(0, 5))
    table.delete("id < 2")
    last = Path(table.metadata_location.removeprefix("file://"))
    packed = last.rename(f"{last}.gz")
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    assert "cannot be read" in shell.refuses("sketch", "lake", "-o", "s")  # and no older one is
    last.write_bytes(gzip.decompress(packed.read_bytes()))
    for path in [*last.parent.glob("*.metadata.json*")]:
        path.rename(path.with_name(path.name[6:]))  # without their numbers
    assert "name that file" in shell.refuses("sketch", "lake", "-o", "s")
    assert ids(shell, last.with_name(last.name[6:])) == [2, 3, 4]


def test_icebergs_current_metadata_is_never_guessed(shell, catalog):
    table = catalog.create_table("lake.t", rows(0, 1).schema)
    table.append(rows(0, 5))
    first = Path(table.metadata_location.removeprefix("file://"))
    shutil.copy(first, first.with_name(f"{first.name[:6]}0{first.name[6:]}"))  # lost a race
    assert "name that file" in shell.refuses("sketch", "lake", "-o", "s")
    table.append(rows(5, 10))
    assert ids(shell, "lake") == [*range(10)]
    assert ids(shell, first) == [*range(5)]
    assert "two versions" in shell.refuses("sketch", first, table.metadata_location, "-o", "s")
    catalog.drop_table("lake.t")
    (table := catalog.create_table("lake.t", rows(0, 1).schema)).append(rows(20, 22))
    assert "name that file" in shell.refuses("sketch", "lake", "-o", "s")
    assert ids(shell, table.metadata_location) == [20, 21]
