"""The types of JSON values, which no file declares and any line may change."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from ogive._input.numbers import EXACT_INTEGERS

# None for nulls alone; a Python type; the shape of each key; or the one shape of a list's items.
Shape: TypeAlias = "type | dict[str, Shape] | list[Shape] | None"
Keys = tuple[str, ...]

MIXED = object  # values that no one type holds, which are read as their text
SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
MOST_KEYS, MOST_LEVELS = 1000, 16  # past these, an object inside a row is data and not columns


def shape_of(values: Sequence[Any], level: int = 0) -> Shape:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} or kinds == {int}:  # MIXED keeps every digit
        limit = EXACT_INTEGERS if float in kinds else 2**63
        if any(type(value) is int and not -limit <= value < limit for value in values):
            return MIXED
        return float if float in kinds else int
    if len(kinds) != 1 or level > MOST_LEVELS:
        return MIXED if kinds else None
    if kinds == {list}:
        return [shape_of([item for value in values for item in value or ()], level + 1)]
    if kinds != {dict}:
        return kinds.pop()
    by_key: dict[str, list[Any]] = {}
    for value in filter(None, values):
        for key, item in value.items():
            by_key.setdefault(key, []).append(item)
    if level and not 0 < len(by_key) <= MOST_KEYS:
        return MIXED if by_key else {}
    return {key: shape_of(items, level + 1) for key, items in by_key.items()}


def updated(old: Shape, new: Shape) -> Shape:
    """The best guess at the lines to come, from the last guess and the latest lines."""
    if isinstance(old, dict) and isinstance(new, dict):
        kept = old if len(old) <= MOST_KEYS else {}
        return kept | {key: updated(old.get(key), shape) for key, shape in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [updated(old[0], new[0])]
    return old if new is None or (old, new) == (float, int) else new


def arrow_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct([(escaped(key), arrow_type(inner)) for key, inner in shape.items()])
    if isinstance(shape, list):
        return pa.list_(arrow_type(shape[0]))
    return pa.string() if shape not in SCALARS else SCALARS[shape]


def escaped(text: str) -> str:
    """JSON allows half of a surrogate pair, and Arrow does not."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plain(value: Any, shape: Shape) -> Any:
    """One of the values that gave this shape, as Arrow takes it."""
    if value is None or shape is int or shape is bool:
        return value
    if isinstance(shape, dict):
        return {escaped(key): plain(value.get(key), inner) for key, inner in shape.items()}
    if isinstance(shape, list):
        return [plain(item, shape[0]) for item in value]
    if shape is float:
        return float(value)
    return spelled(value)


def spelled(value: Any) -> str | None:
    """As text, which must not depend on whether the lines around it made an int a float."""
    if isinstance(value, float):
        if value != value:
            return None
        if value.is_integer() and abs(value) <= EXACT_INTEGERS:
            value = int(value)
    return escaped(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def width(shape: Shape) -> int:
    return sum(1 for _ in leaves(shape))


def is_tidy(shape: Shape) -> bool:
    return all(inner is not MIXED for _, inner in leaves(shape))


def lost_objects(declared: Shape, found: Shape, keys: Keys = ()) -> Iterator[Keys]:
    """The way to each declared object in whose place something else was found."""
    if isinstance(declared, dict) and isinstance(found, dict):
        for key, inner in declared.items():
            yield from lost_objects(inner, found.get(key), (*keys, key))
    elif isinstance(declared, dict) and declared and found is not None:
        yield keys


def leaves(shape: Shape, keys: Keys = ()) -> Iterator[tuple[Keys, Shape]]:
    if isinstance(shape, dict):
        for key, inner in shape.items():
            yield from leaves(inner, (*keys, key))
    elif isinstance(shape, list):
        yield from leaves(shape[0], keys)
    else:
        yield keys, shape


def added(declared: Shape, found: Shape, keys: Keys = ()) -> Iterator[Keys]:
    """The way to each value that was found beside the declared ones."""
    if isinstance(declared, dict) and isinstance(found, dict):
        for key, inner in found.items():
            if key in declared:
                yield from added(declared[key], inner, (*keys, key))
            else:
                yield from (way for way, _ in leaves(inner, (*keys, key)))
    elif isinstance(declared, list) and isinstance(found, list):
        yield from added(declared[0], found[0], keys)


def way_to(name: str, shape: Shape) -> Keys | None:
    """The keys that a column's name stands for: `size.low` may be one, or two."""
    if not isinstance(shape, dict):
        return None
    if name in shape:
        return (name,)
    for index, character in enumerate(name):
        if character == "." and (rest := way_to(name[index + 1 :], shape.get(name[:index]))):
            return name[:index], *rest
    return None
