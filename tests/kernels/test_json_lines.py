"""The scanner's numbers and limits. tests/faults/json_lines.py compares all else with Python."""

import json
import math
import random
from decimal import Decimal

import numpy as np
import pytest

from ogive._kernels.base.json_lines import Block, JsonType


def scan(lines):
    block = Block("".join(f"{line}\n" for line in lines).encode(), 1 << 22, True)
    assert block.bad_line is None
    return block.root()


def numerals(draw):
    """Each way of rounding, at and around the points halfway between two floats."""
    value = draw.random() * 10.0 ** draw.choice([draw.randint(-12, 24), draw.randint(-323, 308)])
    halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
    yield from (repr(value), f"-{value:.{draw.randrange(1, 25)}f}")
    yield from (f"{halfway:.{digits}e}" for digits in (15, 16, 17, 18, 19, 27))
    tie = (2 * draw.randrange(2**52, 2**53) + 1) * Decimal(2) ** -(places := draw.randint(1, 3))
    yield from (f"{tie + step * Decimal(10) ** -places:f}" for step in (-1, 0, 1))


def test_numbers_are_the_nearest_floats():
    draw = random.Random(0)
    texts = [text for _ in range(10_000) for text in numerals(draw)]
    texts += ["-0.0", "0e999", "1e99999999999999999999", "1e-99999999999999999999", "0.1"]
    key = scan(f'{{"x":{text}}}' for text in texts).inner["x"]
    found = key.numbers_of(np.arange(len(texts), dtype=np.int32), True)
    assert found.tobytes() == np.array([*map(float, texts)]).tobytes()


@pytest.mark.parametrize("n_keys", [1000, 1001])
def test_an_object_of_very_many_keys_is_not_opened(n_keys):
    key = scan(json.dumps({"map": {str(n): n}}) for n in range(n_keys)).inner["map"]
    assert bool(key.types & JsonType.OPAQUE) == (n_keys > 1000) and len(key.inner) == 1000


def test_deep_and_long_lines_are_bad():
    good, deep, long = (f'{{"a":{"[" * n}{"]" * n}}}'.encode() for n in (900, 1100, 10**6))
    for line, longest in ((deep, 1 << 22), (long, 1 << 22), (good + b" ", len(good))):
        block = Block(b"\n".join([good, b"", line, good, b""]), longest, True)
        assert (block.n_lines, block.bad_line) == (2, line)
