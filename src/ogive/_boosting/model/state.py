"""All that a trained booster knows, and its checkpoint fields."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.caching import cached_property
from ogive._base.limits import check_integer
from ogive._binning.bins import Bins, numbered, schema_of
from ogive._boosting.data.compressed import SparseRows, column_of
from ogive._boosting.data.sampling import key_of
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.labels import Labels, Survey
from ogive._boosting.losses import Calibration, Loss
from ogive._boosting.model.contributions import Explainer
from ogive._boosting.model.forest import Forest, JoinedTrees, Tree, pack_sets, unpack_sets
from ogive._boosting.model.marginals import Marginals, WeightedColumns
from ogive._boosting.model.memory import Memory, export_series, restore_series
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.outliers import LabelSpread
from ogive._boosting.model.tied_cuts import find_tied_cuts
from ogive._boosting.settings import Settings
from ogive._format.record import SavedState
from ogive._input import Schema, Table
from ogive._input.conforming import without_columns
from ogive._input.rows import row_reader
from ogive._input.schema import make_schema
from ogive._kernels.trees.forest import RowScorer
from ogive._kernels.trees.leaves import LeafTable
from ogive._sketch.sketch import Sketch


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once made, so that threads can read it while another trains."""

    bins: Bins
    intercept: NDArray[np.float64]  # [outputs]
    trees: Sequence[Tree] = ()  # round by round, one for each output
    losses: tuple[tuple[float, float], ...] = ()  # each round's, in training and in validation
    memory: Memory | None = None  # None until the model keeps rows or is updated
    names: tuple[str, ...] | None = None  # of the columns, if the bins came without
    ties: NDArray[np.float64] | None = None  # with given bins: see `tally_ties`
    # With chosen bins: see tied_cuts.py.
    tied_cuts: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 3)))
    had_sparse_nan: bool = False  # whether a sparse matrix that it learned from stored NaN
    marginals: Marginals | None = None  # None only if an earlier release saved it without any
    spread: LabelSpread | None = None  # the same; and None if the loss does not mind outliers
    weight_scale: float = 1.0  # the most that a training's weights were multiplied by
    calibration: Calibration | None = None  # if the loss needs one
    metrics: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # for each round
    n_late_columns: int = 0  # the last so many joined a trained model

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

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.forest, self.trees, self.intercept)

    def contributions(self, table: Table, n_threads: int | None) -> NDArray[np.float64]:
        """SHAP values of the scores, and then the baseline: [rows, outputs, columns + 1]."""
        table = self.read(table)
        found = np.zeros((table.n_rows, self.n_outputs, self.schema.n_columns + 1))
        if self.trees and table.n_rows:
            self.explainer.fill(table, found, n_threads)
        else:
            found[:, :, -1] = self.intercept
        return found

    def scores_at(self, leaves: NDArray[Any], n_threads: int | None) -> NDArray[np.float64]:
        """The same scores, from `Forest.find_leaves`."""
        scores = self.intercept[:, None].repeat(leaves.shape[1], axis=1)
        trees = JoinedTrees.of(self.trees)
        table = LeafTable(leaves, trees.starts, threads.thread_count(n_threads, leaves.size))
        table.add(trees.nodes.value, scores, 0, len(trees))
        return scores

    def calibrated(self, loss: Loss, labels: Labels) -> "Model":
        """With the calibration that the loss needs, unless earlier labels have settled it."""
        if not loss.needs_calibration:
            return self
        old = self.calibration
        if old is not None and not loss.recalibrates(old, self.remembered(loss).seen, labels):
            return self
        new = loss.calibrate(labels, Survey.of(labels), float(self.intercept[0]))
        return replace(self, calibration=new._replace(mean_hessian=(old or new).mean_hessian))

    def bind(self, settings: Settings) -> Settings:
        """The settings whose loss has this model's calibration."""
        return settings if self.calibration is None else settings.calibrated(self.calibration)

    def remembered(self, loss: Loss) -> Memory:
        """Its memory. If it has none, its first round's hessians tell the weight that it saw."""
        if self.memory is not None:
            return self.memory
        if self.calibration is None:
            label = np.zeros(1) if loss.most_classes else self.intercept  # 0 may be too far from it
            one = ScoredRows(loss, label, None, self.intercept[:, None].copy(), 1)
            per_weight = sum(float(pairs[0, 1]) for pairs in one.derivatives())
        else:
            per_weight = self.calibration.mean_hessian
        total = sum(float(tree.hessian[0]) for tree in self.trees[: self.n_outputs])
        weight = total / per_weight if total > 0 and per_weight > 0 else 1.0
        return Memory.blank(self.schema.n_columns, self.n_outputs, weight, self.losses[-1][0])

    def scale_for(self, survey: Survey) -> float:
        """Of the weights of a training: their own, unless a release without one began it."""
        return min(self.weight_scale, survey.weight_scale)

    def for_serving(self) -> "Model":
        marginals = self.marginals and self.marginals.coarse(self.schema, 0)
        return replace(self, marginals=marginals, memory=None)

    def noting(self, **changes: Any) -> "Model":
        """With changes to anything but the trees, which so need no new layout."""
        successor = replace(self, **changes)
        vars(successor)["forest"] = self.forest
        return successor

    def with_leaves(self, trees: JoinedTrees) -> "Model":
        """With trees that have the same splits, and so can share the layout."""
        successor = replace(self, trees=trees)
        vars(successor)["forest"] = self.forest.with_leaf_values(trees.nodes.value)
        return successor

    def named_after(self, schema: Schema | None) -> "Model":
        """A model without names takes those of the first frame."""
        if schema is None or not schema.names or self.schema.names:
            return self
        return replace(self, names=schema.names)

    def with_round(
        self, trees: Sequence[Tree], losses: tuple[float, float], metrics: Mapping[str, float]
    ) -> "Model":
        """As `replace` would, which takes as long as growing a small tree."""
        successor = object.__new__(Model)
        vars(successor).update(
            {name: getattr(self, name) for name in self.__dataclass_fields__},
            trees=(*self.trees, *trees),
            losses=(*self.losses, losses),
        )
        if metrics or self.metrics:
            blank = (math.nan,) * len(self.losses)
            vars(successor)["metrics"] = {
                name: (*self.metrics.get(name, blank), metrics.get(name, math.nan))
                for name in {**self.metrics, **metrics}
            }
        return successor

    def first_rounds(self, count: int) -> "Model":
        trees = self.trees[: count * self.n_outputs]
        metrics = {name: values[:count] for name, values in self.metrics.items()}
        return replace(self, trees=trees, losses=self.losses[:count], metrics=metrics)

    def export(self, record: SavedState) -> None:
        nodes = (trees := JoinedTrees.of(self.trees)).nodes._asdict()
        sizes, data = pack_sets(nodes.pop("members"))
        if len(data):
            nodes.update(set_sizes=sizes, set_bytes=data)
        record.arrays.update(
            nodes,
            tree_sizes=trees.sizes,
            intercept=self.intercept,
            losses=np.array(self.losses, np.float64).reshape(-1, 2),
        )
        export_series(record, "metrics", self.metrics)
        if self.n_late_columns:
            record.fields["n_late_columns"] = self.n_late_columns
        if len(self.tied_cuts):
            record.arrays["tied_cuts"] = self.tied_cuts
        if self.had_sparse_nan:
            record.fields["had_sparse_nan"] = True
        if self.marginals is not None:
            record.embed("marginals", self.marginals.export())
        if self.spread is not None:
            record.arrays["label_spread"] = np.array(self.spread)
        if self.calibration is not None:
            record.arrays["calibration"] = np.array(self.calibration)
        if self.weight_scale != 1:
            record.fields["weight_scale"] = self.weight_scale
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
        if -nodes.hessian.min(initial=0) > nodes.hessian.max(initial=0):
            raise ValueError("a node's hessian is too far below 0 to come from rounding")
        memory = None
        if (part := record.part("memory")) is not None:
            if not sizes:
                raise ValueError("a model that has been updated has no trees")
            memory = Memory.restore(part, loss, len(bins.edges), len(intercept), sum(sizes))
            for column in schema_of(bins).category_columns:
                if any(
                    isinstance(each.values, SparseRows) for each in (memory.kept, memory.waiting)
                ):
                    raise ValueError("sparse rows cannot hold categories")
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
        trees = JoinedTrees(nodes, np.cumsum([0, *sizes]))
        model = _with_notes(
            cls(bins, intercept, trees, rounds, memory, names, ties), record, settings
        )
        _ = model.forest  # laying the trees out checks them
        directions_of(settings, model.schema)
        return model


