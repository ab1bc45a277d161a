from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class JsonType(IntEnum):
    NO_VALUE = 0
    BOOLEAN = 1
    INTEGER = 2
    LONG_INTEGER = 4
    HUGE_INTEGER = 8
    FLOAT = 16
    STRING = 32
    OBJECT = 64
    LIST = 128
    OPAQUE = 256

class JsonLimit(IntEnum):
    MOST_COLUMNS = 10_000
    MOST_KEYS = 1000

def end_of_lines(data: bytes | NDArray[np.uint8]) -> int: ...

class Block:
    n_lines: int
    bad_line: bytes | None
    def __init__(
        self, data: bytes | NDArray[np.uint8], longest: int, keeps_values: bool
    ) -> None: ...
    def root(self) -> Key: ...
    def filled_lines(self) -> NDArray[np.int32]: ...

class Key:
    types: int
    n_numbers: int
    n_words: int
    inner: dict[str | None, Key]
    def members(self, objects: NDArray[np.int32]) -> NDArray[np.int32]: ...
    def items(self, lists: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
    def types_of(self, values: NDArray[np.int32]) -> NDArray[np.uint8]: ...
    def numbers_of(self, values: NDArray[np.int32], as_floats: bool) -> NDArray[Any]: ...
    def text_of(self, values: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.uint8]]: ...
