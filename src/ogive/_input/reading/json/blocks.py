"""The lines of a JSON Lines file, in blocks, and what to say of one that is not an object."""

import json
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ogive._base.errors import ReadError
from ogive._base.notes import shorten
from ogive._input.reading.ahead import map_ahead
from ogive._input.reading.live import pauses_of, tolerant
from ogive._input.reading.locations import Location, size_of
from ogive._input.reading.text import MAX_LINE, not_text, open_utf8
from ogive._kernels.base.json_lines import Block, end_of_lines

ARRAY = "a JSON array, where each line must be one object; jq -c '.[]' turns it into such lines"
_MENDED_AT_ONCE = 64  # lines; each bad one costs a copy of so many


def read_blocks(
    path: Location, encoding: str, block_bytes: int, *, keeps_values: bool, most: int | None = None
) -> Iterator[tuple[Block, int]]:
    """Each block, and the number of lines before it. The cuts depend on the bytes alone."""
    n_before, texts = 0, islice(_texts(path, encoding, block_bytes), most)
    each = map if 0 < size_of(path) < block_bytes // 8 else map_ahead

    def scan(text: NDArray[np.uint8]) -> tuple[Block, dict[int, bytes]]:
        block = Block(text, MAX_LINE, keeps_values)
        if block.bad_line is None:
            return block, {}
        if not tolerant(path):
            return block, {block.n_lines: block.bad_line}
        mended, bad = _without_bad_lines(text.tobytes(), block.n_lines)
        return Block(mended, MAX_LINE, keeps_values), bad

    for block, bad in each(scan, texts):
        for index, line in islice(bad.items(), 1):
            error = _bad_line(path, encoding, n_before + index + 1, line)
            if block.bad_line is not None or not (pipe := tolerant(path)):
                raise error
            pipe.reject(error, np.add([*bad], n_before + 1))
        yield block, n_before
        n_before += block.n_lines


def _without_bad_lines(text: bytes, first: int) -> tuple[bytes, dict[int, bytes]]:
    """With blank lines in their place; and those lines, by their indexes, from the `first` on."""
    lines, bad, index = text.split(b"\n")[:-1], {}, first
    while index < len(lines):
        block = Block(b"\n".join([*lines[index : index + _MENDED_AT_ONCE], b""]), MAX_LINE, False)
        index += block.n_lines
        if block.bad_line is not None:
            bad[index], lines[index] = lines[index], b""
    return b"\n".join([*lines, b""]), bad


def _texts(path: Location, encoding: str, block_bytes: int) -> Iterator[NDArray[np.uint8]]:
    """UTF-8 that begins at a line, and may end within one."""
    rest, go_on = np.empty(0, np.uint8), pauses_of(path)
    with open_utf8(path, encoding) as stream:
        while len(rest) <= MAX_LINE or tolerant(path):
            rest = rest[: MAX_LINE + 1]  # enough to show that the line is too long
            # Arrow's pool keeps its pages, which malloc gives back.
            text = np.frombuffer(pa.allocate_buffer(len(rest) + block_bytes), np.uint8)
            size = stream.readinto(text[len(rest) :])
            is_paused = size < block_bytes and go_on()
            if not (size or is_paused):
                break
            text[: len(rest)] = rest
            yield (text := text[: len(rest) + size])
            rest = text[end_of_lines(text) :]
    if len(rest):
        yield np.append(rest, np.uint8(ord("\n")))


def _bad_line(path: Location, encoding: str, number: int, line: bytes) -> ReadError:
    try:
        text = line[:MAX_LINE].decode(errors="ignore" if len(line) > MAX_LINE else "strict")
    except UnicodeError:
        if tolerant(path):
            return ReadError(f"not {encoding} text", file=path, row=number, unit="line")
        return not_text(path, encoding)
    if number == 1 and "\0" in text[:2]:
        return not_text(path, encoding)
    text = text.removeprefix("\ufeff").strip(" \t\r")
    cause = "longer than 4 MiB" if len(line) > MAX_LINE else _fault(text)
    cause = ARRAY if text.startswith("[") and not text[1:2].isdigit() else cause
    return ReadError(f"{shorten(text)!r} is {cause}", file=path, row=number, unit="line")


def _fault(text: str) -> str:
    try:
        if type(json.loads(text, parse_int=float)) is not dict:
            return 'not an object like {"price": 1}'
    except json.JSONDecodeError as error:
        if text == "{" or error.msg == "Extra data":
            return "not one whole object; jq -c . writes one on each line"
        if text.startswith("{") and not text.endswith("}"):
            return "cut short; complete the line, or delete it"
        return f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except RecursionError:
        pass
    return "nested too deeply"
