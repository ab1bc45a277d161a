import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks
from sklearn.utils.class_weight import compute_sample_weight

import ogive
from ogive.sklearn import BoostedClassifier, BoostedRegressor, QuantileBinner

ESTIMATORS = [QuantileBinner(), BoostedRegressor(n_trees=20), BoostedClassifier(n_trees=20)]

VARIANTS = [
    QuantileBinner(missing="code"),
    BoostedRegressor(n_trees=20, objective="absolute_error", learning_rate=0.3),
    BoostedRegressor(n_trees=20, objective="poisson", max_leaves=8),
    BoostedRegressor(n_trees=20, objective="huber"),
    BoostedRegressor(n_trees=20, objective="gamma"),
    BoostedClassifier(n_trees=20, column_sample=0.9, max_leaves=8),
]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 3))
    values[rng.random(values.shape) < 0.1] = np.nan
    return values


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *VARIANTS], ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_names_and_set_output(check):
    check("QuantileBinner", QuantileBinner())


def test_codes_count_the_edges_below_and_share_the_weight(table):
    weights = np.exp(np.nan_to_num(table[:, 0]))
    binner = QuantileBinner(4).fit(table, sample_weight=weights)
    codes = binner.transform(table)
    assert_array_equal(np.isnan(codes), np.isnan(table))
    for values, column, edges in zip(table.T, codes.T, binner.bins_.edges, strict=True):
        known = ~np.isnan(values)
        assert_array_equal(column[known], np.searchsorted(edges, values[known]))
        shares = np.bincount(column[known].astype(int), weights[known]) / weights[known].sum()
        assert_allclose(shares, 0.25, atol=0.03)
    integers = binner.set_params(missing="code").transform(table)
    assert integers.dtype == np.uint8
    assert_array_equal(integers, np.nan_to_num(codes, nan=4))


def test_partial_fit_equals_fit_and_fit_starts_afresh(table):
    binner = QuantileBinner(16).partial_fit(table[:5] + 100, sample_weight=np.zeros(5))
    for batch in np.array_split(table, 7):
        binner.partial_fit(batch)
    assert_array_equal(binner.transform(table), QuantileBinner(16).fit_transform(table))
    assert_array_equal(binner.fit(np.ones((5, 2))).sketch_.count, [5, 5])


@pytest.mark.parametrize(
    ("settings", "weight", "cause"),
    [({"max_bins": 0}, 1, "max_bins"), ({"missing": "drop"}, 1, "missing"), ({}, -1, "weight")],
)
def test_a_refused_batch_is_not_counted(table, settings, weight, cause):
    binner = QuantileBinner().fit(table).set_params(**settings)
    before = binner.sketch_.to_bytes()
    with pytest.raises(ValueError, match=cause):
        binner.partial_fit(table, sample_weight=np.full(len(table), weight))
    assert binner.sketch_.to_bytes() == before


@pytest.mark.parametrize("estimator", [QuantileBinner, BoostedRegressor])
def test_a_refused_fit_changes_nothing(table, estimator):
    fresh, fitted = estimator(), estimator().fit(table, np.arange(600))
    for model in (fresh, fitted):
        with pytest.raises(ValueError, match="weight"):
            model.fit(pd.DataFrame({"other": [1.0, 2.0]}), [0, 1], sample_weight=[1, -1])
    assert fitted.n_features_in_ == 3
    assert not hasattr(fitted, "feature_names_in_")
    with pytest.raises(NotFittedError):
        (fresh.transform if estimator is QuantileBinner else fresh.predict)(table)


@pytest.mark.parametrize(
    "convert",
    [
        scipy.sparse.csr_array,
        scipy.sparse.csc_matrix,
        scipy.sparse.coo_array,
        pd.DataFrame,
        lambda values: pd.DataFrame(values, columns=list("abc")).astype("Float64"),
        lambda values: pl.DataFrame(values).fill_nan(None),
        lambda values: np.ma.array(np.nan_to_num(values, nan=7), mask=np.isnan(values)),
    ],
)
def test_every_container_gives_the_same_codes(table, convert):
    table[table < 0] = 0
    expected = QuantileBinner(16).fit_transform(table)
    assert_array_equal(QuantileBinner(16).fit_transform(convert(table)), expected)


def test_a_masked_label_or_weight_is_refused(table):
    plain = np.arange(600.0)
    masked = np.ma.masked_equal(plain, 7)
    for name, arguments in {"y": (masked, plain), "sample_weight": (plain, masked)}.items():
        with pytest.raises(ValueError, match=f"{name} has masked"):
            BoostedRegressor().fit(table, *arguments)


