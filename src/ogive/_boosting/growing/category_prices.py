"""What the search for sets of categories knows of a table: see pyx/growing/category_sets.pyx."""

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.aggregates import is_aggregated, mean_weight, rounded
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.data.sketching import ROWS_TO_JUDGE
from ogive._boosting.model.forest import JoinedTrees, Tree
from ogive._boosting.model.state import Model
from ogive._kernels.trees.objectives import logarithm


class CategoryPrices:
    """A set pays for the chance that it only fits noise. These facts decide how much."""

    def __init__(
        self,
        codes: Codes | Entries,
        n_edges: NDArray[np.int32],
        model: Model,
        rows: ScoredRows,
        learning_rate: float,
    ) -> None:
        self.is_category = np.zeros(len(n_edges), np.uint8)
        self.is_category[model.schema.category_columns] = 1
        self.most_categories = int(n_edges.max(initial=0, where=self.is_category > 0))
        self.log_factorials = np.cumsum([0.0, *map(logarithm, range(1, self.most_categories + 1))])
        self.rows_to_judge, self.total_weight = ROWS_TO_JUDGE, rounded(rows.total_weight)
        self.mean_weight = mean_weight(rows) if self.most_categories else 1.0
        self.copies = 1.0  # the rows that one stands for
        if self.mean_weight > 1:
            assert isinstance(codes, Codes)  # a sparse table has no categories
            if is_aggregated(codes, n_edges, self.is_category, rows):
                self.copies = self.mean_weight
        self.step_share = learning_rate * (2 - learning_rate)  # of a gain, that a short step takes
        self.explained = np.zeros((model.n_outputs, len(n_edges) if self.most_categories else 1))
        if self.most_categories and model.trees:
            trees = JoinedTrees.of(model.trees)
            self.credit(trees.nodes, (np.arange(len(trees)) % model.n_outputs).repeat(trees.sizes))

    def credit(self, nodes: Tree, outputs: NDArray[np.intp] | int) -> None:
        """Note what these nodes' sets have explained of their outputs, which lowers their price."""
        if self.most_categories and len(sets := nodes.members.nonzero()[0]):
            owners = outputs if isinstance(outputs, int) else outputs[sets]
            places = owners * self.explained.shape[1] + nodes.column[sets]
            with np.errstate(over="ignore"):  # a file may hold any finite gains
                np.add.at(self.explained.ravel(), places, nodes.gain[sets] * self.step_share)
