"""Sketch: weighted quantiles of a table that arrives in batches."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._base import threads
from ogive._binning.bins import Bins
from ogive._compute import dispatch
from ogive._compute.accuracy import DEFAULT_TAILS
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import Absent, DenseTable, Schema, Table, as_numbers, as_table, is_frame
from ogive._input.categories import Category
from ogive._input.conforming import conformed
from ogive._input.questions import check_questions, read_questions
from ogive._input.schema import in_column_order
from ogive._input.single import single_row, single_weight
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.buffering import WeightedRows
from ogive._sketch.categories import DEFAULT_CATEGORIES, NO_CATEGORIES, heaviest_first
from ogive._sketch.cutting import Budgets, cut_bins
from ogive._sketch.describing import Describing
from ogive._sketch.measures import as_values, shaped
from ogive._sketch.saving import export_state, restore_state
from ogive._sketch.settings import Settings, check_factor
from ogive._sketch.snapshot import Snapshot
from ogive._sketch.state import State
from ogive._sketch.watching import WATCHED, tell_decays, tell_watchers


class Sketch(Describing, Persistent, threads.Threaded, kind="sketch"):
    """Weighted quantiles of each column of a table that arrives in batches.

    Per-column results are arrays of [columns], or scalars if the input was 1-D. Times are
    microseconds among them, and `datetime64` or `timedelta64` as scalars.

    Parameters
    ----------
    epsilon : float
        The most error in rank, at least 0 and below 1. With 0, every distinct value is kept.
    tails : float or None
        The error at q is also at most tails * min(q, 1 - q). With 0.1, the 99.99th percentile lies
        between the true 99.989th and 99.991st. None leaves only `epsilon`.
    categorical : list of str or int, optional
        The names or positions of columns whose numbers are categories, as text always is.
    max_categories : int
        The most categories that a column keeps. Up to so many, their weights are exact.
    n_threads : int, optional
        The most threads to use. None or -1 is every core allowed, and -2 all but one.

    Raises
    ------
    ValueError
        If a setting is out of range.

    Examples
    --------
    >>> sketch = ogive.Sketch().update([[1, 10], [2, np.nan], [3, 30]], weights=[1, 1, 4])
    >>> print(sketch.count, sketch.missing, sketch.total_weight)
    [3 2] [0 1] [6. 5.]
    >>> print(sketch.min, sketch.max, sketch.error_bound)
    [ 1. 10.] [ 3. 30.] [0. 0.]
    >>> sketch.epsilon, sketch.columns, sketch.kinds, sketch.n_threads
    (0.001, None, ['number', 'number'], None)
    >>> print(sketch.mean, sketch.std.round(2), sketch.tails)
    [ 2.5 26. ] [0.76 8.  ] 0.1
    """

    __iter__ = None  # which `__getitem__` would otherwise supply

    def __init__(
        self,
        epsilon: float = 1e-3,
        *,
        tails: float | None = DEFAULT_TAILS,
        categorical: Iterable[str | int] | None = None,
        max_categories: int = DEFAULT_CATEGORIES,
        n_threads: int | None = None,
    ) -> None:
        super().__init__()
        self.n_threads = n_threads
        state = State(Settings.checked(epsilon, tails, categorical, max_categories))
        self._buffer = state.buffer.copy(state)  # it holds the state, so one assignment sets both
        self._snapshot: Snapshot | None = None  # of the state that was last queried

    def update(self, X: Any, weights: Any = None, *, absent: Absent = "zero") -> Self:
        """Add a batch, one value or one row. A call that raises leaves the sketch as it was.

        Parameters
        ----------
        X : array_like, frame, series or sparse matrix, [rows] or [rows, columns]
            NaN, nulls and masked cells are missing. The first rows fix the columns, and a frame's
            or a named series' are matched by name. An array on a GPU is read there, unless it has
            at most 8,192 rows: those cost less to copy to the host. A number or a time is one
            value, and a dict is one row.
        weights : array_like of [rows], or a number for one row, optional
            Finite and at least 0; by default 1. A row of weight 0 counts for nothing.
        absent : {"zero", "missing"}
            What the absent cells of a sparse matrix are.

        Returns
        -------
        Sketch
            This sketch.

        Raises
        ------
        TypeError
            If a column holds something else than numbers, text or times, or changes its kind.
        ValueError
            If the columns are not the sketch's, or a weight is negative or not finite.

        Warns
        -----
        UserWarning
            If float64 cannot hold a column's values exactly.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([1, 2, 3]).update([9], weights=[5])
        >>> print(sketch.quantile(0.5))
        9.0
        >>> print(ogive.Sketch().update({"fare": 9.5, "tip": 1}).update({"tip": 2, "fare": 7}).max)
        [9.5 2. ]
        """
        if absent == "zero" and self._buffer.try_append(X, weights):
            return self
        with self._lock:
            state = self._state_to_replace()
            batch = read_batch(X, weights, absent, state, self._n_threads)
            state = state.updated(batch, self._n_threads)
            batch.table.warn_if_rounded()
            self._assign(state, open_buffer=True)
        return self

    def decay(self, factor: float) -> Self:
        """Multiply all weight so far, so that later rows count for more.

        `count`, `missing`, `min` and `max` still cover every row. A column's weight stops falling
        near 1e-211, so it goes on answering however long no rows come.

        Parameters
        ----------
        factor : float
            From 0 to 1. For a half-life of h steps, 0.5 ** (1 / h). With 0, every row is forgotten.

        Returns
        -------
        Sketch
            This sketch.

        Raises
        ------
        ValueError
            If `factor` is out of range.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([1, 2, 3]).decay(0.25).update(9)
        >>> print(sketch.total_weight, sketch.quantile(0.5))
        1.75 9.0
        """
        if not self._buffer.try_decay(factor):
            with self._lock:
                state, factor = self._state_to_replace(), check_factor(factor)
                decayed = state.decayed(factor, self._n_threads)
                tell_watchers(self, [state], 1 - factor)
                self._assign(decayed)
        return self

    def merge(self, other: "Sketch") -> Self:
        """Add the rows that another sketch has seen. `a + b` gives a new sketch instead.

        Parameters
        ----------
        other : Sketch
            Of the same columns, or empty. It is not changed.

        Returns
        -------
        Sketch
            This sketch, with the weaker `epsilon`, `tails` and `max_categories` of the two.

        Raises
        ------
        TypeError
            If a column has another kind in each.
        ValueError
            If the columns differ.

        Examples
        --------
        >>> a, b = ogive.Sketch().update([1, 2]), ogive.Sketch().update([3])
        >>> print((a + b).count, a.count, a.merge(b).count)
        3 2 3
        """
        if not isinstance(other, Sketch):
            raise TypeError(f"other must be a Sketch, not {type(other).__name__}")
        with self._lock:
            self._assign(self._state_to_replace().merged(other._state, self._n_threads))
        return self

    def __add__(self, other: "Sketch") -> "Sketch":
        if not isinstance(other, Sketch):
            return NotImplemented
        return Sketch._of(self._state, self._n_threads).merge(other)

    def __getitem__(self, columns: str | int | Iterable[str | int]) -> "Sketch":
        """A new sketch of one column, as from a series, or of a list of columns, as a table."""
        snapshot = self._current()
        is_one = isinstance(columns, str) or not isinstance(columns, Iterable)
        keys: Any = [columns] if is_one else columns
        state = snapshot.selected(keys, self._n_threads)
        if is_one:
            names = None if state.is_provisional else state.schema.names
            schema = replace(state.schema, names=names, is_vector=True)
            state = state._replace(schema=schema, is_provisional=False)
        return Sketch._of(state, self._n_threads)

    def categories(self) -> tuple[list[Category], NDArray[np.float64]]:
        """Return the categories of a sketch of one column, heaviest first.

        Returns
        -------
        values : list
            Text or numbers. Any value that is not here has at most `error_bound` of the weight.
        weights : ndarray of float64
            Each is short of the truth by at most `error_bound` times `total_weight`.

        Raises
        ------
        ValueError
            If the sketch has several columns, or one of another kind.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([["UA", 1], ["AA", 2], ["UA", 3]])
        >>> values, weights = sketch[0].categories()
        >>> values, weights.tolist(), sketch.max_categories
        (['UA', 'AA'], [2.0, 1.0], 1024)
        """
        state = self._state
        if (n_columns := state.schema.n_columns) > 1:
            raise ValueError(f"the sketch has {n_columns:,} columns: use sketch[name].categories()")
        kind = state.schema.kind(0)
        if not kind.is_category and not state.is_vacant(0):
            raise ValueError(
                f"{state.schema.label(0)} holds {kind.phrase}, not categories: see `categorical`"
            )
        values, weights = heaviest_first(state.tables.get(0, NO_CATEGORIES), kind)
        return values, state.totals.in_user_units(weights)

    def quantile(self, q: ArrayLike) -> Any:
        """Return the values from the data that lie at these shares of the weight.

        Each q is within `error_bound` of the range from the share of weight below its value to
        the share at or below it.

        Parameters
        ----------
        q : float or array_like
            Shares from 0 to 1, which give the exact minimum and maximum.

        Returns
        -------
        ndarray of float64, [..., columns]
            Shaped like `np.quantile(X, q, axis=0)`. A column of categories or with no data answers
            NaN. After 1-D input of times, it is of `datetime64` or `timedelta64`.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([[1, 10], [2, 20], [3, 30]])
        >>> sketch.quantile([0.5, 1]).tolist()
        [[2.0, 20.0], [3.0, 30.0]]
        """
        shares, snapshot = as_numbers(q, "q"), self._current()
        is_float32 = shares.dtype.type is np.float32
        found = snapshot.quantiles(_as_questions(shares, 1), self._n_threads, is_float32)
        return shaped(as_values(found, snapshot.state.schema), shares.shape, snapshot.state.schema)

    def rank(self, x: ArrayLike) -> Any:
        """Return the share of weight <= x, to within `error_bound`.

        Parameters
        ----------
        x : float, time, array_like or frame
            Its last axis broadcasts against the columns, unless there is only one. A frame's
            columns are matched by name, and so are a pandas Series' labels if they name columns.
            In a column of times, a number is microseconds.

        Returns
        -------
        ndarray of float64, [..., columns]
            After 1-D input, in the shape of x. NaN answers NaN, and so does a column of
            categories or with no data.

        Raises
        ------
        ValueError
            If x does not fit the columns, or is a Series whose text labels name none of them.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([[1, 10], [2, 20], [3, 30], [4, 40]])
        >>> sketch.rank(3).tolist(), sketch.rank([1, 20]).tolist()
        ([0.75, 0.0], [0.25, 0.5])
        """
        snapshot = self._current()
        schema = snapshot.state.schema
        if schema.names and not schema.is_vector and is_frame(x):
            table = as_table(x, schema, allow_extra=True)
            check_questions(table, schema)
            assert isinstance(table, DenseTable)
            return snapshot.ranks(table, self._n_threads)
        values = read_questions(in_column_order(x, schema), schema)
        if schema.n_columns == 1 and values.ndim:
            return snapshot.ranks(_as_questions(values, 1), self._n_threads).reshape(values.shape)
        *shape, width = values.shape or (1,)
        if width not in (1, schema.n_columns):
            raise ValueError(f"x of shape {values.shape} does not fit {schema.n_columns} columns")
        return shaped(snapshot.ranks(_as_questions(values, width), self._n_threads), shape, schema)

    def bins(self, max_bins: Budgets = None, *, like: Bins | None = None) -> Bins:
        """Cut each column into bins of even weight.

        A dominant value takes one bin, and the others share the rest. The heaviest categories take
        one each, in the order of their values, and all others share the next.

        Parameters
        ----------
        max_bins : int or dict, optional
            The most bins in a column, from 1 to 65,535, or that for some columns, by name or
            position. By default it is 255, or what the column had in `like`.
        like : Bins, optional
            Earlier bins, whose codes are kept. Every category keeps its code, and so do other and
            missing values; new categories take unused codes. Edges stay where they are until a
            bin holds over twice an even share, and then only those near it move. A column in
            which most weight would get another code is cut afresh.

        Returns
        -------
        Bins
            With this sketch's columns. Those that `like` has come first, in its order.

        Raises
        ------
        TypeError
            If a column has another kind in `like`.
        ValueError
            If `max_bins` is out of range, names no column, or leaves no room for the codes of
            `like`, or is above its `max_bins`; or if no column matches one of `like`.

        Warns
        -----
        UserWarning
            If a column is not exact, and `max_bins` is above 1 / (2 * epsilon); or if a column of
            `like` is cut afresh.

        Examples
        --------
        >>> ogive.Sketch().update(np.arange(1, 101)).bins(4).edges[0].tolist()
        [25.5, 50.5, 75.5]
        >>> old = ogive.Sketch().update(["DL", "UA"]).bins()
        >>> new = ogive.Sketch().update(["AA", "UA"]).bins(like=old)
        >>> new.transform(["DL", "UA", "unseen", "AA"]).tolist()
        [0, 1, 2, 3]
        """
        return cut_bins(self._current().folded(self._n_threads), max_bins, like)

    def __repr__(self) -> str:
        state = self._state
        return (
            f"<Sketch {state.settings.accuracy} columns={len(state.summaries)} rows={state.n_rows}>"
        )

    @classmethod
    def _of(cls, state: State, n_threads: int | None = None) -> Self:
        """For other modules. It sets what `__init__` does, with nothing to check."""
        sketch = cls.__new__(cls)
        Persistent.__init__(sketch)
        sketch._n_threads, sketch._snapshot = n_threads, None
        sketch._buffer = state.buffer.copy(state)
        return sketch

    @classmethod
    def _of_summary(cls, epsilon: float, summary: Summary) -> Self:
        """For other modules: the sketch of one column that was summarized elsewhere."""
        return cls._of(State.of_summary(epsilon, summary))

    @property
    def _state(self) -> State:
        """The state, with all that the buffer has taken in place."""
        buffer = self._buffer
        state: State = buffer.state
        if state.buffer.version != buffer.version:
            state = buffer.state = state.synced(buffer)
        return state

    def _summaries(self) -> tuple[Summary, ...]:
        """For other modules: each column's summary of all its rows."""
        return self._current().folded(self._n_threads).summaries

    def _flush(self) -> Self:
        """For other modules: leave no rows waiting, and no plans for more."""
        with self._lock:
            self._assign(self._state_to_replace().without_buffer(self._n_threads))
        return self

    def _widened(self, names: Sequence[str]) -> Self:
        """For other modules: add named columns, missing so far, which take any kind later."""
        with self._lock:
            self._assign(self._state_to_replace().widened(names, self._n_threads))
        return self

    def _state_to_replace(self) -> State:
        """For a writer that holds the lock. Closing the buffer sends other writers to the lock."""
        self._buffer.close()
        if decays := self._buffer.decays:
            self._buffer.decays = None
            tell_decays(self, self._state, decays)
        return self._state

    def _assign(self, state: State, *, open_buffer: bool = False) -> None:
        if state.summaries is not self._buffer.state.summaries:
            self._snapshot = None  # the next one could use none of it
        buffer = state.open_buffer() if open_buffer else state.buffer.copy(state)
        if id(self) in WATCHED:
            buffer.decays = {}
        self._buffer = buffer

    def _current(self) -> Snapshot:
        """What queries read. They never change what is saved."""
        state, snapshot = self._state, self._snapshot
        if snapshot is None or snapshot.state is not state:
            snapshot = self._snapshot = Snapshot(state, snapshot)
        return snapshot

    def _frozen(self) -> "Sketch":
        """A copy that other threads do not change between one query and the next."""
        snapshot = self._current()
        sketch = Sketch._of(snapshot.state, self._n_threads)
        sketch._snapshot = snapshot
        return sketch

    def _per_column(self, name: str) -> Any:
        snapshot = self._current()
        found, schema = snapshot.per_column(name, self._n_threads), snapshot.state.schema
        return shaped(as_values(found, schema, name), (), schema)

    def _export(self) -> SavedState:
        return export_state(self._current().folded(self._n_threads))

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        return cls._of(restore_state(record))


def read_batch(
    X: Any, weights: Any, absent: Absent, state: State, n_threads: int | None
) -> WeightedRows:
    """The arguments of `update`, checked, with the state's order and kinds of columns."""
    if (row := single_row(X, state.expected)) is not None:
        X, weights = row, single_weight(weights)
    table = as_table(X, state.expected, absent=absent, gpu=True)
    if state.reorders(table):
        table = _in_order(table, state.schema)
    table = conformed(table, state.expected, state.settings.categorical, state.is_vacant)
    checked = dispatch.check_weights(weights, table.n_rows, X, n_threads)
    return WeightedRows(*dispatch.fetch_if_short(table, checked))


def _in_order(table: Table, schema: Schema) -> Table:
    positions = schema.positions_in(table.schema)
    if positions is None:
        return table
    assert isinstance(table, DenseTable)  # only a frame has names
    source = table.split_columns()
    columns = [source[position] for position in positions]
    return DenseTable(table.schema.select(positions), table.n_rows, columns)


def _as_questions(array: NDArray[Any], width: int) -> DenseTable:
    return DenseTable(Schema(width), array.size // width, array.reshape(-1, width))
