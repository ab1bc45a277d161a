"""The arguments of an update, read once, so that their rows can go to several panes."""

import datetime
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._compute import dispatch
from ogive._input import Absent, DeviceTable, Table, Weights, as_doubles, to_host
from ogive._input.picking import picked, picked_categories, picked_rows
from ogive._sketch.buffering import WeightedRows
from ogive._sketch.groups.grouped import GroupedSketch, read_keyed_batch
from ogive._sketch.groups.keys import KeyColumns
from ogive._sketch.groups.state import GroupState
from ogive._sketch.sketch import Sketch, read_batch
from ogive._sketch.windows.panes import AnyState

Rows = NDArray[np.intp]


class Batch(NamedTuple):
    table: Table
    weights: Weights
    keys: KeyColumns | None = None

    @classmethod
    def read(
        cls, blank: AnyState, n_threads: int | None, batch: tuple[Any, ...], options: dict[str, Any]
    ) -> "Batch":
        """The arguments are those of `Sketch.update`, or of `GroupedSketch.update`."""

        def update(X: Any, weights: Any = None, *, absent: Absent = "zero") -> Batch:
            return cls(*read_batch(X, weights, absent, blank, n_threads))

        def update_groups(keys: Any, X: Any, weights: Any = None) -> Batch:
            return cls(*read_keyed_batch(keys, X, weights, blank, n_threads))

        read: Any = update_groups if isinstance(blank, GroupState) else update
        try:
            found: Batch = read(*batch, **options)
        except TypeError:
            check_arguments(blank, batch, options)
            raise
        return found

    def has_weight(self) -> NDArray[np.bool_]:
        return as_doubles(to_host(self.weights.array, "weights")) > 0

    def parts(self, rows: Sequence[Rows], n_threads: int | None) -> Iterator["Batch"]:
        """A batch of each of these choices of rows. The columns are read once for all of them."""
        keys, array = self.keys, self.weights.array
        columns = []
        if keys is not None and keys.n_rows == self.table.n_rows:  # and not one key for all
            columns = [picked_categories(part, rows) for part in keys.parts]
        for own, table in zip(rows, picked_rows(self.table, rows), strict=True):
            if keys is not None and columns:
                keys = keys._replace(parts=[*map(next, columns)])
            beside = table.source if isinstance(table, DeviceTable) else None
            chosen = None if array is None else picked(array, own)
            weights = dispatch.check_weights(chosen, len(own), beside, n_threads)
            yield Batch(*dispatch.fetch_if_short(table, weights), keys)

    def added_to(self, state: AnyState, n_threads: int | None) -> AnyState:
        if self.keys is None:
            return state.updated(WeightedRows(self.table, self.weights), n_threads)
        return state.updated(self.keys, self.table, self.weights, n_threads)


def check_arguments(blank: AnyState, batch: tuple[Any, ...], options: dict[str, Any]) -> None:
    """For an update that raised TypeError: if the call itself was wrong, say how it should go."""
    kind, keys = (GroupedSketch, "keys, ") if isinstance(blank, GroupState) else (Sketch, "")
    usage = f"a Window of {kind.__name__} takes update({keys}X, weights, times=...)"
    if any(isinstance(each, Sketch | GroupedSketch) for each in batch):
        raise TypeError(
            "a window takes rows, not sketches: keep the recent ones in a deque, and add them up"
        ) from None
    try:
        given = inspect.signature(kind.update).bind(None, *batch, **options).arguments
    except TypeError as error:
        raise TypeError(f"{usage}: {error}") from None
    if isinstance(given.get("weights"), datetime.date | np.datetime64):
        raise TypeError(f"{usage}: pass the time as times=, not as the weight") from None
