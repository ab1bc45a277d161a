"""Grows the trees of a round: one for each output, all from the scores that it began with."""

import math
from collections.abc import Sequence

from ogive._base import threads
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.entries import Entries
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.growing.grower import FEWEST_SHARED_VALUES, Grower
from ogive._boosting.model.forest import Tree
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._kernels.growing.cpu_backend import CpuBackend

_SMALL_TABLE = 2**18  # values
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
        n_values = len(rows.pairs) * model.schema.n_columns
        if rows.is_alone and FEWEST_SHARED_VALUES <= n_values <= _SMALL_TABLE:
            count = min(model.n_outputs, n_threads, _MOST_GROWERS)
        self.growers = [
            Grower(codes, model, own, settings, n_threads // count, numbers)
            for own in (rows, *(rows.with_own_pairs() for _ in range(count - 1)))
        ]
        self.held_rows: ScoredRows | None = None
        self.held_backends: list[CpuBackend] = []  # one for each grower

    def validate_on(self, codes: Codes | Entries, rows: ScoredRows) -> None:
        """Add each later tree to these rows' scores too."""
        self.held_rows = rows
        self.held_backends = [grower.backend_for(codes, rows) for grower in self.growers]

    def begin_round(self) -> float:
        """Return the training loss of the present scores. `grow` must follow this."""
        return self.growers[0].backend.gradients(0)

    def validation_loss(self) -> float:
        return self.held_backends[0].gradients(0) if self.held_backends else math.nan

    def grow(self, seed_tag: str) -> list[Tree]:
        outputs, count = range(len(self.rows.scores)), len(self.growers)
        trees: dict[int, Tree] = {}

        def grow_share(index: int) -> None:
            grower = self.growers[index]
            for output in outputs[index::count]:
                if output:  # those of output 0 came with the loss
                    threads.heed_interrupt()
                    grower.backend.gradients(output)
                trees[output] = tree = grower.grow(seed_tag, output)
                if (held := self.held_rows) is not None:
                    grower.apply(self.held_backends[index], tree.value, held.scores[output])

        threads.run(grow_share, count, count)
        return [trees[output] for output in outputs]
