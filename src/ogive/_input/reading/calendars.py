"""Spark 2, later Sparks in their legacy mode, and Hive count days before 1582 as Julian dates."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ogive._base.errors import ReadError
from ogive._input.reading.locations import Location

_SPARK = b"org.apache.spark."
# In days from 1970: 1582-10-15, 1900-01-01, and the Julian 0000-03-01.
_REFORM, _STANDARD_TIME, _JULIAN_START = -141_427, -25_567, -719_470
_UTC = b"UTC", b"Etc/UTC", b"GMT", b"Z"
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class LegacyCalendar:
    """Gives a Parquet file's dates and times as the program that wrote them reads them."""

    def __init__(self, footer: pq.FileMetaData, path: Location) -> None:
        facts, self._path = footer.metadata or {}, path
        version = facts.get(_SPARK + b"version", b"9")
        is_hive = facts.get(b"writer.date.proleptic") == b"false"
        self._dates = is_hive or version < b"3" or _SPARK + b"legacyDateTime" in facts
        has_int96 = is_hive or version < b"3.1" or _SPARK + b"legacyINT96" in facts
        leaves = footer.schema if has_int96 else ()
        self._int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
        self._zone = facts.get(b"writer.time.zone" if is_hive else _SPARK + b"timeZone")

    def rebased(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not (batch.num_columns and (self._dates or self._int96)):
            return batch
        return pa.RecordBatch.from_struct_array(self._rebased(batch.to_struct_array(), ""))

    def _rebased(self, cells: pa.Array, name: str) -> pa.Array:
        stored = cells.type
        if pa.types.is_struct(stored):
            names = [f"{name}.{field.name}" if name else field.name for field in stored]
            children = [self._rebased(cells.field(i), each) for i, each in enumerate(names)]
            return pa.StructArray.from_arrays(children, fields=[*stored], mask=cells.is_null())
        is_date = stored == pa.date32()
        if not (name in self._int96 or (self._dates and (is_date or getattr(stored, "tz", None)))):
            return cells
        ticks = cells.view(pa.int32() if is_date else pa.int64())
        per_day = 1 if is_date else 86_400 * _PER_SECOND[stored.unit]
        days = np.asarray(ticks.fill_null(0), np.int64) // per_day
        if not (is_date or self._zone in _UTC) and (days < _STANDARD_TIME).any():
            problem = f"column {name!r} has times before 1900 in a legacy calendar"
            remedy = "they depend on the writer's zone, so rewrite it in Spark's CORRECTED mode"
            raise ReadError(problem, remedy, file=self._path, column=name)
        centuries = (days - _JULIAN_START) // 36_525
        shift = np.where(days < _REFORM, 2 - centuries + centuries // 4, 0) * per_day
        return pc.add(ticks, pa.array(shift, ticks.type)).view(stored)
