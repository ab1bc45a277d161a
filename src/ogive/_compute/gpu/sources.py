"""The kernels' source text, and how it is compiled."""

import re
from importlib.resources import files

# Fusing a product with a sum is the compiler's choice, and would change last digits.
OPTIONS = ("--std=c++17", "--fmad=false")


def read_source(file: str) -> str:
    """Return a file with its one header inlined, since CuPy's disk cache ignores headers."""
    text = (files(__package__) / file).read_text("utf-8").replace("#pragma once", "")
    return re.sub(r'#include "(.+)"', lambda header: read_source(header[1]), text)
