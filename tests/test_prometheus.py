import datetime
import gc
import math
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from prometheus_client import CollectorRegistry, Summary, parser, start_http_server
from prometheus_client.openmetrics import parser as strict_parser

from ogive import GroupedSketch, Sketch, Window
from ogive._sketch.watching import WATCHED
from ogive.prometheus import Collector, _totals


def by_name(metrics):
    """The samples' values by their name's suffix and their labels, which must not repeat."""
    (metric,) = metrics
    assert (metric.name, metric.type) == ("x", "summary")
    found = {}
    for sample in metric.samples:
        labels = dict(sorted(sample.labels.items()))
        found[labels.pop("quantile", sample.name[2:]), *labels.values()] = sample.value
    assert len(found) == len(metric.samples)
    return found


def scraper(source, **options):
    collector = Collector("x", source, **{"quantiles": [0.5]} | options)
    return lambda: by_name(collector.collect())


@contextmanager
def served(collector):
    registry = CollectorRegistry()
    registry.register(collector)
    server, _ = start_http_server(0, "127.0.0.1", registry)

    def scrape(strict):
        connection = HTTPConnection("127.0.0.1", server.server_port)
        accept = "application/openmetrics-text; version=1.0.0" if strict else "text/plain"
        connection.request("GET", "/metrics", headers={"Accept": accept})
        page = connection.getresponse().read().decode()
        connection.close()
        return by_name((strict_parser if strict else parser).text_string_to_metric_families(page))

    try:
        yield scrape
    finally:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("kind", [Sketch, GroupedSketch])
def test_totals_never_fall_and_end_exact_while_threads_update(kind, windowed):
    source, key = Window(kind(), panes=3) if windowed else kind(), ("a",) * (kind is GroupedSketch)
    turn = threading.Semaphore(0)

    def feed(seed):
        values = np.random.default_rng(seed).uniform(1, 2, (30, 10))
        for batch in values:
            assert turn.acquire(timeout=300)
            source.update(*key, batch[:-1]).update(*key, float(batch[-1]))
            source.advance(seed) if windowed else source.decay(0.3 * seed)
            source.update(*key, 1.5)
        return values.sum() + 30 * 1.5

    with served(Collector("x", source.update(*key, 1.5))) as scrape, ThreadPoolExecutor(3) as pool:
        feeding, totals = pool.map(feed, range(3)), []
        for number in range(16):
            if number == 15:
                expected = 1.5 + sum(feeding)
            turn.release(6)
            found = scrape(strict=number % 2)
            totals.append([found["count", *key], found["sum", *key]])
            assert not (found["0.99", *key] < 1 or found["0.99", *key] > 2)
    assert (np.diff(totals, axis=0) >= 0).all()
    assert all(count <= total <= 2 * count for count, total in totals)
    assert totals[-1] == [991, pytest.approx(expected, rel=1e-12)]


def test_quantiles_are_the_windows_and_totals_are_of_all_rows():
    window = Window(Sketch(), panes=2).update([1, 2, 9])
    scrape = scraper(window, quantiles=[1, 0.5])
    assert scrape() == {("0.5",): 2, ("1.0",): 9, ("count",): 3, ("sum",): 12}
    window.advance().update([100, np.nan], [0.5, 7]).advance(5)
    empty = scrape()
    assert math.isnan(empty["0.5",]) and (empty["count",], empty["sum",]) == (3.5, 62)
    window.update(4)
    assert scrape() == {("0.5",): 4, ("1.0",): 4, ("count",): 4.5, ("sum",): 66}


def test_by_event_time_every_row_that_is_not_late_counts_once():
    window = Window(GroupedSketch(), panes=3, step=datetime.timedelta(minutes=1))
    scrape, rng, n_rows = scraper(window), np.random.default_rng(0), 0
    for first in [0, 1, 10**6, 2, 5, 500, 6, 9, 800, 800, 801, 10, 802, 900, 903]:
        minutes = first + rng.integers(0, 8, 20)
        window.update("a", np.full(20, 2.0), times=np.datetime64("2024", "m") + minutes)
        n_rows += 20
        found = scrape()
        assert found["count", "a"] == n_rows - window.late == pytest.approx(found["sum", "a"] / 2)
    assert window.late


def counts_of(found):
    return {key: count for (name, key), count in found.items() if name == "count"}


