"""The commands and their options, and the one place where errors become a line of text."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click
import pyarrow as pa

from ogive import __version__
from ogive._base.errors import for_command
from ogive._base.files import replacing
from ogive._base.notes import notes_to, printable
from ogive._boosting.booster import Booster
from ogive._boosting.losses import LOSSES
from ogive._boosting.settings import Settings
from ogive._cli import claiming, comparing, options, report
from ogive._cli.claiming import claim
from ogive._cli.counting.census import DROP, KEEP
from ogive._cli.destination import Destination, destination
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.predicting import predicting
from ogive._cli.learning.progress import Progress
from ogive._cli.learning.training import TrainOptions, train_model
from ogive._cli.learning.updating import Update
from ogive._cli.merging import merge_sketches
from ogive._cli.pictures import save_picture
from ogive._cli.remembered import note_words_beyond_json, with_saved_words
from ogive._cli.rewriting import bucketizing
from ogive._cli.saved import column_names, load, load_bins, load_sketch
from ogive._cli.signals import exit_on_signals
from ogive._cli.sketching import Request, sketch_files
from ogive._cli.terminal import print_note
from ogive._cli.writing import DASH, partial_path, piped
from ogive._input.conforming import KindError
from ogive._input.reading.locations import Location
from ogive._sketch.display.description import describe
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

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


def say(text: str) -> None:
    """Print a result, spelling out what stdout's encoding lacks."""
    encoding = sys.stdout.encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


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
@click.option("--by", multiple=True, metavar="A,B", help="Keep a sketch for each of these keys.")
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

    By default it reads the numeric ones.
    """
    request = Request(**settings)
    if request.resume and output == DASH:
        raise click.UsageError("--resume needs a file, not -o -")
    places = options.find(files, request.reading)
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
    summary = load_sketch(path, or_window=True)
    chosen = report.select_columns(summary, columns)
    if isinstance(summary, GroupedSketch):
        if picture is not None:
            raise ValueError(
                f"{path} has a sketch for each key; --plot takes one made without --by"
            )
        if as_json:
            say(report.groups_as_json(summary, chosen, shares))
        else:
            say(describe(summary, shares, summary.keys, chosen).text())
        return
    if summary._schema.is_vector:
        summary = summary[[0]]
    if picture is not None:
        from ogive._sketch.display.plots import draw_bins  # Matplotlib is slow to import

        save_picture(
            lambda: draw_bins(summary, chosen, max_bins), len(chosen), picture, [path], force
        )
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
@options.as_json
@options.picture
@options.force
@options.reading
def compare(
    old: str,
    new: str,
    limit: float | None,
    as_json: bool,
    picture: Path | None,
    force: bool,
    **settings: Any,
) -> None:
    """Measure how far each column has drifted from OLD to NEW.

    Each is a sketch, or a file, folder, quoted glob or URL of data.
    """
    if limit is not None and not 0 <= limit <= 1:
        raise ValueError(f"--max-distance takes a share from 0 to 1, not {limit:g}")
    drift, inputs = comparing.measure_drift(old, new, comparing.Comparison(**settings))
    if picture is not None:
        save_picture(drift.plot, len(drift.low), picture, inputs, force)
    verdicts = None if limit is None else comparing.judge(drift, limit)
    say(comparing.as_json(drift, verdicts, limit) if as_json else drift._table(verdicts).text())
    if limit is not None and verdicts is not None:
        comparing.note_verdicts(drift, verdicts, limit)
        if comparing.DRIFTED in verdicts:
            raise SystemExit(1)


@ogive.command()
@click.argument("path", metavar="SKETCH", type=SKETCH_INPUT)
@options.max_bins(255, "The most bins per column.")
@click.option("-o", "--output", type=options.OUTPUT, help="A JSON file.  [default: stdout]")
@options.force
def bins(path: Path, max_bins: int, output: Path | None, force: bool) -> None:
    """Print the edges of bins of equal weight, as JSON."""
    summary = load(path, Sketch)
    text = summary.bins(max_bins).to_json()
    note_words_beyond_json(summary)
    if output is None or output == DASH:
        say(text)
    else:
        with claim(output, claiming.BINS, [path], force), replacing(output) as draft:
            draft.write_text(f"{text}\n", "utf-8")


@ogive.command()
@options.files
@click.option(
    "--bins", "path", type=options.INPUT, required=True, help="A sketch, or JSON from `ogive bins`."
)
@options.max_bins(None, "The most bins to cut from a sketch.  [default: 255]")
@destination
@options.reading
def bucketize(
    files: tuple[str, ...],
    path: Path,
    max_bins: int | None,
    to: Destination,
    reading: dict[str, Any],
) -> None:
    """Copy FILES with bin codes in place of values."""
    edges = load_bins(path, max_bins)
    column_names(edges.columns, path)
    job = bucketizing(edges)
    if summary := to.write(job, files, path, with_saved_words(reading, edges)):
        say(printable(summary))


@ogive.command()
@options.files
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@click.option("-o", "--output", type=options.OUTPUT, help="The model to write.")
@click.option(
    "--update",
    type=options.OUTPUT,
    metavar="MODEL",
    help="Teach MODEL the files that it has not seen.",
)
@click.option(
    "--objective",
    type=click.Choice(list(LOSSES)),
    default=Settings.objective,
    show_default=True,
    help="For a mean, two classes, more classes, a median, a quantile, or counts.",
)
@click.option("--quantile", type=float, help="Which one, such as 0.9, for --objective quantile.")
@options.monotone
@options.columns
@options.choosing
@options.weight
@click.option("--drop-missing-target", is_flag=True, help="Leave out rows without a target.")
@click.option(
    "--allow-outliers",
    is_flag=True,
    help="With --update, learn targets and weights however far out.",
)
@options.tuning
@click.option("--resume", is_flag=True, help="Finish a stopped run.")
@click.option(
    "--cache-dir",
    type=options.LocalPath(exists=True, file_okay=False, path_type=Path),
    help="Where the binned rows are kept meanwhile.  [default: the temporary folder]",
)
@click.option(
    "--export-xgboost", type=options.OUTPUT, help="Also write a .json or .ubj model for XGBoost."
)
@click.option(
    "--export-serving", type=options.OUTPUT, help="Also write a small copy, without any rows."
)
@options.checkpoint_seconds
@options.gone("With --update, go on if a learned file is gone or has grown. Remembered.")
@options.force
@options.reading
def train(
    files: tuple[str, ...],
    output: Path | None,
    update: Path | None,
    resume: bool,
    cache_dir: Path | None,
    export_xgboost: Path | None,
    export_serving: Path | None,
    allow_outliers: bool,
    checkpoint_seconds: float,
    gone: str | None,
    force: bool,
    **others: Any,
) -> None:
    """Fit boosted trees to FILES, without holding them in memory.

    It needs --target and --output, or else --update, which takes its options from the model.
    """
    settings = {name: others.pop(name) for name in Settings().as_dict() if name in others}
    given = {name: value for name, value in settings.items() if options.is_given(name)}
    chosen = TrainOptions(**others, settings=given)
    exports = Exports(export_xgboost, export_serving)
    if (output := output or update) is None or (update is None and chosen.target is None):
        missing = "'--target'" if chosen.target is None else "'-o' / '--output'"
        raise click.UsageError(f"Missing option {missing}.")
    if DASH in (output, update, export_xgboost, export_serving):
        raise click.UsageError("a model goes to a file, not to -")
    for name in ("allow_outliers", "checkpoint_seconds", "gone"):
        if update is None and options.is_given(name):
            raise click.UsageError(f"{options.flag(name)} applies only with --update")
    if gone == DROP:
        raise click.UsageError("a model cannot give rows back, so it takes only --gone keep")
    places = options.find(files, chosen.reading)
    written = {"--update": update, "--output": output}
    for name, path in (("--export-xgboost", export_xgboost), ("--export-serving", export_serving)):
        for other, taken in written.items():
            if path is not None and taken is not None and path.resolve() == taken.resolve():
                raise ValueError(f"{name} and {other} name the same file")
        written[name] = path
    hold, paths = click.get_current_context().with_resource, list(places)
    in_place = update is not None and update.resolve() == output.resolve()
    hold(claim(output, claiming.MODEL, paths, force or in_place))  # loading it is the check then
    hold(claim(export_xgboost, claiming.XGBOOST, paths, force))
    hold(claim(export_serving, claiming.MODEL, paths, force))
    claiming.spare_kept_rows(export_serving, force)
    if update is None:
        partial = partial_path(output, resume)
        say(printable(train_model(places, chosen, output, partial, exports, cache_dir)))
    else:
        progress = Progress(update, output, chosen, checkpoint_seconds)
        run = Update(places, update, chosen, gone, exports, allow_outliers, progress)
        say(printable(run.finish(output)))


@ogive.command()
@options.files
@click.option("--model", "path", type=options.INPUT, required=True, help="From `ogive train`.")
@click.option("--keep", multiple=True, metavar="A,B", help="Copy these columns, such as an id.")
@click.option("--raw", is_flag=True, help="Give scores in place of probabilities.")
@click.option("--n-rounds", type=int, metavar="N", help="Use only the first N rounds.")
@destination
@options.reading
def predict(
    files: tuple[str, ...],
    path: Path,
    keep: tuple[str, ...],
    raw: bool,
    n_rounds: int | None,
    to: Destination,
    reading: dict[str, Any],
) -> None:
    """Predict each row of FILES, in order."""
    model = load(path, Booster)
    job = predicting(model, column_names(model.columns, path), keep, raw, n_rounds)
    if summary := to.write(job, files, path, with_saved_words(reading, model)):
        say(printable(summary))
