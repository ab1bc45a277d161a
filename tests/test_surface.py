"""What is public is documented, and importing it costs no extra."""

import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import ogive
from ogive import ops

DOCS = Path(__file__).parents[1] / "docs"


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_public_modules():
    modules = [module.name for module in pkgutil.iter_modules(ogive.__path__)]
    assert public(modules) == {"dask", "ops", "prometheus", "sklearn", "spark"}
    assert public(dir(ogive)) - public(modules) == set(ogive.__all__)
    assert public(dir(ops)) == set(ops.__all__)


def test_every_public_name_is_in_the_reference():
    """Sphinx takes each module's `__all__`, and test_docstrings.py checks what it then finds."""
    pages = "".join(page.read_text() for page in DOCS.glob("reference/*.rst"))
    modules = public(module.name for module in pkgutil.iter_modules(ogive.__path__))
    names = {"ogive", *(f"ogive.{module}" for module in modules)}
    assert set(re.findall(r"automodule:: (\S+)", pages)) == names
    for name in names:
        index = DOCS / ("tensorflow.md" if name == "ogive.ops" else "api.md")
        listed = set(re.findall(r"`(\w+)`", index.read_text()))
        assert set(importlib.import_module(name).__all__) - listed == set()


def test_importing_loads_no_extra():
    program = "import sys; from ogive import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = "click cupy dask duckdb google.protobuf grpc pandas polars prometheus_client"
    heavy += " pyarrow pyspark scipy sklearn"
    assert set(heavy.split()).isdisjoint(loaded)