def test_a_key_that_leaves_keeps_its_series_and_goes_on_when_it_returns():
    window = Window(GroupedSketch(), panes=2).update(["a", "a", "b"], [1, 1, 2])
    scrape = scraper(window)
    window.update("b", 3).advance(9).update("c", 4).advance(9)
    for _ in range(3):  # as by several servers
        assert counts_of(found := scrape()) == {"a": 2, "b": 2, "c": 1}
        assert math.isnan(found["0.5", "a"])
    window.update("a", 5)
    assert [scrape()[name, "a"] for name in ("0.5", "count", "sum")] == [5, 3, 7]
    window.advance(2).update(7, 1).advance(2).update("7", 1)  # another kind, spelled alike
    assert scrape()["count", "7"] == 2


def test_only_so_many_keys_outlast_their_rows(monkeypatch):
    monkeypatch.setattr(_totals, "MOST_GONE", 100)
    scrape = scraper(window := Window(GroupedSketch(), panes=3), quantiles=[])
    for step in range(40):
        window.update(range(50 * step, 50 * step + 50), np.ones(50))
        window.update(-1 - step % 3, 1).advance()  # these three are in every window
    counts = counts_of(scrape())
    assert [counts.pop(key) for key in ("-1", "-2", "-3")] == [14, 13, 13]
    assert len(counts) < 450 and all(counts[str(key)] == 1 for key in range(1700, 2000))


@pytest.mark.parametrize("odd", [-5, np.inf])
def test_totals_of_any_values_are_those_of_the_clients_own_summary(odd):
    registry = CollectorRegistry()
    peer, window = Summary("x", "", registry=registry), Window(Sketch(), panes=2)
    scrape = scraper(window)
    for batch in [[1, 1], [odd, odd, 3], [], [2], [], [], [4]]:
        window.advance().update(batch)
        for value in batch:
            peer.observe(value)
        for name in ("count", "sum"):
            assert scrape()[name,] == pytest.approx(registry.get_sample_value(f"x_{name}"))
    window.update([np.inf, -np.inf])
    assert ("sum",) not in scrape()


@pytest.mark.parametrize("form", ["dense", "sparse", "keyed"])
def test_decays_between_any_batches_leave_exact_totals(form):
    rng, expected = np.random.default_rng(0), np.zeros((3, 2, 2))
    source = GroupedSketch(0.05) if form == "keyed" else Sketch(0.05)
    scrape = scraper(source, quantiles=[])
    for turn in range(700):
        n_rows = rng.choice([1, 5, 30_000], p=[0.8, 0.195, 0.005])
        values, weights = rng.normal(1, 2, (n_rows, 2)), rng.uniform(0, 2, n_rows)
        values[rng.random(values.shape) < 0.2] = 0 if form == "sparse" else np.nan
        key = [turn % 3] * (form == "keyed")
        source.update(*key, scipy.sparse.csr_array(values) if form == "sparse" else values, weights)
        expected[sum(key)] += np.c_[weights @ (values == values), weights @ np.nan_to_num(values)]
        for factor in rng.choice(
            [0.99, 0.3, 1, 1e-30, 0], turn % 3, p=[0.8, 0.1, 0.08, 0.01, 0.01]
        ):
            source.decay(float(factor))
        if turn % 101 == 100:
            for (name, column, *key), value in (found := scrape()).items():
                truth = expected[sum(map(int, key)), int(column), int(name == "sum")]
                assert value == pytest.approx(truth, rel=1e-11)
            assert len(found) == (12 if key else 4)


def test_a_collector_starts_from_what_its_source_holds():
    first = scraper(sketch := Sketch())
    sketch.update(1.0).update(1.0).decay(0.5)
    second = scraper(sketch)
    sketch.update(1.0).decay(0.5)
    assert (first()["count",], second()["count",]) == (3, 2)


def test_a_pane_that_is_older_than_the_names_counts_under_them():
    scrape = scraper(window := Window(Sketch(), panes=2).update([[1.0]] * 5))
    window.advance().update(pd.DataFrame({"a": [1.0]}))
    for _ in range(3):
        assert counts_of(scrape()) == {"a": 6}
        window.advance()


def test_columns_and_times():
    waits = pd.to_timedelta([1500, None], "ms")
    frame = pd.DataFrame({"tag": ["a", "b"], "size": [2, 4], "wait": waits})
    groups = GroupedSketch().update([(7, "p"), (8, "q")], frame)
    found = scraper(groups, labels=["a", "b"])()
    assert {key[3] for key in found} == {"size", "wait"}
    assert [found[name, "7", "p", "wait"] for name in ("0.5", "count", "sum")] == [1.5, 1, 1.5]
    assert (found["count", "8", "q", "wait"], found["sum", "8", "q", "size"]) == (0, 4)
    assert scraper(Sketch().update(np.array(["1970-01-02"], "M8[D]")))()["0.5",] == 86_400
    assert scraper(Sketch().update([[1, 2]]))()["sum", "1"] == 2
    assert scraper(GroupedSketch())() == {}


