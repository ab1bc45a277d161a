"""A panel for each column: its bins' shares of the weight, and their event rates."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ogive._base.limits import MAX_PANELS
from ogive._base.notes import printable, shorten
from ogive._scorecards.table import MISSING, Row
from ogive._sketch.display.figures import BAR, CURVE, INK, add_caption, new_figure, with_keys

_MOST_LABELS = 16


def draw_evidence(
    by_column: Sequence[Sequence[Row]], places: Sequence[int], unordered: Sequence[int]
) -> Figure:
    if len(places) > MAX_PANELS:
        raise ValueError(
            f"a plot has at most {MAX_PANELS} columns: choose some, as in plot([0, 1])"
        )
    titles = [by_column[place][0].column for place in places]
    figure, panels = new_figure(titles, min(len(places), 3), (4.4, 3.3))
    for axes, place in zip(panels, places, strict=True):
        _draw_column(axes, by_column[place], is_ordered=place not in unordered)
    return with_keys(
        figure,
        Line2D([], [], color=CURVE, marker="o", label="event rate"),
        Line2D([], [], color=INK, linestyle=":", label="overall rate"),
        Patch(color=BAR, label="share of the weight, to its own scale"),
        across=3,
    )


def _draw_column(axes: Axes, rows: Sequence[Row], *, is_ordered: bool) -> None:
    """The bars have a scale of their own, or rare events' rates would lie flat below them."""
    places, rates = range(len(rows)), [row.rate for row in rows]
    top = 1.1 * max(rate for rate in rates if not math.isnan(rate))
    scale = 0.6 * top / max(row.share for row in rows)
    bars = axes.bar(places, [row.share * scale for row in rows], color=BAR)
    overall = sum(row.events for row in rows) / sum(row.weight for row in rows)
    axes.axhline(overall, color=INK, linestyle=":", linewidth=1)
    n_ordered = len(rows) - (rows[-1].label == MISSING)  # no line leads to that bin
    if is_ordered:
        axes.plot(places[:n_ordered], rates[:n_ordered], color=CURVE)
    axes.plot(places, rates, "o", color=CURVE, markersize=4)
    step = -(-len(rows) // _MOST_LABELS)
    if step == 1:
        shares = ["<1%" if 0 < row.share < 0.01 else f"{row.share:.0%}" for row in rows]
        axes.bar_label(bars, shares, label_type="center", fontsize=7, color=INK)
    axes.set_ylim(0, top)
    labels = [printable(shorten(row.label, 22)) for row in rows[::step]]
    axes.set_xticks(places[::step], labels, rotation=35, ha="right", parse_math=False)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
    add_caption(axes, f"information value {sum(row.information for row in rows):.4f}")
