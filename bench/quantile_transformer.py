"""QuantileTransformer beside scikit-learn's: python bench/quantile_transformer.py"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import best_time, make_table, print_table
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn import preprocessing

from ogive.sklearn import QuantileTransformer

N_COLUMNS = 16


def rank_error(transformer: Any, table: NDArray[Any]) -> float:
    """The farthest that a value's share lies from the range of its true ranks, in four columns."""
    shares, worst = transformer.transform(table[:20_000])[:, :4].astype(float), 0.0
    if transformer.output_distribution == "normal":
        shares = ndtr(shares)
    for found, values in zip(shares.T, table.T, strict=False):
        ordered, asked = np.sort(values), values[:20_000]
        low, high = (np.searchsorted(ordered, asked, s) / len(values) for s in ("left", "right"))
        worst = max(worst, np.maximum(low - found, found - high).max())
    return worst


def rows(table: NDArray[Any]) -> Iterator[list[str]]:
    timed = partial(best_time, repeats=20, patience=0.3)
    for output in ("uniform", "normal"):
        both = (
            QuantileTransformer(output),
            preprocessing.QuantileTransformer(output_distribution=output, random_state=0),
        )
        works = {"`fit`, 500,000": lambda each: partial(each.fit, table)}
        for n_rows in (1, 100, 10_000, len(table)):
            works[f"`transform`, {n_rows:,}"] = lambda each, n=n_rows: partial(
                each.transform, table[:n]
            )
        works["`inverse_transform`, 100,000"] = lambda each: partial(
            each.inverse_transform, each.transform(table[:100_000])
        )
        works["`fit_transform`, 1,000"] = lambda each: partial(each.fit_transform, table[:1000])
        for name, work in works.items():
            ours, theirs = (timed(work(each)) for each in both)
            errors = ""
            if name.startswith("`fit`"):
                errors = "{:.1e}; {:.1e}".format(*(rank_error(each, table) for each in both))
            yield [
                output,
                name,
                f"{1e3 * ours:.3g}",
                f"{1e3 * theirs:.4g}",
                f"{theirs / ours:.1f}x",
                errors,
            ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    header = ["Output", "Call, rows", "ogive, ms", "scikit-learn, ms", "Faster by", "Rank errors"]
    print_table(header, rows(make_table(500_000, N_COLUMNS)))
