"""The stamp that names an accumulator's round."""
from ogive._base.errors import StaleStampError
from ogive._base.threads import Guarded


cdef class Stamped:
    """A subclass checks a stamp and acts on it under one hold of `guard._lock`."""

    def __cinit__(self, int64_t stamp, *settings):
        self.stamp = stamp
        self.guard = Guarded()

    cdef bint accept(self, int64_t stamp) noexcept:
        """Whether an update's stamp is current. One that is not is counted."""
        self.stale_updates += stamp != self.stamp
        return stamp == self.stamp

    cdef int require(self, int64_t stamp) except -1:
        if stamp != self.stamp:
            raise StaleStampError(f"the accumulator's stamp is {self.stamp}, not {stamp}")
        return 0
