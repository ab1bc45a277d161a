"""Batches long enough for grids, whether or not their columns suit one."""

import numpy as np
import pandas as pd
import pytest
from truth import assert_certified, assert_tails, exact_shares, weighted_quantiles

import ogive
from ogive._compute.cpu import grids, sketching
from ogive._kernels.base import simd

N_ROWS = 70_001


def sprinkled(values, others, every):
    values = np.array(values, float)
    values[7::every] = np.resize(others, len(values[7::every]))
    return values


SUITED = {
    "normal": lambda random, n: random.normal(size=n),
    "uniform": lambda random, n: random.random(n),
    "log-normal": lambda random, n: random.lognormal(0, 3, n),
    "negative": lambda random, n: -random.exponential(size=n),
    "sorted": lambda random, n: np.sort(random.normal(size=n)),
    "few": lambda random, n: random.exponential(size=n).round(),
    "hundreds": lambda random, n: random.integers(-300, 300, n) / 4,
    "far whole numbers": lambda random, n: 2**23 - random.integers(1, 700, n),
    "thousands of whole numbers": lambda random, n: random.integers(-900, 7000, n),
    "repeating": lambda random, n: np.resize(random.normal(size=12_000), n),
    "half zeros": lambda random, n: sprinkled(random.normal(size=n), [0, -0.0], 2),
    "a sentinel": lambda random, n: sprinkled(random.random(n), [-999], 5),
    "often infinite": lambda random, n: sprinkled(random.normal(size=n), [np.inf], 3),
    "constant": lambda random, n: np.full(n, -0.0),
    "few, and strays": lambda random, n: sprinkled(random.integers(0, 9, n), random.random(n), 301),
    "missing": lambda random, n: sprinkled(random.normal(size=n), [np.nan], 9),
    "few, and missing": lambda random, n: sprinkled(random.integers(0, 9, n), [np.nan], 3),
    "infinite": lambda random, n: sprinkled(random.normal(size=n), [np.inf], 50),
    "infinitely low": lambda random, n: sprinkled(random.normal(size=n), [-np.inf], 50),
    "two humps": lambda random, n: random.normal(size=n) + 30 * random.integers(0, 2, n),
    "cents": lambda random, n: random.lognormal(6, 1, n).round(2),
    "extremes": lambda random, n: sprinkled(
        random.normal(size=n), [np.inf, -np.inf, 3e38, -3e38, 0.0, -0.0, 1e-42], n // 8
    ),
}
UNSUITED = {
    "two usual values": lambda random, n: sprinkled(random.normal(size=n), [0, 1], 2),
    "two far humps": lambda random, n: random.normal(size=n) + 3e4 * random.integers(0, 2, n),
    "tiny": lambda random, n: random.random(n) * 1e-37,
}


def make_table(kinds, n_rows=N_ROWS, seed=0):
    random = np.random.default_rng(seed)
    return np.column_stack([draw(random, n_rows) for draw in kinds.values()]).astype(np.float32)


def make_weights(kind, n_rows=N_ROWS):
    random = np.random.default_rng(1)
    weights = random.exponential(size=n_rows)
    if kind == "zeros":
        weights[random.random(n_rows) < 0.3] = 0
    if kind == "spikes":
        weights[::9973] = 1e4
    return None if kind == "none" else weights


@pytest.fixture
def folded(monkeypatch):
    """The columns that grids gave up on."""
    columns, fold_rows = set(), sketching._Folder.fold_rows

    def watched(self, table, rows, weights, left):
        columns.update(left)
        fold_rows(self, table, rows, weights, left)

    monkeypatch.setattr(sketching._Folder, "fold_rows", watched)
    return columns


@pytest.mark.parametrize("kind", ["none", "exponential", "zeros", "spikes"])
@pytest.mark.parametrize(("epsilon", "tails"), [(0.001, None), (0.001, 0.1), (0.02, 0.01)])
def test_the_bound_holds(kind, epsilon, tails):
    table, weights = make_table(SUITED | UNSUITED), make_weights(kind)
    sketch = ogive.Sketch(epsilon, tails=tails).update(table, weights)
    assert_certified(sketch, table, weights)
    if tails:
        assert_tails(sketch, table, weights)


