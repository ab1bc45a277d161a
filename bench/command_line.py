"""`ogive sketch` beside DuckDB and decoding alone, each a whole process.

Any arguments choose among the files: parquet, csv, jsonl and narrow.jsonl.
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

SHAPES = {  # rows, and columns of numbers
    "parquet": (10_000_000, 16),
    "csv": (2_000_000, 16),
    "jsonl": (1_000_000, 16),
    "narrow.jsonl": (1_000_000, 4),  # beside two columns of text, which are not summarized
}
GROUP_ROWS = 1_000_000
SHARES = [share / 100 for share in range(1, 100)]
REPEATS = 3

STREAMED = {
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
# The fastest ways found, which hold the whole file in memory. As in the command, NumPy's BLAS
# starts no threads, which would spin while PyArrow is imported.
FASTEST = {
    ".parquet": """
import sys, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1], pre_buffer=False, memory_map=True)
for batch in file.iter_batches(1 << 18):
    pass
""",
    ".csv": "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])",
    ".jsonl": "import sys, pyarrow.json; pyarrow.json.read_json(sys.argv[1])",
}
NO_BLAS_THREADS = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
DUCKDB = f"""
import json, sys, duckdb
database = duckdb.connect(
    config=dict(autoinstall_known_extensions=False, autoload_known_extensions=False)
)
database.execute("SET enable_progress_bar = false")
query = "SELECT approx_quantile(COLUMNS('^x'), {SHARES}::FLOAT[]) FROM "
query += "read_" + sys.argv[1].rpartition(".")[2].replace("jsonl", "json") + "(?)"
print(json.dumps(database.execute(query, [sys.argv[1]]).fetchone()))
"""


def write_file(path: Path, n_rows: int, n_columns: int) -> None:
    names = [f"x{column}" for column in range(n_columns)]
    if path.suffix == ".jsonl":
        import polars as pl  # here, as its memory would count in every child's peak

        frame = pl.DataFrame(make_table(n_rows, n_columns, 0), names)
        if "narrow" in path.name:
            random = np.random.default_rng(0)
            frame = frame.with_columns(
                country=random.choice(["Chile", "France", "Germany", "Japan"], n_rows),
                user=np.char.add("user", random.integers(100_000, size=n_rows).astype(str)),
            )
        frame.write_ndjson(path)
        return
    make = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with make(path, pa.schema([(name, pa.float32()) for name in names])) as writer:
        for seed in range(n_rows // GROUP_ROWS):
            writer.write_table(pa.table(list(make_table(GROUP_ROWS, n_columns, seed).T), names))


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


def rank_errors(n_rows: int, n_columns: int, answers: list[np.ndarray]) -> list[float]:
    """The worst distance, for each [column, share] answer, from a share to its value's ranks."""
    worst, seeds = [0.0] * len(answers), range(n_rows // GROUP_ROWS)
    table = np.concatenate([make_table(GROUP_ROWS, n_columns, seed) for seed in seeds])
    for column in range(n_columns):
        values = np.sort(table[:, column])
        for index, answer in enumerate(answers):
            found = answer[column].astype(np.float32)
            below, through = (
                values.searchsorted(found, side) / len(values) for side in ("left", "right")
            )
            worst[index] = max(worst[index], *(below - SHARES), *(SHARES - through))
    return worst


def measure(kind: str) -> None:
    # A child's peak memory starts from its parent's, so large arrays stay in another process.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        path, output = Path(folder, f"table.{kind}"), Path(folder, "table.ogive")
        pool.submit(write_file, path, *SHAPES[kind]).result()
        commands = {
            "`ogive sketch`": ("-m", "ogive", "sketch", path, "-o", output),
            "DuckDB `approx_quantile`": ("-c", DUCKDB, path),
            "Decoding alone, streamed (PyArrow)": ("-c", STREAMED[path.suffix], path),
            "Decoding alone, fastest (PyArrow)": (
                "-c",
                NO_BLAS_THREADS + FASTEST[path.suffix],
                path,
            ),
        }
        rounds = [[run(*command) for command in commands.values()] for _ in range(REPEATS)]
        ours, peer, *decoding = (min(runs) for runs in zip(*rounds, strict=True))
        answers = [ogive.load(output).quantile(SHARES).T, np.array(json.loads(peer[2]))]
        worst = pool.submit(rank_errors, *SHAPES[kind], answers).result()
        errors = [f"{error:.1e}" for error in worst]
    print_table(
        [f"On {kind}", "Seconds", "ogive's time over this", "Peak MB", "Worst rank error"],
        (
            [name, f"{seconds:.2f}", f"{ours[0] / seconds:.2f}", f"{peak:.0f}", error]
            for name, (seconds, peak, _), error in zip(
                commands, (ours, peer, *decoding), [*errors, "", ""], strict=True
            )
        ),
    )


if __name__ == "__main__":
    for kind in sys.argv[1:] or SHAPES:
        measure(kind)
