"""Opening the files that earlier commands wrote."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import ogive
from ogive._base.notes import note, plural
from ogive._cli import windows
from ogive._cli.counting.ledger import KEY, Ledger
from ogive._cli.writing import DASH
from ogive._input.reading.pipes import piped_stdin

Saved = TypeVar("Saved")
AnySketch = ogive.Sketch | ogive.GroupedSketch


def load(path: Path, kind: type[Saved]) -> Saved:
    return _as_kind(_read(path), kind, path)


def load_sketch(path: Path) -> AnySketch:
    return as_sketch(load_counts(path), path)


def load_bins_or_sketch(path: Path, data: bytes) -> "ogive.Bins | ogive.Sketch":
    thing = _read(path, data)
    if isinstance(thing, ogive.Bins):
        return thing
    is_counts = isinstance(thing, AnySketch | ogive.Window)
    return _as_kind(as_sketch(thing, path) if is_counts else thing, ogive.Sketch, path)


def as_sketch(thing: AnySketch | ogive.Window, path: Path) -> AnySketch:
    """Grouped or not, with a note on the rows that it lacks. A window gives its panes merged."""
    record = thing.metadata.get(KEY)
    if isinstance(record, dict) and (record.get("n_bad_rows") or record.get("n_bad_cells")):
        ledger = Ledger.of(thing)
        assert ledger is not None
        rows, cells = plural(ledger.n_bad_rows, "bad row"), plural(ledger.n_bad_cells, "bad cell")
        note(f"Warning: {path} has skipped {rows} of a pipe, and counted {cells} as missing")
    if not isinstance(thing, ogive.Window):
        if isinstance(record, dict) and record.get("is_unfinished"):
            note(f"{path} has only the start of a pipe, which was stopped or is still being read")
        return thing
    note(f"{path} is {windows.about(thing)}")
    sketch: AnySketch = thing.merged()
    sketch.metadata = thing.metadata
    if ledger := Ledger.of(sketch):  # blank rows have no time, and so lie in no pane
        files = [replace(entry, n_blank=0) for entry in ledger.files]
        replace(ledger, files=files, time=None).attach(sketch)
    return sketch


def load_counts(path: Path, data: bytes | None = None) -> AnySketch | ogive.Window:
    """Whatever `ogive sketch` writes, as it is."""
    thing = _read(path, data)
    if isinstance(thing, ogive.GroupedSketch | ogive.Window):
        return thing
    return _as_kind(thing, ogive.Sketch, path)


def _read(path: Path, data: bytes | None = None) -> Any:
    """From `data`, if a pipe has given its bytes already."""
    if data is None and path == DASH:
        data = piped_stdin().read()
    try:
        return ogive.load(path) if data is None else ogive.from_bytes(data)
    except ogive.CheckpointError as error:
        raise ValueError(f"{path}: {error}") from error


def _as_kind(thing: Any, kind: type[Saved], path: Path) -> Saved:
    if not isinstance(thing, kind):
        raise ValueError(f"{path} holds a {type(thing).__name__}, not a {kind.__name__}")
    return thing


def column_names(columns: list[str] | None, path: Path) -> list[str]:
    """The names to look for in files."""
    if columns is None:
        raise ValueError(f"{path} has no column names; make it from a frame or from files")
    return columns
