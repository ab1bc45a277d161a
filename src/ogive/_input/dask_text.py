"""Dask turns a column of Python objects into text, and keeps no sign of what they were.

So a column is refused if all of it reads as printed decimals or dates. Each partition gives its
signs, and the verdict is on their sum, so it does not depend on the partitions.
"""

from collections.abc import Collection, Iterable

import pandas as pd

_DECIMAL = r"-?(0|[1-9]\d*)(\.\d+)?(E[-+]\d+)?"
# In one group, since pandas 2.0's `fullmatch` anchors only the outer ends of the alternatives.
_PRINTED = rf"({_DECIMAL}|\d{{4}}-\d\d-\d\d( \d\d:\d\d:\d\d\S*)?)"
_WHOLE = r"-?\d+"  # which alone is likelier a code

# By column: None if it has other text; or else its first cell that is no whole number, or "".
Signs = dict[str, str | None]


def find_signs(frame: pd.DataFrame, kept_as_text: Collection[int]) -> Signs:
    signs: Signs = {}
    for place, (name, column) in enumerate(frame.items()):
        if place in kept_as_text or column.dtype != "string" or column.dtype.na_value is not pd.NA:
            continue
        cells = column.dropna()
        is_printed = all(some.str.fullmatch(_PRINTED).all() for some in (cells.iloc[:1], cells))
        telling = cells[~cells.str.fullmatch(_WHOLE)] if is_printed else None
        signs[str(name)] = None if telling is None else next(iter(telling.iloc[:1]), "")
    return signs


def merged_signs(parts: Iterable[Signs]) -> Signs:
    total: Signs = {}
    for part in parts:
        for name, sign in part.items():
            earlier = total.get(name, "")
            total[name] = None if earlier is None or sign is None else earlier or sign
    return total


def check_signs(signs: Signs) -> None:
    for name, cell in signs.items():
        if cell:
            raise ValueError(
                f"column {name!r} holds only text such as {cell!r}, which is what Dask makes "
                "of decimals and dates: convert it, turn off Dask's dataframe.convert-string "
                "before you make the frame, or name it in `categorical` to keep it as text"
            )
