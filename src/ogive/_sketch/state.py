"""A sketch's state as an immutable value: every operation returns a new one, or raises."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive._base import threads
from ogive._compute import dispatch
from ogive._compute.accuracy import Accuracy
from ogive._compute.dispatch import Plans
from ogive._input import Kind, Schema, Table
from ogive._input.conforming import category_columns, changed_kind, is_blank
from ogive._kernels.sketch.row_buffer import RowBuffer
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.buffering import (
    EMPTY,
    WeightedRows,
    appended_categories,
    buffer_capacity,
    bulk_capacity,
    layout_of,
    likely_pivots,
    max_appended_rows,
    opened,
    read_batches,
    should_buffer,
    with_batch,
)
from ogive._sketch.categories import NO_CATEGORIES, Tables
from ogive._sketch.settings import Settings
from ogive._sketch.weighing import FEW_ROWS, Totals

NO_DATA = Summary()
ONE_COLUMN = Schema(1, None, True)


class State(NamedTuple):
    """A column of categories has a table, and its summary of numbers stays empty."""

    settings: Settings
    schema: Schema = ONE_COLUMN  # see `is_bound`
    summaries: tuple[Summary, ...] = (NO_DATA,)
    tables: Tables = {}  # noqa: RUF012 (never changed)
    buffer: RowBuffer = EMPTY  # small batches that are not yet in the summaries
    totals: Totals = Totals()
    n_pivots: int = 0  # in all the summaries
    is_provisional: bool = False  # only frames with no rows have named the columns
    filled: frozenset[int] | None = None  # in a window: the columns with values in earlier panes
    plans: Plans = ()  # what the summaries do with small batches: see plans.pxd

    @classmethod
    def of_summary(cls, epsilon: float, summary: Summary) -> "State":
        """The state of one column that was summarized elsewhere."""
        n_rows = max(summary.count + summary.missing, min(summary.size, 1))
        totals = Totals().plus(n_rows, summary.total_weight)
        return cls(Settings(Accuracy(epsilon)), totals=totals)._with((summary,))

    @property
    def n_rows(self) -> int:
        return self.totals.n_rows

    @property
    def is_bound(self) -> bool:
        """Whether rows have fixed the columns: its own, or those of earlier panes."""
        return self.totals.n_rows > 0 or self.filled is not None

    @property
    def has_only_categories(self) -> bool:
        return len(self.tables) == len(self.summaries)

    @property
    def expected(self) -> Schema | None:
        """The columns that the next batch must have."""
        if not self.is_bound:
            return None
        return replace(self.schema, names=None) if self.is_provisional else self.schema

    def reorders(self, table: Table) -> bool:
        """Whether a table that was read as `expected` has yet to be put in this state's order."""
        if self.is_bound:
            return self.is_provisional and self.schema.fits(table.schema)
        return not (self.is_provisional and table.n_rows) and self.schema.fits(table.schema)

    def is_vacant(self, column: int) -> bool:
        """Whether all the column's cells so far are missing, so that it has no kind to keep."""
        if column in (self.filled or ()):
            return False
        if column in self.tables:
            return not self.tables[column].count
        if self.summaries[column].size or not self.buffer.n_rows:
            return not self.summaries[column].size
        return is_blank(read_batches(self.buffer, self.schema).table, column)

    def updated(self, batch: WeightedRows, n_threads: int | None) -> "State":
        """Add a batch that conforms to this state: a small one to the buffer, and any other to the
        summaries."""
        table, weights = batch
        is_bare = table.schema.is_vector and not table.n_rows  # such as [], which has no columns
        state = self if is_bare else self._taking(table.schema, not table.n_rows)
        if not weights.n_positive:
            return state
        if table.schema.kinds != state.schema.kinds:
            state = state._with_kinds(table.schema, n_threads)
        epsilon = state.settings.accuracy.epsilon
        stored = state.totals.as_stored(table, weights, likely_pivots(self.n_rows, epsilon))
        if stored is None:
            state = state.settled(n_threads)
        elif stored is not weights:
            batch = WeightedRows(table, weights := stored)
        totals, settings = state.totals.plus(weights.n_positive, weights.total), state.settings
        if state.tables:
            work = state.tables, settings.max_categories, category_columns(table), weights
            state = state._replace(tables=dispatch.fold_categories(*work, n_threads), totals=totals)
            # A single row goes on, since only a buffer that has rows can take more in place.
            if state.has_only_categories and table.n_rows > 1:
                return state
        if not should_buffer(table, self.n_rows, epsilon):
            state = state._replace(totals=totals)
            summaries = state.flushed(n_threads).summaries
            return state._with(dispatch.fold_table(summaries, settings.accuracy, *batch, n_threads))
        if layout_of(table) != state.buffer.layout:
            state = state.flushed(n_threads)
        capacity = buffer_capacity(len(state.summaries), state.n_pivots)
        if state.filled is None:  # a window's step would have to wait for the larger flush
            capacity = max(capacity, bulk_capacity(table))
        buffer = with_batch(state.buffer, batch, capacity)
        state = state._replace(buffer=buffer, totals=totals)
        if buffer.n_bytes < capacity:
            return state
        return state.flushed(n_threads)._replace(buffer=buffer.emptied())

    def open_buffer(self) -> RowBuffer:
        """A copy of the buffer that appends rows in place, where `updated` would do no more.

        It stays closed if a row might fix the columns' names.
        """
        if self.is_provisional:
            return self.buffer.copy(self)
        n_columns = self.schema.n_columns
        max_rows = max_appended_rows(n_columns, self.n_rows, self.settings.accuracy.epsilon)
        return opened(self, buffer_capacity(n_columns, self.n_pivots), min(max_rows, FEW_ROWS))

    def synced(self, buffer: RowBuffer) -> "State":
        """With the rows and the decay that a buffer from `open_buffer` has taken so far."""
        closed = buffer.copy()  # in one step, since another thread may be appending
        start, stop, tables = self.buffer.n_rows, closed.n_rows, self.tables
        if tables and start < stop:
            weights, most = closed.read(start)[1], self.settings.max_categories
            found = appended_categories(buffer, self.schema, slice(start, stop))
            tables = {i: tables[i].with_rows(cells, weights, most) for i, cells in found.items()}
        totals = Totals(self.n_rows + stop - start, closed.weight, closed.unit)
        return self._replace(tables=tables, buffer=closed, totals=totals)

    def flushed(self, n_threads: int | None) -> "State":
        """With the buffer's rows in the summaries. It saves, answers and goes on as this does."""
        if not self.buffer.n_rows:
            return self
        return self.with_batches(read_batches(self.buffer, self.schema), n_threads)

    def with_batches(self, batches: dispatch.Batches, n_threads: int | None) -> "State":
        """With these in the summaries, in place of the buffer. The totals stay as they are."""
        if self.has_only_categories:  # a new tuple tells a snapshot that the buffer starts again
            return self._with((*self.summaries,), self.plans)
        work = self.summaries, self.plans, self.settings.accuracy, batches
        return self._with(*dispatch.insert_batches(*work, n_threads))

    def with_summaries_of(self, other: "State") -> "State":
        """For another state whose summaries hold all of these rows."""
        return self._replace(
            summaries=other.summaries, buffer=EMPTY, n_pivots=other.n_pivots, plans=other.plans
        )

    def without_buffer(self, n_threads: int | None) -> "State":
        """The same rows in summaries alone, with no plans for more."""
        return self.flushed(n_threads)._replace(plans=())

    def settled(self, n_threads: int | None) -> "State":
        """With a unit of 1: see weighing.py."""
        return self if self.totals.unit == 1 else self._scaled(self.totals.unit, n_threads)

    def decayed(self, factor: float, n_threads: int | None) -> "State":
        if not self.n_rows:
            return self
        if not factor:
            return self.emptied(self.filled)
        if (totals := self.totals.decayed(factor)) is None:
            return self.settled(n_threads)._scaled(factor, n_threads)
        return self._replace(totals=totals)

    def emptied(self, filled: frozenset[int] | None) -> "State":
        """These settings and columns, with no rows."""
        return State(
            self.settings,
            self.schema,
            (NO_DATA,) * self.schema.n_columns,
            dict.fromkeys(self.tables, NO_CATEGORIES),
            is_provisional=bool(self.schema.names) if filled is None else self.is_provisional,
            filled=filled,
        )

    def within(self, filled: frozenset[int] | None) -> "State":
        """As the open pane of a window, whose earlier panes have values in these columns."""
        return self._replace(filled=filled)

    def alone(self) -> "State":
        return self._replace(filled=None)

    def merged(self, other: "State", n_threads: int | None) -> "State":
        if not other.n_rows:
            return self
        settings, other = self.settings.weaker(other.settings), other.settled(n_threads)
        accuracy, _, most = settings
        if accuracy != other.settings.accuracy:
            other = other.without_buffer(n_threads)  # while its rows have their own settings
        if other.is_provisional and self.n_rows and not self.schema.fits(other.schema):
            other = other._replace(schema=replace(other.schema, names=None))
        state = self._taking(other.schema, other.is_provisional)
        if (positions := state.schema.positions_in(other.schema)) is not None:
            other = other.without_buffer(n_threads).selected(positions)
        if self.n_rows:
            state = state.settled(n_threads).without_buffer(n_threads)
            state, other = state._agreeing(other, n_threads)
        else:
            schema = replace(state.schema, kinds=other.schema.kinds)
            state = other._replace(schema=schema, is_provisional=state.is_provisional)
        theirs = other.tables if self.n_rows else dict.fromkeys(state.tables, NO_CATEGORIES)
        tables = {place: each.merged(theirs[place], most) for place, each in state.tables.items()}
        state = state._replace(settings=settings, tables=tables)
        if not self.n_rows:
            return state
        totals = state.totals.plus(*other.totals[:2])
        state = state._replace(totals=totals)
        summaries, others = list(state.summaries), other.without_buffer(n_threads).summaries

        def merge(column: int) -> None:
            summaries[column] = summaries[column].merged(
                others[column], accuracy.epsilon, accuracy.tails
            )

        threads.run(merge, len(summaries), threads.thread_count(n_threads, 8 * state.n_pivots))
        return state._with(tuple(summaries))

    def selected(self, columns: Sequence[int]) -> "State":
        """These columns of a state that has no buffer."""
        schema = self.schema.select(columns)
        tables = {new: self.tables[old] for new, old in enumerate(columns) if old in self.tables}
        settings = self.settings._replace(categorical=tuple(schema.columns_of(Kind.CODE)))
        state = self._replace(settings=settings, schema=schema, tables=tables)
        return state._with(tuple(self.summaries[column] for column in columns))

    def widened(self, names: Sequence[str], n_threads: int | None) -> "State":
        """With more named columns, which are missing in all rows so far."""
        state = self.without_buffer(n_threads)
        summaries = (*state.summaries, *[self._all_missing()] * len(names))
        return state._replace(schema=self.schema.widened(names))._with(summaries)

    def _taking(self, schema: Schema, is_provisional: bool) -> "State":
        """The first rows fix the columns, and the first frame with rows gives the names.

        Provisional names serve until then. Their order stands once rows have been counted in it.
        """
        if schema == self.schema and not self.is_provisional:
            return self
        own = self.schema
        is_firm = bool(schema.names) and not is_provisional
        if self.is_provisional and (not own.fits(schema) or (is_firm and not self.is_bound)):
            own = replace(own, names=None)
        keeps_names = bool(own.names) and own.fits(schema)
        is_provisional = not is_firm and (
            self.is_provisional if keeps_names else bool(schema.names)
        )
        if self.is_bound:
            own.positions_in(schema)
            return self._replace(schema=own.named_after(schema), is_provisional=is_provisional)
        if keeps_names:
            schema = replace(schema, names=own.names)
        return self._replace(
            schema=schema,
            summaries=(NO_DATA,) * schema.n_columns,
            plans=(),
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
        state, schema = self.without_buffer(n_threads), replace(self.schema, kinds=model.kinds)
        summaries = tuple(
            summary if schema.kind(column) is self.schema.kind(column) else self._all_missing()
            for column, summary in enumerate(state.summaries)
        )
        tables = {place: self.tables.get(place, NO_CATEGORIES) for place in schema.category_columns}
        return state._replace(schema=schema, tables=tables)._with(summaries)

    def _all_missing(self) -> Summary:
        return Summary.from_array(np.empty((0, 4)), 0, self.n_rows, NO_DATA.to_moments())

    def _with(self, summaries: tuple[Summary, ...], plans: Plans = ()) -> "State":
        n_pivots = self.n_pivots
        if summaries is not self.summaries:
            n_pivots = sum(summary.size for summary in summaries)
        return self._replace(summaries=summaries, buffer=EMPTY, n_pivots=n_pivots, plans=plans)

    def _scaled(self, factor: float, n_threads: int | None) -> "State":
        summaries = self.without_buffer(n_threads).summaries
        tables = {column: table.scaled(factor) for column, table in self.tables.items()}
        state = self._replace(tables=tables, totals=self.totals.scaled(factor))
        return state._with(tuple(summary.scaled(factor) for summary in summaries))
