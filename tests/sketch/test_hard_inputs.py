"""Small inputs of the kinds that have broken other libraries."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from truth import assert_certified

import ogive
from ogive import Histogram, Sketch

GRID = np.linspace(0, 1, 1001)


def edges_of(data, weights=None, max_bins=255):
    return [edges.tolist() for edges in Sketch().update(data, weights).bins(max_bins).edges]


@pytest.mark.parametrize("n_rows", [8, 1_000_000])
def test_outliers_of_no_weight(n_rows):
    data = np.random.default_rng(0).normal(size=n_rows)
    padded, weights = np.append(data, [-1e9, 1e9]), np.append(np.ones(n_rows), [0, 0])
    assert_certified(Sketch().update(padded, weights), data)


def test_outliers_of_no_weight_leave_exact_edges_alone():
    data = np.random.default_rng(0).normal(size=8)
    padded, weights = np.append(data, [-1e9, 1e9]), np.append(np.ones(8), [0, 0])
    midpoints = np.sort(data)[1:-1].reshape(3, 2).mean(axis=1)
    np.testing.assert_allclose(edges_of(padded, weights, 4), [midpoints], atol=1e-7)


def test_outliers_of_no_weight_take_no_bin_from_a_million_rows():
    data = np.random.default_rng(0).normal(size=1_000_000)
    padded = np.append(data, np.repeat([-1e9, 1e9], 250_000))
    [edges] = edges_of(padded, np.arange(len(padded)) < len(data), 4)
    shares = [(data <= edge).mean() for edge in edges]
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.75], atol=2e-3)


AB, BA = pd.DataFrame({"a": [1.0], "b": [10.0]}), pd.DataFrame({"b": [20.0], "a": [2.0]})
ROW = [[1.0, 10.0]]


@pytest.mark.parametrize(
    "start",
    [
        lambda: Sketch().update(ROW).update(AB),
        lambda: Sketch().update(ROW).update(AB[:0]),
        lambda: Sketch().update(ROW).update(AB, [0]),
        lambda: Sketch().update(AB[:0]).update([]).update(ROW),
        lambda: Sketch().update(AB, [0]).update(ROW),
        lambda: Sketch().update(AB, [0]).update(BA).update(ROW),
        lambda: Sketch().update(ROW).merge(Sketch().update(AB)),
        lambda: Sketch().update(ROW) + Sketch().update(AB),
        lambda: Sketch().update(AB) + Sketch().update(ROW),
        lambda: Sketch().update(AB[:0]) + Sketch().update(ROW),
        lambda: (Sketch().update(BA[:0]) + Sketch().update(AB)).update(ROW),
    ],
)
def test_the_first_frame_gives_the_names(start):
    sketch = ogive.from_bytes(start().to_bytes()).update(BA).merge(Sketch().update(BA))
    assert sketch.columns == ["a", "b"]
    assert (sketch.min.tolist(), sketch.max.tolist()) == ([1, 10], [2, 20])


def test_a_frame_with_no_rows_does_not_bar_other_columns():
    assert Sketch().update(AB[:0]).update(AB.add_prefix("x")).columns == ["xa", "xb"]
    assert Sketch().update(AB[:0]).update([[1, 2, 3]]).columns is None


@pytest.mark.parametrize("reopen", [lambda s: s, lambda s: ogive.from_bytes(s.to_bytes())])
def test_the_first_frame_with_rows_fixes_the_order(reopen):
    def after(*batches):
        sketch = Sketch()
        for batch in batches:
            sketch = reopen(sketch.update(*batch))
        return sketch.columns, sketch.max.tolist()

    assert after([AB[:0]], [BA]) == (["b", "a"], [20, 2])
    assert after([AB[:0]], [BA, [0]], [AB]) == (["b", "a"], [10, 1])
    assert after([AB[:0]], [BA[:0]], [ROW]) == (["a", "b"], [1, 10])
    assert after([AB[:0]], [ROW], [BA.add_prefix("x")]) == (["xb", "xa"], [20, 10])
    with pytest.raises(ValueError, match="absent columns"):
        after([AB[:0]], [ROW], [AB], [BA.add_prefix("x")])
    guessed, named = Sketch().update(AB[:0]).update(ROW), Sketch().update(AB.add_prefix("x"))
    assert (reopen(guessed) + named).columns == (named + reopen(guessed)).columns == ["xa", "xb"]


def test_a_series_that_names_no_column_is_refused():
    sketch = Sketch().update(AB).update(BA)
    assert sketch.rank(pd.Series({"median": 5})).tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"'x', 'y' name no column.*to_numpy"):
        sketch.rank(row := pd.Series({"x": 2, "y": 10}))
    assert sketch.rank(row.to_numpy()).tolist() == [1, 0.5]


def test_numbers_as_labels():
    sketch = Sketch().update(pd.DataFrame({1: [0, 1], 0: [10, 11]}))
    for index in (pd.RangeIndex(2), [0, 1]):
        assert sketch.rank(pd.Series([10, 1], index)).tolist() == [1, 0.5]
    assert sketch.rank(pd.Series([1, 10], [7, 1])).tolist() == [1, 0.5]


def test_rank_matches_a_series_by_label():
    sketch = Sketch().update(AB).update(BA)
    assert sketch.rank(pd.Series({"b": 10, "a": 2})).tolist() == [1, 0.5]
    assert sketch.rank(pd.Series({"b": 10, "note": "x", "a": 2})).tolist() == [1, 0.5]
    assert sketch.rank(pd.Series([2, 10])).tolist() == [1, 0.5]
    assert sketch.rank(pd.Series([2, 10], [7, 3])).tolist() == [1, 0.5]
    assert Sketch().update(AB[["a"]]).rank(pd.Series({"z": 1})).tolist() == [1]
    with pytest.raises(ValueError, match="absent columns: 'a'"):
        sketch.rank(pd.Series({"b": 10, "c": 2}))


@pytest.mark.filterwarnings("ignore:float64 cannot hold")
def test_rank_finds_a_number_where_update_put_it():
    prices = [Decimal(cents) / 100 for cents in (10, 20, 30, 40)]
    assert Sketch().update(prices).rank(prices).tolist() == [0.25, 0.5, 0.75, 1]
    large = np.array([2**60 + 255, 2**61 + 511])
    assert Sketch().update(large).rank(large).tolist() == [0.5, 1]


def test_a_column_present_only_on_rows_of_no_weight():
    sketch = Sketch().update([[np.nan, 1], [np.nan, 2], [7, 3]], [1, 1, 0])
    assert [edges.tolist() for edges in sketch.bins().edges] == [[], [1.5]]
    assert (sketch.count.tolist(), sketch.missing.tolist()) == ([0, 2], [2, 0])
    np.testing.assert_array_equal(sketch.quantile(1), [np.nan, 2])


@pytest.mark.parametrize("heavy", [1e9, 1e30])
def test_one_very_heavy_row(heavy):
    data, weights = np.repeat([0.0, 1.0], 100), np.append(heavy, np.ones(199))
    bins = Sketch().update(data, weights).bins(2)
    counts = Histogram(bins).update(bins.transform(data), weights, weights).count
    assert counts.ravel().tolist() == [100, 100, 0]


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_scaled_weights(scale):
    data, weights = np.random.default_rng(1).exponential(size=(2, 200_000))
    plain, scaled = (Sketch().update(data, weights * factor) for factor in (1, scale))
    np.testing.assert_array_equal(plain.quantile(GRID), scaled.quantile(GRID))


@pytest.mark.parametrize("sign", [1, -1])
def test_spare_bins_go_to_the_tail(sign):
    few = sign * np.append(np.zeros(98), [1, 2])
    assert sorted(np.bincount(Sketch().update(few).bins(3).transform(few))) == [1, 1, 98]
    many = sign * np.append(np.zeros(90_000), np.random.default_rng(2).exponential(size=10_000))
    load = np.sort(np.bincount(Sketch().update(many).bins(11).transform(many)))
    np.testing.assert_allclose(load, [1000] * 10 + [90_000], rtol=0.02)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_both_zeros_are_one_value(tier, dtype):
    data = np.tile(np.array([-0.0, 0.0, -0.0, 1, -1, 2, -2], dtype), 20_000)
    sketch = Sketch().update(data)
    assert sketch.bins().transform(data).tolist() == [2, 2, 2, 3, 1, 4, 0] * 20_000
    assert not np.signbit(sketch.quantile(0.5))


def test_fewer_values_than_bins():
    assert edges_of([[1, 5], [2, 5], [3, 5], [2, 5]], max_bins=10) == [[1.5, 2.5], []]


def test_missing_values():
    values = np.arange(100.0)
    data = np.column_stack([values, np.where(values % 2, np.nan, values), values * np.nan])
    assert edges_of(data, None, 8) == [
        *edges_of(values, None, 8),
        *edges_of(values[::2], None, 8),
        [],
    ]
    assert Sketch().update(data).bins(8).transform([[np.nan] * 3]).tolist() == [[8, 8, 8]]


def test_quantiles_never_fall():
    answers = Sketch().update([1e308] * 500 + [1e-300, 0.1, 0.3]).quantile(GRID)
    assert (np.diff(answers) >= 0).all()
    assert (answers[0], answers[-1]) == (1e-300, 1e308)


def test_weights_of_narrow_dtypes_sum_exactly():
    assert (
        Sketch().update(np.ones(1001), np.float32([2**24] + [1] * 1000)).total_weight
        == 2**24 + 1000
    )
    assert Sketch().update(np.arange(3), np.uint16([60_000] * 3)).total_weight == 180_000


def test_large_integers_warn_by_column():
    data = np.column_stack([np.arange(4) << 60, 2**60 + np.arange(4)])
    with pytest.warns(UserWarning, match="of column 1:"):
        Sketch().update(data)
    with pytest.warns(UserWarning, match="of column 0:"):
        Sketch().update([2**60 + 1, 0.5])


def test_sorted_shards_give_exact_quartiles():
    shards = [Sketch().update(part) for part in np.split(np.arange(1, 101), 10)]
    assert sum(shards, Sketch()).quantile([0, 0.25, 0.5, 0.75, 1]).tolist() == [1, 25, 50, 75, 100]


def test_empty_changes_nothing():
    data = np.arange(6.0).reshape(3, 2)
    padded = Sketch().update([])
    for batch in (data[:0], data[:1], [], data[:0], data[1:], data[:0]):
        padded = ogive.from_bytes(padded.to_bytes()).update(batch)
    padded.merge(ogive.from_bytes(Sketch().to_bytes())).update(data, [0, 0, 0])
    assert padded.to_bytes() == Sketch().update(data[:1]).update(data[1:]).to_bytes()
    assert np.isnan([Sketch().quantile(0.5), Sketch().rank(0), Sketch().min]).all()
    assert Sketch().update(data[:0]).count.tolist() == [0, 0]


def test_a_float64_batch_between_float32_ones():
    random = np.random.default_rng(3)
    batches = [random.normal(size=n).astype(t) for n in (100, 40_000) for t in ("f4", "f8", "f4")]
    sketch = Sketch()
    for batch in batches:
        sketch.update(batch)
    assert_certified(sketch, np.concatenate(batches))


def test_ten_thousand_columns():
    data = np.random.default_rng(4).normal(size=(21, 10_000)).astype(np.float32)
    sketch = Sketch().update(data)
    np.testing.assert_array_equal(sketch.quantile(0.5), np.median(data, axis=0))
    np.testing.assert_array_equal(sketch.bins().transform(data), data.argsort(0).argsort(0))


def test_a_hundred_million_rows():
    batch = np.random.default_rng(5).permutation(1_000_000).astype(np.float32)
    sketch = Sketch()
    for _ in range(100):
        sketch.update(batch)
    assert sketch.count == sketch.total_weight == 10**8
    assert np.abs(sketch.quantile(GRID) / 1e6 - GRID).max() <= sketch.error_bound + 1e-6 <= 1e-3
