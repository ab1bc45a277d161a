"""Made tests/data/release-2.0, with that release on the path. Only this file knows its insides.

PYTHONPATH=tests python -m released.freeze_2_0
"""

import contextlib
import copy
import datetime
import json
import os
import pickle
import re
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from released import cases, cases_2_0, surface
from released.cases import CLASSES, NAMES, SMALL, WEIGHTS, X, command, scatter
from released.cases_2_0 import (
    AMOUNTS,
    BUCKETIZE,
    CLOSE,
    FROZEN,
    KEYS,
    LONG,
    LONG_WEIGHTS,
    MIXED,
    SKETCH,
    SPARSE,
    TAGS,
    TRAIN,
    answers,
)
from released.freeze import PortablePickler, interrupt, write_json

import ogive
from ogive import Booster, GroupedSketch, Sketch, Window
from ogive._cli.mirroring.mirror import Mirror
from ogive.sklearn import BoostedClassifier, BoostedRegressor, QuantileBinner


def in_batches(learn, rows, labels):
    """The last row is too little to learn from, and waits."""
    for part in (slice(0, 150), slice(150, 239), slice(239, 240)):
        model = learn(rows[part], labels[part])
    return model


def updated(rows, labels=AMOUNTS, **settings):
    return in_batches(Booster(**SMALL | settings).update, rows, labels)


def make_boosters():
    default = updated(MIXED, categorical=["zone"])
    memory = default._model.memory
    assert memory.kept.n_rows and memory.waiting.n_rows
    fitted = Booster(**SMALL).fit(X, AMOUNTS)
    assert fitted._model.sketch is not None
    tied = Booster(bins=Sketch().update(CLOSE).bins(), n_trees=8).fit(CLOSE, np.arange(240) % 4)
    assert tied._model.ties is not None
    return {
        "dense-fitted": fitted,
        "dense-untrained": Booster(**SMALL),
        "mixed-updated": default,
        "mixed-for-serving": default.for_serving(),
        "sparse-updated": updated(SPARSE),
        "dense-replay-100": updated(X, replay=100, half_life=500),
        "dense-replay-0": updated(X, replay=0),
        "dense-fitted-with-replay": Booster(replay=50, **SMALL).fit(X, AMOUNTS),
        "dense-quantile": updated(X, objective="quantile", quantile=0.9),
        "dense-softmax": updated(X, CLASSES, objective="softmax", n_trees=4),
        "close-ties": tied,
        "dense-weights-of-sum-1": Booster(l2=0.001, min_child_weight=0.001, **SMALL).fit(
            X, AMOUNTS, WEIGHTS / WEIGHTS.sum()
        ),
        "dense-default-weights-of-sum-1": Booster(**SMALL).fit(X, AMOUNTS, WEIGHTS / WEIGHTS.sum()),
    }


def make_sketches():
    def window(sketch, *batch):
        window = Window(sketch, panes=4)
        for start in (0, 80, 160):
            window.advance().update(*(each[start : start + 80] for each in batch))
        return window

    long = Sketch(0.05).update(LONG, LONG_WEIGHTS).update(X, WEIGHTS)
    assert long._state.backlog.n_rows
    groups = GroupedSketch(0.05).update(np.arange(30_000) % 3, LONG, LONG_WEIGHTS)._fold_backlog()
    return {
        "dense-sketch": Sketch().update(X, WEIGHTS),
        "dense-tails": Sketch(0.01, tails=0.1).update(X, WEIGHTS),
        "sparse-sketch": Sketch().update(SPARSE, WEIGHTS),
        "mixed-sketch": Sketch(categorical=["zone"]).update(MIXED, WEIGHTS),
        "long-sketch": long,
        "dense-groups": GroupedSketch().update(KEYS, X, WEIGHTS),
        "long-groups": groups.update(KEYS, X, WEIGHTS),
        "dense-window": window(Sketch(), X, WEIGHTS),
        "sparse-window": window(Sketch(), SPARSE, WEIGHTS),
        "dense-window-of-groups": window(GroupedSketch(), KEYS, X, WEIGHTS),
    }


