import numpy as np
import pytest
from truth import assert_certified

import ogive
from ogive import Sketch
from ogive._kernels.base import simd

ROWS = 150_000


def closing_in(random, n):
    return np.linspace(1, 0, n) * (-1) ** np.arange(n)


ORDERS = {
    "shuffled": lambda random, n: random.normal(size=n),
    "sorted": lambda random, n: np.sort(random.normal(size=n)),
    "falling": lambda random, n: -np.sort(random.lognormal(size=n)),
    "drifting": lambda random, n: random.normal(size=n) + np.linspace(0, 20, n),
    "shrinking": lambda random, n: random.normal(size=n) * np.geomspace(1, 1e-6, n),
    "closing in": closing_in,
    "periodic": lambda random, n: np.arange(n) % 4096 + np.arange(n) / n,
    "mostly zero": lambda random, n: random.normal(size=n) * (random.random(n) < 0.03),
    "repeats": lambda random, n: random.zipf(1.2, n) % 100_003.0,
    "two clusters": lambda random, n: random.normal(size=n) + 1e4 * random.integers(0, 2, n),
    "every exponent": lambda random, n: random.normal(size=n) * 2.0 ** random.uniform(-140, 120, n),
    "holes": lambda random, n: np.choose(
        random.integers(0, 4, n), [np.nan, np.inf, -np.inf, random.normal(size=n)]
    ),
}
WEIGHTS = {
    "none": lambda random, n: None,
    "exponential": lambda random, n: random.exponential(size=n),
    "heavy tail": lambda random, n: random.pareto(0.5, n),
    "half zero": lambda random, n: random.integers(0, 2, n),
    "growing": lambda random, n: np.geomspace(1e-30, 1e30, n),
    "fading": lambda random, n: np.geomspace(1e30, 1e-30, n),
}


def hostile_table(seed=0, n=ROWS, dtype=np.float64):
    random = np.random.default_rng(seed)
    return np.column_stack([make(random, n) for make in ORDERS.values()]).astype(dtype)


def feed(sketch, data, weights, cuts):
    for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True):
        sketch.update(data[start:stop], None if weights is None else weights[start:stop])
    return sketch


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize(
    ("epsilon", "n_batches", "dtype"), [(1e-3, 1, "f4"), (1e-2, 9, "f8"), (0.2, 300, "f4")]
)
def test_bound_holds_for_any_order_weights_and_batching(weighting, epsilon, n_batches, dtype):
    random = np.random.default_rng(n_batches)
    data, weights = hostile_table(n_batches, dtype=dtype), WEIGHTS[weighting](random, ROWS)
    cuts = np.sort(random.integers(0, ROWS, n_batches - 1))
    assert_certified(feed(Sketch(epsilon), data, weights, cuts), data, weights)


@pytest.mark.parametrize("shape", ["chain", "tree", "random"])
def test_bound_holds_for_any_merge_tree(shape):
    random = np.random.default_rng(1)
    data, weights = hostile_table(n=100_000)[:, :8], random.exponential(size=100_000)
    shards = [
        Sketch(5e-3).update(*shard)
        for shard in zip(np.split(data, 1000), np.split(weights, 1000), strict=True)
    ]
    while len(shards) > 1:
        first = shards.pop(random.integers(len(shards)) if shape == "random" else 0)
        shards.insert(0 if shape == "chain" else len(shards), first.merge(shards.pop(0)))
    assert_certified(shards[0], data, weights)


@pytest.mark.parametrize("order", ["shuffled", "drifting", "holes"])
def test_one_long_column(order):
    random = np.random.default_rng(2)
    data = ORDERS[order](random, 1_000_000).astype(np.float32)
    weights = random.integers(0, 5, len(data))
    sketch = Sketch(n_threads=3).update(data, weights)
    assert_certified(sketch, data, weights)
    assert sketch.to_bytes() == Sketch(n_threads=1).update(data, weights).to_bytes()


def test_saved_state_stays_small():
    data = hostile_table(n=400_000)
    cuts = range(9_000, len(data), 9_000)
    sizes = [len(feed(Sketch(), column, None, cuts).to_bytes()) for column in data.T]
    assert sizes[0] < 300_000
    assert max(sizes) < 1_000_000


@pytest.mark.parametrize(("epsilon", "distinct"), [(0.1, 1024), (1e-3, 2000), (0, 50_000)])
def test_exact_while_small(epsilon, distinct):
    random = np.random.default_rng(3)
    data = random.normal(size=distinct)[random.integers(0, distinct, ROWS)]
    weights = random.integers(1, 9, ROWS).astype(float)
    halves = [
        feed(Sketch(epsilon), data[part], weights[part], [10, 500, 40_000])
        for part in (slice(0, None, 2), slice(1, None, 2))
    ]
    sketch = halves[0] + halves[1]
    order = np.argsort(data)
    shares = np.cumsum(weights[order]) / weights.sum()
    q = np.concatenate([random.random(500), shares[::100], [0, 1]])
    assert sketch.error_bound == 0
    np.testing.assert_array_equal(sketch.quantile(q), data[order][np.searchsorted(shares, q)])
    assert sketch.rank(data[0]) == weights[data <= data[0]].sum() / weights.sum()


