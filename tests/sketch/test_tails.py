import numpy as np
import pytest
from sketch.test_sketch import WEIGHTS, feed, hostile_table
from truth import assert_certified, assert_tails

import ogive


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize(("epsilon", "tails", "n_batches"), [(1e-3, 0.01, 1), (0.05, 0.2, 60)])
def test_the_error_shrinks_towards_both_ends(weighting, epsilon, tails, n_batches):
    random, data = np.random.default_rng(1), hostile_table(n=90_000)
    weights = WEIGHTS[weighting](random, len(data))
    sketch = ogive.Sketch(epsilon, tails=tails)
    feed(sketch, data, weights, np.sort(random.integers(0, len(data), n_batches - 1)))
    assert_certified(sketch, data, weights)
    assert_tails(sketch, data, weights)


@pytest.mark.parametrize("shape", ["chain", "balanced", "random"])
def test_any_merge_tree_keeps_the_tails(shape):
    random, data = np.random.default_rng(2), hostile_table(n=96_000)
    weights = random.lognormal(0, 3, len(data))
    pieces = zip(np.split(data, 32), np.split(weights, 32), strict=True)
    parts = [ogive.Sketch(0.02, tails=0.1).update(*piece) for piece in pieces]
    while len(parts) > 1:
        first = {"chain": -1, "balanced": 0, "random": random.integers(len(parts))}[shape]
        parts.append(parts.pop(first).merge(parts.pop(0)))
    assert_tails(parts[0], data, weights)


def test_a_far_percentile_of_latencies():
    data = np.random.default_rng(0).lognormal(3, 1.25, 10**6)
    sketch = ogive.Sketch(tails=0.01).update(data)
    assert (data > sketch.quantile(0.9999)).sum() in (99, 100, 101)
    assert len(sketch.to_bytes()) < 6 * len(ogive.Sketch(tails=None).update(data).to_bytes())


def test_a_merge_keeps_the_weaker_promise():
    data = np.random.default_rng(3).normal(size=60_000)

    def made(epsilon=0.01, **settings):
        return ogive.Sketch(epsilon, **settings).update(data)

    assert (made(tails=0.1) + made(tails=0.3)).tails == 0.3
    assert (made(tails=0.1) + made(tails=None)).tails is None
    assert (made(tails=0.1) + ogive.Sketch(tails=None)).tails == 0.1
    with_exact = made(0, tails=None) + made(tails=0.1)
    assert (with_exact.epsilon, with_exact.tails) == (0.01, 0.1)
    assert_tails(with_exact, np.tile(data, 2))


@pytest.mark.parametrize("tails", [0, 1, -0.1, np.nan, "0.1", True])
def test_tails_out_of_range(tails):
    with pytest.raises((TypeError, ValueError), match="tails"):
        ogive.Sketch(tails=tails)


@pytest.mark.parametrize("seed", range(3))
def test_far_percentiles_are_right_by_default(seed):
    data = np.random.default_rng(seed).lognormal(3, 1.25, 10**6)
    sketch, groups = ogive.Sketch(), ogive.GroupedSketch()
    window = ogive.Window(ogive.Sketch(), panes=100)
    for batch in np.split(data, 100):
        sketch.update(batch)
        groups.update("key", batch)
        window.advance().update(batch)
    for each in (sketch, groups["key"], window.merged(), ogive.sketch([data])):
        assert each.tails == 0.1
        assert 90 <= (data > each.quantile(0.9999)).sum() <= 110
        assert 90 <= (data < each.quantile(0.0001)).sum() <= 110


@pytest.mark.parametrize("kind", [ogive.Sketch, ogive.GroupedSketch])
@pytest.mark.parametrize(("tails", "shown"), [(0.1, ""), (0.2, "tails=0.2"), (None, "tails=None")])
def test_a_checkpoint_keeps_its_tails(kind, tails, shown):
    loaded = ogive.from_bytes(kind(tails=tails).to_bytes())
    assert loaded.tails == tails
    assert shown in repr(loaded) and bool(shown) == ("tails" in repr(loaded))
