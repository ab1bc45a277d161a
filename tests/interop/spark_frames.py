"""`ogive.spark` on a real local Spark, beside ogive in Python. `make test-spark` runs it."""

import contextlib
import datetime as dt
import doctest
import io
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F

import ogive
import ogive.spark
from ogive._spark import mapping, merging, partitions

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
N_ROWS = 600
SHARES = np.linspace(0, 1, 101)


def make_table():
    random = np.random.default_rng(0)
    whole = random.integers(-50, 50, N_ROWS).tolist()
    floats = [*random.normal(size=N_ROWS - 4), np.nan, np.inf, -np.inf, -0.0]
    hours = [dt.datetime(2024, 11, 3, 6) + dt.timedelta(minutes=20 * each) for each in whole]
    columns = {
        "double": pa.array(floats),
        "float": pa.array(floats, pa.float32()),
        "byte": pa.array(whole, pa.int8()),
        "long": pa.array([2**53 - 60 + each for each in whole]),
        "decimal": pa.array([Decimal(each) / 8 for each in whole], pa.decimal128(38, 10)),
        "flag": pa.array([each > 0 for each in whole]),
        "text": pa.array([["", "é", "It's", "a", "A"][each % 5] for each in whole]),
        "date": pa.array([dt.date(1582, 10, 10) + dt.timedelta(each) for each in whole]),
        "naive": pa.array(hours),
        "zoned": pa.array(hours, pa.timestamp("us", "UTC")),
        "span": pa.array([dt.timedelta(seconds=each) for each in whole]),
    }
    nulls = {
        name: cells.take(pa.array(np.arange(N_ROWS), mask=random.random(N_ROWS) < 0.1))
        for name, cells in columns.items()
    }
    return pa.table({"id": np.arange(N_ROWS), **nulls})


TABLE = make_table()
FEATURES = TABLE.drop_columns("id")


@pytest.fixture(scope="module")
def frame(spark):
    rows = spark.createDataFrame(TABLE)  # which takes every time to have a zone
    return rows.withColumn("naive", rows.naive.cast("timestamp_ntz")).coalesce(2).cache()


@pytest.fixture(params=["Bucketizer", "Python"])
def route(request, monkeypatch):
    """Run the test on both ways in which plain numbers can be coded."""
    if request.param == "Python":
        monkeypatch.setattr(mapping, "can_bucketize", lambda *arguments: False)
    return request.param


@pytest.fixture(params=["quick writer", "mapInArrow"])
def writer(request, monkeypatch):
    """Run the test on both ways in which rows reach a sketch."""
    if request.param == "mapInArrow":
        monkeypatch.setattr(partitions, "_has_quick_writer", lambda frame: False)


@contextlib.contextmanager
def settings(spark, **values):
    values = {f"spark.sql.{name.replace('_', '.')}": value for name, value in values.items()}
    before = {name: spark.conf.get(name) for name in values}
    try:
        for name, value in values.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)


def skewed(spark):
    """Of 20 partitions, some are empty, one has only nulls, and the others follow each other."""
    rows = spark.range(0, 100_000, 1, 20).where("id div 5000 not in (0, 6, 7, 19)")
    return rows.selectExpr("if(id div 5000 = 3, null, sqrt(id) + sin(id)) x", "id % 4 + 0.5D w")


def sketch_skewed(spark, frame=None):
    return ogive.spark.sketch(skewed(spark) if frame is None else frame, weights="w", epsilon=0.01)


@pytest.fixture(scope="module")
def reference(spark):
    return sketch_skewed(spark)


