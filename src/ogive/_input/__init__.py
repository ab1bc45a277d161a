"""The one place where users' input becomes typed columns."""

from ogive._input.arguments import as_numbers, as_vector
from ogive._input.devices import on_gpu, to_host, using_gpu_of
from ogive._input.frames import is_frame
from ogive._input.kinds import Kind
from ogive._input.numbers import Floats, Rounding, as_doubles, as_floats, widen_alike
from ogive._input.schema import Schema
from ogive._input.sources import Absent, as_table, frame_columns
from ogive._input.tables import DenseTable, DeviceTable, SparseTable, Table
from ogive._input.weights import Weights, as_weights

__all__ = [
    "Absent",
    "DenseTable",
    "DeviceTable",
    "Floats",
    "Kind",
    "Rounding",
    "Schema",
    "SparseTable",
    "Table",
    "Weights",
    "as_doubles",
    "as_floats",
    "as_numbers",
    "as_table",
    "as_vector",
    "as_weights",
    "frame_columns",
    "is_frame",
    "on_gpu",
    "to_host",
    "using_gpu_of",
    "widen_alike",
]
