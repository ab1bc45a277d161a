"""`Histogram.best_bins` against brute force, and bins whose categories share codes."""

import itertools
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import ogive

pytestmark = pytest.mark.filterwarnings("ignore:min_share=.* hides")
OBJECTIVES = ["gain", "information_value"]


def score(parts, whole, objective, min_share=0.0, monotone=None):
    """Of parts as rows of (gradient, hessian), or minus infinity if they break a limit.

    `whole` has the sums of both, and the number of rows.
    """
    g, h = np.array(parts, float).T
    if (h <= 0).any() or (h < min_share * whole[1] * (1 - 1e-13)).any():
        return -math.inf
    steps = np.diff(g / h)
    signs = {None: [0], "auto": [1, -1]}.get(monotone, [monotone])
    if not any((sign * steps >= -1e-13).all() for sign in signs):
        return -math.inf
    if objective == "gain":
        return (g * g / h).sum()
    totals = np.array([[whole[0]], [whole[1] - whole[0]]])
    if totals.min() < 1e-9:
        return -math.inf
    is_lacking = np.array([g, h - g]) < 1e-9
    events, others = np.where(is_lacking, 0, [g, h - g]) / totals
    extra = (is_lacking * (whole[1] / whole[2] / 2) / totals).sum(axis=0)
    return ((events - others) * np.log((events + extra) / (others + extra))).sum()


def runs(size, most):
    for count in range(most):
        for cuts in itertools.combinations(range(1, size), count):
            yield np.searchsorted(cuts, np.arange(size), "right")


def groupings(size, most, start=(0,)):
    if len(start) == size:
        yield np.array(start)
        return
    for group in range(min(max(start) + 2, most)):
        yield from groupings(size, most, (*start, group))


def summed(codes, sums):
    return np.stack([np.bincount(codes, each) for each in sums], 1)


def make_case(random, size, objective):
    """The sums of so many values, and then of missing ones. Some are pure, and many tie."""
    hessian = random.integers(1, 9, size + 1) * random.choice([1, 0.37])
    if objective == "gain":
        return np.stack([random.normal(size=size + 1).round(1) * hessian, hessian])
    return np.stack([random.integers(0, 6, size + 1) / 5 * hessian, hessian])


def histogram_of(values, sums):
    bins = ogive.Sketch().update(values).bins()
    return ogive.Histogram(bins).update(bins.transform([*values, None]), *sums)


def check_best(values, sums, candidates, most, **limits):
    bins = histogram_of(values, sums).best_bins(most, **limits)
    codes, whole = bins.transform(values), [*sums.sum(axis=1), sums.shape[1]]
    best = max(score(summed(each, sums[:, :-1]), whole, **limits) for each in candidates)
    assert codes.max() < most == bins.missing_code
    assert score(summed(codes, sums[:, :-1]), whole, **limits) == pytest.approx(best, 1e-10, 1e-12)
    assert best > -math.inf or not codes.any()
    return summed(codes, sums[:, :-1])


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("monotone", [None, 1, -1, "auto"])
def test_numbers_are_cut_as_brute_force_cuts_them(objective, monotone):
    random = np.random.default_rng(0)
    for _ in range(40):
        size, most = random.integers(1, 10), random.integers(1, 6)
        limits = {"monotone": monotone, "min_share": random.choice([0, 0.05, 0.2, 0.9])}
        sums = make_case(random, size, objective)
        check_best([*range(size)], sums, runs(size, most), most, objective=objective, **limits)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_categories_are_grouped_as_brute_force_groups_them(objective):
    random = np.random.default_rng(1)
    for _ in range(50):
        size, most = random.integers(1, 8), random.integers(1, 5)
        limits = {"objective": objective, "min_share": random.choice([0, 0.15, 0.3])}
        sums = make_case(random, size, objective)
        parts = check_best([*"abcdefg"[:size]], sums, groupings(size, most), most, **limits)
        assert (np.diff(parts[:, 0] / parts[:, 1]) >= 0).all()


def test_many_categories_are_cut_in_the_order_of_their_means():
    sums = make_case(np.random.default_rng(2), 18, "gain")
    places = np.argsort(np.argsort(sums[0, :-1] / sums[1, :-1]))
    candidates = (each[places] for each in runs(18, 4))
    check_best([f"{i:02}" for i in range(18)], sums, candidates, 4, objective="gain", min_share=0)


