"""A grouped sketch's state as a checkpoint's fields and arrays."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_COLUMNS, check_integer
from ogive._compute.dispatch import number_keys, padded
from ogive._format.narrowing import Summaries, narrowed, widened
from ogive._format.record import SavedState
from ogive._input import DenseTable
from ogive._kernels.base.cells import MAX_CATEGORY_BYTES, Cells
from ogive._kernels.sketch.key_tables import KeyTable
from ogive._kernels.sketch.pages import PAGE_KEYS, PROPERTIES, Page, read_properties
from ogive._sketch.buffering import EMPTY, WeightedRows, with_batch
from ogive._sketch.categories import export_tables, restore_tables
from ogive._sketch.groups.keys import Keys
from ogive._sketch.groups.state import GroupState
from ogive._sketch.groups.tables import KeyTables
from ogive._sketch.saving import (
    export_plans,
    export_schema,
    restore_plans,
    restore_schema,
    restore_waiting_rows,
)
from ogive._sketch.settings import Settings
from ogive._sketch.weighing import Totals


def export_groups(state: GroupState) -> SavedState:
    state = state.without_buffer(1)
    record = fields, arrays = SavedState({}, {})
    fields |= state.settings.export() | export_schema(state.schema) | state.totals.export(0)
    n_keys, n_columns = state.n_keys, state.schema.n_columns
    arrays["valued"] = np.array([column in state.valued for column in range(n_columns)])
    if state.keys.schema is None:
        return record
    fields["keys"] = {"parts": state.keys.schema.n_columns} | export_schema(state.keys.schema)
    lengths, arrays["key_bytes"] = state.keys.table.to_bytes()
    arrays["key_sizes"] = narrowed(lengths + 1)
    if not n_keys:
        return record
    pages = [page for column in state.pages for page in padded(column, n_keys)]
    counts, moments = (
        np.reshape([*map(read, pages)], (n_columns, -1, 3))[:, :n_keys].reshape(-1, 3)
        for read in (Page.counts, Page.moments)
    )
    arrays |= Summaries.export(
        counts, moments, lambda place: np.concatenate([page.field(place) for page in pages])
    )
    sizes, plans = zip(*map(Page.plans, pages), strict=True)
    arrays |= export_plans(np.reshape(sizes, (n_columns, -1))[:, :n_keys].ravel(), b"".join(plans))
    if state.key_weights is not None:
        arrays["key_weights"] = state.key_weights
    elif not _is_one_each(state.totals.weight, state.n_rows):  # only after a file that was at odds
        arrays["key_weights"] = counts[:n_keys, 1:].sum(axis=1, dtype=np.float64)
    tables = [table for _, own in sorted(state.tables.items()) for table in own.listed(n_keys)]
    if tables:
        record.embed("categories", export_tables(tables))
    return record


def restore_groups(record: SavedState) -> GroupState:
    fields, is_valued = record.fields, record.array("valued", np.bool_, None)
    schema = restore_schema(fields, min(len(is_valued), MAX_COLUMNS + 1))
    state = GroupState(Settings.restore(fields))._taking(schema)
    state = state._replace(totals=Totals.restore(fields, 0))
    if "keys" in fields:
        valued = frozenset(np.flatnonzero(is_valued).tolist())
        state = state._replace(keys=_restore_keys(record), valued=valued)
    if (state.n_keys > 0) != (state.n_rows > 0):
        raise ValueError("there must be keys if there are rows")
    return _with_rows(state, record) if state.n_keys else state


def _restore_keys(record: SavedState) -> Keys:
    fields = dict(record.fields["keys"])
    schema = restore_schema(fields, check_integer("parts", fields["parts"], 1, MAX_CATEGORY_BYTES))
    lengths = widened(record, "key_sizes", np.int32, None) - 1
    cells = Cells.of_bytes(lengths, record.array("key_bytes", np.uint8, None))
    table, _ = number_keys(KeyTable(), [cells])
    if len(table) < len(lengths):
        raise ValueError("a key is repeated")
    (keys := Keys(schema, table)).check_spelling()
    return keys


def _with_rows(state: GroupState, record: SavedState) -> GroupState:
    schema, n_keys, totals = state.schema, state.n_keys, state.totals
    counts, moments, pivots = Summaries.restore(record)
    if len(counts) != n_keys * schema.n_columns:
        raise ValueError("there must be a summary for each key and column")
    starts = np.append(0, np.cumsum(counts[:, 0]))
    plan_sizes, plans = restore_plans(record, len(counts))
    plan_starts = np.append(0, np.cumsum(plan_sizes))
    _, waiting = batch = restore_waiting_rows(record, schema.n_columns + 1)
    values, weights = _check_waiting_rows(batch, n_keys)
    buffer, numbers = EMPTY, values[weights > 0, -1].astype(np.int32)
    if waiting.n_positive:
        buffer = with_batch(
            EMPTY, WeightedRows(DenseTable(schema, len(values), values[:, :-1]), waiting)
        )
    n_waiting = np.bincount(numbers, minlength=n_keys)
    key_rows, columns = counts[:n_keys, 1:].sum(axis=1), []
    if (key_rows < 0).any() or not (key_rows + n_waiting).all():
        raise ValueError("a key has no rows")
    column_weights, column_counts = np.zeros(len(counts)), counts[:, 1].copy()
    for column, first in enumerate(range(0, len(counts), n_keys)):
        pages, weight, found = [], waiting.total, np.empty((PAGE_KEYS, len(PROPERTIES)))
        for start, stop in itertools.pairwise(
            [*range(first, first + n_keys, PAGE_KEYS), first + n_keys]
        ):
            own = counts[start:stop], moments[start:stop], pivots(starts[start], starts[stop])
            own_plans = plan_sizes[start:stop], plans[plan_starts[start] : plan_starts[stop]]
            pages.append(page := Page.from_arrays(*own, *own_plans))
            read_properties((page,), found)
            weight += sum(found[:, 0].tolist())
            column_weights[start:stop] = found[: stop - start, 0]
        own_counts = counts[first : first + n_keys]
        has_values = own_counts[:, 1].any() or not np.isnan(values[weights > 0, column]).all()
        if has_values and (state.is_vacant(column) or schema.kind(column).is_category):
            raise ValueError("a column holds numbers where it can have none")
        if (own_counts[:, 1:].sum(axis=1) != key_rows).any():
            raise ValueError("a key's columns differ in their rows")
        totals.check_holds(sum(key_rows.tolist()) + waiting.n_positive, weight)
        columns.append(tuple(pages))
    tables = {}
    if places := schema.category_columns:
        kinds = [schema.kind(place) for place in places for _ in range(n_keys)]
        most = state.settings.max_categories
        found_tables = restore_tables(record.part("categories"), kinds, most)
        for index, place in enumerate(places):
            own_tables = found_tables[index * n_keys : (index + 1) * n_keys]
            tables[place] = KeyTables(own_tables)
            limits = (key_rows + n_waiting) * (not state.is_vacant(place))
            if (np.array([each.count for each in own_tables]) > limits).any():
                raise ValueError("a key's categories hold more than its rows")
            totals.check_holds(0, sum(each.total_weight for each in own_tables))
            if not buffer.n_rows:  # or else the tables hold rows that the pages lack
                own_place = slice(place * n_keys, (place + 1) * n_keys)
                column_weights[own_place] = [each.total_weight for each in own_tables]
                column_counts[own_place] = [each.count for each in own_tables]
    if "key_weights" in record.arrays:
        key_weights = record.array("key_weights", np.float64, n_keys).copy()
        if not (key_weights >= 0).all():
            raise ValueError("a key's weight is out of range")
        totals.check_holds(0, sum(key_weights.tolist()))
    else:
        by_column = column_weights.reshape(-1, n_keys), column_counts.reshape(-1, n_keys)
        key_weights = _shared_out(totals.weight - waiting.total, key_rows, *by_column)
    is_plain = "key_weights" not in record.arrays and (key_weights == key_rows).all()
    state = state._replace(key_weights=None if is_plain else key_weights)
    state = state._replace(tables=tables, buffer=buffer, buffered_keys=(numbers,))
    return state._with(tuple(columns))


def _shared_out(
    total: float, n_rows: NDArray[np.int64], weights: NDArray[np.float64], counts: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The keys' weights in a file that lacks them, given their values' by [columns, keys].

    Rows that a key's heaviest column misses share what is left of the total evenly. That is exact
    if every row weighs 1, and an estimate for a weighted file of format 2.
    """
    if (weights == counts).all() and _is_one_each(total, sum(n_rows.tolist())):
        return n_rows.astype(np.float64)
    heaviest = weights.argmax(axis=0), np.arange(len(n_rows))
    known, n_missing = weights[heaviest], n_rows - counts[heaviest]
    left = max(total - sum(known.tolist()), 0) / max(sum(n_missing.tolist()), 1)
    with np.errstate(all="ignore"):
        estimate: NDArray[np.float64] = known + n_missing * left
        if (found := sum(estimate.tolist())) > total * (1 + 1e-6):
            estimate *= max(total, 0) / found  # which holds them to `Totals.check_holds`
    return estimate


def _is_one_each(total: float, n_rows: int) -> bool:
    """Rows that are stored with a weight of 1 can have a total that `decay` has rounded."""
    return math.isclose(total, n_rows, rel_tol=1e-9)


def _check_waiting_rows(batch: WeightedRows, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Return their values, whose last column is their keys' numbers, and their weights."""
    table, weights = batch.table, batch.weights.read(slice(None))
    if not isinstance(table, DenseTable) or (values := np.asarray(table.source)).itemsize != 8:
        raise ValueError("the backlog has an unknown layout")
    weights = np.ones(table.n_rows) if weights is None else weights
    numbers = values[:, -1]
    is_key = (numbers >= 0) & (numbers < n_keys) & (numbers == np.floor(numbers))
    if not np.where(weights > 0, is_key, numbers == -1).all():
        raise ValueError("a row that waits has no key")
    return values, weights
