"""Plots of a booster, and its contributions in the plots of the shap package."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest

import ogive
from ogive._boosting.plots import draw_history

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "error::RuntimeWarning",
    "ignore:.*deprecated.* use '",  # pyparsing's, to Matplotlib 3.8
)


def drawn(figure):
    """Each panel, by its title."""
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {axes.get_title("left"): axes for axes in figure.axes}


def heights(axes):
    return [line.get_ydata() for line in axes.lines]


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(600, 2)), columns=["age", "income"])
    X["city"] = random.choice(["Oslo", "Lima", "Pune"], 600)
    X.loc[::7, "income"] = np.nan
    return X, 3 * X["age"] + (X["city"] == "Lima") + random.normal(size=600) > 0


def test_the_history_by_round_and_by_update(rows):
    model = ogive.Booster("logistic", n_trees=5).fit(*rows)
    (axes,) = drawn(model.plot_history()).values()
    np.testing.assert_array_equal(heights(axes), [model.history["train"]])
    model.fit(*rows, validation=rows).update(*rows)
    panels, history = drawn(model.plot_history()), model.history
    assert list(panels) == ["loss by round", "loss by update"]
    by_round, by_update = panels.values()
    np.testing.assert_array_equal(heights(by_round), [history["train"], history["validation"]])
    np.testing.assert_array_equal(heights(by_update), [history["batch"]])
    assert by_update.lines[0].get_markevery().all()  # a lone point has no line to show it


def test_metrics_and_refused_updates(rows):
    X, y = rows
    model = ogive.Booster("logistic", n_trees=5, metrics=["auc"]).fit(X, y, validation=rows)
    for labels in y, ~y, y:
        model.update(X, labels, validation=rows)
    panels, history = drawn(model.plot_history()), model.history
    assert list(panels) == ["loss by round", "auc by round", "loss by update", "auc by update"]
    np.testing.assert_array_equal(heights(panels["auc by round"]), [history["validation_auc"]])
    axes = panels["auc by update"]
    np.testing.assert_array_equal(heights(axes), [history["batch_auc"], history["guard_auc"]])
    (refused,) = axes.collections[0].get_segments()
    assert refused[:, 0].tolist() == [2, 2]


def test_wild_values_and_odd_names_in_the_history():
    history = {
        "train": np.array([np.inf, 1e308]),
        "batch": np.array([np.nan, 1, 1e6, np.inf]),
        "batch_$^^$": np.array([0.0, 0, 0, 0]),
        "batch_auc": np.full(4, np.nan),
    }
    panels = drawn(draw_history(history))
    assert list(panels) == ["loss by round", "loss by update", "$^^$ by update"]
    assert [axes.get_yscale() for axes in panels.values()] == ["linear", "log", "linear"]


def test_importances_are_ranked_and_names_stay_text():
    names = ["$^^$", "_hidden", "a\nb", "x" * 200, "idle"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 5)), columns=names)
    model = ogive.Booster(n_trees=30).fit(X, X.to_numpy() @ [2, 3, 4, 5, 0])
    (axes,) = drawn(model.plot_importances(max_columns=4)).values()
    longest, *labels = (label.get_text() for label in axes.get_yticklabels())
    assert len(longest) <= 32
    assert labels == ["a\\nb", "_hidden", "$^^$"]
    assert [bar.get_width() for bar in axes.patches] == [*model.importances.values()][3::-1]
    assert axes.texts[0].get_text().endswith("is in 1 more")
    (axes,) = drawn(ogive.Booster().fit([[1], [2]], [0, 0]).plot_importances()).values()
    assert axes.get_yticklabels()[0].get_text() == "column 0"
    with pytest.raises(ValueError, match="max_columns"):
        model.plot_importances(max_columns=0)


@pytest.mark.parametrize("method", ["plot_history", "plot_importances", "to_table"])
def test_an_untrained_booster_is_refused(method):
    with pytest.raises(ValueError, match="not trained"):
        getattr(ogive.Booster(), method)()


def test_the_shap_package_draws_the_contributions(rows):
    matplotlib.use("agg")
    import shap
    from matplotlib import pyplot

    X, y = rows
    model = ogive.Booster("logistic", n_trees=10).fit(X, y)
    parts = model.contributions(X := X[:50])
    explanation = shap.Explanation(
        parts[:, :-1], parts[:, -1], X[model.columns].to_numpy(), feature_names=model.columns
    )

    def draw(plot, shown):
        plot(shown, show=False)
        figure = pyplot.gcf()
        pyplot.close(figure)
        figure.savefig(io.BytesIO(), format="png", dpi=30)
        return figure.axes

    bars = draw(shap.plots.bar, explanation)[0].patches
    means = np.abs(parts[:, :-1]).mean(axis=0)
    assert [bar.get_width() for bar in bars] == pytest.approx(sorted(means, reverse=True))
    assert draw(shap.plots.beeswarm, explanation)[0].get_yticklabels()[-1].get_text() == "age"
    labels = [
        label.get_text()
        for axes in draw(shap.plots.waterfall, explanation[1])
        for label in axes.get_xticklabels() + axes.get_yticklabels()
    ]
    assert f"{X['city'][1]} = city" in labels
    assert any(f"{model.predict(X, raw=True)[1]:.3f}".rstrip("0") in label for label in labels)
    points = draw(shap.plots.scatter, explanation[:, "age"])[0].collections[0].get_offsets()
    assert sorted(points[:, 1]) == sorted(parts[:, 0])
