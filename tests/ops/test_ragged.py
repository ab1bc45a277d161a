import numpy as np
import pytest

from ogive import InvalidArgumentError, ops

count = ops.ragged_count_sparse_output


def naive(splits, values, weights, limit):
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    kept = values < limit
    pairs = np.column_stack([rows[kept], values[kept]])
    indices, inverse = np.unique(pairs, axis=0, return_inverse=True)
    sums = np.zeros(len(indices), weights.dtype)
    np.add.at(sums, inverse.ravel(), weights[kept])
    return indices, sums


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("maxlength", [-1, 0, 5, 4096, 4097, 10**6])
def test_agrees_with_a_naive_count(dtype, maxlength):
    random = np.random.default_rng(maxlength + 1)
    splits = np.cumsum([0, *range(70), 0, 127, 128, 129, 3000, 0])
    pool = np.concatenate([random.zipf(1.1, 300) % 2**62, [0, 63, 64, 4095, 4096, 4097]])
    values = random.choice(pool, splits[-1])
    weights = random.normal(0, 3, len(values)).astype(dtype)
    result = count(splits, values, weights, False, maxlength=maxlength)
    indices, sums = naive(splits, values, weights, maxlength if maxlength >= 0 else 2**62)
    np.testing.assert_array_equal(result.output_indices, indices, strict=True)
    np.testing.assert_array_equal(result.output_values, sums, strict=True)
    width = maxlength if maxlength >= 0 else values.max() + 1
    assert result.output_dense_shape.tolist() == [len(splits) - 1, width]


@pytest.mark.parametrize("top", [4097, 4200, 10**6, 2**63 - 1])
def test_large_values_spread_evenly(top):
    random = np.random.default_rng(0)
    splits = np.cumsum([0, *range(100), 1365, 1366, 20_000])
    values, weights = random.integers(4096, top, splits[-1]), random.random(splits[-1], np.float32)
    result = count(splits, values, weights, False)
    for got, expected in zip(result[:2], naive(splits, values, weights, top), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_many_rows_are_shared_among_threads():
    random = np.random.default_rng(0)
    splits = np.cumsum([0, 140_000, *random.integers(0, 40, 8000), 0, 0])
    values = random.integers(0, 6000, splits[-1], np.int32)
    indices, sums = naive(splits, values, np.ones(len(values), np.int64), 6000)
    result = count(splits, values, None, False)
    np.testing.assert_array_equal(result.output_indices, indices)
    np.testing.assert_array_equal(result.output_values, sums, strict=True)


@pytest.mark.parametrize(
    ("weights", "binary", "expected"),
    [
        (None, False, np.int64([1, 2])),
        ([], False, np.int64([1, 2])),
        (np.float32([]), False, np.float32([1, 2])),
        (np.float64([2, 5, -2]), False, np.float64([5, 0])),
        (np.float16([2, 5, 1]), False, np.float16([5, 3])),
        (np.array([2, 5, 1], ">u2"), False, np.uint16([5, 3])),
        (np.int32([2, 5, -2]), True, np.int32([1, 1])),
    ],
)
def test_output_has_the_dtype_of_the_weights(weights, binary, expected):
    result = count([0, 3], np.uint8([7, 0, 1, 0, 7])[::2], weights, binary)
    np.testing.assert_array_equal(result.output_values, expected, strict=True)


def test_width():
    def width(values, **limits):
        return count([0, len(values)], values, None, False, **limits).output_dense_shape[1]

    assert width([]) == 1
    assert width([3], minlength=9) == 9
    assert width([30], minlength=9) == 31
    assert width([30], minlength=9, maxlength=4) == 4
    assert width([2**63 - 2]) == 2**63 - 1
    assert width([2**63 - 1], maxlength=2) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"splits": []}, "splits"),
        ({"splits": [0]}, "splits"),
        ({"splits": [1, 3]}, "splits"),
        ({"splits": [0, 2]}, "splits"),
        ({"splits": [0, 4]}, "splits"),
        ({"splits": [0, 9, 3]}, "splits"),
        ({"splits": [0, 2**63 - 1, -9, 3]}, "splits"),
        ({"splits": [[0, 3]]}, "splits"),
        ({"values": [1, -1, 2]}, "negative"),
        ({"values": [1, 1.5, 2]}, "values"),
        ({"values": [1, 1, 2**63 - 1]}, "int64"),
        ({"values": np.uint64([1, 1, 2**63])}, "values"),
        ({"weights": [1, 2]}, "weights"),
        ({"weights": ["a", "b", "c"]}, "weights"),
        ({"weights": np.int32([2**30] * 3)}, "overflows int32"),
        ({"weights": np.int64([2**62] * 3)}, "overflows int64"),
        ({"minlength": -2}, "minlength"),
        ({"maxlength": 2**63}, "maxlength"),
        ({"maxlength": 1.5}, "maxlength"),
    ],
)
def test_bad_input(change, cause):
    arguments = {"splits": [0, 3], "values": [1, 1, 2], "weights": None, "binary_output": False}
    with pytest.raises(InvalidArgumentError, match=cause):
        count(**arguments | change)
