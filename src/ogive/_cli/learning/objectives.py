"""The option --objective, which names a loss or a function of the user's."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ogive._boosting.booster import Booster
from ogive._boosting.custom_loss import CustomLoss
from ogive._boosting.losses import LOSSES
from ogive._boosting.settings import Settings
from ogive._cli.options import check_same
from ogive._cli.without_pandas import allow_pandas


def _resolve(_context: click.Context, _option: click.Parameter, text: str) -> Any:
    if text in LOSSES:
        return text
    if ":" not in text:
        raise click.BadParameter(f"{text!r} is not one of {', '.join(LOSSES)}, or MODULE:FUNCTION")
    return imported(text)


def imported(text: str) -> Any:
    """The function MODULE:FUNCTION. Only what the user typed is imported, never a file's words."""
    allow_pandas()
    try:
        function = pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise click.BadParameter(f"{error}; modules are looked for on PYTHONPATH") from error
    if not callable(function):
        raise click.BadParameter(f"{text!r} is not a function")
    return function


objective_option = click.option(
    "--objective",
    callback=_resolve,
    metavar="NAME",
    default=Settings.objective,
    show_default=True,
    help=f"The loss: {', '.join(LOSSES)}, or your own as MODULE:FUNCTION.",
)


def apply_objective(model: Booster, path: Path, given: str | Callable[..., Any] | None) -> None:
    """A saved model keeps its objective. If that is a function, each run must name it again."""
    saved = model._settings.objective_name
    check_same(path, "objective", CustomLoss.name if callable(given) else given, saved, "--update")
    if callable(given):
        model.objective = given
    elif saved == CustomLoss.name:
        raise ValueError(
            f"{path} was trained with a function, which is not saved: "
            "pass --objective MODULE:FUNCTION"
        )
