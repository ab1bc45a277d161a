import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from sketch.test_sketch import hostile_table
from truth import exact_shares

import ogive


@pytest.mark.parametrize("epsilon", [0, 1e-3, 0.05])
@pytest.mark.parametrize("shift", [0, 0.01, 1])
def test_the_interval_holds_scipys_statistic(epsilon, shift):
    old, new = hostile_table(0, 40_000), hostile_table(1, 25_000) + shift
    sketches = [ogive.Sketch(epsilon).update(each) for each in (old, new)]
    drift = ogive.compare(*sketches)
    pairs = zip(old.T, new.T, strict=True)
    true = [scipy.stats.ks_2samp(a[a == a], b[b == b], method="asymp").statistic for a, b in pairs]
    assert ((drift.low - 1e-15 <= true) & (true <= drift.high + 1e-15)).all()
    widest = 2 * (sketches[0].error_bound + sketches[1].error_bound)
    assert (drift.high - drift.low <= widest + 1e-15).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_interval_holds_the_weighted_distance(seed):
    random = np.random.default_rng(seed)
    sides = [
        (random.normal(size=n).round(seed % 5 + 1), random.lognormal(0, seed % 4, n))
        for n in random.choice([5, 3000, 30_000], 2)
    ]
    drift = ogive.compare(*(ogive.Sketch(0.01).update(*side) for side in sides))
    points = np.concatenate([values for values, _ in sides])
    before, after = (exact_shares(*side, points)[1] for side in sides)
    assert drift.low - 1e-15 <= abs(before - after).max() <= drift.high + 1e-15  # the truth rounds


@pytest.mark.parametrize("most", [3, 30, 1024])
@pytest.mark.parametrize("seed", range(6))
def test_the_interval_holds_the_total_variation(most, seed):
    random = np.random.default_rng(seed)
    sides = [
        (random.zipf(a, 4000) % 200, random.random(4000) ** (seed % 2))
        for a in (1.3, 1.3 + seed / 5)
    ]
    sketches = (ogive.Sketch(categorical=[0], max_categories=most).update(*side) for side in sides)
    drift = ogive.compare(*sketches)
    before, after = (np.bincount(*side, 200) / side[1].sum() for side in sides)
    assert drift.low - 1e-15 <= abs(before - after).sum() / 2 <= drift.high + 1e-15
    assert most < 200 or drift.high - drift.low < 2 * 8500 * 2.0**-52  # the stated margin


def test_psi_is_near_its_definition():
    random = np.random.default_rng(0)
    old, new = random.normal(size=50_000), random.normal(0.4, 1.2, 50_000)
    edges = [-np.inf, *np.quantile(old, np.arange(1, 10) / 10), np.inf]
    a, b = (np.histogram(each, edges)[0] / 50_000 for each in (old, new))
    drift = ogive.compare(ogive.Sketch().update(old), ogive.Sketch().update(new))
    assert_allclose(drift.psi, ((b - a) * np.log(b / a)).sum(), 0.02)


def test_columns_are_matched_by_name():
    old = pd.DataFrame({"gone": 1, "x": [1, 2], "tag": ["a", "b"], "empty": ["a", "b"]})
    new = pd.DataFrame({"empty": None, "tag": ["a", "a"], "x": [1, 2], "added": 1})
    drift = ogive.compare(ogive.sketch(old), ogive.sketch(new))
    assert (drift.columns, drift.only_old, drift.only_new) == (
        ["x", "tag", "empty"],
        ["gone"],
        ["added"],
    )
    assert_allclose([drift.low, drift.high], [[0, 0.5, np.nan]] * 2)
    assert "Only in old: 'gone'" in repr(drift) and drift.to_dict()["new missing"] == [0, 0, 1]
    assert len(drift.plot().axes) == 3


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (ogive.Sketch().update(["a"]), "numbers in old, but text in new"),
        (ogive.Sketch().update([[1, 2]]), "cannot be matched"),
        (ogive.GroupedSketch(), "groups\\[key\\]"),
    ],
)
def test_what_cannot_be_compared(new, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ogive.compare(ogive.Sketch().update([1]), new)


def test_rounded_sums_of_weights_are_no_drift():
    values, tenths = np.arange(100_000), np.full(100_000, 0.1)
    table, settings = np.column_stack([values, values % 3 == 0]), {"epsilon": 0, "categorical": [1]}
    plain, weighted = (ogive.Sketch(**settings).update(table, each) for each in (None, tenths))
    assert ogive.compare(plain, weighted).low.tolist() == [0, 0]
    low, high = weighted[0].quantile_bounds(0.5)
    assert low <= 49_999 <= high


@pytest.mark.parametrize("sign", [1, -1])
def test_psi_sees_a_dominant_value_lose_weight(sign):
    old, new = (ogive.Sketch().update([0, sign], weights) for weights in ([5, 95], [95, 5]))
    assert_allclose(ogive.compare(old, new).psi, 1.8 * np.log(19))


def test_float32_on_one_side_is_pointed_out():
    values = np.array([0.1, 0.2, 0.3])
    with pytest.warns(UserWarning, match="float32 on one side only.* at most 0.0000"):
        drift = ogive.compare(ogive.sketch(values), ogive.sketch(values.astype(np.float32)))
    assert drift.low == 1 / 3


def test_the_least_weights_compare_as_any_others():
    tiny, plain = (
        ogive.compare(*(ogive.Sketch().update(x, [weight] * 3) for x in ([1, 2, 3], [2, 3, 3])))
        for weight in (5e-324, 1)
    )
    assert_allclose([tiny.low, tiny.high, tiny.psi], [plain.low, plain.high, plain.psi])
