"""What a model says, in its metadata, of the files that it has learned from."""

import re
from dataclasses import dataclass
from typing import Any

from ogive._boosting.booster import Booster
from ogive._boosting.exporting import CLASSES
from ogive._cli.counting.entry import Entry
from ogive._cli.counting.ledger import MODEL_KEY, Ledger


def classes_of(model: Booster, *, as_labels: bool = True) -> list[Any] | None:
    """None if its targets are the labels themselves. Python programs write this metadata too.

    Unless they must match labels, the classes may repeat or be None.
    """
    if not (classes := model.metadata.get(CLASSES)) or not model._settings.loss.most_classes:
        return None
    listed = classes if isinstance(classes, list) else []
    named = [each for each in listed if each is not None]
    is_plain = all(
        type(each) is str and not re.search("[\ud800-\udfff]", each) for each in named
    ) or all(type(each) is float or _is_int64(each) for each in named)
    if (
        not is_plain
        or len(listed) < (model.n_classes or 1)
        or (as_labels and len({*named}) < len(listed))
    ):
        raise ValueError(
            f"the model's metadata[{CLASSES!r}] must list a name, or else a number, for each class"
        )
    return listed  # the list itself, to which an update adds


def _is_int64(value: object) -> bool:
    return isinstance(value, int) and abs(value) < 2**63


@dataclass(kw_only=True)
class ModelLedger(Ledger):
    """Its `columns` are the features, and it counts the rows that have a target."""

    key, owner = MODEL_KEY, "model"

    target: str
    drop_missing_target: bool
    has_named_columns: bool = False  # by --columns, so that no other joins them unasked

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.files and self.target in self.columns:
            raise ValueError(f"the target {self.target!r} is a feature too")

    @property
    def needed(self) -> list[str]:
        return [*super().needed, self.target]

    def _worth_saving(self) -> list[Entry]:
        """The files begun, in an order that does not show where a run was stopped."""
        begun = [entry for entry in self.files if entry.position or entry.done]
        return sorted(begun, key=lambda entry: (entry.place, entry.fingerprint))
