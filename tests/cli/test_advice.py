"""Each option that the reader suggests is pasted into the command, which must then succeed."""

import base64
import gzip
import io
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive

FLAG = (
    "--(?:no-header|header|keep-footer|keep-blank-rows|drop-missing-target|all-columns"
    "|allow-absent)"
)
VALUED = (
    "--(?:skip-footer|skip|delimiter|decimal|thousands|na|not-na|exclude|encoding|objective"
    "|categorical|date-format)"
)
OPTION = rf"""(?:{FLAG}|{VALUED} (?:(?:'[^']*'|"'")+|[^\s;]+))"""
SKETCH = "sketch", "in.csv", "-o", "out"
TRAIN = "train", "in.csv", "-o", "out", "--n-trees", "1", "--target", "b"
TABLE = "a,b\n1,2\n3,4\n5,6\n"


def suggestions(message):
    """Each run of options in a message."""
    runs = re.findall(rf"{OPTION}(?: {OPTION})*", message)
    assert "".join(runs).count("--") == message.count("--"), message
    return [shlex.split(re.sub("(?<=[a-z0-9]),$", "", run)) for run in runs]


def write(text):
    Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())


# The file, then the count and the largest value of the first column under the first suggestion.
FILES = {
    "comment as wide as the table": ("# one\n# two\n# made by us, today\n" + TABLE, 3, 5),
    "comments as wide as the table": ("# a, b\n# c, d\n" + TABLE, 3, 5),
    "commented header": ("# one, two, three\n# a,b\n1,2\n3,4\n", 2, 3),
    "comments and no header": ("# one\n# a, b, c\n# 2024\n1,2\n3,4\n", 2, 3),
    "comments above one column": ("# a, b\n# c\nx\n1\n2\n", 2, 2),
    "metadata": ("Report,Sales,\nYear,2024,\n\n" + TABLE, 3, 5),
    "metadata as wide as the table": ("Report,Sales\nYear,2024\n" + TABLE, 3, 5),
    "metadata with a number": ("Year,2024\nBy,us\n" + TABLE, 3, 5),
    "title above years": ("Sales\n2023,2024,2025\n1,2,3\n", 2, 2023),
    "two headers": ("x,y\n" + TABLE, 3, 5),
    "no header": ("1,2\n3,4\n", 1, 3),
    "footnotes": (TABLE + "\nSource: shops\nRounded, up, or down\n", 3, 5),
    "footnotes, one as wide": (TABLE + "Made by us, today\nRounded.\n", 3, 5),
    "footnotes below text": ("k,a\nx,1\ny,2\nSource: us,\nNote: rounded,\n", 2, 2),
    "total": ("k,a\nx,1\ny,2\nTotal,3\n", 2, 2),
    "code fence": ("```\n" + TABLE + "```\n", 3, 5),
    "spaces": (TABLE.replace(",", " "), 3, 5),
    "aligned": ("a   b\n1   2\n30  4\n", 2, 30),
    "colons": (TABLE.replace(",", ":"), 3, 5),
    "decimal commas": ("a;b\n4,5;2\n", 1, 4.5),
    "two readings": ('a,b\n"1,234",1\n', 1, 1.234),
    "two readings, and a cell that tells": ('a,b\n"1,234",0.5\n', 1, 1234),
    "thousands further down": ("a;b\n4,5;2\n1.234,5;3\n", 2, 1234.5),
    "apostrophes": ("a,b\n1'234,1\n", 1, 1234),
    "spaces in numbers": ("a;b\n1 234,5;1\n", 1, 1234.5),
    "dots": ("a;b\n1.234;5\n", 1, 1.234),
    "word": (TABLE + "oops,1\n7,8\n", 4, 7),
    "three words": (TABLE + "?,1\nΔΩΣ,1\n#DIV/0!,1\n7,8\n", 4, 7),
    "quoted word": (TABLE + ' "not known",1\n7,8\n', 4, 7),
    "mostly missing": ("a,b\n?,1\n-,2\n3,4\n", 1, 3),
    "long word": (TABLE + "x" * 50 + ",1\n7,8\n", 5, 8),
    "brackets": (TABLE + "(3),1\n", 4, 6),
    "postcodes": ("zip,b\n02134,1\n", 1, 1),
    "blank row": (TABLE + ",\n", 3, 5),
}


