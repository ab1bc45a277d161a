import numpy as np
import pytest

from ogive import InvalidArgumentError, ops

stats = ops.boosted_trees_make_stats_summary


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_buckets", "dtype"),
    [
        (0, 2, 3, "i4"),
        (1, 1, 1, "i4"),
        (999, 7, 256, "u1"),
        (999, 5, 257, "i8"),
        (999, 2, 65_536, "u4"),
        (999, 2, 140_000, ">i4"),
        (150_000, 9, 20, "i4"),
    ],
)
def test_agrees_with_bincount(n_rows, n_features, n_buckets, dtype):
    random = np.random.default_rng(n_rows)
    nodes = random.integers(-1, 3, n_rows)
    weights = random.integers(-99, 99, (2, n_rows, 1)).astype(np.float32) / 8
    features = random.integers(0, n_buckets, (n_rows, n_features)).astype(dtype).T
    features[:, -1:] = n_buckets - 1
    expected = np.zeros((n_features, 4, n_buckets, 2), np.float32)
    for sums, feature in zip(expected, features, strict=True):
        np.add.at(sums, (nodes, feature), weights[..., 0].T)
    result = stats(nodes, *weights, list(features), 3, n_buckets)
    np.testing.assert_array_equal(result, expected[:, :3], strict=True)


def test_sums_are_float64():
    gradients = np.float32([2**24] + [1] * 1000)
    zeros = np.zeros(1001, np.int32)
    assert stats(zeros, gradients, gradients, [zeros], 1, 1).ravel().tolist() == [2**24 + 1000] * 2


def test_a_skipped_row_may_hold_anything():
    result = stats([0, -1, -1], [1, np.nan, 5], [2, np.inf, 5], [[1, -1, 99]], 1, 2)
    assert result.tolist() == [[[[0, 0], [1, 2]]]]


def test_a_gradient_that_is_not_finite_spoils_only_its_bucket():
    result = stats([0, 0], [np.nan, 1], [np.inf, 2], [[0, 1]], 1, 2)
    np.testing.assert_array_equal(result, [[[[np.nan, np.inf], [1, 2]]]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"node_ids": [0, 2]}, "node_ids"),
        ({"node_ids": [0, -2]}, "node_ids"),
        ({"node_ids": [0, 2**32]}, "node_ids"),
        ({"node_ids": [0, 0.5]}, "node_ids"),
        ({"gradients": [1]}, "gradients"),
        ({"hessians": [[1, 2], [3, 4]]}, "hessians"),
        ({"bucketized_features_list": []}, "bucketized_features_list"),
        ({"bucketized_features_list": [[0, 0], [0]]}, r"list\[1\]"),
        ({"bucketized_features_list": [[0, 0], [0, 3]]}, r"list\[1\]"),
        ({"bucketized_features_list": [np.int32([0, -1])]}, r"list\[0\]"),
        ({"bucketized_features_list": [np.int32([0, 256])]}, r"list\[0\]"),
        ({"bucketized_features_list": [[0, 2**32]]}, r"list\[0\]"),
        ({"bucketized_features_list": [[0, 70_000]], "num_buckets": 70_000}, r"list\[0\]"),
        ({"max_splits": 0}, "max_splits"),
        ({"num_buckets": 0}, "num_buckets"),
        ({"max_splits": 2**30, "num_buckets": 2**30}, "memory"),
    ],
)
def test_bad_input(change, cause):
    arguments = {
        "node_ids": [0, 1],
        "gradients": [1, 2],
        "hessians": [1, 2],
        "bucketized_features_list": [[0, 2]],
        "max_splits": 2,
        "num_buckets": 3,
    }
    with pytest.raises(InvalidArgumentError, match=cause):
        stats(**arguments | change)


@pytest.mark.parametrize("n_features", [9, 14, 15])
@pytest.mark.parametrize(("n_nodes", "n_buckets"), [(1, 3), (7, 300), (256, 2)])
@pytest.mark.parametrize("n_rows", [1, 2**15, 70_001])
def test_many_float32_features_are_summed_in_row_order(n_features, n_nodes, n_buckets, n_rows):
    random = np.random.default_rng(n_rows)
    nodes = random.integers(-1, n_nodes, n_rows)
    pair = random.normal(size=(n_rows, 2)).astype(np.float32)
    features = random.integers(n_buckets, size=(n_features, n_rows))
    stats = ops.boosted_trees_make_stats_summary(nodes, *pair.T, features, n_nodes, n_buckets)
    for feature, sums in zip(features, stats, strict=True):
        cells = (nodes + 1) * n_buckets + feature
        for side in range(2):
            expected = np.bincount(cells, pair[:, side], (n_nodes + 1) * n_buckets)[n_buckets:]
            np.testing.assert_array_equal(sums[..., side].ravel(), expected.astype(np.float32))
