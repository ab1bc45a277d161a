import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import assert_certified, assert_tails

import ogive


@pytest.mark.parametrize("size", [30, 3000, 12_000])
@pytest.mark.parametrize("factor", [0.9, 1e-3])
def test_decay_equals_lighter_rows(size, factor):
    random, n_steps = np.random.default_rng(0), 30
    data = random.normal(np.arange(n_steps)[:, None] / 5, 1, (n_steps, size))
    sketch, groups = ogive.Sketch(0.01, tails=0.1), ogive.GroupedSketch(0.01, tails=0.1)
    for batch in data:
        sketch.decay(factor).update(batch)
        groups.decay(factor).update("key", batch)
    weights = np.repeat(factor ** np.arange(n_steps)[::-1], size)
    for each in (sketch, groups["key"]):
        assert_certified(each, data.ravel(), weights)
        assert_tails(each, data.ravel(), weights)
        assert_allclose(each.total_weight, weights.sum(), 1e-12)
        assert_allclose(each.mean, np.average(data.ravel(), weights=weights), 1e-11)


def test_a_long_decay_neither_underflows_nor_grows():
    sketch, sizes = ogive.Sketch(0.01), []
    for step in range(300_000):
        sketch.decay(0.99).update(float(step))
        if step % 1000 == 999:
            sizes.append(len(sketch.to_bytes()))
    assert max(sizes[150:]) <= 1.1 * max(sizes[:150])
    assert_allclose(sketch.total_weight, 100)
    assert abs(step - sketch.quantile(0.5) - np.log(0.5) / np.log(0.99)) < 3


@pytest.mark.parametrize("weight", [1e-300, 1, 1e300])
def test_an_idle_sketch_goes_on_answering(weight):
    sketch = ogive.Sketch().update([[1, "a"], [2, "a"], [3, "b"]], [weight] * 3)
    for _ in range(3000):
        sketch.decay(0.5)
    sketch = ogive.from_bytes(sketch.to_bytes())
    assert sketch.quantile(0.5)[0] == 2 and 0 < sketch.total_weight[0] < 1e-200
    assert sketch[1].categories()[0] == ["a", "b"]
    assert sketch.update([[9, "c"]]).quantile(0.01)[0] == 9
    assert sketch[1].categories()[0][0] == "c"


def test_merging_counts_each_side_as_it_has_decayed():
    a, b = ogive.Sketch().update([1, 1]).decay(0.5), ogive.Sketch().update([4]).decay(0.25)
    assert ((a + b).total_weight, (a + b).mean) == (1.25, 1.6)


def test_a_factor_of_nothing_forgets_the_rows():
    assert ogive.Sketch().update([1, 2]).decay(0).update(5).min == 5
    assert ogive.GroupedSketch().update("a", 1).decay(0).keys == []


@pytest.mark.parametrize("factor", [-0.1, 1.5, np.nan, "0.5", None, True])
@pytest.mark.parametrize("kind", [ogive.Sketch().update(1).update(2), ogive.GroupedSketch()])
def test_factors_out_of_range(kind, factor):
    with pytest.raises((TypeError, ValueError), match="factor"):
        kind.decay(factor)


def test_idle_keys_keep_some_weight_and_can_be_saved():
    groups = ogive.GroupedSketch().update([*"abc"], [[1, "x"], [2, "y"], [3, "z"]])
    for _ in range(2):
        for _ in range(800):
            groups.decay(0.5)
        groups = ogive.from_bytes((groups + groups).to_bytes()).update("b", [[2, "y"]])
    assert (groups.decay(1e-300).total_weight > 0).all()
    assert_allclose(ogive.compare(groups["a"], groups["c"]).low, [1, 1])


@pytest.mark.parametrize("stray", [np.inf, -np.inf, 1e300, -1.7e308, 1e120])
@pytest.mark.parametrize("is_idle", [False, True])
@pytest.mark.parametrize("kind", [ogive.Sketch, ogive.GroupedSketch])
def test_the_moments_forget_a_stray_value(kind, is_idle, stray):
    key = ["key"] * (kind is ogive.GroupedSketch)
    sketch = kind().update(*key, [stray, 7.0])
    for _ in range(3000):
        sketch.decay(0.5)
        if not is_idle:
            sketch.update(*key, [1.0, 3.0])
    sketch.update(*key, [1.0, 3.0])
    for each in (sketch, ogive.from_bytes(sketch.to_bytes()), sketch + sketch):
        assert_allclose([each.mean, each.std], [[2], [1]] if key else [2, 1], 1e-12)
        assert stray in (each.min, each.max)


@pytest.mark.parametrize("n_finite", [0, 5000])
@pytest.mark.parametrize("kind", [ogive.Sketch, ogive.GroupedSketch])
def test_a_forgotten_infinity_leaves_no_trace_in_narrow_values(kind, n_finite):
    key = ["key"] * (kind is ogive.GroupedSketch)
    sketch = kind().update(*key, [np.inf] * 1000 + [1e15 + step for step in range(n_finite)])
    sketch += kind().update(*key, [-np.inf])
    for _ in range(140):
        sketch.decay(0.5).update(*key, [1e15 - 1, 1e15 + 1])
    assert_allclose(np.ravel([sketch.mean, sketch.std]), [1e15, 1], 1e-12)


def test_an_infinity_counts_while_it_has_weight():
    sketch = ogive.Sketch().update([np.inf, 1], [1e-40, 1])
    assert sketch.mean == np.inf and np.isnan(sketch.std)
    sketch = ogive.Sketch().update([-np.inf, 1])
    for _ in range(3000):
        sketch.decay(0.5)
    assert sketch.mean == -np.inf
    assert sketch.update([2, np.inf]).mean == np.inf


def test_a_window_forgets_an_infinity_with_its_pane():
    window = ogive.Window(ogive.Sketch(), panes=3).update([np.inf, 1e300])
    means = [window.advance().update([1.0, 3.0]).merged().mean for _ in range(3)]
    assert means == [np.inf, np.inf, 2]
