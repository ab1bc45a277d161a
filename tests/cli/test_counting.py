"""The one rule of `--resume`, case by case. `test_histories.py` holds it to a model."""

import gzip
import os
import re
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._cli.counting import content
from ogive._cli.counting.ledger import KEY
from ogive._input.reading.csv.delimited import CsvSource

KEEP, DROP = ("--gone", "keep"), ("--gone", "drop")
RESUME = "-o", "out", "--resume"


def write(name, values):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"x": list(values)}), path)
    else:
        path.write_text("x\n" + "".join(f"{value}\n" for value in values))


def touch(name):
    os.utime(name, ns=(0, os.stat(name).st_mtime_ns + 10**9))


def count(name="out"):
    return ogive.load(name).count[0]


def append(name, data):
    with open(name, "ab") as file:
        file.write(data)


def as_in_1_0(name, *paths):
    sketch = ogive.load(name)
    ledger, fields = sketch.metadata[KEY], ("fingerprint", "position", "rows", "done")
    ledger["files"] = [
        {"path": os.path.abspath(path)} | {field: entry[field] for field in fields}
        for path, entry in zip(paths, ledger["files"], strict=True)
    ]
    sketch.save(name)


@pytest.fixture
def days(shell):
    write("data/day=1/a.csv", range(10))
    write("data/day=2/a.parquet", range(10, 30))
    shell("sketch", "data", "-o", "out")


@pytest.fixture(params=["today's", "1.0"])
def any_days(days, request):
    if request.param == "1.0":
        as_in_1_0("out", "data/day=1/a.csv", "data/day=2/a.parquet")


@pytest.mark.parametrize(("choice", "rows"), [(KEEP, 40), (DROP, 30)])
def test_a_file_replaced_by_its_rows_in_another_order(shell, any_days, choice, rows):
    os.remove("data/day=1/a.csv")
    write("data/day=1/sorted.csv", range(9, -1, -1))
    line = shell.refuses("sketch", "data", *RESUME)
    assert all(word in line for word in ("day=1/a.csv", "--gone keep", "--gone drop"))
    shell("sketch", "data", *RESUME, *choice)
    assert count() == rows
    os.remove("data/day=2/a.parquet")
    shell("sketch", "data", *RESUME)
    assert count() == (40 if choice == KEEP else 10)
    assert os.getcwd().encode() not in Path("out").read_bytes()


def test_dropping_gives_the_bytes_of_a_fresh_sketch(shell):
    Path("data").mkdir()
    for day in range(3):
        Path(f"data/{day}.csv").write_text(f"id,x,w,key\n1,{day},2,a\n2,?,3,b{day}\n")
    options = "--exclude", "id", "--weight", "w", "--by", "key", "--na", "?", "--epsilon", 0.02
    shell("sketch", "data", "-o", "out", *options, *DROP)
    os.remove("data/0.csv")
    assert "0.csv is gone" in shell("sketch", "data", *RESUME).stderr
    shell("sketch", "data", "-o", "fresh", *options, *DROP)
    assert Path("out").read_bytes() == Path("fresh").read_bytes()


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_a_copied_lake_holds_nothing_new(shell, any_days, copy):
    shutil.copytree("data", "far/copy", copy_function=copy)
    for name in ["far/copy", "far/copy/day=1", "far", "far/copy/*/*", "data"]:
        assert "(0 new)" in shell("sketch", name, *RESUME).stdout
    write("far/copy/day=1/a.csv", range(-1, 10))
    assert "copy/day=1/a.csv has changed" in shell.refuses("sketch", "far/copy", *RESUME, *KEEP)


@pytest.mark.parametrize("choice", [(), KEEP, DROP])
@pytest.mark.parametrize(
    ("layout", "first", "later"),
    [
        ("d/{}.csv", "d/1.csv", "d/{}.csv"),
        ("d/day={}/a.csv", "d/day=1", "d/day={}"),
        ("d/day={}/a.csv", "d/day=1/a.csv", "d/day={}/a.csv"),
        ("d/2024-0{}/a.csv", "d", "d/2024-0{}"),
        ("d/2024-0{}/a.csv", "d/*", "d/*"),
    ],
)
def test_a_daily_job_that_names_only_what_is_new(shell, layout, first, later, choice):
    for day in (1, 2, 3):
        write(layout.format(day), [day, 0])
        shell("sketch", later.format(day) if day > 1 else first, *RESUME, *choice)
        assert count() == 2 * day
    assert "6 rows (0 new)" in shell("sketch", "d", *RESUME).stdout


