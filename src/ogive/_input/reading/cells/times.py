"""From cells to dates, timestamps and durations: never by a guess."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.errors import ReadError
from ogive._base.notes import shorten
from ogive._base.wording import Clause, Message, sentence
from ogive._input.columns import read_series
from ogive._input.frames import wrap
from ogive._input.kinds import Kind
from ogive._input.reading.cells.advice import Role, as_missing
from ogive._input.reading.cells.arrow_types import EMPTY_TYPES, is_blank, kind_of_type, wrong_type
from ogive._input.reading.cells.numbers import is_among, tidy, without_gaps
from ogive._input.reading.cells.time_advice import about_time
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.source import FileRows
from ogive._input.reading.time_notation import ISO, KINDS, Reading, read_times


def time_text(cells: pa.Array, dialect: Dialect) -> pa.Array:
    text = tidy(cells, dialect)
    return pc.if_else(is_among(text, ["NaT"]), None, text)


def to_times(batch: FileRows, name: str, kind: Kind, dialect: Dialect, role: Role) -> pa.Array:
    """In microseconds, whatever unit or spelling the file has."""
    cells, forms = batch.cells.column(name), dialect.formats_of(name)
    stored = kind_of_type(cells.type)
    if is_blank(cells):
        return pa.nulls(len(cells), EMPTY_TYPES[kind])
    if stored is kind:
        if cells.type == EMPTY_TYPES[kind]:
            return cells
        try:
            micros = read_series(wrap(cells), f"column {name!r}")[:]
        except ValueError as error:
            raise ReadError(str(error), file=batch.source.path, column=name) from None
        return pa.array(np.ma.getdata(micros), EMPTY_TYPES[kind], np.ma.getmaskarray(micros))
    if stored is not Kind.TEXT and not (stored is Kind.NUMBER and name in dialect.dated):
        raise wrong_type(batch, name, kind, role)
    if forms == [ISO] and kind is not Kind.DURATION and not dialect.na:
        with suppress(pa.ArrowInvalid):  # most columns need no tidying
            plain = without_gaps(cells.cast(pa.string()))
            plain.drop_null()[:100].cast(EMPTY_TYPES[kind])  # failing takes Arrow long
            return plain.cast(EMPTY_TYPES[kind])
    coded = cells.cast(pa.string()).dictionary_encode()
    text = time_text(coded.dictionary, dialect)
    found, clashes = read_any(text, forms)
    is_filled = np.asarray(text.is_valid())
    is_bad = is_filled & ((found.kinds != KINDS.index(kind)) | clashes)
    for index in np.flatnonzero(is_bad)[:1]:
        row = pc.index(coded.indices, index).as_py()
        problem: str | Message
        cell = text[index].as_py()
        if clashes[index]:
            problem = "fits two formats that disagree; give each column its own, as NAME=FORMAT"
        elif other := KINDS[found.kinds[index]]:
            problem = f"is of {other.phrase}, but the column holds {kind.phrase}"
        else:
            unread = text.filter(pa.array(is_filled & (found.kinds == 0)))
            remedies: list[Clause] = [*about_time(cell, text, name, kind)]
            if not remedies and (options := as_missing(unread, are_times=True)):
                remedies.append(options + " reads it as missing")
            what = "a duration" if kind is Kind.DURATION else "a date"
            problem = f"is not {what} as ISO 8601 writes it" if forms == [ISO] else "fits no format"
            outside = batch.source.about_row(batch.row_numbers[row])
            problem = sentence(problem, outside, *remedies, *role.ways_out(name))
        alike = pa.array(is_bad).take(coded.indices).fill_null(False)
        raise batch.error(name, row, f"{shorten(cell)!r} " + problem, alike=alike)
    return pa.array(found.micros, EMPTY_TYPES[kind], mask=~is_filled).take(coded.indices)


def read_any(text: pa.Array, forms: list[str]) -> tuple[Reading, np.ndarray]:
    """Each cell by whichever format it fits, and whether another reads it otherwise."""
    found, clashes = read_times(text, forms[0]), np.zeros(len(text), bool)
    for form in forms[1:]:
        micros, kinds = read_times(text, form)
        is_new = found.kinds == 0
        differ = (micros != found.micros) | ((kinds != found.kinds) & (form != ISO))
        clashes |= ~is_new & (kinds != 0) & differ
        found.micros[is_new], found.kinds[is_new] = micros[is_new], kinds[is_new]
    return found, clashes
