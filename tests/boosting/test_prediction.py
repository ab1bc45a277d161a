"""Both ways through the trees, on random ones, against a walk in plain NumPy."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ogive
from ogive._boosting.model.forest import Forest, Tree, codes_in, set_of
from ogive._input import as_table

# Column 0 gets more thresholds than a byte can count, and column 3 holds categories.
EXTREMES = [-np.inf, -1e300, -0.0, 0.0, 5e-324, 1e300, np.inf]
NUMBERS = [np.random.default_rng(0).normal(size=900), np.arange(254.0), np.array(EXTREMES)]


def random_tree(random, n_splits, n_categories):
    tree, leaves = Tree.zeros(2 * n_splits + 1), [0]
    tree.value[:] = random.normal(size=len(tree.value))
    for child in range(1, 2 * n_splits, 2):
        node = leaves.pop(random.integers(min(len(leaves), 6)))
        leaves += [child, child + 1]
        tree.left[node], tree.missing_left[node] = child, random.random() < 0.5
        tree.column[node] = column = random.integers(3 + bool(n_categories))
        if column == 3:
            tree.members[node] = set_of(random.random(n_categories) < 0.5)
        tree.value[node] = random.choice(NUMBERS[column]) if column < 3 else np.inf
    return tree


def walk(tree, X):
    nodes = np.zeros(len(X), int)
    for node in np.flatnonzero(tree.left):
        values = X[:, tree.column[node]].astype(np.float64)
        goes_right = values > tree.value[node]
        if tree.members[node]:
            goes_right = np.isin(values, codes_in(tree.members[node]))
        goes_right |= np.isnan(values) & ~tree.missing_left[node]
        nodes = np.where(nodes == node, tree.left[node] + goes_right, nodes)
    return nodes


@functools.cache
def make_case(dtype, most_splits, n_categories, n_outputs):
    random = np.random.default_rng(n_categories)
    sizes = [0, most_splits, *random.integers(1, most_splits, 28)]
    trees = [random_tree(random, size, n_categories) for size in sizes]
    X = np.stack([random.choice(each, 2100) for each in [*NUMBERS, n_categories + 1]], axis=1)
    X[:, :3] = np.nextafter(X[:, :3], X[:, :3] + random.integers(-1, 2, (len(X), 3)))
    X[random.random(X.shape) < 0.1] = np.nan
    with np.errstate(over="ignore"):
        X = X.astype(dtype)
    leaves, expected = np.array([walk(tree, X) for tree in trees]), np.ones((n_outputs, len(X)))
    for index, tree in enumerate(trees):
        expected[index % n_outputs] += tree.value[leaves[index]]
    return trees, X, leaves, expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("most_splits", "n_categories", "n_outputs"),
    [(127, 0, 1), (60, 5, 3), (60, 253, 1), (60, 255, 1), (60, 700, 1), (128, 0, 2)],
)
def test_rows_reach_their_leaves(tier, dtype, most_splits, n_categories, n_outputs):
    trees, X, leaves, expected = make_case(dtype, most_splits, n_categories, n_outputs)
    forest = Forest(trees, 4)
    fits_bytes = most_splits < 128 and n_categories <= (0 if tier == "portable" else 253)
    assert (forest._coder_for(as_table(X)) is not None) == fits_bytes
    for n_rows, n_threads in (2100, 3), (257, 1), (256, 1), (128, 1), (127, 1), (1, 1):
        table, scores = as_table(X[:n_rows]), np.ones((n_outputs, n_rows))
        forest.add_scores(table, scores, n_threads)
        assert_array_equal(scores, expected[:, :n_rows])
        assert_array_equal(forest.find_leaves(table, n_threads), leaves[:, :n_rows])


def test_new_leaf_values_leave_the_first_forest_alone():
    random = np.random.default_rng(0)
    trees, table = (
        [random_tree(random, 20, 0) for _ in range(9)],
        as_table(random.random((3000, 4))),
    )
    forest, scores = Forest(trees, 4), np.zeros((2, 1, 3000))
    forest.with_leaf_values(2 * Tree.join(trees).value).add_scores(table, scores[0], 1)
    forest.add_scores(table, scores[1], 1)
    assert scores.all()
    assert_array_equal(scores[0], 2 * scores[1])


def test_a_large_frame_is_predicted_as_its_rows_are():
    pd, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=3000), "n": random.integers(0, 999, 3000)})
    frame["kind"] = random.choice([*"abcdefghij", None], 3000)
    y = frame.x * frame.kind.isin([*"adgh"]) + np.sin(frame.n)
    model = ogive.Booster(n_trees=30, max_bins=1000).fit(frame, y)
    frame.loc[::7, "kind"], frame.loc[::5, "x"] = "unseen", np.nan
    assert model.predict(frame).tolist() == [*map(model.predict_one, frame.to_dict("records"))]
