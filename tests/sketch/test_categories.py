"""The bound of a column of categories against exact counts, and tables of several kinds."""

import datetime
import itertools
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import ogive
from ogive import Bins, Histogram, Sketch

ORDERS = {
    "shuffled": lambda values, counts: np.arange(len(values)),
    "sorted": lambda values, counts: np.argsort(values),
    "heavy first": lambda values, counts: np.argsort(-counts[values], kind="stable"),
    "heavy last": lambda values, counts: np.argsort(counts[values], kind="stable"),
}


def check_bound(sketch, values, weights):
    truth = np.bincount(values, weights)
    known, (found, found_weights) = np.zeros(len(truth)), sketch.categories()
    known[list(map(int, found))] = found_weights
    total, slack = weights.sum(), 1e-12 * weights.sum()
    assert sketch.total_weight == pytest.approx(total, rel=1e-12)
    assert len(found) <= sketch.max_categories and (np.diff(found_weights) <= 0).all()
    assert sketch.error_bound <= 1 / (sketch.max_categories + 1)
    assert (truth - known).min() >= -slack
    assert (truth - known).max() <= sketch.error_bound * total + slack


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("seed", range(8))
def test_the_bound_holds_for_any_order_weights_and_merge_tree(order, seed):
    random = np.random.default_rng(seed)
    most = int(random.choice([1, 7, 64]))
    values = random.zipf(1.2, 20_000) % 3000 if seed % 2 else random.integers(0, most + 1, 20_000)
    values = values[ORDERS[order](values, np.bincount(values))]
    weights = [np.ones(20_000), random.lognormal(0, 6, 20_000), random.integers(0, 2, 20_000)]
    weights = weights[seed % 3].astype(float)
    text, cuts = pa.array(values).cast("string"), np.sort(random.integers(0, 20_000, 60)).tolist()
    spans = itertools.pairwise([0, *cuts, 20_000])
    shards = [Sketch(max_categories=most).update(text[a:b], weights[a:b]) for a, b in spans]
    streamed = Sketch(max_categories=most)
    for start in range(0, 20_000, 97):
        streamed.update(text[start : start + 97], weights[start : start + 97])
    while len(shards) > 1:
        shards.append(shards.pop(random.integers(len(shards))) + shards.pop(0))
    for sketch in (streamed, shards[0]):
        assert sketch.count == np.count_nonzero(weights)
        check_bound(sketch, values, weights)


def test_ten_million_distinct_values_in_a_small_state():
    values = np.arange(10_100_000)
    values[::101] = values[::101] % 7
    sketch = Sketch(categorical=[0])
    for batch in np.split(values, 10):
        sketch.update(batch)
    assert len(sketch.to_bytes()) < 40_000 and sorted(sketch.categories()[0][:7]) == [*range(7)]
    check_bound(sketch, values, np.ones(len(values)))


def test_exact_up_to_max_categories():
    sketch = Sketch(max_categories=3).update([*"abcabca"])
    assert (sketch.error_bound, sketch.categories()[1].tolist()) == (0, [3, 2, 2])
    assert sketch.update(["d"]).error_bound == 1 / 8


def test_the_same_bytes_on_any_threads_and_after_a_save():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(300_000), "id": random.zipf(1.1, 300_000)})
    frame["tag"], weights = frame["id"].astype(str), random.random(300_000)
    found = set()
    for n_threads in (1, 3):
        sketch = Sketch(categorical=["id"], max_categories=50, n_threads=n_threads)
        sketch.update(frame, weights).update(frame[:9])
        sketch = sketch if n_threads == 1 else ogive.from_bytes(sketch.to_bytes())
        found.add(sketch.update(frame[["tag", "id", "x"]]).to_bytes())
    assert len(found) == 1


def test_a_merge_keeps_the_weaker_promise():
    first, other = Sketch(max_categories=2).update(["a"]), Sketch().update([*"aaabbcd"])
    assert (Sketch(max_categories=2) + other).max_categories == 2
    for total in (first + other, other + first):
        assert total.max_categories == 2 and total.categories()[0] == ["a", "b"]


CELLS = [1.5, "a", datetime.date(2020, 1, 1), datetime.timedelta(1)]


@pytest.mark.parametrize(("typed", "cell"), [*itertools.product(CELLS[:3], CELLS)])
@pytest.mark.parametrize("n_rows", [1, 30_000])
def test_missing_cells_have_no_kind(typed, cell, n_rows):
    full = pa.table({"x": [2.0], "c": [cell]})
    empty = pa.table({"c": pa.nulls(n_rows, pa.array([typed]).type), "x": np.ones(n_rows)})
    alone = Sketch().update(full)
    for first, second in ((empty, full), (full, empty)):
        merged = Sketch().update(first) + Sketch().update(second)
        for sketch in (Sketch().update(first).update(second), merged):
            column = ogive.from_bytes(sketch.to_bytes())["c"]
            assert (column.kinds, column.count, column.missing) == (alone["c"].kinds, 1, n_rows)
            assert column.bins() == alone["c"].bins() and sketch["x"].count == n_rows + 1
    assert (alone.bins().transform(empty)[:, 1] == 255).all()


