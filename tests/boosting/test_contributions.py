"""SHAP values, leaves and the table of nodes, against brute force and XGBoost."""

import itertools
import math
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from sklearn.exceptions import NotFittedError

import ogive
from ogive._boosting.model import contributions
from ogive._boosting.model.forest import Tree
from ogive._kernels.base import simd
from ogive.sklearn import BoostedClassifier

DATA = Path(__file__).parents[1] / "data"


def mixed(n_rows, seed=0):
    """A frame with missing values and both kinds of categories, and a signal from all columns."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows)).astype(np.float32)
    city, shop = random.integers(0, 6, n_rows), random.integers(0, 4, n_rows)
    signal = a * b + np.sin(3 * a) + (city % 3) * (b > 0) + (shop == 2) + random.random(n_rows)
    X = pd.DataFrame({"a": a, "b": b, "city": np.array([*"uvwxyz"])[city], "shop": 10 * shop})
    X = X.mask(random.random(X.shape) < [0.1, 0, 0.1, 0])
    return X, signal + 2 * X["a"].isna().to_numpy() - 2 * X["city"].isna().to_numpy()


def labels_for(objective, signal):
    if objective in ("logistic", "softmax"):
        return np.digitize(signal, [1] if objective == "logistic" else [0.5, 2])
    return np.abs(signal)


def trees_of(model):
    nodes = pd.DataFrame(model.to_table())
    return [list(tree.itertuples()) for _, tree in nodes.groupby("tree")]


def child_for(node, cell):
    if pd.isna(cell):
        goes_left = node.missing_left
    elif node.categories is None:
        goes_left = cell <= node.threshold
    else:
        goes_left = str(cell) not in node.categories
    return node.left if goes_left else node.right


def expected_value(tree, known, at=0):
    node = tree[at]
    if node.left < 0:
        return node.value
    if node.column in known:
        return expected_value(tree, known, child_for(node, known[node.column]))
    covers = [tree[node.left].cover, tree[node.right].cover]
    values = [expected_value(tree, known, child) for child in (node.left, node.right)]
    total = sum(covers)
    return (covers[0] * values[0] + covers[1] * values[1]) / total if total else sum(values) / 2


def brute_force(model, X):
    """Shapley's sum over all subsets of the columns, read from `to_table` alone."""
    trees, rows = trees_of(model), pd.DataFrame(X).to_dict("records")
    columns = list(rows[0])
    subsets = [
        frozenset(subset)
        for size in range(len(columns) + 1)
        for subset in itertools.combinations(columns, size)
    ]
    found = np.zeros((len(rows), trees[-1][0].output + 1, len(columns) + 1))
    for (i, row), tree in itertools.product(enumerate(rows), trees):
        worth = {each: expected_value(tree, {key: row[key] for key in each}) for each in subsets}
        own = found[i, tree[0].output]
        own[-1] += worth[frozenset()]
        for subset, (j, column) in itertools.product(subsets, enumerate(columns)):
            if column not in subset:
                weight = 1 / (len(columns) * math.comb(len(columns) - 1, len(subset)))
                own[j] += weight * (worth[subset | {column}] - worth[subset])
    return found if model.objective == "softmax" else found[:, 0]


def assert_exact(model, X):
    found = model.contributions(X)
    np.testing.assert_allclose(found, brute_force(model, X), rtol=0, atol=1e-12)
    np.testing.assert_allclose(found.sum(axis=-1), model.predict(X, raw=True), rtol=0, atol=1e-12)


def assert_as_xgboost(model, X, folder):
    model.export_xgboost(folder / "model.ubj")
    peer = xgboost.Booster(model_file=folder / "model.ubj")
    theirs = peer.predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)
    np.testing.assert_allclose(model.contributions(X), theirs, atol=2e-5)


def with_trees(model, trees):
    losses = model._model.losses[: len(trees)]
    return model._with_model(replace(model._model, trees=tuple(trees), losses=losses))


