"""Which categories get a code in `update`: those that have had enough rows, in any batches.

Until then a category is a *candidate*, known only by 20 bits of a hash, so that no file spells it.
The candidates are rising numbers, each of a column, that hash, and its rows so far.
"""

import math
import zlib
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import schema_of
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.sketching import (
    Census,
    category_weights,
    has_enough_rows,
    most_categories,
    new_sketch,
)
from ogive._boosting.labels import Vector
from ogive._boosting.model.forest import Tree, codes_in
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.renumbering import is_vacant, lists_of, renumbered
from ogive._input.categories import Category
from ogive._input.conforming import conformed, without_columns

_ADVANTAGE = 2  # a newcomer must be so many times as common as the category that it displaces
_HASH_BITS, _COUNT_BITS = 20, 4
# In a column. With more, values that share a hash could add up to enough rows.
_MOST_CANDIDATES = 2**14


def admitting(
    model: Model, batch: LabelledRows, settings: Settings, n_threads: int | None
) -> Model:
    """The model, ready for the batch: its columns have their kinds, and its categories codes."""
    table = conformed(
        batch.table, model.schema, settings.categorical or (), lambda i: is_vacant(model, i)
    )
    schema = replace(schema_of(model.bins), kinds=table.schema.kinds)
    if not schema.category_columns and schema.kinds == model.schema.kinds:
        return model
    others = set(range(schema.n_columns)).difference(schema.category_columns)
    census = Census(new_sketch(replace(settings, categorical=None), n_threads))
    census.add(without_columns(table, others), batch.weights)
    memory, old = model.remembered(settings.loss), lists_of(model, schema)
    most, lists = most_categories(settings, schema.n_columns), {}
    candidates = [np.empty(0, np.int64)]
    for column, known in old.items():
        arrived = category_weights(census.sketch, column)  # heaviest first
        rows = arrived
        if census.rows is not None and arrived:
            rows = category_weights(census.rows, column)
        first, last = (each << _HASH_BITS + _COUNT_BITS for each in (column, column + 1))
        own = memory.candidates[slice(*memory.candidates.searchsorted([first, last]))]
        new, own = _newcomers(known, arrived, rows, own - first)
        candidates.append(own + first)
        lists[column] = _choose(model, column, known, new, arrived, rows, memory.weight, most)
    model = model.noting(memory=replace(memory, candidates=np.concatenate(candidates)))
    if lists == old and schema.kinds == model.schema.kinds:
        return model
    return renumbered(model, schema, model.bins, lists)


def _newcomers(
    known: list[Category],
    weights: dict[Category, float],
    rows: dict[Category, float],
    candidates: NDArray[np.int64],
) -> tuple[list[Category], NDArray[np.int64]]:
    """The batch's categories that are due a code, and the column's candidates after the batch."""
    coded = set(known)
    if not (new := [each for each in weights if each not in coded]):
        return [], candidates
    hashes, counts = np.divmod(candidates, 2**_COUNT_BITS)
    hashes, places = np.unique(np.append(hashes, [*map(_hash, new)]), return_inverse=True)
    own, totals = np.array([rows.get(each, 0) for each in new]), np.zeros(len(hashes))
    totals[places[: len(counts)]], places = counts, places[len(counts) :]
    all_rows, n_categories = own + totals[places], len(known) + len(hashes)
    # Earlier rows may be another value's with the same hash, so weight does not add to them.
    is_due = has_enough_rows(own, [weights[each] for each in new], n_categories)
    is_due |= has_enough_rows(all_rows, all_rows, n_categories)
    totals[places] = np.where(is_due, 0, all_rows)
    if np.count_nonzero(totals) > _MOST_CANDIDATES:  # as in Misra and Gries' summary
        totals -= np.sort(totals)[-_MOST_CANDIDATES - 1]
    candidates = (hashes << _COUNT_BITS | totals.clip(0).astype(np.int64))[totals >= 1]
    return list(compress(new, is_due)), candidates


def _hash(value: Category) -> int:
    return zlib.crc32(str(value).encode(errors="surrogateescape")) % (1 << _HASH_BITS)


def _choose(
    model: Model,
    column: int,
    known: list[Category],
    new: list[Category],
    weights: dict[Category, float],
    rows: dict[Category, float],
    old_weight: float,
    most: int,
) -> list[Category]:
    """A column's next list. Newcomers take free codes, or those of far rarer categories."""
    if not new or model.marginals is None:
        return known + sorted(new[: max(most - len(known), 0)])
    codes, found = model.marginals.column(column)
    present = ~np.isnan(codes)
    old = np.bincount(codes[present].astype(np.intp), found[present], len(known) + 1)
    total, n_rows = math.fsum(weights.values()), math.fsum(rows.values())
    shares = np.maximum(
        old[:-1] / (old.sum() or 1), [weights.get(each, 0) / total for each in known]
    )
    leaving = _forgotten(model, column, shares)
    room = max(most - len(known), 0) + len(leaving)
    # Earlier rows of a newcomer are among the others, so one burst of it does not make it common.
    all_new = math.fsum(weights[each] for each in new)
    uncoded = (old[-1] * old_weight + all_new) / (old.sum() * old_weight + total)
    rarest_first = [i for i in np.argsort(shares, kind="stable").tolist() if i not in leaving]
    for newcomer, place in zip(new[room:], rarest_first, strict=False):
        share = weights[newcomer] / total
        beyond_chance = max(share - 2 * math.sqrt(share / n_rows), 0)
        if _ADVANTAGE * shares[place] > min(beyond_chance, uncoded * weights[newcomer] / all_new):
            break
        leaving.add(place)
        room += 1
    return [each for place, each in enumerate(known) if place not in leaving] + sorted(new[:room])


def _forgotten(model: Model, column: int, shares: Vector) -> set[int]:
    """The codes of categories that have faded away, and that no tree sets apart.

    Among thousands, some have no share by chance, so none goes until half of them have none.
    """
    if 2 * np.count_nonzero(shares) > len(shares):
        return set()
    nodes, used = Tree.join(model.trees), 0
    for members in nodes.members[nodes.column == column]:
        used |= members
    return set(np.flatnonzero(shares == 0).tolist()).difference(codes_in(used).tolist())
