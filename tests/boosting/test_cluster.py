"""ogive.dask.fit: the trees of one machine, whatever happens to the workers."""

import os
import signal
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from distributed.core import Status
from numpy.testing import assert_allclose, assert_array_equal

import ogive
import ogive.dask
from ogive._boosting.cluster import exchange, waiting

LOCAL = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
}


@pytest.fixture(scope="module")
def threaded():
    """Enough workers for a tree of three levels."""
    with (
        LocalCluster(n_workers=7, processes=False, protocol="tcp://", **LOCAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(threaded):
    with threaded.as_current():
        yield threaded
    deadline = time.monotonic() + 30
    while exchange._open and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not exchange._open  # no task is left waiting


@pytest.fixture
def processes():
    with LocalCluster(n_workers=2, **LOCAL) as cluster, Client(cluster) as client:
        yield client
        client.wait_for_workers(2, timeout=120)  # closing one that is restarting can time out


def spread(client, X, sizes):
    """Chunks of these sizes, dealt to the workers in turn."""
    workers, parts = sorted(client.nthreads()), np.split(X, np.cumsum(sizes)[:-1])
    chunks = [
        da.from_delayed(
            client.scatter(part, workers=[workers[i % len(workers)]], hash=False),
            part.shape,
            X.dtype,
        )
        for i, part in enumerate(parts)
    ]
    return da.concatenate(chunks)


def assert_same_trees(model, expected):
    assert_array_equal(model._model.intercept, expected._model.intercept)
    for tree, other in zip(model._model.trees, expected._model.trees, strict=True):
        assert [field.tolist() for field in tree] == [field.tolist() for field in other]
    for name, losses in expected.history.items():
        assert_allclose(model.history[name], losses, rtol=1e-12)


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_metrics_and_callbacks_are_one_machines(client, problem, objective):
    X, y, weights = problem(objective, 900)
    held = X[600:], y[600:], weights[600:]
    metrics = [lambda y, p, w: np.average(y == (p.argmax(1) if p.ndim > 1 else p > 0.5)), "auc"]
    bins = ogive.Sketch().update(X).bins()
    expected, model = (ogive.Booster(objective, metrics=metrics, bins=bins) for _ in range(2))
    rows = spread(client, X[:600], [100, 200, 300]), y[:600]
    spread_held = spread(client, held[0], [250, 50]), *held[1:]
    for options in ({"patience": 2}, {"callback": lambda done: done.model.n_rounds == 2}):
        expected.fit(X[:600], y[:600], validation=held, **options)
        ogive.dask.fit(model, *rows, validation=spread_held, **options)
        assert_same_trees(model, expected)
    assert model.n_rounds == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "squared_error", "subsample": 0.5, "column_sample": 0.7, "monotone": {2: 1}},
        {"objective": "logistic", "max_leaves": 9, "min_child_rows": 30},
        {"objective": "softmax", "random_cuts": 0.5, "smoothing": 20},
        {"objective": "quantile", "quantile": 0.9, "subsample": 0.8},
        {"objective": "poisson"},
    ],
    ids=lambda settings: settings["objective"],
)
def test_the_trees_are_one_machines(client, problem, settings):
    X, y, weights = problem(settings["objective"], 140_000)
    order = np.argsort(X[:, 0])
    X, y, weights = X[order], np.abs(y[order]), weights[order]
    weights[:6] = 0  # all of two workers' first rows
    bins = ogive.Sketch().update(X).bins(40)
    model, expected = (
        ogive.Booster(n_trees=2, max_depth=4, bins=bins, **settings) for _ in range(2)
    )
    rows = spread(client, X, [1, 5, 0, 70_000, 300, 33_000, 2, 30_000, 6692])
    assert ogive.dask.fit(model, rows, da.from_array(y, 50_000), weights) is model
    assert_same_trees(model, expected.fit(X, y, weights))


@pytest.mark.parametrize("objective", ["squared_error", "softmax", "absolute_error"])
def test_shuffled_rows_of_any_weights_give_one_machines_bytes(client, problem, objective):
    (X, y, _), random = problem(objective, 4000), np.random.default_rng(0)
    weights, order = 10 ** random.uniform(-15, 3, len(y)), random.permutation(len(y))
    bins = ogive.Sketch().update(X).bins()
    model, expected = (ogive.Booster(objective, n_trees=2, max_depth=3, bins=bins) for _ in "ab")
    ogive.dask.fit(model, spread(client, X[order], [3, 2500, 1497]), y[order], weights[order])
    assert model.to_bytes() == expected.fit(X, y, weights).to_bytes()


