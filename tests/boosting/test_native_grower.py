"""The native grower, node for node against one in NumPy, and under limits on memory and time."""

import heapq
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import ogive
from ogive._boosting.data.coded import encode_table
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing import grower, rounds
from ogive._boosting.labels import on_one_machine
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._input import as_table


class NaiveNode:
    """Tries every threshold and side for the missing values on the raw floats, in that order."""

    def __init__(self, problem, rows, path, low, high):
        self.problem, self.rows, self.path, self.low, self.high = problem, rows, path, low, high
        X, edges, pairs, self.settings = problem
        self.sums, self.gain, self.children = pairs[rows].sum(axis=0), 0.0, None
        if path.bit_length() <= self.settings.max_depth:
            for column, cuts in enumerate(edges):
                self.try_column(column, X[rows, column], np.append(cuts, np.inf), pairs[rows])

    def step(self, sums):
        gradient, hessian, l1 = sums[..., 0], sums[..., 1], self.settings.l1
        pull = gradient.clip(-l1, l1) - gradient
        return (pull / np.maximum(hessian + self.settings.l2, 1e-200)).clip(self.low, self.high)

    def score(self, sums):
        step, l1, l2 = self.step(sums), self.settings.l1, self.settings.l2
        return -(2 * (sums[..., 0] * step + l1 * abs(step)) + (sums[..., 1] + l2) * step**2)

    def try_column(self, column, x, cuts, pairs):
        settings, is_missing = self.settings, np.isnan(x)
        signs = dict(settings.monotone or ()).get(column, 0) * (cuts < np.inf)
        any_missing = pairs[is_missing].any()
        for missing_left in [False, True][: 1 + any_missing]:
            left = ((x <= cuts[:, None]) | (is_missing & missing_left)) @ pairs
            right = self.sums - left
            smaller = np.minimum(left, right)
            is_allowed = smaller[:, 1] >= max(settings.min_child_weight, 1e-300)
            is_allowed &= smaller[:, 2] >= settings.min_child_rows
            is_allowed &= signs * (self.step(right) - self.step(left)) >= 0
            gains = (self.score(left) + self.score(right) - self.score(self.sums)) * is_allowed
            best = np.argmax(gains >= gains.max() - 1e-9)
            if gains[best] > self.gain + 1e-9:
                self.gain, self.column, self.sign = gains[best], column, signs[best]
                self.cut, self.sides = cuts[best], (left[best], right[best])
                self.missing_left = missing_left if any_missing else self.cut >= 0

    def split(self):
        x, middle = self.problem[0][self.rows, self.column], np.mean([*map(self.step, self.sides)])
        goes_left = np.where(np.isnan(x), self.missing_left, x <= self.cut)
        below, above = (self.low, middle), (middle, self.high)
        bounds = {0: [(self.low, self.high)] * 2, 1: [below, above], -1: [above, below]}[self.sign]
        self.children = [
            NaiveNode(
                self.problem, self.rows[goes_left ^ side], 2 * self.path + side, *bounds[side]
            )
            for side in (False, True)
        ]
        return self.children


def naive_nodes(X, edges, pairs, settings):
    """Level by level, and from left to right."""
    problem = X, edges, np.column_stack([pairs, pairs[:, 1] > 0]), settings
    root = NaiveNode(problem, np.arange(len(X)), 1, -np.inf, np.inf)
    queue = [(-root.gain, 1, root)]
    while queue[0][0] < 0 and len(queue) < (settings.max_leaves or np.inf):
        for child in heapq.heappop(queue)[2].split():
            heapq.heappush(queue, (-child.gain, child.path, child))
    nodes = [root]
    for node in nodes:
        nodes += node.children or []
    return nodes


def make_table(n_rows, seed=0):
    """With a repeated column, one of few values, missing values, and rows without weight.

    Gradients and hessians are multiples of 2 ** -12, so that no grid rounds them.
    """
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    X[:, 3], X[:, 4] = X[:, 0], X[:, 4].round()
    gradients = X[:, 0] * X[:, 1] + X[:, 4] + random.normal(size=n_rows)
    X[random.random(n_rows) < 0.3 * (gradients > 0), 2] = np.nan
    X[random.random(n_rows) < 0.1, 4] = np.nan
    pairs = np.stack([gradients, random.exponential(size=n_rows)], axis=1)
    return X, (pairs * 4096).round() / 4096 * (random.random((n_rows, 1)) < 0.9)


