"""Sketch: weighted quantiles of a table that arrives in batches."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive import _backend, _threads
from ogive._bins import Bins
from ogive._checkpoint import Persistent, Record
from ogive._errors import warn
from ogive._input import (
    Absent,
    DenseTable,
    Schema,
    Table,
    as_floats,
    as_numbers,
    as_table,
    frame_columns,
    is_frame,
)
from ogive._input.schema import in_column_order
from ogive._kernels import queries
from ogive._kernels.edges import choose_edges
from ogive._kernels.summary import Summary
from ogive._limits import MAX_BINS, check_integer
from ogive._state import State, check_epsilon


class Sketch(Persistent, _threads.Threaded, kind="sketch"):
    """One summary for each column, whose error in rank is certified to be at most `epsilon`.

    Per-column results are arrays, or scalars if the input was 1-D. `epsilon=0` is exact.
    `n_threads` defaults to every core that the process may use, and is not saved.
    """

    def __init__(self, epsilon: float = 1e-3, *, n_threads: int | None = None) -> None:
        super().__init__()
        self._n_threads = _threads.check_threads(n_threads)
        self._state = State(check_epsilon(epsilon))
        self._settled: tuple[State, State] | None = None

    def update(self, X: Any, weights: Any = None, *, absent: Absent = "zero") -> Self:
        """Add the rows of X, [rows] or [rows, columns], with one weight of at least 0 for each.

        NaN, nulls and masked cells are missing. `absent` says what a sparse matrix's absent
        cells are. A call that raises leaves the sketch as it was.
        """
        with self._lock:
            table = as_table(X, self._state.expected, absent=absent, gpu=True)
            if not self._state.n_rows and self._state.schema.fits(table.schema):
                table = _in_order(table, self._state.schema)
            checked = _backend.check_weights(weights, table.n_rows, X, self._n_threads)
            state = self._state.updated(table, checked, self._n_threads)
            table.warn_if_rounded()
            self._state, self._settled = state, None
        return self

    def merge(self, other: "Sketch") -> Self:
        """Add the rows that `other` has seen, keeping the larger epsilon."""
        if not isinstance(other, Sketch):
            raise TypeError(f"other must be a Sketch, not {type(other).__name__}")
        with self._lock:
            self._state, self._settled = self._state.merged(other._state, self._n_threads), None
        return self

    def __add__(self, other: "Sketch") -> Self:
        if not isinstance(other, Sketch):
            return NotImplemented
        state = self._state
        total = Sketch(n_threads=self._n_threads)
        total._state = State(state.epsilon, state.schema, state.summaries).merged(state, 1)
        return self._like_self(total).merge(other)

    def quantile(self, q: ArrayLike) -> Any:
        """Return values from the data, shaped like `np.quantile(X, q, axis=0)`.

        Each q is within `error_bound` of the range from the share of weight below its value to
        the share at or below it. A column with no data answers NaN.
        """
        shares = as_floats(as_numbers(q, "q"))[0].astype(np.float64)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("q must be from 0 to 1")
        state = self._current()
        return self._answer(queries.quantiles, state, shares[..., None])

    def rank(self, x: ArrayLike) -> Any:
        """Return the share of weight <= x, to within `error_bound`.

        The last axis of x broadcasts against the columns, unless the input was 1-D. A frame's
        columns are matched by name, as in `Bins.transform`, and so are a pandas Series' labels.
        """
        state = self._current()
        if state.schema.names and is_frame(x):
            columns = frame_columns(x, state.schema, allow_extra=True)
            values = np.column_stack([_nearest(column) for column in columns])
        else:
            values = _nearest(as_numbers(in_column_order(x, state.schema), "x"))
        if state.schema.is_vector or not values.ndim:
            values = values[..., None]
        if values.shape[-1] != len(state.summaries) and 1 not in (
            values.shape[-1],
            len(state.summaries),
        ):
            raise ValueError(
                f"x of shape {values.shape} does not fit {len(state.summaries)} columns"
            )
        return self._answer(queries.ranks, state, values)

    def bins(self, max_bins: int = 255) -> Bins:
        """Cut each column into at most `max_bins` bins of even weight.

        A dominant value takes one bin, and the others share the rest.
        """
        max_bins = check_integer("max_bins", max_bins, 1, MAX_BINS)
        state = self._current()
        if 2 * state.epsilon * max_bins > 1 and any(s.error_bound for s in state.summaries):
            warn(
                f"epsilon={state.epsilon:g} cannot resolve {max_bins} bins, so they will be "
                f"uneven or fewer: use epsilon={0.47 / max_bins:.2g} or less"
            )
        edges = [choose_edges(summary, max_bins) for summary in state.summaries]
        return Bins(edges, max_bins=max_bins, columns=state.schema.names)

    @property
    def epsilon(self) -> float:
        return self._state.epsilon

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns, which the first frame gives."""
        names = self._state.schema.names
        return None if names is None else list(names)

    @property
    def error_bound(self) -> Any:
        """The certified error in rank, at most `epsilon`, and 0 while a column is exact."""
        return self._per_column("error_bound")

    @property
    def count(self) -> Any:
        """The rows of positive weight that are not missing."""
        return self._per_column("count")

    @property
    def missing(self) -> Any:
        """The rows of positive weight that are missing."""
        return self._per_column("missing")

    @property
    def total_weight(self) -> Any:
        """The weight of the rows that are not missing."""
        return self._per_column("total_weight")

    @property
    def min(self) -> Any:
        return self._per_column("min")

    @property
    def max(self) -> Any:
        return self._per_column("max")

    def __repr__(self) -> str:
        state = self._state
        return (
            f"<Sketch epsilon={state.epsilon:g} columns={len(state.summaries)} rows={state.n_rows}>"
        )

    def _current(self) -> State:
        """The state with its backlog folded in. Queries never change what is saved."""
        state, cached = self._state, self._settled
        if cached is None or cached[0] is not state:
            cached = self._settled = state, state.settled(self._n_threads)
        return cached[1]

    def _per_column(self, name: str) -> Any:
        state = self._current()
        values = np.array([getattr(summary, name) for summary in state.summaries])
        return values[0] if state.schema.is_vector else values

    def _answer(
        self,
        query: Callable[[Summary, NDArray[np.float64], NDArray[np.float64]], None],
        state: State,
        questions: NDArray[np.float64],
    ) -> Any:
        n_columns = len(state.summaries)
        out = np.empty(np.broadcast_shapes(questions.shape, (n_columns,)))
        asked = np.broadcast_to(questions, out.shape).reshape(-1, n_columns)
        answers = out.reshape(-1, n_columns)
        _threads.run(
            lambda column: query(state.summaries[column], asked[:, column], answers[:, column]),
            n_columns,
            _threads.thread_count(self._n_threads, 16 * out.size),
        )
        return out[..., 0][()] if state.schema.is_vector else out

    def _export(self) -> Record:
        return self._state.export()

    @classmethod
    def _restore(cls, record: Record) -> Self:
        sketch = cls()
        sketch._state = State.restore(record)
        return sketch


def _in_order(table: Table, schema: Schema) -> Table:
    positions = schema.positions_in(table.schema)
    if positions is None:
        return table
    assert isinstance(table, DenseTable)  # only a frame has names
    columns = [table.source[position] for position in positions]
    return DenseTable(schema, table.n_rows, columns)


def _nearest(array: NDArray[Any]) -> NDArray[np.float64]:
    return as_floats(np.atleast_1d(array))[0].astype(np.float64).reshape(array.shape)
