"""Bins: each column's edges, and the codes that they give."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._base import threads
from ogive._base.errors import warn
from ogive._base.limits import MAX_BINS, check_integer
from ogive._binning.boundaries import boundaries_of
from ogive._compute import dispatch
from ogive._compute.edges import Edges
from ogive._format.persistent import Persistent
from ogive._format.record import SavedState
from ogive._input import Absent, Kind, Table, as_doubles, as_floats, as_numbers, as_table, is_frame
from ogive._input.arguments import unwrap
from ogive._input.categories import Category, check_spelling, decode, to_cells
from ogive._input.conforming import as_numbers_of, coded, conformed
from ogive._input.rows import row_reader
from ogive._input.schema import Schema, make_schema
from ogive._kernels.base.cells import Cells
from ogive._kernels.binning.row_codes import RowCoder
from ogive._kernels.binning.vocabulary import Vocabulary

if TYPE_CHECKING:
    from ogive._binning.sql.expressions import SqlWriter

_JSON_FORMAT = 1
_JSON_FORMAT_OF_KINDS = 2  # a reader of format 1 would take categories for numbers
_JSON_FORMAT_OF_CODES = 3  # a reader of format 2 would take a category's place for its code
_JSON_KINDS = {(kind.public, kind is Kind.ZONED, kind is Kind.CODE): kind for kind in Kind}
_JSON_INFINITIES = {"-Infinity": -math.inf, "Infinity": math.inf}  # JSON has no such numbers


class Bins(Persistent, kind="bins"):
    """Each column's edges, which turn values into codes. `Sketch.bins` chooses them from data.

    A value's code is the number of edges below it: `edges[code - 1] < value <= edges[code]`. A
    time is compared as microseconds. The values in `categories` have the codes in `category_codes`,
    and all others share the one in `other_codes`.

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
    >>> bins = ogive.Sketch().update([["UA", 1], ["AA", 2]]).bins()
    >>> bins.kinds, bins.categories, bins.transform([["UA", 1], ["DL", 2]]).tolist()
    (['category', 'number'], [['AA', 'UA'], None], [[1, 0], [2, 1]])
    >>> bins.category_codes, bins.other_codes
    ([[0, 1], None], [2, None])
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
        self._take_edges(checked, max_bins)

    def _take_edges(self, edges: Sequence[NDArray[np.float64]], max_bins: int | None) -> None:
        needed = max(map(len, edges)) + 1
        max_bins = needed if max_bins is None else max_bins
        self._max_bins = check_integer("max_bins", max_bins, 1, MAX_BINS)
        if needed > self._max_bins:
            raise ValueError(f"{needed - 1} edges need max_bins={needed} or more, not {max_bins}")
        self._edges = Edges(edges)
        self._budgets: list[int] | None = None  # each column's most bins, if not all `max_bins`
        self._vocabularies: dict[int, Vocabulary] = {}
        self._row_coder: RowCoder | None = None  # built on first use

    @property
    def edges(self) -> list[NDArray[np.float64]]:
        """One read-only, strictly increasing float64 array for each column.

        For categories it is every code but the last, so that a column has one more bin than edges.
        """
        return list(self._edges.columns)

    @property
    def kinds(self) -> list[str]:
        """Each column's kind: "number", "category", "datetime" or "duration"."""
        return self._schema.public_kinds

    @property
    def categories(self) -> list[list[Category] | None]:
        """For each column of categories, the values that it lists; else None."""
        found: list[list[Category] | None] = [None] * self._schema.n_columns
        for column, vocabulary in self._vocabularies.items():
            found[column] = decode(*vocabulary.values.to_bytes(), self._schema.kind(column))
        return found

    @property
    def category_codes(self) -> list[list[int] | None]:
        """For each column of categories, the code of each of its `categories`; else None.

        It is the value's place in that list, unless the bins came from `like=` or `best_bins`.
        """
        return [own and own[:-1] for own in codes_of(self)]

    @property
    def other_codes(self) -> list[int | None]:
        """For each column of categories, the code of any value that it does not list; else None."""
        return [None if own is None else own[-1] for own in codes_of(self)]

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
            If a column is not of the kind that the bins have.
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
        table = numbered(table, self)
        dtype = np.float32 if missing == "nan" else np.min_scalar_type(self._max_bins)
        n_threads = threads.check_threads(n_threads)
        codes = dispatch.bucketize(self._edges, table, dtype, self._max_bins, n_threads)
        return codes[:, 0] if table.schema.is_vector else codes

    def transform_one(self, row: Any) -> list[int]:
        """Turn one row into the codes that `transform` would give it, at far less cost.

        Parameters
        ----------
        row : dict, series, named tuple or sequence
            Keys, labels and fields are matched by name, and others are ignored. None and NaN are
            missing.

        Returns
        -------
        list of int
            In the order of `columns`.

        Raises
        ------
        TypeError
            If a cell is not of its column's kind.
        ValueError
            If the row lacks a column, or is matched by position and has too many.

        Examples
        --------
        >>> bins = ogive.Bins([[0.5, 2.0], [10.0]], columns=["age", "score"])
        >>> bins.transform_one({"score": None, "age": 1}), bins.transform_one([7, 9.5])
        ([1, 3], [2, 0])
        """
        if self._row_coder is None:
            reader = row_reader(self._schema, self.categories)
            self._row_coder = RowCoder(
                reader, _edges_of_places(self), codes_of(self), self._max_bins
            )
        return self._row_coder.codes(row)

    def boundaries(self, dtype: DTypeLike) -> list[NDArray[np.floating] | None]:
        """The edges for a system that sends a tie right, so that it gives the same codes.

        A value of `dtype` that is not missing has as its code the number of boundaries that it
        reaches: `boundaries[code - 1] <= value < boundaries[code]`. Keras's `Discretization`,
        Spark's `Bucketizer` and `np.digitize` count so.

        Parameters
        ----------
        dtype : {"float32", "float64"}
            What the system compares: float32 in Keras, and float64 in Spark and NumPy. There is no
            default, as either type gives some wrong codes in a system that compares the other.

        Returns
        -------
        list of ndarray or None
            For each column, the least value of `dtype` above each edge but +inf. None for
            categories, and for times in float32, which cannot hold microseconds. Float32 ones may
            repeat, and that of an edge at 0 is 1.2e-38, as TensorFlow reads anything less as 0.

        Raises
        ------
        ValueError
            If `dtype` is another type, or is float32 and an edge parts its subnormal numbers.

        Examples
        --------
        >>> bins, x = ogive.Bins([0.5, 2.0]), np.array([0.5, 1, 2, 7], "float32")
        >>> [boundaries] = bins.boundaries("float32")
        >>> print(boundaries, np.digitize(x, boundaries), bins.transform(x))
        [0.50000006 2.0000002 ] [0 1 1 2] [0 1 1 2]
        """
        return boundaries_of(self._schema, self._edges.columns, dtype)

    def to_sql(
        self, dialect: str = "duckdb", *, columns: Iterable[str] | None = None
    ) -> dict[str, str]:
        """Write SQL that gives the codes of `transform`. It needs the extra `sql`.

        Parameters
        ----------
        dialect : str
            "duckdb", "postgres", "spark" or "sqlite", which are tested in those engines; or
            "bigquery", "databricks", "snowflake" or "trino", which are only generated.
        columns : list of str, optional
            The columns to write. By default, all.

        Returns
        -------
        dict
            For each column's name, an expression of the table's column of that name. NULL and NaN
            get `missing_code`.

        Raises
        ------
        ValueError
            If the columns have no names, or the dialect cannot express a name, kind or category.
        KeyError
            If `columns` names one that the bins lack.

        Examples
        --------
        >>> import sqlite3
        >>> code = ogive.Bins([[0.5, 2.0]], columns=["age"]).to_sql("sqlite")["age"]
        >>> rows = "SELECT 2 AS age UNION ALL SELECT NULL"
        >>> sqlite3.connect(":memory:").execute(f"SELECT {code} FROM ({rows})").fetchall()
        [(1,), (3,)]
        """
        writer, schema = sql_writer(self, dialect), self._schema
        if schema.names is None:
            raise ValueError("SQL needs the columns' names: make the bins from a frame")
        if isinstance(columns, str):
            columns = [columns]
        places = range(schema.n_columns) if columns is None else schema.find(columns)
        chosen = {schema.names[place]: place for place in places}
        writer.check_distinct([*chosen])
        edges, categories, codes = self._edges.columns, self.categories, codes_of(self)
        return {
            name: writer.expression(
                name, schema.kind(i), edges[i], categories[i] or [], codes[i] or []
            )
            for name, i in chosen.items()
        }

    def to_json(self) -> str:
        """Write the bins for a reader in any language, without `metadata`.

        Returns
        -------
        str
            Strict JSON, in which an infinite edge is the string "Infinity" or "-Infinity". Its
            "format" is 1 if all columns hold numbers, 3 if a category's code is not its place in
            its list, and else 2.

        Examples
        --------
        >>> print(ogive.Bins([[0.5, np.inf]], columns=["age"]).to_json())
        {"format": 1, "max_bins": 3, "columns": ["age"], "edges": [[0.5, "Infinity"]]}
        """
        edges = [[*map(_for_json, column.tolist())] for column in self._edges.columns]
        fields: dict[str, Any] = {
            "format": _JSON_FORMAT,
            "max_bins": self._max_bins,
            "columns": self.columns,
        }
        fields["edges"] = edges
        if kinds := self._schema.kinds:
            fields["format"], fields["kinds"] = _JSON_FORMAT_OF_KINDS, self.kinds
            fields["zoned"] = [kind is Kind.ZONED for kind in kinds]
            fields["categories"] = [
                values and [*map(_for_json, values)] for values in self.categories
            ]
            fields["numbered"] = [kind is Kind.CODE for kind in kinds]
        if _is_recoded(self):
            fields["format"] = _JSON_FORMAT_OF_CODES
            fields |= {"category_codes": self.category_codes, "other_codes": self.other_codes}
        if self._budgets:
            fields["budgets"] = self._budgets
        return json.dumps(fields)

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
            if fields["format"] not in (_JSON_FORMAT, _JSON_FORMAT_OF_KINDS, _JSON_FORMAT_OF_CODES):
                raise ValueError(f"these bins have format {fields['format']!r}: upgrade ogive")
            edges = [[_JSON_INFINITIES.get(x, x) for x in column] for column in fields["edges"]]
            bins = cls(edges, max_bins=fields["max_bins"], columns=fields["columns"])
            bins._take_budgets(fields.get("budgets"))
            if fields["format"] == _JSON_FORMAT:
                return bins
            described = zip(fields["kinds"], fields["zoned"], fields["numbered"], strict=True)
            schema = bins._schema.with_kinds(_JSON_KINDS[each] for each in described)
            values, codes = {}, {}
            for column in schema.category_columns:
                given, kind = list(fields["categories"][column]), schema.kind(column)
                given = given if kind is Kind.TEXT else [_JSON_INFINITIES.get(x, x) for x in given]
                values[column] = to_cells(given, kind, schema.label(column))
                if fields["format"] == _JSON_FORMAT_OF_CODES:
                    own = [*fields["category_codes"][column], fields["other_codes"][column]]
                    codes[column] = [check_integer("a code", each, 0, MAX_BINS) for each in own]
            return bins._with_kinds(schema, values, codes)
        except (LookupError, TypeError, RecursionError, json.JSONDecodeError) as error:
            raise ValueError(f"the text is not what Bins.to_json writes: {error!r}") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bins):
            return NotImplemented
        ours, theirs = (
            (each._schema, each._max_bins, each.categories, codes_of(each))
            for each in (self, other)
        )
        return ours == theirs and all(
            map(np.array_equal, self._edges.columns, other._edges.columns)
        )

    def __hash__(self) -> int:
        return hash((self._schema, self._max_bins))

    def __repr__(self) -> str:
        return f"<Bins columns={self._schema.n_columns} max_bins={self._max_bins}>"

    def _export(self) -> SavedState:
        sizes = np.array([len(column) for column in self._edges.columns], np.int64)
        record = SavedState(
            {"max_bins": self._max_bins, "columns": self.columns},
            {"edge_counts": sizes, "edges": np.concatenate(self._edges.columns)},
        )
        if self._schema.kinds:
            record.fields["kinds"] = self._schema.kinds
        if self._vocabularies:
            parts = (each.values.to_bytes() for each in self._vocabularies.values())
            lengths, data = map(np.concatenate, zip(*parts, strict=True))
            record.arrays.update(category_lengths=lengths, category_bytes=data)
        if _is_recoded(self):
            codes = [each.codes for each in self._vocabularies.values()]
            record.arrays["category_counts"] = np.array([len(own) - 1 for own in codes], np.int64)
            record.arrays["category_codes"] = np.concatenate(codes, dtype=np.int32)
        if self._budgets:
            record.fields["budgets"] = self._budgets
        return record

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        sizes = record.array("edge_counts", np.int64, None)
        edges = record.array("edges", np.float64, sum(sizes.tolist()))
        if not sizes.size or sizes.min() < 0:
            raise ValueError("the counts of edges are absent or negative")
        columns = np.split(edges, np.cumsum(sizes)[:-1])
        bins = cls(columns, max_bins=record.fields["max_bins"], columns=record.fields["columns"])
        bins._take_budgets(record.fields.get("budgets"))
        if "kinds" not in record.fields:
            return bins
        schema, values, codes = bins._schema.with_kinds(map(Kind, record.fields["kinds"])), {}, {}
        if places := schema.category_columns:
            counts = sizes[places]
            if "category_codes" in record.arrays:
                counts = record.array("category_counts", np.int64, len(places))
                if counts.min() < 0:
                    raise ValueError("a count of categories is negative")
                joined = record.array(
                    "category_codes", np.int32, sum(counts.tolist()) + len(places)
                )
                parts = np.split(joined, np.cumsum(counts + 1)[:-1])
                codes = {column: own.tolist() for column, own in zip(places, parts, strict=True)}
            lengths = record.array("category_lengths", np.int32, int(counts.sum()))
            cells = Cells.of_bytes(lengths, record.array("category_bytes", np.uint8, None))
            for column, count, stop in zip(places, counts, np.cumsum(counts), strict=True):
                values[column] = cells.cut(stop - count, stop)
                check_spelling(values[column], schema.kind(column))
        return bins._with_kinds(schema, values, codes)

    def _take_budgets(self, budgets: Iterable[object] | None) -> None:
        if budgets is not None:
            checked = [
                check_integer("a column's budget", budget, len(edges) + 1, self._max_bins)
                for budget, edges in zip(budgets, self._edges.columns, strict=True)
            ]
            self._budgets = checked if min(checked) < self._max_bins else None

    def _with_kinds(
        self, schema: Schema, values: Mapping[int, Cells], codes: Mapping[int, Sequence[int]]
    ) -> Self:
        """Finish new bins. In a column that `codes` lacks, a value's code is its place."""
        self._schema = replace(self._schema, kinds=schema.kinds)
        for column, cells in sorted(values.items()):
            own, edges = codes.get(column, range(len(cells) + 1)), self._edges.columns[column]
            is_each_used = {*own} == {*range(len(edges) + 1)}
            if not (is_each_used and np.array_equal(edges, np.arange(len(edges)))):
                raise ValueError(f"the edges of {schema.label(column)} do not fit its categories")
            self._vocabularies[column] = Vocabulary(cells, own)
        return self


