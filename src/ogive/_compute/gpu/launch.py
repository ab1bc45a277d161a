"""Compiles kernels on first use, and launches them on the current device and stream."""

from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from ogive._compute.gpu.sources import OPTIONS, read_source

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "int32": "int",
}
_MOST_BLOCK_ROWS = 2**31  # a block counts in 32 bits
_WARP = 32


class Lanes(NamedTuple):
    """How a block lays its columns' tables out in shared memory: see common.cuh."""

    width: int  # the columns that a block takes
    number: int  # a power of two, and at least `width`
    fit: bool  # if not even one table does, they stay in global memory

    @classmethod
    def choose(cls, table: Any, lane_bytes: int, most: int = _WARP, spare: int = 0) -> "Lanes":
        """A block takes several columns of a [rows, columns] array only if they are adjacent."""
        room = (shared_bytes() - spare) // lane_bytes
        number = 1 << min(room or most, most).bit_length() - 1
        n_groups = -(-table.shape[1] // (number if is_row_major(table) else 1))
        return cls(-(-table.shape[1] // n_groups), number, room > 0)

    def without_copies(self) -> "Lanes":
        return self._replace(number=1 << (self.width - 1).bit_length())


def shared_bytes() -> int:
    """Return the most shared memory that one block can have."""
    return _limits(cupy.cuda.Device().id)[0]


def is_row_major(table: Any) -> bool:
    return bool(abs(table.strides[0]) > abs(table.strides[1]))


def element_strides(array: Any) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def launch(
    file: str,
    name: str,
    template: tuple[np.dtype[Any] | bool, ...],
    shape: tuple[int, int],
    *arguments: Any,
    width: int = 1,
    shared: int = 0,
    most_threads: int = 1024,
    least_rows: int = 16,
    n_stripes: int = 0,
) -> None:
    """Run `name<template>` over (rows, columns), a block taking `width` columns and `shared` bytes.

    Rows are dealt out to `n_stripes` blocks, by default as many as fill the device while each
    thread has `least_rows`: fewer would not repay a block's setting up of its shared memory.
    An int is passed as int64, None as null, and an array as a bare pointer, without its strides.
    """
    n_rows, n_columns = shape
    if not n_rows or not n_columns:
        return
    parameters = (str(p).lower() if isinstance(p, bool) else _C_TYPES[p.name] for p in template)
    device = cupy.cuda.Device().id
    expression = f"{name}<{', '.join(parameters)}>" if template else name
    kernel, n_threads = _load(device, file, expression)
    height, n_groups = min(n_threads, most_threads) // width, -(-n_columns // width)
    if not n_stripes:
        # A multiprocessor holds one or two blocks; whole waves leave none idle at the end.
        n_stripes = min(2 * _limits(device)[1] // n_groups, n_rows // (height * least_rows))
        n_stripes = max(n_stripes, -(-n_rows // _MOST_BLOCK_ROWS))
    words = tuple(map(_as_argument, arguments))
    kernel((n_groups, n_stripes), (width, height), words, shared_mem=shared)


def _as_argument(value: Any) -> Any:
    if value is None:  # for which CuPy would pass garbage
        return np.uintp(0)
    return np.int64(value) if isinstance(value, int) else value


@cache
def _limits(device: int) -> tuple[int, int]:
    attributes = cupy.cuda.Device(device).attributes
    return attributes["MaxSharedMemoryPerBlockOptin"], attributes["MultiProcessorCount"]


@cache
def _load(device: int, file: str, expression: str) -> tuple[Any, int]:
    module = cupy.RawModule(code=read_source(file), options=OPTIONS, name_expressions=[expression])
    kernel = module.get_function(expression)
    kernel.max_dynamic_shared_size_bytes = _limits(device)[0]
    return kernel, kernel.max_threads_per_block
