"""fit_stream: the cache, checkpoints and faults."""

import contextlib
import multiprocessing
import os
import resource
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ogive


def in_batches(arrays, cuts=(0, 100, 100, 350)):
    return lambda: zip(*(np.split(array, cuts) for array in arrays), strict=True)


@pytest.mark.parametrize(("n_rows", "max_bins"), [(600, 255), (32_768, 255), (70_000, 300)])
def test_equals_fit_and_reads_once_with_bins(problem, objective, n_rows, max_bins, tmp_path):
    arrays = problem(objective, n_rows)
    bins = ogive.Sketch().update(arrays[0]).bins(max_bins)
    once = in_batches(arrays, (1, 1, 40_000))()
    model = ogive.Booster(objective, n_trees=2, bins=bins)
    model.fit_stream(lambda: once, cache_dir=tmp_path)
    assert (
        model.to_bytes() == ogive.Booster(objective, n_trees=2, bins=bins).fit(*arrays).to_bytes()
    )
    assert not list(tmp_path.iterdir())


def test_a_warm_start_equals_that_of_fit(problem, objective):
    first, second = problem(objective, 400), problem(objective, 400, seed=1)
    streamed = ogive.Booster(objective, n_trees=3).fit_stream(in_batches(first))
    streamed.fit_stream(in_batches(second), warm_start=True)
    expected = ogive.Booster(objective, n_trees=3).fit(*first).fit(*second, warm_start=True)
    assert streamed.n_rounds == 6
    assert_array_equal(streamed.predict(first[0]), expected.predict(first[0]))


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_runs_end_with_the_same_model(problem, objective, warm_start, tmp_path):
    def train(checkpoint, fatal_round=None):
        def callback(progress):
            seen.append(progress.round)
            if progress.round == fatal_round:
                os.kill(os.getpid(), signal.SIGKILL)

        seen, model = [], ogive.Booster(objective, n_trees=1, learning_rate=0.6)
        model.fit(*problem(objective, seed=2)).n_trees = 12
        model.fit_stream(
            in_batches(problem(objective)),
            checkpoint=checkpoint,
            cache_dir=tmp_path,
            warm_start=warm_start,
            validation=problem(objective, seed=1),
            patience=3,
            callback=callback,
        )
        return model.to_bytes(), seen

    path = tmp_path / "run.ogive"
    for fatal_round in (1, 3):
        child = multiprocessing.get_context("fork").Process(target=train, args=(path, fatal_round))
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [path]
    unbroken = train(None)[0]
    resumed, rounds = train(path)
    assert resumed == unbroken
    assert rounds[0] > 2
    assert train(path) == (unbroken, [])


@pytest.mark.parametrize("first", ["weightless frame", "array"])
@pytest.mark.parametrize("given_bins", [False, True])
def test_frames_are_matched_to_the_first_names(problem, first, given_bins):
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    bins = ogive.Sketch().update(X).bins() if given_bins else None
    start = [(X, y), (frame, y)] if first == "array" else [(frame, y, np.zeros(len(y)))]

    def train(last):
        model = ogive.Booster(n_trees=3, bins=bins)
        return model.fit_stream(lambda: [*start, (last, y)], validation=(last, y))

    turned = train(frame.iloc[:, ::-1])
    assert turned.to_bytes() == train(frame).to_bytes()
    loss = np.mean((turned.predict(frame.iloc[:, ::-1]) - y) ** 2)
    assert turned.history["validation"][-1] == pytest.approx(loss)
    assert ogive.from_bytes(turned.to_bytes()).columns == list("abcdefg")


def test_given_bins_stay_without_names(problem, tmp_path):
    X, y, _ = problem()
    frame = pd.DataFrame(X.astype(np.float64).round(1), columns=list("abcdefg"))
    bins, path = ogive.Bins([[np.nextafter(0.3, 0), 1]] * 7), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        ogive.Booster(n_trees=3, bins=bins).fit_stream(
            lambda: [(frame, y)], checkpoint=path, callback=interrupt
        )
    model = ogive.load(path).fit_stream(lambda: [(frame, y)], checkpoint=path)
    model.metadata.clear()
    assert model.to_bytes() == ogive.Booster(n_trees=3, bins=bins).fit(frame, y).to_bytes()
    assert (model.bins, model.columns) == (bins, list("abcdefg"))
    assert model.fit(frame.add_prefix("x"), y).columns[0] == "xa"


