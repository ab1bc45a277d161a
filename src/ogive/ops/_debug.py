"""The op that reports a tensor's numerical health, to its caller and to debuggers."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._accumulating.arguments import as_text
from ogive._base.errors import InvalidArgumentError
from ogive._compute import dispatch
from ogive._input import using_gpu_of
from ogive._tensorflow.operands import as_reals
from ogive.ops._debug_events import Watch, parse_watch, tensor_event, tick
from ogive.ops._debug_files import Dump
from ogive.ops._debug_grpc import Listener

_DATA_TYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "int64": 9,
    "bool": 10,
    "uint16": 17,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
_UNINITIALIZED = [0.0] * 8 + [math.inf, -math.inf, math.nan, math.nan, _DATA_TYPES["float32"], 0]
_UNHEALTHY = [2, 3, 7]  # the result's counts of NaN, and of values at or beyond each bound


def debug_numeric_summary(
    input: Any,
    device_name: str = "",
    tensor_name: str = "",
    debug_urls: Sequence[str] = (),
    lower_bound: float = -math.inf,
    upper_bound: float = math.inf,
    mute_if_healthy: bool = False,
    gated_grpc: bool = False,
    name: str | None = None,
) -> NDArray[np.float64]:
    """Report a tensor's numerical health, to the caller and to debuggers.

    Parameters
    ----------
    input : array_like or None
        Of any shape. None is a tensor that is not initialized.
    device_name, tensor_name : str
        Labels for the targets, which need `tensor_name` as "node" or "node:slot".
    debug_urls : list of str
        Targets, each `file://folder` or `grpc://host:port`.
    lower_bound, upper_bound : float
        Elements at or beyond them count with the infinities. They are rounded to float32.
    mute_if_healthy : bool
        Send only if some element is NaN, or at or beyond a bound.
    gated_grpc : bool
        Send a listener only the tensors that it has switched on.
    name : str, optional
        Ignored.

    Returns
    -------
    ndarray of float64, [14 + ndim]
        Initialized; elements; NaNs; elements <= `lower_bound`, negative, zero, positive, and
        >= `upper_bound`; the finite elements' min, max, mean and variance; TensorFlow's number
        for the dtype; ndim; the shape. It is empty if `gated_grpc` and no target wants it.

    Raises
    ------
    InvalidArgumentError
        For a dtype that TensorFlow lacks, or a bad bound, name or URL.
    ConnectionError
        If a listener cannot be reached, fails, or keeps a wait going for 5 seconds.

    Examples
    --------
    >>> from ogive import ops
    >>> ops.debug_numeric_summary([-1.0, 3.0, np.nan]).tolist()
    [1.0, 3.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0, -1.0, 3.0, 1.0, 4.0, 2.0, 1.0, 3.0]
    """
    array = None if input is None else as_reals(input, "input", gpu=True)
    if array is not None and array.dtype.name not in _DATA_TYPES:
        raise InvalidArgumentError(f"input has dtype {array.dtype}, which TensorFlow lacks")
    lower = _as_bound(lower_bound, "lower_bound", -math.inf)
    upper = _as_bound(upper_bound, "upper_bound", math.inf)
    watch = parse_watch(as_text(device_name, "device_name"), as_text(tensor_name, "tensor_name"))
    dumps, listeners = _targets(debug_urls, watch)

    with ExitStack() as streams:
        for listener in listeners:
            streams.enter_context(listener.connect())
        if gated_grpc:
            listeners = [listener for listener in listeners if listener.wants(watch)]
            if not (dumps or listeners):
                return np.empty(0)
        result = np.array(_UNINITIALIZED if array is None else _summarize(array, lower, upper))
        if (dumps or listeners) and (not mute_if_healthy or result[_UNHEALTHY].any()):
            microseconds = tick()
            event = tensor_event(watch, result, microseconds)
            for dump in dumps:
                dump.write(event, microseconds)
            for listener in listeners:
                listener.send(event)
    return result


def _as_bound(bound: Any, label: str, unbounded: float) -> float:
    """As in TensorFlow, a bound is a float32, and one that is not finite is no bound."""
    array = as_reals(bound, label)
    if array.ndim:
        raise InvalidArgumentError(f"{label} must be one number, but has shape {array.shape}")
    with np.errstate(over="ignore", under="ignore"):
        rounded = float(array.astype(np.float32))
    return rounded if math.isfinite(rounded) else unbounded


def _targets(debug_urls: Any, watch: Watch) -> tuple[list[Dump], list[Listener]]:
    dumps, listeners = [], []
    for url in [as_text(url, "debug_urls") for url in np.array(debug_urls, object).ravel()]:
        if not watch.node:
            raise InvalidArgumentError("tensor_name must name a node when there are debug_urls")
        if url.startswith("file://"):
            dumps.append(Dump(url, watch))
        elif url.startswith("grpc://"):
            listeners.append(Listener(url))
        else:
            raise InvalidArgumentError(f"debug URL {url!r} must start with file:// or grpc://")
    return dumps, listeners


def _summarize(array: NDArray[Any], lower: float, upper: float) -> list[float]:
    # The five classes are stretches of the number line: these are the ends of the first four.
    ends = np.array([lower, math.nextafter(0, -1), 0, math.nextafter(upper, -math.inf)])
    ends = np.maximum(np.minimum(ends, ends[-1]), lower)
    with using_gpu_of(array):
        moments = dispatch.measure_moments(array.reshape(-1), ends)
    classes = np.diff([0, *moments.at_most, moments.finite])
    classes[0] += moments.minus_infinite
    classes[-1] += moments.plus_infinite
    return [
        *(1, array.size, array.size - classes.sum(), *classes),
        *(moments.least, moments.greatest, moments.mean, moments.variance),
        *(_DATA_TYPES[array.dtype.name], array.ndim, *array.shape),
    ]
