"""With validation rows, an update that does harm is not taken."""

import numpy as np
import pytest

import ogive
from ogive.sklearn import BoostedClassifier


def squares(scores, y):
    return scores - y, np.ones(len(y))


def rows(seed, objective="squared_error", n_rows=600):
    random = np.random.default_rng(seed)
    X = random.normal(3, 1, (n_rows, 3))
    y = 2 * X[:, 0] + X[:, 1] + random.normal(size=n_rows) / 2
    cuts = {"logistic": [9], "softmax": [8, 10]}.get(objective)
    return X, np.digitize(y, cuts) if cuts else y.clip(0.1)


def trained(objective="squared_error", **settings):
    model = ogive.Booster(objective, n_trees=20, learning_rate=0.3, max_depth=3, **settings)
    return model.update(*rows(0, objective, 3000))


SPOILT = {
    "flipped": lambda X, y: (X, y.max() + y.min() - y),
    "shuffled": lambda X, y: (X, np.random.default_rng(0).permutation(y)),
    "larger units": lambda X, y: (X * [100, 1, 1], y),
    "smaller units": lambda X, y: (X / 1000, y),
}


@pytest.mark.parametrize(
    "objective", ["squared_error", "logistic", "softmax", "absolute_error", "huber", squares]
)
def test_bad_batches_leave_no_trace_but_in_the_history(objective):
    model, spared, held = trained(objective), trained(objective), rows(99, objective, 2000)
    for seed, spoil in enumerate(SPOILT.values(), 1):
        before = model.predict(held[0])
        model.update(*spoil(*rows(seed, objective)), validation=held)
        assert model.refusal and (model.predict(held[0]) == before).all()
        model.update(*rows(seed, objective), validation=held)
        spared.update(*rows(seed, objective))
        assert model.refusal is None
    assert model.history["accepted"].tolist() == [True, *[False, True] * 4]
    assert model.for_serving().to_bytes() == spared.for_serving().to_bytes()


def test_the_history_gives_the_losses():
    model, (X, y), (X_held, y_held) = trained(), rows(1), rows(99)
    weights = np.random.default_rng(0).integers(0, 3, len(y))

    def loss(each):
        return np.average((each.predict(X_held) - y_held) ** 2, weights=weights)

    harmed = loss(trained().update(X, y + 3))
    history = model.update(X, y + 3, validation=(X_held, y_held, weights)).history
    assert history["batch"][-1] == pytest.approx(np.mean((model.predict(X) - y - 3) ** 2))
    assert history["guard"][-1] == pytest.approx(loss(model))
    assert history["harm"][-1] == pytest.approx(harmed - loss(model))


@pytest.mark.parametrize("force", [False, True])
def test_wild_labels_are_refused_without_an_error(force):
    model, (X, y) = trained(), rows(1)
    model.update(X, y * 1e6, validation=rows(99), force=force)
    assert model.history["accepted"].tolist() == [True, False]


def test_few_rows_cannot_slip_by_waiting():
    model, (X, y) = trained(replay=3000), rows(1, n_rows=20)
    model.update(X, y + 8, validation=rows(99))
    assert not model.history["accepted"][-1]


def test_flipped_labels_are_refused_even_if_too_light_to_move_the_loss():
    model, (X, y) = trained("logistic"), rows(1, "logistic", 100)
    held, light = rows(99, "logistic", 60), np.full(100, 1e-30)
    for labels in (1 - y, y):
        model.update(X, labels, light, validation=held)
    assert model.history["accepted"].tolist() == [True, False, True]


def test_honest_batches_of_one_shop_each_are_taken():
    random = np.random.default_rng(0)

    def sales(shops):
        X = np.column_stack([shops, random.normal(size=(len(shops), 2))])
        return X, shops + X[:, 1] / 10 + random.normal(size=len(shops))

    model = ogive.Booster(n_trees=40, max_depth=4).fit(*sales(np.arange(5000) % 20))
    held = sales(np.arange(2000) % 20)
    for shop in range(20):
        model.update(*sales(np.full(300, shop)), validation=held)
    assert model.history["accepted"].all()


def loans(seed, n_rows):
    """A rare class, and a weak signal among many columns, of which a model grows too sure."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 12))
    return X, 1.0 * (X[:, 0] + random.logistic(size=n_rows) > 3.2)


@pytest.mark.parametrize("spoil", [np.zeros_like, np.random.default_rng(0).permutation])
def test_dead_or_shuffled_labels_of_a_rare_class_are_refused(spoil):
    model, held = ogive.Booster("logistic").fit(*loans(0, 3000)), loans(99, 6000)
    for seed in range(1, 5):
        X, y = loans(seed, 1500)
        assert model.update(X, spoil(y), validation=held).refusal
    assert model.update(X, y, validation=held).refusal is None


def test_one_label_is_taken_where_the_model_or_chance_explains_it():
    model, held, (X, y) = trained("logistic"), rows(99, "logistic", 2000), rows(1, "logistic", 3000)
    for chosen in (2 * X[:, 0] + X[:, 1] < 6.5, np.flatnonzero(y == 0)[:3]):
        assert not y[chosen].any()
        assert model.update(X[chosen], y[chosen], validation=held).refusal is None


def test_an_empty_batch_is_not_refused():
    model, (X, y) = trained(), rows(1)
    assert model.update(X, -y, validation=rows(99)).refusal
    assert model.update(X[:0], y[:0], validation=rows(99)).refusal is None


def test_a_new_class_is_judged_by_rows_that_have_it():
    X, y = rows(0, "softmax")
    model = ogive.Booster("softmax", n_trees=10, metrics="accuracy")
    model.update(X[y < 2], y[y < 2], validation=rows(99, "softmax"))
    model.update(X, y, validation=rows(99, "softmax"))
    assert model.n_classes == 3 and np.diff(model.history["guard_accuracy"]) > 0.1


def test_bad_validation_rows_are_an_error():
    model, (X, y) = trained(), rows(1)
    before = model.to_bytes()
    for held in [(X, y, 0 * y), (X[:0], y[:0]), (X[:, :2], y), X]:
        with pytest.raises((ValueError, TypeError), match=r"^validation: "):
            model.update(X, y, validation=held)
    assert model.to_bytes() == before


def test_partial_fit_is_guarded():
    names, (X, y), (X_val, y_val) = (
        np.array(["no", "yes"]),
        rows(0, "logistic"),
        rows(1, "logistic"),
    )
    model = BoostedClassifier(n_trees=10).fit(X, names[y])
    for labels in (1 - y, y):
        model.partial_fit(X, names[labels], X_val=X_val, y_val=names[y_val])
    assert model.booster_.history["accepted"].tolist() == [False, True]