@pytest.mark.parametrize("monotone", [1, -1])
def test_long_frontiers_against_a_plain_recurrence(monotone, tier):
    random, size = np.random.default_rng(3), 70
    sums = np.stack(
        [monotone * np.arange(size + 1) + 9 * random.normal(size=size + 1), np.ones(71)]
    )
    totals = np.append(0, np.cumsum(sums[0, :-1]))
    with np.errstate(all="ignore"):
        lengths = np.arange(size + 1) - np.arange(size + 1.0)[:, None]
        means = (totals - totals[:, None]) / lengths  # [start, stop]
        gains = np.where(lengths > 0, means**2 * lengths, -np.inf)
    best = np.where(np.arange(size + 1)[:, None] == 0, gains, -np.inf)
    for _ in range(5):
        follows = monotone * means[:, :, None] <= monotone * means[None]
        best = np.maximum(best, np.where(follows, best[:, :, None], -np.inf).max(axis=0) + gains)
    bins = histogram_of([*range(size)], sums).best_bins(6, monotone=monotone, min_share=0)
    parts = summed(bins.transform(np.arange(size)), sums[:, :-1])
    assert score(parts, sums.sum(axis=1), "gain", 0, monotone) == pytest.approx(best[:, -1].max())


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("scale", [1e-300, 0.1, 1e300])
def test_equal_means_are_not_parted_at_any_scale(objective, scale):
    rates, weights = np.repeat([0.1, 0.7, 0.1], [4, 4, 1]), scale * np.arange(3, 12)
    histogram = histogram_of([*range(8)], (rates * weights, weights))
    assert histogram.best_bins(8, min_share=0, objective=objective).edges[0].tolist() == [3.5]


def test_nodes_are_summed_and_a_cut_lies_amid_empty_bins():
    histogram = ogive.Histogram(ogive.Bins([[1, 2, 3], [5]], columns=["a", "b"]), 2)
    assert [len(each) for each in histogram.best_bins(2).edges] == [0, 0]
    histogram.update([[0, 0], [3, 1]], [1, 2], [1, 1], [0, 1])
    assert [*map(list, histogram.best_bins(2, monotone={"b": -1}).edges)] == [[2], []]


@pytest.mark.parametrize(
    ("sums", "options", "cause"),
    [
        ((1, 1), {"max_bins": 0}, "max_bins"),
        ((1, 1), {"min_share": 5}, "min_share"),
        ((1, 1), {"min_share": math.nan}, "min_share"),
        ((1, 1), {"monotone": True}, "monotone"),
        ((1, 1), {"monotone": [1]}, "monotone"),
        ((1, 1), {"monotone": {"age": 1}}, "monotone: there is no column 'age'"),
        ((1, 1), {"objective": "iv"}, "objective"),
        ((1, -1), {}, "negative"),
        ((-1, 1), {"objective": "information_value"}, r"weights \* y"),
        ((2, 1), {"objective": "information_value"}, r"weights \* y"),
    ],
)
def test_refusals(sums, options, cause):
    histogram = ogive.Histogram(ogive.Bins([0.5])).update([0], sums[:1], sums[1:])
    with pytest.raises(ValueError, match=cause):
        histogram.best_bins(**{"max_bins": 2} | options)


def test_a_search_past_the_limit_is_refused():
    codes = np.arange(10_000)
    histogram = ogive.Histogram(ogive.Bins(codes[1:])).update(codes, codes, codes + 1)
    with pytest.raises(ValueError, match="start from 5,792 bins or fewer"):
        histogram.best_bins(8, monotone=1)


@pytest.fixture
def grouped():
    rows = pd.DataFrame({"text": [*"abcde"], "code": [7, 2**63 - 1, 9, 7, 9], "x": range(5)})
    fine = ogive.Sketch(categorical=["code"]).update(rows).bins()
    histogram = ogive.Histogram(fine).update(fine.transform(rows), [9, 0, 9, 0, 1], np.ones(5))
    return histogram.best_bins(2)


def test_shared_codes_are_the_same_by_every_way(grouped):
    assert (grouped.category_codes[0], grouped.other_codes) == ([1, 0, 1, 0, 0], [0, 1, None])
    rows = pd.DataFrame({"text": ["c", "e", "é", "z", None], "code": [2**63 - 1, 7, 9, 1, 1]})
    rows["x"] = 0
    expected = [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 1, 0], [2, 1, 0]]
    copies = [ogive.Bins.from_json(grouped.to_json()), pickle.loads(pickle.dumps(grouped))]
    copies.append(ogive.from_bytes(ogive.Histogram(grouped).to_bytes()).bins)
    for bins in [grouped, *copies]:
        assert bins == grouped
        assert bins.transform(rows).tolist() == expected
        assert bins.transform(rows.astype({"text": "category"})).tolist() == expected
        assert [*map(bins.transform_one, rows.to_dict("records"))] == expected


def test_json_with_codes_has_its_own_format_and_is_checked(grouped):
    fields = json.loads(grouped.to_json())
    assert fields["format"] == 3
    assert ogive.Bins.from_json(json.dumps(fields | {"other_codes": [1, 1, None]})) != grouped
    for other in (2, -1, 0.5, None):
        with pytest.raises(ValueError, match=r"do not fit|a code must"):
            ogive.Bins.from_json(json.dumps(fields | {"other_codes": [other, 1, None]}))


def test_a_booster_refuses_shared_codes(grouped):
    with pytest.raises(ValueError, match="codes of column 'text' are not the places"):
        ogive.Booster(bins=grouped)
