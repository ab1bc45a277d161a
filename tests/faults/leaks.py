"""Repeat every operation, and fail if memory grows once the first tenth has warmed it up.

PYTHONPATH=tests python -m faults.leaks --updates 1000000 --creations 100000
"""

import argparse
import contextlib
import gc
import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import scipy.sparse
from faults.specimens import make_rows, make_specimens

import ogive
from ogive import ops
from ogive.prometheus import Collector
from ogive.sklearn import QuantileTransformer

MOST_BLOCKS = 200  # of Python's allocator; its free lists and caches wander by less
MOST_BYTES = 2**22


def make_untidy(n_rows):
    steps = np.arange(n_rows)
    tags = [f"tag {step % 13}" for step in steps]
    return pa.table({"x": make_rows(n_rows, 1)[:, 0], "tag": tags, "at": steps.astype("M8[us]")})


def updates():
    """Long-lived objects, whose size is bounded."""
    rows = make_rows(100_000, 2)
    # Fresh views, since NumPy keeps a note on each array that has lent its buffer.
    batches = (rows[start % len(rows) :][:100] for start in itertools.count(0, 100))
    sketch, accumulator = ogive.Sketch(0.01), ogive.QuantileAccumulator(0, 0.01, 8)
    bins = ogive.Sketch().update(rows).bins(16)
    histogram, ones = ogive.Histogram(bins), np.ones(100)
    single, keys = ogive.Sketch(0.01), np.arange(100) % 7
    untidy, kinds = make_untidy(100), ogive.Sketch(0.01, tails=0.1, max_categories=8)
    model = ogive.Booster(n_trees=2).fit(untidy, keys)
    row = untidy.to_pylist()[1]
    return {
        "Categories, times, tails": lambda: kinds.update(untidy),
        "One row": lambda: (model.predict_one(row), model.bins.transform_one(row)),
        "One value, decay": lambda: single.decay(0.9).update(rows[0, 0]).quantile(0.5),
        "Sketch.update": lambda: sketch.update(next(batches), ones),
        "Histogram.update": lambda: histogram.update(bins.transform(next(batches)), ones, ones),
        "add_summary": lambda: accumulator.add_summary(0, next(batches)[:, 0], ones),
    }


def creations():
    """Objects made, used and dropped, on the paths that fail too."""
    rows, ones = make_rows(40, 3), np.ones(40)
    saved = itertools.cycle([thing.to_bytes() for thing in make_specimens().values()])
    names = map(str, itertools.count())

    def sketch():
        made = ogive.Sketch().update(rows)
        with contextlib.suppress(ValueError):
            made.update(rows, -ones)
        bins = (made + made).bins(4)
        made.rank(made.quantile(0.5))
        ogive.compare(
            made[0],
            ogive.GroupedSketch().update(("a long key's part", 1), rows)["a long key's part", 1][0],
        )
        ogive.Histogram(bins).update(bins.transform(rows), ones, ones)

    def accumulator():
        made = ogive.QuantileAccumulator(0, 0.01, 4, shared_name=next(names))
        [summary], _ = ops.make_quantile_summaries([rows[:, 0]], [], [], [], ones, 0.01)
        made.add_prebuilt_summary(0, summary)
        with contextlib.suppress(ogive.StaleStampError):
            made.flush(5, 6)
        made.flush(0, 1)
        made.resource_handle.destroy()

    return {
        "Sketch, Bins, Histogram": sketch,
        "QuantileAccumulator": accumulator,
        "Booster": lambda: (
            ogive.Booster(n_trees=1, max_depth=2).fit(rows, ones.cumsum()).predict(rows)
        ),
        "from_bytes": lambda: ogive.from_bytes(next(saved)),
    }


