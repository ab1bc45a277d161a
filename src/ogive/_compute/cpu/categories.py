"""Folds category columns into their summaries. Blocks follow from the rows alone."""

from collections.abc import Mapping

from ogive._base import threads
from ogive._input import Weights
from ogive._input.categories import Categories
from ogive._kernels.sketch.categories import CategorySummary

_BLOCK_ROWS = 2**17
_TASKS = 64  # whose summaries are held at once


def fold_categories(
    summaries: Mapping[int, CategorySummary],
    most: int,
    columns: Mapping[int, Categories],
    weights: Weights,
    n_threads: int | None,
) -> dict[int, CategorySummary]:
    """Return new summaries, of at most `most` values, that also hold these columns' rows."""
    folded = dict(summaries)
    tasks = [
        (place, rows)
        for place, column in columns.items()
        for rows in threads.spans(column.n_rows, max(_BLOCK_ROWS, 2 * most))
    ]
    n_threads = threads.thread_count(n_threads, sum(each.n_rows for each in columns.values()))
    blocks: dict[int, CategorySummary] = {}

    def summarize(index: int) -> None:
        place, rows = wave[index]
        read = weights.read(rows)
        with columns[place].reading(rows) as parts:
            blocks[index] = CategorySummary.of_cells(parts, read, most)

    for span in threads.spans(len(tasks), max(_TASKS, n_threads)):
        threads.run(summarize, len(wave := tasks[span]), n_threads)
        for index, (place, _) in enumerate(wave):
            folded[place] = folded[place].merged(blocks.pop(index), most)
    return folded
