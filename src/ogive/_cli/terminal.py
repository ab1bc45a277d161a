"""Results on stdout, and notes and progress on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ogive._base.notes import plural, printable
from ogive._base.wording import Message, sentence


def say(text: str) -> None:
    """Print a result, spelling out what stdout's encoding lacks."""
    encoding = sys.stdout.encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def print_note(message: str | Message) -> None:
    click.echo(printable(sentence(message).command), sys.stderr, err=True)


@contextmanager
def progress_bar(title: str, unit: str = "row") -> Iterator[Callable[[float, int], None]]:
    """Yield a function of the share done and the units done. Only a terminal is drawn on."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda share, count: None
        return
    from rich import console, progress  # slow to import

    with progress.Progress(
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=1, count="")
        yield lambda share, count: bar.update(task, completed=share, count=plural(count, unit))
