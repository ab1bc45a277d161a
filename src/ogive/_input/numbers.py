"""Arrays of any real dtype, as the float32 or float64 that the kernels read."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import numpy.ma  # now, since a fork during NumPy's own import on first use would hang the child
from numpy.typing import DTypeLike, NDArray

from ogive._input.cells import is_missing
from ogive._input.devices import as_cupy, on_gpu
from ogive._input.tensors import from_tensors

Floats = NDArray[np.floating[Any]]

# A cell is its nearest float64 everywhere. "down" keeps `value >= boundary` exact for TensorFlow's
# bucketize, and "up" is how the fingerprint of a version 1.0 `fit_stream` checkpoint read its rows.
Rounding = Literal["nearest", "up", "down"]

EXACT_INTEGERS = 2**53
_NATIVE_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_PLAIN_CELL = float | int | None | decimal.Decimal | numbers.Real


def as_array(data: Any, name: str, *, gpu: bool = False) -> NDArray[Any]:
    """View `data` as a NumPy array of numbers, which may be masked. Only objects are copied.

    An array on a GPU is refused, or with `gpu` becomes a CuPy array.
    """
    if type(data) is np.ndarray and data.dtype.kind in "biuf":  # a small batch notices the rest
        return data
    if on_gpu(data := from_tensors(data)):
        if not gpu:
            raise TypeError(
                f"{name} is on a GPU, but this call runs on the CPU: "
                "copy it to the host, as cupy.asnumpy does"
            )
        data = as_cupy(data, name)
    try:
        array = data if isinstance(data, np.ma.MaskedArray) or on_gpu(data) else np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if isinstance(data, list | tuple):
        if array.dtype == np.float64 and (np.abs(array) >= EXACT_INTEGERS).any():
            array = np.array(data, object)  # NumPy may have rounded an integer among floats
        if array.ndim > 1 and np.ma.MaskedArray in map(type, data):
            array = np.ma.MaskedArray(array, [np.ma.getmaskarray(row) for row in data])
    if array.dtype == object:
        return _plain_cells(array, name)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # JAX's bfloat16, say
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _plain_cells(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Make every null None, and every number Python's own, which compares exactly with a float."""
    cells = array.ravel().tolist()  # a masked cell becomes None
    for index, cell in enumerate(cells):
        if type(cell) in (float, int):
            continue
        if is_missing(cell):
            cells[index] = None
        elif isinstance(cell, np.generic) and cell.dtype.kind in "biuf":
            cells[index] = cell.item()
        elif isinstance(cell, np.generic) or not isinstance(cell, _PLAIN_CELL):
            raise TypeError(f"{name} must hold real numbers, but holds {cell!r:.60}")
    return np.array(cells, object).reshape(array.shape)


def as_floats(
    array: NDArray[Any], rounding: Rounding = "nearest"
) -> tuple[Floats, NDArray[np.bool_] | None]:
    """Return aligned native floats, NaN where masked, and the cells that rounded if any may have.

    Aligned native float32 and float64 are returned as they are.
    """
    if isinstance(array, np.ma.MaskedArray):
        floats, rounded = as_floats(array.filled(0), rounding)
        return np.where(np.ma.getmaskarray(array), floats.dtype.type("nan"), floats), rounded
    if array.dtype in _NATIVE_FLOATS and array.flags.aligned:
        return array, None
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    try:
        floats = cast(array, dtype)
    except OverflowError as error:
        raise ValueError(f"a number is beyond float64: {error}") from None
    if array.itemsize <= 4 or array.dtype.newbyteorder("=") == np.float64 or not array.size:
        return floats, None
    if array.dtype.kind in "iu" and max(floats.max(), -floats.min()) < EXACT_INTEGERS:
        return floats, None

    under, over = _rounding_errors(array, floats)
    if rounding == "up":
        floats[under] = np.nextafter(floats[under], np.inf)
    elif rounding == "down":
        floats[over] = np.nextafter(floats[over], -np.inf)
    return floats, under | over


def as_doubles(array: NDArray[Any]) -> NDArray[np.float64]:
    """Return the nearest float64 of each cell, C-contiguous, and NaN where masked."""
    if type(array) is np.ndarray and array.dtype == np.float64 and array.flags.carray:
        return array
    floats = cast(as_floats(np.atleast_1d(array))[0], np.float64)
    return np.ascontiguousarray(floats).reshape(array.shape)


def cast(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return the nearest values of `dtype`, with no warning of an overflow or a signalling NaN."""
    if array.dtype == dtype and array.flags.aligned:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def widen_alike(arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Cast arrays to their common dtype, so that joining them gives no warning."""
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return list(arrays)
    dtype = np.result_type(*dtypes)
    return [cast(array, dtype) for array in arrays]


def _rounding_errors(
    exact: NDArray[Any], floats: Floats
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Where the floats are under the exact values, and where over."""
    if exact.dtype.kind in "iu":
        # NumPy would compare as float64, so go back to integers. The largest round out of range.
        beyond = floats >= float(np.iinfo(exact.dtype).max)
        back = np.where(beyond, 0, floats).astype(exact.dtype)
        return (back < exact) & ~beyond, (back > exact) | beyond
    missing = np.isnan(floats)
    exact, back = np.where(missing, 0, exact), np.where(missing, 0, floats).astype(exact.dtype)
    return back < exact, back > exact
