"""CSV from Python: quotes, footers, and what an error holds."""

import csv
import io
import pickle
import random
from pathlib import Path

import pytest

import ogive
from ogive._input.reading.csv import delimited
from ogive._input.reading.csv.parser import split
from ogive._input.reading.dialect import Dialect

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SALES = "shop,sales\nRome,10\nOslo,25\nLima,30\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sketch(text, **options):
    Path("in.csv").write_bytes(text.encode())
    return ogive.sketch("in.csv", **options)


def refusal(text, **options):
    with pytest.raises(ogive.ReadError) as caught:
        sketch(text, **options)
    return caught.value


def counts(column):
    values, weights = column.categories()
    return dict(zip(values, weights.tolist(), strict=True))


def test_an_error_holds_its_facts_through_pickling():
    error = pickle.loads(pickle.dumps(refusal(SALES + "Bern,?\nRiga,5\n")))
    assert isinstance(error, ValueError)
    assert (error.file, error.row, error.column) == ("in.csv", 5, "sales")
    assert str(error).startswith("in.csv, row 5, column 'sales': '?' is not a number; na=['?'] ")
    assert ogive.sketch("in.csv", **error.option)["sales"].missing == 1


def test_text_that_reads_like_an_option_is_quoted_as_it_is():
    assert "'--skip 3' is not a number" in str(refusal(SALES + "Bern,--skip 3\nRiga,5\n"))
    with pytest.warns(UserWarning, match="the title '--skip 3'$"):
        sketch("--skip 3\n" + SALES)


@pytest.mark.parametrize("seed", range(24))
def test_rows_are_those_that_python_wrote(seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", draw.randint(8, 200))
    delimiter, end = draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r"])
    marks = [*'ab é"\\', delimiter, "\n", "\r\n"]
    rows = [
        [str(row), *("".join(draw.choices(marks, k=draw.randint(0, 6))) for _ in range(2))]
        for row in range(40)
    ]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=csv.QUOTE_ALL).writerows(rows)
    Path("in.csv").write_bytes(f"n{delimiter}a{delimiter}b{end}{text.getvalue()}".encode())
    batches = [*delimited.CsvSource(Path("in.csv"), Dialect()).batches(["n", "a", "b"])]
    assert [[*row.values()] for batch in batches for row in batch.cells.to_pylist()] == rows
    assert [row for batch in batches for row in batch.row_numbers] == [*range(2, 42)]


@pytest.mark.parametrize("row", ["{},1", "{} , 1", " {}\t,1"])
def test_spaces_count_only_inside_quotes(row):
    rows = map(row.format, ['" US"', '"US"', "US", '"US "', '" NA"', '"a, ""b"" "'])
    found = sketch("\n".join(["k,n", *rows]))["k"]
    assert counts(found) == {" US": 1, "US": 2, "US ": 1, 'a, "b" ': 1}


def test_quotes_as_spark_escapes_them_and_as_people_type_them():
    assert counts(sketch('k,n\n"a \\"b\\", c",1\n')["k"]) == {'a "b", c': 1}
    assert len(counts(sketch('k,n\n"a\\"b",1\n"c,\\\\",2\nd,3\n')["k"])) == 3
    assert counts(sketch('k,n\n"C:\\",1\n5" disk,2\n')["k"]) == {"C:\\": 1, '5" disk': 1}


@pytest.mark.parametrize("block_bytes", [64, 1 << 22])
@pytest.mark.parametrize("bad", ['1,"open', '"1,open', '1, "open'])
@pytest.mark.parametrize("below", ["", "\n" + "2,x\n" * 50, "\n" + "2,x\n" * 50 + '3,"y"\n4,z\n'])
def test_an_open_quote_is_refused_with_its_row(monkeypatch, block_bytes, bad, below):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    error = refusal("a,b\n" + '0,"two\nlines"\n' * 20 + bad + below)
    assert error.row == 22
    assert "quote is left open" in str(error)


@pytest.mark.parametrize(
    ("footer", "row", "count"),
    [
        *((f"{label},65\n", 5, 1) for label in ("Total", "Total sales", "Grand total", "All")),
        *((f"{label},65\n", 5, 1) for label in ("SALES TOTAL", "Total (EUR):", "Average")),
        ("Source: shops,2024\n", 5, 1),
        ("All figures are rounded down,\n", 5, 1),
        ("*rounded,\n", 5, 1),
        ("\nConfidential,\n", 6, 1),
        ("Total sales,65\n,\nNote: rounded,\n", 5, 2),
    ],
)
def test_a_footer_is_refused_and_either_option_settles_it(footer, row, count):
    error = refusal(SALES + footer)
    assert (error.row, error.option) == (row, {"skip_footer": count})
    assert ogive.sketch("in.csv", **error.option)["shop"].count == 3
    assert ogive.sketch("in.csv", keep_footer=True)["shop"].count == 3 + count


