"""The stated limits, and the check for a whole-number argument."""

import numbers

MAX_COLUMNS = 2**24
MAX_BINS = 65_535
MAX_CATEGORIES = 2**20
MAX_EDGES = 2**24  # of a histogram of values
MAX_PANES = 100_000
MAX_PANELS = 64  # of a picture
MAX_HISTOGRAM_CELLS = 2**28  # nodes x columns x (bins + 1), 24 bytes each
MAX_SEARCH_STEPS = 2**32  # of `best_bins` in one column: its fine bins squared x the coarse ones
MAX_MONOTONE_STEPS = 2**28  # the same with a direction, where a step may also take memory
MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's own
MAX_THREADS = 1024
MAX_COUNT = 2**63 - 1
MAX_WEIGHT = 1.7976e308  # leaves float64 room to round


def check_integer(name: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {value}")
    return int(value)
