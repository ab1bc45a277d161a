"""A sketch's state as an immutable value: every operation returns a new one, or raises."""

import dataclasses
import itertools
import numbers
from typing import Any

import numpy as np

from ogive import _backend, _backlog, _threads
from ogive._backlog import Backlog
from ogive._checkpoint import Record
from ogive._input import Schema, Table, Weights
from ogive._input.schema import make_schema
from ogive._kernels.summary import Summary
from ogive._limits import MAX_COLUMNS, MAX_COUNT, MAX_WEIGHT, check_integer

NO_DATA = Summary()
_ONE_COLUMN = Schema(1, None, True)


def check_epsilon(epsilon: Any) -> float:
    if not isinstance(epsilon, numbers.Real) or isinstance(epsilon, bool):
        raise TypeError(f"epsilon must be a number, not {type(epsilon).__name__}")
    if not 0 <= float(epsilon) < 1:
        raise ValueError(f"epsilon must be at least 0 and below 1, not {epsilon}")
    return abs(float(epsilon))


@dataclasses.dataclass(frozen=True)
class State:
    epsilon: float
    schema: Schema = _ONE_COLUMN  # binding only once there are rows
    summaries: tuple[Summary, ...] = (NO_DATA,)
    backlog: Backlog = _backlog.EMPTY
    n_rows: int = 0  # of positive weight, backlog included
    weight: float = 0.0  # of those rows, which no column's total can exceed

    @classmethod
    def of_summary(cls, epsilon: float, summary: Summary) -> "State":
        """The state of one column that was summarized elsewhere."""
        n_rows = max(summary.count + summary.missing, min(summary.size, 1))
        return cls(epsilon, summaries=(summary,))._counting(n_rows, summary.total_weight)

    @property
    def expected(self) -> Schema | None:
        """The columns that the next batch must have."""
        return self.schema if self.n_rows else None

    def updated(self, table: Table, weights: Weights, n_threads: int | None) -> "State":
        """Add a table whose columns have been matched to `expected`."""
        state = self._taking(table.schema) if table.n_rows or not table.schema.is_vector else self
        if not weights.n_positive:
            return state
        state = state._counting(weights.n_positive, weights.total)
        if not _backlog.is_small(table):
            return state._folding(table, weights, state.backlog, n_threads)
        if not state.backlog.accepts(table):
            state = state.settled(n_threads)
        state = state._with(state.summaries, state.backlog.plus(table, weights))
        return state.settled(n_threads) if state.backlog.is_full(len(state.summaries)) else state

    def settled(self, n_threads: int | None) -> "State":
        """The same rows, with the backlog folded into the summaries."""
        if not self.backlog.n_rows:
            return self
        return self._folding(*self.backlog.as_batch(self.schema), _backlog.EMPTY, n_threads)

    def merged(self, other: "State", n_threads: int | None) -> "State":
        if not other.n_rows:
            return self
        epsilon = max(self.epsilon, other.epsilon)
        state = self._taking(other.schema)
        if not self.n_rows and (not other.schema.names or state.schema.names == other.schema.names):
            # Two states must not append to one backlog's list.
            backlog = other.backlog._replace(pieces=other.backlog.pieces[:])
            return dataclasses.replace(other, epsilon=epsilon, schema=state.schema, backlog=backlog)
        positions = state.schema.positions_in(other.schema) or range(len(state.summaries))
        state = state._counting(other.n_rows, other.weight).settled(n_threads)
        summaries, theirs = list(state.summaries), other.settled(n_threads).summaries

        def merge(column: int) -> None:
            summaries[column] = summaries[column].merged(theirs[positions[column]], epsilon)

        work = 8 * sum(summary.size for summary in summaries)
        _threads.run(merge, len(summaries), _threads.thread_count(n_threads, work))
        return dataclasses.replace(state, epsilon=epsilon, summaries=tuple(summaries))

    def _taking(self, schema: Schema) -> "State":
        """The first rows fix the columns, and the first frame that fits them gives the names."""
        if self.n_rows:
            self.schema.positions_in(schema)
            named = self.schema.named_after(schema)
            return self if named is self.schema else dataclasses.replace(self, schema=named)
        if self.schema.names and self.schema.fits(schema):
            schema = schema._replace(names=self.schema.names)
        return State(self.epsilon, schema, (NO_DATA,) * schema.n_columns)

    def _with(self, summaries: tuple[Summary, ...], backlog: Backlog) -> "State":
        return State(self.epsilon, self.schema, summaries, backlog, self.n_rows, self.weight)

    def _folding(
        self, table: Table, weights: Weights, backlog: Backlog, n_threads: int | None
    ) -> "State":
        summaries = _backend.fold_table(self.summaries, self.epsilon, table, weights, n_threads)
        return self._with(summaries, backlog)

    def _counting(self, n_rows: int, weight: float) -> "State":
        n_rows, weight = self.n_rows + n_rows, self.weight + weight
        if n_rows > MAX_COUNT:
            raise ValueError("the count of rows would overflow int64")
        if not weight <= MAX_WEIGHT:
            raise ValueError("the sum of the weights would overflow float64")
        return State(self.epsilon, self.schema, self.summaries, self.backlog, n_rows, weight)

    def export(self) -> Record:
        fields, arrays = self.backlog.export()
        fields.update(
            epsilon=self.epsilon,
            columns=self.schema.names,
            is_vector=self.schema.is_vector,
            n_rows=self.n_rows,
            weight=self.weight,
        )
        counts = [(summary.size, summary.count, summary.missing) for summary in self.summaries]
        arrays["counts"] = np.array(counts, np.int64)
        arrays["pivots"] = np.concatenate([summary.to_array() for summary in self.summaries])
        return Record(fields, arrays)

    @classmethod
    def restore(cls, record: Record) -> "State":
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
        state = cls(check_epsilon(fields["epsilon"]), schema, summaries, backlog)
        state = state._counting(n_rows, float(fields["weight"]))

        # The overflow checks rest on these two totals.
        waiting = backlog.as_batch(schema)[1] if backlog.n_rows else Weights(None, 0, 0)
        most_rows = max(max(s.count + s.missing, min(s.size, 1)) for s in summaries)
        most_weight = max(summary.total_weight for summary in summaries) + waiting.total
        if most_rows + waiting.n_positive > n_rows or most_weight / (1 + 1e-5) > state.weight:
            raise ValueError("the columns hold more than the totals say")
        return state