@pytest.mark.parametrize(
    ("objective", "settings"),
    [
        ("squared_error", {"max_depth": 1}),
        ("squared_error", {"max_depth": 32, "max_leaves": 40}),
        ("absolute_error", {"max_depth": 3, "subsample": 0.5}),
        ("poisson", {"max_depth": 5, "monotone": {"b": 1}}),
        ("logistic", {"max_depth": 6}),
        ("softmax", {"max_depth": 4}),
    ],
)
def test_equal_to_brute_force_and_xgboost_before_and_after_updates(objective, settings, tmp_path):
    model = ogive.Booster(objective, n_trees=3, categorical=["shop"], **settings)
    rows = mixed(5, seed=9)[0]
    rows.loc[0, "city"], rows.loc[1, "city"], rows.loc[2, "a"] = "unseen", None, np.nan
    rows.loc[3, "b"], rows.loc[4, "b"] = np.inf, -np.inf
    many = mixed(70, seed=10)[0].astype({"city": "category", "shop": "category"})
    for seed, n_rows in enumerate([600, 600, 3, 300]):
        X, signal = mixed(n_rows, seed)
        model.update(X, labels_for(objective, signal))
        if seed in (0, 3):
            assert_exact(model, rows)
            assert_as_xgboost(model, many, tmp_path)
        for tree in trees_of(model):
            for node in (node for node in tree if node.left > 0):
                assert node.cover == pytest.approx(tree[node.left].cover + tree[node.right].cover)
    model.fit(X, labels_for(objective, signal), warm_start=True)
    assert_as_xgboost(model, many, tmp_path)
    for twin in model.for_serving(), ogive.from_bytes(model.to_bytes()):
        assert twin.contributions(many).tobytes() == model.contributions(many).tobytes()


def squares(scores, y):
    return scores - y, np.ones(len(y))


@pytest.mark.parametrize("objective", ["huber", "gamma", "tweedie", squares])
def test_columns_that_come_and_go(objective):
    X, signal = mixed(1500)
    model = ogive.Booster(objective, n_trees=4, max_depth=3)
    model.fit(X.drop(columns="a"), np.abs(signal))
    assert model.contributions(X).shape == (1500, 4)
    model.update(X, np.abs(signal))
    assert_exact(model, X[model.columns][:4])
    assert model.columns[3] == "a" and model.contributions(X)[:, 3].any()
    found = model.contributions(X.drop(columns="b"), allow_absent=True)
    assert found.tobytes() == model.contributions(X.assign(b=np.nan)).tobytes()


