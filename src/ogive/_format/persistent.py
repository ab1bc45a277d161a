"""The one checkpoint format. docs/checkpoints.md gives each kind's fields.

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

import copy
import json
import math
import struct
import zlib
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ogive._base.errors import CheckpointError
from ogive._base.files import StrPath, replacing
from ogive._base.threads import Guarded

MAGIC = b"\x89OGIVE\r\n"
VERSION = 1
_PRELUDE = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_HEADER_START = _PRELUDE.size + _CHECKSUM.size
_DTYPES = frozenset(["|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8"])
_Kind = TypeVar("_Kind", bound="Persistent")
_own_names: dict[str, frozenset[str]] = {}  # by kind


class Record(NamedTuple):
    """An object's state. One that holds another stores its bytes as a uint8 array."""

    fields: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """Return a loaded array, having checked its dtype and shape. None is any length."""
        array = self.arrays[name]
        if (
            array.dtype != dtype
            or array.ndim != len(shape)
            or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
        ):
            raise ValueError(f"{name} has the wrong dtype or shape")
        return array


class Persistent(Guarded):
    """Gives `save`, `to_bytes`, `metadata`, pickling and copying to a class that names its kind.

    That class sets all its attributes in `__init__`. Any other is a user's, which copies carry.
    """

    _kind: ClassVar[str]
    _classes: ClassVar[dict[str, type["Persistent"]]] = {}

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind:
            cls._kind = kind
            Persistent._classes[kind] = cls

    def __init__(self) -> None:
        super().__init__()
        self.metadata: dict[str, Any] = {}

    def _export(self) -> Record:
        raise NotImplementedError

    @classmethod
    def _restore(cls, record: Record) -> Self:
        """Rebuild from a record that may hold anything: check all that a kernel will trust."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """Return the whole state and `metadata`, for `ogive.from_bytes`."""
        if not isinstance(self.metadata, dict):
            raise TypeError(f"metadata must be a dict, not {type(self.metadata).__name__}")
        return _encode(self._kind, self.metadata, self._export())

    def save(self, path: StrPath) -> None:
        """Write a checkpoint for `ogive.load`. A crash leaves the old file or the new one."""
        data = self.to_bytes()
        with replacing(path) as draft:
            draft.write_bytes(data)

    def __reduce__(self) -> tuple[Any, ...]:
        data = _encode(self._kind, {}, self._export())
        subclass = None if type(self) is self._classes[self._kind] else type(self)
        n_threads = getattr(self, "_n_threads", None)
        arguments = data, copy.deepcopy(self.metadata), subclass, n_threads
        # Python's own state, or a subclass's: the attributes, then any slots.
        state: Any = self.__getstate__()
        if isinstance(state, dict):
            state = self._added(state)
        elif isinstance(state, tuple) and state and isinstance(state[0], dict):
            state = self._added(state[0]), *state[1:]
        return _unpickle, arguments, state

    def _added(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Those of these attributes that a user or a subclass added."""
        if self._kind not in _own_names:
            plain = from_bytes(_encode(self._kind, {}, self._export()))
            _own_names[self._kind] = frozenset(vars(plain))
        own = _own_names[self._kind]
        return {name: value for name, value in attributes.items() if name not in own}

    def _like_self(self, plain: "Persistent") -> Self:
        """Give a new result of an operator this object's class, and what a subclass added."""
        result = _recast(plain, type(self))
        if result is not plain:
            state: Any = object.__getstate__(self)
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            for name, value in (self._added(attributes) | slots).items():
                # A subclass's `merge` may extend these, and must leave the operand as it was.
                is_container = isinstance(value, list | dict | set | np.ndarray)
                object.__setattr__(result, name, copy.copy(value) if is_container else value)
        return result


def _recast(plain: Persistent, subclass: type[_Kind]) -> _Kind:
    """Move a new object's state into a subclass, whose `__init__` may take any arguments."""
    if type(plain) is subclass:
        return plain
    thing = object.__new__(subclass)
    vars(thing).update(vars(plain))
    Guarded.__init__(thing)
    return thing


def _unpickle(
    data: bytes, metadata: dict[str, Any], subclass: type[Persistent] | None, n_threads: int | None
) -> Persistent:
    """Pickles name this function, so its address and arguments stay."""
    thing = from_bytes(data)
    thing.metadata = metadata
    if n_threads is not None:
        thing._n_threads = n_threads
    return _recast(thing, subclass or type(thing))


def load(path: StrPath) -> Any:
    """Open the object that `save` wrote. Raises CheckpointError for a damaged or newer file."""
    with open(path, "rb") as file:
        start = file.read(_HEADER_START)
        _read_prelude(memoryview(start))  # so that a huge file of another kind is not read
        return from_bytes(start + file.read())


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild the object that gave `to_bytes`. Raises CheckpointError for damaged or newer data."""
    view = memoryview(data).cast("B")
    length, header_length = _read_prelude(view)
    if len(view) < length:
        raise CheckpointError(f"the checkpoint is truncated: {len(view):,} of {length:,} bytes")
    if len(view) > length or not _is_sealed(view):
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    try:
        return _decode(view[: -_CHECKSUM.size], header_length)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise CheckpointError(f"the checkpoint was altered: invalid content ({error!r})") from error


# A pickle that holds this function should name it by its public address.
from_bytes.__module__ = "ogive"


def _is_sealed(view: memoryview) -> bool:
    return view[-_CHECKSUM.size :] == _CHECKSUM.pack(zlib.crc32(view[: -_CHECKSUM.size]))


def _read_prelude(view: memoryview) -> tuple[int, int]:
    if not MAGIC.startswith(view[: len(MAGIC)]):
        raise CheckpointError("this is not an ogive checkpoint, or its first bytes were altered")
    if len(view) < _HEADER_START:
        raise CheckpointError(f"the checkpoint is truncated: only {len(view)} bytes")
    _, version, length, header_length = _PRELUDE.unpack_from(view)
    if not _is_sealed(view[:_HEADER_START]) or not version:
        raise CheckpointError("the checkpoint was altered: its checksum does not match")
    if version > VERSION:
        raise CheckpointError(
            f"the checkpoint is newer than this ogive: it has format {version}, "
            f"and this version reads up to {VERSION}"
        )
    return length, header_length


def _encode(kind: str, metadata: dict[str, Any], record: Record) -> bytes:
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in sorted(record.arrays.items())
    }
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    contents = {"kind": kind, "metadata": metadata, "fields": record.fields, "arrays": layout}
    try:
        header = json.dumps(contents, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata must hold only JSON values: {error}") from None
    parts: list[Any] = []
    for part in (header, *(array.reshape(-1).view(np.uint8) for array in arrays.values())):
        parts += [part, bytes(-len(part) % 8)]
    length = _HEADER_START + sum(map(len, parts)) + _CHECKSUM.size
    prelude = _PRELUDE.pack(MAGIC, VERSION, length, len(header))
    parts.insert(0, prelude + _CHECKSUM.pack(zlib.crc32(prelude)))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def _decode(view: memoryview, header_length: int) -> Persistent:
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
    thing = Persistent._classes[header["kind"]]._restore(Record(header["fields"], arrays))
    thing.metadata = header["metadata"]
    return thing
