"""The lines of a JSON Lines file, in blocks, and what to say of one that is not an object."""

import json
from collections.abc import Iterator

import pyarrow as pa

from ogive._base.errors import ReadError
from ogive._base.notes import shorten
from ogive._input.reading.locations import Location, unpacked
from ogive._input.reading.source import naming
from ogive._input.reading.text import MAX_LINE, not_text

ARRAY = "a JSON array, where each line must be one object; jq -c '.[]' turns it into such lines"


def read_blocks(path: Location, encoding: str, block_bytes: int) -> Iterator[bytes]:
    """UTF-8 that begins at a line, and may end within one. The cuts depend on the bytes alone."""
    with naming(path), unpacked(path) as packed:
        stream, rest = pa.transcoding_input_stream(packed, encoding, "utf-8"), b""
        try:
            while len(rest) <= MAX_LINE and (more := stream.read(block_bytes)):
                yield (data := rest + more)
                rest = data[data.rfind(b"\n") + 1 :]
        except UnicodeError:
            raise not_text(path, encoding) from None
    if rest:
        yield rest + b"\n"


def bad_line(path: Location, encoding: str, number: int, line: bytes) -> ValueError:
    try:
        text = line[:MAX_LINE].decode(errors="ignore" if len(line) > MAX_LINE else "strict")
    except UnicodeError:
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
