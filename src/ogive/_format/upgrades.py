"""The steps that lead an old file to the newest format, which alone the classes know."""

from collections.abc import Callable

import numpy as np

from ogive._format import sketch_steps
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
        return sketch_steps.up_to_2(kind, state)
    state = _with_sketch(state, sketch_steps.up_to_2)
    fields = state.fields
    added = {
        "settings": fields["settings"] | _SETTINGS_SINCE_2,
        "bins_given": "bins" in fields and "sketch" not in fields,
    }
    return SavedState(fields | added, state.arrays)


def _up_to_3(kind: str, state: SavedState) -> SavedState:
    """A booster that holds rows gets the `replay` that format 2 took None to mean."""
    if kind != "booster":
        return sketch_steps.up_to_3(kind, state)
    state = _with_sketch(state, sketch_steps.up_to_3)
    if (memory := state.part("memory")) is None:
        return state
    settings, kept = dict(state.fields["settings"]), memory.arrays["kept_values"]
    if settings["replay"] is None and (n_rows := len(memory.arrays["kept_labels"])):
        row_cells = kept.shape[1] if kept.ndim == 2 else 3 * len(kept) // n_rows + 2
        settings["replay"] = min(16_384, 2**24 // row_cells)
    arrays = state.arrays | {"memory.candidates": np.empty(0, np.int64)}
    fields = memory.fields | {"loss": float(np.nan_to_num(state.arrays["losses"][-1, 0]))}
    return SavedState(state.fields | {"settings": settings, "memory": fields}, arrays)


def _with_sketch(booster: SavedState, step: Step) -> SavedState:
    if (sketch := booster.part("sketch")) is not None:
        others = {
            key: each for key, each in booster.arrays.items() if not key.startswith("sketch.")
        }
        booster = SavedState(dict(booster.fields), others)
        booster.embed("sketch", step("sketch", sketch))
    return booster


STEPS: list[Step] = [_up_to_2, _up_to_3]


def newest_version() -> int:
    return len(STEPS) + 1


def upgrade(kind: str, state: SavedState, version: int) -> SavedState:
    for step in STEPS[version - 1 :]:
        state = step(kind, state)
    return state
