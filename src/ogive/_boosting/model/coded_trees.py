"""Trees laid out for large batches, whose values are first turned into one-byte codes.

A value's code is the number of its column's thresholds that lie below it. A column with more
thresholds than a byte can count gets further columns of codes, after those of the table.
"""

import numpy as np
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._compute.edges import Edges
from ogive._input import DenseTable, Table
from ogive._kernels.base.simd import kernel_tier
from ogive._kernels.binning.bucketize import bucketize
from ogive._kernels.trees.coded_trees import CodedLayout, rank_by_column

SPLIT = np.dtype(
    [("input", "i4"), ("set", "i4"), ("node", "u4"), ("left", "u4"), ("threshold", "u4")],
    align=True,
)
MOST_NODES = 256  # in a tree
_MISSING = 255  # the code of NaN
_MOST_THRESHOLDS = 254  # in a column of codes
_FOUR_TIMES = 0x01010101  # repeats a byte

_FEWEST_ROWS = 128  # in a batch: half a tile
_ROWS_TO_LAY_OUT = 2048  # laying the trees out takes the time that so many rows save
# Rough cycles for a row, which choose between this method and following each row's path.
_STEP_CYCLES, _COLUMN_CYCLES, _TREE_CYCLES = 2.5, 3.0, 1.0
_SPLIT_CYCLES = {"portable": 0.13, "avx2": 0.04, "avx512": 0.04}


