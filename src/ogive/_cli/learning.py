"""`ogive train` and `ogive predict`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._boosting.booster import Booster
from ogive._boosting.export import unusable_name
from ogive._boosting.losses import LOSSES, Loss
from ogive._cli.reading.advice import Role, option
from ogive._cli.reading.dialect import MISSING_WORDS
from ogive._cli.reading.numbers import is_among, is_text, to_names, to_numbers, trim
from ogive._cli.reading.source import FileRows
from ogive._cli.reading.table_reader import TableReader, no_rows, split_names
from ogive._cli.rewriting import rewrite
from ogive._cli.saved import load
from ogive._cli.terminal import note, plural, printable, progress_bar, shorten
from ogive._cli.writing import write_tables

CLASSES = "classes"  # the key in a model's metadata of what each class number stands for


@dataclass
class Examples:
    """Files as the batches of `Booster.fit_stream`."""

    reader: TableReader
    features: list[str]
    target: str
    weight: str | None
    drop_missing_target: bool
    classes: pa.Array | None = None
    has_names: bool = False
    n_rows: int = 0
    n_dropped: int = 0
    lost_words: set[str] = field(default_factory=set)  # targets, such as None, read as missing
    how_to_keep: str = ""

    def find_classes(self, loss: Loss) -> list[Any]:
        """Read the target once. Its distinct values, sorted, are the classes."""
        self.has_names = bool(self.reader.text_columns([self.target])) or self._has_kept_word()
        most = loss.most_classes
        found: set[Any] = set()
        with progress_bar("Finding classes") as show:
            rows = 0
            for batch, share in self.reader.batches([self.target]):
                targets = self._targets(batch)
                found.update(targets.drop_null().unique().to_pylist())
                if targets.null_count:
                    words = self._text(batch).filter(targets.is_null()).unique()
                    words = words.filter(is_among(words, list(filter(None, MISSING_WORDS))))
                    words = words.filter(pc.invert(is_among(words, self.reader.dialect.na)))
                    self.lost_words.update(words.to_pylist())
                show(share, rows := rows + batch.cells.num_rows)
                if len(found) > most:
                    break
        classes = sorted(found)
        if words := sorted(self.lost_words):
            wider = " --objective softmax" if len(classes) + len(words) > most else ""
            self.how_to_keep = (
                f"; {' or '.join(map(repr, words))} is read as missing, "
                f"but {option('--not-na', *words)}{wider} keeps it as a class"
            )
        if not 2 <= len(classes) <= most:
            count = f"more than {most}" if len(classes) > most else len(classes)
            raise ValueError(
                f"--objective {loss.name} does not fit column {self.target!r}, "
                f"whose distinct values number {count}: {shorten(str(classes), 60)}"
                + (self.how_to_keep if len(classes) < 2 else "")
            )
        if self.how_to_keep and self.drop_missing_target:
            note(f"Warning: rows of column {self.target!r} are left out{self.how_to_keep}")
        self.classes = pa.array(classes)
        whole = not self.has_names and all(each % 1 == 0 and abs(each) < 2**53 for each in classes)
        return [int(each) for each in classes] if whole else classes

    def _text(self, batch: FileRows) -> pa.Array:
        """The targets as they are written, or nulls if the file holds them as numbers."""
        cells = batch.cells.column(self.target)
        return trim(cells) if is_text(cells.type) else pa.nulls(len(cells), pa.string())

    def _has_kept_word(self) -> bool:
        """Among classes such as None, 1 and 2, a word that --not-na keeps makes all names."""
        words = self.reader.dialect.not_na
        return bool(words) and any(
            is_among(self._text(batch), words).true_count
            for batch, _ in self.reader.batches([self.target])
        )

    def _targets(self, batch: FileRows) -> pa.Array:
        """Names or numbers, and null where missing."""
        if self.has_names:
            return to_names(batch.cells.column(self.target), self.reader.dialect)
        role = Role(if_missing="" if self.drop_missing_target else " --drop-missing-target")
        numbers = to_numbers(batch, self.target, self.reader.dialect, role)
        values = numbers.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(values), pc.add(values, 0.0), None)  # -0.0 + 0.0 is 0.0

    def __call__(self) -> Iterator[tuple[pa.Table, NDArray[Any], NDArray[np.float64] | None]]:
        needed = [*self.features, self.target, *([] if self.weight is None else [self.weight])]
        self.n_rows = self.n_dropped = 0
        with progress_bar("Reading") as show:
            for batch, share in self.reader.batches(needed):
                targets = self._targets(batch)
                known = np.asarray(targets.is_valid())
                if targets.null_count:
                    if not self.drop_missing_target:
                        raise ValueError(
                            f"{batch.place(self.target, int(known.argmin()))}: the target is "
                            "missing or infinite; --drop-missing-target leaves such rows out"
                            + self.how_to_keep
                        )
                    self.n_dropped += targets.null_count
                    batch, targets = batch.filter(known), targets.drop_null()
                if self.classes is not None:
                    targets = pc.index_in(targets, self.classes)
                self.n_rows += len(targets)
                features = self.reader.numbers(batch, self.features)
                yield features, np.asarray(targets), self.reader.weights(batch, self.weight)
                show(share, self.n_rows)


def begun_with(partial: Path) -> list[str]:
    """The features of the stopped run that left this file, if there is one."""
    return (load(partial, Booster).columns or []) if partial.exists() else []


def check_exportable(features: Sequence[str]) -> None:
    if unusable := [name for name in features if unusable_name([name])]:
        remedy = "rename it in the files"
        if len(unusable) < len(features) and all(printable(name) == name for name in unusable):
            remedy += f", or pass {option('--exclude', *unusable)}"
        raise ValueError(f"{unusable_name(unusable)}; {remedy}")


def train_model(
    model: Booster, examples: Examples, output: Path, partial: Path, cache_dir: Path | None
) -> str:
    if (loss := LOSSES[model.objective]).most_classes:
        model.metadata[CLASSES] = examples.find_classes(loss)
    elif text := examples.reader.text_columns([examples.target]):
        raise ValueError(
            f"the target {examples.target!r} is not numeric ({text[examples.target]}); "
            "for classes, pass --objective softmax, or for just two --objective logistic"
        )
    with ExitStack() as stack:
        start_bar = cache(lambda: stack.enter_context(progress_bar("Training", "round")))
        model.fit_stream(
            examples,
            checkpoint=partial,
            cache_dir=cache_dir,
            callback=lambda done: start_bar()(done.round / done.n_rounds, done.round),
        )
    model.save(output)
    partial.unlink()
    if examples.n_dropped:
        note(f"Left out {plural(examples.n_dropped, 'row')} without a target")
    leaders = sorted(model.importances.items(), key=lambda item: -item[1])[:5]
    return (
        f"{output}: {plural(model.n_rounds, 'round')} on {plural(examples.n_rows, 'row')}, "
        f"training loss {model.history['train'][-1]:.6g}; most gain from "
        + ", ".join(f"{name} ({share:.0%})" for name, share in leaders)
    )


def predict_files(
    reader: TableReader,
    model: Booster,
    features: list[str],
    keep: Sequence[str],
    raw: bool,
    output: Path | None,
    escape: bool,
) -> None:
    classes = model.metadata.get(CLASSES) or list(range(model.n_classes or 0))

    def predictions(numbers: pa.Table) -> dict[str, pa.Array]:
        scores = model.predict(numbers, raw=raw)
        if not LOSSES[model.objective].most_classes:
            return {"prediction": pa.array(scores)}
        if scores.ndim == 1:
            best, scores = (scores > (0 if raw else 0.5)).astype(np.intp), scores[:, None]
        else:
            best = scores.argmax(axis=1)
        names = [f"{'score' if raw else 'probability'}_{each}" for each in classes]
        columns = zip(names[-scores.shape[1] :], map(pa.array, scores.T), strict=True)
        return {"prediction": pa.array(classes).take(best), **dict(columns)}

    kept = split_names(keep, reader.sources[0].schema.names)
    if clashes := sorted(predictions(no_rows(features)).keys() & kept):
        raise ValueError(f"--keep {clashes[0]!r} clashes with a column of the result; rename it")
    write_tables(rewrite(reader, features, predictions, kept, "Predicting"), output, escape)
