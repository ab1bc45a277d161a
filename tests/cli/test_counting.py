"""Each row counts once, whatever happens to the files between runs."""

import gzip
import os
import random
import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._cli.counting import identity
from ogive._cli.counting.ledger import KEY, Entry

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


def as_released(name):
    """Cut a ledger down to the fields that version 1.0 wrote."""
    sketch = ogive.load(name)
    fields = "path", "fingerprint", "position", "rows", "done"
    ledger = sketch.metadata[KEY]
    ledger["files"] = [{field: entry[field] for field in fields} for entry in ledger["files"]]
    sketch.save(name)


@pytest.fixture
def days(shell):
    write("data/day=1/a.csv", range(10))
    write("data/day=2/a.parquet", range(10, 30))
    shell("sketch", "data", "-o", "out")


@pytest.fixture(params=["today's", "released"])
def any_days(days, request):
    if request.param == "released":
        as_released("out")


@pytest.mark.parametrize(("flag", "rows"), [("--count-as-new", 35), ("--already-counted", 30)])
@pytest.mark.parametrize("new", ["day=1/b.csv", "day=1/hour=0/b.parquet"])
def test_a_rewritten_partition(shell, any_days, flag, rows, new):
    os.remove("data/day=1/a.csv")
    write(f"data/{new}", range(50, 55))
    line = shell.refuses("sketch", "data", *RESUME)
    assert all(word in line for word in ("day=1/a.csv", new, flag))
    assert "1 counted file now gone" in shell("sketch", "data", *RESUME, flag).stderr
    assert count() == rows
    write("data/day=1/late.csv", [7])
    assert "(1 new)" in shell("sketch", "data", *RESUME).stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1.csv", "9.csv"),
        ("part-0.csv", "part-1.csv"),
        ("day=1/a.csv", "day=9/a.csv"),
        ("sales/monday.csv", "sales/friday.csv"),
        ("region=eu/2024-01-01.csv", "region=eu/2024-01-09.csv"),
    ],
)
def test_old_days_go_and_new_ones_come(shell, old, new):
    write(f"data/{old}", range(10))
    shell("sketch", "data", "-o", "out")
    os.remove(f"data/{old}")
    write(f"data/{new}", range(5))  # row numbers are no sign of the same rows
    assert old in shell("sketch", "data", *RESUME).stderr
    assert count() == 15


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
@pytest.mark.parametrize("keep", [True, False])
def test_a_copied_folder_holds_nothing_new(shell, any_days, copy, keep):
    shutil.copytree("data", "far/copy", copy_function=copy)
    if not keep:
        shutil.rmtree("data")
    for name in ["far/copy", "far", "far/copy/day=1", "far/copy/*/*", *["data"] * keep]:
        assert "(0 new)" in shell("sketch", name, *RESUME).stdout
    write("far/copy/day=3/a.csv", [1])
    assert "(1 new)" in shell("sketch", "far/copy", *RESUME).stdout


def test_a_copy_that_changed(shell, any_days):
    shutil.copytree("data", "copy")
    write("copy/day=1/a.csv", range(-1, 10))
    assert "copy/day=1/a.csv has changed" in shell.refuses("sketch", "copy", *RESUME)
    os.rename("copy/day=1/a.csv", "copy/day=1/b.csv")
    assert "may be a rewrite" in shell.refuses("sketch", "copy", *RESUME)


def test_a_touched_file_holds_nothing_new(shell, any_days):
    touch("data/day=1/a.csv")
    touch("data/day=2/a.parquet")
    assert "(0 new)" in shell("sketch", "data", *RESUME).stdout


def test_a_large_touched_file_in_a_released_ledger(shell):
    write("a.csv", range(50_000))
    shell("sketch", "a.csv", "-o", "out")
    as_released("out")
    touch("a.csv")
    assert "--already-counted" in shell.refuses("sketch", "a.csv", *RESUME)
    shell("sketch", "a.csv", *RESUME, "--already-counted")
    touch("a.csv")
    assert "50,000 rows (0 new)" in shell("sketch", "a.csv", *RESUME).stdout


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
    status, before = os.stat(name), identity.fingerprint(Path(name))
    save(100_000)
    assert "(0 new)" in shell("sketch", name, *RESUME).stdout
    save(100_001)
    os.utime(name, ns=(0, status.st_mtime_ns))
    assert identity.fingerprint(Path(name)) == before
    assert "has changed" in shell.refuses("sketch", name, *RESUME)


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ("d/1.csv", "d/2.csv", "d"),
        ("d/mon/a.csv", "d/tue/a.csv", "d"),
        ("d/day=1/a.csv", "d/day=2/a.csv", None),
        ("d/2024-01-01/a.csv", "d/2024-01-02/a.csv", None),
    ],
)
def test_two_days_with_the_same_bytes_both_count(shell, first, second, named):
    write(first, range(5))
    shell("sketch", named or Path(first).parent, "-o", "out")
    shutil.copy("out", "first")
    Path(second).parent.mkdir(exist_ok=True)
    shutil.copy2(first, second)
    assert "both count" in shell("sketch", named or Path(second).parent, *RESUME).stderr
    shell("sketch", second, "-o", "second")
    shell("merge", "first", "second", "-o", "merged")
    shell("sketch", "d", "-o", "fresh")
    assert count() == count("merged") == count("fresh") == 10


