"""`ogive.weight_of_evidence` against sums over the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ogive


def make_loans(n_rows, seed=0):
    random = np.random.default_rng(seed)
    age, job = random.normal(40, 10, n_rows), random.integers(0, 20, n_rows)
    y = random.random(n_rows) < 1 / (1 + np.exp(age / 15 - job / 10))
    X = pd.DataFrame({"age": age, "job": [f"job {i}" for i in job], "noise": job % 2 * 0.5})
    X["day"] = pd.to_datetime(random.integers(0, 400, n_rows), unit="D")
    X.loc[random.random(n_rows) < 0.1, ["age", "job"]] = None
    return X, y, random.exponential(size=n_rows)


@pytest.fixture(scope="module")
def loans():
    return make_loans(20_000)


def label_weights(bins, X, y, weights):
    """[label, column, code]"""
    codes, size = bins.transform(X).T, bins.max_bins + 1
    return np.array(
        [[np.bincount(c, weights * (y == label), size) for c in codes] for label in (0, 1)]
    )


def test_the_table_is_the_rows_own(loans):
    X, y, weights = loans
    found = ogive.weight_of_evidence(X, y, weights, monotone="auto")
    table, sums = pd.DataFrame(found.to_dict()), label_weights(found.bins, *loans)
    for column, name in enumerate(X):
        own = table[table["column"] == name]
        good, bad = sums[:, column, own["code"]]
        woe = np.log(good / good.sum() / (bad / bad.sum()))
        parts = (good / good.sum() - bad / bad.sum()) * woe
        expected = [good + bad, (good + bad) / weights.sum(), bad, bad / (good + bad), woe, parts]
        assert pytest.approx(np.array(expected)) == own.iloc[:, 3:].to_numpy().T
        assert found.information_value[column] == pytest.approx(parts.sum())
        assert (own["share"] >= 0.05).all()
        by_code = dict(zip(own["code"], woe, strict=True))
        codes = found.bins.transform(X[:50])[:, column]
        assert found.transform(X[:50])[:, column] == pytest.approx([*map(by_code.get, codes)])
    assert (np.diff(found.woe[0, :8]) > 0).all()
    assert table["bin"].tolist().count("(missing)") == 2
    assert found.error_bound == 0
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_weights_count_as_rows_at_any_scale():
    X, y, _ = make_loans(250)
    weights = np.random.default_rng(1).integers(0, 4, 250)
    # Each row also comes with the other label, as a bin that lacks one depends on the row count.
    X, y = pd.concat([X, X], ignore_index=True), np.append(y, ~y)
    weights = np.append(3 * weights, weights)
    repeated = ogive.weight_of_evidence(X.loc[X.index.repeat(weights)], y.repeat(weights))
    for scale in (1, 2.0**-40):
        found = ogive.weight_of_evidence(X, y, weights * scale, n_threads=1)
        assert found.bins == repeated.bins
        assert found.information_value == pytest.approx(repeated.information_value)


def test_each_column_may_have_its_own_budget(loans):
    found = ogive.weight_of_evidence(*loans, max_bins={"age": 3, "job": 5}).bins
    assert ([len(edges) + 1 for edges in found.edges[:2]], found.missing_code) == ([3, 5], 8)
    assert np.array_equal(found.edges[3], ogive.weight_of_evidence(*loans).bins.edges[3])


def test_a_step_is_found_between_the_first_edges_tried():
    x = np.arange(4000)
    found = ogive.weight_of_evidence(x, np.where(x < 1239, x % 7 == 3, x % 7 != 3), max_bins=2)
    assert found.bins.edges[0].tolist() == [1238.5]
    assert found.transform([0, 3999]).tolist() == found.woe[0, :2].tolist()


@pytest.mark.parametrize("max_categories", [12, 1024])
def test_one_pass_is_within_its_bound(loans, max_categories):
    X, y, weights = loans
    rows = X.assign(bad=y, weight=weights)
    batches = (rows[start : start + 5000] for start in range(0, len(rows), 5000))
    groups = ogive.sketch(batches, by="bad", weights="weight", max_categories=max_categories)
    found = ogive.weight_of_evidence(groups.decay(0.5))
    table, sums = pd.DataFrame(found.to_dict()), label_weights(found.bins, *loans) / 2
    good, bad = sums[:, table["column"].map(X.columns.get_loc), table["code"]]
    assert np.abs(table["events"] - bad).max() <= found.error_bound * sums[1, 0].sum()
    assert (
        np.abs(table["count"] - table["events"] - good).max()
        <= found.error_bound * sums[0, 0].sum()
    )
    assert "From a sketch" in repr(found)
    assert repr(ogive.weight_of_evidence(groups, bins=found.bins)) == repr(found)
    if max_categories > 20:
        assert 0 < found.error_bound <= 0.002
        exact = ogive.weight_of_evidence(*loans).information_value
        assert found.information_value == pytest.approx(exact, abs=0.004)


def test_a_histogram_and_an_exact_sketch_give_the_rows_table():
    X, y, weights = make_loans(250)
    fine = ogive.Sketch().update(X).bins()
    histogram = ogive.Histogram(fine).update(fine.transform(X), weights * y, weights)
    expected = ogive.weight_of_evidence(X, y, weights, max_bins=4)
    assert histogram.best_bins(4, objective="information_value") == expected.bins
    for source in (histogram, ogive.GroupedSketch().update(y, X, weights)):
        assert repr(ogive.weight_of_evidence(source, max_bins=4)) == repr(expected)
    with pytest.raises(ValueError, match="its own bins only"):
        ogive.weight_of_evidence(histogram, bins=expected.bins)


def test_bins_that_lack_a_label_have_finite_evidence_of_the_right_sign():
    found = ogive.weight_of_evidence([0, 0, 0, 5, None], [0, 0, 1, 0, 1], bins=ogive.Bins([1, 2]))
    assert np.sign(found.woe[0]).tolist() == [1, 0, 1, -1]
    assert found.woe[0, 3] == pytest.approx(np.log((1 / 6) / (1 / 2 + 1 / 6)))
    assert found.to_dict()["bin"] == ["<= 1", "(1, 2]", "> 2", "(missing)"]


@pytest.mark.parametrize("n_events", [40, 400])
@pytest.mark.parametrize("monotone", [None, "auto"])
def test_a_leaked_label_stands_out(n_events, monotone):
    y = np.arange(2000) < n_events
    blurred = y + np.random.default_rng(0).normal(0, 0.05, 2000)
    X = pd.DataFrame({"flag": y, "text": np.where(y, "bad", "ok"), "blurred": blurred})
    expected = np.log(1 + 2 * n_events) + np.log(1 + 2 * (2000 - n_events))
    for source in (X, y), (ogive.GroupedSketch(0).update(y, X),):
        found = ogive.weight_of_evidence(*source, monotone=monotone)
        assert found.information_value[:2] == pytest.approx(expected)
        assert found.information_value[2] > expected / 2
        assert ((found.transform(X)[:, :2] < 0) == y[:, None]).all()


def test_a_share_that_was_given_is_kept_and_a_hidden_leak_is_named():
    y = np.arange(2000) < 40
    X = pd.DataFrame({"flag": y, "middle": np.where(y, 1, np.arange(2000) % 2 * 2)})
    with pytest.warns(UserWarning, match="information in column 'flag': a smaller"):
        found = ogive.weight_of_evidence(X[["flag"]], y, min_share=0.05)
    assert found.to_dict()["share"] == [1]
    assert ogive.weight_of_evidence(X, y).bins.edges[1].tolist() == [0.5, 1.5]
    # Here it is not the share that hides it.
    assert not ogive.weight_of_evidence(y * 1, y, monotone=-1, min_share=0.05).woe.any()


def test_one_heavy_row_is_no_leak():
    random = np.random.default_rng(0)
    y, weights = np.arange(5000) < 500, np.append(80, np.ones(4999))
    found = ogive.weight_of_evidence(random.normal(size=(5000, 3)), y, weights)
    assert min(found.to_dict()["share"]) >= 0.05


def test_an_edge_beside_a_heavy_zero_reads_as_zero():
    x = np.append(np.zeros(20_000), np.random.default_rng(0).exponential(size=20_000))
    groups = ogive.GroupedSketch(0.01).update(x > 0, x)
    bins = ogive.Sketch(0.01).update(x).bins(2)
    assert ogive.weight_of_evidence(groups, bins=bins).to_dict()["bin"] == ["<= 0", "> 0"]


def test_users_text_stays_text(tmp_path):
    X = pd.DataFrame({"$\\no{$\x1b": ["<b>$\\no{$\x1b", "b"] * 4, "empty": None})
    found = ogive.weight_of_evidence(X, [0, 0, 0, 1, 0, 1, 1, 1])
    assert "\x1b" not in repr(found)
    assert "<b>" not in found._repr_html_()
    found.plot().savefig(tmp_path / "plot.svg")
    (axes,) = found.plot(0).axes
    assert axes.lines[-1].get_ydata().tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (("loans.parquet", [0, 1]), TypeError, "by=that column"),
        (([1, 2],), TypeError, "each row's label"),
        (([1, 2], ["bad", "good"]), TypeError, "which label is the event"),
        (([1, 2], [1, 2]), ValueError, "row 1 has 2"),
        (([1, 2], [0, np.nan]), ValueError, "row 1 has nan"),
        (([1, 2], [0]), ValueError, "each of 2 rows"),
        (([1, 2], [0, 1], [1, 0]), ValueError, "both events and non-events"),
        (([], []), ValueError, "both events and non-events"),
        (([1, 2], [0, 1], [1, -1]), ValueError, "weights"),
        ((ogive.GroupedSketch().update(["a", "b"], [1, 2]),), ValueError, "not 'a', 'b'"),
        ((ogive.GroupedSketch(), [0, 1]), TypeError, "pass it alone"),
    ],
)
def test_refusals(arguments, error, cause):
    with pytest.raises(error, match=cause):
        ogive.weight_of_evidence(*arguments)
