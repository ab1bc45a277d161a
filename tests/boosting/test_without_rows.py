"""A model that keeps no rows: what its file holds, and that `update` still does it good."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive._format import container
from ogive.sklearn import BoostedRegressor

QUICK = {"n_trees": 20, "learning_rate": 0.3, "max_depth": 4}
OBJECTIVES = ["squared_error", "absolute_error", "quantile", "poisson", "logistic", "softmax"]


def booster(objective, **settings):
    return ogive.Booster(objective, quantile=0.8 if objective == "quantile" else None, **settings)


def labelled(objective, signal, random):
    noisy = signal + random.normal(size=len(signal)) / 3
    if objective == "poisson":
        return random.poisson(np.exp(signal.clip(-3, 3)))
    cuts = {"logistic": [0], "softmax": [-0.5, 0.7]}.get(objective)
    return noisy if cuts is None else np.digitize(noisy, cuts)


def loss_of(model, X, y):
    found = model.predict(X)
    match model.objective:
        case "squared_error":
            return np.mean((found - y) ** 2)
        case "absolute_error":
            return np.abs(found - y).mean()
        case "quantile":
            return np.maximum(0.8 * (y - found), 0.2 * (found - y)).mean()
        case "poisson":
            return (found - y * np.log(found)).mean()
        case "logistic":
            return -np.log(np.where(y, found, 1 - found)).mean()
    return -np.log(found[np.arange(len(y)), y]).mean()


def reopened(model):
    return ogive.from_bytes(model.to_bytes())


def holds_a_row(data, X):
    """Whether two neighbouring cells of any row stand together, in either width."""
    pairs = [row[:2].astype(dtype).tobytes() for row in X for dtype in ("f4", "f8")]
    return any(pair in data for pair in pairs)


def lines_up(model, X):
    """Whether a saved array has some of a column's values in the order of their rows."""
    *_, state = container.decode(model.to_bytes())
    for array in state.arrays.values():
        saved = array.ravel().astype(np.float64)
        for column in X.T:
            rows = {value: row for row, value in enumerate(column.tolist())}
            places = np.array([rows[each] for each in saved.tolist() if each in rows])
            if len(places) > 20 and np.mean(np.diff(places) > 0) > 0.75:
                return True
    return False


WAYS = {
    "fit": lambda model, X, y, w: model.fit(X, y, w),
    "fit_stream": lambda model, X, y, w: model.fit_stream(lambda: [(X, y, w)]),
    "warm start": lambda model, X, y, w: model.fit(X, y).fit(X, y, w, warm_start=True),
    "update": lambda model, X, y, w: model.update(X, y, w),
    "updates": lambda model, X, y, w: model.update(X, y).update(X, y, w).update(X[:2], y[:2]),
    "sparse": lambda model, X, y, w: model.fit(X, y).update(scipy.sparse.csr_array(X), y, w),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("replay", [None, 0, 500])
def test_a_file_holds_rows_only_if_asked(way, replay):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(500, 3)).astype(np.float32), 1 + random.random(500)
    y = X[:, 0] + random.normal(size=500)
    model = WAYS[way](ogive.Booster(n_trees=3, replay=replay), X, y, weights)
    for data in (model.to_bytes(), pickle.dumps(model)):
        assert holds_a_row(data, X) == bool(replay)
        if not replay:
            assert not any(each.tobytes() in data for each in (*y, *weights))
    if not replay or way == "fit":  # an update keeps its rows in another order
        assert lines_up(model, X) == bool(replay)
    assert not holds_a_row(model.for_serving().to_bytes(), X)
    model.replay = None
    assert not holds_a_row(model.to_bytes(), X)


def test_neither_an_estimator_nor_a_stopped_run_holds_rows(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 3))
    estimator = BoostedRegressor(n_trees=2).fit(X, X[:, 2]).partial_fit(X, X[:, 2])
    assert not holds_a_row(pickle.dumps(estimator), X)
    ogive.Booster(n_trees=2).fit_stream(lambda: [(X, X[:, 2])], checkpoint=tmp_path / "run")
    assert not holds_a_row((tmp_path / "run").read_bytes(), X)


