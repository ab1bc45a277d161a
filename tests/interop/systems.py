"""Bins in PostgreSQL, Spark and Keras, and the manual's page. `make test-systems` runs it."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from hard_values import (
    LARGEST,
    ZONE,
    around,
    as_table,
    bins_of_many_zeros,
    case,
    check,
    check_duckdb,
    check_sqlite,
    hard_cases,
    hard_edges,
    is_subnormal,
    largest_cases,
    quoted,
)
from pyspark.errors import IllegalArgumentException
from pyspark.ml.feature import Bucketizer
from pyspark.sql.pandas.types import from_arrow_schema

import ogive
from ogive._input.kinds import Kind

os.environ.setdefault("KERAS_BACKEND", "torch")
PAGE = Path(__file__).parents[2] / "docs/other-systems.md"
POSTGRES_TYPES = {
    pa.float64(): "float8",
    pa.float32(): "float4",
    pa.int64(): "int8",
    pa.int16(): "int2",
    pa.bool_(): "boolean",
    pa.string(): "text COLLATE loose",
    pa.date32(): "date",
    pa.duration("us"): "interval",
}


def postgres_programs():
    """Debian keeps them off the path."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    assert initdb, "install PostgreSQL 14 or later, and put initdb on the PATH"
    return Path(initdb).resolve().parent


