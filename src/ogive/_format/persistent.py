"""Saving, loading, pickling and copying, for every class that has state."""

import copy
import sys
from typing import Any, ClassVar, Self

from ogive._base.files import StrPath, replacing
from ogive._base.threads import Guarded, importing
from ogive._format import container, upgrades
from ogive._format.record import SavedState

# Each kind's public name. `ogive` knows its module, which this layer may not import.
_NAMES = {
    "accumulator": "Accumulator",
    "bins": "Bins",
    "booster": "Booster",
    "grouped_sketch": "GroupedSketch",
    "histogram": "Histogram",
    "quantile_accumulator": "QuantileAccumulator",
    "sketch": "Sketch",
    "window": "Window",
}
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
        """A checkpoint stands for ogive's own attributes, and Python carries any others."""
        data, metadata = encode(self, {}), copy.deepcopy(self.metadata)
        n_threads = getattr(self, "_n_threads", None)
        if self._kind not in _own_names:
            _own_names[self._kind] = frozenset(vars(from_bytes(data)))
        added = _without(_own_names[self._kind], self.__getstate__())
        if type(self) is not self._classes[self._kind]:
            return _unpickle, (data, metadata, type(self), n_threads), added
        settings = {"_n_threads": n_threads} if n_threads else {}
        return from_bytes, (data,), {**added, **settings, "metadata": metadata}


def encode(thing: Persistent, metadata: dict[str, Any]) -> bytes:
    version = upgrades.newest_version()
    return container.encode(container.Contents(version, thing._kind, metadata, thing._export()))


def _class_of(kind: str) -> type[Persistent]:
    """A class registers when it is imported, which `ogive` leaves until its name is first used."""
    with importing:  # and so no other thread is halfway through the class's module
        if kind not in Persistent._classes:
            getattr(sys.modules["ogive"], _NAMES[kind])
        return Persistent._classes[kind]


def _without(names: frozenset[str], state: Any) -> Any:
    """Drop attributes from a result of `__getstate__`: a dict, or a dict and then the slots."""
    if isinstance(state, dict):
        return {name: value for name, value in state.items() if name not in names}
    if isinstance(state, tuple) and state:
        return _without(names, state[0]), *state[1:]
    return state


def _unpickle(
    data: bytes, metadata: dict[str, Any], subclass: type[Persistent] | None, n_threads: int | None
) -> Persistent:
    """Pickles name this function, so its address and arguments stay."""
    thing = from_bytes(data)
    thing.metadata = metadata
    if n_threads is not None:
        thing._n_threads = n_threads
    recast = object.__new__(subclass or type(thing))  # its `__init__` may take any arguments
    vars(recast).update(vars(thing))
    return recast


def load(path: StrPath) -> Any:
    """Open a checkpoint of any kind, from this release or an earlier one. No pickle is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote.

    Returns
    -------
    Sketch, GroupedSketch, Window, Bins, Histogram, Accumulator, QuantileAccumulator or Booster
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
    Sketch, GroupedSketch, Window, Bins, Histogram, Accumulator, QuantileAccumulator or Booster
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
        thing = _class_of(kind)._restore(upgrades.upgrade(kind, state, version))
    except container.NONSENSE as error:
        raise container.invalid_content(error) from error
    thing.metadata = metadata
    return thing


# A pickle that holds this function should name it by its public address.
from_bytes.__module__ = "ogive"