@pytest.mark.parametrize("case", FILES)
def test_every_suggestion_works(shell, case):
    text, count, largest = FILES[case]
    write(text)
    found = suggestions(shell.run(*SKETCH).stderr)
    first, *others = (each for each in found if each != ["--all-columns"])  # which mends nothing
    for options in [*others, first]:
        shell(*SKETCH, *options)
    sketch = ogive.load("out")
    assert (sketch.count[0], sketch.quantile([1])[0, 0]) == (count, largest)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (TABLE + "7,?\n8,9\n", TRAIN),
        (TABLE + "7,\n", TRAIN),
        ("a,b\n1,x\n2,y\n", TRAIN),
        (TABLE + "?,7\n8,9\n", TRAIN),
        (TABLE + "?,7\n8,9\n", (*SKETCH, "--columns", "a")),
        (TABLE + "?,7\n8,9\n", ("bucketize", "in.csv", "--bins", "made")),
        ("a,b\n1.5,2\n", (*SKETCH, "--decimal", ",")),
        ('a,b\n"1,234.5",2\n', (*SKETCH, "--decimal", ",")),
        (TABLE, (*SKETCH, "--thousands", ".")),
        (TABLE, (*SKETCH, "--delimiter", ";")),
        (TABLE.replace(",", "\t"), (*SKETCH, "--delimiter", ";")),
        ("x,y\nu,v\n" + TABLE, (*SKETCH, "--skip", "1")),
        ("Title\n1,2,3\n4,5,6\n", (*SKETCH, "--no-header")),
    ],
)
def test_suggestions_suit_the_command(shell, text, command):
    write(TABLE)
    shell("sketch", "in.csv", "-o", "made")
    write(text)
    found = suggestions(shell.refuses(*command))
    assert found
    for options in found:
        shell(*command, *options)


def test_padded_footnotes_below_numbers(shell):
    write(TABLE + "Source: shops,\n* rounded,\n")
    assert "3 rows" in shell(*SKETCH, *suggestions(shell.refuses(*SKETCH))[0]).stdout
    assert "'Source: shops' is not a number" in shell.refuses(*SKETCH, "--keep-footer")


def test_an_option_to_leave_out_is_named(shell):
    write("a;b\n1,5;2\n")
    assert "--decimal , without --thousands" in shell.refuses(*SKETCH, "--thousands", ",")
    shell(*SKETCH, "--decimal", ",")


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def workbook():
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr("sheet.xml", "<a/>")
    return sink.getvalue()


CAUSES = {
    "text": ("sex,b\nmale,1\nfemale,2\n", ["--weight", "sex"], "the column holds text"),
    "one word": (parquet(sex=["male"], b=[1]), ["--weight", "sex"], "the column holds text"),
    "list": (parquet(a=[[1]]), ["--columns", "a"], "column 'a' cannot be read: its type is list"),
    "blob": (
        parquet(a=[b"1"]),
        ["--columns", "a"],
        "column 'a' cannot be read: its type is binary",
    ),
    "brackets": ("a\n1\n2\n(3)\n", [], "brackets are not read as a minus sign"),
    "brackets in the first row": ("a\n(3)\n1\n2\n", [], "number; brackets are not read"),
    "late minus": ("a\n1\n2\n3-\n", [], "a sign is read only before the digits"),
    "percent": ("a\n1\n2\n3%\n", [], "a percent sign"),
    "currency": ("a\n1\n2\n3 €\n", [], "a currency sign"),
    "unit": ("a\n1\n2\n3 kg\n", [], "'3 kg' is not a number"),
    "two notations": ("a;b\n1,5;2.5\n", [], "no one notation reads both it and '2.5'"),
    "weight": (TABLE + "7,?\n8,9\n", ["--weight", "b"], "'?' is not a number"),
    "header twice": (TABLE + TABLE + "7,8\n", [], "the row repeats the header"),
    "units": ("a,b\nkg,kg\n1,2\n3,4\n", [], "a row of units"),
    "short row": (TABLE + "7\n8,9\n", [], "correct the row"),
    "cut short": (TABLE + "7", [], "correct the row"),
    "CSV without numbers": ("a,b\nx,y\n", [], "no numeric columns"),
    "Parquet without numbers": (parquet(a=["x"]), [], "no numeric columns"),
}


