"""Pictures of sketches: a panel for each column."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from ogive._base.limits import MAX_PANELS
from ogive._input import Kind
from ogive._sketch.display.figures import (
    BAND,
    BAR,
    CURVE,
    EDGE,
    INK,
    MAX_MAGNITUDE,
    add_caption,
    draw_shares,
    new_figure,
    with_keys,
)
from ogive._sketch.display.formats import MICROSECONDS, format_bounds, format_error, format_values
from ogive._sketch.display.shapes import (
    Column,
    SketchLike,
    body,
    category_label,
    columns_of,
    leaders,
    quantiles,
)
from ogive._sketch.distances import Cause, Distance

MAX_LEADERS = 8
SHARES = np.linspace(0, 1, 2001)
_Doubles = NDArray[np.float64]


def draw_bins(sketch: SketchLike, columns: Sequence[Column], max_bins: int) -> Figure:
    edges = sketch.bins(max_bins).edges

    def bands(axes: Axes, column: Column, _extent: _Doubles) -> None:
        own, (left, right) = edges[column.index], axes.get_xlim()
        bounds = np.concatenate([[left], np.clip(own, left, right), [right]])
        for start, stop in zip(bounds[::2], bounds[1::2], strict=False):
            axes.axvspan(start, stop, color=BAND, linewidth=0)
        axes.vlines(own[(left < own) & (own < right)], 0, 1.02, color=EDGE, linewidth=0.6)

    key = Line2D([], [], color=EDGE, linewidth=1, label=f"edges of up to {max_bins} bins")
    return _draw(sketch, columns, bands, key)


def draw_histograms(sketch: SketchLike, n_bars: int) -> Figure:
    def bars(axes: Axes, column: Column, extent: _Doubles) -> None:
        own = sketch[[column.index]]
        edges = _even_edges(extent, quantiles(own, SHARES)[:, 0], n_bars)
        weights = own.histogram(edges)[0]
        axes.stairs(0.9 * weights / (weights.max() or 1), edges, fill=True, color=BAR)

    key = Patch(color=BAR, label="histogram, to its own scale")
    return _draw(sketch, columns_of(sketch._schema), bars, key)


def draw_drift(
    old: SketchLike, new: SketchLike, changes: Sequence[tuple[Column, Column | None, Distance]]
) -> Figure:
    figure, panels = _lay_out([before for before, _, _ in changes])
    for axes, (before, after, (low, high, psi, cause)) in zip(panels, changes, strict=True):
        sides, kind = [old[[before.index]]], before.kind
        if after is not None and cause is not Cause.KIND and np.any(new.count):
            sides.append(new[[after.index]])
            kind = kind if sides[0].count[0] else after.kind
        caption = f"distance {' to '.join(format_bounds(low, high))}, PSI {psi:.3f}"
        add_caption(axes, caption if cause is Cause.VALUES else f"{caption}: {cause}")
        if kind.is_category:
            _paired_bars(axes, *(_shares_by_value(side) for side in sides))
            continue
        ends = np.concatenate([body(side)[:, 0] for side in sides])
        if _frame(axes, np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)]), kind):
            for side, color in zip(sides, (CURVE, EDGE), strict=False):
                _curve(axes, quantiles(side, SHARES)[:, 0], color)
    return with_keys(figure, Patch(color=CURVE, label="old"), Patch(color=EDGE, label="new"))


def _draw(
    sketch: SketchLike,
    columns: Sequence[Column],
    draw_behind: Callable[[Axes, Column, _Doubles], None],
    key: Any,
) -> Figure:
    figure, panels = _lay_out(columns)
    values, ranges = quantiles(sketch, SHARES), body(sketch)
    missing, errors = np.ravel(sketch.missing), np.ravel(sketch.error_bound)
    for axes, column in zip(panels, columns, strict=True):
        index = column.index
        caption, error = f"{missing[index]:,} missing", errors[index]
        if not np.isnan(values[0, index]):
            extremes = " to ".join(format_values(values[[0, -1], index], column.kind))
            caption = f"{extremes}, {caption}, {'rank ±' * bool(error)}{format_error(error)}"
        if column.kind.is_category:
            caption += f", shares short by up to {format_error(error)}" * bool(error)
            draw_shares(axes, leaders(sketch, column, MAX_LEADERS))
        elif _frame(axes, ranges[:, index], column.kind):
            draw_behind(axes, column, ranges[:, index].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))
            _curve(axes, values[:, index], CURVE)
        add_caption(axes, caption, 6.5 if column.kind.is_time else 8)
    label = "share at or below the value (middle 99%)"
    return with_keys(figure, Line2D([], [], color=CURVE, linewidth=2, label=label), key)


def _lay_out(columns: Sequence[Column]) -> tuple[Figure, list[Axes]]:
    if not 0 < len(columns) <= MAX_PANELS:
        raise ValueError(f"a plot holds from 1 to {MAX_PANELS} columns, not {len(columns):,}")
    across = len(columns) if len(columns) <= 3 else math.ceil(math.sqrt(len(columns)))
    return new_figure([column.name for column in columns], across)


def _even_edges(extent: _Doubles, values: _Doubles, most: int) -> _Doubles:
    """Whole values get as many to each bar, or the bars would make a comb."""
    low, high = extent
    if high - low < 2**40 and (values == np.floor(values)).all():
        step = max(math.ceil((high - low + 1) / most), 1)
        return np.asarray(low - 0.5 + step * np.arange(math.ceil((high - low + 1) / step) + 1))
    margin = 0 if low < high else max(0.05, abs(low) / 2000)
    return np.linspace(low - margin, high + margin, most + 1 if low < high else 2)


def _shares_by_value(sketch: SketchLike) -> dict[Any, float]:
    if not sketch.count[0]:
        return {}
    values, weights = sketch.categories()
    return dict(zip(values, (weights / sketch.total_weight[0]).tolist(), strict=True))


def _paired_bars(axes: Axes, old: dict[Any, float], new: dict[Any, float] | None = None) -> None:
    new = new or {}
    shown = sorted(old | new, key=lambda each: -max(old.get(each, 0), new.get(each, 0)))
    names = [category_label(value) for value in shown[:MAX_LEADERS]]
    draw_shares(axes, [(name, 0) for name in names])
    for side, shift, color in ((old, -0.2, CURVE), (new, 0.2, EDGE)):
        shares = [side.get(value, 0) for value in shown[:MAX_LEADERS]]
        axes.barh(np.arange(len(names)) + shift, shares, 0.4, color=color)


def _mark_times(axes: Axes, extent: NDArray[np.float64], kind: Kind) -> None:
    """Three ticks, on whole days, minutes or seconds if the range allows."""
    low, high = extent
    step = next((size for size in MICROSECONDS.values() if high - low >= 6 * size), 1)
    ticks = np.unique(np.round((low + (high - low) * np.array([0.15, 0.5, 0.85])) / step) * step)
    axes.set_xticks(ticks, [text.replace("T", "\n") for text in format_values(ticks, kind)])


def _frame(axes: Axes, extent: _Doubles, kind: Kind) -> bool:
    """Set the axes up for cumulative curves. Return whether there is anything to draw."""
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
        return False
    low, high = extent.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    margin = 0.03 * (high - low) or max(1, abs(low) / 100)
    axes.set_xlim(low - margin, high + margin)
    if kind.is_time:
        _mark_times(axes, extent, kind)
    return True


def _curve(axes: Axes, values: _Doubles, color: str) -> None:
    left, right = axes.get_xlim()
    beyond = left - (right - left) / 30, right + (right - left) / 30
    along = np.concatenate([beyond[:1], values.clip(*beyond), beyond[1:]])
    if not np.isnan(values[0]):
        axes.step(along, [0, *SHARES, 1], where="post", color=color, linewidth=1.8)
