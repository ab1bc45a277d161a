import json
from pathlib import Path

import pandas as pd
import pytest

import ogive

TRIPS = """zip,carrier,day,fare,seats
01234,UA,2024-05-01,10,1
01234,AA,2024-05-02,20,3
9,,2024-05-01,30,1
"""


def described(shell, path):
    groups = json.loads(shell("show", path, "--json", "--columns", "fare").stdout)["groups"]
    return [(each["key"], each["columns"][0]["mean"]) for each in groups]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("carrier", [("AA", 20), ("UA", 10), (None, 30)]),
        ("zip", [("01234", 17.5), ("9", 30)]),
        ("day", [("2024-05-01", 20), ("2024-05-02", 20)]),
        ("seats,carrier", [([1, "UA"], 10), ([1, None], 30), ([3, "AA"], 20)]),
    ],
)
def test_keys_of_any_kind(shell, by, expected):
    Path("a.csv").write_text(TRIPS)
    summary = shell("sketch", "a.csv", "--by", by, "--weight", "seats", "--tails", 0.1, "-o", "s")
    assert f"{len(expected)} keys" in summary.stdout
    assert described(shell, "s") == expected
    assert ogive.load("s").tails == 0.1
    assert len(shell("show", "s", "--columns", "fare").stdout.splitlines()) == 1 + len(expected)


def test_long_identifiers_and_folders_as_keys(shell):
    for month in (1, 2):
        Path(f"lake/month={month}").mkdir(parents=True)
        Path(f"lake/month={month}/a.csv").write_text(f"id,fare\n{2**59},{month}\n{2**59 + 1},5\n")
    shell("sketch", "lake", "--by", "month", "--by", "id", "-o", "s")
    assert ogive.load("s").keys == [(1, 2**59), (1, 2**59 + 1), (2, 2**59), (2, 2**59 + 1)]


def test_resuming_and_merging_equal_one_run(shell):
    Path("a.csv").write_text(TRIPS)
    pd.DataFrame({"carrier": ["UA", "DL"], "fare": [50, 7], "tip": 1}).to_parquet("b.parquet")
    common = "--by", "carrier", "--allow-absent"
    shell("sketch", "a.csv", "b.parquet", *common, "-o", "whole")
    for name in ("a.csv", "b.parquet"):
        shell("sketch", name, *common, "-o", name[0])
    shell("merge", "a", "b", "--allow-absent", "-o", "merged")
    shell("sketch", "a.csv", "b.parquet", "--allow-absent", "--resume", "-o", "a")
    assert described(shell, "whole") == [("AA", 20), ("DL", 7), ("UA", 30), (None, 30)]
    assert (
        shell("show", "a").stdout == shell("show", "merged").stdout == shell("show", "whole").stdout
    )


@pytest.mark.parametrize("by", [[], ["--by", "carrier"]])
@pytest.mark.parametrize(("option", "tails"), [([], 0.1), (["--tails", "none"], None)])
def test_a_resumed_sketch_keeps_its_tails(shell, by, option, tails):
    Path("a.csv").write_text(TRIPS)
    for options in (option, ["--resume"], ["--resume", *option]):
        shell("sketch", "a.csv", *by, *options, "-o", "out")
        assert ogive.load("out").tails == tails


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sketch a.csv --by carier -o out", "did you mean 'carrier'"),
        ("sketch a.csv --tails 2 -o out", "tails"),
        ("sketch a.csv --by zip --resume -o groups", "begun with --by carrier"),
        ("sketch a.csv --by zip --resume -o plain", "begun without --by"),
        ("sketch a.csv --tails none --resume -o plain", "begun with --tails 0.1"),
        ("sketch a.csv --tails 0 -o out", "tails"),
        ("sketch a.csv --tails off -o out", "--tails"),
        ("merge groups plain -o out", "plain has no --by"),
        ("merge groups zips -o out", "zips has --by 'zip'"),
        ("compare groups plain", "without --by"),
        ("bins groups", "GroupedSketch"),
    ],
)
def test_refusals(shell, command, message):
    Path("a.csv").write_text(TRIPS)
    for name, by in {"plain": [], "groups": ["--by", "carrier"], "zips": ["--by", "zip"]}.items():
        shell("sketch", "a.csv", *by, "-o", name)
    assert message in shell.refuses(*command.split())


def test_groups_and_windows_are_drawn(shell):
    groups = ogive.GroupedSketch().update(["$^$", "b"], pd.DataFrame({"fare": [3, 4], "tip": 1}))
    groups.save("g")
    ogive.Window(groups).advance().save("w")
    for name, legend in {"g": "median", "w": "75% of each pane"}.items():
        shell("show", name, "--columns", "fare", "-q", 0.75, "--plot", f"{name}.svg")
        picture = Path(f"{name}.svg").read_text()
        assert all(text in picture for text in (legend, "75%", "$^$", "fare"))
        assert "<!-- tip" not in picture
    ogive.GroupedSketch().update("a", {"tag": "x"}).save("tags")
    assert "no column of numbers" in shell.refuses("show", "tags", "--plot", "tags.png")


def test_a_saved_window_shows_its_panes_merged(shell):
    ogive.Window(ogive.GroupedSketch()).update("\x1b[2J", {"fare": 3}).advance().save("w")
    assert described(shell, "w") == [("\x1b[2J", 3)]
    assert "\x1b" not in shell("show", "w").stdout