def _with_notes(model: Model, record: SavedState, settings: Settings) -> Model:
    """Add what it knows of its rows. Before format 3 it had a sketch, or kept rows, or neither."""
    bins, marginals, spread, tied_cuts = model.bins, None, None, model.tied_cuts
    if (part := record.part("marginals")) is not None:
        marginals = Marginals.restore(part, bins)
    elif (part := record.part("sketch")) is not None:
        sketch = Sketch._restore(part)
        if np.size(sketch.count) != len(bins.edges) or sketch.columns not in (None, bins.columns):
            raise ValueError("the sketch and the bins have different columns")
        marginals = Marginals.of_sketch(sketch, bins, key_of(settings.seed, "marginals"))
        tied_cuts = find_tied_cuts(sketch._summaries(), bins, model.trees)
    elif model.memory is not None and (kept := model.memory.kept).n_rows:
        columns = WeightedColumns.of_rows(kept.values, kept.multiplicities, 0)
        marginals = Marginals.of(columns, kept.n_rows, model.schema, 0)
    if "tied_cuts" in record.arrays:
        tied_cuts = record.array("tied_cuts", np.float64, None, 3)
    if "label_spread" in record.arrays:
        spread = LabelSpread.restore(record.array("label_spread", np.float64, 3))
    if not 1 <= (scale := float(record.fields.get("weight_scale", 1))) < np.inf:
        raise ValueError("the scale of the weights is out of range")
    metrics = restore_series(record, "metrics", len(model.losses))
    n_late = record.fields.get("n_late_columns", 0)
    return replace(
        model,
        n_late_columns=check_integer("n_late_columns", n_late, 0, len(bins.edges) - 1),
        metrics={name: tuple(values.tolist()) for name, values in metrics.items()},
        tied_cuts=tied_cuts,
        had_sparse_nan=record.fields.get("had_sparse_nan") is True,
        marginals=marginals,
        spread=spread,
        weight_scale=scale,
        calibration=_restore_calibration(record, settings.loss),
    )


def _restore_calibration(record: SavedState, loss: Loss) -> Calibration | None:
    if not loss.needs_calibration:
        return None
    found = Calibration(*record.array("calibration", np.float64, 3).tolist())
    fits = found.shape > 0 if loss.shape == np.inf else found.shape == loss.shape
    if not (fits and 0 < found.factor < np.inf and 0 <= found.mean_hessian < np.inf):
        raise ValueError("the calibration does not fit the objective")
    return found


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
