"""The codes that change as the flights' bins are cut again each month, with `like=` or not."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from harness import print_table
from public_sets import flights

import ogive

COLUMNS = ["dep_delay", "air_time", "distance", "sched_dep_time", "carrier", "dest", "tailnum"]


def chain(sketches: list[ogive.Sketch], *, keep: bool) -> list[ogive.Bins]:
    found = [sketches[0].bins()]
    for sketch in sketches[1:]:
        found.append(sketch.bins(like=found[-1] if keep else None))
    return found


def changes(bins: list[ogive.Bins], rows: list[pd.DataFrame]) -> Any:
    """Of the rows behind each month's bins, the share with a cell that the next code differently.

    It is [months, columns + 1]: in each column, and last in any.
    """
    steps = zip(itertools.pairwise(bins), rows, strict=False)
    differ = (a.transform(X) != b.transform(X) for (a, b), X in steps)
    return np.array([[*each.mean(axis=0), each.any(axis=1).mean()] for each in differ])


def main() -> None:
    _, table, _ = flights(["month", *COLUMNS], None)
    months = [rows[COLUMNS] for _, rows in table.groupby("month")]
    alone = [ogive.Sketch().update(rows) for rows in months]
    so_far = [pd.concat(months[:stop]) for stop in range(1, 13)]
    ways = {"so far": (list(itertools.accumulate(alone)), so_far), "alone": (alone, months)}
    found = {
        f"{name}, {'like=' if keep else 'afresh'}": changes(chain(sketches, keep=keep), rows)
        for name, (sketches, rows) in ways.items()
        for keep in (False, True)
    }
    shares = np.array([*found.values()])
    by_month = ("Month", range(2, 13), shares[..., :-1].mean(axis=2))
    for heading, names, means in by_month, ("Column", [*COLUMNS, "any"], shares.mean(axis=1)):
        rows = zip(names, means.T, strict=True)
        print_table([heading, *found], ([name, *(f"{x:.2%}" for x in own)] for name, own in rows))
    last = (chain(ways["so far"][0], keep=keep)[-1] for keep in (False, True))
    sizes = ([len(edges) + 1 for edges in bins.edges] for bins in last)
    print_table(["Bins in December", "afresh", "like="], zip(COLUMNS, *sizes, strict=True))


if __name__ == "__main__":
    main()