def test_a_workers_threads_share_out_its_rows(problem):
    X, y, _ = problem(n_rows=300_000)
    X, local = X[:, :3], LOCAL | {"threads_per_worker": 3}
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp://", **local) as cluster,
        Client(cluster) as client,
    ):
        model = ogive.dask.fit(ogive.Booster(n_trees=2), spread(client, X, [200_000, 100_000]), y)
    assert_same_trees(model, ogive.Booster(n_trees=2, bins=model.bins, n_threads=1).fit(X, y))


@pytest.mark.parametrize("is_aggregated", [False, True])
def test_categories_are_kept_and_weighed_as_on_one_machine(client, is_aggregated):
    random = np.random.default_rng(0)
    regions, ages = np.divmod(np.arange(1500), 5)
    frame = pd.DataFrame({"region": regions.astype(str), "age": ages, "w": 1000 + ages})
    frame["y"] = random.normal(size=300)[regions] + random.normal(size=1500) / 3
    if not is_aggregated:
        frame["mail"] = [f"user{row}@example.org" for row in range(1500)]
        frame["age"] = random.integers(0, 2, 1500)
    settings, X = {"n_trees": 4, "max_depth": 3}, frame.drop(columns=["y", "w"])
    rows = dd.from_pandas(frame, npartitions=7)
    model = ogive.dask.fit(ogive.Booster(**settings), rows, "y", "w")
    expected = ogive.Booster(**settings).fit(X, frame.y, frame.w)
    assert model.bins == expected.bins and len(model.bins.categories[0]) == 300
    assert b"example" not in model.for_serving().to_bytes()
    assert_same_trees(model, expected)


def test_a_frame_with_text_validation_and_kept_rows(client):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"tag": random.choice([*"abcdefg"], 3000), "x": random.normal(size=3000)})
    frame["y"] = frame.tag.isin([*"adg"]) * frame.x + random.normal(size=3000)
    frame["w"] = random.integers(0, 3, 3000)
    frame.loc[:399, "tag"] = None
    train, held, seen = frame[:2400], frame[2400:], []
    settings = {"learning_rate": 0.5, "max_depth": 3, "replay": 100}
    model = ogive.dask.fit(
        ogive.Booster(**settings),
        dd.from_pandas(train, npartitions=9),
        "y",
        "w",
        validation=(dd.from_pandas(held, npartitions=2), "y"),
        patience=2,
        callback=seen.append,
    )
    expected = ogive.Booster(**settings, bins=model.bins)
    expected.fit(train[["tag", "x"]], train.y, train.w, validation=(held, held.y), patience=2)
    assert_same_trees(model, expected)
    assert [each.round for each in seen] == [*range(1, model.n_rounds + 3)]
    kept = model._model.memory.kept
    assert kept.n_rows == 100 and kept.weights.sum() == pytest.approx(train.w.sum(), rel=0.1)
    model = ogive.from_bytes(model.to_bytes()).update(held[["tag", "x"]], held.y)
    assert model.history["batch"][-1] == pytest.approx(expected.history["validation"][-1])


@pytest.mark.parametrize("are_bins_given", [False, True])
def test_light_weights_give_one_machines_model_which_holds_no_row(client, are_bins_given):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 3))
    y = X[:, 0] + random.normal(size=400)
    weights = random.integers(0, 64, 400) / 2**14  # whose sums are exact in any order
    bins = ogive.Sketch().update(X).bins(20) if are_bins_given else None
    model, expected = (ogive.Booster(n_trees=3, max_depth=3, bins=bins) for _ in range(2))
    ogive.dask.fit(model, spread(client, X, [1, 150, 0, 249]), y, weights)
    assert_same_trees(model, expected.fit(X, y, weights))
    assert model.predict(X).std() > 0.1
    data = model.to_bytes()
    assert not any(each.tobytes() in data for each in (*X[:, :2], *y))
    for each in (model, expected):
        each.update(X[:99], -y[:99], weights[:99])
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)


def test_given_bins_take_the_frames_names_and_count_its_ties(client):
    frame = pd.DataFrame({"x": np.arange(1, 41).repeat(5) / 10})
    model, expected = (
        ogive.Booster(n_trees=1, bins=ogive.Bins(np.arange(1, 40) / 10 - 1e-12)) for _ in range(2)
    )
    rows = dd.from_pandas(frame, npartitions=11)
    assert ogive.dask.fit(model, rows, rows.x).columns == ["x"]
    assert_array_equal(model._model.ties, expected.fit(frame, frame.x)._model.ties)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interruption_stops_the_workers(client, problem, error):
    def stop(progress):
        raise error

    (X, y, _), model = problem(), ogive.Booster(n_trees=100_000)
    with pytest.raises(error):
        ogive.dask.fit(model, spread(client, X, [200] * 3), y, callback=stop)
    assert model.n_rounds == (error is KeyboardInterrupt)


