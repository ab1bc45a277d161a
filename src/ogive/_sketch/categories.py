"""The summaries of a sketch's category columns: their answers, and their checkpoint fields."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._format.record import SavedState
from ogive._input import Kind
from ogive._input.categories import Category, check_spelling, decode
from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.categories import CategorySummary

DEFAULT_CATEGORIES = 1024
NO_CATEGORIES = CategorySummary()
Tables = Mapping[int, CategorySummary]  # by column


def heaviest_first(
    summary: CategorySummary, kind: Kind
) -> tuple[list[Category], NDArray[np.float64]]:
    """Equal weights are in the order of their values."""
    lengths, data, weights = summary.to_arrays()
    values = decode(lengths, data, kind)
    order = np.array(sorted(range(len(values)), key=values.__getitem__), np.intp)
    order = order[np.argsort(-weights[order, 1], kind="stable")]
    return [values[place] for place in order], weights[order, 1]


def read_property(summary: CategorySummary, name: str, n_rows: int, most: int) -> float:
    """One of the properties that a summary of numbers has."""
    if name == "error_bound":  # rounding must not carry it past the proof
        return min(summary.shortfall / (summary.total_weight or 1), 1 / (most + 1))
    return n_rows - summary.count if name == "missing" else getattr(summary, name, np.nan)


def export_tables(summaries: Sequence[CategorySummary]) -> SavedState:
    lengths, data, weights = zip(*(each.to_arrays() for each in summaries), strict=True)
    counts = [(len(own), each.count) for own, each in zip(lengths, summaries, strict=True)]
    arrays = {
        "counts": np.array(counts, np.int64),
        "totals": np.array([(each.total_weight, each.shortfall) for each in summaries]),
        "lengths": np.concatenate(lengths),
        "bytes": np.concatenate(data),
        "weights": np.concatenate(weights),
    }
    return SavedState({}, arrays)


def restore_tables(
    record: SavedState | None, kinds: Sequence[Kind], most: int
) -> list[CategorySummary]:
    if record is None:
        raise ValueError("the categories are absent")
    sizes, counts = record.array("counts", np.int64, len(kinds), 2).T.tolist()
    if not 0 <= min(sizes) <= max(sizes) <= most:
        raise ValueError("a column's number of categories is out of range")
    totals = record.array("totals", np.float64, len(kinds), 2).tolist()
    weights = record.array("weights", np.float64, sum(sizes), 2)
    lengths = record.array("lengths", np.int32, sum(sizes))
    cells = Cells.of_bytes(lengths, record.array("bytes", np.uint8, None))
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    tables = []
    for kind, (start, stop), count, total in zip(kinds, spans, counts, totals, strict=True):
        values = cells.cut(start, stop)
        check_spelling(values, kind)
        tables.append(CategorySummary.from_arrays(values, weights[start:stop], count, *total))
    return tables
