"""`ogive train --update`: a model learns from the files that it has not seen."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ogive._base.notes import note, plural
from ogive._boosting.booster import Booster
from ogive._boosting.model.outliers import OutlierError
from ogive._boosting.updating.watching import undone
from ogive._cli.counting.census import GoneError
from ogive._cli.counting.entry import Entry
from ogive._cli.counting.hashing import Hasher
from ogive._cli.learning.examples import ExampleReader
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.ledger import ModelLedger, classes_of
from ogive._cli.learning.progress import Progress, Tally
from ogive._cli.learning.reopening import apply_settings, reopen
from ogive._cli.learning.training import TrainOptions, begin
from ogive._cli.learning.validating import latest, read_validation
from ogive._cli.saved import load
from ogive._cli.terminal import progress_bar
from ogive._input.reading.cells.arrow_types import joined
from ogive._input.reading.columns.choosing import split_names
from ogive._input.reading.locations import Location
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader

BATCH_CELLS = 2**24
FEWEST_COLUMNS = 32  # a narrower row takes about as much memory in an update
FIRST_ROWS = 2**14  # an unguarded first training takes in whole files until it has so many


class _RefusedError(Exception):
    """The guard did not take a batch of the file in hand."""


@dataclass
class Update:
    """One run. Its batches are cut by the files alone, and progress is saved only between them."""

    places: dict[Location, str]
    source: Path
    options: TrainOptions
    gone: str | None
    exports: Exports
    allow_outliers: bool
    progress: Progress
    validation: list[Location]

    def __post_init__(self) -> None:
        """Start from a stopped run, or else from the model, or else from nothing."""
        self._gathered: list[tuple[Any, ...]] = []
        self._n_gathered = 0
        self._learned: dict[Entry, Entry] = {}  # the finished files, as the model had recorded them
        self._unused: set[str] | None = None  # likewise the columns that it skips
        self._held: Any = None  # the validation rows
        self._is_guarded = False  # the file in hand, which it cannot be if it begins the model
        if (stopped := self.progress.find()) is not None:
            self.model, self.tally = stopped
            for name, given in self.options.settings.items():
                if callable(given) or name == "metrics":  # functions were not saved with it
                    setattr(self.model, name, given)
            try:
                return self._go_on()
            except GoneError as error:
                self.progress.give_up(error.cause)
                self._learned, self._unused = {}, None
        self.tally = Tally()
        if self.source.exists() and self.source.stat().st_size:
            self.model = load(self.source, Booster)
            apply_settings(self.model, self.source, self.options)
        else:
            self.model = Booster(**self.options.settings)
        if self.model.n_rounds:
            return self._go_on()
        if self.options.target is None:
            raise ValueError(f"{self.source} holds no model yet; pass --target to begin one")
        self.reader = begin(self.model, list(self.places), self.options, self.exports, Booster())
        self.census = self.reader.ledger.admit(self.places, self.gone)

    def _go_on(self) -> None:
        model = self.model
        ledger, dialect = reopen(model, self.source, self.options)
        self._learned = {entry: replace(entry) for entry in ledger.files if entry.done}
        self._unused = {*(ledger.unused or ())} if ledger.rows else None
        self.census = ledger.admit(self.places, self.gone)
        for key in (key for key, is_lossy in ledger.outgrown_keys().items() if is_lossy):
            raise ValueError(
                f"new folders give the key {key!r} two values that the model would read as one; "
                "rename them, or train afresh"
            )
        files = TableReader(list(self.census.pending), dialect)
        ledger.prepare(files, (trained := model._trained()).schema, trained.idle_columns)
        files.keep_categories(trained.schema.names or (), trained.bins.categories)
        new = self._find_new_columns(files, ledger)
        self.exports.check(files.kinds, can_exclude=False)
        self.reader = ExampleReader(files, ledger, model._settings.loss, classes_of(model))
        self.reader.new_columns = new
        self._record_columns()

    def _find_new_columns(self, files: TableReader, ledger: ModelLedger) -> list[str]:
        """Those that no learned file had. A model begun with --columns takes only named ones."""
        columns, exclude, owners = self.options.columns, self.options.exclude, files.chooser.owners
        known = {*ledger.needed, *(ledger.unused or ()), *exclude, *split_names(exclude, ())}
        named = split_names(columns, {*owners, *ledger.columns})
        new = [name for name in named if name in owners and name not in known]
        ledger.check_columns([name for name in named if name not in new], exclude, "--update")
        if columns:
            return files.choose_columns(new) if new else []
        if ledger.has_named_columns or not ledger.rows or self.model._fixed_bins is not None:
            return files.list_other_columns(known, "the model")
        return files.add_columns(known, "the model")

    def _record_columns(self) -> None:
        """A new column that has not been learned stays new, for the next run."""
        ledger, new = self.reader.ledger, self.reader.new_columns
        ledger.columns = self.model.columns or ledger.columns
        ledger.remember(self.reader.files)
        ledger.unused = ledger.unused and [name for name in ledger.unused if name not in new]

    def _attach_ledger(self) -> None:
        """Record only what was learned: the guard has refused, or may yet refuse, all the rest.

        So a log keeps the length that was learned, and a column stays new until a file brings it.
        """
        ledger, pending = self.reader.ledger, self.census.pending
        files = [
            old
            if (old := self._learned.get(each)) and not each.done and each.rows == old.rows
            else each
            for each in ledger.files
        ]
        unused = ledger.unused
        if unused and self._unused is not None and self.validation:
            taken = [each for each in self.reader.files.sources if each.path not in pending]
            unused = [
                name
                for name in unused
                if name in self._unused or any(each.has(name) for each in taken)
            ]
        replace(ledger, files=files, unused=unused).attach(self.model)

    def finish(self, output: Path) -> str:
        model, ledger = self.model, self.reader.ledger
        is_first = "batch" not in model.history or self.tally.first_rows > 0
        pending, refused = self.census.pending, {*self.tally.refused}  # before a stop
        pending = {path: entry for path, entry in pending.items() if entry.place not in refused}
        _note_order(list(pending))
        self.reader.files.sources[:] = [
            each for each in self.reader.files.sources if each.path in pending
        ]
        with Hasher(pending, [*ledger.needed, *self.reader.new_columns], ledger.files) as hasher:
            self._read(pending, hasher)
        self._attach_ledger()
        if not model.n_rounds:
            raise ValueError("there are no rows, or every weight is zero")
        if not output.exists() or output.read_bytes() != model.to_bytes():
            model.save(output)
        self.progress.path.unlink(missing_ok=True)
        self.exports.write(model)  # even if nothing is new: the last run may have been killed here
        self.reader.note_dropped()
        if is_first and self.tally.rows and model._settings.replay and not self.exports.serving:
            note(f"{output} holds raw rows; --export-serving FILE writes a copy without them")
        figures = latest(model, "guard", "validation") if self.validation else ""
        if model.metrics and self.tally.weight:
            figures = latest(model, "batch", "the last batch had") + figures
        return (
            f"{output}: {self.tally}{figures}; {plural(ledger.rows, 'row')} of "
            f"{plural(len(ledger._worth_saving()), 'file')} on record"
        )

    def _read(self, pending: dict[Location, Entry], hasher: Hasher) -> None:
        reader, ledger = self.reader, self.reader.ledger
        self._held = read_validation(self.validation, reader, self.model)
        positions = [each.position for each in pending.values()]
        blocks = reader.files.batches([*ledger.needed, *reader.new_columns], positions)
        most_rows = BATCH_CELLS // max(len(ledger.columns), FEWEST_COLUMNS)

        def save_if_due() -> None:
            is_due = self.progress.is_due and not (self.census.has_pipe or self._n_gathered)
            if is_due and self.tally.rows and self.model.n_rounds:
                hasher.record()
                self._attach_ledger()
                self.progress.save(self.model, self.tally)

        with progress_bar("Learning") as show:
            for path, of_one_file in groupby(blocks, lambda block: block[0].source.path):
                entry = hasher.advance(path)
                save_if_due()
                self._is_guarded = self._held is not None and self.model.n_rounds > 0
                undo = self._undoing(entry)
                try:
                    for block, share in of_one_file:
                        self._gather(block, entry)
                        if self._n_gathered >= most_rows:
                            self._learn(path)
                            if self._held is None:  # or else a file is judged whole
                                save_if_due()
                        show(share, self.tally.rows + self._n_gathered)
                    if self.model.n_rounds or self._held or self._n_gathered >= FIRST_ROWS:
                        self._learn(path)
                    if self._held and self.model.n_rounds and not self._is_guarded:
                        note(f"{path} begins the model, so --validation cannot refuse it")
                except _RefusedError as refusal:
                    note(f"Refused {path}: {refusal}")
                    undo()
                    hasher.abandon()
                for name in (self.model.columns or [])[len(ledger.columns) :]:
                    note(f"{path}: column {name!r} is new, and counts as missing in older rows")
                    self._record_columns()
            self._learn(None)

    def _undoing(self, entry: Entry) -> Callable[[], None]:
        """A function that takes the file in hand out again. Only the history keeps its refusal."""
        model, earlier, classes = self.model, self.model._model, self.reader.classes or []
        tally, n_classes, start = replace(self.tally), len(classes), (entry.position, entry.rows)

        def undo() -> None:
            assert earlier is not None
            model._model = undone(model._trained(), earlier, model._settings)
            self.tally = replace(tally, refused=[*tally.refused, entry.place])
            entry.position, entry.rows = start
            del classes[n_classes:]

        return undo

    def _gather(self, block: FileRows, entry: Entry) -> None:
        reader = self.reader
        if not reader.files.dialect.allow_absent:
            learned = [name for name in reader.new_columns if name in reader.ledger.columns]
            for name in block.source.lacking(learned):
                raise ValueError(
                    f"{block.source.path}: no column {name!r}; "
                    "--allow-absent counts its cells as missing"
                )
        labels = reader.labels(found := reader.read(block))
        entry.position, entry.rows = block.position, entry.rows + len(labels)
        features = found.features
        if len(features.columns) > len(reader.ledger.columns):  # the model looks for a misspelling
            features = features.drop_columns(block.source.lacking(reader.ledger.columns))
        self._gathered.append((features, labels, found.weights, found.rows))
        self._n_gathered += len(labels)

    def _learn(self, path: Location | None) -> None:
        parts = [part for part in self._gathered if len(part[1])]
        n_rows, self._gathered, self._n_gathered = self._n_gathered, [], 0
        if not parts:
            return
        tables, labels, weights, blocks = zip(*parts, strict=True)
        weighed = None if weights[0] is None else np.concatenate(weights)
        try:
            self.model.update(
                joined(tables),
                np.concatenate(labels),
                weighed,
                validation=self._held if self._is_guarded or not self.model.n_rounds else None,
                allow_absent=self.reader.files.dialect.allow_absent,
                force=self.allow_outliers,
            )
        except OutlierError as error:
            starts = np.cumsum([0, *map(len, labels)])
            block, ledger = int(starts.searchsorted(error.row, "right")) - 1, self.reader.ledger
            column = ledger.weight if error.is_weight else ledger.target
            place = blocks[block].place(column, error.row - int(starts[block]))
            raise ValueError(
                f"{place}: {error.cause}; correct it, or pass --allow-outliers to learn from it"
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}" if path else str(error)) from error
        weight = n_rows if weighed is None else float(weighed.sum())
        if weight and self.model.refusal is not None:
            raise _RefusedError(self.model.refusal)
        loss = float(self.model.history["batch"][-1]) if weight else 0.0
        self.tally.add(n_rows, weight, loss)


def _note_order(paths: list[Location]) -> None:
    """Later rows weigh more, and by name 10.csv comes before 9.csv."""
    for first, second in pairwise(map(str, paths)):
        parts = [re.split("([0-9]+)", name) for name in (first, second)]
        if parts[0][::2] == parts[1][::2]:
            earlier, later = ([*map(int, each[1::2])] for each in parts)
            if first < second and earlier > later:
                note(
                    f"Warning: {first} is learned before {second}, which will weigh more; "
                    "pad the numbers with zeros, or name the files in their order"
                )
                return
