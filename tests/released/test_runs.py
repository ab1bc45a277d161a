"""Runs that a release began, finished today."""

import json
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released import cases
from released.cases import FROZEN, SAVED_ROUNDS, WEIGHTS, Y, command
from truth import assert_certified

import ogive

# The release put some of their cells into the wrong bin, so its trees are not today's.
MISCODED = ["decimals", "large-integers"]


def resume(name, folder):
    """Finish the run, which must keep the saved rounds and make only the others."""
    booster, batches, options, _ = cases.RUNS[name]()
    path, reports = shutil.copyfile(FROZEN / "runs" / f"{name}.ogive", folder / "run"), []
    saved = ogive.load(path)
    booster.fit_stream(batches, checkpoint=path, callback=reports.append, **options)
    assert [report.round for report in reports] == list(range(SAVED_ROUNDS + 1, 9))
    losses = booster.history["train"]
    np.testing.assert_array_equal(losses[: saved.n_rounds], saved.history["train"])
    return booster


@pytest.mark.parametrize("name", [name for name in cases.RUNS if name not in MISCODED])
def test_fit_stream_ends_like_an_unbroken_run(name, tmp_path):
    unbroken, batches, options, rows = cases.RUNS[name]()
    unbroken.fit_stream(batches, **options)
    resumed = resume(name, tmp_path)
    seen = rows[WEIGHTS > 0]  # other rows can lie between an old edge and today's
    np.testing.assert_array_equal(resumed.predict(seen), unbroken.predict(seen))
    n_saved = ogive.load(FROZEN / "runs" / f"{name}.ogive").n_rounds
    for key, losses in unbroken.history.items():  # the release added its losses in row order
        np.testing.assert_allclose(resumed.history[key], losses, rtol=1e-14)
        np.testing.assert_array_equal(resumed.history[key][n_saved:], losses[n_saved:])
    for booster in (resumed, unbroken):  # its marginals have come along too
        booster.fit(rows[:80], cases.CLASSES[:80] % 2, warm_start=True)
    if name == "validated-frames":  # the old sketch counts its weights, where marginals count rows
        for old, new in zip(resumed.bins.edges, unbroken.bins.edges, strict=True):
            np.testing.assert_allclose(old, new, atol=0.05)
    else:
        assert resumed.bins == unbroken.bins


@pytest.mark.parametrize("name", MISCODED)
def test_fit_stream_goes_on_with_cells_that_float64_cannot_hold(name, tmp_path):
    resumed, rows = resume(name, tmp_path), cases.RUNS[name]()[-1]
    saved = ogive.load(FROZEN / "runs" / f"{name}.ogive")
    errors = [np.mean((booster.predict(rows) - Y) ** 2) for booster in (saved, resumed)]
    assert resumed.n_rounds == 8
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("name", cases.RUNS)
def test_fit_stream_still_knows_another_run(name, tmp_path):
    booster, batches, options, _ = cases.RUNS[name]()
    path = shutil.copyfile(FROZEN / "runs" / f"{name}.ogive", tmp_path / "run")

    def relabelled():
        return ([rows, labels[::-1], *rest] for rows, labels, *rest in batches())

    with pytest.raises(ValueError, match="other data"):
        booster.fit_stream(relabelled, checkpoint=path, **options)
    with pytest.raises(ValueError, match="other settings"):
        ogive.Booster(booster.objective, l2=5).fit_stream(batches, checkpoint=path)


