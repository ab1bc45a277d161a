"""Messages that name an option, which is `--skip 3` to the command and `skip=3` to Python."""

import shlex
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Clause: TypeAlias = "str | Message | None"


@dataclass(frozen=True)
class Message:
    """Text in both wordings. `+` joins it to a string or to another, on either side."""

    command: str
    python: str
    option: dict[str, Any] = field(default_factory=dict, compare=False)  # the first that it offers

    def __add__(self, other: "str | Message") -> "Message":
        other = sentence(other)
        option = self.option or other.option
        return Message(self.command + other.command, self.python + other.python, option)

    def __radd__(self, other: str) -> "Message":
        return sentence(other) + self


def sentence(*clauses: Clause) -> Message:
    """The clauses, with semicolons between them. One that is None or empty is left out."""
    parts = [Message(each, each) if isinstance(each, str) else each for each in clauses if each]
    return Message(
        "; ".join(part.command for part in parts),
        "; ".join(part.python for part in parts),
        next((part.option for part in parts if part.option), {}),
    )


def option(**keywords: Any) -> Message:
    """Options that go together, given as Python takes them. The value `...` only names one."""
    flags = " ".join(_flags(name.replace("_", "-"), value) for name, value in keywords.items())
    given = {name: value for name, value in keywords.items() if value is not ...}
    spelled = (f"{name}={given[name]!r}" if name in given else f"{name}=" for name in keywords)
    return Message(flags, ", ".join(spelled), given)


def _flags(name: str, value: Any) -> str:
    if value is ... or isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    values = value if isinstance(value, list) else ["tab" if value == "\t" else str(value)]
    return " ".join(f"--{name} {shlex.quote(each)}" for each in values)
