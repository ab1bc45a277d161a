"""`Bins.boundaries` in NumPy. tests/interop/systems.py has Keras and Spark."""

import numpy as np
import pandas as pd
import pytest
from hard_values import around, hard_edges

import ogive


@pytest.mark.parametrize(
    ("dtype", "of_values"), [("float32", "float32"), ("float64", "float64"), ("float64", "float32")]
)
@pytest.mark.parametrize("edges", [hard_edges(), [], [np.inf], [-np.inf]], ids=len)
def test_digitize_gives_the_same_codes(edges, dtype, of_values):
    bins, values = ogive.Bins([edges]), around(edges, of_values)
    [boundaries] = bins.boundaries(dtype, subnormals=True)
    codes = np.where(np.isnan(values), bins.missing_code, np.digitize(values, boundaries))
    assert boundaries.dtype == dtype
    assert codes.tolist() == bins.transform(values).tolist()


def test_an_edge_at_zero_for_a_system_that_flushes_subnormals():
    bins, least = ogive.Bins([[-1, 0, 1]], columns=["x"]), np.finfo(np.float32).smallest_normal
    with pytest.warns(UserWarning, match=r"\('x'\).*subnormals=False"):
        [exact] = bins.boundaries("float32")
    [normal] = bins.boundaries("float32", subnormals=False)
    assert 0 < exact[1] < least
    assert normal.tolist() == [exact[0], least, exact[2]]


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
