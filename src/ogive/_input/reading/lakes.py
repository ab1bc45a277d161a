"""The columns that a file's schema does not list: its folders' keys, and the fields of structs."""

import os
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

import pyarrow as pa

from ogive._input.reading.locations import Location, folders_of

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def folder_keys(path: Location) -> dict[str, str | None]:
    """From the whole path, so that it does not matter which folder was named, or from where."""
    pairs = (map(_unescaped, part.split("=", 1)) for part in folders_of(path) if part.find("=") > 0)
    return {key: None if value == NULL_PARTITION else value for key, value in pairs}


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def struct_fields(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """A struct's fields at every depth, as `size.low`. They are null wherever a parent is."""
    if pa.types.is_struct(cells.type):
        for field, child in zip(cells.type, cells.flatten(), strict=True):
            yield f"{name}.{field.name}", child
            yield from struct_fields(f"{name}.{field.name}", child)
