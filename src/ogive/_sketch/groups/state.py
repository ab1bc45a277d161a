"""A grouped sketch's state as an immutable value: every operation returns a new one, or raises."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute import dispatch
from ogive._compute.dispatch import Pages, padded
from ogive._input import DenseTable, Schema, Weights
from ogive._input.conforming import category_columns, changed_kind, is_blank
from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.events import EventLog
from ogive._kernels.sketch.pages import PAGE_KEYS, Page
from ogive._kernels.sketch.row_buffer import RowBuffer
from ogive._kernels.sketch.summary import LEAST_TOTAL
from ogive._sketch.buffering import (
    EMPTY,
    appended_categories,
    likely_pivots,
    max_buffered_rows,
    opened,
    read_batches,
)
from ogive._sketch.categories import NO_CATEGORIES
from ogive._sketch.groups.keys import BLOCK_ROWS, KeyColumns, Keys, plain_cells
from ogive._sketch.groups.tables import NO_TABLES, KeyTables
from ogive._sketch.settings import Settings
from ogive._sketch.state import ONE_COLUMN, State
from ogive._sketch.weighing import FEW_ROWS, Totals

_MIN_BUFFER, _MAX_BUFFER = 2**20, 2**29  # bytes; with one more batch, `place_rows` takes its rows
_LONG_RUN = 2**16  # of key numbers, which is not copied again to join it to the next
NO_EVENTS = EventLog(RowBuffer(), (), None, 0)


class GroupState(NamedTuple):
    """Small batches wait in its buffer, as in a sketch's, with their keys' numbers beside it."""

    settings: Settings
    schema: Schema = ONE_COLUMN  # see `is_bound`
    keys: Keys = Keys()
    pages: tuple[Pages, ...] = ((),)  # by column; keys past the end have no rows there
    tables: Mapping[int, KeyTables] = {}  # by column of categories
    buffer: RowBuffer = EMPTY
    buffered_keys: tuple[NDArray[np.int32], ...] = ()  # each row's number, in a few runs
    totals: Totals = Totals()
    n_pivots: int = 0
    valued: frozenset[int] = frozenset()  # the columns that have had values
    filled: frozenset[int] | None = None  # in a window: those with values in earlier panes
    # Of each key's rows in the pages, missing cells included. None while every row has weighed 1.
    key_weights: NDArray[np.float64] | None = None

    @property
    def n_rows(self) -> int:
        return self.totals.n_rows

    @property
    def n_keys(self) -> int:
        return len(self.keys.table)

    @property
    def is_bound(self) -> bool:
        return self.n_rows > 0 or self.filled is not None

    @property
    def expected(self) -> Schema | None:
        return self.schema if self.is_bound else None

    def is_vacant(self, column: int) -> bool:
        return column not in self.valued and column not in (self.filled or ())

    def updated(
        self, keys: KeyColumns, table: DenseTable, weights: Weights, n_threads: int | None
    ) -> "GroupState":
        """Add a batch that conforms to this state, with one key or one for each row."""
        if table.schema.is_vector and not table.n_rows:
            return self
        state = self._taking(table.schema)
        if not weights.n_positive:
            return state
        n_pivots = self._likely_pivots()
        if (stored := state.totals.as_stored(table, weights, n_pivots + state.n_keys)) is None:
            state, stored = state.settled(n_threads), weights
        vacant = {*range(table.schema.n_columns)} - state.valued
        first = DenseTable(table.schema, 1, table.source)  # which mostly decides
        valued = (
            i for i in vacant if not (is_blank(first, i, stored) and is_blank(table, i, stored))
        )
        state = state._replace(
            totals=state.totals.plus(stored.n_positive, stored.total),
            valued=state.valued.union(valued),
        )
        for rows in threads.spans(table.n_rows, BLOCK_ROWS):
            read = stored.read(rows)
            if keys.n_rows == table.n_rows:
                known, numbers = state.keys.numbered(keys, rows, read, n_threads)
            else:
                known, numbers = state.keys.numbered(keys, slice(0, 1), None, 1)
                numbers = numbers.repeat(rows.stop - rows.start)
                if read is not None:
                    numbers[read == 0] = -1
            is_small = len(numbers) <= self._most_buffered(table.schema, n_pivots)
            work = table, rows, numbers, read, is_small
            state = state._replace(keys=known)._with_rows(*work, n_threads)
        return state

    def open_log(self) -> EventLog:
        """A log that takes single events in place, where `updated` would only buffer them."""
        capacity = self._buffer_bytes()
        # New keys can lower the likely pivots, so a batch must be small enough for none.
        rows = opened(self, capacity, min(self._most_buffered(self.schema, 0), FEW_ROWS))
        return EventLog(rows, self.keys.plans, self.keys.spell_part, capacity // 4)

    def with_events(self, log: EventLog, buffer: RowBuffer, cells: Cells | None) -> "GroupState":
        """With what a log from `open_log` has `read`, as `updated` and `decayed` would add it."""
        start, most = self.buffer.n_rows, self.settings.max_categories
        totals = Totals(self.n_rows + buffer.n_rows - start, buffer.weight, buffer.unit)
        if cells is None:
            return self._replace(totals=totals)
        values, weights, ends = buffer.read(start)
        table, numbers = dispatch.number_keys(self.keys.table, [cells])
        if len(numbers) < len(weights):
            numbers = numbers.repeat(np.diff(ends, prepend=0))
        found = appended_categories(log.rows, self.schema, slice(start, buffer.n_rows))
        tables = {
            column: self.tables[column].with_rows(own, numbers, weights, most)
            for column, own in found.items()
        }
        vacant = {*range(self.schema.n_columns)} - self.valued
        valued = [i for i in vacant - found.keys() if not np.isnan(values[:, i]).all()]
        valued += [i for i in vacant & found.keys() if found[i].lengths().max() >= 0]
        return self._replace(
            keys=self.keys._replace(table=table),
            tables=tables,
            buffer=buffer,
            buffered_keys=_appended(self.buffered_keys, numbers),
            totals=totals,
            valued=self.valued.union(valued),
        )

    def without_buffer(self, n_threads: int | None) -> "GroupState":
        """The same rows, all in pages, which cover every key. It saves and goes on as this does."""
        state = self._replace(buffer=EMPTY, buffered_keys=(), pages=self._padded())
        if not self.buffer.n_rows:
            return state
        batches, numbers = self._waiting()
        work = state.pages, self.settings.accuracy, batches, numbers, n_threads
        return state._weighing(numbers, batches.weights)._with(dispatch.insert_groups(*work))

    def of_key(self, number: int) -> State:
        """The state of one key's rows, as it would be after a flush."""
        place, slot = divmod(number, PAGE_KEYS)
        pages = tuple(padded(each[place : place + 1], 1)[0] for each in self.pages)
        waiting, summaries = np.empty(0), None
        if self.buffer.n_rows:
            batches, numbers = self._waiting()
            if len(rows := (numbers == number).nonzero()[0]):
                waiting = batches.weights[rows]
                summaries = dispatch.insert_key(pages, slot, self.settings.accuracy, batches, rows)
        summaries = summaries or tuple(page.summary(slot) for page in pages)
        tables = {column: each[number] for column, each in self.tables.items()}
        weight = max(map(attrgetter("total_weight"), (*summaries, *tables.values())))
        n_rows = summaries[0].count + summaries[0].missing
        if max(map(attrgetter("count"), (*summaries, *tables.values()))) < n_rows:
            folded = float(n_rows - len(waiting))
            if self.key_weights is not None:
                folded = float(self.key_weights[number : number + 1].sum())
            own = float(np.cumsum(np.append(folded, waiting))[-1])  # row by row, as a fold adds
            weight = max(weight, min(own, self.totals.weight)) or LEAST_TOTAL
        totals = Totals(n_rows, weight, self.totals.unit)
        n_pivots = sum(summary.size for summary in summaries)
        return State(self.settings, self.schema, summaries, tables, EMPTY, totals, n_pivots)

    def merged(self, other: "GroupState", n_threads: int | None) -> "GroupState":
        if not other.n_rows:
            return self
        settings = self.settings.weaker(other.settings)
        ours, theirs = (
            each.settled(n_threads).without_buffer(n_threads) for each in (self, other.alone())
        )
        schema = (ours.expected or theirs.schema).named_after(theirs.schema)
        positions = schema.positions_in(theirs.schema) or range(schema.n_columns)
        kinds = []
        for column, place in enumerate(positions):
            kind, found = schema.kind(column), theirs.schema.kind(place)
            if kind is not found and not (ours.is_vacant(column) or theirs.is_vacant(place)):
                raise changed_kind(schema.label(column), kind, found)
            kinds.append(found if ours.is_vacant(column) and not theirs.is_vacant(place) else kind)
        keys, numbers = ours.keys.merged(theirs.keys)
        valued = (column for column, place in enumerate(positions) if place in theirs.valued)
        state = ours._taking(schema.with_kinds(kinds))._replace(
            settings=settings,
            keys=keys,
            totals=ours.totals.plus(*theirs.totals[:2]),
            valued=ours.valued.union(valued),
        )
        if ours.key_weights is not None or theirs.key_weights is not None:
            key_weights = state.weights_by_key()
            key_weights[numbers] += theirs.weights_by_key()
            state = state._replace(key_weights=key_weights)
        pages = (
            dispatch.merge_groups(own, theirs.pages[place], numbers, settings.accuracy, n_threads)
            for own, place in zip(state._padded(), positions, strict=True)
        )
        tables, most = {}, settings.max_categories
        for column, own in state.tables.items():
            result = own.listed(state.n_keys)
            if most < self.settings.max_categories:
                result = [each.merged(NO_CATEGORIES, most) for each in result]
            others = theirs.tables.get(positions[column], NO_TABLES).listed(theirs.n_keys)
            for number, each in zip(numbers.tolist(), others, strict=True):
                result[number] = own[number].merged(each, most)
            tables[column] = KeyTables(result)
        return state._replace(tables=tables)._with(tuple(pages))

    def settled(self, n_threads: int | None) -> "GroupState":
        """With a unit of 1: see weighing.py."""
        return self if self.totals.unit == 1 else self._scaled(self.totals.unit, n_threads)

    def decayed(self, factor: float, n_threads: int | None) -> "GroupState":
        if not self.n_rows:
            return self
        if not factor:
            return self.emptied(None)
        if (totals := self.totals.decayed(factor)) is None:
            return self.settled(n_threads)._scaled(factor, n_threads)
        return self._replace(totals=totals)

    def emptied(self, filled: frozenset[int] | None) -> "GroupState":
        """These settings and columns, with no rows."""
        keys = Keys(None if filled is None else self.keys.schema)
        return GroupState(self.settings, keys=keys)._taking(self.schema)._replace(filled=filled)

    def within(self, filled: frozenset[int] | None) -> "GroupState":
        """As the open pane of a window, whose earlier panes have values in these columns."""
        return self._replace(filled=filled)

    def alone(self) -> "GroupState":
        return self._replace(filled=None)

    def widened(self, names: Sequence[str], n_threads: int | None) -> "GroupState":
        """With more named columns, which are missing in all rows so far."""
        state = self.without_buffer(n_threads)
        blank = tuple(map(Page.all_missing, state.pages[0]))
        pages = (*state.pages, *[blank] * len(names))
        return state._replace(schema=self.schema.widened(names), pages=pages)

    def _taking(self, schema: Schema) -> "GroupState":
        """A batch's columns, which differ from bound ones only in names or vacant kinds."""
        if schema == self.schema:
            return self
        pages = self.pages if self.is_bound else ((),) * schema.n_columns
        if self.is_bound:
            schema = replace(self.schema.named_after(schema), kinds=schema.kinds)
        kept = {i: each for i, each in self.tables.items() if not self.is_vacant(i)}
        tables = {column: kept.get(column, NO_TABLES) for column in schema.category_columns}
        return self._replace(schema=schema, pages=pages, tables=tables)

    def _with_rows(
        self,
        table: DenseTable,
        rows: slice,
        numbers: NDArray[np.int32],
        weights: NDArray[np.float64] | None,
        is_small: bool,
        n_threads: int | None,
    ) -> "GroupState":
        tables, most = {}, self.settings.max_categories
        for place, column in category_columns(table).items():
            cells = plain_cells(column, rows)
            tables[place] = self.tables[place].with_batch(cells, numbers, weights, most)
        state = self._replace(tables={**self.tables, **tables})
        if not is_small:
            work = self.settings.accuracy, table, rows, numbers, weights, n_threads
            state = state.without_buffer(n_threads)._weighing(numbers, weights)
            return state._with(dispatch.fold_groups(state.pages, *work))
        capacity = self._buffer_bytes()
        buffer = self.buffer.with_dense(table.panels(rows, slice(None)), weights, capacity)
        buffered_keys = _appended(self.buffered_keys, numbers[numbers >= 0])
        state = state._replace(buffer=buffer, buffered_keys=buffered_keys)
        if buffer.n_bytes < capacity:
            return state
        return state.without_buffer(n_threads)._replace(buffer=buffer.emptied())

    def _weighing(
        self, numbers: NDArray[np.int32], weights: NDArray[np.float64] | None
    ) -> "GroupState":
        """With the weights of rows that are about to enter the pages."""
        if self.key_weights is None and (weights is None or (weights == (numbers >= 0)).all()):
            return self
        sums = np.append(self.weights_by_key(), 0)  # the last is for the number -1
        # Row by row, so that the sums do not depend on when the buffer is flushed.
        np.add.at(sums, numbers, 1.0 if weights is None else weights)
        return self._replace(key_weights=sums[:-1])

    def weights_by_key(self) -> NDArray[np.float64]:
        """A new array, which covers every key."""
        known = self.key_weights
        if known is None:
            counts = (page.counts()[:, 1:].sum(axis=1) for page in self.pages[0])
            known = np.concatenate([np.empty(0), *counts])[: self.n_keys]
        return np.append(known, np.zeros(self.n_keys - len(known)))

    def _capacity(self, n_pivots: int) -> int:
        """The bytes of rows that repay copying every page."""
        size = 2 * n_pivots + 8 * self.n_keys * len(self.pages)
        return min(max(_MIN_BUFFER, size), _MAX_BUFFER)

    def _buffer_bytes(self) -> int:
        """The buffer's share of the capacity. The rows' keys take as much as one more column."""
        n_columns = self.schema.n_columns
        return self._capacity(self.n_pivots) * (n_columns + 1) // (n_columns + 2)

    def _most_buffered(self, schema: Schema, n_pivots: int) -> int:
        """The rows of the longest batch that waits in the buffer."""
        n_small = (self._capacity(n_pivots) - 1) // (8 * (schema.n_columns + 2))
        return min(max_buffered_rows(self.n_rows), n_small)

    def _likely_pivots(self) -> int:
        of_a_key = likely_pivots(self.n_rows // (self.n_keys or 1), self.settings.accuracy.epsilon)
        return of_a_key * self.n_keys * len(self.pages)

    def _waiting(self) -> tuple[dispatch.Batches, NDArray[np.int32]]:
        """The buffer's batches, and their rows' keys."""
        return read_batches(self.buffer, self.schema), np.concatenate(self.buffered_keys)

    def _padded(self) -> tuple[Pages, ...]:
        return tuple(padded(pages, self.n_keys) for pages in self.pages)

    def _with(self, pages: tuple[Pages, ...]) -> "GroupState":
        n_pivots = sum(page.n_pivots for column in pages for page in column)
        return self._replace(pages=pages, n_pivots=n_pivots)

    def _scaled(self, factor: float, n_threads: int | None) -> "GroupState":
        state = self.without_buffer(n_threads)
        tables = {
            i: KeyTables(each.scaled(factor) for each in own.listed(self.n_keys))
            for i, own in self.tables.items()
        }
        pages = tuple(tuple(page.scaled(factor) for page in column) for column in state.pages)
        weights = state.weights_by_key()
        with np.errstate(under="ignore"):
            weights = np.maximum(weights * factor, np.minimum(weights, LEAST_TOTAL))
        totals = self.totals.scaled(factor, self.n_keys)
        return state._replace(tables=tables, totals=totals, key_weights=weights)._with(pages)


def _appended(
    runs: tuple[NDArray[np.int32], ...], numbers: NDArray[np.int32]
) -> tuple[NDArray[np.int32], ...]:
    """Short runs of a like length are joined, so there are few, and a number is seldom copied."""
    while runs and len(runs[-1]) <= min(2 * len(numbers), _LONG_RUN):
        runs, numbers = runs[:-1], np.concatenate([runs[-1], numbers])
    return (*runs, numbers)
