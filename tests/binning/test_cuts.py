"""Edges lie between values, so that a table's dtype changes no code and no prediction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive import Booster, Sketch
from ogive.sklearn import BoostedRegressor, QuantileBinner

COLUMNS = {
    "tenths": lambda random, n: random.integers(-20, 40, n) / 10,
    "many tenths": lambda random, n: random.integers(0, 900, n) / 10,
    "cents": lambda random, n: random.lognormal(3, 1, n).round(2),
    "cents at float32's limit": lambda random, n: 1e5 + random.integers(0, 9000, n) / 100,
    "normal": lambda random, n: random.normal(size=n),
    "far from 0": lambda random, n: random.normal(100, 1, n),
    "mostly 0": lambda random, n: random.normal(size=n) * (random.random(n) < 0.2),
    "mostly 0.7": lambda random, n: np.where(random.random(n) < 0.5, 0.7, random.random(n)),
    "large whole": lambda random, n: random.integers(10**9, 10**12, n).astype(float),
    "subnormal": lambda random, n: random.integers(-50, 50, n) * 1e-44,
    "infinite": lambda random, n: random.choice([-np.inf, -3e38, 0.1, 3e38, np.inf], n),
    "beyond float32": lambda random, n: random.choice([-1e300, 1e-300, 0.1, 1e300], n),
}


def narrowed(values):
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32)


@pytest.mark.parametrize("n_rows", [700, 100_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("draw", COLUMNS.values(), ids=COLUMNS)
def test_rounding_to_float32_carries_no_value_across_an_edge(draw, dtype, n_rows):
    data = draw(np.random.default_rng(0), n_rows)
    bins = Sketch().update(data if dtype is np.float64 else narrowed(data)).bins()
    [edges] = bins.edges
    probes = np.concatenate([data, edges, np.nextafter(edges, np.inf), np.nextafter(edges, 0)])
    assert_array_equal(bins.transform(narrowed(probes)), edges.searchsorted(probes))
    assert len(np.unique(bins.transform(data))) == min(len(np.unique(data)), 255)


@pytest.mark.parametrize("name", ["tenths", "many tenths", "normal", "infinite"])
def test_both_dtypes_of_an_exact_column_get_the_same_edges(name):
    data = COLUMNS[name](np.random.default_rng(1), 1000)
    assert Sketch().update(data).bins() == Sketch().update(narrowed(data)).bins()


@pytest.mark.parametrize("name", ["tenths", "many tenths", "cents", "mostly 0.7"])
def test_batches_of_both_dtypes_are_not_told_apart(name):
    data = COLUMNS[name](np.random.default_rng(2), 20_000)
    bins = Sketch().update(data).update(narrowed(data)).bins()
    assert_array_equal(bins.transform(data), bins.transform(narrowed(data)))
    assert len(bins.edges[0]) == min(len(np.unique(data)), 255) - 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "data",
    [
        COLUMNS["mostly 0"](np.random.default_rng(0), 100_000),
        COLUMNS["mostly 0"](np.random.default_rng(0), 100_000) * 1e-30,
        [-1, 1],
        [-0.1, 0.1],
        [-np.inf, np.inf],
        [-2e-38, 0, 2e-38],
    ],
    ids=len,
)
def test_no_edge_is_zero_or_subnormal_unless_values_are(data, dtype):
    [edges] = Sketch().update(np.array(data, dtype)).bins().edges
    assert np.abs(edges).min() > np.finfo(np.float32).smallest_normal


def test_zero_is_parted_from_the_least_normal_float32():
    values = np.array([-1, 0, 1], np.float32) * np.finfo(np.float32).smallest_normal
    assert Sketch().update(values).bins().transform(values).tolist() == [0, 1, 2]


def test_edges_are_midway():
    assert Sketch().update([-3, 0, 1, 25, 26]).bins().edges[0].tolist() == [-1.5, 0.5, 13, 25.5]
    assert_allclose(Sketch().update([0.2, 0.4, 7.1]).bins().edges[0], [0.3, 3.75], rtol=1e-7)
    days = np.array(["2024-01-01", "2024-01-03"], "M8[us]")
    assert_allclose(Sketch().update(days).bins().edges[0], days.astype(float).mean(), rtol=1e-7)


def test_an_inexact_column_of_whole_numbers_is_cut_at_halves():
    data = np.random.default_rng(0).integers(-(10**6), 10**6, 100_000)
    data[::2] = 0
    bins = Sketch().update(data).bins()
    assert (bins.edges[0] % 1 == 0.5).all()
    assert np.diff(bins.transform([-1, 0, 1]).astype(int)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "values",
    [
        1e9 + np.arange(20),
        2.0**53 + np.arange(0, 20, 2),
        [0.1, 0.1 + 1e-12, 0.3, 0.1 * 3, 1, np.nextafter(1, 2)],
        [-1e-323, -5e-324, 0, 5e-324, 1e-323, 1e-300],
        [-np.inf, -np.finfo(float).max, -1e308, 1e39, 1e308, np.finfo(float).max, np.inf],
    ],
)
def test_neighbours_that_float32_merges_stay_apart(values):
    assert Sketch().update(values).bins().transform(values).tolist() == [*range(len(values))]


@pytest.mark.parametrize("span", [3600, 86_400, 604_800])
def test_float32_does_not_make_bins_of_seconds_uneven(span):
    data = 1.7e9 + np.random.default_rng(0).random(300_000) * span
    load = np.bincount(Sketch(0).update(data).bins().transform(data))
    assert len(load) == 255
    assert load.max() < 1.015 * load.mean()


@pytest.mark.parametrize(("trained", "served"), [("f8", "f4"), ("f4", "f8")])
def test_a_model_of_tenths_serves_the_other_dtype(trained, served):
    X = np.random.default_rng(0).integers(0, 20, (2000, 2)) / 5
    y, held = np.sin(9 * X).sum(axis=1), np.arange(40).repeat(2).reshape(-1, 2) / 10  # and midway
    model = Booster(n_trees=20).fit(X.astype(trained), y)
    expected = Booster(n_trees=20).fit(X.astype(served), y).predict(held.astype(trained))
    assert_array_equal(model.predict(held.astype(served)), expected)
    assert [model.predict_one(row) for row in held.astype(served).tolist()] == expected.tolist()
    codes = model.bins.transform(held.astype(trained)).tolist()
    assert [model.bins.transform_one(row) for row in held.astype(served).tolist()] == codes
    regressor = BoostedRegressor(n_trees=20).fit(X.astype(trained), y)
    assert_array_equal(regressor.predict(held.astype(served)), expected)
    assert QuantileBinner().fit(X.astype(trained)).transform(held.astype(served)).tolist() == codes
    model.update(X.astype(served), -y)
    assert_array_equal(model.predict(held.astype(served)), model.predict(held.astype(trained)))
