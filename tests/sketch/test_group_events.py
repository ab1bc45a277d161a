"""`groups.update(key, value)`, whose events wait in a log."""

import collections
import datetime
import decimal
import enum
import fractions
import os
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sketch.test_groups import skewed_keys
from truth import assert_certified, assert_tails

import ogive

Pair = collections.namedtuple("Pair", "site host")
Site = enum.StrEnum("Site", "home")
NOON = datetime.datetime(2024, 5, 1, 12)
ZONED = NOON.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
TEXTS = ["a", "", "é", "\udcff", "x" * 17, "y" * 4096, np.str_("b"), Site.home, None, np.nan, pd.NA]
NUMBERS = [1, -(2**63), 2**63, 2.0**70, 1.0, 2.5, -0.0, True, np.int64(7), np.uint8(7), None]
NUMBERS += [np.float32(0.1), decimal.Decimal("2.5"), decimal.Decimal("0.1"), np.inf]
NUMBERS += [fractions.Fraction(1, 3)]
KEYS = {
    "text": TEXTS,
    "numbers": NUMBERS,
    "times": [NOON, NOON.date(), np.datetime64(NOON), pd.Timestamp(NOON), pd.NaT],
    "zoned": [ZONED, ZONED.astimezone(datetime.UTC), pd.Timestamp(ZONED), None],
    "pairs": [("a", 1), Pair("a", 2), (None, 1), ("é", None), ("z" * 4084, 2.0), (None, None)],
    "lone parts": [("a",), "a", ("b",)],
    "kinds that come late": [(None, None), ("a", None), (None, 1), ("a", 1)],
}


def fed(events, *, is_logged, **settings):
    """Closing the log sends each event the way of a batch."""
    groups = ogive.GroupedSketch(**settings)
    for event in events:
        if not is_logged:
            groups._view.log.close()
        groups.update(*event)
    return groups


def assert_same_both_ways(events, **settings):
    logged = fed(events, is_logged=True, **settings)
    assert logged.to_bytes() == fed(events, is_logged=False, **settings).to_bytes()
    return logged


@pytest.mark.parametrize("kind", KEYS)
def test_logged_keys_are_those_of_a_batch(kind):
    keys = KEYS[kind] * 4
    groups = assert_same_both_ways([(key, float(i)) for i, key in enumerate(keys)])
    assert groups.count.sum() == len(keys)
    assert all(key in groups for key in keys)


def test_common_events_are_logged():
    for key in ("a", 1, ("a", 1), NOON):
        for row in (1.5, {"x": 1, "y": None}, {"tag": "t", "at": NOON}, np.ones((3, 2))):
            log = ogive.GroupedSketch().update(key, row)._view.log
            assert log.try_append(key, row, None)
            assert log.try_append(None if key == 1 else key, row, None)


ROWS = {
    "numbers": lambda random: ([random.normal(), 3, None][max(random.integers(-9, 3), 0)],),
    "weighted": lambda random: (random.normal(), max(random.normal(2), 0)),
    "dicts": lambda random: ({"y": None if random.random() < 0.99 else 2, "x": random.normal()},),
    "text and times": lambda random: (
        {"tag": random.choice([None, "é", *"abcdefg"]), "at": NOON, "x": random.normal()}
        | {"rare": None if random.random() < 0.99 else "late"},
        random.choice([1, 0.3]),
    ),
    "arrays": lambda random: (random.normal(size=9), random.integers(0, 3, 9).astype(float)),
}


@pytest.mark.parametrize("kind", ROWS)
def test_bytes_do_not_depend_on_the_log_or_on_saving(kind):
    random = np.random.default_rng(0)
    events = [(key, *ROWS[kind](random)) for key in skewed_keys(4000).tolist()]
    assert_same_both_ways(events[:300], max_categories=4)
    quiet, busy = (ogive.GroupedSketch(0.05, max_categories=4) for _ in range(2))
    for step, event in enumerate(events):
        for groups in (quiet, busy):
            groups.update(*event)
            if step % 701 == 0:
                groups.decay(0.7)
        if step % 450 == 0:
            busy = ogive.from_bytes(busy.to_bytes())
    assert quiet.to_bytes() == busy.to_bytes()


@pytest.mark.parametrize("kind", ROWS)
def test_reads_and_decay_between_events_change_no_byte(kind):
    random = np.random.default_rng(2)
    live, slow = (ogive.GroupedSketch(0.05, max_categories=4) for _ in range(2))
    for step, key in enumerate(skewed_keys(400).tolist()):
        row, factor = ROWS[kind](random), random.choice([1, 0.99, 0.5]) if step != 300 else 0
        live.update(key % 5, *row).decay(factor)
        slow.update(key % 5, *row)._flush().decay(factor)
        if step % 3 == 0:
            assert len(live) == len(slow)
        if step % 7 == 0 and key % 5 in live:
            assert live[key % 5].to_bytes() == slow[key % 5].to_bytes()
    assert live.to_bytes() == slow.to_bytes()


