"""The cost of an Accumulator and of a Prometheus collector: python bench/rounds.py"""

import functools
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import best_time, make_table, print_table
from prometheus_client import CollectorRegistry, generate_latest

import ogive
from ogive.prometheus import Collector

N_PARTS, N_KEYS = 256, 10_000
timed = partial(best_time, repeats=5, patience=0.5)


def rounds() -> Iterator[list[str]]:
    parts = [ogive.Sketch().update(make_table(20_000, 8, seed % 8)) for seed in range(N_PARTS)]
    shuffled = np.random.default_rng(0).permutation(N_PARTS).tolist()
    plain = timed(lambda: functools.reduce(operator.add, parts))
    yield ["`merge`, with no accumulator", f"{1e3 * plain / N_PARTS:.2f}", "1"]

    def gather(keys: list[Any]) -> int:
        total, most = ogive.Accumulator(ogive.Sketch()), 0
        for key, part in zip(keys, parts, strict=True):
            total.add(0, part, once=key)
            most = max(most, len(total._parts.serialize()[-1]))
        total.flush(0, 1)
        return most

    for name, keys in {
        "No keys": [None] * N_PARTS,
        "Numbers, in order": [*range(N_PARTS)],
        "Numbers, shuffled": shuffled,
        "Numbered files, in order": [f"part-{number:05}.parquet" for number in range(N_PARTS)],
        "Other text": [f"{number}.mp3" for number in shuffled],
    }.items():
        yield [name, f"{1e3 * timed(partial(gather, keys)) / N_PARTS:.2f}", str(gather(keys))]


def scrapes() -> Iterator[list[str]]:
    values, keys = make_table(100_000, 2)[:, 1], np.arange(100_000) % N_KEYS
    sketch, window = ogive.Sketch().update(values), ogive.Window(ogive.GroupedSketch(), panes=4)

    def step() -> None:
        window.update(keys, values).advance()

    def events() -> None:
        for value in values.tolist():
            sketch.update(value).decay(0.999)

    def keyed_events() -> None:
        for key, value in enumerate(values[:1000].tolist()):
            groups.update(key, value).decay(0.999)

    groups = ogive.GroupedSketch().update(keys, values)
    for _ in range(4):
        step()
    works = {
        "A step of the window": step,
        "100,000 events, each with a `decay`": events,
        "1,000 such events, in groups of 10,000 keys": keyed_events,
    }
    alone = [timed(work) for work in works.values()]
    registry = CollectorRegistry()
    registry.register(Collector("window", window))
    others = [Collector("sketch", sketch), Collector("groups", groups)]
    for (name, work), before in zip(works.items(), alone, strict=True):
        yield [name, f"{1e3 * before:.3g}", f"{1e3 * timed(work):.3g}"]
    del others
    yield [
        "A scrape of the window: `collect`",
        "",
        f"{1e3 * timed(lambda: list(registry.collect())):.3g}",
    ]
    yield ["The same, as text", "", f"{1e3 * timed(partial(generate_latest, registry)):.3g}"]


if __name__ == "__main__":
    print_table(["Parts", "ms a part, with the flush", "Most held"], rounds())
    print_table(["Work", "Alone, ms", "With a collector, ms"], scrapes())
