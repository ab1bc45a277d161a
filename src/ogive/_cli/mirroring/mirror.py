"""One run into a folder. At no moment does it hold results of two sets of bins, or two models."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ogive._base.files import replacing
from ogive._base.notes import note, notes_to, plural
from ogive._cli.cells import TextGuard
from ogive._cli.claiming import claim_folder, in_the_way
from ogive._cli.counting.census import Census
from ogive._cli.counting.entry import Entry, origin_of
from ogive._cli.counting.hashing import Hasher, snapshots
from ogive._cli.mirroring.layout import Task, lay_out
from ogive._cli.mirroring.record import Output, Record, digest, status
from ogive._cli.options import find
from ogive._cli.rewriting import Rewrite
from ogive._cli.terminal import print_note
from ogive._cli.writing import write_tables
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader


@dataclass
class Mirror:
    folder: Path
    job: Rewrite
    saved: Path  # the file of the bins or the model
    reading: dict[str, Any]
    escape: bool
    force: bool

    def __post_init__(self) -> None:
        self._dialect, self._guard = Dialect(**self.reading), TextGuard(self.escape, False)
        self._basis = hashlib.sha256(self.job.basis).hexdigest()[:32]
        self._options = json.dumps([self.reading, self.escape], sort_keys=True)

    def run(self, files: Sequence[str], suffix: str | None, resume: bool, gone: str | None) -> str:
        places = snapshots(find(files, self.reading))
        tasks = lay_out(files, places, self.folder, suffix)
        with claim_folder(self.folder), notes_to(cache(print_note)):  # not once for each file
            record = Record(self.folder)
            if (deeper := record.places_in_lake(places)) is not None:
                tasks = lay_out(files, deeper, self.folder, suffix)
            if record.is_from_2_0:  # which cut other bins from a sketch, and hashed other bytes
                resume &= all(each.basis == self._basis for each in record.outputs.values())
            renewed = set() if resume else self._give_up_earlier(tasks, record)
            outdated = self._outdated(record, renewed, resume)
            made = {each.origin: each for each in record.outputs.values() if each not in outdated}
            old_places = {entry.place: output.place for entry, output in made.items()}
            census = Census([*made], places, None, gone, record.gone, deletes_files=True)
            record.gone = census.gone
            for path, entry in census.pending.items():
                if path not in tasks:  # it lies beside the named ones, and has changed
                    place = Path(old_places[entry.place])
                    tasks[path] = Task.of(path, place, self.folder.resolve())
            pending = {
                task: entry
                for path, task in tasks.items()
                if not ((entry := census.files[path]).done and resume)
                or (made[entry].place, made[entry].options) != (task.place, self._options)
            }
            going = {made.get(entry) for entry in (*census.dropped, *pending.values())}
            self._check_places(pending, record, going | outdated)
            targets = {task.place for task in pending}
            stale = outdated | {made[e] for e in census.dropped if made[e].place not in targets}
            for parent in {(self.folder / place).parent for place in targets}:
                for draft in parent.glob(".ogive-*.tmp"):  # from a run that was killed
                    draft.unlink()
            for index, (task, entry) in enumerate(pending.items()):
                self._write(task, entry, record, made.get(entry), None if index else stale)
            if not pending:
                record.delete(output.place for output in stale)
                record.save()
        rows = sum(entry.rows for entry in pending.values())
        current = f", {len(tasks) - len(pending):,} up to date" if resume else ""
        written = f"{plural(rows, 'row')} in {plural(len(pending), 'file')} written"
        n_deleted = len({output.place for output in stale} - targets)
        deleted = f", {n_deleted:,} deleted" if n_deleted else ""
        return f"{self.folder}: {written}{current}{deleted}"

    def _give_up_earlier(self, tasks: dict[Location, Task], record: Record) -> set[Output]:
        """Without --resume, a named file is written again whatever has become of it."""
        origins = {*map(origin_of, tasks)}
        targets = {task.place for task in tasks.values()}
        renewed = set()
        for place, output in record.outputs.items():
            is_taken = place in targets and (self.force or output.basis != self._basis)
            if is_taken or output.origin.origin in origins:
                output.origin.rows, output.origin.done = 0, False
                renewed.add(output)
        return renewed

    def _outdated(self, record: Record, renewed: set[Output], resume: bool) -> set[Output]:
        """The results of other bins, or of another model, which must all go."""
        outdated = {each for each in record.outputs.values() if each.basis != self._basis}
        cause = f"{self.folder} was not made with {self.saved} as it is now, and these options"
        if outdated and resume:
            remedy = "choose another output, or leave out --resume to write every file again"
            raise ValueError(f"{cause}; {remedy}")
        if (left := sorted(each.place for each in outdated - renewed)) and not self.force:
            raise ValueError(
                f"{cause}, and the input of {self.folder / left[0]} is not named; "
                f"name it, choose another output, or pass --force to delete "
                f"{plural(len(left), 'such file')}"
            )
        return outdated

    def _check_places(
        self, pending: Collection[Task], record: Record, going: set[Output | None]
    ) -> None:
        inputs = {
            *map(os.path.realpath, [str(self.saved), *(str(task.source) for task in pending)])
        }
        for task in pending:
            target, output = self.folder / task.place, record.outputs.get(task.place)
            if str(target.resolve()) in inputs:
                raise ValueError(f"{target} is also an input; choose another output")
            if self.force or (output and output in going):
                continue
            if output is not None:
                raise in_the_way(target, f"was made from another {output.origin.place}")
            if target.exists() and target.stat().st_size:
                raise in_the_way(target, "is not an earlier result, or was changed since")
        if not (self.force or record.outputs):
            for path in self.folder.rglob("*"):
                if path.is_file() and path.name[0] not in "._" and not path.samefile(self.saved):
                    raise ValueError(
                        f"{self.folder} holds other files, such as {path}; "
                        "choose another output, or pass --force to write among them"
                    )

    def _write(
        self,
        task: Task,
        entry: Entry,
        record: Record,
        old: Output | None,
        stale: set[Output] | None,
    ) -> None:
        """The input's `old` output goes once the new one is whole. The first takes all `stale`."""
        reader, target = TableReader([task.source], self._dialect), self.folder / task.place
        for name in sorted(task.in_folders.intersection(self.job.results)):
            note(f"Column {name!r} stays in the folders' names, as it is")
        tables = self.job.tables(reader, task.form, task.in_folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():  # what it points to is not ours
            target.unlink()
        with replacing(target) as draft:
            with Hasher({task.source: entry}, None) as hasher, draft.open("wb") as file:
                hasher.advance(task.source)
                entry.rows = write_tables(tables, file, task.form, self._guard)
            # In this order, a kill never leaves a file that the record does not explain.
            is_there = old is not None and record.outputs.get(old.place) is old
            going = [*(stale or ()), *([old] if old and is_there else [])]
            record.delete([task.place, *(output.place for output in going)])
            if stale is not None:
                record.save()
            marks = self._basis, self._options, status(draft), digest(draft)
            record.add(Output(task.place, entry, *marks))
