"""How even bins are, against the rows' own codes."""

import numpy as np
import pytest

import ogive

SMOOTH = {
    "normal": lambda random, n: random.standard_normal(n, np.float32),
    "log-normal": lambda random, n: np.exp(1.5 * random.standard_normal(n, np.float32)),
    "uniform": lambda random, n: random.random(n, np.float32),
}


def heaviest_bin(sketch, values, weights=None):
    loads = np.bincount(sketch.bins().transform(values).ravel(), weights)
    assert len(loads) == 255 and loads.min() > 0
    return loads.max() / loads.mean()


@pytest.mark.parametrize("shape", SMOOTH)
@pytest.mark.parametrize("tails", [0.1, None])
def test_five_million_values_in_one_batch(shape, tails):
    values = SMOOTH[shape](np.random.default_rng(0), 5_000_000)
    assert heaviest_bin(ogive.Sketch(tails=tails).update(values), values) <= 1.03


@pytest.mark.parametrize("shape", SMOOTH)
@pytest.mark.parametrize("way", ["batches", "drifting", "weighted", "merged"])
def test_a_million_values_in_parts(shape, way):
    random, sketch = np.random.default_rng(1), ogive.Sketch()
    values = SMOOTH[shape](random, 1_000_000)
    weights = random.exponential(size=len(values)) if way == "weighted" else np.ones(len(values))
    if way == "drifting":
        values += np.linspace(0, 1, len(values), dtype=np.float32)
    for rows in np.split(np.arange(len(values)), 2 if way == "merged" else 40):
        if way == "merged":
            sketch.merge(ogive.Sketch().update(values[rows]))
        else:
            sketch.update(values[rows], weights[rows])
    assert heaviest_bin(sketch, values, weights) <= 1.03


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_voids_infinities_and_huge_weights_do_not_mislead_the_estimate(scale):
    random, sketch = np.random.default_rng(2), ogive.Sketch()
    values = random.integers(0, 300, 400_000) + random.random(400_000) / 20
    values[:4] = -np.inf, -1.7e308, 1.7e308, np.inf
    for part in np.split(values, 8):
        sketch.merge(ogive.Sketch().update(part, np.full(len(part), scale)))
    assert heaviest_bin(sketch, values) <= 1.2
