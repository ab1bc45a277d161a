from typing import Any

from numpy.typing import NDArray

from ogive._kernels.sketch.summary import Summary

class RankMap:
    def __init__(self, summary: Summary, inverse: bool) -> None: ...

def map_columns(
    maps: tuple[RankMap, ...], table: NDArray[Any], out: NDArray[Any], normal: bool
) -> None: ...