def long_jobs(folder):
    """Work that takes milliseconds, and so is repeated less often."""
    untidy, labels = make_untidy(60), np.arange(60) % 4
    thin = scipy.sparse.csr_array(np.eye(60, 3))
    growth = {"n_trees": 1, "max_leaves": 3, "subsample": 0.8, "smoothing": 1, "replay": 50}
    lines = (json.dumps(row, default=str) for row in untidy.to_pylist())
    (folder / "rows.jsonl").write_text("\n".join(lines))
    pyarrow.csv.write_csv(untidy, folder / "rows.csv")
    with pa.ipc.new_stream(folder / "rows.arrows", untidy.schema) as writer:
        writer.write_table(untidy)
    paths, tables = itertools.cycle(sorted(folder.iterdir())), itertools.cycle([untidy, thin])

    def learn():
        table, model = next(tables), ogive.Booster("absolute_error", **growth)
        model.update(table, labels).update(table, labels).predict(table)

    window, rows = ogive.Window(ogive.GroupedSketch(0.01), panes=4), make_rows(60, 2)

    def regroup():
        groups = ogive.GroupedSketch(0.01)
        for number in range(60):
            groups.update((f"a long key's part: {number % 7}", number), {"x": number, "tag": "é"})
        groups.drop(groups.keys[:9]).rollup(0).rollup([]).select(None).quantile(0.5)

    timed = ogive.Window(ogive.GroupedSketch(0.01), panes=4, step=np.timedelta64(1, "m"))
    collector, minutes = Collector("wait", timed), itertools.count()

    def follow_the_clock():
        now = np.datetime64(next(minutes), "m")
        timed.update(labels, rows, times=now - labels * 2).update(0, rows[:1], times=now)
        assert list(collector.collect())

    total, part = ogive.Accumulator(ogive.Sketch()), ogive.Sketch().update(rows)

    def gather():
        stamp = total.stamp_token
        for key in (2, 0, ("file", 1), 1, 2):
            total.add(stamp, part.to_bytes(), once=key)
        with contextlib.suppress(ogive.InvalidArgumentError):
            total.add(stamp, ogive.GroupedSketch(), once=3)
        total.flush(stamp, stamp + 1)

    def coarsen():
        bins = part.bins(like=part.bins(16))
        histogram = ogive.Histogram(bins).update(bins.transform(rows), labels - 1.5, np.ones(60))
        histogram.best_bins(4).boundaries(dtype="float32")

    def map_ranks():
        transformer = QuantileTransformer().fit(rows)
        transformer.inverse_transform(transformer.transform(rows))

    return {
        "Event time, scraped": follow_the_clock,
        "Accumulator": gather,
        "Kept and best bins": coarsen,
        "QuantileTransformer": map_ranks,
        "Booster.update": learn,
        "Events and rollups": regroup,
        "Files": lambda: ogive.sketch(next(paths), by="tag"),
        "Window of groups": lambda: window.update(labels, rows).advance().merged().max,
    }


def measure_after(step, count):
    for _ in range(count):
        step()
    sys._clear_type_cache()  # it keeps up to 4,096 attribute names alive
    gc.collect()
    pa.default_memory_pool().release_unused()  # or its free pages come and go by megabytes
    return np.array([sys.getallocatedblocks(), psutil.Process().memory_info().rss])


def growth(step, count):
    """Return the Python blocks and resident bytes gained."""
    first = measure_after(step, count // 10)
    measure_after(step, count)
    # The least of a few looks, since a buffer fills and empties.
    return np.min([measure_after(step, 20) for _ in range(8)], axis=0) - first


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--updates", type=int, default=1_000_000)
    parser.add_argument("--creations", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return leaks(
            (updates(), options.updates),
            (creations(), options.creations),
            (long_jobs(Path(folder)), options.creations // 10),
        )


def leaks(*plans):
    leaked = False
    for steps, count in plans:
        gc.freeze()
        for name, step in steps.items():
            blocks, resident = growth(step, count)
            print(f"{name} x {count:,}: {blocks:+,} blocks, {resident:+,} bytes", flush=True)
            leaked |= bool(blocks > MOST_BLOCKS or resident > MOST_BYTES)
    return leaked


if __name__ == "__main__":
    sys.exit(main())
