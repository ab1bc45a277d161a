"""A worker's share of a training: the rounds of one machine, with every sum taken over all."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from distributed import get_worker, secede
from numpy.typing import NDArray

from ogive._base import threads
from ogive._boosting.cluster.exchange import Exchange
from ogive._boosting.cluster.pieces import Piece, join_labels
from ogive._boosting.data.batches import LabelledRows
from ogive._boosting.data.coded import Codes
from ogive._boosting.data.scoring import ScoredRows
from ogive._boosting.fitting.training import Plan
from ogive._boosting.growing.rounds import RoundGrower
from ogive._boosting.labels import Vector
from ogive._boosting.model.state import Model
from ogive._input import DenseTable, widen_alike


@dataclass
class Order:
    """The same for all workers."""

    run: str
    addresses: list[str]  # by rank
    worker_ids: list[str]
    numbers: list[list[range]]  # of each rank's rows
    plan: Plan
    model: Model  # as far as it has come


def train_shard(
    order_bytes: bytes, rank: int, pieces: Sequence[Piece], held: Sequence[Piece] | None
) -> list[Any]:
    """Rank 0 reports each round's trees, losses and metrics, and returns them all."""
    secede()  # it waits for the others, which must not wait for its thread
    order: Order = pickle.loads(order_bytes)
    model, settings, n_threads = order.model, order.plan.settings, get_worker().state.nthreads
    if order.plan.n_threads is not None:
        n_threads = min(n_threads, threads.thread_count(order.plan.n_threads))
    with Exchange(order.run, rank, order.addresses, order.worker_ids[rank]) as exchange:
        codes, labels = np.concatenate([each.cells.T for each in pieces], 1).T, join_labels(pieces)
        columns = [*map(_Decoded, codes.T, model.bins.edges)]
        scores = model.scores(DenseTable(model.schema, len(codes), columns), n_threads)
        weights = None if labels.weights is None else labels.weights * model.weight_scale
        rows = ScoredRows(
            model.bind(settings).loss,
            labels.values,
            weights,
            scores,
            n_threads,
            allreduce=exchange.allreduce,
        )
        numbers = order.numbers[rank]
        grower = RoundGrower(Codes.from_array(codes), model, rows, settings, n_threads, numbers)
        validation = None if held is None else _validation(model, held)
        plan = replace(order.plan, n_threads=n_threads)
        for grown in plan.boost(model, grower, validation, exchange.gather):
            if not rank:
                metrics = {name: values[-1] for name, values in grown.metrics.items()}
                exchange.reports.append(
                    (grown.trees[-grown.n_outputs :], grown.losses[-1], metrics)
                )
        return exchange.reports


class _Decoded:
    """A column of codes as values that take the same way through every tree cut at its edges."""

    def __init__(self, codes: NDArray[Any], edges: Vector) -> None:
        self.codes, self.values = codes, np.append(edges, [np.inf, np.nan])

    def __getitem__(self, rows: slice) -> Vector:
        return self.values.take(self.codes[rows])


def _validation(model: Model, pieces: Sequence[Piece]) -> LabelledRows:
    none = np.empty((0, model.schema.n_columns), np.float32)
    values, labels = (
        np.concatenate(widen_alike([none, *(p.cells for p in pieces)])),
        join_labels(pieces),
    )
    return LabelledRows(
        DenseTable(model.schema, len(values), values), labels.values, labels.weights
    )
