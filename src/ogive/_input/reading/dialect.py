"""What a user can say about how a file is written."""

from collections.abc import Sequence
from dataclasses import dataclass

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")


@dataclass(frozen=True)
class Dialect:
    """The reading options. None leaves the matter to the file."""

    delimiter: str | None = None
    skip: int | None = None
    header: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    na: Sequence[str] = ()
    encoding: str = "utf-8"
    keep_blank_rows: bool = False
    skip_footer: int = 0
    not_na: Sequence[str] = ()
    format: str | None = None

    def __post_init__(self) -> None:
        if self.thousands == (self.decimal or "."):
            other = "," if self.thousands == "." else "."
            raise ValueError(f"--thousands {self.thousands!r} needs --decimal {other!r}")

    @property
    def missing_words(self) -> list[str]:
        """The cells that mean missing, in lower case."""
        return [*MISSING_WORDS, *(word.strip().lower() for word in self.na)]
