"""The steps that lead an old file to the newest format, which alone the classes know."""

from collections.abc import Callable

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
    if kind != "booster":
        return sketch_steps.up_to_3(kind, state)
    return _with_sketch(state, sketch_steps.up_to_3)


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
