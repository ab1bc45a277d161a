"""Faults that need a process of their own. `test_faults.py` runs each in one."""

import errno
import itertools
import os
import random
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from truth import assert_certified

import ogive
from ogive._tensorflow.messages import messages

NOBODY = 65534


def fork(work):
    """Run `work` in a child, and return its id."""
    if child := os.fork():
        return child
    signal.alarm(120)
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def make_table(n_rows, n_columns):
    return np.random.default_rng(0).random((n_rows, n_columns), np.float32)


def kill_while_saving(folder, kills):
    path, rng, table = Path(folder, "state"), random.Random(0), make_table(90_000, 1)
    groups = ogive.GroupedSketch(0).update(np.arange(len(table)) % 9, table)
    sketches = [ogive.Sketch(0).update(table), groups, ogive.Window(groups).advance()]
    states = [sketch.to_bytes() for sketch in sketches]
    start = time.perf_counter()
    sketches[0].save(path)
    save_seconds = time.perf_counter() - start
    ready, announce = os.pipe()

    def save_forever():
        sketches[0].save(path)
        os.write(announce, b".")
        for sketch in itertools.cycle(sketches[::-1]):
            sketch.save(path)

    for _ in range(kills):
        child = fork(save_forever)
        os.read(ready, 1)
        time.sleep(rng.uniform(0, 4 * min(save_seconds, 0.02)))
        os.kill(child, signal.SIGKILL)
        assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGKILL
        assert ogive.load(path).to_bytes() in states
    # Drafts left behind show that kills did land inside `save`.
    assert len(os.listdir(folder)) > 1


def fill_the_disk(folder):
    """The kernel takes part of the write and refuses the rest, as a full disk does."""
    path, old = Path(folder, "state"), ogive.Sketch().update([1.0])
    new = ogive.Sketch().update(make_table(5000, 2))
    old.save(path)
    size = len(new.to_bytes())
    for room in (0, 100, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        with pytest.raises(OSError, match="state") as caught:
            new.save(path)
        assert caught.value.errno == errno.EFBIG
        assert (os.listdir(folder), path.read_bytes()) == (["state"], old.to_bytes())


def save_into_a_read_only_folder():
    old, new = ogive.Sketch().update([1.0]), ogive.Sketch().update([2.0])
    refusal = pytest.raises(PermissionError, match="state")
    if os.geteuid() == 0:  # root may write anywhere
        os.seteuid(NOBODY)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "state")
        old.save(path)
        os.chmod(folder, 0o500)
        with refusal:
            new.save(path)
        assert (os.listdir(folder), path.read_bytes()) == (["state"], old.to_bytes())


def on_eight_threads(work):
    sys.setswitchinterval(1e-5)
    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda thread: (barrier.wait(), work(thread))[1], range(8)))


def share_a_sketch(folder):
    table, sizes = make_table(60_000, 2), [1, 500, 60_000, 7, 9000] * 3
    sketch, path = ogive.Sketch(0.01, n_threads=3), Path(folder, "state")

    def work(thread):
        seen = 0
        for step, size in enumerate(sizes):
            if (thread + step) % 3:
                sketch.update(table[:size])
            else:
                sketch.merge(ogive.Sketch(0.01).update(table[:size]))
            count = sketch.count
            assert count[0] == count[1] >= seen + size
            seen = count[0]
            assert (np.diff(sketch.quantile([0, 0.3, 0.6, 1]), axis=0) >= 0).all()
            sketch.save(path)
            saved = ogive.load(path)
            assert (saved.count == saved.total_weight).all()

    on_eight_threads(work)
    assert_certified(sketch, np.concatenate([table[:size] for size in sizes] * 8))


