"""Groups beside their peers: batches, single events, memory, and new groups from old.

python bench/keys.py [batches events live million memory regrouping]
"""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import datasketches
import numpy as np
import polars as pl
from harness import best_time, in_turns, print_table

import ogive

RANDOM = np.random.default_rng(0)
MILLION_KEYS = """
import re, time, numpy as np, pyarrow as pa, pyarrow.compute as pc, ogive
def peak():
    return int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) // 977
random, groups, seconds, before = np.random.default_rng(0), ogive.GroupedSketch(), 0, peak()
for _ in range(10):
    for keys in np.split(random.permutation(10**6), 10):
        keys = {keys}
        values, start = random.normal(size=len(keys)), time.perf_counter()
        {feed}
        seconds += time.perf_counter() - start
assert groups.quantile(0.99).shape == (10**6,)
print(f"{{seconds:.1f}}", peak() - before, peak())
"""


def batches() -> None:
    def rows(n_rows: int, n_keys: int) -> Iterator[list[str]]:
        numbers = RANDOM.integers(0, n_keys, n_rows)
        values = RANDOM.lognormal(3, 1.25, n_rows).astype(np.float32)
        frame = pl.DataFrame({"id": numbers, "x": values, "host": numbers % 100}).with_columns(
            path=pl.format("/api/items/{}", "id"), route=pl.format("/route/{}", pl.col("id") // 100)
        )
        parts = np.split(values[numbers.argsort()], np.bincount(numbers).cumsum()[:-1])

        def with_kll() -> list[float]:
            sketches = {}
            for key, own in enumerate(parts):
                if len(own):
                    sketches[key] = datasketches.kll_floats_sketch(200)
                    sketches[key].update(own)
            return [sketch.get_quantile(0.99) for sketch in sketches.values()]

        def row(name: str, by: Any) -> list[str]:
            own, kll, polars = in_turns(
                lambda: ogive.GroupedSketch().update(frame[by], values).quantile(0.99),
                with_kll,
                lambda: frame.group_by(by).agg(pl.col("x").quantile(0.99)),
            )
            pairs = ((f"{each * 1000:.2f}", f"{each / own:.1f}x") for each in (kll, polars))
            cells = (cell for pair in pairs for cell in pair)
            return [f"{n_rows:,}", f"{n_keys:,}", name, f"{own * 1000:.2f}", *cells]

        kinds = {"Integers": "id", "Text": "path", "Text and an integer": ["route", "host"]}
        return (row(*each) for each in kinds.items())

    sizes = (1_000_000, 10_000), (100_000, 10_000), (1000, 100)
    headings = "ogive, ms", "Dict of KLL, ms", "Over ogive", "Polars, ms", "Over ogive"
    print_table(["Rows", "Keys", "Kind", *headings], (row for size in sizes for row in rows(*size)))


def feed_groups(events: Sequence[tuple[Any, Any, Any]], groups: Any) -> None:
    for key, value, weight in events:
        groups.update(key, value, weight)
    assert groups.count.size  # so that no work is left waiting


def feed_dict(events: Sequence[tuple[Any, Any, Any]], sketches: Any) -> None:
    for key, value, weight in events:
        sketches[key].update(value, weight)


def print_events(cases: dict[str, tuple[Any, Any, Any, bool]], repeats: int) -> None:
    """Each case has keys, values and weights, and whether they have been fed once before."""

    def row(name: str, keys: Any, values: Any, weights: Any, is_warm: bool) -> list[str]:
        events = list(zip(keys, values, weights or [None] * len(keys), strict=True))

        def cost(feed: Callable[[Any, Any], None], target: Any) -> float:
            feed(events, target) if is_warm else None
            return best_time(lambda: feed(events, target), 1) / len(events) * 1e9

        costs = [
            (cost(feed_groups, ogive.GroupedSketch()), cost(feed_dict, defaultdict(ogive.Sketch)))
            for _ in range(repeats)
        ]
        own, theirs = np.min(costs, axis=0)
        return [name, f"{own:,.0f}", f"{theirs:,.0f}", f"{own / theirs:.2g}x"]

    headings = ["Events", "Groups, ns", "Dict of sketches, ns", "Groups over the dict"]
    print_table(headings, (row(name, *case) for name, case in cases.items()))


def events() -> None:
    n_events = 100_000
    numbers = RANDOM.integers(0, 100, n_events).tolist()
    values = RANDOM.lognormal(3, 1.25, n_events).tolist()
    paths = [f"/api/items/{number}" for number in numbers]
    pairs = [(f"/route/{number // 10}", number % 10) for number in numbers]
    rows = [{"ms": value, "bytes": 3 * value, "retries": 1} for value in values]
    tagged = [row | {"status": "ok" if row["ms"] < 100 else "slow"} for row in rows]
    cases = {
        "100 integer keys": (numbers, values, None, True),
        "100 text keys": (paths, values, None, True),
        "100 tuple keys": (pairs, values, None, True),
        "With a weight": (paths, values, values[::-1], True),
        "A dict of three numbers": (paths, rows, None, True),
        "A dict that also holds text": (paths, tagged, None, True),
        "Every key is new": ([f"user-{i}" for i in range(5000)], values[:5000], None, False),
    }
    print_events(cases, 2)


def live() -> None:
    def row(n_keys: int) -> list[str]:
        keys, values = RANDOM.integers(0, n_keys, 4000).tolist(), RANDOM.normal(size=3 * n_keys)

        def cost(then: Callable[[Any, int], object]) -> str:
            groups = ogive.GroupedSketch().update(np.arange(n_keys).repeat(3), values)
            seconds = best_time(lambda: [then(groups.update(key, key / 7), key) for key in keys], 1)
            return f"{seconds / len(keys) * 1e6:.1f}"

        works = (
            lambda groups, key: groups.decay(0.9999),
            lambda groups, key: key in groups,
            lambda groups, key: groups[key].quantile(0.99),
        )
        return [f"{n_keys:,}", *map(cost, works)]

    headings = "Keys", "Then `decay(0.9999)`, µs", "Then `in`", "Then `groups[key].quantile`"
    print_table(headings, map(row, (100, 10**4, 10**6)))


def million() -> None:
    """A million sketches take minutes to make, so the dict's keys share a thousand."""
    keys = [f"customer-{number}" for number in RANDOM.permutation(10**6).tolist()]
    events = list(
        zip(keys, RANDOM.normal(size=len(keys)).tolist(), [None] * len(keys), strict=True)
    )
    shared = [ogive.Sketch() for _ in range(1000)]
    sketches, groups = {key: shared[i % 1000] for i, key in enumerate(keys)}, ogive.GroupedSketch()
    feed_dict(events, sketches)

    def row(name: str) -> list[str]:
        events[:] = map(events.__getitem__, RANDOM.permutation(len(events)).tolist())
        own = best_time(lambda: feed_groups(events, groups), 1) * 1000
        theirs = best_time(lambda: feed_dict(events, sketches), 1) * 1000
        return [name, f"{own:,.0f}", f"{theirs:,.0f}", f"{own / theirs:.2g}x"]

    headings = ["A million text keys", "Groups, ns", "Dict of sketches, ns", "Groups over the dict"]
    print_table(headings, map(row, ["New", "Known"]))


def memory() -> None:
    text = "pc.binary_join_element_wise('customer', pa.array(keys).cast('string'), '-')"
    at_once = "groups.update(keys, values)"
    singly = "for event in zip(keys.to_pylist(), values.tolist()): groups.update(*event)"

    def row(name: str, keys: str, feed: str) -> list[str]:
        command = [sys.executable, "-c", MILLION_KEYS.format(keys=keys, feed=feed)]
        return [name, *subprocess.check_output(command, text=True).split()]

    cases = ("Integers", "keys", at_once), ("Text", text, at_once), ("Text, singly", text, singly)
    headings = "A million keys of ten values", "Seconds", "Peak MB", "With Python and its imports"
    print_table(headings, (row(*case) for case in cases))


def regrouping() -> None:
    def row(n_keys: int) -> list[str]:
        numbers = np.arange(n_keys).repeat(10)
        values = RANDOM.lognormal(3, 1.25, len(numbers))
        groups = ogive.GroupedSketch().update((numbers // 100, numbers % 100), values)
        half = groups.keys[::2]
        works = groups.select, groups.drop, groups.rollup, groups.rollup
        cells = []
        for work, chosen in zip(works, (half, half, 0, []), strict=True):
            start = time.perf_counter()
            result = work(chosen)
            cells.append(f"{(time.perf_counter() - start) * 1000:.0f}")
        return [f"{n_keys:,}", *cells, f"{result.error_bound[0]:.5f}"]

    headings = "`select` half, ms", "`drop` half", "`rollup` by 100", "`rollup` into one"
    print_table(["Keys of ten values", *headings, "Its `error_bound`"], map(row, (10**5, 10**6)))


if __name__ == "__main__":
    parts = {f.__name__: f for f in (batches, events, live, million, memory, regrouping)}
    for part in sys.argv[1:] or parts:
        parts[part]()
