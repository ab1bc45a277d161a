"""The --plot option. Matplotlib is slow to import, so only drawing does."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ogive
from ogive._base.files import replacing
from ogive._base.limits import MAX_PANELS
from ogive._cli.claiming import PICTURE, claim
from ogive._input.reading.locations import Location
from ogive._sketch.display.description import USUAL_SHARES
from ogive._sketch.display.shapes import Column

FORMATS = (".png", ".svg", ".pdf")


def drawing_of(
    saved: Any, summary: Any, columns: Sequence[Column], shares: list[float], max_bins: int
) -> Any:
    """For `show`: a window over time, the worst keys of groups, or a sketch's bins.

    `summary` is the saved sketch, or the saved window's panes merged.
    """
    from ogive._sketch.display.monitors import draw_worst_keys
    from ogive._sketch.display.plots import draw_bins

    if tuple(shares) == USUAL_SHARES:  # whose extremes would flatten the rest
        shares = [0.5, 0.9, 0.99]
    if isinstance(saved, ogive.Window) and not all(each.kind.is_category for each in columns):
        return saved._plot(shares, 6, columns)
    if isinstance(summary, ogive.GroupedSketch):
        return draw_worst_keys(summary, max(shares), 15, columns)
    return draw_bins(summary[[0]] if summary._schema.is_vector else summary, columns, max_bins)


def save_picture(
    draw: Callable[[], Any], n_columns: int, output: Path, inputs: Sequence[Location], force: bool
) -> None:
    with claim(output, PICTURE, inputs, force):
        if output.suffix.lower() not in FORMATS:
            raise ValueError(f"{output}: end the name in one of {', '.join(FORMATS)}")
        if n_columns > MAX_PANELS:
            raise ValueError(f"a plot holds {MAX_PANELS} columns; choose them with --columns")
        with replacing(output) as draft:
            draw().savefig(draft, format=output.suffix[1:].lower(), dpi=130)