def test_mistakes_are_named_and_change_nothing(client, problem):
    X, y, _ = problem("softmax")
    rows, model = spread(client, X, [200] * 3), ogive.Booster("softmax", n_trees=1).fit(X, y)
    before = model.to_bytes()
    for arguments, options, message in [
        ((X, y), {}, "X must be a Dask array"),
        ((rows, "y"), {}, "X has no column 'y'"),
        ((rows, y[1:]), {}, "y has 599 rows"),
        ((rows, y - 1), {}, "unknown class, -1"),
        ((rows, y, 0 * y), {}, "every weight is zero"),
        ((rows, y, 1e37 + y), {}, "too large"),
        ((rows, y), {"patience": 2}, "needs a validation set"),
        ((rows, y), {"validation": (rows, y + 1)}, "validation: y has an unknown class, 3"),
        ((rows, y), {"validation": (rows[:0], y[:0])}, "validation: there are no rows"),
        ((rows, y), {"validation": (X, y)}, "validation: X must be a Dask array"),
        ((rows.map_blocks(scipy.sparse.csr_array), y), {}, "no sparse chunks"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            ogive.dask.fit(model, *arguments, **options)
    assert model.to_bytes() == before


def test_it_needs_a_client():
    with pytest.raises(ValueError, match=r"needs a distributed\.Client"):
        ogive.dask.fit(ogive.Booster(), da.ones((3, 2)), np.ones(3))


def killing(client, *ranks):
    """A callback that kills these workers of this cluster after the first round."""
    killed = []

    def kill(progress):
        if progress.round == 1:
            workers = sorted(client.run(os.getpid).items())
            for rank in ranks:
                killed.append(workers[rank][1])
                os.kill(killed[-1], signal.SIGKILL)

    return kill, killed


@pytest.mark.parametrize("rank", [0, 1])
def test_a_killed_worker_changes_no_tree(processes, rank):
    X = da.random.default_rng(0).normal(size=(8000, 3), chunks=(1000, 3))
    X = da.where(X > 2, np.nan, da.round(X * 5))
    y = da.nansum(da.sin(X), axis=1)
    settings = {"n_trees": 300, "max_depth": 3, "subsample": 0.7, "categorical": [1]}
    kill, killed = killing(processes, rank)
    model = ogive.dask.fit(ogive.Booster(**settings), X, y, validation=(X, y), callback=kill)
    X, y = X.compute(), y.compute()
    expected = ogive.Booster(**settings, bins=model.bins).fit(X, y, validation=(X, y))
    assert_same_trees(model, expected)
    assert len(killed) == 1


DOOMED_CLIENT = """
import os, signal, sys
import dask.dataframe as dd, distributed, ogive.dask, pandas as pd

def die(progress):
    if progress.round == 3:
        os.kill(os.getpid(), signal.SIGKILL)

with distributed.Client(sys.argv[1]):
    rows = dd.from_pandas(pd.read_pickle("rows.pickle"), npartitions=5)
    model = ogive.Booster(**{settings})
    options = dict(validation=(rows, "y"), checkpoint="run.ogive", callback=die)
    ogive.dask.fit(model, rows, "y", "w", **options)
"""


def test_a_killed_client_goes_on_to_the_same_bytes_on_other_workers(client, tmp_path):
    random, seen = np.random.default_rng(0), []
    frame = pd.DataFrame({"tag": random.choice([*"abcdefg"], 900), "x": random.normal(size=900)})
    frame["y"] = frame.tag.isin([*"adg"]) * frame.x + random.normal(size=900)
    frame["w"] = random.random(900)
    frame.to_pickle(tmp_path / "rows.pickle")
    settings = {"n_trees": 6, "max_depth": 2, "subsample": 0.8, "replay": 50}

    def fit(**options):
        rows, model = dd.from_pandas(frame, npartitions=5), ogive.Booster(**settings)
        return ogive.dask.fit(model, rows, "y", "w", validation=(rows, "y"), **options)

    script = DOOMED_CLIENT.format(settings=settings)
    doomed = subprocess.run(
        [sys.executable, "-c", script, client.scheduler.address], cwd=tmp_path, timeout=300
    )
    assert doomed.returncode == -signal.SIGKILL
    assert 0 < (n_saved := ogive.load(tmp_path / "run.ogive").n_rounds) <= 3
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOCAL) as cluster,
        Client(cluster) as other,
        other.as_current(),
    ):
        resumed = fit(checkpoint=tmp_path / "run.ogive", callback=seen.append)
    assert [each.round for each in seen] == [*range(n_saved + 1, 7)]
    assert resumed.to_bytes() == fit().to_bytes()


