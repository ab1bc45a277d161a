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
from ogive._base.urls import shown
from ogive._input.reading.locations import CSV, JSON_LINES, format_suffix, local_path
from ogive._input.reading.remote.listing import find_remote
from ogive._input.reading.remote.urls import Remote

STREAMED = "Spark streaming"
# By these a table's folder is known.
_LOGS = [
    ("Delta", "_delta_log/[0-9]*"),
    ("Iceberg", "metadata/v[0-9]*.metadata.json*"),
    ("Iceberg", "metadata/*????????-????-????-????-*.metadata.json*"),  # with a UUID
    ("Hudi", ".hoodie/*"),
    (STREAMED, "_spark_metadata/[0-9]*"),
]
# A URL, as the folder that may be a table's; Iceberg's data/ and partitions; a glob; and the rest.
_INSIDE = re.compile(
    r"(?P<table>[\w:]+://[^/*?]*(/[^/*?:]*)*?)(?P<part>(/data)?(/[^/*?:]*=[^/*?:]*)*)"
    r"(/[^/?]*\*[^?:]*|/)?(?P<rest>\?.*|::.*|)"
)
_EXPORT = "export its current rows, or give ogive.sketch an Arrow reader of them"


class Lakes:
    """The tables that one run meets. Each is read at one version, however often it is named."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[str, str] | None] = {}
        self._versions: dict[str, int | Path] = {}
        self._files: dict[str, dict[str, Path]] = {}

    def pin(self, name: Any) -> str:
        """The path for a name. A table's object, or Iceberg's metadata file, fixes a version."""
        version: int | Path
        if hasattr(name, "table_uri"):
            form, folder, version = "Delta", local_path(name.table_uri), name.version()
        else:
            path = local_path(getattr(name, "metadata_location", name))
            is_table = hasattr(name, "metadata_location") or _is_iceberg_metadata(path)
            if not (is_table and os.path.isfile(path)):
                return path
            form, version = "Iceberg", Path(path).resolve()
            folder = str(version.parents[1 if version.parent.name == "metadata" else 0])
        if self._versions.setdefault(os.path.realpath(folder), version) != version:
            raise ReadError("two versions of this table are named; name one", file=folder)
        self._tables[os.path.abspath(folder)] = os.path.abspath(folder), form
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
        if not table and _is_iceberg_metadata(file.name):
            problem = "it belongs to a table in the Iceberg format, whose files keep deleted rows"
            raise ReadError(problem, "name its current metadata file alone", file=file)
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


def _is_iceberg_metadata(path: str) -> bool:
    return _log_format(["metadata", os.path.basename(path)]) is not None


def _log_format(parts: Sequence[str]) -> str | None:
    """The format of the table whose log this path belongs to."""
    return next((form for form, log in _LOGS if PurePosixPath(*parts[-2:]).match(log)), None)


def check_plain_listing(url: str, files: Sequence[Remote], is_folder: bool) -> None:
    """Refuse a table among the files that a server listed, or around a glob or a partition."""
    with_host = re.sub(r"^(\w+://)(?=[^:]*::\w)", r"\1/", url)  # an archive's link has none
    inside = _INSIDE.fullmatch(with_host)
    if inside and ("*" in url or (is_folder and inside["part"])):
        for log in dict.fromkeys(pattern.partition("/")[0] for _, pattern in _LOGS):
            with suppress(ReadError):  # most folders have none
                files = [*files, *find_remote(f"{inside['table']}/{log}/*{inside['rest']}")[0]]
    for form in filter(None, (_log_format(file.parts) for file in files)):
        problem = f"it holds a table in the {form} format, which is not read from a URL"
        raise ReadError(problem, _EXPORT, file=shown(url))
