"""ogive, XGBoost and LightGBM with equal settings, and labels for the shared table."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import xgboost
from numpy.typing import NDArray

import ogive

Predictor = Callable[[Any], NDArray[Any]]
Tick = Callable[[], object]  # called after each round


def xgboost_settings(objective: str, n_classes: int) -> dict[str, Any]:
    """Its defaults for depth, L2 and minimum child weight are ogive's."""
    names = {"squared_error": "reg:squarederror", "logistic": "binary:logistic"}
    settings = {"objective": names.get(objective, "multi:softprob"), "tree_method": "hist"}
    return settings | {"eta": 0.1, "max_bin": 255, "num_class": n_classes * (n_classes > 2)}


def lightgbm_settings(objective: str, n_classes: int) -> dict[str, Any]:
    return {
        "objective": {"squared_error": "l2", "logistic": "binary"}.get(objective, "multiclass"),
        "num_class": n_classes,
        "max_depth": 6,
        "num_leaves": 64,
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "min_data_in_leaf": 1,
        "min_data_in_bin": 1,
        "verbosity": -1,
    }


class XGBoostTick(xgboost.callback.TrainingCallback):
    def __init__(self, tick: Tick) -> None:
        self.tick = tick

    def after_iteration(self, *_: object) -> bool:
        self.tick()
        return False


def train_ogive(objective: str, X: Any, y: Any, tick: Tick = int) -> Predictor:
    return ogive.Booster(objective).fit(X, y, callback=lambda _: tick()).predict


def train_xgboost(objective: str, X: Any, y: Any, tick: Tick = int) -> Predictor:
    settings = xgboost_settings(objective, _count_classes(objective, y))
    matrix = xgboost.QuantileDMatrix(X, y, max_bin=255)
    return xgboost.train(settings, matrix, 100, callbacks=[XGBoostTick(tick)]).inplace_predict


def train_lightgbm(objective: str, X: Any, y: Any, tick: Tick = int) -> Predictor:
    settings = lightgbm_settings(objective, _count_classes(objective, y))
    data = lightgbm.Dataset(X, y)
    return lightgbm.train(settings, data, 100, callbacks=[lambda _: tick()]).predict


TRAINERS = {"ogive": train_ogive, "XGBoost": train_xgboost, "LightGBM": train_lightgbm}


def _count_classes(objective: str, y: Any) -> int:
    return int(y.max()) + 1 if objective == "softmax" else 1


def make_labels(table: NDArray[np.float32], seed: int = 0) -> NDArray[np.float32]:
    """Classes 0 and 1, about even, that depend noisily on 27 of `make_table`'s 32 columns."""
    slopes = np.random.default_rng(0).normal(size=24)
    signal = (np.tanh(table[:, :24] - [0, 1, 0.5, 1] * 6) * slopes).sum(axis=1)
    signal += np.sin(3 * table[:, 24]) + table[:, 28] * table[:, 30]
    return (signal > np.random.default_rng([1, seed]).normal(size=len(table))).astype(np.float32)


def mean_loss(objective: str, y: NDArray[Any], predicted: NDArray[Any]) -> float:
    if objective == "squared_error":
        return float(np.mean((predicted - y) ** 2))
    if objective == "absolute_error":
        return float(np.abs(predicted - y).mean())
    if objective == "poisson":
        return float(2 * (y * np.log(np.maximum(y, 1e-300) / predicted) - y + predicted).mean())
    if objective == "logistic":
        predicted = np.stack([1 - predicted, predicted], axis=1)
    return float(-np.log(predicted[np.arange(len(y)), y.astype(int)].clip(1e-15)).mean())
