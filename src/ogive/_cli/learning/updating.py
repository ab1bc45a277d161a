"""`ogive train --update`: a model learns from the files that it has not seen."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ogive._base.notes import note, plural
from ogive._boosting.booster import Booster
from ogive._boosting.losses import LOSSES
from ogive._boosting.model.outliers import OutlierError
from ogive._cli.counting.census import GoneError
from ogive._cli.counting.hashing import Hasher
from ogive._cli.learning.examples import ExampleReader
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.ledger import classes_of
from ogive._cli.learning.progress import Progress, Tally
from ogive._cli.learning.reopening import apply_settings, reopen
from ogive._cli.learning.training import TrainOptions, begin
from ogive._cli.saved import load
from ogive._cli.terminal import progress_bar
from ogive._input.reading.cells.arrow_types import joined
from ogive._input.reading.columns.choosing import split_names
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader

BATCH_CELLS = 2**24
FEWEST_COLUMNS = 32  # a narrower row takes about as much memory in an update
FIRST_ROWS = 2**14  # the first training takes in whole files until it has so many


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

    def __post_init__(self) -> None:
        """Start from a stopped run, or else from the model, or else from nothing."""
        self._gathered: list[tuple[Any, ...]] = []
        self._n_gathered = 0
        if (stopped := self.progress.find()) is not None:
            self.model, self.tally = stopped
            try:
                return self._go_on()
            except GoneError as error:
                self.progress.give_up(error.cause)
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
        model, columns, exclude = self.model, self.options.columns, self.options.exclude
        ledger, dialect = reopen(model, self.source, self.options)
        self.census = ledger.admit(self.places, self.gone)
        for key in (key for key, is_lossy in ledger.outgrown_keys().items() if is_lossy):
            raise ValueError(
                f"new folders give the key {key!r} two values that the model would read as one; "
                "rename them, or train afresh"
            )
        files = TableReader(list(self.census.pending), dialect)
        ledger.check_columns(columns, exclude, "--update")
        ledger.prepare(files, (trained := model._trained()).schema, trained.idle_columns)
        files.keep_categories(trained.schema.names or (), trained.bins.categories)
        self.exports.check(files.kinds, can_exclude=False)
        if not columns:
            known = {*ledger.needed, *(ledger.unused or ()), *exclude, *split_names(exclude, ())}
            files.list_other_columns(known, "the model")
        ledger.remember(files)
        self.reader = ExampleReader(files, ledger, LOSSES[model.objective], classes_of(model))

    def finish(self, output: Path) -> str:
        model, ledger = self.model, self.reader.ledger
        is_first = "batch" not in model.history or self.tally.first_rows > 0
        _note_order(list(pending := self.census.pending))
        with Hasher(pending, ledger.needed, ledger.files) as hasher:
            self._read(hasher)
        ledger.attach(model)
        if not model.n_rounds:
            raise ValueError("there are no rows, or every weight is zero")
        if not output.exists() or output.read_bytes() != model.to_bytes():
            model.save(output)
        self.progress.path.unlink(missing_ok=True)
        self.exports.write(model)  # even if nothing is new: the last run may have been killed here
        self.reader.note_dropped()
        if is_first and self.tally.rows and model._settings.replay and not self.exports.serving:
            note(f"{output} holds raw rows; --export-serving FILE writes a copy without them")
        return (
            f"{output}: {self.tally}; {plural(ledger.rows, 'row')} of "
            f"{plural(len(ledger.files), 'file')} on record"
        )

    def _read(self, hasher: Hasher) -> None:
        reader, ledger, pending = self.reader, self.reader.ledger, self.census.pending
        blocks = reader.files.batches(ledger.needed, [each.position for each in pending.values()])
        most_rows = BATCH_CELLS // max(len(ledger.columns), FEWEST_COLUMNS)

        def save_if_due() -> None:
            is_due = self.progress.is_due and not (self.census.has_pipe or self._n_gathered)
            if is_due and self.tally.rows and self.model.n_rounds:
                hasher.record()
                ledger.attach(self.model)
                self.progress.save(self.model, self.tally)

        with progress_bar("Learning") as show:
            for path, of_one_file in groupby(blocks, lambda block: block[0].source.path):
                entry = hasher.advance(path)
                save_if_due()
                for block, share in of_one_file:
                    found = reader.read(block)
                    labels = reader.labels(found)
                    entry.position, entry.rows = block.position, entry.rows + len(labels)
                    self._gathered.append((found.features, labels, found.weights, found.rows))
                    self._n_gathered += len(labels)
                    if self._n_gathered >= most_rows:
                        self._learn(path)
                        save_if_due()
                    show(share, self.tally.rows + self._n_gathered)
                if self.model.n_rounds or self._n_gathered >= FIRST_ROWS:
                    self._learn(path)
            self._learn(None)

    def _learn(self, path: Location | None) -> None:
        parts = [part for part in self._gathered if len(part[1])]
        n_rows, self._gathered, self._n_gathered = self._n_gathered, [], 0
        if not parts:
            return
        tables, labels, weights, blocks = zip(*parts, strict=True)
        weighed = None if weights[0] is None else np.concatenate(weights)
        try:
            self.model.update(
                joined(tables), np.concatenate(labels), weighed, force=self.allow_outliers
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
