"""What is public is documented, and importing it costs no extra."""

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
    assert public(modules) == {"dask", "ops", "sklearn"}
    assert public(dir(ogive)) - public(modules) == set(ogive.__all__)
    assert public(dir(ops)) == set(ops.__all__)


def test_every_public_name_is_documented():
    classes = [ogive.Sketch, ogive.Bins, ogive.Histogram, ogive.QuantileAccumulator, ogive.Booster]
    names = {*ogive.__all__}.union(*(public(dir(each)) for each in classes))
    assert names - set(re.findall(r"[`.](\w+)", (DOCS / "api.md").read_text())) == set()
    assert set(ops.__all__) - set(re.findall(r"\w+", (DOCS / "tensorflow.md").read_text())) == set()


def test_importing_loads_no_extra():
    program = "import sys, ogive; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = "click cupy dask duckdb google.protobuf grpc pandas polars pyarrow scipy sklearn"
    assert set(heavy.split()).isdisjoint(loaded)
