from typing import Any

import numpy as np
from numpy.typing import NDArray

class SplitRules:
    def __init__(
        self,
        settings: Any,
        n_edges: NDArray[np.int32],
        zero_codes: NDArray[np.int32],
        directions: NDArray[np.int8],
        categories: Any,
        has_unit_hessians: bool,
    ) -> None: ...
    def begin_tree(self, output: int, cut_key: int) -> None: ...