def repoint(path, folder):
    """Put the folder into a ledger. Loading and saving would take the file out of format 1."""
    data = path.read_bytes()
    magic, version, _, n_header = struct.unpack_from("<8sIQQ", data)
    header, arrays = data[32 : 32 + n_header], data[32 + n_header + -n_header % 8 : -4]
    header = header.replace(cases.PLACEHOLDER.encode(), json.dumps(str(folder))[1:-1].encode())
    body = header + bytes(-len(header) % 8) + arrays
    data = struct.pack("<8sIQQ", magic, version, 36 + len(body), len(header))
    for part in (b"", body):
        data += part + struct.pack("<I", zlib.crc32(data + part))
    path.write_bytes(data)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files as the release left them, in a folder other than the one that it recorded."""
    for path in FROZEN.glob("commands/*"):
        copy = shutil.copyfile(path, tmp_path / path.name)
        os.utime(copy, ns=(cases.MODIFIED_NS, cases.MODIFIED_NS))
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


def assert_counts(path, files):
    """Each row of the files is in the sketch once."""
    rows = pd.concat(
        pd.read_csv(name, na_values="unknown") if name.endswith(".csv") else pd.read_parquet(name)
        for name in files.split()
    ).dropna(subset="w")
    sketch = ogive.load(path)
    assert_certified(sketch, rows[["x"]].to_numpy(), rows["w"].to_numpy())
    assert sketch.total_weight[0] == rows.dropna()["w"].sum()
    return len(rows)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    ("saved", "named", "counted"),
    [
        ("csv.ogive.partial", "a.csv b.csv c.csv", "a.csv b.csv c.csv"),
        ("parquet.ogive.partial", "a.csv long.parquet c.csv", "a.csv long.parquet c.csv"),
        ("finished.ogive", "a.csv b.csv c.csv", "a.csv b.csv c.csv"),
        ("finished.ogive", "c.csv", "a.csv b.csv c.csv"),
        ("merged.ogive", "b.csv c.csv", "a.csv b.csv c.csv"),
    ],
)
def test_a_sketch_counts_the_rows_that_are_left(folder, saved, named, counted, moved):
    if not moved:
        repoint(Path(saved), folder)
    before, output = ogive.load(saved), saved.removesuffix(".partial")
    code, printed = command(f"sketch {named} -o {output} --resume")
    assert code == 0
    n_new = assert_counts(output, counted) - before.count[0] - before.missing[0]
    assert f"({n_new:,} new)" in printed
    assert "(0 new)" in command(f"sketch {counted} -o {output} --resume")[1]


def test_a_sketch_outlives_the_files_that_it_counted(folder):
    repoint(Path("finished.ogive"), folder)
    Path("a.csv").unlink()
    assert command("sketch b.csv c.csv -o finished.ogive --resume")[0] == 1
    assert command("sketch b.csv c.csv -o finished.ogive --resume --gone keep")[0] == 0
    shutil.copyfile(FROZEN / "commands/a.csv", "a.csv")
    assert_counts("finished.ogive", "a.csv b.csv c.csv")


def test_a_sketch_merges_with_a_new_one_of_other_files(folder):
    repoint(Path("a.ogive"), folder)
    for name in ("a", "c"):
        assert command(f"sketch {name}.csv -o new-{name}.ogive {cases.SKETCH_OPTIONS}")[0] == 0
    assert command("merge a.ogive new-c.ogive -o both.ogive")[0] == 0
    assert_counts("both.ogive", "a.csv c.csv")
    assert command("merge a.ogive new-a.ogive -o twice.ogive")[0] == 1


def test_train_ends_like_an_unbroken_run(folder, monkeypatch):
    assert command(f"{cases.TRAIN} -o unbroken.ogive")[0] == 0
    fit_stream, reports = ogive.Booster.fit_stream, []

    def watched(booster, batches, **options):
        return fit_stream(booster, batches, **options | {"callback": reports.append})

    monkeypatch.setattr(ogive.Booster, "fit_stream", watched)
    assert command(f"{cases.TRAIN} -o model.ogive --resume")[0] == 0
    assert [report.round for report in reports] == list(range(SAVED_ROUNDS + 1, 9))
    resumed, unbroken = ogive.load("model.ogive"), ogive.load("unbroken.ogive")
    seen = pd.read_csv("sales.csv")[WEIGHTS > 0]
    np.testing.assert_array_equal(resumed.predict(seen), unbroken.predict(seen))
    assert resumed.metadata == unbroken.metadata


def test_a_trained_model_predicts_as_it_did(folder):
    assert command("predict sales.csv --model trained.ogive -o today.csv")[0] == 0
    today, released = pd.read_csv("today.csv"), pd.read_csv("predicted.csv")
    # The last digit of an exponential differs between builds of NumPy.
    pd.testing.assert_frame_equal(today, released, rtol=1e-14, atol=0)


@pytest.mark.parametrize("change", [{"max_leaves": 3}, {"subsample": 0.5}, {"smoothing": 5}])
@pytest.mark.parametrize("name", cases.RUNS)
def test_fit_stream_knows_another_run_by_a_newer_setting(name, change, tmp_path):
    booster, batches, options, _ = cases.RUNS[name]()
    path = shutil.copyfile(FROZEN / "runs" / f"{name}.ogive", tmp_path / "run")
    setattr(booster, *change.copy().popitem())
    with pytest.raises(ValueError, match="other settings"):
        booster.fit_stream(batches, checkpoint=path, **options)
