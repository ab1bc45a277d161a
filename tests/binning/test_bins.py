import json

import numpy as np
import pytest

from ogive import Bins, Sketch


def loads(sketch, data, weights=None, max_bins=255):
    return np.bincount(sketch.bins(max_bins).transform(data), weights)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "uniform", "standard_cauchy"])
def test_bins_are_even(draw):
    random = np.random.default_rng(0)
    data, weights = getattr(random, draw)(size=500_000), random.exponential(size=500_000)
    load = loads(Sketch().update(data, weights), data, weights)
    assert len(load) == 255
    assert load.max() <= 1.15 * load.mean()


@pytest.mark.parametrize("share", [0.1, 0.9, 0.99])
def test_a_dominant_value_takes_one_bin(share):
    random = np.random.default_rng(1)
    data = random.normal(size=1_000_000) * (random.random(1_000_000) > share)
    load = np.sort(loads(Sketch().update(data), data, max_bins=100))
    assert (len(load), load[-1]) == (100, (data == 0).sum())
    assert 0.8 * load[:-1].mean() < load[0] <= load[-2] < 1.2 * load[:-1].mean()


@pytest.mark.parametrize("seed", range(40))
def test_every_bin_is_occupied(seed):
    random = np.random.default_rng(seed)
    data = np.append(random.normal(size=random.integers(3, 3000)), [np.inf, -np.inf])
    weights = random.pareto(random.choice([0.1, 0.5, 3]), len(data)) + 1e-9
    max_bins = random.integers(1, 60)
    exact, rough = (Sketch(epsilon).update(data, weights) for epsilon in (0, 5e-3))
    assert np.count_nonzero(loads(exact, data, max_bins=max_bins)) == min(max_bins, len(data))
    assert loads(rough, data, max_bins=max_bins).min() > 0


def test_several_dominant_values_do_not_blur_the_rest():
    random = np.random.default_rng(3)
    data = random.choice([-999.0, 0, 99], 2_000_000)
    data[::20] = random.uniform(1, 2, 100_000)
    load = np.sort(loads(Sketch().update(data), data))
    assert len(load) == 255
    assert load[-4] < 1.15 * 100_000 / 252


def test_too_many_bins_name_the_epsilon_needed():
    data = np.random.default_rng(2).normal(size=20_000)
    with pytest.warns(UserWarning, match=r"use epsilon=0\.0018") as caught:
        Sketch(0.01).update(data).bins(255)
    assert caught[0].filename == __file__
    assert len(Sketch(0.0018).update(data).bins(255).edges[0]) == 254
    assert len(Sketch(0.01).update(data[:1000]).bins(1000).edges[0]) == 999


def test_codes_and_their_dtypes():
    bins = Bins([[1, 2], []], columns=["a", "b"])
    data = [[1, 5], [1.5, np.nan], [np.inf, -np.inf]]
    assert (bins.max_bins, bins.missing_code, bins.columns) == (3, 3, ["a", "b"])
    assert bins.transform(data).tolist() == [[0, 0], [1, 3], [2, 0]]
    expected = np.float32([[0, 0], [1, np.nan], [2, 0]])
    np.testing.assert_array_equal(bins.transform(data, missing="nan"), expected, strict=True)
    assert bins.transform(np.empty((0, 2))).shape == (0, 2)
    for max_bins, dtype in [(255, "u1"), (256, "u2"), (65_535, "u2")]:
        codes = Bins([[0]], max_bins=max_bins).transform([1, np.nan])
        np.testing.assert_array_equal(codes, np.array([1, max_bins], dtype), strict=True)


def test_a_value_is_compared_as_its_nearest_float64():
    assert Bins([[0.1]]).transform(np.float32([0.1])) == 1  # float32(0.1) is above 0.1
    assert Bins([[1e300, np.inf]]).transform(np.float32([3e38, np.inf])).tolist() == [0, 1]
    assert Bins([[2.0**60]]).transform(2**60 + np.array([-1, 128, 129])).tolist() == [0, 0, 1]
    largest = np.uint64([2**64 - 1, 2**64 - 2047])
    assert Bins([[2.0**64 - 2048]]).transform(largest).tolist() == [1, 0]


def test_json_is_strict_and_exact():
    bins = Bins([[-np.inf, 5e-324, 0.1, np.inf], []], max_bins=9, columns=["é\n", "b"])
    text = bins.to_json()
    assert json.loads(text, parse_constant=pytest.fail)["edges"][0][0] == "-Infinity"
    assert Bins.from_json(text).to_bytes() == bins.to_bytes()
    for bad in ("", "[]", "{}", text.replace('"format": 1', '"format": 2'), "[" * 100_000):
        with pytest.raises(ValueError, match=r"to_json|format 2"):
            Bins.from_json(bad)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([[0], [2, 1]], {}, "column 1"),
        ([[-0.0, 0.0]], {}, "strictly increasing"),
        ([[np.nan]], {"columns": ["age"]}, "'age'"),
        ([[1, 2]], {"max_bins": 2}, "max_bins=3"),
        ([np.arange(65_535)], {}, "65,535"),
        ([[1], [2]], {"columns": ["a", "a"]}, "repeated"),
        ([], {}, "columns"),
    ],
)
def test_bad_edges(edges, options, message):
    with pytest.raises(ValueError, match=message):
        Bins(edges, **options)
