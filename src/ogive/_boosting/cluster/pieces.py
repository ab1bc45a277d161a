"""Partitions as coded rows, which stay on their workers."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.delayed import delayed
from distributed import Client
from distributed.protocol import pickle  # which can send a lambda
from numpy.typing import NDArray

from ogive._binning.bins import Bins, numbered
from ogive._boosting.cluster.waiting import Task, Watch
from ogive._boosting.data.batches import BatchReader, check_size, read_floats
from ogive._boosting.data.coded import encode
from ogive._boosting.data.sampling import key_of
from ogive._boosting.fitting.resuming import Run
from ogive._boosting.labels import LocalLabels, Vector, weights_or_ones
from ogive._boosting.model.marginals import count_bins
from ogive._boosting.model.replay import Sample, reservoir_size
from ogive._boosting.model.ties import tally_ties
from ogive._boosting.settings import Settings
from ogive._input import Schema, SparseTable, dask_rows

_Result = TypeVar("_Result")
_FAN_IN = 8


class Notes(NamedTuple):
    """What the model needs of the raw rows, which training does not keep."""

    schema: Schema
    ties: Vector | None  # with given bins
    bin_counts: Vector | None  # the same
    sample: Sample | None  # if rows are to be kept


class Piece(NamedTuple):
    cells: NDArray[Any]  # [rows, columns]: codes, or for validation floats
    labels: Vector
    weights: Vector | None
    notes: Notes | None  # None for validation, and without rows
    digest: bytes = b""  # of the raw rows, if the training has a checkpoint


@dataclass
class Coder:
    """Makes a piece of a partition."""

    settings: Settings
    bins: Bins
    reader: BatchReader
    are_bins_given: bool
    run: Run | None  # None without a checkpoint
    validates: bool = False

    def code(self, number: int, *part: Any) -> Piece:
        batch = self.reader.read_validation(part) if self.validates else self.reader.read(part)
        assert batch is not None
        if isinstance(batch.table, SparseTable):
            raise TypeError(SPARSE_REFUSAL)
        if not batch.table.n_rows:
            return Piece(np.empty((0, 0)), batch.labels, None, None)
        check_size(batch.table, self.bins.max_bins)
        digest = b"" if self.run is None else self.run.digest(batch)
        batch = batch._replace(table=(table := numbered(batch.table, self.bins)))
        if self.validates:
            return Piece(read_floats(table, slice(0, table.n_rows)), *batch[1:], None, digest)
        sample, codes = None, encode(self.bins, table, 1)
        ties = tally_ties(self.bins, batch, None, 1, codes) if self.are_bins_given else None
        bin_counts = count_bins(self.bins, batch, codes) if self.are_bins_given else None
        if replay := self.settings.replay:
            key = key_of(self.settings.seed, f"partition {number}")
            sample = Sample.of(batch, reservoir_size(replay), None, key)
        notes = Notes(self.reader.schema or table.schema, ties, bin_counts, sample)
        return Piece(codes, *batch[1:], notes, digest)


SPARSE_REFUSAL = (
    "ogive.dask.fit takes no sparse chunks, as its workers add up dense histograms: "
    "make them dense, or give them to fit_stream"
)


class Pieces:
    """The pieces that have rows, in order. They are also the `Labels` of all rows."""

    def __init__(self, client: Client, coder: Coder, X: Any, y: Any, weights: Any = None) -> None:
        self.client = client
        parts = dask_rows.cut(X=X, y=y, weights=weights)
        # Inputs in as many parts are mostly cut alike, and then need no pass to count their rows.
        is_alike = len({*map(len, parts.values())}) == 1
        if not (
            (is_alike and self._code(coder, parts)) or self._code(coder, dask_rows.recut(parts))
        ):
            raise dask_rows.unsteady("X")

    def numbers(self, index: int) -> range:
        """Those of a piece's rows."""
        return range(self.starts[index], self.starts[index + 1])

    def homes(self) -> list[str | None]:
        """The worker that holds each piece, once Dask has made any lost ones again."""
        sizes = self._sizes(self.futures)
        if sizes != np.diff(self.starts).tolist():
            raise dask_rows.unsteady("X")
        holders = self.client.who_has(self.futures)
        return [min(holders.get(each.key, ()), default=None) for each in self.futures]

    def map_parts(self, function: Callable[[Vector, Vector | None], _Result]) -> list[_Result]:
        tasks = [
            self.client.submit(_map_parts, function, each, pure=False) for each in self.futures
        ]
        return [each for results in Watch(self.client).results(tasks) for each in results]

    def digest(self) -> str:
        """A hash of all the raw rows, and of how they are partitioned."""
        parts = [self.client.submit(getattr, each, "digest") for each in self.futures]
        return hashlib.sha256(b"".join(Watch(self.client).results(parts))).hexdigest()

    def notes(self, settings: Settings) -> Notes:
        level = [self.client.submit(getattr, each, "notes") for each in self.futures]
        size, numbers = reservoir_size(settings.replay or 0), itertools.count()
        while len(level) > 1:
            level = [
                self.client.submit(
                    _merge_notes,
                    size,
                    key_of(settings.seed, f"partitions {next(numbers)}"),
                    *level[start : start + _FAN_IN],
                )
                for start in range(0, len(level), _FAN_IN)
            ]
        notes: Notes = Watch(self.client).result(level[0])
        return notes

    def _code(self, coder: Coder, parts: dask_rows.Pieces) -> bool:
        """False if some part has more or fewer rows than its companions."""
        shared = delayed(pickle.dumps(coder))  # as bytes, each task gets a reader of its own
        rows = enumerate(zip(*parts.values(), strict=True))
        futures = self.client.compute([delayed(_code)(shared, i, *part) for i, part in rows])
        if None in (sizes := self._sizes(futures)):
            return False
        self.futures: list[Task] = [*itertools.compress(futures, sizes)]
        self.starts = [0, *itertools.accumulate(filter(None, sizes))]
        return True

    def _sizes(self, futures: Sequence[Task]) -> list[Any]:
        return Watch(self.client).results(self.client.map(_size, futures, pure=False))


def join_labels(pieces: Sequence[Piece]) -> LocalLabels:
    values = np.concatenate([np.empty(0), *(each.labels for each in pieces)])
    if all(each.weights is None for each in pieces):
        return LocalLabels(values, None)
    weights = [weights_or_ones(each.labels, each.weights) for each in pieces]
    return LocalLabels(values, np.concatenate(weights))


def _code(coder: bytes, number: int, *part: Any) -> Piece | None:
    if len({rows.shape[0] for rows in part}) > 1:
        return None
    piece: Piece = pickle.loads(coder).code(number, *part)
    return piece


def _size(piece: Piece | None) -> int | None:
    return None if piece is None else len(piece.labels)


def _map_parts(function: Any, piece: Piece) -> list[Any]:
    return LocalLabels(piece.labels, piece.weights).map_parts(function)


def _merge_notes(size: int, key: int, *parts: Notes) -> Notes:
    ties = [each.ties for each in parts if each.ties is not None]
    bin_counts = [each.bin_counts for each in parts if each.bin_counts is not None]
    samples = [each.sample for each in parts if each.sample is not None]
    return Notes(
        parts[0].schema,
        np.max(ties, axis=0) if ties else None,
        np.sum(bin_counts, axis=0) if bin_counts else None,
        Sample.join(samples).thinned(size, None, key)[0] if samples else None,
    )
