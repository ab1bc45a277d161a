"""A folder imports only from those above it."""

import ast
import re
from pathlib import Path

import pytest

import ogive

PACKAGE = Path(ogive.__file__).parent
ROOT = Path(__file__).parents[1]
LAYERS = [
    "_base",
    "_format",
    "_kernels",
    "_input",
    "_compute",
    "_binning",
    "_sketch",
    "_tensorflow",
    "_boosting",
    "_moved",
    "__init__",
    "ops",
    "sklearn",
    "dask",
    "_cli",
    "__main__",
]
KERNELS = ["base", "binning", "sketch", "trees", "growing", "tensorflow"]


def imports_of(path):
    """Each dotted name that the file imports from ogive, less the first part."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1:] or ["__init__"] for name in names if name[0] == "ogive")


def layer_of(name):
    return LAYERS.index(name if name in LAYERS else "__init__")


def test_every_module_is_in_a_layer():
    assert {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    } == set(LAYERS)
    assert {path.name for path in (ROOT / "pyx").iterdir()} == set(KERNELS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_above_it(layer):
    paths = [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py*")]
    found = {
        (path.name, name[0]) for path in paths if path.suffix != ".pyc" for name in imports_of(path)
    }
    assert paths
    assert {pair for pair in found if layer_of(pair[1]) > layer_of(layer)} == set()


@pytest.mark.parametrize("folder", KERNELS)
def test_kernels_import_only_those_above_them(folder):
    text = "".join(path.read_text() for path in (ROOT / "pyx" / folder).iterdir())
    used = re.findall(r'(?:ogive\._kernels\.|#include "|extern from ")(\w+)[./]', text)
    assert set(used) - {"Python"} <= set(KERNELS[: KERNELS.index(folder) + 1])
    assert set(re.findall(r"from ogive\.(\w+)", text)) <= {"_base", "_kernels"}


def test_only_dispatch_reaches_the_drivers():
    users = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if path.parent.name not in ("cpu", "gpu")
        and any(name[:2] in (["_compute", "cpu"], ["_compute", "gpu"]) for name in imports_of(path))
    }
    assert users == {"_compute/dispatch.py"}
