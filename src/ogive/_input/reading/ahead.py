"""Decoding the next batch while the caller works on this one."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from ogive._base.cores import usable_cores
from ogive._base.notes import note, notes_to
from ogive._base.wording import Message

Item = TypeVar("Item")
_IDLE_SECONDS = 0.05
_MOST_THREADS = 4  # each holds an item, and more would only wait for the caller


def one_ahead(items: Iterator[Item], idle: Callable[[], object] | None = None) -> Iterator[Item]:
    """The items, made on another thread. Their notes and errors come in their turn.

    `idle` is called again and again while the caller waits for one.
    """
    notes: list[Message] = []

    def make() -> Item | None:
        with notes_to(notes.append):
            return next(items, None)

    decoder = ThreadPoolExecutor(1)
    try:
        ahead = decoder.submit(make)
        while True:
            while idle and not wait([ahead], _IDLE_SECONDS).done:
                idle()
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


def map_ahead(work: Callable[[Any], Item], items: Iterator[Any]) -> Iterator[Item]:
    """As `map`, on several threads, while another takes the items."""
    pool = ThreadPoolExecutor(n_threads := min(usable_cores(), _MOST_THREADS))
    futures: Iterator[Future[Item]] = (pool.submit(work, item) for item in items)
    for _ in range(n_threads):
        futures = one_ahead(futures)
    return (future.result() for future in futures)


def interruptibly(work: Callable[[], Item]) -> Item:
    """On another thread: a signal does not end Arrow's wait for a pipe or a server."""
    (result,) = one_ahead(work() for _ in range(1))
    return result
