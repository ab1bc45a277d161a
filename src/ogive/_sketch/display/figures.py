"""The look that all plots share. Users' text is drawn as it is, never as a formula."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ogive._base.notes import printable, shorten

MAX_MAGNITUDE = 1e300  # beyond it, an axis overflows
CURVE, EDGE, BAND, BAR, INK = "#1f4e8c", "#e08a2e", "#fdf3e6", "#f3c995", "#555555"


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks draw a plain figure only once pyplot has been used."""
        self.savefig(data := io.BytesIO(), format="png")
        return data.getvalue()


def new_figure(
    titles: Sequence[str], across: int, panel_size: tuple[float, float] = (3.7, 2.7)
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, row by row. The size is in inches."""
    down, (width, height) = math.ceil(len(titles) / across), panel_size
    figure = _Picture((max(width * across, 5.5), height * down + 0.4), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    for axes, title in zip(panels, map(as_label, titles), strict=True):
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=16, parse_math=False)
    return figure, panels


def as_label(text: str) -> str:
    return shorten(printable(text), 32)


def add_caption(axes: Axes, text: str, size: float = 8) -> None:
    place = (0, 1), (0, 4), "axes fraction", "offset points"
    axes.annotate(text, *place, fontsize=size, color=INK, parse_math=False)


def with_keys(figure: Figure, *keys: Any, across: int = 2) -> Figure:
    figure.legend(handles=keys, loc="outside lower center", ncols=across, frameon=False, fontsize=9)
    return figure


def draw_shares(axes: Axes, shares: Sequence[tuple[str, float]]) -> None:
    """A bar for each label, from the top down."""
    axes.barh(range(len(shares)), [share for _, share in shares], color=CURVE)
    axes.set_yticks(range(len(shares)), [name for name, _ in shares], parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
