"""A sketch's state as an immutable value: every operation returns a new one, or raises."""

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive._base import threads
from ogive._base.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_COUNT, MAX_WEIGHT, check_integer
from ogive._compute import dispatch
from ogive._format.record import SavedState
from ogive._input import Kind, Schema, Table, Weights
from ogive._input.conforming import (
    Chosen,
    category_columns,
    changed_kind,
    check_categorical,
    is_blank,
)
from ogive._input.schema import make_schema
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.backlog import EMPTY, Backlog, WeightedRows, capacity_for
from ogive._sketch.categories import (
    DEFAULT_CATEGORIES,
    NO_CATEGORIES,
    Tables,
    export_tables,
    restore_tables,
)

NO_DATA = Summary()
_ONE_COLUMN = Schema(1, None, True)


def check_epsilon(epsilon: Any) -> float:
    if not isinstance(epsilon, numbers.Real) or isinstance(epsilon, bool):
        raise TypeError(f"epsilon must be a number, not {type(epsilon).__name__}")
    if not 0 <= float(epsilon) < 1:
        raise ValueError(f"epsilon must be at least 0 and below 1, not {epsilon}")
    return abs(float(epsilon))


def fold_all(
    summaries: tuple[Summary, ...],
    epsilon: float,
    batches: list[WeightedRows],
    n_threads: int | None,
) -> tuple[Summary, ...]:
    for table, weights in batches:
        summaries = dispatch.fold_table(summaries, epsilon, table, weights, n_threads)
    return summaries


