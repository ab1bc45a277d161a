"""The types of JSON values, which no file declares, and the values as Arrow arrays."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._input.numbers import EXACT_INTEGERS
from ogive._kernels.base.json_lines import JsonLimit, JsonType, Key

# Any other set of types is read as text, which keeps every digit.
_SCALARS: dict[int, pa.DataType] = {
    JsonType.BOOLEAN: pa.bool_(),
    JsonType.INTEGER: pa.int64(),
    JsonType.LONG_INTEGER: pa.int64(),
    JsonType.INTEGER | JsonType.LONG_INTEGER: pa.int64(),
    JsonType.FLOAT: pa.float64(),
    JsonType.INTEGER | JsonType.FLOAT: pa.float64(),
}


@dataclass(frozen=True)
class Shape:
    """The types that a key has held. `inner` has its objects' keys, and None for a list's items."""

    types: int
    inner: dict[str | None, "Shape"]
    n_numbers: int = field(default=0, compare=False)
    n_words: int = field(default=0, compare=False)

    def united(self, other: "Shape | Key", most_keys: int = JsonLimit.MOST_KEYS) -> "Shape":
        inner = self.inner | {
            name: self.inner.get(name, NO_SHAPE).united(each) for name, each in other.inner.items()
        }
        types = self.types | other.types | JsonType.OPAQUE * (len(inner) > most_keys)
        counts = self.n_numbers + other.n_numbers, self.n_words + other.n_words
        return Shape(types, {} if types & JsonType.OPAQUE else inner, *counts)

    def with_objects_of(self, earlier: "Shape") -> "Shape":
        """As if the keys that held only objects before had held nothing else since."""
        if earlier.types != JsonType.OBJECT or self.types & JsonType.OPAQUE:
            return self
        inner: dict[str | None, Shape] = {
            name: each.with_objects_of(earlier.inner.get(name, NO_SHAPE))
            for name, each in self.inner.items()
            if name is not None
        }
        return replace(self, types=JsonType.OBJECT, inner=inner)

    @property
    def arrow_type(self) -> pa.DataType:
        if self.types == JsonType.OBJECT:
            return pa.struct([(name, each.arrow_type) for name, each in self.inner.items()])
        if self.types == JsonType.LIST:
            return pa.list_(self.inner.get(None, NO_SHAPE).arrow_type)
        return _SCALARS.get(self.types, pa.string()) if self.types else pa.null()

    @property
    def width(self) -> int:
        return sum(each.width for each in self.inner.values()) or 1

    def named(self, prefix: str = "") -> dict[str, "Shape"]:
        """The keys of its objects at every depth, as `size.low`."""
        own = {f"{prefix}{name}": each for name, each in self.inner.items()}
        objects = (name for name, each in own.items() if each.types == JsonType.OBJECT)
        return dict(pair for name in objects for pair in own[name].named(f"{name}.").items()) | own


NO_SHAPE = Shape(0, {})


def members(key: Key, name: str, objects: NDArray[np.int32], wanted: pa.DataType) -> pa.Array:
    """What these values of `key` hold under a name. Numbers stay so if no text is near them."""
    if (inner := key.inner.get(name)) is None:
        return pa.nulls(len(objects), wanted)
    return _to_array(inner, inner.members(objects), wanted)


def _to_array(key: Key, values: NDArray[np.int32], wanted: pa.DataType) -> pa.Array:
    if not key.types:
        return pa.nulls(len(values), wanted)
    types = key.types_of(values)
    buffers = [pa.py_buffer(np.packbits(types, bitorder="little"))]
    if pa.types.is_struct(wanted):
        fields = [members(key, each.name, values, each.type) for each in wanted]
        wanted = pa.struct([(old.name, new.type) for old, new in zip(wanted, fields, strict=True)])
        return pa.Array.from_buffers(wanted, len(values), buffers, children=fields)
    if pa.types.is_list(wanted):
        offsets, items = np.zeros(len(values) + 1, np.int32), pa.nulls(0, wanted.value_type)
        if inner := key.inner.get(None):
            offsets, found = inner.items(values)
            items = _to_array(inner, found, wanted.value_type)
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array(types == 0))
    if key.types in _SCALARS:
        wanted = _SCALARS[key.types] if wanted == pa.string() else wanted
        numbers = key.numbers_of(values, wanted == pa.float64())
        data = np.packbits(numbers, bitorder="little") if wanted == pa.bool_() else numbers
        return pa.Array.from_buffers(wanted, len(values), [*buffers, pa.py_buffer(data)])
    buffers += map(pa.py_buffer, key.text_of(values))
    text = pa.Array.from_buffers(pa.string(), len(values), buffers)
    if not (are_floats := types == JsonType.FLOAT).any():
        return text
    floats = pa.array(key.numbers_of(values[are_floats], True))
    return pc.replace_with_mask(text, pa.array(are_floats), spelled(floats))


def spelled(numbers: pa.Array) -> pa.Array:
    """As text, which must not depend on whether the lines around an int made it a float."""
    if not pa.types.is_floating(numbers.type):
        return numbers.cast(pa.string())
    coded = numbers.dictionary_encode()
    return pa.array(map(_spelled, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _spelled(value: float) -> str | None:
    if value.is_integer() and abs(value) <= EXACT_INTEGERS:
        return str(int(value))
    return None if value != value else repr(value).replace("inf", "Infinity")
