import numpy as np
import pytest
from compute.gpu.cases import LAYOUTS, assert_same_refusal
from numpy.testing import assert_allclose, assert_array_equal

import ogive


def make_histogram(n_columns, max_bins=255, n_nodes=1):
    return ogive.Histogram(ogive.Bins([[]] * n_columns, max_bins=max_bins), n_nodes)


def assert_same(histogram, expected):
    assert_array_equal(histogram.count, expected.count, strict=True)
    assert_allclose(histogram.gradient, expected.gradient, rtol=1e-12, atol=1e-12)
    assert_allclose(histogram.hessian, expected.hessian, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("max_bins", "n_nodes"), [(3, 1), (255, 1), (255, 5), (255, 64), (300, 2), (20_000, 2)]
)
def test_sums_within_and_beyond_shared_memory(cupy, dtype, max_bins, n_nodes):
    random = np.random.default_rng(0)
    codes = random.integers(0, max_bins + 1, (3001, 11)).astype(np.min_scalar_type(max_bins))
    nodes = random.integers(-1, n_nodes, len(codes))
    gradients, hessians = random.normal(size=(2, len(codes))).astype(dtype)
    gradients[nodes < 0] = np.nan
    arrays = codes, gradients, hessians**2, nodes
    histogram = make_histogram(11, max_bins, n_nodes).update(*map(cupy.asarray, arrays))
    assert_same(histogram, make_histogram(11, max_bins, n_nodes).update(*arrays))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(0, 2), (2, 1), (65, 3), (20_001, 9)])
def test_shapes_strides_and_host_vectors(cupy, layout, shape):
    random = np.random.default_rng(1)
    codes = random.integers(0, 8, shape).astype(np.uint8)
    view, on_device = LAYOUTS[layout](codes, np), LAYOUTS[layout](cupy.asarray(codes), cupy)
    gradients = random.normal(size=len(view)).astype(np.float32)
    hessians, nodes = random.random(len(view)), random.integers(0, 2, len(view)).astype(">i2")
    histogram = make_histogram(view.shape[1], 7, 2)
    histogram.update(on_device, cupy.asarray(gradients)[::-1], hessians, nodes)
    expected = make_histogram(view.shape[1], 7, 2).update(view, gradients[::-1], hessians, nodes)
    assert_same(histogram, expected)


def test_small_sums_survive_beside_large_ones(cupy):
    codes, hessians = np.arange(3000) % 3, np.tile(np.float32([1e-44, 1e-16, 1e4]), 1000)
    histogram = make_histogram(1, 2).update(*map(cupy.asarray, (codes, codes, hessians)))
    assert_allclose(histogram.hessian[0, 0], 1000 * hessians[:3].astype(float), rtol=1e-12)


@pytest.mark.parametrize(
    ("place", "bad"),
    [
        (0, [[0, 1], [4, 0]]),
        (0, [[0, -1], [0, 0]]),
        (0, [[0.0, 1], [0, 0]]),
        (0, [[0], [0]]),
        (1, [1, np.nan]),
        (2, [np.inf, 1]),
        (2, [1]),
        (3, [0, 2]),
        (3, [-2, 0]),
        (3, np.uint64([0, 2**64 - 1])),
    ],
)
def test_bad_rows_change_nothing(cupy, place, bad):
    arrays = [np.ones((2, 2), np.uint8), np.ones(2), np.ones(2), np.zeros(2, int)]
    histogram = make_histogram(2, 3, 2).update(*arrays)
    before = histogram.to_bytes()
    arrays[place] = np.array(bad)
    assert_same_refusal(cupy, histogram.update, *arrays)
    assert histogram.to_bytes() == before


def test_only_the_sums_go_to_the_host(cupy, downloaded):
    codes, ones = cupy.zeros((5000, 2), np.uint8), cupy.asarray(np.ones(5000))
    histogram = make_histogram(2).update(codes, ones, ones)
    assert downloaded == [8, 8, *[histogram.count.nbytes] * 3]  # first, the bits that terms span
