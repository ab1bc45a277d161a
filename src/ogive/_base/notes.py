"""Remarks on a user's data: warnings in Python, and lines on stderr in the command."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ogive._base.errors import warn
from ogive._base.wording import Clause, Message, sentence

# Controls, surrogates and line separators; then the marks that reorder the text around them.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
WARNING = Message("Warning: ", "")  # begins a grave note; in Python every note is a warning
_listener: ContextVar[Callable[[Message], None]] = ContextVar(
    "listener", default=lambda message: warn(printable(message.python))
)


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


def note(*clauses: Clause) -> None:
    _listener.get()(sentence(*clauses))


@contextmanager
def notes_to(listener: Callable[[Message], None]) -> Iterator[None]:
    """Send this thread's notes to the listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
