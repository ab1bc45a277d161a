"""Headers and cells that only the whole of a file's first lines can explain."""

import shlex
from pathlib import Path

import pytest

import ogive

SKETCH = "sketch", "in.csv", "-o", "out"


def test_a_commented_header_above_a_row_with_a_gap(shell):
    Path("in.csv").write_text("# c\n#a,b\n# d\nx,\ny,2\n")
    shell.refuses(*SKETCH)


def test_a_quote_after_a_space_in_a_short_row(shell):
    Path("in.csv").write_text('a,b,c,d\n1, "x,5", 2\n')
    assert "row 2" in shell.refuses(*SKETCH)


def test_aligned_text_with_spaces_at_the_ends_of_lines(shell):
    Path("in.csv").write_text("a b\n1 2 \n3  4\n")
    shell(*SKETCH, "--delimiter", " ")
    assert ogive.load("out").max.tolist() == [3, 4]


def test_a_sparse_last_column_without_a_header(shell):
    Path("in.csv").write_text("1,\n" * 60 + "1,9\n")
    assert "--columns" in shell.refuses(*SKETCH, "--no-header")
    shell(*SKETCH, "--no-header", "--columns", "column1,column2")
    assert ogive.load("out").max.tolist() == [1, 9]


@pytest.mark.parametrize("title", ["", "Title\n"])
def test_the_wrong_delimiter_for_a_file_without_a_header(shell, title):
    Path("in.csv").write_text(f"{title}1;2;3\n4;5;6\n")
    advice = shell.refuses(*SKETCH, "--delimiter", ",").split("pass ")[1].split(", or")[0]
    shell(*SKETCH, *shlex.split(advice))
    assert ogive.load("out").min.tolist() == [1, 2, 3]


def test_classes_that_differ_by_a_quoted_space(shell):
    Path("in.csv").write_text('x,y\n1," US"\n2,"US"\n3, US\n')
    options = "--target", "y", "--objective", "logistic", "--n-trees", 1
    shell("train", "in.csv", "-o", "model", *options)
    assert ogive.load("model").metadata["classes"] == [" US", "US"]


def test_a_known_category_whose_spaces_bare_cells_lose(shell):
    Path("in.csv").write_text('k\n" US"\n')
    shell(*SKETCH, "--all-columns")
    Path("bare.csv").write_text("k\n US\n")
    assert "knows ' US'" in shell("bucketize", "bare.csv", "--bins", "out").stderr
