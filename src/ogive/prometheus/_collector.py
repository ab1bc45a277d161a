"""Collector: what `prometheus_client` asks for samples at each scrape."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from ogive import GroupedSketch, Sketch, Window
from ogive._base.threads import Guarded
from ogive._sketch.measures import as_shares
from ogive._sketch.watching import watch
from ogive.prometheus._series import read
from ogive.prometheus._totals import Totals

# The client would rewrite other characters to underscores, which can make two names one.
_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_LABEL_NAME = re.compile(r"(?!__|(quantile|column)$)[a-zA-Z_][a-zA-Z0-9_]*")


class Collector(Guarded):
    """Shows a sketch, groups or a window as a summary. Register it with `prometheus_client`.

    Quantiles are those of the source at each scrape. `_count` and `_sum` are weighted, and also
    cover the rows that have left a window or decayed since the collector was made, so a count
    never falls, and a sum only by a negative value. A key that has left keeps its series.

    Parameters
    ----------
    name : str
        The metric's: ASCII letters, digits, "_" and ":", with no digit first.
    source : Sketch, GroupedSketch or Window
        Any thread may go on changing it. The columns of a table differ in the label `column`.
        Times are in seconds, and missing values and columns of categories are left out.
    quantiles : array_like
        Distinct shares from 0 to 1.
    labels : str or list of str, optional
        For groups, a label's name for each part of the key. By default, the names that a frame of
        keys gave the parts, which may also come in any order; or else "key", or "key_0" and so on.
    documentation : str
        The metric's help text.

    Raises
    ------
    TypeError
        If `source` is of another class, or `labels` is a dict.
    ValueError
        If a name is invalid, reserved or repeated, a share is, `labels` do not fit the keys, or
        the source holds only categories.

    Examples
    --------
    >>> from prometheus_client import CollectorRegistry
    >>> from ogive.prometheus import Collector
    >>> groups, registry = ogive.GroupedSketch(), CollectorRegistry()
    >>> registry.register(Collector("wait_seconds", groups, quantiles=[0.5], labels=["route"]))
    >>> groups.update("/cart", [1, 2, 9]).keys
    ['/cart']
    >>> registry.get_sample_value("wait_seconds", {"route": "/cart", "quantile": "0.5"})
    2.0
    """

    def __init__(
        self,
        name: str,
        source: Sketch | GroupedSketch | Window,
        *,
        quantiles: ArrayLike = (0.5, 0.9, 0.99),
        labels: str | Iterable[str] | None = None,
        documentation: str = "Quantiles from ogive",
    ) -> None:
        super().__init__()
        if not isinstance(source, Sketch | GroupedSketch | Window):
            raise TypeError(
                f"source must be a Sketch, a GroupedSketch or a Window, not {type(source).__name__}"
                + ": merge each flushed round into a sketch" * hasattr(source, "flush")
            )
        if not (isinstance(name, str) and _METRIC_NAME.fullmatch(name)):
            raise ValueError(f"name must match {_METRIC_NAME.pattern}, but is {name!r}")
        self._name, self._source, self._documentation = name, source, str(documentation)
        self._shares = sorted((as_shares(quantiles).ravel() + 0.0).tolist())  # -0.0 is 0.0
        if len({*self._shares}) < len(self._shares):
            raise ValueError("quantiles must be distinct")
        self._labels = None if labels is None else _checked_labels(labels)
        self._shown: dict[tuple[Any, ...], tuple[float, float]] = {}  # by the last scrape
        now = source.merged() if isinstance(source, Window) else source
        _check_has_numbers(now._state)
        if isinstance(now, Sketch):
            self._label_names(0)
        elif (parts := now._state.keys.schema) is not None:
            self._label_names(parts.n_columns)
            self._match_labels(parts.names)
        self._totals = Totals(source.panes if isinstance(source, Window) else 1)
        with source._lock:
            self._freeze()  # so that no earlier decay is told to this collector
            watch(source, self._totals)

    def describe(self) -> list[Metric]:
        """Name the metric, so that a registry can refuse a second one of that name.

        Returns
        -------
        list of Metric
            One, with no samples.

        Examples
        --------
        >>> from ogive.prometheus import Collector
        >>> Collector("wait_seconds", ogive.Sketch()).describe()[0].type
        'summary'
        """
        return [Metric(self._name, self._documentation, "summary")]

    def collect(self) -> list[Metric]:
        """Read the source as of one moment. A registry calls this at each scrape.

        Returns
        -------
        list of Metric
            One summary.

        Raises
        ------
        ValueError
            If the keys that have come do not have one part for each of `labels`, a label has the
            name of another part, or the rows that have come hold only categories.

        Examples
        --------
        >>> from ogive.prometheus import Collector
        >>> [metric] = Collector("size", ogive.Sketch().update([1, 4]), quantiles=[1]).collect()
        >>> [(sample.name, sample.value) for sample in metric.samples]
        [('size', 4.0), ('size_count', 2.0), ('size_sum', 5.0)]
        """
        (metric,), shares = self.describe(), [*map(floatToGoString, self._shares)]
        with self._lock:
            shown = {}
            for key, column, quantiles, (count, total) in self._series():
                before = self._shown.get((key, column), (0, 0))
                count, total = shown[key, column] = _steadied(count, total, before)
                labels = dict(zip(self._label_names(len(key)), key, strict=True))
                if column is not None:
                    labels["column"] = column
                for share, value in zip(shares, quantiles, strict=True):
                    metric.add_sample(self._name, labels | {"quantile": share}, value)
                metric.add_sample(f"{self._name}_count", labels, count)
                if not math.isnan(total):  # which OpenMetrics forbids
                    metric.add_sample(f"{self._name}_sum", labels, total)
            self._shown = shown
        return [metric]

    def _freeze(self) -> Any:
        """Under the source's lock. A sketch first tells of the decays that it took without it."""
        source = self._source
        if isinstance(source, Window):
            return source._frozen()
        return source._state_to_replace() if isinstance(source, Sketch) else source._state

    def _series(self) -> Iterator[tuple[tuple[str, ...], str | None, list[float], list[float]]]:
        """Each one's key, column, quantiles, and count and sum."""
        with self._source._lock:  # briefly: merging and querying come after
            state, totals = self._freeze(), self._totals.copy()
        if isinstance(state, Window):
            for aside in state._aside():  # these may come back, so they count
                totals.add(read(aside))
            state = state.merged()._state
        _check_has_numbers(state)
        held = read(state, self._shares, self._source.n_threads)
        rows = totals.add(held)
        keys, found = totals.of(held.columns)
        self._match_labels(totals.part_names)
        quantiles = np.full((len(keys), *held.quantiles.shape[1:]), np.nan)
        quantiles[rows] = held.quantiles
        for key, *by_column in zip(keys, quantiles.tolist(), found.tolist(), strict=True):
            yield from zip([key] * len(held.columns), held.columns, *by_column, strict=True)

    def _match_labels(self, names: tuple[str, ...] | None) -> None:
        """To the names of the keys' parts. Series that a scrape has shown keep their labels."""
        if not names:
            return
        is_named = {*(self._labels or names)} == {*names} and all(map(_LABEL_NAME.fullmatch, names))
        if is_named and not self._shown:
            self._labels = [*names]
        for label, name in zip(self._label_names(len(names)), names, strict=True):
            if label != name and label in names:
                raise ValueError(
                    f"the label {label!r} would show the key part {name!r}: "
                    f"labels must be in the order of the parts, {[*names]}"
                )

    def _label_names(self, n_parts: int) -> list[str]:
        if self._labels is None:
            return ["key"] if n_parts == 1 else [f"key_{place}" for place in range(n_parts)]
        if len(self._labels) != n_parts:
            raise ValueError(
                f"labels must have a name for each part of the source's keys, "
                f"which have {n_parts}, but is {self._labels}"
            )
        return self._labels


