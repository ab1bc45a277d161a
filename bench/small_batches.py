"""What rows cost that come a few at a time: `python bench/small_batches.py [rows] [batches]`."""

import datetime
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from harness import in_turns, make_table, make_weights, print_table
from numpy.typing import NDArray

import ogive

N_EVENTS = 100_000


def feed_rows(events: list[dict[str, Any]], weights: list[Any]) -> None:
    sketch = ogive.Sketch()
    for event, weight in zip(events, weights, strict=True):
        sketch.update(event, weight)
    sketch.quantile(0.5)


def row_costs() -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    fares, tips = random.lognormal(size=(2, N_EVENTS)).tolist()
    numbers = random.integers(100, size=N_EVENTS).tolist()
    start, zone = datetime.datetime(2024, 1, 1), ZoneInfo("America/New_York")
    times = [start + datetime.timedelta(seconds=step) for step in range(N_EVENTS)]
    known, new = [f"route {i}" for i in numbers], [f"trip {i}" for i in range(N_EVENTS)]
    ones, weights = [None] * N_EVENTS, make_weights(N_EVENTS).tolist()

    def events(cells: list[Any]) -> list[dict[str, Any]]:
        return [{"fare": a, "tip": b, "x": c} for a, b, c in zip(fares, tips, cells, strict=True)]

    turned = [dict(reversed(row.items())) if row["tip"] > 1 else row for row in events(known)]
    cases: dict[str, tuple[list[dict[str, Any]], list[Any]]] = {
        "A number": (events(numbers), ones),
        "One of 100 texts": (events(known), ones),
        "The same, with keys in either order and a weight": (turned, weights),
        "Text that is not ASCII, or None": (events([i * "é" or None for i in numbers]), ones),
        "A new text each time": (events(new), ones),
        "The same, with a weight": (events(new), weights),
        "A boolean": (events([i < 50 for i in numbers]), ones),
        "A date": (events([time.date() for time in times]), ones),
        "A datetime": (events(times), ones),
        "A datetime with a zone": (events([time.replace(tzinfo=zone) for time in times]), ones),
    }
    seconds = in_turns(*(partial(feed_rows, *case) for case in cases.values()))
    for name, own in zip(cases, seconds, strict=True):
        yield [name, f"{1e9 * own / N_EVENTS:,.0f}", f"{own / seconds[0]:.1f}x"]


def feed_batches(table: NDArray[Any], weights: NDArray[np.float64] | None, n_rows: int) -> None:
    sketch = ogive.Sketch()
    for start in range(0, len(table), n_rows):
        rows = slice(start, start + n_rows)
        sketch.update(table[rows], None if weights is None else weights[rows])
    sketch.quantile(0.5)


def batch_costs() -> Iterator[list[str]]:
    table, weights = make_table(), make_weights()
    tables = {
        "1M x 32 float32": table,
        "1M x 32 float64": table.astype(np.float64),
        "1M float32": table[:, 0].copy(),
    }
    for name, values in tables.items():
        for label, given in {"Yes": weights, "No": None}.items():
            works = [partial(feed_batches, values, given, size) for size in (len(values), 1000)]
            one, many = (1e9 * each / values.size for each in in_turns(*works))
            yield [name, label, f"{one:.2f}", f"{many:.2f}", f"{many / one:.2f}x"]


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["rows", "batches"]
    if "rows" in chosen:
        print_table(["Beside two numbers, the dict holds", "ns a row", "Ratio"], row_costs())
    if "batches" in chosen:
        header = ["Table", "Weights", "One batch, ns a value", "Batches of 1,000 rows", "Ratio"]
        print_table(header, batch_costs())
