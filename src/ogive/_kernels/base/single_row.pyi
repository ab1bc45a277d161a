from collections.abc import Callable
from typing import Any

class SingleRowReader:
    def __init__(
        self,
        n_columns: int,
        names: tuple[str, ...] | None,
        kinds: tuple[str, ...] | None,
        is_missing: Callable[[Any], bool],
    ) -> None: ...
