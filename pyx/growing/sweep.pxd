from libc.stdint cimport uint16_t

cdef extern from "growing/sweep.h" nogil:
    enum:
        SWEEP_COLUMNS "OGIVE_SWEEP_COLUMNS"
        PREFETCH_ROWS "OGIVE_PREFETCH_ROWS"
    ctypedef struct Sweep "ogive_row_sweep":
        const char* codes[SWEEP_COLUMNS]
        double* bins[SWEEP_COLUMNS]
        int n_columns, width, wide_codes
        const uint16_t* rows
        const float* pairs
        Py_ssize_t n_rows, ahead, ahead_step
        double square_shift
    void ogive_sweep(int, Sweep*)
    void ogive_combine(int, double*, const double*, Py_ssize_t, int)
