"""Codes and predictions as Arrow UDFs, so that only the columns that they read leave the JVM."""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, functions, types

from ogive._binning.bins import Bins
from ogive._format.persistent import encode, from_bytes
from ogive._input.conforming import KindError
from ogive._input.kinds import Kind
from ogive._input.schema import listed
from ogive._spark.bucketizing import bucketized, can_bucketize
from ogive._spark.columns import Columns, Field, numbered_names


def transform_frame(bins: Bins, frame: DataFrame, missing: Any) -> DataFrame:
    columns = Columns(frame)
    fields = _inputs(columns, bins.columns)
    _try_out(bins.transform, columns.example(fields), missing=missing)
    if can_bucketize(bins, frame, fields):
        return bucketized(bins, columns, fields, missing)
    code = types.FloatType() if missing == "nan" else types.IntegerType()
    names = numbered_names(len(fields))
    result = types.StructType([types.StructField(name, code) for name in names])
    codes = _call(_codes, bins, {"missing": missing}, columns, fields, result)
    # Named once, since the call has an argument for each column, and each column would repeat it.
    struct = f"codes_{uuid.uuid4().hex}"
    replaced = {
        field: functions.col(f"{struct}.{name}") for field, name in zip(fields, names, strict=True)
    }
    return columns.frame.select("*", codes.alias(struct)).select(columns.kept(replaced))


def predict_frame(model: Any, frame: DataFrame, output: str, options: dict[str, Any]) -> DataFrame:
    columns = Columns(frame)
    if output.lower() in map(str.lower, columns.names):
        raise ValueError(f"the frame already has a column {output!r}: drop it, or pass `output`")
    fields = _inputs(columns, model._trained().schema.names)
    is_per_class = _try_out(model.predict, columns.example(fields), **options).ndim > 1
    result = types.ArrayType(types.DoubleType()) if is_per_class else types.DoubleType()
    predictions = _call(_predictions, model.for_serving(), options, columns, fields, result)
    return columns.frame.select(*columns.kept({}), predictions.alias(output))


def _inputs(columns: Columns, names: Sequence[str] | None) -> list[Field]:
    """In the order of the names, or without them all fields, which are matched by position."""
    if names is None:
        return columns.fields
    fields = {field.name: field for field in columns.fields}
    if absent := [name for name in names if name not in fields]:
        raise ValueError(f"absent columns: {listed(absent)}")
    return [fields[name] for name in names]


def _try_out(method: Callable[..., Any], example: pa.Table, **options: Any) -> Any:
    try:
        return method(example, **options)
    except KindError as error:
        if Kind.ZONED.phrase in str(error) and Kind.DATETIME.phrase in str(error):
            error.add_note(
                "Spark's timestamp has a zone and its timestamp_ntz has none. Cast the column: "
                "that uses the session's time zone, as toPandas and createDataFrame do."
            )
        raise


def _call(
    function: Callable[..., pa.Array],
    thing: Any,
    options: dict[str, Any],
    columns: Columns,
    fields: list[Field],
    result: types.DataType,
) -> Column:
    """`function(thing, table, **options)` of each batch, with `thing` as it is now."""
    # Spark sends a function once to each executor: with its stage, or if large as a broadcast.
    saved, names = encode(thing, {}), [field.name for field in fields]

    def ogive(*arrays: pa.Array) -> pa.Array:  # the name that plans show
        return function(_opened(saved), pa.table([*arrays], names=names), **options)

    return functions.arrow_udf(ogive, result)(*map(columns.read, fields))


@functools.lru_cache(maxsize=4)
def _opened(saved: bytes) -> Any:
    """Spark's Python workers outlive their tasks, so each opens a model once."""
    return from_bytes(saved)


def _codes(bins: Bins, table: pa.Table, missing: Any) -> pa.Array:
    codes = bins.transform(table, missing=missing, n_threads=TaskContext.get().cpus())
    codes = codes if missing == "nan" else codes.astype(np.int32)
    return pa.StructArray.from_arrays([*codes.T], numbered_names(codes.shape[1]))


def _predictions(model: Any, table: pa.Table, **options: Any) -> pa.Array:
    model.n_threads = TaskContext.get().cpus()
    found = model.predict(table, **options)
    if found.ndim == 1:
        return pa.array(found)
    starts = np.arange(0, found.size + 1, found.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, found.ravel())
