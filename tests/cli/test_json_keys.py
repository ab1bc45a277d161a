"""Keys of JSON Lines that come late, or change their types: the order must not matter."""

import itertools
import json
import os
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import ogive
from ogive._input.reading.json import json_lines

pytestmark = pytest.mark.filterwarnings("ignore:(Skipped c|C)olumn|Added")

EARLY = [{"a": n % 7, "in": {"y": 1}} for n in range(3000)]
LATE = [{"a": 9, "late": 5, "in": {"y": 1, "z": 7}, "word": "w", "new": {"k": 2.5}}] * 40
ROWS = EARLY + LATE + EARLY[:400]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 3000)


def write(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def pipe(rows):
    Path("pipe.jsonl").unlink(missing_ok=True)
    os.mkfifo("pipe.jsonl")
    threading.Thread(target=write, args=[rows, "pipe.jsonl"], daemon=True).start()
    return ["pipe.jsonl"]


def parts(rows):
    return [write(rows[start : start + 1000], f"{start}.jsonl") for start in range(0, 4000, 1000)]


def counts(sketch):
    assert (sketch.count + sketch.missing == len(ROWS)).all()
    return dict(zip(sketch.columns, sketch.count.tolist(), strict=True))


SOURCES = pytest.mark.parametrize("source", [lambda rows: [write(rows)], parts, pipe])
EVERY = {"a": 3440, "in.y": 3440, "in.z": 40, "late": 40, "word": 40, "new.k": 40}


@SOURCES
def test_a_late_key_is_read(shell, source):
    notes = shell("sketch", *source(ROWS), "-o", "s").stderr
    assert counts(ogive.load("s")) == {"a": 3440, "late": 40} and "Skipped column 'word'" in notes
    shell("sketch", *source(ROWS), "-o", "s", "--all-columns")
    for sketch in (ogive.load("s"), ogive.sketch(source(ROWS))):
        assert counts(sketch) == EVERY
        assert (sketch["in.z"].max, sketch["word"].categories()[0]) == (7, ["w"])
    assert counts(ogive.sketch(source(ROWS), columns=["in"])) == {"in.y": 3440, "in.z": 40}
    assert counts(ogive.sketch(source(ROWS), columns=["late", "new.k"])) == {
        "late": 40,
        "new.k": 40,
    }
    assert counts(ogive.sketch(source(ROWS), exclude=["in", "word", "new"])).keys() == {"a", "late"}
    groups = ogive.sketch(source(ROWS), by="a")
    assert groups.count[:, groups.columns.index("late")].tolist() == [0] * 7 + [40]
    assert "'lat'" in shell.refuses("sketch", *source(ROWS), "-o", "t", "--columns", "lat")
    assert "late" in shell.run("compare", *source(ROWS)[-1:], "s").stdout


@SOURCES
def test_a_model_learns_from_a_late_key(shell, source):
    shell("train", *source(ROWS), "--target", "a", "--n-trees", 2, "-o", "m")
    assert ogive.load("m").columns == ["late"]
    model = ogive.Booster(n_trees=2).fit_stream(source(ROWS), target="a")
    assert {*model.columns} == EVERY.keys() - {"a"}


@SOURCES
def test_keys_come_and_go_between_runs(shell, source):
    write(EARLY[:400], "first.jsonl")
    shell("sketch", "first.jsonl", "-o", "s", "--all-columns")
    shell("sketch", "first.jsonl", *source(EARLY + LATE), "-o", "s", "--resume")
    assert counts(ogive.load("s")) == EVERY
    shell("sketch", write([{"a": 1}], "less.jsonl"), "-o", "s", "--resume", "--gone", "keep")
    assert ogive.load("s")["late"].missing == 3401


def test_a_copy_has_late_keys_or_says_that_it_cannot(shell):
    Path("bins").write_text(ogive.Bins([[0.5]], columns=["a"]).to_json())
    shell("bucketize", *parts(ROWS), "--bins", "bins", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist()[3000] == LATE[0] | {"a": 1}
    notes = shell("bucketize", *pipe(ROWS), "--bins", "bins", "-o", "out.jsonl").stderr
    assert all(f"Skipped column {name!r}" in notes for name in ("late", "word", "new.k"))


def test_a_key_that_holds_objects_and_more(shell):
    rows = [*EARLY, {"a": 1, "in": 5}]
    assert "'in' holds more than objects" in shell("sketch", write(rows), "-o", "s").stderr
    assert ogive.sketch("in.jsonl")["in"].categories()[0] == ['{"y": 1}', "5"]
    assert "'in' held objects" in shell.refuses("sketch", *pipe(rows), "-o", "s", "--all-columns")


@pytest.mark.parametrize(
    ("values", "truth"),
    [
        (["3.1", "3.10"], {"3.1", "3.10"}),
        ([3.1, "3.10", 4.0], {"3.1", "3.10", "4"}),
        (["1", "2"], {"1", "2"}),
        ([None, 1, 2.5], {1, 2.5}),
    ],
)
def test_the_kind_of_a_key_does_not_depend_on_the_order(shell, values, truth):
    files = [write([{"v": each, "x": 1}] * 200, f"{each}.jsonl") for each in values]
    for order in itertools.permutations(files):
        Path("all.jsonl").write_text("".join(Path(name).read_text() for name in order))
        for source in (order, "all.jsonl"):
            assert {*ogive.sketch(source, by="v").keys} - {None} == truth
            assert {*ogive.sketch(source, categorical=["v"])["v"].categories()[0]} == truth


def test_strings_among_classes_and_later_keys(shell):
    write([{"v": ["3.1", "3.10"][n % 2], "x": n % 2} for n in range(100)])
    shell(
        "train", "in.jsonl", "--target", "v", "--objective", "logistic", "--n-trees", 1, "-o", "m"
    )
    assert ogive.load("m").metadata["classes"] == ["3.1", "3.10"]
    numbers = [{"v": 3.1, "x": 1}] * 1000
    shell("sketch", write(numbers, "first.jsonl"), "--by", "v", "-o", "s")
    assert "'3.10'" in shell.refuses("sketch", "first.jsonl", "in.jsonl", "-o", "s", "--resume")
    rows = [*numbers, {"v": "3.10", "x": 1}]
    assert "'3.10'" in shell.refuses("sketch", *pipe(rows), "--by", "v", "-o", "t")


@pytest.mark.parametrize("number", [7, "7"])
def test_most_of_all_lines_decide_between_numbers_and_text(shell, number):
    numbers, words = write([{"v": number}] * 900, "n.jsonl"), write([{"v": "b"}] * 500, "w.jsonl")
    more = write([{"v": "c"}] * 500, "m.jsonl")
    for order in (1, -1):
        assert ogive.sketch([numbers, words, more][::order])["v"].categories()[0] == ["7", "b", "c"]
        with pytest.raises(ogive.ReadError, match="'b' is not a number"):
            ogive.sketch([numbers, words][::order])


def test_a_number_among_strings_is_not_read_in_their_notation(shell):
    write([{"in": {"v": "1.500"}}, {"in": {"v": 2.125}}])
    with pytest.raises(ogive.ReadError, match="JSON's own fractions") as caught:
        ogive.sketch("in.jsonl", decimal=",", thousands=".")
    assert caught.value.column == "in.v"


def test_a_folder_gives_the_key_that_a_file_lacks(shell):
    Path("day=1").mkdir()
    files = write([{"x": 1, "day": 5}], "day=1/a.jsonl"), write([{"x": 1}], "day=1/b.jsonl")
    assert ogive.sketch(files)["day"].quantile([0, 1]).tolist() == [1, 5]
