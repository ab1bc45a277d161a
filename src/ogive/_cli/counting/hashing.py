"""Hashing each file while it is counted, on a thread of its own and from the page cache."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Self

from ogive._base.notes import note
from ogive._cli.counting import content
from ogive._cli.counting.entry import Entry
from ogive._input.reading.locations import Location, Snapshot
from ogive._input.reading.pipes import PassedError, Pipe

PATIENCE_SECONDS = 0.5  # that a checkpoint waits for the hash of the file in hand


def snapshots(places: dict[Location, str]) -> dict[Location, str]:
    """The files up to their present ends. A `Hasher` must then check that they only grew."""
    plain = type(Path())
    return {Snapshot(at) if type(at) is plain else at: place for at, place in places.items()}


class Hasher:
    """Follows the reader through `pending`, and closes each entry that it leaves behind."""

    def __init__(
        self,
        pending: dict[Location, Entry],
        columns: Collection[str] | None,
        counted: Iterable[Entry] = (),
    ) -> None:
        self._pending, self._columns = pending, columns
        self._counted = [entry for entry in counted if entry.done and entry.has_rows]
        self._paths = iter(pending)
        self._current: tuple[Location, Future[str | None]] | None = None
        self._pool, self._stop = ThreadPoolExecutor(1), Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            while error is None and self._next():
                pass
        finally:
            self._stop.set()
            self._pool.shutdown()

    def advance(self, path: Location) -> Entry:
        """The files before `path` have been read to their ends, as all are when the block ends."""
        while (self._current is None or self._current[0] != path) and self._next():
            pass
        return self._pending[path]

    def abandon(self) -> None:
        """Leave the entry of the file in hand open, as its rows were not counted."""
        self._current = None

    def _next(self) -> bool:
        if self._current is not None:
            self.record(None)
            self._pending[self._current[0]].done = True
        if (path := next(self._paths, None)) is not None:
            self._current = path, self._pool.submit(self._hash, path)
        return path is not None

    def record(self, patience: float | None = PATIENCE_SECONDS) -> None:
        """Put the hash of the file in hand in its entry, and see that the file has not changed."""
        if self._current is None:
            return
        path, future = self._current
        entry = self._pending[path]
        if isinstance(path, Pipe):
            return self._close_pipe(path, entry)
        if wait([future], patience).done:
            entry.digest = future.result()
        now = Entry.of(Path(path) if isinstance(path, Snapshot) else path, "")
        if now.stamp == entry.stamp:
            return
        # Links and permissions change the stamp too, and lines appended to a log were not read.
        has_grown = isinstance(path, Snapshot) and now.size > entry.size
        if has_grown:
            is_intact = content.ends(path, entry.size) == entry.ends
            is_intact = is_intact and content.ends_line_at(path, entry.size)
        else:
            is_intact = entry.fingerprint.startswith(now.fingerprint)
        if is_intact and (patience is None or not has_grown):  # a busy log is hashed again once
            is_intact = future.result() == content.digest(path, entry.size, self._columns)
        if not is_intact:
            raise ValueError(f"{path} has changed while it was read; run again when it is at rest")
        if has_grown and patience is None:
            note(f"{path} grew while it was read; its later lines are left for the next run")

    def _hash(self, path: Location) -> str | None:
        entry = self._pending[path]
        if isinstance(path, Pipe) or entry.digest:
            return entry.digest
        return content.digest(path, entry.size, self._columns, self._stop)

    def _close_pipe(self, pipe: Pipe, entry: Entry) -> None:
        """Its content is known only now, when its rows are in."""
        pipe.drain()
        entry.digest = f"{pipe.checksum:08x}"
        entry.fingerprint = f"{pipe.length}-0-{entry.digest}"
        for other in (each for each in self._counted if each.size == pipe.length):
            is_same = bool(other.origin) or other.digest == entry.digest
            with suppress(PassedError):  # too long to have been kept, so its length must do
                is_same &= not other.origin or content.ends(pipe, pipe.length) == other.ends
            if is_same:
                raise ValueError(
                    f"{pipe} has the content of {other.place}, which was counted before"
                )
