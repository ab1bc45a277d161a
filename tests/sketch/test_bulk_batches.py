"""Batches of hundreds of rows, which wait longer and take quicker loops than a few rows do."""

import numpy as np
import pytest
from truth import assert_certified

import ogive
from ogive._kernels.sketch.row_storage import live_bytes
from ogive._sketch import buffering

COLUMNS = {
    "distinct": lambda random, n: random.normal(size=n).astype("f4"),
    "drifting": lambda random, n: random.normal(size=n) + np.linspace(0, 5, n),
    "few values": lambda random, n: random.exponential(size=n).round(),
    "more and more values": lambda random, n: (random.random(n) * np.linspace(3, 120, n)).round(),
    "hundreds of values": lambda random, n: random.integers(300, size=n).astype(float),
}
WEIGHTS = {
    "none": lambda random, n: np.ones(n),
    "fractions": lambda random, n: random.exponential(size=n),
    "fractions, then none": lambda random, n: np.append(random.random(900), np.ones(n - 900)),
    "huge, then none": lambda random, n: np.append(np.full(900, 2.0**53), np.ones(n - 900)),
}


@pytest.mark.parametrize("weighing", WEIGHTS)
@pytest.mark.parametrize("column", COLUMNS)
def test_one_long_flush_gives_the_bytes_of_a_flush_for_each_batch(tier, column, weighing):
    random, n_rows = np.random.default_rng(0), 18_000
    values, weights = COLUMNS[column](random, n_rows), WEIGHTS[weighing](random, n_rows)
    values[random.random(n_rows) < np.linspace(-0.1, 0.1, n_rows)] = np.nan
    waiting, saved = ogive.Sketch(0.01), ogive.Sketch(0.01)
    for start in range(0, n_rows, 300):
        batch = values[start : start + 300], weights[start : start + 300]
        waiting.update(*batch)
        saved = ogive.from_bytes(saved.update(*batch).to_bytes())
        if start == 600:  # so that the later rows wait without the weighted ones
            waiting = ogive.from_bytes(waiting.to_bytes())
    assert waiting.to_bytes() == saved.to_bytes()
    assert waiting.missing == np.isnan(values).sum()
    assert_certified(waiting, values, weights)


def test_only_a_few_sketches_at_once_get_a_larger_buffer(monkeypatch):
    before, batch = live_bytes(), np.random.default_rng(0).random(1000)
    monkeypatch.setattr(buffering, "_PROCESS_BYTES", before + 3_000_000)
    sketches = [ogive.Sketch(0.01) for _ in range(30)]
    for sketch in sketches:
        for _ in range(60):
            sketch.update(batch)
    usual = buffering.buffer_capacity(1, 0) + 17 * len(batch)
    assert sketches[0]._state.buffer.n_bytes > usual > sketches[-1]._state.buffer.n_bytes
    assert live_bytes() - before < 5_100_000 + 30 * usual
    assert sketches[0].to_bytes() == sketches[-1].to_bytes()
    del sketches, sketch
    assert live_bytes() <= before
