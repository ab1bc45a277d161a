import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import ogive


@pytest.fixture
def frames(shell):
    random = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(
            {"x": random.normal(shift, 1, 30_000), "same": np.arange(30_000) % 7, "tag": tag}
        )
        for shift, tag in ((0, "a"), (0.5, "b"))
    )
    old.to_csv("old.csv", index=False)
    new[["tag", "same", "x"]].to_parquet("new.parquet")
    shell("sketch", "old.csv", "-o", "old")
    shell("sketch", "new.parquet", "-o", "new")
    return old, new


def found(shell, *arguments):
    columns = json.loads(shell("compare", *arguments, "--json").stdout)["columns"]
    return {each.pop("name"): each for each in columns}


def test_sketches_and_files_give_the_same_interval(shell, frames):
    first, *others = (
        found(shell, a, b) for a in ("old", "old.csv") for b in ("new", "new.parquet")
    )
    assert others[-1].pop("tag")["low"] == 1  # which the sketches lack
    assert all(each == first for each in others)
    true = scipy.stats.ks_2samp(frames[0].x, frames[1].x).statistic
    assert first["x"]["low"] <= true <= first["x"]["high"] and first["same"]["high"] == 0
    assert found(shell, "old.csv", "new.parquet", "--all-columns")["tag"]["low"] == 1
    assert [*found(shell, "old", "new", "--exclude", "x")] == ["same"]


def test_the_gate_fails_only_where_drift_is_certain(shell, frames):
    interval = found(shell, "old", "new")["x"]
    low, high = interval["low"], interval["high"]
    for limit, code, verdict, note in [
        (low - 1e-6, 1, "drifted", "certainly drifted"),
        (low, 0, "undecided", "may have drifted"),
        (high, 0, "within", ""),
    ]:
        result = shell.run("compare", "old", "new", "--max-distance", repr(limit))
        assert (result.exit_code, result.stdout.splitlines()[1].split()[-1]) == (code, verdict)
        assert note in result.stderr and bool(note) == bool(result.stderr)
    assert shell.run("compare", "old", "absent.csv", "--max-distance", 0.1).exit_code == 2


def test_files_are_read_as_the_sketch_was(shell):
    Path("a.csv").write_text("zip,x,w,gone\n01,1,1,1\n2B,?,1,1\n2B,2,3,1\n")
    Path("b.csv").write_text("w;x;zip;added\n3;1;01;1\n1;?;01;1\n1;2;01;1\n")
    shell("sketch", "a.csv", "--all-columns", "--weight", "w", "--na", "?", "-o", "a")
    result = shell("compare", "a", "b.csv", "--json", "--max-distance", 1)
    report = json.loads(result.stdout)
    assert [(each["name"], each["low"]) for each in report["columns"]] == [
        ("zip", 0.8),
        ("x", 0.5),
        ("gone", 1),
    ]
    assert report["only_old"] == ["gone"] and "'added'" in result.stderr


def test_a_side_with_only_a_header(shell):
    Path("a.csv").write_text("x,tag\n")
    Path("b.csv").write_text("x,tag\n1,a\n")
    for sides in (["a.csv", "b.csv"], ["b.csv", "a.csv"]):
        result = shell.run("compare", *sides, "--max-distance", 0.5)
        assert result.exit_code == 1 and "a side has no rows" in result.stderr


def save(frame, name, form):
    if form == "csv":
        frame.to_csv(f"{name}.csv", index=False)
    elif form == "parquet":
        frame.to_parquet(f"{name}.parquet")
    else:
        ogive.sketch(frame).save(f"{name}.{form}")
    return f"{name}.{form}"


DEATHS = {
    "missing": lambda frame: frame.assign(x=frame.x.where(frame.index < 100)),
    "no values": lambda frame: frame.assign(x=np.nan),
    "gone": lambda frame: frame.drop(columns="x"),
    "no rows": lambda frame: frame[:0],
    "kind": lambda frame: frame.assign(x="x" + frame.x.astype(str)),
    "values": lambda frame: frame,
}


