"""The weight in a sketch, and its decay.

Decay only lowers `unit`, the worth of a stored weight, and small batches are stored in that unit.
Now and then it is settled: multiplied into the summaries, and set to 1 again.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.limits import MAX_COUNT, MAX_WEIGHT, check_integer
from ogive._input import DeviceTable, Table, Weights
from ogive._kernels.sketch.row_buffer import LEAST_UNIT, MOST_UNSETTLED
from ogive._kernels.sketch.summary import LEAST_TOTAL

FEW_ROWS = 2**13


class Totals(NamedTuple):
    n_rows: int = 0  # of positive weight, buffer included
    weight: float = 0.0  # of those rows, as stored, which no column's total can exceed
    unit: float = 1.0

    def plus(self, n_rows: int, weight: float) -> "Totals":
        n_rows, weight = self.n_rows + n_rows, self.weight + weight
        if n_rows > MAX_COUNT:
            raise ValueError("the count of rows would overflow int64")
        if not weight <= MAX_WEIGHT:
            raise ValueError("the sum of the weights would overflow float64")
        return Totals(n_rows, weight, self.unit)

    def decayed(self, factor: float) -> "Totals | None":
        """None if it is time to settle, or a faint column times the unit could underflow."""
        unit = max(self.unit * factor, min(self.unit, LEAST_TOTAL / self.weight))
        is_safe = unit >= LEAST_UNIT and self.weight <= MOST_UNSETTLED
        return self._replace(unit=unit) if is_safe else None

    def scaled(self, factor: float, n_keys: int = 1) -> "Totals":
        """After the summaries have been, which leaves none of them fainter than it must."""
        return Totals(self.n_rows, min(self.weight * factor + n_keys * LEAST_TOTAL, self.weight))

    def as_stored(self, table: Table, weights: Weights, n_pivots: int) -> Weights | None:
        """A batch's weights in this unit, or None if settling so many pivots is cheaper."""
        if self.unit == 1:
            return weights
        if table.n_rows > max(FEW_ROWS, n_pivots) or isinstance(table, DeviceTable):
            return None
        if not self.weight + (total := weights.total / self.unit) <= MOST_UNSETTLED:
            return None
        read = weights.read(slice(None))
        with np.errstate(under="ignore"):
            array = np.full(table.n_rows, 1 / self.unit) if read is None else read / self.unit
        return Weights(array, total, weights.n_positive)

    def in_user_units(self, stored: NDArray[np.float64]) -> NDArray[np.float64]:
        """Stored weights, with the decay that has not yet been multiplied into them."""
        with np.errstate(under="ignore"):
            return stored * self.unit

    def export(self, n_rows: int) -> dict[str, Any]:
        """Those that do not follow from the rows that the arrays hold."""
        usual = n_rows, self.n_rows, 1
        triples = zip(self._fields, self, usual, strict=True)
        return {name: value for name, value, default in triples if value != default}

    @classmethod
    def restore(cls, fields: dict[str, Any], n_rows: int) -> "Totals":
        if "n_rows" in fields:
            n_rows = check_integer("n_rows", fields["n_rows"], 0, MAX_COUNT)
        weight, unit = float(fields.get("weight", n_rows)), float(fields.get("unit", 1))
        if not LEAST_UNIT <= unit <= 1 or (n_rows > 0) != (weight > 0):
            raise ValueError("the weight or its unit is out of range")
        if n_rows > MAX_COUNT or not 0 <= weight <= MAX_WEIGHT:
            raise ValueError("the totals are out of range")
        return Totals(n_rows, weight, unit)

    def check_holds(self, n_rows: int, weight: float) -> None:
        """For a loaded column. The overflow checks rest on these two totals."""
        if n_rows > self.n_rows or weight / (1 + 1e-5) > self.weight:
            raise ValueError("the columns hold more than the totals say")
