"""Which columns of some files a run reads, with a note on each that it leaves out."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa

from ogive._base.caching import cached_property
from ogive._base.errors import ReadError
from ogive._base.notes import note, plural, shorten
from ogive._base.wording import Clause, option, sentence
from ogive._input.frames import STORED_INDEX
from ogive._input.kinds import Kind
from ogive._input.reading.ahead import interruptibly
from ogive._input.reading.cells.arrow_types import is_text
from ogive._input.reading.columns.keys import key_kind
from ogive._input.reading.columns.survey import Finding, judge, survey
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.source import Source

# Row labels, which a model must not learn from: in Parquet, and once read back from a CSV file.
PANDAS_INDEX = re.compile(rf"{STORED_INDEX.pattern}|Unnamed: 0(\.\d+)*")
R_INDEX = "...1"
ALLOW_ABSENT, ALL_COLUMNS = option(allow_absent=True), option(all_columns=True)


def split_names(given: Iterable[str], present: Collection[str]) -> list[str]:
    """Commas separate names, except in one that the file has."""
    names: list[str] = []
    for text in given:
        whole = text in present
        names += [text] if whole else [part.strip() for part in text.split(",")]
    return list(dict.fromkeys(names))


class Chooser:
    def __init__(self, files: Sequence[Source], dialect: Dialect) -> None:
        self.files, self.dialect = files, dialect
        self.takes_text = False  # and times, of the files' own columns, without --all-columns
        self.unasked: set[str] = set()  # those that it has taken
        self._noted: set[str] = set()
        # Of the columns that come late: which may be taken, and which were left out before.
        self._wanted: Collection[str] | None = None  # if empty, any; if None, none
        self._left_out: Collection[str] = ()
        self._seen: Collection[str] = ()

    @cached_property
    def owners(self) -> dict[str, Source]:
        """Every column, key and field, with the first file that has it."""
        found: dict[str, Source] = {}
        for file in self.files:
            found |= {name: file for name in (*file.names, *file.fields) if name not in found}
        return found

    @cached_property
    def categorical(self) -> dict[str, bool]:
        """Each with whether its digits are to stay text."""
        given = split_names(self.dialect.categorical, self.owners)
        names = [each if each in self.owners else each.removesuffix("=text") for each in given]
        return {name: f"{name}=text" in given for name in names}

    @cached_property
    def _inner_fields(self) -> dict[str, list[str]]:
        """Of each struct, at any depth, in any file."""
        found: dict[str, list[str]] = {}
        for name, file in self.owners.items():
            if name in file.fields and not pa.types.is_struct(file.type_of(name)):
                for dot in re.finditer(r"\.", name):
                    found.setdefault(name[: dot.start()], []).append(name)
        return found

    def leaves(self, names: Iterable[str]) -> Iterator[str]:
        """The names, with a struct's innermost fields in its place."""
        for name in names:
            yield from self._inner_fields.get(name, [name])

    def require(self, names: Collection[str], counted: Collection[str] = ()) -> None:
        """Each file must have them. With --allow-absent one will do, or none if `counted`."""
        lacking: dict[str, list[Source]] = {}
        for file in self.files:
            for name in file.lacking(names):
                lacking.setdefault(name, []).append(file)
        for name, (first, *others) in lacking.items():
            is_known = len(others) + 1 < len(self.files) or name in counted
            if not (is_known and self.dialect.allow_absent):
                remedy = ALLOW_ABSENT + " counts its cells as missing" if is_known else None
                raise _no_column(first, name, remedy)
            if name not in self._noted:
                self._noted.add(name)
                where = f"{plural(len(others) + 1, 'file')}, such as " if others else ""
                note(f"Column {name!r} is absent from {where}{first.path}, and counts as missing")

    def choose(
        self,
        wanted: Sequence[str],
        excluded: Sequence[str],
        reserved: Collection[str],
        begun_with: Collection[str],
    ) -> dict[str, Finding]:
        first = self.files[0]
        wanted, excluded = split_names(wanted, self.owners), split_names(excluded, self.owners)
        spoken_of = [*self.categorical, *self.dialect.dated]
        unlisted = [name for name in (*excluded, *spoken_of) if name not in self.owners]
        for name in first.lacking(unlisted):
            raise _no_column(first, name)
        first.lacking(begun_with)
        for file in () if wanted else self.files:
            file.is_read_whole = True
            file.reveal(unlisted)
        pool = self.files if self.dialect.allow_absent else [first]
        named = wanted or [*(name for file in pool for name in file.names), *spoken_of]
        if wanted or self.dialect.all_columns:
            named = list(self.leaves(named))
        left_out = {*excluded, *self.leaves(excluded)}
        self._wanted, self._left_out = wanted, left_out
        named = [name for name in dict.fromkeys(named) if wanted or name not in reserved]
        names = [name for name in named if name not in left_out]
        if named and not names:
            raise ReadError(option(exclude=...) + " leaves no columns")
        self.require([*reserved, *(names if wanted else ())])
        if wanted:
            chosen = self.findings(names)
        else:
            chosen = self._pick(names, {*begun_with, *spoken_of})
            self.others({*names, *left_out, *reserved}, "the first file", ())
        self.check_readable(chosen, "be read")
        if not chosen:
            besides = f" besides {' and '.join(map(repr, reserved))}" if reserved else ""
            sort = "readable" if self.dialect.all_columns else "numeric"
            raise ReadError(f"no {sort} columns{besides}", first.about_row(None), file=first.path)
        return chosen

    def check_readable(self, findings: dict[str, Finding], use: str) -> None:
        for name, finding in findings.items():
            if finding.kind is None:
                problem = f"column {name!r} cannot {use}: " + sentence(finding.reason)
                raise ReadError(problem, file=self.owners[name].path, column=name)

    def others(
        self, known: Collection[str], owner: str, seen: Collection[str] | None, adds: bool = False
    ) -> dict[str, Finding]:
        """Note the columns that are not `known`. With --allow-absent, pick from those not `seen`.

        Only they were absent from all earlier rows. With None, none can be added. One that
        `adds` them needs no option.
        """
        new = []
        self._wanted, self._left_out, self._seen = None if seen is None else (), known, seen or ()
        for top, file in self.owners.items():
            if top in known or top in file.fields:
                continue
            leaves = list(self.leaves([top]))
            is_split = self.dialect.all_columns or any(name in known for name in leaves)
            for name in leaves if is_split else [top]:
                is_new = seen is not None and name not in seen
                if name in known:
                    continue
                if is_new and (adds or self.dialect.allow_absent):
                    new.append(name)
                    continue
                where = f"in {self.owners[name].path}, but not in {owner}"
                remedy = ALLOW_ABSENT + " lets files add columns" if is_new else None
                note(f"Skipped column {name!r}: {where}", remedy)
        return self._pick(new, {*self.categorical, *self.dialect.dated})

    def late(
        self, top: str, name: str, cells: pa.Array, file: Source, *, can_add: bool
    ) -> Finding | None:
        """The kind of a key that a pipe's first lines lack, if it is to be read from here on."""
        ways = {name, *(name[: dot.start()] for dot in re.finditer(r"\.", name) if name != top)}
        if name in self.owners or not (finding := judge(cells, file, name, self.dialect)):
            return None
        self.owners[name] = file
        is_named = not ways.isdisjoint(self._wanted or ())
        if name in self._seen or ways & {*self._left_out} or (self._wanted and not is_named):
            return None
        reason = None if is_named and finding.kind else self._why_not(name, finding, name != top)
        if not reason and "\0" in name:  # one such line must not stop a pipe that lasts
            reason = "its name holds a NUL"
        if not reason and (self._wanted is None or not can_add):
            reason = f"not in the first lines of {file.path}; in a file, all lines are looked at"
        if reason:
            note(f"Skipped column {name!r}: " + reason)
        return None if reason else finding

    def findings(self, names: Sequence[str], *, are_labels: bool = False) -> dict[str, Finding]:
        """The numbers of columns that `are_labels` only name something, as categories do."""
        categorical = dict.fromkeys(names if are_labels else (), False) | self.categorical
        known = {name: found for name in names if (found := self._declared(name, categorical))}
        others = [name for name in names if name not in known]
        known |= interruptibly(lambda: survey(self.files, others, self.dialect, categorical))
        return {name: known[name] for name in names}

    def _declared(self, name: str, categorical: dict[str, bool]) -> Finding | None:
        """For a key in folders' names, or text in a table's schema, no cell need be read."""
        if (owner := self.owners.get(name)) is None or categorical.get(name):
            return None
        if owner.has_table_schema and name not in (*owner.folders, *self.dialect.dated):
            return Finding(Kind.TEXT, "text") if is_text(owner.type_of(name)) else None
        if name not in owner.folders:
            return None
        holders = [file for file in self.files if file.has(name)]
        if own := [file for file in holders if name not in file.folders]:
            return survey(own, [name], self.dialect, categorical)[name]
        values = (file.folders[name] for file in holders)
        kind = key_kind(name, values, self.dialect, is_label=name in categorical)
        return Finding(Kind.TEXT if kind.is_time and name in categorical else kind)

    def _pick(self, names: Sequence[str], asked_for: Collection[str]) -> dict[str, Finding]:
        """The numeric columns that are the files' own, or with --all-columns all that are read."""
        chosen = {}
        for name, finding in self.findings(names).items():
            if name not in asked_for and (reason := self._why_not(name, finding)):
                note(f"Skipped column {name!r}: " + reason)
            else:
                chosen[name] = finding
        return chosen

    def _why_not(self, name: str, finding: Finding, is_field: bool = False) -> Clause:
        owner = self.owners.get(name, self.files[0])
        is_field |= name in owner.fields
        if PANDAS_INDEX.fullmatch(name):
            return "a pandas index"
        if name == R_INDEX or name in owner.indexes:
            return "an unnamed index, as pandas and R write"
        if self.dialect.all_columns:
            return None if finding.kind else finding.reason
        if name in self._inner_fields:
            return sentence("a struct", ALL_COLUMNS + " adds its fields")
        if finding.kind is None or (finding.kind is Kind.NUMBER and finding.reason):
            return finding.reason
        is_own = not is_field and name not in owner.folders
        if self.takes_text and is_own and finding.kind is not Kind.NUMBER:
            self.unasked.add(name)
            return None
        reason = "a field of a struct" if is_field else finding.reason
        reason = "a key in the folders' names" if name in owner.folders else reason
        return reason and sentence(reason, ALL_COLUMNS + " adds it")


def _no_column(file: Source, name: str, remedy: Clause = None) -> ReadError:
    present = [*file.names, *file.fields]
    close = difflib.get_close_matches(name, present, n=1)
    known = shorten(", ".join(map(repr, present)), 120)
    hint = f"did you mean {close[0]!r}?" if close else f"it has {known}"
    return ReadError(f"no column {name!r}", hint, remedy, file=file.path, column=name)
