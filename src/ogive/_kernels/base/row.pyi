from collections.abc import Callable, Iterable
from typing import Any

class RowReader:
    def __init__(
        self,
        names: tuple[str, ...] | None,
        plans: tuple[object, ...],
        arrange: Callable[[Any], Iterable[Any]],
        convert: Callable[[int, Any], float],
    ) -> None: ...
