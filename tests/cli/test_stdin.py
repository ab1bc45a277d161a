"""Tables that come through a pipe."""

import gzip
import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import ogive
from ogive._cli.commands import ogive as command
from ogive._input.reading import pipes

TABLE = pa.table({"x": [n * 7 % 1000 for n in range(3000)], "y": [0, 1, 1] * 1000})
CSV = TABLE.to_pandas().to_csv(index=False).encode()


def encoded(form):
    sink = io.BytesIO()
    if form == "parquet":
        pq.write_table(TABLE, sink)
    elif form == "jsonl":
        TABLE.to_pandas().to_json(sink, orient="records", lines=True)
    elif form != "csv":
        with getattr(pa.ipc, f"new_{form}")(sink, TABLE.schema) as writer:
            writer.write_table(TABLE, 100)
    return sink.getvalue() or CSV


def piped(data, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), data, catch_exceptions=False)


@pytest.mark.parametrize("form", ["csv", "jsonl", "stream", "file", "parquet"])
def test_every_format_in_every_command(shell, small_batches, form):
    data = encoded(form)
    assert piped(data, "sketch", "-", "-o", "s").stdout == "s: 3,000 rows, 2 columns, 1 file\n"
    bins = ogive.Sketch().update(TABLE).bins()
    assert ogive.load("s").bins() == bins
    lines = piped(data, "bucketize", "-", "--bins", "s").stdout.split()[1:]
    assert lines == [f"{x},{y}" for x, y in bins.transform(TABLE)]
    expected = ogive.Booster("logistic", n_trees=2).fit(TABLE.select(["x"]), TABLE["y"])
    for way in ("-o", "--update"):
        options = "--target", "y", "--objective", "logistic", "--n-trees", 2
        assert piped(data, "train", "-", way, way[-1], *options).exit_code == 0
        assert (ogive.load(way[-1]).predict(TABLE) == expected.predict(TABLE)).all()
    assert piped(data, "predict", "-", "--model", "o").stdout.count("\n") == 3001


def test_a_stream_counts_once(shell):
    piped(CSV, "sketch", "-", "-o", "s")
    piped(b"x,y\n5,5\n6,6\n", "sketch", "-", "-o", "s", "--resume")
    assert "content of <stdin>" in piped(CSV, "sketch", "-", "-o", "s", "--resume").stderr
    Path("in.csv").write_bytes(CSV)
    for _ in range(2):
        assert "(0 new)" in shell("sketch", "in.csv", "-o", "s", "--resume").stdout
    assert "content of in.csv" in piped(CSV, "sketch", "-", "-o", "s", "--resume").stderr
    assert ogive.load("s").count.tolist() == [3002, 3002] and not Path("s.partial").exists()
    piped(b"x,y\n5,5\n6,6\n", "sketch", "-", "-o", "t")
    piped(b"x,y\n9,9\n", "sketch", "-", "-o", "u")
    assert "a second time" in shell.refuses("merge", "s", "t", "-o", "all")
    shell("merge", "s", "u", "-o", "all")
    os.remove("in.csv")
    Path("other.csv").write_text("x,y\n1,1\n")
    line = shell.refuses("sketch", "other.csv", "-o", "all", "--resume", "--gone", "drop")
    assert "<stdin> cannot be counted again" in line


def test_what_a_pipe_cannot_do(shell):
    assert "unpack it" in piped(gzip.compress(CSV), "sketch", "-", "-o", "s").stderr
    assert "stdin: the file is empty" in piped(b"", "sketch", "-", "-o", "s").stderr
    piped(CSV, "sketch", "-", "-o", "s")
    assert "is a pipe" in piped(CSV, "bucketize", "-", "--bins", "s", "-o", "out/").stderr


def test_the_last_pass_keeps_only_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(pipes, "KEPT_BYTES", 1)
    os.mkfifo(path := tmp_path / "fifo")
    data = os.urandom(10**6)
    threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    early = (pipe := pipes.Pipe(path)).open()
    assert early.read(10) == data[:10]
    pipe.begin_last_pass()
    with pytest.raises(pipes.PassedError):
        early.read()  # which would take bytes from the last pass
    assert pipe.open().read() == data and pipe._n_kept < 10**5
    with pytest.raises(pipes.PassedError):
        pipe.open().read()


def test_a_closed_pipe_takes_no_more_though_bytes_keep_coming(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with open(path, "r+b", buffering=0) as writer:
        view = (pipe := pipes.Pipe(path)).open()
        writer.write(b"1\n")
        assert view.read(2) == b"1\n"
        writer.write(b"2\n")
        pipe.close()
        with pytest.raises(InterruptedError):
            view.read(2)


def test_no_reader_calls_python_while_it_ends():
    program = """if True:
        import ogive
        from ogive._input.reading.csv import delimited
        delimited.BLOCK_BYTES = 1000
        ogive.sketch("-")
    """
    data = b"x\n" + b"1\n" * 10**4 + b"word\n" + b"1\n" * 10**6
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    arguments = [sys.executable, "-c", program]
    run = subprocess.run(arguments, input=data, capture_output=True, env=environment, check=False)
    assert b"'word' is not a number" in run.stderr
    assert run.returncode == 1  # and not that of an abort


def test_a_named_pipe(shell):
    os.mkfifo(path := Path("in.csv.gz").absolute())
    threading.Thread(target=path.write_bytes, args=[gzip.compress(CSV)], daemon=True).start()
    assert "3,000 rows" in shell("sketch", path, "-o", "s").stdout


def test_a_signal_ends_a_run_that_waits(shell):
    arguments = [sys.executable, "-m", "ogive", "sketch", "-", "-o", "s"]
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(CSV + CSV[4:] * 50)  # more than the pipe holds, so it has begun
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert os.listdir() == ["s"] and ogive.load("s").count.tolist() == [153_000] * 2
