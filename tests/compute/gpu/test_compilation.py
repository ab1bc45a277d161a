"""What the real CuPy and NVRTC can tell without a device."""

import inspect
import re

import pytest
from compute.gpu import host_arrays, host_kernels
from compute.gpu.instances import FOLDER, INSTANCES

from ogive._compute.gpu.sources import OPTIONS, read_source

real = pytest.importorskip("cupy")


def compile_with_nvrtc(source, expressions, *options):
    """Return the PTX, and the machine code if the architecture is a real one."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        for expression in expressions:
            nvrtc.addNameExpression(program, expression)
        try:
            # CuPy adds the last two.
            given = (*OPTIONS, *options, "-ftz=true", "--device-as-default-execution-space")
            nvrtc.compileProgram(program, given)
        finally:
            assert not nvrtc.getProgramLog(program).strip()
        assert all(nvrtc.getLoweredName(program, expression) for expression in expressions)
        return nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("file", sorted(path.name for path in FOLDER.glob("*.cu")))
def test_every_instance_compiles_and_keeps_subnormals(file):
    ptx, machine_code = compile_with_nvrtc(read_source(file), INSTANCES[file], "-arch=sm_90")
    assert machine_code and ptx.count(".entry") == len(INSTANCES[file])
    assert ".ftz" not in ptx
    assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx), "a sum depends on the threads' order"
    assert not re.search(r"\.local\b", ptx), "an array has left the registers"


@pytest.mark.parametrize("file", INSTANCES)
def test_each_file_compiles_alone_for_an_old_card(file):
    source = (FOLDER / file).read_text()
    assert compile_with_nvrtc(source, INSTANCES[file][:1], "-arch=sm_75", f"-I{FOLDER}")[1]


def test_the_stand_in_has_nothing_that_cupy_lacks():
    for name in [*host_arrays.FUNCTIONS, *host_arrays.OPERATORS]:
        assert callable(getattr(real, name))
    for function in (host_arrays.asarray, host_arrays.ascontiguousarray, host_arrays.empty):
        ours = list(inspect.signature(function).parameters)
        theirs = list(inspect.signature(getattr(real, function.__name__)).parameters)
        assert ours == theirs[: len(ours)]
    for name in dir(host_arrays.ndarray([0])):
        assert name.startswith("_") or hasattr(real.ndarray, name)
    assert hasattr(real.cuda.MemoryPointer, "device") and hasattr(real.cuda.Stream, "synchronize")
    assert callable(real.cuda.get_current_stream) and real.ndarray.__weakrefoffset__
    for name in ("max_threads_per_block", "max_dynamic_shared_size_bytes"):
        assert hasattr(real.RawKernel, name)
    for name in host_kernels.ATTRIBUTES:
        assert hasattr(real.cuda.runtime, f"cudaDevAttr{name}")
