"""`Sketch.bins` with a budget for each column, and with `like=`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import ogive
from ogive.sklearn import QuantileBinner


def bins_of(rows, *arguments, **options):
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    return ogive.Sketch().update(rows).bins(*arguments, **options)


def sizes(bins):
    return [len(edges) + 1 for edges in bins.edges]


def changed(old, new, rows):
    return np.mean(old.transform(rows) != new.transform(rows))


WIDE = {"a": np.arange(400), "b": np.arange(400), "c": [f"{i:03}" for i in range(400)]}


def test_each_column_has_its_budget_and_keeps_it():
    bins = bins_of(WIDE, {"a": 8, -1: 300})
    assert (sizes(bins), bins.missing_code) == ([8, 255, 300], 300)
    assert np.array_equal(bins.edges[0], bins_of(WIDE, 8).edges[0])
    assert bins_of(WIDE, {"a": 4, "b": 9, "c": 2}).missing_code == 9
    for old in (ogive.Bins.from_json(bins.to_json()), ogive.from_bytes(bins.to_bytes())):
        assert bins_of(WIDE, like=old).to_json() == bins.to_json()
    with pytest.warns(UserWarning, match="no longer suit column 'b', so"):
        lowered = bins_of(WIDE, {"b": 16}, like=bins)
    assert (sizes(lowered), lowered.missing_code) == ([8, 16, 300], 300)
    assert np.bincount(lowered.transform(pd.DataFrame(WIDE))[:, 1]).max() <= 2 * 400 / 16


@pytest.mark.parametrize(
    ("max_bins", "cause"),
    [({"z": 3}, "no column 'z'"), ({"a": 0}, "column 'a' must be"), ({"a": 2, 0: 3}, "only once")],
)
def test_bad_budgets(max_bins, cause):
    with pytest.raises(ValueError, match=cause):
        bins_of(WIDE, max_bins)


@pytest.mark.parametrize("spell", [str, int])
def test_no_code_ever_changes_hands_along_a_chain(spell):
    random, bins, owners = np.random.default_rng(0), None, {}
    for month in range(12):
        values = [spell(each) for each in 100 - 3 * month - random.integers(0, 8, 50)]
        sketch = ogive.Sketch(categorical=[0]).update(values)
        bins = sketch.bins(None if bins else 24, like=bins)
        bins = (
            ogive.Bins.from_json(bins.to_json()) if month % 2 else ogive.from_bytes(bins.to_bytes())
        )
        named = [*bins.categories[0], spell(-1), None]
        codes = bins.transform(np.array(named, object)).tolist()
        assert codes == [bins.transform_one([each])[0] for each in named]
        assert all(
            owners.setdefault(code, each) == each for code, each in zip(codes, named, strict=True)
        )
        assert sorted(codes) == sorted(owners)
    assert sorted(owners) == [*range(25)]


def test_the_heaviest_new_categories_take_the_last_codes():
    new = bins_of([*"abbbccz"], like=bins_of(["z"], 4))
    assert new.transform([*"zabc"]).tolist() == [0, 1, 2, 3]
    assert (new.categories, new.other_codes) == ([["z", "b", "c"]], [1])


def test_columns_may_come_and_go_and_be_empty():
    old = bins_of({"gone": [1, 2], "t": ["b", "c"], "x": [1, 2], "late": [None, None]})
    new = bins_of({"added": [5, 6], "late": ["u", "v"], "x": [1, 2], "t": [None, None]}, like=old)
    assert new.columns == ["t", "x", "late", "added"]
    assert new.transform_one({"t": "c", "x": 2, "late": "v", "added": 5}) == [1, 1, 2, 0]
    assert bins_of([[1, "a", 2, 3]], like=old).columns == old.columns


@pytest.mark.parametrize(
    ("rows", "options", "error", "cause"),
    [
        ({"t": [1]}, {}, TypeError, "'t' held text, but now holds numbers"),
        ({"x": ["a"]}, {}, TypeError, "'x' held numbers, but now holds text"),
        ({"x": pd.to_datetime(["2024-01-01"])}, {}, TypeError, "'x' held numbers"),
        ({"y": [1]}, {}, ValueError, "no column of the earlier bins"),
        ([1], {}, ValueError, "cannot be matched"),
        ({"t": ["a"]}, {"max_bins": 9}, ValueError, "missing value the code 8"),
        ({"t": ["a"]}, {"max_bins": 2}, ValueError, "keep their 3 codes"),
        ({"t": ["a"]}, {"like": [[1]]}, TypeError, "must be a Bins"),
    ],
)
def test_refusals(rows, options, error, cause):
    old = bins_of({"t": ["a", "b"], "x": [1, 2]}, 8)
    with pytest.raises(error, match=cause):
        bins_of(rows, **{"like": old} | options)


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_steady_data_moves_no_edge(max_bins):
    first, second = np.random.default_rng(1).lognormal(size=(2, 50_000, 2))
    old = bins_of(first, max_bins)
    assert bins_of(second, like=old) == old != bins_of(second, max_bins)


@pytest.mark.parametrize("centre", [-9, -1, 0, 2, 9])
@pytest.mark.parametrize("max_bins", [16, 255])
def test_a_heavy_bin_moves_only_the_edges_near_it(centre, max_bins):
    random = np.random.default_rng(2)
    first = random.normal(size=50_000)
    both = np.append(first, random.normal(centre, 0.01, 10_000))
    old = bins_of(first, max_bins)
    new = bins_of(both, like=old)
    assert np.bincount(new.transform(both)).max() <= 2.15 * len(both) / max_bins
    assert 0 < changed(old, new, first) < 0.3 < changed(old, bins_of(both, max_bins), first)
    assert bins_of(both, like=new) == new


def test_a_new_value_shifts_no_codes_above_it():
    values = np.array([0, 1, 2, 4, 5, 6, 7, 8, 9])
    old = bins_of(values)
    assert bins_of(np.append(values, [3, -1]), like=old) == old
    assert bins_of(np.append(values, [10, 11]), like=old).transform([9, 10, 11]).tolist() == [
        8,
        9,
        10,
    ]
    crowded = bins_of(np.append(values, [2.25, 2.5]), like=old)
    assert crowded.transform(values).tolist() == [*range(9)]
    assert crowded != old
    rare = bins_of([0] * 9 + [8] + [10] * 9, like=bins_of([0, 10]))
    assert rare.transform([0, 10]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "then", "codes"),
    [
        ([0], [0] + [1] * 50, [0, 1]),
        ([1], [0] + [1] * 500, [0, 1]),
        ([0, 1], [0, 1] + [2] * 50, [0, 1, 2]),
        ([0.1, 0.2], [0.1, 0.2] + [0.3] * 50, [0, 1, 2]),
    ],
)
def test_a_column_of_few_values_tells_a_new_one_apart(first, then, codes):
    assert bins_of(then, like=bins_of(first)).transform(np.unique(then)).tolist() == codes


@pytest.mark.parametrize("step", [-0.1, 0.1])
def test_long_drift_keeps_most_codes_or_says_so(step):
    random = np.random.default_rng(4)
    bins, n_warned = bins_of(random.normal(size=3000), 64), 0
    for month in range(1, 30):
        rows = random.normal(step * month, size=3000)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            old, bins = bins, bins_of(rows, like=bins)
        n_warned += len(caught)
        assert bins == bins_of(rows, 64) if caught else changed(old, bins, rows) <= 0.51
    assert 0 < n_warned < 10
    assert len(np.unique(bins.transform(rows))) > 56


@pytest.mark.filterwarnings("ignore:the earlier edges")
def test_any_change_leaves_valid_bins_within_twice_even():
    random = np.random.default_rng(3)
    for _ in range(150):
        max_bins, bins = int(random.integers(1, 20)), None
        for _ in range(3):
            values = (random.normal(size=random.integers(1, 200)) * 3 + random.normal() * 5).round(
                random.integers(0, 3)
            )
            values[: random.integers(0, 3)] = random.choice([-np.inf, np.inf, 0])
            sketch = ogive.Sketch(0).update(values, random.exponential(size=len(values)) ** 2)
            old, bins = bins, sketch.bins(max_bins, like=bins)
            assert ogive.Bins(bins.edges, max_bins=max_bins) == bins == sketch.bins(like=bins)
            distinct = np.unique(values)
            loads = np.minimum(np.diff(sketch.rank(distinct), prepend=0) * max_bins, 1)
            fresh = np.bincount(sketch.bins(max_bins).transform(distinct), loads).max()
            assert np.bincount(bins.transform(distinct), loads).max() <= max(2, fresh) + 1e-6
            assert old is None or sizes(bins) >= sizes(old) or bins == sketch.bins(max_bins)


def test_a_booster_never_gives_a_code_to_another_category():
    rows = pd.DataFrame({"t": [*"zyab"] * 50, "x": range(200)})
    steady = bins_of(rows, like=bins_of(rows[:100]))
    assert ogive.Booster(bins=steady, n_trees=1).fit(rows, rows["x"]).bins == steady
    with pytest.raises(ValueError, match="codes of column 't' are not the places"):
        ogive.Booster(bins=bins_of(rows, like=bins_of(rows[:2])))


def test_the_binner_keeps_codes_from_batch_to_batch():
    old = bins_of({"t": ["m", "n", "n"], "x": [1, 2, 3]}, {"x": 4})
    rows = pd.DataFrame({"x": [1, 1], "t": ["k", "n"]})
    binner = clone(QuantileBinner(like=old)).fit(rows).partial_fit(rows.assign(t="a"))
    codes = binner.transform(pd.DataFrame({"x": [1, 2, 3, 3, 3], "t": [*"mn?ka"]}))
    assert codes.T.tolist() == [[0, 1, 2, 2, 2], [0, 1, 2, 3, 4]]
    values = binner.inverse_transform(codes)
    assert values[:, 1].tolist() == ["m", "n", None, "k", "a"]
    assert np.searchsorted(binner.bins_.edges[0], values[:, 0].tolist()).tolist() == [0, 1, 2, 2, 2]
    with pytest.raises(ValueError, match="keep their 5 codes"):
        binner.set_params(max_bins={"t": 2}).partial_fit(rows)
    assert binner.sketch_.count.tolist() == [4, 4]
    assert sizes(QuantileBinner({"a": 8}).fit(pd.DataFrame(WIDE)).bins_) == [8, 255, 255]
