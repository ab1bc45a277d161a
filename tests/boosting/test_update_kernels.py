"""The native passes of an update, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive._boosting.losses import SquaredError
from ogive._kernels.trees.leaf_sums import LeafSums
from ogive._kernels.trees.leaves import LeafTable
from ogive._kernels.trees.recentring import QuantileRows
from ogive._kernels.trees.relearning import ScoredLeaves, add_rows, correct_leaves

LEFT = np.array([1, 3, 0, 0, 0], np.int32)  # a tree whose leaves are the nodes 2, 3 and 4
N_TREES, RATE, L2 = 11, 0.3, 2.0
STARTS = np.arange(N_TREES + 1) * len(LEFT)


def leaves_of(random, n_rows, dtype=np.uint8):
    return random.integers(2, 5, (N_TREES, n_rows)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize(("n_rows", "n_outputs"), [(1, 1), (1025, 1), (300, 2), (9, 3)])
def test_scores_add_the_trees_in_order(dtype, n_rows, n_outputs):
    random = np.random.default_rng(0)
    leaves, values = leaves_of(random, n_rows + 2, dtype)[:, 2:], random.normal(size=STARTS[-1])
    expected = (scores := random.normal(size=(n_outputs, n_rows))).copy()
    LeafTable(leaves, STARTS, 2).add(values, scores, 1, N_TREES)
    for tree in range(1, N_TREES):
        expected[tree % n_outputs] += values[STARTS[tree] + leaves[tree].astype(int)]
    assert_array_equal(scores, expected)


@pytest.mark.parametrize("n_rows", [1, 7, 8, 21, 257, 9001])
def test_both_passes_are_plain_boosting_on_any_threads(n_rows):
    random = np.random.default_rng(n_rows)
    leaves, labels = leaves_of(random, n_rows), random.normal(size=n_rows)
    weights, old = random.random(n_rows), 5 * random.random((2, N_TREES, len(LEFT)))

    def run(n_threads):
        arrays = [*old.reshape(2, -1).copy(), np.zeros(STARTS[-1])]
        sums = LeafSums(STARTS, np.tile(LEFT, N_TREES), None, *arrays, RATE, 0, L2, np.inf)
        table, scores = LeafTable(leaves, STARTS, n_threads), np.zeros((1, n_rows))
        rows = ScoredLeaves(table, scores, labels, weights, None, SquaredError())
        add_rows(sums, rows, np.empty(STARTS[-1]), 0, N_TREES)
        pairs = np.stack([(scores[0] - labels) * weights, weights], axis=1)
        correct_leaves(sums, table, pairs, 0, 1, 0.5)
        return sums.fitted(True).reshape(N_TREES, -1)

    (gradients, hessians), scores, expected = old.copy(), np.zeros(n_rows), np.empty_like(old[0])
    for tree, own in enumerate(leaves):
        gradients[tree] += np.bincount(own, (scores - labels) * weights, 5)
        hessians[tree] += np.bincount(own, weights, 5)
        expected[tree] = -RATE * gradients[tree] / (hessians[tree] + L2)
        scores += expected[tree, own]
    for tree, own in enumerate(leaves):
        pulls = np.bincount(own, (scores - labels) * weights, 5)
        expected[tree] += (steps := -0.5 * RATE * pulls / (hessians[tree] + L2))
        scores += steps[own]
    assert_allclose(run(1)[:, 2:], expected[:, 2:], atol=1e-5)
    assert_array_equal(run(1), run(3))


@pytest.mark.parametrize("level", [0.125, 0.5, 0.875])
@pytest.mark.parametrize("shape", ["normal", "ties", "heavy tails", "far from 0"])
@pytest.mark.parametrize("n_rows", [1, 40, 3000])
def test_each_leafs_quantile_is_exact(level, shape, n_rows):
    random = np.random.default_rng(n_rows)
    labels = {
        "normal": random.normal(size=(n_rows, 3)),
        "ties": random.integers(-2, 3, (n_rows, 3)) * 1.0,
        "heavy tails": random.standard_cauchy((n_rows, 3)) ** 3,
        "far from 0": random.normal(-1e6, 1, (n_rows, 3)),
    }[shape]
    weights, leaves = random.integers(0, 4, (n_rows, 3)) * 1.0, random.integers(0, 9, n_rows)
    scores = random.integers(0, 2, n_rows) * 1.0
    table = LeafTable(leaves[None].astype(np.uint8), np.array([0, 10]), 1)
    found = QuantileRows(labels, weights, level).quantiles(table, scores)
    for leaf, quantile in enumerate(found):
        residuals, counts = (
            each[leaves == leaf].ravel() for each in (labels - scores[:, None], weights)
        )
        copies = residuals.repeat(counts.astype(int))
        assert quantile == (np.quantile(copies, level, method="inverted_cdf") if len(copies) else 0)
