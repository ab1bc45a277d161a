"""The reading options that a sketch or a model passes on to the commands that use it."""

from dataclasses import dataclass, field
from typing import Any

from ogive._base.notes import note
from ogive._base.wording import option
from ogive._cli.counting.ledger import KEY, MODEL_KEY, WORD_LISTS, with_words
from ogive._cli.records import rebuilt
from ogive._format.persistent import Persistent

SERVING = "ogive predict"  # the key of these options in a model's copy that has no ledger


@dataclass
class _Lasting:
    """The options that would change a value in silence if they were left out."""

    na: list[str] = field(default_factory=list)
    not_na: list[str] = field(default_factory=list)
    thousands: str | None = None
    all_columns: bool = False


def saved_reading(holder: Persistent) -> dict[str, Any]:
    for key in (KEY, MODEL_KEY, SERVING):
        if key in holder.metadata:
            saved = holder.metadata[key]
            if isinstance(saved, dict) and isinstance(saved := saved.get("dialect"), dict):
                saved = {name: saved[name] for name in vars(_Lasting()) if name in saved}
            lasting = rebuilt(_Lasting, saved, "the record of the reading options")
            return {name: value for name, value in vars(lasting).items() if value}
    return {}


def with_saved_words(reading: dict[str, Any], holder: Persistent) -> dict[str, Any]:
    """Words for missing belong to the data. Other notations belong to one file, and a wrong one is
    refused; but 1.234 reads in both, so a dot that grouped thousands is taken to do so still."""
    saved = saved_reading(holder)
    if saved.get("thousands") == "." and not reading.keys() & {"decimal", "thousands"}:
        reading = reading | {"decimal": ",", "thousands": "."}
    if saved.get("all_columns"):  # a column that was empty may have found a kind by now
        reading = reading | {"all_columns": True}
    return with_words(reading, saved)


def note_words_beyond_json(holder: Persistent) -> None:
    saved = saved_reading(holder)
    if words := {name: saved[name] for name in WORD_LISTS if name in saved}:
        note(f"The JSON does not hold {option(**words).command}; pass that to bucketize with it")
