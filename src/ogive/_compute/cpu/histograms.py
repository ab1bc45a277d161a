"""Sums a batch of rows into a new histogram.

Three drivers share the inner loop in pyx/binning/histogram.h, and differ in how they feed it:

- `build_histogram` takes the rows as they come, in any layout, float width and number of nodes, and
  counts them too. It is the general one.
- `sum_grouped` serves the stats ops, which need no counts. It sorts each block of float32 rows by
  node, so that one node's cells stay in cache. Only many columns and few cells repay that sort.
- The booster's `Partition.accumulate` needs no sort or check, as it keeps its rows grouped by node
  from one split to the next. It sums only the nodes asked for, in each column's own bins.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._compute.sums import Sums, check_finite, check_range
from ogive._input import as_floats, widen_alike
from ogive._kernels.binning.histogram import accumulate
from ogive._kernels.tensorflow.bucket_counts import narrow_buckets, sum_by_node

_BLOCK_ROWS = 2**22  # bounds the copies of converted input, and the wait for Ctrl-C
_TASK_COLUMNS = 4
_NARROW_COLUMNS = 8  # up to here, rows are split too, to give every thread work
_PART_ROWS = 2**17
_ROWS_PER_CELL = 64  # a part zeroes and adds a whole histogram, which its rows must repay
_FEWEST_GROUPED_COLUMNS = 9
_MOST_GROUPED_NODES = 256
_MOST_GROUPED_CELLS = 2**13  # a block fetches every cell anew, which its rows must repay


def build_histogram(
    codes: NDArray[Any],
    gradients: NDArray[Any],
    hessians: NDArray[Any],
    node_ids: NDArray[Any] | None,
    n_nodes: int,
    n_slots: int,
    n_threads: int | None,
) -> Sums:
    """Check and sum `codes` [rows, columns] and the vectors beside them, of any real dtypes."""
    shape = (n_nodes, codes.shape[1], n_slots)
    part_rows = _BLOCK_ROWS
    if codes.shape[1] <= _NARROW_COLUMNS:
        part_rows = min(max(_PART_ROWS, _ROWS_PER_CELL * n_nodes * n_slots), _BLOCK_ROWS)
    parts: list[Sums] = []
    for rows in threads.spans(len(codes), _BLOCK_ROWS):
        code_type = np.uint8 if n_slots <= 256 or codes.dtype == np.uint8 else np.uint16
        block = _integers("codes", codes, rows, 0, n_slots - 1, code_type)
        nodes = None
        if node_ids is not None:
            nodes = _integers("node_ids", node_ids, rows, -1, n_nodes - 1, np.int32)
            nodes = np.ascontiguousarray(nodes)
        pair = [as_floats(vector[rows])[0] for vector in (gradients, hessians)]
        pair = [np.ascontiguousarray(vector) for vector in widen_alike(pair)]
        parts += _sum_parts(block, pair, nodes, shape, part_rows, n_threads)
        with np.errstate(all="ignore"):
            while len(parts) > 1:
                for total, term in zip(parts[0], parts.pop(1), strict=True):
                    np.add(total, term, out=total)
        check_finite(parts[0], pair, nodes, rows.start)
    return parts[0] if parts else Sums.zeros(shape)


def _sum_parts(
    codes: NDArray[Any],
    pair: list[NDArray[Any]],
    nodes: NDArray[np.int32] | None,
    shape: tuple[int, int, int],
    part_rows: int,
    n_threads: int | None,
) -> list[Sums]:
    spans = threads.spans(len(codes), part_rows)
    parts = [Sums(np.empty(shape), np.empty(shape), np.empty(shape, np.int64)) for _ in spans]
    groups = [slice(i, i + _TASK_COLUMNS) for i in range(0, shape[1], _TASK_COLUMNS)]

    def sweep(index: int) -> None:
        part, group = divmod(index, len(groups))
        rows, columns = spans[part], groups[group]
        gradient, hessian, counts = parts[part]
        accumulate(
            codes[rows, columns],
            pair[0][rows],
            pair[1][rows],
            None if nodes is None else nodes[rows],
            gradient[:, columns],
            hessian[:, columns],
            counts[:, columns],
        )

    threads.run(sweep, len(spans) * len(groups), threads.thread_count(n_threads, codes.size // 4))
    return parts


def _integers(
    name: str, array: NDArray[Any], rows: slice, low: int, high: int, dtype: type[np.integer[Any]]
) -> NDArray[Any]:
    block = array[rows]
    check_range(name, block, rows.start, low, high)
    return np.require(block, dtype, "A")


def stack_codes(features: Sequence[NDArray[Any]], n_buckets: int) -> NDArray[Any] | None:
    """Return int32 or int64 vectors as the columns of codes, or None if a bucket is out of range.

    `n_buckets` is at most 65,536, and the vectors have one length, which is not 0.
    """
    dtype = np.uint8 if n_buckets <= 256 else np.uint16
    codes = np.empty((len(features), len(features[0])), dtype)
    valid = [False] * len(features)

    def narrow(index: int) -> None:
        valid[index] = narrow_buckets(
            np.ascontiguousarray(features[index]), codes[index], n_buckets
        )

    threads.run(narrow, len(features), threads.thread_count(None, codes.size // 8))
    return codes.T if all(valid) else None


def repays_grouping(pair: Sequence[NDArray[Any]], shape: tuple[int, int, int]) -> bool:
    """Whether `sum_grouped` takes these gradients and hessians, and beats the histogram on them."""
    return (
        shape[0] >= _FEWEST_GROUPED_COLUMNS
        and shape[1] <= _MOST_GROUPED_NODES
        and shape[1] * shape[2] <= _MOST_GROUPED_CELLS
        and all(vector.dtype == np.float32 for vector in pair)
    )


def sum_grouped(
    codes: NDArray[Any],
    pair: Sequence[NDArray[Any]],
    nodes: NDArray[Any],
    shape: tuple[int, int, int],
) -> NDArray[np.float64]:
    """Sum `stack_codes`' result and checked nodes into `shape`: [columns, nodes, slots], by 2."""
    gradients, hessians = (np.require(vector, None, ["C", "A"]) for vector in pair)
    nodes, sums = np.ascontiguousarray(nodes, np.int32), np.zeros((*shape, 2))
    n_threads = threads.thread_count(None, codes.size // 4)
    groups = threads.spans(len(sums), max(-(-len(sums) // n_threads), 4))
    threads.run(
        lambda i: sum_by_node(codes.T[groups[i]], gradients, hessians, nodes, sums[groups[i]]),
        len(groups),
        n_threads,
    )
    return sums
