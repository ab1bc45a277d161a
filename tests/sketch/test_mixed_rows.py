"""Dict rows of text and times, appended in place, against the same rows read as tables."""

import datetime as dt
import enum
import threading
import warnings
from collections import Counter
from decimal import Decimal
from types import MappingProxyType
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive._base import threads
from ogive._sketch import sketch as sketch_module

NEW_YORK = ZoneInfo("America/New_York")
NULLS = [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "us")]
COMMON = {
    "number": [2.5, -3, True, np.bool_(False), np.uint8(7), np.float16(0.1), np.inf, 2**60],
    "text": ["a", "", "é" * 2048, "\udc80", np.str_("b"), enum.StrEnum("Tag", "c").c, "a\0"],
    "code": [1, 1.0, True, 2.5, -(2**63), 2**53 + 1, np.int16(4), 1e19, -np.inf, -0.0],
    "naive": [
        dt.datetime(2024, 2, 29, 23, 59, 59, 999_999),
        *(dt.date(year, month, 28) for year in (1, 1900, 2000, 9999) for month in range(1, 13)),
        pd.Timestamp("1969-12-31 23:59:59.999999999"),
        *(np.datetime64(-1001, unit) for unit in ("ns", "us", "s", "D", "M")),
    ],
    "zoned": [
        dt.datetime(2024, 5, 1, tzinfo=dt.UTC),
        *(dt.datetime(2024, 11, 3, 1, 30, fold=fold, tzinfo=NEW_YORK) for fold in (0, 1)),
        dt.datetime(1950, 1, 1, tzinfo=dt.timezone(-dt.timedelta(seconds=1, microseconds=1))),
        pd.Timestamp("2024-11-03 06:30", tz="UTC").tz_convert(NEW_YORK),
    ],
    "span": [
        dt.timedelta(-2, 3, 4),
        dt.time(1, 2, 3, 4),
        pd.Timedelta(np.timedelta64(90, "s")),
        pd.Timedelta(-1),
        np.timedelta64(3, "h"),
    ],
}
RARE = [
    *(Decimal("1.5"), 2**64 - 1, 2**63 - 1, 10**400, np.longdouble(1) / 3, 1j, b"a", [1], {"x": 1}),
    *("a" * 4097, "é" * 2049, "\ud800", dt.datetime.max, dt.timedelta.max, dt.time(tzinfo=dt.UTC)),
    *(np.timedelta64(1, "Y"), np.datetime64(5, "ps"), np.datetime64("20000-01-01")),
    pd.Timestamp(np.datetime64("20000-01-01", "s")),
]


@pytest.fixture
def tables_read(monkeypatch):
    """Lists the inputs that were not appended in place."""
    found, read = [], sketch_module.read_batch
    monkeypatch.setattr(sketch_module, "read_batch", lambda *a: found.append(a[0]) or read(*a))
    return found


def started(name):
    sketch = ogive.Sketch(categorical=["code"] if name == "code" else None)
    return sketch.update({name: COMMON[name][0]})


def closed(sketch):
    """Its next row makes a table."""
    sketch._buffer.close()
    return sketch


def outcome(sketch, row, weight=0.5):
    with warnings.catch_warnings(action="error"):
        try:
            sketch.update(row, weight)
        except (TypeError, ValueError, UserWarning) as error:
            return repr(error), sketch.to_bytes()
    return None, sketch.to_bytes()


@pytest.mark.parametrize("name", COMMON)
def test_any_cell_in_any_column_does_what_it_does_in_a_table(name):
    for cell in [*NULLS, *RARE, *(cell for cells in COMMON.values() for cell in cells)]:
        as_table = outcome(started(name), MappingProxyType({name: cell}))
        assert outcome(started(name), {name: cell}) == as_table, cell
        assert outcome(started(name), cell) == outcome(closed(started(name)), cell), cell


def test_any_weight_does_what_it_does_in_a_table():
    for weight in [*NULLS, *RARE, *COMMON["number"], 0, -0.0, 5e-324, 1e308, "1"]:
        as_table = outcome(closed(started("text")), {"text": "b"}, weight)
        assert outcome(started("text"), {"text": "b"}, weight) == as_table, weight


@pytest.mark.parametrize("name", COMMON)
def test_common_cells_make_no_table(name, tables_read):
    for cell in COMMON[name] + NULLS:
        sketch = started(name)
        tables_read.clear()
        sketch.update({name: cell}).update(cell, 2)
        assert not tables_read


def events(n_rows, n_tags):
    random, start = np.random.default_rng(0), dt.datetime(2024, 3, 9, tzinfo=NEW_YORK)
    for step, tag in enumerate((n_tags ** random.random(n_rows)).astype(int).tolist()):
        row = {
            "tag": f"a tag whose number is {tag}" if tag % 2 else str(tag) if step % 7 else None,
            "value": random.normal() if step % 5 else None,
            "ok": bool(tag % 3),
            "at": start + dt.timedelta(minutes=7 * step),
        }
        yield dict(reversed(row.items())) if step % 2 else row


