"""Random damage to bytes, JSON, arrays and checkpoints. `rng` is a `random.Random`."""

import json
import math
import struct
import zlib

import numpy as np

from ogive._format.upgrades import newest_version
from ogive._input import Kind

INTEGERS = [0, 1, -1, 2, 3, 255, 256, 65_535, 65_536, 2**24, 2**31 - 1, -(2**31), 2**32, 2**62]
INTEGERS += [2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, -1.0, 0.5, 0.999, 5e-324, 1e-300, 1e-45, 1e-17, 1e17, 3.4e38, 1e300, 1.79e308]
FLOATS += [-1.79e308, math.inf, -math.inf, math.nan]
VALUES = [*INTEGERS, *FLOATS, 2**64, 10**400, None, True, False, "", "a", "\ud800", [], {}, [[]]]
VALUES += ["sketch", "bins", "histogram", "dense", "zero", "missing", "softmax", "logistic"]
VALUES += ["quantile", "poisson", "absolute_error", "x", *(kind.value for kind in Kind)]
DTYPES = ["|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8"]


def damage_bytes(rng, data, in_place=False):
    """Overwrite, insert, repeat or cut off a few bytes. `in_place`, it mostly keeps the length."""
    start = rng.randrange(len(data) + 1)
    stop = start + rng.choice([0, 1, 1, 1, 4, 8, 22, len(data)])
    patch = rng.choice([b"", data[start:stop] * 2, b"\xff" * 9, *[rng.randbytes(1)] * 3])
    if rng.random() < (0.9 if in_place else 0.5):
        patch = (patch * 22 + data[start:stop])[: len(data[start:stop])]
    return data[:start] + patch + data[stop:]


def damage_json(rng, node):
    """Replace, drop or repeat one value, at any depth."""
    if not (node and isinstance(node, dict | list)) or rng.random() < 0.03:
        if isinstance(node, int | float) and rng.random() < 0.6:
            return rng.choice([node + 1, node - 1, *(FLOATS if type(node) is float else INTEGERS)])
        return rng.choice(VALUES)
    node = node.copy()
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if rng.random() < 0.05:
        del node[key]
    elif isinstance(node, list) and rng.random() < 0.05:
        node.append(node[key])
    else:
        node[key] = damage_json(rng, node[key])
    return node


def damage_array(rng, array):
    """Change a cell, a column or the scale; now and then, the shape or dtype."""
    array, choice = array.copy(), rng.random()
    if choice < 0.1 or not (array.size and array.ndim):
        shape = [max(size + rng.randint(-1, 1), 0) for size in array.shape]
        return np.resize(array, rng.choice([shape, shape, [*shape, 1], shape[1:]]))
    place = tuple(rng.choice([0, size - 1, *[rng.randrange(size)] * 3]) for size in array.shape)
    odd = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS))
    with np.errstate(all="ignore"):
        if choice < 0.15:
            return array.astype(rng.choice(DTYPES))
        if choice < 0.3 and array.dtype.kind == "f":
            array[..., min(1, array.ndim - 1) :] *= odd
        elif choice < 0.4:
            array[..., place[-1] if array.ndim > 1 else slice(None)] = odd.astype(array.dtype)
        else:
            nearby = [array[place] + 1, array[place] - 1, rng.choice(array.ravel())]
            array[place] = np.array(rng.choice([odd, odd, *nearby])).astype(array.dtype)
    return array


def damage_checkpoint(rng, data):
    """Damage the contents, then give them true lengths and checksums."""
    (header, arrays), version = unpack(data), int.from_bytes(data[8:12], "little")
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        if rng.random() < 0.3:
            header["fields"] = damage_json(rng, header.get("fields", {}))
        else:
            name = rng.choice(list(arrays)) if arrays else "extra"
            arrays[name] = damage_array(rng, arrays.get(name, np.zeros(1)))
    if rng.random() < 0.15:
        header, arrays = unpack(data)
        return pack(header, arrays, lambda contents: damage_json(rng, contents), version)
    data = pack(header, arrays, version=version)
    if rng.random() < 0.15:
        return seal(damage_bytes(rng, data[32:-4]), int.from_bytes(data[20:28], "little"), version)
    return data


def unpack(data):
    """Read the documented layout, without ogive's reader."""
    end = 32 + int.from_bytes(data[20:28], "little")
    header, arrays = json.loads(data[32:end]), {}
    for name, dtype, shape in header.get("arrays", ()):
        start = end + -end % 8
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
        end = start + arrays[name].nbytes
    return header, arrays


def pack(header, arrays, alter=lambda contents: contents, version=None):
    layout = [[name, array.dtype.str, list(array.shape)] for name, array in arrays.items()]
    text = json.dumps(
        alter(header | ({"arrays": layout} if layout else {})), separators=(",", ":")
    ).encode()
    parts = [text, *(array.tobytes() for array in arrays.values())]
    return seal(b"".join(part + bytes(-len(part) % 8) for part in parts), len(text), version)


def seal(body, header_length, version=None):
    version = version or newest_version()
    data = struct.pack("<8sIQQ", b"\x89OGIVE\r\n", version, len(body) + 36, header_length)
    data += struct.pack("<I", zlib.crc32(data)) + body
    return data + struct.pack("<I", zlib.crc32(data))
