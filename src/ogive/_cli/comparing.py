"""`ogive compare`: its two sides, each a saved sketch or made from files."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import note, plural
from ogive._cli import options
from ogive._cli.counting.ledger import Ledger
from ogive._cli.remembered import with_saved_words
from ogive._cli.saved import AnySketch, as_sketch, column_names, load_counts
from ogive._cli.sketching import Counts, Sketching, empty_sketch, over_keys
from ogive._cli.terminal import progress_bar
from ogive._cli.writing import DASH
from ogive._format.container import MAGIC
from ogive._input.kinds import Kind
from ogive._input.reading.ahead import interruptibly
from ogive._input.reading.cells.arrow_types import is_text, no_rows
from ogive._input.reading.columns.choosing import Chooser, split_names
from ogive._input.reading.columns.survey import UNSEEN
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows
from ogive._input.reading.table_reader import TableReader
from ogive._input.schema import listed
from ogive._sketch.display.shapes import columns_of
from ogive._sketch.gate.pairs import Age, Sides
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.window import Window

_MAX_CATEGORIES = 2**16  # of a side that is read from files: it is never saved, so can be finer
_LONGEST_TEXT = 256  # characters read of a cell that was not asked for, which may be prose
_LEAST_AGE = 60  # seconds that any live window may be old, as it is saved only now and then


def read_sides(old: str, new: str, request: Sketching) -> tuple[Sides, list[Location]]:
    """Also return the inputs. Files are read as the other side was, so that the kinds agree."""
    if old == new == str(DASH):
        raise ValueError("only one side can come from stdin")
    names = old, new
    found = [_open(name, request) for name in names]
    sides: list[Any] = [
        None if counts is None else as_sketch(counts, Path(name))
        for name, (counts, _) in zip(names, found, strict=True)
    ]
    saved = {name: side for name, side in zip(names, sides, strict=True) if side is not None}
    request = replace(request, by=_keys(saved, request, None in sides))
    are_saved = None not in sides
    blanks: list[int | None] = []
    unasked: set[str] = set()
    for side, (_, places) in enumerate(found):
        if sides[side] is None:
            work = places, request, sides[1 - side], names[1 - side], side == 0
            sides[side], n_blank = _sketch(*work, unasked)
            blanks.append(n_blank)
        else:
            ledger = Ledger.of(sides[side])
            blanks.append(0 if ledger is None else ledger.n_blank)
    n_rows = sides[0]._state.n_rows, sides[1]._state.n_rows
    _count_blank_rows(sides, names, blanks)
    if not (saved or request.columns or request.reading.get("all_columns")):
        # A column that the old files left empty shows its kind only in the new ones.
        counts = over_keys(sides[0].count)
        empty = {each.name for each in columns_of(sides[0]._schema) if not counts[each.index]}
        later = (each for each in columns_of(sides[1]._schema) if each.kind is not Kind.NUMBER)
        unasked |= empty.intersection(each.name for each in later)
    before, after = (
        each and options.spelled("weight", each.weight) for each in map(Ledger.of, sides)
    )
    if before and after and before != after:
        note(f"Warning: {old} has {before}, but {new} has {after}")
    wanted = _chosen(sides, are_saved, request)
    age = _age(found[1][0])
    return Sides(sides[0], sides[1], wanted, unasked, n_rows, age), found[0][1] + found[1][1]


def _age(window: Counts | None) -> Age | None:
    if not isinstance(window, Window) or window.step is None or window.end is None:
        return None
    ledger, length = Ledger.of(window), math.ceil(window.step.total_seconds() * window.panes)
    is_live = ledger and any(entry.is_live_pipe for entry in ledger.files)
    seconds = max(math.ceil(time.time() - int(window.end.astype(np.int64)) / 1e6), 0)
    return Age(seconds, max(length, _LEAST_AGE) if is_live else None)


def _keys(saved: dict[str, AnySketch], request: Sketching, has_files: bool) -> Sequence[str]:
    """The columns by which files are grouped: those of a saved side, if there is one."""
    grouped = {name: side for name, side in saved.items() if isinstance(side, GroupedSketch)}
    for name in saved.keys() - grouped.keys() if grouped or request.by else ():
        raise ValueError(f"{name} was made without --by, so it has no keys to compare")
    for name, side in grouped.items():
        ledger, parts = Ledger.of(side), side._state.keys.schema
        if by := ledger.by if ledger else parts and parts.names:
            given = ",".join(split_names(request.by, by)) or None
            options.check_same(Path(name), "by", given, ",".join(by), "compare")
            return by
        if has_files and not request.by:
            raise ValueError(f"the keys of {name} have no names; give their columns with --by")
    return request.by


def _count_blank_rows(sides: list[Any], names: Sequence[str], blanks: list[int | None]) -> None:
    """Columns that all go missing at once leave blank rows, which reading passes over.

    Their weights are missing too, so each gets the mean weight of the other rows.
    """
    if None in blanks:
        note(
            f"Warning: {names[blanks.index(None)]} does not record its blank rows, so those of "
            "both sides are left out; sketch its files again to have them count as missing"
        )
        return
    for sketch, name, n_blank in zip(sides, names, blanks, strict=True):
        if n_blank:
            weight = sketch._state.totals.weight / max(sketch._state.n_rows, 1) or 1
            row = [np.full((1, sketch._schema.n_columns), np.nan), [n_blank * weight]]
            if isinstance(sketch, GroupedSketch):  # their keys are missing too
                ledger = Ledger.of(sketch)
                row.insert(0, [(None,) * len(ledger.by if ledger else ())])
            sketch.update(*row)
            note(f"{name}: the comparison counts {plural(n_blank, 'blank row')} as missing cells")


def _open(name: str, request: Sketching) -> tuple[Counts | None, list[Location]]:
    """The sketch, if that is what the name holds, and the files."""
    path = Path(name)
    places: list[Location] = [path]
    if path != DASH and path.is_file() and _is_saved(path.open("rb")):
        sketch = load_counts(path)
    else:
        first, *_ = places = [*options.find([name], request.reading)]
        if not (isinstance(first, Pipe) and _is_saved(first.open())):
            return None, places
        sketch = load_counts(path, first.open().read())
    return sketch, places


def _is_saved(file: BinaryIO) -> bool:
    with file:
        return file.read(len(MAGIC)) == MAGIC


def _sketch(
    places: list[Location],
    request: Sketching,
    other: AnySketch | None,
    name: str,
    is_old: bool,
    unasked: set[str],
) -> tuple[AnySketch, int]:
    """Also count the blank rows. `name` is that of the `other` side.

    The first of two sets of files adds to `unasked` the text and times that no option chose.
    """
    epsilon, most = request.epsilon, _MAX_CATEGORIES
    ledger = None if other is None else Ledger.of(other)
    weight = request.weight or (None if ledger is None else ledger.weight)
    reading, n_blank = request.reading, 0
    if other is None:
        reader = TableReader(places, Dialect(**reading))
        by = reader.choose_keys(split_names(request.by, reader.chooser.owners))
        reserved = [*by, *([] if weight is None else [weight])]
        reader.chooser.takes_text = True
        columns = reader.choose_columns(request.columns, request.exclude, reserved)
        unasked |= reader.chooser.unasked
    else:
        dialect = replace(Dialect(**with_saved_words(reading, other)), allow_absent=True)
        # A column that was empty takes any kind.
        reader = TableReader(places, replace(dialect, all_columns=True))
        columns = _expect(reader, other, name, request)
        by = reader.choose_keys(split_names(request.by, reader.chooser.owners))
        kinds = other._state.keys.kinds if isinstance(other, GroupedSketch) else []
        # NUMBER is the kind of a key that has only been missing.
        reader.kinds |= {
            key: kind for key, kind in zip(by, kinds, strict=False) if kind is not Kind.NUMBER
        }
        known = {*(other.columns or ()), *by, weight or ""}
        was_chosen = ledger is not None and ledger.unused is None  # with --columns
        if is_old and (request.columns or not was_chosen):
            if request.columns or ledger is None:
                dialect = reader.dialect
            columns += _old_only(reader, dialect, known, request)
        elif ledger and ledger.unused is not None:
            reader.list_other_columns({*known, *ledger.unused}, name)
        epsilon = other.epsilon if epsilon is None else epsilon
        most = max(most, other.max_categories)
    settings: dict[str, Any] = {} if epsilon is None else {"epsilon": epsilon}
    settings["max_categories"] = most if request.max_categories is None else request.max_categories
    if not columns:  # all are gone, so the files' own names are all that there is to tell
        nothing = no_rows(dict.fromkeys(reader.chooser.owners, Kind.NUMBER))
        return empty_sketch(nothing, bool(by), settings), 0
    sketch = empty_sketch(reader.no_rows(columns), bool(by), settings)
    ledger = Ledger(columns, weight, reader.dialect, unused=None if request.columns else [], by=by)

    def widen(added: list[str]) -> None:
        columns.extend(added)
        unasked.update(reader.chooser.unasked)
        sketch._widened(added)

    with progress_bar("Sketching") as show:
        for batch, share in reader.batches(ledger.needed, widen=widen):
            sketch.update(*ledger.arguments(reader, _shortened(batch, unasked)))
            n_blank += batch.n_blank
            show(share, sketch._state.n_rows)
    ledger.remember(reader)
    ledger.attach(sketch)
    return sketch, n_blank


def _shortened(batch: FileRows, names: set[str]) -> FileRows:
    cells = batch.cells
    for place, field in enumerate(cells.schema):
        if field.name in names and is_text(field.type):
            text = cells.column(place).cast(pa.large_string())
            text = pc.utf8_slice_codeunits(text, 0, _LONGEST_TEXT).cast(pa.string())
            cells = cells.set_column(place, field.name, text)
    return replace(batch, cells=cells)


def _expect(reader: TableReader, other: AnySketch, name: str, request: Sketching) -> list[str]:
    """The other side's columns that these files have."""
    known = column_names(other.columns, Path(name))
    wanted = _wanted(known, request)
    absent = {*wanted}.intersection(*(source.lacking(wanted) for source in reader.sources))
    if not (columns := [each for each in wanted if each not in absent]):
        return []
    places = other._schema.find(columns)
    vacant = np.flatnonzero(over_keys(other.count)[places] == 0).tolist()
    reader.expect(other._schema.select(places), vacant, learns=True)
    for column, finding in reader.chooser.findings(columns).items():
        is_other = finding is not UNSEEN and finding.kind not in (None, reader.kinds[column])
        if is_other and not interruptibly(partial(_is_readable, reader, column)):
            reader.choose_columns([column])  # in its own kind, for the comparison to report
    return columns


