"""Agreement with the real ONNX Runtime and the real Treelite."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import treelite
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import ogive
from ogive._boosting.losses import LOSSES
from ogive.sklearn import BoostedClassifier, BoostedRegressor


class Onnx:
    name = "ONNX"

    def __init__(self, model, folder, **options):
        model.export_onnx(path := folder / "model.onnx", **options)
        onnx.checker.check_model(path, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.data, self.session = path.read_bytes(), onnxruntime.InferenceSession(path, settings)
        self.inputs = [each.name for each in self.session.get_inputs()]
        said = self.session.get_modelmeta().custom_metadata_map
        self.description = {key: json.loads(text) for key, text in said.items()}

    def predict(self, X):
        """The predictions and the scores."""
        if len(self.session.get_inputs()[0].shape) == 2:
            return self.session.run(None, {"X": np.asarray(X, float)})
        columns = zip(self.session.get_inputs(), pd.DataFrame(X).items(), strict=True)
        feed = {
            each.name: cells.to_numpy(object if each.type == "tensor(string)" else float)
            for each, (_, cells) in columns
        }
        return self.session.run(None, feed)


class Treelite:
    name = "Treelite"

    def __init__(self, model, folder):
        model.export_treelite(path := folder / "model.treelite")
        self.data, self.model = path.read_bytes(), treelite.Model.deserialize(path)
        self.description = json.loads(self.model.get_header_accessor().get_field("attributes"))

    def predict(self, X):
        """Text is coded by what the file itself says."""
        if any(lists := self.description["categories"]):
            X = pd.DataFrame(X).copy()
            for name, values in zip(list(X), lists, strict=True):
                if values is not None:
                    codes = {value: code for code, value in enumerate(values)}
                    X[name] = [np.nan if pd.isna(each) else codes.get(each, -1) for each in X[name]]
        X = X if scipy.sparse.issparse(X) else np.asarray(X)
        found = [
            treelite.gtil.predict(self.model, X, nthread=1, pred_margin=raw)[:, 0]
            for raw in (False, True)
        ]
        return [each[:, 0] if each.shape[1] == 1 else each for each in found]


@pytest.fixture(params=[Onnx, Treelite])
def system(request):
    return request.param


def assert_served(server, model, X):
    predictions, scores = server.predict(X)
    assert predictions.shape == scores.shape == model.predict(X).shape
    assert_allclose(scores, model.predict(X, raw=True), 1e-12, 1e-13)
    is_rounded = server.name == "Treelite" and model.objective == "softmax"  # to float32
    assert_allclose(predictions, model.predict(X), 1e-5 if is_rounded else 1e-12, 1e-13)


def on_and_beside_thresholds(model, X, dtype):
    """Each split's threshold and its two neighbours, in a row that reaches the split."""
    nodes, leaves, rows = pd.DataFrame(model.to_table()), model.leaves(X), []
    lefts = [tree["left"].to_numpy() for _, tree in nodes.groupby("tree")]
    for split in nodes[nodes["threshold"].notna()].itertuples():
        below = [split.node]
        for node in below:
            below += [left, left + 1] if (left := lefts[split.tree][node]) >= 0 else []
        row = X[np.isin(leaves[:, split.tree], below).argmax()].astype(dtype)
        at, end = dtype(split.threshold), dtype("inf")
        for value in np.nextafter(at, -end), at, np.nextafter(at, end), np.nan, end, -end:
            rows.append(row.copy())
            rows[-1][int(split.column)] = value
    return np.array(rows)


def squared_error(scores, y):
    return scores - y, np.ones_like(y)


