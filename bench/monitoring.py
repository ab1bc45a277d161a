"""Tails, windows, events, single values and checkpoints beside their peers.

python bench/monitoring.py [tails windows events single checkpoints small decay]
"""

import datetime
import math
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import datasketches
import numpy as np
from ddsketch import DDSketch
from ddsketch.pb.proto import DDSketchProto
from harness import best_time, in_turns, print_table

import ogive

RANDOM = np.random.default_rng(0)
LATENCIES = RANDOM.lognormal(3, 1.25, 1_000_000).astype(np.float32)


def tails() -> None:
    shares, ordered = [0.5, 0.99, 0.999, 0.9999, 0.99999], np.sort(LATENCIES)
    true = np.quantile(ordered, shares, method="inverted_cdf")

    def fed(make: Callable[[], Any]) -> Callable[[], Any]:
        def work() -> Any:
            sketch = make()
            for batch in np.split(LATENCIES, 10):
                sketch.update(batch)
            return sketch

        return work

    def with_ddsketch() -> DDSketch:
        sketch = DDSketch(0.01)
        deque(map(sketch.add, LATENCIES.tolist()), 0)
        return sketch

    ours = "quantile", lambda sketch: sketch.to_bytes()
    theirs = "get_quantile", lambda sketch: sketch.serialize()
    cases = {
        "**ogive**": (fed(lambda: ogive.Sketch(n_threads=1)), *ours),
        "ogive, `tails=0.01`": (fed(lambda: ogive.Sketch(tails=0.01, n_threads=1)), *ours),
        "ogive, `epsilon=0.01`": (fed(lambda: ogive.Sketch(0.01, n_threads=1)), *ours),
        "ogive, `tails=None`": (fed(lambda: ogive.Sketch(tails=None, n_threads=1)), *ours),
        "REQ, k=12": (fed(lambda: datasketches.req_floats_sketch(12)), *theirs),
        "REQ, k=50": (fed(lambda: datasketches.req_floats_sketch(50)), *theirs),
        "t-digest, k=200": (fed(lambda: datasketches.tdigest_float(200)), *theirs),
        "DDSketch, 1%, in Python": (
            with_ddsketch,
            "get_quantile_value",
            lambda sketch: DDSketchProto.to_proto(sketch).SerializeToString(),
        ),
    }
    times, rows = in_turns(*(work for work, *_ in cases.values())), []
    for (name, (work, query, save)), seconds in zip(cases.items(), times, strict=True):
        sketch = work()
        found = np.array([getattr(sketch, query)(share) for share in shares])
        left = 1 - np.array(shares)
        rank = abs(ordered.searchsorted(found, "right") / len(ordered) - shares) / left
        errors = f"{rank.max():.2%}", f"{abs(found / true - 1).max():.2%}", f"{found[3]:,.0f}"
        size = f"{len(save(sketch)) / 1000:.1f}"
        rows.append([name, f"{seconds * 1000:.1f}", f"{seconds / times[0]:.1f}x", *errors, size])
    print(f"The true 99.99th percentile is {true[3]:,.0f}.\n")
    headings = "Worst error in rank, over 1 - q", "In value", "99.99th", "Saved KB"
    print_table(["Sketch", "ns a value", "Over ogive", *headings], rows)


def windows() -> None:
    n_keys, n_panes, n_steps = 500, 60, 64
    panes = RANDOM.lognormal(3, 1.25, (n_panes + n_steps, n_keys, 100)).astype(np.float32)
    numbers = np.arange(n_keys).repeat(100)
    ring: deque[list[Any]] = deque(maxlen=n_panes)

    def with_req(pane: Any, is_timed: bool) -> None:
        ring.append([datasketches.req_floats_sketch(12) for _ in range(n_keys)])
        for sketch, values in zip(ring[-1], pane, strict=True):
            sketch.update(values)
        for key in range(n_keys * is_timed):
            total = datasketches.req_floats_sketch(12)
            for each in ring:
                total.merge(each[key])
            total.get_quantile(0.99)

    def ours(**settings: float) -> Callable[[Any, bool], object]:
        window = ogive.Window(ogive.GroupedSketch(**settings), n_panes)
        return lambda pane, _: (
            window.advance().update(numbers, pane.ravel()).merged().quantile(0.99)
        )

    steps = {
        "**ogive**": ours(),
        "ogive, `epsilon=0.01`": ours(epsilon=0.01),
        "A ring of REQ sketches, k=12": with_req,
    }
    times = np.empty((len(panes), len(steps)))
    for number, pane in enumerate(panes):
        for place, step in enumerate(steps.values()):
            start = time.perf_counter()
            step(pane, number >= n_panes)
            times[number, place] = 1000 * (time.perf_counter() - start)
    mean, slowest = times[n_panes:].mean(axis=0), times[n_panes:].max(axis=0)
    rows = (
        [name, f"{own:.0f}", f"{own / mean[0]:.1f}x", f"{most:.0f}", f"{most / slowest[0]:.1f}x"]
        for name, own, most in zip(steps, mean, slowest, strict=True)
    )
    print_table(["Window", "Mean ms a step", "Over ogive", "Slowest step", "Over ogive"], rows)


