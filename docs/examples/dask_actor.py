"""Rounds of bucket finding on a Dask cluster, fenced by an accumulator's stamp.

An actor hosts a QuantileAccumulator. In each round, workers summarize their shards and send the
summaries to it with the round's stamp. One shard of round 0 is late: its summary arrives during
round 1, and is dropped instead of spoiling that round's buckets.
"""

import numpy as np
from distributed import Client, Event, LocalCluster

import ogive
from ogive import ops

EPSILON = 0.01


def send_summary(accumulator, stamp, shard, delayed_until=None):
    """Summarize a shard, whose values lie between 100 * stamp and 100 * (stamp + 1)."""
    values = np.random.default_rng([stamp, shard]).uniform(0, 100, 50_000) + 100 * stamp
    weights = np.ones(len(values))
    summaries = ops.make_quantile_summaries([values], [], [], [], weights, EPSILON)
    if delayed_until is not None:
        delayed_until.wait()
    return accumulator.add_prebuilt_summary(stamp, summaries.dense_summaries[0]).result()


def finish_round(accumulator, stamp):
    accumulator.flush(stamp, stamp + 1).result()
    _, buckets = accumulator.get_buckets(stamp + 1).result()
    print(f"round {stamp}: quartiles {buckets.round().astype(int).tolist()}")


def main(client):
    accumulator = client.submit(
        ogive.QuantileAccumulator, 0, EPSILON, 4, generate_quantiles=True, actor=True
    ).result()

    next_round = Event()
    straggler = client.submit(send_summary, accumulator, 0, 3, next_round)
    client.gather([client.submit(send_summary, accumulator, 0, shard) for shard in range(3)])
    finish_round(accumulator, 0)

    next_round.set()
    client.gather([client.submit(send_summary, accumulator, 1, shard) for shard in range(4)])
    print(f"straggler accepted: {straggler.result()}; dropped so far: {accumulator.stale_updates}")
    finish_round(accumulator, 1)


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        main(client)
