"""Booster.update: what it learns, against retraining and the truth, and what it promises."""

import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from freeze import DATA
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import ogive
from ogive._boosting.data import sampling
from ogive._boosting.model import replay
from ogive._boosting.updating import relearning
from ogive._boosting.updating import update as updating
from ogive._kernels.base import simd
from ogive.sklearn import BoostedRegressor

QUICK = {"n_trees": 20, "learning_rate": 0.3, "max_depth": 4}


def loss_of(model, X, y, weights=None):
    raw = model.predict(X, raw=True)
    if model.objective == "softmax":
        losses = -log_softmax(raw, axis=1)[np.arange(len(y)), y]
    else:
        losses = np.logaddexp(0, raw) - y * raw if model.objective == "logistic" else (raw - y) ** 2
    return np.average(losses, weights=weights)


def joined(batches):
    return map(np.concatenate, zip(*batches, strict=True))


def kept_of(model):
    return model._model.memory.kept


@pytest.mark.parametrize(
    ("objective", "start", "share"),
    [
        ("squared_error", "update", 0.9),
        ("logistic", "update", 0.9),
        ("softmax", "update", 0.9),
        ("logistic", "fit with replay", 0.9),
        ("squared_error", "fit_stream", 0.9),
        ("squared_error", "fit", 0.75),  # these two have kept none of the first batch
        ("softmax", "serving", 0.75),
    ],
)
def test_keeps_most_of_the_gain_of_retraining(problem, objective, start, share):
    test, losses = problem(objective, 10_000, 99), np.zeros(3)
    for stream in range(4):  # a small model's loss varies much from one stream to the next
        batches = [problem(objective, 1000, 100 * stream + seed) for seed in range(12)]
        model = ogive.Booster(objective, replay=None if start == "fit" else 3000, **QUICK)
        if start == "fit_stream":
            model.fit_stream(batches[:1].copy)
        else:
            model = (model.fit if "fit" in start else model.update)(*batches[0])
        frozen = model.for_serving()
        model = frozen.for_serving() if start == "serving" else model
        for batch in batches[1:]:
            model.update(*batch)
        assert model.n_rounds == 20
        retrained = ogive.Booster(objective, **QUICK).fit(*joined(batches))
        losses += [loss_of(each, *test) for each in (frozen, model, retrained)]
    assert losses[0] - losses[1] > share * (losses[0] - losses[2]) > 0


def test_with_no_rows_ever_kept_it_beats_the_frozen_model(problem, objective):
    test = problem(objective, 20_000, 99)
    model = ogive.Booster(objective, replay=0, **QUICK).update(*problem(objective, 2000))
    frozen = loss_of(model, *test)
    for seed in range(1, 40):
        model.update(*problem(objective, 200, seed))
    assert kept_of(model).n_rows == model._model.memory.waiting.n_rows == 0
    assert loss_of(model, *test) < frozen


def test_the_first_call_is_fit(problem, objective):
    X, y, weights = problem(objective)
    updated, fitted = (ogive.Booster(objective, **QUICK) for _ in range(2))
    assert_array_equal(
        updated.update(X, y, weights).predict(X), fitted.fit(X, y, weights).predict(X)
    )


def test_history_is_each_batchs_loss_before_it_was_seen(problem, objective):
    model, expected = ogive.Booster(objective, **QUICK).update(*problem(objective)), [np.nan]
    for seed, n_rows in enumerate([300, 1, 2, 500]):
        batch = problem(objective, n_rows, seed + 1)
        expected.append(loss_of(model, *batch))
        model.update(*batch)
    assert_allclose(ogive.from_bytes(model.to_bytes()).history["batch"], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("half_life", "level"), [(None, 10 * (1 - 55 / 210)), (500, 10 - 10 / 32), (1e12, 5)]
)
@pytest.mark.parametrize("replay", [None, 16_384])
def test_old_rows_fade_as_documented(half_life, level, replay):
    """Ten batches of 0 and ten of 10, with nothing to split on: the answer is a weighted mean."""
    model = ogive.Booster(half_life=half_life, replay=replay)
    for label in [0] * 10 + [10] * 10:
        model.update(np.zeros(250), np.full(250, label))
    if replay:
        kept = kept_of(model)
        assert np.average(kept.labels, weights=kept.weights) == pytest.approx(level, abs=0.011)
    # Without rows the corrections are shorter, and leave the newest rows a little more say.
    assert model.predict([0]) == pytest.approx(level, abs=0.1 if replay else 0.2)


