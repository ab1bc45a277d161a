"""Arrow's own files (Feather) and streams, a record batch at a time."""

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from ogive._base.errors import ReadError
from ogive._base.notes import WARNING
from ogive._input.reading.locations import Location, codec_of, open_bytes, unpacked
from ogive._input.reading.source import FileRows, Source, naming
from ogive._input.reading.text import text_size

FILE_MARK, FEATHER_1_MARK = b"ARROW1\0\0", b"FEA1"
MARKS = FILE_MARK, FEATHER_1_MARK, b"\xff\xff\xff\xff"
BATCH_CELLS = 1 << 22
READ_BYTES = 1 << 24
# Smaller batches are joined, up to so many or until they hold so much.
MOST_JOINED, JOINED_BYTES = 1024, 1 << 20

Batches = Generator[tuple[pa.RecordBatch, float], None, None]  # each with the share read so far


class _Stream(io.BufferedReader):
    """A damaged length may ask for any size, so memory is taken only as the bytes come."""

    def __init__(self, path: Location) -> None:
        super().__init__(unpacked(path))

    def read(self, size: int | None = -1) -> Any:
        if size is None or size <= READ_BYTES:
            return super().read(size)
        data = bytearray()
        while more := super().read(min(size - len(data), READ_BYTES)):
            data += more
        return data


class ArrowSource(Source):
    def __init__(self, path: Location) -> None:
        with naming(path), unpacked(path) as stream:
            start = stream.read(len(FILE_MARK))
        if start.startswith(FEATHER_1_MARK) or not start.startswith(MARKS):
            raise ReadError("not an Arrow file or stream, or older than Feather 2", file=path)
        self._is_file = start == FILE_MARK
        if self._is_file and codec_of(path):
            raise ReadError("it is a packed Arrow file; unpack it first", file=path)
        with naming(path), open_bytes(path) if self._is_file else _Stream(path) as file:
            reader = pa.ipc.open_file(file) if self._is_file else pa.ipc.open_stream(file)
            self._stored = reader.schema
        fields = [field.with_type(_plain_type(field.type)) for field in self._stored]
        super().__init__(path, pa.schema(fields, self._stored.metadata))

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        batch_rows, start = max(BATCH_CELLS // max(len(columns), 4), 1), 0
        names = list(columns) or self.schema.names[:1]  # without one, Arrow loses count of rows
        stored = self._from_file(names) if self._is_file else self._from_streams(names)
        with naming(self.path), closing(stored):
            for whole, share in _joined(stored):
                for offset in range(0, whole.num_rows, batch_rows):
                    cells = whole.slice(offset, batch_rows).select(columns)
                    rows = range(start + 1, start + cells.num_rows + 1)
                    if (start := start + cells.num_rows) > after:
                        yield FileRows(self, cells, rows, start, share)

    def _from_file(self, names: list[str]) -> Batches:
        fields = sorted(map(self.schema.get_field_index, names))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with open_bytes(self.path) as file:
            reader = pa.ipc.open_file(file, options=options)
            for index in range(reader.num_record_batches):
                yield reader.get_batch(index), (index + 1) / reader.num_record_batches

    def _from_streams(self, names: list[str]) -> Batches:
        """One stream, or several that `cat` has joined: Arrow alone would stop after the first."""
        size, length = text_size(self.path), 0
        with _Stream(self.path) as stream:
            while stream.peek(1):
                reader = pa.ipc.open_stream(stream)
                if reader.schema != self._stored:
                    raise ReadError("a stream with other columns follows the first", file=self.path)
                goes_on = stream.peek(1)
                for cells in reader:
                    length += cells.get_total_buffer_size()
                    yield cells.select(names), min(length / size, 1)
                    goes_on = stream.peek(1)
                if not goes_on:
                    self.note_once(
                        "end", WARNING + f"{self.path} lacks its end mark; was it cut short?"
                    )


def _plain_type(stored: pa.DataType) -> pa.DataType:
    """Polars writes dictionaries of views, for which Arrow has almost no functions."""
    if pa.types.is_struct(stored):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in stored])
    if pa.types.is_dictionary(stored) and stored.value_type == pa.string_view():
        return pa.dictionary(stored.index_type, pa.string(), stored.ordered)
    return stored


def _plain(cells: pa.Array) -> pa.Array:
    if (wanted := _plain_type(cells.type)) == cells.type:
        return cells
    if pa.types.is_struct(wanted):
        fields = [_plain(cells.field(index)) for index in range(wanted.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=list(wanted), mask=cells.is_null())
    values = cells.dictionary.cast(pa.string())
    return pa.DictionaryArray.from_arrays(cells.indices, values, ordered=wanted.ordered)


def _joined(stored: Batches) -> Batches:
    held: list[pa.RecordBatch] = []
    length = 0
    for cells, share in stored:
        cells.validate(full=True)  # the format has no checksum, and Arrow trusts its offsets
        held.append(pa.record_batch([*map(_plain, cells.columns)], names=cells.schema.names))
        length += cells.get_total_buffer_size()
        if length >= JOINED_BYTES or len(held) == MOST_JOINED:
            yield from ((each, share) for each in _join(held))
            held, length = [], 0
    yield from ((each, 1.0) for each in _join(held))


def _join(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    with suppress(pa.ArrowException):  # it cannot unite every kind of dictionary
        if len(batches) > 1:
            return list(pa.Table.from_batches(batches).combine_chunks().to_batches())
    return batches