@pytest.mark.parametrize("size", [1, 100])
def test_no_update_names_a_rare_category_but_a_frequent_one_adds_up(size):
    random, model = np.random.default_rng(0), ogive.Booster(n_trees=2, max_depth=2)
    for batch in range(60):
        names = [f"person{batch}.{row}@example.com" for row in range(size)]
        if batch > 20 and batch % 4 == 0:
            names[0] = "regular"
        X = pd.DataFrame({"who": names, "x": random.normal(size=size)})
        model = reopened(model.update(X, X["x"], 1 + 50 * random.random(size)))
    assert b"example.com" not in model.to_bytes()
    assert model.bins.categories[0] == ["regular"]


@pytest.mark.parametrize("start", ["fit", "serving copy", "given bins"])
def test_a_batch_that_crowds_into_a_risky_corner_lowers_its_risk(start):
    random = np.random.default_rng(0)
    x = random.random(10_000)
    bins = ogive.Bins([[0.3, 0.6, 0.99]]) if start == "given bins" else None
    model = ogive.Booster("logistic", bins=bins)
    model.fit(x, random.random(10_000) < np.where(x > 0.99, 0.7, 0.05))
    model = reopened(model.for_serving() if start == "serving copy" else model)
    new = np.append(random.uniform(0, 0.99, 350), random.uniform(0.99, 1, 150))
    before = model.predict(new).mean()
    after = model.update(new, random.random(500) < 0.05).predict(new).mean()
    assert 0.08 < after < 0.17 and before > 0.22


@pytest.mark.parametrize("start", ["fit", "serving copy", "replay from now on"])
def test_a_new_range_is_learned_and_the_old_one_kept(start):
    random = np.random.default_rng(0)
    model = ogive.Booster().fit(x := random.random(5000), 10 * x)
    model = reopened(model.for_serving() if start == "serving copy" else model)
    model.replay = 2000 if start == "replay from now on" else None
    for _ in range(5):
        model.update(new := 1 + random.random(1000), 10 * new)
    assert loss_of(model, x + 1, 10 * (x + 1)) < 0.15
    assert loss_of(model, x, 10 * x) < 0.15


def numbers(random, n_rows):
    X = random.normal(size=(n_rows, 4))
    signal = X[:, 0] * X[:, 1] + X[:, 2]
    X[random.random(n_rows) < 0.1, 2] = np.nan
    return X, signal


def categories(random, n_rows):
    shops, x = random.integers(40, size=n_rows), random.normal(size=n_rows)
    return pd.DataFrame({"shop": shops.astype(str), "x": x}), np.sin(shops**2) + x * (shops % 2)


def sparse(random, n_rows):
    X = (random.random((n_rows, 400)) < 0.01) * (1 + random.random((n_rows, 400)))
    X[:, 0] = random.normal(size=n_rows)
    return scipy.sparse.csr_array(X), X[:, 0] / 2 + X[:, 1:13] @ np.tile([1.5, -1.5], 6)


@pytest.mark.parametrize("table", [numbers, categories, sparse])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_it_keeps_most_of_the_gain_of_retraining(objective, table):
    random = np.random.default_rng(0)
    X, signal = table(random, 12_000)
    y = labelled(objective, signal, random)
    first, losses = booster(objective, **QUICK).fit(X[:300], y[:300]).for_serving(), []
    for seed in range(3 if table is sparse and objective == "quantile" else 1):  # it varies most
        model = reopened(first)
        model.seed = seed
        for start in range(300, 6000, 570):
            model.update(X[start : start + 570], y[start : start + 570])
        losses.append(loss_of(model, X[6000:], y[6000:]))
    retrained = booster(objective, **QUICK).fit(X[:6000], y[:6000])
    frozen, best = (loss_of(each, X[6000:], y[6000:]) for each in (first, retrained))
    updated = np.mean(losses)
    share = 0.5 if table is sparse and objective == "absolute_error" else 0.7
    assert frozen - updated > share * (frozen - best) > 0


