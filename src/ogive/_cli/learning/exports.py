"""The copies of a model that hold no raw rows."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ogive._base.notes import printable
from ogive._base.wording import option
from ogive._boosting.booster import Booster
from ogive._boosting.model.export import unusable_name
from ogive._cli.learning.ledger import ModelLedger
from ogive._cli.remembered import SERVING, saved_reading


@dataclass(frozen=True)
class Exports:
    xgboost: Path | None
    serving: Path | None

    def check(self, features: Collection[str], *, can_exclude: bool) -> None:
        """Refuse now the names that `write` would refuse after the training."""
        unusable = [name for name in features if unusable_name([name])]
        if self.xgboost is None or not unusable:
            return
        remedy = "rename it in the files" + ("" if can_exclude else " and train afresh")
        is_typable = all(printable(name) == name for name in unusable)
        if can_exclude and is_typable and len(unusable) < len(features):
            remedy += f", or pass {option(exclude=unusable).command}"
        raise ValueError(f"{unusable_name(unusable)}; {remedy}")

    def write(self, model: Booster) -> None:
        if self.xgboost is not None:
            model.export_xgboost(self.xgboost)
        if self.serving is not None:
            copy = model.for_serving()
            del copy.metadata[ModelLedger.key]  # it has the names and hashes of files
            if reading := saved_reading(model):
                copy.metadata[SERVING] = {"dialect": reading}
            copy.save(self.serving)