@pytest.mark.parametrize(("name", "advice"), [("b", "--gone keep"), ("a", "the folder above")])
def test_unrelated_folders_get_advice_that_works(shell, name, advice):
    write("d/mon/a.csv", [1])
    write(f"d/tue/{name}.csv", [2])
    shell("sketch", "d/mon", *RESUME)
    assert advice in shell.refuses("sketch", "d/tue", *RESUME)
    shell("sketch", *(["d"] if name == "a" else ["d/tue", *KEEP]), *RESUME)
    assert count() == 2


def test_a_link_to_a_counted_file_is_that_file(shell):
    write("d/1.csv", [1])
    shell("sketch", "d", *RESUME)
    os.symlink("1.csv", "d/latest.csv")
    assert "(0 new)" in shell("sketch", "d/latest.csv", *RESUME).stdout


def test_a_move_changes_the_rows_if_a_folders_key_is_read(shell, days):
    shell("sketch", "data", "-o", "keyed", "--by", "day")
    os.rename("data/day=1", "data/day=3")
    assert "(0 new)" in shell("sketch", "data", *RESUME).stdout
    assert "day=1/a.csv" in shell.refuses("sketch", "data", "-o", "keyed", "--resume")
    shell("sketch", "data", "-o", "keyed", "--resume", *DROP)
    assert sorted(ogive.load("keyed").keys) == [2, 3]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("name", "old", "new", "values"),
    [
        ("a.csv", b"x\n1\n", b"2\n", [1, 2]),
        ("a.csv", b"x\n1", b"\n2", [1, 2]),
        ("a.csv", b"x\r\n1\r", b"\n2\r\n", [1, 2]),
        ("a.csv", b"x\n", b"1\n2\n", [1, 2]),
        ("a.csv", b"x\n1", b"2\n3\n", None),
        ("a.jsonl", b'{"x": 1}\n\n', b'{"x": 2}\n', [1, 2]),
        ("a.jsonl", b'{"x": 1}', b'\n{"x": 2}', [1, 2]),
    ],
)
def test_a_text_file_that_grew(shell, pack, name, old, new, values):
    name += "" if pack is bytes else ".gz"
    append(name, pack(old))
    shell("sketch", name, "-o", "out", *KEEP)
    append(name, pack(new))
    if values is None:
        assert "last line was unfinished" in shell.refuses("sketch", name, *RESUME)
        values = [12, 3]
    shell("sketch", name, *RESUME, *(DROP if 12 in values else ()))
    assert (count(), ogive.load("out").mean[0]) == (2, np.mean(values))


@pytest.mark.parametrize("n_rows", [2, 30_000])
def test_a_rotated_log_counts_once(shell, n_rows):
    write("d/app.csv", range(n_rows))
    shell("sketch", "d", *RESUME, *KEEP)
    append("d/app.csv", b"-1\n")
    os.rename("d/app.csv", "d/app-1.csv")
    write("d/app.csv", [-2])
    assert "(2 new)" in shell("sketch", "d", *RESUME).stdout
    append("d/app.csv", b"-3\n")
    for old, new in ("app-1.csv", "app-2.csv.gz"), ("app.csv", "app-1.csv.gz"):
        append(f"d/{new}", gzip.compress(Path("d", old).read_bytes()))
        os.remove(f"d/{old}")
    assert "(1 new)" in shell("sketch", "d", *RESUME).stdout
    touch("d/app-2.csv.gz")
    assert "(0 new)" in shell("sketch", "d", *RESUME).stdout
    assert (count(), ogive.load("out").min[0]) == (n_rows + 3, -3)


def test_a_large_touched_file_that_1_0_counted(shell):
    write("a.csv", range(50_000))
    shell("sketch", "a.csv", "-o", "out")
    as_in_1_0("out", "a.csv")
    shutil.copy("out", "old")
    shell("sketch", "a.csv", *RESUME)  # which hashes it
    touch("a.csv")
    assert "50,000 rows (0 new)" in shell("sketch", "a.csv", *RESUME).stdout
    assert "without a hash" in shell.refuses("sketch", "a.csv", "-o", "old", "--resume", *KEEP)
    assert "50,000 rows" in shell("sketch", "a.csv", "-o", "old", "--resume", *DROP).stdout


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_change_in_the_middle_with_the_same_size_and_time(shell, name):
    def save(middle):
        values = np.arange(200_000.0)
        values[100_000] = middle
        if name == "a.csv":
            return write(name, values)
        table = pa.table({"other": values * 0, "x": values})
        pq.write_table(table, name, compression="none", use_dictionary=False)

    save(100_000)
    shell("sketch", name, "-o", "out", "--columns", "x")
    status = os.stat(name)
    save(100_000)
    assert "(0 new)" in shell("sketch", name, *RESUME).stdout
    save(100_001)
    os.utime(name, ns=(0, status.st_mtime_ns))
    assert os.stat(name).st_size == status.st_size
    assert "has changed" in shell.refuses("sketch", name, *RESUME)


