"""What the guard of `update` takes and refuses on real streams. Usage: guarding.py [CHOICE ...]

A fifth of each batch is held out, and each CHOICE makes validation rows of those. Before every
third batch, the model is also offered spoilt copies of it, which it then forgets in any case.
"""

import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from harness import print_table
from real_streams import REAL, Table

import ogive

N_BATCHES, HELD_SHARE = 24, 0.2
# Whether a held row of some batch is a validation row at the batch `now`.
CHOICES: dict[str, Callable[[Any, int], Any]] = {
    "recent": lambda batch, now: (now - 3 < batch) & (batch <= now),
    "fixed": lambda batch, now: batch >= 0,
    "past": lambda batch, now: (now - 3 <= batch) & (batch < now),
}
KINDS = "Honest, taken", "Flipped, refused", "Shuffled", "Labels times 2.2", "Numbers times 100"


def spoilt(objective: str, X: pd.DataFrame, y: Any) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    yield KINDS[1], X, y.max() + y.min() - y
    yield KINDS[2], X, np.random.default_rng(0).permutation(y)
    if objective not in ("logistic", "softmax"):
        yield KINDS[3], X, y * 2.2
    if numbers := {name: X[name] * 100.0 for name in X.select_dtypes("number")}:
        yield KINDS[4], X.assign(**numbers), y


def follow(table: Table, choice: str) -> dict[str, list[bool]]:
    """For each kind of batch, whether the guard did right by each one."""
    objective, X, y = table.objective, table.X, np.asarray(table.y, float)
    batch = np.arange(len(y)) * N_BATCHES // len(y)
    is_held = np.random.default_rng(0).random(len(y)) < HELD_SHARE
    n_classes = int(y.max()) + 1 if objective == "softmax" else None
    model = ogive.Booster(objective, n_classes=n_classes, n_threads=1)
    model.fit(X[first := ~is_held & (batch == 0)], y[first])
    right = defaultdict(list)
    for now in range(1, N_BATCHES):
        own, held = ~is_held & (batch == now), is_held & CHOICES[choice](batch, now)
        validation = X[held], y[held]
        for kind, *rows in spoilt(objective, X[own], y[own]) if now % 3 == 2 else ():
            offered = copy.deepcopy(model).update(*rows, validation=validation)
            right[kind].append(offered.refusal is not None)
        right[KINDS[0]].append(model.update(X[own], y[own], validation=validation).refusal is None)
    return right


def rows_of(tables: dict[str, Table], choice: str) -> Iterator[list[str]]:
    everything = defaultdict(list)
    for name, table in tables.items():
        right = follow(table, choice)
        yield [
            name,
            *(f"{sum(each)} of {len(each)}" if each else "" for each in map(right.get, KINDS)),
        ]
        for kind in KINDS:
            everything[kind] += right[kind]
    yield ["All", *(f"{np.mean(everything[kind]):.1%}" for kind in KINDS)]


if __name__ == "__main__":
    streams = {name: load() for name, load in REAL.items()}
    for chosen in sys.argv[1:] or CHOICES:
        print_table([f"Validation: {chosen}", *KINDS], rows_of(streams, chosen))
