"""Pipes that never end, and windows."""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ogive
from ogive._input.reading import live
from ogive._input.reading.csv import delimited
from ogive._input.reading.json import json_lines

HEADS = {"csv": "k,x\n", "jsonl": ""}


def lines(form, values, key="a"):
    pattern = "{},{}\n" if form == "csv" else '{{"k": "{}", "x": {}}}\n'
    return "".join(pattern.format(key, value) for value in values)


class Writer:
    """The far end of a pipe that the command is reading."""

    def __init__(self, file, has_ended):
        self.file, self.has_ended = file, has_ended

    def write(self, text):
        self.file.write(text if isinstance(text, bytes) else text.encode())
        self.file.flush()

    def until(self, is_right):
        """The output, once it is so."""
        deadline = time.monotonic() + 60
        while not (Path("s").exists() and is_right(saved := ogive.load("s"))):
            assert time.monotonic() < deadline and not self.has_ended.wait(0.01)
        return saved

    def saved(self, n_rows):
        return self.until(lambda saved: rows_of(saved) == n_rows)

    def stop(self, number=signal.SIGTERM):
        assert not self.has_ended.is_set()
        os.kill(os.getpid(), number)
        assert self.has_ended.wait(60)


def rows_of(saved):
    return (saved.merged() if isinstance(saved, ogive.Window) else saved)._state.n_rows


@pytest.fixture
def follow(shell):
    """Runs the command on a named pipe, which `script` writes on another thread."""

    def run(script, *options, seconds=0.05):
        Path("pipe").unlink(missing_ok=True)  # an earlier run may still hold it open
        os.mkfifo("pipe")
        has_ended = threading.Event()

        def feed():
            with open("pipe", "wb") as file:
                script(Writer(file, has_ended))

        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feed)
            try:
                result = shell.run(
                    "sketch", "pipe", "-o", "s", "--checkpoint-seconds", seconds, *options
                )
            finally:
                has_ended.set()
            assert feeding.exception() is None, result.stderr
        return result

    return run


