"""What the commands may replace, what they leave behind, and what their text can do."""

import csv
import io
import os
import pty
import resource
import signal
import subprocess
import sys
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._cli import cells, claiming

DATA = "x,y\n1,0\n2,1\n3,0\n"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
WRITERS = [
    "sketch in.csv -o a.csv",
    "sketch in.csv --resume -o a.csv",
    "merge s -o a.csv",
    "bins s -o a.csv",
    "show s --plot a.png",
    "show s --plot a.svg",
    "bucketize in.csv --bins s -o a.csv",
    "bucketize in.csv --bins s -o a.parquet",
    "predict in.csv --model m -o a.csv",
    "train in.csv --target y --n-trees 1 -o a.csv",
    "train in.csv --target y --n-trees 1 -o m --export-xgboost a.json",
]
# Bucketizes, and stops for the test with its draft open.
PAUSED = """
import sys, ogive._cli, ogive._cli.writing as writing
text = writing._csv_text
writing._csv_text = lambda *all: (print(flush=True), sys.stdin.read()) and text(*all)
ogive._cli.main()
"""


@pytest.fixture
def made(shell):
    Path("in.csv").write_text(DATA)
    shell("sketch", "in.csv", "-o", "s", "--columns", "x")
    shell("train", "in.csv", "--target", "y", "--n-trees", 1, "-o", "m")


def listing():
    return set(os.listdir())


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_of_another_kind_needs_force(shell, made, command):
    *_, name = arguments = command.split()
    Path(name).write_text(DATA)
    assert "--force" in shell.refuses(*arguments)
    assert Path(name).read_text() == DATA
    shell(*arguments, "--force")
    assert Path(name).read_bytes() != DATA.encode()
    shell(*arguments)  # an earlier result
    Path(name).write_text("")
    shell(*arguments)
    assert listing() == {"in.csv", "s", "m", name}


def test_sketches_models_and_parquet_data_are_kinds_of_their_own(shell, made):
    assert "not a sketch" in shell.refuses("sketch", "in.csv", "-o", "m")
    assert "not a model" in shell.refuses("train", "in.csv", "--target", "y", "-o", "s")
    pq.write_table(pa.table({"x": [1, 2]}), "a.parquet")
    assert "holds data" in shell.refuses("bucketize", "in.csv", "--bins", "s", "-o", "a.parquet")
    assert "also an input" in shell.refuses("sketch", "in.csv", "-o", "in.csv", "--force")


@pytest.mark.parametrize("command", WRITERS)
def test_a_second_run_is_refused(shell, made, command):
    *_, name = arguments = command.split()
    os.symlink(name, "link")
    with claiming.claim(Path("link"), claiming.SKETCH, [], False):
        assert "another run" in shell.refuses(*arguments)
        shell("bins", "s", "-o", "other")
    assert listing() == {"in.csv", "s", "m", "link", "other"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_draft_and_no_lock(shell, made, number):
    arguments = ["bucketize", "in.csv", "--bins", "s", "-o", "a.csv"]
    with subprocess.Popen(
        [sys.executable, "-c", PAUSED, *arguments],
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert "another run" in shell.refuses(*arguments)
        process.send_signal(number)
        code = process.wait()
    if number != signal.SIGKILL:
        assert (code, listing()) == (128 + number, {"in.csv", "s", "m"})
    shell(*arguments)
    assert not any(name.endswith(".lock") for name in listing())


@pytest.mark.parametrize("command", ["bucketize in.csv --bins s", "show s --json", "--help"])
def test_a_short_write_to_stdout_is_an_error(made, command):
    with open("stdout", "wb") as file:
        result = subprocess.run(
            [sys.executable, "-B", "-m", "ogive", *command.split()],
            env=ENVIRONMENT | {"PYTHONUNBUFFERED": "1"},
            stdout=file,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        )
    assert (result.returncode, result.stderr) == (1, b"Error: File too large\n")


FORMULAS = ["=1+1", "+a1", "-1+1", "@SUM(A1)", " =1", "\t1", "-cmd|' /c x'!A0"]
PLAIN = ["-1", "-1.5e-3", "+2", "-1,234.5", "-.5", "-inf", "-5%", "-", "a=b", "é", "two\nlines", ""]


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.large_string())])
def test_formulas_and_controls_get_a_note_and_an_option(shell, made, kind):
    texts = [*PLAIN, *FORMULAS, "\x1b[2J", "\x9b"]
    table = {"x": [1] * len(texts), "t": pa.array(texts).cast(kind), "n": [-1] * len(texts)}
    pq.write_table(pa.table(table), "in.parquet")
    command = "bucketize", "in.parquet", "--bins", "s"
    raw = shell(*command)
    assert [row[1] for row in rows_of(raw.stdout)[1:]] == texts
    assert raw.stderr.count("--escape-text") == 2
    assert "'=1+1'" in raw.stderr
    safe = shell(*command, "--escape-text")
    expected = [*PLAIN, *("'" + text for text in FORMULAS), r"\x1b[2J", r"\x9b"]
    assert rows_of(safe.stdout)[1:] == [["0", text, "-1"] for text in expected]
    assert safe.stderr == ""


