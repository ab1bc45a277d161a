"""Files at URLs, through fsspec."""

import hashlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal, NamedTuple, Self
from urllib.parse import unquote

from ogive._base.caching import cached_property
from ogive._base.notes import note
from ogive._base.threads import importing

URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(?:[^/?#]*@)?")
_WEB = "http://", "https://"
_VERSION_KEYS = "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified"
_READ_AHEAD = 1 << 18


class Status(NamedTuple):
    """What a server's word on a file stands in for."""

    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int


class Remote:
    """It answers as much of `Path` as the reader and the record of counted files ask."""

    def __init__(self, system: Any, path: str, root: str | None, info: Any = None) -> None:
        """`root` is the folder whose listing it came from."""
        self._system, self._path, self._listed = system, path, info
        self._text = shown(system.unstrip_protocol(path))
        self.root = root and shown(system.unstrip_protocol(root)).rstrip("/") + "/"
        parts = self._text.partition("?")[0] if self._text.startswith(_WEB) else self._text
        self.parts = tuple(parts.split("/"))
        self.name = self.parts[-1]

    def __str__(self) -> str:
        return self._text

    def resolve(self) -> Self:
        return self

    @property
    def has_version(self) -> bool:
        """Whether the server tells when the file changes."""
        return any(map(self._info.get, _VERSION_KEYS))

    def stat(self) -> Status:
        return self._status

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        return self._ranges(self._info["size"]) if self._copy is None else open(self._copy, "rb")

    @cached_property
    def _info(self) -> dict[str, Any]:
        if self._listed and self._listed.get("size") is not None:
            return dict(self._listed)
        with reaching(self._text):
            return dict(self._system.info(self._path))

    @cached_property
    def _status(self) -> Status:
        size = self._info["size"] if self._copy is None else os.path.getsize(self._copy)
        tags = [self._info[key] for key in _VERSION_KEYS if self._info.get(key)]
        version = _number(str(tags[0])) if tags else 0
        change = version or _number(os.urandom(8).hex())  # then it may always have changed
        return Status(size, version, change, _number(self._text))

    def _ranges(self, size: int) -> BinaryIO:
        options = {"size": size} if self._text.startswith(_WEB) else {}
        with reaching(self._text):
            file = self._system.open(
                self._path, block_size=_READ_AHEAD, cache_type="readahead", **options
            )
        return _Reached(file, self._text)  # type: ignore[return-value]

    @cached_property
    def _copy(self) -> str | None:
        """A file on disk, if the server cannot send a part of it."""
        if size := self._info.get("size"):
            try:
                with self._ranges(size) as file:
                    file.seek(size - 1)
                    if size > 1 and len(file.read(1)) == 1:
                        return None
            except ValueError:
                pass
        with tempfile.NamedTemporaryFile(prefix="ogive-", delete=False) as copy:
            weakref.finalize(self, os.unlink, copy.name)
            with reaching(self._text), self._system.open(self._path, block_size=0) as file:
                shutil.copyfileobj(file, copy, _READ_AHEAD)
        if os.path.getsize(copy.name) > 1 << 24:
            note(f"{self}: the server sends no ranges, so it was copied to the temporary folder")
        return copy.name


class _Reached:
    """A file whose failures are those of `reaching`, and which never ends early in silence."""

    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name = file, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int = -1) -> bytes:
        left = max(self._file.size - self._file.tell(), 0) if hasattr(self._file, "size") else 0
        with reaching(self._name):
            data = bytes(self._file.read(size))
        if len(data) < (left if size < 0 else min(size, left)):
            raise ValueError(f"{self._name}: the server sent less than it announced")
        return data


def shown(url: str) -> str:
    """Without a password or a signature, which must reach neither a message nor a saved file."""
    url = URL.sub(r"\1://", url, count=1)
    if not url.startswith(_WEB):
        return url
    address, _, query = url.partition("#")[0].partition("?")
    return unquote(address) + (f"?{_number(query):016x}" if query else "")


@contextmanager
def reaching(name: str) -> Iterator[None]:
    """Each file system has errors of its own, whose texts may hold the whole URL."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        if hasattr(cause, "request_info") and (status := getattr(cause, "status", None)):
            reason = f"the server answered {status} {getattr(cause, 'message', '')}"
        elif "Payload" in type(error).__name__:
            reason = "the download was cut short"
        elif isinstance(cause, FileNotFoundError):
            reason = "no such file or folder"
        else:
            reason = re.sub(r"\S+://\S+", "the URL", str(cause)) or type(cause).__name__
        raise ValueError(f"{name}: {reason.strip()}") from None


def find_remote(url: str) -> tuple[list[Remote], bool]:
    """The files at a URL, in order, and whether it is a folder."""
    try:
        with importing:
            import fsspec
    except ImportError:
        raise ValueError(f"{shown(url)}: URLs need an extra: pip install 'ogive[urls]'") from None
    url = URL.sub(lambda start: start[1].lower() + start[0][len(start[1]) :], url, count=1)
    with reaching(shown(url)):
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
        is_web = url.startswith(_WEB)
        if "*" in (path.partition("?")[0] if is_web else path):
            found = system.glob(path, detail=True)
            return [
                Remote(system, each, None, info)
                for each, info in sorted(found.items())
                if info["type"] == "file"
            ], False
        if is_web and not url.endswith("/"):
            info = system.info(path)
            if info.get("mimetype") != "text/html" or "." in path.partition("?")[0].split("/")[-1]:
                return [Remote(system, path, None, info)], False
            if not str(info.get("url")).endswith("/"):
                raise ValueError("it is a web page, not a table")
            path += "/"
        elif not is_web and not system.isdir(path):
            return [Remote(system, path, None)], False
        found = system.find(path, detail=True)
    files = [Remote(system, each, path, info) for each, info in found.items()]
    return sorted(files, key=lambda file: file.parts), True


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(text)).digest()[:7])
