"""Hashing each file while it is counted, on a thread of its own and from the page cache."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event
from typing import Self

from ogive._cli.counting import identity
from ogive._cli.counting.ledger import ChangedError, Entry
from ogive._input.reading.locations import Location, Stored
from ogive._input.reading.pipes import Pipe

PATIENCE_SECONDS = 0.5  # that a checkpoint waits for the hash of the file in hand


class Hasher:
    """Follows the reader through `pending`, and closes each entry that it leaves behind."""

    def __init__(self, pending: dict[Location, Entry], columns: list[str]) -> None:
        self._pending, self._columns = pending, columns
        self._paths = iter(pending)
        self._current: tuple[Location, Future[str | None]] | None = None
        self._pool, self._stop = ThreadPoolExecutor(1), Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown()

    def advance(self, path: Location | None) -> None:
        """The files before `path` have been read to their ends. None stands after the last."""
        while self._current is None or self._current[0] != path:
            if self._current is not None:
                self._close(*self._current)
            if (following := next(self._paths, None)) is None:
                return
            self._current = following, self._pool.submit(self._hash, following)

    def record(self) -> None:
        """Put the hash of the file in hand in its entry, if that takes no long wait."""
        if self._current is not None:
            path, future = self._current
            if wait([future], PATIENCE_SECONDS).done:
                self._pending[path].digest = future.result()

    def _hash(self, path: Location) -> str | None:
        if isinstance(path, Pipe):
            return None
        digest = self._pending[path].digest or identity.digest(path, self._columns, self._stop)
        if not self._is_untouched(path):
            # Links and permissions move the change time too, so that alone proves nothing.
            entry = self._pending[path]
            if entry.digest is None and identity.fingerprint(path) != entry.fingerprint:
                raise ChangedError(path)
        return digest

    def _is_untouched(self, path: Stored) -> bool:
        entry = self._pending[path]
        return identity.stamp(path) in (entry.stamp, *entry.copies.values())

    def _close(self, path: Location, future: Future[str | None]) -> None:
        if isinstance(path, Pipe):
            self._pending[path].close_pipe(path)
            return
        digest = future.result()
        if not self._is_untouched(path) and identity.digest(path, self._columns) != digest:
            raise ChangedError(path)
        self._pending[path].digest, self._pending[path].done = digest, True
