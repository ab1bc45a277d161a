import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from ogive import InvalidArgumentError, ops
from ogive.ops import _debug_grpc

summarize = ops.debug_numeric_summary
OFF, READ_ONLY, READ_WRITE = 1, 2, 3


def dumps(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def check_event(event, result, device, node, slot):
    (value,) = event.summary.value
    assert (value.tag, value.node_name) == (node, f"{node}:{slot}:DebugNumericSummary")
    np.testing.assert_array_equal(make_ndarray(value.tensor), result, strict=True)
    assert value.metadata.plugin_data.plugin_name == "debugger"
    about = {"device": device, "outputSlot": slot, "numChunks": 1, "chunkIndex": 0}
    assert json.loads(value.metadata.plugin_data.content) == about


def test_dump_file(tmp_path):
    device = "/job:a/device:CPU:0"
    result = summarize([1, np.nan], device, "layer/w:2", [f"file://{tmp_path}/new"])
    (path,) = dumps(tmp_path)
    pattern = r"new/_tfdbg_device_,job_a,device_CPU_0/layer/w_2_DebugNumericSummary_(\d{16})"
    event = Event.FromString(path.read_bytes())
    assert event.wall_time == int(re.fullmatch(pattern, str(path.relative_to(tmp_path)))[1])
    check_event(event, result, device, "layer/w", 2)


def test_dumps_in_one_microsecond_are_all_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 10**18)
    for _ in range(3):
        summarize(1, tensor_name="t", debug_urls=f"file://{tmp_path}")
    assert len(dumps(tmp_path)) == 3


@pytest.mark.parametrize("name", ["", ":0", "../../x", "a/../../../x", "{}/x", "a\0b"])
def test_no_tensor_name_leaves_the_folder(tmp_path, name):
    urls = [f"file://{tmp_path}/a/b"]
    with pytest.raises(InvalidArgumentError, match="tensor_name"):
        summarize(1, tensor_name=name.format(tmp_path), debug_urls=urls)
    assert not list(tmp_path.iterdir())


def test_a_bad_url_stops_every_dump(tmp_path):
    with pytest.raises(InvalidArgumentError):
        summarize(1, tensor_name="t", debug_urls=[f"file://{tmp_path}", "dumps"])
    assert not dumps(tmp_path)


@pytest.mark.parametrize(("value", "sent"), [(1, 0), (np.nan, 1), (-np.inf, 1), (5, 1)])
def test_muting(tmp_path, value, sent):
    result = summarize(value, "", "t", [f"file://{tmp_path}"], upper_bound=5, mute_if_healthy=True)
    assert (len(result), len(dumps(tmp_path))) == (14, sent)


def change(state, node="t", slot=0, op="DebugNumericSummary"):
    """An EventReply, encoded here so that it does not depend on ogive's descriptors."""
    body = bytes([8, state, 18, len(node), *node.encode(), 24, slot, 34, len(op), *op.encode()])
    return bytes([10, len(body)]) + body


class Debugger:
    """A real gRPC server that answers each event with the next of `replies`; None hangs up."""

    def __init__(self):
        self.events, self.replies, self.answering = [], [], threading.Event()
        self.answering.set()
        method = grpc.stream_stream_rpc_method_handler(self.send_events, Event.FromString)
        service = grpc.method_handlers_generic_handler(
            "tensorflow.EventListener", {"SendEvents": method}
        )
        self.server = grpc.server(ThreadPoolExecutor(4), [service])
        self.url = f"grpc://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def send_events(self, events, _):
        for event in events:
            self.events.append(event)
            self.answering.wait()
            reply = self.replies.pop(0) if self.replies else b""
            if reply is None:
                return
            yield reply

    def tensors(self):
        return [event for event in self.events if event.HasField("summary")]


@pytest.fixture
def debugger(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    debugger = Debugger()
    yield debugger
    debugger.answering.set()
    debugger.server.stop(None).wait()
    _debug_grpc._switched_on.clear()


def test_stream_holds_the_metadata_then_the_result(debugger):
    result = summarize([[1, 2]], "/cpu:0", "w:1", [debugger.url])
    greeting, event = debugger.events
    assert json.loads(greeting.log_message.message).keys() == {
        *("global_step", "session_run_index", "executor_step_index"),
        *("input_names", "output_names", "target_nodes"),
    }
    check_event(event, result, "/cpu:0", "w", 1)


def test_a_muted_result_is_not_streamed(debugger):
    assert len(summarize(1, "", "t", [debugger.url], mute_if_healthy=True)) == 14
    assert not debugger.tensors()


def test_gating_follows_the_replies(debugger):
    def is_sent(*replies):
        debugger.replies[:], debugger.events[:] = replies, []
        result = summarize(1, "", "t", [debugger.url], gated_grpc=True)
        assert (result.shape, result.dtype) == ((14 * len(debugger.tensors()),), np.float64)
        return bool(result.size)

    assert not is_sent()
    assert not is_sent(change(READ_ONLY, node="u") + change(READ_ONLY, slot=1))
    assert not is_sent(change(READ_ONLY, op="DebugIdentity"))
    assert is_sent(change(READ_ONLY))
    assert is_sent()
    assert not is_sent(change(OFF))
    assert is_sent(change(READ_WRITE), change(OFF))
    assert not is_sent()


def test_gates_belong_to_one_url_and_never_to_a_file(debugger, tmp_path):
    debugger.replies.append(change(READ_ONLY))
    other = Debugger()
    try:
        summarize(1, "", "t", [debugger.url, other.url], gated_grpc=True)
        result = summarize(1, "", "t", [other.url, f"file://{tmp_path}"], gated_grpc=True)
    finally:
        other.server.stop(None).wait()
    assert (len(debugger.tensors()), len(other.tensors()), len(dumps(tmp_path))) == (1, 0, 1)
    assert len(result) == 14


def test_threads_share_a_listener(debugger):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: summarize(k, "", f"t{k}", [debugger.url]), range(12)))
    means = {
        e.summary.value[0].tag: make_ndarray(e.summary.value[0].tensor)[10]
        for e in debugger.tensors()
    }
    assert means == {f"t{k}": k for k in range(12)}


def test_a_malformed_reply(debugger):
    debugger.replies.append(b"\xff\xff")
    with pytest.raises(InvalidArgumentError, match=debugger.url):
        summarize(1, "", "t", [debugger.url])


def test_a_listener_that_hangs_up(debugger):
    debugger.replies.append(None)
    with pytest.raises(ConnectionError, match="hung up"):
        summarize(1, "", "t", [debugger.url])


def test_a_silent_listener_times_out(debugger, monkeypatch):
    monkeypatch.setattr(_debug_grpc, "TIMEOUT_SECONDS", 0.2)
    debugger.answering.clear()
    with pytest.raises(ConnectionError, match=f"{debugger.url} did not answer"):
        summarize(1, "", "t", [debugger.url])


def test_a_refused_connection(tmp_path, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    with socket.socket() as reserved:  # bound, so that nobody else has the port, but not listening
        reserved.bind(("127.0.0.1", 0))
        url = f"grpc://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=url):
            summarize(1, "", "t", [f"file://{tmp_path}", url])
    assert not dumps(tmp_path)
