import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sketch.test_sketch import hostile_table
from truth import assert_certified, assert_tails

import ogive

SHARES = np.linspace(0, 1, 41)


def skewed_keys(n_rows, seed=0):
    return np.minimum(np.random.default_rng(seed).zipf(1.5, n_rows), 300)


@pytest.mark.parametrize("n_batches", [1, 40])
@pytest.mark.parametrize("how", ["update", "merge"])
def test_every_key_is_certified(how, n_batches):
    data = hostile_table(n=80_000)
    keys, weights = skewed_keys(len(data)), np.random.default_rng(1).lognormal(0, 2, len(data))
    groups = ogive.GroupedSketch(0.02, tails=0.2)
    for rows in np.array_split(np.arange(len(data)), n_batches):
        batch = keys[rows], data[rows], weights[rows]
        if how == "update":
            groups.update(*batch)
        else:
            groups.merge(ogive.GroupedSketch(0.02, tails=0.2).update(*batch))
    assert groups.keys == list(dict.fromkeys(keys.tolist()))
    for key in (1, 2, 9, 300):  # the first comes from the buffer, and the others from pages
        own, place = groups[key], groups.keys.index(key)
        assert_certified(own, data[keys == key], weights[keys == key])
        assert_tails(own, data[keys == key], weights[keys == key])
        assert_array_equal(groups.quantile(SHARES)[:, place], own.quantile(SHARES))
        for name in (
            "count",
            "missing",
            "total_weight",
            "min",
            "max",
            "mean",
            "std",
            "error_bound",
        ):
            assert_array_equal(getattr(groups, name)[place], getattr(own, name))


def test_small_groups_equal_pandas():
    frame = pd.DataFrame({"key": np.arange(20_000) * 7919 % 3000})
    frame["x"] = np.random.default_rng(2).normal(size=len(frame))
    groups, true = (
        ogive.GroupedSketch().update(frame.key, frame.x),
        frame.groupby("key", sort=False).x,
    )
    assert_array_equal(groups.quantile(0.5), true.quantile(0.5, interpolation="lower"))
    ties = np.concatenate(
        [np.nextafter(np.arange(43) / 42, side) for side in (0, np.arange(43) / 42, 1)]
    )
    assert_array_equal(
        groups.quantile(ties).T[::99], [groups[key].quantile(ties) for key in groups.keys[::99]]
    )
    assert_allclose([groups.mean, groups.std], [true.mean(), true.std(ddof=0)], atol=1e-14)


def test_bytes_depend_on_the_batches_alone(tier):
    data, keys = hostile_table(n=100_000)[:, :3], skewed_keys(100_000)
    quiet, busy = ogive.GroupedSketch(0.01, n_threads=1), ogive.GroupedSketch(0.01, n_threads=3)
    for rows in np.split(np.arange(len(data)), [10, 500, 70_000, 70_001, 90_000]):
        quiet.update(keys[rows], data[rows])
        busy.update(keys[rows], data[rows]).quantile(0.5)
        busy = ogive.from_bytes(busy.to_bytes())
    assert quiet.to_bytes() == busy.to_bytes()


TEXT, BIG = ["b", "é", None, "b", ""], [2**62 + 1, 2**62, None, 2**62 + 1, -1]
PAIRS = [("a", 1), ("a", 2), (None, 1), ("a", 1), ("a1", None)]
FRAME = {"p": [pair[0] for pair in PAIRS], "q": [pair[1] for pair in PAIRS]}


@pytest.mark.parametrize(
    ("keys", "plain"),
    [
        (np.array(TEXT, object), TEXT),
        (pd.Series(TEXT), TEXT),
        (pd.Series(TEXT, dtype=pd.CategoricalDtype(["", "unused", "é", "b"])), TEXT),
        (pl.Series(TEXT, dtype=pl.Categorical), TEXT),
        (pa.chunked_array([TEXT[:2], TEXT[2:]]), TEXT),
        (pd.Series(BIG, dtype="Int64"), BIG),
        (pl.Series(BIG), BIG),
        (np.array([1, 2.5, np.nan, 1, -0.0]), [1, 2.5, None, 1, 0]),
        (pd.DataFrame(FRAME), PAIRS),
        (pl.DataFrame(FRAME), PAIRS),
        (pd.Series(PAIRS), PAIRS),
        ((FRAME["p"], pl.Series(FRAME["q"])), PAIRS),
    ],
)
def test_keys_are_matched_by_value(keys, plain):
    groups = ogive.GroupedSketch().update(keys, np.arange(5)).update(plain, np.arange(5))
    for key, value in zip(plain, range(5), strict=True):
        groups.update(key, value)
    groups = ogive.from_bytes(groups.to_bytes())
    assert groups.keys == list(groups) == [*plain[:3], plain[4]]
    assert (groups.count.tolist(), groups.max.tolist()) == ([6, 3, 3, 3], [3, 1, 2, 4])
    assert [groups[key].max for key in plain] == [3, 1, 2, 3, 4]
    assert all(key not in groups for key in ("unused", 99, ("a", 3), [], 2**62 + 2))


