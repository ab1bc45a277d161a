"""The query that `ogive bins --sql` prints."""

import sys
from collections.abc import Sequence

import click

from ogive._base.notes import printable
from ogive._binning.bins import Bins, sql_writer
from ogive._cli.claiming import SQL_HEADING
from ogive._input.reading.columns.choosing import split_names


def query_of(bins: Bins, dialect: str, table: str, columns: Sequence[str]) -> str:
    """Selects each column's code under its own name. Dots in `table` part a schema from a name."""
    try:
        writer = sql_writer(bins, dialect)
        expressions = bins.to_sql(dialect, columns=split_names(columns, bins.columns or ()) or None)
    except (ModuleNotFoundError, KeyError) as error:
        raise ValueError(error.args[0]) from None
    codes = [f"  {code} AS {writer.name(name)}" for name, code in expressions.items()]
    source = ".".join(map(writer.name, table.split(".")))
    return "\n".join([SQL_HEADING, "SELECT", ",\n".join(codes), f"FROM {source}"])


def print_query(text: str) -> None:
    """A pipe gets UTF-8 as it is, since a name that was spelled out would be another name."""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    click.echo(text.encode())
