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
    true = np.maximum(true, abs(np.isnan(old).mean(axis=0) - np.isnan(new).mean(axis=0)))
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
        ["x", "tag", "empty", "gone"],
        ["gone"],
        ["added"],
    )
    assert_allclose([drift.low, drift.high], [[0, 0.5, 1, 1]] * 2)
    assert drift.cause.tolist() == ["values", "values", "no values", "gone"]
    assert "Only in old: 'gone'" in repr(drift) and drift.to_dict()["new missing"] == [0, 0, 1, 1]
    assert len(drift.plot().axes) == 4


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


@pytest.mark.parametrize("settings", [{}, {"epsilon": 0.05}, {"categorical": [0]}])
def test_a_float32_copy_is_no_drift(settings):
    random = np.random.default_rng(0)
    n_rows = 20_000
    table = np.column_stack(
        [
            random.integers(0, 10, n_rows) / 10,
            np.where(random.random(n_rows) < 0.5, 0.1, random.normal(size=n_rows)),
            1.7e9 + 1001 * random.integers(0, 300, n_rows),
        ]
    )
    wide, narrow = (ogive.Sketch(**settings).update(table.astype(each)) for each in ("f8", "f4"))
    for drift in (ogive.compare(wide, narrow), ogive.compare(narrow, wide)):
        assert drift.low.tolist() == [0, 0, 0] and drift.high[0] == drift.psi[0] == 0


@pytest.mark.parametrize("stuck", [0.0, 1.7e9, 2.0**40])
def test_a_stuck_column_is_no_float32_copy(stuck):
    live = ogive.Sketch().update(stuck + np.arange(1, 60) * (1 if stuck else 1e-60))
    dead = ogive.Sketch().update([stuck] * 100)
    assert ogive.compare(live, dead).low == ogive.compare(dead, live).low == 1


def test_differences_too_fine_for_float32_count_between_float64_sides():
    values = 1e9 + np.array([1, 2, 3])
    assert ogive.compare(ogive.sketch(values), ogive.sketch(values + 3)).low == 1


@pytest.mark.parametrize("value", [1.5, "a", pd.Timestamp("2024-01-01")])
@pytest.mark.parametrize(
    ("n_old", "n_new", "true", "cause"),
    [
        (100, 10, 0.9, "missing"),
        (40, 70, 0.3, "missing"),
        (100, 0, 1, "no values"),
        (1, 0, 1, "no values"),
        (0, 100, 1, "no values"),
        (30, 30, 0, "values"),
        (0, 0, 0, "values"),
    ],
)
def test_values_that_go_missing_are_drift(value, n_old, n_new, true, cause):
    old, new = ([value] * n + [None] * (100 - n) for n in (n_old, n_new))
    plain = [ogive.Sketch().update(each) for each in (old, new)]
    keyed = [ogive.GroupedSketch().update("k", each)["k"] for each in (old, new)]
    for drift in (ogive.compare(*plain), ogive.compare(*keyed)):
        assert (drift.low, drift.high, drift.cause) == (true, true, cause)
        assert drift.psi > 0.25 if true else drift.psi == 0


def test_missing_cells_count_by_weight_and_fade():
    old = ogive.Sketch().update([1.0] * 100)
    heavy = ogive.Sketch().update([1.0] * 100 + [np.nan], [0.1] * 100 + [90])
    drift = ogive.compare(old, heavy)
    assert drift.low <= 0.9 <= drift.high < drift.low + 1e-12
    died = ogive.Sketch().update([1.0] * 10_000).decay(2.0**-30).update([np.nan] * 10)
    healed = ogive.Sketch().update([np.nan] * 10_000).decay(2.0**-30).update([1.0] * 10)
    assert ogive.compare(old, died).low > 0.999 and ogive.compare(old, healed).high < 0.001


