"""The public signatures and flags as plain data, and what a change to them would break."""

import contextlib
import inspect
import runpy
from unittest import mock

import click
from released.cases import make_objects

import ogive
import ogive.dask
import ogive.sklearn
from ogive import ops

OPERATORS = {"__add__", "__sub__", "__eq__", "__hash__"}
POSITIONAL = {"POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"}


def public_things():
    """What the modules export, and the classes that users only meet in results."""
    modules = ogive, ops, ogive.sklearn, ogive.dask
    things = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    kinds = [type(each) for each in make_objects().values()]
    return things | {kind.__name__: kind for kind in kinds if kind not in things.values()}


def describe():
    surface = {}
    for name, thing in public_things().items():
        is_class = inspect.isclass(thing)
        surface |= _class(name, thing) if is_class else {name: {"parameters": parameters(thing)}}
    with mock.patch.object(click.Group, "main", autospec=True) as main:
        runpy.run_module("ogive", run_name="__main__")
    return surface | describe_command("ogive", main.call_args.args[0])


def parameters(function):
    """Each one's name, kind and default, which is None where it is required."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _class(name, kind):
    if issubclass(kind, tuple):
        return {name: {"fields": list(kind._fields)}}
    bases = [base.__name__ for base in kind.__mro__[1:] if _is_promised(base)]
    found = {name: {"bases": bases}}
    with contextlib.suppress(ValueError):  # errors have no signature
        found[name]["parameters"] = parameters(kind)
    for member in dir(kind):
        value = inspect.getattr_static(kind, member)
        function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
        is_public = not member.startswith("_") or member in OPERATORS
        if not (is_public and _is_ours(function)):
            continue
        if isinstance(value, property):
            found[f"{name}.{member}"] = {"access": ["get", "set"] if value.fset else ["get"]}
        else:
            found[f"{name}.{member}"] = {"parameters": parameters(getattr(kind, member))}
    return found


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ogive")


def _is_promised(base):
    if _is_ours(base):
        return base.__name__ in ogive.__all__
    return "._" not in f"{base.__module__}.{base.__name__}"


def describe_command(name, command):
    context = click.Context(command, **command.context_settings)
    found, arguments, required = {}, [], []
    for parameter in command.get_params(context):
        info = parameter.to_info_dict()
        if isinstance(parameter, click.Argument):
            arguments.append([info["nargs"], info["required"]])
            continue
        if info["required"]:
            required.append(info["opts"][-1])
        for flag in info["opts"] + info["secondary_opts"]:
            found[f"{name} {flag}"] = {
                "type": info["type"]["name"],
                "default": info["default"],
                "multiple": info["multiple"],
                "negates": flag in info["secondary_opts"],
                **{
                    key: info["type"][key]
                    for key in ("choices", "min", "max")
                    if key in info["type"]
                },
            }
    found[name] = {"arguments": arguments, "required": required}
    for word, inner in getattr(command, "commands", {}).items():
        found |= describe_command(f"{name} {word}", inner)
    return found


def breaks(released, today):
    """The facts of the released surface that a program could rely on, and that do not hold."""
    return [
        f"{name}: {fact}"
        for name, facts in released.items()
        for fact, old in facts.items()
        if fact not in today.get(name, {}) or not _holds(fact, old, today[name][fact])
    ]


def _holds(fact, old, new):
    if fact == "parameters":
        return _takes_the_same_calls(old, new)
    if fact in ("bases", "access", "choices"):
        return set(old) <= set(new)
    return set(new) <= set(old) if fact == "required" else old == new


def _takes_the_same_calls(old, new):
    added = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for old_place, (name, old_kind, old_default) in enumerate(old):
        place, kind, default = added.pop(name, (None, None, None))
        if kind not in (old_kind, "POSITIONAL_OR_KEYWORD") or old_default not in (None, default):
            return False
        if old_kind in POSITIONAL and place != old_place:
            return False
    return all(default is not None or "VAR" in kind for _, kind, default in added.values())
