"""The keys of groups: read from users' columns into bytes, and back into values."""

import struct
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.dispatch import number_keys
from ogive._input import DenseTable, Kind, Schema, as_table, on_gpu
from ogive._input.categories import Categories, decode, encode, of_chunks, of_numbers
from ogive._input.cells import is_missing, kind_of_cell
from ogive._input.columns import kind_of, read_vector
from ogive._input.conforming import changed_kind
from ogive._input.sources import table_of_columns
from ogive._input.tensors import from_tensors, is_tensor
from ogive._input.times import cell_microseconds
from ogive._kernels.base.cells import MAX_CATEGORY_BYTES, Cells
from ogive._kernels.sketch.key_tables import KeyTable, join_parts, number_pairs

_LENGTH = struct.Struct("<h")
_NO_KEYS = KeyTable()
_MANY_ROWS = 2**12
BLOCK_ROWS = 2**22  # of a batch, whose keys are read and numbered together


def is_one_key(keys: Any) -> bool:
    parts = keys if isinstance(keys, tuple) and keys else [keys]
    return all(
        is_missing(part)
        or kind_of_cell(part)
        or (is_tensor(part) and getattr(part, "ndim", 1) == 0)
        for part in parts
    )


class KeyColumns(NamedTuple):
    """A batch's keys. A part whose cells are all missing has the kind NUMBER."""

    schema: Schema
    parts: list[Categories]

    @classmethod
    def read(cls, keys: Any, known: Schema | None) -> "KeyColumns":
        """One key gives one row."""
        return cls.of(_as_table(keys), known)

    @classmethod
    def of(cls, table: DenseTable, known: Schema | None) -> "KeyColumns":
        schema, columns = table.schema, table.split_columns()
        if not table.n_rows:
            return cls(known or schema, [of_numbers(np.empty(0), 0, "the key")])
        if known is not None:
            positions = positions_of_parts(known, schema)
            table = DenseTable(
                schema.select(positions), table.n_rows, [columns[i] for i in positions]
            )
            schema, columns = table.schema, table.split_columns()
        kinds, parts = [], []
        for place, column in enumerate(columns):
            kind = Kind.CODE if kind_of(column) is Kind.NUMBER else kind_of(column)
            if not isinstance(column, Categories):
                column = of_numbers(column, table.n_rows, _label(schema, place))
            if table.n_rows <= BLOCK_ROWS:  # read once, for this check and for numbering
                with column.reading(slice(None)) as chunks:
                    column, has_key = of_chunks(chunks, column.label), _has_key(chunks)
            else:
                blocks = slice(0, 1), *threads.spans(table.n_rows, BLOCK_ROWS)
                has_key = any(_has_key_in(column, rows) for rows in blocks)
            kinds.append(kind if has_key else Kind.NUMBER)
            parts.append(column)
        return cls(Schema(len(kinds), schema.names).with_kinds(kinds), parts)

    @property
    def n_rows(self) -> int:
        return self.parts[0].n_rows

    def cells(
        self, rows: slice, weights: NDArray[np.float64] | None, n_threads: int | None
    ) -> tuple[list[Cells], NDArray[np.int32] | None]:
        """The rows' keys. Or the distinct ones, and each row's place among them or -1."""
        if len(self.parts) == 1:
            with self.parts[0].reading(rows) as chunks:
                return chunks, None
        if rows.stop - rows.start < _MANY_ROWS:
            return [join_parts([_in_one_chunk(part, rows) for part in self.parts])], None
        # Joining costs more than numbering each part, and then each pair of numbers.
        columns: list[tuple[Cells, NDArray[Any]]] = []
        places = np.empty(0, np.int32)
        for part in self.parts:
            with part.reading(rows) as chunks:
                values, own = number_keys(_NO_KEYS, chunks, weights, n_threads)
            distinct = np.arange(len(values))
            if columns:
                own, pairs = _paired(
                    places, own, len(columns[0][1]), len(values), weights, n_threads
                )
                earlier, distinct = np.divmod(pairs, len(values) or 1)
                columns = [(cells, each[earlier]) for cells, each in columns]
            columns, places = [*columns, (Cells.of_bytes(*values.to_bytes()), distinct)], own
        return [join_parts([cells.taken(each) for cells, each in columns])], places


def _has_key(chunks: list[Cells]) -> bool:
    """Whether any cell is not missing. The first mostly decides."""
    return any(
        len(cells) and (cells.cut(0, 1).lengths()[0] >= 0 or cells.lengths().max() >= 0)
        for cells in chunks
    )


def _has_key_in(column: Categories, rows: slice) -> bool:
    with column.reading(rows) as chunks:
        return _has_key(chunks)