def test_a_day_that_was_taken_for_a_copy(shell):
    write("mon/a.csv", range(5))
    write("tue/a.csv", range(5))
    shell("sketch", "mon", "-o", "out")
    assert "--count-copies" in shell("sketch", "tue", *RESUME).stderr
    assert "(5 new)" in shell("sketch", "tue", *RESUME, "--count-copies").stdout
    assert "10 rows (0 new)" in shell("sketch", "mon", "tue", *RESUME).stdout


def test_one_name_in_two_folders_with_different_rows(shell):
    write("mon/a.csv", [1, 1, 1])
    write("tue/a.csv", [1, 1, 2, 3])
    shell("sketch", "mon", "-o", "out")
    shell("sketch", "tue", "-o", "second")
    shell("merge", "out", "second", "-o", "merged")
    shell("sketch", "tue", *RESUME)
    assert count() == count("merged") == 7


def test_a_rotated_log(shell):
    write("logs/today.csv", range(10, 15))
    shell("sketch", "logs", "-o", "out")
    shutil.copy("out", "first")
    os.rename("logs/today.csv", "logs/yesterday.csv")
    write("logs/today.csv", range(5, 8))
    assert "(3 new)" in shell("sketch", "logs", *RESUME).stdout
    shell("sketch", "logs/today.csv", "-o", "second")
    assert "each version" in shell("merge", "first", "second", "-o", "merged").stderr
    assert count("merged") == 8

    Path("logs/yesterday.csv.gz").write_bytes(
        gzip.compress(Path("logs/yesterday.csv").read_bytes())
    )
    os.remove("logs/yesterday.csv")
    assert "--already-counted" in shell.refuses("sketch", "logs", *RESUME)
    shell("sketch", "logs", *RESUME, "--already-counted")
    assert "8 rows (0 new)" in shell("sketch", "logs", *RESUME).stdout


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("change", "released"),
    [(change, False) for change in ("move", "grow", "touch", "move grow", "move touch")]
    + [(change, True) for change in ("move", "grow", "touch", "move touch")],
)
def test_merge_refuses_one_file_before_and_after(shell, suffix, change, released):
    name = "a" + suffix
    write(name, range(5, 15))
    shell("sketch", name, "-o", "before")
    if released:
        as_released("before")
    if "move" in change:
        os.rename(name, name := "b" + suffix)
    if "grow" in change:
        write(name, range(5, 100))
    if "touch" in change:
        touch(name)
    shell("sketch", name, "-o", "after")
    for order in ("before", "after"), ("after", "before"):
        line = shell.refuses("merge", *order, "-o", "out")
        assert "a second time" in line
    assert ("--count-as-new" in line) == (change != "move" or released)
    if "--count-as-new" in line:
        shell("merge", *order, "-o", "out", "--count-as-new")
        assert count() == count("before") + count("after")


def test_a_backup_does_not_hide_that_a_file_grew(shell):
    write("data/a.csv", range(5))
    shell("sketch", "data", "-o", "out")
    shutil.copy2("data/a.csv", "data/backup.csv")
    write("data/a.csv", range(9))
    assert "begins with the same rows" in shell.refuses("sketch", "data", *RESUME)
    shell("sketch", "data", *RESUME, "--already-counted")
    write("data/a.csv", range(12))
    assert "has changed" in shell.refuses("sketch", "data", *RESUME)
    assert count() == 5


@pytest.mark.parametrize("names", [("day=1/a", "day=2/a"), ("2024-01-01", "2024-01-02")])
def test_a_new_day_with_the_bytes_and_time_of_a_deleted_one(shell, names):
    old, new = (f"data/{name}.csv" for name in names)
    write(old, range(5, 10))
    shell("sketch", "data", "-o", "out")
    Path(new).parent.mkdir(exist_ok=True)
    shutil.copy2(old, new)
    os.remove(old)
    assert "(5 new)" in shell("sketch", "data", *RESUME).stdout


def test_merge_refuses_a_rewritten_partition(shell, any_days):
    os.remove("data/day=1/a.csv")
    write("data/day=1/b.csv", range(50, 55))
    shell("sketch", "data/day=1", "-o", "new")
    line = shell.refuses("merge", "out", "new", "-o", "all")
    assert all(word in line for word in ("a.csv", "b.csv", "--count-as-new"))
    shell("merge", "out", "new", "-o", "all", "--count-as-new")
    assert "35 rows (0 new)" in shell("sketch", "data", "-o", "all", "--resume").stdout


