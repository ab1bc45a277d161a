"""One run into a folder. At no moment does it hold results of two sets of bins, or two models."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ogive._base.files import replacing
from ogive._base.notes import note, notes_to, plural
from ogive._cli.cells import TextGuard
from ogive._cli.claiming import claim_folder, in_the_way
from ogive._cli.counting import identity
from ogive._cli.counting.ledger import Entry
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
        self, files: Sequence[str], places: dict[Location, str], saved: Path, resume: bool
    ) -> str:
        tasks = lay_out(files, places, self._folder, self._suffix)
        with claim_folder(self._folder), notes_to(cache(print_note)):  # not once for each file
            record = Record(self._folder)
            earlier = self._earlier_outputs(tasks, record)
            self._check_places(tasks, record, earlier, saved)
            outdated = self._outdated(tasks, record, earlier, saved, resume)
            pending = [task for task in tasks if not (resume and self._is_current(task, record))]
            for parent in {(self._folder / task.place).parent for task in pending}:
                for draft in parent.glob(".ogive-*.tmp"):  # from a run that was killed
                    draft.unlink()
            rows = 0
            for index, task in enumerate(pending):
                replaced = earlier[task.place] + ([] if index else outdated)
                rows += self._write(task, record, replaced, is_first=not index)
            self._warn_of_others(tasks, record)
        current = f", {len(tasks) - len(pending):,} up to date" if resume else ""
        written = f"{plural(rows, 'row')} in {plural(len(pending), 'file')} written"
        return f"{self._folder}: {written}{current}"

    def _earlier_outputs(self, tasks: list[Task], record: Record) -> dict[str, list[str]]:
        """For each task, the places that its input has gone to: under any name, in any format."""
        places = defaultdict(list)
        for place, output in record.outputs.items():
            places[output.origin.path].append(place)
            if output.origin.is_gone:
                places[_moving(output.origin)].append(place)
        named = {task.place for task in tasks}
        return {
            task.place: [
                place
                for place in places[task.origin.path] + places[_moving(task.origin)]
                if place == task.place or place not in named
            ]
            for task in tasks
        }

    def _check_places(
        self, tasks: list[Task], record: Record, earlier: dict[str, list[str]], saved: Path
    ) -> None:
        inputs = {task.origin.path for task in tasks} | {str(saved.resolve())}
        for task in tasks:
            target, output = self._folder / task.place, record.outputs.get(task.place)
            if str(target.resolve()) in inputs:
                raise ValueError(f"{target} is also an input; choose another output")
            if self._force or task.place in earlier[task.place]:
                continue
            if output is None and target.exists() and target.stat().st_size:
                raise in_the_way(target, "is not an earlier result, or was changed since")
            if output is not None and output.origin.ends != task.origin.ends:
                raise in_the_way(target, f"was made from {output.origin.path}")
        if not (self._force or record.outputs):
            for path in self._folder.rglob("*"):
                if path.is_file() and path.name[0] not in "._" and not path.samefile(saved):
                    raise ValueError(
                        f"{self._folder} holds other files, such as {path}; "
                        "choose another output, or pass --force to write among them"
                    )

    def _outdated(
        self,
        tasks: list[Task],
        record: Record,
        earlier: dict[str, list[str]],
        saved: Path,
        resume: bool,
    ) -> list[str]:
        """The results of other bins, or of another model, which must all go."""
        outdated = [place for place, each in record.outputs.items() if each.basis != self._basis]
        cause = f"{self._folder} was not made with {saved} as it is now, and these options"
        if outdated and resume:
            raise ValueError(f"{cause}; leave out --resume to write every file again")
        renewed = {place for task in tasks for place in (task.place, *earlier[task.place])}
        if (left := sorted(set(outdated) - renewed)) and not self._force:
            raise ValueError(
                f"{cause}, and the input of {self._folder / left[0]} is not named; "
                f"name it, or pass --force to delete {plural(len(left), 'such file')}"
            )
        return outdated

    def _is_current(self, task: Task, record: Record) -> bool:
        return (
            (output := record.outputs.get(task.place)) is not None
            and (output.origin.path, output.origin.stamp) == (task.origin.path, task.origin.stamp)
            and output.options == self._options
        )

    def _write(self, task: Task, record: Record, replaced: list[str], *, is_first: bool) -> int:
        reader, target = TableReader([task.source], self._dialect), self._folder / task.place
        for name in sorted(task.in_folders.intersection(self._job.results)):
            note(f"Column {name!r} stays in the folders' names, as it is")
        tables = self._job.tables(reader, one_schema=not task.form.is_text, without=task.in_folders)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():  # what it points to is not ours
            target.unlink()
        with replacing(target) as draft:
            with draft.open("wb") as file:
                rows = write_tables(tables, file, task.form, self._guard)
            # In this order, a kill never leaves a file that the record does not explain.
            record.delete([task.place, *replaced])
            if is_first:
                record.save()
            marks = self._basis, self._options, status(draft), digest(draft)
            record.add(Output(task.place, task.origin, *marks))
        return rows

    def _warn_of_others(self, tasks: list[Task], record: Record) -> None:
        """An output may be the only copy of its rows, and so is never deleted for its input."""
        named = {task.place for task in tasks}
        others = [output for place, output in record.outputs.items() if place not in named]
        if stale := [output.place for output in others if _has_changed(output.origin)]:
            note(
                f"Warning: {self._folder} keeps {plural(len(stale), 'file')} whose input is gone "
                f"or has changed, such as {self._folder / stale[0]}; delete any that is outdated"
            )


def _moving(origin: Entry) -> str:
    """What a file keeps when it is moved or renamed."""
    return f"{origin.fingerprint} {origin.inode}"


def _has_changed(origin: Entry) -> bool:
    if not origin.is_on_disk:  # no server is asked
        return False
    return origin.is_gone or identity.stamp(Path(origin.path)) != origin.stamp
