"""What keeps a sketch's cost in step with its job, counted in rows, pivots and bytes."""

import threading
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from truth import assert_certified

import ogive
from ogive import Sketch
from ogive._base import threads
from ogive._compute import dispatch
from ogive._kernels.sketch import queries
from ogive._kernels.sketch.edges import choose_edges
from ogive._kernels.sketch.summary import Summary

GRID = np.linspace(0, 1, 41)


@pytest.fixture
def work(monkeypatch):
    """The values and pivots that each call of a summarizing kernel goes through."""
    done = []

    def watch(name):
        original = getattr(dispatch, name)

        def counted(summaries, *rest):
            table = rest[1] if name == "fold_table" else rest[2].table
            done.append(table.n_rows * len(summaries) + sum(each.size for each in summaries))
            return original(summaries, *rest)

        monkeypatch.setattr(dispatch, name, counted)

    watch("fold_table"), watch("insert_batches")
    return done


def answers(sketch, probes):
    names = ["count", "missing", "total_weight", "min", "max", "error_bound"]
    found = [sketch.quantile(GRID), sketch.rank(probes), *(getattr(sketch, n) for n in names)]
    return [each.tobytes() for each in found]


@pytest.mark.parametrize("epsilon", [1e-3, 0])
def test_a_query_after_each_row_reads_few_rows_again(work, epsilon):
    data, sketch = np.random.default_rng(0).normal(size=(5000, 2)), Sketch(epsilon)
    for row in data:
        sketch.update(row[None]).quantile(0.5), sketch.rank(0), sketch.count
    assert sum(work) < 40 * data.size  # a pass over the pivots each time would take 2,500
    assert_certified(sketch, data)


@pytest.mark.parametrize("kind", ["dense", "zero", "missing"])
@pytest.mark.parametrize("epsilon", [0.02, 0])
def test_answers_do_not_depend_on_earlier_queries_or_on_saving(kind, epsilon):
    random = np.random.default_rng(1)
    sizes = [30_000, *random.choice([1, 1, 2, 15, 100, 700], 60)]
    data = random.normal(size=(sum(sizes), 3)).astype("f4").astype("f8")
    data[:, 1] = data[:, 1].round()
    data[random.random(data.shape) < 0.2] = 0 if kind == "zero" else np.nan
    data[data == 0] = np.nan if kind == "missing" else 0
    weights = random.exponential(size=len(data)) * (random.random(len(data)) < 0.9)
    asked, silent = Sketch(epsilon), Sketch(epsilon, n_threads=1)
    for step, rows in enumerate(np.split(np.arange(len(data)), np.cumsum(sizes)[:-1])):
        batch, options = data[rows].astype("f8" if step == 40 else "f4"), {}
        if kind != "dense":
            batch, options = scipy.sparse.csr_array(np.nan_to_num(batch)), {"absent": kind}
        for sketch in (asked, silent):
            sketch.update(batch, weights[rows], **options)
        found = answers(asked, data[:50])
        if not step % 6:
            assert found == answers(ogive.from_bytes(silent.to_bytes()), data[:50])
            assert_certified(asked, data[: rows[-1] + 1], weights[: rows[-1] + 1])
    assert asked.to_bytes() == silent.to_bytes()


@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3])
@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has no weighted quantile")
def test_ties_fall_as_in_numpy_after_every_row(weight):
    data, sketch = np.random.default_rng(2).normal(size=600), Sketch()
    for size, value in enumerate(data, 1):
        expected = np.quantile(data[:size], GRID, weights=[weight] * size, method="inverted_cdf")
        np.testing.assert_array_equal(sketch.update([value], [weight]).quantile(GRID), expected)


def test_a_quantile_does_not_depend_on_how_many_are_asked():
    random = np.random.default_rng(3)
    sketch = Sketch(0.01).update(random.integers(0, 5000, 50_000), np.full(50_000, 0.1))
    sketch.update(random.integers(-9, 5009, 555), np.full(555, 0.1))
    shares = np.append(random.random(500), sketch.rank(np.arange(-9, 5009, 7)))
    assert sketch.quantile(shares).tolist() == [sketch.quantile(share) for share in shares]


