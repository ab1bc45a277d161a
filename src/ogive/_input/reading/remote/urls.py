"""A file at a URL. No password or query reaches its name or its errors."""

import hashlib
import io
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import IO, Any, BinaryIO, TypeVar

from ogive._base.caching import cached_property
from ogive._base.errors import ReadError
from ogive._base.threads import importing
from ogive._base.urls import shown
from ogive._input.reading.pipes import View

Info = dict[str, Any]  # of a file, as fsspec gives it
Result = TypeVar("Result")

ATTEMPTS, FIRST_WAIT_SECONDS = 5, 0.25
VERSION_KEYS = "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified"
_READ_AHEAD, _COPIED_BYTES = 1 << 18, 1 << 22


class TransferError(ConnectionError):
    """Its text holds no part of a URL but the host."""


class Remote:
    """It answers as much of `Path` as the reader and the record of counted files ask."""

    def __init__(self, url: str, system: Any, path: str, name: str, info: Info) -> None:
        """`url` is what the user gave, `path` is for the file system, and `name` is for people."""
        self.url, self.system, self.path, self._text, self._listed = url, system, path, name, info
        self.parts = tuple(name.split("/"))
        self.name = self.parts[-1]
        self.root: str | None = None  # the folder whose listing it came from
        self.lock = threading.Lock()  # some file systems give all readers one position
        self._seen: Info = {}
        self._copy: str | None = None
        self._chance = _number(os.urandom(8).hex())

    def __str__(self) -> str:
        return self._text

    def resolve(self) -> tuple[str, str]:
        """Equal for two names of one file."""
        return self._text, self.path

    @cached_property
    def info(self) -> Info:
        return self._listed

    def stat(self) -> SimpleNamespace:
        """`os.stat` fields, from a server's metadata. Without a version, any file may be new."""
        tags = [str(self.info[key]) for key in VERSION_KEYS if self.info.get(key)]
        version = _number(tags[0]) if tags else 0
        return SimpleNamespace(
            st_size=self.info["size"],
            st_mtime_ns=version,
            st_ctime_ns=version or self._chance,
            st_ino=_number(self._text + self.path.partition("?")[2]),  # a query may name the file
        )

    def open(self) -> BinaryIO:
        return open(self._copy, "rb") if self.info and self._copy else self._open_in_parts()

    def keep_copy(self) -> None:
        """Fetch it once for several passes. The copy is deleted with this object."""
        with self.open() as file:
            if not self._copy:
                with self._new_copy() as copy:
                    shutil.copyfileobj(file, copy, _COPIED_BYTES)

    @contextmanager
    def _new_copy(self) -> Iterator[IO[bytes]]:
        with tempfile.NamedTemporaryFile(prefix="ogive-", delete=False) as copy:
            weakref.finalize(self, os.unlink, copy.name)
            yield copy
        self._copy = copy.name

    def _open_in_parts(self) -> BinaryIO:
        with reaching(self.url, self):
            file = retried(lambda: self.system.open(self.path, cache_type="none"))

        def fetch(start: int, size: int) -> tuple[bytes, Info]:
            with self.lock:
                file.seek(start)
                return file.read(size), self.system.info(self.path)

        weakref.finalize(fetch, file.close)
        return self._checked(lambda start, size: retried(lambda: fetch(start, size)))

    def _checked(self, fetch: Callable[[int, int], tuple[bytes, Info]]) -> BinaryIO:
        """A file that neither ends early nor mixes two versions. `fetch` also tells the version."""
        info, length = self.info, self.info["size"]
        # A time is taken from the first read, as a listing may spell it in another way.
        self._seen |= {key: info[key] for key in ("size", "ETag", "etag") if info.get(key)}

        def read(start: int, size: int) -> bytes:
            if (size := min(size, length - start)) <= 0:
                return b""
            with reaching(self.url, self):
                data, new = fetch(start, size)
            for key in ["size", *filter(new.get, (*VERSION_KEYS, "created"))][:2]:
                if str(self._seen.setdefault(key, new[key])).strip('"') != str(new[key]).strip('"'):
                    raise ReadError("it was replaced while it was being read", file=self)
            if not data:
                raise ReadError("the server sent less than it announced", file=self)
            return data

        return io.BufferedReader(View(read, length), _READ_AHEAD)


def retried(request: Callable[[], Result]) -> Result:
    """Tried again, ever more slowly, while the connection fails or the server is busy."""
    with importing:
        import tenacity

    def may_pass(error: BaseException) -> bool:
        is_busy = getattr(error, "status", None) in (408, 429, 500, 502, 503, 504)
        return is_busy or isinstance(error, ConnectionError | TimeoutError)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS),
        reraise=True,
    )(request)


@contextmanager
def reaching(url: str, name: object = None) -> Iterator[None]:
    """A library's error may quote any part of the URL, so with secrets only its type is told."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "request_info") and (status := getattr(error, "status", None)):
            reason = f"the server answered {status}"
        elif isinstance(error, FileNotFoundError):
            reason = "no such file or folder"
        else:
            text = str(error) if url == shown(url) or isinstance(error, TransferError) else ""
            reason = re.sub(r"\S+://\S+", "the URL", text) or type(error).__name__
        own = error if isinstance(error, ReadError) else ReadError(reason, file=name or shown(url))
        try:
            raise own from None
        finally:
            own.__context__ = None  # `from None` only hides it, and loggers may still print it


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(text)).digest()[:7])
