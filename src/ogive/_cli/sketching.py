"""`ogive sketch`."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ogive._base.notes import note, plural
from ogive._cli.claiming import SKETCH, holds
from ogive._cli.counting import identity
from ogive._cli.counting.admission import Admission, Rulings
from ogive._cli.counting.hashing import Hasher
from ogive._cli.counting.ledger import ChangedError, Ledger, UnfinishedError
from ogive._cli.counting.overlap import note_twins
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
    rulings: Rulings


def sketch_files(places: dict[Location, str], output: Path, request: Request) -> str:
    """Count the files into `output`, by way of a partial file that a later run can pick up."""
    partial = partial_path(output, request.resume)
    try:
        return _sketch_files(places, output, partial, request)
    except ChangedError as error:
        first = f", after deleting {partial}" if partial.exists() else ""
        raise ValueError(
            f"{error}; restore it, or sketch everything again without --resume{first}"
        ) from None
    except UnfinishedError as error:
        if not partial.exists():
            raise
        raise ValueError(f"{error}, or give up the stopped run by deleting {partial}") from None


def _sketch_files(
    places: dict[Location, str], output: Path, partial: Path, request: Request
) -> str:
    earlier = [partial] if partial.exists() else []
    if request.resume and output.exists() and holds(output, SKETCH):
        earlier.append(output)
    if earlier:
        sketch, ledger = _reopen(earlier[0], request)
        admission = Admission(ledger, places, request.rulings)
        reader = TableReader(list(admission.pending), ledger.dialect)
        _go_on(reader, sketch, ledger, request)
    else:
        reader = TableReader(list(places), Dialect(**request.reading))
        sketch, ledger = _begin(reader, request)
        admission = Admission(ledger, places, request.rulings)
    rows_before = ledger.rows
    _count(reader, admission, sketch, ledger, partial, request.checkpoint_seconds)
    _save(sketch, ledger, reader, output)
    partial.unlink(missing_ok=True)
    note_twins(ledger.files, set(admission.pending.values()))
    added = f" ({ledger.rows - rows_before:,} new)" if earlier else ""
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
    return sketch, Ledger(columns, request.weight, reader.dialect, unused=unused, by=by)


def _go_on(reader: TableReader, sketch: AnySketch, ledger: Ledger, request: Request) -> None:
    ledger.check_columns(request.columns, request.exclude, "--resume")
    ledger.prepare(reader, sketch._schema, np.flatnonzero(_over_keys(sketch.count) == 0).tolist())
    if request.columns:
        return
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
    if (
        n_others := int(_over_keys(sketch.count + sketch.missing).max(initial=0)) - ledger.rows
    ) > 0:
        note(
            f"Warning: {path} holds {plural(n_others, 'row')} from no file on its record; "
            "naming the files that they came from counts them again"
        )
    return sketch, ledger


def _over_keys(counts: Any) -> Any:
    return np.atleast_2d(counts).sum(axis=0)


def _count(
    reader: TableReader,
    admission: Admission,
    sketch: AnySketch,
    ledger: Ledger,
    partial: Path,
    checkpoint_seconds: float,
) -> None:
    """Sketch and ledger are saved as one file, and only between batches, so they always agree."""
    pending = admission.pending
    batches = reader.batches(ledger.needed, [entry.position for entry in pending.values()])
    rows, worth_keeping = ledger.rows, partial.exists()
    # A pipe may keep the run waiting, and there is no progress to save.
    deferring: Any = nullcontext([]) if admission.has_pipe else deferred_signals()
    with (
        deferring as signals,
        Hasher(pending, ledger.needed) as hasher,
        progress_bar("Sketching") as show,
    ):
        if admission.has_pipe:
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
                if table.num_rows and not (entry.rows or entry.done):
                    entry.opening = identity.opening(table)
                    admission.check_opening(path, entry)
                if not entry.done:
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
        except ValueError:
            if not worth_keeping:
                partial.unlink(missing_ok=True)
            raise


def _save(sketch: AnySketch, ledger: Ledger, reader: TableReader, path: Path) -> None:
    ledger.remember(reader)
    ledger.attach(sketch)
    sketch.save(path)
