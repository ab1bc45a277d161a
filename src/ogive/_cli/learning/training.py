"""`ogive train`: a new model from all rows of the files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ogive._base.notes import plural
from ogive._boosting.booster import Booster
from ogive._boosting.exporting import CLASSES
from ogive._cli.counting.hashing import Hasher
from ogive._cli.learning.examples import ExampleReader
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.ledger import ModelLedger, classes_of
from ogive._cli.learning.validating import latest, read_validation
from ogive._cli.saved import load
from ogive._cli.terminal import progress_bar
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.pipes import keep_whole
from ogive._input.reading.table_reader import TableReader


@dataclass(frozen=True)
class TrainOptions:
    """The options that say what to learn. With `--update`, those left out are the model's."""

    target: str | None
    columns: Sequence[str]
    exclude: Sequence[str]
    weight: str | None
    drop_missing_target: bool
    reading: dict[str, Any]
    settings: dict[str, Any]  # those that were given

    def new_ledger(self, features: list[str]) -> ModelLedger:
        assert self.target is not None
        if self.target in features:
            raise ValueError(f"--columns includes the target {self.target!r}")
        return ModelLedger(
            features,
            self.weight,
            Dialect(**self.reading),
            unused=[],
            target=self.target,
            drop_missing_target=self.drop_missing_target,
            has_named_columns=bool(self.columns),
        )


def begin(
    model: Booster, paths: list[Location], options: TrainOptions, exports: Exports, stopped: Booster
) -> ExampleReader:
    """Choose the features and the classes of a new model, as any `stopped` run of it did."""
    begun_with = stopped.columns or []
    files = TableReader(paths, Dialect(**options.reading))
    files.require(
        reserved := [name for name in (options.target, options.weight) if name is not None]
    )
    features = files.choose_columns(options.columns, options.exclude, reserved, begun_with)
    reader = ExampleReader(files, options.new_ledger(features), model._settings.loss)
    reader.ledger.remember(files)
    exports.check(files.kinds, can_exclude=not begun_with)
    reader.survey_targets(classes_of(stopped) or ())
    if reader.classes is not None:
        model.metadata[CLASSES] = reader.classes
    if model._settings.monotone:
        reader.note_positive_class()
    return reader


def train_model(
    places: dict[Location, str],
    options: TrainOptions,
    output: Path,
    partial: Path,
    exports: Exports,
    cache_dir: Path | None,
    validation: list[Location],
    patience: int | None,
) -> str:
    model = Booster(**options.settings)
    stopped = load(partial, Booster) if partial.exists() else Booster()
    keep_whole(places)
    reader = begin(model, list(places), options, exports, stopped)
    ledger = reader.ledger
    entries = ledger.admit(places, None).pending
    with Hasher(entries, ledger.needed):  # before the rows are read, so that any later change shows
        pass

    def batches() -> Iterator[tuple[Any, ...]]:
        n_rows = reader.n_dropped = 0
        for entry in entries.values():
            entry.rows = 0
        with progress_bar("Reading") as show:
            for batch, share in reader.files.batches(ledger.needed, again=True):
                examples, entry = reader.read(batch), entries[batch.source.path]
                entry.position, entry.rows = batch.position, entry.rows + len(examples.targets)
                yield examples.features, reader.labels(examples), examples.weights
                show(share, n_rows := n_rows + len(examples.targets))

    with ExitStack() as stack:
        start_bar = cache(lambda: stack.enter_context(progress_bar("Training", "round")))
        model.fit_stream(
            batches,
            checkpoint=partial,
            cache_dir=cache_dir,
            validation=read_validation(validation, reader, model),
            patience=patience,
            callback=lambda done: start_bar()(done.round / done.n_rounds, done.round),
        )
    ledger.attach(model)
    model.save(output)
    partial.unlink()
    exports.write(model)
    reader.note_dropped()
    leaders = sorted(model.importances.items(), key=lambda item: -item[1])[:5]
    return (
        f"{output}: {plural(model.n_rounds, 'round')} on {plural(ledger.rows, 'row')}, "
        f"training loss {model.history['train'][-1]:.6g}"
        + latest(model, "validation", "validation")
        + "; most gain from "
        + ", ".join(f"{name} ({share:.0%})" for name, share in leaders)
    )
