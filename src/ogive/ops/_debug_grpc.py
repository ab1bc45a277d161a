"""The grpc:// debug target: one stream to tensorflow.EventListener for each call of the op."""

import queue
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ogive._base.errors import InvalidArgumentError
from ogive._tensorflow.protos import parse
from ogive.ops._debug_events import DEBUG_OP, Watch, core_metadata_event
from ogive.ops._event_messages import messages

TIMEOUT_SECONDS = 5.0
_OFF, _READ_ONLY, _READ_WRITE = 1, 2, 3

# A listener announces each change once, so later calls depend on this memory.
_switched_on: defaultdict[str, set[tuple[str, int, str]]] = defaultdict(set)


class Listener:
    """The debugger at one URL. Making one only checks the URL; `connect` opens the stream."""

    def __init__(self, url: str) -> None:
        match = re.fullmatch(r"grpc://((?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5}))/?", url)
        if not match or not 0 < int(match[2]) < 2**16:
            raise InvalidArgumentError(f"debug URL {url!r} is not of the form grpc://host:port")
        self._url, self._address = url, match[1]
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def wants(self, watch: Watch) -> bool:
        return (watch.node, watch.slot, DEBUG_OP) in _switched_on[self._url]

    def send(self, event: bytes) -> None:
        self._outbox.put(event)

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Greet the listener and read its reply. On leaving, wait until it has taken everything."""
        try:
            import grpc  # type: ignore[import-untyped, unused-ignore]
        except ImportError as error:
            raise ImportError("grpc:// debug URLs need: pip install 'ogive[grpc]'") from error

        # Without the scheme, gRPC would read a host named "unix" as a scheme of its own.
        with grpc.insecure_channel(f"dns:///{self._address}") as channel:
            send_events = channel.stream_stream("/tensorflow.EventListener/SendEvents")
            self.send(core_metadata_event())
            replies = send_events(iter(self._outbox.get, None))
            try:
                with self._waiting(replies):
                    first = next(replies, None)
                if first is None:
                    raise ConnectionError(f"debug target {self._url} hung up without a reply")
                self._remember(first)
                yield
            finally:
                self._outbox.put(None)
            with self._waiting(replies):
                for reply in replies:
                    self._remember(reply)

    @contextmanager
    def _waiting(self, replies: Any) -> Iterator[None]:
        """Limit one wait. A deadline on the stream would also count the time spent computing."""
        import grpc

        timer = threading.Timer(TIMEOUT_SECONDS, replies.cancel)
        timer.start()
        try:
            yield
        except grpc.RpcError as error:
            cause = f"failed: {error.details()!r}"
            if replies.cancelled():
                cause = f"did not answer within {TIMEOUT_SECONDS:g} seconds"
            raise ConnectionError(f"debug target {self._url} {cause}") from None
        finally:
            timer.cancel()

    def _remember(self, reply: bytes) -> None:
        for change in parse(messages().EventReply, reply, f"the reply of {self._url}").changes:
            key = change.node_name, change.output_slot, change.debug_op
            if change.state in (_READ_ONLY, _READ_WRITE):
                _switched_on[self._url].add(key)
            elif change.state == _OFF:
                _switched_on[self._url].discard(key)
