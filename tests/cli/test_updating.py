"""`ogive train --update`, against `Booster.update` on the same rows."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import ogive
from ogive._cli.learning import updating

SETTINGS = {"n_trees": 6, "learning_rate": 0.5, "max_depth": 3}
BEGIN = "--n-trees", 6, "--learning-rate", 0.5, "--max-depth", 3, "--columns", "a,b"
UPDATE = "train", "days", "--update", "m"
FEATURES = ["a", "b"]
# Dies at once, just before it renames or removes a file for the nth time.
KILLED = """
import os, signal, sys, ogive._cli
from ogive._cli.learning import updating
from ogive._input.reading.csv import delimited
delimited.BLOCK_BYTES, updating.BATCH_CELLS, updating.FIRST_ROWS = 4096, 32 * 200, 100
left = [int(sys.argv.pop())]
def count(event, _):
    if event in ("os.rename", "os.remove"):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
ogive._cli.main()
"""


def day(number, n_rows=400):
    random = np.random.default_rng(number)
    frame = pd.DataFrame(random.normal(size=(n_rows, 2)).round(2), columns=FEATURES)
    frame["y"] = (3 * frame.a + number * (frame.b > 0)).round(2)
    frame["w"] = random.integers(0, 4, n_rows)
    frame["size"] = np.where(frame.a < 0, "small", "medium")
    if number > 1:
        frame.loc[frame.a > 0.5, "size"] = "large"
    return frame


def arrive(*numbers):
    for number in numbers:
        day(number).to_csv(f"days/{number}.csv", index=False)


def assert_is(expected):
    probe = day(9)
    np.testing.assert_array_equal(ogive.load("m").predict(probe), expected.predict(probe))


@pytest.fixture
def first_day(shell, small_batches, monkeypatch):
    monkeypatch.setattr(updating, "FIRST_ROWS", 100)
    os.mkdir("days")
    arrive(1)


@pytest.fixture
def begun(shell, first_day):
    shell(*UPDATE, "--target", "y", *BEGIN)
    return Path("m").read_bytes()


def test_later_runs_need_only_the_files(shell, first_day):
    assert "pass --target" in shell.refuses(*UPDATE)
    result = shell(*UPDATE, "--target", "y", "--weight", "w", *BEGIN)
    assert result.stdout.startswith("m: begun on 400 rows")
    assert "raw rows" not in result.stderr
    arrive(2)
    day(3).iloc[:, ::-1].to_parquet("days/3.parquet")
    result = shell(*UPDATE)
    model, losses = ogive.Booster(**SETTINGS), []
    for rows in map(day, (1, 2, 3)):
        if model.n_rounds:
            losses.append((model.predict(rows) - rows.y) ** 2)
        model.update(rows[FEATURES], rows.y, rows.w)
    assert_is(model)
    loss = re.match(r"m: 800 new rows, loss (\S+) before it saw them; 1,200 rows", result.stdout)[1]
    truth = np.average(np.concatenate(losses), weights=[*day(2).w, *day(3).w])
    assert float(loss) == pytest.approx(truth, rel=1e-5)
    assert result.stderr == ""
    before = os.stat("m")
    assert "nothing new" in shell(*UPDATE).stdout
    assert os.stat("m").st_ino == before.st_ino
    assert sorted(os.listdir()) == ["days", "m"]


def test_small_files_begin_a_model_together(shell, first_day, monkeypatch):
    monkeypatch.setattr(updating, "FIRST_ROWS", 500)
    arrive(2, 3)
    assert "begun on 800 rows, then 400 new" in shell(*UPDATE, "--target", "y", *BEGIN).stdout
    both = pd.concat([day(1), day(2)])
    model = ogive.Booster(**SETTINGS).update(both[FEATURES], both.y)
    assert_is(model.update(day(3)[FEATURES], day(3).y))


@pytest.mark.parametrize("replay", [(), ("--replay", 500)])
def test_plain_training_records_its_files(shell, first_day, replay):
    shell("train", "days", "--target", "y", "-o", "m", *BEGIN, *replay)
    model = ogive.load("m")
    assert "nothing new" in shell(*UPDATE).stdout
    arrive(2)
    result = shell(*UPDATE)
    assert "400 new rows" in result.stdout
    assert ("holds raw rows" in result.stderr) == bool(replay)
    assert_is(model.update(day(2)[FEATURES], day(2).y))


@pytest.mark.parametrize("how", ["plain", "update"])
@pytest.mark.parametrize("change", ["touch days/1.csv", "mv days/1.csv days/one.csv", "copy"])
def test_a_file_is_learned_once(shell, first_day, how, change):
    shell("train", "days", "--target", "y", "-o" if how == "plain" else "--update", "m", *BEGIN)
    model, folder = ogive.load("m"), "days"
    arrive(2)
    if change == "copy":
        folder = shutil.copytree("days", "copy")
    else:
        subprocess.run(change.split(), check=True)
    assert "800 rows of 2 files" in shell("train", folder, "--update", "m").stdout
    assert_is(model.update(day(2)[FEATURES], day(2).y))


def test_a_grown_file_gives_its_new_rows(shell, begun):
    pd.concat([day(1), day(2)]).to_csv("days/1.csv", index=False)
    assert "--gone keep" in shell.refuses(*UPDATE)
    assert Path("m").read_bytes() == begun
    assert "400 new rows" in shell(*UPDATE, "--gone", "keep").stdout
    assert_is(ogive.from_bytes(begun).update(day(2)[FEATURES], day(2).y))


@pytest.mark.parametrize("is_begun", [False, True])
def test_any_stop_leads_to_the_same_bytes(shell, first_day, monkeypatch, is_begun):
    """An exception that nothing catches leaves what SIGKILL would, less the lock and the draft."""
    monkeypatch.setattr(updating, "BATCH_CELLS", 32 * 200)
    command = *UPDATE, "--target", "size", "--objective", "softmax", *BEGIN
    command += "--checkpoint-seconds", 0, "--export-serving", "s"
    if is_begun:
        shell(*command)
    start = Path("m").read_bytes() if is_begun else b""
    Path("days/1a.csv").write_text("a,b,size\n")
    arrive(2, 3)
    shell(*command)
    whole = Path("m").read_bytes(), Path("s").read_bytes()
    replace, update, batches = os.replace, ogive.Booster.update, []
    monkeypatch.setattr(
        ogive.Booster,
        "update",
        lambda *rows, **how: batches.append(1) or update(*rows, **how),
    )
    learned = set()
    for n_saves in count():
        Path("m").write_bytes(start)
        os.remove("s")
        left = iter(range(n_saves))

        def stop(*paths, left=left):
            if next(left, None) is None:
                raise SystemExit(9)
            replace(*paths)

        batches.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stop)
            if shell.run(*command).exit_code == 0:
                break
        assert Path("m").read_bytes() in (start, whole[0])
        shell(*command)
        assert (Path("m").read_bytes(), Path("s").read_bytes()) == whole
        assert sorted(os.listdir()) == ["days", "m", "s"]
        learned.add(len(batches))
    assert n_saves >= 5  # within both files, between them, the model and its copy
    assert max(learned) <= len(batches) + 1  # only the batch in hand is learned again


@pytest.mark.parametrize("moment", [1, 3])
def test_sigkill(shell, begun, monkeypatch, moment):
    monkeypatch.setattr(updating, "BATCH_CELLS", 32 * 200)
    arrive(2, 3)
    whole = shell(*UPDATE, "-o", "whole").stdout
    killed = subprocess.run(
        [sys.executable, "-B", "-c", KILLED, *UPDATE, "--checkpoint-seconds", "0", str(moment)],
        env=os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])},
    )
    assert killed.returncode == -signal.SIGKILL
    assert Path("m").read_bytes() == begun
    assert shell(*UPDATE).stdout == whole.replace("whole", "m")
    assert Path("m").read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize("meanwhile", ["nothing", "a file changes", "an option", "a new model"])
def test_progress_is_used_only_while_it_holds(shell, begun, meanwhile):
    arrive(2)
    day(3).assign(y="?").to_csv("days/3.csv", index=False)
    os.chmod("m", 0o600)
    assert "days/3.csv, row 2" in shell.refuses(*UPDATE, "--checkpoint-seconds", 0)
    assert Path("m").read_bytes() == begun
    assert os.stat("m.updating").st_mode & 0o777 == 0o600
    arrive(3)
    options = ["--half-life", 100] if meanwhile == "an option" else []
    if meanwhile == "a file changes":
        day(4).to_csv("days/2.csv", index=False)
    if meanwhile == "a new model":
        shell("train", "days/1.csv", "--target", "w", "-o", "m", *BEGIN)
    shell(*UPDATE, *options, "-o", "whole")
    assert ("not continued" in shell(*UPDATE, *options).stderr) == (meanwhile != "nothing")
    assert Path("m").read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize("names", [["small", "medium", "large"], [30, 20, 10], ["b", "a", "None"]])
def test_a_class_that_first_appears_late(shell, first_day, names):
    def relabelled(number):
        return day(number).replace(dict(zip(["small", "medium", "large"], names, strict=True)))

    relabelled(1).to_csv("days/1.csv", index=False)
    shell(*UPDATE, "--target", "size", "--objective", "softmax", *BEGIN)
    for number in (2, 3, 4):
        relabelled(number).to_csv(f"days/{number}.csv", index=False)
    options = ["--not-na", "None"] if "None" in names else []
    assert not options or "--not-na None keeps it" in shell.refuses(*UPDATE)
    assert f"days/2.csv: the class {names[2]!r} is new" in shell(*UPDATE, *options).stderr
    relabelled(5).to_csv("days/5.csv", index=False)
    text = shell("predict", "days/5.csv", "--model", "m").stdout
    predicted = pd.read_csv(io.StringIO(text), keep_default_na=False)
    assert predicted.columns[-1] == f"probability_{names[2]}"
    assert (predicted.prediction == relabelled(5)["size"]).mean() > 0.95
    assert "400 new rows" in shell(*UPDATE).stdout


def test_logistic_has_no_room_for_a_third_class(shell, first_day):
    shell(*UPDATE, "--target", "size", "--objective", "logistic", *BEGIN)
    arrive(2)
    row = int(np.argmax(day(2)["size"] == "large")) + 2
    assert f"row {row}, column 'size': the class 'large' is new" in shell.refuses(*UPDATE)


@pytest.mark.parametrize("origin", ["fit", "update", "serving", "refit"])
def test_a_model_without_a_record(shell, first_day, origin):
    rows = day(1)
    if origin in ("fit", "update"):
        getattr(ogive.Booster(**SETTINGS), origin)(rows[FEATURES], rows.y).save("m")
    else:
        shell("train", "days", "--target", "y", "-o", "full", "--export-serving", "m", *BEGIN)
    if origin == "refit":
        ogive.load("full").fit(rows[["b", "w"]], rows.y).save("m")
    model = ogive.load("m")
    assert "--target" in shell.refuses(*UPDATE)
    assert "no record of its files" in shell(*UPDATE, "--target", "y").stderr
    arrive(2)
    shell(*UPDATE)
    for rows in (day(1), day(2)):
        model.update(rows[model.columns], rows.y)
    assert_is(model)


def test_a_model_from_the_first_release_keeps_its_classes(shell):
    released = Path(__file__).parents[1] / "data/release-1.0/commands"
    shutil.copyfile(released / "trained.ogive", "m")
    model, rows = ogive.load("m"), pd.read_csv(released / "sales.csv").query("size != 'high'")
    rows.to_csv("in.csv", index=False)
    shell("train", "in.csv", "--update", "m", "--target", "size", "--weight", "w")
    model.update(rows[model.columns], rows["size"].map({"low": 1, "middle": 2}), rows.w)
    np.testing.assert_array_equal(ogive.load("m").predict(rows), model.predict(rows))
    assert "nothing new" in shell("train", "in.csv", "--update", "m").stdout


def test_exports_predict_the_same_and_hold_no_rows(shell, first_day):
    assert "holds raw rows" in shell(*UPDATE, "--target", "y", "--replay", 800, *BEGIN).stderr
    day(2).assign(b=day(2).b + 1e-7).to_csv("days/2.csv", index=False)
    exports = "--export-xgboost", "m.json", "--export-serving", "s"
    shell(*UPDATE)
    shell(*UPDATE, *exports)  # with nothing new
    probe = day(9)[FEATURES] + 0.001
    expected = ogive.load("m").predict(probe)
    exported = xgboost.Booster(model_file="m.json").predict(xgboost.DMatrix(probe))
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    np.testing.assert_array_equal(ogive.load("s").predict(probe), expected)
    for secret in (day(1).y[:8].to_numpy().tobytes(), b"1.csv"):
        assert secret in Path("m").read_bytes()
        assert secret not in Path("s").read_bytes()


@pytest.mark.parametrize("replay", [(), ("--replay", 800)])
def test_no_file_holds_rows_unless_asked(shell, first_day, monkeypatch, replay):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=[*FEATURES, "y"])
    for number in range(3):
        rows[number::3].to_parquet(f"{number}.parquet")
    secrets = [each.tobytes() for each in (*rows[FEATURES].to_numpy(), *rows.y.to_numpy())]
    save, holds_rows = ogive.Booster.save, {}

    def watched(model, path):
        save(model, path)
        data, name = Path(path).read_bytes(), Path(path).name
        holds_rows[name] = holds_rows.get(name) or any(each in data for each in secrets)

    monkeypatch.setattr(ogive.Booster, "save", watched)
    shell("train", "0.parquet", "--target", "y", "-o", "m", *BEGIN, *replay)
    shell("train", "1.parquet", "2.parquet", "--update", "m", "--checkpoint-seconds", 0)
    assert set(holds_rows) == {"m.partial", "m", "m.updating"}
    assert [holds_rows["m"], holds_rows["m.updating"]] == [bool(replay)] * 2
    assert not holds_rows["m.partial"]


@pytest.mark.parametrize("row", [0, 257, 399])
@pytest.mark.parametrize(("column", "noun"), [("y", "label"), ("w", "weight")])
def test_an_outlier_is_refused_at_its_place_unless_allowed(shell, first_day, column, noun, row):
    shell(*UPDATE, "--target", "y", "--weight", "w", *BEGIN)
    before, rows = Path("m").read_bytes(), day(2).assign(w=1.0)
    rows.loc[row, column] = 1e9
    rows.to_csv("days/2.csv", index=False)
    line = shell.refuses(*UPDATE, "--export-serving", "s")
    assert f"days/2.csv, row {row + 2}, column {column!r}: the {noun} 1e+09" in line
    assert "--allow-outliers" in line and "force" not in line
    assert Path("m").read_bytes() == before
    assert sorted(os.listdir()) == ["days", "m"]
    assert "400 new rows" in shell(*UPDATE, "--allow-outliers").stdout
    assert_is(ogive.from_bytes(before).update(rows[FEATURES], rows.y, rows.w, force=True))


def test_an_outlier_among_the_first_files_is_placed_in_its_own(shell, first_day, monkeypatch):
    monkeypatch.setattr(updating, "FIRST_ROWS", 1000)
    rows = day(2)
    rows.loc[3, "y"], rows.loc[300, ["y", "w"]] = np.nan, [-1e9, 1]
    rows.to_csv("days/2.csv", index=False)
    arrive(3)
    line = shell.refuses(*UPDATE, "--target", "y", "--drop-missing-target", *BEGIN)
    assert "days/2.csv, row 302, column 'y': the label -1e+09" in line
    assert os.listdir() == ["days"]


def test_which_options_are_remembered(shell, begun):
    frame = day(2).astype({"y": object})
    frame.loc[0, "y"] = "?"
    Path("days/2.csv").write_text(frame.assign(extra=1).to_csv(index=False) + "the end\n")
    options = "--na", "?", "--drop-missing-target", "--skip-footer", 1, "--half-life", 50
    result = shell(*UPDATE, *options)
    assert "399 new rows" in result.stdout
    assert re.findall("Skipped column '(.*?)'", result.stderr) == ["extra"]
    frame.assign(a=day(3).a, extra=1).to_csv("days/3.csv", index=False)
    result = shell(*UPDATE)
    assert "399 new rows" in result.stdout
    assert result.stderr == "Left out 1 row without a target\n"
    assert ogive.load("m").half_life == 50


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("--update m --target w", "trained with --target y, which --update cannot change"),
        ("--update m --weight w", "trained without --weight"),
        ("--update m --objective softmax", "with --objective squared_error"),
        ("--update m --n-trees 7", "with --n-trees 6"),
        ("--update m --columns a", "cannot add or drop the column 'b'"),
        ("--update m --exclude a", "cannot add or drop the column 'a'"),
        ("--update m --export-serving m", "name the same file"),
        ("--update days/1.csv", "also an input"),
        ("--update absent", "pass --target"),
        ("--target y", "Missing option '-o' / '--output'"),
        ("-o m", "Missing option '--target'"),
        ("--target y -o m --gone keep", "only with --update"),
        ("--update m --gone drop", "'drop' is not 'keep'"),
        ("--target y -o m --allow-outliers", "only with --update"),
    ],
)
def test_a_mistake_is_one_line(shell, begun, command, cause):
    arrive(2)
    assert cause in shell.refuses("train", "days", *command.split())
    assert Path("m").read_bytes() == begun
    assert sorted(os.listdir()) == ["days", "m"]


@pytest.mark.parametrize("name", ["m", "m.updating"])
def test_another_file_is_never_replaced(shell, first_day, name):
    Path(name).write_text("notes")
    assert name in shell.refuses(*UPDATE, "--target", "y")
    assert Path(name).read_text() == "notes"


def test_unpadded_numbers_get_a_warning(shell):
    Path("days").mkdir()
    for day in (9, 10):
        Path(f"days/{day}.csv").write_text(f"x,y\n1,{day}\n2,0\n")
    options = "--target", "y", "--n-trees", 1
    notes = shell("train", "days", "--update", "a", *options).stderr
    assert "days/10.csv is learned before days/9.csv" in notes
    notes = shell("train", "days/9.csv", "days/10.csv", "--update", "b", *options).stderr
    assert "learned before" not in notes
    line = shell.refuses("train", "days", "--update", "a", "--export-serving", "b")
    assert "has been updated" in line and "batch" in ogive.load("b").history