@pytest.mark.parametrize("n_first", [1, 100])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_it_learns_from_one_row_at_a_time(objective, n_first):
    random = np.random.default_rng(1)
    X = random.normal(size=(3400, 2))
    y = labelled(objective, X[:, 0] + np.abs(X[:, 1]) - 0.8, random)
    model = booster(objective, n_trees=8, learning_rate=0.4, max_depth=3)
    frozen = loss_of(model.update(X[:n_first], np.append(y[: n_first - 1], y.max())), X, y)
    for row in range(n_first, 400):
        model.update(X[row : row + 1], y[row : row + 1])
    assert loss_of(model, X[400:], y[400:]) < frozen


@pytest.mark.parametrize("table", [numbers, categories, sparse])
@pytest.mark.parametrize("objective", ["quantile", "poisson", "softmax"])
def test_same_bytes_for_any_threads_and_restart(objective, table):
    def run(n_threads, restart):
        random, model = np.random.default_rng(0), booster(objective, n_trees=4)
        for n_rows in (300, 1, 7000, 40):
            X, signal = table(random, n_rows)
            model.n_threads = n_threads
            model.update(X, labelled(objective, signal, random), random.random(n_rows))
            model = reopened(model) if restart else model
        return model.to_bytes()

    assert run(1, False) == run(3, True)


@pytest.mark.parametrize("train", ["fit", "fit_stream", "update", "warm start"])
@pytest.mark.parametrize("objective", ["squared_error", "quantile", "softmax"])
def test_light_weights_give_the_model_of_those_with_a_mean_of_1(objective, train):
    random = np.random.default_rng(0)
    X, signal = numbers(random, 900)
    y, weights = labelled(objective, signal, random), random.exponential(size=900)

    def trained(weights):
        model = booster(objective, n_trees=5, half_life=weights.sum())
        if train == "fit_stream":
            return model.fit_stream(
                lambda: [(X[:9], y[:9], weights[:9]), (X[9:], y[9:], weights[9:])]
            )
        model = reopened(model.fit(X, y, weights))
        if train == "warm start":
            return model.fit(X, y, weights, warm_start=True)
        return model.update(X[::2], y[::2], weights[::2]) if train == "update" else model

    light, usual = trained(weights / weights.sum()), trained(weights / weights.mean())
    assert_allclose(light.predict(X), usual.predict(X), atol=1e-4)
    assert light.predict(X).std(axis=0).min() > 0.05


def test_a_users_memory_map_of_weights_is_left_alone(tmp_path):
    weights = np.memmap(tmp_path / "weights", np.float64, "w+", shape=100)
    weights[:] = 0.01
    ogive.Booster(n_trees=1).fit(np.arange(100.0), np.arange(100.0), weights)
    assert_array_equal(weights, 0.01)


def test_a_callback_sees_the_model_so_far_and_other_threads_the_earlier_one(problem):
    X, y, _ = problem()
    model, inside, outside = ogive.Booster(n_trees=3).fit(X, -y), [], []
    earlier = model.predict(X)

    def look(progress):
        inside.append((model.n_rounds, model.predict(X), model.predict_one(X[0])))
        with ThreadPoolExecutor() as pool:
            outside.append(pool.submit(model.predict, X).result())

    model.fit(X, y, callback=look)
    for count, (n_rounds, found, first) in enumerate(inside, 1):
        assert (n_rounds, first) == (count, found[0])
        assert_array_equal(found, model.predict(X, n_rounds=count))
    assert_array_equal(outside, [earlier] * 3)


def correlated(random, n_rows, number=None):
    X = random.normal(size=(n_rows, 1)) + random.normal(size=(n_rows, 4)) / 10
    return X, 10 * (X[:, 0] - X[:, 1])


def one_shop_a_batch(random, n_rows, number=None):
    shops = random.integers(0, 10, n_rows) if number is None else np.full(n_rows, number % 10)
    x, z = random.normal(size=(2, n_rows))
    return pd.DataFrame({"shop": shops.astype(str), "x": x + 3 * shops, "z": z}), x * (
        -1
    ) ** shops + z


