"""A Spark frame's columns under ogive's names, and what its schema tells before any job runs."""

import datetime
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from ogive._input.schema import listed

# A value of each type that can be read. All types of one kind are read alike.
_EXAMPLES: list[tuple[Any, object]] = [
    ((types.NumericType, types.BooleanType), 1),
    ((types.StringType, types.CharType, types.VarcharType), "text"),
    ((types.DateType, types.TimestampNTZType), datetime.datetime(2000, 1, 1)),
    (types.TimestampType, datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)),
    ((types.DayTimeIntervalType, types.TimeType), datetime.timedelta(1)),
    (types.NullType, None),
]


class Field(NamedTuple):
    """A column that is no struct, or a field of one, which is named as `size.low`."""

    name: str
    position: int  # of its column in the frame
    path: tuple[str, ...]  # within that column
    type: types.DataType

    def example(self) -> object:
        for kinds, value in _EXAMPLES:
            if isinstance(self.type, kinds):
                return value
        spelled = self.type.simpleString()
        remedy = {
            "array": "give each element a column",
            "vector": "give each element a column, with pyspark.ml.functions.vector_to_array",
        }.get(spelled.partition("<")[0], "convert it")
        raise TypeError(
            f"column {self.name!r} holds {spelled:.60}, not numbers, text or times: "
            f"leave it out, or {remedy}"
        )


class Columns:
    """Names are matched exactly, as in Python, though Spark ignores case and parses dots."""

    def __init__(self, frame: DataFrame) -> None:
        if not isinstance(frame, DataFrame):
            kind = f"{type(frame).__module__.partition('.')[0]}'s {type(frame).__name__}"
            raise TypeError(f"frame must be a pyspark.sql.DataFrame, not {kind}")
        schema = frame.schema
        self.names: list[str] = schema.names
        self.fields = [
            field
            for position, column in enumerate(schema)
            for field in _opened(Field(column.name, position, (), column.dataType))
        ]
        self.frame, self._aliases = frame, self.names
        # Renaming is kept for need, as it cuts the result's ties to the user's `frame.x`.
        if len({name.lower() for name in self.names}) < len(self.names):
            self._aliases = numbered_names(len(self.names))
            self.frame = frame.toDF(*self._aliases)

    def example(self, fields: Sequence[Field]) -> pa.Table:
        """One made-up row. What ogive would refuse in every task, it refuses in this row too."""
        counts = Counter(field.name for field in self.fields)
        if repeated := sorted({field.name for field in fields if counts[field.name] > 1}):
            raise ValueError(f"repeated column names: {listed(repeated)}")
        return pa.table({field.name: [field.example()] for field in fields})

    def read(self, field: Field) -> Column:
        column = self._column(field.position)
        for name in field.path:
            column = column.getField(name)
        return column

    def kept(self, replaced: Mapping[Field, Column]) -> list[Column]:
        """All columns, in order. A struct with a replaced field gives way to its fields."""
        opened: dict[int, list[Column]] = {field.position: [] for field in replaced}
        for field in self.fields:
            if field.position in opened:
                column = replaced[field] if field in replaced else self.read(field)
                opened[field.position].append(column.alias(field.name))
        columns = []
        for position, name in enumerate(self.names):
            if position in opened:
                columns += opened[position]
            else:
                column = self._column(position)
                columns.append(column if self._aliases is self.names else column.alias(name))
        return columns

    def _column(self, position: int) -> Column:
        return functions.col("`" + self._aliases[position].replace("`", "``") + "`")


def is_classic(frame: DataFrame) -> bool:
    """Whether its plan is in a JVM of this process's own, as it is not with Spark Connect."""
    return "_jdf" in vars(frame)


def numbered_names(count: int) -> list[str]:
    return [f"_{position}" for position in range(count)]


def _opened(field: Field) -> Iterator[Field]:
    if not isinstance(field.type, types.StructType):
        yield field
        return
    for part in field.type:
        name, path = f"{field.name}.{part.name}", (*field.path, part.name)
        yield from _opened(Field(name, field.position, path, part.dataType))
