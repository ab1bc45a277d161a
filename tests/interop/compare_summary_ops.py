"""Compares the count and summary ops with a real TensorFlow 2, on seeded random and hard inputs.

Usage: python tests/interop/compare_summary_ops.py PYTHON_WITH_TENSORFLOW_2

It is not part of the default tests. It starts itself in that interpreter, to make the same calls
there, to read ogive's dump files, and to run TensorFlow's debug server on loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

# TensorFlow has no numeric summary of the first.
DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def draw(random, dtype, special):
    shape = random.integers(0, random.choice([4, 40, 300]), random.integers(0, 3))
    values = np.array(random.standard_cauchy(shape) * 10.0 ** random.integers(-14, 21))
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        return random.integers(max(info.min, -random.choice([3, 2**62])), info.max, shape, dtype)
    values = np.where(
        random.random(shape) < random.choice([0, 0.2]), random.choice(special, shape), values
    )
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def cases(random):
    bounds = [-np.inf, np.inf, np.nan, 0, 0.1, -1, 1, 1e-3, 1e10]
    for _ in range(1000):
        special = [np.nan, np.inf, -np.inf, 0, -0.0, 0.1, 1, -1]
        arguments = {"input": draw(random, random.choice(DTYPES[1:]), special), "tensor_name": "t"}
        arguments["lower_bound"], arguments["upper_bound"] = random.choice(bounds, 2).tolist()
        yield "debug_numeric_summary", arguments
    yield "debug_numeric_summary", {"input": np.array([True, False]), "tensor_name": "t:3"}
    yield "debug_numeric_summary", {"input": np.ones(2), "tensor_name": "t", "gated_grpc": True}
    yield "debug_numeric_summary", {"input": np.ones(2), "tensor_name": "t:x"}

    for _ in range(1000):
        values = draw(random, random.choice(DTYPES), [0, -0.0, 1e-12, -1e-12, 1.1e-12, 1e20])
        yield "histogram_summary", {"tag": "é", "values": values}
    yield "histogram_summary", {"tag": "", "values": random.standard_normal(3_000_000)}

    for _ in range(200):
        values = draw(random, random.choice(DTYPES), [np.nan, np.inf, 0, -0.0])
        values = values[:5] if values.ndim else values
        tags = np.array([f"t{k % 7}" for k in range(values.size)], object).reshape(values.shape)
        yield "scalar_summary", {"tags": tags, "values": values}

    for _ in range(1000):
        splits = np.cumsum([0, *random.integers(0, random.choice([3, 300]), random.integers(1, 9))])
        values = random.zipf(random.choice([1.05, 2]), splits[-1]) % random.choice([9, 2**31 - 1])
        weights = random.normal(0, 9, random.choice([0, len(values)]))
        arguments = {
            "splits": splits,
            "values": values.astype(random.choice(["i4", "i8"])),
            "weights": weights.astype(random.choice(["i4", "i8", "f4", "f8"])),
            "binary_output": random.random() < 0.2,
        }
        lengths = random.choice([-1, -1, 0, 1, 5, 5000], 2).tolist()
        arguments["minlength"], arguments["maxlength"] = lengths
        yield "ragged_count_sparse_output", arguments


def merges(random, summaries):
    for _ in range(500):
        inputs = [summaries[k] for k in random.integers(0, len(summaries), random.integers(1, 4))]
        if random.random() < 0.2:
            inputs[0] = inputs[0][: random.integers(0, len(inputs[0]) + 1)]
        yield "merge_summary", {"inputs": inputs}


def compare_calls(ops, ask, calls):
    """Return the messages that the calls made."""
    made, count = [], 0
    for count, (op, arguments) in enumerate(calls, 1):
        theirs = ask("call", op, arguments)
        try:
            ours = getattr(ops, op)(**arguments)
        except ValueError:
            ours = None
        where = f"call {count}: {op}({arguments})"
        if ours is None or theirs is None or isinstance(ours, bytes):
            assert type(ours) is type(theirs) and ours == theirs, where
            made += [ours] if ours else []
        elif isinstance(ours, tuple):
            for got, expected in zip(ours, theirs, strict=True):
                np.testing.assert_array_equal(got, expected, where, strict=True)
        else:
            np.testing.assert_allclose(ours[10:12], theirs[10:12], 1e-9, err_msg=where)
            ours[10:12] = theirs[10:12]
            np.testing.assert_array_equal(ours, theirs, where)
    print(f"{count} calls agree")
    return made


def compare_dumps(ops, ask, folder):
    arguments = {"input": np.float32([1, np.nan]), "device_name": "/job:a/cpu:0"}
    arguments["tensor_name"] = "layer/w:2"
    result = ops.debug_numeric_summary(**arguments, debug_urls=[f"file://{folder}/ours"])
    ask("call", "debug_numeric_summary", arguments | {"debug_urls": [f"file://{folder}/theirs"]})
    found = []
    for root in (folder / "ours", folder / "theirs"):
        (path,) = (path for path in root.rglob("*") if path.is_file())
        tensor, wall_time, *rest = ask("read_dump", str(path))
        np.testing.assert_array_equal(tensor, result)
        stem, microseconds = str(path.relative_to(root)).rsplit("_", 1)
        assert wall_time == int(microseconds)
        found.append((stem, rest))
    assert found[0] == found[1], found
    print("the dump files agree")


def compare_server(ops, ask):
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    url = ask("listen")
    sizes = []
    for request in (None, "request_watch", None, "request_unwatch"):
        if request:
            ask("request", request)
        sizes.append(ops.debug_numeric_summary([1, 3], "", "w:1", [url], gated_grpc=True).size)
    assert sizes == [0, 15, 15, 0], sizes
    assert [tensor[10] for tensor in ask("received")] == [2, 2]
    print("TensorFlow's debug server receives and gates")


class TensorFlow:
    """What runs in the other interpreter."""

    def call(self, op, arguments):
        import tensorflow as tf

        try:
            result = getattr(tf.raw_ops, op.title().replace("_", ""))(**arguments)
        except tf.errors.InvalidArgumentError:
            return None
        return [part.numpy() for part in result] if isinstance(result, tuple) else result.numpy()

    def other_summaries(self):
        import tensorflow as tf

        # This op runs only in a graph.
        pixels = tf.zeros([2, 3, 3, 1])
        image = tf.function(lambda: tf.raw_ops.ImageSummary(tag="image", tensor=pixels))()
        audio = tf.raw_ops.AudioSummaryV2(tag="audio", tensor=tf.zeros([1, 9]), sample_rate=8e3)
        about = b"\x12\x04note"
        text = tf.raw_ops.TensorSummaryV2(tag="text", tensor="a", serialized_summary_metadata=about)
        return [part.numpy() for part in (image, audio, text, tf.raw_ops.TensorSummary(tensor=[1]))]

    def read_dump(self, path):
        from tensorflow.core.util.event_pb2 import Event
        from tensorflow.python.debug.lib.debug_data import load_tensor_from_event_file

        event = Event.FromString(Path(path).read_bytes())
        value = event.summary.value[0]
        plugin = value.metadata.plugin_data
        about = value.tag, value.node_name, plugin.plugin_name, json.loads(plugin.content)
        return load_tensor_from_event_file(path), event.wall_time, *about

    def listen(self):
        import grpc
        from tensorflow.python.debug.lib import (
            debug_data,
            debug_service_pb2_grpc,
            grpc_debug_server,
        )

        tensors = self.tensors = []

        class Handler:
            def on_core_metadata_event(self, event):
                debug_data.extract_core_metadata_from_event_proto(event)

            def on_value_event(self, event):
                tensors.append(debug_data.load_tensor_from_event(event))

        self.servicer = grpc_debug_server.EventListenerBaseServicer(0, Handler)
        self.server = grpc.server(ThreadPoolExecutor(2))
        debug_service_pb2_grpc.add_EventListenerServicer_to_server(self.servicer, self.server)
        port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()
        return f"grpc://127.0.0.1:{port}"

    def request(self, method):
        getattr(self.servicer, method)("w", 1, "DebugNumericSummary")

    def received(self):
        self.server.stop(None).wait()
        return self.tensors


def serve(pipe):
    peer = TensorFlow()
    for method, *arguments in iter(pipe.recv, None):
        pipe.send(getattr(peer, method)(*arguments))


def main(python):
    from ogive import ops

    def ask(*request):
        pipe.send(request)
        return pipe.recv()

    pipe, far_end = Pipe()
    command = [python, __file__, "--serve", str(far_end.fileno())]
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    with subprocess.Popen(command, pass_fds=[far_end.fileno()], env=quiet), pipe:
        far_end.close()
        random = np.random.default_rng(0)
        summaries = compare_calls(ops, ask, cases(random))
        compare_calls(ops, ask, merges(random, summaries + 200 * ask("other_summaries")))
        with tempfile.TemporaryDirectory() as folder:
            compare_dumps(ops, ask, Path(folder))
        compare_server(ops, ask)
        pipe.send(None)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--serve", descriptor]:
            serve(Connection(int(descriptor)))
        case [python]:
            main(python)
        case _:
            sys.exit(__doc__)