def make_grower(X, pairs, bins, settings, n_threads=1, allreduce=on_one_machine):
    scores = np.zeros((1, len(pairs)))
    rows = ScoredRows(settings.loss, scores[0], scores[0] + 1, scores, 1, allreduce=allreduce)
    rows.pairs[:] = pairs
    codes = encode_table(bins, as_table(X), 1)
    return grower.Grower(codes, Model(bins, np.zeros(1)), rows, settings, n_threads)


def fields_of(tree):
    return [field.tolist() for field in tree]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_leaves": 13, "max_depth": 32, "l2": 0.1, "min_child_weight": 0},
        {"min_child_rows": 11, "l1": 1.5, "max_bins": 400},
        {"min_child_weight": 14, "max_leaves": 9, "max_depth": 4},
        {"monotone": {0: 1, 2: -1, 4: 1}, "max_depth": 5},
        {"max_bins": 4, "max_depth": 4},  # these two have joint codes
        {"max_bins": 14, "max_depth": 3, "min_child_rows": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [31, 63, 64, 1301])  # a node of 64 rows has a histogram
def test_every_node_is_the_naive_one(n_rows, changes, tier):
    (X, pairs), settings = make_table(n_rows), Settings(learning_rate=1, **changes)
    bins = ogive.Sketch().update(make_table(530)[0]).bins(settings.max_bins)
    nodes = naive_nodes(X, bins.edges, pairs, settings)
    tree, leaves = make_grower(X, pairs, bins, settings).propose("0", 0)
    assert tree.left.tolist() == [nodes.index(n.children[0]) if n.children else 0 for n in nodes]
    assert_array_equal(tree.hessian, [node.sums[1] for node in nodes])
    for number, node in enumerate(nodes):
        if node.children:
            assert tree.gain[number] == pytest.approx(node.gain)
            found = tree.column[number], tree.value[number], tree.missing_left[number]
            assert found == (node.column, node.cut, node.missing_left)
        else:
            assert tree.value[number] == pytest.approx(node.step(node.sums))
            assert_array_equal(np.flatnonzero(leaves == number), node.rows)


@pytest.mark.parametrize("changes", [{"max_depth": 9}, {"max_depth": 9, "max_leaves": 99}], ids=str)
def test_few_histograms_give_the_same_tree(changes, monkeypatch):
    (X, pairs), settings = make_table(20_000), Settings(**changes)
    bins, trees, sizes = ogive.Sketch().update(X).bins(), [], []
    for n_bytes in (grower._POOL_BYTES, 1):
        monkeypatch.setattr(grower, "_POOL_BYTES", n_bytes)
        each = make_grower(X, pairs, bins, settings, 2)  # one thread holds few in any case
        trees.append(fields_of(each.grow("0", 0)))
        sizes.append(each.backend.pool.n_slots)
    assert trees[0] == trees[1]
    assert sizes[1] <= 2 * settings.max_depth
    assert sizes[1] < sizes[0]


@pytest.mark.parametrize("n_bytes", [2**27, 1])
@pytest.mark.parametrize("changes", [{}, {"max_leaves": 30, "min_child_rows": 3}], ids=str)
def test_rows_shared_among_machines_give_the_same_tree(changes, n_bytes, monkeypatch):
    (X, pairs), settings = make_table(30_000), Settings(**changes)
    bins, shares, barrier = ogive.Sketch().update(X).bins(), {}, threading.Barrier(3, timeout=60)
    expected = fields_of(make_grower(X, pairs, bins, settings).grow("0", 0))

    def allreduce(sums):
        shares[threading.get_ident()] = sums.copy()
        barrier.wait()
        sums[...] = sum(shares.values())
        barrier.wait()

    def grow(rows, n_threads):
        each = make_grower(X[rows], pairs[rows], bins, settings, n_threads, allreduce)
        return fields_of(each.grow("0", 0))

    monkeypatch.setattr(grower, "_POOL_BYTES", n_bytes)
    with ThreadPoolExecutor(3) as machines:
        trees = machines.map(grow, np.split(np.argsort(X[:, 0]), [5, 9000]), [1, 3, 8])
        assert [*trees] == [expected] * 3