def test_rounded_integers_are_reported():
    frame = pd.DataFrame({"price": [0.5, 1.5], "serial": [2**60 + 1, 2**60 + 2]})
    with pytest.warns(UserWarning, match="serial"):
        QuantileBinner().fit(frame)


@pytest.mark.parametrize("missing", ["nan", "code"])
def test_inverse_transform_lands_in_the_bin(missing):
    rng = np.random.default_rng(1)
    rare = rng.choice([-np.inf, -1, 0.25, 7, np.inf], 20_000, p=[0.001, 0.001, 0.996, 0.001, 0.001])
    values = np.column_stack([rng.lognormal(0, 2, 20_000), rare, np.full(20_000, np.nan)])
    values[0] = np.nan
    binner = QuantileBinner(10, missing=missing)
    codes = binner.fit_transform(values)
    restored = binner.inverse_transform(codes)
    assert_array_equal(binner.transform(restored), codes)
    assert_array_equal(restored[:, 1:], values[:, 1:])
    for code in range(10):
        inside = codes[:, 0] == code
        assert 0.35 < np.mean(values[inside, 0] <= restored[inside, 0]) < 0.65


@pytest.mark.parametrize("code", [-1, 0.5, 2])
def test_inverse_transform_refuses_what_is_no_code(code):
    with pytest.raises(ValueError, match="not the code of a bin of feature 0"):
        QuantileBinner().fit([[1], [2]]).inverse_transform([[code]])


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, xgboost.XGBRegressor(n_estimators=1, max_depth=1, learning_rate=1, n_jobs=1)),
        (
            {"missing": "code"},
            xgboost.XGBRegressor(
                n_estimators=1, max_depth=1, learning_rate=1, n_jobs=1, missing=255
            ),
        ),
        (
            {},
            lightgbm.LGBMRegressor(
                n_estimators=1, num_leaves=2, learning_rate=1, n_jobs=1, verbose=-1
            ),
        ),
    ],
    ids=["xgboost", "xgboost-uint8", "lightgbm"],
)
def test_peers_see_missing_values_as_missing(table, options, peer):
    # One split can put the missing rows with the low values only if they are not a large number.
    target = ~(table[:, 0] > 0)
    model = make_pipeline(QuantileBinner(**options), peer).fit(table, target)
    predictions = model.predict(table)
    assert np.all(predictions[np.isnan(table[:, 0])] > 0.95)
    assert np.mean(predictions.round() == target) > 0.99


@pytest.mark.parametrize("seed", range(8))
def test_a_weight_breaks_ties_as_copies_of_the_row_do(seed):
    rng = np.random.default_rng(seed)
    rows, labels, copies = rng.random((15, 30)), np.arange(15) % 3, rng.integers(1, 17, 15)
    weighted = BoostedClassifier(n_trees=3).fit(rows, labels, sample_weight=copies)
    repeated = BoostedClassifier(n_trees=3).fit(rows.repeat(copies, 0), labels.repeat(copies))
    unseen = rng.random((50, 30))
    assert_allclose(weighted.predict_proba(unseen), repeated.predict_proba(unseen), rtol=1e-12)


def test_regressor_is_the_booster(table):
    rng = np.random.default_rng(2)
    target, weights = rng.normal(size=600), rng.random(600)
    settings = {"n_trees": 7, "learning_rate": 0.3, "max_depth": 3, "max_bins": 20}
    settings |= {"l1": 0.1, "l2": 2.0, "min_child_weight": 4.0}
    expected = ogive.Booster(**settings).fit(table, target, weights).predict(table)
    model = BoostedRegressor(**settings).fit(table, target, sample_weight=weights)
    assert_array_equal(model.predict(table), expected)


@pytest.mark.parametrize("names", [["yes", "no"], ["red", "green", "blue"]])
def test_classifier_learns_text_labels(table, names):
    labels = np.array(names)[np.digitize(table[:, 1], [0, 1][: len(names) - 1])]
    model = BoostedClassifier(n_trees=20).fit(table[:400], labels[:400])
    assert model.score(table[400:], labels[400:]) > 0.97
    assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    assert_allclose(model.feature_importances_, [0, 1, 0], atol=0.05)


