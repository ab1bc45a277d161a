"""Dates and durations in CSV, against what Python, pandas and Polars make of them."""

import csv
import re
import shlex
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ogive
from ogive._base.errors import for_command
from ogive._base.notes import notes_to
from ogive._input.kinds import Kind
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.table_reader import TableReader
from ogive._input.reading.time_notation import read_times

MICRO = timedelta(microseconds=1)


def micros(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)) // MICRO


@pytest.fixture
def read(tmp_path):
    def read(cells, *formats, **options):
        with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("t", "n"), *((cell, 1) for cell in cells)])
        dialect = Dialect(all_columns=True, date_format=formats, **options)
        with notes_to(lambda _: None):
            reader = TableReader([tmp_path / "in.csv"], dialect)
            reader.choose_columns([], [], [])
            ((batch, _),) = reader.batches(["t"])
            column, kind = reader.table(batch, ["t"])["t"], reader.kinds["t"]
        return kind, (column.cast("int64") if kind.is_time else column).to_pylist()

    return read


def moments(count, first=1, last=9999):
    random = np.random.default_rng(0)
    span = (datetime(last, 12, 30) - datetime(first, 1, 2)) // MICRO
    return [datetime(first, 1, 2) + int(each) * MICRO for each in random.integers(0, span, count)]


@pytest.mark.parametrize("untidy", [[], [" NaT "]])  # which takes the column off Arrow's own parser
@pytest.mark.parametrize("zoned", [False, True])
@pytest.mark.parametrize("separator", "T ")
@pytest.mark.parametrize("finest", ["hours", "minutes", "seconds", "milliseconds", "microseconds"])
def test_iso_spellings_need_no_option(read, finest, separator, zoned, untidy):
    zones = [timezone(timedelta(minutes=45 * step)) if zoned else None for step in range(-16, 18)]
    cells = [
        moment.replace(tzinfo=zone).isoformat(separator, finest)
        for moment, zone in zip(moments(len(zones)), zones, strict=True)
    ]
    expected = [micros(datetime.fromisoformat(cell)) for cell in cells] + [None] * len(untidy)
    assert read(cells + untidy) == (Kind.ZONED if zoned else Kind.DATETIME, expected)


@pytest.mark.parametrize(
    ("cell", "meaning"),
    [
        ("0001-01-01", "0001-01-01"),
        ("9999-12-31 23:59:59.999999999", "9999-12-31T23:59:59.999999"),
        ("1969-12-31T23:59:59.9999999Z", "1969-12-31T23:59:59.999999Z"),
        ("2024-02-29t10:11:12,5z", "2024-02-29T10:11:12.5Z"),
        ("2024-03-04 10:11:12 UTC", "2024-03-04T10:11:12Z"),
        ("2024-03-04 10:11:12 -0330", "2024-03-04T10:11:12-03:30"),
        ("2024-03-04 10:11:12+01", "2024-03-04T10:11:12+01:00"),
        ("1890-03-04 10:11:12-04:56:02", "1890-03-04T10:11:12-04:56:02"),
        ("2024-03-04T10:11+01:00[Europe/Paris]", "2024-03-04T10:11+01:00"),
        ("20240304T101112Z", "2024-03-04T10:11:12Z"),
        ("2024/3/4 9:05", "2024-03-04T09:05"),
        *((cell, "2024-03-01") for cell in ("2024-03", "Mar 2024", "MARCH-2024")),
        *(
            (cell, "2024-03-04")
            for cell in ("4 Mar 2024", "04-mar-2024", "04MAR2024", "2024-Mar-4")
        ),
        *(
            (cell, "2024-03-04")
            for cell in ("March 4th, 2024", "Mar. 4 2024", "4th of March, 2024")
        ),
        ("Monday, March 4, 2024 at 12:05 AM", "2024-03-04T00:05"),
        ("4 Sept 2024 12:05", "2024-09-04T12:05"),
        ("Mon, 04 Mar 2024 10:11:12 GMT", "2024-03-04T10:11:12Z"),
        ("04/Mar/2024:10:11:12 -0700", "2024-03-04T10:11:12-07:00"),
        ("Mon Mar  4 10:11:12 2024", "2024-03-04T10:11:12"),
        ("2024-03-04 2:30 pm", "2024-03-04T14:30"),
    ],
)
def test_other_spellings_that_leave_no_doubt(read, cell, meaning):
    assert read([cell, "", "NA"])[1] == [micros(datetime.fromisoformat(meaning)), None, None]


