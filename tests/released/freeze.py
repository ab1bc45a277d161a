"""Made tests/data/release-1.0, with that release on the path. Only this file knows its insides.

PYTHONPATH=tests python -m released.freeze
"""

import contextlib
import json
import os
import pickle
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from released import cases
from released.cases import FROZEN, SAVED_ROUNDS, command, scatter

import ogive


class PortablePickler(pickle.Pickler):
    """Writes arrays as lists, because an old NumPy cannot open the pickles of a new one."""

    def reducer_override(self, thing):
        if isinstance(thing, np.ndarray):
            return np.array, (thing.tolist(), thing.dtype.str)
        return NotImplemented


def write_json(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def freeze_objects():
    for name, thing in cases.make_objects().items():
        with (FROZEN / "pickles" / f"{name}.pickle").open("wb") as file:
            PortablePickler(file, 4).dump(thing)
    things = cases.public_things()
    references = {name: pickle.dumps(thing, 0).decode() for name, thing in things.items()}
    write_json(FROZEN / "references.json", references)
    for name, message in cases.make_messages().items():
        (FROZEN / f"{name}.pb").write_bytes(message)
    (FROZEN / "bins.json").write_text(cases.make_bins().to_json())


def interrupt(progress):
    if progress.round == SAVED_ROUNDS:
        raise KeyboardInterrupt


def freeze_runs():
    ogive.Booster(**cases.SMALL).fit(cases.X[:100], cases.Y[:100]).save(FROZEN / "runs/base.ogive")
    for name, make in cases.RUNS.items():
        booster, batches, options, _ = make()
        path = FROZEN / "runs" / f"{name}.ogive"
        with contextlib.suppress(KeyboardInterrupt):
            booster.fit_stream(batches, checkpoint=path, callback=interrupt, **options)


def write_inputs():
    for number, name in enumerate(["a", "b", "c"]):
        values = scatter(600, 3 + number) + number
        lines = [f"{x if i % 50 else 'unknown'},{i % 3 + 1}" for i, x in enumerate(values)]
        lines.insert(20, ",")  # a blank row, so that a position is not a count of rows
        Path(f"{name}.csv").write_text("\n".join(["x,w", *lines, ""]))
    rows = np.arange(1_200_000)  # more than one batch
    table = pa.table({"x": rows // 5000 / 64, "w": rows // 500_000 + 1})
    pq.write_table(table, "long.parquet", row_group_size=700_000)
    cases.FRAME.assign(w=cases.WEIGHTS, size=cases.NAMES).to_csv("sales.csv", index=False)
    for path in Path().iterdir():
        os.utime(path, ns=(cases.MODIFIED_NS, cases.MODIFIED_NS))


def sketch_until(n_rows, line):
    update = ogive.Sketch.update

    def update_then_stop(sketch, *arguments):
        if update(sketch, *arguments).count[0] >= n_rows:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(ogive.Sketch, "update", update_then_stop):
        assert command(f"sketch {line} {cases.SKETCH_OPTIONS}")[0] == 130


def freeze_commands():
    write_inputs()
    with mock.patch("ogive._cli.reading.delimited.BLOCK_BYTES", 4096):
        sketch_until(700, "a.csv b.csv c.csv -o csv.ogive")
    sketch_until(1000, "a.csv long.parquet c.csv -o parquet.ogive")
    for name, files in {"a": "a.csv", "b": "b.csv", "finished": "a.csv b.csv"}.items():
        command(f"sketch {files} -o {name}.ogive {cases.SKETCH_OPTIONS}")
    command("merge a.ogive b.ogive -o merged.ogive")
    Path("b.ogive").unlink()
    for path in Path().glob("*.ogive*"):
        sketch = ogive.load(path)
        for entry in sketch.metadata["ogive sketch"]["files"]:
            entry["path"] = f"{cases.PLACEHOLDER}/{Path(entry['path']).name}"
        sketch.save(path)

    command(f"{cases.TRAIN} -o trained.ogive")
    command("predict sales.csv --model trained.ogive -o predicted.csv")
    fit_stream = ogive.Booster.fit_stream

    def interrupted(booster, batches, **options):
        fit_stream(booster, batches, **options | {"callback": interrupt})

    with mock.patch.object(ogive.Booster, "fit_stream", interrupted):
        assert command(f"{cases.TRAIN} -o model.ogive")[0] == 130
    for path in Path().iterdir():
        shutil.copyfile(path, FROZEN / "commands" / path.name)


if __name__ == "__main__":
    for folder in ("", "pickles", "runs", "commands"):
        (FROZEN / folder).mkdir()  # what is released is never written again
    freeze_objects()
    freeze_runs()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        freeze_commands()
