"""Rows of files as features, labels and weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.notes import note, plural, shorten
from ogive._base.wording import option, sentence
from ogive._boosting.losses import Loss
from ogive._cli.learning.ledger import ModelLedger
from ogive._cli.terminal import progress_bar
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.arrow_types import is_text
from ogive._input.reading.cells.numbers import is_among, to_names, to_numbers, trim
from ogive._input.reading.dialect import MISSING_WORDS
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader

_NUMERAL = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


class Examples(NamedTuple):
    """The rows of a batch that have a target."""

    rows: FileRows
    features: pa.Table
    targets: pa.Array  # names or numbers, as the file has them
    weights: NDArray[np.float64] | None


@dataclass
class ExampleReader:
    files: TableReader
    ledger: ModelLedger
    loss: Loss
    classes: list[Any] | None = None  # None if the targets are the labels themselves
    n_dropped: int = 0
    new_columns: Sequence[str] = ()  # which the model lacked when the run began

    def __post_init__(self) -> None:
        self._target = self.ledger.target
        self._has_names = any(isinstance(each, str) for each in self.classes or ())
        self._how_to_keep = ""  # targets, such as None, that are read as missing

    def survey_targets(self, begun_with: Sequence[Any] = ()) -> None:
        """Ready a new model: find its classes, or see that its targets are numbers.

        A run that version 1.0 was `begun_with` may have read typed text as numbers.
        """
        text = self.files.why_not_numeric(self._target)
        if self.loss.most_classes:
            first = self.files.sources[0]
            is_typed = first.is_typed(self._target) or first.is_sparse
            is_typed &= is_text(first.type_of(self._target))
            is_typed &= all(isinstance(each, str) for each in begun_with)
            self._has_names = bool(text) or is_typed or self._has_kept_word()
            self._find_classes()
        elif text:
            raise ValueError(
                f"the target {self._target!r} is not numeric ({sentence(text).command}); "
                "for classes, pass --objective softmax, or for just two --objective logistic"
            )

    def read(self, batch: FileRows) -> Examples:
        targets = self._targets(batch)
        if targets.null_count:
            known = np.asarray(targets.is_valid())
            if self._has_names and not self._how_to_keep:
                words, n_classes = self._lost_words(batch, targets), len(self.classes or ())
                has_room = n_classes + len(words) <= self.loss.most_classes
                self._explain_lost(sorted(words), "" if has_room else None)
            if not self.ledger.drop_missing_target:
                raise ValueError(
                    f"{batch.place(self._target, int(known.argmin()))}: the target is missing or "
                    f"infinite; --drop-missing-target leaves such rows out{self._how_to_keep}"
                )
            self.n_dropped += targets.null_count
            batch, targets = batch.filter(known), targets.drop_null()
        columns = dict.fromkeys([*self.ledger.columns, *filter(batch.source.has, self.new_columns)])
        features = self.files.table(batch, [*columns])
        return Examples(batch, features, targets, self.files.weights(batch, self.ledger.weight))

    def labels(self, examples: Examples) -> NDArray[Any]:
        """The targets as a model takes them. A new class gets the next number."""
        targets = examples.targets
        if self.classes is None:
            return self._within_limits(examples)
        if self.classes == [0, 1] and len(targets) and self._are_chances(_extremes(targets)):
            return np.asarray(targets)  # these classes are their own chances
        is_new = pc.invert(pc.is_in(targets, pa.array(self.classes, targets.type)))
        new = _plain(targets.filter(is_new).unique().to_pylist())
        if len(new) > (room := self.loss.most_classes - len(self.classes)):
            place = examples.rows.place(self._target, pc.index(targets, new[room]).as_py())
            raise ValueError(
                f"{place}: the class {shorten(repr(new[room]))} is new, but a {self.loss.name} "
                f"model has no room beside {shorten(str(self.classes), 60)}"
            )
        for each in new:
            note(f"{examples.rows.source.path}: the class {shorten(repr(each))} is new")
        self.classes += new
        return np.asarray(pc.index_in(targets, pa.array(self.classes, targets.type)))

    def note_dropped(self) -> None:
        if self.n_dropped:
            note(f"Left out {plural(self.n_dropped, 'row')} without a target")

    def note_positive_class(self) -> None:
        """Say what a constraint's direction means, unless the classes are 0 and 1."""
        if self.classes and self.classes != [0, 1]:
            note(f"--monotone applies to the chance of {shorten(repr(self.classes[1]))}")

    def _within_limits(self, examples: Examples) -> NDArray[Any]:
        labels = np.asarray(examples.targets)
        try:
            self.loss.check_labels(labels, examples.weights, None)
        except ValueError:
            row, limits = self.loss.out_of_range(labels, examples.weights)
            raise ValueError(
                f"{examples.rows.place(self._target, row)}: --objective {self.loss.name} takes "
                f"targets {limits}, not {labels[row]:g}"
            ) from None
        return labels

    def _find_classes(self) -> None:
        """Read the target once. Its distinct values, sorted, are the classes."""
        most = self.loss.most_classes
        found: set[Any] = set()
        lost: set[str] = set()
        with progress_bar("Finding classes") as show:
            rows = 0
            for batch, share in self.files.batches([self._target], again=True):
                targets = self._targets(batch)
                found.update(targets.drop_null().unique().to_pylist())
                lost.update(self._lost_words(batch, targets) if targets.null_count else ())
                show(share, rows := rows + batch.cells.num_rows)
                if len(found) > most:
                    break
        classes = sorted(found)
        if self._has_names and all(map(_NUMERAL.fullmatch, classes)):
            classes.sort(key=float)  # as they would be from a CSV file
        if len(classes) > most and self._are_chances(classes):
            note(f"Column {self._target!r} is read as the chance of class 1")
            return
        if len(classes) <= most:
            wider = " --objective softmax" if len(classes) + len(lost) > most else ""
            self._explain_lost(sorted(lost), wider)
        if not 2 <= len(classes) <= most:
            count = plural(min(len(classes), most), "distinct value")
            count = f"more than {count}" if len(classes) > most else f"only {count}"
            raise ValueError(
                f"--objective {self.loss.name} does not fit column {self._target!r}, "
                f"which has {count}: {shorten(str(classes), 60)}" + self._how_to_keep
            )
        self.classes = _plain(classes)
        if self.classes != [0, 1] and self._are_chances(classes):
            note(
                f"Column {self._target!r} has only {classes[0]:g} and {classes[1]:g}, so they are "
                "read as two classes, and not as chances"
            )

    def _are_chances(self, targets: list[Any]) -> bool:
        is_logistic = self.loss.most_classes == 2
        return is_logistic and not self._has_names and 0 <= targets[0] <= targets[-1] <= 1

    def _lost_words(self, batch: FileRows, targets: pa.Array) -> list[str]:
        """The words for missing that stand for targets, less those that the user gave."""
        words = self._text(batch).filter(targets.is_null()).unique()
        words = words.filter(is_among(words, list(filter(None, MISSING_WORDS))))
        return list(words.filter(pc.invert(is_among(words, self.files.dialect.na))).to_pylist())

    def _explain_lost(self, words: Sequence[str], also: str | None) -> None:
        """`also` holds any other option that keeping them takes; with None, none would do."""
        if not words:
            return
        self._how_to_keep = f"; {' or '.join(map(repr, words))} is read as missing"
        if also is not None:
            remedy = option(not_na=[*words]).command
            self._how_to_keep += f", but {remedy}{also} keeps it as a class"
        if self.ledger.drop_missing_target:
            note(f"Warning: rows of column {self._target!r} are left out{self._how_to_keep}")

    def _text(self, batch: FileRows) -> pa.Array:
        """The targets as they are written, or nulls if the file holds them as numbers."""
        cells = batch.cells.column(self._target)
        return trim(cells) if is_text(cells.type) else pa.nulls(len(cells), pa.string())

    def _has_kept_word(self) -> bool:
        """Among classes such as None, 1 and 2, a word that --not-na keeps makes all names."""
        words = self.files.dialect.not_na
        return bool(words) and any(
            is_among(self._text(batch), words).true_count
            for batch, _ in self.files.batches([self._target], again=True)
        )

    def _targets(self, batch: FileRows) -> pa.Array:
        """Names or numbers, and null where missing."""
        if pa.types.is_nested((cells := batch.cells.column(self._target)).type):
            raise ValueError(
                f"the target {self._target!r} holds lists or objects, not one value for each row"
            )
        if self._has_names:
            return to_names(cells, self.files.dialect)
        role = Role(if_missing="" if self.ledger.drop_missing_target else " --drop-missing-target")
        numbers = to_numbers(batch, self._target, self.files.dialect, role)
        values = numbers.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(values), pc.add(values, 0.0), None)  # -0.0 + 0.0 is 0.0


def _extremes(targets: pa.Array) -> list[Any]:
    return [*pc.min_max(targets).as_py().values()]


def _plain(classes: list[Any]) -> list[Any]:
    """Whole numbers without their `.0`, if all are whole."""
    is_whole = all(type(each) is float and each % 1 == 0 and abs(each) < 2**53 for each in classes)
    return [int(each) for each in classes] if is_whole else classes