def _is_readable(reader: TableReader, column: str) -> bool:
    """Whether its first cells fit the expected kind, as digits in CSV also fit text."""
    source = next(each for each in reader.sources if each.has(column))
    with closing(source.read([column])) as batches:
        for batch in islice(batches, 1):
            try:
                reader.table(batch, [column])
            except ValueError:
                return False
    return True


def _old_only(
    reader: TableReader, dialect: Dialect, known: set[str], request: Sketching
) -> list[str]:
    """The columns that a sketch of the old files would have, and that the new sketch lacks."""
    chooser = Chooser(reader.sources, dialect)
    unwanted = chooser.owners.keys() - _wanted([*chooser.owners], request)
    structs = {name for name in unwanted if [*chooser.leaves([name])] != [name]}
    found = [*chooser.others(known | (unwanted - structs), "the new side", ())]
    return reader.choose_columns(found) if found else []


def _wanted(known: Sequence[str], request: Sketching) -> list[str]:
    """A struct's name stands for its fields."""
    chosen, excluded = (split_names(each, known) for each in (request.columns, request.exclude))
    named = (name for name in known if not chosen or _is_among(name, chosen))
    return [name for name in named if not _is_among(name, excluded)]


def _is_among(column: str, names: Sequence[str]) -> bool:
    return any(column == name or column.startswith(f"{name}.") for name in names)


def _chosen(sides: list[AnySketch], are_saved: bool, request: Sketching) -> set[str]:
    names = [[column.name for column in columns_of(side._schema)] for side in sides]
    known = [*dict.fromkeys(names[0] + names[1])]
    asked = [*request.columns, *(request.exclude if are_saved else ())]
    for name in split_names(asked, known):
        if not any(_is_among(column, [name]) for column in known):
            raise ValueError(f"neither side has a column {name!r}; they have {listed(known)}")
    wanted = {*_wanted(known, request)}
    if not wanted:
        raise ValueError("--exclude leaves no columns")
    if sides[0].columns and wanted.isdisjoint(names[0]):
        raise ValueError(f"the old side has no column {listed(sorted(wanted))}")
    return wanted