def make_extended():
    """Objects whose pickles hold more than a checkpoint."""
    dated, owned = Sketch().update(X, WEIGHTS), ogive.Bins([[0.5], [2], [0]])
    dated.metadata = {"day": datetime.date(2024, 5, 1), 7: (1, 2)}
    owned.owner = "Ada"
    return {
        "dense-sketch-with-threads": Sketch(n_threads=2).update(X, WEIGHTS),
        "dense-booster-with-threads": Booster(n_threads=1, **SMALL).fit(X, AMOUNTS),
        "dense-sketch-with-metadata": dated,
        "dense-bins-with-attribute": owned,
        "dense-sketch-subclass": cases_2_0.NamedSketch("Ada").update(X, WEIGHTS),
        "dense-booster-subclass": cases_2_0.NamedBooster("Ada").fit(X, AMOUNTS),
    }


def make_estimators():
    found = {}
    for name, blank in {
        "binner": QuantileBinner(8, epsilon=0.01, missing="code"),
        "regressor": BoostedRegressor(**SMALL),
        "classifier": BoostedClassifier(**SMALL | {"n_trees": 4}, l2=2.0),
    }.items():
        labels, learner = cases_2_0.labels_of(blank), copy.deepcopy(blank)
        found[f"dense-unfitted-{name}"] = blank
        found[f"mixed-fitted-{name}"] = copy.deepcopy(blank).fit(MIXED, labels, WEIGHTS)
        if name == "classifier":
            learner.partial_fit(X[:30], labels[:30], classes=np.unique(NAMES))
        found[f"dense-partly-fitted-{name}"] = in_batches(learner.partial_fit, X, labels)
    return found


def make_results():
    first = cases.make_objects()
    found = {
        name: thing
        for name, thing in first.items()
        if isinstance(thing, tuple | Exception) or name in ("handle", "accumulator")
    }
    bins, old = ogive.Bins([[0.2, 0.5], [1, 3], [0]]), Sketch().update(MIXED[:100])
    found["histogram"] = ogive.Histogram(bins, 3).update(bins.transform(X), AMOUNTS, WEIGHTS, KEYS)
    found["drift"] = ogive.compare(old, Sketch().update(MIXED[100:]))
    with contextlib.suppress(AttributeError, pickle.PicklingError):
        pickle.dumps(old.describe())
        raise AssertionError("a description can be pickled, and so must be frozen")
    return found


def freeze_objects():
    folder, saved = FROZEN / "objects", make_boosters() | make_sketches()
    saved["mixed-bins"] = saved["mixed-sketch"].bins(6)
    for name, thing in saved.items():
        thing.save(folder / f"{name}.ogive")
    things = saved | make_extended() | make_estimators() | make_results()
    for name, thing in things.items():
        with (folder / f"{name}.pickle").open("wb") as file:
            PortablePickler(file, 4).dump(thing)
    write_json(folder / "answers.json", {name: answers(things[name], name) for name in things})
    named = surface.public_things() | {"Drift": type(things["drift"])}
    references = {name: pickle.dumps(thing, 0).decode() for name, thing in named.items()}
    write_json(FROZEN / "references.json", references)
    for name, message in cases.make_messages().items():
        (FROZEN / f"{name}.pb").write_bytes(message)
    (FROZEN / "bins.json").write_text(saved["mixed-bins"].to_json())


def freeze_runs():
    found = {}
    for name, make in cases_2_0.RUNS.items():
        booster, batches, options = make()
        path = FROZEN / "runs" / f"{name}.ogive"
        with contextlib.suppress(KeyboardInterrupt):
            booster.fit_stream(batches, checkpoint=path, callback=interrupt, **options)
        unbroken, batches, options = make()
        found[name] = {
            "stopped": answers(ogive.load(path), name),
            "final loss": unbroken.fit_stream(batches, **options).history["train"][-1],
        }
    write_json(FROZEN / "runs" / "answers.json", found)


