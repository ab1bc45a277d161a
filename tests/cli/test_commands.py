import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import ogive
from ogive._cli import main, report
from ogive._sketch.display.plots import draw_bins

TEXT = 'id,x,note\n007,1.5,"a, ""b"""\n008,,plain\n009,-2,\n010,40,last\n'


@pytest.fixture
def sketched(shell):
    Path("in.csv").write_text(TEXT)
    shell("sketch", "in.csv", "-o", "s", "--columns", "x")


def test_show_as_json_and_as_a_table(shell, sketched):
    (column,) = json.loads(shell("show", "s", "--json", "-q", "0.5,1").stdout)["columns"]
    assert column.pop("histogram")["shares"] == pytest.approx([1 / 3, 1 / 3, *[0] * 13, 1 / 3])
    assert column == {
        "name": "x",
        "count": 3,
        "missing": 1,
        "total_weight": 3,
        "min": -2,
        "max": 40,
        "mean": pytest.approx(np.mean([1.5, -2, 40])),
        "std": pytest.approx(np.std([1.5, -2, 40])),
        "error_bound": 0,
        "quantiles": {"0.5": 1.5, "1": 40},
    }
    assert shell("show", "s", "-q", "0,0.5").stdout == (
        "column  count  missing  min  50%  error  histogram\n"
        "x           3        1   -2  1.5  exact  ██             █\n"
    )


def test_a_printed_error_is_still_a_bound():
    assert report.format_error(0.000511) == "0.052%"


def test_show_copes_with_any_column(shell):
    huge = np.finfo(float).max
    columns = [[np.nan] * 2, [np.inf, -np.inf], [7, 7], [-huge, huge], [0, 5e-324], [1, np.inf]]
    ogive.Sketch().update(np.transpose(columns)).save("s")
    result = shell("show", "s", "--json", "--plot", "s.png")
    described = json.loads(result.stdout, parse_constant=pytest.fail)["columns"]
    assert [column["max"] for column in described[:3]] == [None, "Infinity", 7]
    assert result.stderr == ""
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    ogive.Sketch().update([1, 2, 3]).save("vector")
    assert shell("show", "vector").stdout.splitlines()[1].split()[:4] == ["0", "3", "0", "1"]


def test_the_plot_draws_the_true_curve_and_the_edges():
    sketch = ogive.Sketch().update(np.arange(1.0, 101))
    (axes,) = draw_bins(sketch, report.select_columns(sketch, []), 4).axes
    values, shares = (data[1:-1] for data in axes.lines[0].get_data())
    assert np.abs(values / 100 - shares).max() <= 0.0101
    drawn = [segment[0, 0] for segment in axes.collections[0].get_segments()]
    assert np.floor(drawn).tolist() == [25, 50, 75]


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.csv.zst", "o.parquet"])
def test_bucketize_keeps_rows_and_other_columns(shell, sketched, small_batches, name):
    Path("in.csv").write_text(TEXT + TEXT.split("\n", 1)[1] * 299)
    shell("bucketize", "in.csv", "--bins", "s", "-o", name)
    if name.endswith("parquet"):
        table = pq.read_table(name)
    else:
        parsing = csv.ParseOptions(delimiter="\t" if "tsv" in name else ",")
        table = csv.read_csv(name, None, parsing, csv.ConvertOptions(column_types={"id": "string"}))
    assert list(table.to_pydict().items()) == [
        ("id", ["007", "008", "009", "010"] * 300),
        ("x", [1, 255, 0, 2] * 300),
        ("note", ['a, "b"', "plain", "", "last"] * 300),
    ]


def test_json_edges_give_the_codes_of_a_binary_search(shell, small_batches):
    x = np.random.default_rng(0).normal(size=2000)
    pq.write_table(pa.table({"tags": [[row] for row in range(2000)], "x": x}), "in.parquet")
    shell("sketch", "in.parquet", "-o", "s")
    shell("bins", "s", "--max-bins", 10, "-o", "b.json")
    assert shell("bins", "s", "--max-bins", 10).stdout == Path("b.json").read_text()
    (edges,) = json.loads(Path("b.json").read_text())["edges"]
    assert len(edges) == 9
    shell("bucketize", "in.parquet", "--bins", "b.json", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "tags": [[row] for row in range(2000)],
        "x": np.searchsorted(edges, x).tolist(),
    }
    assert "CSV cannot hold 'tags'" in shell.refuses("bucketize", "in.parquet", "--bins", "s")