class State(NamedTuple):
    """A column of categories has a table, and its summary of numbers stays empty."""

    epsilon: float
    categorical: Chosen = ()
    max_categories: int = DEFAULT_CATEGORIES
    schema: Schema = _ONE_COLUMN  # binding only once there are rows
    summaries: tuple[Summary, ...] = (NO_DATA,)
    tables: Tables = {}  # noqa: RUF012 (never changed)
    backlog: Backlog = EMPTY
    n_rows: int = 0  # of positive weight, backlog included
    weight: float = 0.0  # of those rows, which no column's total can exceed
    n_pivots: int = 0  # in all the summaries
    is_provisional: bool = False  # only frames with no rows have named the columns

    @classmethod
    def empty(cls, epsilon: Any, categorical: Any, max_categories: Any) -> "State":
        return cls(
            check_epsilon(epsilon),
            check_categorical("categorical", categorical),
            check_integer("max_categories", max_categories, 1, MAX_CATEGORIES),
        )

    @classmethod
    def of_summary(cls, epsilon: float, summary: Summary) -> "State":
        """The state of one column that was summarized elsewhere."""
        n_rows = max(summary.count + summary.missing, min(summary.size, 1))
        return cls(epsilon)._counting(n_rows, summary.total_weight)._with((summary,))

    @property
    def expected(self) -> Schema | None:
        """The columns that the next batch must have."""
        if not self.n_rows:
            return None
        return replace(self.schema, names=None) if self.is_provisional else self.schema

    def reorders(self, table: Table) -> bool:
        """Whether a table that was read as `expected` has yet to be put in this state's order."""
        if self.n_rows:
            return self.is_provisional and self.schema.fits(table.schema)
        return not (self.is_provisional and table.n_rows) and self.schema.fits(table.schema)

    def is_vacant(self, column: int) -> bool:
        """Whether all the column's cells so far are missing, so that it has no kind to keep."""
        if column in self.tables:
            return not self.tables[column].count
        waiting = self.backlog.drained(self.schema)
        return not self.summaries[column].size and all(
            is_blank(each.table, column, each.weights) for each in waiting
        )

    def updated(self, batch: WeightedRows, n_threads: int | None) -> "State":
        """Add a batch that conforms to this state: to the backlog, which passes the rows that are
        due to the kernels, which give new summaries."""
        table, weights = batch
        is_bare = table.schema.is_vector and not table.n_rows  # such as [], which has no columns
        state = self if is_bare else self._taking(table.schema, not table.n_rows)
        if not weights.n_positive:
            return state
        if table.schema.kinds != state.schema.kinds:
            state = state._with_kinds(table.schema, n_threads)
        state = state._counting(weights.n_positive, weights.total)
        if state.tables:
            work = state.tables, state.max_categories, category_columns(table), weights, n_threads
            state = state._replace(tables=dispatch.fold_categories(*work))
            if len(state.tables) == len(state.summaries):
                return state
        capacity = capacity_for(len(state.summaries), state.n_pivots)
        backlog, due = state.backlog.admit(batch, state.schema, capacity)
        return state._with(fold_all(state.summaries, state.epsilon, due, n_threads), backlog)

    def without_backlog(self, n_threads: int | None) -> "State":
        """The same rows, all in the summaries."""
        due = self.backlog.drained(self.schema)
        return self._with(fold_all(self.summaries, self.epsilon, due, n_threads))

    def merged(self, other: "State", n_threads: int | None) -> "State":
        if not other.n_rows:
            return self
        epsilon = max(self.epsilon, other.epsilon)
        most = min(self.max_categories, other.max_categories)
        if other.is_provisional and self.n_rows and not self.schema.fits(other.schema):
            other = other._replace(schema=replace(other.schema, names=None))
        state = self._taking(other.schema, other.is_provisional)
        if (positions := state.schema.positions_in(other.schema)) is not None:
            other = other.without_backlog(n_threads).selected(positions)
        if self.n_rows:
            state, other = state._agreeing(other, n_threads)
        else:
            schema = replace(state.schema, kinds=other.schema.kinds)
            state = other._replace(
                epsilon=epsilon,
                categorical=self.categorical,
                schema=schema,
                is_provisional=state.is_provisional,
            )
        theirs = other.tables if self.n_rows else dict.fromkeys(state.tables, NO_CATEGORIES)
        tables = {place: each.merged(theirs[place], most) for place, each in state.tables.items()}
        state = state._replace(epsilon=epsilon, max_categories=most, tables=tables)
        if not self.n_rows:
            return state
        state = state._counting(other.n_rows, other.weight).without_backlog(n_threads)
        summaries, others = list(state.summaries), other.without_backlog(n_threads).summaries

        def merge(column: int) -> None:
            summaries[column] = summaries[column].merged(others[column], epsilon)

        threads.run(merge, len(summaries), threads.thread_count(n_threads, 8 * state.n_pivots))
        return state._with(tuple(summaries))

    def selected(self, columns: Sequence[int], summaries: Sequence[Summary] = ()) -> "State":
        """These columns, with `summaries` if there is a backlog, which they must hold."""
        schema = self.schema.select(columns)
        tables = {new: self.tables[old] for new, old in enumerate(columns) if old in self.tables}
        state = self._replace(
            categorical=tuple(schema.columns_of(Kind.CODE)), schema=schema, tables=tables
        )
        return state._with(tuple(summaries or (self.summaries[column] for column in columns)))

    def widened(self, names: Sequence[str], n_threads: int | None) -> "State":
        """With more named columns, which are missing in all rows so far."""
        old, state = self.schema, self.without_backlog(n_threads)
        schema = make_schema(old.n_columns + len(names), [*(old.names or ()), *names])
        kinds = [*map(old.kind, range(old.n_columns)), *[Kind.NUMBER] * len(names)]
        summaries = (*state.summaries, *[self._all_missing()] * len(names))
        return state._replace(schema=schema.with_kinds(kinds))._with(summaries)

    def _taking(self, schema: Schema, is_provisional: bool) -> "State":
        """The first rows fix the columns, and the first frame with rows gives the names.

        Provisional names serve until then. Their order stands once rows have been counted in it.
        """
        if schema == self.schema and not self.is_provisional:
            return self
        own = self.schema
        is_firm = bool(schema.names) and not is_provisional
        if self.is_provisional and (not own.fits(schema) or (is_firm and not self.n_rows)):
            own = replace(own, names=None)
        keeps_names = bool(own.names) and own.fits(schema)
        is_provisional = not is_firm and (
            self.is_provisional if keeps_names else bool(schema.names)
        )
        if self.n_rows:
            own.positions_in(schema)
            return self._replace(schema=own.named_after(schema), is_provisional=is_provisional)
        if keeps_names:
            schema = replace(schema, names=own.names)
        return self._replace(
            schema=schema,
            summaries=(NO_DATA,) * schema.n_columns,
            tables=dict.fromkeys(schema.category_columns, NO_CATEGORIES),
            is_provisional=is_provisional,
        )

    def _agreeing(self, other: "State", n_threads: int | None) -> tuple["State", "State"]:
        """Two states of the same columns, in which a vacant column takes the other's kind."""
        if self.schema.kinds == other.schema.kinds:
            return self, other
        kinds = []
        for column in range(self.schema.n_columns):
            ours, theirs = self.schema.kind(column), other.schema.kind(column)
            is_ours = ours is theirs or other.is_vacant(column)
            if not (is_ours or self.is_vacant(column)):
                raise changed_kind(self.schema.label(column), ours, theirs)
            kinds.append(ours if is_ours else theirs)
        schema = self.schema.with_kinds(kinds)
        return self._with_kinds(schema, n_threads), other._with_kinds(schema, n_threads)

    def _with_kinds(self, model: Schema, n_threads: int | None) -> "State":
        """Take the kinds of `model`, which differ only in vacant columns."""
        if model.kinds == self.schema.kinds:
            return self
        state, schema = self.without_backlog(n_threads), replace(self.schema, kinds=model.kinds)
        summaries = tuple(
            summary if schema.kind(column) is self.schema.kind(column) else self._all_missing()
            for column, summary in enumerate(state.summaries)
        )
        tables = {place: self.tables.get(place, NO_CATEGORIES) for place in schema.category_columns}
        return state._replace(schema=schema, tables=tables)._with(summaries)

    def _all_missing(self) -> Summary:
        return Summary.from_array(np.empty((0, 4)), 0, self.n_rows)

    def _with(self, summaries: tuple[Summary, ...], backlog: Backlog = EMPTY) -> "State":
        n_pivots = self.n_pivots
        if summaries is not self.summaries:
            n_pivots = sum(summary.size for summary in summaries)
        return self._replace(summaries=summaries, backlog=backlog, n_pivots=n_pivots)

    def _counting(self, n_rows: int, weight: float) -> "State":
        n_rows, weight = self.n_rows + n_rows, self.weight + weight
        if n_rows > MAX_COUNT:
            raise ValueError("the count of rows would overflow int64")
        if not weight <= MAX_WEIGHT:
            raise ValueError("the sum of the weights would overflow float64")
        return self._replace(n_rows=n_rows, weight=weight)

    def export(self) -> SavedState:
        fields, arrays = self.backlog.export()
        fields.update(
            epsilon=self.epsilon,
            columns=self.schema.names,
            is_vector=self.schema.is_vector,
            n_rows=self.n_rows,
            weight=self.weight,
        )
        if self.schema.names and self.is_provisional != (not self.n_rows):
            fields["is_provisional"] = self.is_provisional
        counts = [(summary.size, summary.count, summary.missing) for summary in self.summaries]
        arrays["counts"] = np.array(counts, np.int64)
        arrays["pivots"] = np.concatenate([summary.to_array() for summary in self.summaries])
        record = SavedState(fields, arrays)
        if self.schema.kinds:
            fields["kinds"] = self.schema.kinds
        for name in ("categorical", "max_categories"):
            if getattr(self, name) != self._field_defaults[name]:
                fields[name] = getattr(self, name)
        if self.tables:
            record.embed("categories", export_tables(self.tables))
        return record

    @classmethod
    def restore(cls, record: SavedState) -> "State":
        fields = record.fields
        counts = record.array("counts", np.int64, None, 3).tolist()
        is_vector = fields["is_vector"] is True and len(counts) == 1
        schema = make_schema(min(len(counts), MAX_COLUMNS + 1), fields["columns"], is_vector)
        if "kinds" in fields:
            schema = schema.with_kinds(map(Kind, fields["kinds"]))
        starts = [0, *itertools.accumulate(size for size, _, _ in counts)]
        pivots = record.array("pivots", np.float64, starts[-1], 4)
        if min(map(min, counts)) < 0:
            raise ValueError("a count is negative")
        summaries = tuple(
            Summary.from_array(pivots[start : start + size], count, missing)
            for start, (size, count, missing) in zip(starts, counts, strict=False)
        )
        backlog = Backlog.restore(record, len(counts))
        n_rows = check_integer("n_rows", fields["n_rows"], 0, MAX_COUNT)
        state = cls.empty(
            fields["epsilon"],
            fields.get("categorical"),
            fields.get("max_categories", DEFAULT_CATEGORIES),
        )
        tables = restore_tables(record.part("categories"), schema, state.max_categories)
        state = state._replace(schema=schema, tables=tables)._with(summaries, backlog)
        state = state._counting(n_rows, float(fields["weight"]))
        if schema.names and fields.get("is_provisional", not n_rows) is True:
            state = state._replace(is_provisional=True)

        # The overflow checks rest on these two totals.
        waiting = Weights(None, 0, 0)
        for batch in backlog.drained(schema):
            waiting = batch.weights
        most_rows = max(max(s.count + s.missing, min(s.size, 1)) for s in summaries)
        most_weight = max(summary.total_weight for summary in summaries) + waiting.total
        if most_rows + waiting.n_positive > n_rows or most_weight / (1 + 1e-5) > state.weight:
            raise ValueError("the columns hold more than the totals say")
        for column, table in tables.items():
            if table.count > n_rows or table.total_weight / (1 + 1e-5) > state.weight:
                raise ValueError("the categories hold more than the totals say")
            if not state._replace(tables={}).is_vacant(column):
                raise ValueError("a column of categories holds numbers")
        return state