def test_reading_one_key_and_decay_keep_the_log_open():
    groups = fed([("a", 1.0)], is_logged=True)
    log = groups._view.log
    for step in range(1, 9):
        groups.decay(0.5).update(str(step), step)
        assert (len(groups), groups[str(step)].max) == (step + 1, step)
        assert groups["a"].total_weight == 0.5**step
    assert groups._view.log is log


@pytest.mark.parametrize("as_batch", [False, True])
def test_reading_one_key_does_not_search_a_long_buffer_for_ever(as_batch):
    groups = ogive.GroupedSketch().update(np.arange(200_000), np.ones(200_000))
    groups.update(np.arange(40_000), np.ones(40_000))
    assert groups._state.buffer.n_rows == 40_000
    for key in range(100):
        assert groups.update([key] if as_batch else key, [2.0] if as_batch else 2.0)[key].count == 3
    assert groups._state.buffer.n_rows < 100


def test_a_long_stream_is_certified():
    """It fills the log and the buffer several times."""
    random, keys = np.random.default_rng(1), skewed_keys(150_000)
    values, weights = random.lognormal(size=len(keys)), random.exponential(size=len(keys))
    values += np.arange(len(keys)) / 50_000
    events = zip(keys.tolist(), values.tolist(), weights.tolist(), strict=True)
    groups = fed(events, is_logged=True, epsilon=0.01)
    assert groups.keys == list(dict.fromkeys(keys.tolist()))
    assert_array_equal(groups.count, np.bincount(keys)[groups.keys])
    assert_allclose(groups.total_weight, np.bincount(keys, weights)[groups.keys])
    for key in (1, 5, 299):
        assert_certified(groups[key], values[keys == key], weights[keys == key])
        assert_tails(groups[key], values[keys == key], weights[keys == key])


@pytest.mark.parametrize(
    ("key", "event", "message"),
    [
        ("a", (1, 1.5), "key held text"),
        (1, ("1", 1.5), "key held numbers"),
        (1, (2**64 + 1, 1.5), "64 bits"),
        (ZONED, (np.datetime64(NOON), 1.5), "key held"),
        ("a", ("x" * 4097, 1.5), "4,096"),
        ("a", ("\ud800", 1.5), "surrogate"),
        ("a", (b"a", 1.5), "keys must be"),
        ("a", (("a", "b"), 1.5), "parts"),
        (("a", 1), ("a", 1.5), "parts"),
        (("a", 1), (("x" * 4085, 1), 1.5), "4,096"),
        ("a", ("new", "text"), "X must be"),
        ("a", ("new", 1.5, -1), "weight"),
        ("a", ("new", 1.5, np.nan), "weight"),
        ("a", ("new", {"x": 1, "y": 2}), "columns"),
    ],
)
def test_a_refused_event_changes_nothing(key, event, message):
    groups, true = (fed([(key, 1.5)] * 3, is_logged=True) for _ in range(2))
    with pytest.raises((TypeError, ValueError), match=message):
        groups.update(*event)
    assert groups.update(key, 2).to_bytes() == true.update(key, 2).to_bytes()


def test_a_later_key_may_equal_a_name():
    groups = ogive.GroupedSketch().update("a", {"ms": 1}).update("ms", {"ms": 2})
    assert groups.keys == ["a", "ms"]
    assert groups.update("ms", {"ms": 3}).count.tolist() == [[1], [2]]
    with pytest.raises(ValueError, match="names a column"):
        ogive.GroupedSketch().update("ms", {"ms": 2})


def test_copies_do_not_see_later_events():
    groups = fed([("a", 1.0)] * 3, is_logged=True)
    twin = groups + ogive.GroupedSketch()
    for value in range(5):
        groups.update("b", value)
        twin.update("c", -value)
    assert (groups.keys, groups.max.tolist()) == (["a", "b"], [1, 4])
    assert (twin.keys, twin.min.tolist()) == (["a", "c"], [1, -4])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_readers_and_forks_see_whole_events():
    """Keys that are floats are spelled by Python, so threads also switch within an event."""
    groups, interval = ogive.GroupedSketch().update(0, 0), sys.getswitchinterval()

    def write(key):
        for _ in range(3000):
            groups.update(key, key).decay(0.999)

    def is_whole():
        seen = groups + ogive.GroupedSketch()
        assert seen[0].count == groups[0].count == 1
        return seen.min.tolist() == seen.max.tolist() == seen.keys

    writers = [threading.Thread(target=write, args=[key]) for key in (1, 2, 2.5, 3.5)]
    sys.setswitchinterval(1e-5)
    try:
        for writer in writers:
            writer.start()
        for _ in range(3):
            assert all(is_whole() for _ in range(5))
            if not (child := os.fork()):
                os._exit(not (groups.update(9, 9).update(9, 9)[9].count == 2 and is_whole()))
            assert os.waitpid(child, 0)[1] == 0
        for writer in writers:
            writer.join()
    finally:
        sys.setswitchinterval(interval)
    assert is_whole()
    assert sorted(groups.count.tolist()) == [1, 3000, 3000, 3000, 3000]
    assert_allclose(groups[0].total_weight, 0.999**12_000)
