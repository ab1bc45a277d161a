"""What a table or a picture shows of each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive._base.notes import printable, shorten
from ogive._binning.bins import Bins
from ogive._input import Kind, Schema

TAIL = 0.005  # of the weight, left off each side of a picture so that outliers do not flatten it


class SketchLike(Protocol):
    """The queries of `Sketch` that tables and pictures are made from."""

    @property
    def _schema(self) -> Schema: ...
    @property
    def count(self) -> Any: ...
    @property
    def missing(self) -> Any: ...
    @property
    def total_weight(self) -> Any: ...
    @property
    def error_bound(self) -> Any: ...
    def quantile(self, q: ArrayLike) -> Any: ...
    def histogram(self, bins: ArrayLike) -> tuple[NDArray[np.float64], NDArray[Any]]: ...
    def categories(self) -> tuple[list[Any], NDArray[np.float64]]: ...
    def bins(self, max_bins: int) -> Bins: ...
    def __getitem__(self, columns: int | list[int]) -> "SketchLike": ...


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    kind: Kind = Kind.NUMBER


def columns_of(schema: Schema) -> list[Column]:
    names = schema.names or map(str, range(schema.n_columns))
    return [Column(index, name, schema.kind(index)) for index, name in enumerate(names)]


def as_numbers_again(found: Any) -> NDArray[Any]:
    """Times as microseconds, as a table's results have them."""
    array = np.asarray(found)
    if array.dtype.kind not in "Mm":
        return array
    return np.where(np.isnat(array), np.nan, array.astype(np.int64))


def quantiles(
    sketch: SketchLike, shares: Sequence[float] | NDArray[np.float64]
) -> NDArray[np.float64]:
    """[share, column], whether the sketch was fed a table or a single column."""
    return as_numbers_again(sketch.quantile(shares)).reshape(len(shares), -1)


def body(sketch: SketchLike) -> NDArray[np.float64]:
    """[2, column]: the finite range that holds all but the tails of each column."""
    values = quantiles(sketch, np.linspace(TAIL, 1 - TAIL, 199))
    constant = values[0] == values[-1]
    values[0, constant], values[-1, constant] = quantiles(sketch, [0, 1])[:, constant]
    values[np.isinf(values)] = np.nan
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def category_label(value: object) -> str:
    """Short, printable, and never empty."""
    return shorten(printable(str(value)), 20) or "''"


def leaders(sketch: SketchLike, column: Column, count: int) -> list[tuple[str, float]]:
    """The heaviest categories as safe text, each with its share of the weight."""
    values, weights = (part := sketch[column.index]).categories()
    names = map(category_label, values[:count])
    return list(zip(names, (weights[:count] / part.total_weight).tolist(), strict=True))
