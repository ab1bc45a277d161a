"""Small NumPy batches skip the usual checks, and must give what those give."""

import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from truth import assert_certified

import ogive


class Checked(np.ndarray):
    """Only a plain array takes the short way."""


def random_batch(random, n_columns, dtype):
    n_rows = random.choice([0, 1, 7, 300, 2000, 9000], p=[0.05, 0.1, 0.3, 0.3, 0.23, 0.02])
    wide = random.normal(size=(n_rows, 2 * n_columns)).astype(dtype)
    wide[random.random(wide.shape) < 0.02] = np.nan
    left = wide[:, :n_columns]
    layouts = [left.copy(), np.asfortranarray(left), left, wide[::-1, ::2]]
    batch = layouts[random.integers(4)]
    weights = random.exponential(size=2 * n_rows)
    kinds = [None, weights[:n_rows], weights[::2].astype(np.float32), weights[::2].round()]
    is_vector = n_columns == 1 and random.random() < 0.5
    return batch[:, 0] if is_vector else batch, kinds[random.integers(4)]


@pytest.mark.parametrize("n_columns", [1, 9])
@pytest.mark.parametrize("dtypes", ["f", "d", "fffffffd"])
@pytest.mark.parametrize("decay", [1, 0.9])
def test_the_bytes_are_those_of_checked_batches(n_columns, dtypes, decay):
    random, quick, slow = np.random.default_rng(n_columns), ogive.Sketch(0.01), ogive.Sketch(0.01)
    for step in range(200):
        batch, weights = random_batch(random, n_columns, random.choice([*dtypes]))
        quick.update(batch, weights).decay(decay)
        slow.update(batch.view(Checked), weights).decay(decay)
        batch[...] = 1e6  # the caller may reuse its memory
        if step % 20 == 19:
            assert quick.to_bytes() == slow.to_bytes()
            np.testing.assert_array_equal(quick.quantile(0.3), slow.quantile(0.3))
    assert np.all(quick.max < 1e6)


def test_the_bound_holds_across_folds_on_any_threads():
    random = np.random.default_rng(0)
    table, weights = random.lognormal(size=(100_000, 6)).astype("f"), random.random(100_000)
    sketches = [ogive.Sketch(n_threads=n_threads) for n_threads in (1, 3)]
    for sketch in sketches:
        for start in range(0, len(table), 333):
            sketch.update(table[start : start + 333], weights[start : start + 333])
    assert sketches[0].to_bytes() == sketches[1].to_bytes()
    assert_certified(sketches[0], table, weights)


@pytest.mark.parametrize(
    ("shape", "weights", "message"),
    [
        ((2, 3), None, "expected 2 columns"),
        ((2,), None, "expected 2 columns"),
        ((2, 2, 1), None, "1-D or 2-D"),
        ((2, 2), [1, -1], "row 1 has -1"),
        ((2, 2), [np.nan, 1], "row 0 has nan"),
        ((2, 2), [1, np.inf], "row 1 has inf"),
        ((2, 2), [1e308, 1e308], "overflow"),
        ((2, 2), [1, 1, 1], "weights"),
        ((2, 2), [[1, 1], [1, 1]], "weights"),
    ],
)
def test_a_refused_batch_changes_nothing(shape, weights, message):
    sketch = ogive.Sketch().update(np.ones((5, 2))).update(np.ones((5, 2))).update(np.ones((1, 2)))
    before = sketch.to_bytes()
    with pytest.raises(ValueError, match=message):
        sketch.update(np.zeros(shape), weights and np.array(weights, float))
    assert sketch.to_bytes() == before


def test_masks_and_byte_orders_are_heeded():
    sketch = ogive.Sketch().update(np.ones(5)).update(np.ones(5))
    sketch.update(np.ma.array([2.0, 99], mask=[0, 1])).update(np.array([3.0], ">f8"))
    assert (sketch.count, sketch.missing, sketch.max) == (12, 1, 3)


def test_a_copy_goes_its_own_way():
    first = ogive.Sketch().update(np.ones(5)).update(np.ones(5)).update(np.ones(2))
    second = copy.copy(first)
    first.update(np.full(3, 7.0))
    second.update(np.full(2, -7.0))
    assert (first.min, first.max, first.count) == (1, 7, 15)
    assert (second.min, second.max, second.count) == (-7, 1, 14)


def test_threads_lose_no_batch():
    sketch = ogive.Sketch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: sketch.update(np.full((50, 2), float(k % 4))), range(4000)))
    assert sketch.count.tolist() == [200_000] * 2
    assert sketch.rank(1.0).tolist() == [0.5] * 2


def test_arrays_between_frames_hold_little_memory():
    sketch, batch = ogive.Sketch(), np.ones((200, 32))
    frame = pd.DataFrame(batch[:1])
    tracemalloc.start()
    try:
        for _ in range(40):
            sketch.update(batch).update(batch).update(frame)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 4 * 80 * batch.nbytes