@pytest.mark.parametrize("case", CAUSES)
def test_a_cause_that_no_option_mends_is_named_without_one(shell, case):
    text, options, cause = CAUSES[case]
    write(text)
    line = shell.refuses(*SKETCH, *options)
    assert cause in line
    assert "--" not in line.removesuffix("; --categorical a=text reads it as categories of text")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_another_encoding_is_read_once_it_is_named(shell, encoding):
    write("é,b\n1,2\n".encode(encoding))
    assert "not utf-8 text; --encoding" in shell.refuses(*SKETCH)
    shell(*SKETCH, "--encoding", encoding)
    assert ogive.load("out").columns == ["é", "b"]


@pytest.mark.parametrize(
    "content",
    [workbook(), gzip.compress(TABLE.encode()), bytes(range(256))],
    ids=["zip", "gzip", "binary"],
)
def test_bytes_that_are_no_text(shell, content):
    write(content)
    assert "unpack it; if it is a workbook, save it as CSV" in shell.refuses(*SKETCH)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_encrypted_parquet_is_named(shell, plaintext_footer):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, _master):
            return base64.b64encode(key)

    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"column": ["a"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    pq.write_table(pa.table({"a": [1.0]}), "data", encryption_properties=properties)
    line = shell.refuses("sketch", "data", "-o", "out")
    assert "decrypt" in line
    assert "--" not in line


def test_digits_stored_as_text_get_one_note(shell):
    for last, name in enumerate(["one.parquet", "two.parquet"]):
        Path(name).write_bytes(parquet(zip=[None, "02134", "10001"], b=[1, 2, last]))
    command = "sketch", "one.parquet", "two.parquet", "-o", "out"
    (line,) = shell(*command).stderr.splitlines()
    assert line.startswith("Column 'zip' holds text such as '02134', read as numbers")
    assert shell(*command, *suggestions(line)[0]).stderr == ""
    assert ogive.load("out").columns == ["b"]


@pytest.mark.parametrize(
    ("content", "options", "n_missing"),
    [
        ("a;b\n-999,5;1\n3;3\n", ["--na", "-999.5", "--decimal", ","], 1),
        (parquet(a=np.float16([1, np.inf])), ["--na", "99999"], 0),
        (parquet(a=np.float32([1, np.inf])), ["--na", "1e39", "--na", "1"], 1),
        (parquet(a=np.float32([1, np.inf])), ["--na", "inf"], 1),
        (parquet(a=[2**53, 2**53 + 1]), ["--na", 2**53 + 1], 1),
        (parquet(a=np.uint8([1, 255])), ["--na", "-1", "--na", "1.5", "--na", "255.0"], 1),
    ],
)
def test_a_numeric_na_matches_its_own_value_alone(shell, content, options, n_missing):
    write(content)
    shell(*SKETCH, *options)
    assert ogive.load("out").missing[0] == n_missing


@pytest.mark.parametrize("cell", ["9'007'199'254'740'993", "0" * 5000 + "9007199254740993"])
def test_rounding_is_noted_in_any_notation(shell, cell):
    write(f"a,b\n{cell},1\n")
    assert "float64 rounds" in shell(*SKETCH, "--thousands", "'").stderr
