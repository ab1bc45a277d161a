"""A checkpoint's bytes, which are laid out alike in every version.

offset  size  little-endian
0       8     MAGIC
8       4     format version
12      8     length of the whole file
20      8     length of the header
28      4     CRC-32 of the above, which tells a newer file from an altered one
32            header: JSON of kind, metadata, fields, and arrays as [name, dtype, shape]
              the arrays in that order, row-major, each starting at a multiple of 8
end-4   4     CRC-32 of everything before it
"""

import json
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ogive._base.errors import CheckpointError
from ogive._base.files import StrPath
from ogive._format.record import SavedState
from ogive._format.upgrades import newest_version

MAGIC = b"\x89OGIVE\r\n"
_PRELUDE = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_HEADER_START = _PRELUDE.size + _CHECKSUM.size
_DTYPES = frozenset(["|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8"])


class Contents(NamedTuple):
    version: int
    kind: str
    metadata: dict[str, Any]
    state: SavedState


def encode(contents: Contents) -> bytes:
    version, kind, metadata, record = contents
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in sorted(record.arrays.items())
    }
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    described = {"kind": kind, "metadata": metadata, "fields": record.fields, "arrays": layout}
    try:
        header = json.dumps(described, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata must hold only JSON values: {error}") from None
    parts: list[Any] = []
    for part in (header, *(array.reshape(-1).view(np.uint8) for array in arrays.values())):
        parts += [part, bytes(-len(part) % 8)]
    length = _HEADER_START + sum(map(len, parts)) + _CHECKSUM.size
    prelude = _PRELUDE.pack(MAGIC, version, length, len(header))
    parts.insert(0, prelude + _CHECKSUM.pack(zlib.crc32(prelude)))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def decode(data: bytes | bytearray | memoryview) -> Contents:
    view = memoryview(data).cast("B")
    version, length, header_length = _read_prelude(view)
    if len(view) < length:
        raise CheckpointError(f"the checkpoint is truncated: {len(view):,} of {length:,} bytes")
    if len(view) > length or not _is_sealed(view):
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    with refusing_content():
        return _parse(view[: -_CHECKSUM.size], header_length, version)


def read_file(path: StrPath) -> bytes:
    with open(path, "rb") as file:
        start = file.read(_HEADER_START)
        _read_prelude(memoryview(start))  # so that a huge file of another kind is not read
        return start + file.read()


@contextmanager
def refusing_content() -> Iterator[None]:
    """Under a valid checksum, whatever does not make sense was written by something else."""
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise CheckpointError(f"the checkpoint was altered: invalid content ({error!r})") from error


def _is_sealed(view: memoryview) -> bool:
    return view[-_CHECKSUM.size :] == _CHECKSUM.pack(zlib.crc32(view[: -_CHECKSUM.size]))


def _read_prelude(view: memoryview) -> tuple[int, int, int]:
    if bytes(view[:2]) in (b"\x80\x04", b"\x80\x05"):
        raise CheckpointError("this is not an ogive checkpoint, but may be a pickle")
    if not MAGIC.startswith(view[: len(MAGIC)]):
        raise CheckpointError("this is not an ogive checkpoint, or its first bytes were altered")
    if len(view) < _HEADER_START:
        raise CheckpointError(f"the checkpoint is truncated: only {len(view)} bytes")
    _, version, length, header_length = _PRELUDE.unpack_from(view)
    if not _is_sealed(view[:_HEADER_START]) or not version:
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    if version > newest_version():
        raise CheckpointError(
            f"the checkpoint is newer than this ogive: it has format {version}, "
            f"and this version reads up to {newest_version()}"
        )
    return version, length, header_length


def _parse(view: memoryview, header_length: int, version: int) -> Contents:
    end = _HEADER_START + header_length
    header = json.loads(bytes(view[_HEADER_START:end]))
    arrays = {}
    for name, dtype, shape in header["arrays"]:
        if dtype not in _DTYPES or len(shape) > 8 or not all(size >= 0 for size in shape):
            raise ValueError("an array has an unknown dtype or shape")
        start = end + -end % 8
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        arrays[name] = np.frombuffer(view[start:end], dtype).reshape(shape).copy()
    if end + -end % 8 != len(view):
        raise ValueError("the arrays do not fill the file")
    if not (isinstance(header["metadata"], dict) and isinstance(header["fields"], dict)):
        raise ValueError("metadata and fields must be objects")
    return Contents(
        version, header["kind"], header["metadata"], SavedState(header["fields"], arrays)
    )
