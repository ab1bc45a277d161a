"""`select`, `drop` and `rollup`."""

import datetime
import gc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sketch.test_groups import skewed_keys
from sketch.test_sketch import hostile_table
from truth import assert_certified, assert_tails

import ogive


def assert_saves_whole(groups):
    assert ogive.from_bytes(data := groups.to_bytes()).to_bytes() == data


@pytest.fixture(scope="module", params=["plain", "weighted", "decayed"])
def stream(request):
    """Groups of two parts whose last rows still wait, and all their rows with their weights."""
    data = hostile_table(n=40_000)
    random = np.random.default_rng(1)
    data[random.random(data.shape) < 0.05] = np.nan
    sites = np.array(["a", "b", None], object)[random.integers(0, 3, len(data))]
    hosts = skewed_keys(len(data))
    weights = np.ones(len(data)) if request.param == "plain" else random.lognormal(0, 2, len(data))
    groups, decayed = ogive.GroupedSketch(0.02, tails=0.2), weights.copy()
    for rows in np.split(np.arange(len(data)), [20_000, 30_000, 39_000, 39_900]):
        if request.param == "decayed":
            groups.decay(0.3)
            decayed[: rows[0]] *= 0.3
        groups.update((sites[rows], hosts[rows]), data[rows], weights[rows])
    return groups, sites, hosts, data, decayed


def assert_holds(sketch, data, weights):
    assert_certified(sketch, data, weights)
    assert_tails(sketch, data, weights)
    assert_allclose(sketch.total_weight, weights @ ~np.isnan(data))


def test_rollups_are_certified(stream):
    groups, sites, hosts, data, weights = stream
    by_site, by_host, whole = groups.rollup(0), groups.rollup([-1]), groups.rollup([])
    assert by_site.keys == list(dict.fromkeys(sites))
    assert (by_host.keys, whole.keys) == (list(dict.fromkeys(hosts.tolist())), [None])
    for site in ("b", None):
        assert_holds(by_site[site], data[sites == site], weights[sites == site])
    assert_holds(by_host[2], data[hosts == 2], weights[hosts == 2])
    assert_holds(whole[None], data, weights)
    assert_holds(by_host.rollup([])[None], data, weights)
    alone = ogive.Sketch().update(data, weights)
    assert_allclose([whole.mean[0], whole.std[0]], [alone.mean, alone.std], 1e-9)
    assert groups.rollup([1, 0]).keys == [(host, site) for site, host in groups]
    assert groups.rollup([0, 1]).to_bytes() != groups.rollup([1, 0]).to_bytes()
    assert_saves_whole(by_site)


def test_chosen_keys_keep_their_summaries_and_go_on(stream):
    groups, sites, hosts, data, weights = stream
    before, chosen = groups.to_bytes(), [(None, 2), ("a", 1), *groups.keys[-70:]]
    some, others = groups.select([*chosen, ("a", 1)]), groups.drop([*chosen, ("z", 1)])
    assert some.keys == chosen
    assert others.keys == [key for key in groups if key not in chosen]
    for part in (some, others):
        places = [*map(groups.keys.index, part)]
        assert_array_equal(part.quantile([0.1, 0.99]), groups.quantile([0.1, 0.99])[:, places])
        for name in ("count", "missing", "total_weight", "mean", "error_bound"):
            assert_array_equal(getattr(part, name), getattr(groups, name)[places])
        assert_saves_whole(part)
    assert_holds((some + others).rollup([])[None], data, weights)
    own = (sites == "a") & (hosts == 1)
    some.update(("a", 1), data[:500])
    assert_holds(
        some["a", 1], np.vstack([data[own], data[:500]]), np.append(weights[own], np.ones(500))
    )
    assert groups.to_bytes() == before


@pytest.mark.parametrize("n_values", [3, 1500])
def test_the_error_and_the_size_do_not_pile_up(n_values):
    """Each key has its own range, so every merge splits other gaps."""
    random, n_keys = np.random.default_rng(2), 100_000 if n_values == 3 else 600
    keys = np.arange(n_keys).repeat(n_values)
    values = random.normal(size=n_keys)[keys] + random.lognormal(size=len(keys))
    whole = ogive.GroupedSketch(0.01).update(keys, values).rollup([])
    assert_certified(whole[None], values)
    assert_tails(whole[None], values)
    assert len(whole.to_bytes()) < 4 * len(ogive.GroupedSketch(0.01).update(0, values).to_bytes())


def test_bytes_do_not_depend_on_threads_or_saving(tier):
    random = np.random.default_rng(3)
    keys = random.integers(0, 200, 150_000), random.integers(0, 5, 150_000)
    groups = ogive.GroupedSketch(0.01, n_threads=1).update(keys, random.normal(size=150_000))
    loaded = ogive.from_bytes(groups.update((0, 0), 1.5).to_bytes())
    loaded.n_threads = 3
    for regroup in (lambda g: g.rollup(0), lambda g: g.rollup(1), lambda g: g.drop((0, 1))):
        assert regroup(groups).to_bytes() == regroup(loaded).to_bytes()