def test_a_file_without_rows(shell):
    Path("in.csv").write_text("a,b")
    assert "0 rows, 2 columns" in shell("sketch", "in.csv", "-o", "s").stdout
    assert len(shell("show", "s").stdout.splitlines()) == 3
    assert shell("bucketize", "in.csv", "--bins", "s").stdout == '"a","b"\n'


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_failure_leaves_the_old_output(shell, sketched, small_batches, name):
    shell("bucketize", "in.csv", "--bins", "s", "-o", name)
    old = Path(name).read_bytes()
    Path("in.csv").write_text("x\n" + "1\n" * 9000 + "oops\n")
    assert "row 9002" in shell.refuses("bucketize", "in.csv", "--bins", "s", "-o", name)
    assert Path(name).read_bytes() == old
    assert {path.name for path in Path().iterdir()} == {"in.csv", "s", name}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sketch absent.csv -o out", "absent.csv: no such file"),
        ("sketch file:///in.csv -o out", "/in.csv: no such file"),
        ("sketch in.csv", "Missing option"),
        ("sketch in.csv -o in.csv", "also an input"),
        ("sketch in.csv -o absent/out", "no folder absent"),
        ("sketch in.csv -o out --columns notes", "did you mean 'note'?"),
        ("sketch in.csv -o out --weight note", "row 2, column 'note'"),
        ("sketch in.csv -o out --weight x", "row 3, column 'x': the weight is missing"),
        ("sketch in.csv -o out --epsilon 7", "epsilon"),
        ("sketch in.csv -o out --encoding rot13", "not a text encoding"),
        ("sketch in.csv -o out --thousands .", "needs --decimal"),
        ("show in.csv", "in.csv: this is not an ogive checkpoint"),
        ("show s -q 50", "from 0 to 1"),
        ("show s --columns y", "no column 'y'"),
        ("show s --plot out.bmp", ".png"),
        ("bins s --max-bins 0", "max_bins"),
        ("bucketize in.csv --bins s -o out.xlsx", ".parquet"),
        ("frobnicate", "No such command"),
        ("--frobnicate", "No such option"),
    ],
)
def test_a_mistake_is_one_line(shell, sketched, command, cause):
    assert cause in shell.refuses(*command.split())
    assert {path.name for path in Path().iterdir()} == {"in.csv", "s"}
    assert Path("in.csv").read_text() == TEXT


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "click", None)
    with pytest.raises(SystemExit, match=r"pip install 'ogive\[cli\]'"):
        main()


@pytest.mark.parametrize(
    ("name", "fewest"),
    [("command-line.md", 9), ("files.md", 1), ("gate.md", 5), ("streams.md", 2), ("lakes.md", 3)],
)
def test_the_examples_in_the_manual(tmp_path, name, fewest):
    """Run each `$` line on the real flights; the lines shown under it must be printed."""
    page = (Path(__file__).parents[2] / "docs" / name).read_text("utf-8")
    examples = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(examples) >= fewest
    for limits in re.findall(r"^```toml\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / "limits.toml").write_text(limits)
    source = str(Path(ogive.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": source, "PYTHON": sys.executable}
    prelude = 'python() { "$PYTHON" "$@"; }; ogive() { python -m ogive "$@"; }; '
    for command, shown in examples:
        result = subprocess.run(
            ["bash", "-c", prelude + command],
            cwd=tmp_path,
            env=environment | {"PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, result.stdout), result.stdout
        assert (result.returncode != 0) == ("Error: " in shown), command


def test_the_command_reads_nanoseconds_without_pandas(tmp_path):
    times = pa.array([1_001, 2_002, None], pa.timestamp("ns", "Europe/Paris"))
    pq.write_table(pa.table({"at": times}), tmp_path / "in.parquet")
    command = [
        "-X",
        "importtime",
        "-m",
        "ogive",
        "sketch",
        "in.parquet",
        "--all-columns",
        "-o",
        "out.ogive",
    ]
    environment = os.environ | {"PYTHONPATH": str(Path(ogive.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, check=True
    )
    assert b"pandas.core" not in result.stderr
    assert ogive.load(tmp_path / "out.ogive").max.tolist() == [2]
