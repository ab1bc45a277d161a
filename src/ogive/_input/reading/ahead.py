"""Decoding the next batch while the caller works on this one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ogive._base.notes import note, notes_to
from ogive._base.wording import Message

Item = TypeVar("Item")


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, made on another thread. Their notes and errors come in their turn."""
    notes: list[Message] = []

    def make() -> Item | None:
        with notes_to(notes.append):
            return next(items, None)

    decoder = ThreadPoolExecutor(1)
    try:
        ahead = decoder.submit(make)
        while True:
            ahead.exception()  # waits
            while notes:
                note(notes.pop(0))
            if (item := ahead.result()) is None:
                return
            ahead = decoder.submit(make)
            yield item
    finally:
        # The garbage collector may run this on any thread, holding any lock, so it must not wait.
        decoder.shutdown(wait=False)


def interruptibly(work: Callable[[], Item]) -> Item:
    """On another thread: a signal does not end Arrow's wait for a pipe or a server."""
    (result,) = one_ahead(work() for _ in range(1))
    return result
