"""RowBuffer: the small batches that wait to be flushed into a sketch's summaries.

A buffer is the first `n_rows` of a RowStorage, in which rows are only ever appended. So a copy
costs nothing, and never sees later rows. The first of the copies to append does so in place, and
any other moves to a storage of its own.

The buffer in a `State` never changes: `with_dense` and `with_sparse` return a longer one. A Sketch
also holds an open copy, to which `try_append` adds the commonest inputs in place, without a table
or a lock. Once it has read its input, it neither runs Python nor releases the GIL, so other threads
and a fork see all of a batch or none. The open copy also lists its rows' categories.
"""
cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from libc.float cimport DBL_MIN
from libc.stdlib cimport free
from libc.string cimport memcpy

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.single_row cimport SingleRowReader, read_number
from ogive._kernels.base.transpose cimport Panel, view_panel
from ogive._kernels.base.weights cimport Scan, scan
from ogive._kernels.sketch.row_storage cimport RowStorage, write_row

import numpy as np

cdef object ARRAY = np.ndarray, DOUBLES = np.dtype(np.float64), FLOATS = np.dtype(np.float32)

# Within these limits, decay only lowers the unit of the stored weights: see weighing.py.
cdef double MIN_WEIGHT = 2.0 ** -600, MAX_WEIGHT = 2.0 ** 300, MIN_UNIT = 2.0 ** -64
MOST_UNSETTLED, LEAST_UNIT = MAX_WEIGHT, MIN_UNIT

cdef enum:
    SPARE_ROWS = 16  # in a new storage, so that the first few single rows need no other
    SPARE_BYTES = 16384  # the most that those take
    DOUBLING_BYTES = 65536  # a larger storage grows fourfold, since moving it takes fresh pages
    FEW_COLUMNS = 256  # a row of so many is read onto the stack
    CELL_BYTES = 64  # that Python takes for a listed category, beside its text


cpdef Py_ssize_t bytes_of(str layout, Py_ssize_t n_rows, Py_ssize_t n_values, Py_ssize_t itemsize):
    """The memory that rows take. Each has a weight and a flag, and a sparse one has indices."""
    cdef Py_ssize_t indices = 0 if layout == "dense" else 8 * n_rows + 4 * n_values
    return 9 * n_rows + itemsize * n_values + indices