def assert_alike(found, expected):
    assert (found.columns, found.kinds) == (expected.columns, expected.kinds)
    for name in ("count", "missing", "total_weight"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_array_equal(found.quantile(SHARES), expected.quantile(SHARES))


def plan_of(frame):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        frame.explain()
    return text.getvalue()


@pytest.mark.parametrize(
    "changes",
    [
        {"session_timeZone": "America/New_York"},
        {
            "session_timeZone": "GMT+05:30",
            "execution_arrow_useLargeVarTypes": "TRUE",
            "execution_arrow_compression_codec": "zstd",
        },
    ],
)
def test_every_type_under_any_settings(spark, frame, writer, changes):
    expected = ogive.Sketch(0, categorical=["byte"]).update(FEATURES)
    bins = expected.bins(16)
    with settings(spark, **changes):
        found = ogive.spark.sketch(frame.drop("id"), epsilon=0, categorical=["byte"])
        codes = ogive.spark.transform(bins, frame).toArrow().sort_by("id")
    assert_alike(found, expected)
    assert found.bins(16) == bins
    assert codes.column_names == TABLE.column_names and {*codes.schema.types[1:]} == {pa.int32()}
    np.testing.assert_array_equal(np.transpose(codes.columns[1:]), bins.transform(TABLE))


def test_rarer_types_come_alike_from_both_writers(spark):
    rows = spark.range(0, 4, 1, 1).selectExpr(
        "null nothing",
        "if(id = 0, 'a', 'A') collate UTF8_LCASE text",
        "cast(id as varchar(3)) short",
        "smallint(id) small",
        "cast(id as decimal(3, 1)) decimal",
        "make_dt_interval(int(id)) span",
    )
    assert partitions._has_quick_writer(rows)
    found = ogive.spark.sketch(rows)
    assert found.count.tolist() == [0, 4, 4, 4, 4, 4]
    assert sorted(found.bins().categories[1]) == ["A", "a"]
    with settings(spark, execution_arrow_maxRecordsPerBatch="0"):
        assert not partitions._has_quick_writer(rows)
        assert ogive.spark.sketch(rows).to_bytes() == found.to_bytes()


def test_the_sessions_settings_hold_before_a_shuffle(spark):
    def lengths(batches):
        return (pa.record_batch({"n": [len(batch)]}) for batch in batches)

    rows = spark.range(0, 5, 1, 1).mapInArrow(lengths, "n long").repartition(2)
    with settings(spark, execution_arrow_maxRecordsPerBatch="2"):
        sketch = ogive.spark.sketch(rows)
    assert (sketch.count, sketch.min, sketch.max) == (3, 1, 2)


def test_groups(frame):
    choice = {"columns": ["double", "text"], "by": ["flag", "date"], "weights": "id", "epsilon": 0}
    found, expected = ogive.spark.sketch(frame, **choice), ogive.sketch(TABLE, **choice)
    assert found.keys == expected.keys
    assert_alike(found, expected)


def test_the_error_is_certified_with_empty_and_null_partitions(spark, reference):
    x, w = (cells.to_numpy() for cells in skewed(spark).toArrow().columns)
    x, w = x[~np.isnan(x)], w[~np.isnan(x)]
    assert (reference.count, reference.missing, reference.total_weight) == (75_000, 5000, w.sum())
    assert 0 < (bound := reference.error_bound[0]) <= 0.01
    for share, value in zip(SHARES, reference.quantile(SHARES)[:, 0], strict=True):
        assert (
            w[x < value].sum() / w.sum() - bound <= share <= w[x <= value].sum() / w.sum() + bound
        )


def test_the_tree_is_that_of_the_partitions_numbers(spark, reference):
    rows = skewed(spark).withColumn("part", F.spark_partition_id()).toArrow()
    level = []
    for number in range(32):
        part = rows.filter(np.equal(rows["part"], number))
        level.append(ogive.Sketch(0.01).update(part.select(["x"]), part["w"]))
    while len(level) > 1:
        level = [left + right for left, right in zip(level[::2], level[1::2], strict=True)]
    assert level[0].to_bytes() == reference.to_bytes()


@pytest.mark.parametrize("heights", [[], [1, 3, 31]])
def test_no_byte_depends_on_stages_tasks_or_batches(spark, reference, monkeypatch, heights):
    monkeypatch.setattr(merging, "stage_heights", lambda n_partitions: heights)
    changes = {"adaptive_enabled": "false", "shuffle_partitions": "3"}
    with settings(spark, execution_arrow_maxRecordsPerBatch="777", **changes):
        assert sketch_skewed(spark).to_bytes() == reference.to_bytes()


@pytest.mark.parametrize("n_partitions", [0, 1, 8, 9, 1024, 1025, 100_000, 2**31])
def test_no_task_merges_more_than_128_sketches_nor_the_driver_8(n_partitions):
    heights = [0, *merging.stage_heights(n_partitions)]
    assert all(0 < step <= 7 for step in np.diff(heights))
    assert n_partitions <= 8 * 2 ** heights[-1]


def test_the_driver_gets_few_sketches(spark, monkeypatch):
    sizes = []

    def from_bytes(data):
        sizes.append(len(data))
        return ogive.from_bytes(data)

    monkeypatch.setattr(merging, "from_bytes", from_bytes)
    assert ogive.spark.sketch(spark.range(0, 10**6, 1, 10)).count == 10**6
    assert len(sizes) == 5 and max(sizes) < 100_000


def test_retried_tasks_change_no_byte(spark, reference, monkeypatch, tmp_path):
    def fail_once(stage, batches):
        for batch in batches:
            yield batch
            task = TaskContext.get()
            if task.attemptNumber() == 0 and task.partitionId() in (0, 5):
                (tmp_path / stage).touch()
                raise OSError("a test's failure")

    def merge_all(height, batches):
        from ogive._spark.merging import _merge_all

        return fail_once("merge", _merge_all(height, batches))

    monkeypatch.setattr(merging, "_merge_all", merge_all)
    rows = skewed(spark)
    failing = rows.mapInArrow(lambda batches: fail_once("leaf", batches), rows.schema)
    assert sketch_skewed(spark, failing).to_bytes() == reference.to_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"leaf", "merge"}


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_rows_are_computed_once(spark, is_shuffled):
    seen = spark.sparkContext.accumulator(0)

    def count(batches):
        for batch in batches:
            seen.add(len(batch))
            yield batch

    rows = spark.range(0, 1000, 1, 2).mapInArrow(count, "id long")
    rows = rows.repartition(9) if is_shuffled else rows
    assert ogive.spark.sketch(rows).count == seen.value == 1000


