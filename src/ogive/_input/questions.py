"""The values whose rank is asked. In a column of times, a number is microseconds."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input.arguments import as_numbers
from ogive._input.cells import is_missing, kind_of_cell
from ogive._input.conforming import is_blank
from ogive._input.frames import wrap
from ogive._input.kinds import Kind
from ogive._input.schema import Schema
from ogive._input.sources import as_table
from ogive._input.tables import DenseTable, Table
from ogive._input.times import cell_microseconds, microseconds


def check_questions(table: Table, schema: Schema) -> None:
    if table.schema.kinds not in (None, schema.kinds):
        for column, kind in enumerate(table.schema.kinds or ()):
            if not _may_ask(kind, schema.kind(column)) and not is_blank(table, column):
                raise _mismatch(kind, schema, column)


def read_questions(x: Any, schema: Schema) -> NDArray[Any]:
    """As numbers, in the shape of x."""
    try:
        return as_numbers(x, "x")
    except TypeError:
        if schema.kinds is None:
            raise
    if schema.n_columns == 1 and wrap(x) is not x:
        # A series of values to ask about may have any name.
        table = as_table(x) if isinstance(wrap(x), nw.Series) else as_table(x, schema)
        check_questions(table, schema)
        assert isinstance(table, DenseTable)
        return table.panels(slice(0, table.n_rows), slice(1))[0][1].reshape(np.shape(x))
    array = np.asanyarray(x, object if isinstance(x, list | tuple) else None)
    if array.dtype.kind in "Mm":  # NumPy's times have no zone, and the answers are such times
        kind = Kind.DURATION if array.dtype.kind == "m" else Kind.DATETIME
        for column, wanted in enumerate(schema.kinds):
            if not (wanted.is_category or wanted.public == kind.public):
                raise _mismatch(kind, schema, column)
        return microseconds(array, kind, "x")
    array = array.astype(object)
    if schema.n_columns > 1:
        array = np.broadcast_to(array, np.broadcast_shapes(array.shape, (schema.n_columns,)))
    cells = array.ravel().tolist()
    numbers = [_number(cell, schema, i % schema.n_columns) for i, cell in enumerate(cells)]
    return as_numbers(np.array(numbers, object).reshape(array.shape), "x")


def _number(cell: Any, schema: Schema, column: int) -> Any:
    wanted = schema.kind(column)
    if wanted.is_category or is_missing(cell):
        return None
    if (kind := kind_of_cell(cell)) in (None, Kind.NUMBER):
        return cell
    if kind is not wanted and not (isinstance(cell, np.datetime64) and wanted is Kind.ZONED):
        raise _mismatch(kind, schema, column)
    return cell_microseconds(cell, kind, "x")


def _may_ask(kind: Kind, wanted: Kind) -> bool:
    return kind in (wanted, Kind.NUMBER) or wanted.is_category


def _mismatch(kind: Kind, schema: Schema, column: int) -> TypeError:
    holds = schema.kind(column).phrase
    return TypeError(f"{schema.label(column)} holds {holds}, but x holds {kind.phrase}")
