"""Seeded histories of a lake, against a model of the one rule that knows no hashes or stamps."""

import os
import random
import shutil
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ogive
from ogive._cli.learning import updating

N_SEEDS = int(os.environ.get("OGIVE_HISTORIES", 6))
CHANGES = "add", "add", "copy", "move", "swap", "touch", "append", "rewrite", "delete", "relocate"


class Lake:
    """`files` has each place's rows. Every new row has a value of its own, of five digits."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), count(10_000)
        self.root, self.files = Path("lake"), {}
        self.add()
        self.add()

    def fresh(self, n_rows=None):
        return tuple(next(self.serial) for _ in range(n_rows or self.random.randint(2, 4)))

    def name(self, suffix):
        folder = self.random.choice(["", "sub/", "day=1/", "day=2/"])
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        return f"{folder}{self.random.randrange(10**6)}{suffix}"

    def pick(self):
        return self.random.choice(sorted(self.files))

    def put(self, place, rows):
        self.files[place], path = rows, self.root / place
        if path.suffix == ".parquet":
            pq.write_table(pa.table({"x": rows, "y": rows}), path)
        else:
            path.write_text("x,y\n" + "".join(f"{row},{row}\n" for row in rows))

    def add(self):
        self.put(self.name(self.random.choice([".csv", ".csv", ".parquet"])), self.fresh())

    def copy(self):
        new = self.name(Path(old := self.pick()).suffix)
        shutil.copy2(self.root / old, self.root / new)
        self.files[new] = self.files[old]

    def move(self, old=None, new=None):
        old = old or self.pick()
        new = new or self.name(Path(old).suffix)
        os.rename(self.root / old, self.root / new)
        self.files[new] = self.files.pop(old)

    def swap(self):
        first, second = self.pick(), self.pick()
        if first != second and Path(first).suffix == Path(second).suffix:
            for old, new in (first, "spare"), (second, first), ("spare", second):
                self.move(old, new)

    def touch(self):
        os.utime(self.root / self.pick(), (next(self.serial),) * 2)

    def append(self):
        self.put(place := self.pick(), self.files[place] + self.fresh())

    def rewrite(self):
        """With the same modification time, and for text the same size."""
        before = os.stat(self.root / (place := self.pick()))
        self.put(place, self.fresh(len(self.files[place])))
        os.utime(self.root / place, ns=(before.st_atime_ns, before.st_mtime_ns))

    def delete(self):
        if len(self.files) > 1:
            os.remove(self.root / (place := self.pick()))
            del self.files[place]

    def relocate(self):
        old, self.root = self.root, Path(f"machine{next(self.serial)}/lake")
        shutil.copytree(old, self.root, copy_function=shutil.copy)
        shutil.rmtree(old)


def by_the_rule(counted, files, gone):
    """The (place, rows) that are counted after a run, and the places at which it may stop."""
    new = dict(sorted(files.items()))
    lost = [each for each in counted if new.get(each[0]) != each[1] or not new.pop(each[0])]
    for entry in sorted(lost, key=lambda each: each[0] in new):
        if twins := [place for place, rows in new.items() if rows == entry[1]]:
            lost.remove(entry)
            del new[twins[0]]
    if gone == "keep":
        for place, rows in sorted(lost, key=lambda each: -len(each[1])):
            if place.endswith(".csv") and new.get(place, ())[: len(rows)] == rows:
                lost.remove((place, rows))
                del new[place]
        for place, rows in [*new.items()]:  # a log that was also renamed
            logs = [each for each in lost if rows[: len(each[1])] == each[1]]
            if place.endswith(".csv") and logs:
                lost.remove(max(logs, key=lambda each: len(each[1])))
                del new[place]
    stops = {place for place, _ in lost if gone is None or (gone == "keep" and place in new)}
    return [*files.items(), *(lost if gone == "keep" else ())], stops


class Sketching:
    command, choices = ("sketch", "-o", "out", "--resume"), ("keep", "drop")

    def __init__(self, monkeypatch):
        pass

    def rows(self):
        sketch = ogive.load("out")["x"]
        return sketch.quantile((np.arange(sketch.count) + 0.5) / sketch.count).tolist()


class Learning:
    """The model carries the labels that it was given, so that they are saved and lost with it."""

    command = "train", "--update", "out", "--target", "y", "--n-trees", 1, "--allow-outliers"
    choices = ("keep",)

    def __init__(self, monkeypatch):
        update = ogive.Booster.update

        def noted(model, rows, labels, *others, **options):
            model.metadata["labels"] = [*model.metadata.get("labels", ()), *labels.tolist()]
            return update(model, rows, labels, *others, **options)

        monkeypatch.setattr(ogive.Booster, "update", noted)
        monkeypatch.setattr(updating, "FIRST_ROWS", 1)

    def rows(self):
        return ogive.load("out").metadata["labels"]


class Mirroring:
    command = "bucketize", "--bins", "bins.json", "-o", "out/", "--resume", "--output-format", "csv"
    choices = "keep", "drop"

    def __init__(self, monkeypatch):
        Path("bins.json").write_text(ogive.Sketch().update(pa.table({"y": [1]})).bins().to_json())

    def rows(self):
        lines = (
            line for path in Path("out").rglob("*.csv") for line in path.read_text().split()[1:]
        )
        return [int(line.split(",")[0]) for line in lines]


def kill_after(n_steps, patch):
    """Die before a file is put in place. Only drafts and locks are cleared away, as by SIGTERM."""
    left, replace = iter(range(n_steps)), Path.replace

    def dying(*paths):
        if next(left, None) is None:
            raise SystemExit(137)
        return replace(*paths)

    patch.setattr(Path, "replace", dying)


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.parametrize("kind", [Sketching, Learning, Mirroring])
def test_the_counts_are_those_that_the_rule_gives(shell, monkeypatch, kind, seed):
    lake, job, counted, gone, history = Lake(seed), kind(monkeypatch), [], None, []
    root = lake.root  # where it was last counted
    choices = [None, *job.choices, *job.choices[seed % 2 :][:1] * 2]
    for step in range(8):
        given = lake.random.choice(choices) if step > 1 and lake.random.random() < 0.5 else None
        command = [*job.command, lake.root, *(["--gone", given] if given else [])]
        command += [] if kind is Mirroring else ["--checkpoint-seconds", 0]
        expected, stops = by_the_rule(counted, lake.files, given or gone)
        with monkeypatch.context() as patch:
            kill_after(lake.random.randrange(6), patch)
            result = shell.run(*command)
        if result.exit_code == 137:
            result = shell.run(*command)
        history.append((given, result.exit_code, result.stderr))
        if result.exit_code == 0:
            assert not stops, history
            counted, gone, root = expected, given or gone, lake.root
        elif "may still be there" in result.stderr:  # nothing shows that this is the same lake
            assert (given, gone) == (None, "drop") and root != lake.root, history
            assert not {*counted} & {*lake.files.items()}, history
        elif kind is Mirroring and "was made from another" in result.stderr:
            assert (given or gone) == "keep"  # a file has moved to the place of a kept output
        else:
            assert any(place in result.stderr for place in stops), history
        assert Counter(job.rows()) == Counter(row for _, rows in counted for row in rows), history
        if result.exit_code and (given or gone) == "keep" and kind is Learning:
            for place in stops:  # a model has no other way on
                lake.move(place) if place in lake.files else None
        for change in lake.random.choices(CHANGES, k=lake.random.randint(1, 3)):
            history.append(change)
            getattr(lake, change)()
