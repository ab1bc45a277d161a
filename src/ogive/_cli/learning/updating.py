"""`ogive train --update`: a model learns from the files that it has not seen."""

import re
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ogive._base.notes import note, plural
from ogive._boosting.booster import Booster
from ogive._boosting.losses import LOSSES
from ogive._boosting.updating.outliers import OutlierError
from ogive._cli.counting.census import Census, GoneError
from ogive._cli.counting.hashing import Hasher
from ogive._cli.learning.examples import ExampleReader
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.ledger import classes_of
from ogive._cli.learning.progress import Progress, Tally
from ogive._cli.learning.reopening import apply_settings, reopen
from ogive._cli.learning.training import TrainOptions, begin
from ogive._cli.saved import load
from ogive._cli.terminal import progress_bar
from ogive._input.reading.arrow_types import joined
from ogive._input.reading.choosing import split_names
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader

BATCH_CELLS = 2**24
FEWEST_COLUMNS = 32  # a narrower row takes about as much memory in an update
FIRST_ROWS = 2**14  # the first training takes in whole files until it has so many


@dataclass
class Update:
    """One run. Its batches are cut by the files alone, and progress is saved only between them."""

    model: Booster
    reader: ExampleReader
    census: Census
    allow_outliers: bool
    tally: Tally = field(default_factory=Tally)
    _gathered: list[tuple[Any, ...]] = field(default_factory=list)
    _n_gathered: int = 0

    def run(self, progress: Progress) -> None:
        reader, ledger, pending = self.reader, self.reader.ledger, self.census.pending
        blocks = reader.files.batches(ledger.needed, [each.position for each in pending.values()])
        most_rows = BATCH_CELLS // max(len(ledger.columns), FEWEST_COLUMNS)

        def save_if_due() -> None:
            is_due = progress.is_due and not (self.census.has_pipe or self._n_gathered)
            if is_due and self.tally.rows and self.model.n_rounds:
                hasher.record()
                ledger.attach(self.model)
                progress.save(self.model, self.tally)

        with (
            Hasher(pending, ledger.needed, ledger.files) as hasher,
            progress_bar("Learning") as show,
        ):
            for path, of_one_file in groupby(blocks, lambda block: block[0].source.path):
                hasher.advance(path)
                save_if_due()
                entry = pending[path]
                for block, share in of_one_file:
                    examples = reader.read(block)
                    n_rows, labels = len(examples.targets), reader.labels(examples)
                    entry.position, entry.rows = block.position, entry.rows + n_rows
                    self._gathered.append(
                        (examples.features, labels, examples.weights, examples.rows)
                    )
                    self._n_gathered += n_rows
                    if self._n_gathered >= most_rows:
                        self._learn(path)
                        save_if_due()
                    show(share, self.tally.rows + self._n_gathered)
                if self.model.n_rounds or self._n_gathered >= FIRST_ROWS:
                    self._learn(path)
            self._learn(None)
            hasher.advance(None)
        ledger.attach(self.model)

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


@dataclass(frozen=True)
class UpdateRequest:
    places: dict[Location, str]
    source: Path
    options: TrainOptions
    gone: str | None
    exports: Exports
    allow_outliers: bool

    def start(self, progress: Progress) -> Update:
        """From a stopped run, or else from the model, or else from nothing."""
        if (stopped := progress.find()) is not None:
            try:
                return self._go_on(*stopped)
            except GoneError as error:
                progress.give_up(error.cause)
        if self.source.exists() and self.source.stat().st_size:
            model = load(self.source, Booster)
            apply_settings(model, self.source, self.options)
        else:
            model = Booster(**self.options.settings)
        if model.n_rounds:
            return self._go_on(model, Tally())
        if self.options.target is None:
            raise ValueError(f"{self.source} holds no model yet; pass --target to begin one")
        reader = begin(model, list(self.places), self.options, self.exports, Booster())
        return Update(
            model, reader, reader.ledger.admit(self.places, self.gone), self.allow_outliers
        )

    def _go_on(self, model: Booster, tally: Tally) -> Update:
        ledger, dialect = reopen(model, self.source, self.options)
        census = ledger.admit(self.places, self.gone)
        files = TableReader(list(census.pending), dialect)
        columns, exclude = self.options.columns, self.options.exclude
        ledger.check_columns(columns, exclude, "--update")
        ledger.prepare(files, (trained := model._trained()).schema, trained.idle_columns)
        files.keep_categories(trained.schema.names or (), trained.bins.categories)
        self.exports.check(files.kinds, can_exclude=False)
        if not columns:
            known = {*ledger.needed, *(ledger.unused or ()), *exclude, *split_names(exclude, ())}
            files.list_other_columns(known, "the model")
        ledger.remember(files)
        reader = ExampleReader(files, ledger, LOSSES[model.objective], classes_of(model))
        return Update(model, reader, census, self.allow_outliers, tally)


def update_model(request: UpdateRequest, output: Path, checkpoint_seconds: float) -> str:
    progress = Progress(request.source, output, request.options, checkpoint_seconds)
    update = request.start(progress)
    is_first = "batch" not in update.model.history or update.tally.first_rows > 0
    _note_order(list(update.census.pending))
    update.run(progress)
    model, ledger = update.model, update.reader.ledger
    if not model.n_rounds:
        raise ValueError("there are no rows, or every weight is zero")
    if not output.exists() or output.read_bytes() != model.to_bytes():
        model.save(output)
    progress.path.unlink(missing_ok=True)
    request.exports.write(model)  # even if nothing is new: the last run may have been killed here
    update.reader.note_dropped()
    keeps_rows = update.tally.rows and model._settings.replay
    if is_first and keeps_rows and request.exports.serving is None:
        note(f"{output} holds raw rows; --export-serving FILE writes a copy without them")
    return (
        f"{output}: {update.tally}; {plural(ledger.rows, 'row')} of "
        f"{plural(len(ledger.files), 'file')} on record"
    )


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
