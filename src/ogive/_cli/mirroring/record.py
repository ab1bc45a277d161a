"""What each file of a folder was made from.

The record lies beside the folder, since Polars takes every file inside one for data.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ogive._base.files import replacing
from ogive._cli.counting.census import DROP, KEEP
from ogive._cli.counting.entry import Entry, upgraded
from ogive._cli.counting.lake import Lake
from ogive._cli.records import rebuilt
from ogive._input.reading.locations import Location

HEADER = b'"The files that ogive wrote in the folder of this name"\n'


@dataclass(frozen=True, eq=False)
class Output:
    place: str
    origin: Entry  # the input, as it was before it was read
    basis: str  # a hash of the bins or the model
    options: str  # those for reading and writing
    status: str
    digest: str

    def __post_init__(self) -> None:
        if os.path.isabs(self.place) or os.pardir in self.place.split(os.sep):
            raise ValueError("a file that may be deleted must lie in the folder")

    def to_line(self) -> bytes:
        return json.dumps(vars(self) | {"origin": vars(self.origin)}).encode() + b"\n"


def status(path: Path) -> str:
    """What a rename keeps."""
    found = path.stat()
    return f"{found.st_size}-{found.st_mtime_ns}-{found.st_ino}"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


class Record:
    """A line is added before its file appears, and holds only while that file is as it was."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = folder.resolve().with_name(f".{folder.resolve().name}.ogive")
        text = self.path.read_bytes() if self.path.exists() else HEADER
        try:
            if not text.startswith(HEADER):
                raise ValueError
            lines = [*map(json.loads, text.split(b"\n")[1:-1])]  # a crash may have cut the last
            self.is_from_2_0 = not lines or lines[0] not in (None, KEEP, DROP)
            self.gone = None if self.is_from_2_0 else lines.pop(0)
            outputs = [rebuilt(Output, _upgraded(each), "the record") for each in lines]
        except (ValueError, RecursionError):
            raise ValueError(
                f"{self.path} is not a record of {folder}; move it out of the way"
            ) from None
        latest = {output.place: output for output in outputs}
        self.outputs = {
            place: replace(output, status=status(path))
            for place, output in latest.items()
            if (path := folder / place).is_file()
            if status(path) == output.status or digest(path) == output.digest
        }

    def places_in_lake(self, named: dict[Location, str]) -> dict[Location, str] | None:
        """Their places under the folder that this one mirrors, if a subfolder of it was named."""
        outputs = self.outputs.values()
        if any(Path(each.place).parent != Path(each.origin.place).parent for each in outputs):
            return None
        lake = Lake([each.origin for each in outputs], named)
        return {path: lake.places[path] for path in named} if lake.is_inside else None

    def save(self) -> None:
        lines = (each.to_line() for each in self.outputs.values())
        with replacing(self.path) as draft:
            draft.write_bytes(b"".join([HEADER, json.dumps(self.gone).encode(), b"\n", *lines]))

    def add(self, output: Output) -> None:
        with self.path.open("ab") as file:
            file.write(output.to_line())
            file.flush()
            os.fsync(file.fileno())
        self.outputs[output.place] = output

    def delete(self, places: Iterable[str]) -> None:
        for place in places:
            (self._folder / place).unlink(missing_ok=True)
            self.outputs.pop(place, None)
            with suppress(OSError):  # a folder that still holds files stays
                for parent in Path(place).parents[:-1]:
                    (self._folder / parent).rmdir()


def _upgraded(line: Any) -> Any:
    """Version 2.0 saved neither the input's place nor its rows, so it is taken to have had some."""
    match line:
        case {"place": str(place), "origin": {"path": str(path)} as origin}:
            place = os.path.join(os.path.dirname(place), os.path.basename(path))
            return line | {"origin": upgraded(origin | {"place": place, "rows": 1, "done": True})}
    return line
