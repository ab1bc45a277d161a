"""Sets up the native grower of pyx/growing/, and gives its trees their final leaves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.sampling import Sampler
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.category_prices import CategoryPrices
from ogive._boosting.growing.smoothing import smoothed
from ogive._boosting.labels import Vector, too_large
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.monotony import directions_of, in_order
from ogive._boosting.model.state import Model
from ogive._boosting.quantiles import leaf_quantiles
from ogive._boosting.settings import Settings
from ogive._kernels.growing.cpu_backend import CpuBackend
from ogive._kernels.growing.dense import DenseBackend
from ogive._kernels.growing.grower import TreeGrower
from ogive._kernels.growing.sparse import SparseBackend
from ogive._kernels.growing.splits import SplitRules

_POOL_BYTES = 2**27  # for a tree's histograms
FEWEST_SHARED_VALUES = 2**15  # in a smaller dense table, a second thread only delays a tree


class Grower:
    """Grows trees on the rows' present gradients, which it rounds in place.

    A caller may write any gradients to `rows.pairs`, and if the rows have weights, any hessians.
    A `seed_tag` names the round, and with the seed decides what is sampled.
    """

    def __init__(
        self,
        codes: Codes | Entries,
        model: Model,
        rows: ScoredRows,
        settings: Settings,
        n_threads: int | None,
        numbers: Sequence[range] | None = None,
    ) -> None:
        """The model gives the columns and their bins. `numbers` are as in `Sampler`."""
        settings = model.bind(settings)  # a function's largest step comes from the calibration
        self.rows, self.settings, self.n_threads = rows, settings, threads.thread_count(n_threads)
        edges = model.bins.edges
        self.sampler = Sampler(settings, numbers or [range(len(rows.pairs))], len(edges), n_threads)
        self.directions = directions_of(settings, model.schema)
        self.drawn: NDArray[np.uint8] | None = None  # the latest tree's sample of the rows

        n_edges = np.array([len(each) for each in edges], np.int32)
        firsts = np.cumsum(n_edges + 1, dtype=np.int64) - n_edges - 1
        # The last threshold of a column parts the missing values from all others.
        thresholds = np.insert(np.concatenate(edges), np.cumsum(n_edges), np.inf)
        zero_codes = np.add.reduceat(thresholds < 0, firsts, dtype=np.int32)
        self.prices = CategoryPrices(codes, n_edges, model, rows, settings.learning_rate)
        # Another machine of a cluster may have weights where this one has none.
        is_unweighted = rows.weights is None and rows.is_alone
        self.rules = SplitRules(
            settings,
            n_edges,
            zero_codes,
            self.directions,
            self.prices,
            has_unit_hessians=is_unweighted and settings.loss.has_unit_hessians,
        )
        self.backend = self.backend_for(codes, rows)
        self.native = TreeGrower(self.backend, settings, thresholds, firsts)

    def backend_for(self, codes: Codes | Entries, rows: ScoredRows) -> CpuBackend:
        """Of the training rows, or of others that have the same bins."""
        if isinstance(codes, Entries):
            return SparseBackend(codes.entries, codes.starts, rows, self.rules, self.n_threads)
        n_values = len(rows.pairs) * self.sampler.n_columns
        return DenseBackend(
            codes,
            rows,
            self.rules,
            self.n_threads if n_values >= FEWEST_SHARED_VALUES else 1,
            is_alone=rows.is_alone,
            n_columns=len(self.sampler.all_columns),
            n_sampled=self.sampler.n_columns,
            max_depth=self.settings.max_depth,
            pool_bytes=_POOL_BYTES,
        )

    def grow(self, seed_tag: str, output: int) -> Tree:
        """Fit a tree, and add it to that output's scores."""
        if self.settings.loss.level is not None:
            tree = self.settle(*self.propose(seed_tag, output), output)
        elif self.settings.smoothing:
            tree = self._fit(seed_tag, output, applies_leaves=False)
            tree = self._finish(tree, tree.value, output)
        else:
            self.backend.scores = self.rows.scores[output]
            tree = self._fit(seed_tag, output, applies_leaves=True)
        self.prices.credit(tree, output)
        return tree

    def propose(self, seed_tag: str, output: int) -> tuple[Tree, NDArray[Any]]:
        """Fit a tree of Newton steps, and return each row's leaf. The scores stay as they are."""
        tree = self._fit(seed_tag, output, applies_leaves=False)
        size, leaves = len(tree.left), np.zeros(len(self.rows.pairs))
        self.apply(self.backend, np.arange(size, dtype=np.float64), leaves)
        return tree, leaves.astype(np.min_scalar_type(size - 1))

    def settle(self, tree: Tree, leaves: NDArray[Any], output: int) -> Tree:
        """Give the tree just proposed its final leaves, and add it to that output's scores."""
        rows, values = self.rows, tree.value
        if (level := self.settings.loss.level) is not None:
            weights = rows.pairs[:, 1] if self.drawn is None else rows.pairs[:, 1] * self.drawn
            residuals = rows.labels - rows.scores[output]
            values = self.settings.learning_rate * leaf_quantiles(
                tree.left, leaves, residuals, weights, level, self.n_threads, rows.allreduce
            )
        return self._finish(tree, values, output)

    def apply(self, backend: CpuBackend, values: Vector, scores: Vector) -> None:
        """Add the latest tree, with these values in its leaves, to a backend's `scores`."""
        backend.scores = scores
        self.native.apply(backend, values)

    def _fit(self, seed_tag: str, output: int, *, applies_leaves: bool) -> Tree:
        self.backend.columns = self.sampler.columns(seed_tag, output)
        self.backend.drawn = self.drawn = self.sampler.rows(seed_tag)
        self.rules.begin_tree(output, self.sampler.cut_key(seed_tag, output))
        try:
            return Tree._make(self.native.grow(applies_leaves))
        except OverflowError:
            raise too_large() from None

    def _finish(self, tree: Tree, values: Vector, output: int) -> Tree:
        values = smoothed(tree, values, self.rows.total_weight, self.settings)
        if self.settings.monotone:
            values = in_order(tree, values, tree.hessian, self.directions)
        self.apply(self.backend, values, self.rows.scores[output])
        return tree.with_leaves(values)
