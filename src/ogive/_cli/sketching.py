"""`ogive sketch`."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ogive._base.notes import note, plural
from ogive._cli.claiming import SKETCH, holds
from ogive._cli.counting.census import Census
from ogive._cli.counting.hashing import Hasher
from ogive._cli.counting.ledger import Ledger
from ogive._cli.saved import AnySketch, load_sketch
from ogive._cli.signals import deferred_signals
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import partial_path
from ogive._input.reading.choosing import split_names
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch


@dataclass(frozen=True)
class Request:
    """The options of `ogive sketch`. With `resume`, those left out are the saved ones."""

    columns: Sequence[str]
    exclude: Sequence[str]
    weight: str | None
    by: Sequence[str]
    epsilon: float | None
    tails: float | Literal["none"] | None
    max_categories: int | None
    resume: bool
    checkpoint_seconds: float
    reading: dict[str, Any]
    gone: str | None


def sketch_files(places: dict[Location, str], output: Path, request: Request) -> str:
    """Count the files into `output`, by way of a partial file that a later run can pick up."""
    partial = partial_path(output, request.resume)
    earlier = [partial] if partial.exists() else []
    if request.resume and output.exists() and holds(output, SKETCH):
        earlier.append(output)
    if earlier:
        sketch, ledger = _reopen(earlier[0], request)
        census = ledger.admit(places, request.gone)
        if (afresh := _start_over(sketch, ledger, census, request)) is None:
            reader = TableReader(list(census.pending), ledger.dialect)
            _go_on(reader, sketch, ledger, request)
        else:
            reader, sketch, ledger, census = afresh
    else:
        reader = TableReader(list(places), Dialect(**request.reading))
        sketch, ledger = _begin(reader, request)
        census = ledger.admit(places, request.gone)
    rows_before = ledger.rows
    _count(reader, census, sketch, ledger, partial, request.checkpoint_seconds)
    _save(sketch, ledger, reader, output)
    partial.unlink(missing_ok=True)
    added = f" ({ledger.rows - rows_before:,} new)" if earlier and not afresh else ""
    keys = f"{plural(len(sketch), 'key')}, " if isinstance(sketch, GroupedSketch) else ""
    return (
        f"{output}: {plural(ledger.rows, 'row')}{added}, {plural(len(ledger.columns), 'column')}, "
        f"{keys}{plural(len(ledger.files), 'file')}"
    )


def _begin(reader: TableReader, request: Request) -> tuple[AnySketch, Ledger]:
    by = reader.choose_keys(split_names(request.by, reader.chooser.owners))
    reserved = [*by, *([] if request.weight is None else [request.weight])]
    columns = reader.choose_columns(request.columns, request.exclude, reserved)
    given = {name: getattr(request, name) for name in ("epsilon", "tails", "max_categories")}
    settings = {name: value for name, value in given.items() if value is not None}
    if request.tails == "none":
        settings["tails"] = None
    no_rows = reader.no_rows(columns)  # files without rows still leave named columns
    sketch = (
        GroupedSketch(**settings).update([], no_rows) if by else Sketch(**settings).update(no_rows)
    )
    unused: list[str] | None = None if request.columns else []
    ledger = Ledger(columns, request.weight, reader.dialect, unused=unused, by=by)
    _record_skipped(reader, ledger, request, [*reader.sources[0].names, *reader.sources[0].fields])
    return sketch, ledger


def _record_skipped(reader: TableReader, ledger: Ledger, request: Request, seen: list[str]) -> None:
    """A column that only later files have is skipped with the advice to pass --allow-absent."""
    if ledger.unused is not None and not ledger.dialect.allow_absent:
        excluded = split_names(request.exclude, reader.chooser.owners)
        known = {*seen, *ledger.needed, *excluded, *reader.chooser.leaves(excluded)}
        ledger.skipped = sorted({*ledger.skipped, *(reader.chooser.owners.keys() - known)})


def _start_over(
    old: AnySketch, ledger: Ledger, census: Census, request: Request
) -> tuple[TableReader, AnySketch, Ledger, Census] | None:
    """A sketch cannot give rows back, nor take more of their cells. An empty one like it can."""
    dropped = [entry.place for entry in census.dropped if entry.has_rows]
    n_others = _rows_from_elsewhere(old, ledger) - sum(entry.rows for entry in census.dropped)
    lost = [entry.place for entry in census.kept if entry.has_rows] + ["Python"] * (n_others > 0)
    if dropped:
        cause = f"{dropped[0]} is gone or has changed"
    elif outgrown := ledger.outgrown_keys():
        cause = f"new folders give the key {min(outgrown)!r} another kind"
        if lost and not any(outgrown.values()):
            return None  # its new values are read as the old ones were, or refused
    elif ledger.skipped and ledger.dialect.allow_absent:
        cause = f"column {ledger.skipped[0]!r} was skipped"
    else:
        return None
    if lost:
        cause += f", and the rows from {lost[0]} cannot be counted again"
        if dropped or outgrown:
            raise ValueError(f"{cause}; to do without them, sketch afresh without --resume")
        note(f"Warning: {cause}, so it stays out")
        ledger.skipped = []
        return None
    note(f"Counting every file again, as {cause}")
    places = {path: entry.place for path, entry in census.files.items()}
    reader = TableReader(list(places), ledger.dialect)
    unused = {*(ledger.unused or ())}.difference(ledger.skipped * ledger.dialect.allow_absent)
    present, in_use = unused & reader.chooser.owners.keys(), {*ledger.needed}
    excluded = [name for name in present if in_use.isdisjoint(reader.chooser.leaves([name]))]
    saved = replace(
        request,
        columns=ledger.columns if ledger.unused is None else (),
        exclude=[*excluded, *request.exclude],
        weight=ledger.weight,
        by=ledger.by,
        epsilon=old.epsilon,
        tails=old.tails or "none",
        max_categories=old.max_categories,
    )
    sketch, new = _begin(reader, saved)
    sketch.metadata = old.metadata
    return reader, sketch, new, new.admit(places, ledger.gone)


def _go_on(reader: TableReader, sketch: AnySketch, ledger: Ledger, request: Request) -> None:
    ledger.prepare(reader, sketch._schema, np.flatnonzero(_over_keys(sketch.count) == 0).tolist())
    if request.columns:
        return
    _record_skipped(reader, ledger, request, ledger.unused or [])
    known = {*ledger.needed, *reader.chooser.leaves(split_names(request.exclude, ledger.columns))}
    if added := reader.list_other_columns(known, "the sketch", ledger.unused):
        note(f"Added {', '.join(map(repr, added))}, which earlier rows count as missing")
        sketch._widened(added)
        ledger.columns = [*ledger.columns, *added]


def _reopen(path: Path, request: Request) -> tuple[AnySketch, Ledger]:
    sketch = load_sketch(path)
    if (ledger := Ledger.of(sketch)) is None:
        raise ValueError(
            f"{path} does not say which files it counted; sketch the new ones apart, then merge"
        )
    for option, given, saved in (
        ("--epsilon", request.epsilon, sketch.epsilon),
        ("--tails", request.tails, sketch.tails or "none"),
        ("--by", ",".join(split_names(request.by, ledger.by)) or None, ",".join(ledger.by) or None),
        ("--max-categories", request.max_categories, sketch.max_categories),
        ("--weight", request.weight, ledger.weight),
    ):
        if given is not None and given != saved:
            before = f"without {option}" if saved is None else f"with {option} {saved}"
            raise ValueError(f"{path} was begun {before}, which --resume cannot change")
    ledger.amend_dialect(request.reading)
    ledger.check_columns(request.columns, request.exclude, "--resume")
    if (n_others := _rows_from_elsewhere(sketch, ledger)) > 0:
        note(
            f"Warning: {path} holds {plural(n_others, 'row')} from no file on its record; "
            "naming the files that they came from counts them again"
        )
    return sketch, ledger


def _rows_from_elsewhere(sketch: AnySketch, ledger: Ledger) -> int:
    return int(_over_keys(sketch.count + sketch.missing).max(initial=0)) - ledger.rows


def _over_keys(counts: Any) -> Any:
    return np.atleast_2d(counts).sum(axis=0)


def _count(
    reader: TableReader,
    census: Census,
    sketch: AnySketch,
    ledger: Ledger,
    partial: Path,
    checkpoint_seconds: float,
) -> None:
    """Sketch and ledger are saved as one file, and only between batches, so they always agree."""
    pending = census.pending
    batches = reader.batches(ledger.needed, [entry.position for entry in pending.values()])
    rows, worth_keeping = ledger.rows, partial.exists()
    # A pipe may keep the run waiting, and there is no progress to save.
    deferring: Any = nullcontext([]) if census.has_pipe else deferred_signals()
    with (
        deferring as signals,
        Hasher(pending, ledger.needed, ledger.files) as hasher,
        progress_bar("Sketching") as show,
    ):
        if census.has_pipe:
            checkpoint_seconds = math.inf
        else:  # from here on --resume finds this run, and not an older output of the same name
            _save(sketch, ledger, reader, partial)
        saved_at = time.monotonic()
        try:
            for batch, share in batches:
                entry = pending[path := batch.source.path]
                hasher.advance(path)
                weights = reader.weights(batch, ledger.weight)
                table = reader.table(batch, ledger.columns)
                if isinstance(sketch, GroupedSketch):
                    sketch.update(reader.table(batch, ledger.by), table, weights)
                else:
                    sketch.update(table, weights)
                entry.advance(batch)
                rows += batch.cells.num_rows
                show(share, rows)
                if signals or time.monotonic() - saved_at >= checkpoint_seconds:
                    hasher.record()
                    _save(sketch, ledger, reader, partial)
                    saved_at, worth_keeping = time.monotonic(), True
                if signals:
                    note(f"Stopped after {plural(rows, 'row')}; --resume continues from there")
                    raise SystemExit(128 + signals[0])
            hasher.advance(None)
        except (ValueError, OSError):
            if not worth_keeping:
                partial.unlink(missing_ok=True)
            raise


def _save(sketch: AnySketch, ledger: Ledger, reader: TableReader, path: Path) -> None:
    ledger.remember(reader)
    ledger.attach(sketch)
    sketch.save(path)
