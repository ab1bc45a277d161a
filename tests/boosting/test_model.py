"""Saved boosters, whole and damaged."""

import pickle

import numpy as np
import pytest
from crafting import sealed
from numpy.testing import assert_array_equal

import ogive
from ogive._boosting.model.forest import Forest, Tree


def test_a_loaded_booster_goes_on_alike(problem, objective, tmp_path):
    first, second = problem(objective, 5000), problem(objective, seed=1)
    model = pickle.loads(pickle.dumps(ogive.Booster(objective, n_trees=3, l1=0.5))).fit(*first)
    model.metadata["month"] = 1
    model.save(tmp_path / "model.ogive")
    loaded = ogive.load(tmp_path / "model.ogive")
    assert_array_equal(loaded.predict(second[0]), model.predict(second[0]))
    for each in (loaded, model):
        each.fit(*second, warm_start=True)
    assert loaded.to_bytes() == model.to_bytes()


def tree_of(left):
    return Tree.zeros(len(left))._replace(left=np.array(left, np.int32))


@pytest.mark.parametrize(
    "left", [[1], [1, 0], [-1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 3, 3, 0, 0], [2**31 - 1, 0, 0]]
)
def test_nodes_that_are_not_a_tree_are_refused(left):
    with pytest.raises(ValueError, match="do not form trees"):
        Forest([tree_of(left), tree_of([0])], 1)


def test_a_tree_past_the_depth_limit_is_refused():
    def chain(depth):
        return tree_of([i + 1 if i % 2 == 0 and i < 2 * depth else 0 for i in range(2 * depth + 1)])

    assert Forest([chain(32)], 1).depths == [32]
    with pytest.raises(ValueError, match="too deep"):
        Forest([chain(33)], 1)


def test_leaves_whose_sum_would_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        Forest([tree_of([0])._replace(value=np.array([1e308]))] * 2, 1)


@pytest.mark.filterwarnings("ignore")
def test_damage_under_a_valid_checksum_is_refused_or_harmless(problem, objective, tmp_path):
    X, y, _ = problem(objective, 40)
    data = ogive.Booster(objective, n_trees=2, max_depth=3).fit(X, y).to_bytes()
    random, refused = np.random.default_rng(0), 0
    numbers = [-1, 0, 1, 2, 7, 2**31 - 1, -(2**31), 2**62, np.nan, np.inf]
    for _ in range(250):
        record = ogive.from_bytes(data)._export()
        name = random.choice([name for name in record.arrays if not name.startswith("sketch.")])
        array = record.arrays[name] = record.arrays[name].copy()
        action = random.integers(8)
        if action == 0:
            record.arrays[name] = array[1:]
        elif action == 1:
            del record.arrays[name]
        elif action == 2:
            fields = [record.fields, record.fields["settings"]][random.integers(2)]
            fields[random.choice(list(fields))] = [None, [], "softmax", 2**62, 2][
                random.integers(5)
            ]
        else:
            array.flat[random.integers(array.size)] = random.choice(numbers, 1).astype(array.dtype)[
                0
            ]
        try:
            model = ogive.from_bytes(sealed("booster", record))
        except ogive.CheckpointError:
            refused += 1
            continue
        assert np.isfinite(model.predict(X)).all()
        assert len(model.importances) == 7
        model.n_trees = 1
        assert model.fit(X, y, warm_start=True).n_rounds == 3
    assert 80 < refused < 250


@pytest.mark.parametrize("loss", [np.inf, -np.inf, np.nan])
def test_a_loss_that_is_not_finite_is_refused_or_does_no_harm(problem, loss):
    X, y, _ = problem()
    record = ogive.Booster(n_trees=2).fit(X, y)._export()
    record.arrays["losses"][-1, 0] = loss
    model = ogive.from_bytes(sealed("booster", record)).update(X, y)
    record = ogive.from_bytes(model.to_bytes())._export()
    record.fields["memory"]["loss"] = loss
    with pytest.raises(ogive.CheckpointError, match="out of range"):
        ogive.from_bytes(sealed("booster", record))