class CodedTrees:
    """Takes the joined nodes of checked trees, and lays them out once that is worth its time.

    `set_sizes` and `set_bytes` are the nodes' sets of categories, from `pack_sets`.
    """

    def __init__(
        self,
        roots: NDArray[np.int32],
        left: NDArray[np.int32],
        column: NDArray[np.int32],
        missing_left: NDArray[np.bool_],
        threshold: NDArray[np.float64],
        set_sizes: NDArray[np.int32],
        set_bytes: NDArray[np.uint8],
        n_columns: int,
    ) -> None:
        self._roots, self._left, self._column = roots, left, column
        self._missing_left, self._threshold = missing_left, threshold
        self._set_sizes, self._set_bytes, self._n_columns = set_sizes, set_bytes, n_columns
        self._n_rows_seen = 0

    def for_batch(self, n_rows: int, n_steps: int) -> "Coder | None":
        """None if it is quicker to follow each row's path, of so many steps, or the only way."""
        if n_rows < _FEWEST_ROWS:
            return None
        tier, n_trees = kernel_tier(), len(self._roots)
        n_splits = (len(self._left) - n_trees) // 2
        cycles = n_splits * _SPLIT_CYCLES[tier] + n_trees * _TREE_CYCLES
        if cycles + self._n_columns * _COLUMN_CYCLES > n_steps * _STEP_CYCLES:
            return None
        if len(self._set_bytes) and tier == "portable":
            return None
        self._n_rows_seen += n_rows  # a race may lose a batch, which only delays the layout
        return self._coder if self._n_rows_seen >= _ROWS_TO_LAY_OUT else None

    @cached_property
    def _coder(self) -> "Coder | None":
        """None if a column with sets has more categories than a byte can number."""
        if self._set_sizes.max() > 32:  # bytes
            return None
        nodes = np.flatnonzero(self._left)
        columns, thresholds = self._column[nodes], self._threshold[nodes]
        set_splits, categories, member_sets = self._members(nodes)
        set_columns = columns[set_splits]
        cuts = np.flatnonzero(thresholds < np.inf)  # the others send every number left
        # With a threshold at each category in a set and below it, that category has its own code.
        edges, ranks = rank_by_column(
            np.concatenate([set_columns[member_sets]] * 2 + [columns[cuts]]),
            np.concatenate([categories, categories - 1, thresholds[cuts]]),
            self._n_columns,
        )
        if any(len(edges[column]) > _MOST_THRESHOLDS for column in np.unique(set_columns)):
            return None
        limits = np.full(len(nodes), _MOST_THRESHOLDS)  # the highest code that goes left
        parts, limits[cuts] = np.divmod(ranks[2 * len(categories) :], _MOST_THRESHOLDS)
        n_further = np.array([max(len(each) - 1, 0) // _MOST_THRESHOLDS for each in edges])
        before_further = self._n_columns + n_further.cumsum() - n_further - 1
        columns[cuts] = np.where(parts, before_further[columns[cuts]] + parts, columns[cuts])

        shifts = self._missing_left[nodes].astype(np.int32)  # see CodedLayout
        splits, first_splits = np.empty(len(nodes), SPLIT), nodes.searchsorted(self._roots)
        first_splits = np.append(first_splits, len(nodes))
        is_read = np.bincount(keys := 2 * columns + shifts) > 0
        inputs = np.flatnonzero(is_read).astype(np.int32)
        splits["input"] = is_read.cumsum()[keys] - 1
        splits["node"] = (nodes - self._roots.repeat(np.diff(first_splits))) * _FOUR_TIMES
        splits["left"] = self._left[nodes].astype(np.int64) * _FOUR_TIMES
        splits["threshold"] = (limits + shifts + 128) % 256 * _FOUR_TIMES
        splits["set"] = -1
        splits["set"][set_splits] = np.arange(len(set_splits))
        sets = _bitmaps(member_sets, ranks[: len(categories)], shifts[set_splits])
        return Coder(CodedLayout(splits, first_splits, self._roots, inputs, sets), edges)

    def _members(self, nodes: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
        """Which of these nodes have a set; all the sets' categories; and the set of each."""
        splits = np.flatnonzero(self._set_sizes[nodes])
        sizes = self._set_sizes[nodes[splits]]
        first_bits = 8 * (sizes.cumsum() - sizes)
        bits = np.flatnonzero(np.unpackbits(self._set_bytes, bitorder="little"))
        sets = first_bits.searchsorted(bits, "right") - 1
        return splits, bits - first_bits[sets], sets


class Coder:
    """Gives rows the codes that its `layout` reads. `edges` are each column's thresholds."""

    def __init__(self, layout: CodedLayout, edges: list[NDArray[np.float64]]) -> None:
        self.layout = layout
        further = [
            (column, own[start : start + _MOST_THRESHOLDS])
            for column, own in enumerate(edges)
            for start in range(_MOST_THRESHOLDS, len(own), _MOST_THRESHOLDS)
        ]
        self._further_columns = [column for column, _ in further]
        self._edges = Edges([own[:_MOST_THRESHOLDS] for own in edges] + [own for _, own in further])

    def encode(self, table: Table, rows: slice) -> NDArray[np.uint8]:
        assert isinstance(table, DenseTable)
        codes = np.empty((rows.stop - rows.start, len(self._edges.columns)), np.uint8, order="F")
        panels = table.panels(rows, slice(None))
        for place, column in enumerate(self._further_columns, table.schema.n_columns):
            panels.append((place, table.panels(rows, slice(column, column + 1))[0][1]))
        for first, panel in panels:
            guides = self._edges.guides(first, panel.shape[1], panel.itemsize)
            bucketize(guides, panel, codes[:, first : first + panel.shape[1]], _MISSING)
        return codes


def _bitmaps(
    sets: NDArray[np.intp], codes: NDArray[np.intp], shifts: NDArray[np.int32]
) -> NDArray[np.uint8]:
    """For each set, 32 bytes with a bit for each of a tile's bytes that goes right."""
    goes_right = np.zeros((len(shifts), 256), bool)
    goes_right[sets, (codes + shifts[sets] + 128) % 256] = True
    goes_right[shifts == 0, (_MISSING + 128) % 256] = True
    # The order is that of ogive_are_members, in coded_trees.h.
    by_byte = goes_right.reshape(-1, 2, 8, 16).swapaxes(2, 3).reshape(-1, 256)
    return np.packbits(by_byte, axis=1, bitorder="little")
