import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import ogive

FILES = ["a.parquet", "b.csv", "c.parquet"]


@pytest.fixture
def table(shell, small_batches):
    random = np.random.default_rng(0)
    table = pa.table({"x": random.normal(size=6000), "w": random.integers(1, 5, 6000)})
    pq.write_table(table[:2000], "a.parquet", row_group_size=170)
    csv.write_csv(table[2000:4000], "b.csv")
    pq.write_table(table[4000:], "c.parquet", row_group_size=1000)
    return table


def stop_at(monkeypatch, call, stop):
    update, calls = ogive.Sketch.update, iter(range(10**6))

    def counted(*arguments):
        if next(calls) == call:
            stop()
        return update(*arguments)

    monkeypatch.setattr(ogive.Sketch, "update", counted)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def crash():
    raise SystemExit(9)


def test_weighted_quantiles_are_within_the_bound(shell, table):
    result = shell("sketch", *FILES, "-o", "out", "--weight", "w", "--epsilon", "0.01")
    assert result.stdout == "out: 6,000 rows, 1 column, 3 files\n"
    sketch, x, w = ogive.load("out"), np.array(table["x"]), np.array(table["w"])
    assert 0 < sketch.error_bound[0] <= 0.01
    for share in np.linspace(0, 1, 41):
        value, slack = sketch.quantile(share)[0], sketch.error_bound[0] + 1e-12
        assert (
            w[x < value].sum() / w.sum() - slack <= share <= w[x <= value].sum() / w.sum() + slack
        )


@pytest.mark.parametrize("call", [1, 3, 7, 8, 13, 19, 24])
@pytest.mark.parametrize(("stop", "code"), [(press_ctrl_c, 130), (crash, 9)])
def test_a_stopped_run_resumes_to_the_same_bytes(shell, table, monkeypatch, call, stop, code):
    options = "--weight", "w", "--epsilon", "0.01"
    shell("sketch", *FILES, "-o", "whole", *options)
    shell("sketch", "a.parquet", "-o", "out")  # an older result, which must not be resumed
    older = Path("out").read_bytes()
    stop_at(monkeypatch, call, stop)
    seconds = 0 if call % 2 else 1000
    stopped = shell.run("sketch", *FILES, "-o", "out", *options, "--checkpoint-seconds", seconds)
    assert stopped.exit_code == code
    assert Path("out").read_bytes() == older
    assert "--resume" in shell.refuses("sketch", *FILES, "-o", "out")
    shell("sketch", *FILES, "-o", "out", "--resume")
    assert Path("out").read_bytes() == Path("whole").read_bytes()
    assert not Path("out.partial").exists()


def test_a_killed_process_resumes(shell):
    pq.write_table(pa.table({"x": np.arange(2_500_000) % 1000}), "in.parquet")
    script = """
import os, ogive, ogive._cli
save = ogive.Sketch.save
def save_then_die(sketch, path):
    save(sketch, path)
    if sketch.count.sum():
        os.kill(os.getpid(), 9)
ogive.Sketch.save = save_then_die
ogive._cli.main()
"""
    arguments = ["sketch", "in.parquet", "-o", "out", "--checkpoint-seconds", "0"]
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    killed = subprocess.run([sys.executable, "-c", script, *arguments], env=environment)
    assert killed.returncode == -9
    assert 0 < ogive.load("out.partial").count[0] < 2_500_000
    shell(*arguments, "--resume")
    sketch = ogive.load("out")
    assert sketch.count[0] == 2_500_000
    np.testing.assert_allclose(
        sketch.rank(np.arange(1000)[:, None])[:, 0], np.arange(1, 1001) / 1e3
    )


def test_resume_adds_only_new_files(shell, table):
    shell("sketch", "a.parquet", "-o", "out", "--resume")
    Path("a.parquet").rename("moved.parquet")
    assert (
        "4,000 rows (2,000 new)"
        in shell("sketch", "moved.parquet", "b.csv", "-o", "out", "--resume").stdout
    )
    assert "6,000 rows (2,000 new)" in shell("sketch", "c.parquet", "-o", "out", "--resume").stdout
    assert "6,000 rows (0 new)" in shell("sketch", ".", "-o", "out", "--resume").stdout
    assert ogive.load("out").count.tolist() == [6000, 6000]


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_changed_file_is_an_error(shell, table, keep_time):
    shell("sketch", "b.csv", "-o", "out")
    before, status = Path("out").read_bytes(), os.stat("b.csv")
    Path("b.csv").write_text(Path("b.csv").read_text().replace("1", "2", 1))
    os.utime("b.csv", ns=(0, status.st_mtime_ns + (not keep_time) * 10**9))
    assert "b.csv has changed" in shell.refuses("sketch", *FILES, "-o", "out", "--resume")
    assert Path("out").read_bytes() == before


@pytest.mark.parametrize(
    "option", [("--epsilon", "0.1"), ("--weight", "w"), ("--columns", "x"), ("--exclude", "x")]
)
def test_resume_keeps_its_settings(shell, table, option):
    shell("sketch", "a.parquet", "-o", "out")
    assert "--resume cannot" in shell.refuses("sketch", *FILES, "-o", "out", "--resume", *option)


def test_a_stray_word_can_be_settled_without_starting_over(shell, table):
    Path("in.csv").write_text("x\n" + "1\n" * 9000 + "oops\n2\n")
    assert "row 9002" in shell.refuses("sketch", "in.csv", "-o", "out", "--checkpoint-seconds", 0)
    shell("sketch", "in.csv", "-o", "out", "--resume", "--na", "oops")
    assert (ogive.load("out").count[0], ogive.load("out").missing[0]) == (9001, 1)


def test_merge_counts_each_file_once_and_can_be_resumed(shell, table):
    shell("sketch", "a.parquet", "-o", "a")
    shell("sketch", "b.csv", "-o", "b", "--columns", "w,x")
    shell("merge", "a", "b", "-o", "out")
    assert ogive.load("out").max.tolist() == [max(table["x"][:4000].to_pylist()), 4]
    assert "a second time" in shell.refuses("merge", "out", "a", "-o", "again")
    assert "6,000 rows (2,000 new)" in shell("sketch", *FILES, "-o", "out", "--resume").stdout

    ogive.Sketch().update(table).save("python")
    shell("merge", "a", "python", "-o", "out")
    assert ogive.load("out").count.tolist() == [8000, 8000]
    assert "which files" in shell.refuses("sketch", *FILES, "-o", "out", "--resume")
