"""The commands and their options, and the one place where errors become a line of text."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click
import pyarrow as pa

from ogive import __version__
from ogive._base.errors import for_command
from ogive._base.files import replacing
from ogive._base.notes import notes_to, printable
from ogive._cli import claiming, comparing, cutting, options, report, verdicts
from ogive._cli.claiming import claim
from ogive._cli.counting.census import KEEP
from ogive._cli.destination import Destination, destination
from ogive._cli.following import follow
from ogive._cli.merging import merge_sketches
from ogive._cli.pictures import drawing_of, save_picture
from ogive._cli.remembered import note_words_beyond_json, with_saved_words
from ogive._cli.rewriting import bucketizing
from ogive._cli.saved import as_sketch, column_names, load_counts
from ogive._cli.signals import exit_on_signals
from ogive._cli.sketching import Request, Sketching, sketch_files
from ogive._cli.sql import print_query, query_of
from ogive._cli.terminal import print_note, say
from ogive._cli.windows import duration
from ogive._cli.writing import DASH, piped
from ogive._input.conforming import KindError
from ogive._input.reading.locations import Location
from ogive._input.reading.pipes import Pipe
from ogive._sketch.comparing import Drift
from ogive._sketch.display.description import describe
from ogive._sketch.gate.limits import Limits
from ogive._sketch.groups.grouped import GroupedSketch

sketch_output = click.option(
    "-o",
    "--output",
    type=options.LocalPath(dir_okay=False, allow_dash=True, path_type=Path),
    required=True,
    help="The sketch to write, or - for stdout.",
)
SKETCH_INPUT = options.LocalPath(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


def fail(message: str, exit_code: int | None = None) -> NoReturn:
    print_note(f"Error: {message}")
    is_gate = click.get_current_context().invoked_subcommand == "compare"  # whose 1 means drift
    raise SystemExit(exit_code or 1 + is_gate)


class Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        self._add_learning()
        return super().list_commands(context)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.commands:
            self._add_learning()
        return super().get_command(context, name)

    def _add_learning(self) -> None:
        """Only on demand, as the booster is slow to import."""
        from ogive._cli.learning.commands import predict, train

        self.add_command(predict)
        self.add_command(train)

    def invoke(self, context: click.Context) -> Any:
        with exit_on_signals(), warnings.catch_warnings(), notes_to(print_note):
            warnings.simplefilter("once", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # some libraries derive from both
            warnings.showwarning = lambda message, *_, **__: print_note(f"Warning: {message}")
            try:
                return super().invoke(context)
            except click.UsageError as error:
                fail(error.format_message(), error.exit_code)
            except (ValueError, KindError, pa.ArrowException) as error:
                fail(for_command(error))
            except BrokenPipeError:
                raise  # Click leaves quietly when a reader such as `head` has had enough
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                fail(f"{where}{error.strerror or error}")
            except MemoryError:
                fail("out of memory")
            except KeyboardInterrupt:
                fail("interrupted", 130)


def write_sketch(
    make: Callable[[Path], str], output: Path, inputs: list[Location], force: bool
) -> None:
    """`make` writes a file, and gives a line of summary that begins with its path."""
    if output != DASH:
        with claim(output, claiming.SKETCH, inputs, force):
            say(printable(make(output)))
        return
    with piped() as path:
        summary = make(path)
    print_note(summary.removeprefix(f"{path}: "))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def ogive() -> None:
    """Quantiles, bins and boosted trees from tables of any size.

    FILES are files, folders, globs, URLs, or - for stdin, in Parquet, CSV, JSON Lines or Arrow.
    Text may be packed as .gz, .bz2, .zst or .lz4.
    """


@ogive.command()
@options.files
@sketch_output
@options.columns
@options.choosing
@options.weight
@options.by
@click.option("--window", type=duration, metavar="1h", help="Keep only the rows of so long.")
@click.option("--step", type=duration, metavar="1m", help="How far the window moves at a time.")
@click.option(
    "--time",
    metavar="COLUMN[=s]",
    help="The rows' times; for numbers from 1970, =s, =ms, =us or =ns.  [default: their arrival]",
)
@options.epsilon
@options.tails
@options.max_categories
@click.option("--resume", is_flag=True, help="Finish a stopped run, or add new files to OUTPUT.")
@options.checkpoint_seconds
@options.gone("If a counted file is gone or changed: keep its rows, or drop them. Remembered.")
@options.force
@options.reading
def sketch(files: tuple[str, ...], output: Path, force: bool, **settings: Any) -> None:
    """Summarize the columns of FILES in one pass.

    By default it reads the numeric ones. A pipe that lasts is saved on a timer, and when stopped.
    """
    request = Request(**settings)
    if request.resume and output == DASH:
        raise click.UsageError("--resume needs a file, not -o -")
    places = options.find(files, request.reading)
    pipe, *others = places
    if isinstance(pipe, Pipe) and pipe.may_last and not others and output != DASH:
        write_sketch(lambda path: follow(pipe, path, request), output, [], force)
    else:
        write_sketch(lambda path: sketch_files(places, path, request), output, list(places), force)


@ogive.command()
@click.argument("path", metavar="SKETCH", type=SKETCH_INPUT)
@options.columns
@click.option(
    "-q",
    "--quantiles",
    default="0,0.25,0.5,0.75,0.99,1",
    show_default=True,
    help="Shares from 0 to 1.",
)
@options.as_json
@options.picture
@options.max_bins(16, "The bins that --plot draws.")
@options.force
def show(
    path: Path,
    columns: tuple[str, ...],
    quantiles: str,
    as_json: bool,
    picture: Path | None,
    max_bins: int,
    force: bool,
) -> None:
    """Print each column's counts, quantiles, error and shape."""
    try:
        shares = [float(share) for share in quantiles.split(",")]
    except ValueError:
        shares = []
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"--quantiles takes shares from 0 to 1, like 0.5,0.99; got {quantiles!r}")
    summary = as_sketch(saved := load_counts(path), path)
    chosen = report.select_columns(summary, columns)
    if picture is not None:
        draw = partial(drawing_of, saved, summary, chosen, shares, max_bins)
        save_picture(draw, len(chosen), picture, [path], force)
    if isinstance(summary, GroupedSketch):
        if as_json:
            say(report.groups_as_json(summary, chosen, shares))
        else:
            say(describe(summary, shares, summary.keys, chosen).text())
        return
    if summary._schema.is_vector:
        summary = summary[[0]]
    say((report.as_json if as_json else report.as_table)(summary, chosen, shares))