def test_a_changed_rule_is_learned_faster_than_by_retraining(problem):
    batches = [problem(n_rows=1000, seed=seed) for seed in range(13)]
    batches[6:] = [(X, -y, weights) for X, y, weights in batches[6:]]
    models = [ogive.Booster(replay=3000, half_life=each, **QUICK) for each in (1000, None)]
    for batch in batches[:-1]:
        for model in models:
            model.update(*batch)
    models.append(ogive.Booster(**QUICK).fit(*joined(batches[:-1])))
    short, default, retrained = (loss_of(model, *batches[-1]) for model in models)
    assert short < default < 0.7 * retrained


def priced(n_rows, seed):
    """The label rises steeply with column 0, which also scales the other columns' effects."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 3))
    return X, 100 * X[:, 0] ** 2 * (1 + X[:, 1] + X[:, 2] / 2) + random.normal(0, 3, n_rows)


@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ({}, 2),
        ({"replay": 16_384}, 1.5),
        ({"replay": 16_384, "half_life": 1e12}, 1.5),
        ({"replay": 500}, 2),
        ({"half_life": 1e12}, 2),
    ],
)
def test_a_stream_in_the_order_of_a_column_spoils_nothing(settings, most):
    (X, y), test = priced(10_000, 0), priced(5000, 1)
    model = ogive.Booster(**settings, **QUICK)
    for rows in np.split(X[:, 0].argsort(), 20):
        twin = ogive.from_bytes(model.to_bytes()).update(X[rows], y[rows])
        assert model.update(X[rows], y[rows]).to_bytes() == twin.to_bytes()
    assert loss_of(model, *test) < most * loss_of(ogive.Booster(**QUICK).fit(X, y), *test)


@pytest.mark.parametrize("seed", [4, 6, 8])
def test_a_sorted_stream_is_noticed_before_any_tree_splits_on_its_column(seed):
    (X, y), test = priced(10_000, seed), priced(5000, 1)
    model = ogive.Booster(**QUICK)
    for rows in np.split(X[:, 0].argsort(), 20):
        model.update(X[rows], y[rows])
    assert loss_of(model, *test) < 2 * loss_of(ogive.Booster(**QUICK).fit(X, y), *test)


def test_rows_are_foreign_only_if_both_crowded_and_badly_predicted():
    (X, y), (new, labels) = priced(8000, 0), priced(1000, 1)

    def regrown(rows, shift):
        model = ogive.Booster(**QUICK).update(X, y)
        return model.update(new[rows], labels[rows] + shift)._model.memory.turns[0]

    anywhere, corner = slice(200), new[:, 0].argsort()[:200]
    assert regrown(anywhere, 50) == regrown(corner, 0) == 0 < regrown(corner, 50)


def test_a_model_that_kept_nothing_keeps_what_no_batch_speaks_of():
    (X, y), (new, labels) = priced(5000, 0), priced(25_000, 1)
    model, far = ogive.Booster(**QUICK).fit(X, y), X[:, 0] > 0.7
    before = loss_of(model, X[far], y[far])
    for rows in np.array_split(np.flatnonzero(new[:, 0] < 0.2), 10):
        model.update(new[rows], labels[rows])
    assert loss_of(model, X[far], y[far]) < 1.1 * before


def test_a_bad_label_fades_with_the_half_life():
    (X, y), test, losses = priced(15_000, 0), priced(5000, 1), []
    for label in (0, 1e8):
        model, y[1200] = ogive.Booster(half_life=500, **QUICK), label
        for rows in np.split(np.arange(15_000), 30):
            model.update(X[rows], y[rows], force=True)
        losses.append(loss_of(model, *test))
    assert losses[1] < 1.2 * losses[0]


@pytest.mark.parametrize(
    ("objective", "n_classes"), [("logistic", None), ("softmax", None), ("softmax", 5)]
)
def test_a_class_that_appears_late_is_learned(problem, objective, n_classes):
    late = 1 if objective == "logistic" else 4
    model = ogive.Booster(objective, n_classes=n_classes, replay=2000, **QUICK)
    for seed in range(24):
        X, y, _ = problem(objective, 400, seed)
        is_late = X[:, 6] > 1
        y = np.where(is_late, late, y if late > 1 else 0)
        rows = ~is_late if seed < 18 else slice(None)
        if seed < 23:
            model = ogive.from_bytes(model.update(X[rows], y[rows]).to_bytes())
    chances = model.predict(X) if late == 1 else model.predict(X)[:, late]
    assert (model.n_classes, model.n_rounds) == (late + 1, 20)
    assert ((chances > 0.5) == is_late).mean() > 0.98
    assert np.isfinite(model.history["batch"][1:]).all()


@pytest.mark.parametrize(("objective", "replay"), [("logistic", None), ("softmax", 0)])
def test_a_model_that_kept_nothing_learns_a_late_class(objective, replay):
    X, late = np.random.default_rng(0).normal(size=(26_000, 2)), 1 + (objective == "softmax")
    y = (X[:, 0] > 0) * (late - 1)
    models = [ogive.Booster(objective, replay=replay, seed=seed, **QUICK) for seed in range(3)]
    labels = np.where(is_late := X[:, 1] > 1, late, y)
    for model in models:
        model.fit(X[:20_000], y[:20_000])
        for rows in np.split(np.arange(20_000, 26_000), 12):
            model.update(X[rows], labels[rows])
    chances = np.mean([model.predict(X).reshape(len(X), -1)[:, -1] for model in models], axis=0)
    # The class has only the newer weight of its region: about 1 - (20 / 26) ** 2, or 0.41.
    assert 0.3 < chances[is_late].mean() < 0.6
    assert chances[~is_late].mean() < 0.01


def test_a_stream_that_begins_with_one_row(problem, objective):
    X, y, _ = problem(objective, 1500)
    model, test = ogive.Booster(objective, replay=16_384, **QUICK), problem(objective, 5000, 1)[:2]
    for rows in np.split(np.arange(1500), [*range(1, 60), *range(60, 1500, 20)]):
        model.update(X[rows], y[rows])
    assert loss_of(model, *test) < 1.15 * loss_of(
        ogive.Booster(objective, **QUICK).fit(X, y), *test
    )


def test_size_and_loss_stay_flat(problem):
    X, y, _ = problem(n_rows=60_000)
    test, model = problem(n_rows=5000, seed=1), ogive.Booster(replay=1000, **QUICK)
    sizes, losses = [], []
    for number, rows in enumerate(np.split(np.arange(60_000), 300), 1):
        model.update(X[rows], y[rows])
        if number % 75 == 0:
            sizes.append(len(model.to_bytes()) - 8 * number)  # less the history
            losses.append(loss_of(model, *test))
    assert kept_of(model).n_rows == 1000
    assert max(sizes) < 1.03 * min(sizes)
    assert max(losses[1:]) < 1.02 * losses[0]


def test_with_replay_very_small_batches_wait_and_lose_nothing(problem):
    X, y, _ = problem(n_rows=6500)
    apart, together = (
        ogive.Booster(replay=16_384, **QUICK).update(X[:6400], y[:6400]) for _ in range(2)
    )
    before = apart.predict(X)
    for row in range(6400, 6500):
        assert_array_equal(apart.predict(X[:50]), before[:50])
        apart.update(X[row : row + 1], y[row : row + 1])
    assert_array_equal(apart.predict(X), together.update(X[6400:], y[6400:]).predict(X))
    assert (apart.predict(X) != before).any()


def test_same_bytes_for_any_threads_tier_layout_and_restart(problem, objective, tier):
    batches = [problem(objective, n, seed) for seed, n in enumerate([500, 70_000, 3, 900, 1, 400])]

    def run(n_threads, change=lambda X: X, restart=False):
        model = ogive.Booster(objective, n_trees=4, replay=600, half_life=5e4, n_threads=n_threads)
        for X, y, weights in batches:
            model.update(change(X), y, weights)
            model = ogive.from_bytes(model.to_bytes()) if restart else model
        return model.to_bytes()

    results = {run(3, restart=True), run(2, lambda X: np.asfortranarray(X, np.float64))}
    simd.use_tier("portable")
    assert results == {run(1)}


def test_the_seed_decides_the_sample(problem):
    models = [ogive.Booster(n_trees=1, replay=50, seed=s).update(*problem()) for s in (0, 0, 1)]
    labels = [kept_of(model).labels.tolist() for model in models]
    assert labels[0] == labels[1] != labels[2]


def test_frames_and_sparse_rows_are_the_same_rows(problem):
    batches = [problem(seed=seed) for seed in range(3)]
    plain, mixed = ogive.Booster(**QUICK), ogive.Booster(**QUICK)
    for batch in batches:
        plain.update(*batch)
    frames = [pd.DataFrame(X, columns=list("abcdefg")) for X, _, _ in batches]
    mixed.update(scipy.sparse.csr_array(batches[0][0]), *batches[0][1:])
    mixed.update(frames[1], *batches[1][1:]).update(frames[2].iloc[:, ::-1], *batches[2][1:])
    assert_array_equal(mixed.predict(frames[0].iloc[:, ::-1]), plain.predict(batches[0][0]))


def test_given_bins_stay(problem):
    X, y, _ = problem()
    bins = ogive.Sketch().update(X).bins(4)
    model = ogive.Booster(bins=bins, **QUICK).update(X, y)
    model = ogive.from_bytes(model.to_bytes()).update(X + 1, y).for_serving()
    assert ogive.from_bytes(model.to_bytes()).update(X + 2, y).bins == bins


def test_bins_follow_a_range_that_moves(problem):
    X, y, _ = problem()
    model = ogive.from_bytes(ogive.Booster(**QUICK).update(X, y).for_serving().to_bytes())
    for _ in range(6):
        model.update(X + 100, y)
    assert model.bins.edges[0].max() > 100
    assert model.fit(X + 200, y, warm_start=True).bins.edges[0].min() < 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, w: (X[:, :3], y, w), "expected 7 columns"),
        (lambda X, y, w: (X, y + 3, w), "unknown class"),
        (lambda X, y, w: (X, y * np.nan, w), "finite"),
        (lambda X, y, w: (X, y, -w), "weights"),
        (lambda X, y, w: (X, y, w * 1e300), "too large"),
        (lambda X, y, w: (X[:1], y[:1], [1e300]), "too large"),
    ],
)
def test_a_refusal_changes_nothing(problem, change, message):
    model = ogive.Booster("softmax", n_classes=3, **QUICK).update(*problem("softmax"))
    before = model.to_bytes()
    with pytest.raises(ValueError, match=message):
        model.update(*change(*problem("softmax", seed=1)), force=True)
    assert model.to_bytes() == before


def test_a_refused_estimator_keeps_its_boosters_settings(problem):
    X, y, weights = problem()
    estimator = BoostedRegressor(n_trees=2).partial_fit(X, y)
    before = estimator.booster_.to_bytes()
    with pytest.raises(ValueError, match="weights"):
        estimator.set_params(l2=5).partial_fit(X, y, -weights)
    assert estimator.booster_.to_bytes() == before


def test_a_row_that_will_be_refused_does_not_wait(problem):
    X, y, _ = problem()
    model, twin = (ogive.Booster(replay=600, **QUICK).update(X, y) for _ in range(2))
    with pytest.raises(ValueError, match="too large"):
        model.update(X[:1], [np.finfo(np.float32).max], [0.1], force=True)
    assert model.update(X, y).to_bytes() == twin.update(X, y).to_bytes()


def test_a_model_that_kept_nothing_takes_any_level_and_the_least_weight(problem):
    X, y, _ = problem()
    model = ogive.Booster(**QUICK).fit(X, 1e39 + 1e30 * y)
    before = model.predict(X)
    model.update(X, 1e39 - 1e30 * y, np.full(len(y), 1e-310))
    assert_allclose(model.predict(X), before, rtol=0, atol=1e27)


def test_no_weight_changes_nothing(problem):
    X, y, weights = problem()
    for model in (ogive.Booster(**QUICK), ogive.Booster(**QUICK).update(X, y)):
        before = model.to_bytes()
        assert model.update(X[:0], y[:0]).update(X, y, 0 * weights).to_bytes() == before


@pytest.mark.parametrize("step", ["__init__", "add_rows", "correct_leaves"])
def test_ctrl_c_changes_nothing(problem, step, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    models = [ogive.Booster(**QUICK).update(*problem()) for _ in range(2)]
    untrained = ogive.Booster()
    with monkeypatch.context() as patch:
        patch.setattr(relearning.Grower if step == "__init__" else relearning, step, interrupt)
        for model in [models[0], untrained][: 1 + (step == "__init__")]:
            with pytest.raises(KeyboardInterrupt):
                model.update(*problem(seed=1))
    assert untrained.n_rounds == 0
    assert len({model.update(*problem(seed=2)).to_bytes() for model in models}) == 1


def test_another_thread_sees_the_old_model_or_the_new(problem):
    X = problem(n_rows=20)[0]
    model, seen, done = ogive.Booster(**QUICK).update(*problem()), set(), threading.Event()
    states = {model.predict(X).tobytes()}

    def watch():
        while not done.is_set():
            seen.add(model.predict(X).tobytes())

    (watcher := threading.Thread(target=watch)).start()
    try:
        for seed in range(1, 6):
            states.add(model.update(*problem(seed=seed)).predict(X).tobytes())
    finally:
        done.set()
        watcher.join()
    assert seen <= states
    assert len(seen) > 1


def test_xgboost_serves_an_updated_model(problem, objective, tmp_path):
    model = ogive.Booster(objective, replay=800, **QUICK)
    for seed in range(5):
        X, y, weights = problem(objective, 1500, seed)
        X = (X.astype(np.float64) * 1.1).round(2)
        model.update(X, np.minimum(y, seed + 1), weights).export_xgboost(tmp_path / "model.json")
        peer, matrix = xgboost.Booster(model_file=tmp_path / "model.json"), xgboost.DMatrix(X)
        assert_allclose(peer.predict(matrix), model.predict(X), atol=1e-5)
        shares = peer.predict(matrix, pred_contribs=True)
        assert_allclose(shares.sum(axis=-1), model.predict(X, raw=True), atol=1e-4)


def test_xgboost_explains_rows_in_branches_that_have_long_been_unused(tmp_path):
    random, model = np.random.default_rng(0), ogive.Booster(half_life=10, **QUICK)
    batches = [random.normal(size=(1000, 2)) + np.array([0, shift]) for shift in (0, 5, 5, 5)]
    for X in batches:
        model.update(X, 3 * X[:, 0] + np.sin(X[:, 1]))
    model.export_xgboost(tmp_path / "model.json")
    peer, X = xgboost.Booster(model_file=tmp_path / "model.json"), batches[0]
    shares = peer.predict(xgboost.DMatrix(X), pred_contribs=True)
    assert_allclose(shares.sum(axis=1), model.predict(X), atol=1e-4)


@pytest.mark.parametrize("train", ["update", "fit"])
def test_a_copy_for_serving_holds_no_rows(problem, train):
    X, y, _ = problem(n_rows=300)
    model = getattr(ogive.Booster(max_bins=8, replay=300, **QUICK), train)(X, y)
    model.metadata["note"] = [1]
    served = model.for_serving()
    assert X[5].tobytes() in model.to_bytes()
    assert not any(row.tobytes() in served.to_bytes() for row in X)
    assert len(served.to_bytes()) < len(model.to_bytes()) - X.nbytes
    assert_array_equal(served.predict(X), model.predict(X))
    assert served.metadata == model.metadata and served.metadata is not model.metadata


def test_fit_keeps_rows_only_when_asked(problem, tmp_path):
    batches = [problem(seed=seed) for seed in range(8)]
    assert ogive.Booster(n_trees=1).fit_stream(lambda: batches)._model.memory is None

    def run(**options):
        return ogive.Booster(n_trees=4, replay=40).fit_stream(lambda: batches, **options)

    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "run", callback=stop)
    model, total = run(checkpoint=tmp_path / "run"), sum(w.sum() for _, _, w in batches)
    assert model.to_bytes() == run().to_bytes()
    assert (kept_of(model).n_rows, model._model.memory.seen) == (40, pytest.approx(total))
    model.fit_stream(lambda: batches, warm_start=True)
    assert (kept_of(model).n_rows, model._model.memory.seen) == (40, pytest.approx(2 * total))


def test_a_model_that_kept_nothing_knows_its_weight(problem, objective):
    X, y, weights = problem(objective)
    model = ogive.Booster(objective, n_trees=2).fit(X, y, 2 * weights).update(X, y)
    assert model._model.memory.seen == pytest.approx(2 * weights.sum() + len(y), rel=1e-4)


@pytest.mark.parametrize("name", ["regressor", "logistic", "softmax"])
def test_a_format_1_model_learns(name):
    model = ogive.load(DATA / "format-1" / f"{name}.ogive")
    X = np.random.default_rng(0).normal(size=(500, 3))
    y, rounds = (X[:, 0] > 0).astype(int), model.n_rounds
    before = loss_of(model, X, y)
    assert loss_of(model.update(X, y), X, y) < before
    assert model.n_rounds == rounds


def test_other_ways_to_train_mix_with_it(problem):
    model = ogive.Booster(n_trees=50, learning_rate=0.5, replay=500)
    model.fit(*problem(), validation=problem(seed=1), patience=2)
    rounds = model.n_rounds
    model.n_trees = 3
    model.update(*problem(seed=2)).fit(*problem(seed=3), warm_start=True)
    twin = ogive.from_bytes(model.to_bytes())
    assert model.update(*problem(seed=4)).to_bytes() == twin.update(*problem(seed=4)).to_bytes()
    assert model.n_rounds == rounds + 3 < 50


@pytest.mark.parametrize(
    "setting", [{"learning_rate": 0.05}, {"l1": 3, "l2": 50}, {"max_depth": 9}]
)
def test_a_new_setting_leaves_alone_what_was_learned(problem, objective, setting):
    X, y, weights = problem(objective)
    model = ogive.Booster(objective, **QUICK).update(X, y).update(*problem(objective, seed=1))
    before = model.predict(X, raw=True)
    for name, value in setting.items():
        setattr(model, name, value)
    after = model.update(X, y, weights * 1e-6).predict(X, raw=True)
    assert_allclose(after, before, atol=1e-4)
    assert (after != before).any()


def test_replay_can_be_changed_between_updates(problem):
    model, sizes = ogive.Booster(**QUICK), []
    for seed, model.replay in enumerate([1000, 100, 0, 700, 700, None]):
        sizes.append(kept_of(model.update(*problem(seed=seed))).n_rows)
    assert sizes == [600, 100, 0, 600, 700, 0]


def test_history_keeps_only_the_latest_batches(problem, monkeypatch):
    def history():
        model = ogive.Booster(n_trees=1)
        for seed in range(6):
            model.update(*problem(seed=seed))
        return model.history["batch"]

    whole = history()
    monkeypatch.setattr("ogive._boosting.model.memory.MAX_HISTORY", 4)
    assert_array_equal(history(), whole[-4:])


def test_rows_without_weight_change_nothing(problem, objective):
    X, y, weights = problem(objective, seed=1)
    weights[::3] = 0
    given, left_out = (ogive.Booster(objective, replay=700, **QUICK) for _ in range(2))
    given.update(*problem(objective)).update(X, y, weights)
    left_out.update(*problem(objective)).update(*(each[weights > 0] for each in (X, y, weights)))
    assert given.to_bytes() == left_out.to_bytes()


def test_infinities_are_values_beyond_all_others():
    X = np.random.default_rng(0).choice([-np.inf, -1e300, 0, 1e300, np.inf, np.nan], (8, 300))
    model = ogive.Booster(replay=200, half_life=100, **QUICK).update(np.zeros(300), np.zeros(300))
    for values in X:
        y = np.nan_to_num(np.sign(values) * (1 + np.isinf(values)), nan=5)
        model = ogive.from_bytes(model.update(values, y).to_bytes())
    assert_allclose(model.predict(values), y, atol=0.05)


def test_a_batch_past_the_working_memory_is_sampled(problem, monkeypatch):
    X = problem(n_rows=35_000)[0]
    y, losses = np.abs(X[:, 0]) + X[:, 1] + X[:, 5] * 0.3 + np.sin(99 * X[:, 6]), []
    for room in (2**30, 2_000_000):
        monkeypatch.setattr(updating, "_WORKING_BYTES", room)
        model = ogive.Booster(replay=500, **QUICK).update(X[:99], y[:99])
        losses.append(loss_of(model.update(X[:30_000], y[:30_000]), X[30_000:], y[30_000:]))
        assert model._model.memory.seen == pytest.approx(30_099, rel=0.01)
    assert losses[0] != losses[1] < 1.1 * losses[0]


def test_every_row_has_its_chance_and_sums_are_unbiased(monkeypatch):
    random = np.random.default_rng(0)
    weights, worth = random.lognormal(0, 2, 60), random.random(60) + 0.1
    rows = replay.Sample(
        np.arange(60.0)[:, None], random.integers(0, 2, 60) * 1.0, weights, weights
    )
    totals, offsets = np.zeros(60), (np.arange(4000) + 0.5) / 4000
    monkeypatch.setattr(sampling, "uniform", lambda key, count: offsets[key])
    for key in range(len(offsets)):
        kept, places = rows.thinned(20, worth, key)
        assert kept.values[:, 0].tolist() == places.tolist() and len(places) == 20
        totals[places] += kept.weights / len(offsets)
    assert_allclose(totals, weights, rtol=0.001, atol=weights.sum() / 40_000)


@pytest.mark.parametrize(
    "setting", [{"replay": -1}, {"half_life": 0}, {"half_life": np.inf}, {"seed": -1}]
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ogive.Booster(**setting)


@pytest.mark.parametrize("half_life", [-1, 0, np.inf, np.nan])
def test_every_bad_half_life_is_told_the_same_range(half_life):
    with pytest.raises(ValueError, match="finite and above 0"):
        ogive.Booster(half_life=half_life)


def test_a_tree_is_replaced_only_by_a_clearly_better_one():
    """On a steady rule most splits stay, and after a change most that come due go."""
    random = np.random.default_rng(0)

    def replaced(column):
        X = random.normal(size=(2, 8000, 2))
        model = ogive.Booster(n_trees=20, max_depth=1).update(X[0], X[0, :, 0] > 0)
        before = [tree.value[0] for tree in model._model.trees]
        model.update(X[1], 3**column * (X[1, :, column] > 0))
        return sum(a != tree.value[0] for a, tree in zip(before, model._model.trees, strict=True))

    assert (replaced(0), replaced(1)) == (0, 7)


@pytest.mark.parametrize("level", [0.1, 0.5])
def test_a_quantile_model_that_has_all_its_rows_equals_a_fit_to_them(problem, level):
    X, y, _ = problem()
    settings = {"quantile": level, "n_trees": 15, "half_life": 1e300, "replay": 600}
    model = ogive.Booster("quantile", **settings)
    for rows in np.split(np.arange(600), 3):
        model.update(X[rows], y[rows])
    expected = ogive.Booster("quantile", **settings, bins=model.bins).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)