def write_inputs():
    for number, name in enumerate("abc"):
        x, z = scatter(240, 3 + number) + number / 4, scatter(240, 19 + number)
        size = np.array(["low", "middle", "high"])[(x + z > 1).astype(int) + (x + z > 1.5)]
        rows = {"x": x.round(3), "z": z.round(3), "tag": TAGS, "w": KEYS + 1, "size": size}
        pd.DataFrame(rows).to_csv(f"{name}.csv", index=False)
        os.utime(f"{name}.csv", ns=(cases.MODIFIED_NS, cases.MODIFIED_NS))


def run(line, code=0):
    assert command(line)[0] == code, line


def stopping(kind, method, n_calls, stop):
    """Call `stop` in the method's call of this number."""
    original, calls = getattr(kind, method), []

    def counted(*arguments, **options):
        calls.append(None)
        if len(calls) == n_calls:
            stop()
        return original(*arguments, **options)

    return mock.patch.object(kind, method, counted)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def hide_folder(path):
    thing = ogive.load(path)
    text = json.dumps(thing.metadata).replace(str(Path.cwd()), cases.PLACEHOLDER)
    thing.metadata = json.loads(text)
    thing.save(path)


def freeze_sketching():
    with mock.patch("ogive._input.reading.delimited.BLOCK_BYTES", 4096):
        for kind, options in ((Sketch, "-o plain.ogive"), (GroupedSketch, "-o by.ogive --by tag")):
            with stopping(kind, "update", 4, press_ctrl_c):
                run(f"sketch a.csv b.csv c.csv {SKETCH} {options}", 130)
    run(f"sketch a.csv b.csv {SKETCH} -o finished.ogive")
    run(f"sketch a.csv b.csv {SKETCH} -o finished-by.ogive --by tag")


def freeze_training():
    fit_stream = Booster.fit_stream

    def interrupted(booster, batches, **options):
        fit_stream(booster, batches, **options | {"callback": interrupt})

    with mock.patch.object(Booster, "fit_stream", interrupted):
        run(f"train a.csv b.csv c.csv {TRAIN} -o model.ogive", 130)
    run(f"train a.csv {TRAIN} -o trained.ogive")
    run(f"train a.csv {TRAIN} --update updated.ogive")
    hide_folder("updated.ogive")  # now, since a stopped update holds a hash of its model's file
    shutil.copyfile("updated.ogive", "stopped.ogive")
    run("train b.csv --update updated.ogive")
    with stopping(Booster, "update", 2, press_ctrl_c):
        run("train a.csv b.csv c.csv --update stopped.ogive --checkpoint-seconds 0", 130)
    for name in ("trained", "updated"):
        run(f"predict c.csv --model {name}.ogive -o {name}-predicted.csv")


def freeze_mirrors():
    run("bins finished.ogive --max-bins 8 -o bins.json")
    run(f"{BUCKETIZE} -o finished/")
    with stopping(Mirror, "_write", 3, press_ctrl_c):
        run(f"{BUCKETIZE} -o stopped/", 130)
    for path in Path().glob(".*.ogive"):
        text = path.read_text().replace(str(Path.cwd()), cases.PLACEHOLDER)
        path.write_text(re.sub(r'"stamp": "[^"]*"', f'"stamp": "{cases_2_0.STAMP}"', text))


def freeze_commands():
    write_inputs()
    freeze_sketching()
    freeze_training()
    freeze_mirrors()
    for path in Path().glob("[!.]*.ogive*"):
        hide_folder(path)
    shutil.copytree(".", FROZEN / "commands", copy_function=shutil.copyfile)


if __name__ == "__main__":
    assert ogive.__version__ == "2.0.0"
    for folder in ("", "objects", "runs"):
        (FROZEN / folder).mkdir()  # what is released is never written again
    freeze_objects()
    freeze_runs()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        freeze_commands()
