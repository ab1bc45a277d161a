"""CRC-32 as zlib gives it, several times faster on long blocks.

The CRC's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so also that polynomial in x^64.
A 64-bit word can therefore be taken out of the message by XOR-ing it into the words that lie 145,
183, 211 and 300 places later, which leaves the CRC as it was. zlib then sums the last 300 words.
"""

from libc.stdint cimport uint64_t

import zlib

cdef enum:
    SPAN = 300
cdef Py_ssize_t[4] STEPS = [145, 183, 211, SPAN]


def crc32_in_place(unsigned char[::1] block):
    """The block is overwritten."""
    cdef Py_ssize_t n_folded = block.shape[0] // 8 - SPAN, index
    if n_folded < SPAN or <size_t>&block[0] % 8:
        return zlib.crc32(block)
    with nogil:
        for index in range(4):  # zlib's starting state
            block[index] ^= 0xFF
        fold(<uint64_t*>&block[0], n_folded)
    return zlib.crc32(block[8 * n_folded:], 0xFFFFFFFF)


cdef void fold(uint64_t* words, Py_ssize_t n_folded) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(SPAN):
        gather(words, index, n_folded)
    for index in range(SPAN, n_folded):
        words[index] ^= (
            words[index - 145] ^ words[index - 183] ^ words[index - 211] ^ words[index - SPAN]
        )
    for index in range(n_folded, n_folded + SPAN):
        gather(words, index, n_folded)


cdef inline void gather(uint64_t* words, Py_ssize_t index, Py_ssize_t n_folded) noexcept nogil:
    """Near either end, only some of the four earlier words are among those taken out."""
    cdef int step
    for step in range(4):
        if 0 <= index - STEPS[step] < n_folded:
            words[index] ^= words[index - STEPS[step]]
