"""ogive.dask.fit beside xgboost.dask: 100 logistic trees of depth 6, on worker processes.

python bench/dask_training.py [speed] [traffic]
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
import psutil
import xgboost.dask
from boosters import Predictor, make_labels, mean_loss, xgboost_settings
from distributed import Client, LocalCluster, get_client
from harness import make_table, print_table
from xgboost.collective import Config

import ogive.dask
from ogive._boosting.cluster.exchange import Exchange

HOST, N_PARTITIONS = "127.0.0.1", 8


@contextmanager
def cluster_with(n_workers: int, n_rows: int) -> Iterator[tuple[Any, Any]]:
    """Rows and labels, dealt evenly to workers of one thread each."""
    table = make_table(n_rows)
    local = {"host": HOST, "dashboard_address": f"{HOST}:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=n_workers, **local) as cluster, Client(cluster) as client:
        workers = sorted(client.nthreads())

        def deal(array: Any) -> Any:
            chunks = []
            for index, part in enumerate(np.split(array, N_PARTITIONS)):
                future = client.scatter(part, workers=[workers[index % n_workers]])
                chunks.append(da.from_delayed(future, part.shape, part.dtype))
            return da.concatenate(chunks)

        rows = deal(table), deal(make_labels(table))
        for train in TRAINERS.values():  # the workers import both libraries
            train(*rows, 1)
        yield rows


def train_ogive(X: Any, y: Any, n_trees: int) -> Predictor:
    return ogive.dask.fit(ogive.Booster("logistic", n_trees=n_trees), X, y).predict


def train_xgboost(X: Any, y: Any, n_trees: int) -> Predictor:
    client, settings = get_client(), xgboost_settings("logistic", 1)
    matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=255)
    local = Config(tracker_host_ip=HOST)
    output = xgboost.dask.train(client, settings, matrix, n_trees, coll_cfg=local)
    return output["booster"].inplace_predict


TRAINERS = {"`ogive.dask.fit`": train_ogive, "`xgboost.dask`": train_xgboost}


def speed() -> None:
    test = make_table(250_000, seed=1)
    truth, seconds, losses = make_labels(test, seed=1), dict.fromkeys(TRAINERS, np.inf), {}
    with cluster_with(2, 1_000_000) as rows:
        for name, train in [*TRAINERS.items()] * 2:
            start = time.perf_counter()
            predict = train(*rows, 100)
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            losses[name] = mean_loss("logistic", truth, predict(test))
    ours = next(iter(seconds.values()))
    print_table(
        ["Library", "Training", "Over ogive", "Test loss"],
        ([n, f"{s:.1f} s", f"{s / ours:.1f}x", f"{losses[n]:.4f}"] for n, s in seconds.items()),
    )


def record_sums() -> None:
    """Have this worker note the size of every array that it adds up with the others."""
    allreduce, Exchange.sizes = Exchange.allreduce, []

    def noting(exchange: Exchange, sums: Any) -> None:
        Exchange.sizes.append(sums.nbytes)
        allreduce(exchange, sums)

    Exchange.allreduce = noting


def traffic_row(n_workers: int, n_rows: int, n_trees: int = 20) -> list[Any]:
    """What `n_trees` more trees add, so that the start of a training does not count."""

    def counters() -> Any:
        sizes = next(iter(get_client().run(lambda: Exchange.sizes).values()))
        return np.array([len(sizes), sum(sizes), psutil.net_io_counters(True)["lo"].bytes_sent])

    def cost(train: Any, count: int) -> Any:
        before = counters()
        train(*rows, count)
        return counters() - before

    with cluster_with(n_workers, n_rows) as rows:
        get_client().run(record_sums)
        ours, theirs = ((cost(t, n_trees + 1) - cost(t, 1)) / n_trees for t in TRAINERS.values())
    megabytes = (f"{each / 1e6:.1f}" for each in (*ours[1:], theirs[2]))
    return [n_workers, f"{n_rows:,}", f"{ours[0]:.0f}", *megabytes]


def traffic() -> None:
    header = ["Workers", "Rows", "Round trips", "MB added up", "MB sent in all", "XGBoost's MB"]
    print_table(header, (traffic_row(*each) for each in [(2, 10**5), (2, 10**6)]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, traffic)}
    for name in sys.argv[1:] or parts:
        parts[name]()
