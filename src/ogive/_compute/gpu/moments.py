"""Counts, extremes, mean and variance of a long array, and its counts between fixed edges."""

import math
import sys
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.edges import Edges
from ogive._compute.gpu.arrays import BLOCK_VALUES, as_floats
from ogive._compute.gpu.launch import launch
from ogive._compute.gpu.tallies import Rows, tally
from ogive._compute.moments import Distribution, Moments, combine
from ogive._kernels.base.search_trees import make_trees

N_LIMITS = 4
_RECORD_LENGTH = 9 + N_LIMITS
_THREADS = 256
_RECORD_VALUES = 2**14
_MOST_RECORDS = 1024


def measure_moments(values: Any, limits: NDArray[np.float64]) -> Moments:
    """Describe 1-D `values` of any real dtype, each taken as the nearest float64."""
    assert len(limits) == N_LIMITS
    records = [np.empty((0, _RECORD_LENGTH))]
    for rows in threads.spans(len(values), BLOCK_VALUES):
        part = as_floats(values[rows])
        n_records = min(-(-len(part) // _RECORD_VALUES), _MOST_RECORDS)
        out = cupy.empty((n_records, _RECORD_LENGTH), np.float64)
        launch(
            "moments.cu",
            "describe",
            (part.dtype,),
            (len(part), 1),
            *(part, len(part), cupy.asarray(limits), out),
            shared=_THREADS * _RECORD_LENGTH * 8,
            most_threads=_THREADS,
            n_stripes=n_records,
        )
        records.append(out.get())
    return combine(np.concatenate(records))


def count_values(edges: Edges, values: Any) -> Distribution:
    """Count 1-D `values` by the edges below them."""
    n_edges = len(edges.columns[0])
    counts = np.zeros(n_edges + 1, np.int64)
    for rows in threads.spans(len(values), BLOCK_VALUES):
        part = as_floats(values[rows])
        trees = make_trees(edges.columns, part.itemsize)
        slots = tally(Rows.of(part[:, None], None), trees, np.array([n_edges], np.int64))
        # A value on an edge goes with those just below it, and NaN goes last.
        counts += slots.reshape(2, -1).sum(axis=0).astype(np.int64)
    moments = measure_moments(values, np.zeros(N_LIMITS))
    if not len(values):
        return Distribution(counts, sys.float_info.max, -sys.float_info.max, 0.0, 0.0)
    if moments.finite < len(values):
        return Distribution(counts, moments.least, moments.greatest, math.nan, math.nan)
    # Parts that overflow with opposite signs add up to NaN, which would mean a bad value.
    total = math.inf if math.isnan(moments.total) else moments.total
    mean = total / len(values)
    squares = float(moments.variance) * len(values) + mean * total
    return Distribution(counts, moments.least, moments.greatest, total, squares)
