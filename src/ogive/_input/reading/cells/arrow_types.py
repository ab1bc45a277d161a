"""Arrow's types, and the kinds of column that they stand for."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.errors import ReadError
from ogive._base.wording import option
from ogive._input.kinds import Kind
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.source import FileRows

TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
INTERVAL = pa.month_day_nano_interval()
EMPTY_TYPES = {
    Kind.NUMBER: pa.float32(),
    Kind.TEXT: pa.string(),
    Kind.CODE: pa.dictionary(pa.int32(), pa.int64()),
    Kind.DATETIME: pa.timestamp("us"),
    Kind.ZONED: pa.timestamp("us", "UTC"),
    Kind.DURATION: pa.duration("us"),
}


def no_rows(kinds: Mapping[str, Kind]) -> pa.Table:
    return pa.table({name: pa.nulls(0, EMPTY_TYPES[kind]) for name, kind in kinds.items()})


def is_blank(cells: pa.Array) -> bool:
    """Whether every cell is null or NaN."""
    if pa.types.is_floating(cells.type):
        return not cells.is_null(nan_is_null=True).false_count
    return bool(cells.null_count == len(cells))


def first_like(text: pa.Array, pattern: str) -> str | None:
    return next(iter(text.filter(pc.match_substring_regex(text, pattern))[:1].to_pylist()), None)


def value_type(stored: pa.DataType) -> pa.DataType:
    return stored.value_type if pa.types.is_dictionary(stored) else stored


def is_text(stored: pa.DataType) -> bool:
    return value_type(stored) in TEXT_TYPES


def is_number(stored: pa.DataType) -> bool:
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return any(test(value_type(stored)) for test in tests)


def kind_of_type(stored: pa.DataType) -> Kind | None:
    """None for lists, blobs and whatever else is not read."""
    if is_text(stored):
        return Kind.TEXT
    if is_number(stored):
        return Kind.CODE if pa.types.is_dictionary(stored) else Kind.NUMBER
    values = value_type(stored)
    if pa.types.is_duration(values) or pa.types.is_time(values) or values == INTERVAL:
        return Kind.DURATION
    if pa.types.is_timestamp(values) or pa.types.is_date(values):
        return Kind.ZONED if getattr(values, "tz", None) else Kind.DATETIME
    return None


def wrong_type(batch: FileRows, name: str, kind: Kind, role: Role) -> ReadError:
    stored = batch.cells.column(name).type
    problem = f"column {name!r} holds {stored}, not {kind.phrase}"
    remedies = list(Role(can_exclude=role.can_exclude).ways_out(name))
    if kind is Kind.DATETIME and pa.types.is_integer(stored):
        remedies.append("for such as 20240304, pass " + option(date_format=[f"{name}=%Y%m%d"]))
    return ReadError(problem, *remedies, file=batch.source.path, column=name)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Batches as one table. A column's type may differ between them, though not its kind."""
    columns = {}
    for name in tables[0].schema.names:
        chunks = [chunk for table in tables for chunk in table[name].chunks]
        types = {chunk.type for chunk in chunks if not is_blank(chunk)} or {chunks[0].type}
        common = _common_type(types)
        columns[name] = pa.chunked_array([_in_type(chunk, common) for chunk in chunks], common)
    return pa.table(columns)


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return next(iter(types))
    if all(map(is_text, types)):
        return pa.large_string()
    if not all(map(pa.types.is_dictionary, types)):
        return pa.float64()
    are_whole = not any(pa.types.is_floating(each.value_type) for each in types)
    return pa.dictionary(pa.int32(), pa.decimal256(76) if are_whole else pa.float64())


def _in_type(cells: pa.Array, wanted: pa.DataType) -> pa.Array:
    if cells.type == wanted:
        return cells
    if is_blank(cells):
        return pa.nulls(len(cells), wanted)
    if pa.types.is_dictionary(wanted):
        return cells.dictionary_decode().cast(wanted.value_type, safe=False).dictionary_encode()
    return cells.cast(wanted, safe=False)
