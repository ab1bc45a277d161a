"""The checkpoint of `fit_stream`, and the fingerprints that tell one run from another.

Fingerprints are stored, so they hash values alone: nothing that a new format or field would change.
"""

import hashlib
import json
import os
from dataclasses import dataclass

import numpy as np

from ogive._base.files import StrPath
from ogive._binning.bins import Bins
from ogive._boosting.batches import LabelledRows, read_floats, row_ranges
from ogive._boosting.model import Model
from ogive._boosting.settings import Settings

KEY = "fit_stream"  # in a checkpoint's metadata


@dataclass
class Run:
    """What a checkpoint says of the run that wrote it."""

    settings: str
    data: str = ""
    scheme: int = 2  # 1 hashed a checkpoint of format 1, and cells that were rounded up

    def digest(self, batch: LabelledRows) -> bytes:
        table, schema = batch.table, batch.table.schema
        digest = hashlib.sha256(
            f"({table.n_rows}, Schema(n_columns={schema.n_columns}, names={schema.names!r}, "
            f"is_vector={schema.is_vector}))".encode()
        )
        for rows in row_ranges(table):
            floats = read_floats(table, rows, "up" if self.scheme == 1 else "nearest")
            digest.update(np.ascontiguousarray(floats).data)
        digest.update(batch.labels.data)
        digest.update(b"" if batch.weights is None else batch.weights.data)
        return digest.digest()


def read_run(metadata: object, path: StrPath) -> Run:
    written = metadata.get(KEY) if isinstance(metadata, dict) else None
    if not isinstance(written, dict):
        raise ValueError(f"{os.fspath(path)!r} is not a checkpoint of fit_stream: it is left alone")
    return Run(written.get("settings", ""), written.get("data", ""), written.get("scheme", 1))


def check_same(saved: str, present: str, what: str, path: StrPath) -> None:
    if saved != present:
        raise ValueError(
            f"the checkpoint {os.fspath(path)!r} is from a run with other {what}: "
            "delete it, or choose another path"
        )


def fingerprint(
    settings: Settings, bins: Bins | None, base: Model | None, patience: int | None
) -> str:
    """Identifies all that decides a run's result, apart from its data."""
    chosen = settings.as_dict().items() - Settings().as_dict().items()
    digest = hashlib.sha256(json.dumps([sorted(chosen), patience]).encode())
    if bins is not None:
        digest.update(json.dumps([bins.max_bins, bins.columns, [*map(len, bins.edges)]]).encode())
        digest.update(np.concatenate(bins.edges).data)
    if base is not None:
        digest.update(base.intercept.tobytes())
        for tree in base.trees:
            for field in (tree.left, tree.column, tree.missing_left, tree.value):
                digest.update(field.tobytes())
    return digest.hexdigest()


def first_fingerprint(format_1: bytes, patience: int | None) -> str:
    """Scheme 1, of the booster as it was before the run."""
    return hashlib.sha256(format_1 + str(patience).encode()).hexdigest()
