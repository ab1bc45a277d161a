"""The steps that lead an old file to the newest format, which alone the classes know."""

from collections.abc import Callable

import numpy as np

from ogive._format.narrowing import Summaries
from ogive._format.record import SavedState

Step = Callable[[str, SavedState], SavedState]  # of a kind and its state

_SETTINGS_SINCE_2 = {
    "min_child_rows": 1,
    "subsample": 1.0,
    "column_sample": 1.0,
    "random_cuts": 0.0,
    "smoothing": 0.0,
    "seed": 0,
    **dict.fromkeys(["max_leaves", "replay", "half_life", "categorical", "monotone", "quantile"]),
}


def _up_to_2(kind: str, state: SavedState) -> SavedState:
    """A booster gains settings, and can lack a sketch without given bins."""
    if kind != "booster":
        return _sketch_up_to_2(state) if kind == "sketch" else state
    if (sketch := state.part("sketch")) is not None:
        others = {key: each for key, each in state.arrays.items() if not key.startswith("sketch.")}
        state = SavedState(dict(state.fields), others)
        state.embed("sketch", _sketch_up_to_2(sketch))
    fields = state.fields
    added = {
        "settings": fields["settings"] | _SETTINGS_SINCE_2,
        "bins_given": "bins" in fields and "sketch" not in fields,
    }
    return SavedState(fields | added, state.arrays)


def _sketch_up_to_2(state: SavedState) -> SavedState:
    """Format 1 has no moments, so those of a sketch with rows stay unknown."""
    counts = state.array("counts", np.int64, None, 3)
    pivots = state.array("pivots", np.float64, sum(counts[:, 0].tolist()), 4)
    moments = np.full(counts.shape, np.nan if state.fields["n_rows"] else 0.0)
    arrays = {name: array for name, array in state.arrays.items() if name != "pivots"}
    arrays |= Summaries.export(counts, moments, lambda place: pivots[:, place])
    return SavedState(state.fields, arrays)


def _up_to_3(kind: str, state: SavedState) -> SavedState:
    """A booster that holds rows gets the `replay` that format 2 took None to mean."""
    if kind != "booster" or (memory := state.part("memory")) is None:
        return state
    settings, kept = dict(state.fields["settings"]), memory.arrays["kept_values"]
    if settings["replay"] is None and (n_rows := len(memory.arrays["kept_labels"])):
        row_cells = kept.shape[1] if kept.ndim == 2 else 3 * len(kept) // n_rows + 2
        settings["replay"] = min(16_384, 2**24 // row_cells)
    arrays = state.arrays | {"memory.candidates": np.empty(0, np.int64)}
    fields = memory.fields | {"loss": float(np.nan_to_num(state.arrays["losses"][-1, 0]))}
    return SavedState(state.fields | {"settings": settings, "memory": fields}, arrays)


STEPS: list[Step] = [_up_to_2, _up_to_3]


def newest_version() -> int:
    return len(STEPS) + 1


def upgrade(kind: str, state: SavedState, version: int) -> SavedState:
    for step in STEPS[version - 1 :]:
        state = step(kind, state)
    return state
