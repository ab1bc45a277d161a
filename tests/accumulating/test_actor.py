"""An accumulator as a Dask actor, among workers that fail."""

import os
import subprocess
import sys

import numpy as np
from distributed import Client, Event, LocalCluster

import ogive

N_SHARDS, N_ROWS = 8, 5000


def test_each_part_counts_once_through_deaths_repeats_delays_and_a_restart(tmp_path):
    def sketch_of(stamp, shard):
        return ogive.Sketch(0.01).update(np.random.default_rng([stamp, shard]).normal(size=N_ROWS))

    def send(total, stamp, shard, parent=None, after=None):
        if after is not None:
            after.wait()
        was_taken = total.add(stamp, sketch_of(stamp, shard).to_bytes(), once=shard).result()
        if parent is not None and os.getpid() != parent:
            os._exit(1)  # after the part came, and before Dask learns that it did
        return was_taken

    def unbroken(stamp):
        total = ogive.Accumulator(ogive.Sketch(0.01), stamp)
        for shard in range(N_SHARDS):
            total.add(stamp, sketch_of(stamp, shard), once=shard)
        return total.flush(stamp, stamp + 1).to_bytes()

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["threads_per_worker"] = 2
    with (
        LocalCluster(n_workers=3, processes=False, protocol="tcp://", **options) as cluster,
        Client(cluster) as client,
    ):

        def submit(worker, *call, **more):
            return client.submit(*call, workers=[worker], pure=False, **more)

        total = submit(0, ogive.Accumulator, ogive.Sketch(0.01), actor=True).result()
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--name=mortal", "--no-nanny", "--no-dashboard"]
        with subprocess.Popen(command, cwd=tmp_path) as mortal:  # the only one in its own process
            try:
                client.wait_for_workers(4, timeout=60)
                retried = submit("mortal", send, total, 0, 5, os.getpid(), allow_other_workers=True)
                assert retried.result(60) is False and mortal.wait(60) == 1
            finally:
                mortal.kill()
        retried.release()  # or Dask would run it again, against the actor that is lost below
        repeats = [submit(1, send, total, 0, shard) for shard in [7, 1, 7, 5, 1, 2]]
        assert sum(client.gather(repeats)) == 3
        total.save(tmp_path / "total.ogive").result()
        assert submit(1, send, total, 0, 3).result()  # which the checkpoint lacks

        cluster.sync(cluster.workers[0].close)
        total = submit(2, ogive.load, tmp_path / "total.ogive", actor=True).result()
        assert total.pending(range(N_SHARDS)).result() == [0, 3, 4, 6]
        straggler = submit(1, send, total, 0, 4, None, next_round := Event())
        assert sum(client.gather([submit(1, send, total, 0, i) for i in range(N_SHARDS)])) == 4
        merged = total.flush(0, 1).result()
        assert merged.count == N_SHARDS * N_ROWS and merged.to_bytes() == unbroken(0)

        next_round.set()
        assert straggler.result(60) is False and total.stale_updates == 1
        assert all(client.gather([submit(1, send, total, 1, i) for i in range(N_SHARDS)[::-1]]))
        assert total.flush(1, 2).result().to_bytes() == unbroken(1)
