"""Files as a source of batches in Python, where the command's options are keywords."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

from ogive._base.errors import warn
from ogive._base.notes import notes_to
from ogive._input.choice import Batch, Choice
from ogive._input.reading.advice import Role
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.numbers import to_numbers
from ogive._input.reading.paths import opened
from ogive._input.reading.table_reader import TableReader

_LISTS = "na", "not_na", "date_format", "exclude", "categorical", "columns"
_NUMBERS = "skip", "skip_footer"
_VALUED = "|".join((*_LISTS, *_NUMBERS, "delimiter", "decimal", "thousands", "encoding", "format"))
_FLAGS = "--(no-header|header|keep-blank-rows|allow-absent|all-columns)"
_OPTION = rf"""(?:{_FLAGS}|--({_VALUED.replace("_", "-")}) ((?:'[^']*'|"'")+|[^\s;]+))"""


def open_files(
    names: list[str], choice: Choice, stack: ExitStack, twice: bool
) -> Callable[[], Iterator[Batch]]:
    if choice.has_positions:
        raise TypeError("the columns of files are given by name")
    target, weights = (None if key is None else str(key) for key in (choice.target, choice.weights))
    reserved = [name for name in (target, weights) if name is not None]
    with _in_keywords():
        named = [name for name in choice.categorical if isinstance(name, str)]
        dialect = _dialect({"all_columns": True, **choice.reading, "categorical": named})
        reader = TableReader(list(stack.enter_context(opened(names, dialect.format))), dialect)
        wanted, excluded = [*map(str, choice.columns or ())], [*map(str, choice.exclude)]
        reserved += (by := reader.choose_keys([*map(str, choice.by)]))
        columns = reader.choose_columns(wanted, excluded, reserved)
    if target in columns:
        raise ValueError(f"columns includes the target {target!r}")

    def batches() -> Iterator[Batch]:
        blocks, is_empty = reader.batches([*columns, *reserved], again=twice), True
        while True:
            with _in_keywords():  # not around the caller's own work
                if (block := next(blocks, None)) is None:
                    break
                rows, is_empty = block[0], False
                y = None if target is None else to_numbers(rows, target, dialect, Role(None))
                y = reader.table(rows, by) if by else y
                batch = reader.table(rows, columns), y, reader.weights(rows, weights)
            yield batch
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


@contextmanager
def _in_keywords() -> Iterator[None]:
    try:
        with notes_to(lambda message: warn(as_keywords(message).removeprefix("Warning: "))):
            yield
    except ValueError as error:
        error.args = (as_keywords(str(error)),)
        raise


def as_keywords(message: str) -> str:
    """The command's options in a message, as the keywords that do the same."""

    def spell(run: re.Match[str]) -> str:
        found: dict[str, Any] = {}
        for flag, option, text in re.findall(_OPTION, run[0]):
            name = (flag or option).removeprefix("no-").replace("-", "_")
            value: Any = shlex.split(text)[0] if re.match("'.*'$", text) else text
            if flag:
                found[name] = flag != "no-header"
            elif name in _LISTS:
                found.setdefault(name, []).append(value)
            else:
                is_number = name in _NUMBERS and value.isdecimal()
                found[name] = int(value) if is_number else "\t" if value == "tab" else value
        return ", ".join(f"{name}={value!r}" for name, value in found.items())

    message = re.sub(r"--(columns|exclude|format) (reads|leaves|chooses)", r"\1= \2", message)
    return re.sub(rf"{_OPTION}(?: {_OPTION})*", spell, message)