def share_single_rows_groups_and_a_window():
    table, keys = make_table(30_000, 1)[:, 0], np.arange(30_000) % 100
    single, groups = ogive.Sketch(0.01), ogive.GroupedSketch(0.01, n_threads=3)
    window = ogive.Window(groups, panes=100)

    def work(thread):
        for size in (100, 30_000, 2000) * 2:
            for value in range(500):
                single.update(value)
            single.update(table[:size]).decay(1).quantile(0.5)
            if thread % 2:
                groups.update(keys[:size], table[:size])
            else:
                groups.merge(ogive.GroupedSketch(0.01).update(keys[:size], table[:size]))
            window.update(keys[:size], table[:size]).advance()
            for seen in (groups, ogive.from_bytes(groups.to_bytes()), window.merged()):
                assert np.ptp(seen.count) == 0

    on_eight_threads(work)
    rows = np.concatenate([np.arange(size) for size in (100, 30_000, 2000)] * 16)
    assert_certified(single, np.append(table[rows], np.tile(np.arange(500), 48)))
    for each in (groups, window.merged()):
        assert_certified(each[7], table[rows][keys[rows] == 7])


def share_a_histogram_and_an_accumulator():
    table, ones = make_table(1000, 2), np.ones(1000)
    bins = ogive.Sketch().update(table).bins(10)
    histogram, accumulator = ogive.Histogram(bins), ogive.QuantileAccumulator(0, 0.01, 4)
    flushed = ogive.QuantileAccumulator(0, 0.01, 4)

    def work(thread):
        accepted = 0
        for _ in range(30):
            histogram.update(bins.transform(table), ones, ones)
            histogram.merge(ogive.Histogram(bins).update(bins.transform(table), ones, ones))
            saved = ogive.from_bytes(histogram.to_bytes())
            assert (saved.count == saved.gradient).all()
            stamp = accumulator.stamp_token
            accepted += accumulator.add_summary(stamp, table[:, 0])
            if thread == 0:
                flushed.add_prebuilt_summary(0, accumulator.flush_summary(stamp, stamp + 1))
            ogive.from_bytes(accumulator.to_bytes())
        return accepted

    accepted = sum(on_eight_threads(work))
    assert (histogram.count[..., :10] == 100 * 2 * 30 * 8).all()
    assert accepted + accumulator.stale_updates == 30 * 8
    flushed.add_prebuilt_summary(0, accumulator.flush_summary(30, 31))
    summary = messages().QuantileSummaryState.FromString(flushed.flush_summary(0, 1))
    assert summary.entries[-1].max_rank == 1000 * accepted


def share_a_booster():
    table = make_table(2000, 3)
    booster = ogive.Booster(n_trees=1, max_depth=3).fit(table, table[:, 0])
    booster.n_trees = 2

    def work(thread):
        for _ in range(3):
            booster.fit(table, table[:, 0], warm_start=True)
            saved = ogive.from_bytes(booster.to_bytes())
            for model in (booster, saved):
                assert np.corrcoef(model.predict(table), table[:, 0])[0, 1] > 0.95

    on_eight_threads(work)
    assert booster.n_rounds == 1 + 8 * 3 * 2


def merge_both_ways():
    """Each merge adds the other's rows as they stood at some moment, so a count only grows."""
    bins = ogive.Bins([[0.5]])
    for make, count in [
        (lambda: ogive.Sketch(0.01).update(make_table(9000, 1)), lambda made: made.count[0]),
        (lambda: ogive.Histogram(bins).update([0], [1], [1]), lambda made: made.count.sum()),
    ] * 10:

        def work(thread, pair=(make(), make()), count=count):  # noqa: B008
            ours, theirs = pair[thread % 2], pair[1 - thread % 2]
            for _ in range(4):
                least = count(ours) + count(theirs)
                assert count(ours.merge(theirs)) >= least

        on_eight_threads(work)


