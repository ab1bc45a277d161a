"""Pickles and copies keep what a user chose, and a setting is never silently ignored."""

import copy
import gc
import inspect
import pickle
import threading

import cloudpickle
import numpy as np
import pytest

from ogive import Bins, Booster, Histogram, QuantileAccumulator, Sketch
from ogive.sklearn import BoostedClassifier, BoostedRegressor, QuantileBinner

X, y = np.arange(20.0).reshape(10, 2), np.arange(10) % 2
ARGUMENTS = {
    Sketch: (0.01,),
    Bins: ([[1, 2]],),
    Histogram: (Bins([[1]]),),
    QuantileAccumulator: (0, 0.01, 4),
    Booster: (),
}
FILL = {
    Sketch: lambda sketch: sketch.update(X),
    Bins: lambda bins: bins.transform([1]),
    Histogram: lambda histogram: histogram.update([0, 1], [1, 2], [3, 4]),
    QuantileAccumulator: lambda accumulator: accumulator.add_summary(0, [1, 2]),
    Booster: lambda booster: booster.fit(X, y),
}


class Tagged:
    def __init__(self, tag, arguments):
        super().__init__(*arguments)
        self.tag, self._notes = tag, [tag]


SUBCLASSES = {base: type(f"Tagged{base.__name__}", (Tagged, base), {}) for base in ARGUMENTS}
globals().update({subclass.__name__: subclass for subclass in SUBCLASSES.values()})


@pytest.fixture(params=[copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def duplicate(request):
    return request.param


@pytest.mark.parametrize("base", ARGUMENTS)
@pytest.mark.parametrize("is_subclass", [False, True])
def test_a_copy_is_whole_and_goes_on_alone(duplicate, base, is_subclass):
    thing = SUBCLASSES[base]("a", ARGUMENTS[base]) if is_subclass else base(*ARGUMENTS[base])
    FILL[base](thing)
    thing.metadata, thing.owner = {1: (2, [3])}, "sales"
    saved = thing.to_bytes()
    if is_threaded := base in (Sketch, Histogram, Booster):
        thing.n_threads = 1
    twin = duplicate(thing)
    gc.collect()
    assert (type(twin), twin.metadata, twin.owner) == (type(thing), {1: (2, [3])}, "sales")
    assert twin.to_bytes() == saved
    assert not is_threaded or twin.n_threads == 1
    assert not is_subclass or (twin.tag, twin._notes) == ("a", ["a"])
    FILL[base](twin)
    twin.metadata[1][1].append(4)
    assert thing.to_bytes() == saved
    FILL[base](thing)
    twin.metadata = thing.metadata
    assert twin.to_bytes() == thing.to_bytes()


class Slotted(Sketch):
    __slots__ = ("unit",)


class Locked(Sketch):
    def __init__(self):
        super().__init__()
        self.guard, self.unit = threading.Lock(), "cm"

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "guard"}

    def __setstate__(self, state):
        vars(self).update(state, guard=threading.Lock())


@pytest.mark.parametrize("subclass", [Slotted, Locked])
def test_slots_and_a_state_of_its_own(duplicate, subclass):
    sketch = subclass().update([1, 2])
    sketch.unit = "kg"
    twin = duplicate(sketch)
    assert (twin.unit, twin.count) == ("kg", 2)
    assert vars(twin).keys() == vars(sketch).keys()


def test_an_attribute_may_lead_back_to_its_object():
    sketch = Sketch()
    sketch.family = [sketch]
    for twin in (copy.deepcopy(sketch), pickle.loads(pickle.dumps(sketch))):
        assert twin.family[0] is twin
    sketch.family = Sketch()
    sketch.family.family = sketch
    for twin in (copy.deepcopy(sketch), pickled(sketch)):
        assert twin.family.family is twin


def pickled(thing, module=pickle):
    return pickle.loads(module.dumps(thing))


@pytest.mark.parametrize("base", ARGUMENTS)
def test_a_plain_objects_pickle_names_only_what_is_public(base):
    thing = base(*ARGUMENTS[base])
    thing.metadata = {"months": ["May"]}
    assert b"ogive._" not in pickle.dumps(thing)
    assert pickled(thing).to_bytes() == thing.to_bytes()


@pytest.mark.parametrize("base", ARGUMENTS)
def test_what_cannot_be_pickled_is_an_error(base):
    thing = base(*ARGUMENTS[base])
    thing.hook = lambda: 7
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(thing)
    assert copy.deepcopy(thing).hook() == pickled(thing, cloudpickle).hook() == 7
    thing.guard = threading.Lock()
    with pytest.raises(TypeError, match="lock"):
        copy.deepcopy(thing)
    assert copy.copy(thing).guard is thing.guard


def test_a_local_class_is_never_pickled_as_another():
    class Local(Locked):
        pass

    sketch = Local().update([1, 2])
    with pytest.raises((pickle.PicklingError, AttributeError), match="Local"):
        pickle.dumps(sketch)
    assert type(copy.deepcopy(sketch)) is type(pickled(sketch, cloudpickle)) is Local


@pytest.mark.parametrize("base", [Sketch, Histogram])
def test_a_sum_is_of_the_base_class_with_the_first_operands_threads(base):
    a, b = (FILL[base](SUBCLASSES[base](tag, ARGUMENTS[base])) for tag in "ab")
    a.n_threads = 1
    total = a + b
    assert (type(total), total.n_threads) == (base, 1)
    np.testing.assert_array_equal(total.count, 2 * a.count)


@pytest.mark.parametrize("base", [Bins, Histogram, QuantileAccumulator])
def test_a_fixed_setting_cannot_be_assigned(base):
    thing = base(*ARGUMENTS[base])
    for name in inspect.signature(base).parameters.keys() - {"n_threads"}:
        with pytest.raises(AttributeError, match=name):
            setattr(thing, name, 7)


class Stumps(BoostedRegressor):
    def __init__(self, note="", n_threads=None):
        super().__init__(n_trees=3, max_depth=1, n_threads=n_threads)
        self.note = note


@pytest.mark.parametrize("kind", [QuantileBinner, BoostedRegressor, BoostedClassifier, Stumps])
def test_an_estimators_threads_reach_what_it_fitted(duplicate, kind):
    def fitted(estimator):
        return estimator.sketch_ if kind is QuantileBinner else estimator.booster_

    twin = duplicate(kind(n_threads=1).fit(X, y))
    assert (type(twin), fitted(twin).n_threads) == (kind, 1)
    assert fitted(twin.set_params(n_threads=-2)).n_threads == -2
    with pytest.raises(ValueError, match="n_threads"):
        twin.set_params(n_threads=0)
    fitted(twin).n_threads = None  # as in a pickle of version 1.0
    assert fitted(duplicate(twin)).n_threads == -2
    assert kind is not Stumps or twin.booster_.n_rounds == 3


def test_partial_fit_refuses_a_lower_epsilon():
    binner = QuantileBinner().partial_fit(X).set_params(epsilon=1e-4)
    with pytest.raises(ValueError, match="cannot change epsilon: call fit"):
        binner.partial_fit(X)
    assert binner.fit(X).partial_fit(X).sketch_.epsilon == 1e-4
