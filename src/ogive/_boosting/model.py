"""All that a trained booster knows, and its checkpoint fields."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ogive._binning.bins import Bins, schema_of
from ogive._boosting.forest import Forest, Tree
from ogive._boosting.settings import Settings
from ogive._format.record import SavedState
from ogive._input import Schema, Table
from ogive._sketch.sketch import Sketch


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once made, so that threads can read it while another trains."""

    sketch: Sketch | None  # None if the user gave the bins
    bins: Bins
    intercept: NDArray[np.float64]  # [outputs]
    trees: tuple[Tree, ...] = ()  # round by round, one for each output
    losses: tuple[tuple[float, float], ...] = ()  # each round's, in training and in validation

    @property
    def schema(self) -> Schema:
        return schema_of(self.bins)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.trees, self.schema.n_columns)

    def scores(self, table: Table, n_threads: int | None) -> NDArray[np.float64]:
        """Raw scores [outputs, rows]."""
        scores = self.intercept[:, None].repeat(table.n_rows, axis=1)
        if self.trees:
            self.forest.add_scores(table, scores, n_threads)
        return scores

    def first_rounds(self, count: int) -> "Model":
        trees = self.trees[: count * self.n_outputs]
        return replace(self, trees=trees, losses=self.losses[:count])

    def export(self, record: SavedState) -> None:
        record.arrays.update(
            Tree.join(self.trees)._asdict(),
            tree_sizes=np.array([len(tree.left) for tree in self.trees], np.int64),
            intercept=self.intercept,
            losses=np.array(self.losses, np.float64).reshape(-1, 2),
        )
        if self.sketch is not None:
            record.embed("sketch", self.sketch._export())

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
        fields = Tree.zeros(0)._asdict().items()
        nodes = [record.array(name, like.dtype, sum(sizes)) for name, like in fields]
        stops = np.cumsum(sizes).tolist()
        trees = tuple(
            Tree(*(field[stop - size : stop] for field in nodes))
            for size, stop in zip(sizes, stops, strict=True)
        )
        sketch = None if (part := record.part("sketch")) is None else Sketch._restore(part)
        if sketch is not None and (
            np.size(sketch.count) != len(bins.edges) or sketch.columns not in (None, bins.columns)
        ):
            raise ValueError("the sketch and the bins have different columns")
        model = cls(sketch, bins, intercept, trees, tuple(map(tuple, losses.tolist())))
        _ = model.forest  # laying the trees out checks them
        return model