def test_headers_and_classes_are_text_too(shell):
    Path("in.csv").write_text("x,y,@id\x1b\n1,=a\x1b[2J,-1\n2,=b,-2\n")
    shell("train", "in.csv", "--target", "y", "--objective", "softmax", "--columns", "x", "-o", "m")
    command = "predict", "in.csv", "--model", "m", "--keep", "@id\x1b"
    assert "the header" in shell(*command).stderr
    header, row, _ = rows_of(shell(*command, "--escape-text").stdout)
    assert header == [r"'@id\x1b", "prediction", r"probability_=a\x1b[2J", "probability_=b"]
    assert row[:2] == ["-1", r"'=a\x1b[2J"]

    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "ogive", *command],
        env=ENVIRONMENT,
        stdout=terminal,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"\x1b" not in shown
    assert rb"-1,=a\x1b[2J" in shown


ID = uuid.UUID(int=2**127 + 10)
TYPES = [
    ("string_view", (), "a,b", "a,b"),
    ("large_string", (), "é", "é"),
    ("binary_view", (), b"ab", "ab"),
    ("binary", (), b"a\xff", r"a\xff"),
    ("binary", (2,), b"\xfe\xff", r"\xfe\xff"),
    ("uuid", (), ID.bytes, str(ID)),
    ("json_", (), '{"a": 1}', '{"a": 1}'),
    ("bool8", (), 1, "true"),
    ("float16", (), np.float16(1.5), "1.5"),
    ("decimal32", (4, 2), Decimal("-1.50"), "-1.50"),
    ("decimal64", (12, 2), Decimal("1.50"), "1.50"),
    ("decimal256", (50, 2), Decimal("1.50"), "1.50"),
    ("date32", (), date(2024, 1, 2), "2024-01-02"),
    ("time32", ("ms",), time(1, 2), "01:02:00.000"),
    ("timestamp", ("ms", "UTC"), datetime(2024, 1, 2), "2024-01-02 00:00:00.000Z"),
    ("duration", ("s",), timedelta(seconds=3), "3"),
    ("null", (), None, ""),
]


@pytest.mark.parametrize(("name", "arguments", "value", "text"), TYPES)
def test_csv_holds_every_flat_type(shell, made, name, arguments, value, text):
    if not hasattr(pa, name):
        pytest.skip(f"this PyArrow has no {name}")
    column = pa.array([value, None], getattr(pa, name)(*arguments))
    written = cells.writable("c", column)
    assert written.cast(pa.string()).to_pylist() == [text or None, None]
    table = pa.table({"x": [1, 3], "c": column})
    try:
        pq.write_table(table, "in.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip(f"this PyArrow writes no {name} to Parquet")
    pq.write_table(table[:0], "empty.parquet")
    command = "bucketize", "--bins", "s"
    assert rows_of(shell(*command, "in.parquet").stdout) == [["x", "c"], ["0", text], ["2", ""]]
    assert rows_of(shell(*command, "empty.parquet").stdout) == [["x", "c"]]
