"""GroupedSketch: a sketch for each key, in one object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._base import threads
from ogive._base.limits import check_integer
from ogive._compute import dispatch
from ogive._compute.accuracy import DEFAULT_TAILS
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import DenseTable, Weights, as_table, as_weights
from ogive._input.conforming import conformed
from ogive._input.single import single_row, single_weight
from ogive._kernels.sketch.pages import PROPERTIES, Page, read_properties, read_quantiles
from ogive._sketch.categories import DEFAULT_CATEGORIES, read_property
from ogive._sketch.display.description import USUAL_SHARES, describe
from ogive._sketch.display.tables import Table
from ogive._sketch.groups.keys import KeyColumns, is_one_key
from ogive._sketch.groups.regrouping import dropped, rolled_up, selected
from ogive._sketch.groups.saving import export_groups, restore_groups
from ogive._sketch.groups.state import NO_EVENTS, GroupState
from ogive._sketch.groups.view import View
from ogive._sketch.measures import Measures, as_shares, as_values, shaped
from ogive._sketch.settings import Settings, check_factor
from ogive._sketch.sketch import Sketch
from ogive._sketch.watching import WATCHED, tell_watchers


class GroupedSketch(Measures, Persistent, threads.Threaded, kind="grouped_sketch"):
    """A `Sketch` for each key, with the same promises, at a small cost for each.

    `groups[key]` is a new `Sketch` of that key's rows. `len`, `in` and iteration are a dict's.
    Per-column results are arrays of [keys, columns], or of [keys] if the input was 1-D.

    Parameters
    ----------
    epsilon, tails, categorical, max_categories, n_threads
        As in `Sketch`.

    Raises
    ------
    ValueError
        If a setting is out of range.

    Examples
    --------
    >>> groups = ogive.GroupedSketch().update(["UA", "AA", "UA"], [10, 20, 30])
    >>> groups.keys, groups.count.tolist(), groups.mean.tolist(), float(groups["UA"].max)
    (['UA', 'AA'], [2, 1], [20.0, 20.0], 30.0)
    """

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
        self._view = View(GroupState(Settings.checked(epsilon, tails, categorical, max_categories)))

    def update(self, keys: Any, X: Any, weights: Any = None) -> Self:
        """Add a batch of rows, each to its key. A call that raises leaves the groups as they were.

        Parameters
        ----------
        keys : array_like or series of [rows], frame, tuple of columns, or one key for all rows
            Text, numbers, times, or tuples of them, which a frame's rows are too. They are matched
            by value, and a missing one is the key None.
        X : array_like, frame or series, [rows] or [rows, columns], or one value or row
            As in `Sketch.update`, but dense and on the host.
        weights : array_like of [rows], optional
            Finite and at least 0; by default 1. A row of weight 0 does not even add its key.

        Returns
        -------
        GroupedSketch
            These groups.

        Raises
        ------
        TypeError
            If a key or a column changes its kind, or X is sparse or on a GPU.
        ValueError
            If the keys, the columns or the weights do not fit.

        Examples
        --------
        >>> groups = ogive.GroupedSketch().update([("UA", 1), ("UA", 2)], [9.5, 31])
        >>> groups.update(("AA", 1), 7).keys
        [('UA', 1), ('UA', 2), ('AA', 1)]
        """
        if self._view.log.try_append(keys, X, weights):
            return self
        with self._lock:
            state = self._view.closed()
            table, checked, columns = read_keyed_batch(keys, X, weights, state, self._n_threads)
            state = state.updated(columns, table, checked, self._n_threads)
            table.warn_if_rounded()
            log = state.open_log() if is_one_key(keys) else NO_EVENTS
            self._view = self._view.followed_by(state, log)
        return self

    def merge(self, other: "GroupedSketch") -> Self:
        """Add the rows that other groups have seen, key by key. `a + b` gives new groups instead.

        Parameters
        ----------
        other : GroupedSketch
            Of the same columns and kind of key, or empty. It is not changed.

        Returns
        -------
        GroupedSketch
            These groups, with the weaker `epsilon`, `tails` and `max_categories` of the two.

        Raises
        ------
        TypeError
            If the keys or a column have another kind in each.
        ValueError
            If the columns differ.

        Examples
        --------
        >>> a = ogive.GroupedSketch().update([7], [1])
        >>> b = ogive.GroupedSketch().update([8, 7], [2, 3])
        >>> a.merge(b).keys, a.max.tolist()
        ([7, 8], [3.0, 2.0])
        """
        if not isinstance(other, GroupedSketch):
            raise TypeError(f"other must be a GroupedSketch, not {type(other).__name__}")
        with self._lock:
            self._view = View(self._view.closed().merged(other._state, self._n_threads))
        return self

    def decay(self, factor: float) -> Self:
        """Multiply all weight so far, in every key, as `Sketch.decay` does.

        Parameters
        ----------
        factor : float
            From 0 to 1. Keys stay however faint they grow; with 0, all are forgotten.

        Returns
        -------
        GroupedSketch
            These groups.

        Raises
        ------
        ValueError
            If `factor` is out of range.

        Examples
        --------
        >>> ogive.GroupedSketch().update([7, 7, 8], [1, 2, 3]).decay(0.5).total_weight.tolist()
        [1.0, 0.5]
        """
        if id(self) not in WATCHED and self._view.log.rows.try_decay(factor):
            return self
        with self._lock:
            state, factor = self._view.closed(), check_factor(factor)
            decayed = state.decayed(factor, self._n_threads)
            tell_watchers(self, [state], 1 - factor)
            self._view = self._view.followed_by(decayed)
        return self

    def select(self, keys: Any) -> "GroupedSketch":
        """Return new groups of only these keys, each with the summary that it has here.

        Parameters
        ----------
        keys : one key, or a list, set, column or frame of them
            As in `update`, with all their parts. Times that had a zone need one here too, unless
            they are NumPy's, as `keys` lists them: those are read as UTC.

        Returns
        -------
        GroupedSketch
            With the keys in the order given, each once.

        Raises
        ------
        KeyError
            If a key is not here.
        TypeError, ValueError
            If the keys have another kind or other parts, or are a mask.

        Examples
        --------
        >>> groups = ogive.GroupedSketch().update(["UA", "AA", "DL"], [10, 20, 30])
        >>> some = groups.select(["DL", "UA"])
        >>> some.keys, some.max.tolist()
        (['DL', 'UA'], [30.0, 10.0])
        """
        return self._regrouped(selected, keys)

    def drop(self, keys: Any) -> "GroupedSketch":
        """Return new groups without these keys. Nothing of them is in the result, or is saved.

        Parameters
        ----------
        keys : one key, or a list, set, column or frame of them
            As in `select`. Those that are not here are passed over.

        Returns
        -------
        GroupedSketch
            With the other keys, in their order.

        Raises
        ------
        TypeError, ValueError
            If the keys have another kind or other parts, or are a mask.

        Examples
        --------
        >>> ogive.GroupedSketch().update(["UA", "AA", "DL"], [10, 20, 30]).drop("AA").keys
        ['UA', 'DL']
        """
        return self._regrouped(dropped, keys)

    def rollup(self, parts: str | int | Iterable[str | int]) -> "GroupedSketch":
        """Return new groups whose keys keep only these parts. Keys that then agree are merged.

        The error stays within `epsilon` and `tails`, however many keys become one.

        Parameters
        ----------
        parts : int or str, or a list of them
            Positions in a key, or the names that a frame of keys gave them, in the new order.
            With [], all rows get the one key None.

        Returns
        -------
        GroupedSketch
            With the new keys in the order in which they first came.

        Raises
        ------
        IndexError, KeyError
            If a key has no such position or name.
        ValueError
            If a part is given twice.

        Examples
        --------
        >>> groups = ogive.GroupedSketch().update([("UA", 1), ("AA", 1), ("UA", 2)], [10, 20, 30])
        >>> carriers = groups.rollup(0)
        >>> carriers.keys, carriers.mean.tolist(), groups.rollup([]).count.tolist()
        (['UA', 'AA'], [20.0, 20.0], [3])
        """
        return self._regrouped(rolled_up, parts)

    def quantile(self, q: ArrayLike) -> Any:
        """Return every key's quantiles, as `groups[key].quantile(q)` would give them.

        Parameters
        ----------
        q : float or array_like
            Shares from 0 to 1.

        Returns
        -------
        ndarray of float64, [..., keys, columns]
            In the order of `keys`. After 1-D input, it has no axis of columns.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1.

        Examples
        --------
        >>> ogive.GroupedSketch().update([7, 8, 7], [1, 2, 3]).quantile([0, 1]).tolist()
        [[1.0, 2.0], [3.0, 2.0]]
        """
        shares, state = as_shares(q), self._view.folded(self._n_threads)
        found = np.empty((len(state.pages), state.n_keys, shares.size))
        read = partial(read_quantiles, shares.ravel())
        for pages, out in zip(state.pages, found if shares.size else (), strict=False):
            dispatch.read_groups(pages, read, out, self._n_threads)
        return shaped(as_values(found.T, state.schema), (*shares.shape, state.n_keys), state.schema)

    def describe(self, q: ArrayLike = USUAL_SHARES) -> Table:
        """Return the table of `Sketch.describe`, with a row for each key and column.

        Parameters
        ----------
        q : array_like
            The shares whose quantiles it shows.

        Returns
        -------
        table
            Sorted by key.

        Raises
        ------
        ValueError
            If a share is not from 0 to 1.

        Examples
        --------
        >>> ogive.GroupedSketch().update(["UA", "AA", "UA"], [10, 20, 30]).describe([1])
        key  column  count  missing  mean  std  max  error
        AA   0           1        0    20    0   20  exact
        UA   0           2        0    20   10   30  exact
        """
        frozen = self._frozen()
        return describe(frozen, as_shares(q).ravel().tolist(), frozen.keys)

    def plot(self, q: float = 0.99, *, top: int = 15) -> Any:
        """Draw the worst keys, in a panel for each column of numbers or times.

        Parameters
        ----------
        q : float
            The worst keys have the highest quantile at this share, or below 0.5 the lowest.
        top : int
            The most keys in a panel, up to 100.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.

        Raises
        ------
        ValueError
            If `q` is not one share, or no column or more than 64 hold numbers or times.
        ModuleNotFoundError
            Without Matplotlib.

        Examples
        --------
        >>> ogive.GroupedSketch().update(["UA", "AA", "UA"], [10, 20, 30]).plot().savefig("a.png")
        """
        if (shares := as_shares(q)).size != 1:
            raise ValueError(
                f"q must be one share, by which the keys are ranked, not {shares.size}"
            )
        with threads.importing:  # Matplotlib is optional, and slow
            from ogive._sketch.display.monitors import draw_worst_keys

        return draw_worst_keys(self._frozen(), shares.item(), check_integer("top", top, 1, 100))

    @property
    def keys(self) -> list[Any]:
        """The keys, in the order in which they first came. Times are in UTC if they had a zone."""
        return list(self._view.keys)

    def __getitem__(self, key: Any) -> Sketch:
        state = self._view.for_one_key(self._n_threads)
        if (number := state.keys.find(key)) < 0:
            raise KeyError(key)
        return Sketch._of(state.of_key(number), self._n_threads)

    def __contains__(self, key: object) -> bool:
        return self._state.keys.find(key) >= 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self._view.keys)

    def __len__(self) -> int:
        return self._state.n_keys

    def __add__(self, other: "GroupedSketch") -> "GroupedSketch":
        if not isinstance(other, GroupedSketch):
            return NotImplemented
        return GroupedSketch._of(self._state, self._n_threads).merge(other)

    def __repr__(self) -> str:
        state = self._state
        counts = f"keys={state.n_keys} columns={len(state.pages)} rows={state.n_rows}"
        return f"<GroupedSketch {state.settings.accuracy} {counts}>"

    @classmethod
    def _of(cls, state: GroupState, n_threads: int | None = None) -> Self:
        groups = cls(n_threads=n_threads)
        groups._view = View(state)
        return groups

    @property
    def _state(self) -> GroupState:
        return self._view.state

    def _frozen(self) -> "GroupedSketch":
        """A copy that other threads do not change between one query and the next."""
        return GroupedSketch._of(self._view.folded(self._n_threads), self._n_threads)

    def _regrouped(
        self, regroup: Callable[[GroupState, Any, int | None], GroupState], chosen: Any
    ) -> "GroupedSketch":
        n_threads = self._n_threads
        state = regroup(self._view.folded(n_threads), chosen, n_threads)
        return GroupedSketch._of(state, n_threads)

    def _flush(self) -> Self:
        """For other modules: leave no rows waiting, so that only summaries are saved."""
        with self._lock:
            self._view = View(self._view.folded(self._n_threads))
        return self

    def _widened(self, names: Sequence[str]) -> Self:
        """For other modules: add named columns, missing so far, which take any kind later."""
        with self._lock:
            self._view = View(self._view.closed().widened(names, self._n_threads))
        return self

    def _per_column(self, name: str) -> Any:
        state = self._view.folded(self._n_threads)
        found = np.stack([self._read(state, column, name) for column in range(len(state.pages))], 1)
        if name == "total_weight":
            found = state.totals.in_user_units(found)
        return shaped(as_values(found, state.schema, name), (state.n_keys,), state.schema)

    def _read(self, state: GroupState, column: int, name: str) -> NDArray[Any]:
        pages, n_keys = state.pages[column], state.n_keys
        found: NDArray[Any]
        if name in PROPERTIES:
            found = np.empty((n_keys, len(PROPERTIES)))
            dispatch.read_groups(pages, read_properties, found, self._n_threads)
            found = found[:, PROPERTIES.index(name)]
        counts = np.array([*map(Page.counts, pages)], np.int64).reshape(-1, 3)[:n_keys]
        if name not in PROPERTIES:
            found = counts[:, 1 if name == "count" else 2].copy()
        most = state.settings.max_categories
        tables = state.tables[column].listed(n_keys) if column in state.tables else []
        for number, table in enumerate(tables):
            found[number] = read_property(table, name, counts[number, 2], most)
        return found

    def _export(self) -> SavedState:
        return export_groups(self._view.folded(self._n_threads))

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        return cls._of(restore_groups(record))


def read_keyed_batch(
    keys: Any, X: Any, weights: Any, state: GroupState, n_threads: int | None
) -> tuple[DenseTable, Weights, KeyColumns]:
    """The arguments of `update`, checked, with the state's order and kinds of columns."""
    if (row := single_row(X, state.expected)) is not None:
        X, weights = row, single_weight(weights)
    table = as_table(X, state.expected)
    if not isinstance(table, DenseTable):
        raise TypeError("a GroupedSketch cannot read a sparse matrix: make it dense")
    columns = KeyColumns.read(keys, state.keys.schema)
    if not is_one_key(keys):
        if columns.n_rows != table.n_rows:
            raise ValueError(f"there are {columns.n_rows:,} keys for {table.n_rows:,} rows")
    elif row is None or not state.is_bound:  # a later event's key may be any text
        _check_not_names(keys, table)
    table = conformed(table, state.expected, state.settings.categorical, state.is_vacant)
    assert isinstance(table, DenseTable)
    return table, as_weights(weights, table.n_rows, n_threads), columns


def _check_not_names(key: Any, table: DenseTable) -> None:
    if isinstance(key, str | tuple) and {*(table.schema.names or ())}.issuperset(
        key if isinstance(key, tuple) else [key]
    ):
        raise ValueError(
            f"keys={key!r} would be one key for every row, but names a column: "
            "pass that column, or use ogive.sketch(X, by=...)"
        )
