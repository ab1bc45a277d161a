"""The client's share of a training: it sets the workers going, and again if one is lost."""

import uuid
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
from dask.base import is_dask_collection
from distributed import Client, get_client
from distributed.protocol import pickle  # which can send a lambda

from ogive._base.files import StrPath
from ogive._binning.bins import schema_of
from ogive._boosting.booster import Booster
from ogive._boosting.cluster.exchange import WorkerLostError, enlist
from ogive._boosting.cluster.pieces import SPARSE_REFUSAL, Coder, Pieces
from ogive._boosting.cluster.shards import Order, train_shard
from ogive._boosting.cluster.waiting import Task, Watch
from ogive._boosting.data.batches import named
from ogive._boosting.data.sketching import Census, choose_bins, new_sketch
from ogive._boosting.fitting.resuming import Checkpoint
from ogive._boosting.fitting.starting import starting_model
from ogive._boosting.fitting.training import Callback, Plan
from ogive._boosting.labels import Survey
from ogive._boosting.model.monotony import directions_of
from ogive._boosting.model.state import Model
from ogive._boosting.model.ties import worth_keeping
from ogive._boosting.settings import Settings
from ogive._input import dask_rows
from ogive._sketch.sketch import Sketch

_MOST_SETBACKS = 5  # lost workers in a row, without a round finished between them


def fit_on_cluster(
    booster: Booster,
    given: tuple[Any, Any, Any],
    validation: Any,
    patience: int | None,
    callback: Callback | None,
    checkpoint: StrPath | None,
    summarize: Callable[..., Sketch],
) -> None:
    """`summarize` is `ogive.dask.sketch`."""
    if not isinstance(booster, Booster):
        raise TypeError(f"model must be a Booster, not {type(booster).__name__}")
    (X, y, weights), client = _as_collections(given), _find_client()
    with named("validation"):
        validation = None if validation is None else _as_collections(validation)
    with booster._lock:
        settings, plan = booster._settings, booster._plan(None, validation, patience, callback)
        progress = Checkpoint(checkpoint, booster, Booster)
        progress.check_settings(None, patience)
        model, run = progress.model, None if checkpoint is None else progress.run
        reader, bins, census = booster._preparation(None).reader, booster._fixed_bins, None
        if model is not None:
            bins = model.bins
        elif bins is None:
            census = _sketch_rows(summarize, X, weights, settings)
            bins = choose_bins(census.sketch, settings, census.rows)
        reader.schema = schema_of(bins)
        coder = Coder(settings, bins, reader, booster._fixed_bins is not None, run)
        pieces = Pieces(client, coder, X, y, weights)
        survey, notes = Survey.of(pieces), pieces.notes(settings)
        if model is None:
            source, ties = census or np.asarray(notes.bin_counts), worth_keeping(notes.ties)
            model = starting_model(settings, None, bins, pieces, survey, source, ties)
            model = model.named_after(notes.schema)
        directions_of(settings, model.schema)
        reader.schema, reader.n_classes = model.schema, settings.loss.count_classes(model.n_outputs)
        held = validation and Pieces(client, replace(coder, validates=True), *validation)
        if held is not None:
            with named("validation"):
                Survey.of(held)  # refuses rows without weight
            plan.find_direction(model, held)
        if run is not None:
            progress.check_data(pieces.digest() + ("" if held is None else held.digest()), pieces)
        with closing(Training(client, plan, pieces, held).rounds(model)) as models:
            rounds = plan.reporting(models, survey, held is not None)
            booster._train(plan, model, rounds, survey, notes.sample, progress)


def _sketch_rows(
    summarize: Callable[..., Sketch], X: Any, weights: Any, settings: Settings
) -> Census:
    """With weights, a second pass counts each row that has some as one."""
    empty = new_sketch(settings, None)
    sizes = {"epsilon": empty.epsilon, "max_categories": empty.max_categories}
    sketch_by = partial(summarize, X, tails=None, categorical=settings.categorical, **sizes)
    if weights is None:
        return Census(sketch_by())
    sketch = sketch_by(weights=weights)
    has_weight = (weights if is_dask_collection(weights) else np.asarray(weights)) > 0
    return Census(sketch, sketch_by(weights=has_weight.astype(np.float32)))


