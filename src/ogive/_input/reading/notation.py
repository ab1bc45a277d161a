"""The ways of writing a number."""

import re

SPACES = " \u00a0\u202f\u2009"
THOUSANDS = {",": ",", ".": r"\.", " ": f"[{SPACES}]", "'": "['\u2019]", "_": "_"}
TRUTH_WORDS = ["false", "true"]
MINUS = "\u2212"


def number_pattern(decimal: str, thousands: str | None) -> str:
    """A regular expression for one way of writing numbers, in lower case."""
    whole = "[0-9]+"
    if thousands:  # groups of three, or of two before the last as in India
        mark, least = THOUSANDS[thousands], 3 if thousands == "." else 2  # 1.10.200 is a version
        whole = f"({whole}|[1-9][0-9]{{0,2}}({mark}[0-9]{{{least},3}})*{mark}[0-9]{{3}})"
    digits = f"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"^[-+{MINUS}]?({digits}(e[-+]?[0-9]+)?|inf|infinity|nan)$"


NOTATIONS = {
    (decimal, thousands): number_pattern(decimal, thousands)
    for thousands in (None, *THOUSANDS)
    for decimal in ".,"
    if decimal != thousands
}
ANY_NOTATION = "|".join(NOTATIONS.values())


def looks_numeric(cell: str) -> bool:
    """Whether the cell holds the digits of a number, in any notation."""
    return re.match(ANY_NOTATION, cell.lower()) is not None and any(map(str.isdigit, cell))


def value_of(text: str, thousands: str | None) -> float:
    plain = re.sub(THOUSANDS[thousands], "", text) if thousands else text
    return float(plain.replace(",", ".").replace(MINUS, "-"))