@pytest.mark.parametrize("kind", ["none", "exponential"])
def test_the_tails_hold_where_the_ends_are_tallied_in_buckets(kind, folded):
    ends = {
        "clipped": lambda random, n: random.normal(size=n).clip(-2.7, 2.9),
        "ties in the ends": lambda random, n: (random.exponential(size=n) ** 0.5).round(5),
        "a usual value in an end": lambda random, n: sprinkled(random.normal(size=n), [2.8], 90),
        "heavy-tailed": lambda random, n: random.standard_cauchy(n),
    }
    kinds = ends | {name: SUITED[name] for name in ("uniform", "sorted", "half zeros", "extremes")}
    table, weights = make_table(kinds, 600_000), make_weights(kind, 600_000)
    sketch = ogive.Sketch().update(table, weights)
    assert not folded
    assert_certified(sketch, table, weights)
    assert_tails(sketch, table, weights)
    assert_tails(sketch.update(table, weights), table, weights)


def test_ends_that_the_sample_overrates_are_folded(folded):
    values = np.random.default_rng(0).random(N_ROWS)
    weights = np.where(values < 0.01, 1e-6, 1.0)
    weights[grids._picks(N_ROWS, 4000)] = 1
    assert_tails(ogive.Sketch().update(values, weights), values, weights)
    assert folded == {0}


@pytest.mark.parametrize("kind", ["none", "zeros"])
def test_intervals_hold_the_truth_where_values_tie_within_cells(kind, folded):
    random, shares = np.random.default_rng(0), np.linspace(0, 1, 3001)
    old, new = (random.normal(mean, size=N_ROWS).round(4) for mean in (0, 0.01))
    weights = make_weights(kind)
    first, second = (ogive.Sketch().update(each, weights) for each in (old, new))
    assert not folded

    low, high = first.quantile_bounds(shares[1:-1])
    true = weighted_quantiles(old, np.ones(N_ROWS) if weights is None else weights, shares[1:-1])
    assert (low <= true).all() and (true <= high).all()
    points = np.union1d(old, new)
    curves = [exact_shares(each, weights, points)[1] for each in (old, new)]
    drift = ogive.compare(first, second)
    assert drift.low <= abs(curves[0] - curves[1]).max() <= drift.high
    found, edges = first.histogram(np.unique(low)[::9])
    error = abs(found - np.histogram(old, edges, weights=weights)[0]).max()
    assert error <= 2 * first.error_bound * first.total_weight


@pytest.mark.parametrize("kind", ["exponential", "zeros"])
def test_the_bound_holds_where_only_lips_are_compared(kind, folded):
    table, weights = make_table(SUITED, 400_000), make_weights(kind, 400_000)
    assert_certified(ogive.Sketch().update(table, weights), table, weights)
    assert not folded & {0, 1, 2, 3, 4}


