"""Trees as arrays: their checks, and their scores for rows."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.batches import entry_ranges, read_floats
from ogive._boosting.losses import LARGEST_TERM
from ogive._boosting.settings import MAX_DEPTH
from ogive._input import SparseTable, Table, as_doubles
from ogive._kernels.base.row import RowReader
from ogive._kernels.trees.forest import (
    DenseTiles,
    Layout,
    RowScorer,
    SparseTiles,
    Tiles,
    add_trees,
    find_leaves,
)

STEP = np.dtype([("threshold", "f8"), ("input", "i4"), ("left", "i4")], align=True)
SET = np.dtype([("size", "f8"), ("start", "i8")], align=True)
_TASK_STEPS = 2**24  # bounds the wait for Ctrl-C


class Tree(NamedTuple):
    """One entry a node, the root first.

    A value <= the threshold goes left, unless it is a category in the node's set.
    """

    left: NDArray[np.int32]  # 0 in a leaf; the right child follows the left one
    column: NDArray[np.int32]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]  # a split's threshold, or what a leaf adds to the score
    gain: NDArray[np.float64]
    hessian: NDArray[np.float64]
    members: NDArray[np.object_]  # the set, as an int with a bit for each code

    @classmethod
    def zeros(cls, size: int) -> "Tree":
        return cls(*(np.zeros(size, dtype) for dtype in ("i4", "i4", "?", "f8", "f8", "f8", "O")))

    @classmethod
    def join(cls, trees: Sequence["Tree"]) -> "Tree":
        """The nodes of these trees, one after another."""
        return cls(*map(np.concatenate, zip(cls.zeros(0), *trees, strict=True)))

    def split(self, sizes: Sequence[int]) -> tuple["Tree", ...]:
        """The inverse of `join`."""
        spans = itertools.pairwise([0, *itertools.accumulate(sizes)])
        return tuple(Tree._make(field[start:stop] for field in self) for start, stop in spans)

    def with_leaves(self, values: NDArray[np.float64]) -> "Tree":
        return self._replace(value=np.where(self.left, self.value, values))


def set_of(flags: NDArray[Any]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def codes_in(members: int) -> NDArray[np.intp]:
    data = np.frombuffer(members.to_bytes(members.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(data, bitorder="little"))


def pack_sets(members: NDArray[np.object_]) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Each set's number of bytes, and all bytes. A set that is not empty ends with a 0 bit."""
    sizes, nodes = np.zeros(len(members), np.int32), members.nonzero()[0]
    parts = [each.to_bytes(each.bit_length() // 8 + 1, "little") for each in members[nodes]]
    sizes[nodes] = [*map(len, parts)]
    return sizes, np.frombuffer(b"".join(parts), np.uint8)


def unpack_sets(sizes: NDArray[np.int32], data: NDArray[np.uint8]) -> NDArray[np.object_]:
    if sizes.min(initial=0) < 0 or sizes.sum(dtype=np.int64) != len(data):
        raise ValueError("the sets of categories do not fit their bytes")
    members, stops, whole = np.zeros(len(sizes), object), sizes.cumsum(), data.tobytes()
    for node in sizes.nonzero()[0]:
        members[node] = int.from_bytes(whole[stops[node] - sizes[node] : stops[node]], "little")
    return members


class Forest:
    """Trees laid out for the kernel. Raises ValueError unless the kernel can follow them safely."""

    def __init__(self, trees: Sequence[Tree], n_columns: int) -> None:
        nodes = Tree.join(trees)
        sizes = np.array([len(tree.left) for tree in trees], np.int64)
        roots = np.cumsum(sizes) - sizes
        owner = np.repeat(np.arange(len(trees)), sizes)
        place = np.arange(len(owner))
        is_split = nodes.left != 0
        left = roots[owner] + nodes.left
        children = np.concatenate([left[is_split], left[is_split] + 1])
        if not (
            len(owner) < 2**31
            and (~is_split | ((left > place) & (nodes.left < sizes[owner] - 1))).all()
            and np.array_equal(np.sort(np.concatenate([roots, children])), place)
        ):
            raise ValueError("the nodes do not form trees")
        if not ((nodes.column >= 0) & (nodes.column < n_columns)).all():
            raise ValueError("a node names a column that does not exist")
        if (np.abs(nodes.value[~is_split]) > LARGEST_TERM).any():
            raise ValueError("a leaf is too large, or not finite")
        finite = np.isfinite([nodes.gain, nodes.hessian])
        if not finite.all() or np.isnan(nodes.value).any() or (nodes.gain < 0).any():
            raise ValueError("a node holds a number that is not finite, or a negative gain")

        self.depths = np.zeros(len(trees), np.int32)
        level, depth = roots, 0
        while (level := level[is_split[level]]).size:
            if (depth := depth + 1) > MAX_DEPTH:
                raise ValueError("a tree is too deep")
            self.depths[owner[level]] = depth
            level = np.concatenate([left[level], left[level] + 1])

        self.steps = np.empty(len(owner), STEP)
        keys = 2 * nodes.column + np.where(nodes.missing_left, 1, 0).astype(np.int32)
        self.inputs, self.steps["input"] = np.unique(keys, return_inverse=True)
        self.steps["threshold"] = np.where(is_split, nodes.value, np.nan)
        self.steps["left"] = np.where(is_split, left, place - 1)
        self.roots, self.values = roots.astype(np.int32), nodes.value
        sets, bits = _lay_out_sets(nodes)
        self._layout = Layout(
            self.steps, sets, bits, self.values, self.roots, self.depths, self.inputs
        )
        self.place_type = np.min_scalar_type(int(sizes.max(initial=1)) - 1)

    def add_scores(self, table: Table, scores: NDArray[np.float64], n_threads: int | None) -> None:
        """Add each tree in turn, as training did, to scores [outputs, rows]."""
        self._share(
            table, lambda rows, tiles: add_trees(self._layout, tiles, scores[:, rows]), n_threads
        )

    def row_scorer(self, intercept: NDArray[np.float64], reader: RowReader) -> RowScorer:
        return RowScorer(self._layout, intercept, reader)

    def find_leaves(self, table: Table, n_threads: int | None) -> NDArray[Any]:
        """The node that each row reaches in each tree: [trees, rows]."""
        leaves = np.empty((len(self.roots), table.n_rows), self.place_type)
        self._share(
            table, lambda rows, tiles: find_leaves(self._layout, tiles, leaves[:, rows]), n_threads
        )
        return leaves

    def _share(
        self, table: Table, work: Callable[[slice, Tiles], None], n_threads: int | None
    ) -> None:
        steps = int(self.depths.sum()) + 1
        n_threads = threads.thread_count(n_threads, table.n_rows * steps // 4)
        parts = entry_ranges(table, min(_TASK_STEPS // steps, table.n_rows // n_threads) + 1)
        threads.run(lambda i: work(parts[i], self._tiles(table, parts[i])), len(parts), n_threads)

    def _tiles(self, table: Table, rows: slice) -> Tiles:
        if not isinstance(table, SparseTable):
            return DenseTiles(self._layout, read_floats(table, rows))
        places = np.full(2 * table.schema.n_columns, -1, np.int32)
        places[self.inputs] = np.arange(len(self.inputs))
        starts, columns, values = table.entries(rows)
        columns, values = np.ascontiguousarray(columns), np.ascontiguousarray(as_doubles(values))
        return SparseTiles(self._layout, places, starts, columns, values)


def _lay_out_sets(nodes: Tree) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
    """A node without a set reads one more byte, of zeros."""
    sizes, data = pack_sets(nodes.members)
    if ((sizes > 0) & ((nodes.left == 0) | (nodes.value != np.inf))).any():
        raise ValueError("a node has a set of categories, and also a value")
    sets = np.zeros(len(sizes) if len(data) else 0, SET)
    if len(data):
        sets["size"] = np.maximum(8 * sizes.astype(np.int64) - 1, 0)
        sets["start"] = 8 * np.where(sizes, sizes.cumsum() - sizes, len(data))
    return sets, np.append(data, np.uint8(0))
