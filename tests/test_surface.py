"""What is public is documented and stays as released, and importing it costs no extra."""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from released import surface
from released.cases import FROZEN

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
    program = "import sys, ogive; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = "click cupy dask duckdb google.protobuf grpc pandas polars pyarrow scipy sklearn"
    assert set(heavy.split()).isdisjoint(loaded)


def test_released_calls_and_flags_keep_working():
    released = json.loads((FROZEN / "surface.json").read_text())
    assert surface.breaks(released, surface.describe()) == []


@pytest.mark.parametrize(
    ("function", "works"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, True),
        (lambda a=0, b=1, c=2, **more: 0, True),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_a_signature_may_only_grow(function, works):
    old, new = (
        {"f": {"parameters": surface.parameters(each)}}
        for each in (lambda a, b=1, *, c=2: 0, function)
    )
    assert (not surface.breaks(old, new)) == works


@pytest.mark.parametrize(
    ("options", "works"),
    [
        ([click.Option(["-n", "--number"], default=1), click.Option(["--more"])], True),
        ([click.Option(["-n"], default=1), click.Option(["--more"], required=True)], False),
        ([click.Option(["-n"], default=1), click.Argument(["file"])], False),
        ([click.Option(["--number"], default=1)], False),
        ([click.Option(["-n"], default=2)], False),
    ],
)
def test_a_command_may_only_grow(options, works):
    old, new = (
        surface.describe_command("run", click.Command("run", params=each))
        for each in ([click.Option(["-n"], default=1)], options)
    )
    assert (not surface.breaks(old, new)) == works
