"""A sketch's state, laid out for queries.

Answers are those of the summaries with the buffer's rows in them, as a checkpoint has them. Each
snapshot goes on from the summaries of the one before. Even so, that is a pass over the pivots,
which a few new rows do not repay. Those make a second layer (see preview.pyx), which is read only
where it gives the very same answer.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._input import DenseTable
from ogive._kernels.sketch import queries
from ogive._kernels.sketch.insertion import MOST_PREVIEWED
from ogive._kernels.sketch.preview import Preview
from ogive._kernels.sketch.summary import Summary
from ogive._sketch.buffering import read_batches
from ogive._sketch.categories import read_property
from ogive._sketch.measures import as_decimals
from ogive._sketch.state import State

_FEW_VALUES = 2**16  # a preview holds the GIL
_TASK_ROWS = 2**14
_TASK_CELLS = 2**16  # Ctrl-C waits for a task

Layer = tuple[Summary, ...]
_Doubles = NDArray[np.float64]


class _Progress(NamedTuple):
    """How far queries have got with a buffer."""

    state: State  # whose summaries hold its first `n_rows`
    n_rows: int = 0
    preview: Preview | None = None  # of the rows from there up to `n_previewed`
    n_previewed: int = 0


class Snapshot:
    """Threads may share it: two that fill a cache at once fill it alike."""

    def __init__(self, state: State, previous: "Snapshot | None") -> None:
        """`previous` is of the same sketch, whose buffer only grows until its summaries change."""
        self.state = state
        self._progress: _Progress = _Progress(state)
        if previous is not None and _start_alike(previous.state, state):
            progress = previous._progress  # which another thread may have taken beyond this state
            if progress.n_previewed <= state.buffer.n_rows:
                self._progress = progress
        self._folded: State | None = None
        self._places: dict[str, int] | None = None
        self._per_column: dict[str, NDArray[Any]] = {}

    def folded(self, n_threads: int | None) -> State:
        """The state with its buffer's rows in the summaries."""
        if self._folded is None:
            state, n_rows = self.state, self.state.buffer.n_rows
            found, n_done, *_ = self._progress
            if n_done < n_rows:
                batches = read_batches(state.buffer, state.schema, n_done)
                found = found.with_batches(batches, n_threads)
                self._progress = _Progress(found, n_rows, None, n_rows)
            self._folded = state.with_summaries_of(found) if n_rows else state
        return self._folded

    def per_column(self, name: str, n_threads: int | None) -> NDArray[Any]:
        """One of Summary's properties, or "mean" or "std". Each is found once."""
        if name not in self._per_column:
            self._per_column[name] = self._find_per_column(name, n_threads)
        return self._per_column[name].copy()

    def _find_per_column(self, name: str, n_threads: int | None) -> NDArray[Any]:
        if name in ("mean", "std", "error_bound"):
            layers = [self.folded(n_threads).summaries]
        else:
            layers = self._layers(n_threads, for_sums=name == "total_weight")
        if name in ("mean", "std"):
            found = np.array(queries.moments(layers))[:, int(name == "std")]
        else:
            read = np.array([list(map(operator.attrgetter(name), layer)) for layer in layers])
            found = {"min": np.fmin, "max": np.fmax}.get(name, np.add).reduce(read)
        state = self.state
        for column, table in state.tables.items():
            found[column] = read_property(table, name, state.n_rows, state.settings.max_categories)
        return state.totals.in_user_units(found) if name == "total_weight" else np.asarray(found)

    def selected(self, keys: Iterable[object], n_threads: int | None) -> State:
        """The state of the columns with these names or positions, which answers as they do here."""
        schema = self.state.schema
        if self._places is None:
            self._places = {name: place for place, name in enumerate(schema.names or ())}
        places = [self._places.get(key, key) if isinstance(key, str) else key for key in keys]
        columns = schema.find(places)
        return self.folded(n_threads).selected(columns)

    def union(self, column: int, n_threads: int | None) -> Summary:
        """One summary of all the column's rows."""
        return self.folded(n_threads).summaries[column]

    def ranks(self, values: DenseTable, n_threads: int | None) -> _Doubles:
        layers = self._layers(n_threads, for_sums=True)

        def answer(columns: slice, asked: _Doubles, out: _Doubles) -> None:
            queries.ranks([layer[columns] for layer in layers], asked, out)

        return self._answer(answer, values, n_threads)

    def quantiles(self, shares: DenseTable, n_threads: int | None, is_float32: bool) -> _Doubles:
        """Two layers serve unless there are many shares, or a tie hangs on the order of a sum."""
        if shares.n_rows > 64 + self._progress.state.n_pivots // (8 * len(self.state.summaries)):
            self.folded(n_threads)
        layers, unsure = self._layers(n_threads, for_sums=False), list[int]()

        def answer(columns: slice, asked: _Doubles, out: _Doubles) -> None:
            if not (asked.min() >= 0 and asked.max() <= 1):
                raise ValueError("q must be from 0 to 1")
            asked = as_decimals(asked) if is_float32 else asked
            unsure.extend(queries.quantiles([layer[columns] for layer in layers], asked, out))

        found = self._answer(answer, shares, n_threads)
        if not unsure:
            return found
        layers = [self.folded(n_threads).summaries]
        return self._answer(answer, shares, n_threads)

    def _layers(self, n_threads: int | None, for_sums: bool) -> list[Layer]:
        """Sums over two layers may differ from those over one, unless all weights are whole."""
        if self._folded is None:
            base, _, preview, _ = self._previewed()
            if preview is not None and (preview.is_whole or not for_sums):
                return [base.summaries, preview.layer]
        return [self.folded(n_threads).summaries]

    def _previewed(self) -> _Progress:
        """With a preview of all the rows that are left, or with none."""
        base, n_done, preview, n_previewed = progress = self._progress
        buffer, n_columns = self.state.buffer, len(base.summaries)
        if n_previewed == buffer.n_rows:
            return progress
        # Each preview copies the last. At this many rows, that costs as much as a flush.
        most = min(32 + 2 * math.isqrt(base.n_pivots // n_columns), _FEW_VALUES // n_columns)
        at_once = min(most // 4, MOST_PREVIEWED) if any(base.plans) else most // 4
        is_few = buffer.n_rows - n_done <= most and buffer.n_rows - n_previewed <= at_once
        if not (is_few and buffer.layout == "dense"):
            return _Progress(base)
        if preview is None:
            preview = Preview.of(base.summaries, base.plans, base.settings.accuracy.epsilon)
        table, weights, _ = read_batches(buffer, base.schema, n_previewed)
        assert isinstance(table, DenseTable)
        preview = preview and preview.extended(_doubles(table, slice(None), slice(None)), weights)
        if preview is None:
            return _Progress(base)
        self._progress = progress = _Progress(base, n_done, preview, buffer.n_rows)
        return progress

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


def _start_alike(first: State, second: State) -> bool:
    """Whether the same buffer would give both the same summaries."""
    is_same = first.summaries is second.summaries and first.plans is second.plans
    return is_same and first.settings.accuracy == second.settings.accuracy


def _doubles(table: DenseTable, rows: slice, columns: slice) -> _Doubles:
    panels = [panel for _, panel in table.panels(rows, columns)]
    with np.errstate(invalid="ignore"):  # a signalling NaN is missing like any other
        return np.concatenate(panels, axis=1, dtype=np.float64)
