"""`Bins.boundaries` in NumPy. tests/interop/systems.py has Keras and Spark."""

import numpy as np
import pandas as pd
import pytest
from hard_values import around, bins_of_many_zeros, hard_edges, is_subnormal

import ogive


def digitized(values, boundaries, *, flush=False):
    """With `flush`, subnormal numbers are read as 0, as in TensorFlow."""
    pair = (np.where(flush & is_subnormal(each), 0, each) for each in (values, boundaries))
    return np.digitize(*pair).tolist()


@pytest.mark.parametrize("of_values", ["float32", "float64"])
@pytest.mark.parametrize("edges", [hard_edges(), [], [np.inf], [-np.inf]], ids=len)
def test_float64_boundaries_suit_any_values(edges, of_values):
    bins, values = ogive.Bins([edges]), around(edges, of_values)
    [boundaries] = bins.boundaries("float64")
    codes = np.where(np.isnan(values), bins.missing_code, np.digitize(values, boundaries))
    assert boundaries.dtype == np.float64
    assert codes.tolist() == bins.transform(values).tolist()


@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("edges", [hard_edges(), [-7e-46, 0], [], [np.inf], [-np.inf]], ids=len)
def test_float32_boundaries_suit_zeros_and_normal_values(edges, flush):
    bins, values = ogive.Bins([edges]), around([*edges, 2.0**-126, -(2.0**-126)], np.float32)
    values = values[~is_subnormal(values) & ~np.isnan(values)]
    [boundaries] = bins.boundaries("float32")
    assert boundaries.dtype == np.float32
    assert digitized(values, boundaries, flush=flush) == bins.transform(values).tolist()


@pytest.mark.parametrize("flush", [False, True])
def test_chosen_edges_suit_subnormal_values_too(flush):
    bins = bins_of_many_zeros()
    values = around(bins.edges[0], np.float32)
    values = values[~np.isnan(values)]
    [boundaries] = bins.boundaries("float32")
    assert digitized(values, boundaries, flush=flush) == bins.transform(values).tolist()


@pytest.mark.parametrize("edge", [2.0**-149, 1e-40, -1e-40])
def test_an_edge_between_subnormal_values_has_no_float32_boundary(edge):
    with pytest.raises(ValueError, match="column 'x' part subnormal"):
        ogive.Bins([[edge]], columns=["x"]).boundaries("float32")


def test_chosen_edges_give_rounded_values_their_codes():
    values = np.random.default_rng(0).normal(size=10_000)
    bins = ogive.Sketch().update(values).bins()
    values = np.concatenate([values, bins.edges[0], np.nextafter(bins.edges[0], np.inf)])
    codes = np.digitize(values.astype(np.float32), bins.boundaries("float32")[0])
    assert codes.tolist() == bins.transform(values).tolist()


def test_times_have_only_float64_boundaries_and_categories_none():
    times = np.datetime64("2024-03-04", "us") + np.arange(3)
    frame = pd.DataFrame({"time": times, "text": [*"abc"], "zip": [5, 7, 9]})
    bins = ogive.Sketch(categorical=["zip"]).update(frame).bins()
    boundaries, *others = bins.boundaries(np.float64)
    assert np.digitize(times.astype(np.int64), boundaries).tolist() == [0, 1, 2]
    assert others == [None, None] and bins.boundaries("float32") == [None] * 3


@pytest.mark.parametrize("dtype", ["float16", int, None])
def test_other_types_are_refused(dtype):
    with pytest.raises(ValueError, match="'float32' or 'float64'"):
        ogive.Bins([0.5]).boundaries(dtype)


def test_the_type_is_never_guessed():
    with pytest.raises(TypeError, match="dtype"):
        ogive.Bins([0.5]).boundaries()
