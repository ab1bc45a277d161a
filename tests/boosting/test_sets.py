"""Splits on sets of categories."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xgboost
from crafting import sealed
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive._kernels.base import simd

STUMP = {"n_trees": 1, "learning_rate": 1, "max_depth": 1, "l2": 0}


def make_rows(n_rows, n_tags, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(0, n_tags, n_rows)
    tags = np.array([f"é{code}" if code % 3 else f"z{code}" for code in range(n_tags)], object)
    X = pd.DataFrame({"x": random.normal(size=n_rows), "tag": tags[codes]})
    y = np.random.default_rng(0).normal(size=n_tags)[codes] * (1 + (X.x > 0))
    X.loc[is_missing := random.random(n_rows) < 0.1, "tag"] = None
    return X, np.where(is_missing, 2, y) + random.normal(size=n_rows) / 2


@pytest.mark.parametrize("seed", range(5))
def test_the_set_is_the_best_of_all_subsets(seed):
    X, y = make_rows(20_000, 3 + seed, seed)
    codes = X.tag.fillna("").factorize()[0]

    def fitted(flags):
        side = np.array(flags)[codes]
        return np.where(side, y[side].mean(), y[~side].mean())

    subsets = [*itertools.product([False, True], repeat=codes.max() + 1)][1:-1]
    best = min(map(fitted, subsets), key=lambda each: ((each - y) ** 2).sum())
    assert_allclose(ogive.Booster(**STUMP).fit(X[["tag"]], y).predict(X), best, atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_unseen_and_missing_follow_the_heavier_side(sign):
    tags = [*"aaabbbcd"] * 20
    model = ogive.Booster(**STUMP).fit(tags, [sign * (tag in "cd") for tag in tags])
    assert_allclose(model.predict(["a", "c", "new", None]), [0, sign, 0, 0], atol=1e-6)


def test_unseen_categories_are_predicted_as_the_rare_ones():
    tags = [*"aaabbb"] * 100 + [f"rare {number}" for number in range(50)]
    model = ogive.Booster(**STUMP, max_bins=3).fit(tags, [len(tag) > 1 for tag in tags])
    assert_allclose(model.predict(["a", "b", "rare 7", "new"]), [0, 0, 1, 1], atol=1e-6)


@pytest.mark.parametrize("max_bins", [255, 5000])
@pytest.mark.parametrize("objective", ["squared_error", "logistic"])
def test_four_thousand_levels_of_noise_do_no_harm(objective, max_bins):
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 7))
    y = X[:, 0] + np.abs(X[:, 1]) * X[:, 2] + random.standard_t(5, len(X))
    y = y > 0 if objective == "logistic" else y
    noisy = np.column_stack([X, random.integers(0, 4000, len(y))])
    losses = []
    for table, chosen in ((X, None), (noisy, [7])):
        model = ogive.Booster(
            objective, n_trees=25, learning_rate=0.3, max_depth=5, categorical=chosen
        )
        model.max_bins = max_bins
        model.fit(table[:15_000], y[:15_000], validation=(table[15_000:], y[15_000:]))
        losses.append(model.history["validation"][-1])
    assert losses[1] < 1.01 * losses[0]


def test_a_faint_effect_of_few_categories_is_learned():
    """It gains 6 times the variance, which a cut of numbers would take too."""
    codes, noise = np.arange(12).repeat(100), np.resize([-1, 1], 1200)
    effects = (-1) ** codes * 0.005**0.5
    model = ogive.Booster(**STUMP, categorical=[0]).fit(codes[:, None], effects + noise)
    assert_allclose(model.predict(codes[:, None]), effects, atol=1e-5)


def test_sets_learn_what_the_order_of_codes_cannot():
    (X, y), (held, truth) = make_rows(8000, 100), make_rows(8000, 100, seed=1)
    model = ogive.Booster(n_trees=10, learning_rate=0.5, max_depth=4).fit(X, y)
    codes = [model.bins.transform(each, missing="nan") for each in (X, held)]
    ordinal = ogive.Booster(n_trees=10, learning_rate=0.5, max_depth=4).fit(codes[0], y)
    errors = [
        np.mean((each - truth) ** 2) for each in (model.predict(held), ordinal.predict(codes[1]))
    ]
    assert errors[0] < 0.32 < 2 * 0.32 < errors[1]  # the noise is 0.25


@pytest.mark.parametrize(("n_tags", "max_bins"), [(8, 255), (300, 255), (700, 1000)])
def test_training_batches_and_single_rows_agree(n_tags, max_bins, tier):
    X, y = make_rows(70_000, n_tags)
    settings = {"n_trees": 3, "max_bins": max_bins, "max_leaves": 20, "subsample": 0.9}
    model = ogive.Booster(**settings, n_threads=3).fit(X, y)
    predicted = ogive.from_bytes(model.to_bytes()).predict(X)
    assert model.history["train"][-1] == pytest.approx(np.mean((predicted - y) ** 2), rel=1e-12)
    assert_array_equal([*map(model.predict_one, X[:99].to_dict("records"))], predicted[:99])
    simd.use_tier("portable")
    assert ogive.Booster(**settings, n_threads=1).fit(X, y).to_bytes() == model.to_bytes()


READS_ONLY_ASCII = pytest.mark.skipif(
    tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4),
    reason="this XGBoost misreads such categories in a frame, even with its own models",
)


def test_categories_beyond_ascii_get_a_warning_and_are_served_by_code(tmp_path):
    X, y = make_rows(3000, 40)
    model = ogive.Booster(n_trees=5).fit(X, y)
    with pytest.warns(UserWarning, match="column 'tag' has categories beyond ASCII"):
        model.export_xgboost(path := tmp_path / "model.json")
    codes = model.bins.transform(X, missing="nan")
    codes[:, 0] = X.x
    assert_allclose(
        xgboost.Booster(model_file=path).inplace_predict(codes), model.predict(X), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:.*beyond ASCII")
@pytest.mark.parametrize("letter", ["e", pytest.param("é", marks=READS_ONLY_ASCII)])
@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_xgboost_serves_frames_by_value_and_arrays_by_code(suffix, letter, tmp_path):
    X, y = make_rows(3000, 40)
    X["tag"] = X.tag.str.replace("é", letter)
    X["zone"] = np.random.default_rng(0).choice([30, 5, 1000], 3000)
    model = ogive.Booster(n_trees=10, categorical=["zone"]).fit(X, y + (X.zone == 30))
    model.export_xgboost(path := tmp_path / f"model{suffix}")
    peer = xgboost.Booster({"nthread": 1}, model_file=path)
    frame = X[:30].assign(
        tag=pd.Categorical(X.tag[:30], X.tag[:30].dropna().unique()),
        zone=pd.Categorical(X.zone[:30], [30, 1000, 5]),
    )
    assert_allclose(peer.inplace_predict(frame), model.predict(frame), atol=1e-5)
    X.loc[::7, "tag"] = "new"
    codes = model.bins.transform(X, missing="nan")
    codes[:, 0], codes[:, -1] = X.x, X.zone
    assert_allclose(peer.inplace_predict(codes), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("number", [0.5, -5, 2**40])
def test_categories_that_cannot_be_their_own_codes_are_not_exported(number, tmp_path):
    model = ogive.Booster(n_trees=1, categorical=[0]).fit([number, 1] * 9, [0, 1] * 9)
    with pytest.raises(ValueError, match="column 0 are not all whole numbers"):
        model.export_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("set_bytes", [4], "a category that the bins lack"),
        ("set_bytes", [1, 0], "do not fit their bytes"),
        ("set_sizes", [2, -1, 0], "do not fit their bytes"),
        ("set_sizes", [0, 1, 0], "and also a value"),
    ],
)
def test_a_damaged_set_is_refused(name, values, message):
    record = ogive.Booster(**STUMP).fit([*"ab"] * 9, [0, 1] * 9)._export()
    record.arrays[name] = np.array(values, record.arrays[name].dtype)
    with pytest.raises(ogive.CheckpointError, match=message):
        ogive.from_bytes(sealed("booster", record))
