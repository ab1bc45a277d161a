"""The steps between format versions. Classes save and restore only the newest.

A step also leads back, because a few things must stay in format 1: the state inside a quantile
message, which older releases read, and the fingerprints of the runs that those releases began.
"""

from collections.abc import Callable
from typing import NamedTuple

from ogive._format.record import SavedState


class Step(NamedTuple):
    """Functions of a kind and its state. A booster's holds its bins and its sketch as parts."""

    up: Callable[[str, SavedState], SavedState]
    down: Callable[[str, SavedState], SavedState]  # drops what the older version has no place for


STEPS: list[Step] = []  # the first leads from format 1 to 2


def newest_version() -> int:
    return len(STEPS) + 1


def upgrade(kind: str, state: SavedState, version: int) -> SavedState:
    for step in STEPS[version - 1 :]:
        state = step.up(kind, state)
    return state


def downgrade(kind: str, state: SavedState, version: int) -> SavedState:
    for step in reversed(STEPS[version - 1 :]):
        state = step.down(kind, state)
    return state
