"""Runs that release 2.0 began, finished today."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released.cases import MODIFIED_NS, PLACEHOLDER, SAVED_ROUNDS, command
from released.cases_2_0 import (
    BUCKETIZE,
    FROZEN,
    RUNS,
    STAMP,
    TRAIN,
    answers,
    assert_as_recorded,
    recorded,
    rows_of,
)
from released.test_runs import repoint
from truth import assert_certified

import ogive

FILES = "a.csv b.csv c.csv"


def assert_keeps_rounds(model, saved, rows):
    n_rounds = saved.n_rounds
    np.testing.assert_array_equal(model.history["train"][:n_rounds], saved.history["train"])
    np.testing.assert_array_equal(model.predict(rows, n_rounds=n_rounds), saved.predict(rows))


@pytest.mark.parametrize("name", RUNS)
def test_fit_stream_keeps_the_saved_rounds_and_makes_the_others(name, tmp_path):
    (booster, batches, options), expected = RUNS[name](), recorded("runs")[name]
    path, reports = shutil.copyfile(FROZEN / "runs" / f"{name}.ogive", tmp_path / "run"), []
    saved = ogive.load(path)
    assert_as_recorded(answers(saved, name), expected["stopped"])
    booster.fit_stream(batches, checkpoint=path, callback=reports.append, **options)
    assert [report.round for report in reports] == list(range(SAVED_ROUNDS + 1, 9))
    assert_keeps_rounds(booster, saved, rows_of(name))
    gain = saved.history["train"][-1] - expected["final loss"]
    assert booster.history["train"][-1] < expected["final loss"] + 0.2 * gain
    if name == "dense-replay":
        assert answers(booster, name)["held rows"] == 50


@pytest.mark.parametrize("name", RUNS)
def test_fit_stream_still_knows_another_run(name, tmp_path):
    booster, batches, options = RUNS[name]()
    path = shutil.copyfile(FROZEN / "runs" / f"{name}.ogive", tmp_path / "run")

    def relabelled():
        return ([rows, labels[::-1], *rest] for rows, labels, *rest in batches())

    with pytest.raises(ValueError, match="other data"):
        booster.fit_stream(relabelled, checkpoint=path, **options)
    booster.l2 = 5
    with pytest.raises(ValueError, match="other settings"):
        booster.fit_stream(batches, checkpoint=path, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files as the release left them, in a folder other than the one that it recorded."""
    shutil.copytree(FROZEN / "commands", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in FILES.split():
        os.utime(name, ns=(MODIFIED_NS, MODIFIED_NS))
    return tmp_path.resolve()


def all_rows():
    return pd.concat(map(pd.read_csv, FILES.split()))


def printed_by(line):
    code, printed = command(line)
    assert code == 0
    return printed


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    "saved", ["plain.ogive.partial", "by.ogive.partial", "finished.ogive", "finished-by.ogive"]
)
def test_a_sketch_counts_the_rows_that_are_left(folder, saved, moved):
    if not moved:
        repoint(Path(saved), folder)
    n_before = np.atleast_2d(ogive.load(saved).count)[:, 0].sum()
    assert 240 < n_before <= 480
    output = saved.removesuffix(".partial")
    line = f"sketch {FILES} -o {output} --resume"
    assert f"({720 - n_before} new)" in printed_by(line)
    assert "(0 new)" in printed_by(line)
    sketch = ogive.load(output)
    for key, rows in all_rows().groupby("tag") if "by" in saved else [(None, all_rows())]:
        part = sketch if key is None else sketch[key]
        assert_certified(part, rows[["x", "z"]].to_numpy(), rows["w"].to_numpy())


def test_train_keeps_the_saved_rounds(folder):
    saved = ogive.load("model.ogive.partial")
    assert saved.n_rounds == SAVED_ROUNDS
    assert "8 rounds on 720 rows" in printed_by(f"train {FILES} {TRAIN} -o model.ogive --resume")
    model = ogive.load("model.ogive")
    assert_keeps_rounds(model, saved, all_rows())
    assert (np.diff(model.history["train"]) < 0).all()


@pytest.mark.parametrize("name", ["trained", "updated"])
def test_a_model_predicts_as_it_did(folder, name):
    printed_by(f"predict c.csv --model {name}.ogive -o today.csv")
    today, released = pd.read_csv("today.csv"), pd.read_csv(f"{name}-predicted.csv")
    pd.testing.assert_frame_equal(today, released, rtol=1e-13, atol=0)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(("name", "n_new"), [("trained", 480), ("updated", 240)])
def test_an_update_learns_only_the_new_files(folder, name, n_new, moved):
    if not moved:
        repoint(Path(f"{name}.ogive"), folder)
    line = f"train {FILES} --update {name}.ogive"
    printed = printed_by(line)
    assert f"{n_new} new rows" in printed and "720 rows of 3 files" in printed
    assert "nothing new" in printed_by(line)


@pytest.mark.parametrize("moved", [False, True])
def test_a_stopped_update_learns_only_what_is_left(folder, monkeypatch, moved):
    progress, update, sizes = Path("stopped.ogive.updating"), ogive.Booster.update, []
    if not moved:
        repoint(progress, folder)

    def watched(booster, rows, labels, *others, **options):
        sizes.append(len(labels))
        return update(booster, rows, labels, *others, **options)

    monkeypatch.setattr(ogive.Booster, "update", watched)
    printed = printed_by(f"train {FILES} --update stopped.ogive")
    assert sum(sizes) == 240
    assert "480 new rows" in printed and "720 rows of 3 files" in printed
    assert not progress.exists()


def restamp(record, folder):
    """Make a mirror's record speak of these copies of its inputs."""
    header, *lines = record.read_text().splitlines(keepends=True)
    for index, line in enumerate(lines):
        lines[index] = line = line.replace(PLACEHOLDER, json.dumps(str(folder))[1:-1])
        found = os.stat(json.loads(line)["origin"]["path"])
        stamp = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_ino}"
        lines[index] = line.replace(STAMP, stamp)
    record.write_text("".join([header, *lines]))


@pytest.mark.parametrize(("name", "n_current"), [("stopped", 2), ("finished", 3)])
def test_a_mirror_writes_only_the_files_that_are_left(folder, name, n_current):
    restamp(Path(f".{name}.ogive"), folder)
    assert f"{n_current} up to date" in printed_by(f"{BUCKETIZE} -o {name}/ --resume")
    for file in FILES.split():
        assert Path(name, file).read_text() == (FROZEN / "commands/finished" / file).read_text()


def test_a_mirror_whose_bins_are_cut_otherwise_now_is_written_again(folder):
    line = f"bucketize {FILES} --bins finished.ogive --max-bins 8 -o"
    assert "3 files written" in printed_by(f"{line} stopped/ --resume")
    printed_by(f"{line} fresh/")
    for file in FILES.split():
        assert Path("stopped", file).read_text() == Path("fresh", file).read_text()
