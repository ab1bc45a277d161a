"""Bins, and the values on which another system is likeliest to give other codes."""

import datetime as dt
import decimal
import sqlite3
import warnings
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

import ogive
from ogive._base.limits import MAX_BINS
from ogive._binning.bins import make_bins
from ogive._input.kinds import Kind
from ogive._input.schema import make_schema

ZONE = "America/New_York"  # of the session. Its clocks skipped 02:30 on 2024-03-10.
LARGEST, LARGEST32 = np.finfo(np.float64).max, float(np.finfo(np.float32).max)
NAMES = [
    *("v", "n", "step", "place", "select", "a b", "a.b", 'a"b', "a'b", "a`b", "a\\", "a\nb"),
    *("--", "/*", "*/", ";", "?", "%s", ":a", "{x}", "$1", "größe"),
]
TEXTS = [
    *("", " ", "a", "a ", "a  ", "a.", "A", "ab", "a\t", "B", "_", "é", "e\u0301", "ß", "ss", "€"),
    *("\U0001f600", "\ufb01", "'", "''", '"', "`", "\\", "\\\\", "\\'", "\\n", "\\x41", "\\u0041"),
    *("a\nb", "a\r\nb", "\x1b[0m", "--", "/*", "*/", "';--", "%", "%s", "?", ":a", "$1", "$$"),
    *("${spark.master}", "{x}", "[a,b]", "NULL", "null", "7", "7.0", "NaN", "x" * 4096),
]