def test_merge_checks_beside_a_sketch_without_a_ledger(shell, days):
    ogive.Sketch().update(pa.table({"x": [1]})).save("python")
    shutil.copy("out", "again")
    assert "a second time" in shell.refuses("merge", "python", "out", "again", "-o", "all")
    assert "named twice" in shell.refuses("merge", "python", "./python", "-o", "all")


def test_unchanged_files_are_not_opened(shell, days, monkeypatch):
    touch("data/day=1/a.csv")
    shutil.copytree("data", "copy")
    shell("sketch", "data", *RESUME)
    shell("sketch", "copy", *RESUME)
    monkeypatch.setattr(identity, "digest", pytest.fail)
    monkeypatch.setattr(identity, "fingerprint", pytest.fail)
    for name in "data", "copy":
        assert "(0 new)" in shell("sketch", name, *RESUME).stdout


def test_a_stopped_run_goes_on_in_a_copy_or_starts_over(shell, small_batches):
    write("data/1.csv", [*range(3000), "oops"])
    write("data/2.csv", range(5))
    assert "oops" in shell.refuses("sketch", "data", "-o", "out", "--checkpoint-seconds", 0)
    shutil.copy("out.partial", "again.partial")
    shutil.copytree("data", "copy", copy_function=shutil.copy)
    shell("sketch", "copy", *RESUME, "--na", "oops")
    assert count() == 3005

    write("data/1.csv", range(3001))
    line = shell.refuses("sketch", "data", "-o", "again", "--resume")
    assert "without --resume, after deleting again.partial" in line
    os.remove("again.partial")
    assert "3,006 rows" in shell("sketch", "data", "-o", "again").stdout


def test_a_file_that_grows_while_it_is_read(shell, monkeypatch):
    write("a.csv", range(5))
    opening = identity.opening
    monkeypatch.setattr(identity, "opening", lambda rows: write("a.csv", range(6)) or opening(rows))
    assert "has changed" in shell.refuses("sketch", "a.csv", "-o", "out")


@pytest.mark.parametrize(("flag", "rows"), [("--count-as-new", 39), ("--already-counted", 30)])
@pytest.mark.parametrize("folder", ["day=1", "2024/01/31"])
def test_a_partition_rewritten_as_several_files(shell, folder, flag, rows):
    write(f"data/{folder}/a.csv", range(30))
    shell("sketch", "data", "-o", "out")
    os.remove(f"data/{folder}/a.csv")
    for start in 20, 10, 5:
        write(f"data/{folder}/from{start}.csv", range(start, start + 3))
    assert flag in shell.refuses("sketch", "data", *RESUME)
    shell("sketch", "data", *RESUME, flag)
    assert count() == rows


@pytest.mark.parametrize(("name", "end"), [("a.parquet", 30), ("b.csv", 300), ("b.csv", 15)])
def test_the_same_rows_beside_a_counted_file_get_a_warning(shell, name, end):
    write("data/a.csv", range(5, 30))
    shell("sketch", "data", "-o", "out")
    write(f"data/{name}", range(5, end))
    assert "begins with the same rows as" in shell("sketch", "data", *RESUME).stderr
    assert "both count" in shell("sketch", "data", "-o", "fresh").stderr


def test_a_stopped_run_neither_undoes_a_merge_nor_passes_for_complete(shell, days):
    write("data/day=3/a.csv", [1, 9])
    write("data/day=4/a.csv", [1, "oops"])
    shell.refuses("sketch", "data", *RESUME, "--checkpoint-seconds", 0)
    write("late.csv", [70])
    shell("sketch", "late.csv", "-o", "late")
    assert "out.partial holds" in shell.refuses("merge", "out", "late", "-o", "out")
    assert "lacks rows of" in shell("merge", "out.partial", "late", "-o", "other").stderr
    assert "deleting out.partial" in shell.refuses("sketch", "data/day=3", *RESUME)
    os.remove("out.partial")
    shell("sketch", "data/day=3", *RESUME)
    shell("merge", "out", "late", "-o", "out")
    assert count() == 33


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


