"""Options that several commands share."""

import codecs
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ogive._base.urls import URL, shown
from ogive._base.wording import option
from ogive._cli.counting.census import DROP, KEEP
from ogive._input.reading.dialect import FORMATS, Dialect, is_delimiter, is_encoding
from ogive._input.reading.locations import Location
from ogive._input.reading.notation import THOUSANDS
from ogive._input.reading.paths import opened

Command = Callable[..., None]


class LocalPath(click.Path):
    def convert(self, value: Any, *context: Any) -> Any:
        if URL.match(str(value)):  # Click would quote it, with any password
            self.fail(
                f"{shown(str(value))} is a URL, and only tables are read from those", *context
            )
        return super().convert(value, *context)


INPUT = LocalPath(exists=True, dir_okay=False, path_type=Path)
OUTPUT = LocalPath(dir_okay=False, path_type=Path)

files = click.argument("files", nargs=-1, required=True)
columns = click.option(
    "--columns", multiple=True, metavar="A,B", help="Use these columns, of any kind."
)
max_categories = click.option(
    "--max-categories",
    type=int,
    metavar="N",
    help="The most categories counted in a column.  [default: 1024]",
)
epsilon = click.option("--epsilon", type=float, help="The most error in rank.  [default: 0.001]")
tails = click.option(
    "--tails",
    type=lambda text: "none" if text.lower() == "none" else float(text),
    metavar="T",
    help="Hold the error at q to T * min(q, 1 - q), or say none.  [default: 0.1]",
)
force = click.option("--force", is_flag=True, help="Replace a file of another kind.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, in full precision.")
picture = click.option("--plot", "picture", type=OUTPUT, help="Also draw a .png, .svg or .pdf.")
weight = click.option("--weight", metavar="COLUMN", help="The column of row weights.")
by = click.option(
    "--by", multiple=True, metavar="A,B", help="Keep a sketch for each of these keys."
)
checkpoint_seconds = click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    default=10,
    show_default=True,
    help="How often progress is saved.",
)
allow_absent = click.option(
    "--allow-absent",
    is_flag=True,
    default=None,
    help="Let files add or lack columns, whose absent cells are missing.",
)


def find(files: Sequence[str], reading: dict[str, Any]) -> dict[Location, str]:
    """The FILES argument, open until the command ends."""
    return click.get_current_context().with_resource(opened(files, reading.get("format")))


def max_bins(default: int | None, text: str) -> Callable[[Command], Command]:
    return click.option("--max-bins", type=int, default=default, show_default=True, help=text)


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def spelled(name: str, value: object) -> str:
    return f"no {flag(name)}" if value is None else option(**{name: str(value)}).command


def check_same(path: Path, name: str, given: object, saved: object, going_on: str) -> None:
    """A run that is `going_on` may repeat an option of the first, but not change it."""
    if given is not None and given != saved:
        before = f"without {flag(name)}" if saved is None else f"with {spelled(name, saved)}"
        verb = "trained" if going_on == "--update" else "begun"
        raise ValueError(f"{path} was {verb} {before}, which {going_on} cannot change")


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def gone(text: str, choices: Sequence[str] = (KEEP, DROP)) -> Callable[[Command], Command]:
    return click.option("--gone", type=click.Choice(choices), help=text)


def _directions(
    _context: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> dict[str, int] | None:
    directions: dict[str, int] = {}
    for text in texts:
        # A comma ends a pair only after its direction, so that a name may hold one.
        for pair in re.split(r"(?:(?<==1)|(?<==[+-]1)),\s*", text):
            name, _, sign = pair.rpartition("=")
            if not name or sign not in ("1", "+1", "-1"):
                raise click.BadParameter(f"give NAME=1 or NAME=-1, not {pair!r}")
            if directions.setdefault(name, int(sign)) != int(sign):
                raise click.BadParameter(f"{name!r} is given both directions")
    return directions or None


monotone = click.option(
    "--monotone",
    multiple=True,
    callback=_directions,
    metavar="A=1,B=-1",
    help="Predictions may only rise with A, and only fall with B.",
)


def _delimiter(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text in ("tab", "\\t"):
        return "\t"
    if text is not None and not is_delimiter(text):
        raise click.BadParameter("give one ASCII character other than a quote, or 'tab'")
    return text


def _encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    if not is_encoding(name):
        raise click.BadParameter(f"{name!r} is not a text encoding")
    return codecs.lookup(name).name


READING = (
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        help="The format.  [default: by the name, or the first bytes]",
    ),
    click.option(
        "--delimiter", callback=_delimiter, help="CSV: the character between cells, or tab."
    ),
    click.option(
        "--skip", type=click.IntRange(0), metavar="N", help="CSV: lines above the header."
    ),
    click.option(
        "--skip-footer", type=click.IntRange(0), metavar="N", help="CSV: rows below the data."
    ),
    click.option(
        "--keep-footer", is_flag=True, default=None, help="CSV: count a last row such as Total."
    ),
    click.option(
        "--header/--no-header", default=None, help="CSV: whether a row names the columns."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--thousands", type=click.Choice(list(THOUSANDS)), help="The thousands mark."),
    click.option("--na", multiple=True, metavar="WORD", help="One more way to write 'missing'."),
    click.option(
        "--not-na", multiple=True, metavar="WORD", help="A word, such as None, that is not missing."
    ),
    click.option(
        "--date-format",
        multiple=True,
        metavar="[NAME=]FORMAT",
        help="For dates that need one, such as %d/%m/%Y.",
    ),
    allow_absent,
    click.option("--encoding", callback=_encoding, help="CSV: the encoding.  [default: utf-8]"),
    click.option(
        "--keep-blank-rows", is_flag=True, default=None, help="CSV: count empty rows as missing."
    ),
)


def choosing(command: Command) -> Command:
    """Add --exclude, and the options of `Dialect` that only commands which choose columns take."""
    text = "Leave these columns out."
    command = click.option("--exclude", multiple=True, metavar="A,B", help=text)(command)
    text = "Read these columns' numbers as categories. NAME=text keeps their spelling."
    command = click.option("--categorical", multiple=True, metavar="A,B", help=text)(command)
    text = "Also read text, times, folder keys and the fields of structs."
    return click.option("--all-columns", is_flag=True, default=None, help=text)(command)


def bundled(
    name: str, kind: Any, options: Sequence[Any], make: Callable[..., Any]
) -> Callable[[Command], Command]:
    """Add the options of a dataclass. The command gets one argument, which is made of them."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**given: Any) -> None:
            bundle = make(**{field.name: given.pop(field.name, None) for field in fields(kind)})
            command(**given, **{name: bundle})

        return functools.reduce(lambda inner, each: each(inner), reversed(options), gather)

    return add


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, ())}


reading = bundled("reading", Dialect, READING, _given)
