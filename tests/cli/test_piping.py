"""The formats of tables, in files and on stdout, and sketches through pipes."""

import gzip
import io
import json
import os
import pty
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import ogive
from ogive._cli import json_lines
from ogive._cli.commands import ogive as command

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
RUN = "bucketize", "in.parquet", "--bins", "bins.json"


def read_lines(data):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in data.decode().splitlines()]


READERS = {
    "parquet": lambda data: pq.read_table(io.BytesIO(data)).to_pylist(),
    "arrow": lambda data: pa.ipc.open_file(data).read_all().to_pylist(),
    "feather": lambda data: pd.read_feather(io.BytesIO(data)).to_dict("records"),
    "arrows": lambda data: pa.ipc.open_stream(data).read_all().to_pylist(),
    "jsonl": read_lines,
    "ndjson.gz": lambda data: read_lines(gzip.decompress(data)),
    "tsv": lambda data: pd.read_csv(io.BytesIO(data), sep="\t").to_dict("records"),
}


@pytest.fixture
def expected(shell, small_batches):
    """Several batches, each with a dictionary of its own."""
    Path("bins.json").write_text('{"format":1,"max_bins":4,"columns":["x"],"edges":[[99, 500]]}')
    tables = [
        pa.table({"x": x, "t": pa.array([f"t{each // 7}" for each in x]).dictionary_encode()})
        for x in np.split(np.arange(900), 3)
    ]
    with pq.ParquetWriter("in.parquet", tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    return [{"x": (x > 99) + (x > 500), "t": f"t{x // 7}"} for x in range(900)]


@pytest.mark.parametrize("suffix", READERS)
def test_a_format_in_a_file_and_on_stdout(shell, expected, suffix):
    name = f"out.{suffix}"
    shell(*RUN, "-o", name)
    assert READERS[suffix](Path(name).read_bytes()) == expected
    piped = shell(*RUN, "-o", "-", "--output-format", suffix).stdout_bytes
    assert piped == Path(name).read_bytes()
    pq.write_table(pq.read_table("in.parquet")[:0], "in.parquet")
    shell(*RUN, "-o", name)  # an earlier result
    assert READERS[suffix](Path(name).read_bytes()) == []
    shell(*RUN, "-o", name)


@pytest.mark.parametrize("writer", ["pandas", "json", "feather"])
def test_data_in_these_formats_is_spared(shell, expected, writer):
    frame, name = pd.DataFrame(expected), "a.arrow" if writer == "feather" else "a.jsonl"
    if writer == "feather":
        frame.to_feather(name)
    elif writer == "pandas":
        frame.to_json(name, orient="records", lines=True)
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in expected))
    assert "holds data" in shell.refuses(*RUN, "-o", name)


TEXTS = [
    'a"b\\',
    "two\nlines\r\t",
    "\0\x1b[2J\x9b\x7f",
    "\u2028\u202e",
    "é😀",
    "=1",
    "007",
    "",
    None,
]
FLOATS = [1.0, -2.0, -0.0, 0.1, 1e300, 5e-324, 1e15, None]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pa.array(TEXTS), TEXTS),
        (pa.array(TEXTS, pa.large_string()).dictionary_encode(), TEXTS),
        (pa.array(FLOATS), FLOATS),
        (pa.array([np.nan, np.inf, -np.inf, None]), [None, "Infinity", "-Infinity", None]),
        (pa.array([2**64 - 1, None], pa.uint64()), None),
        (pa.array([True, False, None]), None),
        (pa.nulls(2), None),
        (pa.array([Decimal("-1.50"), None]), [-1.5, None]),
        (pa.array([b"a\xff"]), [r"a\xff"]),
        (pa.array([date(2024, 1, 2), None]), ["2024-01-02", None]),
        (pa.array([datetime(2024, 1, 2, tzinfo=UTC)]), ["2024-01-02T00:00:00.000000Z"]),
        (pa.array([[1, None], None, [], [3]]), None),
        (pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)), None),
        (pa.array([{"a": ['"'], "b\n": {"c": 1}}, None, {"a": None, "b\n": None}]), None),
        (
            pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            [[{"key": "k", "value": 1}], None],
        ),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_json_lines_hold_every_type(cells, values, monkeypatch):
    name = 'a"\x1b\x9b'
    for size in (1, 100):
        monkeypatch.setattr(json_lines, "SLICE_CELLS", size)
        data = b"".join(json_lines.json_lines(pa.table({name: cells})))
        assert repr(read_lines(data)) == repr([{name: each} for each in values or cells.tolist()])
        assert data.decode().replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--output-format xlsx", "takes parquet"),
        ("--output-format parquet.gz", "takes parquet"),
        ("--output-format ../a.csv -o out/", "takes parquet"),
        ("--output-format csv -o a.parquet", "contradicts"),
        ("-o a.csv --resume", "-o FOLDER/"),
        ("-o out", "in / for a folder"),
        ("-o in.parquet/", "choose another output"),
    ],
)
def test_a_mistake_is_one_line(shell, expected, options, cause):
    assert cause in shell.refuses(*RUN, *options.split())
    assert sorted(os.listdir()) == ["bins.json", "in.parquet"]


def test_sketches_pipe(shell, expected):
    def fed(data, *arguments):
        return CliRunner().invoke(command, arguments, input=data, catch_exceptions=False)

    result = shell("sketch", "in.parquet", "--columns", "x", "-o", "-")
    assert result.stderr == "900 rows, 1 column, 1 file\n"
    shell("sketch", "in.parquet", "--columns", "x", "-o", "s")
    assert result.stdout_bytes == Path("s").read_bytes()
    merged = fed(result.stdout_bytes, "merge", "-", "-o", "-").stdout_bytes
    Path("a.png").touch()
    assert fed(merged, "show", "-", "--plot", "a.png").stdout == shell("show", "s").stdout
    assert fed(merged, "bins", "-", "-o", "-").stdout == shell("bins", "s").stdout
    assert "Error: -: " in fed(merged[:-1], "show", "-").stderr
    assert "needs a file" in shell.refuses("sketch", "in.parquet", "-o", "-", "--resume")
    assert "to a file" in shell.refuses("train", "in.parquet", "--target", "x", "-o", "-")
    assert not os.path.exists("-")


def test_parquet_goes_through_a_real_pipe(expected):
    arguments = sys.executable, "-m", "ogive", *RUN, "--output-format", "parquet"
    assert READERS["parquet"](subprocess.check_output(arguments, env=ENVIRONMENT)) == expected


@pytest.mark.parametrize(
    "arguments", [(*RUN, "--output-format", "csv.gz"), ("sketch", "in.parquet", "-o", "-")]
)
def test_binary_is_not_written_to_a_terminal(expected, arguments):
    screen, terminal = pty.openpty()
    result = subprocess.run(
        [sys.executable, "-m", "ogive", *arguments],
        env=ENVIRONMENT,
        stdout=terminal,
        stderr=subprocess.PIPE,
    )
    os.close(screen), os.close(terminal)
    assert result.returncode == 1
    assert b"stdout is a terminal" in result.stderr
