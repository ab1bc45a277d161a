import numpy as np
import pytest

from ogive import InvalidArgumentError, ops

TINY = np.finfo(np.float32).smallest_subnormal
LARGEST = np.finfo(np.float32).max
SPECIAL = np.array([-np.inf, -LARGEST, -TINY, -0.0, 0.0, TINY, LARGEST, np.inf], np.float32)


@pytest.mark.parametrize("n_buckets", [1, 2, 256, 257, 3000])
@pytest.mark.parametrize("n_distinct", [20, 50_000])
@pytest.mark.parametrize("n_rows", [0, 33, 120_000])
def test_quantiles_equal_a_plain_search(tier, n_buckets, n_distinct, n_rows):
    random = np.random.default_rng(n_buckets)
    pool = np.append(SPECIAL, random.normal(size=n_distinct).astype(np.float32))
    buckets = np.sort(random.choice(pool, n_buckets))
    values = random.choice(np.append(pool, np.float32("nan")), n_rows)
    indices = random.integers(2**31, size=(n_rows, 2))
    expected = np.minimum(np.searchsorted(buckets, values), n_buckets - 1) * ~np.isnan(values)

    [dense], [sparse] = ops.quantiles([values[:, None]], [values], [buckets], [buckets], [indices])
    for pairs, dimensions in ((dense, np.zeros(n_rows)), (sparse, indices[:, 1])):
        wanted = np.column_stack([expected, dimensions]).astype(np.int32)
        np.testing.assert_array_equal(pairs, wanted, strict=True)
        assert pairs.flags.c_contiguous


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1]], [], [[]], [], []), "empty"),
        (([[1]], [], [[2, 1]], [], []), "sorted"),
        (([[1]], [], [[np.nan]], [], []), "NaN"),
        (([[1]], [], [], [], []), "one length"),
        (([], [[1]], [], [[1]], [[[0, 2**31]]]), "dimension"),
        (([], [[1, 2]], [], [[1]], [[[0, 0]]]), "shape"),
        (([], [], [], [], []), "at least one"),
    ],
)
def test_quantiles_refuses_bad_input(arguments, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        ops.quantiles(*arguments)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
@pytest.mark.parametrize("boundaries", [np.repeat(SPECIAL, 2), SPECIAL[1:-1], SPECIAL[:0]])
def test_a_value_on_a_boundary_goes_right(tier, dtype, boundaries):
    centers = SPECIAL.astype(dtype)
    with np.errstate(over="ignore"):
        rows = [np.nextafter(centers, -np.inf), centers, np.nextafter(centers, np.inf)]
    values = np.array([*rows, np.full(8, np.nan)], dtype).T
    expected = np.searchsorted(boundaries.astype("f8"), values, "right").astype(np.int32)
    codes = ops.bucketize_with_input_boundaries(values, boundaries)
    np.testing.assert_array_equal(codes, expected, strict=True)


@pytest.mark.parametrize("n_distinct", [1, 255, 256])
def test_many_equal_boundaries_are_all_counted(n_distinct):
    boundaries = np.repeat(np.arange(n_distinct), 3)
    values = np.append(np.random.default_rng(0).integers(-2, 600, 150_000) / 2, np.nan)
    expected = np.searchsorted(boundaries, values, "right").astype(np.int32)
    codes = ops.bucketize_with_input_boundaries(values, boundaries)
    np.testing.assert_array_equal(codes, expected, strict=True)


def test_underflow_is_not_reported_to_strict_users():
    with np.errstate(all="raise"):
        assert ops.bucketize_with_input_boundaries([-1, 0], [0]).tolist() == [0, 1]
        assert ops.quantiles([[1e-60]], [], [[0, 1]], [], [])[0][0].tolist() == [[0, 0]]


def test_integers_are_compared_exactly():
    values = np.array([-(2**60) - 1, -(2**60), 0, 1, 2**60 - 1, 2**60, 2**63 - 1])
    codes = ops.bucketize_with_input_boundaries(values, [-(2.0**60), 0.5, 2.0**60, 2.0**63])
    assert codes.tolist() == [0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_the_shape_is_kept(shape):
    assert ops.bucketize_with_input_boundaries(np.ones(shape), [1]).shape == shape


@pytest.mark.parametrize(("values", "boundaries"), [([1], [0, np.nan]), (["a"], [1]), ([1], 1)])
def test_bucketize_refuses_bad_input(values, boundaries):
    with pytest.raises(InvalidArgumentError):
        ops.bucketize_with_input_boundaries(values, boundaries)
