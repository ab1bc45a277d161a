from ogive._kernels.base.sorting cimport Entry
from ogive._kernels.sketch.grid_maps cimport Map
from ogive._kernels.sketch.summary cimport Pivot

cdef struct Ends:
    double tails  # 0 if the map covers the whole sample, and all kept rows are sorted
    double share  # of the weight, at each end
    Py_ssize_t n_low, n_high  # sampled values that the map leaves out, below it and above it
    double least, greatest  # of the sample

cdef struct Row:
    double value, weight

# Rows that fell in no cell.
cdef struct Kept:
    Row* rows
    Py_ssize_t size, room

cdef Ends choose_ends(const Entry* sample, Py_ssize_t count, Py_ssize_t n_drawn,
                      double cell_share, double tails) noexcept nogil
cdef int make_room(Kept* kept, Py_ssize_t room) except -1 nogil
cdef Pivot* summarize_kept(Kept* parts, Py_ssize_t n_parts, const Map* map, Ends ends,
                           double widest, Py_ssize_t* size) except NULL nogil
