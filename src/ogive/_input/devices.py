"""Recognizes arrays on a GPU. CuPy is imported only once one is met."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

_CUDA, _CUDA_MANAGED = 2, 13  # DLPack's device types


def gpu_of(data: Any) -> int | None:
    """The number of the CUDA device that holds `data`, if one does."""
    if isinstance(data, np.ndarray) or not hasattr(type(data), "__dlpack_device__"):
        return None
    try:
        kind, number = data.__dlpack_device__()
    except (TypeError, ValueError, BufferError):  # Arrow, for one, will not answer if it has nulls
        return None
    return int(number) if kind in (_CUDA, _CUDA_MANAGED) else None


def on_gpu(data: Any) -> bool:
    return gpu_of(data) is not None


def as_cupy(data: Any, name: str) -> Any:
    """View an array on a GPU as a CuPy array, ready for use on the current stream."""
    try:
        import cupy
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} is on a GPU, which needs CuPy: install ogive[cuda12] or ogive[cuda13]"
        ) from error
    if isinstance(data, cupy.ndarray):
        return data
    with cupy.cuda.Device(gpu_of(data)):
        return cupy.from_dlpack(data)


def using_gpu_of(data: Any) -> AbstractContextManager[object]:
    """Make current the GPU that holds `data`, if one does."""
    if not on_gpu(data):
        return nullcontext()
    device: AbstractContextManager[object] = as_cupy(data, "an array").device
    return device


def to_host(data: Any, name: str) -> Any:
    """Fetch a small argument if it is on a GPU."""
    return as_cupy(data, name).get() if on_gpu(data) else data
