"""A model that goes on learning takes in new categories, and columns that find their kind.

A category is its place in the bins' list, and all others are the next number. Newcomers join the
end of the list, and are in no tree's set, so the old trees go on sending them with the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ogive._binning.bins import Bins, make_bins, schema_of
from ogive._boosting.data.compressed import column_of, densified
from ogive._boosting.data.sketching import cut_numbers, most_categories
from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import JoinedTrees, codes_in, set_of
from ogive._boosting.model.marginals import Marginals
from ogive._boosting.model.state import Model
from ogive._boosting.model.tied_cuts import find_tied_cuts
from ogive._boosting.settings import Settings
from ogive._input import Schema
from ogive._input.categories import Category
from ogive._input.conforming import changed_kind

Lists = Mapping[int, Sequence[Category]]  # by column
_VALUES_PER_BIN = 2  # of the marginals are enough to choose edges from


def following(model: Model, bins: Bins, settings: Settings) -> Model:
    """The model with fresh bins, for more trees. Its own categories all keep their codes."""
    schema, old, fresh = schema_of(bins), model.bins.categories, bins.categories
    if schema.kinds is None and model.schema.kinds is None:
        return replace(model, bins=bins)
    kinds = [  # a column that the fresh bins saw no values of has its kind only from the model
        (schema if len(edges) or is_vacant(model, column) else model.schema).kind(column)
        for column, edges in enumerate(bins.edges)
    ]
    _check_kinds(model, schema := schema.with_kinds(kinds))
    lists = {}
    for column in schema.category_columns:
        kept = old[column] or []
        lists[column] = [*dict.fromkeys([*kept, *(fresh[column] or ())])][
            : max(most_categories(settings, schema.n_columns), len(kept))
        ]
    return renumbered(model, schema, bins, lists)


def with_bins_of(marginals: Marginals, model: Model, settings: Settings, key: int) -> Model:
    """The model with its numbers cut into even bins of these marginals. Its categories stay."""
    schema = schema_of(model.bins)
    summaries = marginals.coarse(schema, key, _VALUES_PER_BIN * settings.max_bins).summaries()
    cuts = [cut_numbers(summary, settings) for summary in summaries]
    bins = _make_bins(schema, cuts, settings.max_bins, lists_of(model, schema))
    tied_cuts = find_tied_cuts(summaries, bins, model.trees, model.tied_cuts)
    return model.noting(bins=bins, tied_cuts=tied_cuts)


def lists_of(model: Model, schema: Schema) -> dict[int, list[Category]]:
    categories = model.bins.categories
    return {column: categories[column] or [] for column in schema.category_columns}


def _make_bins(schema: Schema, edges: Sequence[Vector], max_bins: int, lists: Lists) -> Bins:
    """A lower `max_bins` takes no code away."""
    max_bins = max([max_bins, *(len(each) + 1 for each in lists.values())])
    return make_bins(schema, edges, lists, max_bins)


def is_vacant(model: Model, column: int) -> bool:
    """Whether the column has had no value that the model knows of, and so may take any kind."""
    samples = () if model.memory is None else (model.memory.kept, model.memory.waiting)
    cells = [column_of(each.values, column) for each in samples]
    if model.marginals is not None:
        cells.append(model.marginals.column(column)[0])
    return column in model.idle_columns and all(np.isnan(each).all() for each in cells)


def _check_kinds(model: Model, schema: Schema) -> None:
    for column in range(schema.n_columns):
        before, now = model.schema.kind(column), schema.kind(column)
        if before is not now and not is_vacant(model, column):
            raise changed_kind(model.schema.label(column), before, now)


def renumbered(model: Model, schema: Schema, bins: Bins, lists: Lists) -> Model:
    """Each list keeps the order of the categories that stay, and has its newcomers last."""
    trees, memory, old = JoinedTrees.of(model.trees), model.memory, model.bins.categories
    nodes = trees.nodes._replace(members=trees.nodes.members.copy())
    samples = [] if memory is None else [memory.kept, memory.waiting]
    copies = [densified(each.values) for each in samples]
    marginals = model.marginals and model.marginals._replace(values=model.marginals.values.copy())
    for column, values in lists.items():
        places = {value: place for place, value in enumerate(values)}
        numbers = np.array(
            [places.get(each, len(values)) for each in old[column] or ()] + [len(values)]
        )
        if (numbers[:-1] != np.arange(len(numbers) - 1)).any():
            for node in np.flatnonzero(nodes.members.astype(bool) & (nodes.column == column)):
                flags = np.zeros(len(values) + 1, bool)
                flags[numbers[codes_in(nodes.members[node])]] = True
                nodes.members[node] = set_of(flags[:-1])
        coded = [each[:, column] for each in copies]
        for cells in coded if marginals is None else [*coded, marginals.column(column)[0]]:
            present = ~np.isnan(cells)
            cells[present] = numbers[cells[present].astype(np.intp)]
    if memory is not None:
        kept, waiting = (
            each._replace(values=copy) for each, copy in zip(samples, copies, strict=True)
        )
        memory = replace(memory, kept=kept, waiting=waiting, leaves=None)
    trees = JoinedTrees(nodes, trees.starts)
    marginals = marginals and Marginals.of(marginals.weighted(), marginals.n_draws, schema, 0)
    bins = _make_bins(schema, bins.edges, bins.max_bins, lists)
    return replace(model, bins=bins, trees=trees, memory=memory, marginals=marginals)
