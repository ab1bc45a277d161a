"""`--like` and `--max-bins COLUMN=N`."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def months(shell):
    for name, carriers in {"may": "UD", "june": "AU"}.items():
        rows = (f"{carriers[i % 2]},{i},{i}\n" for i in range(40))
        Path(f"{name}.csv").write_text("carrier,a=b,fare\n" + "".join(rows))
        shell("sketch", f"{name}.csv", "--columns", "carrier,a=b,fare", "-o", name)
    shell("bins", "may", "--max-bins", "a=b=2", "--max-bins", 8, "-o", "bins.json")


def test_codes_and_budgets_pass_from_month_to_month(shell, months):
    shell("bins", "june", "--like", "bins.json", "-o", "bins.json")
    fields = json.loads(Path("bins.json").read_text())
    assert ([*map(len, fields["edges"])], fields["other_codes"][0]) == ([3, 1, 7], 2)
    coded = shell("bucketize", "june.csv", "--bins", "bins.json").stdout
    assert coded.splitlines()[1:3] == ["3,0,0", "1,0,0"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bins june --max-bins fare", "COLUMN=N"),
        ("bins june --max-bins tip=3", "no column 'tip'"),
        ("bins june --like may", "--like takes the JSON"),
        ("bins june --like bins.json --max-bins 9", "missing value the code 8"),
        ("bucketize june.csv --bins bins.json --max-bins 4", "--max-bins applies to a sketch"),
    ],
)
def test_refusals(shell, months, command, cause):
    assert cause in shell.refuses(*command.split())
