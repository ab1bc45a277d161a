"""Checkpoints of `fit_stream` and `ogive.dask.fit`, and the fingerprints that tell runs apart.

Fingerprints are stored, so they hash values alone: nothing that a new format or field would change.
"""

import hashlib
import json
import os
import time
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np

from ogive._base.files import StrPath, refuse_url
from ogive._binning.bins import Bins, schema_of
from ogive._boosting.data.batches import LabelledRows, read_floats, row_ranges
from ogive._boosting.labels import Labels
from ogive._boosting.model.forest import pack_sets
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._format.persistent import load
from ogive._input import SparseTable
from ogive._input.conforming import category_columns

KEY = "fit_stream"  # in a checkpoint's metadata
_WORK_PER_SAVE = 20  # training runs this many times as long as the last save before the next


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


class Trainable(Protocol):
    """What a checkpoint needs of a `Booster`."""

    metadata: Any
    _settings: Settings
    _fixed_bins: Bins | None

    def _trained(self) -> Model: ...
    def _with_model(self, model: Model) -> "Trainable": ...
    def save(self, path: StrPath) -> None: ...


class Checkpoint:
    """The file in which a run saves its progress. With no path, nothing is read or written.

    A run calls `check_settings`, then `check_data` once it has read its rows, and then `save`.
    """

    def __init__(self, path: StrPath | None, booster: Trainable, kind: type[Trainable]) -> None:
        """Raises now if the file holds no stopped run of this `kind`, or could not be written."""
        self.path, self.run, self._booster = path, Run(""), booster
        self._next_save = 0.0
        self._stopped = None if path is None else _find(path, kind)

    @property
    def model(self) -> Model | None:
        """As far as a stopped run had trained it."""
        return None if self._stopped is None else self._stopped._trained()

    def check_settings(self, base: Model | None, patience: int | None) -> None:
        """Fingerprint this run, and refuse a checkpoint that another one wrote."""
        if self.path is not None:
            self.run = _identify(self._booster, base, patience, self._stopped)
            self._check("settings", self.run.settings)

    def check_data(self, digest: str, labels: Labels) -> None:
        """An objective that is a function is known only by what it makes of the labels."""
        function = self._booster._settings.loss.fingerprint(labels)
        self.run.data = digest + function
        self._check("data", self.run.data, " or another objective function" if function else "")

    def save_if_due(self, model: Model) -> None:
        if (start := time.monotonic()) >= self._next_save:
            self.save(model)
            end = time.monotonic()
            self._next_save = end + _WORK_PER_SAVE * (end - start)

    def save(self, model: Model) -> None:
        if self.path is not None:
            twin = self._booster._with_model(model)
            twin.metadata = {**self._booster.metadata, KEY: asdict(self.run)}
            twin.save(self.path)

    def _check(self, name: str, fingerprint: str, also: str = "") -> None:
        if self._stopped is not None and self._stopped.metadata[KEY].get(name) != fingerprint:
            raise ValueError(
                f"the checkpoint {str(self.path)!r} is from a run with other {name}{also}: "
                "delete it, or choose another path"
            )


def _find(path: StrPath, kind: type[Trainable]) -> Trainable | None:
    refuse_url(path)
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


def _identify(
    booster: Trainable, base: Model | None, patience: int | None, stopped: Trainable | None
) -> Run:
    """This run's fingerprint, in the form that the release which wrote `stopped` gave it."""
    settings, bins = booster._settings, booster._fixed_bins
    run = new_run(settings, bins, base, patience)
    if stopped is None:
        return run
    stored = stopped.metadata[KEY]
    if stored.get("scheme", 1) == 1:
        # That hash cannot be computed again, but the checkpoint shows what its run began with.
        start = None if base is None else stopped._trained().first_rounds(len(base.losses))
        begun = new_run(stopped._settings, stopped._fixed_bins, start, patience)
        return Run(str(stored.get("settings")), scheme=1) if begun == run else run
    # Opening a model of format 2 that holds rows gives it a `replay`, which its run lacked.
    old = new_run(replace(settings, replay=None), bins, base, patience)
    return old if stopped._settings == settings and stored.get("settings") == old.settings else run


def new_run(settings: Settings, bins: Bins | None, base: Model | None, patience: int | None) -> Run:
    """Identified by all that decides its result, apart from its data."""
    chosen = settings.saved().items() - Settings().saved().items()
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