def _check_has_numbers(state: Any) -> None:
    schema = state.schema
    if state.n_rows and all(schema.kind(i).is_category for i in range(schema.n_columns)):
        raise ValueError(
            "the source holds only categories, such as text, which have no quantiles: "
            "convert numbers that came as text before the update"
        )


def _steadied(count: float, total: float, before: tuple[float, float]) -> tuple[float, float]:
    """Totals are put together from shares. `rate()` would take a fall by rounding for a restart."""
    if math.isclose(count, whole := round(count, 0), rel_tol=1e-9):
        count = whole
    count, total = (
        old if new < old and math.isclose(new, old, rel_tol=1e-9) else new
        for new, old in zip((count, total), before, strict=True)
    )
    return count, total


def _checked_labels(labels: Any) -> list[str]:
    if isinstance(labels, Mapping | set):
        raise TypeError("labels must be a list of names, whose values are the parts of each key")
    names = [labels] if isinstance(labels, str) else list(labels)
    for name in names:
        if not (isinstance(name, str) and _LABEL_NAME.fullmatch(name)) or names.count(name) > 1:
            raise ValueError(
                f"{name!r} cannot name a label: it takes ASCII letters, digits and '_', starts "
                "with neither a digit nor '__', comes once, and is not 'quantile' or 'column'"
            )
    return names
