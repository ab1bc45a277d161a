"""Small batches: when their rows go into the summaries changes nothing, and they save small."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from crafting import sealed
from truth import assert_certified, assert_tails

import ogive
from ogive import GroupedSketch, Sketch, Window

GRID = np.linspace(0, 1, 21)
NAMES = "count", "missing", "total_weight", "min", "max", "mean", "std", "error_bound"


def columns(random, n_rows):
    """Steady, discrete, rising, drifting, closing in, and mostly zero, all with missing values."""
    noise, steps = random.normal(size=(6, n_rows)), np.arange(n_rows)
    data = np.column_stack([
        noise[0],
        (noise[1] * 30).round(),
        steps // 3,
        noise[3] + steps / 500,
        (-1.0) ** steps / (1 + steps),
        noise[5] * (noise[5] > 1),
    ])  # fmt: skip
    data[random.random(data.shape) < 0.03] = np.nan
    return data


def weights_of(kind, random, n_rows):
    if kind == "whole":
        return random.integers(0, 4, n_rows).astype(float)
    return random.lognormal(0, 2, n_rows) * (random.random(n_rows) < 0.9) if kind else None


def batches(random, n_batches, sizes):
    ends = np.cumsum(random.choice(sizes, n_batches)).tolist()
    return [*map(slice, [0, *ends], ends)], ends[-1]


def answers(sketch, probes):
    found = [sketch.quantile(GRID), sketch.rank(probes), *(getattr(sketch, n) for n in NAMES)]
    return [np.asarray(each).tobytes() for each in found]


@pytest.mark.parametrize("layout", ["dense", "zero", "missing", "mixed"])
@pytest.mark.parametrize("weighting", [None, "whole", "fractions"])
@pytest.mark.parametrize(("epsilon", "tails"), [(0.02, None), (0.005, 0.1), (0, None)])
def test_a_run_that_is_reloaded_after_every_batch_ends_with_the_same_bytes(
    epsilon, tails, weighting, layout
):
    random = np.random.default_rng(0)
    spans, n_rows = batches(random, 70, [1, 1, 2, 9, 100, 100, 700, 1500])
    data, weights = columns(random, n_rows), weights_of(weighting, random, n_rows)
    data[: n_rows // 2] = data[: n_rows // 2].astype("f4")
    data[data == 0] = np.nan if layout == "missing" else 0
    unbroken, broken = (Sketch(epsilon, tails=tails, n_threads=n) for n in (1, 3))
    for step, rows in enumerate(spans):
        batch = data[rows].astype("f4" if rows.stop <= n_rows // 2 else "f8")
        options = {"weights": None if weights is None else weights[rows]}
        if layout == "missing":
            batch, options["absent"] = scipy.sparse.csr_array(np.nan_to_num(batch)), layout
        elif layout == "zero" or (layout == "mixed" and step % 7 > 4):
            batch = scipy.sparse.csr_array(batch)
        unbroken.update(batch, **options)
        broken = ogive.from_bytes(broken.update(batch, **options).to_bytes())
    assert broken.to_bytes() == unbroken.to_bytes()
    assert_certified(unbroken, data, weights)
    if tails:
        assert_tails(unbroken, data, weights)


@pytest.mark.parametrize("weighting", [None, "whole", "fractions"])
@pytest.mark.parametrize(("epsilon", "tails"), [(0.02, None), (0.02, 0.1), (0, None)])
def test_answers_after_each_row_are_those_of_the_checkpoint(epsilon, tails, weighting):
    random = np.random.default_rng(1)
    spans, n_rows = batches(random, 260, [1] * 12 + [2, 5, 300])
    data, weights = columns(random, n_rows), weights_of(weighting, random, n_rows)
    data[-20, 0] = np.inf
    asked, silent = Sketch(epsilon, tails=tails), Sketch(epsilon, tails=tails)
    for step, rows in enumerate(spans):
        for sketch in (asked, silent):
            sketch.update(data[rows], None if weights is None else weights[rows])
        if np.any(asked.count):
            loaded, probes = ogive.from_bytes(silent.to_bytes()), data[:: n_rows // 30]
            # Some queries catch up with the buffer, which would hide the shortcuts of the others.
            for name in NAMES[:2] + NAMES[3:7]:
                np.testing.assert_array_equal(getattr(asked, name), getattr(loaded, name))
            np.testing.assert_array_equal(asked.quantile(GRID), loaded.quantile(GRID))
            if weighting != "fractions":
                np.testing.assert_array_equal(asked.rank(probes), loaded.rank(probes))
                np.testing.assert_array_equal(asked.total_weight, loaded.total_weight)
            if not step % 9:
                assert answers(asked, probes) == answers(loaded, probes)
    assert asked.to_bytes() == silent.to_bytes()


@pytest.mark.parametrize("weighting", [None, "fractions"])
@pytest.mark.parametrize("kind", ["sketch", "groups", "window", "window of groups"])
def test_reloading_changes_nothing_among_decay_merges_and_panes(kind, weighting):
    random = np.random.default_rng(2)
    spans, n_rows = batches(random, 120, [1, 3, 40, 400, 1000, 1000, 3000])
    data, weights = columns(random, n_rows)[:, :4], weights_of(weighting, random, n_rows)
    keys = np.minimum(random.geometric(0.5, n_rows) ** 3, 150)
    make = GroupedSketch if "groups" in kind else Sketch

    def run(pause):
        thing = Window(make(0.02), 3) if "window" in kind else make(0.02)
        for step, rows in enumerate(spans):
            batch = keys[rows], data[rows], None if weights is None else weights[rows]
            thing = pause(thing.update(*batch[make is Sketch :]))
            if "window" in kind:
                thing.advance(int(step % 25 == 24))
            elif step % 40 == 39:
                thing = (
                    make(0.03 if step > 50 else 0.02).merge(thing) if step < 99 else thing + thing
                )
            elif step % 3 == 0:
                thing.decay(0.9)
        return thing.to_bytes()

    assert run(lambda thing: ogive.from_bytes(thing.to_bytes())) == run(lambda thing: thing)


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("first_weight", [1, 0.1])
def test_sparse_rows_of_exact_columns_save_the_same_bytes_if_reloaded(absent, first_weight):
    random = np.random.default_rng(6)
    table = scipy.sparse.csr_array(
        random.integers(0, 9, (120, 40)) * (random.random((120, 40)) < 0.1)
    )
    weights = np.append(first_weight, random.integers(1, 4, 119))
    unbroken, broken = Sketch(), Sketch()
    for row in range(120):
        for sketch in (unbroken, broken):
            sketch.update(table[[row]], weights[[row]], absent=absent)
        broken = ogive.from_bytes(broken.to_bytes())
        if row == 5:
            unbroken = ogive.from_bytes(unbroken.to_bytes())
    assert broken.to_bytes() == unbroken.to_bytes()


@pytest.mark.parametrize("kind", ["fractions", "ties", "growing", "fading"])
def test_zeros_round_as_if_added_batch_by_batch_however_many_batches_wait(kind):
    random, steps = np.random.default_rng(0), np.arange(700)
    weights = {
        "fractions": random.lognormal(0, 2, len(steps)),
        "ties": 1 + random.integers(0, 512, len(steps)) * 2.0**-45,
        "growing": 1.01**steps,
        "fading": 0.9**steps,
    }[kind]
    data = random.integers(1, 3, (len(steps), 60)) * (random.random((len(steps), 60)) < 0.004)
    matrix = scipy.sparse.csr_array(data.astype(float))
    waiting, queried = Sketch(), Sketch()
    for row in steps:
        waiting.update(matrix[[row]], weights[[row]])
        queried.update(matrix[[row]], weights[[row]]).quantile(0.5)
    assert waiting.to_bytes() == queried.to_bytes()
    on_zero = [summary.to_array()[0, 1] for summary in waiting._summaries()]
    assert on_zero == ((data == 0) * weights[:, None]).cumsum(axis=0)[-1].tolist()


@pytest.mark.parametrize("weighting", [None, "whole", "fractions", "growing"])
@pytest.mark.parametrize(("epsilon", "tails"), [(0.003, None), (0.001, 0.1), (0.003, 0.0005)])
def test_rising_batches_are_certified_and_the_same_if_reloaded(epsilon, tails, weighting):
    random = np.random.default_rng(2)
    spans, n_rows = batches(random, 80, [1, 255, 256, 1000, 1000, 1500])
    steps = np.arange(n_rows, dtype=float)
    late = np.where(random.random(n_rows) < 0.0005, steps * random.random(n_rows), steps)
    ending = np.where(steps < n_rows - 2000, steps - 9000, np.inf)
    holes = np.where(random.random(n_rows) < 0.0005, np.nan, steps)
    data = np.column_stack([steps, steps // 7, steps % 20_000, late, ending, holes])
    weights = 1.002**steps if weighting == "growing" else weights_of(weighting, random, n_rows)
    unbroken, broken = Sketch(epsilon, tails=tails), Sketch(epsilon, tails=tails)
    for rows in spans:
        batch = data[rows], None if weights is None else weights[rows]
        unbroken.update(*batch)
        broken = ogive.from_bytes(broken.update(*batch).to_bytes())
    assert broken.to_bytes() == unbroken.to_bytes()
    assert_certified(unbroken, data, weights)
    if tails:
        assert_tails(unbroken, data, weights)


def test_a_query_before_a_merge_into_an_empty_sketch_changes_nothing():
    other, asked = Sketch(0.05), Sketch()
    for batch in np.random.default_rng(7).normal(size=(3, 1000)):
        other.update(batch)
    assert asked.count == 0
    assert asked.merge(other).to_bytes() == Sketch().merge(other).to_bytes()


def test_each_key_of_small_batches_is_certified_and_reads_alike_from_the_buffer():
    random = np.random.default_rng(3)
    spans, n_rows = batches(random, 60, [7, 900])
    data, weights = columns(random, n_rows), weights_of("fractions", random, n_rows)
    keys, groups = random.choice([0, 0, 0, 1, 2], n_rows), GroupedSketch(0.01, tails=0.1)
    for rows in spans:
        groups.update(keys[rows], data[rows], weights[rows])
    alone = [groups[key] for key in range(3)]
    loaded = ogive.from_bytes(groups.to_bytes())
    for key, sketch in enumerate(alone):
        assert_certified(sketch, data[keys == key], weights[keys == key])
        assert sketch.to_bytes() == loaded[key].to_bytes()


@pytest.mark.parametrize("kind", ["sketch", "sparse", "groups", "window"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("epsilon", "n_columns"), [(0.01, 1), (0.05, 5), (0.002, 2)])
def test_a_checkpoint_is_at_most_three_times_the_summary(epsilon, n_columns, is_weighted, kind):
    random = np.random.default_rng(4)
    data = random.lognormal(size=(30_000, n_columns))
    weights, keys = random.exponential(size=len(data)), random.integers(0, 3, len(data))

    def fed(thing, rows):
        table = scipy.sparse.csr_array(data[rows]) if kind == "sparse" else data[rows]
        batch = keys[rows], table, weights[rows] if is_weighted else None
        return thing.update(*batch[kind != "groups" :])

    def new():
        sketch = GroupedSketch(epsilon) if kind == "groups" else Sketch(epsilon)
        return Window(sketch) if kind == "window" else sketch

    stream = new()
    for step, start in enumerate(range(0, len(data), 100)):
        fed(stream, slice(start, start + 100))
        if not step % 23:
            at_once = fed(new(), slice(start + 100))
            assert len(stream.to_bytes()) <= 3 * len(at_once.to_bytes())


def test_choosing_a_column_by_name_reads_the_names_once():
    class Names(tuple):
        n_passes = 0

        def __iter__(self):
            Names.n_passes += 1
            return super().__iter__()

    sketch = Sketch().update({f"c{i}": float(i) for i in range(50)})
    state = sketch._state
    sketch = Sketch._of(state._replace(schema=replace(state.schema, names=Names(sketch.columns))))
    assert [sketch[f"c{i}"].max for i in range(50)] == [*range(50)]
    assert Names.n_passes == 1


@pytest.mark.parametrize("make", [Sketch, GroupedSketch])
@pytest.mark.parametrize("fault", ["size", "weight", "first code"])
def test_a_plan_that_does_not_fit_is_refused(make, fault):
    thing, values = make(0.01), np.random.default_rng(5).normal(size=5000)
    for batch in np.split(values, 50):
        thing.update(*["key"] * (make is GroupedSketch), batch)
    record = thing._export()
    plans = record.arrays["plans"] = record.arrays["plans"].copy()
    if fault == "size":
        record.arrays.update(plans=plans[:-1], plan_sizes=record.arrays["plan_sizes"] - 1)
    elif fault == "weight":
        plans[:8] = 255
    else:
        plans[32] = 200
    with pytest.raises(ogive.CheckpointError, match="plan"):
        ogive.from_bytes(sealed(thing._kind, record))
