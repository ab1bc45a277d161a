"""Any source of batches: a table, a lazy frame, a reader, an iterator or files."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from ogive._base.threads import importing
from ogive._input.choice import Batch, Choice
from ogive._input.devices import on_gpu
from ogive._input.frames import STORED_INDEX, without_structs, wrap
from ogive._input.lazy import is_dask, is_lazy, lazy_batches
from ogive._input.schema import Schema, listed, make_schema
from ogive._input.sources import is_sparse
from ogive._input.tensors import from_tensors, is_tensor


def open_stream(
    source: Any, choice: Choice, stack: ExitStack, *, twice: bool
) -> Callable[[], Iterator[Batch]]:
    """Return a function that yields the batches. `stack` closes what it opens."""
    if callable(source) and not (is_lazy(source) or _is_table(source)):
        return lambda: open_stream(source(), choice, stack, twice=False)()
    is_single = isinstance(source, Iterator) or hasattr(source, "read_next_batch")
    if _is_stored(source):
        source = [source]
    elif isinstance(source, Mapping | bytes) or not (
        isinstance(source, Iterable) or is_lazy(source) or _is_table(source)
    ):
        raise TypeError(
            "the source must be a table, a lazy frame, a reader, an iterator of tables or paths, "
            f"not {type(source).__name__}"
        )
    first = None
    if not (_is_table(source) or is_lazy(source)):
        head = [*itertools.islice(rest := iter(source), 1)]
        first = head[0] if head else None
        source = itertools.chain(head, rest) if rest is source else source
    if _is_stored(first):
        names = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in source]
        return _open_files(names, choice, stack, twice)
    if choice.reading:
        raise TypeError(
            f"unexpected keyword for a source that is no file: {listed([*choice.reading])}"
        )
    if twice and is_single:
        raise TypeError(
            "the source can be read only once, and training reads it twice: "
            "pass a function that opens it anew"
        )
    is_rows = isinstance(source, list | tuple) and not (first is None or _is_table(first))
    if _is_table(source) or (is_rows and not is_lazy(first)):
        return lambda: iter([_split(source, choice)])
    return lambda: (
        batch for part in ([source] if is_lazy(source) else source) for batch in _read(part, choice)
    )


def _open_files(
    names: list[Any], choice: Choice, stack: ExitStack, twice: bool
) -> Callable[[], Iterator[Batch]]:
    try:
        with importing:
            from ogive._input.reading.from_python import open_files
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("files are read with PyArrow: pip install pyarrow") from error
    return open_files(names, choice, stack, twice)


def _is_stored(source: Any) -> bool:
    """A path, or a table of deltalake or pyiceberg."""
    is_lake = any(hasattr(type(source), each) for each in ("table_uri", "current_snapshot"))
    return is_lake or isinstance(source, str | os.PathLike)


def _is_table(data: Any) -> bool:
    if isinstance(data, np.ndarray) or is_tensor(data) or on_gpu(data) or is_sparse(data):
        return True
    return not is_dask(data) and isinstance(wrap(data), nw.DataFrame | nw.Series)


def _read(part: Any, choice: Choice) -> Iterator[Batch]:
    if isinstance(part, list) and part and is_tensor(part[0]) and np.ndim(part[0]):
        raise TypeError(
            "each item of the source must be a table, not a list of tensors: "
            "for a DataLoader, choose one, as in (x for x, y in loader)"
        )
    if _is_table(part) or isinstance(part, list):
        yield _split(part, choice)
        return
    if not is_lazy(part):  # a row would pass for a column of its cells
        hint = ": make a frame of it, or choose one of its entries" * isinstance(part, dict)
        raise TypeError(f"each item of the source must be a table, not {type(part).__name__}{hint}")
    names = None
    if choice.columns is not None and not choice.has_positions:
        names = [key for key in choice.mentions if isinstance(key, str)]
    for table in lazy_batches(part, names):
        yield _split(table, choice)


def _split(table: Any, choice: Choice) -> Batch:
    """As in `as_table`, structs are opened only on need, so a struct's name takes its fields."""
    if not choice.has_positions:  # which count the fields
        with suppress(ValueError):
            return _split_as_it_is(table, choice)
    if (flat := without_structs(table)) is not table:
        choice = choice.with_fields(wrap(flat).columns)
    return _split_as_it_is(flat, choice)


def _split_as_it_is(table: Any, choice: Choice) -> Batch:
    frame = wrap(table)
    names = frame.columns if isinstance(frame, nw.DataFrame) else []
    if choice.columns is None:
        indexes = {name for name in map(str, names) if STORED_INDEX.fullmatch(name)}
        choice = replace(choice, exclude=[*{*choice.exclude, *indexes}])
    is_whole = choice.columns is choice.target is choice.weights is None
    if is_whole and not (choice.exclude or choice.by):
        return table, None, None
    if names:
        chosen, *others = choice.places(make_schema(len(names), names))
        y, weights = (None if i is None else frame[:, i].to_native() for i in others)
        return frame[:, chosen].to_native(), y, weights
    table = from_tensors(table)
    array = np.array(table, object) if isinstance(table, list | tuple) else table
    if len(array.shape) != 2:
        raise ValueError("a single column has no columns to choose from")
    chosen, *others = choice.places(Schema(array.shape[1]))
    if hasattr(array, "tocsr"):
        if choice.by:
            raise TypeError("a GroupedSketch cannot read a sparse matrix: make it dense")
        array = array.tocsr()
        y, weights = (None if i is None else array[:, [i]].toarray()[:, 0] for i in others)
    else:
        y, weights = (None if i is None else array[:, i] for i in others)
    return array[:, chosen], y, weights