@cython.final
cdef class RowBuffer:
    """Whole batches of one layout, less their rows of weight 0. A new buffer is empty."""

    cdef RowStorage storage  # None until there are rows
    cdef readonly str layout  # "dense", or what a sparse row's absent values are: "zero", "missing"
    cdef readonly Py_ssize_t n_rows
    cdef Py_ssize_t expected_bytes  # the least to allocate for dense rows
    cdef Py_ssize_t max_bytes  # at which the latest caller of `with_dense` would flush it

    # For the sketch that holds this buffer open.
    cdef public object state  # the sketch's State, which may lag behind this buffer
    cdef readonly Py_ssize_t version  # rises with each change in place
    cdef readonly double weight, unit  # the sketch's totals, with those changes
    cdef public dict decays  # None, or what `try_decay` has taken from the unit, by `n_rows` then
    cdef bint is_open
    cdef Py_ssize_t max_rows, max_batch_rows
    cdef SingleRowReader reader
    cdef list categories  # row after row, as the reader gives them
    cdef Py_ssize_t first_listed  # the row at which they begin
    cdef Py_ssize_t list_room  # in bytes

    def __cinit__(self):
        self.layout = "dense"

    cpdef RowBuffer copy(self, state=None):
        """A closed buffer of the same rows, whose `state` is this one."""
        cdef RowBuffer other = RowBuffer.__new__(RowBuffer)
        other.storage, other.layout, other.n_rows = self.storage, self.layout, self.n_rows
        other.expected_bytes, other.max_bytes = self.expected_bytes, self.max_bytes
        other.state = state
        other.version, other.weight, other.unit = self.version, self.weight, self.unit
        return other

    def emptied(self):
        """An empty buffer that will allocate as much as this one at once, and not in steps."""
        cdef RowBuffer other = RowBuffer.__new__(RowBuffer)
        if self.storage is not None and self.layout == "dense":
            other.expected_bytes = self.storage.capacity * self.dense_row_bytes()
        return other

    @property
    def n_bytes(self):
        if self.storage is None:
            return 0
        if self.layout == "dense":
            return self.n_rows * self.dense_row_bytes()
        n_entries = self.storage.row_starts[self.n_rows]
        return bytes_of(self.layout, self.n_rows, n_entries, self.storage.values.itemsize)

    def read(self, Py_ssize_t start):
        """The rows from `start` on, as views to be left unchanged: (values, weights, batch ends).

        Dense values are [rows, columns], and sparse ones (row starts, columns, values).
        """
        cdef RowStorage storage = self.storage
        if not 0 <= start < self.n_rows:
            raise IndexError(f"the buffer has no row {start}")
        rows = slice(start, self.n_rows)
        if self.layout == "dense":
            values = storage.values[rows]
        else:
            starts = storage.row_starts[start:self.n_rows + 1]
            entries = slice(starts[0], starts[self.n_rows - start])
            values = starts - starts[0], storage.columns[entries], storage.values[entries, 0]
        return values, storage.weights[rows], storage.is_last[rows].nonzero()[0] + 1

    def with_dense(self, list panels not None, const double[::1] weights, Py_ssize_t max_bytes):
        """Return a buffer with one more batch. The caller will flush it at `max_bytes`.

        `panels` are (first column, aligned floats [rows, columns]), from left to right.
        `weights` is None if all are 1.
        """
        first, last = panels[len(panels) - 1]
        cdef Py_ssize_t row, column, n_new = last.shape[0], n_columns = first + last.shape[1]
        cdef bint wide = False
        for _, values in panels:
            wide |= values.itemsize == 8
        if n_new < 1 or (weights is not None and weights.shape[0] != n_new):
            raise ValueError("a batch needs rows, and a weight for each")
        cdef RowBuffer longer = self.copy()
        longer.max_bytes = max_bytes
        longer.claim_dense(n_new, n_columns, wide, max_bytes)
        cdef RowStorage storage = longer.storage
        cdef Panel panel
        for column, values in panels:
            panel = view_panel(values)
            if panel.n_rows != n_new or not 0 <= column <= n_columns - panel.n_columns:
                raise ValueError("the panels do not make a table")
            if n_new * panel.n_columns < 4096:  # too short to repay waiting for the GIL again
                storage.write(panel, self.n_rows, column)
            else:
                with nogil:
                    storage.write(panel, self.n_rows, column)
        cdef double* stored = storage.weights_data + self.n_rows
        if weights is None:
            for row in range(n_new):
                stored[row] = 1
        else:
            memcpy(stored, &weights[0], n_new * sizeof(double))
            if scan(stored, n_new).n_positive < n_new:
                with nogil:
                    n_new = storage.drop_weightless(self.n_rows, self.n_rows + n_new)
        longer.end_batch(n_new)
        return longer

    def with_sparse(self, row_starts, columns, values, weights, str layout not None):
        """Return a buffer with one more batch, of compressed rows whose weights are positive."""
        cdef Py_ssize_t start = self.n_rows, stop = start + len(row_starts) - 1
        if layout == "dense" or (start and layout != self.layout):
            raise ValueError("the batch's layout is not the buffer's")
        cdef RowBuffer longer = self.copy() if start else RowBuffer()
        cdef Py_ssize_t first = self.storage.row_starts[start] if start else 0
        cdef Py_ssize_t last = first + len(values)
        cdef bint wide = values.itemsize == 8 or (start > 0 and self.storage.panel.wide)
        if not (start and last <= self.storage.panel.n_rows and longer.claim(stop - start, wide)):
            growth = 2 if start else 1
            longer.move_to(RowStorage(growth * stop, 1, wide, growth * last + 1), stop - start)
        cdef RowStorage storage = longer.storage
        storage.write(view_panel(values[:, None]), first, 0)
        storage.columns[first:last] = columns
        storage.row_starts[start + 1:stop + 1] = row_starts[1:] + first
        storage.weights[start:stop] = 1 if weights is None else weights
        longer.layout = layout
        longer.end_batch(stop - start)
        return longer

    def scaled(self, const double[::1] factors not None):
        """Return a buffer in which each row's weight is multiplied, but stays above 0."""
        if factors.shape[0] != self.n_rows:
            raise ValueError("each row needs a factor")
        cdef RowBuffer other = self.copy()
        if not self.n_rows:
            return other
        cdef Panel panel = self.storage.panel
        n_entries = None if self.layout == "dense" else panel.n_rows
        other.move_to(RowStorage(self.n_rows, panel.n_columns, panel.wide, n_entries), 0)
        cdef double* weights = other.storage.weights_data
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            weights[row] = max(weights[row] * factors[row], DBL_MIN)
        return other

    def open(self, SingleRowReader reader not None, Py_ssize_t max_bytes,
             Py_ssize_t max_batch_rows, double weight, double unit):
        """Let `try_append` and `try_decay` work, for a sketch of this total weight and unit.

        Its categories stay below `max_bytes`. So do its rows, unless `with_dense` was given more.
        """
        self.reader, self.max_batch_rows = reader, max_batch_rows
        self.categories, self.first_listed, self.list_room = [], self.n_rows, max_bytes
        self.weight, self.unit = weight, unit
        self.is_open = MIN_UNIT <= unit and MIN_WEIGHT <= weight <= MAX_WEIGHT
        if (self.is_open and self.n_rows and self.layout == "dense"
                and reader.n_columns == self.storage.panel.n_columns):
            max_bytes = max(max_bytes, self.max_bytes)
            self.max_rows = min(self.storage.capacity, (max_bytes - 1) // self.dense_row_bytes())

    def close(self):
        self.is_open, self.max_rows = False, 0

    def listed(self, Py_ssize_t start, Py_ssize_t stop):
        """For each column of categories, its cells in these rows, which `try_append` added."""
        if self.reader is None or not self.first_listed <= start <= stop <= self.n_rows:
            raise IndexError("the rows were not appended to this buffer")
        cdef Py_ssize_t width = self.reader.n_categories
        start, stop = (start - self.first_listed) * width, (stop - self.first_listed) * width
        return [self.categories[start + column:stop:width] for column in range(width)]

    def try_append(self, batch, weights):
        """Append one value, a dict of a value for each name, or a small array of floats.

        Return False, with nothing changed, for any other input, valid or not, or if it is full.
        """
        cdef double[FEW_COLUMNS] few
        cdef double* values
        if not self.has_room():
            return False
        if type(batch) is ARRAY:
            return self.reader.kinds is None and self.try_array(batch, weights)
        if self.reader.n_columns <= FEW_COLUMNS:
            return self.try_row(batch, weights, few)
        values = <double*>allocate(self.reader.n_columns * sizeof(double))
        try:
            return self.try_row(batch, weights, values)
        finally:
            free(values)

    def try_decay(self, factor):
        """Multiply the unit by a factor. Return False, with nothing changed, if it cannot."""
        cdef double share = 0
        if not (self.is_open and read_number(factor, &share) and share <= 1
                and self.unit * share >= MIN_UNIT):
            return False
        if self.decays is not None:
            self.decays[self.n_rows] = self.decays.get(self.n_rows, 0) + self.unit * (1 - share)
        self.unit *= share
        self.version += 1
        return True

    cdef Py_ssize_t dense_row_bytes(self) except -1:
        return bytes_of("dense", 1, self.storage.panel.n_columns, 4 + 4 * self.storage.panel.wide)

    cdef bint claim(self, Py_ssize_t n_new, bint wide) noexcept:
        """Take the storage's next rows, unless they are too few or narrow, or a copy has them."""
        if (self.storage.n_claimed != self.n_rows or self.n_rows + n_new > self.storage.capacity
                or wide != self.storage.panel.wide):
            return False
        self.storage.n_claimed += n_new
        return True

    cdef int claim_dense(self, Py_ssize_t n_new, Py_ssize_t n_columns, bint wide,
                         Py_ssize_t max_bytes) except -1:
        """Take room for so many more rows: in this storage, or else in a larger one."""
        if self.n_rows:
            if self.layout != "dense" or n_columns != self.storage.panel.n_columns:
                raise ValueError("the batch's layout or columns are not the buffer's")
            wide |= self.storage.panel.wide
            if self.claim(n_new, wide):
                return 0
        cdef Py_ssize_t row_bytes = bytes_of("dense", 1, n_columns, 4 + 4 * wide)
        cdef Py_ssize_t needed = self.n_rows + n_new
        cdef Py_ssize_t spare = 0
        if self.n_rows:
            spare = needed if needed * row_bytes < DOUBLING_BYTES else 3 * needed
        spare += min(<Py_ssize_t>SPARE_ROWS, SPARE_BYTES // row_bytes)
        cdef Py_ssize_t capacity = needed + spare, full = max_bytes // row_bytes + n_new
        if 3 * capacity > 2 * full:  # or the last move would copy most rows for little gain
            capacity = full
        capacity = max(capacity, needed, min(self.expected_bytes // row_bytes, full))
        return self.move_to(RowStorage(capacity, n_columns, wide), n_new)

    cdef int move_to(self, RowStorage storage, Py_ssize_t n_new) except -1:
        """Copy the rows to a new storage, and claim so many more there."""
        if self.n_rows:
            storage.copy_from(self.storage, self.n_rows)
        self.storage, storage.n_claimed = storage, self.n_rows + n_new
        return 0

    cdef void end_batch(self, Py_ssize_t n_new) noexcept:
        """The rows just written become the buffer's, as one batch."""
        self.n_rows += n_new
        self.storage.n_claimed = self.n_rows
        if n_new:
            self.storage.is_last_data[self.n_rows - 1] = True

    cdef bint has_room(self) noexcept:
        return self.n_rows < self.max_rows and self.n_rows == self.storage.n_claimed

    cdef bint can_add(self, double weight) noexcept:
        return weight > 0 and self.weight + weight <= MAX_WEIGHT

    cdef bint commit(self, Py_ssize_t n_new, double weight) noexcept:
        self.end_batch(n_new)
        self.weight += weight
        self.version += 1
        return True

    cdef bint try_array(self, array, weights) except -1:
        cdef Py_ssize_t row, start = self.n_rows
        cdef double* stored = self.storage.weights_data + start
        cdef Panel panel
        if not (view_floats(array, &panel) and panel.n_columns == self.storage.panel.n_columns
                and 0 < panel.n_rows <= min(self.max_rows - start, self.max_batch_rows)
                and panel.wide <= self.storage.panel.wide
                and read_weights(weights, panel.n_rows, stored)):
            return False
        cdef Scan found = Scan(panel.n_rows, panel.n_rows, False)
        if weights is not None:
            found = scan(stored, panel.n_rows)
        cdef double weight = found.total / self.unit
        if found.is_signed or not self.can_add(weight):
            return False
        if self.unit != 1:
            for row in range(panel.n_rows):
                stored[row] /= self.unit
        self.storage.write(panel, start, 0)
        if found.n_positive < panel.n_rows:
            self.storage.drop_weightless(start, start + panel.n_rows)
        return self.commit(found.n_positive, weight)

    cdef inline bint try_row(self, row, weight, double* values) except -1:
        """`values` is room for the row: other threads may append while it is being read."""
        cdef list categories = [] if self.reader.n_categories else None
        cdef double stored = 1
        cdef Py_ssize_t n_bytes = 0
        if not (weight is None or read_number(weight, &stored)):
            return False
        if type(row) is float and self.reader.n_columns == 1 and self.reader.kinds is None:
            values[0] = PyFloat_AS_DOUBLE(row)  # the commonest case, spared a call
        elif not self.reader.read(row, values, categories):
            return False
        if categories is not None:
            for cell in categories:
                n_bytes += CELL_BYTES + (0 if cell is None else len(cell))
        stored /= self.unit
        if not (self.has_room() and self.can_add(stored) and n_bytes <= self.list_room
                and write_row(&self.storage.panel, self.n_rows, values)):
            return False
        if categories is not None:
            self.categories.extend(categories)
        self.storage.weights_data[self.n_rows], self.list_room = stored, self.list_room - n_bytes
        return self.commit(1, stored)


cdef bint view_floats(array, Panel* out) except -1:
    """Describe an ndarray. Return whether it is of aligned float32 or float64, and 1-D or 2-D."""
    cdef Py_buffer view
    dtype = array.dtype
    if dtype is not DOUBLES and dtype is not FLOATS:
        return False
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef bint fits = 1 <= view.ndim <= 2
    cdef Py_ssize_t down, across, shift = 3 if dtype is DOUBLES else 2
    if fits:
        down, across = view.strides[0], view.strides[1] if view.ndim == 2 else 0
        out[0] = Panel(<const char*>view.buf, view.shape[0], view.shape[1] if view.ndim == 2 else 1,
                       down >> shift, across >> shift, dtype is DOUBLES)
        fits = not (<Py_ssize_t>view.buf | down | across) & (view.itemsize - 1)
    PyBuffer_Release(&view)
    return fits


cdef bint read_weights(weights, Py_ssize_t count, double* out) except -1:
    """Copy weights. Return whether they are None, which means all 1, or a vector of `count`."""
    cdef Py_ssize_t i
    cdef Panel panel
    if weights is None:
        for i in range(count):
            out[i] = 1
        return True
    if not (type(weights) is ARRAY and view_floats(weights, &panel) and panel.n_rows == count
            and weights.ndim == 1):
        return False
    if panel.wide and panel.row_stride == 1:
        memcpy(out, panel.data, count * sizeof(double))
    elif panel.wide:
        for i in range(count):
            out[i] = (<const double*>panel.data)[i * panel.row_stride]
    else:
        for i in range(count):
            out[i] = (<const float*>panel.data)[i * panel.row_stride]
    return True
