# Lets Ctrl-C end a kernel whose work follows a summary's size, which has no bound at epsilon 0.

cdef enum:
    STRETCH = 1 << 18  # steps between looks: far less than a second, far more than taking the GIL


cdef inline int heed_after(Py_ssize_t n_steps) except -1 nogil:
    """Raise if the call has been interrupted, unless these steps were too few to matter."""
    if n_steps >= STRETCH:
        with gil:
            from ogive._base.threads import heed_interrupt
            heed_interrupt()
    return 0
