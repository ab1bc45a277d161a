"""`Bins.to_sql` in DuckDB and SQLite. tests/interop/systems.py has PostgreSQL and Spark."""

import datetime as dt
import sqlite3
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from hard_values import (
    TEXTS,
    as_table,
    beside,
    case,
    check,
    check_duckdb,
    check_sqlite,
    hard_cases,
    largest_cases,
)
from sqlglot import exp

import ogive
from ogive._input.kinds import Kind


def sqlite_codes(bins, values):
    [(name, code)] = bins.to_sql("sqlite").items()
    database, query = sqlite3.connect(":memory:"), f"SELECT {code} FROM (SELECT ? AS {name})"
    codes = [database.execute(query, [value]).fetchone()[0] for value in values]
    database.close()
    return codes


def test_duckdb_gives_the_same_codes():
    check_duckdb(hard_cases(), "default_collation = 'nocase.noaccent'")


def test_types_that_only_duckdb_has():
    wide = [2**63, 2**63 + 1, 2**64 - 1]
    nanoseconds = beside([-2000, -1500, -1000, 0, 500, 1000])
    check_duckdb(
        [
            case("ns", Kind.DATETIME, [-2, -1, 0], nanoseconds, pa.timestamp("ns")),
            case("clock", Kind.DURATION, [5], [4, 5, 6], pa.time64("us")),
            case("uint64", Kind.CODE, wide, [7, *wide, 2**63 + 2], pa.uint64()),
            case("nul", Kind.TEXT, ["a", "a\0", "a\0b"], ["a", "a\0", "a\0b", "a\0c", "\0"]),
        ]
    )


def test_duckdbs_enums_and_infinite_times():
    text = case("x", Kind.TEXT, ["a", "b"], ["a"]).bins.to_sql()["x"]
    time = case("y", Kind.DATETIME, [0], [0]).bins.to_sql()["y"]
    rows = "VALUES ('b'::ENUM('b', 'a'), DATE 'infinity'), ('a'::ENUM('b', 'a'), DATE '-infinity')"
    assert duckdb.sql(f"SELECT {text}, {time} FROM ({rows}) t(x, y)").fetchall() == [(1, 1), (0, 0)]


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Kind.DATETIME, "TIMESTAMPTZ"), (Kind.ZONED, "TIMESTAMP"), (Kind.ZONED, "DATE")],
)
def test_in_duckdb_a_time_of_the_wrong_kind_gets_no_code(kind, name):
    code = case("x", kind, [0], [0]).bins.to_sql()["x"]
    assert duckdb.sql(f"SELECT {code} FROM (SELECT {name} '2024-03-04' AS x)").fetchall() == [
        (None,)
    ]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_sqlite_gives_the_same_codes(encoding):
    check_sqlite(hard_cases(), encoding)


@pytest.mark.parametrize("check_engine", [check_duckdb, check_sqlite])
def test_many_bins(check_engine):
    check_engine([*largest_cases(1100)])


def test_sqlite_reads_each_spelling_of_a_time():
    noon = (dt.datetime(2024, 3, 4, 12) - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
    bins = case("x", Kind.ZONED, [noon - 1, noon], [0]).bins
    spellings = {
        "2024-03-04": 0,
        "2024-03-04 11:59:59.999999999": 0,
        "2024-03-04 14:00+02:00": 1,
        "2024-03-04T12:00:00Z": 1,
        "2024-03-04T07:00:00.0000009-05:00": 1,
        "2024-03-04T13:00:00.1+01:00": 2,
    }
    assert sqlite_codes(bins, spellings) == [*spellings.values()]


def test_a_cell_of_the_wrong_kind_has_no_code_in_sqlite():
    assert sqlite_codes(ogive.Bins([[0.5]], columns=["x"]), ["", "7", b"7"]) == [None] * 3
    times = case("x", Kind.DATETIME, [0], [0]).bins
    assert sqlite_codes(times, ["now", "2024-13-01", 1709553600, "3/4/2024"]) == [None] * 4


def test_a_nul_does_not_end_a_value_in_sqlite():
    assert sqlite_codes(case("x", Kind.TEXT, ["a"], ["a"]).bins, ["a", "a\0b", "a.\0"]) == [0, 1, 1]


def test_an_absent_column_is_an_error_in_sqlite():
    code = case("x", Kind.TEXT, ["x"], ["x"]).bins.to_sql("sqlite")["x"]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        sqlite3.connect(":memory:").execute(f"SELECT {code}")


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "snowflake", "trino"])
def test_generated_dialects_parse_and_read_only_their_column(dialect):
    name = "a \"b' --"
    kinds = [(Kind.NUMBER, [0.1, 2]), (Kind.TEXT, TEXTS[:-1]), (Kind.CODE, [7, 2**60, 2**63])]
    kinds += [] if dialect == "trino" else [(Kind.DATETIME, [0]), (Kind.ZONED, [0])]
    for kind, cuts in kinds:
        tree = sqlglot.parse_one(case(name, kind, cuts, [0]).bins.to_sql(dialect)[name], dialect)
        assert isinstance(tree, exp.Case)
        assert {column.name for column in tree.find_all(exp.Column)} == {name}


