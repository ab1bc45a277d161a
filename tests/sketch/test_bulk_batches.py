"""Batches of hundreds of rows, which wait longer and take quicker loops than a few rows do."""

import numpy as np
import pytest
from truth import assert_certified

import ogive
from ogive._compute import dispatch
from ogive._kernels.sketch.row_storage import live_bytes
from ogive._sketch import buffering

EPSILON = 0.003  # above 1 / 256, batches are taken in steps too short for the quicker loops
COLUMNS = {
    "distinct": lambda random, n: random.normal(size=n).astype("f4"),
    "drifting": lambda random, n: random.normal(size=n) + np.linspace(0, 5, n),
    "rising": lambda random, n: np.arange(n, dtype=float),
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
def test_one_long_flush_gives_the_bytes_of_a_flush_for_each_batch(column, weighing):
    random, n_rows = np.random.default_rng(0), 12_000
    values, weights = COLUMNS[column](random, n_rows), WEIGHTS[weighing](random, n_rows)
    values[random.random(n_rows) < np.linspace(-0.1, 0.1, n_rows)] = np.nan
    waiting, saved = ogive.Sketch(EPSILON), ogive.Sketch(EPSILON)
    for start in range(0, n_rows, 300):
        batch = values[start : start + 300], weights[start : start + 300]
        waiting.update(*batch)
        saved = ogive.from_bytes(saved.update(*batch).to_bytes())
        if start == 600:  # so that the later rows wait without the weighted ones
            waiting = ogive.from_bytes(waiting.to_bytes())
    assert waiting.to_bytes() == saved.to_bytes()
    assert waiting.missing == np.isnan(values).sum()
    assert_certified(waiting, values, weights)


@pytest.mark.parametrize("weighing", ["none", "fractions"])
def test_no_byte_or_answer_depends_on_what_other_sketches_buffer(monkeypatch, weighing):
    random, n_rows = np.random.default_rng(0), 90_000
    table = np.stack([column(random, n_rows) for column in COLUMNS.values()], axis=1)
    weights = WEIGHTS[weighing](random, n_rows)
    roomy, crowded, fitful = (ogive.Sketch(EPSILON) for _ in range(3))
    ends = random.choice([1, 40, 255, 256, 1000, 1500], 300).cumsum()
    for step, rows in enumerate(np.split(np.arange(n_rows), ends[ends < n_rows])):
        batch = table[rows].astype("f4" if step % 40 else "f8"), weights[rows]
        for sketch, is_free in [(roomy, True), (crowded, False), (fitful, step // 25 % 2)]:
            monkeypatch.setattr(buffering, "_PROCESS_BYTES", 2**60 if is_free else -1)
            sketch.update(*batch).decay(0.99 if step > 100 else 1)
        if step % 13 == 0:
            assert fitful.quantile(0.3).tolist() == crowded.quantile(0.3).tolist()
            assert fitful.total_weight.tolist() == crowded.total_weight.tolist()
    assert roomy._state.buffer.n_rows > crowded._state.buffer.n_rows
    assert roomy.to_bytes() == crowded.to_bytes() == fitful.to_bytes()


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


def test_a_window_keeps_to_the_small_buffer_after_its_first_pane(monkeypatch):
    flushed, insert = [], dispatch.insert_batches
    monkeypatch.setattr(dispatch, "insert_batches", lambda *a: flushed.append(a[3]) or insert(*a))
    monkeypatch.setattr(buffering, "_PROCESS_BYTES", 2**60)
    window, batch = ogive.Window(ogive.Sketch(), 2), np.random.default_rng(0).random(1000)
    window.update(batch).advance()
    for _ in range(2):
        for _ in range(30):
            window.update(batch)
        window.advance()
    longest = max(batches.table.n_rows for batches in flushed)
    assert len(batch) < longest <= buffering.buffer_capacity(1, 0) // 17 + len(batch)
