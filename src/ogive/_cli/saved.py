"""Opening the files that earlier commands wrote."""

from pathlib import Path
from typing import Any, TypeVar

import ogive
from ogive._cli.writing import DASH
from ogive._input.reading.pipes import piped_stdin

Saved = TypeVar("Saved")
AnySketch = ogive.Sketch | ogive.GroupedSketch


def load(path: Path, kind: type[Saved]) -> Saved:
    return _as_kind(_read(path), kind, path)


def load_sketch(path: Path, *, or_window: bool = False) -> AnySketch:
    return as_sketch(_read(path), path, or_window=or_window)


def as_sketch(thing: Any, path: Path, *, or_window: bool) -> AnySketch:
    """Grouped or not. A window, where one will do, gives its panes merged."""
    if or_window and isinstance(thing, ogive.Window):
        thing = thing.merged()
    return thing if isinstance(thing, ogive.GroupedSketch) else _as_kind(thing, ogive.Sketch, path)


def _read(path: Path) -> Any:
    try:
        return ogive.from_bytes(piped_stdin().read()) if path == DASH else ogive.load(path)
    except ogive.CheckpointError as error:
        raise ValueError(f"{path}: {error}") from error


def _as_kind(thing: Any, kind: type[Saved], path: Path) -> Saved:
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
