"""Checkpoints of `fit_stream` and `ogive.dask.fit`, and the fingerprints that tell runs apart.

Fingerprints are stored, so they hash values alone: nothing that a new format or field would change.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ogive._base.files import StrPath
from ogive._binning.bins import Bins, schema_of
from ogive._boosting.data.batches import LabelledRows, read_floats, row_ranges
from ogive._boosting.model.forest import pack_sets
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._format.persistent import Persistent, load
from ogive._input import SparseTable
from ogive._input.conforming import category_columns

_Saved = TypeVar("_Saved", bound=Persistent)
KEY = "fit_stream"  # in a checkpoint's metadata


@dataclass
class Run:
    """What a checkpoint says of the run that wrote it."""

    settings: str
    data: str = ""
    scheme: int = 2  # 1 hashed a checkpoint of format 1, and cells that were rounded up

    def digest(self, batch: LabelledRows) -> bytes:
        table, schema = batch.table, batch.table.schema
        names = None if schema.is_vector else schema.names
        digest = hashlib.sha256(
            f"({table.n_rows}, Schema(n_columns={schema.n_columns}, names={names!r}, "
            f"is_vector={schema.is_vector}))".encode()
        )
        if isinstance(table, SparseTable) and self.scheme > 1:
            for array in table.entries(slice(0, table.n_rows)):
                digest.update(np.ascontiguousarray(array).data)
        else:
            for rows in row_ranges(table):
                floats = read_floats(table, rows, "up" if self.scheme == 1 else "nearest")
                digest.update(np.ascontiguousarray(floats).data)
        for column in category_columns(table).values():
            with column.reading(slice(None)) as parts:  # lengths apart, or chunks would show
                for field in zip(*(cells.to_bytes() for cells in parts), strict=True):
                    digest.update(np.concatenate(field).data)
        digest.update(batch.labels.data)
        digest.update(b"" if batch.weights is None else batch.weights.data)
        return digest.digest()


def find(path: StrPath, kind: type[_Saved]) -> _Saved | None:
    """The checkpoint of a run, if there is a file. Raises now if none could be written there."""
    os.stat(os.path.dirname(os.path.abspath(path)))
    if not os.path.exists(path):
        return None
    saved = load(path)
    if not (isinstance(saved, kind) and isinstance(saved.metadata.get(KEY), dict)):
        raise ValueError(
            f"{os.fspath(path)!r} is not a checkpoint of fit_stream or ogive.dask.fit: "
            "it is left alone"
        )
    return saved


def run_of_scheme_1(saved: Persistent) -> Run | None:
    """The run that wrote this checkpoint, if its hash of the settings cannot be made again."""
    said = saved.metadata[KEY]
    return Run(str(said.get("settings")), scheme=1) if said.get("scheme", 1) == 1 else None


def is_of_run(saved: Persistent, run: Run) -> bool:
    return bool(saved.metadata[KEY].get("settings") == run.settings)


def check_run(saved: Persistent, run: Run, path: StrPath | None) -> None:
    """Refuse another run's checkpoint, by as much as is known of this run yet."""
    for name, known in (("settings", run.settings), ("data", run.data)):
        if known and saved.metadata[KEY].get(name) != known:
            raise ValueError(
                f"the checkpoint {str(path)!r} is from a run with other {name}: "
                "delete it, or choose another path"
            )


def new_run(settings: Settings, bins: Bins | None, base: Model | None, patience: int | None) -> Run:
    """Identified by all that decides its result, apart from its data."""
    chosen = settings.as_dict().items() - Settings().as_dict().items()
    digest = hashlib.sha256(json.dumps([sorted(chosen), patience]).encode())
    if bins is not None:
        digest.update(json.dumps([bins.max_bins, bins.columns, [*map(len, bins.edges)]]).encode())
        digest.update(np.concatenate(bins.edges).data)
        if schema_of(bins).kinds:
            digest.update(json.dumps([schema_of(bins).kinds, bins.categories]).encode())
    if base is not None:
        digest.update(base.intercept.tobytes())
        for tree in base.trees:
            for field in (tree.left, tree.column, tree.missing_left, tree.value):
                digest.update(field.tobytes())
            digest.update(pack_sets(tree.members)[1].tobytes())
    return Run(digest.hexdigest())
