import numpy as np
import pytest
from scipy import sparse
from truth import assert_certified

import ogive
from ogive import Sketch

DENSE = np.array([[0, 1.5, 0], [-2, 0, 0], [3, 4, 0], [0, np.nan, 0], [0, 0, 0]])


def with_stored_zero(dense):
    matrix = sparse.csr_array(np.where(np.arange(15).reshape(5, 3) == 0, 7, dense))
    matrix.data[0] = 0
    return matrix


def with_duplicates(dense):
    matrix = sparse.csr_array(dense)
    return sparse.csr_array(
        (matrix.data.repeat(2) / 2, matrix.indices.repeat(2), matrix.indptr * 2), dense.shape
    )


@pytest.mark.parametrize(
    "convert",
    [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, with_stored_zero, with_duplicates],
)
def test_small_matrices_equal_dense_ones(convert):
    matrix, weights = convert(DENSE), [1, 2, 3, 0, 5]
    stored = matrix.nnz
    sketch, expected = Sketch().update(matrix, weights), Sketch().update(DENSE, weights)
    assert sketch.bins() == expected.bins()
    assert sketch.count.tolist() == expected.count.tolist()
    np.testing.assert_array_equal(sketch.rank(0), expected.rank(0))
    np.testing.assert_array_equal(sketch.bins().transform(matrix), sketch.bins().transform(DENSE))
    assert matrix.nnz == stored


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("batch_rows", [700, 100_000])
def test_large_matrices_keep_the_bound(absent, batch_rows):
    random = np.random.default_rng(0)
    dense = random.normal(size=(100_000, 3)) * (random.random((100_000, 3)) < [0.01, 0.4, 2])
    matrix, weights = sparse.csr_array(dense), random.integers(0, 4, len(dense))
    dense[dense == 0] = 0 if absent == "zero" else np.nan
    sketch, resumed = Sketch(), Sketch()
    for start in range(0, len(dense), batch_rows):
        rows = slice(start, start + batch_rows)
        sketch.update(matrix[rows], weights[rows], absent=absent)
        resumed = ogive.from_bytes(
            resumed.update(matrix[rows], weights[rows], absent=absent).to_bytes()
        )
    assert resumed.to_bytes() == sketch.to_bytes()
    assert_certified(sketch, dense, weights)
    bins = sketch.bins()
    np.testing.assert_array_equal(bins.transform(matrix, absent=absent), bins.transform(dense))


def test_dense_and_sparse_batches_mix():
    matrix = sparse.csr_array(DENSE)
    sketch = Sketch().update(matrix).update(DENSE).update(matrix, absent="missing")
    assert sketch.count.tolist() == [12, 10, 10]


def test_absent_weight_survives_a_huge_stored_one():
    sketch = Sketch().update(sparse.csr_array([[1.0, 1], [0, 1], [0, 1]]), [1e20, 1, 2])
    assert sketch.rank(0).tolist() == [3e-20, 0]


def test_a_huge_empty_matrix_stays_sparse():
    assert (Sketch().update(sparse.csr_array((3_000_000, 2000))).count == 3_000_000).all()


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_array])
def test_indices_out_of_range(convert):
    matrix = convert(DENSE)
    matrix.indices[0] = 10**6
    with pytest.raises(ValueError, match="ind"):
        Sketch().update(matrix)