@pytest.mark.parametrize("dialect", ["spark", "databricks"])
def test_a_backtick_in_a_name_is_doubled(dialect):
    assert "`a``b` IS NULL" in case("a`b", Kind.NUMBER, [1], [0]).bins.to_sql(dialect)["a`b"]


@pytest.mark.parametrize("dialect", ["snowflake", "trino"])
def test_generated_dialects_give_the_same_codes_when_translated_for_duckdb(dialect):
    """This checks the search that they share with BigQuery, but not their engines."""
    names = "int64", "text", "numbered int64", "kept text", "best number"
    cases = [each for each in hard_cases() if each.name in names]
    with duckdb.connect() as database:
        database.from_arrow(as_table(cases)).to_table("t")
        # Snowflake's function, which sqlglot 26 leaves as it is.
        as_bytes = "CASE WHEN spelling = 'HEX' THEN unhex(text) ELSE encode(text) END"
        database.execute(f"CREATE MACRO to_binary(text, spelling) AS {as_bytes}")

        def query(sql):
            return database.execute(sqlglot.transpile(sql, dialect, "duckdb")[0]).fetchall()

        check(cases, dialect, query)


@pytest.mark.parametrize("dialect", ["bigquery", "trino"])
def test_bare_integers_fit_64_bits_where_they_must(dialect):
    code = case("x", Kind.CODE, [2**60, 2**63], [0]).bins.to_sql(dialect)["x"]
    literals = sqlglot.parse_one(code, dialect).find_all(exp.Literal)
    numbers = [each.parent if isinstance(each.parent, exp.Neg) else each for each in literals]
    assert all(-(2**63) <= int(each.sql()) < 2**63 for each in numbers if each.is_number)


@pytest.mark.parametrize(
    ("dialect", "name", "kind", "cuts", "cause"),
    [
        ("sqlite", "x", Kind.DURATION, [0], "column 'x', which holds durations"),
        ("trino", "x", Kind.ZONED, [0], "column 'x', which holds times with a zone"),
        ("postgres", "x", Kind.TEXT, ["a\0"], r"'a\\x00' of column 'x', which holds a NUL"),
        ("sqlite", "x", Kind.TEXT, ["a\0"], "NUL"),
        ("duckdb", "x", Kind.TEXT, ["\udcff"], "of column 'x', which is not UTF-8"),
        ("duckdb", "\udcff", Kind.NUMBER, [0], "not UTF-8"),
        ("duckdb", "", Kind.NUMBER, [0], "an empty name"),
        ("duckdb", "a\0", Kind.NUMBER, [0], "the name 'a"),
        ("postgres", "é" * 32, Kind.NUMBER, [0], "its limit is 63 bytes"),
        ("spark", "${a}", Kind.NUMBER, [0], r"which holds '\$\{'"),
        ("trino", "x", Kind.TEXT, [f"{i:4096}" for i in range(99)], "100 bins.*is 1,000,000"),
    ],
)
def test_what_an_engine_cannot_express_is_refused(dialect, name, kind, cuts, cause):
    with pytest.raises(ValueError, match=f"SQL for {dialect} cannot express .*{cause}"):
        case(name, kind, cuts, [0]).bins.to_sql(dialect)


def test_names_that_differ_only_in_case():
    bins = ogive.Bins([[0.0], [1.0], [2.0]], columns=["a", "A", "b"])
    with pytest.raises(ValueError, match="both 'a' and 'A'"):
        bins.to_sql("duckdb")
    assert [*bins.to_sql("postgres")] == ["a", "A", "b"]
    assert [*bins.to_sql("duckdb", columns=["b", "A"])] == ["b", "A"]


def test_bad_arguments(monkeypatch):
    bins = ogive.Bins([[0.0]], columns=["age"])
    with pytest.raises(ValueError, match=r"one of duckdb, .*not 'mysql'"):
        bins.to_sql("mysql")
    with pytest.raises(KeyError, match="no column 'fare'"):
        bins.to_sql(columns="fare")
    with pytest.raises(ValueError, match="needs the columns' names"):
        ogive.Sketch().update(np.arange(3)).bins().to_sql()
    for name in [name for name in sys.modules if name.startswith("ogive._binning.sql.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ModuleNotFoundError, match=r"ogive\[sql\]"):
        bins.to_sql()
