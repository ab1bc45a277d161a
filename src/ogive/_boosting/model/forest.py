"""Trees as arrays: their checks, and their scores for rows."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.batches import entry_ranges, read_floats
from ogive._boosting.losses import LARGEST_TERM
from ogive._boosting.model.coded_trees import MOST_NODES, CodedTrees, Coder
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
    check_numbers,
    find_leaves,
)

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
        """The nodes of these trees, one after another. The arrays may be shared."""
        if isinstance(trees, JoinedTrees):
            return trees.nodes
        return cls(*map(np.concatenate, zip(cls.zeros(0), *trees, strict=True)))

    def with_leaves(self, values: NDArray[np.float64]) -> "Tree":
        return self._replace(value=np.where(self.left, self.value, values))


class JoinedTrees(Sequence[Tree]):
    """Trees whose nodes lie in one set of arrays, so that work on all of them needs no loop."""

    def __init__(self, nodes: Tree, starts: NDArray[np.int64]) -> None:
        """Tree t has the nodes from starts[t] to starts[t + 1]."""
        self.nodes, self.starts = nodes, starts

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "JoinedTrees":
        if isinstance(trees, JoinedTrees):
            return trees
        return cls(Tree.join(trees), np.cumsum([0, *(len(tree.left) for tree in trees)]))

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.starts[1:] - self.starts[:-1]

    def span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Tree, ...]: ...
    def __getitem__(self, index: int | slice) -> Tree | tuple[Tree, ...]:
        if isinstance(chosen := range(len(self))[index], range):
            return tuple(map(self.__getitem__, chosen))
        span = self.span(chosen)
        return Tree._make([field[span] for field in self.nodes])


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
    """Trees laid out for prediction. Raises ValueError unless the kernels can follow them safely.

    Large dense batches go through `CodedTrees`. Otherwise each row follows its own path.
    """

    def __init__(self, trees: Sequence[Tree], n_columns: int) -> None:
        nodes, sizes = (trees := JoinedTrees.of(trees)).nodes, trees.sizes
        set_sizes, set_bytes = pack_sets(nodes.members)
        sets = _lay_out_sets(nodes, set_sizes, len(set_bytes))
        self.layout = Layout(nodes, sizes, n_columns, sets, np.append(set_bytes, np.uint8(0)))
        check_numbers(nodes.left, nodes.value, nodes.gain, nodes.hessian, LARGEST_TERM)
        self.depths, self._values = np.asarray(self.layout.depths), nodes.value
        if self.depths.max(initial=0) > MAX_DEPTH:
            raise ValueError("a tree is too deep")
        self._n_steps = int(self.depths.sum())  # that a row takes through all the trees
        most_nodes = int(sizes.max(initial=1))
        self.place_type = np.min_scalar_type(most_nodes - 1)
        self._coded = None
        if 1 < most_nodes <= MOST_NODES:
            splits = nodes.left, nodes.column, nodes.missing_left, nodes.value
            roots = np.asarray(self.layout.roots)
            self._coded = CodedTrees(roots, *splits, set_sizes, set_bytes, n_columns)

    def with_leaf_values(self, values: NDArray[np.float64]) -> Self:
        """The same splits and layout. `values` are for all nodes, joined, and are not checked."""
        twin = copy.copy(self)
        twin._values = values
        return twin

    def add_scores(self, table: Table, scores: NDArray[np.float64], n_threads: int | None) -> None:
        """Add each tree in turn, as training did, to scores [outputs, rows]."""
        coder = self._coder_for(table)

        def add(rows: slice) -> None:
            if coder is None:
                add_trees(self.layout, self._values, self.tiles(table, rows), scores[:, rows])
            else:
                coder.layout.add_trees(coder.encode(table, rows), self._values, scores[:, rows])

        self._share(table, add, n_threads)

    def row_scorer(self, intercept: NDArray[np.float64], reader: RowReader) -> RowScorer:
        return RowScorer(self.layout, self._values, intercept, reader)

    def find_leaves(self, table: Table, n_threads: int | None) -> NDArray[Any]:
        """The node that each row reaches in each tree: [trees, rows]."""
        leaves = np.empty((len(self.depths), table.n_rows), self.place_type)
        if (coder := self._coder_for(table)) is not None:  # so quick that few batches repay threads
            n_threads = threads.thread_count(n_threads, leaves.size // 8)

        def find(rows: slice) -> None:
            if coder is None:
                find_leaves(self.layout, self.tiles(table, rows), leaves[:, rows])
            else:
                coder.layout.find_leaves(coder.encode(table, rows), leaves[:, rows])

        self._share(table, find, n_threads)
        return leaves

    def _coder_for(self, table: Table) -> Coder | None:
        if self._coded is None or isinstance(table, SparseTable):
            return None
        return self._coded.for_batch(table.n_rows, self._n_steps)

    def _share(self, table: Table, work: Callable[[slice], None], n_threads: int | None) -> None:
        steps = self._n_steps + 1
        n_threads = threads.thread_count(n_threads, table.n_rows * steps // 4)
        parts = entry_ranges(table, min(_TASK_STEPS // steps, table.n_rows // n_threads) + 1)
        threads.run(lambda i: work(parts[i]), len(parts), n_threads)

    def tiles(self, table: Table, rows: slice) -> Tiles:
        """These rows, as the kernels that take `layout` read them."""
        if not isinstance(table, SparseTable):
            return DenseTiles(self.layout, read_floats(table, rows))
        places = np.full(2 * table.schema.n_columns, -1, np.int32)
        places[self.layout.inputs] = np.arange(len(self.layout.inputs))
        starts, columns, values = table.entries(rows)
        columns, values = np.ascontiguousarray(columns), np.ascontiguousarray(as_doubles(values))
        return SparseTiles(self.layout, places, starts, columns, values)


def _lay_out_sets(nodes: Tree, sizes: NDArray[np.int32], n_bytes: int) -> NDArray[np.void]:
    """Where each node's set lies. A node without one reads a byte of zeros, after all the sets."""
    if not n_bytes:
        return np.zeros(0, SET)
    if ((sizes > 0) & ((nodes.left == 0) | (nodes.value != np.inf))).any():
        raise ValueError("a node has a set of categories, and also a value")
    sets = np.zeros(len(sizes), SET)
    sets["size"] = np.maximum(8 * sizes.astype(np.int64) - 1, 0)
    sets["start"] = 8 * np.where(sizes, sizes.cumsum() - sizes, n_bytes)
    return sets
