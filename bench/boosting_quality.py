"""Test loss beside XGBoost and LightGBM on real data."""

from typing import Any

import numpy as np
from boosters import TRAINERS, mean_loss
from harness import print_table
from sklearn import datasets
from sklearn.model_selection import train_test_split
from streams import CODED, FEATURES, read_flights


def compare(name: str, objective: str, X: Any, y: Any, n_splits: int) -> list[str]:
    losses = np.zeros(len(TRAINERS))
    for seed in range(n_splits):
        train_X, test_X, train_y, test_y = train_test_split(X, y, random_state=seed)
        for i, train in enumerate(TRAINERS.values()):
            predicted = train(objective, train_X, train_y)(test_X)
            losses[i] += mean_loss(objective, test_y, predicted) / n_splits
    figures = [f"{loss:.5g}" for loss in losses]
    return [name, objective, str(n_splits), *figures, f"{losses[0] / losses[1] - 1:+.2%}"]


table = read_flights()
flights = table[["month", "day", *FEATURES, *CODED]].to_numpy(np.float32)
delay = table["arr_delay"].to_numpy()
problems = [
    ("flights: delay", "squared_error", flights, delay, 1),
    ("flights: late", "logistic", flights, delay > 15, 1),
    ("flights: early, on time, late", "softmax", flights, np.digitize(delay, [0, 16]), 1),
    ("diabetes", "squared_error", *datasets.load_diabetes(return_X_y=True), 30),
    ("breast cancer", "logistic", *datasets.load_breast_cancer(return_X_y=True), 30),
    ("wine", "softmax", *datasets.load_wine(return_X_y=True), 30),
    ("digits", "softmax", *datasets.load_digits(return_X_y=True), 5),
]
header = ["Data", "Objective", "Splits", *TRAINERS, "ogive against XGBoost"]
print_table(header, (compare(*problem) for problem in problems))
