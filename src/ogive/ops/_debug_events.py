"""The events that TensorFlow's debugger reads, and the names they go by."""

import itertools
import json
import re
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import InvalidArgumentError
from ogive._base.threads import Guarded
from ogive.ops._event_messages import messages

DEBUG_OP = "DebugNumericSummary"
_DOUBLE = 2  # in TensorFlow's DataType

_calls = itertools.count()


class Watch(NamedTuple):
    """The tensor being summarized."""

    device: str
    node: str
    slot: int


def parse_watch(device_name: str, tensor_name: str) -> Watch:
    match = re.fullmatch(r"([^:]*)(?::([0-9]{1,9}))?", tensor_name)
    if not match:
        raise InvalidArgumentError(
            f"tensor_name must be 'node' or 'node:slot', not {tensor_name!r}"
        )
    return Watch(device_name, match[1], int(match[2] or 0))


class _Clock(Guarded):
    _last = 0

    def tick(self) -> int:
        """Return the time in microseconds, never the same twice, since it names a dump file."""
        with self._lock:
            self._last = max(time.time_ns() // 1000, self._last + 1)
            return self._last


tick = _Clock().tick


def tensor_event(watch: Watch, result: NDArray[np.float64], microseconds: int) -> bytes:
    about = {"device": watch.device, "outputSlot": watch.slot, "numChunks": 1, "chunkIndex": 0}
    value = {
        "tag": watch.node,
        "node_name": f"{watch.node}:{watch.slot}:{DEBUG_OP}",
        "metadata": {
            "plugin_data": {"plugin_name": "debugger", "content": json.dumps(about).encode()}
        },
        "tensor": {
            "dtype": _DOUBLE,
            "tensor_shape": {"dim": [{"size": len(result)}]},
            "tensor_content": result.astype("<f8").tobytes(),
        },
    }
    # The debugger's events count microseconds, although other events count seconds.
    event = messages().Event(wall_time=microseconds, summary={"value": [value]})
    return bytes(event.SerializeToString())


def core_metadata_event() -> bytes:
    """Return the event that opens a stream. Each call of the op stands for one session run."""
    index = next(_calls)
    about = {
        "global_step": -1,
        "session_run_index": index,
        "executor_step_index": index,
        "input_names": [],
        "output_names": [],
        "target_nodes": [],
    }
    event = messages().Event(wall_time=tick(), log_message={"message": json.dumps(about)})
    return bytes(event.SerializeToString())
