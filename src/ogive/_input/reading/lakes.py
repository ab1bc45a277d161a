"""What a lake adds to its files: folders' keys, the fields of structs, and logs of live files."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote_to_bytes

import pyarrow as pa

from ogive._input.reading.locations import CSV, JSON_LINES, Location, folders_of, format_suffix

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# By these a table's folder is known. Only its log tells which of its files hold live rows.
_LOGS = [
    ("Delta", "_delta_log/*.json"),
    ("Iceberg", "metadata/v[0-9]*.metadata.json*"),
    ("Iceberg", "metadata/[0-9][0-9][0-9][0-9][0-9]*-*-*-*-*-*.metadata.json*"),  # with a UUID
    ("Hudi", ".hoodie/*"),
]


def check_plain_folders(files: Iterable[Path]) -> None:
    """Refuse files that lie in a table with a log, at any depth. None keeps its rows as text."""
    binary = [file for file in files if format_suffix(file) not in (*CSV, *JSON_LINES)]
    paths = (whole(file) for file in binary for whole in (os.path.abspath, os.path.realpath))
    parents = {*map(Path, {*map(os.path.dirname, paths)})}
    for folder in sorted(parents.union(*(each.parents for each in parents))):
        for form, log in _LOGS:
            if glob.glob(log, root_dir=folder):
                raise _logged(str(folder), form)


def check_plain_listing(url: str, paths: Iterable[Sequence[str]]) -> None:
    """The same for the paths that a server listed, each in its parts."""
    for parts in paths:
        for form, log in _LOGS:
            if PurePosixPath(*parts[-2:]).match(log):
                raise _logged(url, form)


def _logged(where: str, form: str) -> ValueError:
    return ValueError(
        f"{where} holds a table in the {form} format, whose files keep deleted and overwritten "
        "rows; export its current rows, or give ogive.sketch an Arrow reader of them"
    )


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
