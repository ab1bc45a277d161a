from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ogive._kernels.base.stamps import Stamped
from ogive._kernels.sketch.summary import Summary

def check_total_weight(total: float) -> None: ...
def check_totals(summary: Summary) -> None: ...

class Stream(Stamped):
    epsilon: float
    num_quantiles: int
    generate_quantiles: bool
    def __init__(
        self, stamp: int, epsilon: float, num_quantiles: int, generate_quantiles: bool
    ) -> None: ...
    def extend(self, stamp: int, fold: Callable[[Summary], Summary]) -> bool: ...
    def flush(self, stamp: int, next_stamp: int) -> None: ...
    def flush_summary(
        self, stamp: int, next_stamp: int, encode: Callable[[Summary], bytes]
    ) -> bytes: ...
    def get_buckets(self, stamp: int) -> tuple[bool, NDArray[np.float32]]: ...
    def serialize(self) -> tuple[int, Summary, bool, NDArray[np.float32], int]: ...
    def deserialize(
        self,
        stamp: int,
        summary: Summary,
        ready: bool,
        buckets: NDArray[np.float32],
        stale_updates: int | None = None,
    ) -> None: ...

def add_summaries(streams: list[Stream], stamp: int, summaries: list[Summary]) -> list[bool]: ...
