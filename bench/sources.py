"""Time and peak memory of one pass over each kind of source, at two sizes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from harness import print_table

SIZES = 2_000_000, 20_000_000
MAKE = """
import numpy as np, polars as pl, pyarrow.parquet as pq
random, size = np.random.default_rng(0), 1_000_000
part = pl.DataFrame({f"c{i}": random.normal(size=size).round(4) for i in range(4)}).with_columns(
    city=pl.Series(random.integers(500, size=size)).cast(pl.String) + " street",
    start=pl.Series(random.integers(10**15, size=size)).cast(pl.Datetime("us")),
)
part.write_csv("part.csv", include_header=False)
part.head(0).write_csv("head.csv")
part.write_ndjson("part.jsonl")
for rows in SIZES:
    with pq.ParquetWriter(f"{rows}.parquet", part.to_arrow().schema) as writer:
        for _ in range(rows // size):
            writer.write_table(part.to_arrow(), 250_000)
"""
PYTHON = {
    "A Parquet path": ("os", "path"),
    "A lazy Polars frame": ("polars", "polars.scan_parquet(path)"),
    "An Arrow dataset": ("pyarrow.dataset", "pyarrow.dataset.dataset(path)"),
    "A DuckDB relation": ("duckdb", "duckdb.read_parquet(path)"),
}
PIPES = {"CSV on stdin": ("head.csv", "part.csv"), "JSON Lines on stdin": ("", "part.jsonl")}


def measure(command: list[str], stdin: object = None) -> list[str]:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return [f"{time.perf_counter() - start:.1f}", f"{usage.ru_maxrss / 1000:.0f}"]


def in_python(module: str, source: str) -> Iterator[str]:
    for rows in SIZES:
        check = f"assert (ogive.sketch({source}).count == {rows}).all()"
        program = f"import ogive, {module}; path = '{rows}.parquet'; {check}"
        yield from measure([sys.executable, "-c", program])


def from_pipe(head: str, part: str) -> Iterator[str]:
    command = [sys.executable, "-m", "ogive", "sketch", "-", "--all-columns", "-o", "out.ogive"]
    for rows in SIZES:
        files = [*head.split(), *[part] * (rows // 1_000_000)]
        with subprocess.Popen(["cat", *files], stdout=subprocess.PIPE) as writer:
            yield from measure(command, writer.stdout)


def table_rows() -> Iterator[list[str]]:
    yield from ([name, *in_python(*source)] for name, source in PYTHON.items())
    yield from ([name, *from_pipe(*files)] for name, files in PIPES.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run([sys.executable, "-c", f"SIZES = {SIZES}{MAKE}"], check=True)
        header = [f"{unit}, {rows // 10**6}M rows" for rows in SIZES for unit in ("Seconds", "MB")]
        print_table(["Source", *header], table_rows())
