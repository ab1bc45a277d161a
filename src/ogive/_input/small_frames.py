"""A small frame's plain numbers in one step, as reading each column costs more than its cells."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ogive._input.numbers import EXACT_INTEGERS, Floats
from ogive._kernels.base.gather import ArrowFrame

_MOST_ROWS, _MOST_CELLS = 2**13, 2**21
_FEWEST_PICKED = 4  # picking pandas' columns costs as much as reading so many


class SmallFrame(Protocol):
    def names(self) -> list[Any]: ...

    def numbers(self, positions: Sequence[int]) -> tuple[Floats, list[int]]:
        """These columns as [columns, rows], and which of them were left unread."""


def as_small_frame(data: Any) -> SmallFrame | None:
    library, _, _ = type(data).__module__.partition(".")
    if library not in ("pandas", "polars", "pyarrow"):
        return None
    if type(data).__name__ not in ("DataFrame", "Table", "RecordBatch"):
        return None
    n_rows, n_columns = data.shape
    if not (0 < n_rows <= _MOST_ROWS and 0 < n_rows * n_columns <= _MOST_CELLS):
        return None
    if library == "pandas":
        return _PandasFrame(data)
    if library == "polars" and sys.modules["polars"].Object in {*map(type, data.dtypes)}:
        return None  # which Arrow has no type for
    return ArrowFrame(data) if hasattr(data, "__arrow_c_stream__") else None


class _PandasFrame:
    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def names(self) -> list[Any]:
        names: list[Any] = self.frame.columns.tolist()
        return names

    def numbers(self, positions: Sequence[int]) -> tuple[Floats, list[int]]:
        dtypes = self.frame.dtypes.tolist()
        read = [place for place, position in enumerate(positions) if _is_plain(dtypes[position])]
        chosen = [positions[place] for place in read]
        used = {dtypes[position] for position in chosen}
        dtype = np.float32 if all(np.can_cast(each, np.float32) for each in used) else np.float64
        block = np.zeros((len(positions), len(self.frame)), dtype)
        with np.errstate(invalid="ignore"):  # a signalling NaN
            if len(chosen) == len(dtypes):
                block[read] = self.frame.to_numpy(dtype).T[chosen]
            elif len(chosen) >= _FEWEST_PICKED:
                block[read] = self.frame.take(chosen, axis=1).to_numpy(dtype).T
            else:
                read = []
            if any(each.kind != "f" and each.itemsize == 8 for each in used):
                may_round = np.fmax.reduce(np.abs(block), axis=1) >= EXACT_INTEGERS
                read = [place for place in read if not may_round[place]]
        return block, sorted({*range(len(positions))}.difference(read))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8
