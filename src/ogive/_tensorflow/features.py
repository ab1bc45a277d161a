"""TensorFlow's dense and sparse features, checked and handed to the engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._accumulating.arguments import refusing
from ogive._base.errors import InvalidArgumentError
from ogive._compute import dispatch
from ogive._compute.accuracy import Accuracy
from ogive._input import (
    DenseTable,
    DeviceTable,
    Schema,
    SparseTable,
    Weights,
    as_numbers,
    as_table,
    on_gpu,
    to_host,
    using_gpu_of,
)
from ogive._input.sources import is_sparse
from ogive._kernels.sketch.summary import Summary
from ogive._kernels.tensorflow.stream import check_total_weight
from ogive._tensorflow.operands import as_integers, together

Values = NDArray[np.float32]


class Features(NamedTuple):
    """Columns of one length, and the weights they share."""

    columns: list[Values]
    weights: Weights

    def fold(self, summaries: Sequence[Summary], epsilon: float) -> tuple[Summary, ...]:
        """Return the summaries with these columns added, at TensorFlow's `epsilon`."""
        if not (self.columns and self.weights.n_positive):
            return tuple(summaries)
        *columns, array = together(*self.columns, self.weights.array)
        table = DenseTable(Schema(len(columns)), len(columns[0]), columns)
        if on_gpu(columns[0]):
            with using_gpu_of(columns[0]):
                table = DeviceTable(table.schema, table.n_rows, np.stack(columns).T)
        weights = self.weights._replace(array=array)
        accuracy = Accuracy(epsilon / 2, doubts_ties=True)
        return dispatch.fold_table(summaries, accuracy, table, weights, None)


def as_float32(data: Any, name: str) -> Values:
    """Round to float32, as TensorFlow does. A masked cell becomes NaN."""
    with refusing():
        values: Values = dispatch.round_to_float32(as_numbers(data, name, gpu=True))
    return values


def as_column(data: Any, name: str) -> Values:
    values = as_float32(data, name)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise InvalidArgumentError(f"{name} must have shape [n] or [n, 1], not {values.shape}")
    return values.reshape(len(values))


def as_sorted(data: Any, name: str) -> Values:
    """Check buckets or boundaries. Repeats are allowed."""
    values = as_column(to_host(data, name), name)
    if np.isnan(values).any() or (values[1:] < values[:-1]).any():
        raise InvalidArgumentError(f"{name} must be sorted, and hold no NaN")
    return values


def as_indices(data: Any, name: str, n_values: int, shape: Sequence[int]) -> NDArray[Any]:
    """Check a (row, dimension) inside `shape` for each value."""
    indices = as_integers(data, name, gpu=True)
    if not indices.size and not n_values:
        return indices.reshape(0, 2)
    if indices.shape != (n_values, 2):
        raise InvalidArgumentError(
            f"{name} must have shape [{n_values}, 2], one pair a value, not {indices.shape}"
        )
    for axis, ids, size in zip(("row", "dimension"), indices.T, shape, strict=True):
        with using_gpu_of(ids):
            extremes = int(ids.min()), int(ids.max())
        for extreme in extremes:
            if not 0 <= extreme < size:
                raise InvalidArgumentError(f"{name} has {axis} {extreme}, outside [0, {size})")
    return indices


def as_sparse_shape(data: Any, name: str) -> list[int]:
    shape = as_integers(to_host(data, name), name)
    if shape.shape != (2,) or shape.min() < 0:
        raise InvalidArgumentError(f"{name} must be two sizes, rows and dimensions, not {shape}")
    return [int(size) for size in shape]


def as_example_weights(data: Any, n_rows: int) -> Weights:
    with refusing():
        weights = dispatch.check_weights(data, n_rows, data, None)
    check_total_weight(weights.total)
    return weights


def sparse_feature(
    indices: Any, values: Any, shape: Sequence[int], weights: Weights, name: str
) -> Features:
    """Give each stored value its row's weight. `weights` has one for each of `shape[0]` rows."""
    column = as_column(values, f"the values of {name}")
    rows = as_indices(indices, f"the indices of {name}", len(column), shape)[:, 0]
    column, rows, array = together(column, rows, weights.array)
    with using_gpu_of(column):
        gathered = None if array is None else array[rows]
    return Features([column], as_example_weights(gathered, len(column)))


def as_feature(column: Any, example_weights: Any) -> Features:
    """Take a dense column, (indices, values, shape), a SparseTensorValue or a SciPy matrix."""
    if hasattr(column, "dense_shape"):
        column = column.indices, column.values, column.dense_shape
    elif is_sparse(column):
        column = _stored_entries(column)
    elif not _is_sparse_triple(column):
        values = as_column(column, "column")
        return Features([values], as_example_weights(example_weights, len(values)))
    indices, values, dense_shape = column
    shape = as_sparse_shape(dense_shape, "the shape of column")
    weights = as_example_weights(example_weights, shape[0])
    return sparse_feature(indices, values, shape, weights, "column")


def _is_sparse_triple(column: Any) -> bool:
    # No row of a dense column has two entries, as a shape does.
    return (
        isinstance(column, tuple | list)
        and len(column) == 3
        and as_float32(column[2], "column").shape == (2,)
    )


def _stored_entries(matrix: Any) -> tuple[NDArray[Any], NDArray[Any], tuple[int, int]]:
    with refusing():
        table = as_table(matrix)
    assert isinstance(table, SparseTable)
    rows = np.repeat(np.arange(table.n_rows), np.diff(table.row_starts))
    shape = table.n_rows, table.schema.n_columns
    return np.stack([rows, table.columns], axis=1), table.values, shape


def as_lists(**arguments: Any) -> list[list[Any]]:
    """Check arguments that hold one item for each feature."""
    lists = []
    for name, items in arguments.items():
        if isinstance(items, str | bytes | bytearray) or not np.iterable(items):
            raise InvalidArgumentError(f"{name} must be a list, not {type(items).__name__}")
        lists.append(list(items))
    if len(set(map(len, lists))) > 1:
        sizes = (f"{name} has {len(items)}" for name, items in zip(arguments, lists, strict=True))
        raise InvalidArgumentError(f"these lists must have one length: {', '.join(sizes)}")
    return lists
