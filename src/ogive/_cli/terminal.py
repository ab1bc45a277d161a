"""Notes and progress on stderr."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Controls, surrogates and line separators; then the marks that reorder the text around them.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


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
    if (held := _held.get()) is None:
        Console(stderr=True).out(printable(message), highlight=False)
    else:
        held.append(message)


@contextmanager
def held_notes(notes: list[str]) -> Iterator[None]:
    """Put this thread's notes in the list, and not on stderr."""
    token = _held.set(notes)
    try:
        yield
    finally:
        _held.reset(token)


@contextmanager
def progress_bar(title: str, unit: str = "row") -> Iterator[Callable[[float, int], None]]:
    """Yield a function of the share done and the units done. Only a terminal is drawn on."""
    console = Console(stderr=True)
    if not console.is_terminal:  # an old Rich ends even a disabled bar with a blank line
        yield lambda share, count: None
        return
    with Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task(title, total=1, count="")
        yield lambda share, count: progress.update(task, completed=share, count=plural(count, unit))
