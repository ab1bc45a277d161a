import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr, ndtri
from sklearn import preprocessing
from sklearn.utils import estimator_checks

from ogive.sklearn import QuantileTransformer

BOTH = pytest.mark.parametrize("output", ["uniform", "normal"])


def make_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=n_rows), rng.lognormal(0, 2, n_rows), rng.poisson(2, n_rows)]
    return np.column_stack([*columns, np.full(n_rows, 7), rng.normal(size=n_rows).clip(0, 1)])


@BOTH
def test_scikit_learns_checks(output):
    results = estimator_checks.check_estimator(
        QuantileTransformer(output), on_fail=None, on_skip=None
    )
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_names_and_set_output(check):
    check("QuantileTransformer", QuantileTransformer())


@BOTH
def test_a_small_table_gives_scikit_learns_numbers(output, tier):
    train = make_table(257)  # its references are then exact, so rounding splits no tie
    asked = np.vstack([train, 1.5 * make_table(700, 1), np.full((1, 5), np.nan)])
    ours = QuantileTransformer(output).fit(train)
    theirs = preprocessing.QuantileTransformer(n_quantiles=257, output_distribution=output)
    expected = theirs.fit(train).transform(asked)
    assert_allclose(ours.transform(asked), expected, atol=1e-8)
    scores = np.linspace(-0.1, 1.1, 605) if output == "uniform" else np.linspace(-6, 6, 605)
    scores = np.append(scores, [np.nan] * 5).reshape(-1, 5)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)


def test_normal_scores_are_those_of_the_shares():
    shares = np.geomspace(1e-9, 0.5, 20_000)
    shares = np.concatenate([shares, 1 - shares[::-1]])[:, None]
    scores = QuantileTransformer("normal").fit([[0], [1]]).transform(shares)
    assert_allclose(scores, ndtri(shares.clip(1e-7, 1 - 1e-7)), atol=1e-9, rtol=0)
    assert (np.diff(scores[:, 0]) >= 0).all()


@BOTH
@pytest.mark.parametrize("weighted", [False, True])
def test_ranks_of_a_stream_are_within_the_bound(output, weighted):
    table = make_table(60_000)
    weights = np.random.default_rng(2).exponential(size=60_000) if weighted else np.ones(60_000)
    ranks = QuantileTransformer(output)
    for rows in np.split(np.arange(60_000), [1, 10, 3000, 40_000]):
        ranks.partial_fit(table[rows], sample_weight=weights[rows]).transform(table[:1])
    found = ranks.transform(table)
    for values, shares in zip(
        table.T, (ndtr(found) if output == "normal" else found).T, strict=True
    ):
        order = np.argsort(values)
        through = np.append(0, weights[order].cumsum()) / weights.sum()
        low, high = (through[np.searchsorted(values[order], values, s)] for s in ("left", "right"))
        assert np.maximum(low - shares, shares - high).max() <= 2e-3
        assert (np.diff(shares[order]) >= 0).all()
    assert_allclose(ranks.inverse_transform(found), table, rtol=1e-6, atol=1e-6)


def test_whole_weights_are_copies_and_equal_small_ones_are_none():
    table, asked = make_table(50), make_table(200, 1)
    copies = np.arange(50) % 4
    for weights, rows in [(copies, table.repeat(copies, axis=0)), (np.full(50, 1e-9), table)]:
        found = QuantileTransformer().fit(table, sample_weight=weights).transform(asked)
        assert_allclose(found, QuantileTransformer().fit(rows).transform(asked), atol=1e-12)


@pytest.mark.parametrize(
    "values", [[-np.inf, -1, 0, 1, np.inf], [-1.7e308, 1.7e308], [0, 5e-324, 1.5e-323], [np.inf]]
)
def test_extreme_values_keep_their_ranks(values):
    column = np.array(values)[:, None]
    ranks = QuantileTransformer().fit(column)
    assert_array_equal(shares := ranks.transform(column), np.linspace([0], [1], len(values)))
    assert_array_equal(ranks.inverse_transform(shares), column)
    between = ranks.transform(np.c_[[-np.inf, -1e308, -9, 0, 1e-323, 9, 1e308, np.inf]])[:, 0]
    assert between[0] == 0 and (np.diff(between) >= 0).all() and between[-1] <= 1
    back = ranks.inverse_transform(np.linspace([0], [1], 99))
    assert (back[1:] >= back[:-1]).all()


def test_a_feature_without_values_gives_nan():
    ranks = QuantileTransformer("normal").fit([[np.nan, 1], [np.nan, 3]])
    assert_array_equal(ranks.transform([[5, 2]]), [[np.nan, 0]])
    assert_array_equal(ranks.inverse_transform([[0, 0]]), [[np.nan, 2]])


def test_layouts_threads_and_pickles_change_no_bit(tier):
    table = np.tile(make_table(20_000), 2).astype(np.float32)
    ranks = QuantileTransformer("normal", n_threads=1).fit(table)
    expected = ranks.transform(table)
    assert expected.dtype == np.float32
    copy = pickle.loads(pickle.dumps(ranks.set_params(n_threads=3)))
    assert copy.n_threads == copy.sketch_.n_threads == 3
    assert b"_transformer" not in pickle.dumps(ranks)
    for same in (np.asfortranarray(table), table.astype(float), pd.DataFrame(table)):
        assert_array_equal(copy.transform(same).astype(np.float32), expected)
    assert_array_equal(copy.transform(table[::-7]), expected[::-7])


def test_frames_with_nulls_and_whole_numbers():
    frame = pl.DataFrame({"a": [1, None, 3, 9], "b": [0.5, 0.25, None, 1.0]})
    ranks = QuantileTransformer().set_output(transform="polars")
    shares = ranks.fit_transform(frame)
    assert_array_equal(shares.to_numpy(), [[0, 0.5], [np.nan, 0], [0.5, np.nan], [1, 1]])
    assert_array_equal(ranks.inverse_transform(shares.select("b", "a")), frame.to_numpy())


def test_a_sparse_matrix_stays_sparse_or_is_refused():
    dense = make_table(300).clip(0)
    sparse = scipy.sparse.csr_array(dense)
    ranks = QuantileTransformer().fit(sparse)
    shares = ranks.transform(sparse)
    assert_allclose(shares.toarray(), QuantileTransformer().fit_transform(dense), atol=1e-15)
    assert_allclose(ranks.inverse_transform(shares).toarray(), dense)
    assert_array_equal(sparse.toarray(), dense)
    with pytest.raises(ValueError, match="zeros of feature 0 would become"):
        QuantileTransformer().fit_transform(-sparse)
    with pytest.raises(TypeError, match="make X dense"):
        QuantileTransformer("normal").fit(sparse)


def test_a_refused_call_changes_nothing():
    ranks = QuantileTransformer().fit(pd.DataFrame({"a": [1.0, 2.0], "b": np.nan}))
    before = pickle.dumps(ranks)
    for call in (ranks.fit, ranks.partial_fit):
        with pytest.raises(TypeError, match="'b' holds text"):
            call(pd.DataFrame({"a": [3.0], "b": ["x"]}))
        with pytest.raises(ValueError, match="weight"):
            call(pd.DataFrame({"a": [3.0], "b": [1.0]}), sample_weight=[-1])
    assert pickle.dumps(ranks) == before
    with pytest.raises(ValueError, match="cannot change epsilon"):
        ranks.set_params(epsilon=1e-4).partial_fit(pd.DataFrame({"a": [3.0], "b": [1.0]}))
    with pytest.raises(ValueError, match="'uniform' or 'normal'"):
        QuantileTransformer("gauss").fit([[1]])
