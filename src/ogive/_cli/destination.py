"""Where `bucketize` and `predict` send their rows: to stdout, a file or a folder."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ogive._base.files import replacing
from ogive._base.notes import note, printable
from ogive._cli.cells import TextGuard
from ogive._cli.claiming import TABLE, claim, spare_data
from ogive._cli.mirroring.layout import read_with
from ogive._cli.mirroring.mirror import Mirror
from ogive._cli.options import LocalPath, bundled, find, force, gone
from ogive._cli.rewriting import Rewrite
from ogive._cli.terminal import say
from ogive._cli.writing import Format, refuse_terminal, write_tables
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.table_reader import TableReader

SUFFIXES = "parquet, csv, tsv, jsonl, arrow or arrows"
OPTIONS = (
    click.option(
        "-o",
        "--output",
        type=LocalPath(allow_dash=True),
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
    force,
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
    ) -> None:
        """`saved` is the file of the bins or the model."""
        output = "-" if self.output is None else self.output
        suffix = None if self.output_format is None else "." + self.output_format.lstrip(".")
        form = Format.of("name" + (suffix or ".csv"))
        if form is None or os.sep in (suffix or ""):
            raise ValueError(f"--output-format takes {SUFFIXES}, or packed text such as csv.gz")
        if output != "-" and (output.endswith(os.sep) or os.path.isdir(output)):
            mirror = Mirror(Path(output), job, saved, reading, self.escape_text, self.force)
            say(printable(mirror.run(files, suffix, self.resume, self.gone)))
            return
        if self.resume or self.gone:
            raise ValueError(f"--{'resume' if self.resume else 'gone'} needs a folder: -o FOLDER/")
        paths, guard = list(find(files, reading)), TextGuard(self.escape_text, False)
        if output == "-":
            if form.codec or not form.is_text:
                refuse_terminal()
            guard = TextGuard(self.escape_text, sys.stdout.isatty())
            reader = TableReader(paths, Dialect(**reading))
            write_tables(job.tables(reader, form), sys.stdout.buffer, form, guard)
            return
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
                write_tables(job.tables(reader, named), file, named, guard)
        if (name := read_with(Path(output), files)) is not None:
            note(f"Warning: {output} will be read as data with {name}; move it out of there")


destination = bundled("to", Destination, OPTIONS, Destination)