@pytest.mark.parametrize("most", [1024, 20])
def test_categories_roll_up_within_their_bound(most):
    random = np.random.default_rng(4)
    frame = pd.DataFrame(
        {"site": random.integers(0, 3, 9000), "host": random.integers(0, 99, 9000)}
    )
    frame["tag"], frame["w"] = skewed_keys(9000).astype(str), random.integers(1, 9, 9000)
    groups = ogive.GroupedSketch(max_categories=most)
    rolled = groups.update(frame[["site", "host"]], frame.tag, frame.w).rollup("site")
    for site, rows in frame.groupby("site"):
        true, own = rows.groupby("tag").w.sum(), rolled[site]
        short = true - pd.Series(*own.categories()[::-1]).reindex(true.index, fill_value=0)
        assert own.count == len(rows)
        assert own.error_bound <= (1 / (most + 1) if most < len(true) else 0)
        assert 0 <= short.min() <= short.max() <= own.error_bound * true.sum() + 1e-9
    assert_saves_whole(rolled.update(pd.DataFrame({"site": [7]}), ["new"]))


@pytest.mark.parametrize("weights", [None, [1, 2, 0.5, 8]])
def test_a_dropped_key_leaves_nothing(weights):
    secret = "a customer whose name is long"
    keys = [secret, "b", None, secret]
    frame = pd.DataFrame({"x": [4242.5, 1, None, 7], "tag": ["its tag", "t", None, "t"]})
    frame["own"] = [1.5, None, None, 2]
    groups = ogive.GroupedSketch().update(keys, frame, weights)
    never = ogive.GroupedSketch().update(keys[1:3], frame[1:3], weights and weights[1:3])
    assert groups.drop(secret).to_bytes() == groups.select(["b", None]).to_bytes()
    assert groups.drop(secret).to_bytes() == never.to_bytes()
    assert secret.encode() not in groups.drop(set(keys)).to_bytes()

    groups.update(secret, frame, weights)
    storage = weakref.ref(groups._state.buffer.read(0)[1].base)
    old = {id(each) for each in (groups._state.keys.table, groups._state.tables[1][0])}
    rest = groups.drop(secret)
    assert old.isdisjoint(map(id, (rest._state.keys.table, *rest._state.tables[1].listed(2))))
    del groups
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize(
    "keys",
    [
        ["c", None],
        ("c", None),
        iter(["c", None]),
        {"c": 1, None: 2}.keys(),
        np.array(["c", None]),
        pd.Series(["c", None], dtype="category"),
        pl.Series(["c", None]),
    ],
)
def test_keys_come_in_any_container(keys):
    groups = ogive.GroupedSketch().update(["a", None, "c"], [1, 2, 3])
    assert groups.select(keys).max.tolist() == [3, 2]


def test_keys_of_named_parts_and_of_times():
    at = pd.date_range("2024-03-10", periods=3, tz="America/New_York")
    keys = pd.DataFrame({"at": at, "n": [2**62 + 1, 2**62, 5]})
    groups = ogive.GroupedSketch().update(keys, [1, 2, 3])
    assert groups.select(keys[["n", "at"]][1:]).max.tolist() == [2, 3]
    assert groups.drop(groups.keys[:2]).max.tolist() == [3]
    assert groups.rollup("at").select(at[1].astimezone(datetime.UTC)).max.tolist() == [2]
    assert groups.rollup(["n"]).drop(2**62).keys == [2**62 + 1, 5]


def test_a_plain_date_is_refused_where_the_keys_had_a_zone():
    days = pd.Series(pd.date_range("2013-01-01", periods=3, tz="America/New_York"))
    groups, day = ogive.GroupedSketch().update(days, [1, 2, 3]), pd.Timestamp("2013-01-01")
    for plain in day, day.date(), [day.to_pydatetime()], days.dt.tz_localize(None):
        for regroup in groups.drop, groups.select:
            with pytest.raises(TypeError, match="give a zone"):
                regroup(plain)
    for first in days[0], groups.keys[0], {groups.keys[0]}, np.array(groups.keys[:1]):
        assert groups.drop(first).max.tolist() == [2, 3]


def test_no_keys_keep_the_columns_and_the_settings():
    groups = ogive.GroupedSketch(0.02, n_threads=1).update(["a"], pd.DataFrame({"x": [1], "y": 2}))
    for none in (groups.select([]), groups.drop("a"), groups.drop("a").rollup(0).drop("b")):
        assert (none.keys, none.columns, none.epsilon, none.n_threads) == ([], ["x", "y"], 0.02, 1)
        assert none.quantile(0.5).shape == (0, 2)
        assert_saves_whole(none)
    assert groups.drop([]).to_bytes() == groups.to_bytes()


@pytest.mark.parametrize(
    ("regroup", "error", "message"),
    [
        (lambda groups: groups.select([("a", 1), ("a", 3)]), KeyError, "'a', 3"),
        (lambda groups: groups.drop(("a", "1")), TypeError, "part 1 of the key holds numbers"),
        (lambda groups: groups.drop(["a"]), ValueError, "2 part.*choose by one part"),
        (lambda groups: groups.rollup(1).drop(groups.max > 1), TypeError, "mask"),
        (lambda groups: groups.rollup(1).drop(list(groups.max > 1)), TypeError, "mask"),
        (lambda groups: groups.rollup(1).drop((groups.max > 1).tolist()), TypeError, "mask"),
        (lambda groups: groups.rollup(1).drop(pl.Series(groups.max > 1)), TypeError, "mask"),
        (lambda groups: groups.rollup(2), IndexError, "no key part 2"),
        (lambda groups: groups.rollup("site"), KeyError, "not named"),
        (lambda groups: groups.rollup([0, -2]), ValueError, "only once"),
        (lambda groups: groups.rollup(None), TypeError, "name or position"),
    ],
)
def test_refusals(regroup, error, message):
    with pytest.raises(error, match=message):
        regroup(ogive.GroupedSketch().update([("a", 1), ("a", 2)], [1, 2]))
