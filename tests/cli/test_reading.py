import bz2
import gzip
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive

CLEAN = "city,price,größe\nKöln,1234.5,1\nOslo,,2\nRom,-0.25,3000\n"
EXPECTED = {"price": ([-0.25, 1234.5], 1), "größe": ([1, 2, 3000], 0)}


def contents(path="out"):
    """Each column's values and missing count, from a sketch small enough to be exact."""
    sketch = ogive.load(path)
    return {
        name: (sketch.quantile((np.arange(count) + 0.5) / count)[:, index].tolist(), missing)
        for index, (name, count, missing) in enumerate(
            zip(sketch.columns, sketch.count, sketch.missing, strict=True)
        )
    }


def write(text, name="in.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


EUROPEAN = "city;price;größe\nKöln;1.234,5;1\nOslo;;2\nRom;-0,25;3.000\n"
SAME = {
    "clean": (CLEAN,),
    "semicolons": (CLEAN.replace(",", ";"),),
    "tabs": (CLEAN.replace(",", "\t"),),
    "bars": (CLEAN.replace(",", "|"),),
    "byte-order mark": ("\ufeff" + CLEAN,),
    "crlf": (CLEAN.replace("\n", "\r\n"),),
    "cr": (CLEAN.replace("\n", "\r"),),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2),),
    "no last line end": (CLEAN.strip(),),
    "blank rows": ("\n,,\n" + CLEAN.replace("\nO", "\n\n  \n,,\n,\nO") + "\n\n",),
    "spaces": (CLEAN.replace(",", " , "),),
    "quoted": ("\n".join('"' + row.replace(",", '","') + '"' for row in CLEAN.split()),),
    "line break in text": (CLEAN.replace("Oslo", '"Os,\nlo"'),),
    "row like a comment": (CLEAN.replace("Köln", "#1"),),
    "title": ("Prices\n\n" + CLEAN,),
    "padded title": ("Prices,,\n,,\n" + CLEAN,),
    "title and semicolons": ("Prices, in euros\n" + CLEAN.replace(",", ";"),),
    "skip": ("Made on,2024\n" + CLEAN, "--skip", "1"),
    "separator ends each line": (CLEAN.replace("\n", ",\n"),),
    "two end each line": (CLEAN.replace("\n", ",,\n"),),
    "separator ends the header": (CLEAN.replace("\n", ",\n", 1),),
    "separator ends the rows": (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),),
    "bars around each line": ("".join(f"|{row}|\n" for row in CLEAN.split()).replace(",", "|"),),
    "comments": ("# Prices\n# by shop, in euros\n# 2024\n" + CLEAN,),
    "comments with numbers and a quote": ('#version,2\n\n# a, "b\n' + CLEAN,),
    "many comments": ("# a, b\n" * 120 + CLEAN,),
    "spaces before quotes": (CLEAN.replace(",", ", ").replace("Oslo", ' "Oslo, NO"'),),
    "footer": (CLEAN + "\nTotal,5,5\nSource: shops\n\n", "--skip-footer", "2"),
    "index": ("".join(f"{n or ''},{row}\n" for n, row in enumerate(CLEAN.split())),),
    "minus sign": (CLEAN.replace("-", "\u2212"),),
    "european": (EUROPEAN, "--decimal", ",", "--thousands", "."),
    "thousands": (CLEAN.replace("1234.5", '"1,234.5"'), "--thousands", ","),
    "hard spaces": (CLEAN.replace("3000", "3\u00a0000"), "--thousands", " "),
    "own word": (CLEAN.replace(",,", ",Unknown,"), "--na", "unknown"),
    "sentinel": (CLEAN.replace(",,", ",-999,"), "--na", "-999"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding", "utf-16"),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding", "cp1252"),
    **{word: (CLEAN.replace(",,", f",{word},"),) for word in ("NA", "n/a", "null", "NaN", "#N/A")},
}


@pytest.mark.parametrize("case", SAME)
def test_other_spellings_give_the_clean_result(shell, case):
    text, *options = SAME[case]
    result = shell("sketch", write(text), "-o", "out", *options)
    assert contents() == EXPECTED
    assert "Skipped column 'city': text, such as" in result.stderr


