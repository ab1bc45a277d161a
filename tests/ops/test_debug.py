import statistics

import numpy as np
import pytest

from ogive import InvalidArgumentError, ops

summarize = ops.debug_numeric_summary


def naive(values, lower, upper):
    values = values.astype(np.float64)
    finite, present = values[np.isfinite(values)], values[~np.isnan(values)]
    kinds = np.select(
        [present <= lower, present >= upper, present < 0, present > 0], [0, 4, 1, 3], 2
    )
    counts = [values.size, values.size - present.size, *np.bincount(kinds, minlength=5)]
    if not finite.size:
        return [*counts, np.inf, -np.inf, np.nan, np.nan]
    return [*counts, finite.min(), finite.max(), finite.mean(), finite.var()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "bounds", [(-np.inf, np.inf), (-1, 1), (0, 0), (0.5, 2), (-2, -0.5), (1, -1), (-np.inf, 0)]
)
def test_agrees_with_numpy(dtype, bounds):
    random = np.random.default_rng(0)
    special = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, 2, 1e-45, -1e-45, 5e-324, -5e-324]
    for size in [*range(19), 2047, 2048, 2049, 9000]:
        values = random.normal(0.3, 1, size).astype(dtype)
        values[random.integers(0, size or 1, size % 50)] = random.choice(special, size % 50)
        result = summarize(values, lower_bound=bounds[0], upper_bound=bounds[1])
        np.testing.assert_allclose(result[1:12], naive(values, *bounds), rtol=1e-12)


def test_a_long_array_with_a_run_of_nan():
    values = np.random.default_rng(0).normal(5, 2, 1_300_001).astype(np.float32)
    values[:9000], values[-1] = np.nan, np.inf
    np.testing.assert_allclose(summarize(values)[1:12], naive(values, -np.inf, np.inf), rtol=1e-12)


@pytest.mark.parametrize("offset", [1e9, 1e15])
def test_variance_survives_a_large_offset(offset):
    values = offset + np.random.default_rng(0).uniform(-1, 1, 20_000)
    assert summarize(values)[11] == pytest.approx(statistics.pvariance(values), rel=1e-12)


def test_equal_values_have_no_variance():
    assert summarize(np.full(5000, 0.1))[11] == 0
    assert summarize(np.full(5000, 1e308))[10:12] == pytest.approx([1e308, 0])


def test_a_sum_that_overflows_still_gives_the_mean():
    assert summarize([1e308, -1e308] * 64)[10:12].tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("dtype", "code"),
    [
        *[("f4", 1), (">f8", 2), ("i4", 3), ("u1", 4), ("i2", 5), ("i1", 6), ("i8", 9)],
        *[("?", 10), ("u2", 17), ("f2", 19), ("u4", 22), ("u8", 23)],
    ],
)
def test_dtypes_and_shape(dtype, code):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype).T[::-1]
    expected = [1, *naive(values, -np.inf, np.inf), code, 3, 4, 3, 2]
    np.testing.assert_allclose(summarize(values), expected, rtol=1e-12)


def test_uninitialized():
    expected = [0] * 8 + [np.inf, -np.inf, np.nan, np.nan, 1, 0]
    np.testing.assert_array_equal(summarize(None), np.array(expected), strict=True)


def test_bounds_are_float32_as_in_tensorflow():
    assert summarize(np.float32(0.1), lower_bound=0.1)[3] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"input": ["a"]}, "input"),
        ({"input": [1j]}, "input"),
        ({"input": [[1], [1, 2]]}, "input"),
        ({"lower_bound": "low"}, "lower_bound"),
        ({"upper_bound": [1, 2]}, "upper_bound"),
        ({"tensor_name": "a:b"}, "tensor_name"),
        ({"tensor_name": "a:1:2"}, "tensor_name"),
        ({"device_name": 3}, "device_name"),
        ({"debug_urls": ["dumps"]}, "file://"),
        ({"debug_urls": ["file://"]}, "file://"),
        ({"debug_urls": ["grpc://127.0.0.1"]}, "host:port"),
        ({"debug_urls": ["grpc://127.0.0.1:65536"]}, "host:port"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        summarize(**{"input": [1.0], "tensor_name": "t"} | change)
