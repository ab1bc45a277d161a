import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ogive import Bins, Sketch
from ogive._kernels.base import simd

PATTERNS = {
    "normal": lambda random, n: random.normal(size=n),
    "log-normal": lambda random, n: random.lognormal(0, 8, n),
    "integers": lambda random, n: np.arange(n) - n // 2,
    "far from zero": lambda random, n: 1e9 + random.normal(size=n),
    "clusters": lambda random, n: random.normal(size=n) * 1e-3 + 1e3 * random.integers(-2, 3, n),
    "neighbours": lambda random, n: 1 + np.arange(n) * 2.0**-23,
    "subnormal32": lambda random, n: random.integers(-999, 999, n) * 2.0**-149,
    "subnormal64": lambda random, n: random.integers(-999, 999, n) * 5e-324,
    "huge": lambda random, n: random.uniform(-1, 1, n) * 1.7e308,
    "any bits": lambda random, n: np.nan_to_num(random.integers(0, 2**64, n, "u8").view("f8")),
    "infinite ends": lambda random, n: np.append([-np.inf, np.inf], random.normal(size=n))[:n],
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_against_binary_search(tier, pattern, dtype):
    random = np.random.default_rng(0)
    for n_edges in [*range(10), 15, 16, 17, 127, 254, 255, 256, 3000]:
        edges = np.unique(PATTERNS[pattern](random, n_edges)).astype(float)
        with np.errstate(all="ignore"):
            near = edges.astype(dtype)
            values = [near, np.nextafter(near, dtype("inf")), np.nextafter(near, dtype("-inf"))]
            values += [PATTERNS[pattern](random, 600), [0, -0.0, np.nan, -np.nan, np.inf, -np.inf]]
            values = random.permutation(np.concatenate(values).astype(dtype))
        bins = Bins([edges])
        expected = np.searchsorted(edges, values.astype(float))
        expected[np.isnan(values)] = bins.missing_code
        for size in [*range(1, 34, 4), 511, 512, 513, len(values)]:
            np.testing.assert_array_equal(bins.transform(values[:size]), expected[:size])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(15, 3), (16, 4), (17, 5), (4200, 33), (2100, 130), (99, 257)])
@pytest.mark.parametrize("order", "CF")
def test_tiles_of_any_shape(tier, dtype, shape, order):
    values = np.random.default_rng(1).integers(0, 200, shape)
    bins = Bins([np.arange(200) + column for column in range(shape[1])])
    np.testing.assert_array_equal(
        bins.transform((values + np.arange(shape[1])).astype(dtype, order)), values
    )


@pytest.mark.parametrize("max_bins", [2, 16, 17, 255])
def test_missing_values_get_their_code_among_bytes(tier, max_bins):
    values = np.random.default_rng(2).normal(size=1000)
    values[::7] = np.nan
    bins = Sketch().update(values).bins(max_bins=max_bins)
    for column in (values, values.astype(np.float32)):
        expected = np.where(np.isnan(column), max_bins, np.searchsorted(bins.edges[0], column))
        np.testing.assert_array_equal(bins.transform(column), expected)


def test_the_environment_forces_a_tier():
    command = [sys.executable, "-c", "import ogive; print(ogive.kernel_tier())"]
    for name, answer in [("portable", "portable\n"), ("sse9", "OGIVE_SIMD must be")]:
        environment = {**os.environ, "OGIVE_SIMD": name}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert answer in result.stdout + result.stderr


@pytest.mark.skipif(
    "avx2" not in simd.available_tiers() or not Path("/usr/include/simde").is_dir(),
    reason="needs SIMDe (libsimde-dev) and AVX2",
)
def test_the_avx512_tree_under_emulation(tmp_path):
    here = Path(__file__).parent
    sources = [f"-I{here.parents[1] / 'pyx'}", here / "avx512_emulated.c", "-lm"]
    subprocess.run(["cc", "-O1", "-w", "-mavx2", *sources, "-o", tmp_path / "tree"], check=True)
    result = subprocess.run(tmp_path / "tree", capture_output=True, text=True)
    assert result.stdout == "0 wrong of 442368\n"
