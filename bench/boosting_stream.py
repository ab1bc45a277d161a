"""fit_stream on 20M x 32 beside XGBoost's external memory. Needs Linux, and 5 GB in TMPDIR."""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from boosters import XGBoostTick, make_labels, mean_loss, xgboost_settings
from harness import make_table, print_table

import ogive

N_ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000_000
BATCH_ROWS = 250_000
N_TREES = 5


def read_batches(folder: Path) -> Iterator[tuple[Any, Any]]:
    for number in range(N_ROWS // BATCH_ROWS):
        yield np.load(folder / f"X{number}.npy"), np.load(folder / f"y{number}.npy")


class Feed(xgboost.DataIter):
    def __init__(self, folder: Path) -> None:
        super().__init__(cache_prefix=str(folder / "cache"))
        self.folder = folder
        self.reset()

    def reset(self) -> None:
        self.batches = read_batches(self.folder)

    def next(self, input_data: Callable[..., None]) -> bool:
        if batch := next(self.batches, None):
            input_data(data=batch[0], label=batch[1])
        return batch is not None


def train(name: str, folder: Path, results: Any) -> None:
    ticks = [time.perf_counter()]

    def tick(*_: object) -> None:
        ticks.append(time.perf_counter())

    if name == "ogive":
        model = ogive.Booster("logistic", n_trees=N_TREES)
        predict = model.fit_stream(lambda: read_batches(folder), callback=tick).predict
    else:
        matrix = xgboost.ExtMemQuantileDMatrix(Feed(folder), max_bin=255)
        settings = xgboost_settings("logistic", 1)
        peer = xgboost.train(settings, matrix, N_TREES, callbacks=[XGBoostTick(tick)])
        predict = peer.inplace_predict
    test = make_table(100_000, seed=10**6)
    results.put((ticks, mean_loss("logistic", make_labels(test, 10**6), predict(test))))


def measure(name: str, folder: Path) -> list[str]:
    """Train in a fresh process, and sample its anonymous memory."""
    context = multiprocessing.get_context("spawn")
    results, peak = context.Queue(), 0
    child = context.Process(target=train, args=(name, folder, results))
    child.start()
    while child.is_alive():
        if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
            peak = max(peak, 1024 * int(found[1]))
        time.sleep(0.02)
    ticks, loss = results.get(timeout=1)
    per_tree = (ticks[-1] - ticks[1]) / (N_TREES - 1)
    seconds = ticks[-1] - ticks[0], ticks[1] - ticks[0] - per_tree, per_tree
    return [name, *(f"{each:.1f} s" for each in seconds), f"{peak / 1e9:.2f} GB", f"{loss:.4f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for number in range(N_ROWS // BATCH_ROWS):
            table = make_table(BATCH_ROWS, seed=number)
            np.save(Path(temporary, f"X{number}.npy"), table)
            np.save(Path(temporary, f"y{number}.npy"), make_labels(table, number))
        print_table(
            ["Library", "Training", "Preparation", "A tree", "Peak anonymous memory", "Test loss"],
            (measure(name, Path(temporary)) for name in ("ogive", "XGBoost")),
        )
