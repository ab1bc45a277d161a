"""Many categories, and the coverage of quantile models, beside XGBoost and LightGBM.

python bench/boosting_features.py [levels] [effects] [coverage]
"""

import sys
from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from boosters import Predictor, lightgbm_settings, mean_loss, xgboost_settings
from harness import print_table
from public_sets import SCHEDULE, SETS, flights

import ogive

LEVEL = 0.9


def predictors(objective: str, X: Any, y: Any, **others: Any) -> Iterator[Predictor]:
    theirs = xgboost_settings(objective, 1), lightgbm_settings(objective, 1)
    if objective == "quantile":
        others["quantile"] = LEVEL
        theirs[0].update(objective="reg:quantileerror", quantile_alpha=LEVEL)
        theirs[1].update(objective="quantile", alpha=LEVEL)
    yield ogive.Booster(objective, **others).fit(X, y).predict
    matrix = xgboost.QuantileDMatrix(X, y, max_bin=255, enable_categorical=True)
    yield xgboost.train(theirs[0], matrix, 100).inplace_predict
    yield lightgbm.train(theirs[1], lightgbm.Dataset(X, y), 100).predict


def held_out(n_rows: int) -> Any:
    return np.random.default_rng(0).random(n_rows) < 0.25


def levels() -> None:
    objective, table, y = flights([*SCHEDULE, "tailnum"], n_rows=None)
    noise = np.random.default_rng(1).integers(0, 4000, len(y))
    table["noise"], is_held = pd.Categorical(noise), held_out(len(y))

    def row(name: str, added: list[str]) -> list[str]:
        X = table[SCHEDULE + added]
        models = [*predictors(objective, X[~is_held], y[~is_held])]
        models.insert(1, next(predictors(objective, X[~is_held], y[~is_held], max_bins=4096)))
        return [name, *(f"{mean_loss(objective, y[is_held], m(X[is_held])):.4f}" for m in models)]

    tails = f"{table['tailnum'].nunique():,} tail numbers"
    additions = {"Nothing": [], "4,000 random levels": ["noise"], tails: ["tailnum"]}
    header = ["Added", "ogive", "ogive, `max_bins=4096`", "XGBoost", "LightGBM"]
    print_table(header, (row(*each) for each in additions.items()))


def effects() -> None:
    def row(n_levels: int, n_each: int, noise: float) -> list[str]:
        random = np.random.default_rng(0)
        codes = random.permutation(np.arange(n_levels).repeat(n_each))
        X, truth = pd.DataFrame({"level": pd.Categorical(codes)}), random.normal(size=n_levels)
        y = truth[codes] + noise * random.normal(size=len(codes))
        means = np.bincount(codes, y)[codes] / n_each
        fitted = [*(predict(X) for predict in predictors("squared_error", X, y)), means]
        errors = (np.sqrt(np.mean((each - truth[codes]) ** 2)) for each in fitted)
        return [f"{n_levels:,}", str(n_each), str(noise), *map("{:.3f}".format, errors)]

    header = ["Categories", "Rows each", "Noise", "ogive", "XGBoost", "LightGBM", "Their own means"]
    shapes = [(300, 60, 1), (1000, 60, 1), (5000, 20, 0.3)]
    print_table(header, (row(*shape) for shape in shapes))


def coverage() -> None:
    def row(name: str) -> list[str]:
        _, X, y = SETS[name]()
        is_held = held_out(len(y))
        models = predictors("quantile", X[~is_held], y[~is_held])
        residuals = [y[is_held] - predict(X[is_held]) for predict in models]
        pinball = [np.maximum(LEVEL * each, (LEVEL - 1) * each).mean() for each in residuals]
        cells = (f"{np.mean(r <= 0):.1%}; {p:.4g}" for r, p in zip(residuals, pinball, strict=True))
        return [name, f"{np.sum(~is_held):,}", *cells]

    header = ["Data", "Training rows", "ogive", "XGBoost", "LightGBM"]
    print_table(header, map(row, ["diamonds", "wages", "Ames houses", "concrete"]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (levels, effects, coverage)}
    for name in sys.argv[1:] or parts:
        parts[name]()
