"""The coded rows that training reads, in memory or in a memory-mapped cache."""

import contextlib
import os
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.files import StrPath
from ogive._binning.bins import Bins
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.compressed import is_thin
from ogive._boosting.data.entries import CELL, ENTRY, Entries, EntryCoder
from ogive._boosting.labels import weights_or_ones
from ogive._boosting.settings import MAX_CELLS
from ogive._input import SparseTable, Table
from ogive._kernels.growing.partition import BLOCK_ROWS

_PADDING = 64  # a power of two would put every column in the same cache sets
_CLAIM_BYTES = 2**24


def encode(bins: Bins, table: Table, n_threads: int | None) -> NDArray[Any]:
    """Column-major [rows, columns], with each column's missing code just past its last bin.

    Histograms then take memory for the bins in use, whatever `max_bins` is.
    """
    codes = bins.transform(table, n_threads=n_threads).reshape(table.n_rows, len(bins.edges))
    missing = np.array([len(edges) + 1 for edges in bins.edges], codes.dtype)
    for column in np.flatnonzero(codes.max(axis=0, initial=0) > missing):
        np.minimum(codes[:, column], missing[column], out=codes[:, column])
    narrowed: NDArray[Any] = codes.astype(np.min_scalar_type(missing.max()), copy=False)
    return narrowed


class Codes(NamedTuple):
    """Within a block of BLOCK_ROWS rows each column is contiguous. Strides are in bytes."""

    data: NDArray[np.uint8]
    itemsize: int
    block_stride: int
    column_stride: int

    @classmethod
    def from_array(cls, codes: NDArray[Any]) -> "Codes":
        """Wrap [rows, columns], without a copy if it is column-major."""
        size = codes.itemsize
        return cls(codes.ravel("F").view(np.uint8), size, BLOCK_ROWS * size, len(codes) * size)

    def as_array(self) -> NDArray[Any]:
        """The way back from `from_array`."""
        return self.data.reshape(-1, self.column_stride).view(f"u{self.itemsize}").T


def encode_table(bins: Bins, table: Table, n_threads: int | None) -> Codes | Entries:
    """In memory."""
    if not stays_sparse(bins, table):
        return Codes.from_array(encode(bins, table, n_threads))
    coder = EntryCoder(bins)
    cells = np.concatenate([*coder.code(table)])
    return coder.sort(cells, np.empty(len(cells), ENTRY))


def stays_sparse(bins: Bins, table: Table) -> bool:
    is_too_wide = table.schema.n_columns * bins.max_bins > MAX_CELLS
    return isinstance(table, SparseTable) and (is_thin(table) or is_too_wide)


class _Cached(np.memmap[Any, Any]):
    """An array in the cache, which unlike a user's memory map may be overwritten."""


class CodedRows(NamedTuple):
    codes: Codes | Entries
    labels: NDArray[np.float64]
    weights: NDArray[np.float64] | None

    def scaled(self, factor: float) -> "CodedRows":
        """With the weights multiplied. Those of a cache stay on disk."""
        if self.weights is None or factor == 1:
            return self
        out = self.weights if isinstance(self.weights, _Cached) else None
        return self._replace(weights=np.multiply(self.weights, factor, out=out))


class Cache(contextlib.ExitStack):
    """Collects batches in files that have no name, so that not even a kill leaves them behind.

    The first batch decides whether the codes are dense or sparse.
    """

    def __init__(self, folder: StrPath | None, n_threads: int | None) -> None:
        super().__init__()
        self.folder = tempfile.gettempdir() if folder is None else os.fspath(folder)
        self.codes, self.labels, self.weights = (self._open() for _ in range(3))
        self.n_rows, self.n_threads = 0, n_threads
        self.weighted = False
        self.coder: EntryCoder | None = None

    def append(self, bins: Bins, batch: LabelledRows) -> NDArray[Any] | None:
        """Return the batch's codes, if they are dense."""
        table, labels, weights = batch
        self._write(self.labels, labels)
        self._write(self.weights, weights_or_ones(labels, weights))
        self.weighted |= weights is not None
        if not self.n_rows and stays_sparse(bins, table):
            self.coder = EntryCoder(bins)
        if self.coder is None:
            self._append_codes(codes := encode(bins, table, self.n_threads))
            return codes
        for cells in self.coder.code(table):
            self._write(self.codes, cells.view(np.uint8))
        self.n_rows += table.n_rows
        return None

    def finish(self) -> CodedRows:
        """Map what was appended, at least one row. The maps outlive the files' closing."""
        return CodedRows(
            self._finish_codes() if self.coder is None else self._finish_entries(self.coder),
            np.memmap(self.labels, np.float64, "r"),
            _Cached(self.weights, np.float64, "r+") if self.weighted else None,
        )

    def _append_codes(self, codes: NDArray[Any]) -> None:
        if not self.n_rows:
            self.block = np.zeros((codes.shape[1], BLOCK_ROWS + _PADDING), codes.dtype)
        while len(codes):
            filled = self.n_rows % BLOCK_ROWS
            part, codes = codes[: BLOCK_ROWS - filled], codes[BLOCK_ROWS - filled :]
            self.block[:, filled : filled + len(part)] = part.T
            self.n_rows += len(part)
            if not self.n_rows % BLOCK_ROWS:
                self._write(self.codes, self.block)

    def _finish_codes(self) -> Codes:
        block = np.ascontiguousarray(self.block[:, : self.n_rows + _PADDING])
        if self.n_rows % BLOCK_ROWS:
            self._write(self.codes, block)
        codes = np.memmap(self.codes, np.uint8, "r")
        return Codes(codes, block.itemsize, block.nbytes, block[0].nbytes)

    def _finish_entries(self, coder: EntryCoder) -> Entries:
        if not self.codes.tell():  # an empty file cannot be mapped
            return coder.sort(np.empty(0, CELL), np.empty(0, ENTRY))
        cells, file = np.memmap(self.codes, CELL, "r"), self._open()
        for part in threads.spans(cells.nbytes, _CLAIM_BYTES):  # claims the room on the disk
            self._write(file, np.zeros(part.stop - part.start, np.uint8))
        return coder.sort(cells, np.memmap(file, ENTRY, "r+"))

    def _open(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(buffering=0, dir=self.folder))

    def _write(self, file: IO[bytes], array: NDArray[Any]) -> None:
        # Writing through the map instead would turn a full disk into SIGBUS.
        rest = array.data.cast("B") if array.size else b""
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            message = f"{error.strerror}, while writing the cache (see cache_dir)"
            raise OSError(error.errno, message, self.folder) from None
