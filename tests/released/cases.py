"""The objects and runs whose saved forms are frozen, made through public names alone.

The frozen files hold fingerprints of these inputs: add cases, but change none.
"""

import contextlib
import io
import runpy
import sys
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import ogive
import ogive.dask
import ogive.sklearn
from ogive import ops
from ogive.sklearn import BoostedClassifier, BoostedRegressor, QuantileBinner

FROZEN = Path(__file__).parents[1] / "data" / "release-1.0"
PLACEHOLDER = "/frozen"  # stands for the folder of the files that a sketch has counted
MODIFIED_NS = 1_700_000_000 * 10**9
SMALL = {"n_trees": 8, "max_depth": 3, "max_bins": 16}
SAVED_ROUNDS = 3
TRAIN = "train sales.csv --target size --weight w --objective softmax --n-trees 8 --max-bins 16"
SKETCH_OPTIONS = "--weight w --epsilon 0.02 --na unknown"


def scatter(n_rows, step):
    """Numbers in [0, 1) from integer arithmetic, which every version of NumPy does alike."""
    return (np.arange(1, n_rows + 1, dtype=np.int64) ** 2 * step % 1009) / 1024


X = np.column_stack([scatter(240, 7), np.floor(scatter(240, 31) * 6), scatter(240, 101) - 0.5])
Y = 4 * X[:, 0] - X[:, 1] * X[:, 2] + scatter(240, 57)
X[::11, 2] = np.nan
FRAME = pd.DataFrame(X, columns=["a", "b", "prix €"]).astype({"a": "float32", "b": "int64"})
WEIGHTS = np.arange(240) % 4 / 2
CLASSES = (Y > 2).astype(int) + (Y > 3)
NAMES = np.array(["low", "middle", "high"])[CLASSES]


def command(line):
    """Run the `ogive` command in this process. Return its exit code and what it printed."""
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with (
        mock.patch.object(sys, "argv", ["ogive", *line.split()]),
        contextlib.redirect_stdout(stream),
    ):
        try:
            runpy.run_module("ogive", run_name="__main__")
        except SystemExit as stop:
            return stop.code, stream.buffer.getvalue().decode()


def _batches(rows, *others):
    return lambda: ([each[i : i + 80] for each in (rows, *others)] for i in (0, 80, 160))


def _run(rows, *others, objective="squared_error", bins=None, **options):
    booster = ogive.Booster(objective, bins=bins, **SMALL)
    return booster, _batches(rows, *others), options, rows


def _warm_start():
    # Loaded, because the run's fingerprint covers the model that it adds to.
    booster = ogive.load(FROZEN / "runs" / "base.ogive")
    return booster, _batches(X, -Y), {"warm_start": True}, X


def _prices():
    return FRAME.assign(a=[Decimal(int(each * 10)) / 10 for each in X[:, 0]])


def _large_integers():
    return FRAME.assign(a=2**60 + (X[:, 0] * 10).astype(np.int64) * 100_001)


def _inexact_with_bins():
    """No cell is near an edge, so no way of rounding it changes its code."""
    rows = _prices().assign(b=_large_integers()["a"])
    edges = [[0.25, 0.55, 0.75], [2.0**60 + 150_000, 2.0**60 + 650_000], [0]]
    return _run(rows, Y, bins=ogive.Bins(edges, columns=list(rows)))


# Each gives a booster, its batches, the other arguments of fit_stream, and rows to predict.
RUNS = {
    "plain": lambda: _run(X, Y),
    "softmax": lambda: _run(X.astype(np.float32), CLASSES, objective="softmax"),
    "validated-frames": lambda: _run(
        FRAME,
        Y > 2,
        WEIGHTS,
        objective="logistic",
        validation=(FRAME[:60], (Y > 2)[:60], WEIGHTS[:60]),
        patience=2,
    ),
    "given-bins": lambda: _run(X, Y, bins=ogive.Bins([[0.2, 0.5, 0.7], [1, 3], [-0.1, 0.1]])),
    "warm-start": _warm_start,
    "inexact-with-bins": _inexact_with_bins,
    "decimals": lambda: _run(_prices(), Y),
    "large-integers": lambda: _run(_large_integers(), Y),
}


def make_accumulator():
    accumulator = ogive.QuantileAccumulator(0, 0.001, 4, name="price")
    accumulator.add_summary(0, X[:, 1])
    accumulator.flush(0, 1)
    accumulator.add_summary(1, X[:, 0], WEIGHTS)
    return accumulator


def make_bins():
    return ogive.Bins([[0.1, 0.5], [], [-np.inf, 1e-310, np.inf]], max_bins=5, columns=list(FRAME))


def make_objects():
    """One object of every public class, by name."""
    bins, accumulator, reports = make_bins(), make_accumulator(), []
    sketch = ogive.Sketch(0.01).update(FRAME, WEIGHTS)
    sketch.metadata = {"days": [1, 2]}
    booster = ogive.Booster(**SMALL).fit(FRAME, Y, callback=reports.append)
    column, handle = [X[:, 0]], accumulator.resource_handle
    estimators = {
        "binner": lambda: QuantileBinner(8, epsilon=0.01, missing="code"),
        "regressor": lambda: BoostedRegressor(**SMALL),
        "classifier": lambda: BoostedClassifier(**SMALL, l2=2.0),
    }
    errors = ["CheckpointError", "InvalidArgumentError", "NotFoundError", "StaleStampError"]
    return {
        "sketch": sketch,
        "bins": bins,
        "histogram": ogive.Histogram(bins, 3).update(bins.transform(FRAME), Y, WEIGHTS, CLASSES),
        "accumulator": accumulator,
        "booster": booster,
        "handle": ops.quantile_stream_resource_handle_op("frozen", "price"),
        "progress": reports[0]._replace(train_loss=0.5),
        "serialize": accumulator.serialize(),
        "get-buckets": ops.quantile_accumulator_get_buckets([handle], 1),
        "make-summaries": ops.make_quantile_summaries(column, [], [], [], WEIGHTS, 0.1),
        "quantile-buckets": ops.quantile_buckets(column, [], [], [], WEIGHTS, [(0.001, 4)], []),
        "quantiles": ops.quantiles([X[:9, 0]], [], [[0.1, 0.3, 1]], [], []),
        "ragged-counts": ops.ragged_count_sparse_output([0, 2, 5], [1, 1, 0, 3, 3], None, False),
        **{name: getattr(ogive, name)("the cause") for name in errors},
        **{f"unfitted-{name}": make() for name, make in estimators.items()},
        **{name: fit(make()) for name, make in estimators.items()},
    }


def fit(estimator):
    return estimator.fit(FRAME, NAMES if isinstance(estimator, BoostedClassifier) else Y, WEIGHTS)


def make_messages():
    return {
        "summary": make_accumulator().flush_summary(1, 2),
        "stream": make_accumulator().serialize().stream_state,
    }


def public_things():
    """What the modules export, and the classes that users only meet in results."""
    modules = ogive, ogive.ops, ogive.sklearn, ogive.dask
    things = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    kinds = [type(each) for each in make_objects().values()]
    return things | {kind.__name__: kind for kind in kinds if kind not in things.values()}
