"""A sketch's state as an immutable value: every operation returns a new one, or raises."""

import itertools
import numbers
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive._base import threads
from ogive._base.limits import MAX_COLUMNS, MAX_COUNT, MAX_WEIGHT, check_integer
from ogive._compute import dispatch
from ogive._format.record import SavedState
from ogive._input import Schema, Table, Weights
from ogive._input.schema import make_schema
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.backlog import EMPTY, Backlog, WeightedRows, capacity_for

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
    epsilon: float
    schema: Schema = _ONE_COLUMN  # binding only once there are rows
    summaries: tuple[Summary, ...] = (NO_DATA,)
    backlog: Backlog = EMPTY
    n_rows: int = 0  # of positive weight, backlog included
    weight: float = 0.0  # of those rows, which no column's total can exceed
    n_pivots: int = 0  # in all the summaries
    is_provisional: bool = False  # only frames with no rows have named the columns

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

    def updated(self, batch: WeightedRows, n_threads: int | None) -> "State":
        """Add a batch whose columns are in this state's order: to the backlog, which passes the
        rows that are due to the kernels, which give new summaries."""
        table, weights = batch
        is_blank = table.schema.is_vector and not table.n_rows  # such as [], which has no columns
        state = self if is_blank else self._taking(table.schema, not table.n_rows)
        if not weights.n_positive:
            return state
        state = state._counting(weights.n_positive, weights.total)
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
        if other.is_provisional and self.n_rows and not self.schema.fits(other.schema):
            other = other._replace(schema=replace(other.schema, names=None))
        state = self._taking(other.schema, other.is_provisional)
        positions = state.schema.positions_in(other.schema)
        if not self.n_rows and positions is None:
            return other._replace(
                epsilon=epsilon, schema=state.schema, is_provisional=state.is_provisional
            )
        state = state._counting(other.n_rows, other.weight).without_backlog(n_threads)
        summaries, theirs = list(state.summaries), other.without_backlog(n_threads).summaries

        def merge(column: int) -> None:
            their = theirs[positions[column] if positions else column]
            summaries[column] = summaries[column].merged(their, epsilon)

        threads.run(merge, len(summaries), threads.thread_count(n_threads, 8 * state.n_pivots))
        return state._replace(epsilon=epsilon)._with(tuple(summaries))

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
        summaries = (NO_DATA,) * schema.n_columns
        return State(self.epsilon, schema, summaries, is_provisional=is_provisional)

    def _with(self, summaries: tuple[Summary, ...], backlog: Backlog = EMPTY) -> "State":
        n_pivots = self.n_pivots
        if summaries is not self.summaries:
            n_pivots = sum(summary.size for summary in summaries)
        totals = self.n_rows, self.weight, n_pivots
        return State(self.epsilon, self.schema, summaries, backlog, *totals, self.is_provisional)

    def _counting(self, n_rows: int, weight: float) -> "State":
        n_rows, weight = self.n_rows + n_rows, self.weight + weight
        if n_rows > MAX_COUNT:
            raise ValueError("the count of rows would overflow int64")
        if not weight <= MAX_WEIGHT:
            raise ValueError("the sum of the weights would overflow float64")
        return State(
            self.epsilon,
            self.schema,
            self.summaries,
            self.backlog,
            n_rows,
            weight,
            self.n_pivots,
            self.is_provisional,
        )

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
        return SavedState(fields, arrays)

    @classmethod
    def restore(cls, record: SavedState) -> "State":
        fields = record.fields
        counts = record.array("counts", np.int64, None, 3).tolist()
        is_vector = fields["is_vector"] is True and len(counts) == 1
        schema = make_schema(min(len(counts), MAX_COLUMNS + 1), fields["columns"], is_vector)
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
        state = cls(check_epsilon(fields["epsilon"]), schema)._with(summaries, backlog)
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
        return state
