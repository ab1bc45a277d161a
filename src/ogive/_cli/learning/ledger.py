"""What a model says, in its metadata, of the files that it has learned from."""

from dataclasses import dataclass

from ogive._cli.counting.ledger import Entry, Ledger

CLASSES = "classes"  # the key in a model's metadata of what each class number stands for


@dataclass(kw_only=True)
class ModelLedger(Ledger):
    """Its `columns` are the features, and it counts the rows that have a target."""

    key, owner = "ogive train", "model"

    target: str
    drop_missing_target: bool

    @property
    def needed(self) -> list[str]:
        return [*super().needed, self.target]

    def _worth_saving(self) -> list[Entry]:
        """The files begun, in an order that does not show where a run was stopped."""
        begun = [entry for entry in self.files if entry.position or entry.done]
        return sorted(begun, key=lambda entry: entry.path)
