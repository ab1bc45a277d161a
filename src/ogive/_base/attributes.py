"""Properties that are newer than users' subclasses, which may already use their names."""

from typing import TYPE_CHECKING, Any


class _Yielding(property):
    """Read-only in ogive's own classes. What a subclass assigns is its own attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and self.name in vars(instance):
            return vars(instance)[self.name]
        return super().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        if type(instance).__module__.startswith("ogive."):
            raise AttributeError(f"{self.name} cannot be assigned")
        vars(instance)[self.name] = value


if TYPE_CHECKING:
    from builtins import property as newer_property
else:
    newer_property = _Yielding

__all__ = ["newer_property"]
