"""Adds up arrays among the tasks of one training, over their workers' own connections.

The tasks form a tree. Each sends its parent the sum of its own array and its children's, and the
reply is the sum of all. They go in step, so an exchange holds one sum at a time.
"""

import asyncio
import concurrent.futures
import pickle
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from distributed import get_worker
from distributed.core import Status
from numpy.typing import NDArray

_FAN_IN = 4
_PATIENCE = 0.1  # seconds between a waiting task's looks at whether it is still wanted
_RETRY = 0.005  # seconds between calls to a parent that has not begun

_open: dict[tuple[str, int], "Exchange"] = {}  # by run and rank: workers may share a process


class WorkerLostError(ConnectionError):
    """The tasks cannot go on together."""


def enlist() -> str:
    """Ready this task's worker for exchanges, and return what tells it from any successor."""
    worker = get_worker()
    worker.handlers["ogive_allreduce"] = _receive
    worker.handlers["ogive_reports"] = _reports
    return str(worker.id)


def _reports(run: str, start: int) -> bytes:
    """What the first task has reported so far, if it is running on this worker."""
    return pickle.dumps([] if (found := _open.get((run, 0))) is None else found.reports[start:])


class Exchange:
    def __init__(self, run: str, rank: int, addresses: Sequence[str], worker_id: str) -> None:
        self.worker, self.run, self.rank, self.addresses = get_worker(), run, rank, addresses
        # Dask would run the task again on a new worker at the same address, out of step.
        if self.worker.id != worker_id:
            raise WorkerLostError(f"the worker at {addresses[rank]} was replaced")
        self.key = self.worker.get_current_task()
        self.loop: asyncio.AbstractEventLoop = self.worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self.n_parts = 1 + len(addresses[_FAN_IN * rank + 1 : _FAN_IN * (rank + 1) + 1])
        self.parts: dict[int, NDArray[Any]] = {}
        self.total: asyncio.Future[bytes | None] | None = None
        self.is_closed = False
        self.reports: list[Any] = []

    def __enter__(self) -> Self:
        _open[self.run, self.rank] = self
        return self

    def __exit__(self, *_: object) -> None:
        del _open[self.run, self.rank]
        self.is_closed = True
        if not self.loop.is_closed():
            self.loop.call_soon_threadsafe(lambda: _answer(self.total, None))

    def allreduce(self, sums: NDArray[Any]) -> None:
        """Replace the array by its sum over all tasks. The task's own thread calls this."""
        self._check_wanted()
        if len(self.addresses) == 1:
            return
        pending = asyncio.run_coroutine_threadsafe(self.join(self.rank, sums.ravel()), self.loop)
        while not concurrent.futures.wait([pending], _PATIENCE).done:
            self._check_wanted()
        if (total := pending.result()) is None:
            raise WorkerLostError(f"the worker at {self.addresses[self.rank]} lost touch")
        sums[...] = np.frombuffer(total, sums.dtype).reshape(sums.shape)

    def gather(self, own: NDArray[np.float64]) -> NDArray[np.float64]:
        """All tasks' arrays, joined along the last axis in order of rank."""
        sizes = np.zeros(len(self.addresses), np.int64)
        sizes[self.rank] = own.shape[-1]
        self.allreduce(sizes)
        joined, start = np.zeros((*own.shape[:-1], sizes.sum())), sizes[: self.rank].sum()
        joined[..., start : start + own.shape[-1]] = own
        self.allreduce(joined)
        return joined

    async def join(self, rank: int, part: NDArray[Any]) -> bytes | None:
        """Wait for the total, or for None if there will be none. The last to come sends it on."""
        if self.is_closed:
            return None
        if not self.parts:
            self.total = self.loop.create_future()
        self.parts[rank], total = part, self.total
        assert total is not None
        if len(self.parts) == self.n_parts:
            parts, self.parts, found = self.parts, {}, None
            try:
                first, *others = (parts[each] for each in sorted(parts))
                found = await self._ask_parent(sum(others, first))
            finally:
                _answer(total, found)
        return await asyncio.shield(total)

    async def _ask_parent(self, part: NDArray[Any]) -> bytes | None:
        if not self.rank:
            return part.tobytes()
        parent = (self.rank - 1) // _FAN_IN
        message = {"run": self.run, "parent": parent, "child": self.rank, "dtype": part.dtype.str}
        ask, data = self.worker.rpc(self.addresses[parent]).ogive_allreduce, part.tobytes()
        try:
            while not self.is_closed:
                if (total := await ask(data=data, **message)) is not False:
                    return total  # type: ignore[no-any-return]
                await asyncio.sleep(_RETRY)
        except OSError:
            pass
        return None

    def _check_wanted(self) -> None:
        """The client cancels all tasks when one fails, and the scheduler when the client goes."""
        task = self.worker.state.tasks.get(self.key)
        is_working = self.worker.status in (Status.running, Status.paused)
        if not is_working or task is None or task.state not in ("executing", "long-running"):
            raise WorkerLostError(f"the task at {self.addresses[self.rank]} was cancelled")


async def _receive(
    run: str, parent: int, child: int, dtype: str, data: bytes
) -> bytes | bool | None:
    """False while the parent's task is not running."""
    if (exchange := _open.get((run, parent))) is None:
        return False
    return await exchange.join(child, np.frombuffer(data, dtype))


def _answer(total: asyncio.Future[bytes | None] | None, found: bytes | None) -> None:
    if total is not None and not total.done():
        total.set_result(found)