def test_answers_are_those_of_a_frame():
    rows, weights = list(events(900, 200)), np.random.default_rng(1).integers(0, 4, 900)
    sketch = ogive.Sketch()
    weights[0] = 1
    for row, weight in zip(rows, weights, strict=True):
        sketch.update(row, weight)
    frame = ogive.Sketch().update(pd.DataFrame(rows), weights)
    assert sketch.kinds == frame.kinds == ["category", "number", "number", "datetime"]
    for name in ("count", "missing", "total_weight", "min", "max"):
        np.testing.assert_array_equal(getattr(sketch, name), getattr(frame, name))
    np.testing.assert_array_equal(sketch.quantile([0.1, 0.5]), frame.quantile([0.1, 0.5]))
    np.testing.assert_equal(sketch["tag"].categories(), frame["tag"].categories())


@pytest.mark.parametrize("columns", [("tag",), ("tag", "value", "at")])
@pytest.mark.parametrize(("most", "spread"), [(1, 1), (20, 0), (20, 1), (10_000, 1)])
def test_no_byte_depends_on_the_path_or_on_saves_and_queries(columns, most, spread):
    quiet, busy, tabled = (ogive.Sketch(max_categories=most) for _ in range(3))
    weights = np.random.default_rng(1).lognormal(0, spread, 500).tolist()
    for step, (event, weight) in enumerate(zip(events(500, 300), weights, strict=True)):
        row = {name: event[name] for name in columns}
        for sketch, given in [(quiet, row), (busy, row), (tabled, MappingProxyType(row))]:
            sketch.update(given, weight).decay(1 - spread / 100)
        if step % 11 in (0, 1):
            assert busy.count.tolist() == tabled.count.tolist()
        if step % 151 == 0:
            busy = ogive.from_bytes(busy.to_bytes())
    assert quiet.to_bytes() == busy.to_bytes() == tabled.to_bytes()


def test_a_long_stream_of_new_categories_keeps_its_bound_and_rarely_makes_a_table(tables_read):
    sketch, truth = ogive.Sketch(max_categories=50), Counter()
    for step, weight in enumerate(np.random.default_rng(0).exponential(size=30_000).tolist()):
        tag = f"new {step}" if step % 4 else f"old {step % 12}"
        sketch.update({"tag": tag}, weight)
        truth[tag] += weight
    found = dict(zip(*sketch["tag"].categories(), strict=True))
    slack = sketch.error_bound[0] * truth.total()
    assert all(-1e-9 <= truth[tag] - found.get(tag, 0) <= slack + 1e-9 for tag in truth)
    assert sketch.error_bound[0] <= 1 / 51
    assert len(tables_read) < 50


def test_ctrl_c_ends_the_cuts_of_waiting_rows_and_loses_none(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    sketch, twin = ogive.Sketch(), ogive.Sketch()
    for step, weight in enumerate(np.random.default_rng(0).random(1800).tolist()):
        for each in (sketch, twin):
            each.update({"tag": str(step)} | dict.fromkeys("abc", 1.0), weight)
    with monkeypatch.context() as patch:
        patch.setattr(threads, "heed_interrupt", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sketch.to_bytes()
    assert sketch.to_bytes() == twin.to_bytes()


def test_a_zone_may_update_the_sketch_while_its_row_is_read():
    class Meddling(dt.tzinfo):
        def utcoffset(self, moment):
            if pending:
                thread = threading.Thread(target=sketch.update, args=[pending.pop()])
                thread.start()
                thread.join()
            return dt.timedelta(0)

    def row(tag, year, zone=dt.UTC):
        return {"tag": tag, "year": year, "at": dt.datetime(year, 1, 1, tzinfo=zone)}

    for inner in (row("b", 2002), MappingProxyType(row("b", 2002))):
        sketch, pending = ogive.Sketch().update(row("a", 2001)), [inner]
        sketch.update(row("c", 2003, Meddling()))
        plain = ogive.Sketch().update(row("a", 2001)).update(row("b", 2002)).update(row("c", 2003))
        assert sketch.to_bytes() == plain.to_bytes()


def test_a_vacant_column_takes_a_kind_and_an_array_is_not_text():
    sketch = ogive.Sketch().update({"a": None, "b": "x"}).update({"a": None, "b": "y"})
    sketch.update({"a": "z", "b": None}).update({"a": "z", "b": "x"})
    assert (sketch.count.tolist(), sketch.missing.tolist()) == ([2, 3], [2, 1])
    with pytest.raises(TypeError, match="held text"):
        sketch.update(np.ones((1, 2)))


def test_a_row_of_many_columns_and_one_that_float32_cannot_hold():
    row = {f"c{i}": float(i) for i in range(600)}
    sketch = ogive.Sketch().update(pd.DataFrame([row]).astype("f4")).update(row)
    sketch.update(row | {"c599": 0.1}).update(row | {"c0": 0.3})
    assert (sketch.count[0], sketch.max[0], sketch.min[599]) == (4, 0.3, 0.1)
