"""Made-up rows, which stand in for old ones that the model did not keep.

They begin as copies of new rows, which show how the columns go together. Each column is then moved
to its old distribution, and the rows are weighted to fit the trees. On steady data they are nearly
the new rows, so they are never saved.
"""

import math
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
from ogive._boosting.data.labels import Vector
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.sampling import systematic_sample, uniform
from ogive._boosting.losses import Loss
from ogive._boosting.model.state import Model
from ogive._boosting.updating.marginals import Marginals, by_column, category_flags
from ogive._boosting.updating.replay import Sample
from ogive._input import Schema
from ogive._kernels.trees.leaves import add_values
from ogive._kernels.trees.marginals import transport

_ROWS_PER_ROOT = 200  # times the square root of the new rows: copies of a few add little
_FEWEST_ROWS, _MOST_ROWS = 2048, 12_288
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


def stand_ins(
    model: Model,
    old: Marginals,
    new: Sample,
    weight: float,
    loss: Loss,
    key: int,
    n_threads: int | None,
) -> tuple[Sample, NDArray[Any]]:
    """Rows that share this weight, all of it borrowed, and their leaves.

    Their labels are what the model predicts.
    """
    n_rows = min(max(int(_ROWS_PER_ROOT * math.sqrt(new.n_rows)), _FEWEST_ROWS), _MOST_ROWS)
    n_cells = max(row_cells(new.table(model.schema)), old.row_cells)
    n_rows = min(n_rows, max(_MOST_CELLS // n_cells, 1))
    drawn, copies = systematic_sample(new.multiplicities, n_rows, key)
    mixing = _MIXING + (1 - _MIXING) * scarcity(len(drawn))
    sources = new.values.take(drawn, axis=0)
    values = make_up(sources, copies, old, model.schema, mixing, key, n_threads)
    leaves = model.forest.find_leaves(table_of(values, model.schema), n_threads)
    weights = new.own_weights[drawn].repeat(copies)
    weights = weights / weights.max()
    scores, weights = _rake(model, loss, leaves, weights * (weight / weights.sum()))
    labels = loss.typical_labels(scores, uniform(key + 3, n_rows))
    weights = np.maximum(weights, _LIGHTEST)
    return Sample(values, labels, weights, np.zeros(n_rows)), leaves


def _rake(model: Model, loss: Loss, leaves: NDArray[Any], weights: Vector) -> tuple[Vector, Vector]:
    """The rows' scores, and weights that give the leaves of some trees their shares of the hessian.

    Marginals do not say which values went together, but the leaves' sums do, roughly. Rows that
    are unlike the old ones so lose their weight.
    """
    scores = model.intercept[:, None].repeat(n_rows := len(weights), axis=1)
    scored = ScoredRows(loss, np.zeros(n_rows), None, scores, 1, measures=False)
    fading = weights.sum() / model.remembered(loss).weight
    stride, slack = len(model.trees) // _RAKED_TREES + 1, _SLACK_ROWS / n_rows
    for index, tree in enumerate(model.trees):
        output = index % model.n_outputs
        if not index % stride:
            scored.begin_round()  # no hessian depends on the labels
            if output:
                scored.differentiate(output)
            found = np.bincount(leaves[index], weights * scored.pairs[:, 1], len(tree.left))
            held, had = found.sum(), tree.hessian[0] * fading
            if held / _STALE < had < held * _STALE:
                wanted = tree.hessian.clip(0, tree.hessian[0]) / tree.hessian[0]
                raked = weights * ((wanted + slack) / (found / held + slack)).take(leaves[index])
                weights = raked * (weights.sum() / raked.sum())
        add_values(leaves[index], tree.value, scores[output])
    return scores, weights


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
    starts, cells, rows = by_column(sources)
    firsts = np.append(0, copies[rows].cumsum())
    moved, n_added = np.empty(firsts[-1]), np.zeros(len(old.values), np.int64)
    work = *old, category_flags(schema), starts, cells, firsts, n_rows, mixing, key, moved, n_added
    n_threads = threads.thread_count(n_threads, 8 * len(moved))
    parts = threads.spans(n_columns, -(-n_columns // n_threads))
    threads.run(lambda i: transport(*work, parts[i].start, parts[i].stop), len(parts), n_threads)
    if isinstance(sources, np.ndarray):
        return in_float32_if_exact(moved).reshape(n_columns, n_rows).T

    first_copies = copies.cumsum() - copies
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
