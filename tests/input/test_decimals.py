import random
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ogive import Bins, Booster, Histogram, Sketch, ops
from ogive._input import as_table, decimals
from ogive.sklearn import QuantileBinner

COLUMNS = {
    "arrow": lambda array: array,
    "pandas": lambda array: pd.Series(array, dtype=pd.ArrowDtype(array.type)),
    "polars": pl.from_arrow,
}


@pytest.fixture(params=COLUMNS)
def column(request):
    return COLUMNS[request.param]


def read(column, rounding="nearest"):
    table = as_table(column)
    return table.panels(slice(0, table.n_rows), slice(None), rounding)[0][1][:, 0], table.rounded


def test_prices_get_a_code_each(column):
    prices = column(pa.array([Decimal(f"0.{digit}0") for digit in "1234"]))
    with pytest.warns(UserWarning, match="rounded"):
        assert Sketch().update(prices).bins().transform(prices).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("scale", [0, 1, 2, 9, 18, 22, 23, 37])
def test_rounding_is_correct_and_reported_exactly(column, scale):
    draw = random.Random(scale)
    integers = [0, 2**53, 2**53 + 1, 2**63, 2**64, 2**64 + 1, 2**126, 2**126 + 2**64, 10**38 - 1]
    for bits in range(1, 126, 5):
        exact = draw.getrandbits(min(bits, 53)) * 5**scale << max(bits - 53, 0)
        integers += [draw.getrandbits(bits), exact, exact + 1]
    for integer in (each for each in integers if each < 10**38):
        cell = Decimal(f"{draw.choice('+-')}{integer}e-{scale}")
        floats, rounded = read(column(pa.array([cell, None], pa.decimal128(38, scale))))
        assert_array_equal(floats, [float(cell), np.nan])
        assert bool(rounded) == (float(cell) != cell), cell


@pytest.mark.parametrize("scale", [2, 18])
def test_no_cell_becomes_an_object(column, scale, monkeypatch):
    if column is pl.from_arrow and not hasattr(pl, "Int128"):
        pytest.skip("this Polars does not give a decimal's integer")
    monkeypatch.delattr(decimals.Decimals, "exact")
    prices = column(pa.array([Decimal("19.99"), None, 3] * 20_000, pa.decimal128(38, scale)))
    if isinstance(prices, pl.Series) and not hasattr(pl, "Int128"):
        pytest.skip("this Polars does not show a decimal's integer")
    with pytest.warns(UserWarning, match="rounded"):
        sketch = Sketch().update(prices)
    assert (sketch.max, sketch.missing) == (19.99, 20_000)
    assert_array_equal(sketch.rank(prices)[:3], [1, np.nan, 0.5])


def test_a_negative_scale_and_no_rows():
    assert read(pa.array([Decimal("12e3")], pa.decimal128(5, -3)))[0] == 12_000
    assert Sketch().update(pa.array([], pa.decimal128(5, 2))).count.sum() == 0


def test_directed_rounding_and_tensorflows_exact_comparison(column):
    cells = [Decimal("0.5") + step * Decimal("1e-25") for step in (-1, 0, 1)]
    values = column(pa.array(cells))
    assert read(values, "up")[0].tolist() == [0.5, 0.5, np.nextafter(0.5, 1)]
    assert ops.bucketize_with_input_boundaries(values, [0.5]).tolist() == [0, 1, 1]


def test_decimal_weights_and_edges(column):
    cells = [Decimal("0.3"), Decimal("1.1"), Decimal("123456789.123456789")]
    values, floats, X = column(pa.array(cells)), list(map(float, cells)), np.eye(3)
    assert Sketch().update(X, values).to_bytes() == Sketch().update(X, floats).to_bytes()
    binners = [QuantileBinner().fit(X, sample_weight=weights) for weights in (values, floats)]
    assert binners[0].sketch_.to_bytes() == binners[1].sketch_.to_bytes()
    for edges in (values, [values], cells):
        with pytest.warns(UserWarning, match="every edge"):
            assert Bins(edges) == Bins(floats)


SIGNALLING = {"f2": 0x7C01, "f4": 0x7F80_0001, "f8": 0x7FF0_0000_0000_0001}


@pytest.mark.parametrize("dtype", SIGNALLING)
@pytest.mark.parametrize("n_rows", [3, 30_000])
@pytest.mark.parametrize("hold", [np.asarray, pd.Series, pa.array, COLUMNS["pandas"], pl.Series])
def test_a_signalling_nan_is_missing_without_a_warning(dtype, n_rows, hold):
    array = np.resize(np.array([1, 0, 2], dtype), n_rows)
    array.view(f"u{dtype[1]}")[1::3] = SIGNALLING[dtype]
    values = hold(pa.array(array) if hold is COLUMNS["pandas"] else array)
    labels, rows = np.resize([1.0, 5, 2], n_rows), np.zeros(n_rows, np.uint8)
    with warnings.catch_warnings(action="error"):
        sketch = Sketch().update([0.1]).update(values)
        assert sketch.missing == n_rows // 3
        assert sketch.bins().transform(values)[1] == 255
        assert np.isnan(sketch.rank(values)[1])
        mixed = pd.DataFrame({"a": array, "b": labels})
        assert Booster(n_trees=1).fit(mixed, labels).predict(mixed).shape == (n_rows,)
        for refused in (
            lambda: Sketch().update(labels, values),
            lambda: Histogram(Bins([[0]])).update(rows, values, labels),
            lambda: Booster().fit(labels, values),
            lambda: sketch.quantile(values),
            lambda: Bins([values]),
        ):
            with pytest.raises(ValueError, match=r"(?i)nan|from 0 to 1"):
                refused()


def test_a_signalling_decimal_is_missing():
    assert Sketch().update([Decimal("sNaN"), Decimal("NaN"), 1]).missing == 2