def test_labels_stay_text_and_keys_stay_apart():
    plain = ["", "None", 'a"} 1\nx_count{key="b', "\\", "\\n", "\n", "é,=#", " a", "a", "\\udcff"]
    keys = [*plain, None, "<missing>", "<text '<missing>'>", "\udcff"]
    groups = GroupedSketch().update(keys, np.arange(len(keys)))
    with served(Collector("x", groups, quantiles=[])) as scrape:
        for strict in (False, True):
            sums = {key: value for (name, key), value in scrape(strict).items() if name == "sum"}
            assert sorted(sums.values()) == [*range(len(keys))]
            assert [sums[key] for key in [*plain, "<missing>"]] == [*range(len(plain) + 1)]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        *[(name, {}, "name must match") for name in ("", "1a", "a-b", "a\n", "é", None)],
        *[
            ("x", {"labels": [each]}, "cannot name")
            for each in ("quantile", "column", "__a", "a b")
        ],
        ("x", {"labels": ["a", "a"]}, "cannot name"),
        ("x", {"labels": ["a", "b"]}, "each part"),
        ("x", {"labels": {"a": "b"}}, "list of names"),
        ("x", {"quantiles": [0.5, 0.5]}, "distinct"),
        ("x", {"quantiles": [99]}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused(name, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Collector(name, GroupedSketch().update("a", 1), **options)


def test_labels_that_fit_no_keys_and_a_repeated_name_are_refused():
    with pytest.raises(ValueError, match="each part"):
        Collector("x", Window(Sketch()), labels=["route"])
    scrape = scraper(groups := GroupedSketch(), labels="route")
    groups.update(("a", "b"), 1)
    with pytest.raises(ValueError, match="each part"):
        scrape()
    (registry := CollectorRegistry()).register(Collector("x", Sketch()))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector("x", Sketch()))


def labels_of(collector):
    return collector.collect()[0].samples[-1].labels


@pytest.mark.parametrize("labels", [None, ["origin", "carrier"], ["carrier", "origin"]])
def test_labels_are_matched_to_named_parts(labels):
    keys, window = pd.DataFrame({"origin": ["EWR"], "carrier": "US"}), Window(GroupedSketch(), 1)
    before, unscraped = (Collector("x", window, labels=labels) for _ in "ab")
    after = Collector("x", window.update(keys, [1]), labels=labels)
    assert labels_of(before) == labels_of(after) == {"origin": "EWR", "carrier": "US"}
    window.advance()
    assert labels_of(unscraped) == labels_of(after) == {"origin": "EWR", "carrier": "US"}
    window.update(keys[["carrier", "origin"]], [1])  # which an empty window takes as new parts
    with pytest.raises(ValueError, match="'origin' would show the key part 'carrier'"):
        after.collect()


def test_labels_rename_parts_but_never_swap_them():
    groups = GroupedSketch().update(pd.DataFrame({"the port": ["EWR"], "line": "US"}), [1])
    assert labels_of(Collector("x", groups)) == {"key_0": "EWR", "key_1": "US"}
    assert labels_of(Collector("x", groups, labels=["at", "line"])) == {"at": "EWR", "line": "US"}
    with pytest.raises(ValueError, match="'line' would show the key part 'the port'"):
        Collector("x", groups, labels=["line", "at"])


def test_a_source_of_only_text_is_refused():
    scrape = scraper(sketch := Sketch())
    sketch.update(["1.5", "2"])
    for call in scrape, lambda: Collector("x", sketch):
        with pytest.raises(ValueError, match="only categories"):
            call()


def test_watching_changes_no_byte_and_ends_with_the_collector():
    watched, plain = Sketch(0.05), Sketch(0.05)
    first, second = scraper(watched), scraper(watched)
    for value in np.random.default_rng(0).random(300).tolist():
        for sketch in (watched, plain):
            sketch.update(value).decay(0.99)
    assert pickle.dumps(watched) == pickle.dumps(plain)
    assert first()["count",] == 300
    del first
    watched.decay(0)
    assert second()["count",] == 300
    key, reference = id(watched), weakref.ref(watched)
    del second, watched
    gc.collect()
    assert key not in WATCHED and reference() is None
