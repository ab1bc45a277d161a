"""Predicting 250,000 rows of 32 columns with 100 trees, beside XGBoost on the very same trees."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from boosters import make_labels
from harness import best_time, make_table, print_table

import ogive

SHAPES = {"Depth 6": {"max_depth": 6}, "31 leaves": {"max_leaves": 31, "max_depth": 32}}


def with_missing(table: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(2).random(table.shape) < 0.1, np.nan, table)


def with_categories(table: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(table).add_prefix("x")
    for name in frame.columns[3::4]:
        frame[name] = pd.Categorical.from_codes(frame[name].clip(0, 7).astype(int), [*"abcdefgh"])
    return frame


INPUTS = {
    "float32": lambda table: table,
    "float64": lambda table: table.astype(np.float64),
    "float32, a tenth missing": with_missing,
    "A frame, 8 columns of categories": with_categories,
}


def row(shape: str, kind: str) -> list[str]:
    X, rows = INPUTS[kind](table), INPUTS[kind](test)
    model = ogive.Booster("logistic", **SHAPES[shape]).fit(X, labels)
    with tempfile.TemporaryDirectory() as folder:
        model.export_xgboost(path := Path(folder, "model.ubj"))
        peer = xgboost.Booster(model_file=path)
    np.testing.assert_allclose(model.predict(rows), peer.inplace_predict(rows), atol=1e-5)
    # Taking turns exposes both alike to a machine whose speed drifts.
    calls = partial(model.predict, rows), partial(peer.inplace_predict, rows)
    own, other = np.min([[best_time(call, 3, 0.4) for call in calls] for _ in range(3)], axis=0)
    rates = [f"{len(test) / seconds / 1e6:.1f}M/s" for seconds in (own, other)]
    return [shape, kind, *rates, f"{other / own:.1f}x"]


table, test = make_table(30_000), make_table(250_000, seed=1)
labels = make_labels(table)
print_table(
    ["Trees", "Rows", "ogive", "XGBoost", "Faster"],
    (row(shape, kind) for shape in SHAPES for kind in INPUTS),
)
