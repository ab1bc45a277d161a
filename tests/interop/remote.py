"""Calls TensorFlow 1.15's quantile ops in another interpreter, which runs this file.

It needs Python 3.7, so values travel as plain pickles that hold no NumPy object.
"""

import functools
import pickle
import subprocess
import sys

import numpy as np


def pack(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return {"dtype": value.dtype.str, "shape": value.shape, "data": value.tobytes()}
    return [pack(item) for item in value] if isinstance(value, (list, tuple)) else value


def unpack(value):
    if isinstance(value, dict):
        return np.frombuffer(value["data"], value["dtype"]).reshape(value["shape"])[()]
    return [unpack(item) for item in value] if isinstance(value, list) else value


def send(value, pipe):
    pickle.dump(pack(value), pipe, protocol=4)
    pipe.flush()


class RemoteOps:
    """Has each op as a method with positional arguments. A handle is its shared name."""

    def __init__(self, python, log):
        self.child = subprocess.Popen(
            [python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
        )

    def __getattr__(self, op):
        return functools.partial(self.call, op)

    def call(self, op, *arguments):
        send([op, arguments], self.child.stdin)
        return unpack(pickle.load(self.child.stdout))

    def close(self):
        self.child.communicate()


def save_checkpoint(path, name, values, epsilon, num_quantiles):
    """Checkpoint an accumulator that has flushed one half of the values and holds the other."""
    import tensorflow as tf
    from tensorflow.contrib.boosted_trees.python.ops.quantile_ops import QuantileAccumulator

    with tf.Graph().as_default(), tf.Session() as session:
        accumulator = QuantileAccumulator(0, epsilon, num_quantiles, name=name)
        session.run(accumulator.initializer)
        first, second = np.split(values, 2)
        session.run(accumulator.add_summary(0, first, np.ones_like(first)))
        session.run(accumulator.flush(0, 1))
        session.run(accumulator.add_summary(1, second, np.ones_like(second)))
        tf.train.Saver().save(session, path)
        return session.run(accumulator.get_buckets(1))[1]


def serve():
    replies, sys.stdout = sys.stdout.buffer, sys.stderr  # importing contrib prints a notice
    import tensorflow as tf
    from tensorflow.contrib.boosted_trees.python.ops import quantile_ops

    def with_handles(value):
        if isinstance(value, list):
            return [with_handles(item) for item in value]
        is_handle = isinstance(value, str) and value
        return quantile_ops.quantile_stream_resource_handle_op("", value) if is_handle else value

    def evaluate(result):
        return result.numpy() if tf.is_tensor(result) else result

    tf.enable_eager_execution()
    while sys.stdin.buffer.peek(1):
        op, arguments = unpack(pickle.load(sys.stdin.buffer))
        if op == "save_checkpoint":
            send(save_checkpoint(*arguments), replies)
        else:
            result = getattr(quantile_ops, op)(*with_handles(arguments))
            send(tf.nest.map_structure(evaluate, result), replies)


if __name__ == "__main__":
    serve()
