"""One run into a folder. At no moment does it hold results of two sets of bins, or two models."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ogive._base.files import replacing
from ogive._base.notes import note, notes_to, plural
from ogive._cli.cells import TextGuard
from ogive._cli.claiming import claim_folder, in_the_way
from ogive._cli.counting.census import Census
from ogive._cli.counting.entry import Entry
from ogive._cli.counting.hashing import Hasher
from ogive._cli.mirroring.layout import Task, lay_out
from ogive._cli.mirroring.record import Output, Record, digest, status
from ogive._cli.rewriting import Rewrite
from ogive._cli.terminal import print_note
from ogive._cli.writing import write_tables
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader


class Mirror:
    def __init__(
        self,
        folder: Path,
        job: Rewrite,
        reading: dict[str, Any],
        suffix: str | None,
        escape: bool,
        force: bool,
    ) -> None:
        self._folder, self._job, self._suffix, self._force = folder, job, suffix, force
        self._dialect, self._guard = Dialect(**reading), TextGuard(escape, False)
        self._basis = hashlib.sha256(job.basis).hexdigest()[:32]
        self._options = json.dumps([reading, escape], sort_keys=True)

    def run(
        self,
        files: Sequence[str],
        places: dict[Location, str],
        saved: Path,
        resume: bool,
        gone: str | None,
    ) -> str:
        tasks = lay_out(files, places, self._folder, self._suffix)
        with claim_folder(self._folder), notes_to(cache(print_note)):  # not once for each file
            record = Record(self._folder)
            record.gone = gone or record.gone
            renewed = set() if resume else self._give_up_earlier(tasks, record)
            outdated = self._outdated(record, renewed, saved, resume)
            made = {each.origin: each for each in record.outputs.values() if each not in outdated}
            old_places = {entry.place: output.place for entry, output in made.items()}
            census = Census([*made], places, None, self._dialect, record.gone)
            for path, entry in census.pending.items():
                if path not in tasks:  # it lies beside the named ones, and has changed
                    place = Path(old_places[entry.place])
                    tasks[path] = Task.of(path, place, self._folder.resolve())
            pending = {
                task: entry
                for path, task in tasks.items()
                if not ((entry := census.files[path]).done and resume)
                or (made[entry].place, made[entry].options) != (task.place, self._options)
            }
            replaced = {
                made[entry] for entry in (*census.dropped, *pending.values()) if entry in made
            }
            self._check_places(pending, record, replaced | outdated, saved)
            targets = {task.place for task in pending}
            stale = outdated | {made[e] for e in census.dropped if made[e].place not in targets}
            for parent in {(self._folder / place).parent for place in targets}:
                for draft in parent.glob(".ogive-*.tmp"):  # from a run that was killed
                    draft.unlink()
            for index, (task, entry) in enumerate(pending.items()):
                going = [made.get(entry), *(() if index else stale)]
                self._write(task, entry, record, going, is_first=not index)
            if not pending:
                record.delete(output.place for output in stale)
                record.save()
        rows = sum(entry.rows for entry in pending.values())
        current = f", {len(tasks) - len(pending):,} up to date" if resume else ""
        written = f"{plural(rows, 'row')} in {plural(len(pending), 'file')} written"
        return f"{self._folder}: {written}{current}"

    def _give_up_earlier(self, tasks: dict[Location, Task], record: Record) -> set[Output]:
        """Without --resume, a named file is written again whatever has become of it."""
        origins = {Entry.of(path, "").origin for path in tasks}
        targets = {task.place for task in tasks.values()}
        renewed = set()
        for place, output in record.outputs.items():
            is_taken = place in targets and (self._force or output.basis != self._basis)
            if is_taken or output.origin.origin in origins:
                output.origin.rows, output.origin.done = 0, False
                renewed.add(output)
        return renewed

    def _outdated(
        self, record: Record, renewed: set[Output], saved: Path, resume: bool
    ) -> set[Output]:
        """The results of other bins, or of another model, which must all go."""
        outdated = {each for each in record.outputs.values() if each.basis != self._basis}
        cause = f"{self._folder} was not made with {saved} as it is now, and these options"
        if outdated and resume:
            raise ValueError(f"{cause}; leave out --resume to write every file again")
        if (left := sorted(each.place for each in outdated - renewed)) and not self._force:
            raise ValueError(
                f"{cause}, and the input of {self._folder / left[0]} is not named; "
                f"name it, or pass --force to delete {plural(len(left), 'such file')}"
            )
        return outdated

    def _check_places(
        self, pending: Collection[Task], record: Record, replaced: set[Output], saved: Path
    ) -> None:
        inputs = {os.path.realpath(str(task.source)) for task in pending} | {str(saved.resolve())}
        for task in pending:
            target, output = self._folder / task.place, record.outputs.get(task.place)
            if str(target.resolve()) in inputs:
                raise ValueError(f"{target} is also an input; choose another output")
            if self._force or output in replaced:
                continue
            if output is not None:
                raise in_the_way(target, f"was made from another {output.origin.place}")
            if target.exists() and target.stat().st_size:
                raise in_the_way(target, "is not an earlier result, or was changed since")
        if not (self._force or record.outputs):
            for path in self._folder.rglob("*"):
                if path.is_file() and path.name[0] not in "._" and not path.samefile(saved):
                    raise ValueError(
                        f"{self._folder} holds other files, such as {path}; "
                        "choose another output, or pass --force to write among them"
                    )

    def _write(
        self,
        task: Task,
        entry: Entry,
        record: Record,
        going: list[Output | None],
        *,
        is_first: bool,
    ) -> None:
        """The outputs in `going` are deleted as soon as the new one is whole."""
        reader, target = TableReader([task.source], self._dialect), self._folder / task.place
        for name in sorted(task.in_folders.intersection(self._job.results)):
            note(f"Column {name!r} stays in the folders' names, as it is")
        tables = self._job.tables(reader, one_schema=not task.form.is_text, without=task.in_folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():  # what it points to is not ours
            target.unlink()
        with replacing(target) as draft, Hasher({task.source: entry}, None) as hasher:
            hasher.advance(task.source)
            with draft.open("wb") as file:
                entry.rows = write_tables(tables, file, task.form, self._guard)
            hasher.advance(None)
            # In this order, a kill never leaves a file that the record does not explain.
            old = [each.place for each in going if each and record.outputs.get(each.place) is each]
            record.delete([task.place, *old])
            if is_first:
                record.save()
            marks = self._basis, self._options, status(draft), digest(draft)
            record.add(Output(task.place, entry, *marks))
