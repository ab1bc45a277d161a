import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sketch.test_sketch import hostile_table
from truth import weighted_quantiles

import ogive
from ogive._sketch.display.formats import format_error


@pytest.mark.parametrize("settings", [{"epsilon": 0.02}, {"tails": 0.05}, {"epsilon": 0}])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_true_quantile_lies_within_its_bounds(settings, is_weighted):
    data, q = hostile_table(n=50_000), np.linspace(0, 1, 997)
    weights = np.random.default_rng(1).lognormal(0, 2 * is_weighted, len(data))
    sketch = ogive.Sketch(**settings).update(data[:49_000], weights[:49_000])
    low, high = sketch.update(data[49_000:], weights[49_000:]).quantile_bounds(q)
    assert ((low <= sketch.quantile(q)) & (sketch.quantile(q) <= high)).all()
    reach = 2.001 * sketch.epsilon + 1e-9
    for column, values in enumerate(data.T):
        own = values[values == values], weights[values == values]
        least, true, most = (
            weighted_quantiles(*own, (q + x).clip(0, 1)) for x in (-reach, 0, reach)
        )
        rising = np.array([least, low[:, column], true, high[:, column], most])
        assert (rising[:-1] <= rising[1:]).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": 7, "range": (-1, 0.5)},
        {"bins": [-np.inf, 0, 0.5, 1]},
        {"bins": 3, "density": True},
    ],
)
def test_an_exact_histogram_equals_numpy(options):
    random = np.random.default_rng(2)
    data, weights = random.normal(size=50_000).round(1), random.integers(0, 4, 50_000)
    weights[[data.argmin(), data.argmax()]] = 1
    found = ogive.Sketch().update(data, weights).histogram(**options)
    for ours, theirs in zip(
        found, np.histogram(data, **{"bins": 20} | options, weights=weights), strict=True
    ):
        assert_allclose(ours, theirs, 1e-15)


def test_each_bin_is_within_twice_the_bound():
    data = hostile_table(n=60_000)
    weights = np.random.default_rng(3).exponential(size=len(data))
    sketch = ogive.Sketch(0.01).update(data, weights)
    for column, values in enumerate(data.T):
        own, present = sketch[column], ~np.isnan(values)
        found, edges = own.histogram(np.unique([*values[present][:50], -np.inf, np.inf]))
        true = np.histogram(values[present], edges, weights=weights[present])[0]
        assert abs(found - true).max() <= (2 * own.error_bound + 1e-11) * own.total_weight


def test_histograms_of_times_and_of_nothing():
    days = pd.Series(pd.date_range("2024-01-01", periods=5))
    weights, edges = ogive.Sketch().update(days).histogram(2)
    assert (weights.tolist(), edges[1]) == ([2, 3], np.datetime64("2024-01-03"))
    assert ogive.Sketch().update(days[:1]).histogram(density=True)[0].sum() == 1
    assert_array_equal(ogive.Sketch().histogram(2)[1], np.histogram([], 2)[1])


@pytest.mark.parametrize(
    ("rows", "bins", "message"),
    [
        ([[1, 2]], 5, "sketch\\[name\\]"),
        (["a"], 5, "categories"),
        ([1], [3, 1], "rise"),
        ([1], 0, "bins"),
        ([1], 10**12, "bins"),
        ([1], "auto", "every value"),
    ],
)
def test_histograms_that_cannot_be(rows, bins, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ogive.Sketch().update(rows).histogram(bins)


def test_describe_agrees_with_pandas_and_keeps_text_as_text():
    frame = pd.DataFrame({"<b>\x1b[2J": [1, 2, 9, None], "$x$": ["<i>", "<i>", "b", None]})
    table = ogive.Sketch().update(frame).describe()
    numbers = frame.iloc[:, 0]
    assert (table["count"], table["missing"], table["50%"][0]) == ([3, 3], [1, 1], 2)
    assert_allclose([table["mean"][0], table["std"][0]], [numbers.mean(), numbers.std(ddof=0)])
    assert "\x1b" not in repr(table) and "<i> 67%" in repr(table)
    assert "<b>" not in (page := table._repr_html_()) and "<i>" not in page
    assert len(pd.DataFrame(table.to_dict())) == 2


def test_the_plot_draws_the_true_histogram():
    data = np.random.default_rng(4).integers(0, 10, 500)
    frame = pd.DataFrame({"$\\bad{": data, "tag": "$\\x", "none": np.nan, "far": np.inf})
    figure = ogive.Sketch().update(frame).plot()
    heights, counts = figure.axes[0].patches[0].get_data().values, np.bincount(data)
    assert_allclose(heights / heights.max(), counts / counts.max())
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="64 columns"):
        ogive.Sketch().update(np.ones((1, 65))).plot()


def test_means_between_two_microseconds_are_printed():
    frame = pd.DataFrame({"wait": pd.to_timedelta([1, 2, 4], unit="s"), "x": 1})
    frame["at"] = pd.Timestamp("2024-01-01", tz="UTC") + frame["wait"]
    lines = repr(ogive.sketch(frame).describe()).splitlines()
    assert len(lines) == 4 and "0:00:02.333333" in lines[1] and "00:00:02.333333Z" in lines[3]
    lines = repr(ogive.sketch(frame, by="at").describe()).splitlines()
    assert len(lines) == 7 and lines[1].startswith("2024-01-01T00:00:01Z ")


def test_a_histogram_may_span_all_of_float64():
    sketch = ogive.Sketch().update([-1.5e308, 1, 1.5e308])
    for span in (None, (-1.5e308, 1.5e308)):
        weights, edges = sketch.histogram(2, range=span)
        assert (weights.tolist(), edges.tolist()) == ([1, 2], [-1.5e308, 0, 1.5e308])


def test_the_least_error_is_printed_as_a_bound():
    assert 0 < float(format_error(5e-324).removesuffix("%")) < 1e-290
