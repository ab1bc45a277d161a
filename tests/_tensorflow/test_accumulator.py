import copy
import gc
import multiprocessing
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from crafting import sealed
from quantile_wire import assert_within, entries_of, summarize
from truth import exact_shares

import ogive
from ogive import InvalidArgumentError, QuantileAccumulator, ops


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    ogive.reset()
    ogive.reset("other")


def pruned(**options):
    """An accumulator with buckets, a stale update, and a stream that float32 cannot hold."""
    random = np.random.default_rng(0)
    accumulator = QuantileAccumulator(-5, 0.01, 10, **options)
    for stamp in (-5, 2**62):
        accumulator.add_summary(stamp, random.normal(size=20_000), random.exponential(size=20_000))
        if stamp < 0:
            accumulator.flush(stamp, 2**62)
    accumulator.add_summary(0, [1])
    return accumulator


@pytest.mark.parametrize("flush", ["flush", "flush_summary"])
@pytest.mark.parametrize("used", [2, 1, 0])
def test_a_used_stamp_is_refused_but_not_by_the_ops(flush, used):
    accumulator, resumed = (QuantileAccumulator(0, 0.01, 4) for _ in range(2))
    accumulator.flush(0, 1)
    accumulator.flush_summary(1, 2)
    accumulator.add_summary(2, [5])
    resumed.deserialize(*accumulator.serialize())
    for each in (accumulator, ogive.from_bytes(accumulator.to_bytes()), resumed):
        before = each.to_bytes()
        with pytest.raises(InvalidArgumentError, match="next_stamp_token must be above"):
            getattr(each, flush)(2, used)
        assert each.to_bytes() == before
        getattr(ops, f"quantile_accumulator_{flush}")(each.resource_handle, 2, used)
        assert each.stamp_token == used


def test_rounds_do_not_mix():
    accumulator = QuantileAccumulator(0, 0.01, 4)
    assert accumulator.get_buckets(0)[0] is False
    assert accumulator.add_summary(0, [3, np.nan, 1, 2, 9], [1, 1, 1, 1, 0]) is True
    accumulator.flush(0, 7)
    assert accumulator.add_summary(0, [100]) is False
    assert accumulator.add_prebuilt_summary(0, summarize([100])) is False
    assert accumulator.add_prebuilt_summary(7, summarize([5])) is True
    assert (accumulator.stamp_token, accumulator.stale_updates) == (7, 2)
    assert entries_of(accumulator.flush_summary(7, 8)).tolist() == [[5, 1, 0, 1]]

    accumulator.get_buckets(8)[1][:] = 0  # a copy
    ready, buckets = accumulator.get_buckets(8)
    assert (ready, buckets.tolist(), buckets.dtype) == (True, [1, 2, 3], np.float32)
    assert accumulator.get_buckets(7)[1].size == 0
    accumulator.flush(8, 9)
    ready, buckets = accumulator.get_buckets(9)
    assert (ready, buckets.size) == (True, 0)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("through_messages", [False, True])
def test_a_long_stream_stays_within_epsilon(order, through_messages):
    random = np.random.default_rng(1)
    values = random.lognormal(size=300_000).astype(np.float32)
    values = np.sort(values) if order == "sorted" else values
    weights = random.exponential(size=len(values))
    accumulator = QuantileAccumulator(0, 0.01, 50, max_elements=10, generate_quantiles=True)
    for batch in zip(np.split(values, 100), np.split(weights, 100), strict=True):
        if through_messages:
            accumulator.add_prebuilt_summary(0, summarize(*batch, 0.01))
        else:
            accumulator.add_summary(0, *batch)
    summary = copy.copy(accumulator).flush_summary(0, 1)
    assert len(entries_of(summary)) < 5000
    assert_within(summary, values, weights, 0.01)
    accumulator.flush(0, 1)
    below, through = exact_shares(values, weights, accumulator.get_buckets(1)[1])
    shares = np.linspace(0, 1, 51)
    assert np.maximum(below - shares, shares - through).max() <= 0.005


