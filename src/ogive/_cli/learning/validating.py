"""`ogive train --validation`: held-out rows, and what the command says of their metrics."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ogive._boosting.booster import Booster
from ogive._boosting.metrics import name_of
from ogive._cli.learning.examples import ExampleReader
from ogive._input import Schema
from ogive._input.reading.cells.arrow_types import joined
from ogive._input.reading.locations import Location
from ogive._input.reading.table_reader import TableReader

REFUSED = 3  # the exit status if the guard refused a file


def read_validation(
    paths: Collection[Location], training: ExampleReader, model: Booster
) -> tuple[pa.Table, Any, Any] | None:
    """All their rows, read as the training files are. They may lack columns that came late."""
    if not paths:
        return None
    files, ledger = TableReader([*paths], training.files.dialect), training.ledger
    columns, trained = [*ledger.columns, *training.new_columns], model._model
    first_late = len(ledger.columns) - (0 if trained is None else trained.n_late_columns)
    schema = Schema(len(columns), tuple(columns)).with_kinds(
        map(training.files.kinds.__getitem__, columns)
    )
    files.expect(schema, () if trained is None else trained.idle_columns)
    files.optional = {*columns[first_late:]}
    if trained is not None:
        files.keep_categories(ledger.columns, trained.bins.categories)
    reader, parts = replace(training, files=files), []
    for batch, _ in files.batches([*ledger.needed, *training.new_columns]):
        if len((found := reader.read(batch)).targets):
            parts.append((files.table(found.rows, columns), reader.labels(found), found.weights))
    if not parts:
        raise ValueError("--validation has no rows with a target")
    tables, labels, weights = zip(*parts, strict=True)
    weighed = None if ledger.weight is None else np.concatenate(weights)
    return joined(tables), np.concatenate(labels), weighed


def latest(model: Booster, key: str, title: str) -> str:
    """A clause with the last values of these series of the history, unless there is no loss."""
    history = model.history
    if key not in history or np.isnan(history[key][-1]):
        return ""
    keys = {"loss": key} | {name: f"{key}_{name}" for name in map(name_of, model.metrics)}
    values = (f"{name} {history[each][-1]:.6g}" for name, each in keys.items() if each in history)
    return f"; {title} {', '.join(values)}"
