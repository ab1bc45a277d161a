"""The copies of a model that hold no raw rows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from ogive._base.notes import printable
from ogive._base.wording import option
from ogive._boosting.booster import Booster
from ogive._boosting.exporting import writer_for
from ogive._boosting.model.export import unusable_name
from ogive._cli import claiming
from ogive._cli.learning.ledger import ModelLedger
from ogive._cli.remembered import SERVING, saved_reading


@dataclass(frozen=True)
class Exports:
    xgboost: Path | None
    onnx: Path | None
    treelite: Path | None
    serving: Path | None

    def outputs(self) -> list[tuple[str, Path, str]]:
        """The option, the path and the kind of file of each export that was asked for."""
        every = [
            ("--export-xgboost", self.xgboost, claiming.XGBOOST),
            ("--export-onnx", self.onnx, claiming.ONNX),
            ("--export-treelite", self.treelite, claiming.TREELITE),
            ("--export-serving", self.serving, claiming.MODEL),
        ]
        return [(name, path, kind) for name, path, kind in every if path is not None]

    def check(self, features: Collection[str], *, can_exclude: bool) -> None:
        """Refuse now what `write` would refuse after the training: names, or an absent library."""
        if self.xgboost is not None:
            _check_names(unusable_name, features, can_exclude)
        try:
            if self.onnx is not None:
                _check_names(writer_for("onnx").unusable_name, features, can_exclude)
            if self.treelite is not None:
                writer_for("treelite")
        except ModuleNotFoundError as error:
            raise ValueError(error) from None

    def write(self, model: Booster) -> None:
        if self.xgboost is not None:
            model.export_xgboost(self.xgboost)
        if self.onnx is not None:
            model.export_onnx(self.onnx)
        if self.treelite is not None:
            model.export_treelite(self.treelite)
        if self.serving is not None:
            copy = model.for_serving()
            del copy.metadata[ModelLedger.key]  # it has the names and hashes of files
            if reading := saved_reading(model):
                copy.metadata[SERVING] = {"dialect": reading}
            copy.save(self.serving)


def _check_names(
    fault: Callable[[list[str]], str | None], features: Collection[str], can_exclude: bool
) -> None:
    if not (unusable := [name for name in features if fault([name])]):
        return
    remedy = "rename it in the files" + ("" if can_exclude else " and train afresh")
    is_typable = all(printable(name) == name for name in unusable)
    if can_exclude and is_typable and len(unusable) < len(features):
        remedy += f", or pass {option(exclude=unusable).command}"
    raise ValueError(f"{fault(unusable)}; {remedy}")
