import gc
import os
import threading
import weakref

import numpy as np
import pytest
from faults.isolation import run_python

from ogive import Bins, Histogram, Sketch
from ogive._base import cores, threads


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Eight cores, and control groups made of the given files."""

    def describe(membership=None, files=()):
        if membership is not None:
            (tmp_path / "membership").write_text(membership)
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{files[name]}\n")
        cores._quota.cache_clear()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    describe()
    yield describe
    cores._quota.cache_clear()


def test_negative_counts_leave_cores_free(machine):
    asked = [None, -1, -2, -8, -100, 3, 20]
    assert [threads.thread_count(count) for count in asked] == [8, 8, 7, 1, 1, 3, 20]
    with pytest.raises(ValueError, match="use None or -1"):
        Sketch(n_threads=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1", 1), (" 3 ", 3), ("4,2", 4), ("12", 12), ("", 2), ("0", 2), ("-3", 2), ("many", 2)],
)
def test_openmp_setting_overrides_the_machine(machine, monkeypatch, text, expected):
    machine("0::/\n", {"cpu.max": "200000 100000"})
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert [threads.thread_count(count) for count in (None, -1, 5)] == [expected, expected, 5]


def version_1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "max 100000"}, 8),
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000"}, 8),
        ("0::/\n", {"cpu.max": ""}, 8),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "500000 100000"}, 2),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/\n", version_1("cpu", 400_000), 4),
        ("2:cpu:/job\n", version_1("cpu", -1) | version_1("cpu/job", 150_000), 2),
        ("2:cpu:/\n", version_1("cpu", -1), 8),
    ],
)
def test_quotas(machine, membership, files, expected):
    machine(membership, files)
    assert threads.thread_count(None) == expected
    assert threads.thread_count(-2) == max(expected - 1, 1)


@pytest.mark.parametrize("n_threads", [-1, -2, -1000])
def test_negative_counts_change_no_result(machine, n_threads):
    data = np.random.default_rng(0).normal(size=(100_000, 3))
    sketch = Sketch(n_threads=n_threads).update(data)
    assert sketch.to_bytes() == Sketch(n_threads=1).update(data).to_bytes()
    codes = sketch.bins().transform(data, n_threads=n_threads)
    np.testing.assert_array_equal(codes, sketch.bins().transform(data, n_threads=1))


def test_an_assigned_count_takes_effect(machine, monkeypatch):
    pool = threads._Pool()
    monkeypatch.setattr(threads, "_pool", pool)
    monkeypatch.setattr(threading.Thread, "start", lambda _: None)  # the caller does all the work
    rows = np.zeros((100_000, 16), np.uint8), np.ones(100_000), np.ones(100_000)
    histogram = Histogram(Bins([[0]] * 16))
    for count in (1, 3):
        histogram.n_threads = count
        histogram.update(*rows)
        assert pool.size == count - 1
    with pytest.raises(ValueError, match="n_threads"):
        histogram.n_threads = 0


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_failed_call_frees_its_arrays_without_a_collection(failure):
    caller, both, arrays = threading.get_ident(), threading.Barrier(2, timeout=30), []

    def task(_):
        array = np.zeros(1)
        arrays.append(weakref.ref(array))
        both.wait()
        raise failure() if threading.get_ident() == caller else ValueError()

    gc.disable()
    try:
        with pytest.raises(failure):
            threads.run(task, 2, 2)
        assert [array() is None for array in arrays] == [True, True]
    finally:
        gc.enable()


def test_a_fork_waits_for_an_import_that_asks_for_a_logger():
    script = """
import os, threading, time, warnings
from ogive._base.threads import importing
import logging

def first_use():
    with importing:
        begun.set()
        time.sleep(0.3)
        logging.getLogger("library")

warnings.simplefilter("ignore")
begun = threading.Event()
threading.Thread(target=first_use).start()
begun.wait()
if not (child := os.fork()):
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert run_python("-c", script, timeout=60) == "0\n"
