import itertools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive import Accumulator, GroupedSketch, Histogram, Sketch, ops
from ogive._format import container

BINS = ogive.Bins([[-1, 0, 1]])
EMPTY = {
    "sketch": lambda: Sketch(0.02),
    "groups": lambda: GroupedSketch(0.02),
    "histogram": lambda: Histogram(BINS),
}
kinds = pytest.mark.parametrize("kind", EMPTY)


def rows_of(seed):
    rng = np.random.default_rng(seed)
    size = [3000, 40, 0, 1500][seed % 4]
    return rng.integers(seed % 3, 4, size), rng.normal(seed / 9, size=size), rng.random(size)


def filled(thing, seed):
    keys, values, weights = rows_of(seed)
    if isinstance(thing, Histogram):
        return thing.update(BINS.transform(values), values, weights)
    return thing.update(*[keys] * isinstance(thing, GroupedSketch), values, weights)


def one(**cells):
    return Sketch().update(pd.DataFrame([cells]))


@kinds
def test_keyed_parts_give_the_same_bytes_in_any_order_form_and_history(kind):
    keys = [*range(-2, 7), 8, "a", "0", ("a", 0), ("a", 1), (1,), (1, "a")]
    parts = {key: filled(EMPTY[kind](), seed) for seed, key in enumerate(keys)}
    results = set()
    for seed in range(5):
        rng, total, seen = random.Random(seed), Accumulator(EMPTY[kind]()), set()
        for key in rng.sample(keys * 2, 2 * len(keys)):
            part = rng.choice([parts[key], parts[key].to_bytes()])
            assert total.add(0, part, once=key) == (key not in seen)
            seen.add(key)
            if rng.random() < 0.1:
                total = rng.choice([pickle.loads(pickle.dumps(total)), total])
                total = ogive.from_bytes(total.to_bytes())
            assert total.pending(keys) == [key for key in keys if key not in seen]
        results.add((total.to_bytes(), (merged := total.flush(0, 1)).to_bytes()))
    assert len(results) == 1

    groups, values, weights = map(np.concatenate, zip(*map(rows_of, range(len(keys))), strict=True))
    if kind == "histogram":
        codes = np.searchsorted([-1, 0, 1], values)
        assert_array_equal(merged.count[0, 0], np.bincount(codes, minlength=5))
        assert_allclose(merged.gradient[0, 0], np.bincount(codes, values, minlength=5))
        return
    if kind == "groups":
        merged, values, weights = merged[3], values[groups == 3], weights[groups == 3]
    assert merged.count == len(values) and 0 < merged.error_bound <= 0.02
    for x in (-1, 0.5, 2):
        assert abs(merged.rank(x) - np.average(values <= x, weights=weights)) <= merged.error_bound


@kinds
def test_rounds(kind):
    total = Accumulator(EMPTY[kind](), 5)
    a, b = (filled(EMPTY[kind](), seed) for seed in (0, 1))
    assert total.add(5, a) and total.add(5, b) and total.add(5, a)
    assert not total.add(4, a, once=0) and not total.add(6, a, once=0)
    with pytest.raises(ogive.StaleStampError):
        total.flush(4, 6)
    with pytest.raises(ogive.InvalidArgumentError, match="next_stamp must be above stamp"):
        total.flush(5, 5)
    assert total.flush(5, 9).to_bytes() == (a + b + a).to_bytes()
    for stamp in (9, 10):
        assert total.add(stamp, b, once=0)
        assert_array_equal(total.flush(stamp, stamp + 1).count, b.count)
    filled(total.flush(11, 12), 0)
    assert total.flush(12, 13).to_bytes() == EMPTY[kind]().to_bytes()
    assert (total.stamp_token, total.stale_updates) == (13, 2)


@kinds
@pytest.mark.parametrize("once", [None, 0])
def test_what_a_sender_does_later_changes_nothing(kind, once):
    empty, part = EMPTY[kind](), filled(EMPTY[kind](), 1)
    total, data = Accumulator(empty), bytearray(part.to_bytes())
    total.add(0, part, once=once)
    total.add(0, data, once="bytes")
    expected = (part + part).to_bytes()
    filled(empty, 1), filled(part, 5), filled(part, 0)
    data[:] = bytes(len(data))
    assert total.flush(0, 1).to_bytes() == expected


