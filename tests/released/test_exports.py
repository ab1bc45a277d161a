"""Models that a release saved have edges on values. XGBoost must still reach the same leaves."""

import numpy as np
import pytest
import xgboost
from released import cases, cases_2_0

import ogive

OBJECTS = cases_2_0.FROZEN / "objects"
MODELS = {
    cases.FROZEN / "runs" / "base.ogive": cases.X,
    cases.FROZEN / "runs" / "given-bins.ogive": cases.X,
    OBJECTS / "dense-fitted.ogive": cases.X,
    OBJECTS / "dense-replay-100.ogive": cases.X,
    OBJECTS / "sparse-updated.ogive": cases_2_0.THIN,
}


def served(model, rows, folder):
    model.export_xgboost(path := folder / "model.json")
    return xgboost.Booster({"nthread": 1}, model_file=path).inplace_predict(rows)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_training_rows_reach_the_same_leaves(path, tmp_path):
    model, rows = ogive.from_bytes(ogive.load(path).to_bytes()), MODELS[path]
    np.testing.assert_allclose(served(model, rows, tmp_path), model.predict(rows), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*XGBoost")
@pytest.mark.parametrize("name", ["mixed-updated", "mixed-for-serving"])
def test_categories_and_times_reach_the_same_leaves(name, tmp_path):
    model, frame = ogive.load(OBJECTS / f"{name}.ogive"), cases_2_0.MIXED
    rows = frame.assign(
        tag=model.bins.transform(frame)[:, 2], at=frame["at"].dt.as_unit("us").astype("int64")
    ).to_numpy(float)
    np.testing.assert_allclose(served(model, rows, tmp_path), model.predict(frame), atol=1e-5)


def test_saved_ties_still_tell_what_float32_merges(tmp_path):
    with pytest.raises(ValueError, match="cannot tell apart values of column 0"):
        served(ogive.load(OBJECTS / "close-ties.ogive"), cases_2_0.CLOSE, tmp_path)
