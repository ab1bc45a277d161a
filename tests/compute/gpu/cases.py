"""Inputs that the GPU tests share."""

import numpy as np
import pytest

# Each takes a row-major array, on the host or the device, and gives a view.
LAYOUTS = {
    "rows": lambda x, xp: x,
    "columns": lambda x, xp: xp.ascontiguousarray(x.T).T,
    "strided": lambda x, xp: x[1::2, ::2],
    "reversed": lambda x, xp: x[::-1, ::-1],
}


def awkward(dtype):
    limits = np.finfo(dtype)
    small = limits.smallest_subnormal
    sizes = np.array([0, small, 2 * small, limits.tiny - small, limits.tiny, 1, limits.max, np.inf])
    return np.concatenate([sizes, -sizes, [np.nan, -np.nan]]).astype(dtype)


def make_table(n_rows, n_columns, dtype=np.float32):
    """Continuous and repetitive columns, with awkward values strewn over them."""
    random = np.random.default_rng(n_rows)
    table = random.normal(size=(n_rows, n_columns)).astype(dtype)
    table[:, 1::3] = table[:, 1::3].round()
    strewn = random.random(table.shape) < 0.05
    table[strewn] = random.choice(awkward(dtype), strewn.sum())
    return table


def assert_same_refusal(cupy, call, *arrays):
    with pytest.raises((ValueError, TypeError)) as on_host:
        call(*arrays)
    with pytest.raises(on_host.type) as on_device:
        call(*map(cupy.asarray, arrays))
    assert str(on_device.value) == str(on_host.value)
