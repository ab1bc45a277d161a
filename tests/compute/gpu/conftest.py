"""`cupy` is the real one if OGIVE_TEST_GPU=1, and otherwise a stand-in that runs on the host."""

import gc
import importlib
import os
import sys
import types

import pytest
from compute.gpu import host_arrays, host_kernels

ON_HARDWARE = os.environ.get("OGIVE_TEST_GPU") == "1"

host_arrays.Device.attributes = host_kernels.ATTRIBUTES
STAND_IN = types.ModuleType("cupy")
vars(STAND_IN).update(
    host_arrays.FUNCTIONS,
    ndarray=host_arrays.ndarray,
    RawModule=host_kernels.RawModule,
    cuda=types.SimpleNamespace(Device=host_arrays.Device, get_current_stream=host_arrays.Stream),
)


@pytest.fixture
def cupy(monkeypatch):
    if not ON_HARDWARE:
        monkeypatch.setitem(sys.modules, "cupy", STAND_IN)
        yield STAND_IN
        return
    real = importlib.import_module("cupy")
    # Work that strayed to the default stream would not wait for this one.
    with real.cuda.Stream(non_blocking=True):
        yield real


@pytest.fixture
def downloaded(cupy):
    """The sizes of the copies made to the host."""
    if ON_HARDWARE:
        pytest.skip("only the stand-in counts copies")
    host_arrays.downloaded.clear()
    return host_arrays.downloaded


@pytest.fixture
def releases(cupy):
    """For each DLPack import that was given back, whether work on it might still have run."""
    if ON_HARDWARE:
        pytest.skip("only the stand-in watches imports")
    gc.collect()
    host_arrays.releases.clear()
    return host_arrays.releases


@pytest.fixture
def second_device(cupy):
    if ON_HARDWARE and cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    return cupy.cuda.Device(1)