@pytest.mark.parametrize(("form", "number"), [("csv", signal.SIGINT), ("jsonl", signal.SIGTERM)])
def test_each_save_has_every_whole_line_and_no_other(follow, monkeypatch, form, number):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 64)
    values = [*np.random.default_rng(0).integers(1000, 9999, 60).tolist(), 99_999]
    text = HEADS[form] + lines(form, values[:30]) + lines(form, values[30:], "b")
    first = len(HEADS[form] + lines(form, values[:1]))

    def script(pipe):
        done = 0
        for end in (first, 64, 128, 133, len(text) // 2, len(text) - 40):
            pipe.write(text[done:end])
            n_rows, done = text[len(HEADS[form]) : end].count("\n"), end
            assert pipe.saved(n_rows).max.max() == max(values[:n_rows])
        pipe.write(text[done:-3])
        pipe.stop(number)

    result = follow(script, "--by", "k")
    assert result.exit_code == 128 + number and "last line was unfinished" in result.stderr
    groups = ogive.load("s")
    assert groups.count.tolist() == [[30], [30]] and sorted(os.listdir()) == ["pipe", "s"]
    assert groups.mean.ravel() == pytest.approx([np.mean(values[:30]), np.mean(values[30:60])])


def test_a_trickle_that_never_rests_is_saved(follow):
    def script(pipe):
        count = 0
        while not Path("s").exists():
            pipe.write(lines("jsonl", [count := count + 1]))
            assert not pipe.has_ended.wait(0.002)
        pipe.saved(count)

    assert follow(script).exit_code == 0


def test_a_fast_pipe_gives_the_bytes_of_a_file_though_saved_on_the_way(
    shell, follow, small_batches, monkeypatch
):
    monkeypatch.setattr(live.LivePipe, "_should_pause", lambda _: False)
    text = HEADS["csv"] + lines("csv", np.random.default_rng(0).normal(size=5000))

    def script(pipe):
        pipe.write(text[:-1000])
        pipe.until(rows_of)
        pipe.write(text[-1000:])

    assert follow(script, "--epsilon", 0.05).exit_code == 0
    Path("a.csv").write_text(text)
    shell("sketch", "a.csv", "--epsilon", 0.05, "-o", "t")
    piped, whole = ogive.load("s"), ogive.load("t")
    piped.metadata = whole.metadata
    assert piped.to_bytes() == whole.to_bytes()


LONG = b"y" * (9 << 20)
BAD_LINES = {
    "csv": [b"a,1,2", b"k,x", b"\xff,1", b'"a,1\na,5\n"b",5', b"a" * 5000 + b",1", LONG],
    "jsonl": [b"Traceback:", b'{"k": "a", "x": 1', b"[1]", b'{"k": "\xff"}', LONG],
}


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_bad_line_costs_only_itself_and_is_told(shell, follow, form):
    good, n_bad = lines(form, [5]).encode(), len(BAD_LINES[form])
    n_inside = 2 * (form == "csv")  # the rows below the open quote

    def script(pipe):
        pipe.write(HEADS[form].encode() + good)
        pipe.saved(1)
        pipe.write(b"".join(line + b"\n" + good for line in BAD_LINES[form]))
        pipe.write(lines(form, ['"slow"', '"late"', 5]))
        pipe.saved(4 + n_bad + n_inside)

    result = follow(script, "--by", "k")
    groups = ogive.load("s")
    assert result.exit_code == 3 and groups.missing.sum() == 2 and groups.min.min() == 5
    assert ("pipe, row 3" if form == "csv" else "pipe, line 2") in result.stderr
    assert "counted 2 bad cells as missing" in result.stderr and "'slow' is not a" in result.stderr
    assert f"{n_bad} bad rows" in shell("show", "s").stderr


def test_a_cell_of_several_lines_may_straddle_a_save_but_an_open_quote_gives_way(follow):
    def script(pipe):
        pipe.write('k,x\na,1\n"two\n')
        pipe.saved(1)
        pipe.write('lines",2\n"open,0\na,3\n')
        pipe.saved(2)
        pipe.write("a,4\n")
        pipe.saved(4)

    assert "row 4: a quote is left open" in follow(script, "--by", "k").stderr
    assert ogive.load("s").keys == ["a", "two\nlines"]


def test_keys_of_json_may_come_late_or_change_their_shape(follow):
    def script(pipe):
        pipe.write('{"http": {"ms": 1}, "w": 1}\n')
        pipe.saved(1)
        pipe.write(
            '{"http": "down", "w": 1}\n{"http": {"ms": 2}, "size": 9, "w": 1}\n{"w": -1}\n{}\n'
        )

    result = follow(script, "--all-columns", "--weight", "w")
    assert "'http' holds more than objects" in result.stderr and "2 bad rows" in result.stderr
    sketch = ogive.load("s")
    assert sketch.columns == ["http.ms", "size"] and sketch.count.tolist() == [2, 1]


def test_a_late_key_that_no_column_can_be_named_does_not_stop_the_pipe(follow):
    def script(pipe):
        pipe.write('{"x": 1}\n')
        pipe.saved(1)
        pipe.write('{"x": 2, "a\\u0000": 5}\n{"x": 3}\n')

    assert "its name holds a NUL" in follow(script).stderr
    assert ogive.load("s").count.tolist() == [3]


def test_a_pipe_that_ends_before_a_save_is_refused_for_a_bad_line(follow, small_batches):
    text = HEADS["csv"] + "a,1\na,1,1\n" + lines("csv", range(30_000))
    result = follow(lambda pipe: pipe.file.raw.write(text.encode()), seconds=1000)
    assert result.exit_code == 1 and "row 3" in result.stderr and not Path("s").exists()


def giving(values, n_rows, form="csv"):
    def script(pipe):
        pipe.write(HEADS[form] + lines(form, values))
        pipe.saved(n_rows)
        pipe.stop()

    return script


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_restart_of_tail_counts_each_line_once(follow, form):
    follow(giving(range(100), 100, form))
    told = follow(giving(range(93, 103), 103, form), "--resume").stderr  # the last ten lines
    assert "7 counted lines" in told
    follow(giving(range(50, 120), 120, form), "--resume")  # a log that was rotated at 50
    follow(giving(range(50, 125), 125, form), "--resume")
    sketch = ogive.load("s")
    assert (sketch.count, sketch.mean) == (125, 62)


def test_a_window_knows_a_rotated_log_however_brief_its_pipe_was(follow):
    def events(start, stop):
        text = "".join(json.dumps({"of": {"at": at}, "x": 1}) + "\n" for at in range(start, stop))
        return lambda pipe: pipe.write(text)

    follow(events(0, 40), "--window", "1h", "--time", "of.at=s", seconds=1000)
    assert "up to 1970-01-01T00:01Z" in follow(events(20, 50), "--resume", seconds=1000).stdout
    assert rows_of(ogive.load("s")) == 50


def test_lines_that_recur_are_not_taken_for_repeats(follow):
    follow(giving([7, 1, 2, 1], 4))
    assert "count as new" in follow(giving([1, 3], 6), "--resume").stderr
    follow(giving([9, 1, 3], 9), "--resume")


def test_an_overlap_with_cells_of_several_lines_is_refused(follow):
    follow(giving(range(20), 20))
    text = 'k,x\n"a\nb",1\n' + lines("csv", range(5, 25))
    assert "were counted before" in follow(lambda pipe: pipe.write(text), "--resume").stderr
    assert ogive.load("s").count == 20


def test_readers_tell_of_a_pipe_that_did_not_end(shell, follow):
    follow(giving(range(3), 3))
    shell("merge", "s", "-o", "t")
    assert "only the start of a pipe" in shell("show", "t").stderr
    follow(
        lambda pipe: (pipe.write(HEADS["csv"] + lines("csv", range(5))), pipe.saved(5)), "--resume"
    )
    assert not shell("show", "s").stderr


@pytest.mark.parametrize(
    ("first", "bad"),
    [
        ("k,j,x\na,1,1\n", "a" * 4085 + ",1,9\n"),
        ("k,j,x,\na,1,1,\n", "a,1,9,9\n"),
        ("k,j,x\na,1,1,\n", "a,1,9,9\n"),
        ('Listening\n{"k": "a", "j": 1, "x": 1}\n', ""),
    ],
    ids=["long key", "unnamed column", "beyond the header", "banner"],
)
def test_one_odd_line_does_not_end_the_run(follow, first, bad):
    def script(pipe):
        pipe.write(first)
        pipe.saved(1)
        pipe.write(bad + first.splitlines(keepends=True)[-1])

    result = follow(script, "--by", "k,j")
    assert result.exit_code == 3 and "skipped 1 bad row" in result.stderr
    assert ogive.load("s").count.tolist() == [[2]] and ogive.load("s").max.max() == 1


@pytest.mark.parametrize(("age", "status"), [(3000, 0), (4000, 1)])
def test_the_gate_fails_the_window_of_a_dead_pipe(shell, follow, age, status):
    event = json.dumps({"at": time.time() - age, "x": 1}) + "\n"
    follow(lambda pipe: (pipe.write(event), pipe.saved(1)), "--window", "1h", "--time", "at=s")
    assert shell.run("compare", "s", "s", "--max-distance", 0.1).exit_code == status
    for limits, wanted in {"": status, "max_age = 2000": 1, "max_age = false": 0}.items():
        Path("limits.toml").write_text(limits)
        result = shell.run("compare", "s", "s", "--limits", "limits.toml")
        assert result.exit_code == wanted == ("max_age" in result.stdout)


@pytest.mark.parametrize("n_first", [3, 20_000])
def test_resuming_counts_no_row_twice(follow, n_first):
    follow(giving(range(n_first), n_first))
    assert "passes over" in follow(giving(range(n_first + 5), n_first + 5), "--resume").stderr
    follow(giving([-1, -2], n_first + 7), "--resume")
    sketch = ogive.load("s")
    assert sketch.count == n_first + 7
    assert sketch.mean == pytest.approx(np.mean(range(-2, n_first + 5)))
    if n_first > 3:
        other = HEADS["csv"] + lines("csv", [*range(n_first), *[77_777] * 9])
        assert "then differs" in follow(lambda pipe: pipe.write(other), "--resume").stderr
        assert ogive.load("s").to_bytes() == sketch.to_bytes()


def test_a_stream_that_was_counted_is_taken_back_at_its_end(follow):
    text = HEADS["csv"] + lines("csv", range(5))
    follow(lambda pipe: pipe.write(text), seconds=1000)
    result = follow(lambda pipe: (pipe.write(text), pipe.saved(10)), "--resume")
    assert "counted before" in result.stderr and ogive.load("s").count == 5


def test_a_stop_before_any_row_leaves_the_output(follow):
    ogive.Sketch().update([1]).save("s")

    def script(pipe):
        pipe.write("k,x\n" + "\n" * 100_000)  # more than a pipe holds, so the run has begun
        pipe.stop()

    assert follow(script, seconds=1000).exit_code == 143 and ogive.load("s").count == 1


def test_a_window_by_arrival_empties_while_the_pipe_is_quiet(follow):
    def script(pipe):
        pipe.write(lines("jsonl", [1, 2]))
        pipe.saved(2)
        pipe.saved(0)
        pipe.write('{"k": "b", "x": 3, "y": 4}\n')
        assert pipe.saved(1).merged()["b"].max.tolist() == [3, 4]
        pipe.stop()

    assert follow(script, "--by", "k", "--window", "1s", "--step", "100ms").exit_code == 143


def test_a_wrong_time_costs_only_its_row_and_is_told(shell, follow):
    def events(*times):
        return "".join(json.dumps({"at": each, "x": 1}) + "\n" for each in times)

    def script(pipe):
        pipe.write(events(*range(1_700_000_000, 1_700_000_200)))
        pipe.saved(200)
        pipe.write(events(9e9, 1_700_000_201, 5, None, "soon", 1_700_000_202.5, 1.7e12))
        pipe.saved(202)
        pipe.stop()

    told = follow(script, "--window", "1h", "--time", "at=s").stderr
    for fate in ("far ahead", "older than", "without a time"):
        assert f"Warning: left out 1 row {fate}" in told
        assert f"1 row {fate}" in shell("show", "s").stderr
    assert "2 bad rows" in shell("show", "s").stderr
    assert "line 205, column 'at': 'soon'" in told
    result = follow(lambda pipe: pipe.write(events(1_700_003_700)), "--resume")
    assert result.exit_code == 0, result.stderr
    assert rows_of(ogive.load("s")) == 40 + 2 + 1  # the window now begins at 1,700,000,160


def test_a_window_of_files_in_every_command(shell):
    random = np.random.default_rng(0)
    minutes = np.sort(random.integers(0, 3000, 4000)) + random.integers(0, 200, 4000)
    rows = pd.DataFrame({"k": random.choice(["a", "b"], 4000), "x": random.integers(0, 99, 4000)})
    rows["at"] = pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(minutes, "m")
    rows[:3000].to_csv("1.csv", index=False)
    rows[3000:].to_parquet("2.parquet")
    held = rows[minutes // 60 > minutes.max() // 60 - 24]
    options = "--window", "24h", "--time", "at"
    shell("sketch", "1.csv", *options, "--by", "k", "-o", "keyed")
    told = shell("sketch", "1.csv", "2.parquet", "--resume", "-o", "keyed").stdout
    assert f"; {len(held):,} in a window of 1d up to 2024-03-03T" in told
    for group in json.loads(shell("show", "keyed", "--json").stdout)["groups"]:
        assert group["columns"][0]["mean"] == pytest.approx(held.x[held.k == group["key"]].mean())
    held.to_csv("held.csv", index=False)
    shell("compare", "keyed", "held.csv", "--max-distance", 0)
    shell("sketch", "1.csv", "2.parquet", *options, "-o", "plain")
    assert (
        shell("bins", "plain").stdout.strip() == ogive.Sketch().update(held[["x"]]).bins().to_json()
    )
    Path("more.csv").write_text("x\n1\n")
    shell("sketch", "more.csv", "-o", "more")
    shell("merge", "plain", "more", "-o", "all")
    assert ogive.load("all").count == len(held) + 1
    os.remove("2.parquet")
    shell("sketch", "1.csv", "--resume", "--gone", "drop", "-o", "plain")
    assert ogive.load("plain").panes == 24
    assert "begun with --window 1d" in shell.refuses(
        "sketch", "1.csv", "--resume", "--window", "2d", "-o", "plain"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window 1h", "needs --time"),
        ("--time at", "need --window"),
        ("--window 1", "a length such as"),
        ("--window 1h --step 7m --time at", "whole times --step"),
        ("--window 1h --time when", "no column 'when'"),
        ("--window 1h --time x", "--time x=s"),
        ("--window 1h --time ms=s", "check the unit"),
        ("--window 1h --time at=s", "not numbers"),
        ("--window 1h --time y", "no value in the first rows"),
    ],
)
def test_refusals(shell, options, message):
    Path("a.csv").write_text("at,x,y,ms\n2024-03-01,1,,1714564800000\n")
    assert message in shell.refuses("sketch", "a.csv", "-o", "s", *options.split())


def test_a_save_that_fails_is_tried_again(follow, monkeypatch):
    save, errors = ogive.Sketch.save, [OSError(28, "No space left on device")]

    def failing_once(sketch, path):
        if errors:
            raise errors.pop()
        save(sketch, path)

    monkeypatch.setattr(ogive.Sketch, "save", failing_once)
    result = follow(lambda pipe: (pipe.write(lines("jsonl", [1, 2])), pipe.saved(2)))
    assert result.exit_code == 0 and "s was not saved: No space" in result.stderr


def test_an_arrow_stream_is_saved_as_its_batches_come(follow):
    batch = pa.record_batch({"x": np.arange(300_000.0)})

    def script(pipe):
        writer = pa.ipc.new_stream(pipe.file, batch.schema)
        for _ in range(20):
            writer.write_batch(batch)
        pipe.file.flush()
        pipe.until(rows_of)
        pipe.stop()

    assert follow(script).exit_code == 143
    assert ogive.load("s").count == 20 * 300_000
