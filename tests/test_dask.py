import datetime
import os
import signal
from decimal import Decimal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from faults.isolation import run_python
from numpy.testing import assert_allclose, assert_array_equal
from truth import assert_certified, weighted_quantiles

import ogive
import ogive.dask

pytestmark = pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")

SHARES = np.linspace(0, 1, 201)


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {"a": rng.normal(size=900), "b": rng.integers(9, size=900), "w": rng.random(900)}
    return pd.DataFrame(columns).mask(np.arange(2700).reshape(900, 3) % 21 == 0)


def test_bound_holds_on_sorted_and_empty_partitions(client):
    rng = np.random.default_rng(1)
    table = np.sort(rng.lognormal(size=(200_000, 2)), axis=0)
    table[:, 1] = table[::-1, 1]
    weights = rng.exponential(size=200_000)
    rows = (0, 0, 1, 99_999, *[0, 10_000] * 10, 0)
    sketch = ogive.dask.sketch(
        da.from_array(table, chunks=(rows, 1)), weights=da.from_array(weights, 30_000), epsilon=0.01
    )
    assert_array_equal(sketch.count, [200_000, 200_000])
    assert np.all(sketch.error_bound > 0)
    assert_certified(sketch, table, weights)


def test_a_killed_worker_changes_no_byte(client, tmp_path):
    def die_once(block, fuse, block_id=None):
        if block_id[0] == 13 and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    fuse = tmp_path / "fuse"
    data = da.random.default_rng(2).normal(size=(400_000, 2), chunks=(20_000, 2))
    with dask.config.set(scheduler="synchronous"):
        expected = ogive.dask.sketch(data).to_bytes()
    workers = set(client.run(os.getpid).values())
    fuse.touch()
    assert ogive.dask.sketch(data.map_blocks(die_once, fuse, meta=data)).to_bytes() == expected
    client.wait_for_workers(2, timeout=60)
    assert len(workers - set(client.run(os.getpid).values())) == 1


@pytest.mark.parametrize("rows", [10_000, 300_000])
def test_only_summaries_travel(client, rows):
    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    data = client.persist(da.random.default_rng(3).normal(size=(8 * rows, 4), chunks=(rows, 4)))
    wait(data)
    before = sum(client.run(received).values())
    assert ogive.dask.sketch(data, epsilon=0.01).count[0] == 8 * rows
    assert 0 < sum(client.run(received).values()) - before < data.nbytes / 8


def test_frames_from_file_to_histogram(client, frame, tmp_path):
    dd.from_pandas(frame, npartitions=11).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path)
    bins = ogive.dask.sketch(data[["b", "a"]]).bins(8)
    codes = ogive.dask.transform(bins, data)
    histogram = ogive.dask.histogram(bins, codes[["a", "b"]], data.w - 0.5, data.w)
    for column, name in enumerate(["b", "a"]):
        expected = np.where(frame[name].isna(), 8, np.searchsorted(bins.edges[column], frame[name]))
        pd.testing.assert_series_equal(
            codes[name].compute(), pd.Series(expected, name=name, dtype=np.uint8)
        )
        assert_array_equal(histogram.count[0, column], np.bincount(expected, minlength=9))
        assert_allclose(histogram.gradient[0, column], np.bincount(expected, frame.w - 0.5, 9))


@pytest.mark.parametrize("form", ["name", "series"])
def test_weights_follow_their_rows_through_a_shuffle(client, frame, form):
    data = dd.from_pandas(frame, npartitions=5).shuffle("b", ignore_index=True)
    data = data[data.b != 3]
    if form == "name":
        sketch = ogive.dask.sketch(data, weights="w")
    else:
        sketch = ogive.dask.sketch(data[["a", "b"]], weights=data.w)
    assert list(sketch.columns) == ["a", "b"]
    kept = frame[frame.b != 3].dropna()
    expected = weighted_quantiles(kept.a.to_numpy(), kept.w, SHARES)
    assert_array_equal(sketch.quantile(SHARES)[:, 0], expected)


