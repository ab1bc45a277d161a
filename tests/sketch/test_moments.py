from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from freeze import DATA
from numpy.testing import assert_allclose, assert_array_equal
from truth import exact_moments

import ogive
from ogive._kernels.base import simd

COLUMNS = {
    "near 1e9": lambda noise: 1e9 + noise * 1e-3,
    "huge": lambda noise: noise * 1e307,
    "tiny": lambda noise: noise * 1e-300,
    "an outlier first": lambda noise: np.append(1e12, noise[1:]),
    "constant": lambda noise: noise * 0 + 0.1,
    "mostly missing": lambda noise: np.where(noise > 2, noise, np.nan),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("scale", [None, 1, 1e-290, 1e290])
def test_moments_equal_exact_sums(name, scale):
    random = np.random.default_rng(0)
    data = COLUMNS[name](random.normal(size=12_000))
    weights = scale and scale * random.lognormal(0, 2, len(data)) * (data != data[5])
    weights = None if name == "constant" else weights
    mean, std = exact_moments(data, weights)
    parts = [(data[i::7], None if weights is None else weights[i::7]) for i in range(7)]
    merged = sum((ogive.Sketch().update(*part) for part in parts), ogive.Sketch())
    grouped = ogive.GroupedSketch().update("a", data, weights)["a"]
    in_tens = ogive.Sketch()
    for rows in np.arange(len(data)).reshape(-1, 10):
        in_tens.update(data[rows], None if weights is None else weights[rows])
    for sketch in (ogive.Sketch().update(data, weights), merged, grouped, in_tens):
        assert abs(sketch.mean - mean) <= 1e-12 * std + abs(np.spacing(mean))
        assert_allclose(sketch.std, std, rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_tier_and_thread_count_gives_the_same_moments(tier, dtype):
    random = np.random.default_rng(1)
    data, weights = (1e3 + random.normal(size=(200_003, 2))).astype(dtype), random.random(200_003)
    found = ogive.Sketch(n_threads=3).update(data, weights).update(data).to_bytes()
    simd.use_tier("portable")
    assert ogive.Sketch(n_threads=1).update(data, weights).update(data).to_bytes() == found


@pytest.mark.parametrize("n_rows", [50, 40_000])
@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_sparse_columns(n_rows, absent):
    data = np.random.default_rng(2).poisson(0.5, (n_rows, 3)).astype(float)
    sketch = ogive.Sketch().update(scipy.sparse.csr_array(data), absent=absent)
    data[data == 0] = 0 if absent == "zero" else np.nan
    assert_allclose([sketch.mean, sketch.std], [np.nanmean(data, 0), np.nanstd(data, 0)], 1e-12)


def test_infinities_and_columns_without_numbers():
    rows = [[1, -np.inf, np.nan, "a"], [np.inf, np.inf, np.nan, "b"]]
    sketch = ogive.Sketch().update(rows)
    assert_array_equal(sketch.mean, [np.inf, np.nan, np.nan, np.nan])
    assert np.isnan(sketch.std).all()


def test_tiny_distances_that_cancel():
    assert_allclose(ogive.Sketch().update([0, -1e-170, 1e-170]).std, 1e-170 * (2 / 3) ** 0.5)


def test_times_and_decimals():
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-03", None]))
    sketch = ogive.Sketch().update(days)
    assert (sketch.mean, sketch.std) == (np.datetime64("2024-01-02"), np.timedelta64(1, "D"))
    assert ogive.Sketch().update(pd.Series([Decimal("0.25"), Decimal("0.75")])).mean == 0.5


@pytest.mark.parametrize("name", ["folded-sketch", "dense-backlog"])
def test_format_1_has_no_moments(name):
    sketch = ogive.load(DATA / "format-1" / f"{name}.ogive").update(np.ones((50_000, 3)))
    assert np.isnan([sketch.mean, ogive.from_bytes(sketch.to_bytes()).std]).all()
