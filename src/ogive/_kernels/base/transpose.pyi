from typing import Any

from numpy.typing import NDArray

def transpose(table: NDArray[Any], out: NDArray[Any]) -> None: ...
