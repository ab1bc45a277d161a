"""A checkpoint's bytes, which are laid out alike in every version.

offset  size  little-endian
0       8     MAGIC
8       4     format version
12      8     length of the whole file
20      8     length of the header
28      4     CRC-32 of the above, which tells a newer file from an altered one
32            header: JSON of kind, metadata, fields, and arrays as [name, dtype, shape];
              since format 2, without those that are empty
              the arrays in that order, row-major, each starting at a multiple of 8
end-4   4     CRC-32 of everything before it
"""

import json
import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np

from ogive._base.errors import CheckpointError
from ogive._base.files import StrPath, refuse_url
from ogive._format.record import SavedState
from ogive._format.upgrades import newest_version

MAGIC = b"\x89OGIVE\r\n"
_PRELUDE = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_HEADER_START = _PRELUDE.size + _CHECKSUM.size
_DTYPES = {name: np.dtype(name) for name in ("|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8")}
_SEALED = zlib.crc32(_CHECKSUM.pack(0))  # the checksum of any bytes that end in their own
_JSON = json.JSONDecoder()
# Under a valid checksum, whatever raises one of these was written by something else.
NONSENSE = ValueError, TypeError, LookupError, OverflowError, RecursionError, AttributeError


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
    described = {name: part for name, part in described.items() if part}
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


def decode(data: bytes | bytearray | memoryview) -> tuple[int, str, dict[str, Any], SavedState]:
    """The fields of `Contents`."""
    view = data if type(data) is bytes else memoryview(data).cast("B")
    version, length, header_length = _read_prelude(view)
    if len(view) < length:
        raise CheckpointError(f"the checkpoint is truncated: {len(view):,} of {length:,} bytes")
    if len(view) > length or zlib.crc32(view) != _SEALED:
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    try:
        return _parse(view, header_length, version)
    except NONSENSE as error:
        raise invalid_content(error) from error


def read_file(path: StrPath) -> bytes:
    refuse_url(path)
    with open(path, "rb") as file:
        start = file.read(_HEADER_START)
        _read_prelude(start)  # so that a huge file of another kind is not read
        return start + file.read()


def invalid_content(error: Exception) -> CheckpointError:
    return CheckpointError(f"the checkpoint was altered: invalid content ({error!r})")


def _read_prelude(view: bytes | memoryview) -> tuple[int, int, int]:
    if not MAGIC.startswith(view[:8]):
        if bytes(view[:2]) in (b"\x80\x04", b"\x80\x05"):
            raise CheckpointError("this is not an ogive checkpoint, but may be a pickle")
        raise CheckpointError("this is not an ogive checkpoint, or its first bytes were altered")
    if len(view) < _HEADER_START:
        raise CheckpointError(f"the checkpoint is truncated: only {len(view)} bytes")
    _, version, length, header_length = _PRELUDE.unpack_from(view)
    if zlib.crc32(view[:_HEADER_START]) != _SEALED or not version:
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    if version > newest_version():
        raise CheckpointError(
            f"the checkpoint is newer than this ogive: it has format {version}, "
            f"and this version reads up to {newest_version()}"
        )
    return version, length, header_length


def _parse(
    view: bytes | memoryview, header_length: int, version: int
) -> tuple[int, str, dict[str, Any], SavedState]:
    end = _HEADER_START + header_length
    header, _ = _JSON.raw_decode(str(view[_HEADER_START:end], "utf-8"))
    arrays = {}
    for name, spelled, shape in header.get("arrays", ()):
        if len(shape) > 8 or (shape and min(shape) < 0):
            raise ValueError("an array has an unknown shape")
        start, dtype = end + -end % 8, _DTYPES[spelled]
        end = start + math.prod(shape) * dtype.itemsize
        if end > len(view):  # NumPy's own check overflows on the largest shapes
            raise ValueError("an array goes past the end of the file")
        arrays[name] = np.ndarray(shape, dtype, view, start).copy()
    if end + -end % 8 + _CHECKSUM.size != len(view):
        raise ValueError("the arrays do not fill the file")
    metadata, fields = header.get("metadata", {}), header.get("fields", {})
    if not (isinstance(metadata, dict) and isinstance(fields, dict)):
        raise ValueError("metadata and fields must be objects")
    return version, header["kind"], metadata, SavedState(fields, arrays)
