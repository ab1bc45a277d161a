"""What a column holds."""

from enum import StrEnum


class Kind(StrEnum):
    """Finer than the kinds that users see, as two that share a name must not mix in a column."""

    NUMBER = "number"
    TEXT = "text"
    CODE = "code"  # a number that only names a category
    DATETIME = "datetime"
    ZONED = "zoned"
    DURATION = "duration"

    @property
    def is_category(self) -> bool:
        return self in (Kind.TEXT, Kind.CODE)

    @property
    def is_time(self) -> bool:
        return self in (Kind.DATETIME, Kind.ZONED, Kind.DURATION)

    @property
    def public(self) -> str:
        return "category" if self.is_category else "datetime" if self is Kind.ZONED else self.value

    @property
    def phrase(self) -> str:
        return _PHRASES[self]

    @property
    def time_dtype(self) -> str:
        return "m8[us]" if self is Kind.DURATION else "M8[us]"


_PHRASES = {
    Kind.NUMBER: "numbers",
    Kind.TEXT: "text",
    Kind.CODE: "numbered categories",
    Kind.DATETIME: "dates or times without a zone",
    Kind.ZONED: "times with a zone",
    Kind.DURATION: "durations",
}
