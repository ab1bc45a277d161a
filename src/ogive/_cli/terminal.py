"""Notes and progress on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ogive._base.notes import plural, printable
from ogive._base.wording import Message, sentence


def print_note(message: str | Message) -> None:
    Console(stderr=True).out(printable(sentence(message).command), highlight=False)


@contextmanager
def progress_bar(title: str, unit: str = "row") -> Iterator[Callable[[float, int], None]]:
    """Yield a function of the share done and the units done. Only a terminal is drawn on."""
    console = Console(stderr=True)
    if not console.is_terminal:  # an old Rich ends even a disabled bar with a blank line
        yield lambda share, count: None
        return
    with Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task(title, total=1, count="")
        yield lambda share, count: progress.update(task, completed=share, count=plural(count, unit))
