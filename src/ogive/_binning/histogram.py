"""Histogram: sums of gradients and hessians by node, column and bin."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.limits import MAX_HISTOGRAM_CELLS, check_integer
from ogive._binning.bins import Bins, schema_of
from ogive._binning.coarsening import Limits, Monotone, coarsen
from ogive._binning.information import split_events
from ogive._compute import dispatch
from ogive._compute.sums import Sums
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import as_numbers, as_vector, frame_columns, is_frame


class Histogram(Persistent, threads.Threaded, kind="histogram"):
    """Sums of gradients and hessians by node, column and bin.

    The last bin is for missing values, and a bin with a count of 0 has sums of exactly 0.
    `a + b` gives a new histogram, and `parent - child` that of the child's sibling.

    Parameters
    ----------
    bins : Bins
        Those that give the codes.
    n_nodes : int
        The number of nodes.
    n_threads : int, optional
        The most threads to use. None or -1 is every core allowed, and -2 all but one.

    Raises
    ------
    ValueError
        If n_nodes * columns * (max_bins + 1) is above 2**28.

    Examples
    --------
    >>> bins = ogive.Bins([0.5])
    >>> parent = ogive.Histogram(bins).update([0, 1, 1], [1.0, 2.0, 4.0], [1.0, 1.0, 1.0])
    >>> sibling = parent - ogive.Histogram(bins).update([1], [4.0], [1.0])
    >>> print(sibling.gradient, sibling.hessian, sibling.count)
    [[[1. 2. 0.]]] [[[1. 1. 0.]]] [[[1 1 0]]]
    >>> sibling.bins == bins, sibling.n_nodes, sibling.n_threads
    (True, 1, None)
    """

    def __init__(self, bins: Bins, n_nodes: int = 1, *, n_threads: int | None = None) -> None:
        super().__init__()
        if not isinstance(bins, Bins):
            raise TypeError(f"bins must be a Bins, not {type(bins).__name__}")
        n_nodes = check_integer("n_nodes", n_nodes, 1, MAX_HISTOGRAM_CELLS)
        self._shape = (n_nodes, len(bins.edges), bins.max_bins + 1)
        if math.prod(self._shape) > MAX_HISTOGRAM_CELLS:
            raise ValueError(
                f"n_nodes, columns and bins of {self._shape} are past the limit of "
                f"{MAX_HISTOGRAM_CELLS:,} cells"
            )
        self._bins = bins
        self.n_threads = n_threads
        self._sums: Sums | None = None

    def update(self, codes: Any, gradients: Any, hessians: Any, node_ids: Any = None) -> Self:
        """Add a batch of rows. A call that raises leaves the histogram as it was.

        Parameters
        ----------
        codes : array_like or frame, [rows, columns]
            From `Bins.transform`. For one column, also [rows].
        gradients, hessians : array_like of [rows]
            Finite numbers.
        node_ids : array_like of [rows], optional
            From 0 to n_nodes - 1, or -1 to skip a row. By default every row is in node 0.

        Returns
        -------
        Histogram
            This histogram.

        Raises
        ------
        ValueError
            For a wrong shape, a code or node out of range, or a term or sum that is not finite.

        Examples
        --------
        >>> histogram = ogive.Histogram(ogive.Bins([0.5]), n_nodes=2)
        >>> histogram.update([0, 1, 1], [1, 2, 4], [1, 1, 1], [0, 1, -1]).gradient.tolist()
        [[[1.0, 0.0, 0.0]], [[0.0, 2.0, 0.0]]]
        """
        n_nodes, n_columns, n_slots = self._shape
        if is_frame(codes):
            codes = np.ma.stack(frame_columns(codes, schema_of(self._bins))).T
        codes = as_numbers(codes, "codes", gpu=True)
        if codes.ndim == 1 and n_columns == 1:
            codes = codes[:, None]
        if codes.ndim != 2 or codes.shape[1] != n_columns:
            raise ValueError(f"codes must have {n_columns} columns, but has shape {codes.shape}")
        gradients = as_vector(gradients, "gradients", len(codes), codes)
        hessians = as_vector(hessians, "hessians", len(codes), codes)
        if node_ids is not None:
            node_ids = as_vector(node_ids, "node_ids", len(codes), codes)
        batch = dispatch.build_histogram(
            codes, gradients, hessians, node_ids, n_nodes, n_slots, self._n_threads
        )
        return self._add(batch)

    def merge(self, other: "Histogram") -> Self:
        """Add the rows of another histogram.

        Parameters
        ----------
        other : Histogram
            Of equal bins and nodes. It is not changed.

        Returns
        -------
        Histogram
            This histogram.

        Raises
        ------
        ValueError
            If the bins or nodes differ, or a sum would overflow.

        Examples
        --------
        >>> a, b = (ogive.Histogram(ogive.Bins([0.5])).update([c], [1], [1]) for c in (0, 1))
        >>> a.merge(b).count.tolist()
        [[[1, 1, 0]]]
        """
        return self._add(self._sums_of(other))

    def best_bins(
        self,
        max_bins: int | Mapping[Any, int],
        *,
        monotone: Monotone = None,
        min_share: float = 0.05,
        objective: Literal["gain", "information_value"] = "gain",
    ) -> Bins:
        """Join each column's bins into the few of most gain, over the rows of all nodes.

        Numbers keep some of their edges, and categories are grouped. No other choice scores more,
        but among over 14 categories a group must be a run in the order of their means. Missing
        values keep a bin of their own, to which no limit applies.

        Parameters
        ----------
        max_bins : int or dict
            The most bins in a column, or that for some columns, and then 8 for the others. The
            largest is the code of a missing value.
        monotone : {1, -1, "auto"} or dict, optional
            Whether a bin's mean, gradient / hessian, must rise with its code, or fall, or do
            whichever scores more. A dict says so for some columns, by name or position.
        min_share : float
            The least share of the hessians in a bin. Those of missing values count in the whole.
        objective : {"gain", "information_value"}
            The gain is the sum of gradient ** 2 / hessian. The information value needs gradients
            of weights * y, with y 0 or 1, and hessians of weights.

        Returns
        -------
        Bins
            A column that cannot meet the limits has one bin.

        Raises
        ------
        ValueError
            If a setting is out of range, a sum of hessians is negative, the sums do not suit the
            objective, or there are too many bins to search.

        Warns
        -----
        UserWarning
            If `min_share` hides most of a column's information value.

        Examples
        --------
        >>> histogram = ogive.Histogram(ogive.Bins([10, 20, 30]))
        >>> histogram.update([0, 1, 2, 3], [0, 1, 5, 6], [1, 1, 1, 1]).best_bins(2).edges
        [array([20.])]
        """
        limits = Limits.checked(schema_of(self._bins), max_bins, monotone, min_share)
        if objective not in ("gain", "information_value"):
            raise ValueError(f"objective must be 'gain' or 'information_value', not {objective!r}")
        gradient, hessian, n_rows = sums_of_all_nodes(self)
        is_information = objective == "information_value"
        sums = split_events(gradient, hessian) if is_information else (gradient, hessian)
        return coarsen(self._bins, sums, n_rows, limits, is_information=is_information)[0]

    def __add__(self, other: "Histogram") -> "Histogram":
        if not isinstance(other, Histogram):
            return NotImplemented
        return self._blank()._add(self._current()).merge(other)

    def __sub__(self, other: "Histogram") -> "Histogram":
        """The rows of this histogram that are not in `other`: a node's sibling."""
        if not isinstance(other, Histogram):
            return NotImplemented
        ours, theirs = self._current(), self._sums_of(other)
        counts = ours.counts - theirs.counts
        if counts.min() < 0:
            raise ValueError("the histogram subtracted has rows that this one lacks")
        with np.errstate(over="ignore"):
            gradient = np.where(counts, ours.gradient - theirs.gradient, 0)
            hessian = np.where(counts, ours.hessian - theirs.hessian, 0)
        return self._blank()._add(Sums(gradient, hessian, counts))

    @property
    def bins(self) -> Bins:
        """The bins that give the codes."""
        return self._bins

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self._shape[0]

    @property
    def gradient(self) -> NDArray[np.float64]:
        """The sums of gradients: read-only float64 of [n_nodes, columns, max_bins + 1]."""
        return self._current().gradient

    @property
    def hessian(self) -> NDArray[np.float64]:
        """The sums of hessians: read-only float64 of [n_nodes, columns, max_bins + 1]."""
        return self._current().hessian

    @property
    def count(self) -> NDArray[np.int64]:
        """The numbers of rows: read-only int64 of [n_nodes, columns, max_bins + 1]."""
        return self._current().counts

    def __repr__(self) -> str:
        return "<Histogram nodes={} columns={} bins={}>".format(*self._shape)

    def _blank(self) -> "Histogram":
        return Histogram(self._bins, self.n_nodes, n_threads=self._n_threads)

    def _current(self) -> Sums:
        return self._sums or _frozen(Sums.zeros(self._shape))

    def _sums_of(self, other: "Histogram") -> Sums:
        if not isinstance(other, Histogram):
            raise TypeError(f"other must be a Histogram, not {type(other).__name__}")
        if other._bins is not self._bins and other._bins != self._bins:
            raise ValueError("the histograms have different bins")
        if other.n_nodes != self.n_nodes:
            raise ValueError(f"the histograms have {self.n_nodes} and {other.n_nodes} nodes")
        return other._current()

    def _add(self, sums: Sums) -> Self:
        with self._lock:
            if self._sums:
                with np.errstate(over="ignore"):
                    sums = Sums(*map(np.add, self._sums, sums))
                if sums.counts.min() < 0:
                    raise ValueError("a count would overflow int64")
            if not sums.is_finite():
                raise ValueError("a sum of gradients or hessians would overflow float64")
            self._sums = _frozen(sums)
        return self

    def _export(self) -> SavedState:
        fields, arrays = self._bins._export()
        return SavedState(fields, arrays | self._current()._asdict())

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        histogram = cls(Bins._restore(record), len(record.arrays["counts"]))
        sums = Sums(
            record.array("gradient", np.float64, *histogram._shape),
            record.array("hessian", np.float64, *histogram._shape),
            record.array("counts", np.int64, *histogram._shape),
        )
        if sums.counts.min() < 0:
            raise ValueError("a count is negative")
        empty = sums.counts == 0
        if sums.gradient[empty].any() or sums.hessian[empty].any():
            raise ValueError("a bin without rows has a sum")
        return histogram._add(sums)


def sums_of_all_nodes(histogram: Histogram) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
    """The gradients and the hessians, as [columns, codes], and the row count, at one moment."""
    sums = histogram._current()
    with np.errstate(over="ignore", invalid="ignore"):
        gradient, hessian = sums.gradient.sum(axis=0), sums.hessian.sum(axis=0)
    if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
        raise ValueError("a sum of gradients or hessians would overflow float64")
    if hessian.min() < 0:
        raise ValueError("a bin's sum of hessians is negative, so it has no gain")
    return gradient, hessian, int(sums.counts[:, 0].sum())


def _frozen(sums: Sums) -> Sums:
    for array in sums:
        array.flags.writeable = False
    return sums
