"""Arguments other than the table, such as weights and labels, read as its columns are."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ogive._input.decimals import Decimals
from ogive._input.devices import gpu_of, on_gpu
from ogive._input.frames import find_reader, wrap
from ogive._input.numbers import as_array, widen_alike
from ogive._input.tensors import from_tensor


def as_numbers(data: Any, name: str, *, gpu: bool = False, exact: bool = False) -> NDArray[Any]:
    """View `data` as a NumPy array of numbers, which may be masked.

    An array on a GPU is refused, or with `gpu` becomes a CuPy array. A column of decimals becomes
    its nearest floats, or with `exact` objects.
    """
    return as_array(unwrap(data, exact=exact), name, gpu=gpu)


def unwrap(data: Any, *, exact: bool = False) -> Any:
    """Read a numeric series or frame, since its library's own conversion may round otherwise."""
    if isinstance(data, np.ndarray | list | tuple | float | int) or on_gpu(data):
        return data
    wrapped = wrap(data := from_tensor(data))
    if not isinstance(wrapped, nw.Series | nw.DataFrame):
        return data
    columns = []
    for series in [wrapped] if isinstance(wrapped, nw.Series) else wrapped.iter_columns():
        if (reader := find_reader(series)) is None:
            return data
        rows = slice(0, len(series))
        columns.append(
            reader.exact(rows) if exact and isinstance(reader, Decimals) else reader[rows]
        )
    if isinstance(wrapped, nw.Series):
        return columns[0]
    if not columns:
        return data
    stack = np.ma.stack if any(map(np.ma.isMaskedArray, columns)) else np.stack
    return stack(widen_alike(columns)).T


def as_vector(data: Any, name: str, length: int, beside: Any = None) -> NDArray[Any]:
    """View `data`, shaped [length] or [length, 1], as one number for each row.

    It is on the host, or on the same GPU as the array `beside`.
    """
    array = as_numbers(data, name, gpu=on_gpu(beside))
    if gpu_of(array) not in (None, gpu_of(beside)):
        raise ValueError(f"{name} is on GPU {gpu_of(array)}, but its rows on GPU {gpu_of(beside)}")
    if array.shape not in ((length,), (length, 1)):
        found = f"has the shape {array.shape}" if array.ndim else "is one number, not a list"
        raise ValueError(f"{name} must have one entry for each of {length:,} rows, but {found}")
    return array.reshape(length)
