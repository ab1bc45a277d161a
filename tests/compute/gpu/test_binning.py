import numpy as np
import pytest
from compute.gpu.cases import LAYOUTS, awkward, make_table
from numpy.testing import assert_array_equal

import ogive


def make_bins(n_columns, n_edges):
    """Columns of unequal lengths, with edges on, and just beside, awkward values."""
    random = np.random.default_rng(0)
    special = np.concatenate([awkward(np.float32)[:-2], awkward(np.float64)[:-2], [1 - 1e-12]])
    pool = np.concatenate([np.unique(special), random.normal(size=n_edges)])
    return ogive.Bins([np.sort(pool[: n_edges >> column % 3]) for column in range(n_columns)])


def check(cupy, bins, table, on_device):
    expected = np.stack(
        [np.searchsorted(e, x.astype(float)) for e, x in zip(bins.edges, table.T, strict=True)], 1
    )
    expected[np.isnan(table)] = bins.missing_code
    codes = bins.transform(on_device)
    assert isinstance(codes, cupy.ndarray) and codes.dtype == bins.transform(table).dtype
    assert_array_equal(codes.get(), expected)
    floats = bins.transform(on_device, missing="nan").get()
    assert_array_equal(floats, bins.transform(table, missing="nan"), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_edges", [0, 1, 254, 255, 256, 3000, 65_534])
def test_codes_for_trees_within_and_beyond_shared_memory(cupy, dtype, n_edges):
    table = make_table(700, 5, dtype)
    check(cupy, make_bins(5, n_edges), table, cupy.asarray(table))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (63, 2), (65, 9), (1025, 19), (70_001, 3)])
def test_shapes_and_strides(cupy, layout, shape):
    table = make_table(*shape)
    view = LAYOUTS[layout](table, np)
    check(cupy, make_bins(view.shape[1], 100), view, LAYOUTS[layout](cupy.asarray(table), cupy))


def test_blocks_of_rows(cupy, monkeypatch):
    monkeypatch.setattr("ogive._compute.gpu.binning.BLOCK_VALUES", 100)
    table = make_table(101, 3)
    check(cupy, make_bins(3, 40), table, cupy.asarray(table))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f2"])
def test_other_dtypes(cupy, dtype):
    table = (np.arange(60).reshape(30, 2) % 7).astype(dtype)
    check(cupy, ogive.Bins([[0, 2.5], [1, 3, 6]]), table, cupy.asarray(table))


def test_large_integers_are_compared_as_their_nearest_float64(cupy):
    values = cupy.asarray(np.array([2**60 - 1, 2**60 + 128, 2**60 + 129, 2**63 - 1]))
    assert ogive.Bins([2.0**60, 2.0**63]).transform(values).tolist() == [0, 0, 1, 1]


def test_nothing_goes_to_the_host(cupy, downloaded):
    make_bins(3, 50).transform(cupy.asarray(make_table(500, 3)))
    assert not downloaded
