"""The nodes of a growing tree, and the arithmetic of their values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._boosting.data.labels import Vector
from ogive._boosting.settings import Settings

SPLIT = np.dtype(
    [("gain", "f8"), ("left", "f8", 4)]
    + [(name, "i4") for name in ("column", "code", "missing_left", "has_set")],
    align=True,
)
NO_PLACE = -1  # of a node that has given up its histogram


class Nodes(NamedTuple):
    """Nodes that share no rows, each with its best split."""

    spans: NDArray[np.int32]  # [lanes, nodes, 2]: where their rows are, as `Partition` has it
    totals: Vector  # [nodes, sums]: gradient and hessian, and perhaps rows and squared gradients
    bounds: Vector  # [nodes, 2]: the least and the most Newton step that constraints allow
    places: NDArray[np.int32]  # of their histograms in the pool
    splits: NDArray[np.void]
    members: NDArray[np.uint8]  # [nodes, codes]: if the split has a set, 1 for those in it

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        spans, *others = zip(*parts, strict=True)
        return cls(np.concatenate(spans, axis=1), *map(np.concatenate, others))

    def take(self, chosen: NDArray[Any]) -> "Nodes":
        if len(chosen) == len(self.splits):  # they are rising, so these are all
            return self
        others = (each.take(chosen, axis=0) for each in self[1:])
        return Nodes._make([self.spans.take(chosen, axis=1), *others])

    def sides(self) -> Vector:
        """The totals of each split's children: [nodes, side, sums]."""
        sides = np.empty((len(self.totals), 2, self.totals.shape[1]))
        sides[:, 0] = self.splits["left"][:, : sides.shape[2]]
        np.subtract(self.totals, sides[:, 0], out=sides[:, 1])
        return sides


def newton_steps(totals: Vector, settings: Settings, rate: float = 1.0) -> Vector:
    """For each [..., (gradient, hessian, ...)], the step of least penalized loss, times `rate`."""
    gradient, hessian = totals[..., 0], totals[..., 1]
    pull = np.minimum(np.maximum(gradient, -settings.l1), settings.l1) - gradient
    steps: Vector = rate * pull / np.maximum(hessian + settings.l2, 1e-200)
    return steps


def leaf_values(totals: Vector, settings: Settings, bounds: Vector | None = None) -> Vector:
    """The Newton steps, kept within any `bounds` [..., 2], shrunken and made safe."""
    if bounds is None:
        steps = newton_steps(totals, settings, settings.learning_rate)
    else:
        steps = newton_steps(totals, settings).clip(bounds[..., 0], bounds[..., 1])
        steps *= settings.learning_rate
    if (largest := settings.loss.largest_step) < np.inf:
        return steps.clip(-largest, largest)
    return np.where(totals[..., 1] > 0, steps, 0)
