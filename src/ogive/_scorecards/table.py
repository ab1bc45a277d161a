"""Each bin's figures, and the table that shows them."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.notes import printable, shorten
from ogive._binning.bins import codes_of, schema_of
from ogive._binning.information import weigh
from ogive._input import Kind
from ogive._input.categories import Category
from ogive._scorecards.tallies import Tally
from ogive._sketch.display.formats import format_error, format_number, format_values
from ogive._sketch.display.shapes import columns_of
from ogive._sketch.display.tables import Table

_Doubles = NDArray[np.float64]
MISSING = "(missing)"
_HEADINGS = "column", "code", "bin", "count", "share", "events", "event rate", "woe", "iv"
_MOST_RANKED = 20  # columns, in the line below the table


class Figures(NamedTuple):
    """Its arrays are laid out as the tally's are."""

    tally: Tally
    woe: _Doubles
    information: _Doubles

    @classmethod
    def of(cls, tally: Tally) -> "Figures":
        sums = np.stack([tally.events, tally.non_events])
        return cls(tally, *weigh(sums, sums.sum(axis=2, keepdims=True), tally.n_rows))


class Row(NamedTuple):
    """One bin, in the order of the table's headings."""

    column: str
    code: int
    label: str
    weight: float
    share: float
    events: float
    rate: float
    woe: float
    information: float


def rows_of(figures: Figures) -> list[list[Row]]:
    """For each column, its bins; and that of missing values, if there were any."""
    bins, events, non_events, *_ = figures.tally
    columns = columns_of(schema_of(bins))
    found = []
    for column, edges, categories, codes in zip(
        columns, bins.edges, bins.categories, codes_of(bins), strict=True
    ):
        place = column.index
        labels = _ranges(edges, column.kind) if codes is None else _groups(categories or [], codes)
        weights = events[place] + non_events[place]
        listed = [*enumerate(labels), *[(bins.missing_code, MISSING)] * bool(weights[-1])]
        with np.errstate(invalid="ignore"):  # an empty bin has no rate
            numbers = [weights, weights / weights.sum(), events[place], events[place] / weights]
        cells = np.stack([*numbers, figures.woe[place], figures.information[place]], axis=1)
        found.append([Row(column.name, code, text, *cells[code].tolist()) for code, text in listed])
    return found


def _ranges(edges: _Doubles, kind: Kind) -> list[str]:
    if not len(edges):
        return ["(any value)"]
    texts = format_values(edges, kind) if kind.is_time else [*map(_format_edge, edges.tolist())]
    if len({*texts}) < len(texts) and not kind.is_time:
        texts = [*map(repr, edges.tolist())]
    inner = (f"({low}, {high}]" for low, high in itertools.pairwise(texts))
    return [f"<= {texts[0]}", *inner, f"> {texts[-1]}"]


def _format_edge(edge: float) -> str:
    """One between whole numbers is written in full, and one just above a heavy 0 as 0."""
    if 0 < edge < 1.2e-38:  # the least normal float32
        return "0"
    return f"{edge:.16g}" if abs(edge) < 1e15 and edge % 0.5 == 0 else format_number(edge)


def _groups(categories: list[Category], codes: list[int]) -> list[str]:
    members: list[list[str]] = [[] for _ in range(max(codes) + 1)]
    for value, code in zip([*categories, "(other)"], codes, strict=True):
        members[code].append(str(value) or "''")
    return [*map(", ".join, members)]


def as_table(figures: Figures) -> Table:
    by_column = rows_of(figures)
    rows = [row for own in by_column for row in own]

    def spell(place: int) -> list[str]:
        row = rows[place]
        return [
            printable(row.column),
            str(row.code),
            printable(shorten(row.label, 48)),
            _format_weight(row.weight),
            f"{row.share:.2%}",
            _format_weight(row.events),
            "-" if math.isnan(row.rate) else f"{row.rate:.2%}",
            f"{row.woe:z.4f}",
            f"{row.information:z.4f}",
        ]

    totals = figures.information.sum(axis=1)
    order = np.argsort(-totals, kind="stable")[:_MOST_RANKED]
    ranked = [f"{by_column[place][0].column} {totals[place]:z.4f}" for place in order]
    notes = [
        printable("Information value: " + ", ".join(ranked)) + ", ..." * (len(totals) > len(order))
    ]
    if error := figures.tally.error_bound:
        notes.append(
            f"From a sketch: a bin's share of either label is within {format_error(error)}"
        )
    return Table(dict(zip(_HEADINGS, zip(*rows, strict=True), strict=True)), spell, {0, 2}, notes)


def _format_weight(weight: float) -> str:
    return f"{weight:,.0f}" if 1000 <= weight < 1e15 else format_number(weight)
