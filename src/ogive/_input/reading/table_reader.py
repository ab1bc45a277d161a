"""Many files read as one table, its columns matched by name."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ogive._base.errors import ReadError
from ogive._base.notes import WARNING, note, shorten
from ogive._base.wording import Clause, option
from ogive._input.kinds import Kind
from ogive._input.reading.ahead import one_ahead
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.arrow_types import is_blank, no_rows
from ogive._input.reading.cells.categories import to_codes, to_text
from ogive._input.reading.cells.numbers import to_numbers
from ogive._input.reading.cells.remarks import Remarks
from ogive._input.reading.cells.times import to_times
from ogive._input.reading.columns.choosing import Chooser
from ogive._input.reading.columns.survey import UNSEEN, Finding, judge, survey
from ogive._input.reading.dialect import MISSING_WORDS, Dialect
from ogive._input.reading.formats import open_source
from ogive._input.reading.json.json_lines import JsonSource, share_keys
from ogive._input.reading.locations import Location
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.source import FileRows, struct_fields
from ogive._input.schema import Schema


class TableReader:
    """Files whose headers have been read.

    Call `choose_columns`, or `expect` those of a saved object. Then `table` gives each of
    `batches` in those columns' kinds.
    """

    def __init__(self, paths: Sequence[Location], dialect: Dialect) -> None:
        self.dialect = dialect
        self.sources = [open_source(path, dialect) for path in paths]
        share_keys(self.sources)
        self.kinds: dict[str, Kind] = {}
        self.optional: set[str] = set()  # the columns that a file may lack, without an option
        self.chooser = Chooser(self.sources, dialect)
        self._roles: dict[str, Role] = {}
        self._learns = False
        self._vacant: set[str] = set()  # the columns whose first filled cells will set their kind
        self._kept_words: dict[str, list[str]] = {}
        self._remarked: set[str] = set()
        self._remarks = Remarks()

    def require(self, names: Collection[str]) -> None:
        self.chooser.require([name for name in names if name not in self.optional], self.kinds)

    def allow_absent_keys(self, names: Collection[str]) -> None:
        """Let later files of JSON Lines add and omit keys, if they have any of these."""
        files = [each for each in self.sources if isinstance(each, JsonSource)]
        if files == self.sources and not self.chooser.owners.keys().isdisjoint(names):
            self.dialect = self.chooser.dialect = replace(self.dialect, allow_absent=True)
            for file in files:
                file.dialect = self.dialect

    def choose_columns(
        self,
        wanted: Sequence[str] = (),
        excluded: Sequence[str] = (),
        reserved: Collection[str] = (),
        begun_with: Collection[str] = (),
    ) -> list[str]:
        """The columns wanted, or else those that the dialect takes, listing the others.

        A resumed run keeps the columns that it was `begun_with`, even an index.
        """
        chosen = self.chooser.choose(wanted, excluded, reserved, begun_with)
        for name in () if begun_with else chosen.keys() - reserved:
            hides_kind = chosen[name] is UNSEEN and not self.dialect.all_columns
            self._roles[name] = Role("", len(chosen) > 1, True, hides_kind)
        return self._take(chosen)

    def choose_keys(self, given: Sequence[str]) -> list[str]:
        """The columns that group the rows. Their numbers only name something, as categories do."""
        self.require(names := [*self.chooser.leaves(given)])
        found = self.chooser.findings(names)
        plain = [name for name in names if found[name].kind is Kind.NUMBER]
        found |= self.chooser.findings(plain, are_labels=True)
        self.chooser.check_readable(found, "be a key")
        for name, finding in found.items():
            self._settle(name, finding)
            self._roles[name] = Role(can_categorize=True)
        return names

    def expect(self, schema: Schema, vacant: Collection[int] = (), *, learns: bool = False) -> None:
        """Read the columns of a saved object. Those `vacant` have had only missing cells.

        A command that `learns` has the options that choose a column's kind.
        """
        vacant, self._learns = {*vacant}, learns
        categorical, dated = self.chooser.categorical, self.dialect.dated
        for place, name in enumerate(schema.names or ()):
            kind = self.kinds[name] = schema.kind(place)
            is_at_odds = not kind.is_category if name in categorical else not kind.is_time
            is_at_odds |= categorical.get(name, False) and kind is Kind.CODE
            if is_at_odds and (name in categorical or name in dated):
                if place not in vacant:
                    flag = option(**{"categorical" if name in categorical else "date_format": ...})
                    problem = flag + f" cannot change column {name!r}, which holds {kind.phrase}"
                    raise ReadError(problem, "start afresh", column=name)
                self._take(self.chooser.findings([name]))
            elif place in vacant:
                self._vacate(name)
                hides_kind = learns and kind is Kind.NUMBER and not self.dialect.all_columns
                self._roles[name] = Role(began_empty=hides_kind)

    def keep_categories(
        self, names: Sequence[str], categories: Sequence[Collection[object] | None]
    ) -> None:
        """A word such as NA is not missing in a column that has it as a category, without --na."""
        for name, values in zip(names, categories, strict=True):
            texts = [each for each in values or () if isinstance(each, str)]
            if words := [each for each in texts if each and each.lower() in MISSING_WORDS]:
                self._kept_words[name] = words
            padded = {each.strip(): each for each in texts if each.strip() not in ("", each)}
            unmatched = padded.keys() - texts
            if unmatched and any(source.spells_missing(name) for source in self.sources):
                known = f"column {name!r} knows {shorten(padded[min(unmatched)])!r}"
                note(WARNING + known + ", which a cell of CSV matches only inside quotes")

    def list_other_columns(
        self, known: Collection[str], owner: str, seen: Collection[str] | None = None
    ) -> list[str]:
        """Note the columns that are not `known`, and return those that --allow-absent adds.

        It adds none that earlier files had, which are those `seen`; and with None, none at all.
        """
        return self._take(self.chooser.others(known, owner, seen))

    def add_columns(self, known: Collection[str], owner: str) -> list[str]:
        """Take the columns that are not `known`, as a first run would. Any file may lack them."""
        self.optional.update(added := self._take(self.chooser.others(known, owner, (), adds=True)))
        return added

    def _take(self, findings: dict[str, Finding]) -> list[str]:
        for name, finding in findings.items():
            self._settle(name, finding)
            if not any(name in source.leads for source in self.sources[:1]):  # all were counted
                self._vacate(name)
        return list(findings)

    def _vacate(self, name: str) -> None:
        """Writers give an empty column any type, so that only filled cells show its kind."""
        is_key = (owner := self.chooser.owners.get(name)) is not None and name in owner.folders
        if self.dialect.all_columns and not is_key and name not in self.chooser.categorical:
            self._vacant.add(name)

    def _settle(self, name: str, finding: Finding) -> None:
        if "\0" in name:  # Arrow cuts it short there
            problem = f"the name of column {shorten(name)!r} holds a NUL; rename it"
            raise ReadError(problem, column=name)
        self.kinds[name] = finding.kind or self.kinds[name]
        if finding.remark and name not in self._remarked:
            self._remarked.add(name)
            note(f"Column {name!r} " + finding.remark)

    def why_not_numeric(self, name: str) -> Clause:
        plain = replace(self.dialect, all_columns=False, date_format=())
        return survey(self.sources, [name], plain, {})[name].reason

    def batches(
        self,
        columns: Sequence[str],
        positions: Sequence[int] | None = None,
        *,
        again: bool = False,
        widen: Callable[[list[str]], object] | None = None,
        idle: Callable[[], object] | None = None,
    ) -> Iterator[tuple[FileRows, float]]:
        """Each batch, and the share of all bytes read. The next two are decoded meanwhile.

        A pipe that will be read `again` is kept on disk. `widen` is told of the keys that a pipe
        adds, just before the first batch that holds them. `idle` is that of `one_ahead`.
        """
        self.require(columns := list(dict.fromkeys(columns)))
        for source in () if again else self.sources:
            if isinstance(source.path, Pipe):
                source.path.begin_last_pass()
        batches = self._read(columns, positions or [0] * len(self.sources))
        batches = one_ahead(one_ahead(batches), idle)  # with one in reserve, cores wait less often
        return self._with_late_keys(batches, columns, widen)

    def _with_late_keys(
        self,
        batches: Iterator[tuple[FileRows, float]],
        columns: list[str],
        widen: Callable[[list[str]], object] | None,
    ) -> Iterator[tuple[FileRows, float]]:
        added: list[str] = []
        for batch, share in batches:
            cells, found = batch.cells, {}
            for top, values in batch.late.items():
                for name, leaf in [(top, values), *struct_fields(top, values)]:
                    if top in columns or name in columns or pa.types.is_struct(leaf.type):
                        continue
                    found[name] = leaf
                    finding = self.chooser.late(top, name, leaf, batch.source, can_add=bool(widen))
                    if finding and widen:
                        added += self._take({name: finding})
                        widen([name])
            for name in added:
                cells = cells.append_column(name, found.get(name, pa.nulls(len(cells))))
            yield replace(batch, cells=cells), share

    def _read(
        self, columns: list[str], positions: Sequence[int]
    ) -> Iterator[tuple[FileRows, float]]:
        done, total = 0, max(sum(source.size for source in self.sources), 1)
        for source, position in zip(self.sources, positions, strict=True):
            for batch in source.read(columns, position):
                yield batch, (done + batch.share * source.size) / total
            done += source.size

    def no_rows(self, columns: Sequence[str]) -> pa.Table:
        return no_rows({name: self.kinds[name] for name in columns})

    def table(self, batch: FileRows, columns: Sequence[str]) -> pa.Table:
        """These columns, in types from which the library tells their kinds."""
        arrays, n_rows = [], batch.cells.num_rows
        for name in columns:
            if name in batch.source.folders:
                first = self._column(replace(batch, cells=batch.cells[:1]), name)
                cells = first.take(np.zeros(n_rows, np.int8))
            else:
                cells = self._column(batch, name)
            # A second pass knows more kinds than the first did, and must give the same table.
            is_empty = cells.null_count == n_rows and self.kinds[name] is not Kind.NUMBER
            arrays.append(pa.nulls(n_rows, pa.float32()) if is_empty else cells)
        return pa.Table.from_arrays(arrays, names=columns)

    def _column(self, batch: FileRows, name: str) -> pa.Array:
        cells, dialect = batch.cells.column(name), self._dialect_of(batch, name)
        if name in self._vacant:
            if is_blank(cells) or not (finding := judge(cells, batch.source, name, dialect)):
                return pa.nulls(len(cells), pa.float32())
            self._vacant.remove(name)
            self._settle(name, finding)
        if pa.types.is_null(cells.type):
            return pa.nulls(len(cells), pa.float32())
        kind, role = self.kinds[name], self._roles.get(name, Role())
        if kind.is_time:
            return to_times(batch, name, kind, dialect, role)
        if kind is Kind.CODE:
            if self._learns and batch.source.is_sparse:  # the string "3.10" is not the key 3.1
                role = replace(role, can_categorize=True)
            return to_codes(batch, name, dialect, role)
        if kind is Kind.TEXT:
            text = to_text(batch, name, dialect, role)
            self._remarks.on_text(name, cells, text, batch.source, dialect)
            return text
        numbers = to_numbers(batch, name, dialect, role)
        self._remarks.on_numbers(name, cells, numbers, batch.source, role)
        return numbers

    def _dialect_of(self, batch: FileRows, name: str) -> Dialect:
        """Programs write the names of folders, with a decimal point."""
        if name in batch.source.folders:
            return replace(self.dialect, decimal=None, thousands=None)
        if words := self._kept_words.get(name):
            return replace(self.dialect, not_na=[*self.dialect.not_na, *words])
        return self.dialect

    def weights(self, batch: FileRows, name: str | None) -> NDArray[np.float64] | None:
        if name is None:
            return None
        numbers = to_numbers(batch, name, self._dialect_of(batch, name), Role(if_missing=None))
        weights = np.asarray(numbers.cast(pa.float64(), safe=False))
        for index in np.flatnonzero(is_bad := ~np.isfinite(weights) | (weights < 0))[:1]:
            value = "missing" if np.isnan(weights[index]) else weights[index]
            problem = f"the weight is {value}, not a finite number >= 0"
            raise batch.error(name, index, problem, alike=is_bad)
        return weights
