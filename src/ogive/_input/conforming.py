"""Holds a batch's columns to the kinds that earlier rows gave them."""

import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._input import categories
from ogive._input.categories import Categories, Coded
from ogive._input.columns import blank
from ogive._input.kinds import Kind
from ogive._input.schema import Schema, listed
from ogive._input.tables import Column, DenseTable, DeviceTable, SparseTable, Table
from ogive._input.weights import Weights
from ogive._kernels.binning.vocabulary import Vocabulary

Chosen = tuple[str | int, ...]  # columns, by name or by position
_SCAN_ROWS = 2**16


class KindError(TypeError):
    """A column changed its kind, which the command reports as a fault in the data."""


def check_categorical(name: str, given: Any) -> Chosen:
    if given is None:
        return ()
    if isinstance(given, str | numbers.Integral):
        given = [given]
    if not isinstance(given, Iterable) or isinstance(given, bytes | Mapping):
        raise TypeError(f"{name} must be a list of names or positions, not {type(given).__name__}")
    chosen: set[str | int] = set()
    for each in given:
        if isinstance(each, str):
            chosen.add(str(each))
        elif isinstance(each, numbers.Integral) and not isinstance(each, bool):
            chosen.add(int(each))
        else:
            raise TypeError(f"{name} must hold names or positions, not {each!r:.40}")
    return tuple(sorted(chosen, key=lambda each: (isinstance(each, str), each)))


def find_chosen(chosen: Chosen, schema: Schema) -> set[int]:
    """Any one name stands for 1-D input that has none."""
    if schema.is_vector and not schema.names and len(chosen) == 1 and isinstance(chosen[0], str):
        return {0}
    places: dict[str | int, int] = {}
    if any(isinstance(each, str) for each in chosen):
        places = {name: place for place, name in enumerate(schema.names or ())}
        # NAME=text tells the reader of files to keep digits as they are written.
        places = {f"{name}=text": place for name, place in places.items()} | places
    n_columns = schema.n_columns
    places |= {
        i: i % n_columns for i in chosen if isinstance(i, int) and -n_columns <= i < n_columns
    }
    if absent := [each for each in chosen if each not in places]:
        raise ValueError(f"categorical names columns that X does not have: {listed(absent)}")
    return {places[each] for each in chosen}


def check_chosen(chosen: Chosen, schema: Schema) -> None:
    """For a saved object, whose kinds followed from this choice."""
    places = find_chosen(chosen, _unnamed_if_alone(schema, chosen))
    if not places <= {*schema.category_columns}:
        raise ValueError("categorical names a column that holds no categories")


def _unnamed_if_alone(schema: Schema, chosen: Chosen) -> Schema:
    """A lone column may have been chosen before it had a name."""
    is_alone = schema.n_columns == len(chosen) == 1
    return replace(schema, names=None, is_vector=True) if is_alone else schema


def conformed(
    table: Table,
    known: Schema | None,
    categorical: Chosen = (),
    is_vacant: Callable[[int], bool] = lambda column: False,
) -> Table:
    """Return the table, whose columns are in the known order, with the kinds that now hold.

    Missing cells have no kind: a column of them fits any, and one that has had nothing else
    `is_vacant`, and takes the batch's.
    """
    found = table.schema
    if found.kinds == (known or found).kinds and (known is not None or not categorical):
        return table
    if found.is_vector and not table.n_rows and (known is None or known.n_columns > 1):
        return table  # such as [], which has no columns
    named = found if known is None else known.named_after(found)
    is_settled = known is not None and known.kind(0).is_category
    chosen = find_chosen(
        categorical, _unnamed_if_alone(named, categorical) if is_settled else named
    )
    if known is not None:  # after a merge, a chosen column may have another kind already
        chosen = {i for i in chosen if known.kind(i).is_category or is_vacant(i)}
    kinds = []
    for column in range(found.n_columns):
        kind, label = found.kind(column), named.label(column)
        if column in chosen and kind is Kind.NUMBER:
            kind = Kind.CODE
        wanted = kind if known is None else known.kind(column)
        if kind is wanted or (kind, wanted) == (Kind.NUMBER, Kind.CODE) or is_blank(table, column):
            kind = wanted
        elif not is_vacant(column):
            raise changed_kind(label, wanted, found.kind(column))
        if column in chosen and kind.is_time:
            raise TypeError(f"{label} holds {kind.phrase}: to make it categorical, make it text")
        kinds.append(kind)
    schema = found.with_kinds(kinds)
    if schema == found:
        return table
    columns = _columns_of(table, schema)
    for column, kind in enumerate(kinds):
        if (kind, found.kind(column)) == (Kind.CODE, Kind.NUMBER):
            columns[column] = categories.of_numbers(
                columns[column], table.n_rows, named.label(column)
            )
        elif kind is not found.kind(column):
            columns[column] = blank(table.n_rows)
    return DenseTable(schema, table.n_rows, columns)