def make_bins(
    schema: Schema,
    edges: Sequence[NDArray[np.float64]],
    categories: Mapping[int, Sequence[Category]],
    max_bins: int,
    *,
    codes: Mapping[int, Sequence[int]] | None = None,
    budgets: Sequence[int] | None = None,
) -> Bins:
    """Bins of any kinds, from float64 edges that are known to be strictly increasing.

    The edges of a column of categories are not read. Its `codes` are those of its categories and
    then that of all other values; by default, their places. `budgets` are for a later `like=`.
    """
    codes = codes or {}
    edges, values = [each + 0.0 for each in edges], {}  # a copy, in which -0.0 is 0.0
    for column in schema.category_columns:
        last = max(codes[column]) if column in codes else len(categories[column])
        edges[column] = np.arange(last, dtype=np.float64)
        values[column] = to_cells(categories[column], schema.kind(column), schema.label(column))
    for each in edges:
        each.flags.writeable = False
    bins = Bins.__new__(Bins)
    Persistent.__init__(bins)
    bins._schema = make_schema(len(edges), schema.names)
    bins._take_edges(edges, max_bins)
    bins._take_budgets(budgets)
    return bins._with_kinds(schema, values, codes)


def codes_of(bins: Bins) -> list[list[int] | None]:
    """For each column of categories, their codes and then that of all other values; else None."""
    found = bins._vocabularies
    return [found[i].codes if i in found else None for i in range(bins._schema.n_columns)]


