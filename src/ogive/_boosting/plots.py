"""Pictures of a booster's history, and of its columns' importance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import NDArray

from ogive._sketch.display.figures import (
    CURVE,
    EDGE,
    INK,
    MAX_MAGNITUDE,
    add_caption,
    as_label,
    draw_shares,
    new_figure,
    with_keys,
)

_REFUSED = "#c0392b"
_WIDEST_LINEAR = 50  # the ratio of largest to least value, past which a scale is logarithmic


class _Series(NamedTuple):
    step: str  # what it has a value for
    color: str
    label: str


# By the first word of a key of the history. The rest of the key names a metric.
_SERIES = {
    "train": _Series("round", CURVE, "training rows"),
    "validation": _Series("round", EDGE, "validation rows"),
    "batch": _Series("update", "#2a9d8f", "each batch, before it is learned"),
    "guard": _Series("update", EDGE, "validation rows"),
}


def draw_history(history: Mapping[str, NDArray[Any]]) -> Figure:
    """A panel for the loss and for each metric: by round, and then by update."""
    curves: dict[tuple[str, str], dict[_Series, NDArray[np.float64]]] = {}
    for key, values in history.items():
        source, _, metric = key.partition("_")
        if (series := _SERIES.get(source)) and (key == "train" or not np.isnan(values).all()):
            curves.setdefault((series.step, metric), {})[series] = values
    # By round or by update, then the loss first, and the metrics in their own order.
    order = sorted(curves, key=lambda panel: (panel[0], bool(panel[1])))
    by_round = sum(step == "round" for step, _ in order)
    across = min(max(by_round, len(order) - by_round) if len(order) > 3 else len(order), 4)
    titles = [f"{metric or 'loss'} by {step}" for step, metric in order]
    figure, panels = new_figure(titles, across, (4.4, 2.9))
    is_refused = ~np.asarray(history.get("accepted", ()), bool)
    keys: dict[str, Line2D] = {}
    for axes, (step, metric) in zip(panels, order, strict=True):
        own = curves[step, metric]
        _draw_curves(axes, own)
        keys |= {each.label: Line2D([], [], color=each.color, label=each.label) for each in own}
        caption = f"{max(map(len, own.values())):,} {step}s"
        if step == "update" and len(is_refused):
            caption += f", {is_refused.sum():,} refused"
            _mark(axes, np.flatnonzero(is_refused) + 1)
        add_caption(axes, caption)
    if is_refused.any():
        keys["refused"] = Line2D([], [], color=_REFUSED, linestyle=":", label="refused")
    return with_keys(figure, *keys.values(), across=2 * across)


def draw_importances(importances: Mapping[str | int, float], most: int) -> Figure:
    ranked = sorted(importances.items(), key=lambda pair: -pair[1])
    shares = [
        (as_label(key) if isinstance(key, str) else f"column {key}", share)
        for key, share in ranked[:most]
    ]
    figure, (axes,) = new_figure(["importance"], 1, (6.5, 0.7 + 0.22 * len(shares)))
    draw_shares(axes, shares)
    axes.set_xlim(0, 1.05 * (shares[0][1] or 1))
    axes.set_ylim(len(shares) - 0.4, -0.6)
    caption = "share of the gain of all splits"
    if rest := [share for _, share in ranked[most:]]:
        caption += f"; {sum(rest):.1%} is in {len(rest):,} more"
    add_caption(axes, caption)
    return figure


def _draw_curves(axes: Axes, curves: Mapping[_Series, NDArray[np.float64]]) -> None:
    drawn = []
    for series, values in curves.items():
        is_drawn = np.abs(values) <= MAX_MAGNITUDE
        padded = np.pad(is_drawn, 1)
        axes.plot(
            np.arange(1, len(values) + 1),
            np.where(is_drawn, values, np.nan),
            color=series.color,
            linewidth=1.8 if len(values) <= 500 else 0.6,
            marker=".",
            markevery=is_drawn & ~padded[:-2] & ~padded[2:],  # no line leads to these
        )
        drawn.append(values[is_drawn])
    if len(every := np.concatenate(drawn)) and 0 < _WIDEST_LINEAR * every.min() < every.max():
        axes.set_yscale("log")  # or one wild batch would flatten all others
    count = max(map(len, curves.values()))
    axes.set_xlim(0.5 - count / 100, count * 1.01 + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.tick_params(which="both", labelsize=8, colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(INK)


def _mark(axes: Axes, updates: NDArray[np.intp]) -> None:
    full_height = axes.get_xaxis_transform()
    axes.vlines(updates, 0, 1, _REFUSED, ":", linewidth=1, transform=full_height, zorder=1)
