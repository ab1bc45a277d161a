"""A folder imports only from those above it, and no imports form a circle."""

import ast
import graphlib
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
    "_scorecards",
    "_accumulating",
    "_tensorflow",
    "_boosting",
    "_spark",
    "_moved",
    "__init__",
    "ops",
    "sklearn",
    "dask",
    "spark",
    "prometheus",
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


def imports_under(package):
    paths = [*package.rglob("*.py"), *package.rglob("*.pyi")]
    return {path.relative_to(package).with_suffix("").parts: [*imports_of(path)] for path in paths}


def find_circle(imports):
    """Siblings that import each other, if any. `imports` maps modules to the names that they use.

    An import counts between the two siblings, files or folders, where the paths part. So a circle
    of modules always shows, and so does one of folders whose modules form none.
    """
    graph = {}
    for module, names in imports.items():
        for name in map(tuple, names):
            while name and name not in imports and (*name, "__init__") not in imports:
                name = name[:-1]
            target = name if name in imports else (*name, "__init__")
            for depth in range(1, len(module) + 1):
                if module[:depth] != target[:depth]:
                    graph.setdefault(".".join(module[:depth]), set()).add(".".join(target[:depth]))
                    break
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


@pytest.mark.parametrize(
    ("sources", "circle"),
    [
        ({"a/x": "import ogive.a.y", "a/y": "def f():\n from ogive.a.x import g"}, {"a.x", "a.y"}),
        ({"a/x": "import ogive.b.x", "b/x": "", "b/y": "import ogive.a.y", "a/y": ""}, {"a", "b"}),
        ({"a/__init__": "import ogive.a.x", "a/x": "from ogive.a import f"}, {"a.__init__", "a.x"}),
        ({"a/__init__": "import ogive.a.x", "a/x": "from ogive.a import y", "a/y": ""}, set()),
    ],
)
def test_circles_are_found(tmp_path, sources, circle):
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    assert set(find_circle(imports_under(tmp_path)) or ()) == circle


def test_no_modules_or_folders_import_each_other():
    assert find_circle(imports_under(PACKAGE)) is None


def test_no_kernels_import_each_other():
    imports = {}
    for path in (ROOT / "pyx").glob("*/*.p*"):  # a module's .pyx and its .pxd
        names = re.findall(r"from ogive\._kernels\.(\w+)\.(\w+) c?import", path.read_text())
        imports.setdefault((path.parent.name, path.stem), []).extend(names)
    assert find_circle(imports) is None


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