def test_single_values_wait_in_the_stated_memory():
    sketch = Sketch().update([0.0])
    tracemalloc.start()
    try:
        for value in range(9400):
            sketch.update([float(value)])
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 170_000
    assert sketch.count == 9401


def test_exact_batches_pass_over_the_pivots_a_few_times(work):
    data, sketch = np.random.default_rng(4).normal(size=1_000_000), Sketch(0)
    for batch in np.split(data, 100):
        sketch.update(batch)
    expected = np.quantile(data, GRID, method="inverted_cdf")
    np.testing.assert_array_equal(ogive.from_bytes(sketch.to_bytes()).quantile(GRID), expected)
    assert sum(work) < 3 * len(data)  # a pass for each batch would take 50


@pytest.mark.parametrize("decay", [1, 0.99])
@pytest.mark.parametrize(("speed", "outlier"), [(0.1, 0), (-0.1, 0), (0.1, 1e9), (0.02, 0)])
def test_a_drifting_summary_stops_growing(speed, outlier, decay):
    noise, sizes = np.random.default_rng(5).normal(size=13_000), []
    sketch, with_tails = Sketch(0.01, tails=None), Sketch(0.01)
    for step in range(1000):
        batch = noise[step : step + 12_000] + speed * step
        batch[0] += outlier
        for each in (sketch, with_tails):
            each.update(batch, np.full(len(batch), decay**step))
        sizes.append(sketch._summaries()[0].size)
    assert max(sizes) < 7 / sketch.epsilon
    assert np.mean(sizes[750:]) < 1.1 * np.mean(sizes[250:500])
    # Tails add pivots for each factor of e between the lightest row and the whole weight.
    folds = np.log(sketch.total_weight / decay**step)
    assert with_tails._summaries()[0].size < sizes[-1] + 5 * folds / with_tails.tails


@pytest.mark.parametrize(("method", "kernel"), [("rank", "ranks"), ("quantile", "quantiles")])
def test_many_questions_are_asked_in_short_calls(monkeypatch, method, kernel):
    sizes, original = [], getattr(queries, kernel)

    def counted(layers, asked, out):
        sizes.append(out.size)
        return original(layers, asked, out)

    monkeypatch.setattr(queries, kernel, counted)
    data, asked = np.linspace(0, 1, 1024), np.random.default_rng(6).random(300_000)
    found = getattr(Sketch().update(data), method)(asked)
    ranks = np.searchsorted(data, asked, "right") / 1024
    quantiles = data[np.ceil(asked * 1024).astype(int) - 1]
    np.testing.assert_array_equal(found, ranks if method == "rank" else quantiles)
    assert max(sizes) <= 2**16


def test_kernels_that_pass_over_many_pivots_heed_an_interrupt(monkeypatch):
    values = np.arange(2.0**18 + 1)
    sketch = Sketch(0).update(values)
    before, [summary] = sketch.to_bytes(), sketch._summaries()
    few = Summary.from_array(np.array([[0.5, 1, 0, 0]]), 1, 0)

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(threads, "heed_interrupt", interrupt)
        for call in [
            lambda: sketch.update(values.repeat(3)),
            lambda: sketch.merge(sketch),
            lambda: sketch.quantile(0.5),
            lambda: summary.merged(few, 0),
            lambda: choose_edges(summary, 255),
        ]:
            with pytest.raises(KeyboardInterrupt):
                call()
    assert sketch.to_bytes() == before
    assert sketch.quantile(0.5) == 2**17


def test_other_threads_leave_their_kernels_on_an_interrupt():
    started, outcomes = threading.Event(), []

    def task(index):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(60)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(6000):
                threads.heed_interrupt()
                time.sleep(0.01)
        except InterruptedError:
            outcomes.append("left")

    with pytest.raises(KeyboardInterrupt):
        threads.run(task, 2, 2)
    assert outcomes == ["left"]


def test_the_thread_count_can_be_assigned(monkeypatch):
    counts, run = set(), threads.run
    monkeypatch.setattr(threads, "run", lambda *job: (counts.add(job[2]), run(*job)))
    data, sketch = np.random.default_rng(7).normal(size=(100_000, 4)), Sketch(n_threads=4)
    sketch.n_threads = 1
    sketch.update(data).update(data[:9000]).merge(sketch).rank(data)
    assert counts == {1}
