"""Every entry point reads a cell, of any dtype and in any container, as Python's float() does."""

import math
import random
from decimal import Decimal
from fractions import Fraction
from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from compute.gpu.conftest import cupy  # noqa: F401
from numpy.testing import assert_array_equal
from scipy import sparse

import ogive
import ogive.dask
from ogive import Bins, Booster, Histogram, Sketch
from ogive._cli.commands import ogive as command
from ogive._input import small_frames
from ogive.sklearn import BoostedRegressor, QuantileBinner

pytestmark = pytest.mark.filterwarnings("ignore:float64 cannot hold")

N_ROWS = 24
TREES = {"n_trees": 1, "max_depth": N_ROWS, "learning_rate": 1, "l2": 0, "min_child_weight": 0}


def integers(dtype):
    return lambda draw: draw.randint(np.iinfo(dtype).min, np.iinfo(dtype).max)


def decimals(digits, scale):
    return lambda draw: Decimal(f"{draw.randrange(1 - 10**digits, 10**digits)}e{-scale}")


def floats(dtype):
    return lambda draw: float(dtype(draw.gauss(0, 9)))


# How to draw a cell, and its type in NumPy and in Arrow.
KINDS = {
    "bool": (lambda draw: draw.random() < 0.5, bool, pa.bool_()),
    **{
        name: (integers(name), name, pa.type_for_alias(name))
        for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
    },
    **{
        name: (floats(np.dtype(name).type), name, pa.type_for_alias(name))
        for name in ("float16", "float32", "float64")
    },
    "ties": (lambda draw: 2**53 + draw.randrange(30), np.int64, pa.int64()),
    "int128": (lambda draw: draw.randrange(-(2**127), 2**127), object, None),
    "longdouble": (lambda draw: np.longdouble(draw.randint(-99, 99)) / 7, np.longdouble, None),
    "fraction": (lambda draw: Fraction(draw.randint(-99, 99), draw.randint(1, 99)), object, None),
    **{
        f"decimal{bits}({digits},{scale})": (decimals(digits, scale), object, kind(digits, scale))
        for bits, digits, scale in [
            (32, 9, 2),
            (64, 18, 4),
            (128, 2, 1),
            (128, 15, 15),
            (128, 38, 18),
            (256, 76, 38),
        ]
        if (kind := getattr(pa, f"decimal{bits}", None))
    },
}


@cache
def drawn(kind, with_null):
    draw = random.Random(kind)
    cells = [KINDS[kind][0](draw) for _ in range(N_ROWS)]
    if with_null:
        cells[5] = None
    return cells, np.array([math.nan if cell is None else float(cell) for cell in cells])


def in_arrow(kind, cells):
    arrow_type = KINDS[kind][2]
    if kind == "float16":
        cells = [None if cell is None else np.float16(cell) for cell in cells]
    whole = pa.array([cells[0], *cells], arrow_type)[1:]  # with an offset
    return pa.table({"x": pa.chunked_array([whole[:7], whole[7:7], whole[7:]])})


def containers(kind):
    """Yield (name, one-column table, whether it has a null)."""
    dtype, arrow_type = KINDS[kind][1:]
    full, holed = drawn(kind, False)[0], drawn(kind, True)[0]
    array = np.array(full, dtype)[:, None]
    yield "array", array, False
    yield "masked", np.ma.MaskedArray(array, np.arange(N_ROWS) == 5), True
    yield "objects", np.array(holed, object)[:, None], True
    yield "list", [[cell] for cell in full], False
    yield "pandas", pd.DataFrame({"x": array[:, 0]}), False
    if dtype is not object and kind not in ("float16", "longdouble"):
        yield "sparse", sparse.csr_array(array), False
        nullable = pd.array(array[:, 0])
        nullable[5] = pd.NA
        yield "pandas nullable", pd.DataFrame({"x": nullable}), True
    for with_null, cells in enumerate([full, holed]):
        if kind == "int128" and hasattr(pl, "Int128"):
            yield "polars", pl.DataFrame({"x": pl.Series(cells, dtype=pl.Int128)}), with_null
        if kind == "fraction" and hasattr(pl, "Int128"):  # older ones slice objects wrongly
            yield "polars", pl.DataFrame({"x": pl.Series(cells, dtype=pl.Object)}), with_null
        if arrow_type is not None:
            table = in_arrow(kind, cells)
            yield "arrow", table, with_null
            yield "pandas arrow", table.to_pandas(types_mapper=pd.ArrowDtype), with_null
            if "256" not in kind:
                yield "polars", pl.from_arrow(table), with_null


def tight_bins(truth):
    """An edge on each value and one just below it, so that an error of one ulp changes a code."""
    values = truth[~np.isnan(truth)]
    edges = np.unique([values, np.nextafter(values, -np.inf)])
    return Bins([edges]), np.where(np.isnan(truth), len(edges) + 1, np.searchsorted(edges, truth))


def assert_holds(sketch, truth):
    values = np.sort(truth[~np.isnan(truth)])
    shares = (np.arange(len(values)) + 0.5) / len(values)
    assert_array_equal(np.ravel(sketch.quantile(shares)), values)
    assert sketch.missing == N_ROWS - len(values)


def check_engine(table, truth):
    assert_holds(Sketch().update(table), truth)
    bins, codes = tight_bins(truth)
    assert_array_equal(bins.transform(table)[:, 0], codes)
    if not sparse.issparse(table):
        values = truth[~np.isnan(truth)]
        ranks = np.where(np.isnan(truth), np.nan, (values <= truth[:, None]).mean(axis=1))
        for known in (truth[:, None], pa.table({"x": truth})):
            assert_array_equal(Sketch().update(known).rank(table)[:, 0], ranks)


