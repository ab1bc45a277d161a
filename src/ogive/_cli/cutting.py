"""The options by which `ogive bins` and `ogive bucketize` cut a sketch, and files of bins."""

from collections.abc import Sequence
from pathlib import Path

import click

import ogive
from ogive._cli import options
from ogive._cli.saved import load_bins_or_sketch
from ogive._cli.writing import DASH
from ogive._input.reading.pipes import piped_stdin

Budget = tuple[str | None, int]  # a column's name, or None for all others; and its most bins


def _budget(text: str) -> Budget:
    name, equals, number = text.rpartition("=")
    try:
        return name if equals else None, int(number)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor COLUMN=N") from None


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


def load_bins(path: Path, budgets: Sequence[Budget], like: Path | None = None) -> ogive.Bins:
    """Saved bins, or bins cut from a sketch, whose metadata they then have."""
    found = _read(path)
    if isinstance(found, ogive.Bins):
        if budgets or like:
            option = "--max-bins" if budgets else "--like"
            raise ValueError(f"{path} already holds edges; {option} applies to a sketch")
        return found
    earlier = None if like is None else _read(like)
    if isinstance(earlier, ogive.Sketch):
        raise ValueError(f"--like takes the JSON that `ogive bins` wrote, but {like} is a sketch")
    max_bins: dict[str | None, int] = dict(budgets)
    usual = max_bins.pop(None, None)
    if max_bins and usual is not None:
        max_bins = dict.fromkeys(found.columns or (), usual) | max_bins
    bins = found.bins(max_bins or usual, like=earlier)
    bins.metadata = found.metadata
    return bins


def _read(path: Path) -> ogive.Bins | ogive.Sketch:
    data = piped_stdin().read() if path == DASH else path.read_bytes()
    if not data.lstrip().startswith(b"{"):
        return load_bins_or_sketch(path, data)
    try:
        return ogive.Bins.from_json(data.decode())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