@pytest.mark.parametrize(
    ("steps", "setting", "choices"),
    [
        (
            [QuantileBinner(missing="code"), OneHotEncoder(handle_unknown="ignore"), Ridge()],
            "quantilebinner__max_bins",
            [2, 16],
        ),
        ([QuantileBinner(), BoostedRegressor()], "boostedregressor__n_trees", [1, 30]),
        ([QuantileBinner(), BoostedClassifier()], "boostedclassifier__max_bins", [2, 64]),
    ],
)
def test_parallel_grid_search_over_a_pipeline(table, steps, setting, choices):
    target = (np.abs(table[:, 0]) < 0.7).astype(int)
    search = GridSearchCV(make_pipeline(*steps), {setting: choices}, cv=2, n_jobs=2)
    search.set_params(error_score="raise").fit(table, target)
    assert search.best_params_ == {setting: choices[1]}
    assert search.best_score_ > 0.75


def test_an_arrow_batch_is_matched_by_name():
    batch = pa.record_batch({"a": [1.0, 2.0], "b": [20.0, 10.0]})
    assert QuantileBinner().fit(batch).sketch_.columns == ["a", "b"]


def test_inverse_transform_matches_columns_by_name():
    X = pd.DataFrame({"a": [1.0, 2, 3], "b": [30.0, 10, 20]})
    binner = QuantileBinner().set_output(transform="pandas").fit(X)
    np.testing.assert_array_equal(binner.inverse_transform(binner.transform(X)[["b", "a"]]), X)


def test_partial_fit_is_update():
    random = np.random.default_rng(0)
    X = random.normal(size=(3, 400, 2))
    y, words = np.digitize(X[..., 0], [-1, 0]), np.array(["a", "b", "c"])
    y[0] = y[0].clip(0, 1)  # the last class comes late
    classifier, regressor = BoostedClassifier(n_trees=5), BoostedRegressor(n_trees=5)
    softmax, squared = ogive.Booster("softmax", n_trees=5, n_classes=3), ogive.Booster(n_trees=5)
    for rows, labels, rate in zip(X, y, [0.1, 0.1, 0.3], strict=True):
        softmax.learning_rate = squared.learning_rate = rate
        classifier.set_params(learning_rate=rate).partial_fit(rows, words[labels], words[::-1])
        regressor.set_params(learning_rate=rate).partial_fit(rows, labels, sample_weight=labels + 1)
        softmax.update(rows, labels)
        squared.update(rows, labels, labels + 1)
    np.testing.assert_array_equal(classifier.predict_proba(X[0]), softmax.predict(X[0]))
    np.testing.assert_array_equal(regressor.predict(X[0]), squared.predict(X[0]))


