"""The fuzzer's target for the scanner of JSON Lines, against Python's own parser."""

import json
import struct

import numpy as np
from faults import damage

from ogive._input.reading.json.shapes import NO_SHAPE, members
from ogive._kernels.base.json_lines import Block

KEYS = ["a", "b", "", "é", "seven..", "eight...", "a key of more than 8 bytes", 'q"', "\U0001f600"]
LETTERS = [*'ab 1."\\/\b\n\t\0\x7f\x80é\u07ff\u0800\uffff\U00010000\U0010ffff', "\ud800", "\udfff"]
INTEGERS = [sign * (2**bits + step) for sign in (1, -1) for bits in (53, 63) for step in (-1, 0, 1)]
NUMERALS = ["-0", "-0.0", "1E+2", "1e999", "-1e-999", "4.9e-324", "2.4703282292062328e-324", "NaN"]
NUMERALS += ["9007199254740993.0", "0." + "0" * 400 + "1e401", "Infinity", "-Infinity", "9" * 400]
PATCHES = [
    *(bytes([each]) for each in b'{}[]:,"\\ \t\r\f0-+.eEuN\x80\xc0\xed\xf4'),
    b"\\u",
    b"null",
]


def spell(rng, sorts, depth=0):
    """Some JSON. A key mostly keeps to one sort of value, so that typed columns are made too."""
    space = rng.choice(["", "", "", " ", "\t\r "])
    parts = []
    for key in rng.choices(KEYS, k=rng.randrange(5)):
        sort = sorts.setdefault((depth, key), rng.randrange(9))
        name = json.dumps(key, ensure_ascii=rng.random() < 0.2)
        parts.append(f"{name}{space}:{space}{spell_value(rng, sort, sorts, depth)}")
    return "{" + space + f"{space},{space}".join(parts) + space + "}"


def spell_value(rng, sort, sorts, depth):
    sort = rng.choices([sort, rng.randrange(9), None], [30, 1, 3])[0]
    if sort == 0:
        return rng.choice(["true", "false"])
    if sort in (1, 2):
        return str(rng.choice(INTEGERS) if sort == 1 else rng.randrange(-(10**9), 10**9))
    if sort == 3:
        return json.dumps(struct.unpack("d", rng.randbytes(8))[0])
    if sort == 4:
        digits = rng.randrange(10 ** rng.randrange(1, 30))
        return rng.choice([*NUMERALS, *[f"{digits}.{digits}e{rng.randrange(-340, 300)}"] * 40])
    if sort in (5, 6):
        text = "".join(rng.choices(LETTERS, k=rng.randrange(40)))
        return json.dumps(
            text if sort == 5 else text.encode(errors="ignore").decode(), ensure_ascii=sort == 5
        )
    if sort is None or depth > 2:
        return "null"
    if sort == 7:
        return spell(rng, sorts, depth + 1)
    items = sorts.setdefault(depth, rng.randrange(9))
    return (
        f"[{', '.join(spell_value(rng, items, sorts, depth + 1) for _ in range(rng.randrange(4)))}]"
    )


def escaped(text):
    return text.encode(errors="backslashreplace").decode()


def check(found, truth):
    if isinstance(found, dict):
        truth = {escaped(key): each for key, each in truth.items()}
        assert found.keys() >= truth.keys()
        for key in found:
            check(found[key], truth.get(key))
    elif isinstance(found, list):
        for pair in zip(found, truth, strict=True):
            check(*pair)
    elif isinstance(truth, str):
        assert found == escaped(truth)
    elif truth != truth:
        assert found is None or found != found
    elif isinstance(found, str):  # its key has values of several types
        found = json.loads(found)
        assert found == truth or json.dumps(found) == json.dumps(truth)
    else:
        assert found == truth and isinstance(found, bool) == isinstance(truth, bool)


def by_python(data):
    """The objects before the first bad line, by their lines, and the number of good lines."""
    objects = {}
    for index, line in enumerate(lines := data.split(b"\n")[:-1]):
        try:
            if text := line.decode().removeprefix("\ufeff").strip(" \t\r"):
                objects[index] = {**json.loads(text)}
        except (ValueError, TypeError):
            return objects, index
    return objects, len(lines)


class JsonLines:
    """It must refuse the lines that Python does, and find the same values in the others."""

    def run(self, rng):
        sorts = {}
        data = "".join(spell(rng, sorts) + "\n" for _ in range(rng.randrange(12))).encode()
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            start = rng.randrange(len(data) + 1)
            patched = data[:start] + rng.choice(PATCHES) + data[start + rng.randrange(2) :]
            data = rng.choice([patched, patched, damage.damage_bytes(rng, data)])
        truth, n_good = by_python(data)
        survey = Block(data, len(data), False)
        assert survey.n_lines == n_good
        block = Block(b"\n".join([*data.split(b"\n")[:n_good], b""]), len(data), True)
        assert block.filled_lines().tolist() == [*truth]
        shape, first = NO_SHAPE.united(block.root()), rng.randrange(3)
        assert survey.bad_line or shape == NO_SHAPE.united(survey.root())
        rows = np.arange(first, len(truth), dtype=np.int32)
        assert shape.inner.keys() == {escaped(key) for each in truth.values() for key in each}
        for name, inner in shape.inner.items():
            cells = members(block.root(), name, rows, inner.arrow_type)
            cells.validate(full=True)
            lines = ({escaped(key): each[key] for key in each} for each in truth.values())
            check(cells.to_pylist(), [line.get(name) for line in lines][first:])
        return n_good == data.count(b"\n")
