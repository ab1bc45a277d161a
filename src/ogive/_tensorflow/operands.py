"""Arguments of the ops and the accumulator, which keep their own dtypes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._accumulating.arguments import refusing
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._compute import dispatch
from ogive._input import as_floats, as_numbers, on_gpu, using_gpu_of


def as_reals(data: Any, name: str, *, gpu: bool = False) -> NDArray[Any]:
    """View `data` as an array of booleans, integers or floats: with `gpu`, perhaps a CuPy one."""
    with refusing():
        array = as_numbers(data, name, gpu=gpu)
        if on_gpu(array):
            return array
        if np.ma.is_masked(array):
            raise ValueError(f"{name} must have no masked entries")
        return as_floats(array)[0] if array.dtype == object else np.ma.getdata(array, subok=False)


def as_integers(data: Any, name: str, *, gpu: bool = False) -> NDArray[Any]:
    """Return `data` as aligned, native int32 or int64."""
    array = as_reals(data, name, gpu=gpu)
    if array.size and array.dtype.kind == "f":
        raise InvalidArgumentError(f"{name} must be integers that fit int64, not {array.dtype}")
    dtype = np.int32 if np.can_cast(array.dtype, np.int32) else np.int64
    with using_gpu_of(array):
        if array.size and not np.can_cast(array.dtype, np.int64) and int(array.max()) > MAX_COUNT:
            raise InvalidArgumentError(f"{name} must fit int64, but holds {array.max()}")
        return array.astype(dtype, copy=False) if on_gpu(array) else np.require(array, dtype, "A")


def together(*arrays: Any) -> list[Any]:
    """If any of these arrays is on a GPU, copy the others there."""
    with refusing():
        return dispatch.together(*arrays)
