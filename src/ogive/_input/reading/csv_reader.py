"""Arrow's CSV reader, stopped before Python ends.

It reads ahead on a thread of its own, which calls Python for the bytes of a pipe or a URL. A
traceback can keep it at that until Python is shutting down, and then the process aborts.
"""

import atexit
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakSet

import pyarrow as pa
import pyarrow.csv

from ogive._input.reading.locations import Location, codec_of, unpacked

_PATIENCE_SECONDS = 2


class _Loan:
    """A file that only Arrow holds, so that it lasts just as long as Arrow may call it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        _loans.add(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


_loans: WeakSet[_Loan] = WeakSet()
_readers: WeakSet[Generator[pa.RecordBatch, None, None]] = WeakSet()


def read_csv(path: Location, *options: Any) -> Iterator[pa.RecordBatch]:
    def batches() -> Generator[pa.RecordBatch, None, None]:
        # Not closed here: Arrow reads ahead in the background, and closes it when done.
        yield from pyarrow.csv.open_csv(_stream(path), *options)

    _readers.add(reader := batches())
    return reader


def _stream(path: Location) -> pa.NativeFile:
    if isinstance(path, Path):
        return unpacked(path)
    return pa.input_stream(pa.PythonFile(_Loan(path.open()), "r"), codec_of(path))


@atexit.register
def _stop_readers() -> None:
    for reader in list(_readers):
        if not reader.gi_running:  # type: ignore[attr-defined]
            reader.close()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _loans and time.monotonic() < deadline:  # Arrow's thread needs the GIL to let go of one
        time.sleep(0.005)
