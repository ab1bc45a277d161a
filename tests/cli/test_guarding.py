"""`ogive train` with --validation and --metrics, and with files whose columns come and go."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive._cli.learning import updating
from ogive.sklearn import BoostedClassifier

SETTINGS = {"n_trees": 8, "learning_rate": 0.5, "max_depth": 3}
BEGIN = "--target", "y", "--n-trees", 8, "--learning-rate", 0.5, "--max-depth", 3
UPDATE = "train", "days", "--update", "m"
GUARDED = *UPDATE, "--validation", "held.csv"


def day(number, columns=("a", "b")):
    random = np.random.default_rng(number)
    frame = pd.DataFrame(random.normal(size=(500, 3)).round(2), columns=["a", "b", "late"])
    return frame[[*columns]].assign(y=(3 * frame.a + frame.b + frame.late).round(2))


def split(frame):
    return frame.drop(columns="y"), frame.y


def arrive(number, frame=None):
    (day(number) if frame is None else frame).to_csv(f"days/{number}.csv", index=False)


def assert_learned(*frames, **options):
    expected, X = ogive.Booster(**SETTINGS), day(9, ["a", "b", "late"])
    for frame in frames:
        expected.update(*split(frame), **options)
    np.testing.assert_array_equal(ogive.load("m").predict(X), expected.predict(X))


@pytest.fixture
def first_day(shell, monkeypatch):
    monkeypatch.setattr(updating, "FIRST_ROWS", 100)
    os.mkdir("days")
    arrive(1)
    day(99).to_csv("held.csv", index=False)


@pytest.fixture
def begun(shell, first_day):
    shell(*UPDATE, *BEGIN, "--metrics", "mae,rmse")
    return Path("m").read_bytes()


def test_a_harmful_file_is_refused_and_not_recorded(shell, begun):
    arrive(2, day(2, ["a", "b", "late"]).assign(y=lambda rows: -rows.y))
    arrive(3)
    result = shell.run(*GUARDED)
    assert result.exit_code == 3
    assert "Refused days/2.csv: its labels correlate" in result.stderr
    assert "refused 1 file" in result.stdout and "1,000 rows of 2 files" in result.stdout
    assert f"mae {ogive.load('m').history['guard_mae'][-1]:.6g}" in result.stdout
    assert ogive.load("m").history["accepted"].tolist() == [True, False, True]
    assert_learned(day(1), day(3))
    assert shell.run(*GUARDED).exit_code == 3
    arrive(2, mended := day(2, ["a", "b", "late"]))
    shell(*GUARDED)
    assert_learned(day(1), day(3), mended)


def test_a_file_of_several_batches_is_refused_whole_even_across_a_stop(
    shell, begun, small_batches, monkeypatch
):
    monkeypatch.setattr(updating, "BATCH_CELLS", 32 * 200)
    arrive(2, pd.concat([day(2), day(5).assign(y=lambda rows: -rows.y)]))
    assert shell.run(*GUARDED, "-o", "alone", "--checkpoint-seconds", 0).exit_code == 3
    assert (ogive.load("alone").predict(day(9)) == ogive.load("m").predict(day(9))).all()
    arrive(3)
    arrive(4)
    shell.run(*GUARDED, "-o", "unbroken")
    interrupt_after_a_save(monkeypatch)
    assert shell.run(*GUARDED, "--checkpoint-seconds", 0).exit_code == 130
    result = shell.run(*GUARDED)
    assert result.exit_code == 3 and "not continued" not in result.stderr
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()


def interrupt_after_a_save(monkeypatch):
    save = updating.Progress.save

    def save_and_stop(*arguments):
        monkeypatch.setattr(updating.Progress, "save", save)
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(updating.Progress, "save", save_and_stop)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_refused_lines_of_a_log_can_be_mended(shell, begun, is_stopped, monkeypatch):
    arrive(0)
    arrive(1, pd.concat([day(1), day(2).assign(y=lambda rows: -rows.y)]))
    run = *GUARDED, "--gone", "keep", "--checkpoint-seconds", 0
    shell.run(*run, "-o", "unbroken")
    if is_stopped:
        interrupt_after_a_save(monkeypatch)
        assert shell.run(*run).exit_code == 130
    assert shell.run(*run).exit_code == 3
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()
    arrive(1, pd.concat([day(1), day(2)]))
    shell(*GUARDED)
    assert_learned(day(1), day(0), day(2))


def test_a_refused_file_leaves_nothing_in_the_record(shell, begun):
    before = ogive.load("m").metadata
    arrive(2, day(2).assign(y=lambda rows: -rows.y, late="garbled"))
    assert shell.run(*GUARDED).exit_code == 3
    assert ogive.load("m").metadata == before
    arrive(2, mended := day(2, ["a", "b", "late"]))
    shell(*GUARDED)
    assert_learned(day(1), mended)


def test_a_first_run_guards_all_files_but_the_first(shell, first_day, monkeypatch):
    monkeypatch.setattr(updating, "FIRST_ROWS", 10_000)
    assert "validation loss" in shell(*GUARDED, *BEGIN, "-o", "alone").stdout
    arrive(2, day(2).assign(y=lambda rows: -rows.y))
    arrive(3)
    result = shell.run(*GUARDED, *BEGIN)
    assert result.exit_code == 3 and "1.csv begins the model" in result.stderr
    assert_learned(day(1), day(3))


def test_a_stop_does_not_change_what_is_guarded(shell, first_day, small_batches, monkeypatch):
    monkeypatch.setattr(updating, "BATCH_CELLS", 32 * 200)
    arrive(1, pd.concat([day(1), day(5)]))
    arrive(2)
    run = *GUARDED, *BEGIN, "--checkpoint-seconds", 0
    shell(*run, "-o", "unbroken")
    interrupt_after_a_save(monkeypatch)
    assert shell.run(*run).exit_code == 130
    shell(*run)
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()


@pytest.mark.parametrize("classes", [[1, 2], ["bad", "good"]])
def test_a_classifiers_booster_knows_its_classes(shell, first_day, classes):
    rows = day(1).assign(y=lambda rows: np.where(rows.y > 0, *classes))
    model = BoostedClassifier(n_trees=5).fit(*split(rows))
    model.booster_.save("m")
    arrive(1, rows)
    shell("predict", "days", "--model", "m", "-o", "out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == model.predict(split(rows)[0]).tolist()
    shell(*UPDATE, "--target", "y")
    assert (
        ogive.load("m").predict(rows) == model.partial_fit(*split(rows)).booster_.predict(rows)
    ).all()


def test_columns_come_and_go(shell, begun):
    days = day(1), day(2), day(3, ["late", "a", "b"]), day(4)
    for number in (2, 3, 4):
        arrive(number, days[number - 1])
    assert "4.csv: no column 'late'; --allow-absent" in shell.refuses(*GUARDED)
    assert "3.csv: column 'late' is new" in shell(*GUARDED, "--allow-absent").stderr
    assert_learned(*days, allow_absent=True)
    arrive(5, day(5, ["a", "b", "late"]).rename(columns={"late": "Late"}))
    assert "'late'" in shell.refuses(*UPDATE)
    assert "if the unknown 'Late' is 'late', rename it" in shell.refuses(*UPDATE, "--allow-absent")
    arrive(5, day(5, ["a", "b", "late"]))
    shell(*GUARDED)
    assert_learned(*days, day(5, ["a", "b", "late"]), allow_absent=True)


@pytest.mark.parametrize("is_asked", [False, True])
def test_named_columns_gain_only_a_named_one(shell, first_day, is_asked):
    shell(*UPDATE, *BEGIN, "--columns", "a,b")
    arrive(2, day(2, ["a", "b", "late"]))
    result = shell(*UPDATE, *("--columns", "a,b,late") * is_asked)
    assert ("late" in ogive.load("m").columns) == is_asked and "'late'" in result.stderr


def test_plain_training_stops_early_on_a_metric(shell, first_day):
    for name, number in (("days/1.csv", 1), ("held.csv", 99)):
        day(number).assign(y=np.where(day(number).y > 0, "yes", "no")).to_csv(name, index=False)
    train = "train", "days", "--target", "y", "--objective", "logistic", "-o", "m"
    assert "--patience needs --validation" in shell.refuses(*train, "--patience", 3)
    assert "among both" in shell.refuses(*train, "--validation", "days/1.csv")
    result = shell(*train, "--validation", "held.csv", "--metrics", "auc", "--patience", 3)
    (X, y), (X_held, y_held) = split(day(1)), split(day(99))
    expected = ogive.Booster("logistic", metrics="auc")
    expected.fit(X, y > 0, validation=(X_held, y_held > 0), patience=3)
    values = expected.history["validation_auc"]
    assert ogive.load("m").history["validation_auc"].tolist() == values.tolist()
    assert f"auc {values[-1]:.6g}" in result.stdout
