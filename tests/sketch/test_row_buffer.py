"""The buffer against plain NumPy, and its copies, which share memory."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from ogive import Sketch
from ogive._kernels.base.single_row import SingleRowReader
from ogive._kernels.sketch.row_buffer import RowBuffer


@pytest.mark.parametrize("n_columns", [1, 3, 21])
@pytest.mark.parametrize("dtypes", ["f", "d", "ffffd"])
def test_it_holds_each_batch_less_its_rows_of_no_weight(tier, n_columns, dtypes):
    random, buffer, batches = np.random.default_rng(0), RowBuffer(), []
    for step, n_rows in enumerate(random.choice([1, 2, 15, 16, 17, 300], 60)):
        values = random.normal(size=(n_rows, n_columns)).astype(random.choice([*dtypes]))
        values = [values, np.asfortranarray(values), values[::-1, ::-1]][step % 3]
        weights = random.integers(0, 3, n_rows).astype(float)
        buffer = buffer.copy()
        buffer.open(SingleRowReader(n_columns, None, None, np.isnan), 2**20, 300, 1, 1)
        if step % 4 == 1 or not buffer.try_append(values, weights):
            panels = [(0, values[:, :1]), (1, values[:, 1:])] if step % 2 else [(0, values)]
            buffer = buffer.with_dense(panels, weights, 2**20)
        if weights.any():
            batches.append((values[weights > 0], weights[weights > 0]))
    for skipped in (0, 7):
        values, weights = zip(*batches[skipped:], strict=True)
        found = buffer.read(sum(len(each) for _, each in batches[:skipped]))
        assert_array_equal(found[0], np.concatenate(values))
        assert_array_equal(found[1], np.concatenate(weights))
        assert_array_equal(found[2], np.cumsum([*map(len, weights)]))


@pytest.mark.parametrize("wrap", [np.array, list, scipy.sparse.csr_array])
def test_sketches_that_share_rows_each_go_their_own_way(wrap):
    def fed(sketch, *values):
        for value in values:
            sketch.update(wrap([[value], [value]]))
        return sketch

    first = fed(Sketch(), 1.0, 2.0)
    second, third = first + Sketch(), Sketch().merge(first)
    for sketch, value in [(second, 3.0), (first, 4.0), (third, 5.0)] * 2:
        fed(sketch, value)
    for sketch, value in [(second, 3.0), (first, 4.0), (third, 5.0)]:
        assert sketch.to_bytes() == fed(Sketch(), 1.0, 2.0, value, value).to_bytes()


def test_a_batch_that_is_refused_after_it_was_copied_leaves_no_trace():
    sketch = Sketch().update(1.0).update(2.0)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="float64"):
        sketch.update([2**53 + 1, 7])
    sketch.update(3.0).update(4.0)
    assert sketch.to_bytes() == Sketch().update(1.0).update(2.0).update(3.0).update(4.0).to_bytes()


def test_an_unaligned_array_is_read_as_any_other():
    packed = np.zeros(40, [("flag", "i1"), ("value", "f8")])
    packed["value"] = np.arange(40)
    sketch = Sketch().update(np.ones(50)).update(np.ones(50)).update(packed["value"])
    assert (sketch.count, sketch.max, sketch.mean) == (140, 39, pytest.approx(880 / 140))