def test_unchanged_files_are_not_opened(shell, days, monkeypatch):
    touch("data/day=1/a.csv")
    shell("sketch", "data", *RESUME)
    os.rename("data", "moved")
    for name in "digest", "open_bytes":
        monkeypatch.setattr(content, name, pytest.fail)
    assert "(0 new)" in shell("sketch", "moved", *RESUME).stdout


def while_it_is_read(monkeypatch, data):
    """Append to a.csv after its size is taken, and before its rows are read."""
    batches, left = CsvSource.batches, [data]

    def late(*arguments):
        if left:
            append("a.csv", left.pop())
        return batches(*arguments)

    monkeypatch.setattr(CsvSource, "batches", late)


@pytest.mark.parametrize("command", ["sketch -o out", "bucketize --bins bins -o out/"])
def test_a_line_that_is_finished_while_it_is_read(shell, monkeypatch, command):
    append("a.csv", b"x\n1\n2")
    shell("sketch", "a.csv", "-o", "bins")
    while_it_is_read(monkeypatch, b"5\n")
    assert "a.csv has changed while it was read" in shell.refuses(*command.split(), "a.csv")
    assert not any(Path().glob("out*.partial")) and not Path("out/a.csv").exists()


@pytest.mark.parametrize(
    ("command", "first", "second"),
    [
        ("sketch -o out --resume", "out: 2 rows", "4 rows (2 new)"),
        ("bucketize --bins bins -o out/ --resume", "out: 2 rows", "out: 4 rows"),
        ("train --update out --target y --n-trees 1", "on 2 rows", "2 new rows"),
    ],
)
def test_a_log_that_grows_while_it_is_read(shell, monkeypatch, command, first, second):
    append("a.csv", b"x,y\n1,1\n2,2\n")
    shell("sketch", "a.csv", "-o", "bins")
    while_it_is_read(monkeypatch, b"3,3\n4,")
    result = shell(*command.split(), "a.csv", *KEEP)
    assert first in result.stdout and "grew while it was read" in result.stderr
    append("a.csv", b"4\n")
    assert second in shell(*command.split(), "a.csv").stdout


@pytest.mark.parametrize("command", ["sketch -o out", "bucketize --bins bins -o out/"])
@pytest.mark.parametrize("elsewhere", ["inbox/new.csv", "inbox/1.csv"])
def test_a_remembered_drop_spares_files_that_it_did_not_look_for(shell, command, elsewhere):
    for value, name in enumerate(["d/1.csv", "d/2.csv", "d/3.csv", elsewhere]):
        write(name, [value])
    shell("sketch", "d", "-o", "bins")
    shell(*(command := [*command.split(), "--resume"]), "d", *DROP)
    assert "may still be there" in shell.refuses(*command, elsewhere)
    os.rename("d", "moved")
    os.remove("moved/3.csv")
    assert re.search("out: 2 rows|2 up to date, 1 deleted", shell(*command, "moved").stdout)
    assert "out: 1 row" in shell(*command, elsewhere, *DROP).stdout


def test_a_remembered_drop_spares_the_other_lake_of_a_merge(shell):
    for shard in (1, 2):
        write(f"d/{shard}/part-0.csv", [shard])
        shell("sketch", f"d/{shard}", "-o", shard, *DROP)
    shell("merge", 1, 2, "-o", "out")
    assert "may still be there" in shell.refuses("sketch", "d/1", *RESUME)


def test_a_remembered_drop_at_urls(shell):
    memory, url = fsspec.filesystem("memory"), "memory://counting"
    memory.pipe({f"/counting/day={n // 2}/{n}.csv": b"x\n%d\n" % n for n in range(4)})
    shell("sketch", url, *RESUME, *DROP)
    for part in "day=1/3.csv", "day=1":
        assert "may still be there" in shell.refuses("sketch", f"{url}/{part}", *RESUME)
    assert "may still be there" in shell.refuses("sketch", f"{url}/day=1", *RESUME, *DROP)
    memory.rm("/counting/day=0/0.csv")
    assert "3 rows" in shell("sketch", url, *RESUME).stdout
    memory.rm("/counting", recursive=True)


@pytest.mark.parametrize("choice", [(), DROP])
def test_a_subfolder_whose_files_have_the_names_of_those_above(shell, choice):
    write("d/a.csv", [1])
    write("d/sub/a.csv", [2])
    shell("sketch", "d", *RESUME)
    assert "2 rows (0 new)" in shell("sketch", "d/sub", *RESUME, *choice).stdout


