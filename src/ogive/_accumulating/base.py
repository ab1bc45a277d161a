"""What `Accumulator` and `QuantileAccumulator` both offer."""

from typing import Self

from ogive._accumulating import registry
from ogive._accumulating.registry import ResourceHandle
from ogive._base.errors import InvalidArgumentError
from ogive._base.files import StrPath
from ogive._format.persistent import Persistent, load
from ogive._kernels.base.stamps import Stamped


class BaseAccumulator(Persistent):
    """A handle to a stamped state in the registry."""

    def __init__(self, container: str | None, shared_name: str | None) -> None:
        super().__init__()
        self._handle = ResourceHandle(container, shared_name)

    @property
    def resource_handle(self) -> ResourceHandle:
        """The handle that can `destroy` this state. `ogive.ops` takes a `QuantileAccumulator`'s."""
        return self._handle

    @property
    def stamp_token(self) -> int:
        """The stamp of the current round."""
        return registry.look_up(self._handle, Stamped).stamp

    @property
    def stale_updates(self) -> int:
        """How many updates were dropped for their stamp, through any handle."""
        return registry.look_up(self._handle, Stamped).stale_updates

    def is_initialized(self) -> bool:
        """Say whether the state exists.

        Returns
        -------
        bool
            True until it is destroyed, or its container reset.

        Examples
        --------
        >>> ogive.QuantileAccumulator(0, epsilon=0.01, num_quantiles=4).is_initialized()
        True
        """
        return registry.exists(self._handle)

    def restore(self, path: StrPath) -> Self:
        """Replace the state, which may be shared, and `metadata` with those of a checkpoint.

        Parameters
        ----------
        path : str or path-like
            A file that `save` wrote.

        Returns
        -------
        Accumulator or QuantileAccumulator
            This accumulator.

        Raises
        ------
        InvalidArgumentError
            If the file holds another kind of object, or other settings.
        CheckpointError
            If it is damaged or newer than this version.

        Examples
        --------
        >>> ogive.QuantileAccumulator(7, 0.01, 4).save("fare.ogive")
        >>> ogive.QuantileAccumulator(0, 0.01, 4).restore("fare.ogive").stamp_token
        7
        """
        saved = load(path)
        if saved._kind != self._kind:
            raise InvalidArgumentError(
                f"{path} holds a {type(saved).__name__}, not an accumulator of this kind"
            )
        self._take_state(saved)
        self.metadata = saved.metadata
        return self

    def _take_state(self, saved: Self) -> None:
        """Refuse other settings, or replace the state in one step."""
        raise NotImplementedError
