"""The kernels' source text."""

from importlib.resources import files


def read_source(file: str) -> str:
    """Return a .cu file with its header inlined, since CuPy's disk cache ignores headers."""
    folder = files(__package__)
    header = (folder / "common.cuh").read_text("utf-8").replace("#pragma once", "")
    return (folder / file).read_text("utf-8").replace('#include "common.cuh"', header)
