"""Codes of plain numbers from Spark's own `Bucketizer`, which spares the trip through Python."""

import json
import uuid
from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame, functions, types

from ogive._base.threads import importing
from ogive._binning.bins import Bins
from ogive._binning.boundaries import boundaries_above
from ogive._spark.columns import Columns, Field, is_classic

_MOST_BINS = 1024  # it names every bucket in the plan, as text
_PLAIN = types.IntegralType, types.FloatType, types.DoubleType  # cast to the nearest double


def can_bucketize(bins: Bins, frame: DataFrame, fields: Sequence[Field]) -> bool:
    """Once one column has to go through Python, the others cost little more there."""
    return (
        is_classic(frame)
        and bins.max_bins <= _MOST_BINS
        and {*bins.kinds} == {"number"}
        and all(isinstance(field.type, _PLAIN) for field in fields)
        # The boundary above it is infinity, which Bucketizer keeps in the bucket below.
        and not any(np.finfo(np.float64).max in edges for edges in bins.edges)
    )


def bucketized(bins: Bins, columns: Columns, fields: Sequence[Field], missing: str) -> DataFrame:
    with importing:  # it is slow to import, and the tasks do not need it
        from pyspark.ml.feature import Bucketizer

    tag = uuid.uuid4().hex
    inputs = [f"value_{tag}_{place}" for place in range(len(fields))]
    outputs = [f"bucket_{tag}_{place}" for place in range(len(fields))]
    kind, absent = ("float", "double('NaN')") if missing == "nan" else ("int", bins.missing_code)
    splits, replaced = [], {}
    for field, edges, bucket in zip(fields, bins.edges, outputs, strict=True):
        inner = boundaries_above(edges, np.float64).tolist()
        splits.append(["-Inf", *(inner or [0.0]), "Inf"])  # it demands two buckets
        # NaN gets the bucket after the last, and null stays null.
        code = f"if({bucket} < {len(splits[-1]) - 1}, {bucket if inner else 0}, {absent})"
        replaced[field] = functions.expr(f"cast({code} as {kind})")
    values = (columns.read(field).alias(name) for field, name in zip(fields, inputs, strict=True))
    bucketizer = Bucketizer(inputCols=inputs, outputCols=outputs, handleInvalid="keep")
    # As JSON, since PySpark would hand the JVM each boundary in a call of its own.
    java = bucketizer._java_obj
    java.setSplitsArray(java.splitsArray().jsonDecode(json.dumps(splits)))
    return bucketizer.transform(columns.frame.select("*", *values)).select(columns.kept(replaced))
