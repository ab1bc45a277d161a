"""ogive.spark beside approxQuantile and QuantileDiscretizer, on a local Spark with two cores."""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import best_time, make_table, print_table
from numpy.typing import NDArray
from pyspark.ml.feature import QuantileDiscretizer
from pyspark.sql import DataFrame, SparkSession

import ogive.spark

SIZES = {200_000: 2, 8_000_000: 16}  # rows, and their files
NAMES = ["a", "b", "c", "d"]
SHARES = np.arange(1, 100) / 100
EPSILON, N_BINS = 0.001, 255
OPEN_COST = "spark.sql.files.openCostInBytes"
SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def rank_error(ordered: NDArray[Any], answers: Any) -> str:
    """The furthest that any share lies from the ranks of its answer."""
    errors = [0.0]
    for column, values in zip(ordered, answers, strict=True):
        below, through = (column.searchsorted(values, side) for side in ("left", "right"))
        errors += [*(below / len(column) - SHARES), *(SHARES - through / len(column))]
    return f"{max(errors):.5f}"


def drain(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def rows(frame: DataFrame, table: NDArray[Any], *, is_first: bool) -> Iterator[Any]:
    discretizer = QuantileDiscretizer(
        numBuckets=N_BINS,
        inputCols=NAMES,
        outputCols=[f"{name}_code" for name in NAMES],
        relativeError=EPSILON,
        handleInvalid="keep",
    )
    latest: dict[str, Any] = {}

    def fit_and_transform(peer: bool) -> None:
        if peer:
            latest["bucketizer"] = discretizer.fit(frame)
        else:
            latest["bins"] = ogive.spark.sketch(frame, epsilon=EPSILON).bins(N_BINS)
        transform(peer)

    def transform(peer: bool) -> None:
        if peer:
            drain(latest["bucketizer"].transform(frame).drop(*NAMES))
        else:
            drain(ogive.spark.transform(latest["bins"], frame))

    def quantiles(peer: bool) -> None:
        if peer:
            latest["theirs"] = frame.approxQuantile(NAMES, SHARES.tolist(), EPSILON)
        else:
            latest["ours"] = ogive.spark.sketch(frame, epsilon=EPSILON).quantile(SHARES).T

    def times(work: Callable[[bool], None], repeats: int = 6 if is_first else 2) -> tuple[str, ...]:
        theirs = best_time(lambda: work(True), repeats, patience=np.inf)
        ours = best_time(lambda: work(False), repeats, patience=np.inf)
        return f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"

    size, ordered = (f"{len(table):,}", str(frame.rdd.getNumPartitions())), np.sort(table.T)
    if is_first:
        yield *size, "`approxQuantile`, the session's first call", *times(quantiles, 1), "", ""
    found = times(quantiles)
    errors = (rank_error(ordered, latest[whose]) for whose in ("ours", "theirs"))
    yield *size, "`approxQuantile`", *found, *errors
    yield *size, "`QuantileDiscretizer`, fit and transform", *times(fit_and_transform), "", ""
    yield *size, "Its transform alone", *times(transform, 2), "", ""


def all_rows(spark: SparkSession, root: Path) -> Iterator[Any]:
    for n_rows, n_files in SIZES.items():
        table = make_table(n_rows, len(NAMES)).astype(np.float64)
        (folder := root / str(n_rows)).mkdir()
        for number, part in enumerate(np.split(table, n_files)):
            pq.write_table(pa.table([*part.T], names=NAMES), folder / f"{number}.parquet")
        spark.conf.set(OPEN_COST, "128m")  # a partition for each file
        frame = spark.read.parquet(str(folder))
        drain(frame)  # so that neither pays for starting Spark's reader
        yield from rows(frame, table, is_first=n_rows == min(SIZES))
    spark.conf.unset(OPEN_COST)  # the largest table again, as Spark divides it by default
    yield from itertools.islice(rows(spark.read.parquet(str(folder)), table, is_first=False), 1)


def merging_costs() -> Iterator[Any]:
    """For one column: what a merging task does with each sketch that it is sent."""
    parts = np.split(np.random.default_rng(0).normal(size=64 * 150_000), 64)
    level = [ogive.Sketch(EPSILON).update(part).to_bytes() for part in parts]
    for name in ("A partition of 150,000 rows", "8 of them, merged"):

        def merge(saved: list[bytes]) -> bytes:
            first, *others = map(ogive.from_bytes, saved)
            return sum(others, first).to_bytes()

        seconds = best_time(partial(merge, level[:8])) / 8
        yield name, f"{len(level[0]) / 1000:.0f}", f"{seconds * 1000:.2f}"
        level = [merge(level[start : start + 8]) for start in range(0, len(level), 8)]


def main() -> None:
    print_table(["One column's sketch", "KB", "ms to open and merge"], merging_costs())
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as root:
        settings = SETTINGS | {"spark.sql.warehouse.dir": root}
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
            header = "Rows", "Partitions", "Spark's method", "ogive", "Spark", "Speed-up"
            print_table([*header, "ogive's error", "Spark's error"], all_rows(spark, Path(root)))


if __name__ == "__main__":
    main()
