"""A sketch's state as a checkpoint's fields and arrays. What is at its default is left out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_COLUMNS
from ogive._format.narrowing import Summaries, narrowed, widened
from ogive._format.record import SavedState
from ogive._input import DenseTable, Kind, Schema, SparseTable, Table, Weights, as_weights
from ogive._input.schema import make_schema
from ogive._kernels.sketch import insertion
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.buffering import EMPTY, WeightedRows, with_batch
from ogive._sketch.categories import export_tables, restore_tables
from ogive._sketch.settings import Settings
from ogive._sketch.state import NO_DATA, ONE_COLUMN, State
from ogive._sketch.weighing import Totals


def export_schema(schema: Schema) -> dict[str, Any]:
    fields = {"columns": schema.names, "is_vector": schema.is_vector, "kinds": schema.kinds}
    return {name: value for name, value in fields.items() if value}


def restore_schema(fields: dict[str, Any], n_columns: int) -> Schema:
    is_vector = fields.get("is_vector") is True and n_columns == 1
    schema, names = ONE_COLUMN, fields.get("columns")
    if names is not None or not is_vector:
        schema = make_schema(min(n_columns, MAX_COLUMNS + 1), names, is_vector)
    return schema.with_kinds(map(Kind, fields["kinds"])) if "kinds" in fields else schema


def export_plans(sizes: NDArray[np.int64], plans: bytes) -> dict[str, NDArray[Any]]:
    return {"plan_sizes": narrowed(sizes), "plans": np.frombuffer(plans, np.uint8)} if plans else {}


def restore_plans(
    record: SavedState, n_summaries: int
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    if "plans" not in record.arrays:
        return np.zeros(n_summaries, np.int64), np.empty(0, np.uint8)
    sizes = widened(record, "plan_sizes", np.int64, n_summaries)
    if sizes.min() < 0:
        raise ValueError("a plan's size is negative")
    return sizes, record.array("plans", np.uint8, sum(sizes.tolist()))


def restore_waiting_rows(record: SavedState, n_columns: int) -> WeightedRows:
    """The buffer that formats 1 and 2 saved as `backlog`, as one batch. No weight means no rows."""
    schema = Schema(n_columns)
    if "backlog_values" in record.arrays:
        table, weights = _waiting_table(record, schema), None
        if "backlog_weights" in record.arrays:
            weights = widened(record, "backlog_weights", np.float64, table.n_rows)
        if (checked := as_weights(weights, table.n_rows, 1)).n_positive:
            return WeightedRows(table, checked)
    return WeightedRows(DenseTable(schema, 0, np.empty((0, n_columns))), Weights(None, 0, 0))


def _waiting_table(record: SavedState, schema: Schema) -> Table:
    values, layout = record.arrays["backlog_values"], record.fields.get("backlog", "dense")
    is_float32 = record.fields.get("backlog_is_float32", values.dtype.char == "f")
    dtype = np.float32 if is_float32 else np.float64
    if layout == "dense":
        if values.shape[1:] != (schema.n_columns,) or values.dtype.type is not dtype:
            values = widened(record, "backlog_values", dtype, None, schema.n_columns)
        return DenseTable(schema, len(values), values)
    if layout not in ("zero", "missing"):
        raise ValueError("the backlog has an unknown layout")
    values = widened(record, "backlog_values", dtype, None)
    starts = np.append(0, np.cumsum(widened(record, "backlog_row_sizes", np.int64, None)))
    columns = widened(record, "backlog_columns", np.int32, None)
    table = SparseTable(schema, len(starts) - 1, starts, columns, values, layout == "missing")
    if not np.isin(np.flatnonzero(columns[1:] <= columns[:-1]) + 1, starts).all():
        raise ValueError("a sparse row's columns repeat or are out of order")
    return table


def export_state(state: State) -> SavedState:
    summaries = (state := state.flushed(1)).summaries
    counts = np.array([(each.size, each.count, each.missing) for each in summaries], np.int64)
    moments = np.array([each.to_moments() for each in summaries])
    pivots = np.concatenate([summary.to_array() for summary in summaries])
    record = SavedState({}, Summaries.export(counts, moments, lambda place: pivots[:, place]))
    fields, arrays = record
    arrays |= export_plans(np.array([*map(len, state.plans)], np.int64), b"".join(state.plans))
    if len(summaries) == 1 and arrays.keys() <= {"counts", "moments", "values"}:
        # A few distinct values tell all the rest.
        plain = insertion.of_distinct(pivots[:, 0].copy())
        if (
            counts.tolist() == [[plain.size, plain.size, 0]]
            and plain.size
            and (np.array(plain.to_moments()).tobytes() == moments.tobytes())
        ):
            del arrays["counts"]
            arrays.pop("moments", None)
    fields |= state.settings.export() | export_schema(state.schema)
    fields |= state.totals.export(sum(counts[0, 1:].tolist()))
    if state.schema.names and state.is_provisional != (not state.n_rows):
        fields["is_provisional"] = state.is_provisional
    if state.tables:
        tables = [state.tables[column] for column in sorted(state.tables)]
        record.embed("categories", export_tables(tables))
    return record


def restore_state(record: SavedState) -> State:
    fields, n_pivots, n_folded, most_rows, most_weight = record.fields, 0, 0, 0, 0.0
    if "counts" in record.arrays:
        counts, moments, pivots = Summaries.restore(record)
        schema, found = restore_schema(fields, len(counts)), []
        for (size, count, missing), own in zip(counts.tolist(), moments.tolist(), strict=True):
            found.append(Summary.from_array(pivots(n_pivots, n_pivots + size), count, missing, own))
            n_pivots, most_rows = n_pivots + size, max(most_rows, count + missing, min(size, 1))
        summaries, n_folded = tuple(found), found[0].count + found[0].missing
        most_weight = max(summary.total_weight for summary in summaries)
    elif "values" in record.arrays:
        summaries = (insertion.of_distinct(widened(record, "values", np.float64, None)),)
        schema = restore_schema(fields, 1)
        most_weight = n_pivots = n_folded = most_rows = summaries[0].size
    else:  # in format 2, dense rows that waited told the number of columns
        n_rows, n_columns = record.arrays["backlog_values"].shape
        schema = restore_schema(fields, n_columns if n_rows else 0)
        summaries = (NO_DATA,) * n_columns
    rows, weights = waiting = restore_waiting_rows(record, schema.n_columns)
    settings, totals = Settings.restore(fields), Totals.restore(fields, n_folded + rows.n_rows)
    totals.check_holds(most_rows + weights.n_positive, most_weight + weights.total)
    buffer = with_batch(EMPTY, waiting) if rows.n_rows else EMPTY
    is_provisional = bool(schema.names) and fields.get("is_provisional", not totals.n_rows) is True
    state = State(settings, schema, summaries, {}, buffer, totals, n_pivots, is_provisional)
    if "plans" in record.arrays:
        sizes, data = restore_plans(record, len(summaries))
        plans = tuple(part.tobytes() for part in np.split(data, sizes.cumsum()[:-1]))
        for summary, plan in zip(summaries, plans, strict=True):
            insertion.check(summary, plan)
        state = state._replace(plans=plans)
    if schema.kinds is None or not (columns := schema.category_columns):
        return state
    if not all(map(state.is_vacant, columns)):
        raise ValueError("a column of categories holds numbers")
    kinds = [*map(schema.kind, columns)]
    tables = restore_tables(record.part("categories"), kinds, settings.max_categories)
    for table in tables:
        totals.check_holds(table.count, table.total_weight)
    return state._replace(tables=dict(zip(columns, tables, strict=True)))
