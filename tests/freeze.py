"""Freezes one checkpoint of each kind and state, with its answers: run once for a new format.

PYTHONPATH=tests python -m freeze
"""

import json
import re
from pathlib import Path

import numpy as np
from faults.specimens import make_specimens, of_kinds

import ogive
from ogive._format.upgrades import newest_version

DATA = Path(__file__).parent / "data"
PROBES = np.linspace(-2, 2, 9)[:, None]


def probes_for(bins):
    return of_kinds(np.vstack([PROBES, [[np.nan]]]).repeat(len(bins.edges), axis=1), bins)


def answers(thing):
    """What the object says through its public interface, as JSON text."""
    found = {"class": type(thing).__name__, "metadata": thing.metadata}
    if isinstance(thing, ogive.Window):
        names, found["merged"] = ["panes"], json.loads(answers(thing.merged()))
    elif isinstance(thing, ogive.GroupedSketch):
        names = ["epsilon", "tails", "columns", "kinds", "count", "missing", "min", "max"]
        found["keys"] = [re.sub(r"\bnumpy\.", "np.", str(key)) for key in thing.keys]  # as NumPy 2
        found["sketches"] = [json.loads(answers(thing[key])) for key in thing.keys[:3]]
    elif isinstance(thing, ogive.Sketch):
        names = ["epsilon", "columns", "count", "missing", "total_weight", "min", "max"]
        # Flushing a buffer into a pruned summary is promised only the bound, across versions.
        if not (thing._state.buffer.n_rows and np.any(thing.error_bound)):
            names.append("error_bound")
            found.update(quantile=thing.quantile(np.linspace(0, 1, 9)), rank=thing.rank(PROBES))
        if thing.tails:  # format 1 has none of these
            names += ["tails", "mean", "std"]
        if thing._schema.kinds:
            names += ["kinds", "max_categories"]
            found["categories"] = [thing[i].categories() for i in thing._schema.category_columns]
    elif isinstance(thing, ogive.Bins):
        names = ["edges", "max_bins", "columns"]
        names += ["kinds", "categories"] if thing._schema.kinds else []
        found["codes"] = thing.transform(probes_for(thing))
    elif isinstance(thing, ogive.Histogram):
        names = ["gradient", "hessian", "count"]
    elif isinstance(thing, ogive.Accumulator):
        names = ["stamp_token", "stale_updates"]
        found["pending"] = thing.pending([0, 1, 2, 3, "a", ("b", -1)])
        merged = ogive.from_bytes(thing.to_bytes()).flush(thing.stamp_token, 99)
        found["merged"] = json.loads(answers(merged))
    elif isinstance(thing, ogive.QuantileAccumulator):
        names = ["name", "stamp_token", "stale_updates"]
        found["buckets"] = thing.get_buckets(thing.stamp_token)
        twin = ogive.from_bytes(thing.to_bytes())
        twin.flush(twin.stamp_token, 99)
        found["next buckets"] = twin.get_buckets(99)
    else:
        names = ["objective", "n_classes", "n_rounds", "columns", "history"]
        if thing.max_leaves:  # format 1 has none of these
            names += ["max_leaves", "min_child_rows", "subsample", "column_sample", "seed"]
        if thing.n_rounds:
            found["scores"] = thing.predict(probes_for(thing.bins), raw=True)
    found.update({name: getattr(thing, name) for name in names})
    return json.dumps(found, default=lambda array: array.tolist(), sort_keys=True) + "\n"


if __name__ == "__main__":
    folder = DATA / f"format-{newest_version()}"
    folder.mkdir()  # the files of a released format are never written again
    for name, specimen in make_specimens().items():
        path = folder / name.replace(" ", "-")
        specimen.save(path.with_suffix(".ogive"))
        path.with_suffix(".json").write_text(answers(ogive.from_bytes(specimen.to_bytes())))
