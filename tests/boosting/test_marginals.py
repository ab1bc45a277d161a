"""A model's marginals and the rows made up from them, against plain counting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive._boosting.data.compressed import SparseRows, densified
from ogive._boosting.model.marginals import Marginals, WeightedColumns
from ogive._boosting.updating.stand_ins import independent_rows, make_up
from ogive._input import Kind, Schema

SCHEMA = Schema(4).with_kinds([Kind.NUMBER] * 3 + [Kind.CODE])
PROBES = np.linspace(-3, 9, 49)[:, None, None]


def rows(n_rows, shift):
    """Normal, mostly 0, partly missing, and categories; all change with `shift`."""
    random = np.random.default_rng(shift)
    X = random.normal(shift, size=(n_rows, 4))
    X[:, 1] *= random.random(n_rows) < 0.1 + shift / 5
    X[random.random(n_rows) < 0.3 - shift / 10, 2] = np.nan
    X[:, 3] = random.binomial(6, 0.2 + shift / 5, n_rows)
    return X


def shares(X, weights=None):
    return np.average(X <= PROBES, axis=1, weights=weights)


def shares_of(marginals):
    columns = map(marginals.column, range(4))
    return np.transpose([(values <= PROBES[:, 0]) @ own for values, own in columns])


def marginals_of(X, weights=None):
    columns = WeightedColumns.of_rows(X, np.ones(len(X)) if weights is None else weights, 1)
    return Marginals.of(columns, len(X), SCHEMA, 2)


def test_blending_follows_the_weights():
    old, new = rows(9000, 0), rows(6000, 2)
    weights = np.random.default_rng(5).exponential(size=6000)
    columns = WeightedColumns.of_rows(SparseRows.of_array(new), weights, 3)
    both = marginals_of(old).blended(columns, 6000, 0.3, SCHEMA, 4)
    assert_allclose(shares_of(both), 0.7 * shares(old) + 0.3 * shares(new, weights), atol=0.01)
    assert np.diff(both.starts).max() <= 2048
    assert np.diff(both.coarse(SCHEMA, 0).starts).max() <= 255


def test_rows_too_light_for_a_count_still_add_up():
    marginals, new = marginals_of(rows(50, 0)), rows(1, 2)
    for key in range(700):
        marginals = marginals.blended(
            WeightedColumns.of_rows(new, np.ones(1), 0), 0, 1e-3, SCHEMA, key
        )
    assert abs(dict(zip(*marginals.column(0), strict=True))[new[0, 0]] - 0.5) < 0.2


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("mixing", [0, 0.5])
@pytest.mark.parametrize(("n_sources", "shifts"), [(1, (0, 2)), (400, (0, 2)), (400, (2, 0))])
def test_made_up_rows_have_the_old_marginals(is_sparse, mixing, n_sources, shifts):
    old, new = rows(5000, shifts[0]), rows(n_sources, shifts[1])
    sources, schema = (SparseRows.of_array(new), Schema(4)) if is_sparse else (new, SCHEMA)
    copies = np.full(n_sources, 8000 // n_sources)
    made = make_up(sources, copies, marginals_of(old), schema, mixing, 7, 2)
    assert_allclose(shares(densified(made)), shares(old), atol=0.02)


def test_steady_rows_stay_as_they_are():
    X = rows(1024, 0)
    made = make_up(X, np.full(1024, 3), marginals_of(X), SCHEMA, 0, 7, 1)
    assert_array_equal(made, X.repeat(3, axis=0))


def test_independent_rows():
    X = rows(4000, 1)
    X[:, 1] = X[:, 0]
    made = densified(independent_rows(marginals_of(X), 4, 0, 1))
    assert_allclose(shares(made), shares(X), atol=0.005)
    assert abs(np.corrcoef(made[:, 0], made[:, 1])[0, 1]) < 0.05


def test_single_rows_add_up_in_a_column_that_is_full():
    random, schema = np.random.default_rng(0), Schema(1)
    columns = WeightedColumns.of_rows(random.random((4000, 1)), np.ones(4000), 0)
    marginals = Marginals.of(columns, 10**6, schema, 0)
    for key in range(3000):
        row = WeightedColumns.of_rows(1 + random.random((1, 1)), np.ones(1), key)
        marginals = marginals.blended(row, 1, 3e-5, schema, key)
    values, own = marginals.column(0)
    assert own[values > 1].sum() == pytest.approx(1 - np.exp(-0.09), abs=0.02)


@pytest.mark.parametrize("n_rows", [49, 130, 2000])
def test_values_that_differ_only_in_their_last_bits_stay_apart(n_rows):
    random = np.random.default_rng(0)
    X = random.choice([-1e9, 1, 3e200], n_rows) * (1 + random.integers(0, 2**20, n_rows) * 2.0**-52)
    columns = WeightedColumns.of_rows(X[:, None], np.ones(n_rows), 0)
    found = Marginals.of(columns, n_rows, Schema(1), 0)
    assert_array_equal(found.values.repeat(found.counts), np.sort(X))


def test_threads_share_the_columns_and_change_no_byte():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(16_000, 12))).add_prefix("x")
    X["tag"], y = (9 * X["x0"]).round().astype(str), X["x0"] * X["x1"]

    def run(n_threads):
        model = ogive.Booster(n_trees=6, n_threads=n_threads).fit(X[:5000], y[:5000])
        return model.update(X[5000:], y[5000:]).to_bytes()

    assert run(1) == run(3)