def budgets_of(bins: Bins) -> list[int]:
    """The most bins that each column was allowed."""
    return list(bins._budgets or [bins._max_bins] * bins._schema.n_columns)


def _is_recoded(bins: Bins) -> bool:
    """Whether any category's code is not its place."""
    lists = (each.codes for each in bins._vocabularies.values())
    return any(own != [*range(len(own))] for own in lists)


def _edges_of_places(bins: Bins) -> list[NDArray[np.float64]]:
    """The edges, but in a column of categories those that give each place in its list a bin."""
    edges = bins.edges
    for column, vocabulary in bins._vocabularies.items():
        edges[column] = np.arange(len(vocabulary.values), dtype=np.float64)
    return edges


def numbered(table: Table, bins: Bins) -> Table:
    """A table of the bins' columns as the numbers that their edges cut."""
    return coded(conformed(as_numbers_of(table, bins._schema), bins._schema), bins._vocabularies)


def sql_writer(bins: Bins, dialect: str) -> "SqlWriter":
    """Imports sqlglot, which loads each dialect on first use."""
    try:
        with threads.importing:
            from ogive._binning.sql.expressions import SqlWriter

            return SqlWriter(dialect, bins.missing_code)
    except ModuleNotFoundError as error:
        message = f"SQL needs {error.name}: pip install 'ogive[sql]'"
        raise ModuleNotFoundError(message, name=error.name) from error


def schema_of(bins: Bins) -> Schema:
    """The columns that a table must have to be coded by these bins."""
    return bins._schema


def _for_json(value: Category) -> Category:
    return json.dumps(value) if isinstance(value, float) and math.isinf(value) else value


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
