"""One row as the numbers that a table's row would give, without the cost of a table."""

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ogive._input.categories import Category, encode
from ogive._input.cells import is_missing, kind_of_cell, unreadable
from ogive._input.conforming import changed_kind
from ogive._input.devices import on_gpu
from ogive._input.frames import is_frame
from ogive._input.kinds import Kind
from ogive._input.schema import Schema, in_column_order, make_schema
from ogive._input.tensors import from_tensor, from_tensors
from ogive._input.times import cell_microseconds
from ogive._kernels.base.cells import MAX_CATEGORY_BYTES
from ogive._kernels.base.row import RowReader


def row_reader(
    schema: Schema, categories: Sequence[Sequence[Category] | None], idle: Collection[int] = ()
) -> RowReader:
    """A category becomes its place in its column's list. An `idle` column may hold any kind."""
    plans: list[object] = []
    spelled: dict[int, dict[bytes | None, int]] = {}
    for column, values in enumerate(categories):
        kind = schema.kind(column)
        if values is None:
            plans.append(float if kind is Kind.NUMBER else None)
            continue
        places = {value: place for place, value in enumerate(values)}
        plans.append((places, str if kind is Kind.TEXT else int))
        spelled[column] = {encode(value, kind, ""): place for value, place in places.items()}
    convert = partial(_number, schema, spelled, idle)
    return RowReader(schema.names, tuple(plans), _Arranger(schema), convert)


class _Arranger:
    """Lists the cells of any row, in the order of the columns."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.labels: Any = None  # a pandas index in that order, which a frame's rows all share

    def __call__(self, row: Any) -> Any:
        schema, pandas, row = self.schema, sys.modules.get("pandas"), from_tensor(row)
        if isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype.kind in "biufOUT":
            return row.tolist()
        if pandas and isinstance(row, pandas.Series):
            return self._of_series(row)
        if is_frame(row) or on_gpu(row) or getattr(row, "ndim", 0) > 1:
            raise TypeError(
                "a row must be a dict or a flat sequence on the host: for a table, use the method "
                "without _one"
            )
        if hasattr(row, "keys"):
            return _named(schema, row if isinstance(row, Mapping) else dict(row))
        fields = getattr(row, "_fields", None) or getattr(getattr(row, "dtype", 0), "names", None)
        if fields:
            return _of_record(schema, row, fields)
        if isinstance(row, str) or not isinstance(row, Iterable) or getattr(row, "ndim", 1) == 0:
            return [row[()] if type(row) is np.ndarray else row]
        if isinstance(row, set | frozenset | bytes | bytearray):
            raise TypeError(f"a row must be a dict or a sequence, not {type(row).__name__}")
        return row.to_pylist() if hasattr(row, "to_pylist") else row

    def _of_series(self, row: Any) -> Any:
        names, labels = self.schema.names, row.index
        if names is None or labels is self.labels or tuple(labels.tolist()) == names:
            self.labels = labels
            return row.tolist()
        if len(names) == 1 and len(row) > 1:
            return _named(self.schema, row.to_dict())
        return in_column_order(row, self.schema).tolist()


def _of_record(schema: Schema, row: Any, fields: Sequence[str]) -> Any:
    if schema.names is None or {*fields}.isdisjoint(schema.names):
        return row
    # pandas' itertuples calls a column by its position if its name is no identifier.
    if {*fields} >= {*schema.names} or not any(f"_{i}" == name for i, name in enumerate(fields)):
        return _named(schema, dict(zip(fields, row, strict=True)))
    pairs = enumerate(zip(fields, schema.names, strict=False))
    if len(fields) != schema.n_columns or any(a not in (b, f"_{i}") for i, (a, b) in pairs):
        raise ValueError("this named tuple has lost some of its names: pass a dict")
    return row


def _named(schema: Schema, row: Mapping[Any, Any]) -> list[Any]:
    while schema.names and not row.keys() >= {*schema.names}:
        if not (inner := {key: each for key, each in row.items() if _is_struct(key, each, schema)}):
            row = {**_below_nulls(schema.names, row), **row}
            break
        fields = {f"{key}.{name}": cell for key in inner for name, cell in inner[key].items()}
        row = fields | {key: cell for key, cell in row.items() if key not in inner}
    cells = list(row.values())
    if schema.names is None and len(row) == schema.n_columns == 1:
        return cells
    names = schema.names or tuple(map(str, range(schema.n_columns)))
    if schema.names is None and {*map(str, row)} != {*names}:
        raise ValueError("the columns have no names, as they came from an array: pass a sequence")
    if not row:
        raise ValueError("the row is empty")
    places = Schema(len(names), names).positions_in(make_schema(len(row), row), allow_extra=True)
    return cells if places is None else [cells[place] for place in places]


def _is_struct(key: object, cell: object, schema: Schema) -> bool:
    names = schema.names or ()
    return isinstance(cell, Mapping) and any(name.startswith(f"{key}.") for name in names)


def _below_nulls(names: Sequence[str], row: Mapping[Any, Any]) -> dict[str, None]:
    """The fields of a null struct are missing."""
    nulls = tuple(f"{key}." for key, cell in row.items() if cell is None)
    return {name: None for name in names if name.startswith(nulls)}


def _number(
    schema: Schema,
    spelled: Mapping[int, Mapping[bytes | None, int]],
    idle: Collection[int],
    column: int,
    cell: Any,
) -> float:
    if is_missing(cell := from_tensors(cell)):
        return math.nan
    kind, found, label = schema.kind(column), kind_of_cell(cell), schema.label(column)
    if found is None:
        raise unreadable(repr(cell), label)
    if found is not (Kind.NUMBER if kind is Kind.CODE else kind):
        if column in idle:
            return math.nan
        raise changed_kind(label, kind, found)
    if kind.is_time:
        return float(cell_microseconds(cell, kind, label) or 0)
    try:
        if kind is Kind.NUMBER:
            return float(cell)
        if len(key := encode(cell, kind, label) or b"") > MAX_CATEGORY_BYTES:
            raise ValueError(
                f"a category of {len(key):,} bytes is past the limit of {MAX_CATEGORY_BYTES:,}"
            )
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{label}: {error}") from None
    return spelled[column].get(key, len(spelled[column]))