def test_the_grid_does_not_follow_the_order_of_the_rows():
    """A plain sum of these hessians passes the point where the grid doubles in one order only."""
    heavy = [1 - 2.0**-24, 2.0**-24 - 2.0**-30 - 2.0**-48, 2.0**-48 - 2.0**-52]
    hessians = np.zeros((400, 8))  # as a vector's lanes take them
    hessians[:3, 0], hessians[3:, 0], hessians[-1, 1] = heavy, 2.0**-56, 2.0**-51
    hessians[2, 0] -= 2.0**-51
    pairs, X = np.stack([hessians.ravel()] * 2, axis=1), np.zeros((3200, 1))
    bins, rounded = ogive.Sketch().update(X).bins(), []
    for order in (slice(None), slice(None, None, -1)):
        (each := make_grower(X, pairs[order], bins, Settings())).propose("0", 0)
        rounded.append(each.rows.pairs[order])
    assert_array_equal(*rounded)
    assert rounded[0][-7, 1] == 0  # the finer grid would hold it


@pytest.mark.parametrize("is_sparse", [False, True])
def test_ctrl_c_stops_a_tree_midway(is_sparse):
    random = np.random.default_rng(0)
    X, pairs = random.random((20_000, 300), np.float32), random.random((20_000, 2))
    if is_sparse:
        X = scipy.sparse.csr_array(X * (X < 0.03))
    bins = ogive.Sketch().update(X).bins()
    each = make_grower(X, pairs, bins, Settings(max_depth=32, l2=0))

    def interrupt(*_):
        raise KeyboardInterrupt

    each.backend.columns, each.backend.scores = each.sampler.all_columns, each.rows.scores[0]
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
            each.native.grow(True)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert not each.rows.scores.any()  # the tree was never finished


@pytest.mark.parametrize("n_threads", [2, 3, 9])
def test_classes_grown_side_by_side_give_the_same_bytes(n_threads, monkeypatch):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(4000, 11))).add_prefix("x")
    X["tag"] = pd.Categorical(tags := random.integers(0, 40, 4000))
    y = (tags + (X["x0"] > 0) + random.integers(0, 2, 4000)) % 5
    growers, grow = set(), grower.Grower.grow
    monkeypatch.setattr(grower.Grower, "grow", lambda *given: growers.add(given[0]) or grow(*given))

    def train(n_threads):
        model = ogive.Booster("softmax", n_trees=4, subsample=0.8, n_threads=n_threads)
        return model.fit(X[:3000], y[:3000], validation=(X[3000:], y[3000:])).to_bytes()

    found = train(n_threads)
    assert len(growers) == min(n_threads, 4)
    assert found == train(1)


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error", "softmax"])
@pytest.mark.parametrize("n_trained", [1000, 3000])
def test_validation_rows_without_codes_change_no_byte(objective, n_trained, monkeypatch):
    random = np.random.default_rng(0)
    x, tags = random.normal(size=4000), random.integers(0, 9, 4000)
    y = np.digitize(x + tags % 2 + random.normal(size=4000), [0, 1])
    X = pd.DataFrame({"x": np.where(tags == 3, np.nan, x), "tag": tags.astype(str)})

    def train():
        model = ogive.Booster(objective, n_trees=4, subsample=0.8, smoothing=2)
        held = X[n_trained:], y[n_trained:]
        return model.fit(X[:n_trained], y[:n_trained], validation=held).to_bytes()

    coded = train()
    monkeypatch.setattr(rounds, "_MOST_HELD_CODES", 0)
    monkeypatch.setattr(rounds, "encode_table", None)
    assert train() == coded