def test_partial_fit_holds_to_its_classes():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    with pytest.raises(ValueError, match="needs classes"):
        BoostedClassifier().partial_fit(X, y)
    model = BoostedClassifier(n_trees=2).fit(X, y).partial_fit(X, y)
    before = model.booster_.to_bytes()
    with pytest.raises(ValueError, match="the class 2"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="begun with"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert model.booster_.to_bytes() == before


def test_times_among_objects_are_times():
    X = np.array(
        [[np.datetime64("2024-01-03"), 1.5], [np.datetime64("2024-01-05T10:00"), 2]], object
    )
    binner = QuantileBinner().fit(X)
    assert binner.sketch_.kinds == ["datetime", "number"]
    codes = binner.transform(X)
    assert binner.transform(binner.inverse_transform(codes)).tolist() == [[0, 0], [1, 1]]


def test_the_new_settings_reach_the_booster(table):
    y = np.nan_to_num(table).sum(axis=1)
    settings = {"objective": "quantile", "quantile": 0.8, "monotone": {0: -1}, "max_leaves": 5}
    settings |= {"subsample": 0.7, "column_sample": 0.7, "min_child_rows": 9, "n_trees": 6}
    settings |= {"random_cuts": 0.5, "smoothing": 8}
    model, booster = BoostedRegressor(**settings).fit(table, y), ogive.Booster(**settings)
    assert model.booster_.to_bytes() == booster.fit(table, y).to_bytes()
    assert_array_equal(model.predict(table, n_rounds=2), booster.predict(table, n_rounds=2))
    assert model.partial_fit(table, y).booster_.to_bytes() == booster.update(table, y).to_bytes()
    with pytest.raises(ValueError, match="partial_fit cannot change quantile"):
        model.set_params(quantile=0.5).partial_fit(table, y)
    with pytest.raises(ValueError, match="use BoostedClassifier"):
        BoostedRegressor(objective="softmax").fit(table, y > 0)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_partial_fit_refuses_other_columns_of_categories(estimator):
    X, y = pd.DataFrame({"a": np.arange(60) % 5, "b": np.arange(60) % 3}), np.arange(60) % 2
    first = {"classes": [0, 1]} if isinstance(estimator, BoostedClassifier) else {}
    model = clone(estimator).set_params(categorical=["a"]).partial_fit(X, y, **first)
    state = model.sketch_ if isinstance(model, QuantileBinner) else model.booster_
    before = state.to_bytes()
    for changed in (None, ["b"], ["a", "b"]):
        with pytest.raises(ValueError, match="partial_fit cannot change categorical"):
            model.set_params(categorical=changed).partial_fit(X, y)
    assert state.to_bytes() == before
    model.set_params(categorical=[0]).partial_fit(X, y)
    assert state.to_bytes() != before


@pytest.mark.parametrize(("name", "value"), [("max_categories", 5), ("epsilon", 1e-4)])
def test_the_binner_refuses_what_its_sketch_cannot_give(name, value):
    binner = QuantileBinner(max_categories=9).partial_fit([["a"]])
    with pytest.raises(ValueError, match=f"cannot change {name}"):
        binner.set_params(**{name: value}).partial_fit([["b"]])
    assert binner.sketch_.count == 1


def test_the_binner_resolves_as_many_bins_as_it_is_asked_for():
    X = np.random.default_rng(0).normal(size=(400_000, 1))
    binner = QuantileBinner(4000, missing="code").partial_fit(X[:200_000]).partial_fit(X[200_000:])
    load = np.bincount(binner.transform(X).ravel())
    assert len(load) == 4000
    assert load.max() < 1.3 * load.mean()


@pytest.mark.parametrize("class_weight", ["balanced", {"high": 5}])
def test_class_weights_multiply_sample_weights(table, class_weight):
    y, weights = np.where(table[:, 0] > 1, "high", "low"), np.arange(600) % 3
    factors = compute_sample_weight(class_weight, y.repeat(weights))[np.cumsum(weights) - 1]
    model = BoostedClassifier(n_trees=5, class_weight=class_weight).fit(table, y, weights)
    plain = BoostedClassifier(n_trees=5).fit(table, y, weights * factors)
    assert_allclose(model.predict_proba(table), plain.predict_proba(table))
    if class_weight == "balanced":
        assert_allclose(model.predict_proba(table, n_rounds=0), 0.5)
        with pytest.raises(ValueError, match="'balanced' needs all rows at once"):
            model.partial_fit(table, y)
    else:
        model.partial_fit(table, y, sample_weight=weights)
        plain.partial_fit(table, y, sample_weight=weights * factors)
        assert_allclose(model.predict_proba(table), plain.predict_proba(table))


@pytest.mark.parametrize("kind", [BoostedRegressor, BoostedClassifier])
def test_early_stopping_on_given_rows(table, kind):
    y = 5 * (np.nan_to_num(table[:, 0]) + np.random.default_rng(1).normal(size=600) > 0)
    model = kind(patience=3).fit(table[:400], y[:400], X_val=table[400:], y_val=y[400:])
    whole = kind().fit(table[:400], y[:400], X_val=table[400:], y_val=y[400:])
    assert model.booster_.n_rounds == whole.booster_.history["validation"].argmin() + 1 < 50
    assert_array_equal(model.predict(table), whole.predict(table, n_rounds=model.booster_.n_rounds))
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(table, y, X_val=table)
    with pytest.raises(ValueError, match="patience must be None"):
        model.partial_fit(table, y)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        pd.DataFrame,
        pl.DataFrame,
        scipy.sparse.coo_array,
        lambda X: pa.table([*X.T], [*"abc"]),
    ],
)
def test_early_stopping_sets_aside_a_share_of_each_class(table, convert):
    y = np.repeat(["a", "b", "c"], [499, 100, 1])  # nothing to learn
    model = BoostedClassifier(patience=2, validation_fraction=0.25).fit(convert(table), y)
    assert model.booster_.n_rounds < 20
    shares = model.predict_proba(convert(table), n_rounds=0)[0]
    assert_allclose(shares, np.array([374, 75, 1]) / 450)
    with pytest.raises(ValueError, match="validation_fraction must be between 0 and 1, not 1"):
        model.set_params(validation_fraction=1).fit(table, y)


@pytest.mark.parametrize("kind", [QuantileBinner, BoostedRegressor, BoostedClassifier])
def test_a_pickle_names_the_public_module(kind):
    assert f"cogive.sklearn\n{kind.__name__}\n".encode() in pickle.dumps(kind(), protocol=2)
