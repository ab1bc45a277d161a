"""A state and its tray of rows or small arrays, which join its backlog whenever the state is read.

The tray takes only batches that would wait there anyway, so when they join changes no byte.
"""

from typing import Any

import numpy as np

from ogive._kernels.sketch.tray import Tray
from ogive._sketch.backlog import bytes_to_wait, capacity_for, longest_to_wait
from ogive._sketch.state import State
from ogive._sketch.weighing import FEW_ROWS, Totals

_ROWS_BYTES = 2**17
_BATCH_VALUES = 2**18  # a tray copies them while it holds the GIL


def tray_after(state: State, batch: Any, is_row: bool, previous: Tray) -> Tray:
    """A tray for more of what has just made this state."""
    if is_row:
        room = _ROWS_BYTES // (9 + 8 * state.schema.n_columns)
        return _open(state, min(room, state.n_rows) + 16, 8)
    if type(batch) is np.ndarray and batch.dtype.char in "fd" and previous.state.n_rows:
        # Its rows keep all of a tray alive, so one is large only if the last was well used.
        return _open(state, 4 * (previous.progress()[0] + len(batch)), batch.itemsize, len(batch))
    return Tray(state)


def _open(state: State, room: int, itemsize: int, n_expected: int = 1) -> Tray:
    """It stays shut if a row might do more than wait: fix a name or a kind, or be converted."""
    tray, schema, backlog = Tray(state), state.schema, state.backlog
    is_plain = not (schema.kinds or state.is_provisional) and backlog.layout == "dense"
    if is_plain and 0 < state.n_rows < 2**62:
        width = schema.n_columns
        below_full = capacity_for(width, state.n_pivots) - 1
        most = below_full // (9 + max(itemsize, backlog.itemsize) * width)
        waiting = bytes_to_wait(width, state.n_rows, state.settings.accuracy.epsilon) - 1
        longest = min(waiting // (9 + 8 * width), longest_to_wait(state.n_rows))
        longest = min(longest, _BATCH_VALUES // width + 1, FEW_ROWS)
        if 0 < n_expected <= min(room := min(room, most - backlog.n_rows), longest):
            tray.open(room, longest, width, schema.names, itemsize == 8, *state.totals[1:])
    return tray


def state_of(tray: Tray) -> State:
    state: State = tray.state
    if not tray.is_used:
        return state
    size, n_counted, weight, unit = progress = tray.progress()
    latest: tuple[object, State] | None = tray.latest
    if latest is None or latest[0] != progress:
        backlog = state.backlog.with_rows(
            tray.values[:size], tray.weights[:size], tray.is_last[:size]
        )
        totals = Totals(state.n_rows + n_counted, weight, unit)
        latest = tray.latest = progress, state._replace(backlog=backlog, totals=totals)
    return latest[1]
