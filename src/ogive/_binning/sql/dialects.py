"""Each engine's spelling, and the traps that it steps around."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from ogive._binning.boundaries import boundaries_above
from ogive._binning.sql.engine import PLAIN, ArrayEngine, Engine, spelled
from ogive._input.kinds import Kind


def _values(
    number: str, text: str, datetime: str = "", zoned: str = "", duration: str = ""
) -> Mapping[Kind, str]:
    templates = {
        Kind.NUMBER: number,
        Kind.CODE: number,
        Kind.TEXT: text,
        Kind.DATETIME: datetime,
        Kind.ZONED: zoned,
        Kind.DURATION: duration,
    }
    return MappingProxyType({kind: each for kind, each in templates.items() if each})


def _wrong_zone(has_zone: str, has_none: str) -> Mapping[Kind, str]:
    return MappingProxyType({Kind.DATETIME: has_zone, Kind.ZONED: has_none})


class DuckDB(ArrayEngine):
    # Before DuckDB 2, the direct cast of a wide number rounds twice, and `epoch_us` does not round
    # nanoseconds down. It is NULL for the time 'infinity', whose text reads as a double.
    _NUMBER = (
        "CASE WHEN regexp_matches(typeof({x}), 'DECIMAL|HUGEINT') "
        "THEN CAST(CAST({x} AS TEXT) AS DOUBLE) ELSE CAST({x} AS DOUBLE) END"
    )
    _TIME = (
        "COALESCE(CAST(CASE WHEN typeof({x}) = 'TIMESTAMP_NS' "
        "THEN epoch_ns({x}) // 1000 - CAST(mod(epoch_ns({x}), 1000) < 0 AS INT) "
        "ELSE epoch_us({x}) END AS DOUBLE), CAST(CAST({x} AS TEXT) AS DOUBLE))"
    )
    values = _values(_NUMBER, "encode(CAST({x} AS TEXT))", _TIME, _TIME, _TIME)
    _HAS_ZONE = "regexp_matches(typeof({x}), 'ZONE|TZ')"
    wrong_zone = _wrong_zone(_HAS_ZONE, f"NOT {_HAS_ZONE}")
    let = "list_transform([{value}], lambda {name}: {body})[1]"
    fold = "list_reduce([0, {steps}], lambda n, step: {body})"
    item = "list_extract({array}, {i})"
    doubles = "CAST('[{items}]' AS DOUBLE[])"
    integers = "[{items}]"
    blobs = "CAST([{items}] AS BLOB[])"

    def text(self, key: str) -> str:
        spelling = (chr(byte) if chr(byte) in PLAIN else f"\\x{byte:02X}" for byte in key.encode())
        return f"'{''.join(spelling)}'"


class Spark(ArrayEngine):
    # A time without a zone is never made a TIMESTAMP, which would read it in the session's zone.
    _MICROSECONDS = "CAST(CAST({} AS DECIMAL(19, 6)) * 1000000 AS DOUBLE)"
    values = _values(
        "CAST({x} AS DOUBLE)",
        "CAST(CAST({x} AS STRING) AS BINARY)",
        _MICROSECONDS.format("CAST({x} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01'"),
        "CAST(unix_micros({x}) AS DOUBLE)",
        _MICROSECONDS.format("CAST({x} AS INTERVAL DAY TO SECOND)"),
    )
    banned_in_names = ("${",)  # variables are substituted before the query is parsed
    let = "transform(array({value}), {name} -> {body})[0]"
    fold = "aggregate(array({steps}), 0, (n, step) -> {body})"
    item = "try_element_at({array}, {i})"
    doubles = "CAST(split('{items}', ',') AS ARRAY<DOUBLE>)"
    integers = "array({items})"
    blobs = "CAST(array({items}) AS ARRAY<BINARY>)"

    def text(self, key: str) -> str:
        return self.string(key) if PLAIN.issuperset(key) else self.cast(super().text(key), "text")


class PostgreSQL(Engine):
    """`width_bucket` bisects an array, and jsonb its keys, whatever the collation."""

    _TIME = "CAST(EXTRACT(EPOCH FROM {x}) * 1000000 AS FLOAT8)"  # numeric, so exact, since 14
    values = _values("CAST({x} AS FLOAT8)", "{x}", _TIME, _TIME, _TIME)
    wrong_zone = _wrong_zone(
        "pg_typeof({x}) = regtype 'timestamptz'",
        "pg_typeof({x}) IN (regtype 'timestamp', regtype 'date')",
    )
    # A boolean has no cast to a double. Through text, a float32 loses digits, but stays on its
    # side of 0, 0.5 and 1.
    flag = (
        "CAST(CASE CAST({x} AS TEXT) WHEN 'true' THEN '1' WHEN 'false' THEN '0' "
        "ELSE CAST({x} AS TEXT) END AS FLOAT8)"
    )
    is_nan = "{v} = 'NaN'"
    holds_nul = False
    ignores_case = False
    max_name_bytes = 63

    def count_below(self, value: str, edges: Sequence[float]) -> str:
        return self._count_reached(value, boundaries_above(np.array(edges), np.float64).tolist())

    def find_number(self, value: str, codes: Mapping[float, int], other: int) -> str:
        """Each key is a range, up to the next double."""
        starts = {math.nextafter(key, math.inf): other for key in codes} | dict(codes)
        ranges = sorted(starts)
        table = ",".join(map(str, [other, *map(starts.__getitem__, ranges)]))
        return f"(CAST('{{{table}}}' AS INT[]))[{self._count_reached(value, ranges)} + 1]"

    def find_text(self, value: str, codes: Mapping[str, int], other: int) -> str:
        """A CHAR(n) is sought with its padding, as clients see it, and then without.

        In E'', a backslash means the same whatever `standard_conforming_strings` says.
        """
        pairs = ", ".join(f'"{self.text(key)}": {code}' for key, code in codes.items())
        look_up = f"CAST(E'{{{pairs}}}' AS JSONB) ->>"
        padded, trimmed = f"{look_up} concat({value})", f"{look_up} CAST({value} AS TEXT)"
        return f"CAST(COALESCE({padded}, {trimmed}, '{other}') AS INT)"

    def text(self, key: str) -> str:
        units = np.frombuffer(key.encode("utf-16-le"), "<u2").tolist()
        return "".join(chr(unit) if chr(unit) in PLAIN else f"\\\\u{unit:04x}" for unit in units)

    def _count_reached(self, value: str, boundaries: Sequence[float]) -> str:
        items = ",".join(map(spelled, boundaries))
        return f"width_bucket({value}, CAST('{{{items}}}' AS FLOAT8[]))"


class SQLite(Engine):
    # A time is ISO 8601 text. `strftime` rounds to milliseconds, so the fraction is read apart.
    _TIME = (
        "CAST(CASE WHEN substr({x}, 20, 1) = '.' "
        "THEN strftime('%s', substr({x}, 1, 19) || ltrim(substr({x}, 21), '0123456789')) * 1000000 "
        "+ CAST(round(substr({x}, 20, 7) * 1000000) AS INTEGER) "
        "ELSE strftime('%s', {x}) * 1000000 END AS REAL)"
    )
    # RTRIM alone compares UTF-8 in a database of any encoding. The dot shields trailing spaces.
    values = _values("CAST({x} AS REAL)", "({x} || '.') COLLATE RTRIM", _TIME, _TIME)
    is_nan = None  # it is stored as NULL
    holds_nul = False

    def name(self, text: str) -> str:
        """In double quotes, the name of an absent column would be taken for text."""
        return "`" + text.replace("`", "``") + "`"

    def double(self, number: float) -> str:
        """SQLite misreads some decimals by a bit, so this is an integer and powers of two."""
        if math.isinf(number):
            return "9e999" if number > 0 else "-9e999"
        if abs(number) < 2**40 and (4 * number).is_integer():
            return repr(number)
        fraction, exponent = math.frexp(number)
        whole, power = int(fraction * 2**53), exponent - 53
        factors = [2**62] * (abs(power) // 62) + [2 ** (abs(power) % 62)]
        return (" * " if power > 0 else " / ").join([f"CAST({whole} AS REAL)", *map(str, factors)])

    def refuses(self, column: str, kind: Kind) -> str | None:
        if kind.is_time:
            return f"{column} NOT GLOB '[0-9][0-9][0-9][0-9]-*'"
        return None if kind is Kind.TEXT else f"typeof({column}) IN ('text', 'blob')"

    def count_times_below(self, value: str, edges: Sequence[float]) -> str:
        """The subquery parses the text once."""
        code = self.case([("v IS NULL", "NULL")], self.count_below("v", edges))
        return f"(SELECT {code} FROM (SELECT {value} AS v))"

    def find_text(self, value: str, codes: Mapping[str, int], other: int) -> str:
        shielded = sorted((key + ".", code) for key, code in codes.items())
        return super().find_text(value, dict(shielded), other)

    def text(self, key: str) -> str:
        return self.string(key)

    def _constants(self, literals: list[str]) -> list[str]:
        """SQLite compares each constant with all before it, unless it holds a function."""
        return literals if len(literals) < 1024 else [f"ifnull({each}, 0)" for each in literals]


class BigQuery(Engine):
    values = _values(
        "CAST({x} AS FLOAT64)",
        "CAST(CAST({x} AS STRING) AS BYTES)",
        "CAST(UNIX_MICROS(TIMESTAMP(CAST({x} AS DATETIME), 'UTC')) AS FLOAT64)",
        "CAST(UNIX_MICROS({x}) AS FLOAT64)",
    )
    is_nan = "IS_NAN({v})"
    from_hex = "FROM_HEX('{digits}')"
    wide_integer = "NUMERIC '{}'"
    banned_in_names = ("`", "\\", "\n", "\r")
    max_query_length = 1_024_000


class Snowflake(Engine):
    _TIME = "CAST(DATE_PART(EPOCH_MICROSECOND, {}) AS DOUBLE)"
    values = _values(
        "CAST({x} AS DOUBLE)",
        "TO_BINARY(CAST({x} AS VARCHAR), 'UTF-8')",
        _TIME.format("CAST({x} AS TIMESTAMP_NTZ)"),
        _TIME.format("{x}"),
    )
    from_hex = "TO_BINARY('{digits}', 'HEX')"
    ignores_case = False


class Trino(Engine):
    """Its functions of times stop at milliseconds, or give rounded seconds."""

    values = _values("CAST({x} AS DOUBLE)", "to_utf8(CAST({x} AS VARCHAR))")
    is_nan = "is_nan({v})"
    from_hex = "from_hex('{digits}')"
    wide_integer = "CAST('{}' AS DECIMAL(20, 0))"
    max_query_length = 1_000_000


ENGINES: Mapping[str, type[Engine]] = {
    "duckdb": DuckDB,
    "postgres": PostgreSQL,
    "spark": Spark,
    "sqlite": SQLite,
    "bigquery": BigQuery,
    "databricks": Spark,
    "snowflake": Snowflake,
    "trino": Trino,
}