def test_cells_of_no_weight_have_no_kind_but_sparse_zeros_have():
    assert Sketch().update([1.0, np.nan], [0, 1]).update(["a"]).kinds == ["category"]
    absent = scipy.sparse.csr_array((2, 1))
    assert Sketch().update(absent, absent="missing").update([["a"]]).missing == 2
    with pytest.raises(TypeError, match="column 0 held numbers, but now holds text"):
        Sketch().update(absent).update([["a"]])


def test_kinds_must_agree_in_a_merge():
    numbers, text = (Sketch().update(pd.DataFrame({"c": [cell]})) for cell in (1, "1"))
    with pytest.raises(TypeError, match="column 'c' held numbers, but now holds text"):
        numbers.merge(text)
    assert numbers.count == 1


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "fare": random.lognormal(size=60_300),
            "carrier": random.choice(["UA", "AA", "DL"], 60_300, p=[0.6, 0.3, 0.1]),
            "at": pd.to_datetime(random.integers(0, 10**9, 60_300), unit="s"),
        }
    )


def test_a_column_answers_as_it_does_in_its_table(frame):
    sketch, shares = (
        Sketch(0.01).update(frame[:60_000]).update(frame[60_000:]),
        np.arange(101) / 100,
    )
    before, fare, both = sketch.to_bytes(), sketch["fare"], sketch[["carrier", 0]]
    np.testing.assert_array_equal(fare.quantile(shares), sketch.quantile(shares)[:, 0])
    assert (fare.count, fare.columns, np.ndim(fare.error_bound)) == (60_300, ["fare"], 0)
    assert fare.error_bound == pytest.approx(sketch.error_bound[0])
    assert (both.columns, both.kinds) == (["carrier", "fare"], ["category", "number"])
    assert both.update(frame[["fare", "carrier"]]).count.tolist() == [120_600] * 2
    assert sketch[-2].categories()[0] == ["UA", "AA", "DL"] and sketch.to_bytes() == before
    assert np.isnan(sketch["carrier"].quantile(0.5)) and np.isnan(sketch["carrier"].rank("UA"))
    for key, error in [
        ("far", KeyError),
        (3, IndexError),
        ([0, "fare"], ValueError),
        (1.0, TypeError),
    ]:
        with pytest.raises(error):
            sketch[key]
    with pytest.raises(ValueError, match=r"sketch\[name\]"):
        sketch.categories()
    with pytest.raises(ValueError, match="holds numbers, not categories"):
        fare.categories()


def test_json_is_enough_to_serve_and_a_histogram_keeps_the_kinds(frame):
    bins = Sketch().update(frame).bins(3)
    served, codes = json.loads(bins.to_json()), bins.transform(frame)
    assert (served["format"], served["kinds"]) == (2, ["number", "category", "datetime"])
    assert served["categories"] == [None, ["AA", "UA"], None]
    assert codes[:, 1].tolist() == frame["carrier"].map({"AA": 0, "UA": 1, "DL": 2}).tolist()
    micro = frame["at"].astype("M8[us]").astype(np.int64)
    np.testing.assert_array_equal(codes[:, 2], np.searchsorted(served["edges"][2], micro))
    assert json.loads(Sketch().update(frame[["fare"]]).bins().to_json())["format"] == 1

    histogram = Histogram(bins).update(codes, frame["fare"], frame["fare"])
    loaded = ogive.from_bytes(histogram.to_bytes())
    assert loaded.bins == bins == Bins.from_json(bins.to_json())
    assert loaded.count[0, 1, 2] == (frame["carrier"] == "DL").sum()
    renamed = Bins.from_json(bins.to_json().replace("AA", "AB"))
    with pytest.raises(ValueError, match="different bins"):
        histogram.merge(Histogram(renamed))
    for old, new in [
        ('"AA"', '"UA"'),
        ('"AA"', "null"),
        ('"AA"', "1"),
        ('"AA", ', ""),
        ("datet", "t"),
    ]:
        with pytest.raises(ValueError):
            Bins.from_json(bins.to_json().replace(old, new))


def test_a_merged_kind_outlasts_the_choice_of_categorical():
    days = pd.DataFrame({"a": np.array(["2024-03-04"], "M8[s]"), "b": [1], "c": ["x"]})
    sketch = Sketch(categorical=["a", "b"]).merge(Sketch().update(days))
    assert sketch.update(days.assign(c=None)).kinds == ["datetime", "number", "category"]
