"""A saved model, made ready for more files: its own options hold, and others must agree."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ogive._base.notes import note
from ogive._boosting.booster import Booster
from ogive._boosting.settings import OF_THE_LOSS
from ogive._cli.learning.ledger import ModelLedger
from ogive._cli.learning.objectives import apply_objective
from ogive._cli.learning.training import TrainOptions
from ogive._cli.options import check_same
from ogive._cli.remembered import with_saved_words
from ogive._cli.saved import column_names
from ogive._input.reading.dialect import Dialect


def apply_settings(model: Booster, path: Path, options: TrainOptions) -> None:
    settings = dict(options.settings)
    apply_objective(model, path, settings.pop("objective", None))
    for name, given in settings.items():
        saved: Any = model.n_rounds if name == "n_trees" else getattr(model._settings, name)
        if name == "monotone":
            check_same(path, name, _spelled(given), saved and _spelled(dict(saved)), "--update")
        elif name in OF_THE_LOSS or (name == "n_trees" and saved):
            check_same(path, name, given, saved, "--update")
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
    check_same(path, "target", options.target, ledger.target, "--update")
    check_same(path, "weight", options.weight, ledger.weight, "--update")
    ledger.drop_missing_target |= options.drop_missing_target
    saved = ledger.dialect
    ledger.amend_dialect(options.reading)
    today = ledger.dialect
    # Only words are remembered: one file's --skip-footer must not cut rows from all later ones.
    ledger.dialect = replace(saved, na=today.na, not_na=today.not_na)
    return ledger, today


def _spelled(directions: Mapping[Any, int]) -> str:
    return ",".join(sorted(f"{name}={sign}" for name, sign in directions.items()))