@pytest.mark.parametrize("condition", ["false", "id < 0"])
def test_no_rows(frame, condition):
    sketch = ogive.spark.sketch(frame.where(condition), epsilon=0.1, n_threads=2)
    assert (sketch.columns, sketch.epsilon, sketch.n_threads) == (TABLE.column_names, 0.1, 2)
    assert not sketch.count.any() and sketch.kinds == ogive.sketch(TABLE).kinds


def test_names_stay_text(spark, route):
    names = ["a", "A", "a.b", "`", "*", "${env:HOME}", "x y", "_0"]
    size = pa.array([{"lo.w": 1, "more": {"`": 2.5}}, None, {"lo.w": 7, "more": None}])
    table = pa.table({name: [i, 2 * i + 1, 9] for i, name in enumerate(names)} | {"size": size})
    frame = spark.createDataFrame(table.rename_columns([*"abcdefgh", "size"])).toDF(*names, "size")
    for columns in (None, ["size", "a.b", "`", "*", "${env:HOME}"]):
        rows = frame if columns is None else frame.toDF("z", *frame.columns[1:])
        expected = ogive.sketch(table, columns=columns)
        assert_alike(ogive.spark.sketch(rows, columns=columns), expected)
        codes = ogive.spark.transform(bins := expected.bins(), rows).toArrow()
        assert codes.column_names == [*rows.columns[:-1], "size.lo.w", "size.more.`"]
        found = np.transpose(codes.select(bins.columns).columns)
        np.testing.assert_array_equal(found, bins.transform(table))


def test_other_columns_stay_in_the_jvm_and_keep_their_names(spark, route):
    rows = spark.sql("select 1 k, 2 k, map('a', array(1)) m, named_struct('p', 1) s, 3.5D x")
    codes = ogive.spark.transform(ogive.Bins([1, 3], columns=["x"]), rows)
    assert codes.schema[:4] == rows.schema[:4] and codes.columns == rows.columns
    assert codes.first()[:] == (*rows.first()[:4], 2)
    rows = spark.range(3).selectExpr("id", "id * 1.5D x", "rand() y").alias("t").cache()
    codes = ogive.spark.transform(ogive.Bins([[1], [1]], columns=["y", "x"]), rows)
    assert len(re.findall(r"ogive\(y#\d+, x#\d+\)", plan_of(codes))) == (route == "Python")
    assert codes.select(rows.id, "t.id", "x").collect() == [(0, 0, 0), (1, 1, 1), (2, 2, 1)]


def test_a_wide_frame_is_coded_in_one_call(spark, route):
    rows = spark.range(0, 50, 1, 1).selectExpr(*(f"id * {i} c{i}" for i in range(100)))
    codes = ogive.spark.transform(bins := ogive.spark.sketch(rows).bins(7), rows)
    assert plan_of(codes).count("ogive(") == (route == "Python")
    np.testing.assert_array_equal(
        np.transpose(codes.toArrow().columns), bins.transform(rows.toArrow())
    )


