"""A time is its microseconds, whatever its unit, zone or library."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ogive import Bins, Sketch

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def microseconds_of(column):
    """All that a sketch read, in order, and how many cells were missing."""
    sketch = Sketch().update(column)
    shares = (np.arange(sketch.count) + 0.5) / sketch.count
    return sketch.kinds, sketch.quantile(shares).astype(np.int64).tolist(), sketch.missing


def containers(array):
    yield array
    yield pa.chunked_array([array[:1], array[1:]]).dictionary_encode()
    yield pl.from_arrow(array)
    yield pd.Series(pd.arrays.ArrowExtensionArray(array))
    yield (series := array.to_pandas())
    yield series.astype(object)
    yield series.astype("category")


@pytest.mark.parametrize("unit", PER_SECOND)
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kathmandu", "duration"])
def test_every_unit_and_zone(unit, zone):
    counts = [-1_000_001, -1, 0, 999, 1_700_000_000 * PER_SECOND[unit] + 1]
    kind = pa.duration(unit) if zone == "duration" else pa.timestamp(unit, zone)
    array = pa.array([*counts, None], kind)
    expected = [count * 10**6 // PER_SECOND[unit] for count in counts]
    for column in (*containers(array), array.to_numpy(zero_copy_only=False)):
        name = "duration" if zone == "duration" else "datetime"
        assert microseconds_of(column) == ([name], expected, 1)


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64()])
def test_dates(kind):
    dates = [dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(9999, 12, 31)]
    expected = [(date - EPOCH.date()).days * 86_400 * 10**6 for date in dates]
    cells = [*dates, None]
    for column in (cells, pa.array(cells, kind), pl.Series(cells), np.array(cells, "M8[D]")):
        assert microseconds_of(column) == (["datetime"], expected, 1)


def test_a_time_of_day_is_a_duration_since_midnight():
    cells = [dt.time(1, 2, 3), None]
    for column in (cells, pa.array(cells, pa.time32("s")), pa.array(cells), pl.Series(cells)):
        assert microseconds_of(column) == (["duration"], [3723 * 10**6], 1)


@pytest.mark.parametrize(
    ("dtype", "count", "expected"),
    [
        ("M8[Y]", 1, 365 * 86_400 * 10**6),
        ("M8[M]", -1, -31 * 86_400 * 10**6),
        ("M8[W]", 2, 14 * 86_400 * 10**6),
        (">M8[15m]", 3, 2700 * 10**6),
        ("m8[3ns]", -334, -2),
        ("m8[as]", -1, -1),
        ("m8[ns]", -(2**63) + 5808, -9_223_372_036_854_770),
    ],
)
def test_numpys_other_units(dtype, count, expected):
    assert microseconds_of(np.array([count]).astype(dtype))[1] == [expected]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.array([2**62], "M8[s]"), "292,000 years"),
        (np.array([2**62], "M8[Y]"), "292,000 years"),
        ([dt.timedelta.max], "292,000 years"),
        (np.array([1], "m8[M]"), "no fixed length"),
        ([EPOCH, dt.datetime(2020, 1, 1)], "holds times with a zone, but also"),
    ],
)
def test_what_microseconds_cannot_hold_is_refused(column, message):
    with pytest.raises((TypeError, ValueError), match=f"column 0 .*{message}"):
        Sketch().update(column)


def test_zones_may_differ_but_not_be_absent():
    tokyo = dt.datetime(1970, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))
    sketch = Sketch().update(pd.DataFrame({"at": [tokyo]})).update(pl.DataFrame({"at": [EPOCH]}))
    assert sketch.min == sketch.max == 0
    naive = pd.DataFrame({"at": [dt.datetime(1970, 1, 1)]})
    served = Bins.from_json(sketch.bins().to_json())
    for call in (sketch.update, served.transform, lambda X: sketch.merge(Sketch().update(X))):
        with pytest.raises(
            TypeError, match=r"column 'at' held times with a zone, but now .* without"
        ):
            call(naive)
    with pytest.raises(TypeError, match=r"column 'at' held times .*, but now holds numbers"):
        served.transform(pd.DataFrame({"at": [0]}))
    with pytest.raises(TypeError, match=r"now holds text; parse it first, .*to_datetime"):
        served.transform(pd.DataFrame({"at": ["2013-01-01"]}))


def test_one_column_answers_in_times_and_a_table_in_numbers():
    days = pd.date_range("2024-01-01", periods=4, tz="UTC")
    frame = pd.DataFrame({"at": days, "lag": days - days[0], "x": [1, 2, 3, 4], "tag": [*"abcd"]})
    sketch = Sketch().update(frame)
    at, lag = sketch["at"], sketch["lag"]
    assert at.quantile(0.5) == np.datetime64("2024-01-02") and at.max.dtype == "M8[us]"
    assert lag.quantile([1]).tolist() == [dt.timedelta(3)]
    median = sketch.quantile(0.5)
    np.testing.assert_array_equal(median, [days[1].timestamp() * 1e6, 86_400e6, 2, np.nan])
    for row in (median, frame.iloc[1], frame.iloc[1][::-1], frame.iloc[1].tolist()):
        np.testing.assert_array_equal(sketch.rank(row), [0.5, 0.5, 0.5, np.nan])
    np.testing.assert_array_equal(sketch.rank(frame[1:2]), [[0.5, 0.5, 0.5, np.nan]])
    for x in (days[1], days[1].to_pydatetime(), at.quantile(0.5), median[0]):
        assert at.rank(x) == 0.5
    for x in (days, frame["at"], pl.from_pandas(frame["at"]), list(days)):
        assert at.rank(x).tolist() == [0.25, 0.5, 0.75, 1]
    for x in (dt.datetime(2024, 1, 2), np.timedelta64(1, "D"), "2024-01-02"):
        with pytest.raises(TypeError, match="holds times with a zone, but x holds"):
            at.rank(x)
    assert np.isnat(Sketch().update(np.array(["NaT"], "M8[s]")).quantile(0.5))


def test_periods_are_refused_by_name():
    months = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")})
    with pytest.raises(TypeError, match=r"'month' .* not period\[M\]; .*to_timestamp"):
        Sketch().update(months)
