"""Metrics against scikit-learn's, what watches them, and callbacks."""

import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import ogive
from ogive._boosting.model import memory
from ogive.sklearn import BoostedClassifier

TWO_CLASSES = {
    "auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "accuracy": lambda y, p, **weights: sk.accuracy_score(y, p > 0.5, **weights),
    "mae": sk.mean_absolute_error,
    "rmse": sk.root_mean_squared_error,
}
TRUTH = {
    "logistic": TWO_CLASSES,
    "softmax": {
        "auc": lambda y, p, **weights: sk.roc_auc_score(y, p, multi_class="ovr", **weights),
        "average_precision": sk.average_precision_score,
        "accuracy": lambda y, p, **weights: sk.accuracy_score(y, p.argmax(1), **weights),
    },
    "poisson": {name: TWO_CLASSES[name] for name in ("mae", "rmse")},
    "squared_error": {name: TWO_CLASSES[name] for name in ("mae", "rmse")},
}


def rows(seed, objective="logistic", n_rows=400):
    """With few distinct rows, so that most predictions tie; and some weights of 0."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 5, (n_rows, 3)).astype(float)
    y = np.digitize(X[:, 0] + 2 * random.normal(size=n_rows), [1, 3])
    weights = random.exponential(3, n_rows) * (random.random(n_rows) > 0.1)
    return X, y.clip(0, 1) if objective == "logistic" else y, weights


def brier(y, predictions, weights):
    return np.average((y - predictions) ** 2, weights=weights)


@pytest.mark.parametrize("objective", TRUTH)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_metrics_equal_scikit_learns(objective, is_weighted):
    first, held, batch = (rows(seed, objective)[: 2 + is_weighted] for seed in range(3))
    model = ogive.Booster(objective, n_trees=4, max_depth=2, metrics=[*TRUTH[objective]])
    model.fit(*first, validation=held)
    second_round, before = model.predict(held[0], n_rounds=2), model.predict(batch[0])
    history = model.update(*batch, validation=held).history
    for name, truth in TRUTH[objective].items():
        for found, (_, y, *weights), predictions in [
            (history[f"validation_{name}"][1], held, second_round),
            (history[f"batch_{name}"][0], batch, before),
            (history[f"guard_{name}"][0], held, model.predict(held[0])),
        ]:
            expected = truth(y, predictions, sample_weight=weights[0] if weights else None)
            assert found == pytest.approx(expected, rel=1e-10)


def test_no_byte_depends_on_row_order_or_on_saving():
    model = ogive.Booster("logistic", n_trees=4, metrics=[*TWO_CLASSES])
    model.fit(*rows(0), validation=rows(1))
    twin = ogive.from_bytes(model.to_bytes())
    for seed in range(2, 5):
        held = rows(1) if seed == 3 else None
        model.update(*rows(seed), validation=held)
        backwards = held and tuple(each[::-1] for each in held)
        twin.update(*(each[::-1] for each in rows(seed)), validation=backwards)
        twin = ogive.from_bytes(twin.to_bytes())
    assert twin.to_bytes() == model.to_bytes()


def test_an_undefined_metric_is_nan_and_the_loss_then_guides_patience():
    X, y, _ = rows(0)
    zeros = X, np.zeros(len(y))
    plain = ogive.Booster("logistic").fit(X, y, validation=zeros, patience=3)
    model = ogive.Booster("logistic", metrics=["auc", "average_precision", "accuracy"])
    model.fit(X, y, validation=zeros, patience=3).update(*zeros).update(X, y)
    assert model.n_rounds == plain.n_rounds
    assert np.isnan(model.history["validation_auc"]).all()
    for name in ("batch_auc", "batch_average_precision"):
        assert np.isnan(model.history[name]).tolist() == [True, False]


def hit_rate(y, predictions, weights):
    return np.average((predictions > 0.5) == y, weights=weights)


def pearson(y, predictions, weights):
    return np.corrcoef(y, predictions)[0, 1] if np.ptp(predictions) else np.nan


def stated(y, predictions, weights):
    return brier(y, predictions, weights)


stated.greater_is_better = True


@pytest.mark.parametrize(
    ("metric", "sign"),
    [("auc", 1), ("rmse", -1), (brier, -1), (hit_rate, 1), (pearson, 1), (stated, 1)],
)
def test_patience_keeps_the_first_metrics_best_round(metric, sign):
    def train(**options):
        model = ogive.Booster("logistic", n_trees=40, metrics=[metric, "mae"])
        return model.fit(*rows(0), validation=rows(1), **options)

    values = sign * train().history[f"validation_{getattr(metric, '__name__', metric)}"]
    model = train(patience=40)
    assert model.n_rounds == values.argmax() + 1 == len(model.history["validation_mae"])


def test_patience_does_not_guess_which_way_a_metric_improves():
    model = ogive.Booster("logistic", metrics=lambda y, predictions, weights: y.mean())
    with pytest.raises(ValueError, match="set its attribute greater_is_better"):
        model.fit(*rows(0), validation=rows(1), patience=3)


def test_the_history_is_bounded_and_its_series_stay_in_step(monkeypatch):
    monkeypatch.setattr(memory, "MAX_HISTORY", 4)
    model, sizes = ogive.Booster("logistic", n_trees=2), []
    for seed in range(9):
        model.metrics = ["auc"] * (seed > 0)
        model.update(*rows(seed), validation=rows(20) if seed == 2 else None)
        sizes.append({len(values) for values in model.history.values()} - {2})
    assert sizes[2:] == [{3}, *[{4}] * 6]
    assert model.history["accepted"].all() and np.isnan(model.history["guard"]).all()


def test_a_function_is_not_saved_and_is_asked_for():
    model = ogive.Booster("logistic", n_trees=3, metrics=["auc", brier]).update(*rows(0))
    loaded, X = ogive.from_bytes(model.to_bytes()), rows(1)[0]
    assert (loaded.predict(X) == model.predict(X)).all()
    with pytest.raises(ValueError, match="metric 'brier' is a function"):
        loaded.update(*rows(1))
    loaded.metrics = ["auc", brier]
    expected = brier(rows(1)[1], model.predict(X), rows(1)[2])
    twins = loaded, pickle.loads(pickle.dumps(model)), model
    assert len({each.update(*rows(1)).to_bytes() for each in twins}) == 1
    assert model.history["batch_brier"][1] == pytest.approx(expected)


def test_a_metric_that_fails_leaves_the_model():
    model = ogive.Booster("logistic", n_trees=3, metrics=lambda *_: None).fit(*rows(0))
    before = model.to_bytes()
    with pytest.raises(TypeError, match="'custom' must return a number, not NoneType"):
        model.update(*rows(1))
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    ("objective", "metrics", "message"),
    [
        ("logistic", ["f1"], "must be one of"),
        ("poisson", ["auc"], "'auc' does not suit the objective 'poisson'"),
        ("softmax", ["mae"], "does not suit"),
        ("logistic", [brier, brier], "two metrics have the name 'brier'"),
    ],
)
def test_bad_metrics_are_refused(objective, metrics, message):
    with pytest.raises(ValueError, match=message):
        ogive.Booster(objective, metrics=metrics)


def test_a_callback_sees_the_model_and_stops_a_run_that_can_go_on(tmp_path):
    def train(**options):
        model = ogive.Booster("logistic", n_trees=30, metrics=["auc", brier])
        return model.fit_stream(lambda: [rows(0)], validation=rows(1), patience=5, **options)

    seen = []

    def callback(progress):
        number, _, _, _ = progress
        seen.append(progress.model)
        return number == 3 or "only True stops"

    stopped = train(checkpoint=tmp_path / "run", callback=callback)
    assert [len(each.history["validation_auc"]) for each in seen] == [1, 2, 3]
    assert seen[-1].to_bytes() == stopped.to_bytes()
    assert train(checkpoint=tmp_path / "run").to_bytes() == train().to_bytes()


def test_the_estimators_record_and_watch_metrics():
    (X, y, _), (X_val, y_val, _) = rows(0), rows(1)
    expected = ogive.Booster("logistic", metrics="auc")
    expected.fit(X, y, validation=(X_val, y_val), patience=4)
    found = BoostedClassifier(metrics=["auc"], patience=4).fit(X, y, X_val=X_val, y_val=y_val)
    assert (found.booster_.history["validation_auc"] == expected.history["validation_auc"]).all()
    found.set_params(patience=None, metrics=[brier]).partial_fit(X_val, y_val)
    assert found.booster_.history["batch_brier"] == pytest.approx(
        [brier(y_val, expected.predict(X_val), None)]
    )