@pytest.mark.parametrize("last", [np.inf, np.finfo(np.float64).max])
def test_every_edge_and_its_neighbours(spark, last):
    edges = np.array([-np.inf, -1.5, -5e-324, 0, 0.1, 2**53, 2**53 + 2, 2.0**63, last])
    with np.errstate(over="ignore"):
        near = [*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf), -0.0, np.nan]
        single = [*np.float32(near).tolist(), None]
    whole = [2**53 + step for step in range(-1, len(near) - 3)] + [2**63 - 1, -(2**63), None]
    cells = [[*near, None], pa.array(single, pa.float32()), whole, [*near, None]]
    table = pa.table(cells, names=[*"abcd"])
    bins = ogive.Bins([edges, edges, edges, []], columns=[*"abcd"], max_bins=20)
    codes = ogive.spark.transform(bins, spark.createDataFrame(table).coalesce(1))
    assert ("ogive(" in plan_of(codes)) == (last < np.inf)
    assert {kind for _, kind in codes.dtypes} == {"int"}
    np.testing.assert_array_equal(np.transpose(codes.toArrow().columns), bins.transform(table))


def test_missing_as_nan_and_bins_without_names(frame, route):
    bins = ogive.Bins([[-1, 0, 1]])
    codes = ogive.spark.transform(bins, frame.select("float"), missing="nan").toArrow()
    assert codes.schema.types == [pa.float32()] and not codes[0].null_count
    np.testing.assert_array_equal(codes[0], bins.transform(TABLE["float"], missing="nan"))


@pytest.mark.parametrize(
    ("objective", "options"),
    [("logistic", {}), ("softmax", {}), ("softmax", {"raw": True, "n_rounds": 2})],
)
def test_predictions(frame, objective, options):
    y = np.arange(N_ROWS) % (3 if objective == "softmax" else 2)
    model = ogive.Booster(objective, n_trees=10).fit(FEATURES, y)
    lazy, expected = ogive.spark.predict(model, frame, **options), model.predict(TABLE, **options)
    model.fit(FEATURES, y[::-1])
    found = lazy.toArrow().sort_by("id")
    assert found.column_names == [*TABLE.column_names, "prediction"]
    assert found["prediction"].to_pylist() == expected.tolist()


def test_a_large_model_is_broadcast_once(spark):
    x = np.arange(5000)
    model = ogive.Booster(n_trees=500, max_depth=10, max_bins=500)
    model.fit(pa.table({"id": x}), np.random.default_rng(0).normal(size=len(x)))
    model.metadata["notes"] = object()  # which is not JSON, and is not sent
    context = spark.sparkContext
    with mock.patch.object(context, "broadcast", wraps=context.broadcast) as broadcast:
        found = ogive.spark.predict(model, spark.range(0, 100, 1, 3), output="a.b").toArrow()
    assert found["a.b"].to_pylist() == model.predict(x[:100, None]).tolist()
    assert broadcast.call_count == 1


def test_a_stream(spark, tmp_path):
    spark.range(4).write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("id long").parquet(str(tmp_path / "in"))
    with pytest.raises(ValueError, match="foreachBatch"):
        ogive.spark.sketch(stream)
    sink = ogive.spark.transform(ogive.Bins([1]), stream).writeStream.format("memory")
    sink.queryName("coded").trigger(availableNow=True).start().awaitTermination()
    assert sorted(row.id for row in spark.table("coded").collect()) == [0, 0, 1, 1]


