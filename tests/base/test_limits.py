"""Each request is past a stated limit, and must be refused by a process with little memory."""

import subprocess
import sys

import pytest

REQUESTS = {
    "Sketch().update(np.broadcast_to(0.0, (9, 2**24 + 1)))": "16,777,216 columns",
    "Sketch().update(sparse.coo_array((9, 2**40)))": "16,777,216 columns",
    "Sketch().update([1.0]).bins(10**9)": "65,535",
    "Sketch(n_threads=10**6)": "1,024",
    "Bins([[0.0]], max_bins=2**16)": "65,535",
    "Histogram(Bins([[]] * 1000, max_bins=255), 10**6)": "268,435,456",
    "ops.boosted_trees_make_stats_summary([0], [[1]], [[1]], [[0]], 10**6, 60_000)": "268,435,456",
    "ops.merge_summary([bytes(2**27)] * 17)": "2 GiB",
    "ops.bucketize_with_input_boundaries(np.broadcast_to(0.0, 2**48), [1])": "too large",
    "QuantileAccumulator(0, 0.1, 10**10, generate_quantiles=True)": "1,048,576",
    "Booster(n_trees=10**9)": "1,000,000",
    "Booster(max_depth=33)": "32",
    "Booster('softmax').fit([[0], [1]], [0, 10**9])": "999",
    "Booster(max_bins=60_000).fit(np.eye(300), np.ones(300))": "16,777,216",
}
PROGRAM = """
import resource, sys
import numpy as np
from scipy import sparse
from ogive import *
from ogive import ops

with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for request in sys.argv[1:]:
    try:
        eval(request)
        print("accepted")
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_past_a_limit_is_refused_under_a_memory_cap():
    command = [sys.executable, "-c", PROGRAM, *REQUESTS]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    for (request, limit), answer in zip(REQUESTS.items(), result.stdout.splitlines(), strict=True):
        assert limit in answer, request
