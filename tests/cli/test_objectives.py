"""`ogive train` with Huber, gamma, Tweedie and a function, against the library."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive._cli.learning.progress import Progress
from ogive._format import container

TRAIN = "train", "in.csv", "--target", "y", "--n-trees", 5
OWN = f"{__name__}:cautious"


def cautious(scores, y):
    costs = np.where(scores < y, 4.0, 1.0)
    return costs * (scores - y), costs


def worst(y, predictions, weights):
    return np.abs(y - predictions).max()


@pytest.fixture
def frame(shell):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300).round(2)})
    frame["y"] = np.exp(frame.a + random.normal(size=300) / 2).round(3)
    frame.to_csv("in.csv", index=False)
    frame[:200].to_csv("more.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("huber", {}),
        ("huber", {"delta": 0.5}),
        ("gamma", {}),
        ("tweedie", {"power": 1.25}),
        (OWN, {}),
    ],
)
def test_training_and_updates_are_the_librarys(shell, frame, name, settings):
    options = "--objective", name, *(f"--{key}={value}" for key, value in settings.items())
    shell(*TRAIN, "-o", "m", *options)
    shell("train", "more.csv", "--update", "m", *options)
    X, y = frame[["a"]], frame.y
    model = ogive.Booster(cautious if name == OWN else name, n_trees=5, **settings)
    model.fit(X, y).update(X[:200], y[:200])
    found = pd.read_csv(io.StringIO(shell("predict", "in.csv", "--model", "m").stdout))
    np.testing.assert_allclose(found.prediction, model.predict(X), atol=1e-9)
    other = ("--objective", "gamma") if name == OWN else ("--objective", OWN)
    for change in (other, (*options, "--power", 1.75)):
        assert "cannot change" in shell.refuses("train", "in.csv", "--update", "m", *change)


def test_a_stopped_update_gets_its_functions_again(shell, frame, monkeypatch):
    options = "--objective", OWN, "--metrics", f"mae,{__name__}:worst"
    shell(*TRAIN, "-o", "m", *options)
    frame[100:].to_csv("last.csv", index=False)
    update = "train", "more.csv", "last.csv", "--update", "m", "--checkpoint-seconds", 0, *options
    shell(*update, "-o", "unbroken")

    def save_and_stop(*given, save=Progress.save):
        save(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "save", save_and_stop)
        assert shell.run(*update).exit_code
    assert ogive.load("m.updating").n_rounds == 5
    stopped = Path("m.updating").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(cautious, "__module__", "elsewhere")  # another function of the same name
        before = Path("m").read_bytes()
        assert "is not continued" in shell(*update).stderr
    Path("m").write_bytes(before)
    Path("m.updating").write_bytes(stopped)
    shell(*update)
    found, expected = (ogive.load(name).history["batch_worst"] for name in ("m", "unbroken"))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "setting",
    [{"objective": "unasked:f"}, {"metrics": ["unasked:f"]}, {"metrics": ["unasked:f()"]}],
)
def test_a_module_that_only_a_file_names_is_not_imported(shell, frame, monkeypatch, setting):
    Path("unasked.py").write_text("f = max")
    monkeypatch.syspath_prepend(Path.cwd())
    shell(*TRAIN, "-o", "m")
    contents = container.Contents(*container.decode(Path("m").read_bytes()))
    contents.state.fields["settings"] |= setting
    Path("m").write_bytes(container.encode(contents))
    shell.run("predict", "in.csv", "--model", "m")
    assert "unasked:f" in shell.refuses("train", "more.csv", "--update", "m")
    assert "unasked" not in sys.modules


def test_an_update_asks_for_the_function(shell, frame):
    shell(*TRAIN, "-o", "m", "--objective", OWN)
    assert "--objective MODULE:FUNCTION" in shell.refuses("train", "more.csv", "--update", "m")


@pytest.mark.parametrize(
    ("name", "message"),
    [("custom", "is not one of"), ("nowhere:f", "PYTHONPATH"), ("math:pi", "is not a function")],
)
def test_an_unknown_objective_is_named(shell, frame, name, message):
    result = shell.run(*TRAIN, "-o", "m", "--objective", name)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_zero_for_gamma_is_placed(shell, frame):
    frame.assign(y=frame.y.where(frame.index != 7, 0)).to_csv("in.csv", index=False)
    line = shell.refuses(*TRAIN, "-o", "m", "--objective", "gamma")
    assert all(part in line for part in ("in.csv", "'y'", "above 0, not 0"))
