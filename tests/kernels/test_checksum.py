import zlib

import numpy as np

from ogive._kernels.base.checksum import crc32_in_place


def test_the_checksum_is_zlibs():
    data = np.random.default_rng(0).bytes(1 << 20)
    for size in (0, 1, *range(4790, 4820), 7201, len(data) - 3, len(data)):
        for start in (0, 1):
            block = memoryview(bytearray(data[:size]))[start:]
            assert crc32_in_place(block) == zlib.crc32(data[start:size])
