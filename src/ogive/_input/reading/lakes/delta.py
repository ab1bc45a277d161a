"""The live files of a Delta table, as `deltalake` reads them from its log."""

import os
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable

from ogive._input.reading.lakes.live_files import LiveFile, Table, on_disk

READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}


def live_files(root: Path, version: int | None) -> list[LiveFile]:
    """In the order in which they were written."""
    delta = DeltaTable(os.path.realpath(root), version)
    features = {each.removesuffix("-preview") for each in delta.protocol().reader_features or ()}
    if unknown := features - READER_FEATURES:
        raise ValueError(f"its feature {min(unknown)} is not supported")
    mapping = delta.metadata().configuration.get("delta.columnMapping.mode", "none").lower()

    def stored_as(field: pa.Field) -> tuple[bytes | None, list[str]]:
        facts = (mapping != "none" and field.metadata) or {}
        name = facts.get(b"delta.columnMapping.physicalName", b"").decode() or field.name
        return facts.get(b"delta.columnMapping.id") if mapping == "id" else None, [name]

    table = Table(root, str(delta.metadata().id), pa.schema(delta.schema().to_arrow()), stored_as)
    added = pa.table(delta.get_add_actions())
    if not added.num_rows:
        return [LiveFile.empty(table, root / "_delta_log" / f"{delta.version():020}.json")]
    masks = {
        os.path.realpath(on_disk(unquote(path.as_py()))): mask.values
        for batch in pa.RecordBatchReader.from_stream(delta.deletion_vectors())
        for path, mask in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }
    added = added.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    used = [name for name in ("path", "partition", "deletion_vector") if name in added.schema.names]
    # With column mapping, a name may pass to another column while the files stay as they are.
    names = [(field.name, stored_as(field)) for field in table.schema if mapping != "none"]
    files = []
    for action in added.select(used).to_pylist():
        path, deleted = root / on_disk(unquote(action["path"])), None
        if vector := action.get("deletion_vector"):
            deleted = partial(_unselected, masks[os.path.realpath(path)])
        partition = action.get("partition") or {}
        files.append(LiveFile.of(table, path, partition, deleted, (vector, names)))
    return files


def _unselected(mask: pa.BooleanArray) -> np.ndarray:
    return np.flatnonzero(~mask.to_numpy(zero_copy_only=False))