@pytest.mark.parametrize("name", ["day={}/a.csv", "20{}-01-01.csv", "day=1/{}.csv", "{}.csv"])
def test_files_that_begin_alike_are_not_compared_in_pairs(shell, monkeypatch, name):
    def sketch(numbers, output):
        shutil.rmtree("data", ignore_errors=True)
        for number in numbers:
            write("data/" + name.format(number), [5, 9, 3, 1, number])
        shell("sketch", "data", "-o", output)

    sketch(range(10, 40), "first")
    sketch(range(40, 70), "second")
    looks, exists, may_be = [], os.path.exists, Entry.may_be
    monkeypatch.setattr(os.path, "exists", lambda path: looks.append(1) or exists(path))
    monkeypatch.setattr(Entry, "may_be", lambda *pair: looks.append(1) or may_be(*pair))
    shell("merge", "first", "second", "-o", "out", "--count-as-new")
    shell("sketch", "data", "-o", "first", "--resume", "--count-as-new")
    assert count() == count("first") == 300
    assert len(looks) < 30 * 20


class World:
    """A folder of files in which every row has a value of its own, so a double count shows."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), iter(range(10, 10**6))
        self.root, self.rows = Path("root"), {}
        self.add()

    def fresh(self):
        return [next(self.serial) for _ in range(self.random.randint(2, 6))]

    def name(self, folder=None):
        folder = folder or self.random.choice([".", "sub", f"day={next(self.serial)}"])
        return Path(folder, f"f{next(self.serial)}" + self.random.choice([".csv", ".parquet"]))

    def put(self, name, values):
        write(self.root / name, values)
        self.rows[name] = values

    def pick(self):
        return self.random.choice(list(self.rows))

    def add(self):
        self.put(self.name(), self.fresh())

    def touch(self):
        touch(self.root / self.pick())

    def grow(self):
        self.put(name := self.pick(), self.rows[name] + self.fresh())

    def rename(self):
        old = self.pick()
        new = self.name(old.parent).with_suffix(old.suffix)
        (self.root / old).rename(self.root / new)
        self.rows[new] = self.rows.pop(old)

    def delete(self):
        self.add()
        (self.root / (name := self.pick())).unlink()
        del self.rows[name]

    def rewrite(self):
        (self.root / (old := self.pick())).unlink()
        self.put(self.name(old.parent), self.rows.pop(old))

    def move_folder(self):
        self.root = self.root.rename(f"root{next(self.serial)}")

    def copy_folder(self):
        copy = self.random.choice([shutil.copy, shutil.copy2])
        self.root = shutil.copytree(self.root, Path(f"root{next(self.serial)}"), copy_function=copy)


def values_in(name):
    sketch = ogive.load(name)
    n = sketch.count[0]
    return Counter(sketch.quantile((np.arange(n) + 0.5) / n)[:, 0].tolist())


HARMLESS = ["add", "touch", "move_folder", "copy_folder"]


@pytest.mark.parametrize("seed", range(20))
def test_the_count_is_right_or_the_run_is_refused(shell, seed):
    world, counted, changes = World(seed), set(), []
    for _ in range(8):
        is_merge = counted and world.random.random() < 0.3
        names = [world.pick()] if is_merge else list(world.rows)
        offered = {value for name in names for value in world.rows[name]}
        before = counted and Path("out").read_bytes()
        if is_merge:
            shell("sketch", world.root / names[0], "-o", "part")
            result = shell.run("merge", "out", "part", "-o", "out")
        else:
            result = shell.run("sketch", world.root, *RESUME)
        if result.exit_code == 0:
            counted |= offered
            assert values_in("out") == Counter(counted), changes
        else:
            assert is_merge or not set(changes) <= set(HARMLESS)
            assert any(str(name) in result.stderr.splitlines()[-1] for name in names)
            assert Path("out").read_bytes() == before
            if not is_merge:
                shell("sketch", world.root, "-o", "out")
                counted, changes = offered, []
        for _ in range(world.random.randint(1, 2)):
            changes.append(world.random.choice([*HARMLESS, "grow", "rename", "delete", "rewrite"]))
            getattr(world, changes[-1])()


@pytest.mark.parametrize("whole", [False, True], ids=["today's", "an older ledger"])
def test_the_ledger_cannot_confirm_a_guess_at_the_first_row(shell, whole):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    table = pa.table({"x": rows[:, 0], "y": rows[:, 1]})
    pq.write_table(table, "a.parquet")
    shell("sketch", "a.parquet", "-o", "out")
    if whole:
        sketch = ogive.load("out")
        sketch.metadata[KEY]["files"][0]["opening"] = identity.opening(table)
        sketch.save("out")
        pq.write_table(pa.table({"x": [1.5], "y": [2.5]}), "b.parquet")
        shell("sketch", "a.parquet", "b.parquet", "-o", "out", "--resume")
    saved = (
        ogive.load("out").metadata[KEY]["files"][0]["opening"].split()[0].lstrip(identity.COMMON)
    )
    # The sketch tells each column's values, so these are all the guesses that there are.
    guesses = np.stack(np.meshgrid(*rows.T), axis=-1).reshape(-1, 2)
    assert sum(f"{zlib.crc32(guess):08x}".startswith(saved) for guess in guesses) > 3