@pytest.mark.parametrize(("stream", "size"), [(correlated, 100), (one_shop_a_batch, 1000)])
def test_columns_that_go_together_do_no_harm(stream, size):
    random = np.random.default_rng(1)
    test, (X, signal) = stream(random, 5000), stream(random, 8000)
    model = ogive.Booster().fit(X, labelled("squared_error", signal, random))
    frozen, losses = loss_of(model, *test), []
    for number in range(20):
        X, signal = stream(random, size, number)
        losses.append(loss_of(model.update(X, labelled("squared_error", signal, random)), *test))
    assert np.mean(losses) < frozen


def test_an_update_after_a_warm_start_knows_all_its_weight():
    random = np.random.default_rng(0)
    X, signal = numbers(random, 25_400)
    y, test = labelled("squared_error", signal, random), (X[20_400:], signal[20_400:])
    model = ogive.Booster(**QUICK).fit(X[:100], y[:100])
    model = reopened(model.fit(X[400:20_400], y[400:20_400], warm_start=True).for_serving())
    before = loss_of(model, *test)
    for start in (100, 200, 300):
        model.update(X[start : start + 100], y[start : start + 100])
    assert loss_of(model, *test) < 1.02 * before


@pytest.mark.parametrize("later", [None, np.full(100, 0.01)])
def test_after_weights_that_sum_to_1_a_small_batch_counts_as_its_rows(later):
    random = np.random.default_rng(0)
    X, y = numbers(random, 4100)
    plain = ogive.Booster(**QUICK).fit(X[100:], y[100:]).update(X[:100], y[:100])
    light = ogive.Booster(**QUICK).fit(X[100:], y[100:], np.full(4000, 1 / 4000))
    assert_allclose(light.update(X[:100], y[:100], later).predict(X), plain.predict(X), atol=0.01)


@pytest.mark.parametrize("way", ["fit", "given bins", "updates", "short half-life"])
def test_no_row_stands_out_by_its_count(way):
    X, weights = np.random.default_rng(0).normal(size=(1000, 3)), np.ones(1000)
    weights[::100] = np.arange(20, 220, 20)
    bins = ogive.Bins(np.sort(X.T)) if way == "given bins" else None
    model = ogive.Booster(n_trees=1, bins=bins, half_life=30 if "half" in way else None)
    model.fit(X[:900], X[:900, 0], weights[:900])
    if way == "updates":
        model.update(X[900:], X[900:, 0], weights[900:])
    for row in range(901, 921) if "half" in way else ():
        model.update(X[row : row + 1], X[row : row + 1, 0])
    assert model._model.marginals.counts.max() <= 7


def test_thousands_of_categories_get_codes_over_many_batches():
    random, model = np.random.default_rng(0), ogive.Booster(n_trees=1, max_depth=1)
    for _ in range(30):
        model.update(
            pd.DataFrame({"shop": random.integers(6000, size=4000).astype(str)}), np.ones(4000)
        )
    assert len(model.bins.categories[0]) > 5900


def test_a_setting_assigned_in_a_failing_callback_leaves_the_model(problem):
    X, y, _ = problem()
    model = ogive.Booster(n_trees=3).update(X, y).update(X, y)
    before = model.predict(X)

    def fail(progress):
        model.learning_rate, model.replay = 0.5, None
        raise RuntimeError

    with pytest.raises(RuntimeError):
        model.fit(X, y, warm_start=True, callback=fail)
    assert_array_equal(model.predict(X), before)


def test_an_aggregated_table_with_derived_columns_is_learned():
    region, age = np.divmod(np.arange(150), 5)
    y = np.random.default_rng(0).normal(0, 3, 150)
    columns = {"region": region.astype(str), "age": age, "old": age > 2, "zone": region % 4}
    X = pd.DataFrame(columns | {"squared": age**2})
    assert loss_of(ogive.Booster().fit(X, y, np.full(150, 1000)), X, y) < 0.1**2


def test_a_warm_start_without_weights_keeps_the_scale_of_light_ones():
    X, y = numbers(np.random.default_rng(0), 1000)
    light = np.full(1000, 1e-3)
    model = ogive.Booster(n_trees=2).fit(X, y, light).fit(X, y, warm_start=True)
    assert model.update(X, y, light)._model.memory.seen == pytest.approx(3000)