@pytest.mark.parametrize("cause", DEATHS)
@pytest.mark.parametrize("forms", [*itertools.product(["csv", "parquet", "ogive"], repeat=2)])
def test_the_gate_fails_when_data_dies(shell, cause, forms):
    frame = pd.DataFrame({"x": np.arange(1000) % 10 / 10, "y": 1, "empty": np.nan})
    sides = save(frame, "old", forms[0]), save(DEATHS[cause](frame), "new", forms[1])
    fails = cause != "values"
    for options in ([], ["--columns", "x"]):
        result = shell.run("compare", *sides, "--max-distance", 0.05, "--json", *options)
        assert (result.exit_code, "'x'" in result.stderr) == (fails, fails), result.stderr
        columns = {each["name"]: each for each in json.loads(result.stdout)["columns"]}
        is_read_as_text = cause == "kind" and forms == ("csv", "ogive")  # as the sketch has it
        assert columns["x"]["cause"] == ("new categories" if is_read_as_text else cause)
        drifted = {name for name, each in columns.items() if each["verdict"] == "drifted"}
        assert drifted == ({*columns} if cause == "no rows" else {"x"} if fails else set())


def orders(seed, n_rows):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": 1,
            "tag": random.choice(["u", "v", "w"], n_rows),
            "shop": [f"s{each}" for each in random.integers(0, 500, n_rows)],
            "id": [f"id{seed}-{row}" for row in range(n_rows)],
            "day": pd.Timestamp(2024, 1, 1 + seed),
            "remark": [None if seed else "long " * 2000, *[None] * (n_rows - 1)],
        }
    )


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("n_rows", [10, 200, 5000])
def test_steady_text_and_times_pass_unasked(shell, form, n_rows):
    old = save(orders(0, n_rows), "old", form)
    for seed in range(1, 4):
        new = save(orders(seed, n_rows), "new", form)
        shell("compare", old, new, "--max-distance", 0.05)
    old = save(orders(0, n_rows).assign(remark=lambda frame: frame.remark.str[:9]), "old", form)
    shell("compare", new, old, "--max-distance", 0.05)


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("tag", lambda frame: frame.drop(columns="tag"), "gone"),
        ("day", lambda frame: frame.drop(columns="day"), "gone"),
        ("tag", lambda frame: frame.assign(tag="z"), "new categories"),
        ("tag", lambda frame: frame.assign(tag=frame.id), "new categories"),
        ("id", lambda frame: frame.assign(id="z"), "new categories"),
        ("shop", lambda frame: frame.assign(shop=None), "no values"),
        ("id", lambda frame: frame.assign(id=frame.id[::2]), "missing"),
        ("day", lambda frame: frame.assign(day=frame.day[::2]), "missing"),
    ],
)
def test_text_and_times_that_die_fail_unasked(shell, form, name, change, cause):
    sides = save(orders(0, 1000), "old", form), save(change(orders(1, 1000)), "new", form)
    result = shell.run("compare", *sides, "--max-distance", 0.05, "--json")
    columns = json.loads(result.stdout)["columns"]
    drifted = {each["name"]: each["cause"] for each in columns if each["verdict"] == "drifted"}
    assert (result.exit_code, drifted) == (1, {name: cause})


def test_dead_columns_are_drawn_and_named_in_the_table(shell):
    Path("a.csv").write_text("x,tag,gone,word\n1,a,1,a\n")
    Path("b.csv").write_text("x,tag\nw,\n")
    options = "--all-columns", "--max-distance", 0.05, "--plot", "drift.png"
    result = shell.run("compare", "a.csv", "b.csv", *options)
    causes = [line.split("%")[-1].split("  ")[1] for line in result.stdout.splitlines()[1:5]]
    assert causes == ["kind", "no values", "gone", "gone"] and Path("drift.png").exists()
    assert "('x') certainly drifted by more than 0.05: numbers in old, but text" in result.stderr


@pytest.mark.parametrize("names", [["x"], ["x", "y"]])
def test_rows_that_go_wholly_missing_count(shell, names):
    for side, n_filled in (("old", 100), ("new", 10)):
        values = np.where(np.arange(100) < n_filled, 1, np.nan)
        save(pd.DataFrame(dict.fromkeys(names, values)), side, "csv")
        shell("sketch", f"{side}.csv", "-o", side)
    for old, new in itertools.product(["old", "old.csv"], ["new", "new.csv"]):
        assert found(shell, old, new)["x"]["low"] == 0.9
    for sides in itertools.product(["new", "new.csv"], repeat=2):
        assert found(shell, *sides)["x"]["high"] == 0