@pytest.mark.parametrize("key", [lambda n: ("shard", n), "2024/part-{:05}.csv".format])
def test_parts_that_come_about_in_order_are_not_all_held(key):
    total, part = Accumulator(Sketch()), Sketch().update([1.0])
    for number in range(1000):
        total.add(0, part, once=key(number ^ 3))
        assert len(total._parts.serialize()[3]) <= 10
    assert total.flush(0, 1).count == 1000


def test_keys_are_the_same_only_if_they_are_equal():
    keys = [
        7,
        "7",
        "07",
        "7 ",
        "a7",
        "\u0667",
        (7,),
        ("7",),
        ("", 7),
        ("", 1, ""),
        "",
        "null",
        -7,
        "-7",
    ]
    keys += ["7" * 18, "7" * 19, "8" + "7" * 18, "7\n7", 0, "0"]
    total = Accumulator(Sketch())
    assert all(total.add(0, Sketch().update(1), once=key) for key in keys)
    total = ogive.from_bytes(total.to_bytes())
    assert total.pending([*keys, np.int8(7), np.str_("07"), "007", "6"]) == ["007", "6"]
    assert total.flush(0, 1).count == len(keys)


def groups(key, value=1.0):
    return GroupedSketch().update(key, value)


def huge(gradient):
    return Histogram(BINS).update([0], [gradient], [1])


