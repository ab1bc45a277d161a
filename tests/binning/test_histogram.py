import numpy as np
import pytest

from ogive import Bins, Histogram


def blank_bins(n_columns, max_bins=255):
    return Bins([[]] * n_columns, max_bins=max_bins)


def draw(n_rows, n_columns, max_bins=255, n_nodes=1, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(0, max_bins + 1, (n_rows, n_columns))
    codes = codes.astype(np.min_scalar_type(max_bins))
    return (
        codes,
        random.normal(size=n_rows),
        random.random(n_rows),
        random.integers(-1, n_nodes, n_rows),
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "max_bins", "n_nodes"),
    [(0, 2, 3, 1), (1, 1, 1, 1), (999, 7, 255, 3), (5000, 13, 300, 40), (300_000, 2, 9, 2)],
)
def test_against_a_naive_loop(tier, order, dtype, n_rows, n_columns, max_bins, n_nodes):
    codes, gradients, hessians, nodes = draw(n_rows, n_columns, max_bins, n_nodes)
    gradients, hessians = gradients.astype(dtype), hessians.astype(dtype)
    histogram = Histogram(blank_bins(n_columns, max_bins), n_nodes)
    histogram.update(np.asarray(codes, order=order), gradients, hessians, nodes)
    kept = nodes >= 0
    for got, terms in [
        (histogram.gradient, gradients),
        (histogram.hessian, hessians),
        (histogram.count, np.ones(n_rows)),
    ]:
        expected = np.zeros((n_nodes, n_columns, max_bins + 1))
        for column in range(n_columns):
            np.add.at(expected[:, column], (nodes[kept], codes[kept, column]), terms[kept])
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-10)
    assert histogram.count.dtype == np.int64


@pytest.mark.parametrize("n_columns", [1, 11])
def test_bytes_do_not_depend_on_threads(n_columns):
    rows = draw(500_000, n_columns)[:3]
    saved = {Histogram(blank_bins(n_columns), n_threads=n).update(*rows).to_bytes() for n in (1, 4)}
    assert len(saved) == 1


def test_a_sibling_by_subtraction_has_exact_zeros():
    codes, gradients, hessians, _ = draw(3000, 1, 4)
    bins, left = blank_bins(1, 4), codes[:, 0] < 2
    parent = Histogram(bins)
    for rows in np.split(np.arange(3000), 10):
        parent.update(codes[rows], gradients[rows], hessians[rows])
    child = Histogram(bins).update(codes[left], gradients[left], hessians[left])
    sibling = parent - child
    for array in (sibling.count, sibling.gradient, sibling.hessian):
        assert array[0, 0, :2].tolist() == [0, 0]
    np.testing.assert_allclose((sibling + child).gradient, parent.gradient)
    with pytest.raises(ValueError, match="lacks"):
        child - parent


def test_a_tiny_sum_beside_a_large_one():
    histogram = Histogram(blank_bins(1, 2)).update([0, 1, 0], [0, 0, 0], [1e-16, 1e4, 1e-16])
    assert histogram.hessian[0, 0].tolist() == [2e-16, 1e4, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0, 4], [1, 1], [1, 1]), ValueError, "codes.*row 1, column 0"),
        ((np.uint8([0, 4]), [1, 1], [1, 1]), ValueError, "codes.*row 1"),
        ((np.int8([-1, 0]), [1, 1], [1, 1]), ValueError, "codes.*row 0"),
        (([0.0, 1.0], [1, 1], [1, 1]), TypeError, "codes"),
        (([[0, 1]], [1], [1]), ValueError, "1 columns"),
        (([0, 1], [1], [1, 1]), ValueError, "gradients"),
        (([0, 1], [1, np.nan], [1, 1]), ValueError, "gradients.*row 1"),
        (([0, 1], [1, 1], [np.inf, 1]), ValueError, "hessians.*row 0"),
        (([0, 0], [1e308, 1e308], [1, 1]), ValueError, "overflow"),
        (([0, 1], [1, 1], [1, 1], [0, 2]), ValueError, "node_ids.*row 1"),
        (([0, 1], [1, 1], [1, 1], [-2, 0]), ValueError, "node_ids.*row 0"),
        (([0, 1], [1, 1], [1, 1], [0, 2**32]), ValueError, "node_ids"),
    ],
)
def test_a_refused_batch_changes_nothing(arguments, error, message):
    histogram = Histogram(blank_bins(1, 3), 2).update([1], [1], [1])
    before = histogram.to_bytes()
    with pytest.raises(error, match=message):
        histogram.update(*arguments)
    assert histogram.to_bytes() == before


def test_merging():
    histogram = Histogram(Bins([[1]])).update([0, 1], [1, np.nan], [1, 1], [0, -1])
    with pytest.raises(ValueError, match="different bins"):
        histogram.merge(Histogram(Bins([[2]])))
    with pytest.raises(ValueError, match="nodes"):
        histogram.merge(Histogram(Bins([[1]]), 2))
    for _ in range(62):
        histogram.merge(histogram)
    with pytest.raises(ValueError, match="int64"):
        histogram.merge(histogram)
    assert histogram.count.ravel().tolist() == [2**62, 0, 0]
