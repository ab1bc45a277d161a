"""One value, or one row as a mapping, as a table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ogive._input.cells import is_missing, kind_of_cell
from ogive._input.columns import kind_of, read_vector
from ogive._input.kinds import Kind
from ogive._input.schema import Schema, make_schema
from ogive._input.tables import DenseTable
from ogive._input.tensors import from_tensors, is_tensor


def single_row(row: Any, expected: Schema | None) -> DenseTable | None:
    """None if `row` is anything else. Lone text may be a path, so it needs a column of text."""
    if type(row) is np.ndarray or is_tensor(row):
        return None if getattr(row, "ndim", 1) else single_row(from_tensors(row)[()], expected)
    if isinstance(row, Mapping) and not hasattr(row, "tocsr"):  # as a sparse DOK matrix has
        if expected is None or not expected.names or row.keys() != {*expected.names}:
            row = dict(_flattened(row, expected))
        schema = make_schema(len(row), row)
        cells = from_tensors([*row.values()])
    elif is_missing(row):
        schema, cells = Schema(1, None, True), [row]
    elif (kind := kind_of_cell(row)) is not None:
        if kind is Kind.TEXT and (expected is None or expected.kind(0) is not kind):
            raise TypeError(
                f"X must be an array, a frame or a sparse matrix, not {row!r:.60}: for a file, use "
                "ogive.sketch, and for a first category, a list"
            )
        schema, cells = Schema(1, None, True), [row]
    else:
        return None
    if expected is not None and (positions := expected.positions_in(schema)):
        schema, cells = schema.select(positions), [cells[place] for place in positions]
    if all(type(cell) is float for cell in cells):
        return DenseTable(schema, 1, np.array([cells]))
    vectors = np.fromiter(cells, object, len(cells)).reshape(-1, 1)
    for place, cell in enumerate(cells):
        if np.ndim(cell) if hasattr(cell, "shape") else isinstance(cell, list | tuple):
            raise TypeError(
                f"a dict is one row, but its {schema.label(place)} holds many values: pass a frame"
            )
    columns = [read_vector(vector, schema.label(place)) for place, vector in enumerate(vectors)]
    schema = schema.with_kinds(map(kind_of, columns))
    if schema.kinds is None:  # so that a missing cell is as wide as a number would be
        columns = [np.full(1, np.nan) if each[0:1].dtype != object else each for each in columns]
    return DenseTable(schema, 1, columns)


def single_weight(weight: Any) -> Any:
    return weight if weight is None or np.ndim(weight) else [weight]


def _flattened(row: Mapping[Any, Any], expected: Schema | None) -> Iterator[tuple[Any, Any]]:
    """The fields of a struct are columns, and those of a null one are missing."""
    names = (expected and expected.names) or ()
    for name, cell in row.items():
        if isinstance(cell, Mapping):
            yield from _flattened({f"{name}.{key}": each for key, each in cell.items()}, expected)
        elif cell is None and name not in names:
            fields = [each for each in names if each.startswith(f"{name}.")]
            yield from ((field, None) for field in fields or [name])
        else:
            yield name, cell
