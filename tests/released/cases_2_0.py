"""The inputs of what release 2.0 froze, and the questions whose answers are recorded beside it.

The frozen files hold fingerprints of these inputs, and name the subclasses here: change none.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from released.cases import CLASSES, NAMES, SMALL, WEIGHTS, X, Y, scatter

import ogive

FROZEN = Path(__file__).parents[1] / "data" / "release-2.0"
STAMP = "<stamp>"  # stands for the size, times and inode of an input, which no copy keeps
TRAIN = "--target size --weight w --objective softmax --n-trees 8 --max-depth 3 --max-bins 16"
SKETCH = "--weight w --epsilon 0.02 --columns x,z"
BUCKETIZE = "bucketize a.csv b.csv c.csv --bins bins.json"
SHARES = np.linspace(0, 1, 9)

TAGS = np.array([*"aaabbcdé"])[(scatter(240, 13) * 8).astype(int)]
KEYS = np.arange(240) % 3
TIMES = pd.to_datetime(np.arange(240) % 50 * 3600 + 1_700_000_000, unit="s", utc=True)
MIXED = pd.DataFrame({"a": X[:, 0], "zone": X[:, 1].astype(np.int64), "tag": TAGS, "at": TIMES})
THIN = np.where(scatter(2880, 17).reshape(240, 12) < 0.15, X[:, [0] * 12] - 0.3, 0)
SPARSE = scipy.sparse.csr_array(THIN)
CLOSE = 1 + np.arange(240.0)[:, None] % 4 * [1e-12, 1, 1]  # float32 cannot tell the first apart
LONG = np.column_stack([scatter(30_000, step) + np.arange(30_000) / 7e4 for step in (3, 5, 11)])
LONG_WEIGHTS = np.arange(30_000) % 5 / 4
# All differ and need every byte of a float64, so a search of a file shows which rows it holds.
AMOUNTS = Y + (TAGS == "b") + np.arange(1, 241) / 7001

# The rows that an object was given, by the first word of its name.
ROWS = {"dense": X, "mixed": MIXED, "sparse": SPARSE, "close": CLOSE, "long": X}


class NamedSketch(ogive.Sketch):
    def __init__(self, owner):
        super().__init__(0.01)
        self.owner = owner


class NamedBooster(ogive.Booster):
    def __init__(self, owner):
        super().__init__(**SMALL)
        self.owner = owner


def rows_of(name):
    return ROWS.get(name.split("-")[0], X)


def labels_of(model):
    if isinstance(model, ogive.Booster) and model.n_classes:
        return CLASSES % model.n_classes
    return NAMES if hasattr(model, "predict_proba") else AMOUNTS


def _run(rows, labels, weights=None, *, options=None, **settings):
    parts = [each for each in (rows, labels, weights) if each is not None]

    def batches():
        return ([each[i : i + 80] for each in parts] for i in (0, 80, 160))

    return ogive.Booster(**SMALL | settings), batches, options or {}


def _warm_start():
    _, batches, _ = _run(X, -AMOUNTS)
    return ogive.load(FROZEN / "objects" / "dense-fitted.ogive"), batches, {"warm_start": True}


# Each gives a booster, its batches, and the other arguments of fit_stream.
RUNS = {
    "dense-plain": lambda: _run(X, AMOUNTS),
    "dense-softmax": lambda: _run(X, CLASSES, objective="softmax"),
    "dense-sampled": lambda: _run(X, AMOUNTS, subsample=0.8, max_leaves=5, seed=3),
    "dense-validated": lambda: _run(
        X,
        CLASSES % 2,
        WEIGHTS,
        objective="logistic",
        options={"validation": (X[:60], CLASSES[:60] % 2, WEIGHTS[:60]), "patience": 2},
    ),
    "dense-warm-start": _warm_start,
    "dense-replay": lambda: _run(X, AMOUNTS, replay=50),
    "dense-given-bins": lambda: _run(
        X, AMOUNTS, bins=ogive.Bins([[0.2, 0.5, 0.7], [1, 3], [-0.1, 0.1]])
    ),
    "mixed-categories": lambda: _run(MIXED, AMOUNTS, categorical=["zone"]),
    "sparse-plain": lambda: _run(SPARSE, AMOUNTS),
}

_SKETCH_FACTS = "epsilon tails columns kinds count missing total_weight min max mean std"
_BOOSTER_FACTS = (
    "objective n_classes n_rounds columns n_trees learning_rate max_depth max_bins l1 l2 "
    "min_child_weight min_child_rows max_leaves subsample column_sample half_life seed"
)


def _facts(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def _ask_sketch(sketch, name):
    found = _facts(sketch, _SKETCH_FACTS)
    if not name.startswith("long"):  # a backlog folded into a pruned summary has only its bound
        found["quantiles"] = sketch.quantile(SHARES)
    if isinstance(sketch, ogive.GroupedSketch):
        found["keys"] = list(sketch.keys)
    elif name.startswith("mixed"):
        found["categories"] = sketch["tag"].categories()
    return found


def _ask_booster(booster, name):
    found = _facts(booster, _BOOSTER_FACTS)
    if booster.n_rounds:
        data, history = booster.to_bytes(), booster.history
        found["history"] = {key: history.get(key) for key in ("train", "validation", "batch")}
        found["scores"] = booster.predict(rows_of(name)[:24], raw=True)
        found["importances"] = list(booster.importances.values())
        found["edges"] = booster.bins.edges
        found["held rows"] = sum(label.tobytes() in data for label in AMOUNTS)
    return found


def _ask_estimator(estimator, name):
    found, rows = {"settings": estimator.get_params()}, rows_of(name)[:24]
    if hasattr(estimator, "n_features_in_"):
        for method in ("transform", "predict", "predict_proba"):
            if hasattr(estimator, method):
                found[method] = getattr(estimator, method)(rows)
    return found


def _ask(thing, name):
    match thing:
        case ogive.Window():
            return {"panes": thing.panes, "merged": _ask_sketch(thing.merged(), name)}
        case ogive.Sketch() | ogive.GroupedSketch():
            return _ask_sketch(thing, name)
        case ogive.Booster():
            return _ask_booster(thing, name)
        case ogive.Bins():
            codes = thing.transform(rows_of(name)[:24])
            return _facts(thing, "edges max_bins columns kinds categories") | {"codes": codes}
        case ogive.Histogram():
            return _facts(thing, "gradient hessian count")
        case ogive.QuantileAccumulator():
            return _facts(thing, "name stamp_token") | {"buckets": thing.get_buckets(1)}
        case Exception():
            return {"args": thing.args}
        case tuple():
            return thing._asdict()
    if hasattr(thing, "get_params"):
        return _ask_estimator(thing, name)
    if hasattr(thing, "to_dict"):
        return {"table": thing.to_dict()}
    return _facts(thing, "container shared_name")


def _plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return re.sub(r"\bnumpy\.", "np.", str(value))


def answers(thing, name):
    """What the object says through its public interface, as JSON values."""
    found = {"class": type(thing).__name__, **_ask(thing, name)}
    if hasattr(thing, "to_bytes"):
        found |= {key: getattr(thing, key, None) for key in ("n_threads", "owner")}
        found["metadata"] = repr(thing.metadata)
    return json.loads(json.dumps(found, default=_plain))


def recorded(folder):
    return json.loads((FROZEN / folder / "answers.json").read_text())


def assert_as_recorded(found, expected, where="answers"):
    """A later release may answer more, such as a new setting, but nothing else."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_as_recorded(found[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_as_recorded(*pair, f"{where}[{index}]")
    elif isinstance(expected, float):  # the last digits differ between builds of NumPy
        np.testing.assert_allclose(found, expected, rtol=1e-13, err_msg=where)
    else:
        assert found == expected, where
