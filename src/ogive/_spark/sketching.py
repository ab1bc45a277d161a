"""The sketch of a frame: what the driver checks, and what each partition's task does."""

import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from ogive._base.errors import warn
from ogive._format.persistent import from_bytes
from ogive._input.choice import Choice
from ogive._input.lazy import even_batches
from ogive._input.schema import Schema
from ogive._spark.columns import Columns, numbered_names
from ogive._spark.merging import Node, collect_subtrees, merged
from ogive._spark.partitions import map_partitions


class RefusedError(Exception):
    """A task's `ValueError`. Only its text reaches the driver, which finds it by this name."""


@dataclass(frozen=True)
class Job:
    """What each partition's task is told."""

    empty: bytes  # a sketch with the settings
    names: list[str]  # of the columns that it is sent
    features: list[str]
    keys: list[str]
    weights: str | None

    def add(self, sketch: Any, table: pa.Table) -> Any:
        keys = [table.select(self.keys)] if self.keys else []
        weights = None if self.weights is None else table[self.weights]
        return sketch.update(*keys, table.select(self.features), weights)

    def sketch_partition(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Node]:
        if (first := next(batches, None)) is None:
            return
        task, sketch = TaskContext.get(), from_bytes(self.empty)
        sketch.n_threads = task.cpus()
        # Spark's own batches are too short to be quick, and their length is a setting.
        tables = (pa.Table.from_batches([batch]) for batch in itertools.chain([first], batches))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            start = 0
            for table in even_batches(first.schema.empty_table(), tables, pa.concat_tables):
                try:
                    self.add(sketch, table.rename_columns(self.names))
                except ValueError as error:
                    origin = f", counting from its row {start:,}" if start else ""
                    raise RefusedError(f"partition {task.partitionId()}{origin}: {error}") from None
                start += len(table)
        messages = {str(each.message) for each in caught if each.category is UserWarning}
        yield Node(task.partitionId(), sketch._flush().to_bytes(), sorted(messages))


def sketch_frame(frame: DataFrame, choice: Choice, empty: Any) -> Any:
    """The sketch of the chosen columns, with the settings of `empty`."""
    columns = Columns(frame)
    if frame.isStreaming:
        raise ValueError("the frame is a stream: sketch its batches, in foreachBatch")
    names = tuple(field.name for field in columns.fields)
    features, keys, weights = choice.with_fields(names).places(Schema(len(names), names))
    keys = keys if isinstance(keys, list) else []
    read = {*features, *keys, weights}
    fields = [field for place, field in enumerate(columns.fields) if place in read]
    job = Job(
        empty.to_bytes(),
        [field.name for field in fields],
        [names[place] for place in features],
        [names[place] for place in keys],
        None if weights is None else names[weights],
    )
    job.add(from_bytes(job.empty), example := columns.example(fields))

    rows = columns.frame.select([*map(columns.read, fields)]).toDF(*numbered_names(len(fields)))
    try:
        nodes = collect_subtrees(*map_partitions(rows, job.sketch_partition))
    except Exception as error:  # an RDD's failure may come as Py4J's error, not as Spark's
        if refusal := re.search(rf"{__name__}\.RefusedError: (.*)", str(error)):
            raise ValueError(refusal[1]) from None
        raise
    if not nodes:
        return job.add(empty, example[:0])
    _, sketch, messages = merged(nodes, empty.n_threads)
    for message in messages:
        warn(message)
    return sketch
