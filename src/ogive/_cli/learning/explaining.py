"""The columns of `ogive predict --contributions` and `--leaves`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ogive._boosting.booster import Booster


class Explanations:
    def __init__(
        self,
        model: Booster,
        features: Sequence[str],
        classes: Sequence[Any],
        n_rounds: int | None,
        *,
        contributions: bool,
        leaves: bool,
    ) -> None:
        self._model, self._n_rounds, self._has_leaves = model, n_rounds, leaves
        outputs = [f"_{each}" for each in classes] if model._trained().n_outputs > 1 else [""]
        self._contribution_names: list[str] = []
        for output in outputs if contributions else ():
            self._contribution_names += [f"contribution{output}_{each}" for each in features]
            self._contribution_names.append(f"baseline{output}")
        for name, count in Counter(self._contribution_names).most_common(1):
            if count > 1:
                raise ValueError(
                    f"--contributions would write {name!r} twice, for different classes and "
                    "columns; rename one of them, and train again"
                )

    def columns(self, table: pa.Table) -> dict[str, pa.Array]:
        found: dict[str, Any] = {}
        if names := self._contribution_names:
            values = self._model.contributions(table, n_rounds=self._n_rounds)
            found.update(zip(names, values.reshape(-1, len(names)).T, strict=True))
        if self._has_leaves:
            leaves = self._model.leaves(table, n_rounds=self._n_rounds)
            found.update({f"leaf_{tree}": nodes for tree, nodes in enumerate(leaves.T)})
        return {name: pa.array(np.ascontiguousarray(values)) for name, values in found.items()}
