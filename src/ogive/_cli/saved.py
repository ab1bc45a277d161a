"""Opening the files that earlier commands wrote."""

import sys
from pathlib import Path
from typing import TypeVar

import ogive
from ogive._cli.writing import DASH

Saved = TypeVar("Saved")


def load(path: Path, kind: type[Saved]) -> Saved:
    if path == DASH and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("- stands for stdin, and nothing is piped to it")
    try:
        thing = ogive.from_bytes(sys.stdin.buffer.read()) if path == DASH else ogive.load(path)
    except ogive.CheckpointError as error:
        raise ValueError(f"{path}: {error}") from error
    if not isinstance(thing, kind):
        raise ValueError(f"{path} holds a {type(thing).__name__}, not a {kind.__name__}")
    return thing


def load_bins(path: Path, max_bins: int | None) -> ogive.Bins:
    """Bins from their JSON, or cut from a sketch, whose metadata they then have."""
    with path.open("rb") as file:
        is_json = file.read(64).lstrip().startswith(b"{")
    if not is_json:
        sketch = load(path, ogive.Sketch)
        bins = sketch.bins(255 if max_bins is None else max_bins)
        bins.metadata = sketch.metadata
    elif max_bins is not None:
        raise ValueError(f"{path} already holds edges; --max-bins applies to a sketch")
    else:
        try:
            bins = ogive.Bins.from_json(path.read_text("utf-8"))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    return bins


def column_names(columns: list[str] | None, path: Path) -> list[str]:
    """The names to look for in files."""
    if columns is None:
        raise ValueError(f"{path} has no column names; make it from a frame or from files")
    return columns