def changed_kind(label: str, before: Kind, now: Kind) -> KindError:
    message = f"{label} held {before.phrase}, but now holds {now.phrase}"
    if now is Kind.TEXT and before.is_time:
        parser = "to_timedelta" if before is Kind.DURATION else "to_datetime"
        message += f"; parse it first, as with pandas.{parser}"
    return KindError(message)


def category_columns(table: Table) -> dict[int, Categories]:
    """Those that have yet to be coded."""
    if table.schema.kinds is None or not isinstance(table, DenseTable):
        return {}
    columns = () if isinstance(table.source, np.ndarray) else table.source
    return {place: each for place, each in enumerate(columns) if isinstance(each, Categories)}


def as_numbers_of(table: Table, known: Schema) -> Table:
    """To be coded, numbers may come in a dictionary, as pandas gives a lake's keys."""
    found = category_columns(table)
    places = [i for i in table.schema.columns_of(Kind.CODE) if known.kind(i) is Kind.NUMBER]
    if not (places := [place for place in places if place in found]):
        return table
    columns, kinds = _columns_of(table, known), list(table.schema.kinds or ())
    for place in places:
        columns[place], kinds[place] = found[place].numbers, Kind.NUMBER
    return DenseTable(table.schema.with_kinds(kinds), table.n_rows, columns)


def coded(table: Table, vocabularies: Mapping[int, Vocabulary]) -> Table:
    """The table as numbers alone: each category is its place in its column's vocabulary."""
    if not (found := category_columns(table)):
        return table
    assert isinstance(table, DenseTable)
    columns = list(table.source)
    for place, column in found.items():
        columns[place] = Coded(column, vocabularies[place])
    return replace(table, source=columns)


def without_columns(table: Table, places: Collection[int]) -> Table:
    """With these columns all missing. Only a dense table can have a kind to lose."""
    if not places or type(table) is not DenseTable:
        return table
    columns, schema = _columns_of(table, table.schema), table.schema
    kinds = list(map(schema.kind, range(schema.n_columns)))
    for place in places:
        columns[place], kinds[place] = blank(table.n_rows), Kind.NUMBER
    return DenseTable(schema.with_kinds(kinds), table.n_rows, columns)


def _columns_of(table: Table, schema: Schema) -> list[Column]:
    if type(table) is DenseTable:
        return table.split_columns()
    column = next(i for i in range(schema.n_columns) if schema.kind(i) is not Kind.NUMBER)
    remedy = "copy it to the host" if isinstance(table, DeviceTable) else "make it dense"
    holder = "an array on a GPU" if isinstance(table, DeviceTable) else "a sparse matrix"
    raise TypeError(
        f"{schema.label(column)} holds {schema.kind(column).phrase}, "
        f"which {holder} cannot give: {remedy}"
    )


def is_blank(table: Table, place: int, weights: Weights | None = None) -> bool:
    """Whether a column is missing in every row, or in every one that has weight."""
    if isinstance(table, DeviceTable):
        return not table.n_rows
    for rows in threads.spans(table.n_rows, _SCAN_ROWS):
        present = _present(table, place, rows)
        read = None if weights is None else weights.read(rows)
        if (present if read is None else read[present]).any():
            return False
    return True


def _present(table: Table, place: int, rows: slice) -> NDArray[np.bool_]:
    if isinstance(table, SparseTable):
        starts, columns, values = table.entries(rows)
        present = np.full(len(starts) - 1, not table.absent_is_missing)
        entries = np.flatnonzero(columns == place)
        present[starts.searchsorted(entries, "right") - 1] = ~np.isnan(values[entries])
        return present
    if (column := category_columns(table).get(place)) is None:
        present = ~np.isnan(table.column(rows, place))
        return present
    with column.reading(rows) as parts:
        return np.concatenate([cells.lengths() >= 0 for cells in parts])
