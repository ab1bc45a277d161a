"""Tables whose folders keep dead rows, so that only a log tells which files to read."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from ogive._base.errors import ReadError
from ogive._base.threads import importing
from ogive._input.reading.locations import CSV, JSON_LINES, format_suffix
from ogive._input.reading.remote.listing import find_remote
from ogive._input.reading.remote.urls import Remote, shown

STREAMED = "Spark streaming"
# By these a table's folder is known.
_LOGS = [
    ("Delta", "_delta_log/[0-9]*"),
    ("Iceberg", "metadata/v[0-9]*.metadata.json*"),
    ("Iceberg", "metadata/[0-9][0-9][0-9][0-9][0-9]*-*-*-*-*-*.metadata.json*"),  # with a UUID
    ("Hudi", ".hoodie/*"),
    (STREAMED, "_spark_metadata/[0-9]*"),
]
# A URL, as the folder that may be a table's, Iceberg's data/, partitions, and a glob.
_INSIDE = re.compile(
    r"(\w+://[^/*?]*(?:/[^/*?:]*)*?)(/data)?(/[^/*?]*=[^/*?]*)*(/[^/?]*\*[^?:]*|/)?"
)
_EXPORT = "export its current rows, or give ogive.sketch an Arrow reader of them"


class Lakes:
    """The tables that one run meets. Each is read at one version, however often it is named."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[str, str] | None] = {}
        self._versions: dict[str, int | Path] = {}
        self._files: dict[str, dict[str, Path]] = {}

    def pin(self, folder: str, version: int | Path) -> str:
        """Read a table at this version of its log, and not at the last."""
        if self._versions.setdefault(os.path.realpath(folder), version) != version:
            raise ReadError("two versions of this table are named; name one", file=folder)
        return folder

    def in_folder(self, folder: Path) -> list[Path] | None:
        """The live files, if this is a table's own folder."""
        table = self._around(whole := os.path.abspath(folder))
        return (
            [*self._live(str(folder), table[1]).values()] if table and table[0] == whole else None
        )

    def current(self, file: Path) -> Path | None:
        """A file as the table around it has it, if there is one. None if it is not live there."""
        real = os.path.realpath(file)
        table = self._around(os.path.dirname(os.path.abspath(file)))
        table = table or self._around(os.path.dirname(real))
        if not table or (table[1] != STREAMED and format_suffix(file) in CSV | JSON_LINES):
            return file
        live = self._live(*table).get(real)
        return live if getattr(live, "has_rows", True) else None

    def _around(self, folder: str) -> tuple[str, str] | None:
        """The nearest table at or above a folder, and its format."""
        if folder not in self._tables:
            forms = (form for form, log in _LOGS if any(glob.iglob(log, root_dir=folder)))
            above = os.path.dirname(folder)
            table = next(((folder, form) for form in forms), None)
            self._tables[folder] = table or (self._around(above) if above != folder else None)
        return self._tables[folder]

    def _live(self, folder: str, form: str) -> dict[str, Path]:
        if (real := os.path.realpath(folder)) not in self._files:
            files = _read_log(form, Path(folder), self._versions.get(real))
            self._files[real] = {os.path.realpath(file): file for file in files}
        return self._files[real]


def _read_log(form: str, folder: Path, version: Any) -> list[Path]:
    problem = f"it is a table in the {form} format, whose files keep deleted rows"
    if form == "Hudi":
        raise ReadError(problem, _EXPORT, file=folder)
    try:
        if form == STREAMED:
            committed = {*_committed(folder)}
            return sorted(file for file in folder.rglob("*") if file.name in committed)
        with importing:
            reader = import_module(f"ogive._input.reading.lakes.{form.lower()}")
        return list(reader.live_files(folder, version))
    except ImportError as error:
        remedy = f"{error.name} reads it: pip install 'ogive[lakes]'"
        raise ReadError(problem, remedy, file=folder) from None
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in Rust, as after a fork, is no Exception
        cause = str(error).partition("\n")[0]
        problem = f"this table in the {form} format cannot be read: {cause}"
        raise ReadError(problem, file=folder) from error


def _committed(folder: Path) -> Iterator[str]:
    """The names of the files that a streaming job has committed. Each holds a UUID."""
    for log in folder.glob("_spark_metadata/[0-9]*"):
        for line in log.read_bytes().splitlines()[1:]:
            yield unquote(json.loads(line)["path"].rpartition("/")[2])


def log_format(parts: Sequence[str]) -> str | None:
    """The format of the table whose log this path belongs to."""
    return next((form for form, log in _LOGS if PurePosixPath(*parts[-2:]).match(log)), None)


def check_plain_listing(url: str, files: Sequence[Remote], is_folder: bool) -> None:
    """Refuse a table among the files that a server listed, or around a glob or a partition."""
    inside = _INSIDE.fullmatch(url)
    if inside and inside[1] != url.rstrip("/") and (is_folder or "*" in url):
        for log in dict.fromkeys(pattern.partition("/")[0] for _, pattern in _LOGS):
            with suppress(ReadError):  # most folders have none
                files = [*files, *find_remote(f"{inside[1]}/{log}/*")[0]]
    for form in filter(None, (log_format(file.parts) for file in files)):
        problem = f"it holds a table in the {form} format, which is not read from a URL"
        raise ReadError(problem, _EXPORT, file=shown(url))
