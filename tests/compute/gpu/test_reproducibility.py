"""The same bytes on every run. On the host, each launch shuffles its blocks and threads anew."""

import math

import numpy as np
import pytest
from compute.gpu import host_kernels
from compute.gpu.cases import make_table
from numpy.testing import assert_allclose, assert_array_equal
from truth import assert_certified, assert_tails

import ogive
from ogive import ops
from ogive._kernels.base.search_trees import make_trees

# Shared bytes, multiprocessors, and threads in a block.
CARDS = [(64 * 1024, 3, 32), (64 * 1024, 3, 32), (227 * 1024, 7, 96), (48 * 1024, 1, 40)]


@pytest.fixture
def on_every_card(cupy, monkeypatch):
    """Runs a call on several imagined cards, or as often on the real one. All must agree."""
    from ogive._compute.gpu import launch, moments

    monkeypatch.setattr(moments, "_THREADS", 32)  # as on hardware, no card has fewer

    def forget_the_card():
        launch._limits.cache_clear()
        launch._load.cache_clear()

    def run(call, *arrays):
        found = set()
        for n_bytes, n_processors, n_threads in CARDS:
            card = {"MaxSharedMemoryPerBlockOptin": n_bytes, "MultiProcessorCount": n_processors}
            for name, value in card.items():
                monkeypatch.setitem(host_kernels.ATTRIBUTES, name, value)
            monkeypatch.setattr(host_kernels.RawKernel, "max_threads_per_block", n_threads)
            forget_the_card()
            found.add(call(*map(cupy.asarray, arrays)))
        assert len(found) == 1
        return found.pop()

    yield run
    forget_the_card()


def make_weights(kind, n_rows):
    random = np.random.default_rng(7)
    weights = random.exponential(size=n_rows) * (random.random(n_rows) < 0.9)
    if kind == "every size":
        weights *= 10 ** random.uniform(-300, 290, n_rows)
    if kind == "a few huge":
        weights[5::7000] = 1e40
    if kind == "rising":
        weights *= np.geomspace(1e-30, 1, n_rows)
    return weights


@pytest.mark.parametrize("kind", ["none", "plain", "every size", "a few huge", "rising"])
def test_a_sketch_has_the_same_bytes_and_keeps_its_bound(on_every_card, kind):
    table = make_table(24_000, 4, np.float64 if kind == "plain" else np.float32)
    table[:, 2] = np.sort(table[:, 2])
    table[:, 3] = np.linspace(40, 0, len(table)).round(2) + np.arange(len(table)) % 7
    weights = [] if kind == "none" else [make_weights(kind, len(table))]

    def sketch(*arrays):
        found = ogive.Sketch(0.004)
        for rows in (slice(10_000), slice(10_000, None)):
            found.update(*(each[rows] for each in arrays))
        return found.to_bytes()

    found = ogive.from_bytes(on_every_card(sketch, table, *weights))
    assert_certified(found, table, *weights)
    assert_tails(found, table, *weights)


def test_refused_rows_keep_their_order_and_no_unset_memory(cupy):
    from ogive._compute.gpu.tallies import Rows, keep_refused

    table, weights = np.random.default_rng(12).normal([0, 1], size=(5000, 2)), np.arange(5000.0) % 3
    trees = make_trees([np.zeros(1)] * 2, 8)
    refused = np.zeros(trees.shape, np.uint8)
    refused[:, 1] = 1  # the gap above 0
    rows = Rows.of(cupy.asarray(table), cupy.asarray(weights))
    kept = keep_refused(rows, trees, np.ones(2, np.int64), refused)
    for column, values in enumerate(table.T):
        is_kept = (values > 0) & (weights > 0)
        for found, whole in (kept.values.T, values), (kept.weights, weights):
            padding = 0, kept.shape[0] - is_kept.sum()
            assert_array_equal(found[column].get(), np.pad(whole[is_kept], padding))


