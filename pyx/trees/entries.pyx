"""Codes a sparse table's stored values, and sorts them into columns."""
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

# Mirrored by CELL in _boosting/data/entries.py.
cdef struct Cell:
    uint32_t row, slot  # a slot is a code, counted on through all columns


def code_cells(const int64_t[::1] row_starts, const int32_t[::1] columns, const double[::1] values,
               const double[::1] edges, const int64_t[::1] first_edges,
               const int32_t[::1] zero_codes, Py_ssize_t first_row, Cell[::1] cells):
    """Fill `cells` from checked compressed rows, and return how many are entries.

    `edges` are those of all columns. A column has two more slots than edges.
    """
    cdef Py_ssize_t row, i, column, low, high, middle, count = 0
    with nogil:
        for row in range(row_starts.shape[0] - 1):
            for i in range(row_starts[row], row_starts[row + 1]):
                column = columns[i]
                low, high = first_edges[column], first_edges[column + 1]
                if values[i] != values[i]:
                    low = high + 1
                while low < high:
                    middle = (low + high) // 2
                    if edges[middle] < values[i]:
                        low = middle + 1
                    else:
                        high = middle
                if low - first_edges[column] != zero_codes[column]:
                    cells[count] = Cell(first_row + row, low + 2 * column)
                    count += 1
    return count


def sort_cells(const Cell[::1] cells, const uint16_t[::1] codes, int64_t[::1] places,
               Entry[::1] entries):
    """Write each cell at its slot's next place. `codes` has each slot's."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(cells.shape[0]):
            entries[places[cells[i].slot]] = Entry(cells[i].row, codes[cells[i].slot])
            places[cells[i].slot] += 1
