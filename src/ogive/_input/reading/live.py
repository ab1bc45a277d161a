"""A pipe that may never end. Its readers go on past a bad line, and pause when a save is due."""

import math
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ogive._base.errors import ReadError
from ogive._input.reading.arrow_ipc import MARKS
from ogive._input.reading.locations import Location, codec_of
from ogive._input.reading.pipes import CHUNK_BYTES, Pipe
from ogive._input.reading.text import MAX_LINE

POLL_SECONDS = 0.05
HEAD_BYTES = 1 << 16  # by which a stream is known when it comes again
_MOST_PATIENCE = 0.5


class LivePipe(Pipe):
    """It gives only whole lines. A pause looks like its end, until the last pass calls `go_on`.

    So columns are chosen from the lines before the first pause. There is a pause only when `due`
    is near and a block of MAX_LINE bytes has kept the reader waiting for `patience` seconds. A
    fast pipe has none, and is cut into the same blocks as a file.
    """

    def __init__(self, path: Path | None, seconds: float, n_above: int) -> None:
        """`seconds` lie between saves. `n_above` lines of CSV come before its first row."""
        super().__init__(path)
        self.connect()
        self.due, self.patience = time.monotonic() + seconds, min(seconds / 4, _MOST_PATIENCE)
        self.signals: Sequence[int] = ()  # any ends the pipe after its last whole line
        self.is_live = False  # once it has paused, been stopped or been saved
        self.is_cut = False  # while it is paused, and once it is stopped
        self.unfinished = b""  # the start of a line
        self.head = b""
        self.progress = 0, 0, b""  # the length, the checksum and the last bytes, as one value
        self.n_counted = 0  # the rows that an earlier run has counted, whose faults are no news
        self.repeats = 0, 0  # the length and the checksum of what that run read
        self._faults: dict[str | None, tuple[ReadError, int]] = {}
        self._fault_lock = threading.Lock()
        self._lines = b""
        self._n_above_csv, self._waited = n_above, 0.0
        self._is_text, self._is_over, self._has_news = codec_of(self) is None, False, False

    @property
    def has_faults(self) -> bool:
        return bool(self._faults)

    @property
    def n_above(self) -> int:
        """The lines before its first row."""
        return 0 if b'{"' in self.head[:8] else self._n_above_csv

    def begin_last_pass(self) -> None:
        super().begin_last_pass()
        self.take_faults()  # which that pass finds again

    def read_head(self, size: int) -> bytes:
        """Up to so many bytes, and none beyond them."""
        while self.length < size and self._read(self.length, size - self.length):
            pass
        return self.head

    def go_on(self) -> bool:
        """After a short read: whether that was a pause, which is now over."""
        if is_paused := self.is_cut and not self._is_over:
            self.is_cut = self._has_ended = False
        return is_paused

    def reject(self, error: ReadError, rows: ArrayLike, column: str | None = None) -> None:
        """Record skipped rows, or else a column's cells in them. The error is about the first."""
        if count := int(np.count_nonzero(np.asarray(rows) > self.n_counted)):
            with self._fault_lock:
                first, n_before = self._faults.get(column, (error, 0))
                first = min(first, error, key=lambda each: each.row or math.inf)
                self._faults[column] = first.with_traceback(None), n_before + count

    def take_faults(self) -> dict[str | None, tuple[ReadError, int]]:
        """Since the last call, by column: the first error, and how many there were."""
        with self._fault_lock:
            faults, self._faults = self._faults, {}
        return faults

    def _wait_for(self, size: int) -> bytes:
        length, checksum, tail = self.progress
        n_repeated, expected = self.repeats
        while not (self._lines or self._is_over):
            if self._should_pause():
                self.is_live = self.is_cut = True
                self._has_news, self._waited = False, 0
                return b""
            self._receive()
        size = min(size, n_repeated - length) if length < n_repeated else size
        data, self._lines = self._lines[:size], self._lines[size:]
        end, checksum = length + len(data), zlib.crc32(data, checksum)
        if length < n_repeated and (not data or (end == n_repeated and checksum != expected)):
            problem = "it begins like a stream that was counted, but then differs or ends sooner"
            raise ReadError(problem, "pass on only its new rows", file=self)
        self.head += data[: HEAD_BYTES - len(self.head)]
        self.progress, self._has_news = (end, checksum, (tail + data)[-HEAD_BYTES:]), True
        if end // MAX_LINE > length // MAX_LINE:
            self._waited = 0
        return data

    def _should_pause(self) -> bool:
        is_time = self._waited >= self.patience and time.monotonic() >= self.due - 2 * self.patience
        if not (is_time and self._has_news and self._is_text):
            return False
        if self.is_live or len(self.head) == HEAD_BYTES:
            return True
        filled = [line for line in self.head.splitlines() if line.strip()[:1] not in b"#"]
        return len(filled) > self.n_above

    def _receive(self) -> None:
        began, is_stopped = time.monotonic(), bool(self.signals)
        data = self._poll(CHUNK_BYTES, 0 if is_stopped else POLL_SECONDS)
        self._waited += (time.monotonic() - began) * self._has_news
        text = self.unfinished + (data or b"")
        self._is_text &= bool(self.length) or b"\0" not in text[:256]  # binary, or UTF-16
        if data == b"" and text and not is_stopped:
            time.sleep(POLL_SECONDS)  # Ctrl-C ends the writer too, perhaps first and in mid-line
            is_stopped = bool(self.signals)
        # Arrow can tell where its stream was cut, but a half line in UTF-16 would be counted.
        if is_stopped and not (self._is_text or self.head.startswith(MARKS)):
            raise InterruptedError("the run was stopped")
        end = text.rfind(b"\n") + 1
        if len(text) - end > MAX_LINE:
            end = text.rfind(b"\r", end, -1) + 1 or len(text)
        elif not self._is_text or (data == b"" and not is_stopped):
            end = len(text)
        self._lines, self.unfinished = text[:end], text[end:]
        self._is_over = is_stopped or data == b""
        if is_stopped:
            self.is_live = self.is_cut = True


def tolerant(path: Location) -> LivePipe | None:
    """The pipe, if reading goes on past its faults. One that has ended early is like a file."""
    return path if isinstance(path, LivePipe) and (path.is_live or not path._is_over) else None


def pauses_of(path: Location) -> Callable[[], bool]:
    """`go_on`, for a pass that begins now."""
    return path.go_on if isinstance(path, LivePipe) and path._is_last_pass else lambda: False
