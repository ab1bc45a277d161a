"""Imports a stream of Arrow arrays without a copy, and releases each when it is dropped."""
cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data


@cython.final
cdef class Field:
    def __dealloc__(self):
        if self.schema.release != NULL:
            self.schema.release(&self.schema)


@cython.final
cdef class Chunk:
    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


cpdef list chunks_of(source):
    """The arrays with rows of anything that has `__arrow_c_stream__`."""
    capsule = source.__arrow_c_stream__()  # which releases the stream
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef Field field = Field()
    cdef Chunk chunk
    cdef list chunks = []
    check(stream, stream.get_schema(stream, &field.schema))
    while True:
        chunk = Chunk()
        chunk.field = field
        check(stream, stream.get_next(stream, &chunk.array))
        if chunk.array.release == NULL:
            return chunks
        if chunk.array.length:
            chunks.append(chunk)


cdef int check(ArrowArrayStream* stream, int status) except -1:
    if not status:
        return 0
    cdef const char* cause = stream.get_last_error(stream)
    raise ValueError(f"cannot be read: {cause.decode(errors='replace') if cause else status}")
