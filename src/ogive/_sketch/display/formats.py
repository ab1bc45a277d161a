"""Numbers, times, errors and keys as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.notes import printable
from ogive._input import Kind
from ogive._input.times import as_times

MICROSECONDS = {"D": 86_400 * 10**6, "m": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}


def heading_of(share: float) -> str:
    return {0.0: "min", 1.0: "max"}.get(share, f"{100 * share:.10g}%")


def format_key(key: Any, *kinds: Kind) -> str:
    """Each of its parts has a kind."""
    if isinstance(key, tuple):
        return ", ".join(map(format_key, key, kinds))
    if isinstance(key, np.datetime64 | np.timedelta64):
        return format_values(np.array([key.astype(np.int64)], np.float64), kinds[0])[0]
    return "(missing)" if key is None else printable(str(key)) or "''"


def format_bounds(low: float, high: float) -> tuple[str, str]:
    """Rounded outwards, so that what is printed still holds the truth, to a part in 1e12."""
    if math.isnan(low):
        return "-", "-"
    return f"{math.floor(low * 1e4 + 1e-8) / 1e4:.4f}", f"{math.ceil(high * 1e4 - 1e-8) / 1e4:.4f}"


def format_values(values: NDArray[np.float64], kind: Kind) -> list[str]:
    """Times are written no finer than these need, and to the second if they span a minute."""
    if not kind.is_time or np.isnan(values).all() or (abs(values) >= 2**63).any():
        return [*map(format_number, values)]
    values = np.rint(values)  # a mean may lie between two microseconds
    known = values[~np.isnan(values)]
    is_wide = np.ptp(known) >= MICROSECONDS["m"]
    unit = next(
        unit
        for unit, size in MICROSECONDS.items()
        if not (known % size).any() or (unit == "s" and is_wide)
    )
    if kind is Kind.DURATION:
        return [_duration(value, is_fine=unit in ("ms", "us")) for value in values]
    zone: Any = "UTC" if kind is Kind.ZONED else "naive"
    texts = np.datetime_as_string(as_times(values, kind), unit, zone, "unsafe")  # type: ignore[call-overload]
    return list(texts.tolist())


def _duration(value: float, *, is_fine: bool) -> str:
    seconds, micros = divmod(abs(int(value)), 10**6)
    days, clock = divmod(seconds, 86_400)
    text = f"{clock // 3600}:{clock // 60 % 60:02}:{clock % 60:02}" + f".{micros:06}" * is_fine
    return "-" * bool(value < 0) + f"{days}d " * bool(days) + text


def format_leaders(shares: Sequence[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {share:.{0 if share >= 0.095 else 1}%}" for name, share in shares)


def format_number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 and value % 1 == 0 else f"{value:.6g}"


def format_error(bound: float) -> str:
    """Rounded up, so that what is printed is still a bound."""
    if not bound > 0:
        return "exact"
    bound = max(bound, 1e-300)  # or the power of ten would overflow
    digits = 1 - math.floor(math.log10(100 * bound))
    return f"{math.ceil(100 * bound * 10**digits) / 10**digits:g}%"
