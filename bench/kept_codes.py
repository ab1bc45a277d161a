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
    """[months, columns]: the share of rows that a month's bins and the next code differently."""
    steps = zip(itertools.pairwise(bins), rows, strict=False)
    return np.array([(a.transform(X) != b.transform(X)).mean(axis=0) for (a, b), X in steps])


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
    for heading, names, axis in ("Month", range(2, 13), 2), ("Column", COLUMNS, 1):
        rows = zip(names, shares.mean(axis).T, strict=True)
        print_table([heading, *found], ([name, *(f"{x:.2%}" for x in own)] for name, own in rows))
    last = (chain(ways["so far"][0], keep=keep)[-1] for keep in (False, True))
    sizes = ([len(edges) + 1 for edges in bins.edges] for bins in last)
    print_table(["Bins in December", "afresh", "like="], zip(COLUMNS, *sizes, strict=True))


if __name__ == "__main__":
    main()
