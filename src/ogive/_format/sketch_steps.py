"""The steps of sketches, groups and windows from one format to the next."""

import numpy as np

from ogive._format.narrowing import Summaries
from ogive._format.record import SavedState


def up_to_2(kind: str, state: SavedState) -> SavedState:
    """Format 1 has no moments, so those of a sketch with rows stay unknown."""
    if kind != "sketch":
        return state
    counts = state.array("counts", np.int64, None, 3)
    pivots = state.array("pivots", np.float64, sum(counts[:, 0].tolist()), 4)
    moments = np.full(counts.shape, np.nan if state.fields["n_rows"] else 0.0)
    arrays = {name: array for name, array in state.arrays.items() if name != "pivots"}
    arrays |= Summaries.export(counts, moments, lambda place: pivots[:, place])
    return SavedState(state.fields, arrays)


def up_to_3(kind: str, state: SavedState) -> SavedState:
    return state