@pytest.mark.parametrize("label", ["", "Итого"])
@pytest.mark.parametrize(("cell", "options"), [("{:.2f}", {}), ('"{:,.2f}"', {"thousands": ","})])
def test_a_sum_is_refused_whatever_its_label(label, cell, options):
    amounts = [37.123 * n for n in range(40)]
    table = "k,year,a\n" + "".join(f"x,2024,{cell.format(each)}\n" for each in amounts)
    error = refusal(f"{table}{label},,{cell.format(sum(amounts))}\n", **options)
    assert (error.row, error.option) == (42, {"skip_footer": 1})
    assert sketch(f"{table}{label},,{cell.format(2 * sum(amounts))}\n", **options)["a"].count == 41


def test_a_last_cell_that_equals_the_sum_by_chance_is_data():
    cells = [1, -1] * 10 + [1] + [0] * 30 + [1]
    assert sketch("a\n" + "\n".join(map(str, cells))).count == [len(cells)]


def test_subtotals_are_refused_above_a_total_that_is_skipped():
    text = "k,a\nAA,1\nAA,2\nAA Total,3\nUA,4\nUA Total,4\nGrand Total,7\n"
    error = refusal(text, **refusal(text).option)
    assert "'AA Total' reads like a subtotal" in str(error)
    assert sketch(text, skip_footer=2, **error.option)["a"].count == 4


@pytest.mark.parametrize(
    "rows",
    [
        "Total,1\nBern,2\nTotal,3\n",
        "Totally Tea,1\n",
        "Bern,\n",
        "Bern,\nRiga,1\nSaint Vincent and the Grenadines,\n",
    ],
)
def test_honest_last_rows_are_counted(rows):
    assert sketch(SALES + rows)["shop"].count == 3 + rows.count("\n")


@pytest.mark.parametrize("options", [{}, {"decimal": ",", "thousands": "."}])
@pytest.mark.parametrize(
    "cells", [["192.168.100.200", "172.116.254.101"], ["1.10.200", "2.11.100"]]
)
def test_addresses_and_versions_are_text(cells, options):
    found = sketch("k\tn\n" + "".join(f"{cell}\t1\n" for cell in cells), **options)
    assert counts(found["k"]) == dict.fromkeys(cells, 1)


@pytest.mark.parametrize("above", [0, 1, 3])
@pytest.mark.parametrize(
    ("header", "row"), [("district", "{}"), ("state,district", "AK,{}"), (",district", "AK,{}")]
)
def test_a_word_among_numbers_is_named_and_is_no_header(header, row, above):
    cells = [*range(above), "At-Large", *range(9)]
    error = refusal("\n".join([header, *map(row.format, cells)]))
    assert (error.row, error.column) == (above + 2, "district")
    assert "'At-Large' is not a number" in str(error)
    assert "skip" not in str(error)


def test_the_header_of_an_index_and_one_column_is_no_title():
    assert counts(sketch(",city\na,Rome\nb,Oslo\n")["city"]) == {"Rome": 1, "Oslo": 1}


@pytest.mark.parametrize(("first", "second"), [("3.1", "3.10"), ("2134", "02134")])
def test_a_zero_keeps_categories_apart(monkeypatch, first, second):
    assert len(counts(sketch(f"k\n{first}\n{second}\n", categorical=["k"])["k"])) == 2
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    error = refusal("k\n" + f"{first}\n" * 50 + f"{second}\n", categorical=["k"])
    assert error.row == 52
    assert counts(ogive.sketch("in.csv", **error.option)["k"]) == {first: 50, second: 1}


def test_a_late_cell_under_no_name_matters_only_if_all_columns_are_read():
    error = refusal("a,b,\n" + "1,2,\n" * 60 + "3,4,late\n")
    assert (error.row, error.column) == (62, "column3")
    for options in ({"columns": ["a", "b"]}, {"exclude": ["column3"]}):
        assert ogive.sketch("in.csv", **options).count.tolist() == [61, 61]
    assert counts(ogive.sketch("in.csv", columns=["column3"])) == {"late": 1}


@pytest.mark.parametrize("seed", range(8))
def test_padded_rows_of_any_width_are_split_as_python_splits_them(seed):
    draw = random.Random(seed)
    cells = ["", "a", " b", '5" c', '"d"', ' "e, f"', '"g\nh"', '" ""i"""', "é"]
    text = "\n".join("x," + ",".join(draw.choices(cells, k=draw.randint(1, 5))) for _ in range(30))
    assert split(text, ",") == [*csv.reader(io.StringIO(text), skipinitialspace=True)]
