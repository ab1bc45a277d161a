from libc.stdint cimport int32_t

cdef extern from "sketch/tally.h" nogil:
    Py_ssize_t room_for "ogive_tally_room"(Py_ssize_t n_slots)
    void add_weights "ogive_add_weights"(const int32_t* slots, const double* weights,
                                         Py_ssize_t count, double* tallies, Py_ssize_t n_slots)
    void join_lanes "ogive_join_lanes"(double* tallies, Py_ssize_t n_slots)
