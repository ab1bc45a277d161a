"""Checkpoints, pickles, messages and JSON of release 2.0 answer as recorded, and take more rows."""

import json
import pickle
import pkgutil

import numpy as np
import pytest
from released.cases import WEIGHTS, X, make_accumulator
from released.cases_2_0 import (
    AMOUNTS,
    FROZEN,
    KEYS,
    LONG,
    LONG_WEIGHTS,
    THIN,
    answers,
    assert_as_recorded,
    labels_of,
    recorded,
    rows_of,
)
from sklearn.base import clone
from truth import assert_certified

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
RECORDED = recorded("objects")
FILES = sorted(path.name for path in FROZEN.glob("objects/*") if path.suffix != ".json")


def files_of(*classes):
    return [file for file in FILES if RECORDED[file.split(".")[0]]["class"].endswith(classes)]


def opened(file):
    path = FROZEN / "objects" / file
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else ogive.load(path)


@pytest.mark.parametrize("file", FILES)
def test_it_answers_as_recorded_and_again_once_saved_today(file):
    name, thing = file.split(".")[0], opened(file)
    again, expected = pickle.loads(pickle.dumps(thing)), RECORDED[name]
    if name in ("dense-partly-fitted-classifier", "dense-partly-fitted-regressor"):
        # They hold rows, and None then stood for this number.
        expected = expected | {"settings": expected["settings"] | {"replay": 16_384}}
    for each in (thing, again):
        assert_as_recorded(answers(each, name), expected)


@pytest.mark.parametrize("file", [f for f in files_of("Sketch", "Window") if "mixed" not in f])
def test_a_sketch_holds_its_rows_and_takes_more(file):
    thing, new_weights = opened(file), WEIGHTS[::-1]
    is_grouped, dense = "groups" in file, THIN if file.startswith("sparse") else X
    thing.update(*[KEYS] * is_grouped, rows_of(file), new_weights)
    rows, weights = np.vstack([dense, dense]), np.append(WEIGHTS, new_weights)
    if file.startswith("long"):
        rows, weights = np.vstack([LONG, rows]), np.append(LONG_WEIGHTS, weights)
    sketch = thing.merged() if isinstance(thing, ogive.Window) else thing
    if is_grouped:
        for key in range(3):
            assert_certified(sketch[key], rows[key::3], weights[key::3])
    else:
        assert_certified(sketch, rows, weights)


@pytest.mark.parametrize("file", ["mixed-sketch.ogive", "mixed-sketch.pickle"])
def test_a_sketch_of_categories_and_times_takes_more(file):
    sketch = opened(file).update(rows_of(file), WEIGHTS)
    assert sketch.total_weight.tolist() == [2 * WEIGHTS.sum()] * 4


@pytest.mark.parametrize("file", [f for f in files_of("Window") if f.startswith("dense")])
def test_a_window_drops_its_oldest_pane(file):
    count = opened(file).advance(2).merged().count
    assert np.atleast_2d(count)[:, 0].sum() == np.count_nonzero(WEIGHTS[80:])


@pytest.mark.parametrize("file", files_of("Booster"))
def test_a_booster_learns_from_more_rows(file):
    booster, rows = opened(file), rows_of(file)
    n_rounds = booster.n_rounds or booster.n_trees
    labels = np.zeros(240, int) if booster.n_classes else AMOUNTS + 10

    def error():
        found = booster.predict(rows)
        return 1 - found[:, 0].mean() if booster.n_classes else np.abs(found - labels).mean()

    before = error() if booster.n_rounds else 10
    for _ in range(3):
        booster.update(rows, labels)
    assert booster.n_rounds == n_rounds
    assert error() < 0.9 * before


@pytest.mark.parametrize("file", files_of("Binner", "Regressor", "Classifier"))
def test_an_estimator_goes_on_and_fits_afresh(file):
    estimator, rows = opened(file), rows_of(file)
    labels = labels_of(estimator)
    options = {"classes": np.unique(labels)} if hasattr(estimator, "predict_proba") else {}
    fresh = clone(estimator).fit(rows, labels)
    for each in (estimator.partial_fit(rows, labels, **options), fresh):
        if hasattr(each, "transform"):
            codes = np.asarray(each.transform(rows))[np.argsort(X[:, 0]), 0].astype(int)
            assert (np.diff(codes) >= 0).all() and len(set(codes)) == 8
        else:
            assert each.score(rows, labels) > 0.5


