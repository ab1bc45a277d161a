"""Every public name has a NumPy-style docstring, and its examples run."""

import doctest
import inspect
import re

import numpy as np
import pytest

import ogive
import ogive.dask
import ogive.prometheus
import ogive.sklearn
import ogive.spark
from ogive import ops


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ogive")


def public_surface():
    """Each public name and its object, less the members that other libraries' classes give."""
    modules = ogive, ops, ogive.dask, ogive.prometheus, ogive.sklearn, ogive.spark
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    found["ResourceHandle"] = type(ops.quantile_stream_resource_handle_op())
    for name, kind in list(found.items()):
        for member in dir(kind) if inspect.isclass(kind) else ():
            value = getattr(kind, member, None)
            is_public = not re.fullmatch(r"_.*|set_\w+_request", member)  # scikit-learn makes those
            if is_public and (isinstance(value, property) or is_ours(value)):
                found[f"{name}.{member}"] = value
    return found


SURFACE = public_surface()


def sections(text):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def faults(thing):
    """What the docstring lacks. A property's example may be its class's."""
    text = inspect.cleandoc(thing.__doc__ or "")
    if not text:
        return ["a docstring"]
    if isinstance(thing, property):
        return []
    found = sections(text)
    lacks = [] if ">>> " in found.get("Examples", "") else ["an example"]
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return lacks
    signature = inspect.signature(thing)
    heads = re.findall(r"^\S[^:\n]*", found.get("Parameters", ""), re.M)
    listed, taken = set(re.findall(r"\w+", " ".join(heads))), set(signature.parameters) - {"self"}
    lacks += [f"the parameter {name}" for name in sorted(taken - listed)]
    lacks += [f"a use for {name}" for name in sorted(listed - taken)]
    if not inspect.isclass(thing) and signature.return_annotation not in (None, signature.empty):
        lacks += [] if "Returns" in found else ["what it returns"]
    return lacks


@pytest.mark.parametrize("name", SURFACE)
def test_docstring(name, tmp_path, monkeypatch):
    assert faults(SURFACE[name]) == []
    if name.startswith("ogive.spark."):
        return  # `make test-spark` runs its example
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "ogive": ogive}
    examples = doctest.DocTestParser().get_doctest(SURFACE[name].__doc__, names, name, None, 0)
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(examples, out=report.append).failed, report


def test_what_a_docstring_lacks_is_found():
    def function(a, b, *, c=1) -> int:
        """Add.

        Parameters
        ----------
        a, d : int
            Not b.
        """

    assert faults(lambda: 0) == faults(property(lambda self: 0)) == ["a docstring"]
    assert faults(function) == [
        "an example",
        "the parameter b",
        "the parameter c",
        "a use for d",
        "what it returns",
    ]