@pytest.mark.parametrize("n_repeats", [10, 30, 100])
def test_the_bound_holds_where_repeats_that_the_sample_missed_leave_lips_empty(n_repeats):
    values = np.random.default_rng(0).normal(size=600_000 // n_repeats).repeat(n_repeats)
    weights = make_weights("exponential", len(values))
    sketch = ogive.Sketch().update(values, weights)
    assert_certified(sketch, values, weights)
    assert_tails(sketch, values, weights)


def test_only_unsuited_columns_are_folded(folded):
    ogive.Sketch().update(make_table(SUITED | UNSUITED, 300_000))
    assert folded == set(range(len(SUITED), len(SUITED) + len(UNSUITED)))


def test_a_value_that_the_sample_missed_may_hold_most_of_the_weight(folded):
    values, weights = np.random.default_rng(0).normal(size=N_ROWS), np.ones(N_ROWS)
    weights[12_345] = 1e6
    sketch = ogive.Sketch().update(values, weights)
    assert folded == {0}
    assert sketch.quantile(0.5) == values[12_345]
    assert_certified(sketch, values, weights)


@pytest.mark.parametrize("n_distinct", [2, 900, 2000])
def test_columns_of_few_values_stay_exact(n_distinct):
    random = np.random.default_rng(n_distinct)
    distinct = random.normal(size=n_distinct)
    values = np.append(distinct, distinct[random.zipf(1.2, N_ROWS) % n_distinct])
    sketch = ogive.Sketch().update(values)
    assert sketch.error_bound == 0
    expected = np.searchsorted(np.sort(values), distinct, "right") / len(values)
    np.testing.assert_allclose(sketch.rank(distinct), expected, rtol=1e-14)


@pytest.mark.parametrize("kind", ["none", "exponential", "zeros"])
def test_the_bytes_ignore_tier_threads_layout_and_dtype(kind):
    table, weights = make_table(SUITED | UNSUITED, 2**18 + 5), make_weights(kind, 2**18 + 5)

    def saved(table, n_threads=1):
        return ogive.Sketch(n_threads=n_threads).update(table, weights).to_bytes()

    expected, best = saved(table), simd.kernel_tier()
    spaced = np.repeat(table, 2, axis=1)[:, ::2]
    for other in (np.asfortranarray(table), table.astype(np.float64), spaced):
        assert saved(other, 5) == expected
    frame = pd.DataFrame(table).add_prefix("c")
    assert saved(frame) == saved(frame.astype(np.float64), 3)
    try:
        for tier in simd.available_tiers():
            simd.use_tier(tier)
            assert saved(table, 2) == saved(table.astype(np.float64)) == expected
    finally:
        simd.use_tier(best)


def test_a_grid_near_its_limit_of_kept_rows_ignores_the_tier(tier):
    random, n_rows = np.random.default_rng(0), 512 * 128 + 508  # only wider vectors are padded
    values = random.exponential(size=n_rows)
    values[-508:] = 1 + random.random(508)
    values[random.choice(n_rows - 508, n_rows // 8 + 10, replace=False)] = np.inf
    saved = ogive.Sketch().update(values).to_bytes()
    simd.use_tier("portable")
    assert ogive.Sketch().update(values).to_bytes() == saved


def test_float64_values_beside_whole_numbers_stay_apart(tier, folded):
    strays = [5e-324, -1e-60, 3 + 1e-15, 2 - 1e-9, 2.5, 1e300, -np.inf, 2.0**31, 2.0**24 + 1]
    values = np.random.default_rng(0).integers(0, 5, N_ROWS).astype(float)
    values[11 : 11 + len(strays)] = strays
    sketch, distinct = ogive.Sketch().update(values), np.unique(values)
    assert sketch.error_bound == 0 and not folded
    np.testing.assert_allclose(sketch.rank(distinct), [(values <= x).mean() for x in distinct])


def test_narrow_float64_columns_keep_their_digits(folded):
    values = 1e9 + np.random.default_rng(0).normal(size=N_ROWS) * 1e-3
    sketch = ogive.Sketch().update(values)
    assert not folded
    assert_certified(sketch, values)
    assert sketch.std == pytest.approx((values - 1e9).std(), rel=1e-9)


@pytest.mark.parametrize(("n_rows", "most_bytes"), [(N_ROWS, 25_000), (2**19, 40_000)])
@pytest.mark.parametrize("drift", [0, 0.1])
def test_a_chain_of_batches_stays_small_and_certified(n_rows, most_bytes, drift):
    random = np.random.default_rng(0)
    batches = [random.normal(drift * step, size=n_rows).astype(np.float32) for step in range(6)]
    sketch, plain = ogive.Sketch(), ogive.Sketch(tails=None)
    for batch in batches:
        sketch.update(batch)
        plain.update(batch)
    assert len(plain.to_bytes()) < most_bytes and len(sketch.to_bytes()) < 1.15 * most_bytes
    assert_certified(sketch, np.concatenate(batches))
