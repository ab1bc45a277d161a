"""Which kind a column is, by its type or else by its first filled cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._base.notes import shorten
from ogive._base.wording import Clause, option, sentence
from ogive._input.kinds import Kind
from ogive._input.reading.cells import advice
from ogive._input.reading.cells.arrow_types import first_like, is_number, is_text, kind_of_type
from ogive._input.reading.cells.categories import as_text
from ogive._input.reading.cells.numbers import tidy, why_not_numeric
from ogive._input.reading.cells.time_advice import LIKE_A_TIME
from ogive._input.reading.cells.times import read_any, time_text
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.source import Source
from ogive._input.reading.time_notation import ISO, KINDS, read_times

SURVEY_BATCHES = 8  # how far to look for the first cells of a column that begins empty
SURVEY_CELLS = 2000
PLAIN_NUMBER = r"(?i)^(-?(0|[1-9]\d{0,17})(\.0+)?|-?(0|[1-9]\d*)\.(\d*[1-9]|0+)|true|false)$"


@dataclass(frozen=True)
class Finding:
    kind: Kind | None  # None if no kind reads it
    reason: Clause = None  # why it is left out unless asked for
    remark: Clause = None  # what to say if it is read


UNSEEN = Finding(Kind.NUMBER)  # of a column whose first batches are empty


def survey(
    files: Sequence[Source], names: Sequence[str], dialect: Dialect, categorical: Mapping[str, bool]
) -> dict[str, Finding]:
    found = {name: each for name in categorical if (each := _typed_category(files, name))}
    found |= {name: Finding(Kind.TEXT) for name in categorical if categorical[name]}
    undecided, n_batches = [name for name in names if name not in found], Counter[str]()

    def decide(cells: pa.Array, file: Source, name: str) -> None:
        finding = (_judge_category if name in categorical else judge)(cells, file, name, dialect)
        if finding and not (finding.kind is Kind.NUMBER and file.leads.get(name, 0) < 0):
            found[name] = finding  # but numbers wait, where most of the column is words

    for file in files:
        unread = []
        for name in filter(file.has, undecided):
            is_known = file.has_types or file.is_scanned
            if file.leads.get(name, -1) >= 0 and name not in dialect.dated:
                found[name] = Finding(Kind.NUMBER)
            elif is_text(file.type_of(name)) or not is_known or name in dialect.dated:
                unread.append(name)
            else:
                decide(pa.nulls(0, file.type_of(name)), file, name)
        with closing(file.read(unread)) as batches:
            while any(name not in found and n_batches[name] < SURVEY_BATCHES for name in unread):
                if (batch := next(batches, None)) is None:
                    break
                n_batches.update(() if file.is_scanned else unread)  # its cells will come
                for name in {*unread}.difference(found):
                    decide(batch.cells.column(name), file, name)
        undecided = [n for n in undecided if n not in found and n_batches[n] < SURVEY_BATCHES]
    found = dict.fromkeys(categorical, Finding(Kind.TEXT)) | found
    return {name: found.get(name, UNSEEN) for name in names}


def _typed_category(files: Sequence[Source], name: str) -> Finding | None:
    """A string of JSON is text, whatever it spells, and a key without a value may become one."""
    kinds = {
        Kind.TEXT if f.is_sparse and f.type_of(name) == pa.null() else kind_of_type(f.type_of(name))
        for f in files
        if f.has(name) and (f.is_typed(name) or f.is_sparse)
    }
    if kinds & {Kind.NUMBER, Kind.CODE}:
        return Finding(Kind.CODE)
    return Finding(Kind.TEXT) if Kind.TEXT in kinds else None


def _judge_category(cells: pa.Array, _file: Source, _name: str, dialect: Dialect) -> Finding | None:
    """Numbers, as a frame would hold them, unless that would lose a word or a zero."""
    if not (is_text(cells.type) or is_number(cells.type)):
        return None
    is_plain = pc.all(pc.match_substring_regex(tidy(cells, dialect), PLAIN_NUMBER)).as_py()
    return None if is_plain is None else Finding(Kind.CODE if is_plain else Kind.TEXT)


def judge(cells: pa.Array, file: Source, name: str, dialect: Dialect) -> Finding | None:
    """None if these cells cannot tell."""
    stored = kind_of_type(cells.type)
    if pa.types.is_null(cells.type):
        return None
    if stored is Kind.TEXT or (stored is Kind.NUMBER and name in dialect.dated):
        return _judge_text(cells, file, name, dialect)
    if stored is Kind.NUMBER or (stored is Kind.CODE and not dialect.all_columns):
        return Finding(Kind.NUMBER)
    return Finding(stored, f"its type is {shorten(str(cells.type), 60)}")


def _judge_text(cells: pa.Array, file: Source, name: str, dialect: Dialect) -> Finding | None:
    is_typed, sample = file.is_typed(name), _sample(cells.cast(pa.string()))
    if 2 * len(text := tidy(sample, dialect).drop_null()) < len(sample):
        text = tidy(cells, dialect).drop_null()
    if not len(text):
        if name in dialect.dated or not dialect.all_columns:
            return None
        text = as_text(cells, dialect, is_csv=file.spells_missing(name)).cast(pa.string())
        text = text.drop_null() if is_typed else text.filter(pc.not_equal(text, ""))
        return Finding(Kind.TEXT) if len(text) else None  # the country NA, say
    text = _sample(text)
    reason, forms = why_not_numeric(text), dialect.formats_of(name)
    if reason is None and name not in dialect.dated:
        if is_typed and dialect.all_columns:
            return Finding(Kind.TEXT, remark=_stored_as_text(text))
        return Finding(Kind.NUMBER)
    if not len(times := time_text(text, dialect).drop_null()):
        return None
    kinds = read_any(times, forms)[0].kinds
    is_alike = pc.match_substring_regex(times, LIKE_A_TIME, ignore_case=True)
    is_time = (kinds > 0) | np.asarray(is_alike)  # read, or such as some format might read
    if name in dialect.dated or 2 * is_time.sum() >= len(times):
        are_clocks = 2 * pc.match_substring_regex(times, r"^\d+:").true_count >= len(times)
        commonest = KINDS[np.bincount(kinds[kinds > 0], minlength=1).argmax()]
        kind = commonest or (Kind.DURATION if are_clocks else Kind.DATETIME)
        asked = (form for form in forms if form != ISO)
        if name in dialect.dated or any(read_times(times, form).kinds.any() for form in asked):
            return Finding(kind)
        if is_typed:
            remedy = option(date_format=[f"{name}={ISO}"]) + " reads it as times"
            remark = sentence(_stored_as_text(text), remedy if kinds.all() else None)
            return Finding(Kind.TEXT, reason, remark)
        return Finding(kind, reason, _about_clocks(times))
    if is_typed:
        return Finding(Kind.TEXT, reason)
    if 2 * pc.match_substring_regex(text, advice.DECORATED).true_count >= len(text):
        return Finding(Kind.NUMBER, reason)  # which the first such cell then refuses
    words = advice.words_in(times.filter(pa.array(~is_time)))
    if len(words) < len(times) and (options := advice.as_missing(words)):
        remark = "is read as categories; if it has words for missing, pass " + options
        return Finding(Kind.TEXT, reason, remark)
    return Finding(Kind.TEXT, reason)


def _sample(cells: pa.Array) -> pa.Array:
    return cells[:: len(cells) // SURVEY_CELLS + 1]


def _about_clocks(text: pa.Array) -> str | None:
    short = first_like(text, r"^\d+:\d\d$")
    return short and f"holds times such as {short!r}, read as hours and minutes"


def _stored_as_text(text: pa.Array) -> str:
    return f"is stored as text, such as {shorten(text[0].as_py())!r}, and read as categories"
