"""The heaviest of 255 bins, over an even one, by the size of the data and the way it is fed."""

from collections.abc import Iterator

import numpy as np
from harness import make_table, make_weights, print_table

import ogive

# Rows, rows in a batch, and whether each batch has a sketch of its own that is merged in.
CASES = [
    *((n_rows, n_rows, False) for n_rows in (10**4, 10**5, 3 * 10**5, 10**6, 5 * 10**6, 10**7)),
    (10**5, 1000, False),
    (10**6, 10_000, False),
    (5 * 10**6, 10**6, False),
    (10**6, 125_000, True),
    (10**6, 10_000, True),
]


def rows() -> Iterator[list[object]]:
    for n_rows, batch_rows, merges in CASES:
        table, found = make_table(n_rows, 3), []
        for weights in (None, make_weights(n_rows)):
            sketch = ogive.Sketch()
            for start in range(0, n_rows, batch_rows):
                own = slice(start, start + batch_rows)
                batch = table[own], None if weights is None else weights[own]
                sketch.merge(ogive.Sketch().update(*batch)) if merges else sketch.update(*batch)
            loads = [np.bincount(codes, weights) for codes in sketch.bins().transform(table).T]
            found.append(f"{max(255 * load.max() / load.sum() for load in loads):.3f}")
        way = f"{n_rows // batch_rows} {'merged sketches' if merges else 'batches'}"
        yield [f"{n_rows:,}", "One batch" if batch_rows == n_rows else way, *found]


if __name__ == "__main__":
    print_table(["Rows", "Fed as", "Unweighted", "Weighted"], rows())
