"""Fuzz ogive's readers under a memory cap. A crash, hang or unexpected error fails the run.

    PYTHONPATH=tests python -m faults.fuzz checkpoints --seconds 600

The other targets are messages, tables, json, times, records, pipes and limits.

A case depends only on its number, so `--first N --cases 1` repeats one. To find the number behind
a crash, run again with `--verbose`.
"""

import argparse
import collections
import contextlib
import faulthandler
import itertools
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from faults import damage, json_lines, limits_files, live_lines, readers
from faults.isolation import cap_memory
from faults.specimens import exercise, make_rows, make_specimens

import ogive
from ogive import ops
from ogive._tensorflow import messages

DATA = Path(__file__).parents[1] / "data"
MEMORY_CAP = 2**29
HANG_SECONDS = 30
ENTRY_FIELDS = ("value", "weight", "min_rank", "max_rank")


class Checkpoints:
    def __init__(self):
        self.seeds = [thing.to_bytes() for thing in make_specimens().values()]
        self.seeds += [path.read_bytes() for path in sorted(DATA.glob("format-[12]/*.ogive"))]

    def run(self, rng):
        """Return whether the damaged input was accepted."""
        seed, sealed = rng.choice(self.seeds), rng.random() < 0.9
        data = (damage.damage_checkpoint if sealed else damage.damage_bytes)(rng, seed)
        try:
            thing = ogive.from_bytes(data)
        except ogive.CheckpointError:
            return False
        assert sealed or data == seed, "the checksum missed a change"
        exercise(thing)
        return True


class Messages:
    def __init__(self):
        self.types = messages.messages()
        self.summaries = [
            ops.make_quantile_summaries([rows], [], [], [], np.ones(len(rows)), 0.1)[0][0]
            for rows in (make_rows(1, 1), make_rows(9, 1), make_rows(30_000, 1))
        ]
        self.boards = [
            ops.scalar_summary(["loss", "rate"], [0.5, 2.0]),
            ops.histogram_summary("weights", [-1.0, 0.0, 3.0]),
        ]

    def run(self, rng):
        """Return whether the damaged input was accepted."""
        return rng.choices([self.accumulate, self.merge, self.configure], [8, 1, 1])[0](rng)

    def accumulate(self, rng):
        accumulator = ogive.QuantileAccumulator(
            0, rng.choice([0, 0.01, 0.3]), 4, generate_quantiles=rng.random() < 0.5
        )
        accumulator.add_prebuilt_summary(0, rng.choice([b"", *self.summaries]))
        before, as_stream = accumulator.to_bytes(), rng.random() < 0.3
        message = self.damaged_summary(rng)
        if as_stream:
            levels = [message, *rng.choices([message, self.types.QuantileSummaryState()], k=2)]
            message = self.types.QuantileStreamState(summaries=levels)
        data = message.SerializeToString()
        if rng.random() < 0.2:
            data = damage.damage_bytes(rng, data)
        try:
            if as_stream:
                accumulator.deserialize(1, data, False, [])
            else:
                accumulator.add_prebuilt_summary(0, data)
        except ogive.InvalidArgumentError:
            assert accumulator.to_bytes() == before
            return False
        exercise(accumulator)
        return True

    def damaged_summary(self, rng):
        message = self.types.QuantileSummaryState.FromString(rng.choice(self.summaries))
        if rng.random() < 0.5:  # as TensorFlow writes it: entries alone
            rows = [[getattr(entry, name) for name in ENTRY_FIELDS] for entry in message.entries]
            rows = damage.damage_array(rng, np.array(rows, np.float32)).ravel()
            rows = rows[: rows.size // 4 * 4].reshape(-1, 4).astype(float).tolist()
            entries = [dict(zip(ENTRY_FIELDS, row, strict=True)) for row in rows]
            return self.types.QuantileSummaryState(entries=entries)
        message.ogive_sketch = damage.damage_checkpoint(rng, message.ogive_sketch)
        try:  # make the entries agree with the damage, so that it gets past their comparison
            summary = ogive.from_bytes(message.ogive_sketch)._state.summaries[0]
            return message.FromString(messages.encode_summary(summary, 0.1))
        except (ValueError, AttributeError):
            return message

    def merge(self, rng):
        inputs = [self.boards[0], damage.damage_bytes(rng, rng.choice(self.boards))]
        try:
            merged = ops.merge_summary(inputs)
        except ogive.InvalidArgumentError:
            return False
        assert ops.merge_summary([merged]) == merged
        return True

    def configure(self, rng):
        config = self.types.QuantileConfig(
            eps=rng.choice(damage.FLOATS), num_quantiles=rng.choice(damage.INTEGERS)
        ).SerializeToString()
        config = rng.choice([config, damage.damage_bytes(rng, config)])
        try:
            [buckets], _ = ops.quantile_buckets([[3, 1, 2]], [], [], [], [1, 1, 1], [config], [])
        except ogive.InvalidArgumentError:
            return False
        assert (buckets[0], buckets[-1]) == (1, 3)
        return True


TARGETS = {"checkpoints": Checkpoints, "messages": Messages}
TARGETS |= {"tables": readers.Tables, "times": readers.Times, "records": readers.Records}
TARGETS |= {"json": json_lines.JsonLines, "pipes": live_lines.LiveLines}
TARGETS |= {"limits": limits_files.LimitsFiles}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    pa.set_memory_pool(pa.system_memory_pool())  # the others reserve more than the cap at once
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return fuzz(options)


def fuzz(options):
    target, tally, failures = TARGETS[options.target](), collections.Counter(), {}
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    faulthandler.enable()
    deadline = time.monotonic() + options.seconds
    for case in itertools.islice(itertools.count(options.first), options.cases):
        if time.monotonic() > deadline:
            break
        if options.verbose:
            print(case, flush=True)
        cap_memory(
            MEMORY_CAP
        )  # for each case, as stacks and arenas of threads are never given back
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            tally["accepted" if target.run(random.Random(case)) else "refused"] += 1
        except Exception as error:
            tally["failed"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = frame.filename, frame.lineno, re.sub(r"\S*[\d'/]\S*", "", str(error))[:40]
            if failures.setdefault(kind, case) == case:
                print(f"case {case}: {traceback.format_exc()}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{tally[outcome]} {outcome}" for outcome in ("accepted", "refused", "failed")))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
