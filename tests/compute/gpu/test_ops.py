"""Every per-batch op gives the CPU's answer, wherever each of its arrays is."""

import numpy as np
import pytest
from compute.gpu.cases import assert_same_refusal, awkward, make_table
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive import ops
from ogive.ops._event_messages import messages


@pytest.fixture(params=["all", "even", "odd", "second device"])
def both(request, cupy):
    """Return a call's results with arrays on the device, and with all on the host."""
    mode = request.param
    device = request.getfixturevalue("second_device") if " " in mode else cupy.cuda.Device()

    def run(call, *arrays):
        skipped = {"even": 1, "odd": 0}.get(mode) if len(arrays) > 1 else None
        with device:
            moved = [x if i % 2 == skipped else cupy.asarray(x) for i, x in enumerate(arrays)]
        return call(*moved), call(*arrays)

    return run


def make_batch(n_rows, dtype):
    random = np.random.default_rng(0)
    table = make_table(n_rows, 3, dtype)
    table[: n_rows // 10] = np.float32(1e-42)
    indices = np.stack([np.arange(n_rows) // 2, np.arange(n_rows) % 2], axis=1)
    weights = random.integers(0, 4, n_rows).astype(np.float32)
    return table[:, 0], table[:, 1:2], indices, table[:, 2], np.array([n_rows, 2]), weights


@pytest.mark.parametrize(("n_rows", "dtype"), [(0, "f4"), (500, "f4"), (500, "f8")])
def test_summaries_buckets_and_accumulators(both, n_rows, dtype):
    def call(first, second, indices, values, shape, weights):
        batch = [first, second], [indices], [values], [shape], weights
        accumulator = ogive.QuantileAccumulator(0, 0.01, 8)
        accumulator.add_summary(0, first, weights)
        accumulator.add_summary(0, (indices, values, shape), weights)
        accumulator.add_summary(0, second)
        dense, sparse = ops.quantile_buckets(*batch, [(0.01, 5), (0.02, 9)], [(0.01, 4)])
        buckets = [each.tolist() for each in dense + sparse]
        return ops.make_quantile_summaries(*batch, 0.01), buckets, accumulator.serialize()[1]

    result, expected = both(call, *make_batch(n_rows, dtype))
    assert result == expected


@pytest.mark.parametrize(("n_rows", "n_buckets"), [(0, 3), (900, 1), (900, 256), (900, 300)])
def test_quantiles(cupy, both, n_rows, n_buckets):
    def call(dense, values, indices, buckets):
        result = ops.quantiles([dense], [values], [buckets], [buckets], [indices])
        return result.dense_quantiles + result.sparse_quantiles

    dense, _, indices, values, *_ = make_batch(n_rows, np.float64)
    buckets = np.sort(np.append(np.linspace(-2, 2, n_buckets - 1).round(1), 1e-42))
    results, expected = both(call, dense, values, indices, buckets)
    assert isinstance(results[1], cupy.ndarray)
    for result, pairs in zip(results, expected, strict=True):
        assert_array_equal(cupy.asnumpy(result), pairs, strict=True)


@pytest.mark.parametrize(
    "values",
    [
        awkward(np.float32).reshape(3, 2, 3).T,
        awkward(np.float64),
        np.array([2**60 - 1, 2**60, 2**60 + 1, -5]),
        np.array(1.0),
        np.empty((0, 2), np.int32),
    ],
)
def test_bucketize(both, values):
    boundaries = [-np.inf, -1, 0, 0, 1e-45, 1, 2.0**60, np.inf]
    result, expected = both(lambda x: ops.bucketize_with_input_boundaries(x, boundaries), values)
    assert_array_equal(result.get(), expected, strict=True)


@pytest.mark.parametrize(("n_rows", "n_buckets"), [(0, 4), (999, 7), (999, 300), (999, 70_000)])
@pytest.mark.parametrize("hostile", [False, True])
def test_stats_summary(both, n_rows, n_buckets, hostile):
    random = np.random.default_rng(1)
    nodes = random.integers(-1, 3, n_rows, np.int32)
    gradients, hessians = random.integers(-9, 9, (2, n_rows, 1)).astype(np.float32)
    features = random.integers(0, n_buckets, (2, n_rows))
    if hostile:
        gradients[::100], hessians[::77], features[0, nodes < 0] = np.nan, np.inf, -5

    def call(nodes, gradients, hessians, *features):
        return ops.boosted_trees_make_stats_summary(
            nodes, gradients, hessians, features, 3, n_buckets
        )

    assert_array_equal(*both(call, nodes, gradients, hessians, *features), strict=True)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("i8", 2**55 + 1), ("i4", 1), ("f4", 2.0**-145), ("f8", 0.5), ("f2", 1)]
)
@pytest.mark.parametrize(("binary", "maxlength"), [(False, -1), (True, 9), (False, 0)])
def test_ragged_count(both, dtype, scale, binary, maxlength):
    random = np.random.default_rng(2)
    splits = np.array([0, 0, 100, 100, 101, 400, 400], np.int32)
    values = random.choice([*range(20), 2**62], 400)
    weights = (random.integers(-3, 4, 400) * scale).astype(dtype)

    def call(splits, values, weights):
        count = ops.ragged_count_sparse_output
        unweighted = count(splits, values, None, binary, -1, maxlength)
        return *count(splits, values, weights, binary, -1, maxlength), *unweighted

    results, expected = both(call, splits, values, weights)
    for place, (result, array) in enumerate(zip(results, expected, strict=True)):
        assert_array_equal(result if place % 3 == 2 else result.get(), array, strict=True)


def long_arrays():
    normal = np.random.default_rng(3).normal(size=50_001)
    yield from (make_table(n_rows, 3).T for n_rows in (0, 1, 700))
    yield from (normal, normal + 1e9, np.append(1e7, normal), normal.astype("f2"), normal > 0)
    yield from ((normal * 1e-42).astype("f4"), (normal * 1e18).astype("i8"), np.full(99, 0.1))
    yield from (awkward(np.float64), np.full(70, 1.7e308), np.full(5, np.nan), np.array(2.5))


@pytest.mark.parametrize("values", list(long_arrays()))
def test_numeric_summary(both, values):
    def call(x):
        return ops.debug_numeric_summary(x, lower_bound=-1, upper_bound=2)

    result, expected = both(call, values)
    assert_array_equal(np.delete(result, [10, 11]), np.delete(expected, [10, 11]))
    size = np.abs(expected[8:10]).max()
    assert_allclose(result[10], expected[10], atol=1e-14 * size if np.isfinite(size) else 0)
    assert_allclose(result[11], expected[11], rtol=1e-11)


@pytest.mark.parametrize("values", list(long_arrays()))
def test_histogram_summary(both, values):
    values = values[np.abs(values.astype(float)) < 1e300]
    result, expected = (
        messages().Summary.FromString(data).value[0].histo
        for data in both(lambda x: ops.histogram_summary("tag", x), values)
    )
    for name in ("min", "max", "num", "bucket_limit", "bucket"):
        assert getattr(result, name) == getattr(expected, name)
    assert abs(result.sum - expected.sum) <= 1e-12 * np.abs(values.astype(float)).sum()
    assert_allclose(result.sum_squares, expected.sum_squares, rtol=1e-11)


def count(splits, values, weights=None):
    return ops.ragged_count_sparse_output(splits, values, weights, False)


def stats(nodes, feature):
    return ops.boosted_trees_make_stats_summary(nodes, [1, 1], [1, 1], [feature], 2, 3)


def summarize(indices, weights):
    return ops.make_quantile_summaries([], [indices], [[1.0]], [[2, 1]], weights, 0.1)


@pytest.mark.parametrize(
    ("call", "arrays"),
    [
        (count, ([1, 2], [0, 0])),
        (count, ([0, 2, 1, 2], [0, 0])),
        (count, ([0, 2], [0, -4])),
        (count, ([0, 1], np.uint64([2**63]))),
        (count, ([0, 2], [1, 1], [2**62, 2**62])),
        (count, ([0, 2], [1, 1], [-(2**63), -1])),
        (count, ([0, 2], [1, 1], np.int8([100, 100]))),
        (stats, ([0, 2], [0, 0])),
        (stats, ([0, 1], [0, 256])),
        (stats, ([0, 1], [0.5, 0])),
        (summarize, ([[2, 0]], [1, 1])),
        (summarize, ([[1, 0]], [1, -1])),
        (lambda x: ops.histogram_summary("tag", x), ([1, np.nan],)),
        (lambda x: ops.histogram_summary("tag", x), ([1, -np.inf],)),
    ],
)
def test_refusals_match(cupy, call, arrays):
    assert_same_refusal(cupy, call, *map(np.array, arrays))


def test_two_devices_in_one_op_are_refused(cupy, second_device):
    with second_device:
        values = cupy.zeros(2, int)
    with pytest.raises(ogive.InvalidArgumentError, match="different GPUs: 0, 1"):
        count(cupy.asarray(np.array([0, 2])), values)


def test_rows_stay_on_the_device(cupy, downloaded):
    values = cupy.asarray(np.arange(200_000) % 5)
    count([0, len(values)], values, values)
    ops.quantiles([values], [], [[1, 2]], [], [])
    ops.bucketize_with_input_boundaries(values, [1, 2])
    ops.boosted_trees_make_stats_summary(values, values, values, [values], 5, 5)
    ops.debug_numeric_summary(values)
    ops.histogram_summary("tag", values)
    assert sum(downloaded) < len(values) / 5