def test_a_side_without_rows_is_as_far_as_can_be():
    frame = pd.DataFrame({"x": [1.0], "tag": ["a"], "empty": [None]})
    full = ogive.sketch(frame)
    window = ogive.Window(full, panes=2).advance(2)
    for new in (ogive.Sketch(), ogive.Sketch().update(frame[:0]), window.merged()):
        drift = ogive.compare(full, new)
        assert (drift.low.tolist(), {*drift.cause}) == ([1, 1, 1], {"no rows"})
        assert len(drift.plot().axes) == 3


def test_a_column_that_never_had_values_may_go():
    frame = pd.DataFrame({"x": [1.0], "empty": [None]})
    assert ogive.compare(ogive.sketch(frame), ogive.sketch(frame[["x"]])).high.max() == 0


def test_two_columns_of_one_sketch_can_be_compared():
    sketch = ogive.sketch(pd.DataFrame({"a": [1, 2], "b": [2, 3]}))
    assert ogive.compare(sketch["a"], sketch["b"]).low == 0.5


@pytest.mark.parametrize(
    ("n_old", "n_unseen"), [(100, 1), (100, 100), (100, 10**9), (900, 10**9), (5000, 3)]
)
def test_rows_that_move_to_unseen_categories_show(n_old, n_unseen):
    random = np.random.default_rng(0)
    leading = np.repeat(np.arange(-9, 0), 1000)  # which keep their shares
    old, new = (random.integers(0, n_old, 91_000) for _ in range(2))
    steady = new.copy()
    new[:70_000] = n_old + random.integers(0, n_unseen, 70_000)
    old, new, steady = (
        ogive.Sketch(categorical=[0]).update(np.append(leading, each))
        for each in (old, new, steady)
    )
    drift = ogive.compare(old, new)
    assert drift.psi > 0.25 and drift.low > 0.05 and drift.cause == "new categories"
    assert ogive.compare(old, steady).psi < 0.01


def test_a_steady_long_tail_keeps_psi_low():
    values = np.random.default_rng(0).zipf(1.3, (2, 3000))
    assert np.isin(values[1], values[0], invert=True).mean() > 0.1
    assert ogive.compare(*(ogive.Sketch(categorical=[0]).update(x) for x in values)).psi < 0.03


def test_the_least_weights_compare_as_any_others():
    tiny, plain = (
        ogive.compare(*(ogive.Sketch().update(x, [weight] * 3) for x in ([1, 2, 3], [2, 3, 3])))
        for weight in (5e-324, 1)
    )
    assert_allclose([tiny.low, tiny.high, tiny.psi], [plain.low, plain.high, plain.psi])


@pytest.mark.parametrize("value", [1.0, "a"])
@pytest.mark.parametrize("factor", [1, 0.5, 2.0**-40])
def test_a_key_knows_the_weight_of_its_missing_cells(factor, value):
    random = np.random.default_rng(0)
    unbroken, restored, true = ogive.GroupedSketch(), ogive.GroupedSketch(), np.zeros((3, 2))
    for step, n_rows in enumerate([100_000, 7, 100, 1, 50_000, 100, 100]):
        keys = random.integers(0, 3, n_rows)
        is_missing = (keys > 0) & (random.random(n_rows) < step / 6)
        weights = np.where(is_missing, 99.1, random.integers(0, 2, n_rows)) if step > 1 else None
        batch = keys, pd.Series(np.where(is_missing, None, value)).infer_objects(), weights
        true *= factor
        np.add.at(true, (keys, is_missing * 1), 1 if weights is None else weights)
        unbroken.decay(factor).update(*batch)
        restored = ogive.from_bytes(restored.decay(factor).update(*batch).to_bytes())
    others = ogive.GroupedSketch().update([5, 0], [value, value])
    for groups in (unbroken, restored, others + unbroken, unbroken + others):
        for key in (1, 2):
            drift = ogive.compare(ogive.Sketch().update([value]), groups[key])
            assert_allclose([drift.low, drift.high], true[key, 1] / true[key].sum(), atol=1e-9)
    assert unbroken.to_bytes() == restored.to_bytes()