def test_the_schema_is_checked_before_any_job(spark, frame):
    sketch, transform, predict = ogive.spark.sketch, ogive.spark.transform, ogive.spark.predict
    rows = frame.where("raise_error('a job ran') is null")
    vectors = VectorAssembler(inputCols=["id"], outputCol="v").transform(rows)
    bins = ogive.sketch(TABLE, columns=["naive"]).bins()
    model = ogive.Booster(n_trees=1).fit(TABLE.select(["double"]), TABLE["id"])
    for message, call in {
        "must be a pyspark.sql.DataFrame, not pyarrow's": lambda: sketch(TABLE),
        "no column 'ID'": lambda: sketch(rows, columns=["ID"]),
        "no column 'w'": lambda: sketch(rows, weights="w"),
        "weights names a column": lambda: sketch(rows, weights=F.col("id")),
        "by names a column, as text": lambda: sketch(rows, by=["id", F.col("text")]),
        "use ogive.spark for Spark's": lambda: bins.transform(rows),
        "weights.*text": lambda: sketch(rows, weights="text"),
        "epsilon": lambda: sketch(rows, epsilon=2),
        "categorical names": lambda: sketch(rows, categorical=["z"]),
        "'date' holds dates": lambda: sketch(rows, categorical=["date"]),
        "'v' holds vector.*vector_to_array": lambda: sketch(vectors),
        "'v' holds array<bigint>": lambda: sketch(rows.selectExpr("array(id) v"), by=None),
        "'b' holds binary": lambda: sketch(rows.selectExpr("id", "binary(text) b"), by="b"),
        "repeated column names: 'id'": lambda: sketch(rows.select("id", "id")),
        "absent columns: 'naive'": lambda: transform(bins, rows.drop("naive")),
        "with a zone\n.*timestamp_ntz": lambda: transform(bins, rows.selectExpr("zoned naive")),
        "expected 1 columns": lambda: transform(ogive.Bins([1]), rows),
        "missing must be": lambda: transform(bins, rows, missing="null"),
        "must be a Bins": lambda: transform(rows, bins),
        "must be a Booster": lambda: predict(rows, model),
        "not trained": lambda: predict(ogive.Booster(), rows),
        "now holds text": lambda: predict(model, rows.selectExpr("text double")),
        "already has a column 'ID'": lambda: predict(model, rows, output="ID"),
        "n_rounds": lambda: predict(model, rows, n_rounds=2),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_the_tasks_refusals_and_warnings_reach_the_caller(spark, writer):
    rows = spark.range(0, 18, 1, 9).selectExpr("id + 9007199254740992 big", "16 - id w")
    with pytest.warns(UserWarning, match="column 'big': some were rounded") as caught:
        ogive.spark.sketch(rows)
    assert [each.filename for each in caught if each.category is UserWarning] == [__file__]
    with pytest.raises(ValueError, match=r"^partition 8: weights .* row 1 has -1.0$"):
        ogive.spark.sketch(rows, weights="w")
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        ogive.spark.sketch(spark.range(0, 1, 1, 1).mapInArrow(lambda batches: 1 / 0, "x int"))


CLIENT = """
import sys, numpy as np, pytest, ogive.spark
from pyspark.sql import SparkSession

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
rows = spark.table("global_temp.skewed")
sketch = ogive.spark.sketch(rows, weights="w", epsilon=0.01)
sketch.save(sys.argv[2])
table = (rows := rows.coalesce(1)).toArrow()
codes = ogive.spark.transform(sketch.bins(), rows).toArrow()
assert np.array_equal(codes["x"], sketch.bins().transform(table)[:, 0])
model = ogive.Booster(n_trees=2).fit(table, table["w"])
assert np.array_equal(ogive.spark.predict(model, rows).toArrow()[2], model.predict(table))
twins = ogive.spark.sketch(spark.sql("select 1 a, 2 A, named_struct('b', 3) `s.t`"))
assert (twins.columns, twins.max.tolist()) == (["a", "A", "s.t.b"], [1, 2, 3])
with pytest.raises(ValueError, match="^partition 0: weights"):
    ogive.spark.sketch(spark.sql("select 1 x, -1 w"), weights="w")
"""


def test_spark_connect_gives_the_same(spark, reference, tmp_path):
    skewed(spark).createOrReplaceGlobalTempView("skewed")
    java = psutil.Process(spark.sparkContext._gateway.proc.pid)

    def listening():
        return {each.laddr for each in java.net_connections() if each.status == psutil.CONN_LISTEN}

    before, service = listening(), spark._jvm.org.apache.spark.sql.connect.service
    service.SparkConnectService.start(spark._jsc.sc())  # it ends with the JVM
    ((host, port),) = listening() - before
    assert host.removeprefix("::ffff:") == "127.0.0.1"
    arguments = CLIENT, f"sc://127.0.0.1:{port}", tmp_path / "sketch"
    subprocess.run([sys.executable, "-c", *arguments], check=True)
    assert (tmp_path / "sketch").read_bytes() == reference.to_bytes()


@pytest.mark.parametrize("name", ogive.spark.__all__)
def test_docstring(spark, name):
    text, names = getattr(ogive.spark, name).__doc__, {"np": np, "spark": spark}
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted and not failed


def test_the_manual(spark):
    page = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    exec(code, {"spark": spark})
