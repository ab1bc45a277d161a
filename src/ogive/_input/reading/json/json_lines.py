"""JSON Lines. A first pass finds every key and its types, but in a pipe only the first keys."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ogive._base.errors import ReadError
from ogive._base.notes import note
from ogive._base.wording import option
from ogive._input.reading.dialect import Dialect
from ogive._input.reading.json.blocks import read_blocks
from ogive._input.reading.json.shapes import NO_SHAPE, Shape, members
from ogive._input.reading.live import tolerant
from ogive._input.reading.locations import Location, folders_of, size_of
from ogive._input.reading.pipes import Pipe
from ogive._input.reading.remote.urls import Remote
from ogive._input.reading.source import FileRows, Source, folder_keys, struct_fields
from ogive._kernels.base.json_lines import JsonLimit, JsonType, Key

BLOCK_BYTES = 1 << 22
BATCH_CELLS = 1 << 22  # short lines may each have other keys, so bytes do not bound cells


class JsonSource(Source):
    has_types = False  # a string may hold a number or a time, as a cell of CSV may
    is_sparse = True
    unit = "line"

    def __init__(self, path: Location, dialect: Dialect) -> None:
        super().__init__(path, pa.schema([]))
        self.dialect, self.shape, self._n_lines = dialect, NO_SHAPE, 0
        self.is_scanned = not isinstance(path, Pipe) or path.is_kept_whole
        self._blocks = partial(read_blocks, path, dialect.encoding, BLOCK_BYTES)

    def find_keys(self) -> None:
        most = None if self.is_scanned else 1
        for block, n_before in self._blocks(keeps_values=False, most=most):
            self.shape = self.with_keys(self.shape, block.root())
            self._n_lines = n_before + block.n_lines

    def with_keys(self, shape: Shape, more: Shape | Key) -> Shape:
        shape = shape.united(more, JsonLimit.MOST_COLUMNS)
        if shape.types & JsonType.OPAQUE or shape.width > JsonLimit.MOST_COLUMNS:
            raise ReadError(f"more than {JsonLimit.MOST_COLUMNS:,} keys", file=self.path)
        return shape

    def reveal(self, names: Collection[str]) -> None:
        """Any name may be a key of a pipe's later lines. `batches` refuses one that never comes."""
        for name in () if self.is_scanned else names:
            if not self.has(name):
                self.schema = self.schema.append(pa.field(name, pa.null()))

    def batches(self, columns: Sequence[str], after: int = 0) -> Iterator[FileRows]:
        shape = self.shape
        for block, n_before in self._blocks(keeps_values=True):
            earlier, shape = shape, self.with_keys(shape, root := block.root())
            if (pipe := tolerant(self.path)) and pipe.is_live:
                shape = self._bear_with(earlier, shape, columns, n_before + 1)
            late = self._late_keys(shape, columns)
            read = {name: shape.inner[name] for name in (*columns, *late) if name in shape.inner}
            self._check_dots(shape, [*columns, *late])
            numbers = block.filled_lines().astype(np.int64) + n_before + 1
            n_rows = max(BATCH_CELLS // max(sum(each.width for each in read.values()), 1), 1)
            for start in range(0, len(numbers), n_rows):
                rows = np.arange(start, min(start + n_rows, len(numbers)), dtype=np.int32)
                if not len(rows := rows[numbers[rows] > after]):
                    continue
                found = {name: members(root, name, rows, read[name].arrow_type) for name in read}
                inner = dict(pair for name in late for pair in struct_fields(name, found[name]))
                blank, position = pa.nulls(len(rows)), int(numbers[rows[-1]])
                arrays = [found.get(name, inner.get(name, blank)) for name in columns]
                cells = pa.record_batch([blank, *arrays], ["", *columns]).remove_column(0)
                share = position / max(self._n_lines, position) if self.is_scanned else 0
                news = {name: found[name] for name in late}
                yield FileRows(self, cells, numbers[rows], position, share, late=news)
        for name in sorted({*columns} - shape.named().keys()):
            if not (after or self.dialect.allow_absent or tolerant(self.path)):
                remedy = option(allow_absent=True) + " counts its cells as missing"
                raise ReadError(
                    f"no line has the key {name!r}", remedy, file=self.path, column=name
                )

    def _bear_with(self, earlier: Shape, shape: Shape, columns: Sequence[str], line: int) -> Shape:
        """In a live pipe, warn of what a file is refused for. Return the shape to go on with."""
        kept = shape.with_objects_of(earlier)
        found, named = shape.named(), kept.named()
        for name in sorted({*columns} - named.keys()):
            self.note_once(name, f"Warning: {self.path}: no line so far has the key {name!r}")
        for name in (name for name, each in found.items() if each.types != named[name].types):
            problem = f"{name!r} holds more than objects from line {line:,} on"
            self.note_once(
                f"{name}.", f"Warning: {self.path}: {problem}", "its fields are missing there"
            )
        return kept

    def _check_dots(self, shape: Shape, columns: Sequence[str]) -> None:
        """Among strings a number becomes text, in which 2.125 would be read as 2125."""
        for name, each in shape.named().items() if self.dialect.thousands == "." else ():
            is_read = name in columns or name.partition(".")[0] in columns
            if is_read and each.types & JsonType.FLOAT and each.arrow_type == pa.string():
                problem = f"column {name!r} mixes text with JSON's own fractions"
                cause = option(thousands=...) + " would misread them"
                raise ReadError(problem, cause, file=self.path, column=name)

    def _late_keys(self, shape: Shape, columns: Sequence[str]) -> list[str]:
        """The keys whose shape is no longer the declared one."""
        late = [str(key) for key, each in shape.inner.items() if each != self.shape.inner.get(key)]
        for name in self.fields.keys() - shape.named().keys() if late else ():
            if (top := self.fields[name][0]) in columns:
                raise ReadError(
                    f"column {top!r} held objects, but later holds something else or too many keys",
                    file=self.path,
                    column=top,
                )
        return late


def share_keys(sources: Sequence[Source]) -> None:
    """Give all files of JSON Lines the keys of any, so that their cuts and order do not matter."""
    files, shape = [each for each in sources if isinstance(each, JsonSource)], NO_SHAPE
    remote = [file.path for file in files if isinstance(file.path, Remote)]
    if remote and sum(map(size_of, remote)) < shutil.disk_usage(tempfile.gettempdir()).free / 4:
        for path in remote:  # or else each pass fetches it
            path.keep_copy()
    for file in files:
        file.find_keys()
        shape = file.with_keys(shape, file.shape)
    if files and not shape.types:
        raise ReadError("the file is empty", file=files[0].path)
    named = shape.named()
    for name, each in named.items():
        if each.types & JsonType.OBJECT and each.types != JsonType.OBJECT:
            cause = "too many keys" if each.types & JsonType.OPAQUE else "more than objects"
            note(f"Column {name!r} holds {cause}, so it is text and has no fields")
    leads = {name: each.n_numbers - each.n_words for name, each in named.items() if each.n_numbers}
    schema = pa.schema(shape.arrow_type if files else [])
    for file in files:
        own, keys = schema, folder_keys(folders_of(file.path)).keys()
        for name in (keys - file.shape.inner.keys()) & shape.inner.keys():
            own = own.remove(own.get_field_index(name))  # its folder's name gives the value
        file.shape, file.schema, file.leads = shape, own, leads if file.is_scanned else {}
