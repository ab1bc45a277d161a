"""Stdin and named pipes. What is read is kept on disk for a second look, until the last pass."""

import io
import os
import select
import stat
import sys
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

KEPT_BYTES = 1 << 25  # even in the last pass, as errors are explained from the start
CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.2


class PassedError(OSError):
    def __init__(self) -> None:
        super().__init__("a pipe cannot be read again from its start; save it to a file")


def piped_stdin() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("- stands for stdin, and nothing is piped to it")
    return sys.stdin.buffer


class Pipe:
    """Any number of views read it from the start, also on Arrow's threads."""

    def __init__(self, path: Path | None = None) -> None:
        """None is stdin."""
        self.path = path
        self.name = "stdin" if path is None else path.name
        self.length = self.checksum = 0  # of all that has come so far
        self.is_kept_whole = False
        self._stream = piped_stdin() if path is None else None
        self._kept = tempfile.TemporaryFile(prefix="ogive-", buffering=0)  # noqa: SIM115
        self._n_kept = self._era = 0
        self._is_last_pass = self._has_ended = self._is_closed = False
        self._lock = threading.Lock()
        weakref.finalize(self, self._kept.close)

    def __str__(self) -> str:
        return str(self.path or self.name)

    @property
    def may_last(self) -> bool:
        """Not if stdin is a file, as in `< a.csv`."""
        with suppress(io.UnsupportedOperation):
            return self._stream is None or not stat.S_ISREG(os.fstat(self._stream.fileno()).st_mode)
        return True

    def connect(self) -> BinaryIO:
        """A named pipe waits here for its writer."""
        if self._stream is None:
            self._stream = open(self.path or "", "rb")  # noqa: SIM115
            weakref.finalize(self, self._stream.close)
        return self._stream

    def open(self) -> BinaryIO:
        era = self._era
        return io.BufferedReader(View(lambda start, size: self._read(start, size, era)))

    def open_whole(self) -> BinaryIO:
        """For formats that are read from their end: all of it goes to disk first."""
        self._is_last_pass = False
        self.drain()
        return io.BufferedReader(View(lambda start, size: self._read(start, size), self.length))

    def begin_last_pass(self) -> None:
        """Earlier views, which Arrow may still be reading ahead in, take no more."""
        self._era += 1
        self._is_last_pass = True

    def drain(self) -> None:
        while self._read(self.length, CHUNK_BYTES):
            pass

    def close(self) -> None:
        """Release any thread that waits for more."""
        self._is_closed = True

    def _read(self, start: int, size: int, era: int | None = None) -> bytes:
        while True:
            if start < self._n_kept:
                return os.pread(self._kept.fileno(), min(size, self._n_kept - start), start)
            with self._lock:
                if start < self._n_kept:
                    continue
                if start < self.length or era not in (None, self._era):
                    raise PassedError
                return self._take(min(size, CHUNK_BYTES))

    def _take(self, size: int) -> bytes:
        may_drop = self._is_last_pass and self.length >= KEPT_BYTES  # as it is before the wait
        data = b"" if self._has_ended else self._wait_for(size)
        if self._n_kept == self.length and not may_drop:
            with memoryview(data) as rest:
                while self._n_kept < self.length + len(data):
                    self._n_kept += self._kept.write(rest[self._n_kept - self.length :])
        self._has_ended = not data
        self.length, self.checksum = self.length + len(data), zlib.crc32(data, self.checksum)
        return data

    def _wait_for(self, size: int) -> bytes:
        while (data := self._poll(size, _POLL_SECONDS)) is None:
            pass
        return data

    def _poll(self, size: int, seconds: float) -> bytes | None:
        """None if nothing has come by then."""
        stream = self.connect()
        with suppress(io.UnsupportedOperation):  # unless a program has put a buffer in its place
            descriptor = stream.fileno()
            if self._is_closed:  # before each read, as a trickle never leaves it idle
                raise InterruptedError("the run was stopped")
            is_ready = select.select([descriptor], [], [], seconds)[0]
            return os.read(descriptor, size) if is_ready else None
        return stream.read(size)


def keep_whole(paths: Iterable[object]) -> None:
    """For a run that reads its files twice, and so may as well look through them first."""
    for path in paths:
        if isinstance(path, Pipe):
            path.is_kept_whole = True


class View(io.RawIOBase):
    """A file whose bytes come from `read(start, size)`. It can seek if it is given the size."""

    def __init__(self, read: Callable[[int, int], bytes], size: int | None = None) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
