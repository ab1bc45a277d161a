"""Made-up rows, which stand in for old ones that the model did not keep.

They begin as copies of new rows, which show how the columns go together. Each column is then moved
to its old distribution, and the rows are weighted to fit the trees. On steady data they are nearly
the new rows, so they are never saved.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.compressed import (
    SparseRows,
    Values,
    in_float32_if_exact,
    joined,
    row_cells,
    table_of,
)
from ogive._boosting.data.sampling import systematic_sample, uniform
from ogive._boosting.labels import Vector
from ogive._boosting.losses import Loss, Outcomes
from ogive._boosting.model.forest import JoinedTrees
from ogive._boosting.model.marginals import (
    Marginals,
    category_flags,
    dense_by_column,
    sparse_by_column,
)
from ogive._boosting.model.replay import ENOUGH_ROWS, Sample
from ogive._boosting.model.state import Model
from ogive._input import Schema
from ogive._kernels.trees.leaves import LeafTable
from ogive._kernels.trees.marginals import transport
from ogive._kernels.trees.relearning import ScoredLeaves, rake

# For n new rows, max(50 sqrt(n), 0.7 n) are made up, within limits. More did not lower the loss.
_ROWS_PER_ROOT, _LEAST_SHARE = 50, 0.7
_FEWEST_ROWS, _MOST_ROWS = 1024, 12_288
_TRUSTED_PER_ROOT = 200  # they guide a tree's growth about as well as 200 sqrt(n) kept rows
_COPIES = 2  # of a row at a time, as sorting the rows costs more than copying them
_MOST_CELLS = 2**24  # a very wide table gets fewer rows
_RAKED_TREES = 20
_STALE = 1.5  # a tree whose hessian is off by this factor summed it under other predictions
_SLACK_ROWS = 3  # added to both sides of a leaf's ratio, so that chance moves no weight far
_LIGHTEST = 1e-300
_SCARCE_ROWS = 50
_MIXING = 0.2  # the least share of the cells that are drawn afresh, so that the copies differ


def scarcity(n_rows: int) -> float:
    """From near 1 for a single row down to 0: how little so many rows show of the data's shape."""
    return _SCARCE_ROWS / (_SCARCE_ROWS + n_rows)


def trust_in_stand_ins(n_new: int) -> float:
    """From 0 to 1: how well so many new rows and their copies can guide the growth of a tree."""
    n_effective = n_new + max(_TRUSTED_PER_ROOT * math.sqrt(n_new), 2 * _FEWEST_ROWS)
    return min(n_effective / ENOUGH_ROWS, 1)