@dataclass
class Case:
    bins: ogive.Bins  # of one column
    values: pa.Array

    @property
    def name(self):
        return self.bins.columns[0]

    def expected(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*round")
            return self.bins.transform(pa.table({self.name: self.values}))[:, 0].tolist()


def case(name, kind, cuts, values, arrow_type=None, codes=None):
    """`cuts` are edges or categories. The values gain a null."""
    schema = make_schema(1, [name]).with_kinds([kind])
    edges = np.unique(np.array([] if kind.is_category else cuts, np.float64))
    bins = make_bins(schema, [edges], {0: cuts}, MAX_BINS, codes=codes and {0: codes})
    values = pa.array(values, arrow_type)
    return Case(bins, pa.concat_arrays([values, pa.nulls(1, values.type)]))


def hard_edges():
    random = np.random.default_rng(0)
    scattered = random.normal(size=60) * 10.0 ** random.integers(-300, 300, 60)
    ends = np.array([np.inf, LARGEST, LARGEST32, 2.0**63, 2.0**53, 2.0**24, 1e-45, 1e-310, 5e-324])
    close = [0, 0.1, float(np.float32(0.1)), 0.3, 0.1 + 0.2, 0.5, 1, 1 + 1e-12, 25.5, 1e23]
    return np.unique(np.concatenate([scattered, random.normal(size=60), ends, -ends, close]))


def around(edges, dtype):
    """Each edge in this type, its two neighbours, and the special values."""
    with np.errstate(over="ignore"):
        on = np.array([*edges, 0.0, -0.0, np.inf, -np.inf, np.nan]).astype(dtype)
        beside = [np.nextafter(on, np.array(end, dtype)) for end in (-np.inf, np.inf)]
    return np.concatenate([on, *beside])


def bins_of_many_zeros():
    values = np.random.default_rng(0).normal(size=100_000)
    values[::2] = 0
    return ogive.Sketch().update(values).bins()


def is_subnormal(values):
    return (values != 0) & (np.abs(values) < np.finfo(values.dtype).smallest_normal)


def beside(wholes, reach=1):
    return [whole + step for whole in wholes for step in range(-reach, reach + 1)]


def number_cases():
    edges, random = hard_edges(), np.random.default_rng(1)
    yield case("float64", Kind.NUMBER, edges, around(edges, np.float64))
    yield case("float32", Kind.NUMBER, edges, around(edges, np.float32))
    wholes = [-(2**53), 0, 2**24, 2**53, 2**53 + 2, 2**54, 2**62]
    ends = [-(2**63), 2**63 - 1, 2**62 + 512, 2**62 + 513]
    yield case("int64", Kind.NUMBER, [*wholes, -(2**63)], beside(wholes, 3) + ends)
    yield case("int16", Kind.NUMBER, [-1e9, -0.5, 3, 1e9], range(-5, 5), pa.int16())
    for digits, scale in (12, 2), (18, 9), (38, 18):
        counts = random.integers(-(10 ** min(digits, 18)) + 2, 10 ** min(digits, 18) - 2, 80)
        counts = [count * (10**9 + 7 if digits > 18 else 1) for count in counts.tolist()]
        values = [decimal.Decimal(f"{n}e-{scale}") for n in beside([*counts, 10 ** (scale - 1)])]
        # An edge on each side of the nearest double shows a cast that is off either way.
        cuts = [float(value) for value in values[1::3]]
        cuts += np.nextafter(cuts, -np.inf).tolist()
        yield case(f"decimal{digits}", Kind.NUMBER, cuts, values, pa.decimal128(digits, scale))
    yield case("boolean", Kind.NUMBER, [0.5], [False, True])
    yield case("half", Kind.NUMBER, [0.5], around([0.5], np.float32))
    yield case("no edges", Kind.NUMBER, [], [1.0, np.nan])
    yield case("no finite edges", Kind.NUMBER, [np.inf], [1.0, np.inf])


def time_cases():
    moments = ["0001-01-02", "1582-10-10", "1969-12-31T23:59:59.999999", "1970-01-01"]
    moments += ["2024-03-10T02:30", "2024-03-10T07:00", "2024-11-03T05:30:00.5", "9999-12-30"]
    counts = np.array(moments, "M8[us]").astype(np.int64).tolist()
    values = [*beside(counts), counts[-1] + 16, counts[-1] + 17]
    yield case("naive", Kind.DATETIME, counts, values, pa.timestamp("us"))
    yield case("zoned", Kind.ZONED, counts, values, pa.timestamp("us", "Asia/Kolkata"))
    days = beside([count // 86_400_000_000 for count in counts])
    yield case("date", Kind.DATETIME, [*counts, -1], days, pa.date32())
    spans = [-86_400_000_001, 0, 1_500_000, 40 * 86_400_000_000, 2**53]
    yield case("duration", Kind.DURATION, spans, beside(spans), pa.duration("us"))


def category_cases():
    values = [*TEXTS, "unseen", "b", "a   ", "a..", "É", "\U0010ffff"]
    yield case("text", Kind.TEXT, TEXTS, values)
    yield case("half of the text", Kind.TEXT, sorted(TEXTS)[::2], values)
    yield case("grouped", Kind.TEXT, ["a", "A", "B"], values, codes=[2, 0, 2, 1])
    yield case("one", Kind.TEXT, ["a"], values)
    yield case("none", Kind.TEXT, [], values)
    wholes = [-(2**63), -(2**53) - 1, -1, 0, 7, 2**53, 2**53 + 1, 2**60 + 1, 2**62, 2**63 - 1]
    wholes += [2**63, 2**63 + 1, 2**64 - 1]
    listed = [*wholes, 0.1, np.nextafter(0.1, 1), 5e-324, 1e30, LARGEST, np.inf, -np.inf]
    signed = [n for n in beside(wholes) if -(2**63) <= n < 2**63]
    yield case("numbered int64", Kind.CODE, listed, signed)
    yield case("numbered float64", Kind.CODE, listed, around(listed, np.float64))
    yield case("numbered float32", Kind.CODE, listed, around(listed, np.float32))
    unsigned = [decimal.Decimal(n) for n in beside(wholes) if 0 <= n < 2**64]
    yield case("numbered wide", Kind.CODE, listed, unsigned, pa.decimal128(20, 0))
    tenths = [decimal.Decimal(text) for text in ("0.10", "0.11", "7.00")]
    yield case("numbered decimal", Kind.CODE, listed, tenths, pa.decimal128(12, 2))
    yield case("numbered boolean", Kind.CODE, [1], [False, True])
    yield case("numbered groups", Kind.CODE, [5, 3], range(7), codes=[0, 1, 0])


def recoded_cases():
    """Bins from `like=` and `best_bins`, in which a category's code is not its place."""
    random = np.random.default_rng(3)
    for name, values in ("text", ["m", "it's", "a", "B", "z\\"]), ("number", [9, 5, -3, 2**60, 7]):
        name = f"recoded {name}"
        old = ogive.Sketch(categorical=[name]).update(pa.table({name: values[:2]})).bins(8)
        table = pa.table({name: random.choice(values[1:4], 200)})
        kept = ogive.Sketch(categorical=[name]).update(table).bins(like=old)
        codes = kept.transform(table)
        best = ogive.Histogram(kept).update(codes, codes[:, 0] % 2.0, np.ones(200)).best_bins(2)
        for bins, prefix in (kept, "kept"), (best, "best"):
            assert bins.category_codes[0] != [*range(4)]
            renamed = bins.to_json().replace("recoded", prefix)
            yield Case(ogive.Bins.from_json(renamed), pa.array([*values, None]))


def hard_cases():
    named = [case(name, Kind.NUMBER, [1, 2], [1.0, 2.0, 3.0]) for name in NAMES[1:]]
    named.append(case(NAMES[0], Kind.DATETIME, [0], [0, 1], pa.timestamp("us")))
    return [*number_cases(), *time_cases(), *category_cases(), *recoded_cases(), *named]


def largest_cases(n_bins=MAX_BINS):
    edges = np.random.default_rng(2).normal(size=n_bins - 1)
    some = np.concatenate([np.sort(edges)[[0, -1]], edges[:100]])
    yield case("number", Kind.NUMBER, edges, around(some, np.float64))
    yield case(
        "time", Kind.ZONED, range(n_bins - 1), range(0, n_bins, 97), pa.timestamp("us", "UTC")
    )
    texts = [f"k{i}" for i in range(n_bins + 1)]
    yield case("text", Kind.TEXT, texts[2:], texts[::97] + texts[-1:])
    yield case("numbered", Kind.CODE, [*range(n_bins - 1)], [*range(0, n_bins, 97), n_bins - 2, -1])


def as_table(cases):
    """The cases side by side, padded with nulls, and numbered in `row`."""
    size = max(len(each.values) for each in cases)
    return pa.table(
        {"row": range(size)}
        | {
            each.name: pa.concat_arrays(
                [each.values, pa.nulls(size - len(each.values), each.values.type)]
            )
            for each in cases
        }
    )


def check(cases, dialect, query):
    """`query` runs SQL in an engine that holds `as_table(cases)` as `t`, and returns the rows."""
    codes = [f"{each.bins.to_sql(dialect)[each.name]} AS c{i}" for i, each in enumerate(cases)]
    columns = zip(*query(f"SELECT {', '.join(codes)} FROM t ORDER BY t.row"), strict=True)
    wrong = {}
    for each, found in zip(cases, columns, strict=True):
        expected = each.expected()
        assert len(found) >= len(expected)
        for row, code in enumerate(expected):
            if found[row] != code or type(found[row]) is not int:
                wrong.setdefault(each.name, (str(each.values[row])[:40], found[row], code))
    assert not wrong, f"(value, code, right code) by column: {wrong}"


def check_duckdb(cases, *settings):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for setting in (f"TimeZone = '{ZONE}'", *settings):
            database.execute(f"SET {setting}")
        database.from_arrow(as_table(cases)).to_table("t")
        check(cases, "duckdb", lambda sql: database.execute(sql).fetchall())


def check_sqlite(cases, encoding="UTF-8"):
    """It has no durations, and no integers beyond 64 bits."""
    cases = [each for each in cases if each.name not in ("duration", "numbered wide")]
    table, database = as_table(cases), sqlite3.connect(":memory:")
    database.execute(f"PRAGMA encoding = '{encoding}'")
    columns = ", ".join(f"{quoted(name)} COLLATE NOCASE" for name in table.column_names)
    database.execute(f"CREATE TABLE t ({columns})")
    marks = ", ".join("?" * table.num_columns)
    rows = ([*map(_for_sqlite, row.values())] for row in table.to_pylist())
    database.executemany(f"INSERT INTO t VALUES ({marks})", rows)
    check(cases, "sqlite", lambda sql: database.execute(sql).fetchall())
    database.close()


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _for_sqlite(cell):
    if isinstance(cell, dt.datetime) and cell.tzinfo and cell.year < 1950:
        cell = cell.astimezone(dt.UTC)  # SQLite reads no offset that has seconds
    if isinstance(cell, dt.date):
        return cell.isoformat()
    return float(cell) if isinstance(cell, decimal.Decimal) else cell