@pytest.fixture(scope="module")
def postgres_address():
    """A server of our own, on loopback. It refuses to run as root, who lends it to nobody."""
    programs, password = postgres_programs(), secrets.token_hex()
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = programs / program, "--pgdata=data", *arguments
            subprocess.run(command, cwd=folder, user=user, check=True)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        access = "--username=ogive", "--pwfile=password", "--auth=scram-sha-256"
        run("initdb", *access, "--encoding=UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield f"host=127.0.0.1 port={port} user=ogive password={password} dbname=postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def postgres_type(arrow_type):
    if pa.types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    return "numeric" if pa.types.is_decimal(arrow_type) else POSTGRES_TYPES[arrow_type]


def check_postgres(cases, address, conforming="on"):
    """Its text ignores case and accents."""
    table = as_table(cases)
    columns = ", ".join(f"{quoted(each.name)} {postgres_type(each.type)}" for each in table.schema)
    with psycopg.connect(address) as database, database.transaction(force_rollback=True):
        database.execute(
            "CREATE COLLATION loose (provider=icu, locale='und-u-ks-level1', deterministic=false)"
        )
        database.execute(f"CREATE TABLE t ({columns})")
        with database.cursor().copy("COPY t FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row([*row.values()])
        database.execute(f"SET TIME ZONE '{ZONE}'; SET standard_conforming_strings = {conforming}")
        check(cases, "postgres", lambda sql: database.execute(sql).fetchall())


def check_spark(cases, spark, **settings):
    """Its text ignores case."""
    table = as_table(cases)
    plain = table.rename_columns([f"c{i}" for i in range(table.num_columns)])
    frame = spark.createDataFrame(plain, from_arrow_schema(plain.schema, prefer_timestamp_ntz=True))
    columns = [
        f"c{i} COLLATE UTF8_LCASE" if each.type == pa.string() else f"c{i}"
        for i, each in enumerate(table.schema)
    ]
    frame.selectExpr(*columns).toDF(*table.column_names).coalesce(1).createOrReplaceTempView("t")
    settings["spark.sql.session.timeZone"] = ZONE
    before = {name: spark.conf.get(name) for name in settings}
    try:
        for name, value in settings.items():
            spark.conf.set(name, value)
        check(cases, "spark", lambda sql: spark.sql(sql).collect())
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_postgres_gives_the_same_codes(postgres_address, conforming):
    check_postgres(hard_cases(), postgres_address, conforming)


@pytest.mark.parametrize("categories", [["a", "a  "], ["A", "a"]])
def test_postgres_finds_text_with_its_padding_or_else_without(postgres_address, categories):
    code = case("x", Kind.TEXT, categories, ["a"]).bins.to_sql("postgres")["x"]
    with psycopg.connect(postgres_address) as database:
        query = f"SELECT x, {code} FROM (SELECT CAST('a' AS CHAR(3)) AS x) AS t"
        assert database.execute(query).fetchall() == [("a  ", 1)]


def test_in_postgres_a_time_of_the_wrong_kind_gets_no_code(postgres_address):
    naive, zoned = (case("x", kind, [0], [0]).bins for kind in (Kind.DATETIME, Kind.ZONED))
    query = "SELECT {} FROM (SELECT CAST('2024-03-04' AS {}) AS x) AS t".format
    with psycopg.connect(postgres_address) as database:
        for bins, name in (naive, "TIMESTAMPTZ"), (zoned, "TIMESTAMP"), (zoned, "DATE"):
            assert database.execute(query(bins.to_sql("postgres")["x"], name)).fetchone() == (None,)


@pytest.mark.parametrize("legacy", [False, True])
def test_spark_gives_the_same_codes(spark, legacy):
    nul = case("nul", Kind.TEXT, ["a", "a\0", "a\0b"], ["a", "a\0", "a\0b", "a\0c", "\0"])
    settings = {
        "spark.sql.ansi.enabled": not legacy,
        "spark.sql.parser.escapedStringLiterals": legacy,
    }
    check_spark([*hard_cases(), nul], spark, **settings)


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres", "spark"])
def test_the_most_bins_run(engine, request):
    cases = [*largest_cases()]
    if engine == "postgres":
        check_postgres(cases, request.getfixturevalue("postgres_address"))
    elif engine == "spark":
        check_spark(cases, request.getfixturevalue("spark"))
    else:
        (check_duckdb if engine == "duckdb" else check_sqlite)(cases)


def bucketized(spark, bins, values):
    splits = [-np.inf, *bins.boundaries("float64")[0].tolist(), np.inf]
    step = Bucketizer(splits=splits, inputCol="x", outputCol="code", handleInvalid="keep")
    frame = spark.createDataFrame(pa.table({"x": values}))
    return [row.code for row in step.transform(frame).collect()]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_bucketizer_gives_the_same_codes(spark, dtype):
    edges = hard_edges()
    bins, values = ogive.Bins([edges[edges != LARGEST]]), around(edges, dtype)
    found = np.array(bucketized(spark, bins, values))
    is_nan = np.isnan(values)
    assert found[~is_nan].tolist() == bins.transform(values)[~is_nan].tolist()
    assert {*found[is_nan]} == {len(bins.boundaries("float64")[0]) + 1}


def test_bucketizer_on_integers_and_nulls(spark):
    bins, values = ogive.Bins([0.0, 2.0**53]), [0, 1, 2**53 + 1, 2**53 + 2]
    assert bucketized(spark, bins, [*values, None]) == [0, 1, 1, 2, None]


@pytest.mark.parametrize("edges", [[], [0, LARGEST]])
def test_bucketizer_refuses_one_bin_and_an_infinite_boundary(spark, edges):
    with pytest.raises(IllegalArgumentException, match="splits"):
        bucketized(spark, ogive.Bins([edges]), [1.0])


@pytest.mark.parametrize("edges", [hard_edges(), [0.0], [], [-np.inf], None])
def test_keras_gives_the_same_codes(edges):
    """KERAS_BACKEND chooses the backend. Only a sketch's edges suit subnormal values too."""
    import keras

    bins = bins_of_many_zeros() if edges is None else ogive.Bins([edges])
    values = around(bins.edges[0], np.float32)
    if edges is not None:
        values = values[~is_subnormal(values)]
    [boundaries] = bins.boundaries("float32")
    codes = keras.layers.Discretization(boundaries.tolist(), dtype="float32")(values)
    codes = keras.ops.where(keras.ops.isnan(values), bins.missing_code, codes)
    assert keras.ops.convert_to_numpy(codes).tolist() == bins.transform(values).tolist()


def test_the_manuals_page(spark, postgres_address, tmp_path, monkeypatch):
    """With the examples that are fenced as `py`, which `make test` leaves out."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", postgres_address)
    examples = re.findall(r"^```py(?:thon)?\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    names = {}
    exec("\n".join(examples), names)
    assert {"psycopg", "keras", "Bucketizer"} <= names.keys()
