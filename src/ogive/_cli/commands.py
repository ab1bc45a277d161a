"""The commands and their options, and the one place where errors become a line of text."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from ogive import __version__
from ogive._cli import options, report
from ogive._cli.reading.dataset import Dataset
from ogive._cli.reading.dialect import Dialect
from ogive._cli.reading.paths import find_files
from ogive._cli.rewriting import bucketize_files
from ogive._cli.saved import column_names, load, load_bins
from ogive._cli.sketching import Request, merge_sketches, sketch_files
from ogive._cli.terminal import note, printable
from ogive._cli.writing import check_output
from ogive._files import replacing
from ogive._sketch import Sketch


def fail(message: str, exit_code: int = 1) -> NoReturn:
    note(f"Error: {message}")
    raise SystemExit(exit_code)


@contextmanager
def quiet_callbacks() -> Iterator[None]:
    """PyArrow prints a traceback for a ragged row that it cannot decode, then raises its error."""
    hook = sys.unraisablehook
    sys.unraisablehook = lambda event: None if event.exc_type is UnicodeDecodeError else hook(event)
    try:
        yield
    finally:
        sys.unraisablehook = hook


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with warnings.catch_warnings(), quiet_callbacks():
            warnings.simplefilter("once", UserWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            try:
                return super().invoke(context)
            except click.UsageError as error:
                fail(error.format_message(), error.exit_code)
            except ValueError as error:
                fail(str(error))
            except BrokenPipeError:
                raise  # Click leaves quietly when a reader such as `head` has had enough
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                fail(f"{where}{error.strerror or error}")
            except MemoryError:
                fail("out of memory")
            except KeyboardInterrupt:
                fail("interrupted", 130)


def say(text: str) -> None:
    """Print a result, spelling out what stdout's encoding lacks."""
    encoding = sys.stdout.encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def ogive() -> None:
    """Quantiles, bins and boosted trees from Parquet and CSV files of any size.

    FILES are files, folders or globs. CSV may be packed as .gz, .bz2, .zst or .lz4.
    """


@ogive.command()
@options.files
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The sketch to write.")
@options.columns
@options.exclude
@options.weight
@click.option("--epsilon", type=float, help="The most error in rank.  [default: 0.001]")
@click.option("--resume", is_flag=True, help="Finish a stopped run, or add new files to OUTPUT.")
@click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    default=10,
    show_default=True,
    help="How often progress is saved.",
)
@options.reading
def sketch(files: tuple[str, ...], output: Path, **request: Any) -> None:
    """Summarize each numeric column of FILES, in one pass."""
    paths = find_files(files)
    check_output(output, paths)
    say(printable(sketch_files(paths, output, Request(**request))))


@ogive.command()
@click.argument("path", metavar="SKETCH", type=options.INPUT)
@options.columns
@click.option(
    "-q",
    "--quantiles",
    default="0,0.25,0.5,0.75,0.99,1",
    show_default=True,
    help="Shares from 0 to 1.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, in full precision.")
@click.option("--plot", "picture", type=options.OUTPUT, help="Also draw a .png, .svg or .pdf.")
@options.max_bins(16, "The bins to draw.")
def show(
    path: Path,
    columns: tuple[str, ...],
    quantiles: str,
    as_json: bool,
    picture: Path | None,
    max_bins: int,
) -> None:
    """Print each column's counts, quantiles, error and shape."""
    try:
        shares = [float(share) for share in quantiles.split(",")]
    except ValueError:
        shares = []
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"--quantiles takes shares from 0 to 1, like 0.5,0.99; got {quantiles!r}")
    check_output(picture, [path])
    summary = load(path, Sketch)
    chosen = report.select_columns(summary, columns)
    if picture is not None:
        from ogive._cli.plot import plot  # Matplotlib is slow to import

        plot(summary, chosen, max_bins, picture)
    if as_json:
        say(report.as_json(summary, chosen, shares))
    else:
        has_blocks = sys.stdout.encoding.lower().startswith("utf")
        bars = report.BARS if has_blocks else report.ASCII_BARS
        say(report.as_table(summary, chosen, shares, bars))


@ogive.command()
@click.argument("sketches", nargs=-1, required=True, type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The sketch to write.")
def merge(sketches: tuple[Path, ...], output: Path) -> None:
    """Combine sketches of different files."""
    check_output(output, [])
    say(printable(merge_sketches(sketches, output)))


@ogive.command()
@click.argument("path", metavar="SKETCH", type=options.INPUT)
@options.max_bins(255, "The most bins per column.")
@click.option("-o", "--output", type=options.OUTPUT, help="A JSON file.  [default: stdout]")
def bins(path: Path, max_bins: int, output: Path | None) -> None:
    """Print the edges of bins of equal weight, as JSON."""
    check_output(output, [path])
    text = load(path, Sketch).bins(max_bins).to_json()
    if output is None:
        say(text)
    else:
        with replacing(output) as draft:
            draft.write_text(f"{text}\n", "utf-8")


@ogive.command()
@options.files
@click.option(
    "--bins", "path", type=options.INPUT, required=True, help="A sketch, or JSON from `ogive bins`."
)
@options.max_bins(None, "The most bins to cut from a sketch.  [default: 255]")
@options.table_output
@options.reading
def bucketize(
    files: tuple[str, ...],
    path: Path,
    max_bins: int | None,
    output: Path | None,
    reading: dict[str, Any],
) -> None:
    """Copy FILES with bin codes in place of values."""
    paths = find_files(files)
    check_output(output, [*paths, path])
    edges = load_bins(path, max_bins)
    dataset = Dataset(paths, Dialect(**reading))
    bucketize_files(dataset, edges, column_names(edges.columns, path), output)
