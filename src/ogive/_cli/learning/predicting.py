"""`ogive predict`."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ogive._boosting.booster import Booster
from ogive._cli.learning.explaining import Explanations
from ogive._cli.learning.ledger import classes_of
from ogive._cli.rewriting import Rewrite
from ogive._input import Kind
from ogive._input.reading.cells.arrow_types import no_rows
from ogive._input.reading.columns.choosing import split_names
from ogive._input.reading.table_reader import TableReader

_MOST_EXPLAINING_CELLS = 2**23  # at a time, as a row may have one for each class and column


def predicting(
    model: Booster,
    features: list[str],
    keep: Sequence[str],
    raw: bool,
    n_rounds: int | None,
    *,
    contributions: bool,
    leaves: bool,
) -> Rewrite:
    # A class that was seen only in rows without weight may have no output yet.
    classes = classes_of(model, as_labels=False) or list(range(model.n_classes or 0))
    classes = classes[: model.n_classes]
    if len(classes) > 2 and len({*map(str, classes)}) < len(classes):
        raise ValueError("the model's classes repeat a name, so two would share a column")

    def predictions(table: pa.Table) -> dict[str, pa.Array]:
        scores = model.predict(table, raw=raw, n_rounds=n_rounds)
        if not model._settings.loss.most_classes:
            return {"prediction": pa.array(scores)}
        if scores.ndim == 1:
            best, scores = (scores > (0 if raw else 0.5)).astype(np.intp), scores[:, None]
        else:
            best = scores.argmax(axis=1)
        names = [f"{'score' if raw else 'probability'}_{each}" for each in classes]
        columns = zip(names[-scores.shape[1] :], map(pa.array, scores.T), strict=True)
        return {"prediction": pa.array(classes).take(best), **dict(columns)}

    explanations = Explanations(
        model, features, classes, n_rounds, contributions=contributions, leaves=leaves
    )

    def compute(table: pa.Table) -> dict[str, pa.Array]:
        return predictions(table) | explanations.columns(table)

    results = compute(no_rows(dict.fromkeys(features, Kind.NUMBER))).keys()

    def choose_kept(reader: TableReader) -> list[str]:
        kept = split_names(keep, reader.sources[0].schema.names)
        for name in filter(results.__contains__, kept):
            raise ValueError(f"--keep {name!r} clashes with a column of the result; rename it")
        return kept

    trees = model.for_serving()
    trees.metadata = {}  # its record changes when a file is merely touched
    basis = trees.to_bytes() + json.dumps([classes, keep, raw]).encode()
    basis += b"" if n_rounds is None else b"%d rounds" % n_rounds
    basis += b" contributions" * contributions + b" leaves" * leaves
    most_rows = _MOST_EXPLAINING_CELLS // len(results) + 1 if contributions or leaves else None
    trained = model._trained()
    vacant, known = trained.idle_columns, trained.bins.categories
    return Rewrite(
        "Predicting", trained.schema, compute, choose_kept, basis, known, vacant, most_rows
    )
