"""`ogive sketch` and `ogive merge`."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ogive._cli.ledger import KEY, Entry, Ledger
from ogive._cli.reading.dataset import Dataset, no_rows, split_names
from ogive._cli.reading.dialect import Dialect
from ogive._cli.saved import load
from ogive._cli.terminal import note, plural, progress_bar
from ogive._cli.writing import partial_path
from ogive._sketch import Sketch


@dataclass(frozen=True)
class Request:
    """The options of `ogive sketch`. With `resume`, those left out are the saved ones."""

    columns: Sequence[str]
    exclude: Sequence[str]
    weight: str | None
    epsilon: float | None
    resume: bool
    checkpoint_seconds: float
    reading: dict[str, Any]


def sketch_files(paths: Sequence[Path], output: Path, request: Request) -> str:
    """Count the files into `output`, by way of a partial file that a later run can pick up."""
    partial = partial_path(output, request.resume)
    earlier = [path for path in (partial, output) if request.resume and path.exists()]
    if earlier:
        sketch, ledger = _reopen(earlier[0], request)
        pending = ledger.admit(paths)
        dataset = Dataset(list(pending), ledger.dialect)
        _check_columns(dataset, ledger, request)
    else:
        dataset = Dataset(paths, Dialect(**request.reading))
        sketch, ledger = _begin(dataset, request)
        pending = ledger.admit(paths)
    rows_before = ledger.rows
    _count(dataset, pending, sketch, ledger, partial, request.checkpoint_seconds)
    _save(sketch, ledger, output)
    partial.unlink()
    added = f" ({ledger.rows - rows_before:,} new)" if earlier else ""
    return (
        f"{output}: {plural(ledger.rows, 'row')}{added}, {plural(len(ledger.columns), 'column')}, "
        f"{plural(len(ledger.files), 'file')}"
    )


def _begin(dataset: Dataset, request: Request) -> tuple[Sketch, Ledger]:
    reserved = [] if request.weight is None else [request.weight]
    columns = dataset.choose_columns(request.columns, request.exclude, reserved)
    sketch = Sketch() if request.epsilon is None else Sketch(request.epsilon)
    sketch.update(no_rows(columns))  # files without rows still leave named columns
    return sketch, Ledger(columns, request.weight, dataset.dialect)


def _reopen(path: Path, request: Request) -> tuple[Sketch, Ledger]:
    sketch = load(path, Sketch)
    if (ledger := Ledger.of(sketch)) is None:
        raise ValueError(
            f"{path} does not say which files it counted; sketch the new ones apart, then merge"
        )
    for option, given, saved in (
        ("--epsilon", request.epsilon, sketch.epsilon),
        ("--weight", request.weight, ledger.weight),
    ):
        if given is not None and given != saved:
            before = f"without {option}" if saved is None else f"with {option} {saved}"
            raise ValueError(f"{path} was begun {before}, which --resume cannot change")
    ledger.dialect = replace(ledger.dialect, **request.reading)
    return sketch, ledger


def _check_columns(dataset: Dataset, ledger: Ledger, request: Request) -> None:
    excluded = set(split_names(request.exclude, ledger.columns))
    wanted = set(split_names(request.columns, ledger.columns) or ledger.columns) - excluded
    if changed := sorted(wanted.symmetric_difference(ledger.columns)):
        raise ValueError(f"--resume cannot add or drop the column {changed[0]!r}; start afresh")
    if not request.columns:
        dataset.list_other_columns({*ledger.columns, *excluded, ledger.weight}, "the sketch")


def _count(
    dataset: Dataset,
    pending: dict[Path, Entry],
    sketch: Sketch,
    ledger: Ledger,
    partial: Path,
    checkpoint_seconds: float,
) -> None:
    """Sketch and ledger are saved as one file, and only between batches, so they always agree."""
    needed = ledger.columns if ledger.weight is None else [*ledger.columns, ledger.weight]
    batches = dataset.batches(needed, [entry.position for entry in pending.values()])
    rows, worth_keeping = ledger.rows, partial.exists()
    with _deferred_signals() as signals, progress_bar("Sketching") as show:
        # From here on --resume finds this run, and not an older output of the same name.
        _save(sketch, ledger, partial)
        saved_at = time.monotonic()
        try:
            for batch, share in batches:
                weights = dataset.weights(batch, ledger.weight)
                sketch.update(dataset.numbers(batch, ledger.columns), weights)
                entry = pending[batch.source.path]
                entry.position = batch.position
                entry.rows += batch.cells.num_rows
                rows += batch.cells.num_rows
                show(share, rows)
                if signals or time.monotonic() - saved_at >= checkpoint_seconds:
                    _finish_before(entry, pending)
                    _save(sketch, ledger, partial)
                    saved_at, worth_keeping = time.monotonic(), True
                if signals:
                    note(f"Stopped after {plural(rows, 'row')}; --resume continues from there")
                    raise SystemExit(128 + signals[0])
            _finish_before(None, pending)
        except ValueError:
            if not worth_keeping:
                partial.unlink()
            raise


def _finish_before(current: Entry | None, pending: dict[Path, Entry]) -> None:
    for path, entry in pending.items():
        if entry is current:
            return
        if not entry.done:
            entry.check(path)
            entry.done = True


def _save(sketch: Sketch, ledger: Ledger, path: Path) -> None:
    ledger.attach(sketch)
    sketch.save(path)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, for the caller to act on when it is safe."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def merge_sketches(paths: Sequence[Path], output: Path) -> str:
    total = load(paths[0], Sketch)
    ledger = Ledger.of(total)
    for path in paths[1:]:
        sketch = load(path, Sketch)
        other = Ledger.of(sketch)
        if ledger is None or other is None:
            ledger = None  # a record with holes would let --resume count a file twice
        else:
            ledger.absorb(other, path)
        try:
            total.merge(sketch)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    if ledger is None:
        total.metadata.pop(KEY, None)
    else:
        ledger.columns = total.columns or ledger.columns  # a sketch without rows yields its own
        ledger.attach(total)
    total.save(output)
    return f"{output}: merged from {plural(len(paths), 'file')}"