@pytest.mark.parametrize(("n_classes", "shape"), [(2, (90, 3)), (3, (90, 3, 3))])
def test_an_estimators_sum_to_its_decision_function(n_classes, shape):
    X = pd.DataFrame({"x": np.arange(90.0), "city": ["Lima", "Oslo"] * 45})
    model = BoostedClassifier(n_trees=4, allow_absent=True)
    for method in model.contributions, model.leaves:
        with pytest.raises(NotFittedError):
            method(X)
    model.fit(X, np.array([*"cab"])[np.arange(90) // 30 % n_classes])
    found = model.contributions(X[["x"]], n_rounds=3)
    assert found.shape == shape
    np.testing.assert_allclose(found.sum(axis=-1), model.decision_function(X[["x"]], n_rounds=3))
    np.testing.assert_array_equal(model.leaves(X), model.booster_.leaves(X))


@pytest.mark.parametrize("depth", [7, 10, 14])
def test_deep_trees_equal_xgboost(depth, tmp_path):
    X = np.random.default_rng(depth).normal(size=(3000, 16)).astype(np.float32)
    model = ogive.Booster(n_trees=2, max_depth=depth).fit(X, np.sin(X).sum(axis=1))
    assert_as_xgboost(model, X[:70], tmp_path)


@pytest.mark.parametrize("n_columns", [31, 32])
def test_the_longest_path_against_fractions(n_columns):
    """One leaf is 1, at the end of a chain of splits. Its product is expanded exactly."""
    random = np.random.default_rng(0)
    model = ogive.Booster(n_trees=1).fit(np.eye(n_columns), np.zeros(n_columns))
    tree, shares = Tree.zeros(2 * n_columns + 1), random.integers(1, 64, n_columns).tolist()
    for column, share in enumerate(shares):
        node = 2 * column
        tree.left[node], tree.column[node], tree.value[node] = node + 1, column, 0.5
        tree.hessian[node + 1 : node + 3] = 64 - share, share
    tree.value[-1] = 1
    X = (random.random((3, n_columns)) < [[1], [0.9], [0.5]]).astype(int)
    found = with_trees(model, [tree]).contributions(X)
    shares = [Fraction(share, 64) for share in shares]
    for (i, row), column in itertools.product(enumerate(X.tolist()), range(0, n_columns, 5)):
        by_size = [1]  # the summed worth of the other columns' subsets of each size
        for other in set(range(n_columns)) - {column}:
            pairs = zip([*by_size, 0], [0, *by_size], strict=True)
            by_size = [shares[other] * out + row[other] * within for out, within in pairs]
        mean = sum(each / math.comb(n_columns - 1, size) for size, each in enumerate(by_size))
        exact = (row[column] - shares[column]) * mean / n_columns
        assert found[i, column] == pytest.approx(float(exact), abs=1e-15)


@pytest.mark.parametrize("share_without", [0.4, 1])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_nodes_of_no_cover(share_without, unit):
    X, signal = mixed(800)
    model, random = ogive.Booster(n_trees=2).fit(X, signal), np.random.default_rng(0)
    trees = [
        tree._replace(hessian=tree.hessian * unit * (random.random(len(tree.left)) > share_without))
        for tree in model._model.trees
    ]
    assert_exact(with_trees(model, trees), X[:4])


def test_sparse_rows_are_as_dense_ones():
    random = np.random.default_rng(0)
    dense = random.normal(size=(700, 30)) * (random.random((700, 30)) < 0.2)
    y = dense[:, :10].sum(axis=1)
    dense[random.random(dense.shape) < 0.02] = np.nan
    X = scipy.sparse.csr_array(dense)
    model = ogive.Booster(n_trees=10).fit(X, y)
    np.testing.assert_allclose(model.contributions(X).sum(axis=1), model.predict(X), atol=1e-12)
    assert model.contributions(X).tobytes() == model.contributions(dense).tobytes()
    assert (model.leaves(X.tocsc()) == model.leaves(dense)).all()


def test_a_row_has_the_same_bytes_on_any_tier_and_threads_and_in_any_batch(tier, monkeypatch):
    X, signal = mixed(331)
    model = ogive.Booster("softmax", n_trees=8, max_depth=9, min_child_weight=0, n_threads=1)
    model.fit(X, labels_for("softmax", signal))
    simd.use_tier("portable")
    expected = model.contributions(X)
    simd.use_tier(tier)
    for model.n_threads in 1, 2, 7:
        assert model.contributions(X).tobytes() == expected.tobytes()
    monkeypatch.setattr(contributions, "_TASK_STEPS", 10_000)
    sizes = [0, 1, 3, 4, 5, 9, 63, 64, 65, 331]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(model.contributions, [X[331 - size :] for size in sizes])
    for size, part in zip(sizes, found, strict=True):
        assert part.shape == (size, 3, 5)
        assert part.tobytes() == expected[331 - size :].tobytes()


def test_first_rounds_and_trees_without_splits():
    X, signal = mixed(300)
    model = ogive.Booster(n_trees=4).fit(X, signal)
    for count in 0, 2:
        found = model.contributions(X, n_rounds=count)
        np.testing.assert_allclose(found.sum(axis=1), model.predict(X, n_rounds=count), atol=1e-12)
        assert np.array_equal(model.leaves(X, n_rounds=count), model.leaves(X)[:, :count])
    flat = ogive.Booster(n_trees=2).fit(X, np.full(300, 7))
    assert flat.contributions(X[:1]).tolist() == [[0, 0, 0, 0, 7]]
    assert flat.leaves(X[:1]).tolist() == [[0, 0]]
    assert flat.to_table()["value"].tolist() == [7, 0]


@pytest.mark.parametrize("method", ["contributions", "leaves"])
def test_columns_are_matched_by_name_and_mistakes_refused(method):
    X, signal = mixed(300)
    explain = getattr(ogive.Booster(n_trees=2).fit(X, signal), method)
    assert np.array_equal(explain(X.iloc[:, ::-1].assign(extra="x")), explain(X))
    with pytest.raises(ValueError, match="'city'"):
        explain(X.drop(columns="city"))
    with pytest.raises(ValueError, match="n_rounds"):
        explain(X, n_rounds=3)
    with pytest.raises(ValueError, match="not trained"):
        getattr(ogive.Booster(), method)(X)


@pytest.mark.parametrize("release", ["format-1", "format-2", "release-1.0", "release-2.0"])
def test_models_of_earlier_releases(release):
    random, n_models = np.random.default_rng(0), 0
    for path in sorted((DATA / release).rglob("*.ogive")):
        if path.parent.name == "commands" and path.stem not in ("trained", "updated"):
            continue  # sketches, and records of mirrors
        model = ogive.load(path)
        if not (isinstance(model, ogive.Booster) and model.n_rounds):
            continue
        schema, bins = model._model.schema, model.bins
        X = pd.DataFrame()
        for column, (edges, values) in enumerate(zip(bins.edges, bins.categories, strict=True)):
            X[column] = random.choice(values or np.append(edges[np.isfinite(edges)], 0), 20)
            if schema.kinds and (kind := schema.kinds[column]).is_time:
                X[column] = X[column].astype(np.int64).astype(kind.time_dtype)
                X[column] = X[column].dt.tz_localize("UTC") if kind == "zoned" else X[column]
        X.columns = model.columns or X.columns
        found, nodes = model.contributions(X), pd.DataFrame(model.to_table())
        np.testing.assert_allclose(found.sum(axis=-1), model.predict(X, raw=True), atol=1e-9)
        leaves = nodes[nodes["left"] < 0]
        shares = leaves["cover"] / leaves.groupby("tree")["cover"].transform("sum")
        means = (shares * leaves["value"]).groupby(leaves["output"]).sum()
        np.testing.assert_allclose(found[0, ..., -1].ravel(), means, rtol=1e-6, atol=1e-9)
        n_models += 1
    assert n_models >= 3


def test_ctrl_c_is_heeded_between_waves_and_memory_is_bounded(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    model = ogive.Booster(n_trees=5, n_threads=2).fit(X[:500], X[:500, 0])
    tracemalloc.start()
    size = model.contributions(X).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * size
    explain, waves = contributions.explain, []

    def interrupted(tasks):
        waves.append(explain(tasks))
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(contributions, "explain", interrupted)
    monkeypatch.setattr(contributions, "_TASK_STEPS", 10_000)
    with pytest.raises(KeyboardInterrupt):
        model.contributions(X)
    assert len(waves) == 1


@pytest.mark.parametrize("objective", ["squared_error", "softmax"])
def test_leaves_are_where_the_table_leads_and_sum_to_the_scores(objective):
    X, signal = mixed(2500)
    model = ogive.Booster(objective, n_trees=3, categorical=["shop"])
    model.fit(X, labels_for(objective, signal))
    leaves, trees = model.leaves(X), trees_of(model)
    assert (leaves.dtype, leaves.shape) == (np.int32, (2500, len(trees)))
    scores = np.zeros((60, len(trees) // 3))
    for (i, row), tree in itertools.product(enumerate(X[:60].to_dict("records")), trees):
        node, depth = tree[0], 0
        while node.left > 0:
            node, depth = tree[child_for(node, row[node.column])], depth + 1
        assert (leaves[i, node.tree], node.depth) == (node.node, depth)
        assert node.tree == node.round * scores.shape[1] + node.output
        scores[i, node.output] += node.value
    np.testing.assert_allclose(scores.squeeze(), model.predict(X[:60], raw=True), atol=1e-12)


@pytest.mark.parametrize("has_names", [False, True])
def test_every_frame_library_takes_the_table(has_names):
    X, signal = mixed(1000)
    X = X if has_names else X.to_numpy().tolist()
    model = ogive.Booster(n_trees=5, categorical=[3]).fit(X, signal)
    before, nodes = model.to_bytes(), model.to_table()
    assert pl.DataFrame(nodes).shape == pa.table(nodes).shape == pd.DataFrame(nodes).shape
    gains = pd.DataFrame(nodes).groupby("column")["gain"].sum()
    assert (gains / gains.sum()).to_dict() == pytest.approx(model.importances)
    for column in nodes.values():
        column[0] = 0
    assert model.to_bytes() == before
