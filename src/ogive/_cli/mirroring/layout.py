"""Which file of the folder each input becomes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Self

from ogive._cli.counting.entry import with_folder_keys
from ogive._cli.writing import Format
from ogive._input.reading.lakes.live_files import LiveFile
from ogive._input.reading.locations import Location, codec_of, folders_of, local_path
from ogive._input.reading.pipes import Pipe


@dataclass(frozen=True)
class Task:
    source: Location
    place: str
    form: Format
    in_folders: frozenset[str]  # the columns that the output's path holds

    @classmethod
    def of(cls, source: Location, place: Path, real_folder: Path) -> Self:
        if (form := Format.of(place.name)) is None:
            raise ValueError(f"{source}: its name gives no format; pass --output-format parquet")
        if isinstance(source, LiveFile):  # only the table's log knows its partitions' types
            return cls(source, str(place), form, frozenset())
        shared = set(folders_of(source)).intersection((real_folder / place).parts)
        columns = frozenset(name.partition("=")[0] for name in shared if "=" in name)
        return cls(source, str(place), form, columns)


def lay_out(
    files: Sequence[str], places: dict[Location, str], folder: Path, suffix: str | None
) -> dict[Location, Task]:
    """Without a `suffix`, each output has the name and the format of its input."""
    if (name := read_with(folder, files)) is not None:
        raise ValueError(f"{folder} would be read as part of {name}; choose another output")
    real = folder.resolve()
    tasks: dict[str, Task] = {}
    for source, under_named in places.items():
        if isinstance(source, Pipe):
            raise ValueError(f"{source} is a pipe, which has no place in a folder; name a file")
        if ".." in Path(under_named).parts:  # a server lists what it likes
            raise ValueError(f"{source} would be written outside {folder}")
        if isinstance(source, Path) and source.resolve().is_relative_to(real):
            raise ValueError(f"{folder} holds the input {source}; choose another output")
        parts = Path(with_folder_keys(source, under_named)).parts
        place = Path(*dropwhile(lambda name: "=" in name and name in real.parts, parts))
        if suffix is not None:
            place = (place.with_suffix("") if codec_of(place) else place).with_suffix(suffix)
        if (rival := tasks.get(str(place))) is not None:
            raise ValueError(
                f"{rival.source} and {source} would both become {folder / place}; "
                "name a folder that holds both, or rename one"
            )
        tasks[str(place)] = Task.of(source, place, real)
    return {task.source: task for task in tasks.values()}


def read_with(output: Path, files: Sequence[str]) -> str | None:
    """The folder, of those named, whose next reading would take `output` for data."""
    for name in filter(os.path.isdir, map(local_path, files)):
        steps = Path(os.path.relpath(output.resolve(), os.path.realpath(name))).parts
        if not any(step.startswith((".", "_")) for step in steps):  # outside it, or hidden in it
            return name
    return None
