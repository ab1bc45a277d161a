"""The command's own records, read back from JSON that anything may have changed."""

from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ogive._base.limits import MAX_COUNT
from ogive._base.notes import shorten

Record = TypeVar("Record")


def rebuilt(kind: type[Record], saved: object, what: str) -> Record:
    """A dataclass, each field of which holds what its annotation says. An int is a count."""
    try:
        record: Record = _reader(kind)(saved)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} was altered, or is from a newer ogive: {error}") from None
    return record


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """Made once for each annotation, as a record may list a million files."""
    origin, inner = get_origin(kind), [*map(_reader, get_args(kind))]
    if origin is UnionType:  # with None
        return lambda value: None if value is None else inner[0](value)
    if origin in (list, Sequence):
        return lambda value: [*map(inner[0], _checked(value, list))]
    if origin is dict:
        return lambda value: {key: inner[1](each) for key, each in _checked(value, dict).items()}
    if not is_dataclass(kind):
        return lambda value: _checked(value, kind)
    fields = {name: _reader(each) for name, each in get_type_hints(kind).items()}

    def read(value: Any) -> Any:
        if unknown := _checked(value, dict).keys() - fields.keys():
            raise ValueError(f"{shorten(min(unknown))!r} is not known")
        return kind(**{name: fields[name](each) for name, each in value.items()})  # type: ignore[operator]

    return read


def _checked(value: Any, kind: Any) -> Any:
    if type(value) is not kind or (kind is int and not 0 <= value <= MAX_COUNT):
        raise ValueError(f"{shorten(repr(value))} is out of place")
    if kind is str and not value.isascii():
        value.encode(errors="surrogateescape")  # only a path's stray bytes become surrogates
    return value
