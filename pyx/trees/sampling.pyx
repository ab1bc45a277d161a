"""Draws that depend only on a key and on what is drawn, never on how the work is shared."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ogive._kernels.base.common cimport real
from ogive._kernels.base.sorting cimport key_of


def draw_rows(uint64_t key, uint64_t first_number, double chance, uint8_t[::1] chosen):
    """Set `chosen` to 1 or 0, for the rows that are numbered from `first_number` on."""
    cdef Py_ssize_t i
    cdef uint64_t limit = <uint64_t>(chance * 2.0 ** 53)
    with nogil:
        for i in range(chosen.shape[0]):
            chosen[i] = scrambled(key, first_number + i) < limit


def draw_exactly(uint64_t key, Py_ssize_t count, int32_t[::1] chosen):
    """Fill `chosen` with rising numbers below `count`. Every choice of that many is as likely."""
    cdef Py_ssize_t number, found = 0
    with nogil:
        for number in range(count):
            if scrambled(key, number) % <uint64_t>(count - number) < <uint64_t>(
                    chosen.shape[0] - found):
                chosen[found] = number
                found += 1


def draw_uniform(uint64_t key, double[::1] numbers):
    """Fill `numbers` from [0, 1)."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(numbers.shape[0]):
            numbers[i] = scrambled(key, i) * 2.0 ** -53


def hash_rows(const real[:, :] table, uint64_t[::1] hashes):
    """Add to each row's hash one of its cells. A zero adds nothing, so a sparse row agrees."""
    cdef Py_ssize_t row, column
    cdef uint64_t total
    with nogil:
        for row in range(table.shape[0]):
            total = 0
            for column in range(table.shape[1]):
                total += hash_cell(table[row, column], column)
            hashes[row] += total


def hash_sparse_rows(const int64_t[:] starts, const int32_t[:] columns, const real[:] values,
                     uint64_t[::1] hashes):
    """The same for compressed rows."""
    cdef Py_ssize_t row, entry
    with nogil:
        for row in range(hashes.shape[0]):
            for entry in range(starts[row], starts[row + 1]):
                hashes[row] += hash_cell(values[entry], columns[entry])


cdef inline uint64_t hash_cell(double value, Py_ssize_t column) noexcept nogil:
    return (value != 0) * scrambled(key_of(value) if value == value else 0, column)
