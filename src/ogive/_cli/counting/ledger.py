"""The record, in the metadata of a sketch or a model, of the rows that it has counted."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

from ogive._cli.counting.census import DROP, KEEP, Census
from ogive._cli.counting.entry import Entry, upgraded
from ogive._cli.records import rebuilt
from ogive._cli.windows import split_unit
from ogive._format.persistent import Persistent
from ogive._input import Kind, Schema
from ogive._input.reading.columns.choosing import split_names
from ogive._input.reading.columns.keys import count_twins, key_kind
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.locations import Location
from ogive._input.reading.source import FileRows, folder_keys
from ogive._input.reading.table_reader import TableReader

KEY, MODEL_KEY = "ogive sketch", "ogive train"
WORD_LISTS = "na", "not_na"


def with_words(options: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """Words add to the saved ones, or the advice to pass one more would undo the others."""
    words = {name: [*saved.get(name, ()), *options.get(name, ())] for name in WORD_LISTS}
    return options | {name: [*dict.fromkeys(each)] for name, each in words.items() if each}


@dataclass
class Ledger:
    key: ClassVar[str] = KEY
    owner: ClassVar[str] = "sketch"

    columns: list[str]
    weight: str | None
    dialect: Dialect
    files: list[Entry] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # as read, unless numbers
    unused: list[str] | None = None  # the files' other columns; None if no column can be added
    by: list[str] = field(default_factory=list)  # the keys of a grouped sketch
    gone: str | None = None  # the remembered --gone
    skipped: list[str] = field(default_factory=list)  # unused, but only for want of --allow-absent
    time: str | None = None  # the --time of a window
    n_bad_rows: int = 0  # that live pipes have skipped
    n_bad_cells: int = 0  # that they have counted as missing
    last_lines: list[int] = field(default_factory=list)  # checksums, of the latest live pipe
    is_unfinished: bool = False  # whether that pipe had not reached its end

    @classmethod
    def of(cls, holder: Persistent) -> Self | None:
        if (saved := holder.metadata.get(cls.key)) is None:
            return None
        if isinstance(saved, dict) and isinstance(saved.get("files"), list):
            saved = saved | {"files": [*map(upgraded, saved["files"])]}
        return rebuilt(cls, saved, f"the {cls.owner}'s record of its files")

    def __post_init__(self) -> None:
        if len({*self.columns}) < len(self.columns):
            raise ValueError("a column is listed twice")
        if self.gone not in (None, KEEP, DROP):
            raise ValueError(f"--gone cannot be {self.gone!r}")
        for kind in self.kinds.values():
            Kind(kind)
        if unknown := {*self.by} - self.kinds.keys() if self.files else None:
            raise ValueError(f"the key {min(unknown)!r} has no kind")

    def attach(self, holder: Persistent) -> None:
        dialect = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self.dialect).items()
        }
        files = [dict(vars(entry)) for entry in self._worth_saving()]
        holder.metadata[self.key] = vars(self) | {"dialect": dialect, "files": files}

    def admit(self, named: dict[Location, str], gone: str | None) -> Census:
        """Apply the rule. The caller must take the rows of any dropped entry out again."""
        census = Census(self.files, named, self.needed, gone, self.gone, can_drop=self.key == KEY)
        self.gone, dropped = census.gone, {*census.dropped}
        entries = dict.fromkeys([*self.files, *census.files.values()])
        self.files = [entry for entry in entries if entry not in dropped]
        return census

    @property
    def rows(self) -> int:
        return sum(entry.rows for entry in self.files)

    @property
    def n_blank(self) -> int | None:
        """The blank rows passed over. None if an old record skips more than a header line."""
        is_unknown = not self.dialect.keep_blank_rows and any(
            entry.n_blank is None and entry.position > entry.rows + 1 for entry in self.files
        )
        return None if is_unknown else sum(entry.n_blank or 0 for entry in self.files)

    @property
    def needed(self) -> list[str]:
        return [*self.columns, *self.placing, *([] if self.weight is None else [self.weight])]

    @property
    def placing(self) -> list[str]:
        """The columns that say where a row goes: its keys, and its time."""
        return [*self.by, *([] if self.time is None else [split_unit(self.time)[0]])]

    def arguments(self, reader: TableReader, batch: FileRows) -> tuple[Any, ...]:
        """Those of the sketch's `update`."""
        weights, table = reader.weights(batch, self.weight), reader.table(batch, self.columns)
        return (reader.table(batch, self.by), table, weights) if self.by else (table, weights)

    def amend_dialect(self, options: dict[str, Any]) -> None:
        self.dialect = replace(self.dialect, **with_words(options, vars(self.dialect)))

    def check_columns(self, columns: Sequence[str], exclude: Sequence[str], flag: str) -> None:
        """A later run may repeat --columns and --exclude, but not change their outcome."""
        wanted = (self._named(columns) or {*self.columns}) - self._named(exclude)
        if changed := sorted(wanted.symmetric_difference(self.columns)):
            raise ValueError(f"{flag} cannot add or drop the column {changed[0]!r}; start afresh")

    def _named(self, given: Sequence[str]) -> set[str]:
        """A struct's name stands for those of its fields that are in use."""
        names = {*split_names(given, self.columns)}
        for name in names.difference(self.columns):
            if fields := [each for each in self.columns if each.startswith(f"{name}.")]:
                names.remove(name)
                names.update(fields)
        return names

    def prepare(self, reader: TableReader, schema: Schema, vacant: Collection[int]) -> None:
        """A column that has had no value yet is read in the kind that the first run found."""
        if len(self.columns) != schema.n_columns:
            raise ValueError(
                f"the {self.owner} and its record of its files differ in their columns"
            )
        kinds = [
            Kind(self.kinds[name]) if place in vacant and name in self.kinds else schema.kind(place)
            for place, name in enumerate(self.columns)
        ]
        schema = replace(schema, names=tuple(self.columns)).with_kinds(kinds)
        reader.expect(schema, vacant, learns=True)
        reader.kinds |= {name: Kind(self.kinds.get(name, Kind.NUMBER)) for name in self.placing}

    def outgrown_keys(self) -> dict[str, bool]:
        """The folder keys whose kind new files change, with whether they would lose a value."""
        files = [entry for entry in self.files if not entry.table]
        keys = [(folder_keys(entry.place.split("/")[:-1]), entry.has_rows) for entry in files]
        found = {}
        for name in {name for each, _ in keys for name in each} & {*self.columns, *self.by}:
            kind = Kind(self.kinds.get(name, Kind.NUMBER))
            old = {each.get(name) for each, is_counted in keys if is_counted}
            new = {each.get(name) for each, _ in keys}
            if kind is not Kind.TEXT:
                judge = partial(key_kind, name, dialect=self.dialect, is_label=kind is Kind.CODE)
                is_lossy = count_twins(new) > count_twins(old)
                if (is_lossy and judge(new) is Kind.TEXT) or judge(new) not in (kind, judge(old)):
                    found[name] = is_lossy
        return found

    def remember(self, reader: TableReader) -> None:
        kinds = {name: reader.kinds[name] for name in (*self.columns, *self.placing)}
        self.kinds = {name: kind.value for name, kind in kinds.items() if kind is not Kind.NUMBER}
        if self.unused is not None:
            self.unused = sorted({*reader.chooser.owners, *self.unused}.difference(self.needed))

    def _worth_saving(self) -> list[Entry]:
        return self.files