@ogive.command()
@click.argument("sketches", nargs=-1, required=True, type=SKETCH_INPUT)
@sketch_output
@options.gone("Count both versions of a file that changed between two sketches.", [KEEP])
@options.allow_absent
@options.force
def merge(sketches: tuple[Path, ...], output: Path, force: bool, **choices: Any) -> None:
    """Combine sketches of different files."""
    write_sketch(lambda path: merge_sketches(sketches, path, **choices), output, [], force)


@ogive.command()
@click.argument("old")
@click.argument("new")
@options.columns
@options.choosing
@options.weight
@options.by
@options.epsilon
@options.max_categories
@click.option(
    "--max-distance",
    "limit",
    type=float,
    metavar="D",
    help="Exit with 1 if a column's distance is certainly above D, as when it is gone or goes "
    "missing. Errors exit with 2.",
)
@click.option(
    "--limits",
    type=options.INPUT,
    help="A TOML file of limits for columns and keys. Exit with 1 unless all certainly hold.",
)
@options.as_json
@options.picture
@options.force
@options.reading
def compare(
    old: str,
    new: str,
    limit: float | None,
    limits: Path | None,
    as_json: bool,
    picture: Path | None,
    force: bool,
    **settings: Any,
) -> None:
    """Measure how far each column has drifted from OLD to NEW.

    Each is a sketch, or a file, folder, quoted glob or URL of data. Keys are compared one by one.
    """
    if limit is not None and not 0 <= limit <= 1:
        raise ValueError(f"--max-distance takes a share from 0 to 1, not {limit:g}")
    rules = None if limits is None else Limits(limits, limit)
    sides, inputs = comparing.read_sides(old, new, Sketching(**settings))
    if picture is not None:
        if sides.has_keys:
            raise ValueError("--plot takes sketches and data without --by")
        drift = Drift(*sides[:4])
        save_picture(drift.plot, len(drift.low), picture, inputs, force)
    if rules is None:
        passed = verdicts.report_drift(sides, limit, as_json)
    else:
        passed = verdicts.report_gate(sides, rules, as_json)
    if not passed:
        raise SystemExit(1)


@ogive.command()
@click.argument("path", metavar="SKETCH", type=SKETCH_INPUT)
@cutting.budgets
@cutting.like
@click.option(
    "--sql",
    "dialect",
    metavar="DIALECT",
    help="Print a query that gives the codes, for duckdb, postgres, spark or sqlite; or, untested, "
    "for bigquery, databricks, snowflake or trino.",
)
@click.option("--table", metavar="NAME", help="The table that --sql reads.  [default: data]")
@click.option("--columns", multiple=True, metavar="A,B", help="The columns that --sql selects.")
@click.option("-o", "--output", type=options.OUTPUT, help="A file to write.  [default: stdout]")
@options.force
def bins(
    path: Path,
    budgets: tuple[cutting.Budget, ...],
    like: Path | None,
    output: Path | None,
    force: bool,
    dialect: str | None,
    table: str | None,
    columns: tuple[str, ...],
) -> None:
    """Print the edges of bins of equal weight, as JSON or SQL.

    Saved bins may stand in place of SKETCH.
    """
    if dialect is None and (table is not None or columns):
        raise click.UsageError(f"{'--columns' if columns else '--table'} needs --sql")
    if dialect is None and output is not None and output.suffix.lower() == ".sql":
        raise click.UsageError(f"{output} would hold JSON: for a query, give --sql DIALECT")
    chosen = cutting.load_bins(path, budgets, like)
    if dialect is None:
        text, kind, emit = chosen.to_json(), claiming.BINS, say
        note_words_beyond_json(chosen)
    else:
        text = query_of(chosen, dialect, "data" if table is None else table, columns)
        kind, emit = claiming.SQL, print_query
    if output is None or output == DASH:
        emit(text)
    else:
        with claim(output, kind, [path], force), replacing(output) as draft:
            draft.write_text(f"{text}\n", "utf-8")


@ogive.command()
@options.files
@click.option(
    "--bins", "path", type=options.INPUT, required=True, help="A sketch, or JSON from `ogive bins`."
)
@cutting.budgets
@destination
@options.reading
def bucketize(
    files: tuple[str, ...],
    path: Path,
    budgets: tuple[cutting.Budget, ...],
    to: Destination,
    reading: dict[str, Any],
) -> None:
    """Copy FILES with bin codes in place of values."""
    edges = cutting.load_bins(path, budgets)
    column_names(edges.columns, path)
    to.write(bucketizing(edges), files, path, with_saved_words(reading, edges))