def test_a_batch_is_parsed_once(problem):
    class Counted:
        def __array__(self, dtype=None, copy=None):
            calls.append(1)
            return X

    calls, (X, y, _) = [], problem()
    ogive.Booster(n_trees=1).fit(Counted(), y).fit(Counted(), y, warm_start=True)
    assert len(calls) == 2


def interrupt(_):
    raise KeyboardInterrupt


def test_a_warm_start_goes_on_after_ctrl_c(problem, tmp_path):
    model, unbroken = (ogive.Booster(n_trees=4).fit(*problem(seed=1)) for _ in range(2))
    batches, options = in_batches(problem()), {"warm_start": True, "checkpoint": tmp_path / "run"}
    for n_rounds in (5, 6):
        with pytest.raises(KeyboardInterrupt):
            model.fit_stream(batches, callback=interrupt, **options)
        assert model.n_rounds == n_rounds
    model.fit_stream(batches, **options)
    assert model.to_bytes() == unbroken.fit_stream(batches, warm_start=True).to_bytes()


def test_another_run_is_refused(problem, tmp_path):
    X, y, _ = problem()
    path = tmp_path / "run.ogive"
    model = ogive.Booster(n_trees=2).fit_stream(in_batches((X, y)), checkpoint=path)
    before = path.read_bytes()
    for booster, arrays, options, what in [
        (ogive.Booster(n_trees=2, l2=2), (X, y), {}, "settings"),
        (model, (X, y), {"warm_start": True}, "settings"),
        (model, (X + 1e-6, y), {}, "data"),
        (model, (X, y + 1), {}, "data"),
        (model, (X, y), {"validation": (X, y)}, "data"),
    ]:
        with pytest.raises(ValueError, match=f"from a run with other {what}"):
            booster.fit_stream(in_batches(arrays), checkpoint=path, **options)
    assert path.read_bytes() == before
    model.save(path)
    with pytest.raises(ValueError, match="not a checkpoint of fit_stream"):
        model.fit_stream(in_batches((X, y)), checkpoint=path)


A, B = (np.eye(2), [0, 1]), (2 * np.eye(2), [0, 1])


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ([[], []], "the stream is empty"),
        ([[A, A], [A, B]], "differ after 1"),
        ([[A], []], "differ after 0"),
        ([[A], [A, A]], "differ after 1"),
        ([[A, (np.eye(3), [0, 1, 1])]], "batch 1: expected 2 columns"),
        ([[A, (np.eye(2), [0, np.nan])]], "batch 1: y must be finite"),
        ([[np.eye(2)]], r"batch 0: expected \(X, y\)"),
    ],
)
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_bad_stream_changes_nothing(passes, message, warm_start):
    model = ogive.Booster(n_trees=1).fit(*A)
    before = model.to_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit_stream(iter(passes).__next__, warm_start=warm_start)
    assert model.to_bytes() == before


@contextlib.contextmanager
def files_limited_to(size):
    """Writes past this size fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("size", "message"), [(1000, "cache_dir"), (10_000, r"run\.ogive")])
def test_a_full_disk_keeps_the_model_and_the_checkpoint(problem, size, message, tmp_path):
    model, path, batches = ogive.Booster(n_trees=4), tmp_path / "run.ogive", in_batches(problem())
    with pytest.raises(KeyboardInterrupt):
        model.fit_stream(batches, checkpoint=path, callback=interrupt)
    before = model.to_bytes(), path.read_bytes()
    with pytest.raises(OSError, match=message), files_limited_to(size):
        model.fit_stream(batches, checkpoint=path, cache_dir=tmp_path)
    assert (model.to_bytes(), path.read_bytes()) == before
    assert list(tmp_path.iterdir()) == [path]
    assert model.fit_stream(batches, checkpoint=path).n_rounds == 4


def test_a_missing_checkpoint_folder_is_found_before_any_batch_is_read(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ogive.Booster().fit_stream(pytest.fail, checkpoint=tmp_path / "nowhere" / "run.ogive")
