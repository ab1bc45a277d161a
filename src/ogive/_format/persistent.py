"""Saving, loading, pickling and copying, for every class that has state."""

import copy
import inspect
import json
from contextlib import suppress
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from ogive._base.errors import warn
from ogive._base.files import StrPath, replacing
from ogive._base.threads import Guarded
from ogive._format import container, upgrades
from ogive._format.carrying import Carrier, carrier_in, carries, in_trial
from ogive._format.record import SavedState

_Kind = TypeVar("_Kind", bound="Persistent")
_own_names: dict[str, frozenset[str]] = {}  # by kind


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
        """A dict of your own JSON values, saved with the object: see `save` for an example."""

    def _export(self) -> SavedState:
        raise NotImplementedError

    @classmethod
    def _restore(cls, record: SavedState) -> Self:
        """Rebuild from a record that may hold anything: check all that a kernel will trust."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """Return the whole state and `metadata`, for `ogive.from_bytes`.

        Returns
        -------
        bytes
            What `save` would write.

        Raises
        ------
        TypeError
            If `metadata` is not a dict of JSON values.

        Examples
        --------
        >>> data = ogive.Sketch().update([3, 1, 2]).to_bytes()
        >>> print(ogive.from_bytes(data).max)
        3.0
        """
        if not isinstance(self.metadata, dict):
            raise TypeError(f"metadata must be a dict, not {type(self.metadata).__name__}")
        return encode(self, self.metadata)

    def save(self, path: StrPath) -> None:
        """Write a checkpoint for `ogive.load`. A crash leaves the old file or the new one.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.

        Raises
        ------
        OSError
            If it cannot be written.
        TypeError
            If `metadata` is not a dict of JSON values.

        Examples
        --------
        >>> sketch = ogive.Sketch().update([3, 1, 2])
        >>> sketch.metadata["month"] = "May"
        >>> sketch.save("state.ogive")
        >>> ogive.load("state.ogive").metadata
        {'month': 'May'}
        """
        data = self.to_bytes()
        with replacing(path) as draft:
            draft.write_bytes(data)

    def __reduce__(self) -> tuple[Any, ...]:
        if in_trial.get():
            return from_bytes, (encode(self, {}),)
        frame = inspect.currentframe()
        carrier = carrier_in(frame and frame.f_back)
        del frame  # or it would hold itself
        kept, state = self._carried(carrier)
        subclass = None if kept is self._classes[self._kind] else kept
        n_threads = getattr(self, "_n_threads", None)
        if subclass is None and n_threads is None and not state:
            with suppress(TypeError, ValueError):
                if repr(json.loads(json.dumps(self.metadata))) == repr(self.metadata):
                    return from_bytes, (self.to_bytes(),)
        arguments = encode(self, {}), copy.deepcopy(self.metadata), subclass, n_threads
        return _unpickle, arguments, state

    def _lineage(self) -> list[type["Persistent"]]:
        """This object's class and its ancestors, as far as the one that names the kind."""
        return [cls for cls in type(self).__mro__ if issubclass(cls, self._classes[self._kind])]

    def _carried(self, carrier: Carrier) -> tuple[type["Persistent"], Any]:
        """The class and the added state of a pickle or copy, with a warning if any is left out."""
        *subclasses, base = self._lineage()
        name, kept = type(self).__name__, base
        if subclass := next((cls for cls in subclasses if carries(carrier, cls)), None):
            # Python's own state, or a subclass's: the attributes, then any slots.
            state: Any = subclass.__getstate__(self)
            if isinstance(state, dict):
                state = self._added(state)
            elif isinstance(state, tuple) and state and isinstance(state[0], dict):
                state = self._added(state[0]), *state[1:]
            if carries(carrier, state):  # a subclass's methods may need all of it
                kept = subclass
        lost = []
        if kept is base:
            added = self._all_added()
            lost = [key for key, value in added.items() if not carries(carrier, value)]
            state = {key: value for key, value in added.items() if key not in lost}
        if lost or kept is not type(self):
            without = f" without {', '.join(map(repr, lost))}" if lost else ""
            warn(
                f"this {name} cannot be carried whole: its copy becomes a {kept.__name__}{without}"
            )
        return kept, state

    def _all_added(self) -> dict[str, Any]:
        """The attributes and slots that a user or a subclass added."""
        state: Any = object.__getstate__(self)
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        return self._added(attributes) | dict(slots)

    def _added(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Those of these attributes that a user or a subclass added."""
        if self._kind not in _own_names:
            plain = from_bytes(encode(self, {}))
            _own_names[self._kind] = frozenset(vars(plain))
        own = _own_names[self._kind]
        return {name: value for name, value in attributes.items() if name not in own}

    def _like_self(self, plain: "Persistent") -> Self:
        """Give a new result of an operator this object's class, and what a subclass added."""
        result = _recast(plain, type(self))
        if result is not plain:
            for name, value in self._all_added().items():
                # A subclass's `merge` may extend these, and must leave the operand as it was.
                is_container = isinstance(value, list | dict | set | np.ndarray)
                object.__setattr__(result, name, copy.copy(value) if is_container else value)
        return result

    def _plus(self, other: "Persistent") -> Self:
        """Merge into a new sum. A subclass's `merge` may expect an operand of its own class."""
        shared: Any = next(cls for cls in self._lineage() if isinstance(other, cls))
        shared.merge(self, other)
        return self


def encode(thing: Persistent, metadata: dict[str, Any]) -> bytes:
    version = upgrades.newest_version()
    return container.encode(container.Contents(version, thing._kind, metadata, thing._export()))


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
    """Open a checkpoint of any kind, from this release or an earlier one. No pickle is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote.

    Returns
    -------
    Sketch, GroupedSketch, Window, Bins, Histogram, QuantileAccumulator or Booster
        The object, with its `metadata`.

    Raises
    ------
    CheckpointError
        If the file is truncated, altered, newer than this version, or not a checkpoint.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> ogive.Sketch().update([3, 1, 2]).save("state.ogive")
    >>> ogive.load("state.ogive")
    <Sketch epsilon=0.001 columns=1 rows=3>
    """
    return from_bytes(container.read_file(path))


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild an object from a checkpoint in memory.

    Parameters
    ----------
    data : bytes, bytearray or memoryview
        What `to_bytes` returned.

    Returns
    -------
    Sketch, GroupedSketch, Window, Bins, Histogram, QuantileAccumulator or Booster
        The object, with its `metadata`.

    Raises
    ------
    CheckpointError
        If the data is truncated, altered, newer than this version, or not a checkpoint.

    Examples
    --------
    >>> bins = ogive.Bins([[0.5, 2.0]])
    >>> ogive.from_bytes(bins.to_bytes()) == bins
    True
    """
    version, kind, metadata, state = container.decode(data)
    try:
        thing = Persistent._classes[kind]._restore(upgrades.upgrade(kind, state, version))
    except container.NONSENSE as error:
        raise container.invalid_content(error) from error
    thing.metadata = metadata
    return thing


# A pickle that holds this function should name it by its public address.
from_bytes.__module__ = "ogive"