@pytest.mark.parametrize("n_rows", [10, 1000, 1024])
def test_a_float32_share_on_a_step_gives_that_steps_value(n_rows):
    values = np.arange(1, n_rows + 1)
    sketch, shares = Sketch().update(values), values / n_rows
    assert np.array_equal(sketch.quantile(shares.astype(np.float32)), sketch.quantile(shares))
    assert sketch.quantile(np.float32(0.1)) == np.ceil(n_rows / 10)


def test_bytes_depend_on_the_batches_alone(tier):
    data = hostile_table(n=120_000, dtype=np.float32)
    weights = np.random.default_rng(4).exponential(size=len(data))
    cuts = [5, 3000, 9000, 90_000, 100_000, 119_000]
    sketch = Sketch(n_threads=5)
    for rows in np.split(np.arange(len(data)), cuts):
        sketch.update(np.asfortranarray(data[rows]), weights[rows])
        sketch.quantile(0.5), sketch.bins(), sketch + sketch
        sketch = ogive.from_bytes(sketch.to_bytes()) if len(rows) > 5000 else sketch
    simd.use_tier("portable")
    assert sketch.to_bytes() == feed(Sketch(n_threads=1), data, weights, cuts).to_bytes()


def test_shapes_follow_numpy():
    data = np.arange(12.0).reshape(4, 3)
    for X in (data, data[:, :1], data[:, 0]):
        sketch = Sketch().update(X)
        for q in (0.5, [0.5], [[0.1, 0.2], [0.6, 1]], []):
            expected = np.quantile(X, q, axis=0, method="inverted_cdf")
            np.testing.assert_array_equal(sketch.quantile(q), expected, strict=True)
        np.testing.assert_array_equal(sketch.min, X.min(axis=0), strict=True)
        assert sketch.rank(X).shape == X.shape
    sketch = Sketch().update(data)
    assert sketch.rank(4).tolist() == [0.5, 0.5, 0.25]
    np.testing.assert_array_equal(sketch.rank([-1, np.nan, np.inf]), [0, np.nan, 1])
    with pytest.raises(ValueError, match="3 columns"):
        sketch.rank([1, 2])


def test_merging():
    fine, coarse = Sketch(1e-3).update([1, 2, 3]), Sketch(1e-2).update([4, np.nan])
    before = fine.to_bytes(), coarse.to_bytes()
    total = (fine + coarse).update([5])
    assert (total.epsilon, total.count, total.missing) == (1e-2, 5, 1)
    assert (fine + Sketch(0.5)).update([9]).max == 9
    assert (fine.merge(Sketch(0.5)).to_bytes(), coarse.to_bytes()) == before
    assert fine.merge(fine).count == 6


def test_a_merged_copy_shares_no_buffer():
    source = Sketch().update([1.0])
    copy = Sketch().merge(source)
    source.update([2.0]), copy.update([3.0])
    assert (source.max, copy.max) == (2, 3)


@pytest.mark.parametrize(
    ("X", "weights", "error", "message"),
    [
        (np.ones((2, 2)), [1, -1], ValueError, "row 1"),
        (np.ones((2, 2)), [np.nan, 1], ValueError, "row 0"),
        (np.ones((300_000, 2)), np.append(np.ones(299_999), np.inf), ValueError, "row 299999"),
        (np.ones((2, 2)), [1e308, 1e308], ValueError, "overflow"),
        (np.ones((2, 2)), [1], ValueError, "weights"),
        (np.ones((2, 3)), None, ValueError, "2 columns"),
        (np.ones((2, 2, 2)), None, ValueError, "2-D"),
        (np.ones((2, 2), complex), None, TypeError, "complex"),
        ([["1", "2"]], None, TypeError, "held numbers, but now holds text"),
        ([[1, 2], [3]], None, ValueError, "rectangular"),
        ([[10**400, 1]], None, ValueError, "float64"),
        ({1, 2}, None, TypeError, "an array, a frame"),
    ],
)
def test_a_refused_batch_changes_nothing(X, weights, error, message):
    sketch = Sketch().update([[1, 2], [3, 4]])
    before = sketch.to_bytes()
    with pytest.raises(error, match=message):
        sketch.update(X, weights)
    assert sketch.to_bytes() == before


def test_a_count_cannot_overflow():
    sketch = Sketch().update([1.0])
    for _ in range(62):
        sketch.merge(sketch)
    with pytest.raises(ValueError, match="int64"):
        sketch.merge(sketch)
    assert sketch.count == 2**62


@pytest.mark.parametrize("weight", [5e-324, 1e300])
def test_weights_at_the_ends_of_float64(weight):
    data = np.random.default_rng(5).normal(size=50_000)
    assert_certified(Sketch().update(data, np.full(len(data), weight)), data)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Sketch(-0.1),
        lambda: Sketch(1),
        lambda: Sketch(np.nan),
        lambda: Sketch(n_threads=0),
        lambda: Sketch().quantile(1.5),
        lambda: Sketch().quantile(np.nan),
        lambda: Sketch().bins(0),
        lambda: Sketch().bins(65_536),
        lambda: Sketch().update([1], absent="skip"),
    ],
)
def test_settings_out_of_range(call):
    with pytest.raises(ValueError, match=r"must (not )?be"):
        call()
