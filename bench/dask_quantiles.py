"""ogive.dask.sketch beside Dask's own quantiles, on two worker processes."""

from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait
from harness import best_time, make_table, print_table
from numpy.typing import NDArray

import ogive.dask

N_ROWS, N_COLUMNS, N_PARTITIONS = 8_000_000, 8, 16
SHARES = np.arange(1, 100) / 100


def rank_error(ordered: NDArray[Any], answers: NDArray[Any]) -> float:
    """The furthest that any share lies from the ranks of its answer."""
    worst = 0.0
    for column, values in zip(ordered, np.asarray(answers).T, strict=True):
        below = np.searchsorted(column, values, "left") / N_ROWS
        through = np.searchsorted(column, values, "right") / N_ROWS
        worst = max(worst, (below - SHARES).max(), (SHARES - through).max())
    return worst


def measure(work: Callable[[], Any], ordered: NDArray[Any]) -> tuple[float, float]:
    error = rank_error(ordered, work())  # also warms the workers up
    return best_time(work, repeats=3), error


def rows(client: Client, order: str, table: NDArray[Any], ordered: NDArray[Any]) -> Iterator[Any]:
    parts = client.scatter(np.split(table, N_PARTITIONS))
    shape = (N_ROWS // N_PARTITIONS, N_COLUMNS)
    array = da.concatenate([da.from_delayed(part, shape, table.dtype) for part in parts])
    frame = dd.from_dask_array(array, columns=list("abcdefgh")).persist()
    wait(frame)
    for data, name, peer in [
        (frame, "DataFrame.quantile", lambda: frame.quantile(list(SHARES)).compute()),
        (array, "array.quantile", lambda: da.quantile(array, SHARES, axis=0).compute()),
    ]:
        ours, our_error = measure(lambda d=data: ogive.dask.sketch(d).quantile(SHARES), ordered)
        theirs, their_error = measure(peer, ordered)
        times = f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"
        yield order, f"`{name}`", *times, f"{our_error:.5f}", f"{their_error:.5f}"


def main() -> None:
    table = make_table(N_ROWS, N_COLUMNS)
    ordered = np.sort(np.ascontiguousarray(table.T))
    tables = {"shuffled": table, "sorted": np.ascontiguousarray(ordered.T)}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        print_table(
            ["Rows", "Dask's method", "ogive", "Dask", "Speed-up", "ogive's error", "Dask's error"],
            (row for order in tables for row in rows(client, order, tables[order], ordered)),
        )


if __name__ == "__main__":
    main()
