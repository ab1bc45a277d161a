"""Agreement with the real XGBoost."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

import ogive


def exported(model, folder):
    path = folder / "model.json"
    model.export_xgboost(path)
    json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)
    return xgboost.Booster({"nthread": 1}, model_file=path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_same_predictions_on_and_beside_the_edges(problem, objective, dtype, tmp_path):
    X, y, weights = problem(objective)
    model = ogive.Booster(objective, n_trees=15).fit(X.astype(dtype) * 1.1, y, weights)
    random = np.random.default_rng(0)
    edges = np.float32([random.choice(column, 400) for column in model.bins.edges]).T
    probes = np.vstack([X, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    probes[random.random(probes.shape) < 0.1] = np.nan
    peer, matrix = exported(model, tmp_path), xgboost.DMatrix(probes, nthread=1)
    assert_allclose(peer.predict(matrix), model.predict(probes), atol=1e-5)
    raw = model.predict(probes, raw=True)
    assert_allclose(peer.predict(matrix, output_margin=True), raw, atol=1e-5)
    assert_allclose(peer.predict(matrix, pred_contribs=True).sum(axis=-1), raw, atol=1e-4)


def test_names_and_extreme_thresholds(tmp_path):
    largest, name = np.finfo(np.float32).max, 'größe "cm"'
    frame = pd.DataFrame({name: np.float32([-np.inf, -largest, 0, largest, np.nan] * 4)})
    model = ogive.Booster(n_trees=5).fit(frame, [1, 5, 2, 9, 90] * 4)
    peer, frame = exported(model, tmp_path), frame[frame[name] != -np.inf]
    assert peer.feature_names == [name]
    assert_allclose(peer.inplace_predict(frame), model.predict(frame), rtol=1e-6)


def test_thresholds_that_float32_merges_warn(tmp_path):
    x = 1e9 + np.arange(20.0)
    with pytest.warns(UserWarning, match="thresholds of column 0"):
        ogive.Booster(n_trees=1).fit(x, x).export_xgboost(tmp_path / "model.json")


def test_trains_like_xgboost(problem, objective):
    X, y, weights = problem(objective, 1000)
    X = (X * 4).round()  # few enough values that both find the same bins
    name = {"logistic": "binary:logistic", "softmax": "multi:softprob"}
    options = {"objective": name.get(objective, "reg:squarederror"), "eta": 0.1, "nthread": 1}
    options |= {"max_depth": 4, "alpha": 0.5, "num_class": 3 * (objective == "softmax")}
    matrix = xgboost.DMatrix(X, y, weight=weights, nthread=1)
    model = ogive.Booster(objective, n_trees=10, max_depth=4, l1=0.5).fit(X, y, weights)
    assert_allclose(model.predict(X), xgboost.train(options, matrix, 10).predict(matrix), atol=1e-4)
