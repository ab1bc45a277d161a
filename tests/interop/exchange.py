"""Passes state both ways between ogive and the real TensorFlow 1.15.5, and compares results.

python tests/interop/exchange.py --tensorflow1 PYTHON [--tensorflow2 PYTHON]
"""

import argparse
import contextlib
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from remote import RemoteOps

import ogive
from ogive import ops

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from quantile_wire import assert_within, entries_of  # noqa: E402
from truth import exact_shares  # noqa: E402

EPSILON, QUANTILES, BATCHES, ROWS = 0.01, 100, 200, 10_000


def create(side, name, epsilon, num_quantiles, generate):
    handle = ops.quantile_stream_resource_handle_op() if side is ops else name
    side.create_quantile_accumulator(handle, 0, epsilon, num_quantiles, "", "", 2**40, generate)
    return handle


def feed(side, handle, maker, values, weights, epsilon):
    for batch, batch_weights in zip(values, weights, strict=True):
        made = maker.make_quantile_summaries([batch], [], [], [], batch_weights, epsilon / 2)
        side.quantile_accumulator_add_summaries([handle], 0, made[0])


def hand_over(first, second, label):
    """One side starts a drifting stream. The other takes its state, then its summaries."""
    random = np.random.default_rng(0)
    values = random.normal(np.linspace(0, 3, BATCHES)[:, None], 1, (BATCHES, ROWS)).astype("f4")
    weights = random.exponential(size=values.shape).astype("f4")
    source = create(first, f"{label} source", EPSILON, QUANTILES, True)
    target = create(second, f"{label} target", EPSILON, QUANTILES, True)
    half = BATCHES // 2
    feed(first, source, first, values[:half], weights[:half], EPSILON)
    second.quantile_accumulator_deserialize(target, *first.quantile_accumulator_serialize(source))
    feed(second, target, first, values[half:], weights[half:], EPSILON)

    # The finished stream also goes back, so each side answers for it.
    first.quantile_accumulator_deserialize(source, *second.quantile_accumulator_serialize(target))
    summary = first.quantile_accumulator_flush_summary(source, 0, 1)
    second.quantile_accumulator_flush(target, 0, 1)
    [ready], [buckets] = second.quantile_accumulator_get_buckets([target], 1)

    values, weights, size = values.ravel(), weights.ravel(), len(entries_of(summary))
    assert ready
    assert size < len(values) / 20, "the stream was not pruned"
    assert_within(summary, values, weights, EPSILON, rounding=1e-5)
    below, through = exact_shares(values, weights, buckets)
    shares = np.linspace(0, 1, QUANTILES + 1)
    error = np.maximum(below - shares, shares - through).max()
    assert error <= EPSILON
    print(f"{label}: {len(values):,} rows, {size:,} entries, rank error {error:.5f} <= {EPSILON}")


def small_results(side, seed):
    """Every op's result on a batch small enough that no value is dropped."""
    random = np.random.default_rng(seed)
    n, count = int(random.integers(4, 300)), int(random.choice([0, 1, 2, 3, 7, 49, 98, 255]))
    values = random.normal(size=(n, 1)).round(random.integers(4)).astype("f4")
    values[random.integers(n, size=2), 0] = (-np.inf, np.inf) if seed % 5 == 0 else (0, -0.0)
    weights = random.integers(1, 1 + random.choice([1, 3, 30_000]), n).astype("f4")
    rows = np.sort(random.integers(n, size=n))
    indices = np.stack([rows, np.arange(n)], axis=1)
    batch = [values], [indices], [values[::-1, 0]], [np.array([n, n])], weights
    made = side.make_quantile_summaries(*batch, 1e-4)
    config = struct.pack("<BdBBB", 9, 1e-4, 16, count % 128 + 128, count // 128)
    [dense], [sparse] = side.quantile_buckets(*batch, [config], [config])
    results = [entries_of(made[0][0]), entries_of(made[1][0]), dense, sparse]
    for generate in (False, True):
        # TensorFlow aborts if asked to generate fewer than two quantiles.
        handle = create(side, f"{seed} {generate}", 1e-4, max(count, 2 * generate), generate)
        side.quantile_accumulator_add_summaries([handle, handle], 0, made[0] + made[1])
        side.quantile_accumulator_flush(handle, 0, 1)
        results += side.quantile_accumulator_get_buckets([handle], 1)[1]
    probes = np.append(values[1:, 0], np.float32("nan"))
    [dense], [sparse] = side.quantiles([probes], [probes], [dense], [results[-1]], [indices])
    codes = side.bucketize_with_input_boundaries(probes, results[-1].tolist())
    return [*results, dense, sparse, codes]


def compare_small(tensorflow, n_cases=500):
    for seed in range(n_cases):
        pairs = zip(small_results(ops, seed), small_results(tensorflow, seed), strict=True)
        for index, (ours, theirs) in enumerate(pairs):
            np.testing.assert_array_equal(ours, theirs, f"seed {seed}, result {index}", strict=True)
    print(f"{n_cases} random small batches: every result equals TensorFlow's")


def follow_recipe(tensorflow, python, folder):
    """Run the two blocks of the manual's recipe on a real checkpoint."""
    values = np.random.default_rng(1).normal(size=(400_000, 1)).astype("f4")
    buckets = tensorflow.save_checkpoint(f"{folder}/model.ckpt", "fare_amount", values, 0.01, 100)
    page = (ROOT / "docs" / "tensorflow.md").read_text()
    section = page.split("## Reading a TensorFlow 1 checkpoint")[1]
    export, load = re.findall(r"```py\n(.*?)```", section, re.DOTALL)[:2]
    command = [Path(shutil.which(python)).absolute(), "-c", export]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with contextlib.chdir(folder):
        exec(load, {})
    accumulator = ogive.load(f"{folder}/fare_amount.ogive")
    np.testing.assert_array_equal(accumulator.get_buckets(1)[1], buckets)
    assert_within(accumulator.flush_summary(1, 2), values[200_000:, 0], None, 0.01)
    print("the checkpoint recipe gives TensorFlow's stamp and buckets, and its stream")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorflow1", required=True, help="a Python with TensorFlow 1.15.5")
    parser.add_argument("--tensorflow2", help="reads the checkpoint; by default --tensorflow1 does")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        tensorflow = RemoteOps(options.tensorflow1, log)
        try:
            hand_over(tensorflow, ops, "TensorFlow to ogive")
            hand_over(ops, tensorflow, "ogive to TensorFlow")
            compare_small(tensorflow)
            follow_recipe(tensorflow, options.tensorflow2 or options.tensorflow1, folder)
        except (EOFError, BrokenPipeError):
            log.seek(0)
            sys.exit(f"TensorFlow stopped:\n{log.read()[-3000:]}")
        finally:
            tensorflow.close()


if __name__ == "__main__":
    main()
