"""Grows the trees of a round: one for each output, all from the scores that it began with."""

import math
from collections.abc import Sequence

from ogive._base import threads
from ogive._binning.bins import Bins
from ogive._boosting.data.coded import Codes, encode_table
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.grower import FEWEST_SHARED_VALUES, Grower
from ogive._boosting.model.forest import Forest, Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._input import DenseTable, Table
from ogive._kernels.growing.cpu_backend import CpuBackend

_SMALL_TABLE = 2**18  # values
_MOST_HELD_CODES = 2**21  # a larger dense table of validation rows gets no coded copy
_MOST_GROWERS = 4  # each has histograms of its own, and takes the GIL between trees


class RoundGrower:
    """The nodes of a small table are too little work to share well among threads. So its classes
    are dealt out to several growers, which run side by side. The trees are the same either way."""

    def __init__(
        self,
        codes: Codes | Entries,
        model: Model,
        rows: ScoredRows,
        settings: Settings,
        n_threads: int | None,
        numbers: Sequence[range] | None = None,
    ) -> None:
        """The arguments are those of `Grower`."""
        self.rows, n_threads, count = rows, threads.thread_count(n_threads), 1
        self.n_threads = n_threads
        n_values = len(rows.pairs) * model.schema.n_columns
        if rows.is_alone and FEWEST_SHARED_VALUES <= n_values <= _SMALL_TABLE:
            count = min(model.n_outputs, n_threads, _MOST_GROWERS)
        self.growers = [
            Grower(codes, model, own, settings, n_threads // count, numbers)
            for own in (rows, *(rows.with_own_pairs() for _ in range(count - 1)))
        ]
        self.held_rows: ScoredRows | None = None
        self.held_backends: list[CpuBackend] = []  # one for each grower, if the rows are coded
        self.held_table: Table | None = None  # if they are not

    def validate_on(self, table: Table, bins: Bins, rows: ScoredRows) -> None:
        """Add each later tree to these rows' scores too. `table` comes from `Model.read`.

        Codes make that quicker, but take memory. The scores are the same either way.
        """
        self.held_rows = rows
        if isinstance(table, DenseTable) and table.n_rows * len(bins.edges) > _MOST_HELD_CODES:
            self.held_table = table
            if table.n_rows <= len(self.rows.pairs):  # those lie idle between two rounds
                rows.pairs = self.rows.pairs[: table.n_rows]
        else:
            codes = encode_table(bins, table, self.n_threads)
            self.held_backends = [grower.backend_for(codes, rows) for grower in self.growers]

    def begin_round(self) -> float:
        """Return the training loss of the present scores. `grow` must follow this."""
        return self.growers[0].backend.gradients(0)

    def validation_loss(self) -> float:
        """`begin_round` must follow this, as it may overwrite the training rows' gradients."""
        return math.nan if self.held_rows is None else self.held_rows.begin_round()

    def grow(self, seed_tag: str) -> list[Tree]:
        outputs, count = range(len(self.rows.scores)), len(self.growers)
        trees: dict[int, Tree] = {}
        held = self.held_rows

        def grow_share(index: int) -> None:
            grower = self.growers[index]
            for output in outputs[index::count]:
                if output:  # those of output 0 came with the loss
                    threads.heed_interrupt()
                    grower.backend.gradients(output)
                trees[output] = tree = grower.grow(seed_tag, output)
                if held is not None and self.held_backends:
                    grower.apply(self.held_backends[index], tree.value, held.scores[output])

        threads.run(grow_share, count, count)
        grown = [trees[output] for output in outputs]
        if held is not None and (table := self.held_table) is not None:
            Forest(grown, table.schema.n_columns).add_scores(table, held.scores, self.n_threads)
        return grown
