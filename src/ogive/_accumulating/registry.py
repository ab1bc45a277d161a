"""The process-wide registry of accumulators, and the handles that reach them."""

from typing import TypeVar

from ogive._accumulating.arguments import as_text
from ogive._base.errors import InvalidArgumentError, NotFoundError
from ogive._kernels.base.stamps import Stamped

State = TypeVar("State", bound=Stamped)

# Each access is one dictionary operation, which is atomic. Private handles have their own.
_named: dict[tuple[str, str], Stamped] = {}


class ResourceHandle:
    """Reaches the accumulator under `(container, shared_name)`, whether or not it exists yet.

    Get one from `ops.quantile_stream_resource_handle_op` or an accumulator's `resource_handle`.

    Parameters
    ----------
    container, shared_name : str or None
        The key. With an empty `shared_name`, the accumulator is private to this handle and freed
        with it, and the handle cannot be pickled.

    Examples
    --------
    >>> from ogive import ops
    >>> handle = ops.quantile_stream_resource_handle_op("trainer", "fare")
    >>> handle.container, handle.shared_name
    ('trainer', 'fare')
    """

    def __init__(self, container: str | None, shared_name: str | None) -> None:
        self._key = _text(container, "container"), _text(shared_name, "shared_name")
        self._private: dict[tuple[str, str], Stamped] = {}

    @property
    def container(self) -> str:
        """The group of named accumulators that `ogive.reset` destroys together."""
        return self._key[0]

    @property
    def shared_name(self) -> str:
        """The accumulator's name within its container, or "" if it is private."""
        return self._key[1]

    def destroy(self) -> None:
        """Remove the accumulator, if there is one, for every handle with this key.

        Examples
        --------
        >>> from ogive import ops
        >>> handle = ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).resource_handle
        >>> handle.destroy()
        >>> ops.quantile_accumulator_is_initialized(handle)
        False
        """
        self._states().pop(self._key, None)

    def __repr__(self) -> str:
        return f"ResourceHandle(container={self.container!r}, shared_name={self.shared_name!r})"

    def __copy__(self) -> "ResourceHandle":
        return self

    def __deepcopy__(self, memo: object) -> "ResourceHandle":
        return self

    def __getstate__(self) -> dict[str, object]:
        if not self.shared_name:
            raise TypeError("a private handle cannot be pickled; pickle a QuantileAccumulator")
        return vars(self)

    def _states(self) -> dict[tuple[str, str], Stamped]:
        return _named if self.shared_name else self._private


def _text(value: object, argument: str) -> str:
    return "" if value is None else as_text(value, argument)


def _checked(handle: object) -> ResourceHandle:
    if not isinstance(handle, ResourceHandle):
        raise InvalidArgumentError(f"expected a resource handle, not {type(handle).__name__}")
    return handle


def create(handle: ResourceHandle, state: State) -> State:
    """Put `state` under the handle's key unless one is there. Return the one that is."""
    return _of_kind(_checked(handle)._states().setdefault(handle._key, state), type(state), handle)


def exists(handle: ResourceHandle) -> bool:
    return _checked(handle)._key in handle._states()


def look_up(handle: ResourceHandle, kind: type[State]) -> State:
    state = _checked(handle)._states().get(handle._key)
    if state is None:
        raise NotFoundError(f"{handle} has no accumulator: it was never created, or was destroyed")
    return _of_kind(state, kind, handle)


def _of_kind(state: Stamped, kind: type[State], handle: ResourceHandle) -> State:
    if not isinstance(state, kind):
        raise InvalidArgumentError(
            f"{handle} has the other kind of accumulator: an Accumulator shares no state with a "
            "QuantileAccumulator or the ops"
        )
    return state


def reset(container: str = "") -> None:
    """Destroy every named accumulator in a container of this process.

    Parameters
    ----------
    container : str
        By default, that of the accumulators that were given none.

    Examples
    --------
    >>> accumulator = ogive.QuantileAccumulator(0, 0.01, 4, container="job", shared_name="fare")
    >>> ogive.reset("job")
    >>> accumulator.is_initialized()
    False
    """
    container = _text(container, "container")
    for key in _named.copy():
        if key[0] == container:
            _named.pop(key, None)