@pytest.mark.parametrize("name", [*LOSSES, squared_error])
def test_every_objective_on_and_beside_every_threshold(problem, name, system, tmp_path):
    X, y, weights = problem(name)
    X = X.astype(float) / 3
    y = np.exp(y / 3) if name in ("poisson", "gamma", "tweedie") else y
    model = ogive.Booster(
        name, n_trees=4, max_depth=3, quantile=0.8 if name == "quantile" else None
    )
    model.fit(X[:300], y[:300], weights[:300]).update(X[300:], y[300:], weights[300:])
    server = system(ogive.from_bytes(model.to_bytes()), tmp_path)
    for dtype in np.float32, np.float64:
        assert_served(server, model, on_and_beside_thresholds(model, X, dtype))
    assert_served(server, model, X[:1])


def shops(n_rows, seed=0, n_cities=70):
    random = np.random.default_rng(seed)
    places = random.integers(0, [n_cities, 5, 40], (n_rows, 3))
    cities = np.array(["", "Zürich", "東京", " a", "a\0b", *(f"c{i}" for i in range(95))], object)
    frame = pd.DataFrame(
        {
            "city": pd.Series(cities[places[:, 0]], dtype=object),
            "size": random.normal(size=n_rows),
            "tier": pd.Series(np.array([*"abcde"], object)[places[:, 1]], dtype=object),
            "zip": places[:, 2] * 99_999.0,
        }
    )
    is_missing = random.random(frame.shape) < 0.1
    signal = np.sin(places * 7.0).sum(axis=1) + frame["size"] * np.cos(places[:, 1] * 2.0)
    return frame.mask(is_missing), (signal + is_missing @ [1, -1, 2, -2]).to_numpy()


def test_categories_through_updates(objective, system, tmp_path):
    model = ogive.Booster(objective, n_trees=8, categorical=["zip"])
    probes = shops(3000, 9, n_cities=100)[0]
    probes.loc[::7, "zip"] += 1
    probes.loc[::11, "zip"] *= -1
    probes.loc[::13, "tier"] = "never seen"
    for seed, n_cities in enumerate([20, 70, 90]):
        X, y = shops(4000, seed, n_cities)
        cuts = {"logistic": [0], "softmax": [-0.5, 0.7]}.get(objective)
        model.update(X, y if cuts is None else np.digitize(y, cuts))
        assert_served(system(model, tmp_path), model, probes)
    assert len(model.bins.categories[0]) > 60 and min(model.importances.values()) > 0


def test_columns_that_came_late(system, tmp_path):
    X, y = shops(2000)
    model = ogive.Booster(n_trees=8).fit(X[["size"]], y).update(X, y)
    assert model.importances["tier"] > 0
    assert_served(system(model, tmp_path), model, X[model.columns])


def test_splits_on_one_column_of_few_categories_follow_each_other(system, tmp_path):
    X = np.array([*range(8), np.nan] * 60)[:, None]
    for y in [0, 9, 9, 1, 5, 5, 2, 0, 7], [3, 0, 0, 0, 3, 8, 3, 0, 3], [0] * 8 + [1]:
        model = ogive.Booster(n_trees=3, l2=0, categorical=[0]).fit(X, y * 60)
        assert_served(system(model, tmp_path), model, np.vstack([X[:9], [[8], [-1], [1e30]]]))


def test_values_that_float32_merges(system, tmp_path):
    X = 1.7e9 + np.arange(100.0)[:, None]
    model = ogive.Booster(n_trees=3).fit(X, np.sin(X[:, 0] / 9) * 1e30)
    assert_served(system(model, tmp_path), model, X)


@pytest.mark.parametrize("n_classes", [None, 3])
def test_a_model_without_splits_or_without_trees(n_classes, system, tmp_path):
    X, y = np.ones((9, 2)), np.arange(9) // 4
    model = ogive.Booster("softmax" if n_classes else "poisson", n_trees=2).fit(X, y)
    assert_served(system(model, tmp_path), model, X)
    model._model = model._model.first_rounds(0)
    assert_served(system(model, tmp_path), model, X)


