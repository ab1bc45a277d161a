"""The two ways in which a partition's rows reach Python as Arrow batches, and its node comes back.

`mapInArrow` wraps each row in a struct, and measures the whole batch again after each row. That
costs more than reading and sketching together. So a classic session uses the writer behind
`toArrow`, which does neither, and gives its bytes to a Python RDD on the same executor.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import to_arrow_type

from ogive._spark.columns import is_classic
from ogive._spark.merging import NODES, Node

_MOST_CELLS = 2**21  # in a batch of that writer, which has no limit on bytes, and uses the heap

Task = Callable[[Iterator[pa.RecordBatch]], Iterator[Node]]


def map_partitions(frame: DataFrame, task: Task) -> tuple[DataFrame, int | None]:
    """The tasks' nodes, lazily, and the number of partitions if it comes at no cost."""
    if not _has_quick_writer(frame):
        return frame.mapInArrow(lambda batches: map(Node.to_batch, task(batches)), NODES), None
    from pyspark import RDD  # which a client of Spark Connect may lack

    session, schema = frame.sparkSession, _arrow_schema(frame)
    # This runs the plan's shuffles and subqueries under the session's settings, which the writer
    # would not pass on to their tasks. No row is fetched, as the iterator is never read.
    frame._jdf.toLocalIterator()
    messages = RDD(frame._jdf.toArrowBatchRdd().toJavaRDD(), session.sparkContext, NoOpSerializer())
    nodes = messages.mapPartitions(
        lambda own: task(pa.ipc.read_record_batch(pa.py_buffer(each), schema) for each in own)
    )
    return session.createDataFrame(nodes, NODES), messages.getNumPartitions()


def _has_quick_writer(frame: DataFrame) -> bool:
    """Spark has long had it, but does not promise it."""
    if not is_classic(frame) or "toArrowBatchRdd" not in dir(frame._jdf):
        return False
    n_rows = int(frame.sparkSession.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch"))
    return 0 < n_rows * len(frame.columns) <= _MOST_CELLS


def _arrow_schema(frame: DataFrame) -> pa.Schema:
    """That of the writer's batches, which come without it."""
    setting = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")

    def arrow_type(kind: types.DataType) -> pa.DataType:
        if isinstance(kind, types.StringType | types.CharType | types.VarcharType):
            return pa.large_string() if setting.strip().lower() == "true" else pa.string()
        if isinstance(kind, types.TimestampType):
            return pa.timestamp("us", "UTC")
        return to_arrow_type(kind)

    return pa.schema((field.name, arrow_type(field.dataType)) for field in frame.schema)
