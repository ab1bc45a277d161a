"""Columns as the text of a CSV file, which a terminal or a spreadsheet must not obey."""

import uuid
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ogive._base.notes import note, printable, shorten

FORMULA = r"^[\s\p{Zs}]*[=+\-@]|^[\t\r]"
NUMBER = r"(?i)^ *[+-]([\d.,'\p{Zs}\p{Sc}]*(e[+-]?\d+)?%?|inf|infinity|nan) *$"
# What `printable` spells out. In a file, tabs and line ends are ordinary text.
UNSEEN = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}"
# Bytes that begin a match, so that most columns need no regular expression.
FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@ \t\r\n\f\xc2\xe1\xe2\xe3"))


def writable(name: str, cells: pa.Array) -> pa.Array:
    """The column in a type that Arrow's CSV writer takes. All text becomes `pa.string()`."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            values = cells.storage.to_pylist()
            return pa.array([each and str(uuid.UUID(bytes=each)) for each in values], pa.string())
        if kind.extension_name == "arrow.bool8":
            return cells.storage.cast(pa.bool_())
        return writable(name, cells.storage)
    if pa.types.is_dictionary(kind):
        return writable(name, cells.dictionary).take(cells.indices)
    if pa.types.is_nested(kind):
        raise ValueError(f"CSV cannot hold {name!r}, a {kind}; write .parquet or .jsonl")
    if pa.types.is_float16(kind):
        return pa.array(cells.to_numpy(False).astype(np.float32), mask=np.asarray(cells.is_null()))
    if not any(word in str(kind) for word in ("string", "binary")):
        return cells
    try:
        return cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # not UTF-8, or a view in an old Arrow
        texts = [
            each.decode("utf-8", "backslashreplace") if isinstance(each, bytes) else each
            for each in cells.to_pylist()
        ]
        return pa.array(texts, pa.string())


class TextGuard:
    """Spells out controls and disarms formulas if asked to, or else notes the first of each."""

    def __init__(self, escape: bool, on_terminal: bool) -> None:
        self._escape, self._on_terminal = escape, on_terminal
        self._noted: set[str] = set()

    def __call__(self, table: pa.Table) -> pa.Table:
        table = table.combine_chunks()
        names = self._guard("the header", pa.array(table.schema.names, pa.string())).to_pylist()
        columns = []
        for name, column in zip(table.schema.names, table.columns, strict=True):
            cells = writable(name, column.chunk(0))
            is_text = cells.type == pa.string()
            columns.append(self._guard(f"column {name!r}", cells) if is_text else cells)
        return pa.Table.from_arrays(columns, names)

    def _guard(self, where: str, cells: pa.Array) -> pa.Array:
        _, offsets, data = cells.buffers()
        if not len(cells) or not data:
            return cells
        text = np.frombuffer(data, np.uint8)
        bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
        if "formula" not in self._noted:
            suspects = FORMULA_STARTS[text.take(bounds[:-1], mode="clip")] & (np.diff(bounds) > 0)
            cells = self._guard_formulas(where, cells, np.flatnonzero(suspects))
        if "control" not in self._noted and (text.min() < 0x20 or text.max() >= 0x7F):
            cells = self._guard_controls(where, cells)
        return cells

    def _guard_formulas(self, where: str, cells: pa.Array, rows: NDArray[np.intp]) -> pa.Array:
        suspects = cells.take(rows)
        with suppress(pa.ArrowInvalid):  # most are negative numbers, and a cast tells sooner
            suspects.cast(pa.float64())
            return cells
        rows = rows[~_matches(suspects, NUMBER)]
        rows = rows[_matches(cells.take(rows), FORMULA)]
        if not len(rows):
            return cells
        if not self._escape:
            self._note("formula", where, cells[rows[0]].as_py(), "a spreadsheet may run")
            return cells
        chosen = np.zeros(len(cells), bool)
        chosen[rows] = True
        return pc.if_else(chosen, pc.binary_join_element_wise("'", cells, ""), cells)

    def _guard_controls(self, where: str, cells: pa.Array) -> pa.Array:
        kept = "" if self._on_terminal else "\t\r\n"
        chosen = _matches(cells, f"[{UNSEEN}]" if kept else rf"[{UNSEEN}\t\r\n]")
        if not chosen.any():
            return cells
        texts = cells.filter(pa.array(chosen))
        if not (self._escape or self._on_terminal):
            self._note("control", where, texts[0].as_py(), "a terminal may obey")
            return cells
        spelled = [
            "".join(each if each in kept else printable(each) for each in text)
            for text in texts.to_pylist()
        ]
        return pc.replace_with_mask(cells, chosen, pa.array(spelled, pa.string()))

    def _note(self, topic: str, where: str, text: str, danger: str) -> None:
        self._noted.add(topic)
        note(
            f"Warning: {where} holds text that {danger}, such as {shorten(text)!r}; "
            "--escape-text keeps it plain text"
        )


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))
