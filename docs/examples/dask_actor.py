"""Rounds of sketching on a Dask cluster, in which every shard counts once.

An actor hosts an Accumulator. In each round, workers sketch their shards and send the sketches to
it with the round's stamp. In round 0 every shard is sent twice, as by a retry, and one more is
late: it arrives during round 1, and is dropped instead of spoiling that round.
"""

import numpy as np
from distributed import Client, Event, LocalCluster

import ogive


def send(total, stamp, shard, delayed_until=None):
    """Sketch a shard, whose values lie between 100 * stamp and 100 * (stamp + 1)."""
    values = np.random.default_rng([stamp, shard]).uniform(0, 100, 50_000) + 100 * stamp
    part = ogive.Sketch().update(values)
    if delayed_until is not None:
        delayed_until.wait()
    return total.add(stamp, part, once=shard).result()


def run_round(client, total, stamp, shards):
    taken = client.gather([client.submit(send, total, stamp, each, pure=False) for each in shards])
    merged = total.flush(stamp, stamp + 1).result()
    quartiles = merged.quantile([0.25, 0.5, 0.75]).round().astype(int).tolist()
    print(f"round {stamp}: {sum(taken)} of {len(taken)} parts, {merged.count} rows, {quartiles}")


def main(client):
    total = client.submit(ogive.Accumulator, ogive.Sketch(), actor=True).result()
    next_round = Event()
    straggler = client.submit(send, total, 0, 3, next_round)
    run_round(client, total, 0, [0, 1, 2, 0, 1, 2])

    next_round.set()
    print(f"straggler accepted: {straggler.result()}; dropped so far: {total.stale_updates}")
    run_round(client, total, 1, [0, 1, 2, 3])


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        main(client)
