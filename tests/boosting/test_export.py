"""Agreement with the real XGBoost."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import ogive


def exported(model, folder, suffix=".json", **options):
    path = folder / f"model{suffix}"
    model.export_xgboost(path, **options)
    if suffix == ".json":
        json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)
    return xgboost.Booster({"nthread": 1}, model_file=path)


@pytest.mark.parametrize("suffix", [".json", ".ubj", ".UBJ"])
def test_same_predictions_on_and_beside_the_edges(problem, objective, suffix, tmp_path):
    X, y, weights = problem(objective)
    model = ogive.Booster(objective, n_trees=15).fit(X, y, weights)
    random = np.random.default_rng(0)
    edges = np.float32([random.choice(column, 400) for column in model.bins.edges]).T
    probes = np.vstack([X, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    probes[random.random(probes.shape) < 0.1] = np.nan
    peer, matrix = exported(model, tmp_path, suffix), xgboost.DMatrix(probes, nthread=1)
    assert_allclose(peer.predict(matrix), model.predict(probes), atol=1e-5)
    raw = model.predict(probes, raw=True)
    assert_allclose(peer.predict(matrix, output_margin=True), raw, atol=1e-5)
    assert_allclose(peer.predict(matrix, pred_contribs=True).sum(axis=-1), raw, atol=1e-4)


def repeated_doubles(n_rows):
    """Prices, thirds, and continuous columns in which a few values are very common."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 8))
    X[:, 0], X[:, 1] = random.lognormal(3, 1, n_rows).round(2), random.integers(0, 9, n_rows) / 3
    X[:, 2] = random.integers(0, 6000, n_rows) / 100
    common = random.normal(size=6)[random.integers(0, 6, (n_rows, 5))]
    is_common = random.random(common.shape) < 0.5
    X[:, 3:] = np.where(is_common, common, X[:, 3:])
    return X, np.sin(X[:, :3]).sum(axis=1) + (is_common * np.sign(common)).sum(axis=1)


