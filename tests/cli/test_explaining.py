"""`ogive predict --contributions` and `--leaves`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive._cli.learning import predicting


@pytest.fixture
def frame(shell):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=300).round(2), "id": range(300)})
    frame["a_x"] = random.choice(["Lima", "Oslo"], 300)
    frame["size"] = np.select([frame.x < -0.5, frame.a_x == "Lima"], ["s", "m"], "l")
    frame["twins"] = frame["size"].replace({"s": "k", "m": "k_a"})
    frame["is_large"] = frame["size"] == "l"
    frame.to_csv("in.csv", index=False)
    return frame


def train(shell, target, objective):
    options = "--columns", "x,a_x", "--n-trees", 3, "--objective", objective
    shell("train", "in.csv", "--target", target, *options, "-o", "m")
    return ogive.load("m")


@pytest.mark.parametrize(
    ("target", "objective", "outputs"),
    [
        ("id", "squared_error", [""]),
        ("is_large", "logistic", [""]),
        ("size", "softmax", ["_l", "_m", "_s"]),
    ],
)
def test_the_columns_are_the_librarys(shell, frame, monkeypatch, target, objective, outputs):
    monkeypatch.setattr(predicting, "_MOST_EXPLAINING_CELLS", 500)
    model = train(shell, target, objective)
    options = "--contributions", "--leaves", "--n-rounds", 2, "--keep", "id"
    shell("predict", "in.csv", "--model", "m", *options, "-o", "out.parquet")
    found = pd.read_parquet("out.parquet")
    forms = "contribution{}_x", "contribution{}_a_x", "baseline{}"
    names = [form.format(output) for output in outputs for form in forms]
    expected = model.contributions(frame, n_rounds=2).reshape(300, -1)
    np.testing.assert_array_equal(found[names], expected)
    np.testing.assert_array_equal(found.filter(like="leaf_"), model.leaves(frame, n_rounds=2))
    assert found["id"].astype(int).tolist() == [*range(300)]


def test_a_name_is_never_written_twice(shell, frame):
    train(shell, "twins", "softmax")
    call = "predict", "in.csv", "--model", "m"
    assert "'contribution_k_a_x' twice" in shell.refuses(*call, "--contributions")
    frame.assign(leaf_0=1).to_csv("in.csv", index=False)
    assert "'leaf_0' clashes" in shell.refuses(*call, "--leaves", "--keep", "leaf_0")


def test_a_mirror_without_them_is_not_resumed_with_them(shell, frame):
    train(shell, "id", "squared_error")
    call = "predict", "in.csv", "--model", "m", "-o", "out/"
    shell(*call)
    before = Path("out/in.csv").read_bytes()
    shell.refuses(*call, "--resume", "--contributions")
    assert Path("out/in.csv").read_bytes() == before
