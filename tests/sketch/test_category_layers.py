"""Large tables of categories, which take small batches in layers."""

import numpy as np
import pytest

import ogive


@pytest.mark.parametrize("most", [300, 2000, 2**20])
def test_small_batches_give_the_same_bytes_as_a_table_saved_after_each(most):
    random = np.random.default_rng(0)
    plain, saved = ogive.Sketch(max_categories=most), ogive.Sketch(max_categories=most)
    truth = {}
    for step in range(150):
        names = [f"{'long' * (code % 7)}{code}" for code in random.zipf(1.1, 1 + step % 60) % 5000]
        weights = random.lognormal(0, 3, len(names))
        for name, weight in zip(names, weights, strict=True):
            truth[name] = truth.get(name, 0) + weight
        plain.update(names, weights)
        saved = ogive.from_bytes(saved.update(names, weights).to_bytes())
    assert plain.to_bytes() == saved.to_bytes()
    assert (plain + plain).decay(1e-30).to_bytes() == (saved + saved).decay(1e-30).to_bytes()
    if len(truth) <= most:
        assert dict(zip(*plain.categories(), strict=True)) == pytest.approx(truth, rel=1e-12)
