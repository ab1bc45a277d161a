"""A saved model, made ready for more files: its own options hold, and others must agree."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ogive._base.notes import note
from ogive._base.wording import option
from ogive._boosting.booster import Booster
from ogive._cli.learning.ledger import ModelLedger
from ogive._cli.learning.training import TrainOptions
from ogive._cli.options import flag
from ogive._cli.remembered import with_saved_words
from ogive._cli.saved import column_names
from ogive._input.reading.dialect import Dialect


def apply_settings(model: Booster, path: Path, options: TrainOptions) -> None:
    for name, given in options.settings.items():
        if name in ("objective", "quantile"):
            _check(path, name, given, getattr(model._settings, name))
        elif name == "monotone":
            saved = model._settings.monotone
            _check(path, name, _spelled(given), saved and _spelled(dict(saved)))
        elif name == "n_trees" and model.n_rounds:
            _check(path, name, given, model.n_rounds)
        else:
            setattr(model, name, given)


def reopen(model: Booster, path: Path, options: TrainOptions) -> tuple[ModelLedger, Dialect]:
    """The model's ledger, and how to read this run's files."""
    ledger, features = ModelLedger.of(model), column_names(model.columns, path)
    if ledger is None or ledger.columns != features:  # as after another `fit` in Python
        if options.target is None:
            raise ValueError(
                f"{path} does not say what it predicts; name that column with --target"
            )
        if options.target in features:
            raise ValueError(f"the target {options.target!r} is one of the features of {path}")
        note(f"{path} has no record of its files, so all that are named count as new")
        options = replace(options, reading=with_saved_words(options.reading, model))
        ledger = options.new_ledger(features)
    _check(path, "target", options.target, ledger.target)
    _check(path, "weight", options.weight, ledger.weight)
    ledger.drop_missing_target |= options.drop_missing_target
    saved = ledger.dialect
    ledger.amend_dialect(options.reading)
    today = ledger.dialect
    # Only words are remembered: one file's --skip-footer must not cut rows from all later ones.
    ledger.dialect = replace(saved, na=today.na, not_na=today.not_na)
    return ledger, today


def _spelled(directions: Mapping[Any, int]) -> str:
    return ",".join(sorted(f"{name}={sign}" for name, sign in directions.items()))


def _check(path: Path, name: str, given: object, saved: object) -> None:
    if given is None or given == saved:
        return
    spelled = option(**{name: str(saved)}).command
    before = f"without {flag(name)}" if saved is None else f"with {spelled}"
    raise ValueError(f"{path} was trained {before}, which --update cannot change")
