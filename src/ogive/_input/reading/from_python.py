"""Files as a source of batches in Python, where the command's options are keywords."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from ogive._input.choice import Batch, Choice
from ogive._input.reading.cells.advice import Role
from ogive._input.reading.cells.numbers import to_numbers
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.paths import opened
from ogive._input.reading.pipes import keep_whole
from ogive._input.reading.table_reader import TableReader

_LISTS = "na", "not_na", "date_format", "categorical"


def open_files(
    names: list[str], choice: Choice, stack: ExitStack, twice: bool
) -> Callable[[], Iterator[Batch]]:
    if choice.has_positions:
        raise TypeError("the columns of files are given by name")
    target, weights = (None if key is None else str(key) for key in (choice.target, choice.weights))
    reserved = [name for name in (target, weights) if name is not None]
    named = [name for name in choice.categorical if isinstance(name, str)]
    dialect = _dialect({"all_columns": True, **choice.reading, "categorical": named})
    paths = list(stack.enter_context(opened(names, dialect.format)))
    keep_whole(paths if twice else ())
    reader = TableReader(paths, dialect)
    wanted, excluded = [*map(str, choice.columns or ())], [*map(str, choice.exclude)]
    reserved += (by := reader.choose_keys([*map(str, choice.by)]))
    columns = reader.choose_columns(wanted, excluded, reserved)
    if target in columns:
        raise ValueError(f"columns includes the target {target!r}")

    def widen(added: list[str]) -> None:
        columns.extend(added)
        if choice.widen:
            choice.widen(added)

    def batches() -> Iterator[Batch]:
        is_empty = True
        for rows, _ in reader.batches([*columns, *reserved], again=twice, widen=widen):
            is_empty = False
            y = None if target is None else to_numbers(rows, target, dialect, Role(None))
            y = reader.table(rows, by) if by else y
            yield reader.table(rows, columns), y, reader.weights(rows, weights)
        if is_empty:
            yield reader.no_rows(columns), [] if by or target is not None else None, None

    return batches


def _dialect(given: Mapping[str, Any]) -> Dialect:
    if unknown := given.keys() - {field.name for field in fields(Dialect)}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = {name: value for name, value in given.items() if value is not None}
    if isinstance(formats := options.get("date_format"), Mapping):
        options["date_format"] = [f"{name}={form}" for name, form in formats.items()]
    for name in options.keys() & _LISTS:
        words = options[name]
        options[name] = [*map(str, [words] if isinstance(words, str | int | float) else words)]
    return Dialect(**options)