def events() -> None:
    values, step = LATENCIES[:100_000].tolist(), datetime.timedelta(minutes=1)
    noon = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)
    in_order = [noon + step * (i / 20_000) for i in range(len(values))]
    delays = RANDOM.exponential(0.5, len(values))
    jumbled = [time - step * delay for time, delay in zip(in_order, delays.tolist(), strict=True)]

    def row(name: str, kind: Any, times: list[Any], *key: str) -> list[str]:
        def work() -> None:
            window = ogive.Window(kind(), 60, step=step)
            for value, stamp in zip(values, times, strict=True):
                window.update(*key, value, times=stamp)

        return [name, f"{best_time(work, 3) / len(values) * 1e6:.1f}"]

    rows = (
        row(f"{name}, {order}", kind, times, *key)
        for name, kind, *key in [
            ("A value", ogive.Sketch),
            ("With a key", ogive.GroupedSketch, "/"),
        ]
        for order, times in [("in order", in_order), ("30 s late on average", jumbled)]
    )
    print_table(["One event with its time", "µs"], rows)


def single() -> None:
    values = LATENCIES[:200_000].tolist()
    rows = [{"a": value, "b": -value, "c": 1} for value in values]

    def feed(make: Callable[[], Any], items: list[Any]) -> Callable[[], None]:
        def work() -> None:
            sketch = make()
            for item in items:
                sketch.update(item)

        return work

    cases = {
        "KLL's `update(3.5)`": (datasketches.kll_doubles_sketch, values),
        "`update(3.5)`": (ogive.Sketch, values),
        "A dict of three numbers": (ogive.Sketch, rows),
        "A NumPy array of ten values": (ogive.Sketch, list(LATENCIES.reshape(-1, 10))),
        "A list of one value": (ogive.Sketch, [[value] for value in values[:5000]]),
    }
    times = in_turns(*(feed(*case) for case in cases.values()))
    costs = [1e9 * own / len(items) for own, (_, items) in zip(times, cases.values(), strict=True)]
    rows = [
        [name, f"{x:,.0f}", f"{x / costs[0]:.1f}x"] for name, x in zip(cases, costs, strict=True)
    ]
    print_table(["Call", "ns", "Over KLL"], rows)


def checkpoints() -> None:
    def row(name: str, values: Any) -> list[str]:
        sketch = ogive.Sketch().update(values)
        kind = (
            datasketches.kll_floats_sketch
            if values.itemsize == 4
            else datasketches.kll_doubles_sketch
        )
        peer = kind(2500)
        peer.update(values)
        data, theirs = sketch.to_bytes(), peer.serialize()
        times = in_turns(
            lambda: [ogive.from_bytes(data) for _ in range(300)],
            lambda: [kind.deserialize(theirs) for _ in range(300)],
        )
        own, other = (f"{each / 300 * 1e6:.1f}" for each in times)
        return [name, f"{len(data):,}", own, f"{len(theirs):,}", other]

    cases = {
        "1M float32": LATENCIES,
        "1,000 float64": RANDOM.normal(size=1000),
        "Ten float64": RANDOM.normal(size=10),
    }
    headings = "Bytes", "Load, µs", "KLL, k=2500: bytes", "Load, µs"
    print_table(["Values", *headings], (row(*case) for case in cases.items()))


def small() -> None:
    def row(name: str, values: Any, **settings: Any) -> list[str]:
        sketch, largest = ogive.Sketch(0.01, **settings), 0
        for batch in np.split(values, len(values) // 100):
            largest = max(largest, len(sketch.update(batch).to_bytes()))
        at_once = len(ogive.Sketch(0.01, **settings).update(values).to_bytes())
        return [name, f"{largest / 1000:.1f}", f"{at_once / 1000:.1f}"]

    steady = LATENCIES[:200_000]
    drifting = RANDOM.normal(size=len(steady)) + np.arange(len(steady)) / 3000
    cases = {"Steady": steady, "Sorted": np.sort(steady), "Drifting": drifting.astype(np.float32)}
    rows = [row(*case) + row(*case, tails=None)[1:] for case in cases.items()]
    headings = "Largest KB", "KB of one batch", "Largest, `tails=None`", "One batch, `tails=None`"
    print_table(["100 rows at a time", *headings], rows)


def decay() -> None:
    sketch, sizes, start = ogive.Sketch(), [], time.perf_counter()
    for step, value in enumerate(LATENCIES.tolist()):
        sketch.decay(0.999).update(value)
        if step % 1000 == 0:
            sizes.append(len(sketch.to_bytes()))
    assert math.isclose(sketch.total_weight, 1000)
    largest = (f"{max(tenth) / 1000:.0f}" for tenth in np.split(np.array(sizes), 10))
    print(f"A million steps of decay: {time.perf_counter() - start:.1f} s.", end=" ")
    print(f"The largest checkpoint of each tenth, in KB: {', '.join(largest)}.\n")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (tails, windows, events, single, checkpoints, small, decay)}
    for part in sys.argv[1:] or parts:
        parts[part]()
