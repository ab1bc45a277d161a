"""Inputs, increments, early stopping and refusals."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import ogive


def test_frames_match_by_name(problem):
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = ogive.Booster(n_trees=20).fit(frame, pd.Series(y))
    expected = ogive.Booster(n_trees=20).fit(X, y).predict(X)
    assert model.columns == list(model.importances) == list("abcdefg")
    assert max(model.importances, key=model.importances.get) == "c"
    assert_allclose(sum(model.importances.values()), 1)
    for table in (X, frame.iloc[:, ::-1].assign(note="text"), pl.from_pandas(frame)):
        assert_array_equal(model.predict(table), expected)
    assert model.predict(frame[:0]).shape == (0,)
    with pytest.raises(ValueError, match="absent columns: 'g'"):
        model.predict(frame.iloc[:, :-1])


def test_sparse_equals_dense(problem):
    X, y, _ = problem()
    X[np.abs(X) < 0.8] = 0
    matrix = scipy.sparse.csc_array(X)
    expected = ogive.Booster(n_trees=5).fit(X, y).predict(X)
    assert_array_equal(ogive.Booster(n_trees=5).fit(matrix, y).predict(matrix), expected)


def test_increments_on_the_same_rows_equal_one_fit(problem, objective):
    X, y, weights = problem(objective)
    whole = ogive.Booster(objective, n_trees=7).fit(X, y, weights)
    model = ogive.Booster(objective, bins=whole.bins, n_trees=3).fit(X, y, weights, warm_start=True)
    model = ogive.from_bytes(model.to_bytes())
    model.n_trees = 4
    model.fit(X, y, weights, warm_start=True)
    assert (model.n_rounds, model.bins) == (7, whole.bins)
    assert_array_equal(model.predict(X), whole.predict(X))


def test_a_drifted_range_gets_cuts_and_old_trees_stay():
    old, new = np.linspace(0, 1, 3000), np.linspace(10, 11, 3000)
    model = ogive.Booster(n_trees=60).fit(old, np.sin(6 * old))
    before = model.predict(old)
    model.fit(new, np.cos(6 * new), warm_start=True)
    assert 100 < (model.bins.edges[0] >= 10).sum() < 155
    assert_allclose(model.predict(new), np.cos(6 * new), atol=0.05)
    assert np.ptp(model.predict(old) - before) < 1e-12


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_a_class_that_arrives_late_is_learned(objective):
    x = np.linspace(0, 1, 5000)
    model = ogive.Booster(objective, n_classes=2, n_trees=10).fit(x, np.zeros(5000))
    model.n_trees = 60
    model.fit(x, x > 0.5, warm_start=True)
    assert model.history["train"][-1] < 0.05
    assert np.abs(model.predict(x, raw=True)).max() < 30


def test_early_stopping_keeps_the_best_round(problem):
    X, y, _ = problem(n_rows=200)
    held, seen = problem(seed=1)[:2], []
    model = ogive.Booster(n_trees=500, learning_rate=0.5)
    model.fit(X, y, validation=held, patience=4, callback=seen.append)
    losses = [progress.validation_loss for progress in seen]
    assert model.n_rounds == np.argmin(losses) + 1 == len(seen) - 4
    assert [progress[:2] for progress in seen] == [(i + 1, 500) for i in range(len(seen))]
    assert_allclose(np.mean((model.predict(held[0]) - held[1]) ** 2), min(losses))


def test_ctrl_c_keeps_the_finished_rounds(problem):
    X, y, _ = problem()
    model = ogive.Booster()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callback=lambda at: at.round == 3 and os.kill(os.getpid(), signal.SIGINT))
    assert_array_equal(model.predict(X), ogive.Booster(n_trees=3).fit(X, y).predict(X))


def test_threads_lose_no_rounds(problem):
    X, y, _ = problem()
    model = ogive.Booster(n_trees=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.fit(X, y, warm_start=True).predict(X), range(8)))
    assert ogive.from_bytes(model.to_bytes()).n_rounds == 16


X = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, [0, 1, np.nan, 1]), {}, "y must be finite, but row 2"),
        ((X, [0, 1, 3, 1]), {}, "unknown class, 3, in row 2"),
        ((X, [0, 0.5, 1, 1]), {}, "unknown class, 0.5"),
        ((X, [0, -1, 1, 1]), {}, "unknown class, -1"),
        ((X, list("abab")), {}, "y must hold real numbers"),
        ((X, [0, 1]), {}, "one entry for each of 4 rows"),
        ((X[:, :1], [0] * 4), {}, "expected 2 columns"),
        ((X[:0], []), {}, "no rows"),
        ((X, [0] * 4, [0] * 4), {}, "every weight is zero"),
        ((X, [0] * 4, [1, -1, 1, 1]), {}, "row 1"),
        ((X, [0] * 4, [1e300] * 4), {}, "too large"),
        ((X, [0] * 4), {"patience": 2}, "needs a validation set"),
        ((X, [0] * 4), {"validation": X}, r"validation: expected \(X, y\)"),
        ((X, [0] * 4), {"validation": (X, [7] * 4)}, "validation: y has an unknown class"),
        ((X, [0] * 4), {"callback": lambda _: int("broken")}, "broken"),
    ],
)
def test_a_refused_call_changes_nothing(arguments, options, message):
    model = ogive.Booster("softmax", n_trees=2).fit(X, [0, 1, 2, 1])
    before = model.to_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments, warm_start=True, **options)
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "setting",
    [
        {"objective": "hinge"},
        {"learning_rate": 0},
        {"l2": np.nan},
        {"l1": "1"},
        {"max_depth": 33},
        {"n_classes": 3},
        {"bins": 255},
        {"n_threads": 0},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        ogive.Booster(**setting)


def test_limits():
    with pytest.raises(ValueError, match="not trained"):
        ogive.Booster().predict(X)
    with pytest.raises(ValueError, match="lower max_bins"):
        ogive.Booster(max_bins=65_535).fit(np.zeros((2, 300)), [0, 1])
    with pytest.raises(ValueError, match="unknown class"):
        ogive.Booster("softmax").fit(X, [0, 1, 2, 10**9])
    with pytest.raises(ValueError, match="too large"):
        ogive.Booster().fit(X, [1e308] * 4)


@pytest.mark.parametrize(("label", "weight"), [(1e-30, 1), (1e30, 1), (1, 1e-30), (1, 1e30)])
def test_the_scale_of_labels_and_weights_costs_no_accuracy(label, weight):
    x = np.linspace(0, 1, 50)
    y, weights = np.exp(3 * x), 1 + x
    model = ogive.Booster(n_trees=60, learning_rate=1, l2=0, min_child_weight=0)
    model.fit(x, y * label, weights * weight)
    assert_allclose(model.predict(x), y * label, rtol=1e-9)  # far finer than a gradient's 20 bits


@pytest.mark.parametrize(("label", "weight"), [(1e-50, 1), (1e-50, 1e-50), (1e-50, 1e10)])
def test_gradients_that_would_vanish_are_refused(label, weight):
    x = np.linspace(0, 1, 50)
    model = ogive.Booster(l2=0, min_child_weight=0)
    with pytest.raises(ValueError, match="too small"):
        model.fit(x, x * label, np.full(50, weight))
    assert not model.fit(x, x * 0).predict(x).any()


@pytest.mark.parametrize(("label", "weight"), [(1e20, 1e-50), (1e-25, 1e-25), (1, 1e-300)])
def test_no_weight_is_so_light_that_gradients_vanish(label, weight):
    x = np.linspace(0, 1, 50)
    model = ogive.Booster(learning_rate=0.5).fit(x, x * label, np.full(50, weight))
    assert_allclose(model.predict(x) / label, x, atol=1e-3)


@pytest.mark.parametrize("placeholder", [1e200, np.finfo(float).max])
def test_the_label_of_a_weightless_row_counts_for_nothing(placeholder):
    x = np.arange(50.0)
    padded = np.append(x, 7), np.append(x, placeholder), np.append(np.ones(50), 0)
    model = ogive.Booster(n_trees=9).fit(*padded, validation=padded, patience=2)
    expected = ogive.Booster(n_trees=9).fit(x, x)
    assert_allclose(model.history["validation"], expected.history["train"])
