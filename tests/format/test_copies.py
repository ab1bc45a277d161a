"""Pickles, copies and sums keep what a user chose, and a setting is never silently ignored."""

import copy
import gc
import inspect
import pickle
import threading

import cloudpickle
import numpy as np
import pytest

import ogive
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
    Booster: lambda booster: booster.partial_fit(X, y, n_trees=1),
}


class Tagged:
    def __init__(self, tag, arguments):
        super().__init__(*arguments)
        self.tag, self._notes = tag, [tag]

    def merge(self, other):
        self._notes += other._notes
        return super().merge(other)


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
    assert (twin.unit, twin.count, (twin + twin).unit) == ("kg", 2, "kg")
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
def test_a_plain_object_pickles_as_its_bytes(base):
    thing = base(*ARGUMENTS[base])
    thing.metadata = {"months": ["May"]}
    assert thing.__reduce__() == (ogive.from_bytes, (thing.to_bytes(),))
    assert b"ogive._" not in pickle.dumps(thing)


@pytest.mark.parametrize("base", ARGUMENTS)
def test_what_cannot_be_carried_is_left_out(base):
    thing = base(*ARGUMENTS[base])
    FILL[base](thing)
    thing.hook, thing.owner = lambda: 7, "sales"
    with pytest.warns(UserWarning, match="without 'hook'"):
        twin = pickled(thing)
    assert (twin.to_bytes(), twin.owner, hasattr(twin, "hook")) == (
        thing.to_bytes(),
        "sales",
        False,
    )
    assert copy.deepcopy(thing).hook() == pickled(thing, cloudpickle).hook() == 7


class Careful(Sketch):
    def __init__(self):
        super().__init__()
        self.guard = threading.Lock()

    def update(self, X):
        with self.guard:
            return super().update(X)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled, lambda s: pickled(s, cloudpickle)])
def test_a_subclass_that_loses_an_attribute_becomes_its_base(duplicate):
    sketch = Careful().update([1, 2])
    with pytest.warns(UserWarning, match="becomes a Sketch without 'guard'"):
        twin = duplicate(sketch)
    assert (type(twin), twin.update([3]).count) == (Sketch, 3)
    assert copy.copy(sketch).guard is sketch.guard


def test_a_local_class_is_pickled_as_its_nearest_ancestor():
    class Local(Locked):
        pass

    sketch = Local().update([1, 2])
    with pytest.warns(UserWarning, match="becomes a Locked"):
        twin = pickled(sketch)
    assert (type(twin), twin.unit, twin.count) == (Locked, "cm", 2)
    assert type(copy.deepcopy(sketch)) is type(pickled(sketch, cloudpickle)) is Local


@pytest.mark.parametrize("base", [Sketch, Histogram])
def test_a_subclass_adds_a_plain_operand(base):
    a, b = FILL[base](SUBCLASSES[base]("a", ARGUMENTS[base])), FILL[base](base(*ARGUMENTS[base]))
    assert (type(a + b), (a + b)._notes, type(b + a)) == (type(a), ["a"], base)
    np.testing.assert_array_equal((a + b).count, 2 * a.count)


@pytest.mark.parametrize("base", [Sketch, Histogram, Booster])
@pytest.mark.parametrize("own", [0, "auto", 3])
@pytest.mark.parametrize("is_early", [False, True])
def test_a_subclass_may_have_its_own_n_threads(base, own, is_early):
    class Own(base):
        def __init__(self, **options):
            if is_early:
                self.n_threads = own
            super().__init__(*ARGUMENTS[base], **options)
            if not is_early:
                self.n_threads = own

    in_effect = own if own == 3 else None
    for thing in (Own(), copy.deepcopy(Own())):
        assert FILL[base](thing).to_bytes() == FILL[base](base(*ARGUMENTS[base])).to_bytes()
        assert (thing.n_threads, thing._n_threads) == (own, in_effect)
    with pytest.raises(ValueError, match="n_threads"):
        Own(n_threads=0)


@pytest.mark.parametrize("base", [Sketch, Histogram])
def test_a_sum_is_of_the_subclass(base):
    a, b = (FILL[base](SUBCLASSES[base](tag, ARGUMENTS[base])) for tag in "ab")
    a.n_threads = 1
    total = a + b
    assert (type(total), total.tag, total._notes, total.n_threads) == (type(a), "a", ["a", "b"], 1)
    assert a._notes == ["a"]
    np.testing.assert_array_equal(total.count, 2 * a.count)
    assert base is Sketch or type(total - b) is type(a)


@pytest.mark.parametrize("base", [Bins, Histogram, QuantileAccumulator])
def test_a_fixed_setting_cannot_be_assigned(base):
    thing = base(*ARGUMENTS[base])
    for name in inspect.signature(base).parameters.keys() - {"n_threads"}:
        with pytest.raises(AttributeError, match=name):
            setattr(thing, name, 7)


def test_a_subclass_may_keep_an_accumulators_arguments(duplicate):
    accumulator = QuantileAccumulator(0, 0.01, 4, max_elements=100)
    accumulator.epsilon, accumulator.max_elements = 0.01, 100
    assert (duplicate(accumulator).epsilon, duplicate(accumulator).max_elements) == (0.01, 100)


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


def test_partial_fit_says_that_it_keeps_its_epsilon():
    binner = QuantileBinner().partial_fit(X).set_params(epsilon=1e-4)
    with pytest.warns(UserWarning, match="keeps epsilon=0.001: call fit"):
        binner.partial_fit(X)
    assert binner.fit(X).partial_fit(X).sketch_.epsilon == 1e-4
