"""Where `bucketize` and `predict` send their rows: to stdout, a file or a folder."""

import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from ogive._base.files import replacing
from ogive._base.notes import note
from ogive._cli.cells import TextGuard
from ogive._cli.claiming import TABLE, claim, spare_data
from ogive._cli.mirroring.layout import read_with
from ogive._cli.mirroring.mirror import Mirror
from ogive._cli.options import Command, find, gone
from ogive._cli.rewriting import Rewrite
from ogive._cli.writing import Format, refuse_terminal, write_tables
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.table_reader import TableReader

SUFFIXES = "parquet, csv, tsv, jsonl, arrow or arrows"
FILE_OR_FOLDER = click.Path(allow_dash=True)
OPTIONS = (
    click.option(
        "-o",
        "--output",
        type=FILE_OR_FOLDER,
        help="A file, in the format of its suffix, or a FOLDER/.  [default: CSV on stdout]",
    ),
    click.option(
        "--output-format",
        metavar="SUFFIX",
        help=f"For stdout or a folder: {SUFFIXES}, or packed text such as csv.gz.",
    ),
    click.option("--resume", is_flag=True, help="In a folder, write only what is out of date."),
    gone("In a folder, if an input is gone or changed: keep its output, or drop it. Remembered."),
    click.option(
        "--escape-text", is_flag=True, help="CSV: put ' before formulas, and spell out controls."
    ),
    click.option("--force", is_flag=True, help="Replace a file of another kind."),
)


@dataclass(frozen=True)
class Destination:
    output: str | None  # as typed, since a Path drops the final slash
    output_format: str | None
    resume: bool
    gone: str | None
    escape_text: bool
    force: bool

    def write(
        self, job: Rewrite, files: Sequence[str], saved: Path, reading: dict[str, Any]
    ) -> str | None:
        """`saved` is the file of the bins or the model. A folder gets a line of summary."""
        output = "-" if self.output is None else self.output
        suffix = None if self.output_format is None else "." + self.output_format.lstrip(".")
        form = Format.of("name" + (suffix or ".csv"))
        if form is None or os.sep in (suffix or ""):
            raise ValueError(f"--output-format takes {SUFFIXES}, or packed text such as csv.gz")
        if output != "-" and (output.endswith(os.sep) or os.path.isdir(output)):
            mirror = Mirror(Path(output), job, reading, suffix, self.escape_text, self.force)
            return mirror.run(files, find(files, reading), saved, self.resume, self.gone)
        if self.resume or self.gone:
            raise ValueError(
                f"{'--resume' if self.resume else '--gone'} needs a folder: -o FOLDER/"
            )
        paths, guard = list(find(files, reading)), TextGuard(self.escape_text, False)
        if output == "-":
            if form.codec or not form.is_text:
                refuse_terminal()
            guard = TextGuard(self.escape_text, sys.stdout.isatty())
            reader = TableReader(paths, Dialect(**reading))
            write_tables(
                job.tables(reader, one_schema=not form.is_text), sys.stdout.buffer, form, guard
            )
            return None
        if (named := Format.of(output)) is None:
            raise ValueError(
                f"{output}: end the name in .parquet, .csv, .tsv, .jsonl, .arrow or .arrows to "
                "choose a format, or in / for a folder"
            )
        if suffix is not None and form != named:
            raise ValueError(f"the name {output} contradicts --output-format {self.output_format}")
        with claim(Path(output), TABLE, [*paths, saved], self.force):
            spare_data(Path(output), job.inputs, self.force)
            reader = TableReader(paths, Dialect(**reading))
            with replacing(output) as draft, draft.open("wb") as file:
                write_tables(job.tables(reader, one_schema=not named.is_text), file, named, guard)
        if (name := read_with(Path(output), files)) is not None:
            note(f"Warning: {output} will be read as data with {name}; move it out of there")
        return None


def destination(command: Command) -> Command:
    """Add the options of `Destination`. The command gets them as one, named `to`."""

    @functools.wraps(command)
    def gather(**options: Any) -> None:
        to = Destination(**{field.name: options.pop(field.name) for field in fields(Destination)})
        command(**options, to=to)

    return functools.reduce(lambda inner, option: option(inner), reversed(OPTIONS), gather)