@pytest.mark.parametrize(
    ("empty", "first", "bad", "cause"),
    [
        (Sketch(), one(a=1), groups("a"), "must be a Sketch or its bytes"),
        (Sketch(), one(a=1), BINS.to_bytes(), "not Bins"),
        (Sketch(), one(a=1), [1.0], "not list"),
        (Sketch(), one(a=1), one(a=1).to_bytes()[:-9], "truncated"),
        (Sketch(), one(a=1), one(a=1).to_bytes().replace(b'"a"', b'"b"'), "altered"),
        (Sketch(), one(a=1), one(b=1), "absent columns: 'a'"),
        (Sketch(), one(a=1), one(a=1, b=1), "unexpected columns: 'b'"),
        (Sketch(), one(a=1, b="x"), one(b=1, a=1), "'b' held text"),
        (Sketch(), one(a=1, b=2), Sketch().update([[1, 2]]), "names in every part"),
        (Sketch().update(pd.DataFrame({"a": []})), Sketch(), one(b=1), "absent columns"),
        (Sketch(), one(a=1), Sketch(0.1).update([1]), "weaken"),
        (Sketch(), one(a=1), Sketch(tails=None).update([1]), "weaken"),
        (Sketch(), one(a=1), Sketch(max_categories=5).update([1]), "weaken"),
        (Sketch(categorical=["a"]), Sketch(), one(a=1), "holds no categories"),
        (Sketch(), Sketch().update(1, 5e307), Sketch().update(1, 5e307), "overflow"),
        (GroupedSketch(), groups("a"), groups(1), "keys are not like"),
        (GroupedSketch(), groups("a"), groups(("a", "b")), "keys are not like"),
        (GroupedSketch(), groups("a"), groups("b", ["text"]), "held numbers"),
        (Histogram(BINS), huge(1), Histogram(ogive.Bins([0])), "different bins"),
        (Histogram(BINS), huge(1), Histogram(BINS, 2), "nodes"),
        (Histogram(BINS), huge(5e307), huge(-5e307), "overflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_part_is_refused_at_once_and_changes_nothing(empty, first, bad, cause):
    total = Accumulator(empty)
    total.add(0, first, once="first")
    for each in (total, ogive.from_bytes(before := total.to_bytes())):
        for once in ("second", None):
            with pytest.raises((ogive.InvalidArgumentError, ogive.CheckpointError), match=cause):
                each.add(0, bad, once=once)
        assert each.to_bytes() == before
    assert total.add(0, empty, once="second")
    assert_array_equal(total.flush(0, 1).count, (empty + first).count)


def test_columns_may_be_in_any_order_or_blank_and_change_between_rounds():
    parts = {"x": one(a=None, b=1), "y": one(b=2, a="text"), "z": Sketch(0).merge(one(a="t", b=3))}
    results = set()
    for stamp, order in enumerate(itertools.permutations(parts)):
        total = Accumulator(Sketch(), stamp)
        assert all(total.add(stamp, parts[key], once=key) for key in order)
        results.add((merged := total.flush(stamp, 9)).to_bytes())
    assert len(results) == 1 and merged.kinds == ["category", "number"]
    assert merged.count.tolist() == [2, 3] and total.add(9, one(c=1))


@pytest.mark.parametrize("once", [1.0, True, b"a", (), [1], ((1,),), 2**63])
def test_a_bad_key_is_refused(once):
    with pytest.raises(ogive.InvalidArgumentError, match="once"):
        Accumulator(Sketch()).add(0, Sketch(), once=once)


@pytest.mark.parametrize("empty", [one(a=1), huge(1), groups(1), ogive.Window(Sketch()), None])
def test_empty_must_be_so(empty):
    with pytest.raises(ogive.InvalidArgumentError, match="empty"):
        Accumulator(empty)


def test_sharing_and_restoring(tmp_path):
    name = {"container": "parts", "shared_name": "total"}
    chief, worker = Accumulator(Sketch(), 3, **name), Accumulator(Sketch(), **name)
    assert worker.add(3, one(a=1), once=0) and not chief.add(3, one(a=1), once=0)
    chief.save(path := tmp_path / "total.ogive")
    for refused in (
        lambda: Accumulator(Sketch(0.1), **name),
        lambda: Accumulator(GroupedSketch()).restore(path),
        lambda: ogive.QuantileAccumulator(0, 0.1, 4, **name),
        lambda: ogive.QuantileAccumulator(0, 0.1, 4).restore(path),
        lambda: ops.quantile_accumulator_flush(chief.resource_handle, 3, 4),
    ):
        with pytest.raises(ogive.InvalidArgumentError, match="accumulator"):
            refused()
    ogive.reset("parts")
    with pytest.raises(ogive.NotFoundError):
        worker.add(3, one(a=1))
    chief = Accumulator(Sketch(), **name).restore(path)
    assert worker.pending([0, 1]) == [1] and chief.flush(3, 4).count.tolist() == [1]
    with pytest.raises(ogive.InvalidArgumentError, match="absent"):
        worker.restore(path).add(3, one(b=1))
    chief.resource_handle.destroy()
    assert not worker.is_initialized()


@pytest.mark.parametrize("block", [["null", 0, 1], ["null", 64, 0], ["null", 1, 2**62], ["", 0, 1]])
def test_a_checkpoint_whose_keys_overlap_or_are_impossible_is_refused(block):
    total = Accumulator(Sketch())
    assert all(total.add(0, one(a=1), once=key) for key in (0, 1, 2))
    contents = container.Contents(*container.decode(total.to_bytes()))
    contents.state.fields["blocks"][1] = block
    with pytest.raises(ogive.CheckpointError):
        ogive.from_bytes(container.encode(contents))


def test_under_threads_a_part_lands_in_one_round_or_none():
    total, part = Accumulator(Sketch()), Sketch().update(np.arange(5000.0))

    def send(_):
        sent = [(total.stamp_token, key) for key in range(60)]
        return [(stamp, key) for stamp, key in sent if total.add(stamp, part, once=key)]

    with ThreadPoolExecutor(3) as pool:
        futures, counts = [pool.submit(send, each) for each in range(12)], []
        for stamp, future in enumerate(futures):
            future.result()
            counts.append(total.flush(stamp, stamp + 1).count)
    taken = [pair for future in futures for pair in future.result()]
    assert len(taken) == len({*taken}) >= 60
    assert counts == [5000 * sum(pair[0] == stamp for pair in taken) for stamp in range(12)]


def test_pending_takes_no_single_key_and_the_repr_has_the_stamp():
    total = ogive.Accumulator(ogive.Sketch(), 7)
    for key in 8, "may.csv":
        with pytest.raises(ogive.InvalidArgumentError, match="must list"):
            total.pending(key)
    assert repr(total) == "<Accumulator of Sketch stamp=7>"
    total.resource_handle.destroy()
    assert repr(total) == "<Accumulator, destroyed>"
