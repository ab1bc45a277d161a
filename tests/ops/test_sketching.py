import numpy as np
import pytest
from quantile_wire import assert_within, entries_of, summarize
from truth import exact_shares

from ogive import InvalidArgumentError, ops

BATCH = {
    "dense_float_features": [[1, 2, 3]],
    "sparse_float_feature_indices": [[[0, 0], [2, 1]]],
    "sparse_float_feature_values": [[5, 6]],
    "sparse_float_feature_shapes": [[3, 2]],
    "example_weights": [[1], [2], [4]],
}


def test_three_rows_keep_the_middle_value():
    [dense], [sparse] = ops.make_quantile_summaries(**BATCH, epsilon=0.5)
    assert entries_of(dense).tolist() == [[1, 1, 0, 1], [2, 2, 1, 3], [3, 4, 3, 7]]
    assert entries_of(sparse).tolist() == [[5, 1, 0, 1], [6, 4, 1, 5]]


def test_values_are_rounded_to_float32_before_they_are_counted():
    assert entries_of(summarize([1, 1 + 1e-12])).tolist() == [[1, 2, 0, 2]]


def test_a_sparse_feature_may_store_nothing():
    assert ops.make_quantile_summaries([], [[]], [[]], [[2, 1]], [1, 1], 0.1) == ([], [b""])


def test_large_batches_are_within_epsilon(tier):
    random = np.random.default_rng(0)
    table = random.lognormal(size=(150_000, 3)).astype(np.float32)
    table[:, 1].sort()
    weights = random.exponential(size=len(table)).astype(np.float32)
    rows = random.integers(len(table), size=len(table))
    indices = np.column_stack([rows, np.arange(len(rows))])
    batch = list(table.T[:2]), [indices], [table[:, 2]], [[len(table)] * 2], weights
    row_weights = weights, weights, weights[rows]

    dense, sparse = ops.make_quantile_summaries(*batch, 0.002)
    for summary, values, counted in zip(dense + sparse, table.T, row_weights, strict=True):
        assert_within(summary, values, counted, 0.002)

    configs = [(0.002, 20), (0.01, 5), (0.002, 100)]
    dense, sparse = ops.quantile_buckets(*batch, configs[:2], configs[2:])
    for column, buckets in enumerate(dense + sparse):
        (epsilon, count), values = configs[column], table[:, column]
        below, through = exact_shares(values, row_weights[column], buckets)
        assert (buckets[0], buckets[-1]) == (values.min(), values.max())
        assert (below[1:] - through[:-1]).max() <= 1 / count + epsilon
        assert count <= len(buckets) <= 2 * count + 2


@pytest.mark.parametrize(("count", "expected"), [(1, [0, 4, 7]), (2, [0, 1, 7]), (2**62, range(8))])
def test_the_boundary_rule_at_the_ends_of_its_range(count, expected):
    """The first two results are TensorFlow 1.15.5's."""
    weights = [1, 100, 1, 1, 1, 1, 1, 1]
    [buckets], _ = ops.quantile_buckets([np.arange(8)], [], [], [], weights, [(1e-4, count)], [])
    assert buckets.tolist() == list(expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dense_float_features": [[1, 2]]}, "differ in their rows"),
        ({"dense_float_features": [np.ones((3, 2))]}, "dense feature 0"),
        ({"dense_float_features": None}, "must be a list"),
        ({"sparse_float_feature_values": []}, "one length"),
        ({"sparse_float_feature_values": [[5]]}, "indices of sparse feature 0"),
        ({"sparse_float_feature_indices": [[[0, 0], [3, 0]]]}, "row 3"),
        ({"sparse_float_feature_indices": [[[-1, 0], [2, 0]]]}, "row -1"),
        ({"sparse_float_feature_indices": [[[0, 0], [2, 2]]]}, "dimension 2"),
        ({"sparse_float_feature_indices": [[[0.5, 0], [2, 0]]]}, "integers"),
        ({"sparse_float_feature_shapes": [[3]]}, "two sizes"),
        ({"example_weights": [1, 1]}, "3 rows"),
        ({"example_weights": [1, -1, 1]}, "row 1"),
        ({"example_weights": [3e38] * 3}, "overflows"),
        ({name: [] for name in BATCH}, "at least one"),
        ({"dense_config": []}, "0 configs for 1"),
        ({"dense_config": [b"\x09"]}, "QuantileConfig"),
        ({"dense_config": [(0.1,)]}, "eps, num_quantiles"),
        ({"sparse_config": [(-0.1, 4)]}, "epsilon"),
        ({"sparse_config": [(0.1, 4.5)]}, "num_quantiles"),
    ],
)
def test_a_bad_batch_is_refused(change, cause):
    arguments = {**BATCH, "dense_config": [(0.1, 4)], "sparse_config": [(0.1, 4)], **change}
    with pytest.raises(InvalidArgumentError, match=cause):
        ops.quantile_buckets(**arguments)