def n_held(thing, labels=AMOUNTS):
    data = pickle.dumps(thing)
    return sum(label.tobytes() in data for label in labels)


@pytest.mark.parametrize("suffix", ["ogive", "pickle"])
@pytest.mark.parametrize(
    ("name", "replay"),
    [
        ("mixed-updated", 16_384),
        ("sparse-updated", 16_384),
        ("dense-quantile", 16_384),
        ("dense-replay-100", 100),
        ("dense-fitted-with-replay", 50),
    ],
)
def test_a_booster_with_rows_goes_on_keeping_them_until_told(name, replay, suffix):
    booster, new = opened(f"{name}.{suffix}"), AMOUNTS + 1 / 3
    assert booster.replay == replay
    booster = ogive.from_bytes(booster.to_bytes()).update(rows_of(name), new)
    assert n_held(booster) + n_held(booster, new) == min(replay, 480)
    before, booster.replay = booster.predict(rows_of(name)), None
    np.testing.assert_array_equal(booster.predict(rows_of(name)), before)
    old = np.setdiff1d(AMOUNTS, booster._model.intercept)  # a quantile is one of the labels
    assert n_held(booster, old) == n_held(booster, new) == 0
    booster = ogive.from_bytes(booster.to_bytes()).update(rows_of(name), new)
    assert booster.replay is None and n_held(booster, new) == 0


def test_an_estimator_with_rows_goes_on_keeping_them_until_told():
    estimator, new = opened("dense-partly-fitted-regressor.pickle"), AMOUNTS + 1 / 3
    estimator = pickle.loads(pickle.dumps(estimator)).partial_fit(X, new)
    assert n_held(estimator) == n_held(estimator, new) == 240
    estimator.replay = None
    estimator = pickle.loads(pickle.dumps(estimator)).partial_fit(X, new)
    assert estimator.replay is None and n_held(estimator) == n_held(estimator, new) == 0


@pytest.mark.parametrize("file", ["dense-fitted.ogive", "dense-fitted.pickle"])
def test_a_fitted_booster_is_saved_without_the_rows_in_its_sketch(file):
    def holds_rows(data):
        """Whole, or as a stretch of a column in the order of its rows."""
        stretches = (*X, *X[:, 0].reshape(-1, 40))
        return any(each.astype(dtype).tobytes() in data for each in stretches for dtype in "fd")

    assert holds_rows((FROZEN / "objects" / file).read_bytes())
    booster = opened(file)
    assert booster.replay is None and not holds_rows(booster.to_bytes())
    assert not holds_rows(booster.update(X, AMOUNTS).to_bytes()) and not n_held(booster)


def test_a_histogram_takes_more_rows():
    histogram = opened("histogram.pickle")
    before = histogram.count.copy()
    histogram.update(histogram.bins.transform(X), AMOUNTS, WEIGHTS, KEYS)
    np.testing.assert_array_equal(histogram.count, 2 * before)


def test_pickled_classes_and_functions_are_found():
    for name, text in json.loads((FROZEN / "references.json").read_text()).items():
        found = pickle.loads(text.encode())
        assert found is pkgutil.resolve_name(name) if "." in name else found.__name__ == name


@pytest.mark.parametrize("kind", ["summary", "stream", "pickle"])
def test_an_accumulator_goes_on(kind):
    accumulator = ogive.QuantileAccumulator(1, 0.001, 4)
    if kind == "summary":
        assert accumulator.add_prebuilt_summary(1, (FROZEN / "summary.pb").read_bytes())
    elif kind == "stream":
        accumulator.deserialize(1, (FROZEN / "stream.pb").read_bytes(), False, [])
    else:
        accumulator = opened("accumulator.pickle")
    unbroken = make_accumulator()  # TensorFlow fixes its answers, so no release changes them
    for each in (accumulator, unbroken):
        each.add_summary(1, [-1.0], [WEIGHTS.sum() / 2])
        each.flush(1, 2)
    ready, buckets = accumulator.get_buckets(2)
    assert ready and (buckets[0], buckets[-1]) == (-1, X[WEIGHTS > 0, 0].max())
    np.testing.assert_array_equal(buckets, unbroken.get_buckets(2)[1])


def test_bins_as_json_keep_their_categories_and_times():
    bins = ogive.Bins.from_json((FROZEN / "bins.json").read_text())
    assert_as_recorded(answers(bins, "mixed-bins"), RECORDED["mixed-bins"])
