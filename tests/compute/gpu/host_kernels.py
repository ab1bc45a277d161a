"""Builds the .cu files for the host, and runs them behind CuPy's RawModule interface."""

import ctypes
import os
import random
import shlex
import struct
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
from compute.gpu import host_arrays
from compute.gpu.instances import FOLDER, INSTANCES

# A small device, so that modest inputs span several blocks and outgrow shared memory.
ATTRIBUTES = {"MaxSharedMemoryPerBlockOptin": 64 * 1024, "MultiProcessorCount": 3}
EXPRESSIONS = [expression for each in INSTANCES.values() for expression in each]
orders = random.Random(0)  # seeds each launch's order of blocks and threads
_one_launch = threading.Lock()


@cache
def library():
    lines = [f'#include "{Path(__file__).with_name("cuda_on_host.h")}"']
    lines += [f'#include "{FOLDER / file}"' for file in INSTANCES]
    for number, expression in enumerate(EXPRESSIONS):
        lines.append(
            f'extern "C" const char* signature_{number}() {{ return signature({expression}); }}\n'
            f'extern "C" bool run_{number}(const unsigned* shape, const long long* words) '
            f"{{ return run({expression}, shape, words); }}"
        )
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "kernels.cpp"), Path(folder, "kernels.so")
        source.write_text("\n".join(lines))
        options = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-ffp-contract=off"]
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        subprocess.run([*compiler, *options, "-shared", "-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


class RawModule:
    def __init__(self, *, code, options, name_expressions):
        assert isinstance(options, tuple) and "#include" not in code
        self.names = name_expressions

    def get_function(self, name):
        assert name in self.names
        return RawKernel(name)


class RawKernel:
    max_threads_per_block = 32

    def __init__(self, name):
        self.name, self.device = name, host_arrays.Device()
        self.max_dynamic_shared_size_bytes = 48 * 1024
        signature = library()[f"signature_{EXPRESSIONS.index(name)}"]
        signature.restype = ctypes.c_char_p
        self.parameters = signature().decode().split()
        self.run = library()[f"run_{EXPRESSIONS.index(name)}"]
        self.run.restype = ctypes.c_bool

    def __call__(self, grid, block, args, *, shared_mem=0):
        assert self.device.id == host_arrays.Device().id, "attributes are set for each device"
        assert 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16
        assert 0 < block[0] * block[1] <= self.max_threads_per_block
        most_shared = ATTRIBUTES["MaxSharedMemoryPerBlockOptin"]
        assert 0 <= shared_mem <= self.max_dynamic_shared_size_bytes <= most_shared
        assert isinstance(args, tuple)
        words = b"".join(_word(*pair) for pair in zip(self.parameters, args, strict=True))
        with _one_launch:
            shape = (ctypes.c_uint * 6)(*grid, *block, shared_mem, orders.getrandbits(31))
            is_sound = self.run(shape, words)
        assert is_sound, "the kernel wrote past its shared memory, or a thread missed a barrier"


def _word(parameter, argument):
    """Pack an argument as CuPy would. CuPy checks none of these types: the kernel reads garbage."""
    if not parameter.startswith("*"):
        assert isinstance(argument, np.generic) and argument.dtype == parameter
        return argument.tobytes()
    assert argument is not None, "CuPy passes garbage for None, not a null pointer"
    if isinstance(argument, np.uintp):
        return argument.tobytes()
    assert isinstance(argument, host_arrays.ndarray)
    assert argument.dtype == np.dtype(parameter[1:]), (parameter, argument.dtype)
    return struct.pack("P", host_arrays.memory_of(argument).ctypes.data)
