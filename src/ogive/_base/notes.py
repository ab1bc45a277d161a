"""Remarks on a user's data: warnings in Python, and lines on stderr in the command."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ogive._base.errors import warn

# Controls, surrogates and line separators; then the marks that reorder the text around them.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=warn)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in UNSAFE_DIRECTIONS
        else character
        for character in text
    )


def shorten(text: str, width: int = 40) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def note(message: str) -> None:
    _listener.get()(printable(message))


@contextmanager
def notes_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Send this thread's notes to the listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
