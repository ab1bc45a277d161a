"""The options by which `ogive bins` and `ogive bucketize` cut a sketch, and files of bins."""

from collections.abc import Sequence
from pathlib import Path

import click

import ogive
from ogive._cli import options
from ogive._cli.saved import load

Budget = tuple[str | None, int]  # a column's name, or None for all others; and its most bins


def _budget(text: str) -> Budget:
    name, equals, number = text.rpartition("=")
    try:
        return name if equals else None, int(number)
    except ValueError:
        raise ValueError(f"{text!r} is neither a whole number nor COLUMN=N") from None


budgets = click.option(
    "--max-bins",
    "budgets",
    type=_budget,
    multiple=True,
    metavar="[COLUMN=]N",
    help="The most bins to cut in each column, or in one.  [default: 255]",
)
like = click.option(
    "--like", type=options.INPUT, metavar="JSON", help="Keep these earlier bins' codes and budgets."
)


def cut(sketch: ogive.Sketch, budgets: Sequence[Budget], like: Path | None) -> ogive.Bins:
    max_bins: dict[str | None, int] = dict(budgets)
    usual = max_bins.pop(None, None)
    if max_bins and usual is not None:
        max_bins = dict.fromkeys(sketch.columns or (), usual) | max_bins
    try:
        earlier = None if like is None else _read_json(like)
    except ValueError as error:
        raise ValueError(f"--like takes the JSON that `ogive bins` wrote; {error}") from error
    return sketch.bins(max_bins or usual, like=earlier)


def load_bins(path: Path, budgets: Sequence[Budget]) -> ogive.Bins:
    """Bins from their JSON, or cut from a sketch, whose metadata they then have."""
    if not _is_json(path):
        sketch = load(path, ogive.Sketch)
        bins = cut(sketch, budgets, None)
        bins.metadata = sketch.metadata
        return bins
    if budgets:
        raise ValueError(f"{path} already holds edges; --max-bins applies to a sketch")
    return _read_json(path)


def _is_json(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(64).lstrip().startswith(b"{")


def _read_json(path: Path) -> ogive.Bins:
    try:
        return ogive.Bins.from_json(path.read_text("utf-8"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
