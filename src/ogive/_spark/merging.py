"""The tree in which the partitions' sketches are merged.

It is the binary tree of the partitions' numbers: 0 with 1, 2 with 3, then those two, and so on,
less any that have no rows. A stage of Spark merges whole subtrees, so no byte depends on how many
stages there are, or on which task is given which subtree.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions, types

from ogive._format.persistent import from_bytes

_MOST_ON_DRIVER = 8  # sketches: merging so few costs less than another stage
_LEVELS_PER_STAGE = 7  # so 128 sketches become one
_ALL_LEVELS = 31  # a partition's number is a Java int
_MOST_WARNINGS = 10

NODES = types.StructType(
    [
        types.StructField("first", types.IntegerType()),
        types.StructField("sketch", types.BinaryType()),
        types.StructField("warnings", types.ArrayType(types.StringType())),
    ]
)


class Node(NamedTuple):
    """A row of `NODES`: the sketch of a partition, or of a subtree."""

    first: int  # the number of its first partition
    sketch: bytes
    warnings: list[str]

    def to_batch(self) -> pa.RecordBatch:
        kinds = pa.int32(), pa.binary(), pa.list_(pa.string())
        cells = [pa.array([value], kind) for value, kind in zip(self, kinds, strict=True)]
        return pa.record_batch(cells, names=self._fields)


def collect_subtrees(nodes: DataFrame, n_partitions: int | None) -> list[Node]:
    """Run the job, and return the few nodes that the driver has to merge, in order."""
    for height in stage_heights(n_partitions):
        # With no number of tasks given, adaptive execution suits it to the sketches' size.
        nodes = nodes.repartition(functions.shiftright("first", height))
        nodes = nodes.sortWithinPartitions("first").mapInArrow(partial(_merge_all, height), NODES)
    return sorted(itertools.starmap(Node, nodes.collect()))


def stage_heights(n_partitions: int | None) -> list[int]:
    """For each stage of merging, the levels of the subtrees that it finishes."""
    if n_partitions is None:
        return [_LEVELS_PER_STAGE, _ALL_LEVELS]
    top = ((max(n_partitions, 1) - 1) // _MOST_ON_DRIVER).bit_length()
    return [*range(top, 0, -_LEVELS_PER_STAGE)][::-1]


def merged(nodes: Iterable[Node], n_threads: int | None) -> tuple[int, Any, list[str]]:
    """The first partition, the sketch and the warnings of a subtree's nodes, which are in order."""
    firsts: list[int] = []
    sketches: list[Any] = []  # at most one for each level
    messages: list[str] = []
    for node in nodes:
        # The higher the first bit in which two numbers differ, the higher their subtrees meet.
        while len(firsts) > 1 and firsts[-2] ^ firsts[-1] < firsts[-1] ^ node.first:
            firsts.pop()
            sketches[-2].merge(sketches.pop())
        firsts.append(node.first)
        sketches.append(from_bytes(node.sketch))
        sketches[-1].n_threads = n_threads
        messages = sorted({*messages, *node.warnings})[:_MOST_WARNINGS]
    while len(sketches) > 1:
        sketches[-2].merge(sketches.pop())
    return firsts[0], sketches[0], messages


def _merge_all(height: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    nodes = (Node(**row) for batch in batches for row in batch.to_pylist())
    for _, subtree in itertools.groupby(nodes, lambda node: node.first >> height):
        first, sketch, messages = merged(subtree, TaskContext.get().cpus())
        yield Node(first, sketch.to_bytes(), messages).to_batch()