def test_trees_of_one_leaf_after_others(system, tmp_path):
    X = np.arange(8.0)[:, None]
    model = ogive.Booster(n_trees=3, learning_rate=1, l2=0).fit(X, X[:, 0] // 2)
    assert (model.to_table()["tree"] == 2).sum() == 1
    assert_served(system(model, tmp_path), model, X)


def test_times_are_microseconds(system, tmp_path):
    times = np.datetime64("2024-03-01", "us") + np.arange(200)
    frame = pd.DataFrame({"start": np.where(np.arange(200) % 9, times, np.datetime64("NaT", "us"))})
    model = ogive.Booster(n_trees=3).fit(frame, np.sin(np.arange(200) / 9))
    with pytest.warns(UserWarning, match=f"{system.name} takes no times: give it column 'start'"):
        server = system(model, tmp_path)
    numbers = (frame - pd.Timestamp(0)) // pd.Timedelta(microseconds=1)
    assert_allclose(server.predict(numbers)[0], model.predict(frame), 1e-12)


def test_an_export_says_what_it_is_and_holds_no_rows(system, tmp_path):
    X, y = shops(500)
    X.loc[0, "city"] = "seen once"
    model = ogive.Booster("logistic", n_trees=3, replay=500).fit(X, y > 0)
    model.metadata.update(classes=["no", "yes"], owner="a secret")
    server, sizes = system(model, tmp_path), X["size"].dropna().to_numpy()
    assert server.description.pop("categories", model.bins.categories) == model.bins.categories
    assert server.description == {
        "objective": "logistic",
        "columns": ["city", "size", "tier", "zip"],
        "kinds": ["category", "number", "category", "number"],
        "classes": ["no", "yes"],
    }
    saved = model.to_bytes()
    assert sum(size.tobytes() in saved for size in sizes) > 100
    assert not any(size.tobytes() in server.data for size in sizes)
    assert b"seen once" not in server.data and b"a secret" not in server.data
    assert system(model.for_serving(), tmp_path).data == server.data


def test_a_refusal_leaves_the_earlier_file(system, tmp_path):
    X = np.array([[2**60], [2**60 + 1]] * 50)
    earlier = system(ogive.Booster(n_trees=1).fit([[0], [1]], [0, 1]), tmp_path).data
    with pytest.raises(ValueError, match="not trained"):
        system(ogive.Booster(), tmp_path)
    with pytest.raises(
        ValueError, match=f"column 0 .* {system.name} would .* make the column text"
    ):
        system(ogive.Booster(n_trees=1, categorical=[0]).fit(X, X[:, 0] % 2), tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("library", "writer"), [("onnx", "onnx_graph"), ("treelite", "treelite_trees")]
)
def test_without_the_library(library, writer, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, f"ogive._boosting.model.{writer}", raising=False)
    for name in library, "treelite.model_builder":
        monkeypatch.setitem(sys.modules, name, None)
    model = ogive.Booster(n_trees=1).fit([[0], [1]], [0, 1])
    with pytest.raises(ModuleNotFoundError, match=rf"pip install 'ogive\[{library}\]'"):
        getattr(model, f"export_{library}")(tmp_path / "model")


def test_onnx_takes_any_number_as_a_category(tmp_path):
    X = np.array([[-1, 0], [0.5, 1], [np.inf, 0], [0, 1], [2**53 - 1, 1], [np.nan, 0]] * 50)
    model = ogive.Booster(n_trees=9, categorical=[0]).fit(X, [3, 1, 4, 15, 9, 2] * 50)
    others = [[0.25, 0], [-np.inf, 1], [-0.0, 1], [-np.nan, 1], [2**53, 0]]
    assert_served(Onnx(model, tmp_path), model, np.vstack([X[:6], others]))


def test_onnx_inputs_follow_the_columns(tmp_path):
    X, y = shops(300)
    model = ogive.Booster(n_trees=2).fit(X.set_axis(["score", "prediction", "X", "a b"], axis=1), y)
    server = Onnx(model, tmp_path)
    assert server.inputs == model.columns
    assert [each.name for each in server.session.get_outputs()] == ["prediction_", "score_"]
    assert_served(server, model, X.to_numpy())
    assert [each.shape for each in server.predict(X[:0])] == [(0,), (0,)]
    for name in "", "a\0", "\udcff":
        for frame, inputs in [(X[["city", "size"]], ["x0", "x1"]), (X[["zip", "size"]], ["X"])]:
            frame = frame.set_axis(pd.Index(["a", name], object), axis=1)
            with pytest.raises(ValueError, match=r"ONNX cannot take the name .* names=False"):
                Onnx(model.fit(frame, y), tmp_path)
            server = Onnx(model, tmp_path, names=False)
            assert server.inputs == inputs
            assert_served(server, model, frame)


def test_missing_text_in_onnx(tmp_path):
    def train(*values):
        cells = [[each] for each in (*values, None, "other")]
        return ogive.Booster(n_trees=9).fit(cells * 50, [*range(len(cells))] * 50)

    def served(model, cells, **options):
        server = Onnx(model, tmp_path, **options)
        return server.session.run(["prediction"], {"x0": np.array(cells, object)})[0]

    model = train("a")
    missing, unseen = model.predict([[None], ["?"]])
    assert missing != unseen
    assert_allclose(served(model, [None, np.nan, pd.NA, "<NA>", ""]), [missing] * 4 + [unseen])
    assert_allclose(served(model, ["", "None"], missing=""), [missing, unseen])
    with pytest.raises(
        ValueError, match="'a' cannot stand for it, as it is a category of column 0"
    ):
        served(model, [], missing="a")
    with pytest.raises(TypeError, match="missing must be text"):
        served(model, [], missing=0)
    model = train("None")
    with pytest.warns(UserWarning, match="'None' is a category of column 0: give ONNX '<NA>'"):
        assert_allclose(served(model, ["None", "<NA>"]), model.predict([["None"], [None]]))
    with pytest.raises(ValueError, match="choose another text with missing="):
        served(train("None", "nan", "<NA>"), [])


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5, 8], None])
def test_estimators(labels, system, tmp_path):
    X, y = shops(300)
    if labels is None:
        model = BoostedRegressor(n_trees=3).fit(X, y)
        expected = model.predict(X)
    else:
        model = BoostedClassifier(n_trees=3).fit(X, np.take(labels, y.astype(int), mode="wrap"))
        expected = model.predict_proba(X)[:, 1 if len(labels) == 2 else slice(None)]
    server = system(model, tmp_path)
    assert_allclose(server.predict(X)[0], expected, 1e-5)
    assert (server.description["columns"], server.description.get("classes")) == (list(X), labels)
    assert model.booster_.metadata.get("classes") == labels
    with pytest.raises(NotFittedError):
        system(type(model)(), tmp_path)


def test_treelite_reads_sparse_rows(tmp_path):
    X = scipy.sparse.random(400, 5, 0.4, "csr", random_state=0)
    X.data -= 0.5
    y = np.sin(5 * X.toarray()).sum(axis=1)
    model = ogive.Booster(n_trees=5).fit(X, y)
    assert_served(Treelite(model, tmp_path), model, X)
    X.data[::3] = np.nan
    model.fit(X, np.isnan(X.toarray()).sum(axis=1))
    with pytest.raises(ValueError, match="Treelite reads absent cells as NaN"):
        Treelite(model, tmp_path)
    assert_served(Onnx(model, tmp_path), model, X.toarray())


@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "whole numbers"), (0.5, "whole numbers"), ("\udcff", "Unicode")]
)
def test_categories_that_treelite_cannot_hold(value, cause, tmp_path):
    model = ogive.Booster(n_trees=1, categorical=[0]).fit([[value], [None]] * 50, [0, 1] * 50)
    with pytest.raises(ValueError, match=f"column 0 .*{cause}.* Treelite"):
        Treelite(model, tmp_path)