def test_a_coarser_summary_keeps_its_own_error():
    values = np.random.default_rng(2).normal(size=60_000).astype(np.float32)
    accumulator = QuantileAccumulator(0, 0.001, 10)
    accumulator.add_prebuilt_summary(0, summarize(values[:30_000], epsilon=0.2))
    accumulator.add_summary(0, values[30_000:])
    assert_within(accumulator.flush_summary(0, 1), values, None, 0.101)


TRIPLE = [[0, 0], [0, 2], [2, 1]], [4.0, 0.0, 4.0], [3, 3]


@pytest.mark.parametrize(
    "column",
    [
        TRIPLE,
        SimpleNamespace(indices=TRIPLE[0], values=TRIPLE[1], dense_shape=TRIPLE[2]),
        scipy.sparse.coo_array((TRIPLE[1], np.transpose(TRIPLE[0])), shape=(3, 3)),
    ],
)
def test_only_the_stored_values_of_a_sparse_column_count(column):
    accumulator = QuantileAccumulator(0, 0.01, 4)
    accumulator.add_summary(0, column, [1, 10, 100])
    assert entries_of(accumulator.flush_summary(0, 1))[:, :2].tolist() == [[0, 1], [4, 101]]


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("flush", (0, 1), "stamp"),
        ("flush_summary", (0, 1), "stamp"),
        ("flush", (2**62, 2**63), "next_stamp_token"),
        ("flush_summary", (2**62, 1.5), "next_stamp_token"),
        ("add_summary", (2**62, [1, 2], [1, -1]), "row 1"),
        ("add_summary", (2**62, [1, 2], [1, np.nan]), "row 1"),
        ("add_summary", (2**62, [1, 2], [1]), "2 rows"),
        ("add_summary", (2**62, [1, 2], [3e38, 3e38]), "overflows"),
        ("add_summary", (0, ["a"]), "real numbers"),
        ("add_summary", (2**62, np.ones((3, 2))), "shape"),
        ("add_summary", (2**62, ([[3, 0]], [1], [3, 1])), "row 3"),
        ("add_prebuilt_summary", (2**62, b"\xff"), "not a serialized"),
        ("deserialize", (0, b"\xff", True, []), "stream_state"),
        ("deserialize", (0, b"", "yes", []), "are_buckets_ready"),
        ("deserialize", (0, b"", True, [2, 1]), "sorted"),
    ],
)
def test_a_refused_call_changes_nothing(method, arguments, cause):
    accumulator = pruned()
    before = accumulator.to_bytes()
    error = ogive.StaleStampError if cause == "stamp" else InvalidArgumentError
    with pytest.raises(error, match=cause):
        getattr(accumulator, method)(*arguments)
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 1},
        {"epsilon": np.nan},
        {"num_quantiles": -1},
        {"num_quantiles": 2**40, "generate_quantiles": True},
        {"max_elements": 0},
        {"container": 3},
    ],
)
def test_bad_settings_create_nothing(change):
    with pytest.raises(InvalidArgumentError, match=next(iter(change))):
        QuantileAccumulator(0, shared_name="a", **{"epsilon": 0.1, "num_quantiles": 4, **change})
    handle = ops.quantile_stream_resource_handle_op(shared_name="a")
    assert not ops.quantile_accumulator_is_initialized(handle)


def test_only_a_key_shares():
    first = QuantileAccumulator(1, 0.1, 4, name="label", shared_name="a")
    assert QuantileAccumulator(2, 0.1, 4, shared_name="a").stamp_token == 1
    assert QuantileAccumulator(2, 0.1, 4, name="label").stamp_token == 2
    elsewhere = QuantileAccumulator(3, 0.2, 4, container="other", shared_name="a")
    for conflict in ((0.2, 4), (0.1, 5), (0.1, 4, None, None, None, True)):
        with pytest.raises(InvalidArgumentError, match="conflicts"):
            QuantileAccumulator(1, *conflict, shared_name="a")
    ogive.reset()
    assert (first.is_initialized(), elsewhere.stamp_token) == (False, 3)
    with pytest.raises(ogive.NotFoundError, match="'a'"):
        first.add_summary(1, [1])


