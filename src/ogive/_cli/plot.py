"""`ogive show --plot`: each column's cumulative curve and bins."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from ogive._base.files import replacing
from ogive._base.notes import printable, shorten
from ogive._cli.report import (
    MICROSECONDS,
    Column,
    body,
    format_error,
    format_values,
    leaders,
    quantiles,
)
from ogive._input import Kind
from ogive._sketch.sketch import Sketch

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS, MAX_LEADERS = 64, 8
MAX_MAGNITUDE = 1e300  # beyond it, an axis overflows
CURVE, EDGE, BAND, INK = "#1f4e8c", "#e08a2e", "#fdf3e6", "#555555"


def plot(sketch: Sketch, columns: Sequence[Column], max_bins: int, output: Path) -> None:
    if output.suffix.lower() not in FORMATS:
        raise ValueError(f"{output}: end the name in one of {', '.join(FORMATS)}")
    if len(columns) > MAX_PANELS:
        raise ValueError(f"a plot holds {MAX_PANELS} columns; choose them with --columns")
    with replacing(output) as draft:
        draw(sketch, columns, max_bins).savefig(draft, format=output.suffix[1:].lower(), dpi=130)


def draw(sketch: Sketch, columns: Sequence[Column], max_bins: int) -> Figure:
    across = len(columns) if len(columns) <= 3 else math.ceil(math.sqrt(len(columns)))
    down = math.ceil(len(columns) / across)
    figure = Figure((max(3.7 * across, 5.5), 2.7 * down + 0.4), layout="constrained")
    shares = np.linspace(0, 1, 2001)
    values, ranges = quantiles(sketch, shares), body(sketch)
    edges = sketch.bins(max_bins).edges
    missing, errors = np.ravel(sketch.missing), np.ravel(sketch.error_bound)
    for place, column in enumerate(columns):
        axes, index = figure.add_subplot(down, across, place + 1), column.index
        title = shorten(printable(column.name), 32)
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=16, parse_math=False)
        caption = f"{missing[index]:,} missing"
        if not np.isnan(values[0, index]):
            extremes = " to ".join(format_values(values[[0, -1], index], column.kind))
            error = f"rank ±{format_error(errors[index])}" if errors[index] else "exact"
            caption = f"{extremes}, {caption}, {error}"
        if column.kind.is_category:
            caption += f", shares short by up to {format_error(errors[index])}" * bool(
                errors[index]
            )
            _bars(axes, leaders(sketch, column, MAX_LEADERS))
        else:
            _panel(axes, values[:, index], shares, edges[index], ranges[:, index])
        if column.kind.is_time and not np.isnan(values[0, index]):
            _mark_times(axes, ranges[:, index], column.kind)
        size = 6.5 if column.kind.is_time else 8
        axes.text(0, 1.03, caption, transform=axes.transAxes, fontsize=size, color=INK)
    figure.legend(
        [Line2D([], [], color=CURVE, linewidth=2), Line2D([], [], color=EDGE, linewidth=1)],
        ["share at or below the value (middle 99%)", f"edges of up to {max_bins} bins"],
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize=9,
    )
    return figure


def _bars(axes: Axes, shares: Sequence[tuple[str, float]]) -> None:
    axes.barh(range(len(shares)), [share for _, share in shares], color=CURVE)
    axes.set_yticks(range(len(shares)), [name for name, _ in shares], parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)


def _mark_times(axes: Axes, extent: NDArray[np.float64], kind: Kind) -> None:
    """Three ticks, on whole days, minutes or seconds if the range allows."""
    low, high = extent
    step = next((size for size in MICROSECONDS.values() if high - low >= 6 * size), 1)
    ticks = np.unique(np.round((low + (high - low) * np.array([0.15, 0.5, 0.85])) / step) * step)
    axes.set_xticks(ticks, [text.replace("T", "\n") for text in format_values(ticks, kind)])


def _panel(
    axes: Axes,
    values: NDArray[np.float64],
    shares: NDArray[np.float64],
    edges: NDArray[np.float64],
    extent: NDArray[np.float64],
) -> None:
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    axes.tick_params(labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(INK)
    if np.isnan(extent).any():
        axes.set_xticks([])
        axes.text(0.5, 0.5, "no finite values", transform=axes.transAxes, ha="center", color=INK)
        return
    low, high = extent.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    margin = 0.03 * (high - low) or max(1, abs(low) / 100)
    left, right = low - margin, high + margin
    axes.set_xlim(left, right)
    bounds = np.concatenate([[left], np.clip(edges, left, right), [right]])
    for start, stop in zip(bounds[::2], bounds[1::2], strict=False):
        axes.axvspan(start, stop, color=BAND, linewidth=0)
    axes.vlines(edges[(left < edges) & (edges < right)], 0, 1.02, color=EDGE, linewidth=0.6)
    beyond = left - margin, right + margin
    along = np.concatenate([beyond[:1], values.clip(*beyond), beyond[1:]])
    axes.step(along, [0, *shares, 1], where="post", color=CURVE, linewidth=1.8)
