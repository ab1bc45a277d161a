"""The signals that ask a command to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def _handling(numbers: list[signal.Signals], act: Callable[[int], None]) -> Iterator[None]:
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers = [*numbers, signal.SIGHUP]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {each: signal.signal(each, lambda number, _: act(number)) for each in numbers}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def exit_on_signals() -> AbstractContextManager[None]:
    """Unwind on SIGTERM and SIGHUP, so that drafts and locks are removed."""
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the cleaning short
            raise SystemExit(128 + number)

    return _handling([signal.SIGTERM], leave)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect those and Ctrl-C, for the caller to act on when it is safe."""
    received: list[int] = []
    with _handling([signal.SIGINT, signal.SIGTERM], received.append):
        yield received
