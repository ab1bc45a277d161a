"""JSON Lines. The first lines give the columns, and each block may give them other types."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
import pyarrow as pa

from ogive._base.notes import shorten
from ogive._input.numbers import EXACT_INTEGERS
from ogive._input.reading import json_shapes as shapes
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.json_blocks import Lines, read_blocks
from ogive._input.reading.json_shapes import Shape, arrow_type, escaped
from ogive._input.reading.lakes import struct_fields
from ogive._input.reading.locations import Location
from ogive._input.reading.source import FileRows, Source, naming
from ogive._input.reading.text import text_size

BLOCK_BYTES, SURVEY_BYTES = 1 << 22, 1 << 20
BATCH_CELLS = 1 << 22  # short lines may each have other keys, so bytes do not bound cells
SAMPLE_LINES = 32
MOST_COLUMNS, MOST_NOTES = 10_000, 10


class JsonSource(Source):
    has_types = False  # a string may hold a number or a time, as a cell of CSV may
    unit = "line"

    def __init__(self, path: Location, dialect: Dialect) -> None:
        self.dialect = dialect
        with closing(read_blocks(path, dialect.encoding, SURVEY_BYTES)) as blocks:
            first = [lines for lines, _ in islice(blocks, 2)]
        if not first:
            raise ValueError(f"{path}: the file is empty")
        # A last line without its line break is a block of its own.
        self._is_surveyed = first[-1].is_last or len(first) == 1
        shape: Shape = {}
        for lines in first if self._is_surveyed else first[:1]:
            shape = shapes.updated(shape, shapes.shape_of(lines[:SAMPLE_LINES].objects))
            if len(lines.texts) > SAMPLE_LINES and not _all_fit(lines, shape):
                shape = shapes.updated(shape, shapes.shape_of(lines.objects))
        assert isinstance(shape, dict)
        if shapes.width(shape) > MOST_COLUMNS:
            raise ValueError(f"{path}: its first lines have more than {MOST_COLUMNS:,} keys")
        self._declared = shape
        super().__init__(path, pa.schema(arrow_type(shape)))

    def reveal(self, names: Collection[str]) -> None:
        """Any name may be a key of later lines. `batches` refuses one that never comes."""
        for name in () if self._is_surveyed else names:
            if not self.has(name):
                self.schema = self.schema.append(pa.field(name, pa.string()))

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        declared = {name: self._declared.get(name) for name in columns}
        batch_rows = max(BATCH_CELLS // max(shapes.width(declared), 1), 1)
        unseen = {name for name in columns if name.isprintable()}.difference(self._declared)
        guess: Shape = self._declared  # the types that lines have had of late
        with naming(self.path):
            size = text_size(self.path)
        for block, length in read_blocks(self.path, self.dialect.encoding, BLOCK_BYTES):
            for start in range(0, len(block.numbers), batch_rows):
                lines = block[start : start + batch_rows]
                if (position := int(lines.numbers[-1])) > after:
                    cells, found = self._parse(lines, columns, guess)
                    guess = shapes.updated(guess, found)
                    unseen = {name for name in unseen if not shapes.way_to(name, found)}
                    yield FileRows(self, cells, lines.numbers, position, min(length / size, 1))
        if unseen and not after and not self.dialect.allow_absent:
            raise ValueError(
                f"{self.path}: no line has the key {min(unseen)!r}; "
                "--allow-absent counts its cells as missing"
            )

    def _parse(
        self, lines: Lines, columns: Sequence[str], guess: Shape
    ) -> tuple[pa.RecordBatch, Shape]:
        """These columns, and the lines' shape. Arrow is quick, but must be told the types."""
        guess = shapes.updated(guess, shapes.shape_of(lines[:SAMPLE_LINES].objects))
        needed = _needed(guess, columns)
        if _can_parse_whole(lines, guess):  # which shows that the lines have no other keys
            rows = lines.parse(arrow_type(guess), is_strict=True)
        elif shapes.is_tidy(needed) and all(shapes.way_to(name, needed) for name in columns):
            rows = lines.parse(arrow_type(needed), is_strict=False)
        else:
            rows = None
        cells = None if rows is None else _columns(rows, columns)
        if cells is not None and _may_be_rounded(cells):
            cells = None
        found = guess if cells is not None else shapes.shape_of(lines.objects)
        needed = _needed(found, columns)
        for keys in shapes.lost_objects(self._declared, needed):
            raise ValueError(
                f"{self.path}, lines {lines.numbers[0]} to {lines.numbers[-1]}: column "
                f"{'.'.join(keys)!r} held objects, but now holds something else"
            )
        for keys in islice(shapes.added(self._declared, found), MOST_NOTES):
            if (name := ".".join(keys)) not in columns and len(self._noted) < MOST_NOTES:
                self.note_once(
                    f"key {name}",
                    f"Warning: {self.path}: the key {shorten(name)!r} is not in the first lines, "
                    "and is left out; naming it in --columns reads it",
                )
        if cells is None:
            objects = [shapes.plain(each, needed) for each in lines.objects]
            cells = _columns(pa.array(objects, arrow_type(needed)), columns)
        return cells, found


def _can_parse_whole(lines: Lines, shape: Shape) -> bool:
    return shapes.is_tidy(shape) and shapes.width(shape) * len(lines.texts) <= BATCH_CELLS


def _all_fit(lines: Lines, shape: Shape) -> bool:
    """Whether Arrow can show that the lines have no other keys or types."""
    if not _can_parse_whole(lines, shape):
        return False
    return lines.parse(arrow_type(shape), is_strict=True) is not None


def _may_be_rounded(cells: pa.RecordBatch) -> bool:
    """Read as floats, long identifiers would run together."""
    floats = (each for each in cells.columns if each.type == pa.float64())
    sizes = (np.abs(each.to_numpy(zero_copy_only=False)) for each in floats)
    return any(((size >= EXACT_INTEGERS) & (size <= 2.0**64)).any() for size in sizes)


def _needed(shape: Shape, columns: Sequence[str]) -> Shape:
    assert isinstance(shape, dict)
    tops = {way[0] for name in columns if (way := shapes.way_to(name, shape))}
    names = {*columns}
    return {key: inner for key, inner in shape.items() if key in tops or escaped(key) in names}


def _columns(rows: pa.StructArray, names: Sequence[str]) -> pa.RecordBatch:
    found = dict(zip((field.name for field in rows.type), rows.flatten(), strict=True))
    if not found.keys() >= {*names}:
        inner = (pair for name, cells in found.items() for pair in struct_fields(name, cells))
        found = dict(inner) | found
    blank = pa.nulls(len(rows), pa.string())
    cells = [found.get(name, blank) for name in names]
    return pa.record_batch([blank, *cells], names=["", *names]).remove_column(0)