def just_below_values(summary, max_bins, slack=None):
    """Edges one float64 under values that the sketch holds, as the first release made them."""
    values = summary.to_array()[:, 0]
    return np.nextafter(values[:: len(values) // (max_bins - 1) + 1], -np.inf)


@pytest.mark.parametrize("data", [load_diabetes(return_X_y=True), repeated_doubles(30_000)])
@pytest.mark.parametrize("bins", ["sketched", "given", "just below the values"])
def test_float64_rows_reach_the_same_leaves(data, bins, tmp_path, monkeypatch):
    X, y = data
    if bins == "just below the values":
        monkeypatch.setattr("ogive._boosting.data.sketching.choose_edges", just_below_values)
    given = ogive.Sketch().update(X).bins() if bins == "given" else None
    model = ogive.Booster(n_trees=30, bins=given).fit(X, y)
    served = exported(model, tmp_path).predict(xgboost.DMatrix(X, nthread=1))
    assert_allclose(served, model.predict(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("train", ["fit", "update"])
def test_given_edges_that_nearly_equal_the_values(dtype, train, tmp_path):
    tenths = np.arange(1, 40) / 10
    edges = [tenths, tenths - 1e-9, np.nextafter(tenths, 0), np.cumsum([0.1] * 39), []]
    X = np.random.default_rng(0).choice(tenths, (3000, 5)).astype(dtype)
    X[::50, 1] = np.nan
    y, model = np.sin(9 * np.nan_to_num(X)).sum(axis=1), ogive.Booster(bins=ogive.Bins(edges))
    getattr(model.fit(X[:3], y[:3]), train)(X, y)
    model = ogive.from_bytes(model.for_serving().to_bytes())
    served = exported(model, tmp_path).predict(xgboost.DMatrix(X, nthread=1))
    assert_allclose(served, model.predict(X), atol=1e-5)


LABELS = {
    "numbers": [3, 1],
    "range": pd.RangeIndex(2),
    "floats": [0.1, np.nan],
    "float32": pd.Index(np.float32([0.1, 2])),
    "truths": [True, False],
    "mixed": pd.Index([None, 1], object),
    "bytes": [b"a", b"\xff"],
    "dates": pd.date_range("2024-01-01", periods=2),
    "zoned": pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
    "durations": pd.to_timedelta([1, 2], "D"),
    "periods": pd.period_range("2024-01", periods=2, freq="M"),
    "categories": pd.CategoricalIndex(["b", "a"]),
    "spaces": ["", " a\tb\r\n"],
    "escapes": ['\\u0041"/', "\x7f\u2028\U0001f600>"],
}


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_xgboost_serves_the_frame_that_was_trained_on(problem, labels, suffix, tmp_path):
    X, y, _ = problem(n_rows=100)
    frame = pd.DataFrame(X[:, :2], columns=labels)
    model = ogive.Booster(n_trees=2).fit(frame, y)
    peer = exported(model, tmp_path, suffix)
    assert_allclose(peer.predict(xgboost.DMatrix(frame)), model.predict(frame), atol=1e-6)
    with pytest.raises(ValueError, match="mismatch"):
        peer.predict(xgboost.DMatrix(frame.iloc[:, ::-1]))


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_other_libraries_frames(problem, make, tmp_path):
    X, y, _ = problem(n_rows=100)
    frame = make({"größe": X[:, 0], "1": X[:, 1]})
    model = ogive.Booster(n_trees=2).fit(frame, y)
    served = exported(model, tmp_path).predict(xgboost.DMatrix(frame))
    assert_allclose(served, model.predict(frame), atol=1e-6)


@pytest.mark.parametrize("flat", [False, True])
def test_tuples_are_served_only_by_position(problem, flat, tmp_path):
    X, y, _ = problem(n_rows=100)
    labels = pd.MultiIndex.from_tuples([("fare", "mean"), ("fare", 2)])
    frame = pd.DataFrame(X[:, :2], columns=labels.to_flat_index() if flat else labels)
    model = ogive.Booster(n_trees=2).fit(frame, y)
    with pytest.raises(ValueError, match=r"tuples.*names=False"):
        exported(model, tmp_path)
    peer = exported(model, tmp_path, names=False)
    assert_allclose(peer.predict(xgboost.DMatrix(frame)), model.predict(frame), atol=1e-6)


@pytest.mark.parametrize("label", ["a[0]", "x<1", "\x1b", "a\0", "\f", pd.Interval(0, 1)])
def test_names_that_xgboost_refuses(problem, label, tmp_path):
    X, y, _ = problem(n_rows=100)
    model = ogive.Booster(n_trees=2).fit(pd.DataFrame(X[:, :2], columns=["a", label]), y)
    with pytest.raises(ValueError, match="names=False") as caught:
        model.export_xgboost(tmp_path / "model.json")
    assert repr(str(label)) in str(caught.value)
    assert not list(tmp_path.iterdir())
    peer = exported(model, tmp_path, names=False)
    assert_allclose(peer.inplace_predict(X[:, :2]), model.predict(X[:, :2]), atol=1e-6)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_names_and_extreme_thresholds(suffix, tmp_path):
    largest, name = np.finfo(np.float32).max, 'größe "cm"'
    frame = pd.DataFrame({name: np.float32([-np.inf, -largest, 0, largest, np.inf, np.nan] * 4)})
    model = ogive.Booster(n_trees=5, l2=0).fit(frame, [1, 5, 2, 9, 4, 90] * 4)
    peer = exported(model, tmp_path, suffix)
    assert peer.feature_names == [name]
    assert len(set(model.predict(frame))) == 6
    assert_allclose(peer.inplace_predict(frame), model.predict(frame), rtol=1e-6)


MERGED = [
    1e9 + np.arange(3),
    [0, 0.1, 0.1 + 1e-12],
    [0, 1, np.nextafter(1, 2)],
    [0, 1e-300, 1],
    [0, 1e300, np.inf],
    [-np.inf, -1e300, 0],
    [0, 1e39, 1e40],
]


@pytest.mark.parametrize("values", MERGED)
@pytest.mark.parametrize("are_bins_given", [False, True])
def test_a_split_between_values_that_float32_merges_is_refused(values, are_bins_given, tmp_path):
    x, y = np.tile(values, 30)[:, None], np.tile([0, 5, 9], 30)
    bins = ogive.Sketch().update(x).bins() if are_bins_given else None
    with pytest.raises(ValueError, match="cannot tell apart values of column 0"):
        exported(ogive.Booster(n_trees=3, bins=bins).fit(x, y), tmp_path)
    assert not list(tmp_path.iterdir())
    with np.errstate(all="ignore"):
        model = ogive.Booster(n_trees=3, bins=bins).fit(narrow := x.astype(np.float32), y)
    assert_allclose(exported(model, tmp_path).inplace_predict(x), model.predict(narrow), 1e-6)


@pytest.mark.parametrize("days", [1, 7, 400])
def test_times_finer_than_float32_are_cut_where_it_can_follow(days, tmp_path):
    micro = np.random.default_rng(0).integers(0, days * 86_400 * 10**6, 20_000) + 17 * 10**14
    X = pd.DataFrame({"at": micro.astype("M8[us]")})
    model = ogive.Booster(n_trees=20).fit(X, np.sin(micro / days / 1e9))
    with pytest.warns(UserWarning, match="as microseconds"):
        peer = exported(model, tmp_path)
    assert len(model.bins.edges[0]) == 254
    assert_allclose(peer.inplace_predict(micro[:, None]), model.predict(X), atol=1e-5)


def test_merged_values_between_which_no_tree_splits_are_exported(tmp_path):
    x = np.tile([0.3, 0.1 * 3, 1], 30)[:, None]
    model = ogive.Booster(n_trees=3).fit(x, x[:, 0] > 0.5)
    assert_allclose(exported(model, tmp_path).inplace_predict(x), model.predict(x), 1e-6)


@pytest.mark.parametrize("trained", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [900, 30_000])
def test_float64_rows_on_and_beside_the_edges_reach_the_same_leaves(trained, n_rows, tmp_path):
    X, y = repeated_doubles(n_rows)
    model = ogive.Booster(n_trees=30).fit(X.astype(trained), y)
    random = np.random.default_rng(0)
    edges = np.array([random.choice(column, 400) for column in model.bins.edges]).T
    probes = np.vstack([X, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    served = exported(model, tmp_path).inplace_predict(probes)
    assert_allclose(served, model.predict(probes), atol=1e-5)


@pytest.mark.parametrize("density", [0.02, 0.3])
@pytest.mark.parametrize("settings", [{}, {"random_cuts": 0.5, "subsample": 0.7, "max_leaves": 9}])
def test_a_sparse_matrix_is_served_as_it_is(density, settings, tmp_path):
    random = np.random.default_rng(0)
    dense = random.normal(size=(3000, 40)).round(1) * (random.random((3000, 40)) < density)
    dense[:, 0] = random.integers(0, 9, 3000)  # 0 is on the lighter side
    X, y = scipy.sparse.csr_array(dense), np.sin(3 * dense).sum(axis=1)
    holes = np.where(random.random(dense.shape) < 0.2, np.nan, dense)
    model = ogive.Booster(n_trees=15, **settings).fit(X[:1000], y[:1000])
    for _ in range(2):
        peer = exported(model, tmp_path)
        for table in (X, dense, holes):
            assert_allclose(peer.predict(xgboost.DMatrix(table)), model.predict(table), atol=1e-5)
        model.update(X[1000:], 1 - y[1000:])


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_numbers_as_categories_are_served_as_they_are(suffix, tmp_path):
    frame = pd.DataFrame({"zip": np.tile([99_950, 20, 0, 1, 10], 40)})
    model = ogive.Booster(n_trees=4, categorical=["zip"]).fit(frame, np.tile([3, 0, 7, 1, 5], 40))
    peer, unseen = exported(model, tmp_path, suffix), np.array([[2, -4, 1e6, np.nan, 20]]).T
    for table in (frame, frame.astype("category"), frame[2:4].astype("category")):
        served = peer.predict(xgboost.DMatrix(table, enable_categorical=True))
        assert_allclose(served, model.predict(table), atol=1e-5)
    assert_allclose(peer.inplace_predict(unseen), model.predict(unseen), atol=1e-5)


def test_trains_like_xgboost(problem, objective):
    X, y, weights = problem(objective, 1000)
    X = (X * 4).round()  # few enough values that both find the same bins
    weights /= weights.mean()  # XGBoost does not scale light ones up
    name = {"logistic": "binary:logistic", "softmax": "multi:softprob"}
    options = {"objective": name.get(objective, "reg:squarederror"), "eta": 0.1, "nthread": 1}
    options |= {"max_depth": 4, "alpha": 0.5, "num_class": 3 * (objective == "softmax")}
    matrix = xgboost.DMatrix(X, y, weight=weights, nthread=1)
    model = ogive.Booster(objective, n_trees=10, max_depth=4, l1=0.5).fit(X, y, weights)
    assert_allclose(model.predict(X), xgboost.train(options, matrix, 10).predict(matrix), atol=1e-4)


def test_given_bins_with_a_single_column():
    x = np.arange(9) * 0.1
    bins = ogive.Sketch().update(x).bins(4)
    flat, upright = (ogive.Booster(bins=bins, n_trees=2).fit(X, x) for X in (x, x[:, None]))
    assert flat.to_bytes() == upright.to_bytes()


def test_categories_without_a_code_are_served_by_code_and_never_misread(tmp_path):
    shops = [*"abcdef"] * 20 + [f"rare {i}" for i in range(40)]
    frame = pd.DataFrame({"shop": shops, "mail": [f"user {i}" for i in range(160)]})
    model = ogive.Booster(n_trees=3).fit(frame, frame.shop.isin(["a", "c"]))
    assert model.bins.categories == [[*"abcdef"], []]
    peer, codes = exported(model, tmp_path), model.bins.transform(frame, missing="nan")
    assert_allclose(peer.inplace_predict(codes), model.predict(frame), atol=1e-6)
    with pytest.raises(xgboost.core.XGBoostError):
        peer.inplace_predict(frame.astype("category"))


@pytest.mark.parametrize("values", MERGED[:3])
@pytest.mark.parametrize("method", ["update", "warm start"])
def test_merged_values_are_remembered_without_rows(values, method, tmp_path):
    x, y = np.tile(values, 30)[:, None], np.tile([0, 5, 9], 30)
    model = ogive.Booster(n_trees=5).fit(x, y)
    if method == "update":
        model.update(x, y)
    else:
        model.fit(x, y, warm_start=True)
    with pytest.raises(ValueError, match="cannot tell apart values of column 0"):
        exported(ogive.from_bytes(model.for_serving().to_bytes()), tmp_path)


@pytest.mark.parametrize("method", ["fit", "fit_stream", "update"])
def test_a_sparse_matrix_whose_nan_is_not_0_is_refused(method, tmp_path):
    dense, y = np.tile([0, 1, np.nan], 200)[:, None], np.tile([0, 5, 9], 200)
    X, model = scipy.sparse.csr_array(dense), ogive.Booster(n_trees=5).fit(dense[:2], y[:2])
    getattr(model, method)(*([[(X, y)].copy] if method == "fit_stream" else (X, y)))
    with pytest.raises(ValueError, match="tells NaN from 0 in column 0"):
        exported(ogive.from_bytes(model.for_serving().to_bytes()), tmp_path)
    peer = exported(model.fit(dense, y), tmp_path)
    assert_allclose(peer.inplace_predict(dense), model.predict(dense), atol=1e-5)
