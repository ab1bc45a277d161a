"""All of the trainer's features at once, through every way of training, saving and serving."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive.sklearn import BoostedRegressor

SHAPE = {"max_leaves": 7, "min_child_rows": 9, "subsample": 0.8, "column_sample": 0.7}
SHAPE |= {"random_cuts": 0.5, "smoothing": 8}
PLAIN = {"n_trees": 8, "learning_rate": 0.5, "seed": 3, "categorical": ["zone"]}


@pytest.fixture(params=["squared_error", "absolute_error", "quantile", "poisson", "logistic"])
def settings(request):
    level = 0.8 if request.param == "quantile" else None
    return {"objective": request.param, "quantile": level, "monotone": {"x": 1}, **SHAPE, **PLAIN}


def make_rows(seed):
    """Every objective takes labels between 0 and 1. They fall with x in places."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.integers(0, 40, 900) / 8, "zone": random.integers(0, 6, 900)})
    X["tag"] = pd.Categorical(random.choice([*"abcdefgh", None], 900))
    signal = np.sin(2 * X.x) + X.x / 2 + X.zone % 2 - 2 * X.tag.isin([*"adg"])
    return X, 1 / (1 + np.exp(random.normal(size=900) / 3 - signal.to_numpy()))


def check(model, folder):
    X, trees = make_rows(9)[0], model._model.trees
    assert any(tree.members.any() for tree in trees)
    assert max((tree.left == 0).sum() for tree in trees) == SHAPE["max_leaves"]
    found = model.predict(X)
    assert (model.predict(X.assign(x=X.x + 0.5)) >= found).all()
    assert_array_equal(ogive.from_bytes(model.to_bytes()).predict(X), found)
    assert_allclose([*map(model.predict_one, X[:20].to_dict("records"))], found[:20], rtol=1e-12)
    model.export_xgboost(path := folder / "model.json")
    peer = xgboost.Booster({"nthread": 1}, model_file=path)
    assert_allclose(peer.inplace_predict(X.astype({"zone": "category"})), found, atol=1e-5)


def test_memory_a_resumed_stream_and_the_estimator_agree(settings, tmp_path):
    X, y = make_rows(0)
    check(model := ogive.Booster(**settings).fit(X, y), tmp_path)
    assert BoostedRegressor(**settings).fit(X, y).booster_.to_bytes() == model.to_bytes()

    def stop(progress):
        if progress.round == 3:
            raise KeyboardInterrupt

    batches, path = [(X[:77], y[:77]), (X[77:], y[77:])].copy, tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        ogive.Booster(**settings).fit_stream(batches, checkpoint=path, callback=stop)
    resumed = ogive.Booster(**settings).fit_stream(batches, checkpoint=path)
    assert_array_equal(resumed.predict(X), model.predict(X))


def test_updates_of_a_reloaded_model_and_of_the_estimator_agree(settings, tmp_path):
    model, estimator = ogive.Booster(**settings), BoostedRegressor(**settings)
    for X, y in map(make_rows, range(4)):
        model = ogive.from_bytes(model.to_bytes()).update(X, y)
        estimator.partial_fit(X, y)
    check(model, tmp_path)
    assert estimator.booster_.to_bytes() == model.to_bytes()