def test_a_model_refuses_two_folder_keys_that_it_would_read_as_one(shell):
    command = "train", "d", "--update", "m", "--target", "x", "--all-columns", "--n-trees", 1
    for release in "3", "3.1":
        write(f"d/release={release}/a.csv", [len(release), 2])
        shell(*command)
    write("d/release=3.10/a.csv", [1, 4])
    assert "would read as one" in shell.refuses(*command)


def test_an_unreadable_file_leaves_the_sketch_as_it_was(shell, days):
    before = Path("out").read_bytes()
    Path("data/day=1/a.csv").unlink()
    Path("data/day=2/b.parquet").write_bytes(b"PAR1 cut short")
    for choice in KEEP, DROP:
        assert "b.parquet: cannot be read" in shell.refuses("sketch", "data", *RESUME, *choice)
    assert Path("out").read_bytes() == before and not Path("out.partial").exists()


def test_a_stopped_run_goes_on_in_a_copy_or_starts_over(shell, small_batches):
    write("data/1.csv", [*range(3000), "oops"])
    write("data/2.csv", range(5))
    assert "oops" in shell.refuses("sketch", "data", "-o", "out", "--checkpoint-seconds", 0)
    assert "out.partial holds" in shell.refuses("merge", "out.partial", "-o", "out")
    assert "lacks rows of" in shell("merge", "out.partial", "-o", "other").stderr
    shutil.copy("out.partial", "again.partial")
    shutil.copytree("data", "copy", copy_function=shutil.copy)
    shell("sketch", "copy", *RESUME, "--na", "oops")
    assert count() == 3005
    write("data/1.csv", range(3001))
    assert "1.csv has changed" in shell.refuses("sketch", "data", "-o", "again", "--resume")
    assert "3,006 rows" in shell("sketch", "data", "-o", "again", "--resume", *DROP).stdout


@pytest.mark.parametrize("change", ["move", "touch", "grow"])
def test_merge_refuses_one_file_before_and_after(shell, change):
    write(name := "a.csv", range(5))
    shell("sketch", name, "-o", "before")
    if change == "move":
        os.rename(name, name := "b.csv")
    write(name, range(9 if change == "grow" else 5))
    shell("sketch", name, "-o", "after")
    line = shell.refuses("merge", "before", "after", "-o", "out")
    assert f"{name} a second time" in line
    merged = shell.run("merge", "before", "after", "-o", "out", *KEEP)
    assert ("--gone keep" in line) == (merged.exit_code == 0) == (change == "grow")


def test_shards_of_one_name_merge_and_resume(shell):
    for shard in (1, 2):
        write(f"d/{shard}/part-0.csv", [shard])
        shell("sketch", f"d/{shard}", "-o", shard)
    shell("merge", 1, 2, "-o", "out")
    assert "2 rows (0 new)" in shell("sketch", "d", *RESUME).stdout


@pytest.mark.parametrize("at_once", [False, True])
def test_the_advice_to_allow_absent_columns_works_afterwards(shell, at_once):
    write("d/1.csv", [1])
    if not at_once:
        shell("sketch", "d", *RESUME)
    Path("d/2.csv").write_text("x,tip\n2,7\n")
    assert "--allow-absent" in shell("sketch", "d", *RESUME).stderr
    shell("sketch", "d", *RESUME, "--allow-absent")
    sketch = ogive.load("out")
    assert (sketch.columns, sketch.count.tolist()) == (["x", "tip"], [2, 1])
    assert "(0 new)" in shell("sketch", "d", *RESUME).stdout


def test_merge_checks_beside_a_sketch_without_a_ledger(shell, days):
    ogive.Sketch().update(pa.table({"x": [1]})).save("python")
    shutil.copy("out", "again")
    assert "a second time" in shell.refuses("merge", "python", "out", "again", "-o", "all")
    assert "named twice" in shell.refuses("merge", "python", "./python", "-o", "all")


def test_one_more_word_for_missing_keeps_the_earlier_ones(shell):
    write("a.csv", [1, -999])
    shell("sketch", "a.csv", "-o", "out", "--na", "-999")
    write("b.csv", [4, -999, "oops", 5])
    assert "--na oops" in shell.refuses("sketch", "b.csv", *RESUME)
    shell("sketch", "b.csv", *RESUME, "--na", "oops")
    assert (count(), ogive.load("out").min[0]) == (3, 1)


def test_rows_added_in_python_get_a_warning(shell, days):
    assert "Warning" not in shell("sketch", "data", *RESUME).stderr
    ogive.load("out").update(pa.table({"x": [1, None]})).save("out")
    assert "2 rows from no file on its record" in shell("sketch", "data", *RESUME).stderr
    os.remove("data/day=1/a.csv")
    assert "cannot be counted again" in shell.refuses("sketch", "data", *RESUME, *DROP)