def test_times_as_keys():
    days = pd.Series(pd.to_datetime(["2024-05-01", "2024-05-02", "2024-05-01"]))
    groups = ogive.GroupedSketch().update(days, [1, 2, 3]).update(datetime.date(2024, 5, 2), 9)
    assert groups.keys == [np.datetime64("2024-05-01"), np.datetime64("2024-05-02")]
    assert groups[days[1]].max == 9


def test_columns_of_every_kind():
    frame = pd.DataFrame({"tag": [*"aabcb"], "at": pd.date_range("2024-01-01", periods=5), "x": 1})
    keys, weights = [7, 8, 7, 7, 9], [1, 2, 3, 4, 0]
    groups = ogive.GroupedSketch().update(keys, frame, weights)
    groups += ogive.GroupedSketch().update(keys, frame[["x", "at", "tag"]], weights)
    alone = ogive.Sketch().update(frame.iloc[[0, 2, 3] * 2], [1, 3, 4] * 2)
    assert groups.keys == [7, 8]
    assert repr(groups[7].describe()) == repr(alone.describe())


def test_a_merge_keeps_the_weaker_promise_and_matches_parts_by_name():
    keys = pd.DataFrame({"p": ["a"], "q": ["b"]})
    first = ogive.GroupedSketch(0.01, tails=0.1).update(keys, [1])
    both = first + ogive.GroupedSketch(0.001, tails=0.2).update(keys[["q", "p"]], [2])
    assert (both.epsilon, both.tails, both.keys, first.max) == (0.01, 0.2, [("a", "b")], 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda groups: groups.update(["a", "b"], [[1]]), "2 keys for 1 row"),
        (lambda groups: groups.update([1], [[1]]), "key"),
        (lambda groups: groups.update([("a", "b")], [[1]]), "parts"),
        (lambda groups: groups.update(["new"], [[1, 2]]), "column"),
        (lambda groups: groups.update(["new"], [["text"]]), "'x'"),
        (lambda groups: groups.update(["new"], [[1]], [-1]), "weight"),
        (lambda groups: groups.update("x", pd.DataFrame({"x": [1]})), "by="),
        (lambda groups: groups.update(["a"], scipy.sparse.csr_array([[1]])), "sparse"),
        (lambda groups: groups.update(iter("a"), [[1]]), "keys must be"),
        (lambda groups: groups.merge(ogive.Sketch()), "GroupedSketch"),
        (lambda groups: groups.merge(ogive.GroupedSketch().update(1, [[1]])), "key"),
    ],
)
def test_a_refused_change_changes_nothing(change, message):
    groups = ogive.GroupedSketch().update("a", {"x": 1})
    before = groups.to_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        change(groups)
    assert groups.to_bytes() == before


@pytest.mark.parametrize("by", ["p", "q", ["q", "p"]])
def test_any_source_can_be_grouped(by, tmp_path):
    frame = pl.DataFrame(FRAME | {"x": [1.5, 2, 3, 4, 5], "w": [1, 2, 3, 4, 5]})
    expected = ogive.GroupedSketch(tails=0.1).update(frame[by], frame[["x"]], frame["w"])
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "a.parquet")
    tables = [frame.to_pandas(), [frame[:2], frame[2:]], *tmp_path.iterdir()]
    tables += [frame.lazy()] if hasattr(pl.LazyFrame, "collect_batches") else []
    for source in tables:
        groups = ogive.sketch(source, columns=["x"], by=by, weights="w", tails=0.1)
        assert groups.tails == 0.1
        assert groups.describe().to_dict() == expected.describe().to_dict()
    assert ogive.sketch(frame, by=by).columns == [c for c in frame.columns if c not in by]
    assert ogive.sketch(np.eye(3), by=0).keys == [1, 0]
    with pytest.raises(TypeError, match="GroupedSketch"):
        ogive.sketch(frame, by=frame["p"])