@pytest.mark.parametrize(
    "cut", [lambda x: da.from_array(x, 7), lambda x: dd.from_pandas(pd.Series(x), npartitions=15)]
)
def test_one_column_in_sorted_shards(cut):
    data = cut(np.arange(1, 101))
    sketch = ogive.dask.sketch(data)
    assert_array_equal(sketch.quantile([0.25, 0.5, 0.75]), [25, 50, 75])
    assert_array_equal(ogive.dask.transform(sketch.bins(4), data).compute(), np.arange(100) // 25)


def test_no_rows_at_all():
    sketch = ogive.dask.sketch(da.empty((0, 3)))
    assert_array_equal(sketch.quantile(0.5), [np.nan] * 3)


@pytest.mark.parametrize(
    ("max_bins", "missing", "dtype"),
    [(9, "code", np.uint8), (300, "code", np.uint16), (9, "nan", np.float32)],
)
def test_transform_is_lazy(frame, max_bins, missing, dtype):
    seen = []
    table = frame.to_numpy()
    data = da.from_array(table, (100, 2)).map_blocks(lambda x: seen.append(1) or x, meta=table)
    bins = ogive.Sketch().update(table).bins(max_bins)
    with dask.config.set(scheduler="synchronous"):
        codes = ogive.dask.transform(bins, data, missing=missing)
    assert (seen, codes.shape, codes.dtype) == ([], table.shape, dtype)
    assert_array_equal(codes.compute(), bins.transform(table, missing=missing), strict=True)


def test_histogram_of_arrays_cut_differently(client):
    rng = np.random.default_rng(4)
    codes = rng.integers(4, size=(5000, 2), dtype=np.uint8)
    gradients, hessians, nodes = rng.normal(size=5000), rng.random(5000), rng.integers(-1, 3, 5000)
    histogram = ogive.dask.histogram(
        ogive.Bins([[0, 1], [0, 1]]),
        da.from_array(codes, ((0, *[500] * 10), 1)),
        da.from_array(gradients, 777),
        hessians,
        da.from_array(nodes, 5000),
        n_nodes=3,
    )
    for name, values in {"gradient": gradients, "hessian": hessians, "count": 1}.items():
        expected = np.zeros((4, 2, 4))
        for column in range(2):
            np.add.at(expected, (nodes, column, codes[:, column]), values)
        assert_allclose(getattr(histogram, name), expected[:3])


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_arrays_of_joined_partitions_are_aligned(tmp_path, scheduler):
    whole = pd.DataFrame(np.random.default_rng(5).random((800, 6)), columns=list("abwxyz"))
    dd.from_pandas(whole, npartitions=8).to_parquet(tmp_path)
    data, bins = dd.read_parquet(tmp_path), ogive.Bins([[0.5], [0.2]])
    table = data[["a", "b"]].values
    assert table.numblocks[0] < data.npartitions
    with dask.config.set({"scheduler": scheduler} if scheduler else {}):
        codes = ogive.dask.transform(bins, table)
        histogram = ogive.dask.histogram(bins, codes, data.w, data.x.values)
        sketch = ogive.dask.sketch(table, weights=data.w)
    assert_allclose(histogram.gradient[0, 0], np.bincount(whole.a > 0.5, whole.w, 3))
    assert_allclose(histogram.hessian[0, 1], np.bincount(whole.b > 0.2, whole.x, 3))
    assert_certified(sketch, whole[["a", "b"]].to_numpy(), whole.w.to_numpy())
    assert sketch.n_threads is None


@pytest.mark.parametrize("seed", range(12))
def test_any_two_cuts_are_aligned(seed):
    def cut(values, count):
        parts = np.split(values, np.sort(rng.choice([0, 0, 30, *range(31)], count - 1)))
        return dd.from_map(pd.Series, parts, meta=(None, values.dtype))

    rng, rows = np.random.default_rng(seed), np.arange(30)
    counts = rng.integers(1, 12, 3) if seed % 2 else [4, 4, 4]
    inputs = map(cut, [rows, rows * 2.0, rows * 3.0], counts)
    with dask.config.set(scheduler="synchronous"):
        histogram = ogive.dask.histogram(ogive.Bins([rows]), *inputs)
    assert_array_equal(histogram.gradient[0, 0, :30], rows * 2)
    assert_array_equal(histogram.hessian[0, 0, :30], rows * 3)


@pytest.mark.parametrize("unsteady", ["data", "weights"])
def test_partitions_that_change_size_are_refused(unsteady):
    sizes = iter([4, 3])
    inputs = dict.fromkeys(["data", "weights"], da.ones(4, chunks=2))
    inputs[unsteady] = dd.from_map(
        lambda _: pd.Series(np.ones(next(sizes))), [unsteady], meta=(None, "f8")
    )
    refusal = pytest.raises(ValueError, match=f"{unsteady} changed size")
    with dask.config.set(scheduler="synchronous"), refusal:
        ogive.dask.sketch(**inputs)


@pytest.fixture
def keyed():
    """Weights that tell at once if they leave their rows."""
    random = np.random.default_rng(0)
    keyed = pd.DataFrame({"a": random.normal(size=400), "key": random.permutation(400)})
    return keyed.assign(group=keyed.key % 9, w=np.where(keyed.a > 0, 50, 1), x=0.0, y=0.0, z=0.0)


def joined(data, **options):
    other = dd.from_dict({"key": range(400), "other": [1] * 400}, npartitions=3)
    return data.merge(other, on="key", broadcast=False, **options)


def assert_aligned(keyed, table, weights):
    found = ogive.dask.sketch(table, weights=weights, epsilon=0).quantile(SHARES)[:, 0]
    assert_array_equal(found, weighted_quantiles(keyed.a.to_numpy(), keyed.w, SHARES))


UNPAIRED = r"cannot be paired by position.*persist"
SHUFFLES = {
    "join": joined,
    "shuffle": lambda data: data.shuffle("group", ignore_index=True),
    "groupby": lambda data: data.groupby("key").mean(split_out=3),
    "sort": lambda data: data.sort_values("group"),
    "set_index": lambda data: data.set_index("group"),
    "sort and broadcast": lambda data: data.sort_values("group").merge(
        pd.DataFrame({"group": range(9), "other": 1}), on="group"
    ),
}


@pytest.mark.parametrize(
    ("method", "kind"),
    [*(("disk", kind) for kind in SHUFFLES), ("tasks", "sort"), ("p2p", "sort"), ("p2p", "join")],
)
def test_separate_runs_of_a_shuffle_are_refused_with_advice_that_works(
    keyed, tmp_path, method, kind
):
    for part in range(6):
        keyed[part::6].to_parquet(tmp_path / f"{part}.parquet")
    local = {} if method == "p2p" else {"scheduler": "threads"}
    with dask.config.set({"dataframe.shuffle.method": method} | local):
        stored = dd.read_parquet(tmp_path)
        data = SHUFFLES[kind](stored)
        table = data[["a"]]
        for apart in [
            (table, data.w.values),
            (table.values, data.w),
            (table.values + 1, data.w.values),
            (SHUFFLES[kind](stored.drop(columns="x"))[["a"]], data.w),
        ]:
            with pytest.raises(ValueError, match=UNPAIRED):
                assert_aligned(keyed, *apart)
        assert_aligned(keyed, table, data.w)
        kept, both = data.persist(), data[["a", "w"]].values
        assert_aligned(keyed, kept[["a"]].values, kept.w.values)
        assert_aligned(keyed, both[:, :1], both[:, 1])


def test_known_chunks_do_not_hide_a_shuffle(keyed):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        data = dd.from_pandas(keyed, npartitions=3).sort_values("group")
        X, weights = (each.to_dask_array(lengths=True) for each in (data[["a"]], data.w))
        for apart in (weights, keyed.w.to_numpy()):
            with pytest.raises(ValueError, match=UNPAIRED):
                assert_aligned(keyed, X.rechunk(100), apart)


def test_labels_and_gradients_follow_the_same_rule(keyed):
    data, bins = dd.from_pandas(keyed, npartitions=4).sort_values("group"), ogive.Bins([[0]])
    codes = ogive.dask.transform(bins, data[["a"]])
    with pytest.raises(ValueError, match=UNPAIRED):
        ogive.dask.histogram(bins, codes, data.w.values, data.w)
    with pytest.raises(ValueError, match=UNPAIRED):
        ogive.dask.fit(ogive.Booster(n_trees=1), data[["a"]], data.w.values)
    found = ogive.dask.histogram(bins, codes, data.w - data.w.mean(), data.w)
    assert_allclose(found.gradient[0, 0], np.bincount(keyed.a > 0, keyed.w - keyed.w.mean(), 3))


def test_totals_and_array_operations_are_no_shuffles(keyed):
    data = dd.from_pandas(keyed, npartitions=4)
    assert_aligned(keyed, data[["a"]] + data.x.max(), data.w * 50 / data.w.max())
    X, weights = data[["a"]].to_dask_array(lengths=True), da.from_array(keyed.w.to_numpy(), 30)
    assert_aligned(keyed, X.rechunk(150) + 0 * X.mean(), weights * 50 / weights.max())


@pytest.mark.parametrize("n_pieces", [1, 3])
def test_inputs_persisted_in_different_orders_are_refused(keyed, n_pieces):
    table, other = (
        dd.from_pandas(keyed.sample(frac=1, random_state=seed), npartitions=n, sort=False).persist()
        for seed, n in enumerate([1, n_pieces])
    )
    with pytest.raises(ValueError, match=UNPAIRED):
        assert_aligned(keyed, table[["a"]], other.w)


def test_inputs_persisted_apart_with_ties_in_their_index_are_refused(keyed):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        data = dd.from_pandas(keyed, npartitions=4).set_index("group")
        with pytest.raises(ValueError, match=UNPAIRED):
            assert_aligned(keyed, data[["a"]].persist(), data.w.persist())
        kept = data.persist()
        assert_aligned(keyed, kept[["a"]], kept.w)


def test_values_of_separate_runs_of_map_partitions_are_refused(keyed):
    data = dd.from_pandas(keyed, npartitions=4).map_partitions(lambda part: part.sample(frac=1))
    for table in (data[["a"]], data[["a"]].values):
        with pytest.raises(ValueError, match=UNPAIRED):
            assert_aligned(keyed, table, data.w.values * 1)
    assert_aligned(keyed, data[["a"]], data.w)
    kept, both = data.persist(), data[["a", "w"]].values
    assert_aligned(keyed, kept[["a"]].values, kept.w.values)
    assert_aligned(keyed, both[:, :1], both[:, 1])


@pytest.mark.parametrize("by", [None, "key"])
@pytest.mark.parametrize("cell", [Decimal("-1.50"), datetime.date(2020, 1, 31)])
def test_objects_that_dask_made_text_are_refused_with_advice_that_works(cell, by):
    whole = pd.DataFrame({"key": 1, "zip": ["007", "120", None], "a": [None, cell, cell]})
    data = dd.from_pandas(whole, npartitions=2)
    with pytest.raises(ValueError, match=r"column 'a'.*convert-string"):
        ogive.dask.sketch(data, by=by)
    assert ogive.dask.sketch(data, by=by, categorical=["a"]).kinds[-1] == "category"
    with dask.config.set({"dataframe.convert-string": False}):
        found = ogive.dask.sketch(dd.from_pandas(whole, npartitions=2), by=by)
    assert_array_equal(found.max, ogive.sketch(whole, by=by).max)


@pytest.mark.parametrize("n_parts", [1, 2, 4])
def test_text_is_judged_as_a_whole_column(n_parts):
    def kinds(cells):
        return ogive.dask.sketch(dd.from_pandas(pd.DataFrame({"a": cells}), n_parts)).kinds

    for cells in (["3.9", "3.10", "3.1.1", "beta"], ["1", "2", None, "3"], ["01.5", "2.5"] * 2):
        assert [*kinds(cells)] == ["category"]
    for cells in (["1", "2", "3", "2.5"], ["0.00000000"] * 4):
        with pytest.raises(ValueError, match="convert-string"):
            kinds([*map(Decimal, cells)])


def test_mistakes_are_named(frame):
    array, data = da.ones((10, 2), chunks=5), dd.from_pandas(frame, npartitions=3)
    for call, error, cause in [
        (lambda: ogive.dask.sketch(frame), TypeError, "data must be a Dask"),
        (lambda: ogive.dask.sketch(da.ones((2, 2, 2))), ValueError, "3-D"),
        (lambda: ogive.dask.sketch(array, epsilon=-1), ValueError, "epsilon"),
        (lambda: ogive.dask.sketch(array, weights=np.ones(9)), ValueError, "weights has 9 rows"),
        (lambda: ogive.dask.sketch(array, weights=-da.ones(10)), ValueError, "weight"),
        (lambda: ogive.dask.sketch(data, weights="x"), ValueError, "'x'"),
        (lambda: ogive.dask.sketch(data, weights=da.ones(899)), ValueError, "899 rows"),
        (lambda: ogive.dask.sketch(data, weights=frame.w), TypeError, "weights must be a Dask"),
        (lambda: ogive.dask.transform([[0.5]], array), TypeError, "bins"),
        (lambda: ogive.dask.transform(ogive.Bins([[0.5]]), array), ValueError, "column"),
        (lambda: ogive.dask.transform(ogive.Bins([[0]], columns=["x"]), data), ValueError, "'x'"),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_actor_example_drops_the_straggler():
    docs = Path(__file__).parents[1] / "docs"
    printed = run_python(docs / "examples" / "dask_actor.py")
    assert "straggler accepted: False; dropped so far: 1" in printed
    assert printed in (docs / "dask.md").read_text()


@pytest.mark.parametrize("by", ["b", ["tag", "b"]])
def test_groups_equal_those_of_one_machine(frame, by):
    frame["tag"] = np.resize([*"xyz", None], len(frame))
    lazy = dd.from_pandas(frame, npartitions=11)
    groups = ogive.dask.sketch(lazy[lazy.w > 0.2], by=by, tails=0.1)
    expected = ogive.sketch(frame[frame.w > 0.2], by=by)
    assert (groups.keys, groups.columns, groups.tails) == (expected.keys, expected.columns, 0.1)
    assert_array_equal(groups.quantile(SHARES), expected.quantile(SHARES))
    weighted = ogive.dask.sketch(lazy, by=by, weights="w")
    assert_allclose(weighted.mean, ogive.sketch(frame, by=by, weights="w").mean)
    assert ogive.dask.sketch(lazy[lazy.w > 2], by=by).keys == []
    with pytest.raises(ValueError, match="by names the column 'c'"):
        ogive.dask.sketch(lazy, by="c")


@pytest.mark.parametrize("method", ["contributions", "leaves"])
@pytest.mark.parametrize("objective", ["squared_error", "softmax"])
def test_explanations_are_those_of_the_model_as_it_was(frame, objective, method):
    y, explain = np.arange(900) % 3, getattr(ogive.dask, method)
    frame["city"] = np.array(["x", "y", "z"])[y]
    numbers = frame[["a", "b", "w"]].to_numpy()
    array = da.from_array(numbers, chunks=((500, 0, 400), 2))
    for X, lazy in (frame, dd.from_pandas(frame.iloc[:, ::-1], 3)), (numbers, array):
        model = ogive.Booster(objective, n_trees=3).fit(X, y)
        expected, found = getattr(model, method)(X), explain(model, lazy)
        model.update(X, y[::-1])
        assert (found.dtype, found.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert_array_equal(found.compute(), expected)
    assert found.shape == expected.shape
    first = explain(model, array, n_rounds=1).compute()
    assert_array_equal(first, getattr(model, method)(numbers, n_rounds=1))
    assert len(explain(model, array[array[:, 0] > 0]).compute()) == (numbers[:, 0] > 0).sum()
    with pytest.raises(ValueError, match="3 columns"):
        explain(model, array[:, :2])
    with pytest.raises(ValueError, match="not trained"):
        explain(ogive.Booster(), array)
    with pytest.raises(TypeError, match="must be a Booster"):
        explain(array, model)
