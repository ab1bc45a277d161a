"""Tables as JSON Lines, a column at a time."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive._cli.cells import UNSEEN, writable

SLICE_CELLS = 1 << 18  # each cell repeats its column's name, so text is made in small pieces
SHORT_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
# Other writers put a space after both the comma and the colon, or after neither.
OUR_SPACING = re.compile(rb'\{"([^"\\]|\\.)*":(\d+\}\n|\S.*, ")')


def json_lines(table: pa.Table) -> Iterator[pa.Buffer]:
    for rows in table.to_batches(SLICE_CELLS // table.num_columns + 1):
        if rows.num_rows:
            lines = _objects(rows.schema.names, rows.columns, "}\n")
            yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[
                0
            ].as_buffer()


def _objects(names: Sequence[str], columns: Sequence[pa.Array], end: str) -> pa.Array:
    parts = []
    for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
        parts += [f"{', ' if index else '{'}{json.dumps(name)}:", _values(cells).fill_null("null")]
    return _join(*parts, end)


def _values(cells: pa.Array) -> pa.Array:
    """Each cell as JSON, or null."""
    kind = cells.type
    if pa.types.is_struct(kind):
        objects = _objects([field.name for field in kind], cells.flatten(), "}") if kind else "{}"
        return pc.if_else(cells.is_valid(), objects, None)
    if pa.types.is_map(kind):
        return _values(cells.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type):
        return _values(cells.storage)
    if pa.types.is_nested(kind):
        offsets = np.append(0, np.cumsum(pc.list_value_length(cells).fill_null(0)))
        items = _values(cells.flatten()).fill_null("null")
        lists = pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), items), ", ")
        return pc.if_else(cells.is_valid(), _join("[", lists, "]"), None)
    cells = writable("", cells)
    kind, text = cells.type, cells.cast(pa.string())
    if kind == pa.string():
        return _join('"', _escape(text), '"')
    if pa.types.is_floating(kind):
        return _floats(cells, text)
    if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        return _join('"', pc.replace_substring(text, " ", "T"), '"')
    return text


def _floats(cells: pa.Array, text: pa.Array) -> pa.Array:
    """Whole ones keep their point, for readers that take a column's type from its first rows."""
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    text = _join(text, pc.if_else(is_whole, ".0", ""))
    if pc.is_finite(cells).false_count:
        words = pc.if_else(pc.greater(cells, 0), '"Infinity"', '"-Infinity"')
        text = pc.if_else(pc.is_finite(cells), text, pc.if_else(pc.is_nan(cells), None, words))
    return text


def _escape(text: pa.Array) -> pa.Array:
    """Also what JSON allows, but a terminal would obey."""
    if not pc.match_substring_regex(text, rf'[{UNSEEN}\\"\n\r\t]').true_count:
        return text
    for character, escape in SHORT_ESCAPES.items():
        text = pc.replace_substring(text, character, escape)
    while found := pc.extract_regex(text, f"(?P<first>[{UNSEEN}])").drop_null():
        for character in found.field(0).unique().to_pylist():
            text = pc.replace_substring(text, character, f"\\u{ord(character):04x}")
    return text


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
