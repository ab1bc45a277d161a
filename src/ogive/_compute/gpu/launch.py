"""Compiles kernels on first use, and launches them on the current device and stream."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from ogive._compute.gpu.sources import read_source

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "int32": "int",
}
_ROWS_PER_THREAD = 16  # fewer would not repay a block's setting up of its shared memory
_MOST_BLOCK_ROWS = 2**31  # a block counts in 32 bits
_SECTOR_COLUMNS = 8  # of float32: what one fetch from memory brings


def shared_bytes() -> int:
    """Return the most shared memory that one block can have."""
    return _limits(cupy.cuda.Device().id)[0]


def group_width(n_columns: int, column_bytes: int) -> int:
    """Return how many columns a block takes, when each needs this much shared memory."""
    most = min(shared_bytes() // column_bytes or _SECTOR_COLUMNS, _SECTOR_COLUMNS)
    n_groups = -(-n_columns // most)
    return -(-n_columns // n_groups)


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
    n_stripes: int = 0,
) -> None:
    """Run `name<template>` over (rows, columns), a block taking `width` columns and `shared` bytes.

    Rows are dealt out to `n_stripes` blocks, by default as many as fill the device.
    An int is passed as int64, None as null, and an array as a bare pointer, without its strides.
    """
    n_rows, n_columns = shape
    if not n_rows or not n_columns:
        return
    parameters = (str(p).lower() if isinstance(p, bool) else _C_TYPES[p.name] for p in template)
    device = cupy.cuda.Device().id
    kernel, n_threads = _load(device, file, f"{name}<{', '.join(parameters)}>")
    height, n_groups = min(n_threads, most_threads) // width, -(-n_columns // width)
    if not n_stripes:
        # A multiprocessor holds one or two blocks; whole waves leave none idle at the end.
        n_stripes = min(2 * _limits(device)[1] // n_groups, n_rows // (height * _ROWS_PER_THREAD))
        n_stripes = max(n_stripes, -(-n_rows // _MOST_BLOCK_ROWS))
    arguments = tuple(np.int64(each) if isinstance(each, int) else each for each in arguments)
    kernel((n_groups, n_stripes), (width, height), arguments, shared_mem=shared)


@cache
def _limits(device: int) -> tuple[int, int]:
    attributes = cupy.cuda.Device(device).attributes
    return attributes["MaxSharedMemoryPerBlockOptin"], attributes["MultiProcessorCount"]


@cache
def _load(device: int, file: str, expression: str) -> tuple[Any, int]:
    module = cupy.RawModule(
        code=read_source(file), options=("--std=c++17",), name_expressions=[expression]
    )
    kernel = module.get_function(expression)
    kernel.max_dynamic_shared_size_bytes = _limits(device)[0]
    return kernel, kernel.max_threads_per_block
