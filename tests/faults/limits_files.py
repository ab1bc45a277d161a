"""The fuzzer's target for the gate's file of limits."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
from faults import damage
from faults.readers import as_csv, check_error, invoke, make_records, run_command

TABLES = ["columns.x", "columns.tag", "columns.at", "keys.0", "keys.1.columns.x"]
SHARES, COUNTS = ["0", "0.25", "1", "false"], ["0", "20", "1_000"]
NUMBERS = ["-1", "0.75", "2", "2.5", "1e9"]
RULES = dict.fromkeys(["max_distance", "max_missing", "max_new_categories"], SHARES)
RULES |= dict.fromkeys(["min_count", "min_rows", "max_rows", "max_new_keys"], COUNTS)
RULES |= dict.fromkeys(["min_value", "max_value", "min_p50", '"max_p99.9"'], NUMBERS)
RULES |= {"max_row_ratio": NUMBERS, "ignore_columns": ['["at"]'], "ignore_keys": ["[1]"]}
ODD_NAMES = ["columns", "keys", "max_p101", "max_p" + "9" * 400, "max_age", "ignore_keys_under"]
ODD_NAMES += ['"\\u001b[2J"', '""', "columns.x", "keys.0.keys.1", "max_p0", '"columns.\\n"']
ODD_VALUES = ["nan", "inf", "-inf", "true", '"1"', "[]", "{}", "[{}]", "9" * 400, "-0.0", "1e308"]
ODD_VALUES += ["2022-01-20", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "01:30:00"]


class LimitsFiles:
    """A file is refused in one line, or each limit on a number is judged as the rows say."""

    def __init__(self):
        self.rows = make_records(3)
        for name, rows in (("old", make_records()), ("new", self.rows)):
            Path(f"{name}.csv").write_bytes(as_csv(rows))
            for suffix, keys in (("all", []), ("by", ["--by", "y"])):
                columns = "--columns", "x,tag,at,wait"
                assert run_command("sketch", f"{name}.csv", *columns, *keys, "-o", name + suffix)

    def run(self, rng):
        Path("limits.toml").write_bytes(self.damaged(rng))
        suffix = rng.choice(["all", "by", "by"])
        arguments = "compare", f"old{suffix}", f"new{suffix}", "--limits", "limits.toml"
        result = invoke([*arguments, "--json"])
        if result.exit_code == 2:
            assert "limits.toml" in check_error(result), result.stderr
            return False
        report = json.loads(result.stdout)
        verdicts = {check["verdict"] for check in report["checks"]}
        assert report["passed"] == (verdicts <= {"passed"}) == (result.exit_code == 0)
        written = tomllib.loads(Path("limits.toml").read_text("utf-8-sig"))
        if all(name.startswith(("min_", "max_")) for name in written):  # so none is overruled
            limited = {name for name, limit in written.items() if limit is not False}
            assert limited <= {check["rule"] for check in report["checks"]}
        assert invoke(arguments).exit_code == result.exit_code
        for check in report["checks"]:
            self.verify(check)
        return True

    @staticmethod
    def damaged(rng):
        def pick(usual, odd):
            return rng.choice(odd if rng.random() < 0.1 else usual)

        lines = []
        for table in [None, *rng.sample(TABLES, rng.randrange(3))]:
            lines += [f"[{pick([table], ODD_NAMES)}]"] if table else []
            for rule in rng.sample([*RULES], rng.randrange(3)):
                lines.append(f"{pick([rule], ODD_NAMES)} = {pick(RULES[rule], ODD_VALUES)}")
        text = "\n".join(lines).encode()
        return damage.damage_bytes(rng, text) if rng.random() < 0.1 else text

    def verify(self, check):
        limited = re.fullmatch(r"m(in|ax)_(?:value|p(.*))", check["rule"])
        if not limited or check["column"] != "x":
            return
        is_max = limited[1] == "ax"
        share = float(limited[2]) / 100 if limited[2] else float(is_max)
        values = [row["x"] for row in self.rows if check.get("key", row["y"]) == row["y"]]
        truth = np.quantile(values, share, method="inverted_cdf")
        holds = truth <= check["limit"] if is_max else truth >= check["limit"]
        assert (check["low"], check["high"]) == (truth, truth)
        assert check["verdict"] == ("passed" if holds else "failed")
