"""Pictures for monitoring: a window's quantiles over time, and the worst keys of groups."""

import datetime
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from ogive._base.limits import MAX_PANELS
from ogive._input import Kind
from ogive._sketch.display.figures import (
    BAR,
    CURVE,
    EDGE,
    INK,
    MAX_MAGNITUDE,
    add_caption,
    as_label,
    new_figure,
    with_keys,
)
from ogive._sketch.display.formats import MICROSECONDS, format_key, format_values, heading_of
from ogive._sketch.display.shapes import Column, as_numbers_again, columns_of, quantiles

_Doubles = NDArray[np.float64]
_dates: Any = dates  # which has no annotations
_DAYS = -700_000, 2_900_000  # days from 1970, within the years 1 to 9999 that an axis can show


class Timeline(NamedTuple):
    """A window's panes."""

    sketches: Mapping[int, Any]  # of those with rows, by number
    first: int
    stop: int
    step: int | None  # in microseconds
    is_zoned: bool


def draw_window(
    timeline: Timeline,
    merged: Any,
    shares: Sequence[float],
    top: int,
    columns: Sequence[Column] | None = None,
) -> Figure:
    """A panel for each column. If `merged` has keys, one for each of a column's worst `top`."""
    columns, shares = _with_quantiles(merged, columns), sorted({*shares})
    if not 0 < len(shares) <= MAX_PANELS:
        raise ValueError(f"a plot holds from 1 to {MAX_PANELS} quantiles, not {len(shares):,}")
    subjects: list[tuple[str, Column, list[Any]]] = []  # a title, a column, and any key
    if keys := getattr(merged, "keys", None):
        values, top = _by_key(merged, shares[-1]), min(top, MAX_PANELS // len(columns))
        for column in columns:
            for place in _worst(values[:, column.index], shares[-1], top):
                subjects.append((_label(merged, keys[place]), column, [keys[place]]))
    subjects = subjects or [(column.name, column, []) for column in columns]
    across = len(subjects) if len(subjects) <= 3 else math.ceil(math.sqrt(len(subjects)))
    size = (7, 3.2) if len(subjects) == 1 else (4.2, 2.7)
    figure, panels = new_figure([title for title, _, _ in subjects], across, size)
    colors: Any = colormaps["viridis"](np.linspace(0.8, 0, len(shares)))
    if len(shares) <= 3:
        colors = ["#8a97a8", CURVE, EDGE][-len(shares) :]
    width = merged._schema.n_columns
    found: dict[tuple[Any, ...], _Doubles] = {}  # by key, for all columns
    for axes, (_, column, key) in zip(panels, subjects, strict=True):
        whole = merged[key[0]] if key else merged
        if (own := tuple(key)) not in found:
            found[own] = _by_pane(timeline, key, shares, width)
        _draw_steps(axes, timeline, steps := found[own][:, :, column.index], colors, column.kind)
        caption = f"n={np.reshape(whole.count, (-1, width))[:, column.index].sum():,}"
        if key and merged._schema.names:
            caption = f"{as_label(column.name)}, {caption}"
        add_caption(axes, caption + ", some infinite" * bool(np.isinf(steps).any()))
    lines = [
        Line2D([], [], color=color, linewidth=2, label=f"{heading_of(share)} of each pane")
        for share, color in zip(shares, colors, strict=True)
    ]
    return with_keys(figure, *lines, across=min(len(lines), 4))


def draw_worst_keys(
    groups: Any, share: float, top: int, columns: Sequence[Column] | None = None
) -> Figure:
    """A panel for each column, with a bar for each of its worst keys."""
    columns, keys = _with_quantiles(groups, columns), groups.keys
    across = len(columns) if len(columns) <= 2 else math.ceil(math.sqrt(len(columns)))
    size = 6, 0.9 + 0.24 * max(min(top, len(keys)), 5)
    figure, panels = new_figure([column.name for column in columns], across, size)
    values, medians = _by_key(groups, share), _by_key(groups, 0.5)
    counts = np.reshape(groups.count, values.shape)
    for axes, column in zip(panels, columns, strict=True):
        worst = _worst(values[:, column.index], share, top)
        ends, middles = values[worst, column.index], medians[worst, column.index]
        finite = np.append(ends, middles)
        finite = finite[abs(finite) <= MAX_MAGNITUDE]
        is_date = column.kind in (Kind.DATETIME, Kind.ZONED) and len(finite)
        base = finite.min() if is_date else 0
        low, high = finite.min(initial=base), finite.max(initial=base)
        rows = range(len(worst))
        axes.barh(rows, ends.clip(low, high) - base, 0.7, base, color=BAR)
        axes.plot(middles.clip(low, high), rows, "|", color=CURVE, markersize=9, markeredgewidth=2)
        axes.set_yticks(rows, [_label(groups, keys[place]) for place in worst], parse_math=False)
        axes.set_ylim(max(len(worst), 5) - 0.5, -0.5)
        pairs = zip(format_values(ends, column.kind), counts[worst, column.index], strict=True)
        notes = axes.secondary_yaxis("right")
        notes.set_yticks(rows, [f"{text}  (n={count:,})" for text, count in pairs])
        notes.tick_params(labelsize=8, colors=INK, length=0)
        notes.spines["right"].set_visible(False)
        _style(axes, axes.xaxis, column.kind)
        side = "highest" if share >= 0.5 else "lowest"
        some = f"the {len(worst)} {side} of {len(keys):,} keys"
        add_caption(axes, some if len(worst) < len(keys) else f"all keys, the {side} first")
    median = Line2D([], [], color=CURVE, marker="|", markeredgewidth=2, linewidth=0, label="median")
    return with_keys(figure, Patch(color=BAR, label=heading_of(share)), median)


def _with_quantiles(sketch: Any, columns: Sequence[Column] | None) -> list[Column]:
    columns = columns_of(sketch._schema) if columns is None else columns
    if not (chosen := [column for column in columns if not column.kind.is_category]):
        raise ValueError(
            "there is no column of numbers or times, whose quantiles a plot could show"
        )
    if len(chosen) > MAX_PANELS:
        raise ValueError(f"a plot holds from 1 to {MAX_PANELS} columns, not {len(chosen):,}")
    return chosen


def _by_key(groups: Any, share: float) -> _Doubles:
    """[key, column]"""
    return as_numbers_again(groups.quantile(share)).reshape(-1, groups._schema.n_columns)


def _by_pane(timeline: Timeline, key: list[Any], shares: Sequence[float], width: int) -> _Doubles:
    """[pane, share, column], of all rows or of the one key in the list."""
    found = np.full((timeline.stop - timeline.first, len(shares), width), np.nan)
    for number, sketch in timeline.sketches.items():
        if key[0] in sketch if key else not hasattr(sketch, "keys"):
            found[number - timeline.first] = quantiles(sketch[key[0]] if key else sketch, shares)
    return found


def _worst(values: _Doubles, share: float, top: int) -> NDArray[np.intp]:
    """The places of the highest values, or for a share below a half the lowest. NaN is neither."""
    order = np.argsort(-values if share >= 0.5 else values, kind="stable")[:top]
    return order[~np.isnan(values[order])]


def _label(groups: Any, key: Any) -> str:
    return as_label(format_key(key, *groups._state.keys.kinds))


def _draw_steps(axes: Axes, timeline: Timeline, values: _Doubles, colors: Any, kind: Kind) -> None:
    """`values` are [pane, share]. A pane with no rows is a gap."""
    edges = _mark_panes(axes, timeline)
    for own, color in zip(values.T, colors, strict=True):
        own = np.where(abs(own) <= MAX_MAGNITUDE, own, np.nan)
        axes.plot(edges.repeat(2)[1:-1], own.repeat(2), color=color, linewidth=1.5)
    axes.set_xlim(edges[0], edges[-1])
    _style(axes, axes.yaxis, kind)


def _mark_panes(axes: Axes, timeline: Timeline) -> _Doubles:
    """Label the axis in dates, or else in panes from the newest. Return the panes' edges on it."""
    edges = np.arange(timeline.stop - timeline.first + 1.0)
    if (step := timeline.step or 0) * (len(edges) - 1) >= MICROSECONDS["s"]:
        days = (timeline.first + edges) * (step / MICROSECONDS["D"])
        if _DAYS[0] < days[0] and days[-1] < _DAYS[1]:
            locator = _dates.AutoDateLocator(datetime.UTC, 3, 7)
            axes.xaxis.set_major_locator(locator)
            formatter = _dates.ConciseDateFormatter(locator, datetime.UTC, show_offset=False)
            axes.xaxis.set_major_formatter(formatter)
            ends = np.array([timeline.first * step, timeline.stop * step], np.float64)
            label = " to ".join(format_values(ends, Kind.DATETIME)).replace("T", " ")
            axes.set_xlabel(label + " UTC" * timeline.is_zoned, fontsize=8, color=INK)
            shifted: _Doubles = days + _dates.date2num(datetime.date(1970, 1, 1))
            return shifted
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlabel("panes, to the newest", fontsize=8, color=INK)
    return edges - len(edges) + 1.5


def _style(axes: Axes, of_values: Axis, kind: Kind) -> None:
    axes.tick_params(labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(INK)
    of_values.set_major_locator(MaxNLocator(3 if kind.is_time else 5, steps=[1, 2, 5, 10]))
    if kind.is_time:
        of_values.set_major_formatter(
            FuncFormatter(lambda at, _: format_values(np.array([at]), kind)[0].replace("T", "\n"))
        )
