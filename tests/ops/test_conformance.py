"""Replays calls recorded from TensorFlow 1.15.5 and 2.22.0.

A scenario is a list of calls that share state. A call has `op`, `args`, and `result` or `raises`
if it is compared. {"call": n} stands for what call n returned.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from quantile_wire import entries_of

import ogive
from ogive import ops

RECORDINGS = sorted((Path(__file__).parents[1] / "data").glob("tensorflow-*.json.gz"))
SCENARIOS = [item for path in RECORDINGS for item in json.loads(gzip.decompress(path.read_bytes()))]
# These sum in another order than TensorFlow. All other results must be equal.
TOLERANCES = {"boosted_trees_make_stats_summary": 1e-6, "debug_numeric_summary": 1e-9}


def build(recorded, earlier=()):
    match recorded:
        case [*items]:
            return [build(item, earlier) for item in items]
        case {"call": index}:
            return earlier[index]
        case {"hex": text}:
            return bytes.fromhex(text)
        case {"dtype": dtype, "shape": shape, "data": data}:
            return np.array(data, dtype).reshape(shape)
    return recorded


def check(result, recorded, tolerance):
    match recorded:
        case [*items]:
            for pair in zip(result, items, strict=True):
                check(*pair, tolerance)
        case {"fields": fields}:
            for name, item in fields.items():
                check(getattr(result, name), item, tolerance)
        case {"entries": entries}:
            assert entries_of(result).tolist() == entries
        case {"hex": text}:
            assert result.hex() == text
        case _:
            result, expected = np.asarray(result), build(recorded)
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if tolerance:
                np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(result, expected)


def test_every_recording_is_present():
    assert len(SCENARIOS) == 245


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_recording(scenario, request):
    results = []
    for call in scenario["calls"]:
        op = getattr(ops, call["op"])
        arguments = {name: build(value, results) for name, value in call["args"].items()}
        if call.get("raises"):
            with pytest.raises(ogive.InvalidArgumentError):
                op(**arguments)
            results.append(None)
            continue
        results.append(op(**arguments))
        if op is ops.quantile_stream_resource_handle_op:
            request.addfinalizer(results[-1].destroy)
        if "result" in call:
            check(results[-1], call["result"], TOLERANCES.get(call["op"], 0))
