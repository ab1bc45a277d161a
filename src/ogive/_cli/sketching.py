"""`ogive sketch` and `ogive merge`."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ogive._base.notes import note, plural
from ogive._cli.claiming import SKETCH, holds
from ogive._cli.counting import identity
from ogive._cli.counting.admission import Admission, Rulings
from ogive._cli.counting.hashing import Hasher
from ogive._cli.counting.ledger import KEY, ChangedError, Ledger, UnfinishedError
from ogive._cli.counting.overlap import check_merge, note_twins
from ogive._cli.saved import load
from ogive._cli.signals import deferred_signals
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import partial_path
from ogive._input.reading.choosing import split_names
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader
from ogive._sketch.sketch import Sketch


@dataclass(frozen=True)
class Request:
    """The options of `ogive sketch`. With `resume`, those left out are the saved ones."""

    columns: Sequence[str]
    exclude: Sequence[str]
    weight: str | None
    epsilon: float | None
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
    return (
        f"{output}: {plural(ledger.rows, 'row')}{added}, {plural(len(ledger.columns), 'column')}, "
        f"{plural(len(ledger.files), 'file')}"
    )


def _begin(reader: TableReader, request: Request) -> tuple[Sketch, Ledger]:
    reserved = [] if request.weight is None else [request.weight]
    columns = reader.choose_columns(request.columns, request.exclude, reserved)
    given = {name: getattr(request, name) for name in ("epsilon", "max_categories")}
    sketch = Sketch(**{name: value for name, value in given.items() if value is not None})
    sketch.update(reader.no_rows(columns))  # files without rows still leave named columns
    unused: list[str] | None = None if request.columns else []
    return sketch, Ledger(columns, request.weight, reader.dialect, unused=unused)


def _go_on(reader: TableReader, sketch: Sketch, ledger: Ledger, request: Request) -> None:
    ledger.check_columns(request.columns, request.exclude, "--resume")
    ledger.prepare(reader, sketch._schema, np.flatnonzero(sketch.count == 0).tolist())
    if request.columns:
        return
    known = {*ledger.needed, *reader.chooser.leaves(split_names(request.exclude, ledger.columns))}
    if added := reader.list_other_columns(known, "the sketch", ledger.unused):
        note(f"Added {', '.join(map(repr, added))}, which earlier rows count as missing")
        sketch._widened(added)
        ledger.columns = [*ledger.columns, *added]


def _reopen(path: Path, request: Request) -> tuple[Sketch, Ledger]:
    sketch = load(path, Sketch)
    if (ledger := Ledger.of(sketch)) is None:
        raise ValueError(
            f"{path} does not say which files it counted; sketch the new ones apart, then merge"
        )
    for option, given, saved in (
        ("--epsilon", request.epsilon, sketch.epsilon),
        ("--max-categories", request.max_categories, sketch.max_categories),
        ("--weight", request.weight, ledger.weight),
    ):
        if given is not None and given != saved:
            before = f"without {option}" if saved is None else f"with {option} {saved}"
            raise ValueError(f"{path} was begun {before}, which --resume cannot change")
    ledger.amend_dialect(request.reading)
    if (n_others := int((sketch.count + sketch.missing).max(initial=0)) - ledger.rows) > 0:
        note(
            f"Warning: {path} holds {plural(n_others, 'row')} from no file on its record; "
            "naming the files that they came from counts them again"
        )
    return sketch, ledger


def _count(
    reader: TableReader,
    admission: Admission,
    sketch: Sketch,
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
                    sketch.update(table, weights)
                    entry.position = batch.position
                    entry.rows += batch.cells.num_rows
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


def _save(sketch: Sketch, ledger: Ledger, reader: TableReader, path: Path) -> None:
    ledger.remember(reader)
    ledger.attach(sketch)
    sketch.save(path)


def merge_sketches(
    paths: Sequence[Path], output: Path, count_as_new: bool, allow_absent: bool
) -> str:
    named: set[Path] = set()
    for path in paths:
        if path.resolve() in named:
            raise ValueError(f"{path} is named twice, and would count its rows a second time")
        named.add(path.resolve())
    if (partial := partial_path(output, resume=True)).exists():  # --resume would undo the merge
        raise ValueError(f"{partial} holds an unfinished run; finish it first, or delete it")
    total = load(paths[0], Sketch)
    found = [Ledger.of(total)]
    for path in paths[1:]:
        sketch = load(path, Sketch)
        found.append(other := Ledger.of(sketch))
        if found[0] is not None and other is not None and other.weight != found[0].weight:
            theirs, ours = (
                "no --weight" if each.weight is None else f"--weight {each.weight!r}"
                for each in (other, found[0])
            )
            raise ValueError(f"{path} has {theirs}, but the first sketch has {ours}")
        differ = total.columns and sketch.columns and {*total.columns} != {*sketch.columns}
        if differ and allow_absent:
            _widen(total, sketch)
            _widen(sketch, total)
        try:
            total.merge(sketch)
        except (ValueError, TypeError) as error:
            remedy = "; --allow-absent counts their cells as missing"
            raise ValueError(
                f"{path}: {error}{remedy * bool(differ and not allow_absent)}"
            ) from None
    ledgers = {path: each for path, each in zip(paths, found, strict=True) if each is not None}
    check_merge([(path, each.files) for path, each in ledgers.items()], count_as_new)
    if len(ledgers) < len(paths):
        total.metadata.pop(KEY, None)  # a record with holes would let --resume count a file twice
    else:
        ledger = ledgers[paths[0]]
        ledger.files = [entry for each in ledgers.values() for entry in each.files]
        ledger.columns = total.columns or ledger.columns  # a sketch without rows yields its own
        unused = [each.unused for each in ledgers.values()]
        names = {name for each in unused for name in each or ()}.difference(ledger.columns)
        ledger.unused = None if None in unused else sorted(names)
        ledger.attach(total)
    total.save(output)
    return f"{output}: merged from {plural(len(paths), 'file')}"


def _widen(sketch: Sketch, other: Sketch) -> None:
    own = {*(sketch.columns or ())}
    if absent := [name for name in other.columns or () if name not in own]:
        sketch._widened(absent)
