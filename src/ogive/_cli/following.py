"""`ogive sketch` of one pipe, which may never end: it saves on a timer, and when it is stopped."""

import time
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.errors import ReadError, for_command
from ogive._base.files import replacing
from ogive._base.notes import note, plural
from ogive._cli import windows
from ogive._cli.counting import repeats
from ogive._cli.counting.entry import Entry
from ogive._cli.counting.hashing import Hasher
from ogive._cli.counting.ledger import Ledger
from ogive._cli.signals import deferred_signals
from ogive._cli.sketching import Request, Run, open_run, saved_run
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import partial_path
from ogive._input.reading.cells.arrow_types import is_text
from ogive._input.reading.live import LivePipe, tolerant
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows
from ogive._kernels.base.cells import MAX_CATEGORY_BYTES
from ogive._sketch.window import Window

SKIPPED = 3  # the exit status of a pipe that ended, but had faults


def follow(plain: Pipe, output: Path, request: Request) -> str:
    """Until it is live, a pipe is read as a file is: a fault is an error, and nothing is saved."""
    saved = saved_run(output, request)
    ledger = None if saved is None else Ledger.of(saved[1])
    reading = (vars(ledger.dialect) if ledger else {}) | request.reading
    n_above = (reading.get("skip") or 0) + (reading.get("header") is not False)
    pipe = LivePipe(plain.path, request.checkpoint_seconds, n_above)
    follower = None
    with closing(pipe), deferred_signals() as pipe.signals:
        try:
            repeated = repeats.replayed(pipe, ledger.files if ledger else [])
            if ledger and ledger.last_lines and not repeated:
                repeats.pass_overlap(pipe, ledger.last_lines)
            if ledger and not pipe.n_counted and any(each.is_live_pipe for each in ledger.files):
                note(f"{pipe} is not known as an earlier pipe, so all its rows count as new")
            run = open_run(saved, {pipe: pipe.name}, request)
            follower = Follower(run, pipe, repeated, output, request.checkpoint_seconds)
            follower.count()
        except (ValueError, TypeError, OSError) as error:
            if follower and pipe.is_live:
                follower.save()
            elif not pipe.signals:
                _raise_first_fault(pipe)
            if not pipe.signals:
                raise
            if pipe.length:
                note(f"Warning: {for_command(error)}")
        else:
            follower.finish()
    summary = follower.run.summary(output) if follower else "no rows had come"
    if pipe.signals:
        note("Stopped", summary, "its last line was unfinished" * bool(pipe.unfinished))
        raise SystemExit(128 + pipe.signals[0])
    if follower and follower.has_faults:
        note(summary)
        raise SystemExit(SKIPPED)
    return summary


def _raise_first_fault(pipe: LivePipe) -> None:
    if errors := [error for error, _ in pipe.take_faults().values()]:
        raise min(errors, key=lambda error: error.row or np.inf) from None


