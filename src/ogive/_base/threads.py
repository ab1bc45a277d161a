"""The one thread pool. It drives kernels that release the GIL, and is renewed after a fork."""

import logging  # noqa: F401 (see `importing`)
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from ogive._base.cores import usable_cores
from ogive._base.limits import MAX_THREADS, check_integer

# Waking a thread costs about as much as this many values.
_VALUES_PER_THREAD = 50_000


def check_threads(n_threads: int | None) -> int | None:
    if n_threads is None:
        return None
    n_threads = check_integer("n_threads", n_threads, -MAX_THREADS, MAX_THREADS)
    if not n_threads:
        raise ValueError("n_threads must be above or below 0: use None or -1 for every core")
    return n_threads


def thread_count(n_threads: int | None, n_values: int | None = None) -> int:
    """Threads to use, fewer for a small input. None or -1 is every core, and -2 all but one."""
    if n_values is not None and n_values < 2 * _VALUES_PER_THREAD:
        return 1
    if n_threads is None or n_threads < 0:
        n_threads = max(usable_cores() + 1 + (n_threads or -1), 1)
    return n_threads if n_values is None else min(n_threads, n_values // _VALUES_PER_THREAD)


def spans(size: int, most: int) -> list[slice]:
    """Split range(size) evenly into the fewest slices of at most `most`."""
    count = -(-size // most)
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


def run(task: Callable[[int], object], n_tasks: int, n_threads: int) -> None:
    """Call task(0) to task(n_tasks - 1), in any order, on this thread and n_threads - 1 others.

    After an error or Ctrl-C no task starts, and those under way end before it is raised.
    """
    n_helpers = min(n_tasks, n_threads) - 1
    if n_helpers < 1:
        for index in range(n_tasks):
            task(index)
        return
    job = _Job(task, n_tasks)
    try:
        _share(job, n_helpers)
        if job.errors:
            raise job.errors[min(job.errors)]
    finally:
        # An error's traceback leads back to the job: a cycle, which would hold the tasks' arrays.
        job.is_abandoned = True
        job.errors.clear()


def _share(job: "_Job", n_helpers: int) -> None:
    seats = [threading.Lock() for _ in range(n_helpers)]
    try:
        _pool.invite(job, seats)
        job.work()
    except BaseException:
        job.is_abandoned = True
        raise
    finally:
        job.task = None
        for seat in seats:
            seat.acquire()  # waits for a helper that came, and turns away one that has not


def heed_interrupt() -> None:
    """Long kernels call this. Python raises Ctrl-C in it on the main thread, and others follow."""
    job = getattr(_serving, "job", None)
    if job and job.is_abandoned:
        raise InterruptedError("the call was interrupted")


class _Job:
    def __init__(self, task: Callable[[int], object], n_tasks: int) -> None:
        self.task: Callable[[int], object] | None = task
        self.indexes = iter(range(n_tasks))
        self.errors: dict[int, Exception] = {}
        self.is_abandoned = False

    def work(self) -> None:
        while (task := self.task) and (index := next(self.indexes, None)) is not None:
            try:
                task(index)
            except Exception as error:
                self.errors[index] = error
                self.task = None
                if self.is_abandoned:  # nobody will raise it, and the caller may have left
                    self.errors.clear()


class _Pool:
    def __init__(self) -> None:
        self.n_forks = -1
        self.renew()

    def renew(self) -> None:
        self.n_forks += 1
        self.invitations: queue.SimpleQueue[tuple[_Job, threading.Lock]] = queue.SimpleQueue()
        self.size = 0

    def invite(self, job: _Job, seats: list[threading.Lock]) -> None:
        while self.size < len(seats):
            threading.Thread(target=self.serve, name="ogive", daemon=True).start()
            self.size += 1
        for seat in seats:
            self.invitations.put((job, seat))

    def serve(self) -> None:
        while True:
            job, seat = self.invitations.get()
            if seat.acquire(blocking=False):
                try:
                    _serving.job = job
                    job.work()
                finally:
                    _serving.job = None
                    seat.release()


class Guarded:
    """An object whose writers hold `_lock`, and replace its state in one assignment.

    The state is whole at every moment, so readers need no lock, and a forked child can drop a lock
    that some thread of its parent held.
    """

    def __init__(self) -> None:
        self._locks: dict[int, Any] = {}

    @property
    def _lock(self) -> Any:
        return self._locks.get(_pool.n_forks) or self._locks.setdefault(
            _pool.n_forks, threading.RLock()
        )


class Threaded:
    """An object whose `n_threads` may be assigned at any time."""

    _n_threads: int | None = None

    @property
    def n_threads(self) -> int | None:
        """The most threads that a call uses. It can be assigned, and changes no result.

        None or -1 is every core allowed, and -2 all but one. A checkpoint does not hold it.
        """
        return self._n_threads

    @n_threads.setter
    def n_threads(self, n_threads: int | None) -> None:
        self._n_threads = check_threads(n_threads)


_pool = _Pool()
_serving = threading.local()
os.register_at_fork(after_in_child=_pool.renew)

# Held while a library is imported on first use. A fork waits for it, or else the child would
# inherit half a module, with Python's lock on it held. Later hooks run first, so this one must
# follow that of `logging`: that takes a lock which the import under way may need.
importing = threading.RLock()
os.register_at_fork(
    before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release
)
