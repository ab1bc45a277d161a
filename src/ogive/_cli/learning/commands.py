"""The commands that train and predict."""

import os
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any, get_args

import click

from ogive._base.notes import printable
from ogive._boosting.booster import Booster
from ogive._boosting.metrics import METRICS
from ogive._boosting.settings import Settings, Tuning
from ogive._cli import claiming, options
from ogive._cli.claiming import claim
from ogive._cli.counting.census import KEEP
from ogive._cli.counting.hashing import snapshots
from ogive._cli.destination import Destination, destination
from ogive._cli.learning.exports import Exports
from ogive._cli.learning.objectives import imported, objective_option
from ogive._cli.learning.predicting import predicting
from ogive._cli.learning.progress import Progress
from ogive._cli.learning.training import TrainOptions, train_model
from ogive._cli.learning.updating import Update
from ogive._cli.learning.validating import REFUSED
from ogive._cli.remembered import with_saved_words
from ogive._cli.saved import column_names, load
from ogive._cli.terminal import say
from ogive._cli.writing import DASH, partial_path


def tuning(command: options.Command) -> options.Command:
    """Add an option for each field of `Tuning`."""
    for field in reversed(fields(Tuning)):
        kind, *_ = get_args(field.type) or [field.type]  # an optional one is `kind | None`
        text = field.metadata["help"]
        command = click.option(
            options.flag(field.name), type=kind, default=field.default, show_default=True, help=text
        )(command)
    return command


@click.command()
@options.files
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@click.option("-o", "--output", type=options.OUTPUT, help="The model to write.")
@click.option(
    "--update",
    type=options.OUTPUT,
    metavar="MODEL",
    help="Teach MODEL the files that it has not seen.",
)
@objective_option
@click.option("--quantile", type=float, help="Which one, such as 0.9, for --objective quantile.")
@click.option("--delta", type=float, help="For huber: where errors cease to count squared.")
@click.option("--power", type=float, help="For tweedie: between 1 and 2.  [default: 1.5]")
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
@click.option(
    "--metrics",
    multiple=True,
    metavar="A,B",
    callback=lambda _context, _option, texts: [
        imported(name) if ":" in name else name
        for text in texts
        for name in text.split(",")
        if name
    ],
    help=f"Record these too: {', '.join(METRICS)}, or MODULE:FUNCTION. Remembered.",
)
@click.option(
    "--validation",
    multiple=True,
    metavar="FILES",
    help=f"Held-out rows. With --update, refuse a file that harms them, and exit with {REFUSED}.",
)
@click.option(
    "--patience",
    type=int,
    metavar="N",
    help="Stop after N rounds that do no better on --validation, and keep the best.",
)
@tuning
@click.option("--resume", is_flag=True, help="Finish a stopped run.")
@click.option(
    "--cache-dir",
    type=options.LocalPath(exists=True, file_okay=False, path_type=Path),
    help="Where the binned rows are kept meanwhile.  [default: the temporary folder]",
)
@click.option(
    "--export-xgboost", type=options.OUTPUT, help="Also write a .json or .ubj model for XGBoost."
)
@click.option("--export-onnx", type=options.OUTPUT, help="Also write a model for ONNX Runtime.")
@click.option("--export-treelite", type=options.OUTPUT, help="Also write a model for Treelite.")
@click.option(
    "--export-serving", type=options.OUTPUT, help="Also write a small copy, without any rows."
)
@options.checkpoint_seconds
@options.gone("With --update, go on if a learned file is gone or has grown. Remembered.", [KEEP])
@options.force
@options.reading
def train(
    files: tuple[str, ...],
    output: Path | None,
    update: Path | None,
    resume: bool,
    cache_dir: Path | None,
    allow_outliers: bool,
    validation: tuple[str, ...],
    patience: int | None,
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
    exports = Exports(*(others.pop(f"export_{each.name}") for each in fields(Exports)))
    chosen = TrainOptions(**others, settings=given)
    if (output := output or update) is None or (update is None and chosen.target is None):
        missing = "'--target'" if chosen.target is None else "'-o' / '--output'"
        raise click.UsageError(f"Missing option {missing}.")
    if DASH in (output, update, *astuple(exports)):
        raise click.UsageError("a model goes to a file, not to -")
    for name in ("allow_outliers", "checkpoint_seconds", "gone"):
        if update is None and options.is_given(name):
            raise click.UsageError(f"{options.flag(name)} applies only with --update")
    if patience is not None and (update is not None or not validation):
        raise click.UsageError("--patience needs --validation, and does not apply with --update")
    places = options.find(files, chosen.reading)
    held = list(options.find(validation, chosen.reading)) if validation else []
    learned = {os.path.abspath(str(path)) for path in places} if held else set()
    for each in (each for each in held if os.path.abspath(str(each)) in learned):
        raise ValueError(f"{each} is among both --validation and the files to learn from")
    written = {"--update": update, "--output": output}
    for name, path, _ in exports.outputs():
        for other, taken in written.items():
            if taken is not None and path.resolve() == taken.resolve():
                raise ValueError(f"{name} and {other} name the same file")
        written[name] = path
    hold, paths = click.get_current_context().with_resource, [*places, *held]
    in_place = update is not None and update.resolve() == output.resolve()
    hold(claim(output, claiming.MODEL, paths, force or in_place))  # loading it is the check then
    for _, path, kind in exports.outputs():
        hold(claim(path, kind, paths, force))
    claiming.spare_kept_rows(exports.serving, force)
    if update is None:
        partial = partial_path(output, resume)
        say(
            printable(
                train_model(places, chosen, output, partial, exports, cache_dir, held, patience)
            )
        )
    else:
        progress = Progress(update, output, chosen, checkpoint_seconds, held)
        run = Update(
            snapshots(places), update, chosen, gone, exports, allow_outliers, progress, held
        )
        say(printable(run.finish(output)))
        if run.tally.refused:
            raise SystemExit(REFUSED)


@click.command()
@options.files
@click.option("--model", "path", type=options.INPUT, required=True, help="From `ogive train`.")
@click.option("--keep", multiple=True, metavar="A,B", help="Copy these columns, such as an id.")
@click.option("--raw", is_flag=True, help="Give scores in place of probabilities.")
@click.option("--n-rounds", type=int, metavar="N", help="Use only the first N rounds.")
@click.option("--contributions", is_flag=True, help="Add each column's SHAP value of the score.")
@click.option("--leaves", is_flag=True, help="Add the leaf that the row reaches in each tree.")
@destination
@options.reading
def predict(
    files: tuple[str, ...],
    path: Path,
    keep: tuple[str, ...],
    raw: bool,
    n_rounds: int | None,
    contributions: bool,
    leaves: bool,
    to: Destination,
    reading: dict[str, Any],
) -> None:
    """Predict each row of FILES, in order."""
    model = load(path, Booster)
    features = column_names(model.columns, path)
    job = predicting(
        model, features, keep, raw, n_rounds, contributions=contributions, leaves=leaves
    )
    to.write(job, files, path, with_saved_words(reading, model))
