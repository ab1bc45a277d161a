"""Bins: each column's edges, and the codes that they give."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.errors import warn
from ogive._base.limits import MAX_BINS, check_integer
from ogive._compute import dispatch
from ogive._compute.edges import Edges
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import Absent, as_doubles, as_floats, as_numbers, as_table, is_frame
from ogive._input.arguments import unwrap
from ogive._input.schema import Schema, make_schema

_JSON_FORMAT = 1
_JSON_INFINITIES = {"-Infinity": -math.inf, "Infinity": math.inf}  # JSON has no such numbers


class Bins(Persistent, kind="bins"):
    """Each column's edges, which turn values into codes. `Sketch.bins` chooses them from data.

    A value's code is the number of edges below it: `edges[code - 1] < value <= edges[code]`.

    Parameters
    ----------
    edges : list of array_like
        Strictly increasing edges for each column. A flat list of numbers is one column.
    max_bins : int, optional
        The code of a missing value, up to 65,535. By default, the most edges in a column plus one.
    columns : list of str, optional
        The names by which a frame's columns are matched.

    Raises
    ------
    ValueError
        If edges do not increase, hold NaN or are too many for `max_bins`, or the names do not fit.

    Examples
    --------
    >>> bins = ogive.Bins([[0.5, 2.0], [10.0]], columns=["age", "score"])
    >>> bins.columns, bins.max_bins, bins.missing_code, bins.edges[0].tolist()
    (['age', 'score'], 3, 3, [0.5, 2.0])
    """

    def __init__(
        self,
        edges: Iterable[Any],
        *,
        max_bins: int | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        super().__init__()
        if is_frame(edges):
            raise TypeError("edges must be a list with each column's edges, not a frame")
        if isinstance(edges, Mapping):
            raise TypeError(
                "edges must be a list, not a mapping: pass its values, and columns=keys"
            )
        given = list(unwrap(edges, exact=True))
        if given and isinstance(given[0], numbers.Number):
            given = [given]
        self._schema = make_schema(len(given), columns)
        checked = [_check_edges(each, self._schema.label(i)) for i, each in enumerate(given)]
        needed = max(map(len, checked)) + 1
        max_bins = needed if max_bins is None else max_bins
        self._max_bins = check_integer("max_bins", max_bins, 1, MAX_BINS)
        if needed > self._max_bins:
            raise ValueError(f"{needed - 1} edges need max_bins={needed} or more, not {max_bins}")
        self._edges = Edges(checked)

    @property
    def edges(self) -> list[NDArray[np.float64]]:
        """One read-only, strictly increasing float64 array for each column."""
        return list(self._edges.columns)

    @property
    def max_bins(self) -> int:
        """The most bins that a column may have."""
        return self._max_bins

    @property
    def missing_code(self) -> int:
        """The code of a missing value, which equals `max_bins`."""
        return self._max_bins

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns, or None."""
        return None if self._schema.names is None else list(self._schema.names)

    def transform(
        self,
        X: Any,
        *,
        missing: Literal["code", "nan"] = "code",
        absent: Absent = "zero",
        n_threads: int | None = None,
    ) -> Any:
        """Turn values into codes.

        Parameters
        ----------
        X : array_like, frame, series or sparse matrix, [rows] or [rows, columns]
            A frame's columns are matched by name and returned in the order of `columns`; its
            other columns are ignored.
        missing : {"code", "nan"}
            Whether a missing value becomes `missing_code`, or NaN among float32 codes.
        absent : {"zero", "missing"}
            What the absent cells of a sparse matrix are.
        n_threads : int, optional
            The most threads to use. None or -1 is every core allowed, and -2 all but one.

        Returns
        -------
        ndarray, [rows] or [rows, columns]
            Dense, column-major codes: uint8 up to 255 bins, then uint16. Those of an array on a
            GPU are a CuPy array there, row-major if X is.

        Raises
        ------
        TypeError
            If a column does not hold real numbers.
        ValueError
            If X lacks a column, or is matched by position and has too many.

        Examples
        --------
        >>> bins = ogive.Bins([0.5, 2.0])
        >>> bins.transform([0.5, 1, 7, np.nan]).tolist()
        [0, 1, 2, 3]
        >>> bins.transform([7, np.nan], missing="nan").tolist()
        [2.0, nan]
        """
        if missing not in ("code", "nan"):
            raise ValueError(f"missing must be 'code' or 'nan', not {missing!r}")
        table = as_table(X, self._schema, allow_extra=True, absent=absent, gpu=True)
        dtype = np.float32 if missing == "nan" else np.min_scalar_type(self._max_bins)
        n_threads = threads.check_threads(n_threads)
        codes = dispatch.bucketize(self._edges, table, dtype, self._max_bins, n_threads)
        return codes[:, 0] if table.schema.is_vector else codes

    def to_json(self) -> str:
        """Write the bins for a reader in any language, without `metadata`.

        Returns
        -------
        str
            Strict JSON, in which an infinite edge is the string "Infinity" or "-Infinity".

        Examples
        --------
        >>> print(ogive.Bins([[0.5, np.inf]], columns=["age"]).to_json())
        {"format": 1, "max_bins": 3, "columns": ["age"], "edges": [[0.5, "Infinity"]]}
        """
        edges = [
            [edge if math.isfinite(edge) else json.dumps(edge) for edge in column.tolist()]
            for column in self._edges.columns
        ]
        fields = {"format": _JSON_FORMAT, "max_bins": self._max_bins, "columns": self.columns}
        return json.dumps({**fields, "edges": edges})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read bins from JSON.

        Parameters
        ----------
        text : str or bytes
            What `to_json` returned.

        Returns
        -------
        Bins
            Equal to those that were written.

        Raises
        ------
        ValueError
            If the text is anything else, or has a newer format.

        Examples
        --------
        >>> bins = ogive.Bins([0.5, 2.0])
        >>> ogive.Bins.from_json(bins.to_json()) == bins
        True
        """
        try:
            fields = json.loads(text)
            if fields["format"] != _JSON_FORMAT:
                raise ValueError(f"these bins have format {fields['format']!r}: upgrade ogive")
            edges = [[_JSON_INFINITIES.get(x, x) for x in column] for column in fields["edges"]]
            return cls(edges, max_bins=fields["max_bins"], columns=fields["columns"])
        except (KeyError, TypeError, RecursionError, json.JSONDecodeError) as error:
            raise ValueError(f"the text is not what Bins.to_json writes: {error!r}") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bins):
            return NotImplemented
        return (self._schema, self._max_bins) == (other._schema, other._max_bins) and all(
            map(np.array_equal, self._edges.columns, other._edges.columns)
        )

    def __hash__(self) -> int:
        return hash((self._schema, self._max_bins))

    def __repr__(self) -> str:
        return f"<Bins columns={self._schema.n_columns} max_bins={self._max_bins}>"

    def _export(self) -> SavedState:
        sizes = np.array([len(column) for column in self._edges.columns], np.int64)
        return SavedState(
            {"max_bins": self._max_bins, "columns": self.columns},
            {"edge_counts": sizes, "edges": np.concatenate(self._edges.columns)},
        )

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        sizes = record.array("edge_counts", np.int64, None)
        edges = record.array("edges", np.float64, sum(sizes.tolist()))
        if not sizes.size or sizes.min() < 0:
            raise ValueError("the counts of edges are absent or negative")
        columns = np.split(edges, np.cumsum(sizes)[:-1])
        return cls(columns, max_bins=record.fields["max_bins"], columns=record.fields["columns"])


def schema_of(bins: Bins) -> Schema:
    """The columns that a table must have to be coded by these bins."""
    return bins._schema


def _check_edges(given: Any, label: str) -> NDArray[np.float64]:
    floats, rounded = as_floats(as_numbers(given, f"the edges of {label}", exact=True))
    edges = as_doubles(floats).copy()
    if edges.ndim != 1 or np.isnan(edges).any() or not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"the edges of {label} must be a strictly increasing list without NaN")
    if rounded is not None and rounded.any():
        warn(f"float64 cannot hold every edge of {label}: some were rounded")
    edges += 0.0  # -0.0 is 0.0
    edges.flags.writeable = False
    return edges
