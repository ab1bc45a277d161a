"""Tensors of deep learning libraries, in a form that NumPy or CuPy can read."""

import sys
from collections import deque
from itertools import chain
from typing import Any

import numpy as np

_CPU = 1  # DLPack's device type
_SEQUENCES = list, tuple, deque


def from_tensor(data: Any) -> Any:
    """A NumPy view of a tensor on the host, or a tensor on a GPU that DLPack can export.

    Floats that NumPy lacks, as bfloat16, are copied to float32, which holds them exactly.
    Anything but a tensor stays as it is.
    """
    if not is_tensor(data):
        return data
    if not isinstance(data, _torch_tensor()):
        return np.from_dlpack(data) if data.__dlpack_device__()[0] == _CPU else data
    tensor = data.detach().resolve_neg()
    is_short = tensor.is_floating_point() and tensor.element_size() < 4
    if is_short and tensor.dtype != sys.modules["torch"].float16:
        tensor = tensor.float()
    if not tensor.ndim:  # such as a loss, which is one value wherever it lies
        return tensor.cpu().numpy()
    return tensor if tensor.is_cuda else tensor.numpy()


def from_tensors(data: Any) -> Any:
    """As `from_tensor`, also for the items of a list and of its rows. One value is a number."""
    if is_tensor(data):
        array = from_tensor(data)
        return array[()] if type(array) is np.ndarray else array
    if "torch" not in sys.modules or not isinstance(data, _SEQUENCES):
        return data
    if (kinds := {*map(type, data)}) <= {*_SEQUENCES}:
        kinds = {*map(type, chain.from_iterable(data))}
    if not any(issubclass(kind, _torch_tensor()) for kind in kinds):
        return data
    return (tuple if isinstance(data, tuple) else list)(map(from_tensors, data))


def is_tensor(data: Any) -> bool:
    """Whether it is PyTorch's, or can be read only through DLPack."""
    kind = type(data)
    if kind is np.ndarray or not hasattr(kind, "__dlpack__"):
        return False
    return issubclass(kind, _torch_tensor()) or not hasattr(kind, "__array__")


def _torch_tensor() -> Any:
    """The class, or no class if PyTorch has not been imported."""
    return getattr(sys.modules.get("torch"), "Tensor", ())