@pytest.mark.parametrize("are_bins_given", [False, True])
def test_a_checkpoint_serves_only_its_own_run(client, problem, tmp_path, are_bins_given):
    (X, y, weights), path = problem(), tmp_path / "run.ogive"
    rows, bins = da.from_array(X, (300, 7)), ogive.Sketch().update(X).bins(9)

    def fit(*data, seed=0, **options):
        model = ogive.Booster(n_trees=1, seed=seed, bins=bins if are_bins_given else None)
        return ogive.dask.fit(model, *data, checkpoint=path, **options).to_bytes()

    finished, saved = fit(rows, y), path.read_bytes()
    assert fit(rows, y) == finished
    for data, options, cause in [
        ((rows, y), {"seed": 1}, "settings"),
        ((rows + 1e-4, y), {}, "data"),
        ((rows, y, weights), {}, "data"),
        ((rows, y), {"validation": (rows, y)}, "data"),
    ]:
        with pytest.raises(ValueError, match=f"a run with other {cause}"):
            fit(*data, **options)
    assert path.read_bytes() == saved
    path.write_bytes(finished)
    with pytest.raises(ValueError, match="is not a checkpoint"):
        fit(rows, y)


def test_lost_scattered_rows_are_an_error(processes, problem):
    (X, y, _), model = problem(), ogive.Booster(n_trees=2000)
    kill, _ = killing(processes, 0, 1)  # Dask may have copied either one's rows to the other
    with pytest.raises(ConnectionError, match="scattered rows"):
        ogive.dask.fit(model, spread(processes, X, [300, 300]), y, callback=kill)
    assert not model.n_rounds


def test_a_deserted_cluster_is_an_error(monkeypatch):
    monkeypatch.setattr(waiting, "_DESERTED", 0.1)
    model, X = ogive.Booster(n_trees=100_000), da.arange(100, chunks=50)
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp://", **LOCAL) as cluster,
        Client(cluster),
        pytest.raises(ConnectionError, match="no workers"),
    ):
        ogive.dask.fit(model, X, X, callback=lambda done: done.round == 1 and cluster.scale(0))


def pause(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = False  # or it would go on by itself
    dask_worker.status = Status.paused


@pytest.fixture
def pausing():
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp://", **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_paused_workers_report_a_training_and_refuse_the_next(pausing, monkeypatch):
    class EnoughError(Exception):
        pass

    def watch(done):
        if done.round == 1:
            pausing.run(pause)
            reached.append(sum(len(each.reports) for each in [*exchange._open.values()]))
        elif done.round > reached[0]:
            raise EnoughError

    reached, X = [], da.arange(100, chunks=50)
    with pytest.raises(EnoughError):
        ogive.dask.fit(ogive.Booster(n_trees=100_000), X, X, callback=watch)
    monkeypatch.setattr(waiting, "_DESERTED", 0.1)
    with pytest.raises(ConnectionError, match="has been paused"):
        ogive.dask.fit(ogive.Booster(bins=ogive.Bins([50])), X, X)


@pytest.mark.parametrize(
    "objective",
    ["huber", "tweedie", lambda scores, y: (scores - np.sqrt(y), np.ones(len(y)))],
    ids=["huber", "tweedie", "function"],
)
def test_calibrated_objectives_give_one_machines_bytes(client, problem, objective, tmp_path):
    X, y, weights = problem("squared_error", 300)
    y, bins = np.exp(y), ogive.Sketch().update(X).bins()
    model, expected = (ogive.Booster(objective, n_trees=2, max_depth=3, bins=bins) for _ in "ab")
    rows, held = spread(client, X, [1, 299]), (X[:50], y[:50])
    options = {"validation": [*map(da.from_array, held)], "checkpoint": tmp_path / "run"}
    ogive.dask.fit(model, rows, y, weights, **options)
    assert model.to_bytes() == expected.fit(X, y, weights, validation=held).to_bytes()


def test_a_function_that_fails_on_one_worker_is_named(client, problem):
    X, y, _ = problem("squared_error", 2000)
    model = ogive.Booster(lambda s, y: (s - y, np.full(len(y), -1 if np.ptp(s[:2]) else 1)))
    with pytest.raises(ValueError, match="gave the hessian -1"):
        ogive.dask.fit(model, spread(client, X, [1, 1999]), y)
    assert model.n_rounds == 0
