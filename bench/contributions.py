"""SHAP values of 100 trees on 32 columns, beside XGBoost's `pred_contribs` on the very same trees.

Both have the same threads. XGBoost gets an array's DMatrix ready made, but both read a frame.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from boosters import make_labels
from harness import best_time, make_table, print_table

import ogive

# Each model's settings, and whether a quarter of its columns are categories.
MODELS = {
    "Depth 3": ({"max_depth": 3}, False),
    "Depth 6": ({"max_depth": 6}, False),
    "Depth 6, with categories": ({"max_depth": 6}, True),
    "31 leaves": ({"max_leaves": 31, "max_depth": 32}, False),
    "Depth 8": ({"max_depth": 8}, False),
}


def as_input(table: np.ndarray, has_categories: bool) -> np.ndarray | pd.DataFrame:
    if not has_categories:
        return table
    frame = pd.DataFrame(table).add_prefix("x")
    for name in frame.columns[3::4]:
        frame[name] = pd.Categorical.from_codes(frame[name].clip(0, 7).astype(int), [*"abcdefgh"])
    return frame


def explain_with(peer: xgboost.Booster, rows: Any) -> np.ndarray:
    if not isinstance(rows, xgboost.DMatrix):
        rows = xgboost.DMatrix(rows, enable_categorical=True, nthread=options.threads)
    return peer.predict(rows, pred_contribs=True)


def cells(name: str) -> Iterator[str]:
    settings, has_categories = MODELS[name]
    model = ogive.Booster("logistic", **settings, n_threads=options.threads)
    model.fit(as_input(table, has_categories), labels)
    with tempfile.TemporaryDirectory() as folder:
        model.export_xgboost(path := Path(folder, "model.ubj"))
        peer = xgboost.Booster({"nthread": options.threads}, model_file=path)
    yield name
    for n_rows in options.rows:
        rows = as_input(make_table(n_rows, seed=1), has_categories)
        given = rows if has_categories else xgboost.DMatrix(rows)
        calls = partial(model.contributions, rows), partial(explain_with, peer, given)
        own, other = (best_time(call, 200, 0.2) for call in calls)
        yield f"{own * 1e3:.3g} ms, {other / own:.1f}x"
    rows = rows[:50]
    np.testing.assert_allclose(model.contributions(rows), explain_with(peer, rows), atol=1e-4)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--threads", type=int, default=2)
parser.add_argument("--rows", type=int, nargs="+", default=[1, 100, 5000])
options = parser.parse_args()
table = make_table(30_000)
labels = make_labels(table)
header = ["Trees", *(f"{n:,} row{'s' * (n > 1)}" for n in options.rows)]
print_table(header, ([*cells(name)] for name in MODELS))
