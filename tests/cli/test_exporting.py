"""`ogive train` writes models that ONNX Runtime and Treelite serve."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose

import ogive

EXPORTS = "--export-onnx", "m.onnx", "--export-treelite", "m.treelite"
TRAIN = "train", "1.csv", "--target", "y", "--objective", "softmax", "--n-trees", 3, "--all-columns"


@pytest.fixture
def rows(shell):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=600), "city": random.choice([*"abc"], 600)})
    frame["y"] = np.where(frame["city"] == "b", "bus", np.where(frame["x"] > 0, "walk", "car"))
    frame[:300].to_csv("1.csv", index=False)
    frame[300:].to_csv("2.csv", index=False)
    return frame[["x", "city"]]


def test_both_follow_the_model(shell, rows):
    for command in (*TRAIN, "-o", "m"), ("train", "1.csv", "2.csv", "--update", "m"):
        shell(*command, *EXPORTS)
        expected, session = ogive.load("m").predict(rows), onnxruntime.InferenceSession("m.onnx")
        feed = {name: cells.to_numpy() for name, cells in rows.items()}
        assert_allclose(session.run(["prediction"], feed)[0], expected, 1e-12)
        classes = session.get_modelmeta().custom_metadata_map["classes"]
        assert json.loads(classes) == ["bus", "car", "walk"]
        coded = rows.assign(city=rows["city"].map("abc".index)).to_numpy()
        served = treelite.gtil.predict(treelite.Model.deserialize("m.treelite"), coded, nthread=1)
        assert_allclose(served[:, 0], expected, 1e-5)
        assert not any(b"1.csv" in Path(name).read_bytes() for name in EXPORTS[1::2])


def test_an_export_replaces_only_its_own_kind(shell, rows):
    shell(*TRAIN, "-o", "m", *EXPORTS)
    for option, path in [(EXPORTS[0], "m.treelite"), (EXPORTS[2], "m.onnx"), (EXPORTS[0], "2.csv")]:
        assert f"{path} exists and is not" in shell.refuses(*TRAIN, "-o", "m", option, path)
    both = "--export-onnx", "a", "--export-treelite", "a"
    assert "name the same file" in shell.refuses(*TRAIN, "-o", "m", *both)


def test_refusals_come_before_the_training(shell, rows, monkeypatch):
    rows.assign(y=0.5).rename(columns={"x": ""}).to_parquet("odd.parquet")
    line = shell.refuses("train", "odd.parquet", "--target", "y", "-o", "m", *EXPORTS)
    assert "ONNX cannot take the name of column" in line
    monkeypatch.delitem(sys.modules, "ogive._boosting.model.treelite_trees", raising=False)
    monkeypatch.setitem(sys.modules, "treelite.model_builder", None)
    assert "pip install 'ogive[treelite]'" in shell.refuses(*TRAIN, "-o", "m", *EXPORTS)
    assert not [*Path().glob("m*")]
