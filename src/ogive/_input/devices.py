"""Recognizes arrays on a GPU. CuPy is imported only once one is met."""

import weakref
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ogive._input.tensors import from_tensor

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
    """View an array on a GPU as a CuPy array, ready for use on the current stream.

    Another library may reuse its memory as soon as the view is dropped, and knows nothing of this
    stream. So dropping it waits for the stream, however the call ends. Its own views keep it alive.
    """
    cupy = _import_cupy(name)
    if isinstance(data, cupy.ndarray):
        return data
    with cupy.cuda.Device(gpu_of(data)):
        view = cupy.from_dlpack(data)
    with view.device:  # managed memory may lie on another than it declares
        weakref.finalize(view, _wait_holding, view.data, cupy.cuda.get_current_stream())
    return view


def _wait_holding(memory: Any, stream: Any) -> None:
    with memory.device:  # the default stream is that of the current device
        stream.synchronize()


def _import_cupy(name: str) -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} is on a GPU, which needs CuPy: install ogive[cuda12] or ogive[cuda13]"
        ) from error
    return cupy


def using_gpu_of(data: Any) -> AbstractContextManager[object]:
    """Make current the GPU that holds `data`, if one does."""
    number = gpu_of(data)
    return nullcontext() if number is None else _import_cupy("an array").cuda.Device(number)


def to_host(data: Any, name: str) -> Any:
    """Fetch a small argument if it is on a GPU."""
    return as_cupy(data, name).get() if on_gpu(data := from_tensor(data)) else data
