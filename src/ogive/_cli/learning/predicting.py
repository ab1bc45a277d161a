"""`ogive predict`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ogive._boosting.booster import Booster
from ogive._boosting.losses import LOSSES
from ogive._cli.learning.ledger import CLASSES
from ogive._cli.rewriting import rewrite
from ogive._cli.writing import write_tables
from ogive._input.reading.table_reader import TableReader, no_rows, split_names


def predict_files(
    reader: TableReader,
    model: Booster,
    features: list[str],
    keep: Sequence[str],
    raw: bool,
    output: Path | None,
    escape: bool,
) -> None:
    # A class that was seen only in rows without weight may have no output yet.
    classes = (model.metadata.get(CLASSES) or list(range(model.n_classes or 0)))[: model.n_classes]

    def predictions(numbers: pa.Table) -> dict[str, pa.Array]:
        scores = model.predict(numbers, raw=raw)
        if not LOSSES[model.objective].most_classes:
            return {"prediction": pa.array(scores)}
        if scores.ndim == 1:
            best, scores = (scores > (0 if raw else 0.5)).astype(np.intp), scores[:, None]
        else:
            best = scores.argmax(axis=1)
        names = [f"{'score' if raw else 'probability'}_{each}" for each in classes]
        columns = zip(names[-scores.shape[1] :], map(pa.array, scores.T), strict=True)
        return {"prediction": pa.array(classes).take(best), **dict(columns)}

    kept = split_names(keep, reader.sources[0].schema.names)
    if clashes := sorted(predictions(no_rows(features)).keys() & kept):
        raise ValueError(f"--keep {clashes[0]!r} clashes with a column of the result; rename it")
    write_tables(rewrite(reader, features, predictions, kept, "Predicting"), output, escape)