def _paired(
    firsts: NDArray[np.int32],
    seconds: NDArray[np.int32],
    n_firsts: int,
    n_seconds: int,
    weights: NDArray[np.float64] | None,
    n_threads: int | None,
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each row's place among the distinct pairs, and those as first * n_seconds + second."""
    if n_firsts * n_seconds <= 2 * len(firsts):
        return firsts, number_pairs(firsts, seconds, n_firsts, n_seconds)
    pairs = np.multiply(firsts, n_seconds, dtype=np.int64)
    pairs += seconds
    table, places = number_keys(_NO_KEYS, [Cells.of_numbers(pairs)], weights, n_threads)
    return places, table.to_bytes()[1].view(np.int64)


def plain_cells(column: Categories, rows: slice) -> Cells:
    """In one chunk, and with no dictionary."""
    with column.reading(rows) as chunks:
        lengths, data = zip(*(cells.to_bytes() for cells in chunks), strict=True)
    return Cells.of_bytes(np.concatenate(lengths), np.concatenate(data))


def _in_one_chunk(column: Categories, rows: slice) -> Cells:
    with column.reading(rows) as chunks:
        return chunks[0] if len(chunks) == 1 else plain_cells(column, rows)


def positions_of_parts(known: Schema, found: Schema) -> list[int]:
    """Parts are matched by name if both have the same names, and else by position."""
    if known.n_columns != found.n_columns:
        raise ValueError(f"a key had {known.n_columns} parts, but now has {found.n_columns}")
    if known.names and found.names and not known.fits(found):
        raise ValueError(f"the keys were {list(known.names)}, but are now {list(found.names)}")
    is_named = known.names and found.names
    return (is_named and known.positions_in(found)) or [*range(known.n_columns)]


class Keys(NamedTuple):
    """All keys so far. Each has a number, its place in the order of their arrival."""

    schema: Schema | None = None  # of their parts
    table: KeyTable = _NO_KEYS

    @property
    def kinds(self) -> list[Kind]:
        return [] if self.schema is None else [*map(self.schema.kind, range(self.schema.n_columns))]

    def agreeing(self, found: Schema) -> Schema:
        """The kinds of the parts, with those of a batch whose parts are in this order."""
        known, kinds = (self.schema or found).named_after(found), []
        for place in range(known.n_columns):
            ours, theirs = known.kind(place), found.kind(place)
            if ours is not theirs and Kind.NUMBER not in (ours, theirs):
                numbers = [Kind.NUMBER if kind is Kind.CODE else kind for kind in (ours, theirs)]
                raise changed_kind(_label(known, place), *numbers)
            kinds.append(theirs if ours is Kind.NUMBER else ours)
        return known.with_kinds(kinds)

    def numbered(
        self,
        columns: KeyColumns,
        rows: slice,
        weights: NDArray[np.float64] | None,
        n_threads: int | None,
    ) -> tuple["Keys", NDArray[np.int32]]:
        """With these rows' keys, and each row's number: -1 if it has no weight."""
        chunks, places = columns.cells(rows, weights, n_threads)
        table, numbers = number_keys(
            self.table, chunks, weights if places is None else None, n_threads
        )
        if places is not None and not len(self.table):
            numbers = places  # as the distinct keys are in the order of their arrival
        elif places is not None:
            numbers = np.append(numbers, np.int32(-1)).take(places, mode="wrap")
        return Keys(self.agreeing(columns.schema), table), numbers

    def merged(self, other: "Keys") -> tuple["Keys", NDArray[np.int32]]:
        """With the other's keys, and the number that each of those now has."""
        assert other.schema is not None
        positions = positions_of_parts(self.schema or other.schema, other.schema)
        schema = self.agreeing(other.schema.select(positions))
        table, numbers = number_keys(self.table, [other._cells(positions)])
        return Keys(schema, table), numbers

    def with_listed(self, keys: Any, n_threads: int | None) -> tuple["Keys", NDArray[np.int32]]:
        """As `numbered`, for the argument of `select` or `drop`."""
        if isinstance(keys, Set | Iterator) or (isinstance(keys, tuple) and len(self.kinds) == 1):
            keys = list(keys)
        if _is_mask(keys):
            raise TypeError(
                "keys must not be a mask: use itertools.compress(groups, mask), "
                "and 0 and 1 for keys that were booleans"
            )
        if not (table := _as_table(keys)).n_rows:
            return self, np.empty(0, np.int32)
        if self.schema is not None and table.schema.n_columns != self.schema.n_columns:
            raise ValueError(
                f"the groups' keys have {self.schema.n_columns} part(s), but those given have "
                f"{table.schema.n_columns}: give each key whole, as a tuple, or choose by one "
                "part with (key for key in groups if key[0] == ...)"
            )
        columns = KeyColumns.of(table, self.schema)
        if self.schema is not None:
            kinds = _asked_kinds(self.schema, columns.schema, keys)
            columns = columns._replace(schema=columns.schema.with_kinds(kinds))
        return self.numbered(columns, slice(0, columns.n_rows), None, n_threads)

    def taken(self, numbers: NDArray[np.int32]) -> "Keys":
        """Only these distinct keys, in this order, in a table that shares nothing with this."""
        cells = Cells.of_bytes(*self.table.to_bytes()).taken(numbers)
        return Keys(self.schema, number_keys(_NO_KEYS, [cells])[0])

    def of_parts(
        self, parts: str | int | Iterable[str | int], n_threads: int | None
    ) -> tuple["Keys", NDArray[np.int32]]:
        """The keys that keep only these parts, and the number that each of these keys has there."""
        assert self.schema is not None
        is_one = isinstance(parts, str) or not isinstance(parts, Iterable)
        if chosen := [parts] if is_one else [*parts]:  # type: ignore[misc]
            positions = self.schema.find(chosen, "key part")
            schema, cells = self.schema.select(positions), self._cells(positions)
        else:
            schema, cells = Schema(1), Cells.of_numbers(np.full(len(self.table), np.nan))
        table, numbers = number_keys(_NO_KEYS, [cells], None, n_threads)
        return Keys(schema, table), numbers

    @property
    def plans(self) -> tuple[type | None, ...]:
        """For an `EventLog`."""
        return tuple({Kind.TEXT: str, Kind.CODE: int}.get(kind) for kind in self.kinds)

    def spell_part(self, place: int, part: Any) -> bytes | None:
        """For an `EventLog`. It takes no cell that a batch of keys would be refused for."""
        assert self.schema is not None
        if is_missing(part):
            return None
        kind, found = self.schema.kind(place), kind_of_cell(part)
        if kind is not (Kind.CODE if found is Kind.NUMBER else found):
            raise TypeError("not one key of the known kind")
        return _spell(part, kind)

    def find(self, key: Any) -> int:
        """Its number, or -1."""
        parts = from_tensors(key if isinstance(key, tuple) else (key,))
        if self.schema is None or len(parts) != self.schema.n_columns:
            return -1
        try:
            spelled = [_spell(part, self.schema.kind(place)) for place, part in enumerate(parts)]
        except (TypeError, ValueError):
            return -1
        whole = spelled[0]
        if len(parts) > 1 and sum(len(each or b"") for each in spelled) <= MAX_CATEGORY_BYTES:
            sizes = (-1 if each is None else len(each) for each in spelled)
            pairs = zip(map(_LENGTH.pack, sizes), spelled, strict=True)
            whole = b"".join(length + (each or b"") for length, each in pairs)
        if len(whole or b"") > MAX_CATEGORY_BYTES:
            return -1
        found = np.empty(1, np.int32)
        self.table.look_up(Cells.of_objects(np.array([whole], object), bytes, False), found)
        return int(found[0])

    def values(self) -> list[Any]:
        if self.schema is None:
            return []
        parts = [_decode(*part, kind) for part, kind in zip(self._parts(), self.kinds, strict=True)]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    def check_spelling(self) -> None:
        """For loaded keys. Under a second spelling, a key would be counted apart from itself."""
        assert self.schema is not None
        for place, (lengths, data) in enumerate(self._parts()):
            if (kind := self.schema.kind(place)) is Kind.TEXT or (
                kind is not Kind.NUMBER and np.isin(lengths, (-1, 8)).all()
            ):
                continue
            again = (_spell(value, kind) or b"" for value in _decode(lengths, data, kind))
            if kind.is_time or not lengths.all() or b"".join(again) != data.tobytes():
                raise ValueError("a key is not of its kind")

    def _cells(self, positions: list[int]) -> Cells:
        """The keys, with only these parts in this order."""
        if positions == [*range(len(self.kinds))]:
            return Cells.of_bytes(*self.table.to_bytes())
        parts = self._parts()
        cells = [Cells.of_bytes(*parts[place]) for place in positions]
        return join_parts(cells) if len(cells) > 1 else cells[0]

    def _parts(self) -> list[tuple[NDArray[np.int32], NDArray[np.uint8]]]:
        """Each part's cells, as `Cells.to_bytes` gives them."""
        assert self.schema is not None
        lengths, data = self.table.to_bytes()
        if self.schema.n_columns == 1:
            return [(lengths, data)]
        stops = np.cumsum(lengths, dtype=np.int64)
        starts, parts = stops - lengths, []
        for _ in range(self.schema.n_columns):
            own = data[starts[:, None] + [0, 1]].view("<i2")[:, 0].astype(np.int32)
            if (own < -1).any() or (starts + 2 + own > stops).any():
                raise ValueError("a key's parts do not fit it")
            sizes = own.clip(0)
            shifts = starts + 2 - (np.cumsum(sizes) - sizes)
            parts.append((own, data[np.arange(sizes.sum()) + shifts.repeat(sizes)]))
            starts = starts + 2 + sizes
        if (starts != stops).any():
            raise ValueError("a key's parts do not fit it")
        return parts


def _asked_kinds(known: Schema, found: Schema, keys: Any) -> Iterator[Kind]:
    """The kinds of the parts of keys that are looked for. Those that cannot match are refused."""
    for place in range(known.n_columns):
        ours, theirs = known.kind(place), found.kind(place)
        if (ours, theirs) == (Kind.ZONED, Kind.DATETIME) and _has_numpy_times(keys):
            theirs = ours  # as `Keys.values` gives them
        if ours is not theirs and Kind.NUMBER not in (ours, theirs):
            held, given = (Kind.NUMBER if kind is Kind.CODE else kind for kind in (ours, theirs))
            raise TypeError(
                f"{_label(known, place)} holds {held.phrase}, which {given.phrase} cannot match"
                + ": give a zone, as in pandas.Timestamp(day, tz=...)" * (ours is Kind.ZONED)
            )
        yield theirs


def _has_numpy_times(keys: Any) -> bool:
    """Those cannot have a zone, so beside zoned ones they are in UTC."""
    is_numpy = isinstance(keys, np.ndarray | np.generic)
    if isinstance(keys, list | tuple) or (is_numpy and keys.dtype == object):
        return any(map(_has_numpy_times, keys))
    return is_numpy and keys.dtype.kind == "M"


def _is_mask(keys: Any) -> bool:
    if isinstance(keys, list):
        return bool(keys) and all(isinstance(key, bool | np.bool_) for key in keys)
    return not is_one_key(keys) and str(getattr(keys, "dtype", "")).lower().startswith("bool")


def _as_table(keys: Any) -> DenseTable:
    if is_one_key(keys := from_tensors(keys)):
        keys = [keys]
    elif isinstance(keys, tuple) and not all(map(is_one_key, keys)):  # a column for each part
        tables = [_as_table(part) for part in keys]
        if len({table.n_rows for table in tables}) > 1:
            raise ValueError("the columns of keys differ in length")
        columns = [each for table in tables for each in table.split_columns()]
        return table_of_columns(Schema(len(columns)), tables[0].n_rows, columns)
    elif isinstance(getattr(keys, "dtype", None), np.dtype) and keys.dtype == object:
        keys = list(keys) if isinstance(next(iter(keys), None), tuple) else keys
    if isinstance(keys, list | tuple) and keys:
        vectors = [*_vectors(keys)]
        columns = [read_vector(each, "the key") for each in vectors]
        return table_of_columns(Schema(len(columns)), len(keys), columns)
    if isinstance(keys, dict | set | bytes) or not (hasattr(keys, "__len__") or on_gpu(keys)):
        raise TypeError(f"keys must be one key, or a column or frame of them, not {keys!r:.60}")
    table = as_table(keys)
    if type(table) is not DenseTable:
        raise TypeError("keys must be dense")
    return table


def _vectors(keys: Sequence[Any]) -> Iterator[NDArray[Any]]:
    """Of a list, in which NumPy would make text of numbers, or floats of large integers."""
    columns: Any = [keys]
    if isinstance(keys[0], tuple | list):
        if not all(isinstance(key, tuple | list) and len(key) == len(keys[0]) > 0 for key in keys):
            raise ValueError(f"every key must have the parts of the first, {keys[0]!r:.60}")
        columns = zip(*keys, strict=True)
    for cells in columns:
        is_whole = {*map(type, cells)} == {int} and -(2**63) <= min(cells) <= max(cells) < 2**63
        yield np.fromiter(cells, np.int64 if is_whole else object, len(cells))


def _label(schema: Schema, place: int) -> str:
    if schema.names:
        return f"the key {schema.names[place]!r}"
    return "the key" if schema.n_columns == 1 else f"part {place} of the key"


def _spell(part: Any, kind: Kind) -> bytes | None:
    if kind is Kind.NUMBER and not is_missing(part):
        raise ValueError("a key is not of its kind")
    if kind is Kind.ZONED and isinstance(part, np.datetime64):  # as `values` gives it
        kind = Kind.DATETIME
    if kind.is_time:
        return encode(cell_microseconds(part, kind, ""), Kind.CODE, "")
    return encode(part, kind, "")


def _decode(lengths: NDArray[np.int32], data: NDArray[np.uint8], kind: Kind) -> list[Any]:
    present = lengths[lengths >= 0]
    values: list[Any]
    if kind.is_time:
        values = list(data.view(kind.time_dtype))
    elif kind is Kind.CODE and (present == 8).all():
        values = data.view("<i8").tolist()
    else:
        values = decode(present, data, kind)
    if len(present) == len(lengths):
        return values
    remaining = iter(values)
    return [next(remaining) if length >= 0 else None for length in lengths.tolist()]