FORMATS = [
    *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y %I:%M:%S %p", "%Y%m%d"),
    *("%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z", "%Y-%j", "%d-%m-%Y %H:%M:%S.%f"),
    *("%Y-%d-%m", "%b-%y", "%A (%d+%m) %Y%%", "%Y年%m月%d日"),
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_format_reads_what_python_reads_and_no_more(read, form):
    zone = timezone(-timedelta(hours=3, minutes=30))
    cells = [each.replace(tzinfo=zone).strftime(form) for each in moments(200, 1900, 2100)]
    assert read(cells, f"t={form}")[1] == [micros(datetime.strptime(c, form)) for c in cells]
    random = np.random.default_rng(1)
    bent = [re.sub(r"[0-3]", lambda _: str(random.integers(4)), cell).upper() for cell in cells * 5]
    found = read_times(pa.array(bent), form)
    for cell, count, kind in zip(bent, *found, strict=True):
        try:
            moment = datetime.strptime(cell, form)
        except ValueError:
            assert not kind or re.search(r"0000|\d{4}$", cell), cell  # Python lacks the year 0
            continue
        if "%j" not in form or moment.year == int(cell[:4]):  # it lets day 366 roll over
            assert kind, cell
            assert count == micros(moment), cell


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (["03/04/2024"], ["2024-04-03", "2024-03-04"]),
        (["03/04/2024", "25/04/2024"], ["2024-04-03"]),
        (["3/4/24 2:30 PM", "4/25/24"], ["2024-03-04T14:30"]),
        (["03.04.2024 10:11:12,5", "2024-04-25", "25.04.2024"], ["2024-04-03T10:11:12.5"]),
        (["04-Mar-24"], ["2024-03-04", "2004-03-24"]),
        (["2024.03.04"], ["2024-03-04"]),
        (["2:30 PM", "12:05 AM"], ["1970-01-01T14:30"]),
    ],
)
def test_any_other_date_gets_the_formats_that_read_its_column(read, cells, readings):
    with pytest.raises(ValueError, match="row 2, column 't'") as error:
        read(cells)
    advice = re.findall(r"; (--date-format .*?) reads it as", for_command(error.value))
    found = [read(cells, *shlex.split(each)[1::2])[1] for each in advice]
    assert [each[0] for each in found] == [micros(datetime.fromisoformat(r)) for r in readings]
    assert not any(None in each for each in found)


@pytest.mark.parametrize(
    ("cells", "formats", "cause"),
    [
        (["2024-01-31", "2024-02-31"], [], "row 3.* --na 2024-02-31"),
        (["2024-01-31", "0000-00-00"], [], "row 3.* --na 0000-00-00"),
        (["2024-01-31", "soon"], [], "row 3.* --na soon"),
        (["31/01/2024", "31/02/2024"], ["%d/%m/%Y"], "row 3.*fits no format"),
        (
            ["2024-01-01T10:00Z", "2024-01-01T11:00Z", "2024-01-01T10:00"],
            [],
            "row 4.*without a zone",
        ),
        (["2024-01-01", "2024-01-02", "2024-01-01T10:00+01"], [], "row 4.*with a zone"),
        (["2024-01-01", "2024-01-02", "10:00"], [], "row 4.*durations"),
        (["25/04/2024", "03/04/2024"], ["%d/%m/%Y", "%m/%d/%Y"], "row 3.*NAME=FORMAT"),
        (["2024-03-04"], ["%Y-%d-%m"], "NAME=FORMAT"),
        (["2024-03-04", "2024-03-14"], ["t=%Y-%d-%m"], "row 3"),
        (["4 Mar 2024", "30 Feb 2024"], [], "row 3"),
        (["4 Mar 2024", "4 Mar 2024 13:00 am"], [], "row 3"),
        (["4 März 2024"], [], "--categorical t=text"),
        (["PT1H", "PT2H", "P1M"], [], "row 4.*not a duration"),
        (["PT1H", "P999999999999D"], [], "row 3.*not a duration"),
        (["03/04"], ["%d/%m"], "no year"),
        (["1"], ["%I:%M"], "%I and %p"),
        (["1"], ["%Y-%m-%d %H:%m"], "twice"),
        (["1"], ["%Y-%U"], "%U is not read"),
        (["1"], ["dd/mm/yyyy"], "no field"),
        (["1"], ["%Y%m%d"], "NAME=%Y%m%d"),
        (["1"], ["x=%Y%m%d"], "no column 'x'"),
    ],
)
def test_a_doubt_is_an_error(read, cells, formats, cause):
    with pytest.raises(ogive.ReadError if "row" in cause else ValueError) as error:
        read(cells, *formats)
    assert re.search(cause, for_command(error.value))


def test_a_word_for_missing_may_look_like_a_date(read):
    cells = ["1970-01-02", "0000-00-00", "9999-12-31"]
    assert read(cells, na=cells[1:])[1] == [86_400 * 10**6, None, None]


@pytest.mark.parametrize("writer", ["pandas", "pandas iso", "python", "iso"])
def test_durations_as_libraries_write_them(read, writer):
    random = np.random.default_rng(2)
    nanos = random.integers(-999, 999, 300) * 10 ** random.integers(0, 15, 300)
    nanos = [0, 86_400 * 10**9, -(10**9), *(nanos + random.integers(0, 2, 300)).tolist()]
    if writer == "iso":
        series = pl.Series(nanos).cast(pl.Duration("ns"))
        if tuple(map(int, pl.__version__.split(".")[:2])) < (1, 14):
            pytest.skip("this Polars cannot write durations")
        cells = series.dt.to_string(writer).to_list()
    elif writer == "python":
        cells = [str(each // 1000 * MICRO) for each in nanos]
    else:
        cells = list(
            map(str if writer == "pandas" else pd.Timedelta.isoformat, pd.to_timedelta(nanos))
        )
    assert read([*cells, "NaT"]) == (Kind.DURATION, [each // 1000 for each in nanos] + [None])


def test_times_of_day_count_from_midnight(read):
    cells = ["09:30", "9:30:01.5", "PT1.5H", "P1W", "PT-0.5S", "-00:00:01", "100:00:00", "2 days"]
    seconds = [34_200, 34_201.5, 5400, 604_800, -0.5, -1, 360_000, 172_800]
    assert read(cells) == (Kind.DURATION, [each * 10**6 for each in seconds])
    assert read(["1:02.5"], "%M:%S.%f") == (Kind.DURATION, [62_500_000])


@pytest.mark.parametrize(
    "cells",
    [["100m", "200m"], ["1980s", "1990s"], ["P1", "P2"], ["P1M", "P1Y"], ["1.2.3"], ["May", "Nat"]],
)
def test_names_that_resemble_times_stay_names(read, cells):
    assert read(cells) == (Kind.TEXT, cells)