def test_blank_rows_count_under_weights_too(shell):
    Path("old.csv").write_text("x,w\n" + "1,5\n" * 10)
    Path("new.csv").write_text("x,w\n1,5\n" + ",\n" * 9)
    shell("sketch", "new.csv", "--weight", "w", "-o", "new")
    for new in "new", "new.csv":
        result = shell.run("compare", "old.csv", new, "--weight", "w", "--max-distance", 0.8)
        assert result.exit_code == 1 and "90.00%" in result.stdout


def test_blank_rows_are_recorded_through_resume_and_merge(shell):
    for name, n_blank in {"a": 1, "b": 2, "c": 4}.items():
        Path(f"{name}.csv").write_text(f"x,tag\n1,{name}\n" + ",\n" * n_blank)
    shell("sketch", "a.csv", "--all-columns", "-o", "ab")
    shell("sketch", "a.csv", "b.csv", "-o", "ab", "--resume")
    shell("sketch", "c.csv", "--all-columns", "-o", "c")
    shell("merge", "ab", "c", "-o", "all")
    for column in found(shell, "all", "?.csv").values():
        assert (column["old_missing"], column["high"]) == (0.7, 0)


@pytest.mark.parametrize("has_blanks", [False, True])
def test_a_record_from_before_blank_rows_were_counted(shell, has_blanks):
    Path("a.csv").write_text("x,y\n1,1\n" + ",\n" * has_blanks)
    Path("b.csv").write_text("x,y\n1,1\n,\n")
    shell("sketch", "a.csv", "-o", "a")
    sketch = ogive.load("a")
    del sketch.metadata["ogive sketch"]["files"][0]["n_blank"]
    sketch.save("a")
    result = shell.run("compare", "a", "b.csv", "--max-distance", 0.05)
    assert (result.exit_code == 0) == ("does not record its blank" in result.stderr) == has_blanks


def test_a_column_that_later_files_lack_is_missing(shell):
    Path("new").mkdir()
    for name, text in {"old": "x,y\n1,1\n", "new/1": "x,y\n1,1\n", "new/2": "y\n1\n"}.items():
        Path(f"{name}.csv").write_text(text)
    assert found(shell, "old.csv", "new")["x"]["low"] == 0.5


@pytest.mark.parametrize(("old", "n_old"), [("ogive", 1000), ("csv", 1000), ("csv", 3000)])
def test_the_gate_sees_unseen_categories_beyond_the_usual_limit(shell, old, n_old):
    rows = np.arange(30_000)
    frame = pd.DataFrame({"tag": [f"old{row % n_old}" for row in rows]})
    moved = frame.assign(tag=frame.tag.where(rows < 9000, [f"new{row}" for row in rows]))
    command = "compare", "--all-columns", "--max-distance", 0.05, save(frame, "old", old)
    result = shell.run(*command, save(moved, "new", "csv"))
    assert result.exit_code == 1 and "new categories" in result.stderr
    shell(*command, save(frame[::-1], "new", "csv"))


@pytest.mark.parametrize("name", ["new", "new.parquet"])
def test_either_may_come_through_a_pipe(shell, frames, name):
    command = [sys.executable, "-m", "ogive", "compare", "old", "-", "--plot", "drift.png"]
    result = subprocess.run(command, input=Path(name).read_bytes(), capture_output=True, check=True)
    assert result.stdout.decode() == shell("compare", "old", "new").stdout
    assert Path("drift.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a b --columns b", "the old side has no column 'b'"),
        ("a.csv b --columns b", "the old side has no column 'b'"),
        ("a.csv b.csv --columns b", "no column 'b'"),
        ("a a --columns y", "neither side has a column 'y'"),
        ("a a --max-distance 5", "from 0 to 1"),
        ("a a --max-distance nan", "from 0 to 1"),
        ("a a.csv --plot a.csv", "also an input"),
        ("- -", "only one side"),
    ],
)
def test_refusals(shell, arguments, message):
    for name in "ab":
        Path(f"{name}.csv").write_text(f"{name}\n1\n2\n")
        shell("sketch", f"{name}.csv", "-o", name)
    assert message in shell.refuses("compare", *arguments.split())