def stand_ins(
    model: Model,
    old: Marginals,
    new: Sample,
    new_scores: Vector,
    weight: float,
    loss: Loss,
    key: int,
    n_threads: int | None,
) -> tuple[Sample, NDArray[Any], Vector]:
    """Rows that share this weight, all of it borrowed, and their leaves and scores.

    Their labels are what the model predicts.
    """
    wanted = max(_ROWS_PER_ROOT * math.sqrt(new.n_rows), _LEAST_SHARE * new.n_rows, _FEWEST_ROWS)
    n_rows = min(int(wanted), _MOST_ROWS)
    n_cells = row_cells(new.table(model.schema))
    if n_rows * model.schema.n_columns > _MOST_CELLS:
        n_rows = min(n_rows, max(_MOST_CELLS // max(n_cells, old.row_cells), 1))
    drawn, copies = systematic_sample(new.multiplicities, -(-n_rows // _COPIES), key)
    n_rows = int((copies := copies * _COPIES).sum())
    mixing = _MIXING + (1 - _MIXING) * scarcity(len(drawn))
    sources = new.values if len(drawn) == new.n_rows else new.values.take(drawn, axis=0)
    values = make_up(sources, copies, old, model.schema, mixing, key, n_threads)
    leaves = model.forest.find_leaves(table_of(values, model.schema), n_threads)
    weights = new.own_weights[drawn].repeat(copies)
    weights /= weights.max()
    rake_with = partial(_rake, model, loss, leaves, weights / weights.sum(), n_threads)
    recent = Outcomes(new_scores[0], new.labels, model.remembered(loss).loss)
    label = partial(loss.typical_labels, chances=uniform(key + 3, n_rows), recent=recent)
    if loss.needs_calibration:  # its hessians depend on the labels, which so must come first
        scores, shares = rake_with(labels := label(model.scores_at(leaves, n_threads)))
    else:
        scores, shares = rake_with(np.zeros(n_rows))
        labels = label(scores)
    weights = np.maximum(shares * weight, _LIGHTEST)
    return Sample(values, labels, weights, np.zeros(n_rows)), leaves, scores


def _rake(
    model: Model,
    loss: Loss,
    leaves: NDArray[Any],
    shares: Vector,
    n_threads: int | None,
    labels: Vector,
) -> tuple[Vector, Vector]:
    """The rows' scores, and shares of the weight that give some trees' leaves their old hessians.

    Marginals do not say which values went together, but the leaves' sums do, roughly. Rows that
    are unlike the old ones so lose their weight.
    """
    trees, n_rows = JoinedTrees.of(model.trees), len(shares)
    scores = model.intercept[:, None].repeat(n_rows, axis=1)
    table = LeafTable(leaves, trees.starts, threads.thread_count(n_threads))
    rows = ScoredLeaves(table, scores, labels, shares, None, loss)
    rules = len(trees) // _RAKED_TREES + 1, _STALE, _SLACK_ROWS / n_rows
    nodes, old_weight = trees.nodes, model.remembered(loss).weight
    rake(rows, nodes.value, nodes.hessian, shares, old_weight, *rules)
    return scores, shares


def make_up(
    sources: Values,
    copies: NDArray[np.int64],
    old: Marginals,
    schema: Schema,
    mixing: float,
    key: int,
    n_threads: int | None,
) -> Values:
    """So many copies of each source row, one after another, with the `old` marginals."""
    n_rows, n_columns = int(copies.sum()), schema.n_columns
    first_copies = copies.cumsum() - copies
    if isinstance(sources, np.ndarray):
        starts, cells = dense_by_column(sources)
        firsts = np.append(
            first_copies + n_rows * np.arange(n_columns)[:, None], n_rows * n_columns
        )
    else:
        starts, cells, rows = sparse_by_column(sources)
        firsts = np.append(0, copies[rows].cumsum())
    moved, n_added = np.empty(firsts[-1]), np.zeros(len(old.values), np.int64)
    work = *old, category_flags(schema), starts, cells, firsts, n_rows, mixing, key, moved, n_added
    transport(*work, threads.thread_count(n_threads, 8 * len(moved)))
    if isinstance(sources, np.ndarray):
        return in_float32_if_exact(moved).reshape(n_columns, n_rows).T

    owners = np.arange(len(moved)) + (first_copies[rows] - firsts[:-1]).repeat(copies[rows])
    stored = np.arange(n_columns).repeat(np.diff(firsts[starts])) * n_rows + owners
    added, values = _fill_absent(stored, firsts[starts], old, n_added, n_rows, key)
    values = np.append(moved, values)
    columns, owners = np.divmod(np.append(stored, added)[values != 0], n_rows)
    places, order = np.unique(owners * n_columns + columns, return_index=True)
    made = SparseRows(
        places.searchsorted(np.arange(n_rows + 1) * n_columns),
        columns[order].astype(np.int32),
        in_float32_if_exact(values[values != 0][order]),
        n_columns,
    )
    return joined([made])


def independent_rows(old: Marginals, n_columns: int, key: int, n_threads: int | None) -> Values:
    """Rows with these marginals, whose columns have nothing to do with each other."""
    zeros = SparseRows.of_array(np.zeros((1, n_columns)))
    n_rows = min(old.n_draws, max(_MOST_CELLS // old.row_cells, 1))
    return make_up(zeros, np.array([n_rows]), old, Schema(n_columns), 0, key, n_threads)


def _fill_absent(
    stored: NDArray[np.int64],
    starts: NDArray[np.int64],
    old: Marginals,
    n_added: NDArray[np.int64],
    n_rows: int,
    key: int,
) -> tuple[NDArray[np.int64], Vector]:
    """Deal the added values to their columns' absent cells, at even steps and in random order.

    Cells are numbered column after column, and `starts` are the columns' places in `stored`.
    """
    first_added = np.append(0, n_added.cumsum())[old.starts]
    columns = np.arange(len(starts) - 1).repeat(sizes := np.diff(first_added))
    order = np.argsort(columns + uniform(key + 1, len(columns)) / 2, kind="stable")
    steps = np.arange(len(columns)) - first_added[columns] + uniform(key + 2, len(sizes))[columns]
    n_absent = (n_rows - np.diff(starts))[columns]
    ranks = np.minimum(steps / sizes[columns] * n_absent, n_absent - 1).astype(np.int64)
    ranks += columns * n_rows - starts[columns]  # among all absent cells
    cells = ranks + (stored - np.arange(len(stored))).searchsorted(ranks, "right")
    return cells, old.values.repeat(n_added)[order]
