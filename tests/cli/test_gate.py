"""`ogive compare --limits`, and keys compared one by one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ogive


def trips(seed, n_rows=3000):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "city": random.choice(["Oslo", "Rome", "Bern"], n_rows),
            "fare": random.lognormal(2, 1, n_rows),
            "tip": np.where(random.random(n_rows) < 0.1, np.nan, random.integers(0, 5, n_rows)),
            "card": random.choice(["visa", "amex"], n_rows),
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(0, 9, n_rows), "D"),
        }
    )


OLD, NEW = trips(0), trips(1)


def prepare(limits, old=OLD, new=NEW):
    old.to_parquet("old.parquet")
    new.to_parquet("new.parquet")
    Path("limits.toml").write_text(limits)
    return "compare", "old.parquet", "new.parquet", "--limits", "limits.toml"


def report(shell, *arguments):
    """The checks by key, column and rule."""
    result = shell.run(*arguments, "--json")
    assert result.exit_code in (0, 1), result.stderr
    found = json.loads(result.stdout)
    checks = {(each.get("key"), each["column"], each["rule"]): each for each in found["checks"]}
    assert found["passed"] == (not result.exit_code) == (not failures(checks))
    return checks


def failures(checks):
    return {place for place, check in checks.items() if check["verdict"] != "passed"}


@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_every_rule_bounds_the_truth_of_each_key(shell, epsilon):
    old, new = trips(0, 60_000), trips(1, 45_000)
    new.loc[::50, "card"] = "cash"
    limits = """max_distance = 0.01\nmax_missing = 0.1\nmax_new_categories = 0.02
        min_row_ratio = 0.75
        [columns.fare]\nmin_value = 0.2\nmax_value = 400\nmin_p50 = 7.4\n"max_p99.9" = 160"""
    options = "--by", "city", "--all-columns", "--epsilon", epsilon
    checks = report(shell, *prepare(limits, old, new), *options)
    for city, rows in new.groupby("city"):
        before = old[old.city == city]
        fares = [np.sort(side.fare) for side in (before, rows)]
        curves = [np.searchsorted(own, np.concatenate(fares), "right") / len(own) for own in fares]
        truths = {
            (None, "min_row_ratio"): len(rows) / len(before),
            ("fare", "max_distance"): abs(curves[0] - curves[1]).max(),
            ("tip", "max_missing"): rows.tip.isna().mean(),
            ("tip", "min_count"): rows.tip.count(),
            ("card", "max_new_categories"): (rows.card == "cash").mean(),
            ("fare", "min_value"): rows.fare.min(),
            ("fare", "max_value"): rows.fare.max(),
            ("fare", "min_p50"): np.quantile(rows.fare, 0.5, method="inverted_cdf"),
            ("fare", "max_p99.9"): np.quantile(rows.fare, 0.999, method="inverted_cdf"),
        }
        for (column, rule), truth in truths.items():
            check = checks[city, column, rule]
            assert check["low"] - 1e-12 <= truth <= check["high"] + 1e-12
            excess = max((truth - check["limit"]) * (1 if rule.startswith("max") else -1), 0)
            assert check["least_excess"] - 1e-12 <= excess <= check["most_excess"] + 1e-12
            assert check["verdict"] in ("failed" if excess else "passed", epsilon and "undecided")
    assert any(each["verdict"] == "undecided" for each in checks.values()) == bool(epsilon)


@pytest.mark.parametrize("most", [(3, 100), (100, 3), (3, 3)])
def test_categories_that_were_not_kept_leave_doubt(shell, most):
    random = np.random.default_rng(0)
    values = [random.zipf(1.5, 2000) % count for count in (10, 14)]
    for name, own, limit in zip("ab", values, most, strict=True):
        ogive.Sketch(categorical=[0], max_categories=limit).update(own).save(name)
    Path("limits").write_text("max_new_categories = 0")
    check = report(shell, "compare", "a", "b", "--limits", "limits")[
        None, "0", "max_new_categories"
    ]
    assert check["low"] <= (values[1] >= 10).mean() <= check["high"]
    assert check["verdict"] != "passed"


def test_the_narrowest_table_decides(shell):
    limits = """ignore_columns = ["day"]\nignore_keys = ["Bern"]\nmax_missing = 0.9
        [keys.Oslo]\nmax_missing = 0.8\n[columns.tip]\nmax_missing = 0.7
        [keys.Oslo.columns.tip]\nmax_missing = 0\n[keys.Rome.columns.card]\nmax_missing = false"""
    command = *prepare(limits), "--by", "city"
    found = {
        at[:2]: each["limit"] for at, each in report(shell, *command).items() if "max_missing" in at
    }
    assert found == {
        **{("Oslo", "fare"): 0.8, ("Oslo", "card"): 0.8, ("Oslo", "tip"): 0},
        **{("Rome", "fare"): 0.9, ("Rome", "tip"): 0.7},
    }
    _, row, summary = shell.run(*command).stdout.splitlines()
    share = f"{NEW[NEW.city == 'Oslo'].tip.isna().mean():.6g}"
    assert row.split() == ["Oslo", "tip", "max_missing", "0", share, share, "failed"]
    assert summary.startswith("Failed: 1 of ")
    assert ("Rome", "fare", "max_distance") in failures(
        report(shell, *command, "--max-distance", 0)
    )


def test_a_limit_on_times(shell):
    result = shell.run(*prepare("max_value = 2024-03-07"))
    assert result.exit_code == 1
    assert result.stdout.split()[8:14] == [
        "day",
        "max_value",
        "2024-03-07",
        "2024-03-09",
        "2d",
        "0:00:00",
    ]
    assert shell(*prepare("max_value = 2024-03-09")).stdout.startswith("Passed")


@pytest.mark.parametrize("by", [(), ("--by", "city")])
@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (OLD, NEW[:0], "min_rows"),
        (OLD[:0], NEW[:0], "min_rows"),
        (OLD, NEW.assign(tip=np.nan), "min_count"),
        (OLD, NEW.drop(columns="tip"), "min_count"),
        (OLD, NEW.assign(tip="none given"), "max_kind_changes"),
        (*[OLD[["city", "tip"]].assign(city=None, tip=np.nan)] * 2, "min_count"),
    ],
)
def test_dead_data_fails_an_empty_file_of_limits(shell, by, old, new, rule):
    assert rule in {each for *_, each in failures(report(shell, *prepare("", old, new), *by))}


@pytest.mark.parametrize(
    ("limits", "failed"),
    [
        ("", {(None, None, "max_gone_keys")}),
        ("max_gone_keys = 1\nmax_distance = 0.2\nmin_row_ratio = 0.5", set()),
        ("max_gone_keys = false\nmax_new_keys = 0", {(None, None, "max_new_keys")}),
        ("max_gone_keys = 1\n[keys.Bern]", {("Bern", None, "min_rows")}),
        ("max_gone_keys = 1\nmin_rows = 10", {("Lima", None, "min_rows")}),
        ("ignore_keys = ['Bern']\nignore_keys_under = 10\nmin_rows = 10", set()),
        ("ignore_keys_under = 10_000", {(None, None, "min_rows")}),
    ],
)
def test_keys_that_come_and_go(shell, limits, failed):
    new = pd.concat([NEW[NEW.city != "Bern"], NEW[:5].assign(city="Lima")], ignore_index=True)
    assert failures(report(shell, *prepare(limits, new=new), "--by", "city")) == failed


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("max_distanse = 0.1", "did you mean 'max_distance'?"),
        ("[column.fare]", "did you mean 'columns'?"),
        ("[columns.fair]", "no column 'fair' is compared; did you mean 'fare'?"),
        ("ignore_columns = ['Tip']", "did you mean 'tip'?"),
        ("ignore_columns = 'tip'", "a list of names"),
        ("[keys.ROME]", "no key 'ROME' is compared; did you mean 'Rome'?"),
        ("[keys.Rome.columns.tips]", "did you mean 'tip'?"),
        ("[columns.fare]\nmin_rows = 3", "belongs at the top"),
        ("[columns.size.low]\nmin_value = 3", "needs quotes"),
        ("max_p99.9 = 3", "needs quotes"),
        ("max_p101 = 3", "above 100"),
        ("columns = ['fare']", "a table for each name"),
        ("max_missing = 5", "a share from 0 to 1, not 5"),
        ("max_missing = '5%'", "a share from 0 to 1, not '5%'"),
        ("max_missing = true", "a share"),
        ("max_value = nan", "takes a number"),
        ("min_rows = 1.5", "a whole number"),
        ("min_rows = 9\n[keys.Rome]\nmax_rows = 8", "for key 'Rome', min_rows is above max_rows"),
        ("min_p50 = 9\nmax_value = 8", "min_p50 is above max_value"),
        ("[columns.card]\nmax_value = 1", "is for numbers, but it holds text"),
        ("[columns.fare]\nmax_new_categories = 0", "is for categories"),
        ("max_value = 01:00:00", "no column holds those"),
        ("ignore_columns = ['tip']\n[columns.tip]", "has limits too"),
        ("ignore_columns = ['fare', 'tip', 'card', 'day']", "leaves no columns"),
        ("max_missing 1", "line 1"),
    ],
)
def test_a_fault_in_the_limits_is_an_error(shell, limits, message):
    result = shell.run(*prepare(limits, OLD[:20], NEW[:20]), "--by", "city")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Error: limits.toml: " in result.stderr and message in result.stderr


def test_limits_for_keys_need_keys(shell):
    assert "pass --by" in shell.refuses(*prepare("max_new_keys = 0"))


def test_groups_and_windows_are_compared_key_by_key(shell):
    new = NEW[NEW.city != "Bern"].assign(fare=lambda rows: rows.fare * (1 + (rows.city == "Rome")))
    prepare("", new=new)
    shell("sketch", "old.parquet", "--by", "city,card", "--columns", "fare", "-o", "old")
    window = ogive.Window(ogive.GroupedSketch(), 2).update(OLD[["card", "city"]], OLD[["fare"]])
    window.advance(2).update(new[["card", "city"]], new[["fare"]]).save("window")
    for side in ("window", "new.parquet"):
        result = shell.run("compare", "old", side, "--max-distance", 0.15, "--json")
        rows = json.loads(result.stdout)["columns"]
        assert result.exit_code == 1 and len(rows) == 6 and "'Rome, visa: fare'" in result.stderr
        for row in rows:
            city, card = row["key"]
            own = (each.fare[(each.city == city) & (each.card == card)] for each in (OLD, new))
            truth = ogive.compare(*(ogive.Sketch().update(each) for each in own))
            assert row["low"] == truth.low and (row["verdict"] == "within") == (city == "Oslo")
    assert shell("compare", "old", "window").stdout.splitlines()[1].startswith("Bern, amex  fare")
    assert "begun with --by" in shell.refuses("compare", "old", "new.parquet", "--by", "city")


def test_blank_rows_are_missing_cells_but_no_rows(shell):
    Path("a.csv").write_text("k,x\na,1\n")
    Path("b.csv").write_text("k,x\na,1\n,\n,\n,\n")
    Path("limits").write_text("max_missing = 0.5\nmax_rows = 1")
    command = "compare", "a.csv", "b.csv", "--limits", "limits", "--columns", "x"
    for by in ((), ("--by", "k")):
        assert failures(report(shell, *command, *by)) == {(None, "x", "max_missing")}


def test_a_rule_of_a_keys_own_column_does_not_pass_for_want_of_values(shell):
    old, new = (side.assign(tip=side.tip.where(side.city != "Oslo")) for side in (OLD, NEW))
    arguments = prepare("[keys.Oslo.columns.tip]\nmax_p99 = 9", old, new)
    assert failures(report(shell, *arguments, "--by", "city")) == {("Oslo", "tip", "min_count")}


def test_an_age_needs_a_window(shell):
    result = shell.run(*prepare("max_age = 60"))
    assert result.exit_code == 2 and "max_age needs" in result.stderr


def test_a_keys_stricter_rule_is_not_overruled_in_silence(shell):
    limits = "[columns.fare]\nmax_p99 = 900\n[keys.Oslo]\nmax_p99 = 5\n"
    assert "stricter than" in shell.run(*prepare(limits), "--by", "city").stderr
    arguments = prepare(limits + "[keys.Oslo.columns.fare]\nmax_p99 = 5")
    assert failures(report(shell, *arguments, "--by", "city")) == {("Oslo", "fare", "max_p99")}


@pytest.mark.parametrize(("n_rows", "status"), [(1, 0), (100, 1)])
def test_sampling_does_not_fail_text_that_was_not_asked_for(shell, n_rows, status):
    old, new = (
        pd.DataFrame({"x": 1, "card": np.repeat(["visa", "amex"], np.multiply(counts, n_rows))})
        for counts in ([25, 24], [54, 27])
    )
    assert shell.run(*prepare("max_distance = 0.1", old, new)).exit_code == status


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_report_holds_no_escapes(shell, options):
    old = pd.DataFrame({"k": "\x1b[2J\x9b", "\x1b[31m": ["a"]})
    new = pd.DataFrame({"k": ["\x1b[2J\x9b", "\x1b]0;"], "\x1b[31m": "\x1b[0m"})
    arguments = prepare("max_new_categories = 0\nmax_new_keys = 0", old, new)
    result = shell.run(*arguments, "--by", "k", "--all-columns", *options)
    assert result.exit_code == 1 and "[2J" in result.stdout and "[31m" in result.stdout
    assert not {"\x1b", "\x9b"} & {*result.stdout, *result.stderr}
