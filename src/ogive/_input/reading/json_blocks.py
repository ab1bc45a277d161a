"""The lines of a JSON Lines file, in blocks, and what to say of one that is not an object."""

import codecs
import json
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._base.notes import shorten
from ogive._input.reading.locations import Location, unpacked
from ogive._input.reading.source import naming
from ogive._input.reading.text import MAX_LINE, not_text

ARRAY = "a JSON array, where each line must be one object; jq -c '.[]' turns it into such lines"


@dataclass(frozen=True)
class Lines:
    """Consecutive lines, less the blank ones."""

    path: Location
    texts: pa.Array  # with no space around them
    numbers: NDArray[np.int64]
    is_last: bool

    def __getitem__(self, span: slice) -> "Lines":
        is_last = self.is_last and span.stop >= len(self.numbers)
        return Lines(self.path, self.texts[span], self.numbers[span], is_last)

    def parse(self, kind: pa.StructType, is_strict: bool) -> pa.StructArray | None:
        """By Arrow, unless a line does not fit the type or, if strict, has a key beyond it."""
        are_objects = pc.and_(pc.starts_with(self.texts, "{"), pc.ends_with(self.texts, "}"))
        if are_objects.false_count or not kind.num_fields:
            return None
        offsets = np.frombuffer(self.texts.buffers()[1], np.int32)[self.texts.offset :]
        data = self.texts.buffers()[2][offsets[0] : offsets[len(self.texts)]]
        try:
            table = arrow_json.read_json(
                pa.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=data.size + 1),
                arrow_json.ParseOptions(
                    explicit_schema=pa.schema(kind),
                    unexpected_field_behavior="error" if is_strict else "ignore",
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(self.texts):
            return None
        return table.combine_chunks().to_batches()[0].to_struct_array()

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """By Python, which is slower, but takes any types and can name a line."""
        return [self._object(index, text) for index, text in enumerate(self.texts.to_pylist())]

    def _object(self, index: int, text: str) -> dict[str, Any]:
        try:
            if type(value := json.loads(text)) is dict:
                return value
            cause = 'not an object like {"price": 1}'
        except json.JSONDecodeError as error:
            cause = f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
            if text == "{" or error.msg == "Extra data":
                cause = "not one whole object; jq -c . writes one on each line"
            elif self.is_last and index == len(self.texts) - 1 and not text.endswith("}"):
                cause = "cut short; complete the line, or delete it"
        except (RecursionError, ValueError):
            cause = "nested too deeply, or holds too long a number"
        cause = ARRAY if text.startswith("[") and not text[1:2].isdigit() else cause
        raise ValueError(f"{self.path}, line {self.numbers[index]}: {shorten(text)!r} is {cause}")


def read_blocks(
    path: Location, encoding: str, block_bytes: int
) -> Generator[tuple[Lines, int], None, None]:
    """Each block, and the bytes up to its end. The cuts depend on the bytes alone."""
    n_lines = length = 0
    with naming(path), unpacked(path) as packed:
        stream = pa.transcoding_input_stream(packed, encoding, "utf-8")
        try:
            rest, is_last = b"", False
            while not is_last:
                data = rest + (more := stream.read(block_bytes))
                is_last, length = not more, length + len(more)
                ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
                if (ends[0] if len(ends) else len(data)) > MAX_LINE:
                    is_array = data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
                    cause = ARRAY if is_array else "longer than 4 MiB"
                    raise ValueError(f"{path}: line {n_lines + 1} is {cause}")
                offsets = np.r_[0, ends, [len(data)] * is_last].astype(np.int32)
                rest = data[offsets[-1] :]
                texts = _texts(data, offsets)
                filled = pc.not_equal(texts, "")
                numbers = np.flatnonzero(filled) + n_lines + 1
                n_lines += len(ends)
                if len(numbers):
                    texts = texts.filter(filled) if filled.false_count else texts
                    yield Lines(path, texts, numbers, is_last), length
        except UnicodeError:
            raise not_text(path, encoding) from None


def _texts(data: bytes, offsets: NDArray[np.int32]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    lines = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        raise UnicodeError from None
    if data.startswith((b"\0", b"{\0")):
        raise UnicodeError
    return pc.utf8_trim(lines, " \t\r\n\ufeff")