def test_a_named_state_outlives_its_handles_and_a_private_one_does_not():
    named, private = (
        weakref.ref(QuantileAccumulator(0, 0.1, 4, shared_name=name)._stream) for name in ("a", "")
    )
    gc.collect()
    assert named() is not None
    assert private() is None
    ops.quantile_stream_resource_handle_op(shared_name="a").destroy()
    assert named() is None


def test_every_way_of_saving_resumes_exactly(tmp_path):
    original = pruned(name="fare", shared_name="a")
    original.metadata = {"files": 3}
    original.save(tmp_path / "saved")
    restored = QuantileAccumulator(0, 0.01, 10, name="fare", shared_name="b")
    copies = [ogive.load(tmp_path / "saved"), pickle.loads(pickle.dumps(original))]
    assert all(twin.resource_handle.shared_name == "" for twin in copies)
    copies.append(restored.restore(tmp_path / "saved"))
    assert QuantileAccumulator(0, 0.01, 10, shared_name="b").stamp_token == 2**62
    wired = QuantileAccumulator(0, 0.01, 10)
    wired.deserialize(*original.serialize())

    batch = np.random.default_rng(3).normal(1, size=200_000)
    for accumulator in (original, wired, *copies):
        accumulator.add_summary(2**62, batch)
    assert all(twin.to_bytes() == original.to_bytes() for twin in copies)
    assert wired.serialize().stream_state == original.serialize().stream_state
    assert (restored.stale_updates, restored.metadata) == (1, {"files": 3})


def test_restore_refuses_another_kind_or_other_settings(tmp_path):
    accumulator = QuantileAccumulator(0, 0.02, 10)
    for thing, cause in ((ogive.Sketch(), "Sketch"), (pruned(), "epsilon")):
        thing.save(tmp_path / "saved")
        with pytest.raises(InvalidArgumentError, match=cause):
            accumulator.restore(tmp_path / "saved")
    assert accumulator.stamp_token == 0


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 2},
        {"stamp_token": 2**63},
        {"stale_updates": -1},
        {"count": 2**62 - 1},
        {"pivots": np.array([[0.1, 1, 0, 0]])},
        {"pivots": np.array([[1, 1e300, 0, 0]])},
        {"buckets": np.array([2, 1], np.float32)},
    ],
)
def test_a_checkpoint_with_impossible_content_is_refused(change):
    record = pruned()._export()
    (record.fields if set(change) <= set(record.fields) else record.arrays).update(change)
    with pytest.raises(ogive.CheckpointError):
        ogive.from_bytes(sealed("quantile_accumulator", record))


def test_each_update_lands_in_its_own_round_or_is_counted_stale():
    accumulator = QuantileAccumulator(0, 0, 4)

    def work(worker):
        landed = []
        for value in range(worker * 300, (worker + 1) * 300):
            stamp = accumulator.stamp_token
            if worker % 2:
                current = accumulator.add_summary(stamp, [value])
            else:
                current = accumulator.add_prebuilt_summary(stamp, summarize([value]))
            landed += [(stamp, value, 1)] * current
        return landed

    flushed = []
    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, worker) for worker in range(4)]
        done = False
        while not done:
            done, stamp = all(worker.done() for worker in workers), accumulator.stamp_token
            entries = entries_of(accumulator.flush_summary(stamp, stamp + 1))
            flushed += [(stamp, value, weight) for value, weight in entries[:, :2]]
    assert sorted(flushed) == sorted(item for worker in workers for item in worker.result())
    assert len(flushed) + accumulator.stale_updates == 1200


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_an_update_keeps_working():
    accumulator = QuantileAccumulator(0, 0.1, 4)
    inside, leave = threading.Event(), threading.Event()

    def hold(summary):
        inside.set()
        leave.wait()
        return summary

    with ThreadPoolExecutor(1) as pool:
        pool.submit(accumulator._stream.extend, 0, hold)
        inside.wait()
        child = multiprocessing.get_context("fork").Process(target=accumulator.flush, args=(0, 1))
        child.start()
        leave.set()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_protobuf_is_imported_only_for_messages():
    code = (
        "import sys, ogive.ops; a = ogive.QuantileAccumulator(0, .1, 4); a.add_summary(0, [1]);"
        "a.flush(0, 1); a.to_bytes(); assert 'google.protobuf' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
