"""A sparse table gives the trees of the dense one, in the memory of its entries."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import xgboost
from crafting import sealed
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive._boosting.data.compressed import SparseRows
from ogive._boosting.growing import grower


def make_rows(n_rows=3000, n_columns=120, seed=0, dtype=np.float64, size=2):
    """With negative, missing, infinite and stored zero cells, and empty rows and columns."""
    random = np.random.default_rng(seed)
    values = random.normal(size=n_rows * size).round(1) * 10
    rows = random.integers(0, n_rows, len(values))
    columns = (random.random(len(values)) ** 3 * (n_columns - 2)).astype(int)
    X = scipy.sparse.csr_array((values, (rows, columns)), (n_rows, n_columns)).astype(dtype)
    y = X.sign() @ np.cos(np.arange(n_columns)) + random.normal(size=n_rows) / 4
    if X.dtype.kind == "f":
        X.data[::17], X.data[::101] = np.nan, -np.inf
    return X, y, random.exponential(size=n_rows) * (random.random(n_rows) < 0.9)


def trees_of(model):
    return [[field.tolist() for field in tree] for tree in model._model.trees]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_depth": 12, "l1": 0.3, "l2": 0, "min_child_weight": 0},
        {"objective": "softmax", "max_bins": 3},
        {"objective": "logistic", "min_child_rows": 8, "subsample": 0.7, "column_sample": 0.6},
        {"objective": "quantile", "quantile": 0.8, "max_leaves": 14, "max_depth": 20},
        {"monotone": {0: -1, 1: 1, 2: 1}, "max_bins": 1000},
    ],
)
@pytest.mark.parametrize(("n_rows", "dtype"), [(3000, "f8"), (70_000, "f4"), (900, "i2")])
def test_the_trees_are_the_dense_ones(settings, n_rows, dtype, monkeypatch):
    X, y, weights = make_rows(n_rows, dtype=dtype)
    y = {"softmax": np.digitize(y, [-0.5, 0.5]), "logistic": y > 0}.get(
        settings.get("objective"), y
    )
    with monkeypatch.context() as patch:
        patch.setattr(grower, "DenseBackend", None)  # neither training nor validation may use it
        model = ogive.Booster(n_trees=3, n_threads=3, **settings)
        model.fit(X, y, weights, validation=(X, y))
    dense = ogive.Booster(n_trees=3, bins=model.bins, **settings)
    dense.fit(X.toarray(), y, weights, validation=(X.toarray(), y))
    assert trees_of(model) == trees_of(dense)
    assert_array_equal(model.history["validation"], dense.history["validation"])
    assert_array_equal(model.predict(X.tocsc()), dense.predict(X.toarray()))


@pytest.mark.parametrize("first", ["sparse", "dense"])
def test_a_stream_may_mix_both_and_resume(first, tmp_path):
    X, y, _ = make_rows()
    parts = [(X[rows], y[rows]) for rows in (slice(0, 700), slice(700, 701), slice(701, 3000))]
    place = 0 if first == "dense" else 2
    parts[place] = parts[place][0].toarray(), parts[place][1]
    whole = ogive.Booster(n_trees=4).fit(X, y)

    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ogive.Booster(n_trees=4).fit_stream(parts.copy, checkpoint=tmp_path / "run", callback=stop)
    resumed = ogive.Booster(n_trees=4).fit_stream(parts.copy, checkpoint=tmp_path / "run")
    assert trees_of(resumed) == trees_of(whole)
    parts[2 - place][0].data[1] += 1
    with pytest.raises(ValueError, match="other data"):
        ogive.Booster(n_trees=4).fit_stream(parts.copy, checkpoint=tmp_path / "run")


def test_a_table_without_entries():
    X = scipy.sparse.csr_array((50, 9))
    for model in (
        ogive.Booster(n_trees=2).fit_stream([(X, np.arange(50))].copy),
        ogive.Booster(n_trees=2).update(X, np.arange(50)).update(X, np.arange(50)),
    ):
        assert_allclose(model.predict(X), 24.5, atol=1e-4)


def test_updates_keep_sparse_rows_and_equal_the_dense_ones():
    batches = [make_rows(n_rows, seed=seed) for seed, n_rows in enumerate([2000, 1500, 3, 1500])]
    bins = ogive.Sketch().update(batches[0][0]).bins()
    sparse, dense = (ogive.Booster(n_trees=8, replay=1000, bins=bins) for _ in range(2))
    for X, y, weights in batches:
        sparse = ogive.from_bytes(sparse.update(X, y, weights).to_bytes())
        assert trees_of(sparse) == trees_of(dense.update(X.toarray(), y, weights))
        assert isinstance(sparse._model.memory.kept.values, SparseRows)
    X, y = np.random.default_rng(0).normal(size=(900, 120)), np.arange(900)
    assert trees_of(sparse.update(X, y)) == trees_of(dense.update(X, y))
    assert isinstance(sparse._model.memory.kept.values, np.ndarray)


@pytest.mark.parametrize("method", ["fit", "fit_stream", "update"])
def test_memory_follows_the_entries(method):
    """As dense codes it would take 160 MB, and it is past the limit of a dense table's bins."""
    X, y, _ = make_rows(40_000, 4000)
    model = ogive.Booster(n_trees=3, max_bins=5000)
    tracemalloc.start()
    try:
        for _ in range(2):
            getattr(model, method)(*([[(X, y)].copy] if method == "fit_stream" else (X, y)))
        predicted = model.predict(X)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
    assert np.mean((predicted - y) ** 2) < 0.98 * y.var()


def test_given_bins_count_the_same_ties_for_the_export(tmp_path):
    X, y, _ = make_rows()
    X.data /= 100
    edges = [[-1e-60, *(np.arange(1, 9) / 50 - 1e-12)]] * 120
    model, dense = (ogive.Booster(n_trees=9, bins=ogive.Bins(edges)) for _ in range(2))
    X.data[~np.isfinite(X.data)] = 1
    assert model.fit(X, y).to_bytes() == dense.fit(X.toarray(), y).to_bytes()
    model.export_xgboost(tmp_path / "model.json")
    served = xgboost.Booster(model_file=tmp_path / "model.json").inplace_predict(X.toarray())
    assert_allclose(served, model.predict(X), atol=1e-5)


@pytest.mark.parametrize(("name", "value"), [("columns", 120), ("columns", 0), ("starts", 1)])
def test_damaged_kept_rows_are_refused(name, value):
    record = ogive.Booster(n_trees=1, replay=16_384).update(*make_rows())._export()
    record.arrays[key] = np.full_like(record.arrays[key := f"memory.kept_{name}"], value)
    with pytest.raises(ogive.CheckpointError, match=r"out of range|twice"):
        ogive.from_bytes(sealed("booster", record))