def fork_during_threaded_work():
    table, ones = make_table(100_000, 4), np.ones(100_000)
    busy, accumulator = ogive.Sketch(n_threads=4), ogive.QuantileAccumulator(0, 0.01, 4)
    stop, keys = threading.Event(), np.arange(100_000) % 1000
    window = ogive.Window(groups := ogive.GroupedSketch(n_threads=4))

    def compute():
        bins = ogive.Sketch(n_threads=4).update(table).bins()
        codes = bins.transform(table, n_threads=4)
        histogram = ogive.Histogram(bins, n_threads=4).update(codes, ones, ones)
        booster = ogive.Booster(n_trees=1, n_threads=4).fit(table, table[:, 0])
        return histogram.to_bytes(), booster.to_bytes()

    def repeat(update, *arguments):
        while not stop.is_set():
            update(*arguments)

    def in_child():
        assert compute() == expected
        assert threading.active_count() > 1
        # The parent's threads held these objects' locks, and do not exist here.
        assert (busy.update(table).count % len(table) == 0).all()
        assert accumulator.add_summary(0, table[:, 0])
        for each in (groups.update(keys, table), window.update(keys, table).advance().merged()):
            assert (each.count % 100 == 0).all()

    expected = compute()
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(repeat, busy.update, table),
            pool.submit(repeat, groups.update, keys, table),
            pool.submit(repeat, window.update, keys, table),
            pool.submit(repeat, accumulator.add_summary, 0, table[:, 0]),
        ]
        statuses = [os.waitpid(fork(in_child), 0)[1] for _ in range(5)]
        stop.set()
    assert statuses == [0] * 5
    assert not any(job.exception() for job in jobs)


def fork_during_a_first_use(use):
    """The child inherits no lock from a thread that is filling a cache, or importing a library."""
    table = make_table(200, 2)
    model = ogive.Booster(n_trees=2).fit(table, table[:, 0]).to_bytes()
    work = {
        "predict": lambda: ogive.from_bytes(model).predict(table),
        "keys": lambda: ogive.GroupedSketch().update(np.arange(200), table).keys,
        "import": lambda: ogive.QuantileAccumulator(0, 0.1, 4).serialize(),
    }[use]
    is_inside = threading.Event()

    def linger(frame, event, _):
        if event != "call" or is_inside.is_set():
            return
        name, caller = frame.f_code.co_name, frame.f_back.f_code.co_name
        if name == "<module>" if use == "import" else caller == "__get__" and name != "_lock":
            is_inside.set()
            time.sleep(0.3)

    def in_child():
        signal.alarm(30)
        work()

    thread = threading.Thread(target=lambda: (sys.setprofile(linger), work()))
    thread.start()
    assert is_inside.wait(30)
    assert os.waitpid(fork(in_child), 0)[1] == 0
    thread.join()


def interrupt(call, after):
    """Press Ctrl-C during a call that would otherwise go on for minutes."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        call()


def press_control_c(n_threads):
    table, rng = make_table(50_000, 4), random.Random(0)
    endless = np.broadcast_to(table[0], (10**12, 4))  # takes no memory
    sketch = ogive.Sketch(n_threads=n_threads).update(table)
    bins = sketch.bins()
    histogram = ogive.Histogram(bins, n_threads=n_threads)
    codes = np.broadcast_to(np.uint8(0), (10**11, 4))
    window = ogive.Window(groups := ogive.GroupedSketch(n_threads=n_threads).update(7, table))
    for thing, call in [
        (groups, lambda: groups.update(7, endless)),
        (window, lambda: window.update(7, endless)),
        (sketch, lambda: sketch.update(endless)),
        (histogram, lambda: histogram.update(codes, endless[: 10**11, 0], endless[: 10**11, 1])),
    ] * 3:
        before = thing.to_bytes()
        interrupt(call, rng.uniform(0.02, 0.08))
        assert thing.to_bytes() == before
    # Another thread can take the locks, and the pool still works.
    with ThreadPoolExecutor() as pool:
        pool.submit(sketch.update, table).result()
        pool.submit(histogram.update, bins.transform(table), table[:, 0], table[:, 1]).result()
    assert_certified(sketch, np.vstack([table, table]))
    assert histogram.count.sum() == table.size

    def train():
        booster.fit(table, table.sum(axis=1), warm_start=True)

    booster = ogive.Booster(n_trees=1, n_threads=n_threads).fit(table, table.sum(axis=1))
    booster.n_trees = 100_000
    for _ in range(3):
        rounds = booster.n_rounds
        interrupt(train, rng.uniform(0.05, 0.15))
        assert rounds <= booster.n_rounds < 100_000
        saved = ogive.from_bytes(booster.to_bytes())
        assert np.array_equal(saved.predict(table), booster.predict(table))
