import tracemalloc

import numpy as np
import pytest

from ogive import Sketch


def unaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


def in_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "record field": in_records,
    "masked": lambda array: np.ma.MaskedArray(np.nan_to_num(array), np.isnan(array)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n_rows", "dtype"), [(1, "f4"), (37, "f8"), (25_003, "f4"), (25_003, "f8")]
)
def test_layout_changes_nothing(tier, layout, n_rows, dtype):
    data = np.random.default_rng(0).normal(size=(n_rows, 11)).astype(dtype)
    data[1::7, 2] = np.nan
    sketch, other = Sketch().update(data), LAYOUTS[layout](data)
    assert Sketch().update(other).to_bytes() == sketch.to_bytes()
    np.testing.assert_array_equal(sketch.bins().transform(other), sketch.bins().transform(data))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", np.longdouble, object])
def test_every_real_dtype(dtype):
    data = np.array([0, 1, 1, 0, 1]).astype(dtype)
    sketch = Sketch().update(data, data)
    assert (sketch.count, sketch.min) == (3, 1)
    assert Sketch().update(data).bins().transform(data).tolist() == [0, 1, 1, 0, 1]


def test_lists_with_none_and_subnormals():
    sketch = Sketch().update([5e-324, None, 1e-323, -5e-324])
    assert (sketch.missing, sketch.quantile(0.5)) == (1, 5e-324)


def test_a_batch_may_be_reused_after_the_call():
    batch, weights = np.zeros(5), np.ones(5)
    sketch = Sketch().update(batch, weights)
    batch[:], weights[:] = 9, 9
    assert (sketch.max, sketch.total_weight) == (0, 5)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_memory_map_is_not_copied_whole(tmp_path, dtype):
    data = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", dtype, (2_000_000, 10))
    data[:] = np.arange(10)
    tracemalloc.start()
    sketch = Sketch().update(np.load(tmp_path / "table.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sketch.quantile(0.5).tolist() == list(range(10))
    assert peak < data.nbytes / 3


def test_listed_rows_keep_their_masks():
    sketch = Sketch().update([np.ma.array([1, 9], mask=[False, True]), [2, 3]])
    assert (sketch.missing.tolist(), sketch.max.tolist()) == ([0, 1], [2, 3])
