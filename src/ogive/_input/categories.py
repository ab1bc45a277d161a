"""Columns of categories, and a category as the bytes by which the kernels match it."""

import bisect
import itertools
import math
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._input.cells import is_missing, kind_of_cell, refusal
from ogive._input.decimals import Decimals
from ogive._input.kinds import Kind
from ogive._input.numbers import EXACT_INTEGERS, cast
from ogive._kernels.base.cells import Cells
from ogive._kernels.binning.vocabulary import Vocabulary

Category = str | int | float
_NUMBER_FORMATS = {b"": "<q", b"u": "<Q", b"f": "<d"}


@dataclass(frozen=True)
class Categories:
    """A column that is read a part at a time. To the drivers of numbers, it is all missing."""

    kind: Kind
    label: str
    n_rows: int
    parts: Callable[[slice], list[Cells]]
    numbers: Any = None  # the column of numbers that it was made of

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        return np.full(len(range(self.n_rows)[rows]), np.nan, np.float32)

    @contextmanager
    def reading(self, rows: slice) -> Iterator[list[Cells]]:
        """The cells of these rows. The kernels' errors get the column's name."""
        try:
            yield self.parts(slice(*rows.indices(self.n_rows)))
        except ValueError as error:
            raise ValueError(f"{self.label}: {error}") from None


class Coded:
    """Categories as their places in a vocabulary, which makes them a column of numbers."""

    def __init__(self, column: Categories, vocabulary: Vocabulary) -> None:
        self.column, self.vocabulary = column, vocabulary

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        with self.column.reading(rows) as parts:
            places, start = np.empty(sum(map(len, parts)), np.float32), 0
            for cells in parts:
                self.vocabulary.find(cells, places[start : (start := start + len(cells))])
        return places


def of_chunks(chunks: Sequence[Cells], label: str) -> Categories:
    """Text that is already laid out."""
    starts = [0, *itertools.accumulate(map(len, chunks))]

    def parts(rows: slice) -> list[Cells]:
        first, last = bisect.bisect(starts, rows.start) - 1, bisect.bisect_left(starts, rows.stop)
        return [
            chunks[i].cut(max(rows.start - starts[i], 0), min(rows.stop, starts[i + 1]) - starts[i])
            for i in range(first, last)
        ]

    return Categories(Kind.TEXT, label, starts[-1], parts)


def of_text(objects: Any, n_rows: int, label: str) -> Categories:
    """From anything whose slices are arrays of objects or of NumPy's strings."""
    return Categories(
        Kind.TEXT, label, n_rows, lambda rows: [to_cells(objects[rows], Kind.TEXT, label)]
    )


def of_numbers(column: Any, n_rows: int, label: str) -> Categories:
    """From a column of numbers, which keep their exact values."""

    def parts(rows: slice) -> list[Cells]:
        values = column.exact(rows) if isinstance(column, Decimals) else column[rows]
        if values.dtype == object:
            return [to_cells(values, Kind.CODE, label)]
        dtype = {"f": np.float64, "u": np.uint64}.get(values.dtype.kind, np.int64)
        missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        return [Cells.of_numbers(cast(np.ma.getdata(values), dtype), missing)]

    return Categories(Kind.CODE, label, n_rows, parts, column)


def to_cells(values: NDArray[Any] | Sequence[Any], kind: Kind, label: str) -> Cells:
    if not isinstance(values, np.ndarray):
        values = np.fromiter(values, object, len(values))
    objects = values.astype(object, copy=False)
    if isinstance(objects, np.ma.MaskedArray):
        objects = np.where(np.ma.getmaskarray(objects), None, objects.data)  # type: ignore[call-overload]
    return Cells.of_objects(objects, partial(encode, kind=kind, label=label), kind is Kind.TEXT)


def encode(cell: Any, kind: Kind, label: str) -> bytes | None:
    """None if the cell is missing. A number's bytes are those of `read_number` in cells.pxd."""
    if kind is Kind.TEXT and isinstance(cell, str):
        return str.encode(cell, errors="surrogateescape")
    if is_missing(cell):
        return None
    if kind is Kind.TEXT or kind_of_cell(cell) is not Kind.NUMBER:
        raise refusal(cell, kind, label)
    number = cell.item() if isinstance(cell, np.generic) else cell
    if -(2**63) <= number < 2**64 and number == (whole := int(number)):
        return struct.pack("<q", whole) if whole < 2**63 else struct.pack("<Qc", whole, b"u")
    size = abs(number)
    if EXACT_INTEGERS < size < math.inf and (size > sys.float_info.max or float(size) != size):
        raise ValueError("a category is a number that 64 bits cannot hold: make the column text")
    return struct.pack("<dc", float(number), b"f")


def decode(lengths: NDArray[np.int32], data: NDArray[np.uint8], kind: Kind) -> list[Category]:
    """The values of cells that are not missing."""
    whole, stops = data.tobytes(), itertools.accumulate(lengths.tolist(), initial=0)
    keys = [whole[start:stop] for start, stop in itertools.pairwise(stops)]
    if kind is Kind.TEXT:
        return [key.decode(errors="surrogateescape") for key in keys]
    try:
        return [struct.unpack(_NUMBER_FORMATS[key[8:]], key[:8])[0] for key in keys]
    except (KeyError, struct.error):
        raise ValueError("a category is not a number") from None


def check_spelling(values: Cells, kind: Kind) -> None:
    """A number has one spelling. Under another it would be counted apart from itself."""
    if kind is Kind.CODE:
        spelled = values.to_bytes()
        again = to_cells(decode(*spelled, kind), kind, "a column").to_bytes()
        if not (np.array_equal(spelled[0], again[0]) and np.array_equal(spelled[1], again[1])):
            raise ValueError("a category is not a number")
