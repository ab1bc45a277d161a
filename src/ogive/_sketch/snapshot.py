"""A sketch's state, laid out for queries.

Folding the backlog for each query would repeat nearly all the work of the last one. So its rows are
cut at round numbers, into layers: the summaries with the oldest rows folded in, and then exact
summaries of ever fewer rows. The next snapshot keeps all the layers but the last few. The cuts
follow from the state alone, so no answer depends on which queries came before.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.accuracy import EXACT
from ogive._input import DenseTable
from ogive._kernels.sketch import queries
from ogive._kernels.sketch.refine import summarize_rows
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.categories import read_property
from ogive._sketch.state import NO_DATA, State, fold_all

_RATIO = 16  # of one round number to the next
_FEWEST_FOLDED = _RATIO**2
_PIVOTS_PER_ROW = 16  # folding costs a few passes over the pivots, which its rows must repay
_FEW_VALUES = 2**16  # up to here, one call that holds the GIL summarizes every column
_TASK_ROWS = 2**14
_TASK_CELLS = 2**16  # Ctrl-C waits for a task

Layer = tuple[Summary, ...]
_Doubles = NDArray[np.float64]


class _Span(NamedTuple):
    start: int
    stop: int
    is_exact: bool  # summarized on its own, not folded into the state's summaries


class Snapshot:
    """Threads may share it: two that fill a cache at once fill it alike."""

    def __init__(self, state: State, previous: "Snapshot | None") -> None:
        """`previous` is of the same sketch, whose backlog only grows until its summaries change."""
        self.state = state
        self._made: dict[_Span, Layer] = {}
        if previous is not None and previous.state.summaries is state.summaries:
            self._made = previous._made
        self._layers: list[Layer] = []
        self._unions: dict[int, Summary] = {}
        self._folded: State | None = None

    def folded(self, n_threads: int | None) -> State:
        """The state with all its backlog folded in."""
        if self._folded is None:
            self._folded = self.state.without_backlog(n_threads)
        return self._folded

    def layers(self, n_threads: int | None) -> list[Layer]:
        if not self._layers:
            made = {
                span: self._made.get(span) or _summarize(self.state, span, n_threads)
                for span in _cut_backlog(self.state)
            }
            self._made, self._layers = made, list(made.values())
        return self._layers

    def per_column(self, name: str, n_threads: int | None) -> NDArray[Any]:
        """One of Summary's properties, as the union of the layers would give it."""
        layers = self.layers(n_threads)

        def read(name: str) -> NDArray[Any]:
            return np.array([list(map(operator.attrgetter(name), layer)) for layer in layers])

        if name == "error_bound":  # exact layers add weight, and widen no gap
            totals = read("total_weight")
            whole = totals.sum(axis=0)
            with np.errstate(under="ignore"):
                found = read(name)[0] * (totals[0] / np.where(whole, whole, 1))
        elif name in ("mean", "std"):
            found = np.array(queries.moments(layers))[:, int(name == "std")]
        else:
            found = {"min": np.fmin, "max": np.fmax}.get(name, np.add).reduce(read(name))
        state = self.state
        for column, table in state.tables.items():
            found[column] = read_property(table, name, state.n_rows, state.settings.max_categories)
        return in_units(found, state) if name == "total_weight" else np.asarray(found)

    def selected(self, columns: list[int], n_threads: int | None) -> State:
        """The state of these columns alone, which answers as they do here."""
        return self.state.selected(columns, [self.union(column, n_threads) for column in columns])

    def union(self, column: int, n_threads: int | None) -> Summary:
        """One summary of all the column's rows, which answers as its layers do."""
        self.layers(n_threads)
        return self._union(column)

    def ranks(self, values: DenseTable, n_threads: int | None) -> _Doubles:
        layers = self.layers(n_threads)

        def answer(columns: slice, asked: _Doubles, out: _Doubles) -> None:
            queries.ranks([layer[columns] for layer in layers], asked, out)

        return self._answer(answer, values, n_threads)

    def quantiles(self, shares: DenseTable, n_threads: int | None) -> _Doubles:
        """The quantiles of the layers' union, which is built only where that is quicker or a tie
        hangs on the order of a sum."""
        layers = self.layers(n_threads)
        n_pivots = self.state.n_pivots // len(layers[0]) + self.state.backlog.n_rows
        are_many = len(layers) > 1 and shares.n_rows > 64 + n_pivots // 8

        def answer(columns: slice, asked: _Doubles, out: _Doubles) -> None:
            if not (asked.min() >= 0 and asked.max() <= 1):
                raise ValueError("q must be from 0 to 1")
            left: Iterable[int] = range(out.shape[1])
            if not are_many:
                left = queries.quantiles([layer[columns] for layer in layers], asked, out)
            for place in left:
                union = self._union(columns.start + place)
                queries.quantiles([(union,)], asked, out[:, place : place + 1])

        return self._answer(answer, shares, n_threads)

    def _union(self, column: int) -> Summary:
        if column not in self._unions:
            union = self._layers[-1][column]
            for layer in self._layers[-2::-1]:
                union = layer[column].merged(union, 0, pruned=False)
            self._unions[column] = union
        return self._unions[column]

    def _answer(
        self,
        answer: Callable[[slice, _Doubles, _Doubles], None],
        questions: DenseTable,
        n_threads: int | None,
    ) -> _Doubles:
        """Ask each column its own questions, or all the one column that there is."""
        n_columns = len(self.state.summaries)
        out = np.empty((questions.n_rows, n_columns))
        if not out.size:
            return out
        height = min(questions.n_rows, _TASK_ROWS)
        width = max(1, _TASK_CELLS // (height + self.state.n_pivots // (16 * n_columns)))
        n_groups = -(-n_columns // width)

        def task(index: int) -> None:
            top, left = index // n_groups * height, index % n_groups * width
            rows, columns = slice(top, top + height), slice(left, left + width)
            asked = slice(1) if questions.schema.n_columns == 1 else columns
            answer(columns, _doubles(questions, rows, asked), out[rows, columns])

        n_tasks = -(-questions.n_rows // height) * n_groups
        threads.run(task, n_tasks, threads.thread_count(n_threads, 16 * out.size))
        return out


def in_units(weights: _Doubles, state: State) -> _Doubles:
    """Stored weights as users count them."""
    with np.errstate(under="ignore"):
        return weights * state.totals.unit


def _cut_backlog(state: State) -> Iterator[_Span]:
    """The backlog's rows in each layer. The first may have none."""
    n_rows, step = state.backlog.n_rows, _FEWEST_FOLDED
    while step * _PIVOTS_PER_ROW * len(state.summaries) < state.n_pivots:
        step *= _RATIO
    start = n_rows - n_rows % step
    yield _Span(0, start, is_exact=False)
    while start < n_rows:
        step //= _RATIO
        if (stop := n_rows - n_rows % step) > start:
            yield _Span(start, stop, is_exact=True)
            start = stop


def _summarize(state: State, span: _Span, n_threads: int | None) -> Layer:
    if span.start == span.stop:
        return state.summaries
    batch = state.backlog.between(span.start, span.stop, state.schema, n_threads)
    if not span.is_exact:
        return fold_all(state.summaries, state.settings.accuracy, [batch], n_threads)
    table, rows = batch.table, slice(0, batch.table.n_rows)
    if isinstance(table, DenseTable) and table.n_rows * len(state.summaries) <= _FEW_VALUES:
        assert batch.weights.array is not None
        return summarize_rows(_doubles(table, rows, slice(None)), batch.weights.array)
    return fold_all((NO_DATA,) * len(state.summaries), EXACT, [batch], n_threads)


def _doubles(table: DenseTable, rows: slice, columns: slice) -> _Doubles:
    panels = [panel for _, panel in table.panels(rows, columns)]
    with np.errstate(invalid="ignore"):  # a signalling NaN is missing like any other
        return np.concatenate(panels, axis=1, dtype=np.float64)
