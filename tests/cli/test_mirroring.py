"""`-o FOLDER/`, against a binary search and three readers of lakes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._cli import claiming

EDGES = [-1.0, 0.0, 1.0]
RUN = "bucketize", "lake", "--bins", "bins.json", "-o", "out/"
# Dies with its second file whole and on record, but not yet in place.
KILLED = """
import os, signal, sys, ogive._cli
def watch(event, paths):
    if event == "os.rename" and "day=2" in str(paths[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
ogive._cli.main()
"""


def rows(seed):
    return pa.table(
        {"id": np.arange(50) + 100 * seed, "x": np.random.default_rng(seed).normal(size=50)}
    )


def put(path, table):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def set_bins(edges, columns=("x",)):
    bins = {"format": 1, "max_bins": 8, "columns": columns, "edges": [edges] * len(columns)}
    Path("bins.json").write_text(json.dumps(bins))


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def assert_mirrors(edges=EDGES):
    assert files_in("out").keys() == files_in("lake").keys()
    for place in files_in("lake"):
        before, after = (pq.ParquetFile(f"{each}/{place}").read() for each in ("lake", "out"))
        assert after.schema.names == ["id", "x"]
        assert after["id"] == before["id"]
        assert after["x"].to_pylist() == np.searchsorted(edges, before["x"]).tolist()


@pytest.fixture
def lake(shell):
    set_bins(EDGES)
    for day in (1, 2, 3):
        put(f"lake/day={day}/part.parquet", rows(day))


@pytest.fixture
def mirrored(shell, lake):
    assert shell(*RUN).stdout == "out: 150 rows in 3 files written\n"
    return files_in("out")


@pytest.mark.parametrize("is_binned", [False, True])
def test_readers_of_lakes_see_each_partition_column_once(shell, is_binned):
    """Polars writes the column into the files as well."""
    set_bins(EDGES, ["x", "day"] if is_binned else ["x"])
    for day in (1, 2):
        put(f"lake/day={day}/part.parquet", rows(day).append_column("day", [[day] * 50]))
    assert shell(*RUN).stderr.count("'day' stays in the folders' names") == is_binned
    assert_mirrors()
    for frame in (
        pq.read_table("out").to_pandas(),
        pl.read_parquet("out", hive_partitioning=True).to_pandas(),
        duckdb.read_parquet("out/**/*.parquet", hive_partitioning=True).df(),
    ):
        assert sorted(frame.columns) == ["day", "id", "x"]
        assert frame.day.tolist() == (frame.id // 100).tolist()
        assert len(frame) == 100


def test_resume_writes_only_what_is_out_of_date(shell, mirrored):
    assert "0 files written, 3 up to date" in shell(*RUN, "--resume").stdout
    put("lake/day=4/part.parquet", rows(4))
    before = os.stat("lake/day=1/part.parquet")
    put("lake/day=1/part.parquet", rows(7))
    os.utime("lake/day=1/part.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.remove("out/day=2/part.parquet")
    os.utime("out/day=3/part.parquet", (1, 1))
    assert "day=1/part.parquet has changed" in shell.refuses(*RUN, "--resume")
    assert "3 files written, 1 up to date" in shell(*RUN, "--resume", "--gone", "drop").stdout
    assert_mirrors()
    assert "4 files written, 0 up" in shell(*RUN, "--resume", "--na", "0").stdout
    assert "4 files written" in shell(*RUN).stdout


@pytest.mark.parametrize("named", ["lake/day=2", "lake/day=2/part.parquet", "lake/*=2/*"])
def test_a_partition_keeps_its_folder_however_it_is_named(shell, mirrored, named):
    shell(RUN[0], named, *RUN[2:])
    assert files_in("out") == mirrored
    os.mkdir("other")
    shell(RUN[0], named, *RUN[2:-1], "other/day=2/")
    assert list(files_in("other/day=2")) == ["part.parquet"]


def test_a_subfolder_of_the_mirrored_one_keeps_its_place(shell):
    set_bins(EDGES)
    for day, named in enumerate(["lake", "lake/1", "lake/2", "lake/1"]):
        put(f"lake/{min(day, 2)}/part.parquet", rows(min(day, 2)))
        shell(RUN[0], named, *RUN[2:], "--resume")
        assert_mirrors()


def test_an_input_has_one_output(shell, mirrored):
    os.rename("lake/day=1/part.parquet", "lake/day=1/renamed.parquet")
    assert shell(*RUN, "--resume").stderr == ""
    assert_mirrors()
    shell(*RUN, "--resume", "--output-format", "csv.gz")
    assert sorted(files_in("out")) == [
        name.replace("parquet", "csv.gz") for name in sorted(files_in("lake"))
    ]
    codes = pd.read_csv("out/day=2/part.csv.gz").x
    assert codes.tolist() == np.searchsorted(EDGES, rows(2)["x"]).tolist()


def test_a_copy_of_the_lake_may_take_its_place(shell, mirrored):
    shutil.copytree("lake", "copy")
    shell(RUN[0], "copy", *RUN[2:], "--resume")
    assert files_in("out") == mirrored


@pytest.mark.parametrize("resume", [(), ("--resume",)])
def test_a_rewritten_partition(shell, mirrored, resume):
    shutil.rmtree("lake/day=3")
    os.remove("lake/day=1/part.parquet")
    put("lake/day=1/new.parquet", rows(8))
    assert "part.parquet was counted, but is gone" in shell.refuses(*RUN, *resume)
    assert files_in("out") == mirrored
    shell(*RUN, *resume, "--gone", "keep")
    assert files_in("out").keys() == {*mirrored, "day=1/new.parquet"}
    shell(RUN[0], "lake/day=1", *RUN[2:], *resume, "--gone", "drop")
    assert_mirrors()
    assert sorted(os.listdir("out")) == ["day=1", "day=2"]
    assert os.getcwd() not in Path(".out.ogive").read_text()


def test_other_bins_never_mix_with_the_old(shell, mirrored):
    set_bins([0.5])
    assert "leave out --resume" in shell.refuses(*RUN, "--resume")
    one = RUN[0], "lake/day=2", *RUN[2:]
    assert "--force to delete 2 such files" in shell.refuses(*one)
    assert files_in("out") == mirrored
    shell(*one, "--force")
    assert list(files_in("out")) == ["day=2/part.parquet"]
    shell(*RUN, "--resume")
    assert_mirrors([0.5])
    mirrored = files_in("out")
    set_bins([0.5], ["absent"])
    assert "no column 'absent'" in shell.refuses(*RUN)
    assert files_in("out") == mirrored


def test_a_stop_at_any_step_is_mended(shell, mirrored, monkeypatch):
    for n_steps in count():
        set_bins(EDGES)
        shell(*RUN)
        set_bins([0.5])
        left = iter(range(n_steps))

        def stopping(function, left=left):
            def call(*arguments, **options):
                if next(left, None) is None and ".ogive-" not in str(arguments[-1]):
                    raise SystemExit(9)
                return function(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((Path, "replace"), (Path, "unlink"), (os, "fsync")):
                patch.setattr(owner, name, stopping(getattr(owner, name)))
            if shell.run(*RUN).exit_code == 0:
                break
        are_old = {data == mirrored[place] for place, data in files_in("out").items()}
        assert len(are_old) <= 1
        shell(*RUN, *[] if True in are_old else ["--resume"])
        assert_mirrors([0.5])
    assert n_steps > 12


def test_sigkill(shell, lake):
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    killed = subprocess.run([sys.executable, "-c", KILLED, *RUN], env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert pq.read_table("out").num_rows == 50
    with open(".out.ogive", "a") as record:
        record.write('{"place": "day=3/pa')
    assert "2 files written, 1 up to date" in shell(*RUN, "--resume").stdout
    assert "3 up to date" in shell(*RUN, "--resume").stdout
    assert_mirrors()
    assert sorted(os.listdir()) == [".out.ogive", "bins.json", "lake", "out"]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("rm .out.ogive", "not an earlier result"),
        ("cp lake/day=1/part.parquet out/day=3/", "changed since"),
        ("rm -r out; mkdir out; cp lake/day=1/part.parquet out/", "holds other files"),
    ],
)
def test_other_files_need_force(shell, mirrored, mishap, cause):
    subprocess.run(mishap, shell=True, check=True)
    before = files_in("out")
    assert cause in shell.refuses(*RUN, "--resume")
    assert files_in("out") == before
    shell(*RUN, "--force")
    assert files_in("out") == before | mirrored


def test_two_inputs_never_share_a_place(shell, mirrored):
    put("other/day=1/part.parquet", rows(9))
    assert "has changed" in shell.refuses(RUN[0], "other", *RUN[2:])
    assert "would both become" in shell.refuses(*RUN, "other", "--force")
    assert files_in("out") == mirrored


@pytest.mark.parametrize("output", ["lake/", "lake/codes/", "lake/day=1/", "./", "link/", "deep/"])
def test_an_input_is_never_replaced_and_no_output_is_read(shell, lake, output):
    os.symlink("lake", "link")
    os.mkdir("deep")
    os.symlink("../lake/day=1", "deep/day=1")
    before = files_in("lake")
    assert "choose another output" in shell.refuses(*RUN[:-1], output, "--force")
    assert files_in("lake") == before


def test_a_hidden_folder_may_lie_in_the_lake(shell, lake):
    shell(*RUN[:-1], "lake/_codes/")
    assert "0 files written, 3 up" in shell(*RUN[:-1], "lake/_codes", "--resume").stdout
    glob = RUN[0], "lake/**/*.parquet", *RUN[2:-1], "lake/_codes"
    assert "3 files written" in shell(*glob).stdout
    assert "holds the input" in shell.refuses(RUN[0], "lake/_*/*/*.parquet", *glob[2:])


def test_one_file_among_the_inputs_gets_a_warning(shell, lake):
    assert shell(*RUN[:-1], "lake/_codes.parquet").stderr.count("read as data") == 0
    assert shell(*RUN[:-1], "lake/codes.parquet").stderr.count("read as data") == 1


def test_a_second_run_is_refused(shell, lake):
    with claiming.claim_folder(Path("out")):
        assert "another run" in shell.refuses(*RUN)


def test_a_name_without_a_format(shell, lake):
    Path("in.txt").write_text("x\n1\n")
    command = RUN[0], "in.txt", *RUN[2:]
    shell(*command, *shell.refuses(*command).partition("; pass ")[2].split())
    assert pq.read_table("out/in.parquet")["x"].to_pylist() == [2]


def test_predictions_follow_the_model(shell, lake):
    train = "train", "lake", "--target", "id", "--columns", "x", "--n-trees", 2, "--update", "m"
    command = "predict", "lake", "--model", "m", "--keep", "id", "-o", "out/"
    shell(*train)
    shell(*command)
    os.utime("lake/day=1/part.parquet", (1, 1))
    shell(*train)  # which changes only its record
    assert "0 files written, 3 up to date" in shell(*command, "--resume").stdout
    assert "leave out --resume" in shell.refuses(*command, "--resume", "--keep", "x")
    put("lake/day=4/part.parquet", rows(4))
    shell(*train)
    assert "leave out --resume" in shell.refuses(*command, "--resume")
    shell(*command)
    result, expected = pq.read_table("out"), ogive.load("m").predict(pq.read_table("lake"))
    assert result.schema.names == ["id", "prediction", "day"]
    np.testing.assert_array_equal(result["prediction"], expected)
