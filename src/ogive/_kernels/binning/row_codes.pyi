from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.row import RowReader

class RowCoder:
    def __init__(
        self,
        reader: RowReader,
        columns: Sequence[NDArray[np.float64]],
        category_codes: list[list[int] | None],
        missing: int,
    ) -> None: ...
    def codes(self, row: object) -> list[int]: ...
