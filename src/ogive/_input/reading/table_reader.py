"""Many files read as one table, its columns matched by name."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.notes import note, shorten
from ogive._input.reading.advice import Role, option
from ogive._input.reading.ahead import one_ahead
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.formats import open_source
from ogive._input.reading.locations import Location
from ogive._input.reading.numbers import is_number, is_text, tidy, to_numbers, why_not_numeric
from ogive._input.reading.source import FileRows, Source

SURVEY_BATCHES = 8  # how far to look for the first cells of a column that begins empty
SURVEY_CELLS = 2000
# Row labels, which a model must not learn from: in Parquet, and once read back from a CSV file.
PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*")
R_INDEX = "...1"


def require_columns(source: Source, names: Collection[str]) -> None:
    source.reveal(names)
    present = dict.fromkeys(source.schema.names)
    for name in names:
        if name not in present:
            close = difflib.get_close_matches(name, list(present), n=1)
            known = shorten(", ".join(map(repr, present)), 120)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {known}"
            raise ValueError(f"{source.path}: no column {name!r}; {hint}")


class TableReader:
    """Files whose headers have been read."""

    def __init__(self, paths: Sequence[Location], dialect: Dialect) -> None:
        self.dialect = dialect
        self.sources = [open_source(path, dialect) for path in paths]
        self._optional: set[str] = set()  # the columns that --exclude could leave out
        self._examined: set[str] = set()

    def require(self, names: Collection[str]) -> None:
        for source in self.sources:
            require_columns(source, names)

    def choose_columns(
        self,
        wanted: Sequence[str],
        excluded: Sequence[str],
        reserved: Collection[str],
        begun_with: Collection[str] = (),
    ) -> list[str]:
        """The columns wanted, or else the first file's numeric ones, listing the others.

        A resumed run keeps the columns that it was `begun_with`, even an index.
        """
        first = self.sources[0]
        first.reveal(begun_with)
        present = dict.fromkeys(first.schema.names)
        excluded = split_names(excluded, present)
        require_columns(first, [*excluded, *reserved])
        named = split_names(wanted, present) or [name for name in present if name not in reserved]
        chosen = names = [name for name in named if name not in excluded]
        if named and not names:
            raise ValueError("--exclude leaves no columns")
        if not wanted:
            skipped = self.text_columns(names)
            for name in set(names).difference(begun_with):
                if PANDAS_INDEX.fullmatch(name):
                    skipped[name] = "a pandas index"
                elif name in first.indexes or name == R_INDEX:
                    skipped[name] = "an unnamed index, as pandas and R write"
            for name in filter(skipped.__contains__, names):
                note(f"Skipped column {name!r}: {skipped[name]}")
            self.list_other_columns({*present, *excluded}, "the first file")
            chosen = [name for name in names if name not in skipped]
        if not chosen:
            besides = f" besides {' and '.join(map(repr, reserved))}" if reserved else ""
            remedy = first.about_row(None)
            raise ValueError(
                f"{first.path}: no numeric columns{besides}" + (f"; {remedy}" if remedy else "")
            )
        if len(chosen) > 1 and not begun_with:
            self._optional = set(chosen).difference(reserved)
        return chosen

    def list_other_columns(self, known: Collection[str | None], owner: str) -> None:
        seen = set(known)
        for source in self.sources:
            for name in source.schema.names:
                if name not in seen:
                    seen.add(name)
                    note(f"Skipped column {name!r}: in {source.path}, but not in {owner}")

    def text_columns(self, names: Sequence[str]) -> dict[str, str]:
        """Which of these columns are not numeric, and how one can tell."""
        found: dict[str, str] = {}
        undecided = set()
        for name in names:
            kind = self.sources[0].schema.field(name).type
            if is_text(kind):
                undecided.add(name)
            elif not is_number(kind):
                found[name] = f"its type is {kind}"
        if not undecided:
            return found
        batches = (
            batch
            for source in self.sources
            for batch in source.batches(list(undecided.intersection(source.schema.names)))
        )
        for batch in islice(batches, SURVEY_BATCHES):
            for name in undecided.intersection(batch.cells.schema.names):
                cells = tidy(batch.cells.column(name), self.dialect).drop_null()
                if len(cells):
                    undecided.remove(name)
                    sample = cells[:: len(cells) // SURVEY_CELLS + 1]
                    if (reason := why_not_numeric(sample)) is not None:
                        found[name] = reason
            if not undecided:
                break
        return found

    def batches(
        self, columns: Sequence[str], positions: Sequence[int] | None = None
    ) -> Iterator[tuple[FileRows, float]]:
        """Each batch, and the share of all bytes read. The next is decoded meanwhile."""
        self.require(columns)
        starts = positions or [0] * len(self.sources)
        return one_ahead(self._read(list(dict.fromkeys(columns)), starts))

    def _read(
        self, columns: list[str], positions: Sequence[int]
    ) -> Iterator[tuple[FileRows, float]]:
        done, total = 0, max(sum(source.size for source in self.sources), 1)
        for source, position in zip(self.sources, positions, strict=True):
            for batch in source.batches(columns, position):
                yield batch, (done + batch.share * source.size) / total
            done += source.size

    def numbers(self, batch: FileRows, columns: Sequence[str]) -> pa.Table:
        arrays = []
        for name in columns:
            role = Role(can_exclude=name in self._optional)
            arrays.append(numbers := to_numbers(batch, name, self.dialect, role))
            if name not in self._examined and numbers.null_count < len(numbers):
                self._note_codes(batch, name, numbers)
        return pa.Table.from_arrays(arrays, names=columns)

    def _note_codes(self, batch: FileRows, name: str, numbers: pa.Array) -> None:
        """Digits stored as text, or with leading zeros, may be postcodes and not amounts."""
        self._examined.add(name)
        cells = batch.cells.column(name)
        if not is_text(cells.type):
            return
        if batch.source.has_types:
            index = pc.index(numbers.is_valid(), True).as_py()
        else:
            padded = pc.match_substring_regex(cells[:SURVEY_CELLS], "^ *0[0-9]{2,} *$")
            index = pc.index(padded, True).as_py() if padded.true_count else -1
        if index >= 0:
            cell = shorten(cells[index].as_py())
            message = f"Column {name!r} holds text such as {cell!r}, read as numbers"
            remedy = f"; {option('--exclude', name)} leaves it out"
            note(message + (remedy if name in self._optional else ""))

    def weights(self, batch: FileRows, name: str | None) -> NDArray[np.float64] | None:
        if name is None:
            return None
        numbers = to_numbers(batch, name, self.dialect, Role(if_missing=None))
        weights = np.asarray(numbers.cast(pa.float64(), safe=False))
        for index in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
            value = "missing" if np.isnan(weights[index]) else weights[index]
            raise ValueError(
                f"{batch.place(name, index)}: the weight is {value}, not a finite number >= 0"
            )
        return weights


def no_rows(columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, pa.float32())] * len(columns), names=columns)


def split_names(given: Sequence[str], present: Collection[str]) -> list[str]:
    """Commas separate names, except in one that the file has."""
    names: list[str] = []
    for text in given:
        whole = text in present
        names += [text] if whole else [part.strip() for part in text.split(",")]
    return list(dict.fromkeys(names))
