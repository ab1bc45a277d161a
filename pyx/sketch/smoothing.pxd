from ogive._kernels.sketch.summary cimport Summary


cdef Summary with_likeliest_ranks(Summary summary)