def test_a_few_huge_weights_do_not_blur_the_others(cupy):
    values, weights = np.arange(30_000.0), np.full(30_000, 1e-20)
    weights[-1] = 1e20
    sketch = ogive.Sketch(0.01).update(cupy.asarray(values), cupy.asarray(weights))
    assert_allclose(sketch.rank([10_000, 20_000]), [1e-36, 2e-36], rtol=0.04)


def test_the_layout_changes_no_byte(cupy):
    table, weights = cupy.asarray(make_table(20_000, 5)), make_weights("plain", 20_000)
    by_rows, by_columns = (
        ogive.Sketch(0.01).update(each, weights).to_bytes()
        for each in (table, cupy.ascontiguousarray(table.T).T)
    )
    assert by_rows == by_columns


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_nodes", [1, 300])
def test_a_histogram_has_the_correctly_rounded_sums(on_every_card, dtype, n_nodes):
    random = np.random.default_rng(8)
    codes, nodes = random.integers(0, 6, (9000, 3)), random.integers(-1, n_nodes, 9000)
    gradients, hessians = random.normal(size=9000).astype(dtype), random.random(9000).astype(dtype)

    def histogram(*arrays):
        return ogive.Histogram(ogive.Bins([[]] * 3, max_bins=5), n_nodes).update(*arrays).to_bytes()

    found = ogive.from_bytes(on_every_card(histogram, codes, gradients, hessians, nodes))
    for node, column, code in np.ndindex(found.count[:9].shape):
        rows = (nodes == node) & (codes[:, column] == code)
        assert found.gradient[node, column, code] == math.fsum(gradients[rows])
        assert found.hessian[node, column, code] == math.fsum(hessians[rows])


def test_terms_of_every_size_and_sign(cupy):
    random = np.random.default_rng(9)
    codes = random.integers(0, 200, 4000)
    terms = random.normal(size=4000) * 10.0 ** (3.1 * codes - 320 + random.uniform(0, 9, 4000))
    # Huge terms that cancel, beside small ones that a float64 sum would lose.
    codes, terms = np.append(codes, [5, 5]), np.append(terms, [1e300, -1e300])
    histogram = ogive.Histogram(ogive.Bins([[]], max_bins=199))
    histogram.update(*map(cupy.asarray, (codes, terms, np.zeros_like(terms))))
    expected = [math.fsum(terms[codes == code]) for code in range(200)]
    assert_allclose(histogram.gradient[0, 0], expected, rtol=1e-14)
    assert_array_equal(histogram.count[0, 0], np.bincount(codes))


def test_a_sum_that_overflows_is_refused(cupy):
    histogram, huge = ogive.Histogram(ogive.Bins([0.5])), cupy.asarray(np.full(3, 1e308))
    with pytest.raises(ValueError, match="overflow"):
        histogram.update(cupy.zeros(3, np.uint8), huge, huge)
    assert not histogram.count.any()


def test_ragged_sums(on_every_card):
    random = np.random.default_rng(10)
    values, weights = random.integers(0, 9, 5000), random.normal(size=5000)
    values[:4], weights[:4] = [0, 1, 2, 2], [-np.nan, -np.inf, np.inf, -np.inf]

    def count(*arrays):
        return ops.ragged_count_sparse_output(*arrays, False)[1].get().tobytes()

    found = np.frombuffer(on_every_card(count, np.array([0, 5000]), values, weights))
    exact = [math.fsum(weights[values == value]) for value in range(3, 9)]
    assert found.tobytes() == np.array([np.nan, -np.inf, np.nan, *exact]).tobytes()


def test_summaries(on_every_card):
    def summarize(values):
        return ops.histogram_summary("tag", values), ops.debug_numeric_summary(values).tobytes()

    values = np.random.default_rng(11).normal(3, size=70_000)
    numbers = np.frombuffer(on_every_card(summarize, values)[1])
    assert_allclose(numbers[10:12], [values.mean(), values.var()], rtol=1e-13)
