"""Columns that come and go. A column counts as missing in all rows that lack it."""

import re
from collections.abc import Collection
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice, product
from typing import Any

import numpy as np

from ogive._base.errors import warn
from ogive._binning.bins import make_bins
from ogive._boosting.data.batches import LabelledRows, named
from ogive._boosting.data.compressed import densified
from ogive._boosting.model.marginals import Marginals
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._boosting.updating.renumbering import lists_of
from ogive._input import DenseTable, Kind, Schema, Table, as_table, is_frame
from ogive._input.columns import blank
from ogive._input.frames import without_structs, wrap
from ogive._input.schema import listed, make_schema
from ogive._input.sources import table_of_columns

_ALIKE = 0.8  # the share of two names' letters that match, if one may be the other misspelt
_MOST_PAIRS = 10_000  # of names that are compared


def read_for_learning(X: Any, schema: Schema, *, allow_absent: bool) -> Table:
    """The schema's columns, and then any others that a frame has."""
    try:
        return as_table(X, schema)
    except ValueError:
        if (names := _names_of(X, schema)) is None:
            raise
    known = schema.names or ()
    unknown = {*names}.difference(known)
    new = [name for name in names if name in unknown]
    absent = _absent(known, names, known if allow_absent else ())
    if absent and new:
        warn(
            f"the batch lacks {listed(absent)} and brings {listed(new)}: "
            "a column that was renamed is learned anew"
        )
    return _with_blanks(X, (*known, *new), absent)


def read_known(X: Any, schema: Schema, optional: Collection[str]) -> Table:
    """Only the schema's columns, of which a frame may lack the `optional` ones."""
    try:
        return as_table(X, schema, allow_extra=True)
    except ValueError:
        if (names := _names_of(X, schema)) is None:
            raise
    known = schema.names or ()
    return _with_blanks(X, known, _absent(known, names, optional))


def _names_of(X: Any, schema: Schema) -> tuple[str, ...] | None:
    """None unless the columns are matched by name."""
    if schema.names is None or not is_frame(X):
        return None
    names = wrap(without_structs(X)).columns
    return make_schema(len(names), names).names


def _absent(known: tuple[str, ...], names: tuple[str, ...], optional: Collection[str]) -> list[str]:
    """Raises if one is not optional or seems misspelt, or if all are absent."""
    lacking, optional = {*known}.difference(names), {*optional}
    if len(lacking) == len(known):
        raise ValueError(f"absent columns: {listed(known)}, which are all that the model has")
    absent, others = [name for name in known if name in lacking], sorted({*names} - {*known})
    for old, other in islice(product(absent, others), _MOST_PAIRS):
        if _are_alike(old, other):
            raise ValueError(
                f"absent columns: {listed(absent)}; if the unknown {other!r} is {old!r}, rename "
                f"it, and if not, give {old!r} too, with missing values"
            )
    if required := [name for name in absent if name not in optional]:
        beside = f", beside the unknown {listed(others)}" if others else ""
        raise ValueError(
            f"absent columns: {listed(required)}{beside}; allow_absent=True, in update or "
            "predict or as an estimator's parameter, counts them as missing"
        )
    return absent


def _are_alike(first: str, second: str) -> bool:
    """Names with other numbers, such as lag_1 and lag_7, are not."""
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    letters = [re.sub(r"[\W_]", "", name).casefold() for name in (first, second)]
    return SequenceMatcher(None, letters[0], letters[1]).ratio() >= _ALIKE


def _with_blanks(X: Any, names: tuple[str, ...], absent: Collection[str]) -> DenseTable:
    lacking = {*absent}
    present = tuple(name for name in names if name not in lacking)
    table = as_table(X, Schema(len(present), present), allow_extra=True)
    assert isinstance(table, DenseTable)
    found = iter(table.split_columns())
    columns = [blank(table.n_rows) if name in lacking else next(found) for name in names]
    return table_of_columns(make_schema(len(names), names), table.n_rows, columns)


def widened(model: Model, wanted: Schema, settings: Settings, *, has_given_bins: bool) -> Model:
    """The model with the further columns of `wanted`, as if they had been missing in every row."""
    if not (new := (wanted.names or ())[model.schema.n_columns :]):
        return model
    if has_given_bins:
        raise ValueError(f"unexpected columns: {listed(new)}, which the given bins cannot cut")
    chosen = {"categorical": settings.categorical or (), "monotone": dict(settings.monotone or ())}
    for name, keys in chosen.items():
        if any(isinstance(key, int) and key < 0 for key in keys):
            raise ValueError(
                f"unexpected columns: {listed(new)}; {name} counts columns from the end, "
                "so the model can gain none"
            )
    schema, marginals, memory = model.schema.widened(new), model.marginals, model.memory
    edges = [*model.bins.edges, *[np.empty(0)] * len(new)]
    bins = make_bins(schema, edges, lists_of(model, schema), model.bins.max_bins)
    if marginals is not None:
        marginals = Marginals(
            np.append(marginals.starts, marginals.starts[-1] + 1 + np.arange(len(new))),
            np.pad(marginals.values, (0, len(new)), constant_values=np.nan),
            np.pad(marginals.counts, (0, len(new)), constant_values=marginals.n_draws),
        )
    if memory is not None:
        more = (0, 0), (0, len(new))
        kept, waiting = (
            each._replace(values=np.pad(densified(each.values), more, constant_values=np.nan))
            for each in (memory.kept, memory.waiting)
        )
        memory = replace(memory, kept=kept, waiting=waiting)
    n_late = model.n_late_columns + len(new)
    return replace(
        model, bins=bins, names=None, marginals=marginals, memory=memory, n_late_columns=n_late
    )


def check_new_columns(batch: LabelledRows, n_known: int) -> None:
    """A model never loses a column, and no guard can see that one gives the labels away."""
    table, labels = batch.table, batch.labels
    for column in range(n_known, table.schema.n_columns):
        assert isinstance(table, DenseTable)
        may_tell = table.schema.kind(column) is Kind.NUMBER and labels.min() < labels.max()
        if may_tell and np.array_equal(table.column(slice(0, table.n_rows), column), labels):
            raise ValueError(f"{table.schema.label(column)} is new, and equals the labels: drop it")


def with_known_columns(validation: Any, model: Model | None, *, allow_absent: bool = False) -> Any:
    """Validation rows with the model's columns. They may be older than those that came late."""
    if model is None or not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        return validation
    names = model.schema.names or ()
    optional = names if allow_absent else names[len(names) - model.n_late_columns :]
    with named("validation"):
        return read_known(validation[0], model.schema, optional), *validation[1:]
