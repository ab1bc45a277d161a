"""Sums a batch of rows into a new histogram."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import cupy
import numpy as np

from ogive._compute.gpu.arrays import as_floats, packed, upload
from ogive._compute.gpu.fixed_point import EMPTY_WINDOW, SUM_BYTES, FixedPointSums, find_windows
from ogive._compute.gpu.launch import Lanes, element_strides, launch
from ogive._compute.sums import Sums, check_range, check_rows

_CELL_BYTES = 2 * SUM_BYTES + 4  # with a 32-bit count


def build_histogram(
    codes: Any, gradients: Any, hessians: Any, node_ids: Any, n_nodes: int, n_slots: int
) -> Sums:
    """Check and sum device `codes` [rows, columns], and host or device vectors beside them."""
    shape = (n_nodes, codes.shape[1], n_slots)
    if not len(codes):
        return Sums.zeros(shape)
    with codes.device:
        codes = packed(codes)
        check_range("codes", codes, 0, 0, n_slots - 1)
        if codes.dtype not in (np.uint8, np.uint16):
            codes = codes.astype(np.uint8 if n_slots <= 256 else np.uint16)
        nodes = None
        if node_ids is not None:
            check_range("node_ids", packed(node_ids), 0, -1, n_nodes - 1)
            nodes = cupy.ascontiguousarray(upload(node_ids), np.int32)
        pair = [as_floats(gradients), as_floats(hessians)]
        if pair[0].dtype != pair[1].dtype:
            pair = [as_floats(vector, np.float64) for vector in pair]
        return _sum(codes, pair, nodes, shape)


def _sum(codes: Any, pair: list[Any], nodes: Any, shape: tuple[int, int, int]) -> Sums:
    windows = []
    for vector in pair:
        if (found := find_windows(vector, nodes)) is None:
            check_rows(pair, nodes, 0)
        windows.append(found or [EMPTY_WINDOW])
    n_nodes, _, n_slots = shape
    column_bytes = n_nodes * n_slots * _CELL_BYTES
    lanes = Lanes.choose(codes, column_bytes)
    gradient, hessian = FixedPointSums(*shape), FixedPointSums(*shape)
    for both in zip_longest(*windows, fillvalue=EMPTY_WINDOW):
        counts = cupy.zeros(shape, np.uint64)
        launch(
            "histogram.cu",
            "accumulate",
            (codes.dtype, pair[0].dtype, lanes.fit),
            codes.shape,
            *(codes, *element_strides(codes), *codes.shape),
            *(*pair, nodes, n_nodes, n_slots, lanes.number),
            *(*both, gradient.words, hessian.words, counts),
            width=lanes.width,
            shared=lanes.fit * lanes.number * column_bytes,
        )
        gradient.settle(both[0])
        hessian.settle(both[1])
    return Sums(gradient.totals.get(), hessian.totals.get(), counts.get().view(np.int64))


def stack_codes(features: Sequence[Any], n_buckets: int) -> Any:
    """Return vectors of buckets as the columns of codes, or None if one is out of range."""
    shape = len(features), len(features[0])
    codes = cupy.empty(shape, np.uint8 if n_buckets <= 256 else np.uint16)
    extremes = []
    for column, feature in enumerate(map(packed, features)):
        codes[column] = feature
        extremes += [feature.min(), feature.max()]
    return codes.T if all(0 <= int(extreme) < n_buckets for extreme in extremes) else None