REFUSED = {
    "decimal commas": ("a;b\n1;2\n3;4,5\n", "row 3, column 'b': '4,5'", "--decimal , reads it"),
    "one column of them": ("a\n1,5\n2,5\n", "row 2, column 'a': '1,5'", "--decimal ,"),
    "two readings": ('a,b\n"1,234",1\n', "--decimal , reads it as 1.234", "--thousands , reads"),
    "both marks": (EUROPEAN, "'3.000'", "--decimal , --thousands ."),
    "stray word": ("a,b\n1,2\n\n \noops,3\n4,5\n", "row 5, column 'a': 'oops'", "--na oops"),
    "second header": ("x,y\na,b\n1,2\n", "row 2", "--skip 1"),
    "no header": ("1,2\n3,4\n", "row 1", "--no-header"),
    "short row": ("a,b,c\n1,2,3\n4,5\n", "row 3: '4,5' has 2 cells, not 3"),
    "long rows": ("a,b\n1,2\n4,5,6\n6,7,8\n1,1,1\n", "row 3: '4,5,6' has 3 cells"),
    "same name twice": ("a,a\n1,2\n", "2 columns are named 'a'"),
    "beyond the header": ("a,b\n" + "1,2,\n" * 60 + "3,4,5\n", "row 62: '5' stands beyond"),
    "under no name": ("a,b,\n" + "1,2,\n" * 60 + "3,4,5\n", "row 62", "--columns"),
    "one long row": ("a,b\nx,1\nSmith, J,\ny,2\n", "row 3", "has 3 cells"),
    "spaced and short": ('a, b, c\n1, "x, y", 2\n3, 4\n5, z, 6\n', "row 3", "has 2 cells"),
    "open quote": ('a,b\n1,"' + "x\n" * 5_000_000, "longer than 4 MiB"),
    "only text": ("a,b\nx,y\n", "no numeric columns"),
    "empty": ("", "empty"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding"),
    "late cp1252": (b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9\n", "--encoding"),
    "late cp1252, ragged": (b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9,3\n", "--encoding"),
    "broken parquet": (b"PAR1" + bytes(50), "cannot be read"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_doubtful_files_are_refused_with_the_remedy(shell, case):
    text, *parts = REFUSED[case]
    line = shell.refuses("sketch", write(text), "-o", "out")
    assert all(part in line for part in ["in.csv", *parts]), line
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize(("cell", "option"), [('"1,5"', "--thousands"), ("1.5", "--decimal")])
def test_an_option_never_bends_a_cell_that_contradicts_it(shell, cell, option):
    assert "row 2" in shell.refuses("sketch", write(f"a,b\n{cell},1\n"), "-o", "out", option, ",")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f"a,b\n{2**60 + 1},1\n", "column 'a': float64 rounds"),
        ("a,b\n1e999,1\n", "column 'a': float64 rounds"),
        ("a,b\n?,1\n?,2\n3,4\n", "if that means missing, pass --na '?'"),
        ("a,b\n1,2\n,\n", "1 blank row"),
        ("a,b\n(1),2\n", "brackets are not read as a minus sign"),
        ("a,b\n1,2,\n", "passed over the separator that ends each row"),
        ("zip,b\n10001,1\n02134,2\n", "Column 'zip' holds text such as '02134'"),
        ("a,b\n$1,2\n", "Skipped column 'a': text, such as '$1'"),
    ],
)
def test_nothing_is_lost_silently(shell, text, warning):
    assert warning in shell("sketch", write(text), "-o", "out").stderr


def test_a_dot_beside_semicolons_is_not_guessed(shell):
    command = "sketch", write("a;b\n1.234;5\n"), "-o", "out"
    assert "--decimal . or else --decimal , --thousands ." in shell.refuses(*command)
    shell(*command, "--decimal", ".")
    assert contents()["a"] == ([1.234], 0)


def test_blank_lines_in_a_lone_column_are_missing_cells(shell):
    shell("sketch", write('a\n1\n\n""\n2\n\n'), "-o", "out")
    assert contents() == {"a": ([1, 2], 2)}


def test_a_title_that_begins_with_total_can_be_kept(shell):
    command = "sketch", write("film,year\nAlien,1979\nTotal Recall,1990\n"), "-o", "out"
    assert "if it is data, pass --keep-footer" in shell.refuses(*command)
    shell(*command, "--keep-footer")
    assert ogive.load("out").max == [1990]


def test_a_total_is_not_counted(shell):
    command = "sketch", write("k,a\nx,1\ny,2\nTotal,3\n"), "-o", "out"
    assert "row 4: 'Total' reads like a total" in shell.refuses(*command)
    shell(*command, "--skip-footer", 1)
    assert contents()["a"] == ([1, 2], 0)
    shell("sketch", write("k,a\nTotal,1\ny,2\nTotal,3\n"), "-o", "out")
    assert contents()["a"] == ([1, 2, 3], 0)


@pytest.mark.parametrize(
    "text",
    [
        "id,k,a\n1,x,1\n2,y,2\n,Total,3\n",
        "a,k\n1,x\n2,y\n3,Total\n",
    ],
)
def test_a_total_is_known_in_any_column(shell, text):
    path = write(text)
    assert "reads like a total" in shell.refuses("sketch", path, "-o", "out")
    with pytest.raises(ValueError, match="pass skip_footer=1;"):
        ogive.sketch(path)
    with pytest.warns(UserWarning, match="passed over 1 row"):
        assert ogive.sketch(path, skip_footer=1)["a"].max == 2


@pytest.mark.parametrize(
    ("form", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-5f0c3b1e-7a52-4c1d-9e0b-2d6f8a4c7e13.metadata.json"),
        ("Iceberg", "metadata/v2.gz.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_a_table_with_a_log_is_not_read_as_plain_files(shell, form, log):
    for name in (log, "data/live.parquet", "data/dead.parquet", "notes/a.csv"):
        (path := Path("lake/table", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a\n1\n")
        if path.suffix == ".parquet":
            pd.DataFrame({"a": [1]}).to_parquet(path)
    Path("latest").symlink_to("lake/table/data")
    for name in ("lake", "lake/table", "lake/table/data", "lake/**/*.parquet", "latest"):
        assert f"table in the {form} format" in shell.refuses("sketch", name, "-o", "out")
    shell("sketch", "lake/table/data/live.parquet", "-o", "out")
    shell("sketch", "lake/table/notes", "-o", "out")


def test_other_metadata_makes_no_table(shell):
    for folder in ("metadata", "data"):
        Path(folder).mkdir()
    Path("metadata/survey.metadata.json").write_text("{}")
    pd.DataFrame({"a": [1]}).to_parquet("data/a.parquet")
    assert "1 row" in shell("sketch", "data", "-o", "out").stdout


def test_header_options_blank_rows_and_truth_words(shell):
    shell("sketch", write("1,true\n,\n3,FALSE\n"), "-o", "out", "--no-header", "--keep-blank-rows")
    assert contents() == {"column1": ([1, 3], 1), "column2": ([0, 1], 1)}
    shell("sketch", write("2023,2024\n3,4\n"), "-o", "out", "--header")
    assert contents() == {"2023": ([3], 0), "2024": ([4], 0)}


def test_late_fractions_and_columns_that_begin_empty(shell, small_batches):
    text = "whole,late\n" + "1,\n" * 30_000 + "0.4,0.1\n1.6,2.5\n"
    shell("sketch", write(text), "-o", "out")
    assert contents() == {"whole": ([0.4, *[1] * 30_000, 1.6], 0), "late": ([0.1, 2.5], 30_000)}


def test_text_that_begins_late(shell, small_batches):
    result = shell("sketch", write("a,b\n" + "1,\n" * 3000 + "2,hello\n"), "-o", "out")
    assert "Skipped column 'b': text, such as 'hello'" in result.stderr
    write("a,b\n" + "1,\n \n" * 15_000 + "2,hello\n")
    line = shell.refuses("sketch", "in.csv", "-o", "out")
    assert "row 30002, column 'b'" in line
    assert "--exclude b" in line


def test_every_float_survives_as_text(shell):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-320, 180)
    shell("sketch", write("x\n" + "\n".join(map(repr, values.tolist()))), "-o", "out")
    assert contents()["x"][0] == sorted(values)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("in.csv.gz", gzip.compress),
        ("IN.CSV.BZ2", bz2.compress),
        ("in.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_and_their_truncation(shell, name, pack):
    shell("sketch", write(pack(CLEAN.encode()), name), "-o", "out")
    assert contents() == EXPECTED
    packed = pack("".join(["x\n", *(f"{row}\n" for row in range(50_000))]).encode())
    assert name in shell.refuses("sketch", write(packed[:-20], name), "-o", "out")


def test_parquet_types(shell):
    columns = {
        "int": pa.array([7, None], pa.int8()),
        "bool": [True, False],
        "half": np.float16([0.5, 2]),
        "decimal": [Decimal("0.30"), Decimal("1.10")],
        "nulls": [None, None],
        "digits": ["1.5", "NA"],
        "category": pa.array(["x", "y"]).dictionary_encode(),
        "day": pa.array([1, 2], pa.date32()),
        "list": [[1], [2]],
        "point": [{"x": 1}, {"x": 2}],
        "point.x": [8, 9],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    notes = shell("sketch", "in.parquet", "-o", "out").stderr
    assert contents() == {
        "int": ([7], 1),
        "bool": ([0, 1], 0),
        "half": ([0.5, 2], 0),
        "decimal": ([0.3, 1.1], 0),
        "nulls": ([], 2),
        "digits": ([1.5], 1),
        "point.x": ([8, 9], 0),
    }
    assert all(f"Skipped column '{name}'" in notes for name in ("category", "day", "list", "point"))
    assert "list<" in shell.refuses("sketch", "in.parquet", "-o", "out", "--columns", "list")


def test_folders_and_globs_give_each_file_once(shell):
    Path("data/deep").mkdir(parents=True)
    write("a,b\n1,2\n", "data/one[1]'; --.csv")
    write("b,c,a\n4,0,3\n", "data/deep/two.csv")
    write("a,b\n", "data/no rows.csv")
    write("hello", "data/notes.md")
    pq.write_table(pa.table({"a": [5], "b": [6]}), "data/three.parquet")
    notes = shell("sketch", "data/one[1]'; --.csv", "data", "data/**/*.csv", "-o", "out").stderr
    assert contents() == {"a": ([1, 3, 5], 0), "b": ([2, 4, 6], 0)}
    assert "Skipped column 'c'" in notes
    assert "notes.md" in notes
    assert "no column 'c'" in shell.refuses("sketch", "data", "-o", "out")


def test_names_stay_text(shell):
    names = ['x"; DROP TABLE t; --', "[red]$\\oops$", "\x1b[2Jwiped", "温度", "a,b"]
    pq.write_table(pa.table({name: [1.0, 2.0] for name in names}), "in.parquet")
    shell("sketch", "in.parquet", "-o", "out")
    assert ogive.load("out").columns == names
    table = shell("show", "out", "--plot", "out.svg").stdout
    assert all(name.replace("\x1b", "\\x1b") in table for name in names)
    assert names[1] in Path("out.svg").read_text("utf-8")
    shell("sketch", "in.parquet", "-o", "out", "--columns", "a,b", "--columns", "温度")
    assert ogive.load("out").columns == ["a,b", "温度"]
    assert "\\x1b[2J" in shell.refuses("sketch", "\x1b[2J.csv", "-o", "out")


@pytest.mark.parametrize("kind", ["text", "int16", "float16", "float32", "float64", "decimal"])
def test_a_numeric_na_matches_by_value(shell, kind):
    sentinel = "-999" if kind == "int16" else "-999.9"
    cells = pa.array(["1", sentinel if kind == "int16" else "-999.90", None, "3"])
    if kind != "text":
        cells = cells.cast(pa.decimal128(6, 2) if kind == "decimal" else kind)
    pq.write_table(pa.table({"a": cells}), "in.parquet")
    shell("sketch", "in.parquet", "-o", "out", "--na", "?", "--na", sentinel)
    assert contents() == {"a": ([1, 3], 2)}


def test_a_header_may_begin_like_a_comment_or_like_parquet(shell):
    for name in ("#id", "PAR1", "PARENT"):
        shell("sketch", write(f"{name},city\n,Rom\n1,Oslo\n"), "-o", "out")
        assert contents() == {name: ([1], 1)}


@pytest.mark.parametrize("first", [0, 1500])
def test_spaced_quotes_anywhere_leave_each_row_once(shell, small_batches, first):
    names = ["x"] * first + ['"a, b"', '"c\nd"'] * 700
    rows = [f"{row}, {name}, 2\n" for row, name in enumerate(names)]
    shell("sketch", write("n, name, m\n" + "\n".join(rows)), "-o", "out", "--epsilon", 0)
    assert contents() == {"n": (list(range(len(rows))), 0), "m": ([2] * len(rows), 0)}
    write("n, name, m\n" + "".join(rows) + "oops, x, 2\n")
    assert f"row {len(rows) + 2}, column 'n'" in shell.refuses("sketch", "in.csv", "-o", "out")


@pytest.mark.parametrize("n_rows", range(680, 690))
def test_a_footer_across_blocks_and_a_ragged_row_above_it(shell, small_batches, n_rows):
    rows = [f"{row},1\n" for row in range(100, 100 + n_rows)]
    footer = "Total,9\n\nSource: shops\nRounded, up, or down\n"
    arguments = "sketch", write("a,b\n" + "".join(rows) + footer), "-o", "out", "--skip-footer", 3
    assert "3 rows at the end, from 'Total'" in shell(*arguments).stderr
    assert contents()["a"] == (list(range(100, 100 + n_rows)), 0)
    for place in (5, n_rows):
        write("".join(["a,b\n", *rows[:place], "cut\n", *rows[place:], footer]))
        assert f"row {place + 2}: 'cut' has 1 cell" in shell.refuses(*arguments)


def test_a_column_after_the_last_separator_is_there_when_asked_for(shell):
    shell("sketch", write("a,b,\n1,2,\n"), "-o", "out")
    assert shell("bucketize", "in.csv", "--bins", "out").stdout == '"a","b"\n0,0\n'
    shell("sketch", "in.csv", "-o", "out", "--exclude", "column3")
    shell("sketch", "in.csv", "-o", "out", "--columns", "a,b,column3")
    shell("sketch", "in.csv", write("a,b,\n3,4,\n", "more.csv"), "-o", "out", "--resume")
    assert contents() == {"a": ([1, 3], 0), "b": ([2, 4], 0), "column3": ([], 2)}
    assert shell("bucketize", "in.csv", "--bins", "out").stdout.endswith("\n0,0,255\n")


def test_a_parquet_footer_that_counts_no_rows(shell):
    pq.write_table(pa.table({"a": np.arange(6.0)}), "in.parquet", row_group_size=3)
    data = Path("in.parquet").read_bytes()
    count = b"\x16\x0c\x19"  # Thrift for 6 rows, then the list of row groups
    assert data.count(count) == 1
    write(data.replace(count, b"\x16\x00\x19"), "in.parquet")
    assert pq.read_metadata("in.parquet").num_rows == 0
    shell("sketch", "in.parquet", "-o", "out")
    assert contents() == {"a": ([0, 1, 2, 3, 4, 5], 0)}


@pytest.mark.parametrize("bits", [32, 64, 128, 256])
def test_decimals_of_every_width_become_the_nearest_float(shell, bits):
    if not hasattr(pa, f"decimal{bits}"):
        pytest.skip("this PyArrow lacks the type")
    digits = {32: 9, 64: 18, 128: 38, 256: 76}[bits]
    random = np.random.default_rng(bits)
    texts = [f"0.{''.join(map(str, random.integers(0, 10, digits)))}" for _ in range(200)]
    values = [Decimal(text) for text in [*texts, "0.3", "-0.1", "0", f"1e-{digits}"]]
    kind = getattr(pa, f"decimal{bits}")(digits, digits)
    pq.write_table(pa.table({"a": pa.array([*values, None], kind)}), "in.parquet")
    assert shell("sketch", "in.parquet", "-o", "out").stderr == ""
    assert contents() == {"a": (sorted(map(float, values)), 1)}


def test_every_float16_is_read_without_a_warning(shell):
    values = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    values = values[np.isnan(values) | (np.isfinite(values) & (np.arange(1 << 16) % 61 == 0))]
    pq.write_table(pa.table({"a": values}), "in.parquet")
    assert shell("sketch", "in.parquet", "-o", "out", "--epsilon", 0).stderr == ""
    numbers = values[~np.isnan(values)]
    assert contents() == {"a": (sorted(numbers.tolist()), len(values) - len(numbers))}
