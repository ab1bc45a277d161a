"""All that a trained booster knows, and its checkpoint fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.caching import cached_property
from ogive._binning.bins import Bins, numbered, schema_of
from ogive._boosting.compressed import column_of
from ogive._boosting.forest import Forest, Tree, pack_sets, unpack_sets
from ogive._boosting.memory import Memory
from ogive._boosting.monotony import directions_of
from ogive._boosting.settings import Settings
from ogive._format.record import SavedState
from ogive._input import Schema, Table
from ogive._input.conforming import without_columns
from ogive._input.rows import row_reader
from ogive._input.schema import make_schema
from ogive._kernels.trees.forest import RowScorer
from ogive._kernels.trees.leaves import add_values
from ogive._sketch.sketch import Sketch


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once made, so that threads can read it while another trains."""

    sketch: Sketch | None  # of the rows trained on; None if the bins were given, or after an update
    bins: Bins
    intercept: NDArray[np.float64]  # [outputs]
    trees: tuple[Tree, ...] = ()  # round by round, one for each output
    losses: tuple[tuple[float, float], ...] = ()  # each round's, in training and in validation
    memory: Memory | None = None  # None until the model keeps rows or is updated
    names: tuple[str, ...] | None = None  # of the columns, if the bins came without
    ties: NDArray[np.float64] | None = None  # with given bins: see `tally_ties`

    @cached_property
    def schema(self) -> Schema:
        schema = schema_of(self.bins)
        return schema if self.names is None else replace(schema, names=self.names)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.trees, self.schema.n_columns)

    @cached_property
    def idle_columns(self) -> set[int]:
        """Those that had one value or none, and that no tree reads."""
        nodes = Tree.join(self.trees)
        flat = {column for column, edges in enumerate(self.bins.edges) if not len(edges)}
        return flat.difference(nodes.column[nodes.left != 0].tolist())

    def read(self, table: Table) -> Table:
        """As the numbers that the trees compare. An idle column may have found a kind by now."""
        if table.schema.kinds != self.schema.kinds:
            table = without_columns(table, self.idle_columns)
        return numbered(table, self.bins)

    def scores(self, table: Table, n_threads: int | None) -> NDArray[np.float64]:
        """Raw scores [outputs, rows]."""
        table = self.read(table)
        scores = self.intercept[:, None].repeat(table.n_rows, axis=1)
        if self.trees:
            self.forest.add_scores(table, scores, n_threads)
        return scores

    @cached_property
    def row_scorer(self) -> RowScorer:
        reader = row_reader(self.schema, self.bins.categories, self.idle_columns)
        return self.forest.row_scorer(self.intercept, reader)

    def scores_at(self, leaves: NDArray[Any]) -> NDArray[np.float64]:
        """The same scores, from `Forest.find_leaves`."""
        scores = self.intercept[:, None].repeat(leaves.shape[1], axis=1)
        for index, tree in enumerate(self.trees):
            add_values(leaves[index], tree.value, scores[index % self.n_outputs])
        return scores

    def values_seen(self, sketch: Sketch) -> Sketch:
        """Add to `sketch` what the model knows of its columns' values, if anything."""
        if self.sketch is not None:
            return sketch.merge(self.sketch)
        if self.memory is not None:
            kept = self.memory.kept
            sketch.update(
                without_columns(kept.table(self.schema), self.schema.category_columns), kept.weights
            )
        return sketch

    def with_memory(self, memory: Memory) -> "Model":
        return self._keeping_forest(replace(self, memory=memory))

    def with_ties(self, ties: NDArray[np.float64] | None) -> "Model":
        return self._keeping_forest(replace(self, ties=ties))

    def named_after(self, schema: Schema | None) -> "Model":
        """A model without names takes those of the first frame."""
        if schema is None or not schema.names or self.schema.names:
            return self
        return replace(self, names=schema.names)

    def _keeping_forest(self, successor: "Model") -> "Model":
        vars(successor)["forest"] = self.forest  # the same trees need no new layout
        return successor

    def with_round(self, trees: Sequence[Tree], losses: tuple[float, float]) -> "Model":
        return replace(self, trees=(*self.trees, *trees), losses=(*self.losses, losses))

    def first_rounds(self, count: int) -> "Model":
        trees = self.trees[: count * self.n_outputs]
        return replace(self, trees=trees, losses=self.losses[:count])

    def export(self, record: SavedState) -> None:
        nodes = Tree.join(self.trees)._asdict()
        sizes, data = pack_sets(nodes.pop("members"))
        if len(data):
            nodes.update(set_sizes=sizes, set_bytes=data)
        record.arrays.update(
            nodes,
            tree_sizes=np.array([len(tree.left) for tree in self.trees], np.int64),
            intercept=self.intercept,
            losses=np.array(self.losses, np.float64).reshape(-1, 2),
        )
        if self.sketch is not None:
            record.embed("sketch", self.sketch._export())
        if self.names is not None:
            record.fields["columns"] = self.names
        if self.ties is not None:
            record.arrays["ties"] = self.ties
        if self.memory is not None:
            record.embed("memory", self.memory.export())

    @classmethod
    def restore(cls, record: SavedState, bins: Bins, settings: Settings) -> "Model":
        intercept = record.array("intercept", np.float64, None)
        loss, outputs = settings.loss, range(1, 2)
        if loss.output_per_class:
            outputs = range(settings.n_classes or 2, (settings.n_classes or loss.most_classes) + 1)
        if len(intercept) not in outputs or not (np.abs(intercept) <= loss.largest_intercept).all():
            raise ValueError("the intercept does not fit the objective")
        losses = record.array("losses", np.float64, None, 2)
        sizes = record.array("tree_sizes", np.int64, len(losses) * len(intercept)).tolist()
        if min(sizes, default=1) < 1:
            raise ValueError("a tree has no nodes")
        nodes = _restore_nodes(record, bins, sum(sizes))
        sketch = None if (part := record.part("sketch")) is None else Sketch._restore(part)
        if sketch is not None and (
            np.size(sketch.count) != len(bins.edges) or sketch.columns not in (None, bins.columns)
        ):
            raise ValueError("the sketch and the bins have different columns")
        memory = None
        if (part := record.part("memory")) is not None:
            if not sizes:
                raise ValueError("a model that has been updated has no trees")
            memory = Memory.restore(part, loss, len(bins.edges), len(intercept), sum(sizes))
            for column in schema_of(bins).category_columns:
                codes = np.concatenate(
                    [column_of(each.values, column) for each in (memory.kept, memory.waiting)]
                )
                if not np.isin(codes[codes == codes], range(len(bins.edges[column]) + 1)).all():
                    raise ValueError("a kept row has a category that the bins lack")
        names = make_schema(len(bins.edges), record.fields.get("columns")).names
        ties = None
        if "ties" in record.arrays:
            ties = record.array("ties", np.float64, 2, sum(map(len, bins.edges)))
        if bins.columns and names and bins.columns != list(names):
            raise ValueError("the model and its bins have different columns")
        rounds = tuple(map(tuple, losses.tolist()))
        model = cls(sketch, bins, intercept, nodes.split(sizes), rounds, memory, names, ties)
        _ = model.forest  # laying the trees out checks them
        directions_of(settings, model.schema)
        return model


def _restore_nodes(record: SavedState, bins: Bins, count: int) -> Tree:
    *fields, _ = Tree.zeros(0)._asdict().items()
    arrays = [record.array(name, like.dtype, count) for name, like in fields]
    if "set_sizes" not in record.arrays:
        return Tree._make([*arrays, np.zeros(count, object)])
    sizes = record.array("set_sizes", np.int32, count)
    nodes = Tree._make([*arrays, unpack_sets(sizes, record.array("set_bytes", np.uint8, None))])
    edges = bins.edges
    n_codes = {column: len(edges[column]) for column in schema_of(bins).category_columns}
    for node in nodes.members.nonzero()[0]:
        if nodes.members[node].bit_length() > n_codes.get(nodes.column[node], 0):
            raise ValueError("a node has a category that the bins lack")
    return nodes
