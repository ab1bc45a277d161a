"""`ogive sketch`."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ogive._base.notes import note, plural
from ogive._cli import windows
from ogive._cli.claiming import SKETCH, holds
from ogive._cli.counting.census import Census, about
from ogive._cli.counting.hashing import Hasher, snapshots
from ogive._cli.counting.ledger import Ledger
from ogive._cli.options import check_same
from ogive._cli.saved import AnySketch, load_counts
from ogive._cli.signals import deferred_signals
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import partial_path
from ogive._input.reading.columns.choosing import split_names
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.window import Window

Counts = AnySketch | Window


@dataclass(frozen=True)
class Sketching:
    """The options of both `sketch` and `compare`."""

    columns: Sequence[str]
    exclude: Sequence[str]
    weight: str | None
    by: Sequence[str]
    epsilon: float | None
    max_categories: int | None
    reading: dict[str, Any]


@dataclass(frozen=True)
class Request(Sketching):
    """With `resume`, the options left out are the saved ones."""

    tails: float | Literal["none"] | None
    window: str | None
    step: str | None
    time: str | None
    resume: bool
    checkpoint_seconds: float
    gone: str | None


@dataclass
class Run:
    """Sketch and ledger are saved as one file, and only between batches, so they always agree."""

    sketch: Counts
    ledger: Ledger
    reader: TableReader
    census: Census
    is_resumed: bool
    n_before: int = 0  # the rows that earlier runs counted

    @property
    def goes_by_arrival(self) -> bool:
        return isinstance(self.sketch, Window) and self.ledger.time is None

    def count(self, partial: Path, checkpoint_seconds: float) -> None:
        ledger, reader, pending = self.ledger, self.reader, self.census.pending
        positions = [entry.position for entry in pending.values()]
        batches = reader.batches(ledger.needed, positions, widen=self.widen)
        rows, worth_keeping, can_stop = ledger.rows, partial.exists(), not self.census.has_pipe
        # A pipe may keep the run waiting, and there is no progress to save.
        deferring: Any = deferred_signals() if can_stop else nullcontext([])
        try:
            with (
                deferring as signals,
                Hasher(pending, ledger.needed, ledger.files) as hasher,
                progress_bar("Sketching") as show,
            ):
                if can_stop:  # from here on --resume finds this run, and not an older output
                    self.save(partial)
                due = time.monotonic() + checkpoint_seconds
                for batch, share in batches:
                    entry = hasher.advance(batch.source.path)
                    self.add(batch)
                    entry.advance(batch)
                    show(share, rows := rows + batch.cells.num_rows)
                    if signals or (can_stop and time.monotonic() >= due):
                        hasher.record()
                        self.save(partial)
                        due, worth_keeping = time.monotonic() + checkpoint_seconds, True
                    if signals:
                        note(f"Stopped after {plural(rows, 'row')}; --resume continues from there")
                        raise SystemExit(128 + signals[0])
        except (ValueError, OSError):
            if not worth_keeping:
                partial.unlink(missing_ok=True)
            raise

    def add(self, batch: FileRows) -> None:
        arguments = self.ledger.arguments(self.reader, batch)
        if isinstance(self.sketch, Window):
            times = windows.times_of(self.reader, batch, self.ledger.time)
            if self.ledger.time is None:
                self.sketch.advance(to=times)  # which no guard against wrong times then doubts
            self.sketch.update(*arguments, times=times)
        else:
            self.sketch.update(*arguments)

    def widen(self, added: list[str]) -> None:
        note(f"Added {', '.join(map(repr, added))}, which earlier rows count as missing")
        self.sketch._widened(added)
        self.ledger.columns = [*self.ledger.columns, *added]

    def save(self, path: Path) -> None:
        self.ledger.remember(self.reader)
        self.ledger.attach(self.sketch)
        self.sketch.save(path)

    def summary(self, output: Path) -> str:
        sketch, ledger, held = _merged(self.sketch), self.ledger, ""
        if isinstance(self.sketch, Window):
            held = f"; {sketch._state.n_rows:,} in {windows.about(self.sketch)}"
        added = f" ({ledger.rows - self.n_before:,} new)" if self.is_resumed else ""
        keys = f"{plural(len(sketch), 'key')}, " if isinstance(sketch, GroupedSketch) else ""
        return (
            f"{output}: {plural(ledger.rows, 'row')}{added}, "
            f"{plural(len(ledger.columns), 'column')}, {keys}"
            f"{plural(len(ledger.files), 'file')}{held}"
        )


def sketch_files(places: dict[Location, str], output: Path, request: Request) -> str:
    """Count the files into `output`, by way of a partial file that a later run can pick up."""
    partial = partial_path(output, request.resume)
    run = open_run(saved_run(output, request), snapshots(places), request)
    run.count(partial, request.checkpoint_seconds)
    run.save(output)
    partial.unlink(missing_ok=True)
    return run.summary(output)


def saved_run(output: Path, request: Request) -> tuple[Path, Counts] | None:
    """What --resume goes on with, and where it lies."""
    if (partial := partial_path(output, request.resume)).exists():
        return partial, load_counts(partial)
    has_output = request.resume and output.exists() and holds(output, SKETCH)
    return (output, load_counts(output)) if has_output else None


def open_run(
    saved: tuple[Path, Counts] | None, places: dict[Location, str], request: Request
) -> Run:
    if saved is None:
        if (request.step or request.time) and not request.window:
            raise ValueError("--step and --time need --window")
        run = _begin(TableReader(list(places), Dialect(**request.reading)), places, request)
    else:
        run = _resume(*saved, places, request)
    if run.goes_by_arrival and not all(isinstance(path, Pipe) for path in places):
        raise ValueError("a window of files needs --time, since only a pipe's rows arrive in time")
    return run


def _begin(reader: TableReader, places: dict[Location, str], request: Request) -> Run:
    by = reader.choose_keys(split_names(request.by, reader.chooser.owners))
    reserved = [*by, *([] if request.weight is None else [request.weight])]
    reserved += [windows.choose_time(reader, request.time)] if request.time else []
    columns = reader.choose_columns(request.columns, request.exclude, reserved)
    given = {name: getattr(request, name) for name in ("epsilon", "tails", "max_categories")}
    settings = {name: value for name, value in given.items() if value is not None}
    if request.tails == "none":
        settings["tails"] = None
    sketch: Counts = empty_sketch(reader.no_rows(columns), bool(by), settings)
    if request.window:
        sketch = windows.new_window(sketch, request.window, request.step)
    unused: list[str] | None = None if request.columns else []
    ledger = Ledger(
        columns, request.weight, reader.dialect, unused=unused, by=by, time=request.time
    )
    _record_skipped(reader, ledger, request, [*reader.sources[0].names, *reader.sources[0].fields])
    return Run(sketch, ledger, reader, ledger.admit(places, request.gone), False)


def empty_sketch(no_rows: Any, has_keys: bool, settings: dict[str, Any]) -> AnySketch:
    """Files without rows still leave named columns."""
    if has_keys:
        return GroupedSketch(**settings).update([], no_rows)
    return Sketch(**settings).update(no_rows)


def _record_skipped(reader: TableReader, ledger: Ledger, request: Request, seen: list[str]) -> None:
    """A column that only later files have is skipped with the advice to pass --allow-absent."""
    if ledger.unused is not None and not reader.dialect.allow_absent:
        excluded = split_names(request.exclude, reader.chooser.owners)
        known = {*seen, *ledger.needed, *excluded, *reader.chooser.leaves(excluded)}
        ledger.skipped = sorted({*ledger.skipped, *(reader.chooser.owners.keys() - known)})


def _resume(path: Path, counts: Counts, places: dict[Location, str], request: Request) -> Run:
    sketch = _merged(counts)
    if (ledger := Ledger.of(counts)) is None:
        raise ValueError(
            f"{path} does not say which files it counted; sketch the new ones apart, then merge"
        )
    saved: dict[str, Any] = {name: getattr(sketch, name) for name in ("epsilon", "max_categories")}
    saved |= {"tails": sketch.tails or "none", "weight": ledger.weight, "time": ledger.time}
    saved |= windows.settings_of(counts)
    for name, value in saved.items():
        check_same(path, name, getattr(request, name), value, "--resume")
    by = ",".join(split_names(request.by, ledger.by))
    check_same(path, "by", by or None, ",".join(ledger.by) or None, "--resume")
    ledger.amend_dialect(request.reading)
    ledger.check_columns(request.columns, request.exclude, "--resume")
    n_others = int(over_keys(sketch.count + sketch.missing).max(initial=0)) - ledger.rows
    if n_others > 0:
        note(
            f"Warning: {path} holds {plural(n_others, 'row')} from no file on its record; "
            "naming the files that they came from counts them again"
        )
    census = ledger.admit(places, request.gone)
    if _must_start_over(ledger, census, n_others > 0):
        run = _start_over(ledger, census, replace(request, **saved, by=ledger.by, gone=ledger.gone))
        run.sketch.metadata = counts.metadata
        return run
    reader = TableReader(list(census.pending), ledger.dialect)
    reader.allow_absent_keys(ledger.columns)
    run = Run(counts, ledger, reader, census, True, ledger.rows)
    ledger.prepare(reader, sketch._schema, np.flatnonzero(over_keys(sketch.count) == 0).tolist())
    if not request.columns:
        _record_skipped(reader, ledger, request, ledger.unused or [])
        excluded = reader.chooser.leaves(split_names(request.exclude, ledger.columns))
        known = {*ledger.needed, *excluded}
        if added := reader.list_other_columns(known, "the sketch", ledger.unused):
            run.widen(added)
    return run


def _must_start_over(ledger: Ledger, census: Census, has_other_rows: bool) -> bool:
    """A sketch can neither give rows back, nor take more of their cells."""
    dropped = [entry for entry in census.dropped if entry.has_rows]
    lost = [entry.place for entry in census.kept if entry.has_rows] + ["Python"] * has_other_rows
    if dropped:
        cause = about(dropped, "is gone or has changed")
    elif outgrown := ledger.outgrown_keys():
        cause = f"new folders give the key {min(outgrown)!r} another kind"
        if lost and not any(outgrown.values()):
            return False  # its new values are read as the old ones were, or refused
    elif ledger.skipped and ledger.dialect.allow_absent:
        cause = f"column {ledger.skipped[0]!r} was skipped"
    else:
        return False
    if not lost:
        note(f"Counting every file again, as {cause}")
        return True
    cause += f", and the rows from {lost[0]} cannot be counted again"
    if dropped or outgrown:
        raise ValueError(f"{cause}; to do without them, sketch afresh without --resume")
    note(f"Warning: {cause}, so it stays out")
    ledger.skipped = []
    return False


def _start_over(ledger: Ledger, census: Census, request: Request) -> Run:
    """An empty sketch for the files that are there now, less the columns that were left out."""
    places = {path: entry.place for path, entry in census.files.items()}
    reader = TableReader(list(places), ledger.dialect)
    unused = {*(ledger.unused or ())}.difference(ledger.skipped * ledger.dialect.allow_absent)
    present, in_use = unused & reader.chooser.owners.keys(), {*ledger.needed}
    excluded = [name for name in present if in_use.isdisjoint(reader.chooser.leaves([name]))]
    columns, exclude = ledger.columns * (ledger.unused is None), [*excluded, *request.exclude]
    return _begin(reader, places, replace(request, columns=columns, exclude=exclude))


def _merged(counts: Counts) -> AnySketch:
    return counts.merged() if isinstance(counts, Window) else counts


def over_keys(counts: Any) -> Any:
    return np.atleast_2d(counts).sum(axis=0)
