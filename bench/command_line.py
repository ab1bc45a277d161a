"""`ogive sketch` on files of 16 columns, beside DuckDB and decoding alone.

Any arguments choose among the formats: parquet, csv and jsonl.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from harness import make_table, print_table

import ogive

N_ROWS = {".parquet": 10_000_000, ".csv": 2_000_000, ".jsonl": 1_000_000}
N_COLUMNS, GROUP_ROWS = 16, 1_000_000
SHARES = [share / 100 for share in range(1, 100)]
REPEATS = 3

DECODE = {
    ".parquet": """
import sys, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1], pre_buffer=False, buffer_size=1 << 16)
for batch in file.iter_batches(1 << 18):
    pass
""",
    ".csv": """
import sys, pyarrow.csv
for batch in pyarrow.csv.open_csv(sys.argv[1]):
    pass
""",
    ".jsonl": """
import sys, pyarrow.json
for batch in pyarrow.json.open_json(sys.argv[1]):
    pass
""",
}
DUCKDB = f"""
import json, sys, duckdb
database = duckdb.connect(
    config=dict(autoinstall_known_extensions=False, autoload_known_extensions=False)
)
database.execute("SET enable_progress_bar = false")
query = "SELECT approx_quantile(COLUMNS(*), {SHARES}::FLOAT[]) FROM "
query += "read_" + sys.argv[1].rpartition(".")[2].replace("jsonl", "json") + "(?)"
print(json.dumps(database.execute(query, [sys.argv[1]]).fetchone()))
"""


def write_file(path: Path) -> None:
    names = [f"x{column}" for column in range(N_COLUMNS)]
    if path.suffix == ".jsonl":
        import polars as pl  # here, as its memory would count in every child's peak

        pl.DataFrame(make_table(GROUP_ROWS, N_COLUMNS, 0), names).write_ndjson(path)
        return
    make = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with make(path, pa.schema([(name, pa.float32()) for name in names])) as writer:
        for seed in range(N_ROWS[path.suffix] // GROUP_ROWS):
            writer.write_table(pa.table(list(make_table(GROUP_ROWS, N_COLUMNS, seed).T), names))


def run(*arguments: str | Path) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and stdout of a whole Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6, output


def rank_errors(path: Path, answers: list[np.ndarray]) -> list[float]:
    """The worst distance, for each [column, share] answer, from a share to its value's ranks."""
    worst, seeds = [0.0] * len(answers), range(N_ROWS[path.suffix] // GROUP_ROWS)
    table = np.concatenate([make_table(GROUP_ROWS, N_COLUMNS, seed) for seed in seeds])
    for column in range(N_COLUMNS):
        values = np.sort(table[:, column])
        for index, answer in enumerate(answers):
            found = answer[column].astype(np.float32)
            below, through = (
                values.searchsorted(found, side) / len(values) for side in ("left", "right")
            )
            worst[index] = max(worst[index], *(below - SHARES), *(SHARES - through))
    return worst


def measure(suffix: str) -> None:
    # A child's peak memory starts from its parent's, so large arrays stay in another process.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        path, output = Path(folder, "table" + suffix), Path(folder, "table.ogive")
        pool.submit(write_file, path).result()
        commands = {
            "`ogive sketch`": ("-m", "ogive", "sketch", path, "-o", output),
            "DuckDB `approx_quantile`": ("-c", DUCKDB, path),
            "Decoding alone (PyArrow)": ("-c", DECODE[suffix], path),
        }
        rounds = [[run(*command) for command in commands.values()] for _ in range(REPEATS)]
        ours, peer, decoding = (min(runs) for runs in zip(*rounds, strict=True))
        answers = [ogive.load(output).quantile(SHARES).T, np.array(json.loads(peer[2]))]
        errors = [f"{error:.1e}" for error in pool.submit(rank_errors, path, answers).result()]
    print_table(
        [f"On {suffix}", "Seconds", "Times `ogive sketch`", "Peak MB", "Worst rank error"],
        (
            [name, f"{seconds:.2f}", f"{seconds / ours[0]:.1f}", f"{peak:.0f}", error]
            for name, (seconds, peak, _), error in zip(
                commands, (ours, peer, decoding), [*errors, ""], strict=True
            )
        ),
    )


if __name__ == "__main__":
    for suffix in [f".{name}" for name in sys.argv[1:]] or N_ROWS:
        measure(suffix)