@pytest.mark.parametrize("n_rows", [900, 100_000])
def test_many_keys_of_three_parts_equal_polars(n_rows):
    random = np.random.default_rng(4)
    frame = pl.DataFrame({name: random.integers(-1, 30, n_rows) for name in "abcw"})
    frame = frame.with_columns(pl.col("a", "b").replace(-1, None), pl.col("w").clip(0))
    frame = frame.with_columns(a=pl.format("a name of over thirty-two bytes: {}", "a"))
    groups = ogive.GroupedSketch().update(frame["a", "b", "c"], frame["w"], frame["w"])
    true = frame.filter(pl.col("w") > 0).group_by(*"abc", maintain_order=True).sum()
    assert groups.keys == true.drop("w").rows()
    assert_array_equal(groups.total_weight, true["w"])


def test_keys_as_they_are_written(tmp_path):
    (path := tmp_path / "a.csv").write_text("version,x\n1.1,1\n1.10,2\n")
    assert ogive.sketch(path, by="version").keys == ["1.1", "1.10"]
    assert ogive.sketch(path, by="version", categorical=["version=text"]).keys == ["1.1", "1.10"]
    with pytest.raises(ValueError, match=r"keys were \['x'\]"):
        ogive.sketch(path, by="x", columns=["x"]) + ogive.sketch(path, by="version")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_short_runs_equal_a_plain_sort(tier, dtype):
    """Unweighted rows go through the sorting network, and rows that each weigh 1 do not."""
    random = np.random.default_rng(5)
    sizes = [*range(1, 140), 255, 256, 257, 511, 513, 1023, 1024, 1025]
    keys = random.permutation(np.arange(len(sizes)).repeat(sizes))
    plain, weighted, seen = ogive.GroupedSketch(), ogive.GroupedSketch(), np.empty(0, dtype)
    for _ in range(2):
        values = random.normal(size=len(keys)).astype(dtype)
        values[keys % 3 == 1] = values[keys % 3 == 1].round(1)
        odd = (keys % 4 == 0) & (random.random(len(keys)) < 0.3)
        values[odd] = random.choice([np.nan, np.inf, -np.inf, -0.0, 0.0], odd.sum())
        plain.update(keys, values)
        weighted.update(np.append(keys, 0), np.append(values, 0), np.append(np.ones(len(keys)), 0))
        assert plain.to_bytes() == weighted.to_bytes()
        seen = np.append(seen, values)
    for key, found in zip(plain.keys, plain.quantile([0, 0.3, 0.5, 1]).T, strict=True):
        own = seen[(np.tile(keys, 2) == key) & ~np.isnan(seen)]
        if 0 < len(own) <= 2000:
            assert_array_equal(found, np.quantile(own, [0, 0.3, 0.5, 1], method="inverted_cdf"))


@pytest.mark.parametrize("last", [2.0, np.nan])
def test_a_total_that_decay_has_rounded_resumes_to_the_same_bytes(last):
    groups = ogive.GroupedSketch().update("a", [1.0]).decay(0.7)
    groups.update("a", np.array([0, 1, last]), np.full(3, 0.7))
    loaded = ogive.from_bytes(groups.to_bytes())
    assert loaded.to_bytes() == groups.to_bytes()
    assert loaded.select(["a"]).to_bytes() == groups.select(["a"]).to_bytes()
    assert loaded.update("a", 5.0, 0.7).to_bytes() == groups.update("a", 5.0, 0.7).to_bytes()


def test_a_block_with_no_weight(monkeypatch):
    monkeypatch.setattr("ogive._sketch.groups.state.BLOCK_ROWS", 5000)
    rows = np.arange(15_000)
    groups = ogive.GroupedSketch().update((rows % 3, rows % 2), rows, rows // 5000 == 1)
    assert (groups.count.sum(), groups.min.min(), groups.max.max()) == (5000, 5000, 9999)


def test_categories_of_many_keys_leave_earlier_states_alone():
    keys = np.arange(700)
    groups = ogive.GroupedSketch().update(keys, keys.astype(str))
    before = groups + ogive.GroupedSketch()
    groups.update(keys[250:260], ["new"] * 10).update(2000, "a").update(699, "b").update(3, "c")
    assert groups.count.tolist() == [1 + (250 <= key < 260 or key in (3, 699)) for key in groups]
    assert groups[699].categories()[0] == ["699", "b"]
    assert before.count.tolist() == [1] * 700
    assert sorted(before.rollup([])[None].categories()[0]) == sorted(keys.astype(str))
