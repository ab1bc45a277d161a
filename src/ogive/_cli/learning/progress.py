"""How far an update has come. It is kept beside the output, which changes only at the end."""

import hashlib
import json
import math
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ogive._base.notes import note, plural
from ogive._boosting.booster import Booster
from ogive._cli.counting.entry import Entry
from ogive._cli.learning.training import TrainOptions
from ogive._cli.records import rebuilt
from ogive._cli.saved import load
from ogive._input.reading.locations import Location

KEY = "ogive train --update"


@dataclass
class Tally:
    """The rows that a run has learned, with those from before any stop."""

    rows: int = 0
    first_rows: int = 0  # these began the model, and so have no loss
    weight: float = 0.0
    loss: float = 0.0
    refused: list[str] = field(default_factory=list)  # the places of files that the guard refused

    def add(self, n_rows: int, weight: float, loss: float) -> None:
        self.rows += n_rows
        if math.isnan(loss):
            self.first_rows += n_rows
        elif weight:
            self.weight += weight
            self.loss += (loss - self.loss) * (weight / self.weight)

    def __str__(self) -> str:
        parts = [f"begun on {plural(self.first_rows, 'row')}"] if self.first_rows else []
        if n_later := self.rows - self.first_rows:
            loss = f", loss {self.loss:.6g} before it saw them" if self.weight else " of no weight"
            parts.append(plural(n_later, "new row") + loss)
        learned = ", then ".join(parts)
        if self.refused:
            return f"{learned or 'nothing learned'}; refused {plural(len(self.refused), 'file')}"
        return learned or "nothing new"


def _name(function: object) -> str:
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


class Progress:
    """The file holds only for the model and the options that its run began with."""

    def __init__(
        self,
        source: Path,
        output: Path,
        options: TrainOptions,
        seconds: float,
        validation: Iterable[Location] = (),
    ) -> None:
        self.path = output.with_name(output.name + ".updating")
        self._seconds, self._saved_at = seconds, time.monotonic()
        origin = hashlib.sha256(json.dumps(asdict(options), sort_keys=True, default=_name).encode())
        for path in validation:
            origin.update(Entry.of(path, "").stamp.encode())
        self._mode = 0o666
        with suppress(FileNotFoundError):
            origin.update(source.read_bytes())
            self._mode = stat.S_IMODE(source.stat().st_mode) | 0o600
        self._origin = origin.hexdigest()

    def find(self) -> tuple[Booster, Tally] | None:
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        with suppress(ValueError, KeyError, TypeError):
            model = load(self.path, Booster)
            saved = model.metadata.pop(KEY)
            if saved["origin"] == self._origin:
                return model, rebuilt(Tally, saved["tally"], "the tally")
            self.give_up("it began with another model or other options")
            return None
        raise ValueError(f"{self.path} is not a stopped update; move it out of the way")

    def give_up(self, reason: str) -> None:
        note(f"The stopped run in {self.path} is not continued: {reason}")

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._seconds

    def save(self, model: Booster, tally: Tally) -> None:
        self.path.touch(self._mode)  # it is as private as the model
        model.metadata[KEY] = {"origin": self._origin, "tally": asdict(tally)}
        model.save(self.path)
        del model.metadata[KEY]
        self._saved_at = time.monotonic()