@dataclass
class Training:
    client: Client
    plan: Plan
    pieces: Pieces
    held: Pieces | None

    def rounds(self, model: Model) -> Generator[Model, None, None]:
        """Sums do not depend on where the rows are, so a new start changes no tree."""
        n_setbacks = 0
        while not self.plan.is_done(model):
            try:
                with closing(self._attempt(model)) as reports:
                    for report in reports:
                        n_setbacks, model = 0, model.with_round(*report)
                        yield model
            except WorkerLostError as error:
                if (n_setbacks := n_setbacks + 1) == _MOST_SETBACKS:
                    raise ConnectionError(
                        f"training was set back {n_setbacks} times without finishing a round, "
                        f"last because {error}: do the workers run out of memory?"
                    ) from error

    def _attempt(self, model: Model) -> Generator[Any, None, None]:
        """Yield each further round's trees, losses and metrics."""
        client, run, homes = self.client, uuid.uuid4().hex, self.pieces.homes()
        addresses = sorted({home for home in homes if home is not None})
        if None in homes:
            raise WorkerLostError("a worker has gone with its rows")
        shares = [[i for i, home in enumerate(homes) if home == each] for each in addresses]
        watch, tasks, n_seen = Watch(client, addresses), [], 0

        def submit(rank: int, *task: Any) -> Task:
            return client.submit(*task, workers=[addresses[rank]], pure=False)

        ids = watch.results([submit(rank, enlist) for rank in range(len(addresses))])
        numbers = [[*map(self.pieces.numbers, share)] for share in shares]
        plan, model = replace(self.plan, callback=None), replace(model, marginals=None, ties=None)
        order = pickle.dumps(Order(run, addresses, ids, numbers, plan, model))
        try:
            for rank, (share, held) in enumerate(zip(shares, self._held(addresses), strict=True)):
                own = [self.pieces.futures[index] for index in share]
                tasks.append(submit(rank, train_shard, order, rank, own, held))
            while not watch.is_done(tasks[0]) and not any(map(_has_failed, tasks)):
                reports = watch.reports(addresses[0], run, n_seen)
                n_seen += len(reports)
                yield from reports
            # One that failed, and is not itself the echo of another's failure, tells the cause.
            failed = sorted(filter(_has_failed, tasks), key=_is_echo)
            yield from watch.result([*failed, tasks[0]][0])[n_seen:]
        finally:
            for task in tasks:
                task.release()

    def _held(self, addresses: list[str]) -> list[list[Task] | None]:
        """Each rank's validation pieces. One on a worker without training rows has to move."""
        if self.held is None:
            return [None] * len(addresses)
        shares: dict[str | None, list[Task]] = {address: [] for address in addresses}
        for index, home in enumerate(self.held.homes()):
            address = home if home in shares else addresses[index % len(addresses)]
            shares[address].append(self.held.futures[index])
        return [*shares.values()]


def _has_failed(task: Task) -> bool:
    return task.status in ("error", "cancelled")


def _is_echo(task: Task) -> bool:
    return task.status == "error" and isinstance(task.exception(), WorkerLostError)


def _find_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "ogive.dask.fit needs a distributed.Client; on one machine, use fit or fit_stream"
        ) from None


def _as_collections(given: Any) -> tuple[Any, Any, Any]:
    """(X, y, weights), with those that name columns of a frame taken out of it."""
    if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
        raise TypeError(f"expected (X, y) or (X, y, weights), not {type(given).__name__}")
    table, y, weights = dask_rows.whole_rows("X", given[0]), given[1], (*given, None)[2]
    if y is None:
        raise TypeError("y must hold a label for each row, not None")
    if hasattr(table._meta, "nnz"):
        raise TypeError(SPARSE_REFUSAL)
    names = [each for each in (y, weights) if isinstance(each, str)]
    for name in names:
        if not isinstance(table, dd.DataFrame) or name not in table.columns:
            raise ValueError(f"X has no column {name!r}")
    y, weights = (table[each] if isinstance(each, str) else each for each in (y, weights))
    return table.drop(columns=[*{*names}]) if names else table, y, weights