def check_boosting(table, truth):
    bins, codes = tight_bins(truth)
    labels = codes * 1.0  # which a deep tree learns by heart
    expected = Booster(**TREES, bins=bins).fit(truth[:, None], labels)
    np.testing.assert_allclose(expected.predict(truth[:, None]), labels, atol=1e-3)
    assert_array_equal(expected.predict(table), expected.predict(truth[:, None]))
    for model in (
        Booster(**TREES, bins=bins).fit(table, labels, validation=(table, labels)),
        Booster(**TREES, bins=bins).fit_stream(
            lambda: [(table, labels)], validation=(table, labels)
        ),
    ):
        assert_array_equal(model.predict(truth[:, None]), expected.predict(truth[:, None]))
        assert model.history["validation"] < 1e-6


def check_estimators(table, truth):
    binner = QuantileBinner().fit(table)
    assert_holds(binner.sketch_, truth)
    assert_array_equal(binner.inverse_transform(binner.transform(table))[:, 0], truth)
    labels = tight_bins(truth)[1]
    model = BoostedRegressor(**TREES).fit(table, labels)
    np.testing.assert_allclose(model.predict(table), labels, atol=1e-3)


def check_vectors(table, truth):
    """As gradients, labels and edges."""
    if np.isnan(truth).any() or sparse.issparse(table):
        return
    rows = np.arange(N_ROWS)
    column = table["x"] if hasattr(table, "columns") else np.array(table)[:, 0]
    for vector in (table, column):
        histogram = Histogram(Bins([rows])).update(rows, vector, vector)
        assert_array_equal(histogram.gradient[0, 0, :N_ROWS], truth)
    assert_holds(Sketch().update(column), truth)
    assert Bins([column[:1]]).edges[0] == truth[0]
    if np.abs(truth).sum() < 1e37:  # a booster refuses larger labels
        X, settings = rows[:, None], {"n_trees": 1, "max_depth": 2}
        expected = Booster(**settings).fit(X, truth).to_bytes()
        assert Booster(**settings).fit(X, column).to_bytes() == expected
        assert BoostedRegressor(**settings).fit(X, column).booster_.to_bytes() == expected


def check_dask(table, truth):
    if isinstance(table, np.ndarray):
        data = da.from_array(table, (10, 1), asarray=False)
    elif isinstance(table, pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):
            data = dd.from_map(lambda part: part, [table[:10], table[10:]], meta=table[:0])
    else:
        return
    bins, codes = tight_bins(truth)
    with dask.config.set(scheduler="synchronous"):
        assert_holds(ogive.dask.sketch(data), truth)
        assert_array_equal(np.ravel(ogive.dask.transform(bins, data).compute()), codes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check", [check_engine, check_boosting, check_estimators, check_vectors, check_dask]
)
def test_every_container_in_every_entry_point(check, kind):
    for name, table, with_null in containers(kind):
        try:
            check(table, drawn(kind, bool(with_null))[1])
        except Exception as error:
            error.add_note(f"in {name}, with a null: {bool(with_null)}")
            raise


@pytest.mark.parametrize("kind", KINDS)
def test_frames_that_are_read_a_column_at_a_time(kind, monkeypatch):
    monkeypatch.setattr(small_frames, "_MOST_ROWS", 0)
    for _, table, with_null in containers(kind):
        check_engine(table, drawn(kind, bool(with_null))[1])


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_at_a_time(kind):
    cells, truth = drawn(kind, True)
    bins, codes = tight_bins(truth)
    model = Booster(**TREES, bins=bins).fit(truth[:, None], codes)
    assert [bins.transform_one([cell])[0] for cell in cells] == codes.tolist()
    assert_array_equal([model.predict_one([cell]) for cell in cells], model.predict(truth[:, None]))
    array, truth = np.array(drawn(kind, False)[0], KINDS[kind][1]), drawn(kind, False)[1]
    bins, codes = tight_bins(truth)
    for rows in (array[:, None], [[cell] for cell in array]):
        assert [bins.transform_one(row)[0] for row in rows] == codes.tolist()


@pytest.mark.parametrize("kind", [k for k in KINDS if KINDS[k][1] not in (object, np.longdouble)])
def test_on_a_gpu(cupy, kind):  # noqa: F811
    cells, truth = drawn(kind, False)
    table = cupy.asarray(np.array(cells, KINDS[kind][1]))
    assert_holds(Sketch().update(table), truth)
    bins, codes = tight_bins(truth)
    assert_array_equal(bins.transform(table).get(), codes)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind][2] is not None])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_on_the_command_line(tmp_path, kind, suffix):
    def run(*words):
        result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    cells, truth = drawn(kind, True)
    source = tmp_path / f"in.{suffix}"
    if suffix == "csv":
        source.write_text("\n".join(["x", *("NA" if c is None else str(c) for c in cells)]))
    else:
        pq.write_table(in_arrow(kind, cells), source)
    run("sketch", source, "-o", tmp_path / "sketch")
    assert_holds(ogive.load(tmp_path / "sketch"), truth)
    bins, codes = tight_bins(truth)
    (tmp_path / "bins.json").write_text(Bins(bins.edges, columns=["x"]).to_json())
    run("bucketize", "--bins", tmp_path / "bins.json", source, "-o", tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet")["x"].fill_null(bins.missing_code)
    assert_array_equal(found, codes)
