"""Pickles, messages and JSON that a release wrote."""

import json
import pickle

import numpy as np
import pytest
from quantile_wire import assert_within, entries_of
from released import cases
from released.cases import FRAME, FROZEN, WEIGHTS, X, Y
from sklearn.base import clone

import ogive
from ogive import ops

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
PICKLES = sorted(path.stem for path in FROZEN.glob("pickles/*"))


def unpickle(name):
    return pickle.loads((FROZEN / "pickles" / f"{name}.pickle").read_bytes())


def use(thing):
    """What the object answers, and where it can take more rows, what it answers after them."""
    match thing:
        case ogive.Sketch():
            before = thing.metadata, thing.columns, thing.epsilon, thing.quantile([0, 0.3, 1])
            return before, thing.update(FRAME[:50]).total_weight, thing.rank(X[:5])
        case ogive.Bins():
            return thing.edges, thing.columns, thing.transform(FRAME)
        case ogive.Histogram():
            thing.update(thing.bins.transform(FRAME), Y, Y)
            return thing.gradient, thing.hessian, thing.count
        case ogive.QuantileAccumulator():
            before = thing.name, thing.get_buckets(1), thing.add_summary(1, X[:, 2])
            thing.flush(1, 2)
            return before, thing.get_buckets(2)
        case ogive.Booster():
            return thing.predict(FRAME), thing.fit(FRAME, -Y, warm_start=True).predict(FRAME)
        case Exception():
            return thing.args
        case tuple():
            return thing._asdict()
    if not hasattr(thing, "get_params"):
        return thing.container, thing.shared_name
    if not hasattr(thing, "n_features_in_"):
        cases.fit(thing)
    seen = FRAME[WEIGHTS > 0]  # other rows can lie between an old edge and today's
    if hasattr(thing, "transform"):
        codes = thing.transform(seen)
        answers = codes, thing.inverse_transform(codes), thing.partial_fit(FRAME[:50]).bins_.edges
    else:
        answers = thing.predict(seen), thing.feature_importances_, cases.fit(thing).predict(FRAME)
    return repr(thing), clone(thing).get_params(), list(thing.feature_names_in_), answers


@pytest.mark.parametrize("name", sorted({*PICKLES} - {"make-summaries", "serialize"}))
def test_a_pickle_acts_like_a_new_object(name):
    old, new = unpickle(name), cases.make_objects()[name]
    assert type(old) is type(new)
    np.testing.assert_equal(use(old), use(new))


def test_pickled_messages_are_read():
    state, restored = unpickle("serialize"), ogive.QuantileAccumulator(0, 0.001, 4)
    restored.deserialize(*state)
    unbroken = cases.make_accumulator()
    np.testing.assert_equal(restored.get_buckets(1), unbroken.get_buckets(1))
    np.testing.assert_equal(
        *(entries_of(each.flush_summary(1, 2)) for each in (restored, unbroken))
    )
    [summary], _ = unpickle("make-summaries")
    chief = ogive.QuantileAccumulator(0, 0.001, 4)
    chief.add_prebuilt_summary(0, summary)
    assert_within(chief.flush_summary(0, 1), X[WEIGHTS > 0, 0], WEIGHTS[WEIGHTS > 0], 0)


def test_a_pickled_handle_reaches_its_accumulator():
    old = unpickle("handle")
    accumulator = ogive.QuantileAccumulator(7, 0.1, 4, container="frozen", shared_name="price")
    assert ops.quantile_accumulator_serialize(old).stamp_token == 7
    old.destroy()
    assert not accumulator.is_initialized()


def test_pickled_classes_and_functions_are_found():
    things, references = cases.public_things(), (FROZEN / "references.json").read_text()
    for name, text in json.loads(references).items():
        assert pickle.loads(text.encode()) is things[name], name


@pytest.mark.parametrize("kind", ["summary", "stream"])
def test_a_message_goes_on(kind):
    message = (FROZEN / f"{kind}.pb").read_bytes()
    resumed, unbroken = ogive.QuantileAccumulator(1, 0.001, 4), cases.make_accumulator()
    if kind == "summary":
        assert resumed.add_prebuilt_summary(1, message)
    else:
        resumed.deserialize(1, message, False, [])
    for accumulator in (resumed, unbroken):
        accumulator.add_summary(1, [-1.0], [WEIGHTS.sum() / 2])
        accumulator.flush(1, 2)
    ready, buckets = resumed.get_buckets(2)
    assert ready and (buckets[0], buckets[-1]) == (-1, X[WEIGHTS > 0, 0].max())
    np.testing.assert_array_equal(buckets, unbroken.get_buckets(2)[1])


def test_bins_as_json_are_read_and_written_as_they_were():
    text = (FROZEN / "bins.json").read_text()
    assert ogive.Bins.from_json(text) == cases.make_bins()
    assert json.loads(cases.make_bins().to_json()) == json.loads(text)
