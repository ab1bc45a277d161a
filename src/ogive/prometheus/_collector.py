"""Collector: what `prometheus_client` asks for samples at each scrape."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from ogive import GroupedSketch, Sketch, Window
from ogive._base.threads import Guarded
from ogive._sketch.measures import as_shares
from ogive._sketch.watching import watch
from ogive.prometheus._series import NO_ROWS, Reading, Series, read
from ogive.prometheus._totals import Totals

# The client would rewrite other characters to underscores, which can make two names one.
_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_LABEL_NAME = re.compile(r"(?!__|(quantile|column)$)[a-zA-Z_][a-zA-Z0-9_]*")


class Collector(Guarded):
    """Shows a sketch, groups or a window as a summary. Register it with `prometheus_client`.

    Quantiles are those of the source at each scrape. `_count` and `_sum` are weighted, and also
    cover the rows that have left a window or decayed since the collector was made, so they never
    fall. A series has no `_sum` while it holds a negative or infinite value.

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
        For groups, a label's name for each part of the key. By default "key", or "key_0" and so on.
    documentation : str
        The metric's help text.

    Raises
    ------
    TypeError
        If `source` is of another class, or `labels` is a dict.
    ValueError
        If a name is invalid, reserved or repeated, a share is, or `labels` do not fit the keys.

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
            )
        if not (isinstance(name, str) and _METRIC_NAME.fullmatch(name)):
            raise ValueError(f"name must match {_METRIC_NAME.pattern}, but is {name!r}")
        self._name, self._source, self._documentation = name, source, str(documentation)
        self._shares = sorted((as_shares(quantiles).ravel() + 0.0).tolist())  # -0.0 is 0.0
        if len({*self._shares}) < len(self._shares):
            raise ValueError("quantiles must be distinct")
        self._labels = None if labels is None else _checked_labels(labels)
        now = source.merged() if isinstance(source, Window) else source
        if isinstance(now, Sketch):
            self._label_names(0)
        elif (parts := now._state.keys.schema) is not None:
            self._label_names(parts.n_columns)
        self._totals = Totals(source.panes if isinstance(source, Window) else 1)
        with source._lock:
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
            If the keys that have come do not have one part for each of `labels`.

        Examples
        --------
        >>> from ogive.prometheus import Collector
        >>> [metric] = Collector("size", ogive.Sketch().update([1, 4]), quantiles=[1]).collect()
        >>> [(sample.name, sample.value) for sample in metric.samples]
        [('size', 4.0), ('size_count', 2.0), ('size_sum', 5.0)]
        """
        source, (metric,) = self._source, self.describe()
        shares = [*map(floatToGoString, self._shares)]
        with self._lock:
            with source._lock:  # briefly: merging and querying come after
                frozen = source._frozen() if isinstance(source, Window) else source._state
                forgotten = self._totals.take_forgotten()
            held = self._read(frozen)
            counters = list(self._totals.scraped(forgotten, held))
        for series, count, total in counters:
            labels = dict(zip(self._label_names(len(series.key)), series.key, strict=True))
            if series.column is not None:
                labels["column"] = series.column
            values = held.get(series, NO_ROWS).quantiles or [math.nan] * len(shares)
            for share, value in zip(shares, values, strict=True):
                metric.add_sample(self._name, labels | {"quantile": share}, value)
            metric.add_sample(f"{self._name}_count", labels, count)
            if total is not None:
                metric.add_sample(f"{self._name}_sum", labels, total)
        return [metric]

    def _read(self, frozen: Any) -> dict[Series, Reading]:
        """Panes that a window has set aside may come back, so they count but have no quantiles."""
        n_threads = self._source.n_threads
        if not isinstance(frozen, Window):
            return read(frozen, self._shares, n_threads)
        held = read(frozen.merged()._state, self._shares, n_threads)
        for state in frozen._aside():
            for series, reading in read(state, (), n_threads).items():
                held[series] = held.get(series, NO_ROWS).plus(reading)
        return held

    def _label_names(self, n_parts: int) -> list[str]:
        if self._labels is None:
            return ["key"] if n_parts == 1 else [f"key_{place}" for place in range(n_parts)]
        if len(self._labels) != n_parts:
            raise ValueError(
                f"labels must have a name for each part of the source's keys, "
                f"which have {n_parts}, but is {self._labels}"
            )
        return self._labels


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
