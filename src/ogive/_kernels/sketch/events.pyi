from collections.abc import Callable
from typing import Any

from ogive._kernels.base.cells import Cells
from ogive._kernels.sketch.row_buffer import RowBuffer

class EventLog:
    def __init__(
        self,
        rows: RowBuffer,
        plans: tuple[type | None, ...],
        spell: Callable[[int, Any], bytes | None] | None,
        max_bytes: int,
    ) -> None: ...
    @property
    def rows(self) -> RowBuffer: ...
    def try_append(self, key: Any, row: Any, weight: Any) -> bool: ...
    def read(self, start: int) -> tuple[RowBuffer, Cells | None]: ...
    def close(self) -> None: ...