class Follower:
    def __init__(
        self, run: Run, pipe: LivePipe, repeated: Entry | None, output: Path, seconds: float
    ) -> None:
        self.run, self.pipe, self.output, self.seconds = run, pipe, output, seconds
        self.entry = run.census.pending[pipe]
        if repeated:
            run.ledger.files.remove(self.entry)
            self.entry = next(each for each in run.ledger.files if vars(each) == vars(repeated))
        elif pipe.n_counted:
            self.entry.position, self.entry.n_blank = pipe.n_counted, 0
        self.has_faults = self._has_news = False
        self._due = pipe.due
        self._window = run.sketch if isinstance(run.sketch, Window) else None
        self._left_out = windows.left_out(self._window) if self._window else {}
        if self._window and self._window.step and run.goes_by_arrival:  # so no row may wait long
            pipe.due, pipe.patience = 0, min(pipe.patience, self._window.step.total_seconds() / 4)
        self._original = output.read_bytes() if run.is_resumed and output.exists() else None

    def count(self) -> None:
        run, after = self.run, [self.entry.position]
        batches = run.reader.batches(run.ledger.needed, after, widen=run.widen, idle=self._tick)
        with progress_bar("Sketching") as show:
            for batch, _ in batches:
                self.entry.advance(self._add(batch))
                self._has_news = True
                show(0, self.entry.rows)
                self._tick()

    def finish(self) -> None:
        run, pipe = self.run, self.pipe
        if not pipe.is_live:
            _raise_first_fault(pipe)
        others = [entry for entry in run.ledger.files if entry is not self.entry]
        try:
            with Hasher({pipe: self.entry}, run.ledger.needed, others):
                pass
        except ValueError:  # only its end shows that a stream was counted before
            if self._original and pipe.is_live:
                with replacing(self.output) as draft:
                    draft.write_bytes(self._original)
            raise
        self.save(is_finished=not pipe.signals)

    def save(self, *, is_finished: bool = False) -> None:
        """With a warning for each kind of fault since the last save."""
        run, pipe, entry = self.run, self.pipe, self.entry
        length, checksum, tail = pipe.progress
        if length < pipe.repeats[0] or (pipe.signals and not (entry.rows or run.is_resumed)):
            return  # what is at the output is better than that
        entry.digest, entry.done = f"{checksum:08x}", True
        entry.fingerprint = f"{length}-0-{entry.digest}"
        run.ledger.is_unfinished = not is_finished
        if pipe.is_live or entry.head:
            entry.head = f"{zlib.crc32(pipe.head[:length]):08x}"
        if entry.head or pipe.n_counted or self._window:
            run.ledger.last_lines = repeats.last_lines(tail)
        faults = pipe.take_faults()
        self.has_faults |= bool(faults)
        run.ledger.n_bad_rows += sum(n for name, (_, n) in faults.items() if name is None)
        run.ledger.n_bad_cells += sum(n for name, (_, n) in faults.items() if name is not None)
        try:
            run.save(self.output)
            partial_path(self.output, resume=True).unlink(missing_ok=True)
            self._has_news = False
        finally:
            for column, (error, count) in faults.items():
                skipped, missing = plural(count, "bad row"), plural(count, "bad cell")
                fate = f"skipped {skipped}" if column is None else f"counted {missing} as missing"
                note(f"Warning: {fate}, from {for_command(error)}")
        if self._window and pipe.is_live:
            before, self._left_out = self._left_out, windows.left_out(self._window)
            for cause, count in self._left_out.items():
                if count > before[cause]:
                    note(f"Warning: left out {plural(count - before[cause], 'row')} {cause}")

    def _tick(self) -> None:
        """Between batches, and while the pipe is quiet."""
        if self._window and self.run.goes_by_arrival:
            end = self._window.end
            self._has_news |= self._window.advance(to=windows.now()).end != end
        if time.monotonic() >= self._due and (self._has_news or self.pipe.has_faults):
            self.pipe.is_live = True
            try:
                self.save()
            except OSError as error:  # a disk that is full now may have room at the next save
                note(f"Warning: {self.output} was not saved: {error.strerror or error}")
            self._due = time.monotonic() + self.seconds
            self.pipe.due = self.pipe.due and self._due

    def _add(self, batch: FileRows) -> FileRows:
        """Count the rows, and return those counted. A cell that cannot be read is missing; but a
        row is skipped for want of its key, weight or time, and so is a header that comes again."""
        while True:
            try:
                self.run.add(batch)
            except ReadError as error:
                name, cells = error.column, batch.cells
                if not tolerant(self.pipe) or name not in cells.schema.names:
                    raise
                column = cells.column(name)
                is_bad = np.asarray(column.is_valid() if error._alike is None else error._alike)
                is_needed = name not in self.run.ledger.columns
                if pa.types.is_string(column.type):
                    is_header = is_bad & np.asarray(pc.equal(column, name).fill_null(False))
                    is_bad, is_needed = (
                        (is_header, True) if is_header.any() else (is_bad, is_needed)
                    )
                if not is_bad.any():
                    raise
                rows = np.asarray(batch.row_numbers)[is_bad]
                self.pipe.reject(error, rows, None if is_needed else name)
                if is_needed:
                    batch = batch.filter(~is_bad)
                else:
                    kept = column.take(pa.array(np.arange(len(column)), mask=is_bad))
                    place = cells.schema.get_field_index(name)
                    batch = replace(batch, cells=cells.set_column(place, name, kept))
            except ValueError as error:
                if not (tolerant(self.pipe) and (is_long := self._has_long_key(batch)).any()):
                    raise
                rows, unit = np.asarray(batch.row_numbers)[is_long], batch.source.unit
                self.pipe.reject(
                    ReadError(str(error), file=self.pipe, row=rows[0], unit=unit), rows
                )
                batch = batch.filter(~is_long)
            else:
                return batch

    def _has_long_key(self, batch: FileRows) -> NDArray[np.bool_]:
        """Of several parts, each of which takes 2 bytes more than its text or its number."""
        sizes = np.zeros(batch.cells.num_rows, np.int64)
        for part in self.run.reader.table(batch, self.run.ledger.by).columns:
            if is_text(part.type):
                sizes += 2 + np.asarray(pc.binary_length(part.cast(pa.string())).fill_null(0))
            else:
                sizes += 2 + 8 * np.asarray(part.is_valid())
        return sizes > MAX_CATEGORY_BYTES
