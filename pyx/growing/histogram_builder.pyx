"""Sums the rows of some nodes into their histograms, a group of columns at a time."""
cimport cython
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy, memset

from ogive._kernels.base.simd cimport current_tier
from ogive._kernels.growing.layout cimport Joint
from ogive._kernels.growing.partition cimport BLOCK, Span, prefetch_all
from ogive._kernels.growing.sweep cimport (
    PREFETCH_ROWS, SWEEP_COLUMNS, Sweep, ogive_combine, ogive_sweep)

import numpy as np

cdef extern from "growing/joint_codes.h" nogil:
    void ogive_join_codes(int, Joint, const uint8_t*, const uint8_t*, Py_ssize_t, uint8_t*)
    void ogive_split_bins(Joint, const double*, int, double*, double*)

cdef enum:
    MOST_JOINT_TARGETS = 32  # bounds the memory of their joint bins
    JOINT_SUMS = 256 * 4  # the most under one joint code
    PADDING = 64  # bytes; it keeps neighbouring arrays out of each other's places in the cache


@cython.final
cdef class HistogramBuilder:
    """Threads may call its methods at once, for different blocks, groups, targets or parts."""

    def __init__(self, Partition blocks, pairs):
        self.blocks, self.tier, self.pairs = blocks, current_tier(), pairs
        self.gathered, self.n_gathered = np.empty_like(pairs), np.empty(blocks.n_blocks, np.intp)

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t n_targets) noexcept nogil:
        """What `sum_rows` may need for so many targets: joint codes, and then joint bins."""
        return SWEEP_COLUMNS * (self.blocks.block_rows + PADDING
                                + min(n_targets, <Py_ssize_t>MOST_JOINT_TARGETS) * JOINT_SUMS * 8)

    cdef void gather(self, Py_ssize_t block) noexcept nogil:
        """Copy the targets' pairs, so that each sweep reads them in sequence."""
        cdef Py_ssize_t target, i, count = 0, first = block * self.blocks.block_rows
        cdef const uint16_t* rows = self.blocks.rows + first
        cdef const float* pairs = &self.pairs[first, 0]
        cdef float* out = &self.gathered[first, 0]
        cdef Span span
        for target in range(self.n_targets):
            span = self.blocks.span_of(block, 0, self.targets[target].node)
            count += span.stop - span.start
        self.n_gathered[block] = count
        if self.blocks.n_rows > BLOCK and 8 * count > self.blocks.length(block):
            prefetch_all(pairs, 8 * self.blocks.length(block))
        for target in range(self.n_targets):
            span = self.blocks.span_of(block, 0, self.targets[target].node)
            for i in range(span.start, span.stop):
                memcpy(out + 2 * i, pairs + 2 * rows[i], 8)

    cdef void sum_rows(self, const ColumnGroup* group, Py_ssize_t first, Py_ssize_t last,
                       Py_ssize_t part, char* scratch) noexcept nogil:
        """Overwrite the group's bins in targets[first:last], with the sums of one part's rows."""
        cdef double** histograms = self.histograms + part * self.n_targets
        cdef Py_ssize_t target, k
        for target in range(first, last):
            memset(histograms[target] + group.starts[0], 0, group.size * sizeof(double))
        if not self.repays_joint_codes(group, first, last):
            self.sweep_columns(group, 0, group.n_leading, first, last, part, NULL)
            if group.n_columns > group.n_leading:
                self.sweep_columns(group, group.n_leading, group.n_columns, first, last, part, NULL)
            return
        cdef double* bins = <double*>(scratch + self.scratch_bytes(0))
        memset(bins, 0, (last - first) * group.joint_size * sizeof(double))
        self.sweep_columns(group, 0, group.n_leading, first, last, part, scratch)
        for target in range(first, last):
            for k in range(group.n_leading):
                if group.joints[k].n_copies:
                    ogive_split_bins(group.joints[k], bins + group.joint_starts[k], group.width,
                                     histograms[target] + group.starts[k],
                                     histograms[target] + group.starts[partner_of(group, k)])
            bins += group.joint_size

    cdef bint repays_joint_codes(self, const ColumnGroup* group, Py_ssize_t first,
                                 Py_ssize_t last) noexcept nogil:
        """They are made for every row, summed or not, and their bins are cleared and split up."""
        cdef Py_ssize_t target
        cdef int64_t n_rows = 0
        if not group.joint_size or self.blocks.has_wide_codes or last - first > MOST_JOINT_TARGETS:
            return False
        for target in range(first, last):
            n_rows += self.targets[target].n_rows
        return n_rows > self.blocks.n_rows // 10 + self.n_parts * (last - first) * (
            group.joint_size // 2 + 64)

    cdef void sweep_columns(self, const ColumnGroup* group, Py_ssize_t start, Py_ssize_t stop,
                            Py_ssize_t first, Py_ssize_t last, Py_ssize_t part,
                            char* scratch) noexcept nogil:
        """Add rows to the group's columns[start:stop]; with `scratch`, under their joint codes.

        All targets read a block's codes before the next block's turn, so those are fetched once.
        """
        cdef Py_ssize_t target, block, offset, k, n_blocks = self.blocks.n_blocks
        cdef double* joint_bins
        cdef uint8_t* joint_codes
        cdef Span span
        cdef Sweep sweep
        sweep.n_columns, sweep.width = stop - start, group.width
        sweep.wide_codes, sweep.square_shift = self.blocks.has_wide_codes, self.square_shift
        for block in range(n_blocks * part // self.n_parts, n_blocks * (part + 1) // self.n_parts):
            for k in range(sweep.n_columns):
                sweep.codes[k] = self.blocks.codes_of(block, group.columns[start + k])
                if scratch and group.joints[k].n_copies:
                    joint_codes = <uint8_t*>scratch + k * (self.blocks.block_rows + PADDING)
                    ogive_join_codes(
                        self.tier, group.joints[k], <const uint8_t*>sweep.codes[k],
                        <const uint8_t*>self.blocks.codes_of(block,
                                                             group.columns[partner_of(group, k)]),
                        self.blocks.length(block), joint_codes)
                    sweep.codes[k] = <char*>joint_codes
            # Over this block's rows, the prefetches cross the whole of the next block.
            sweep.ahead = self.blocks.block_stride
            sweep.ahead_step = PREFETCH_ROWS << sweep.wide_codes
            if not self.sums_every_row:
                sweep.ahead_step = (sweep.ahead_step * self.blocks.block_rows
                                    // (self.n_gathered[block] + 1))
            for target in range(first, last):
                span = self.blocks.span_of(block, 0, self.targets[target].node)
                if span.start == span.stop:
                    continue
                for k in range(sweep.n_columns):
                    sweep.bins[k] = (self.histograms[part * self.n_targets + target]
                                     + group.starts[start + k])
                    if scratch and group.joints[k].n_copies:
                        joint_bins = <double*>(scratch + self.scratch_bytes(0))
                        sweep.bins[k] = (joint_bins + (target - first) * group.joint_size
                                         + group.joint_starts[k])
                offset = block * self.blocks.block_rows + span.start
                sweep.rows, sweep.n_rows = self.blocks.rows + offset, span.stop - span.start
                sweep.pairs = &self.gathered[offset, 0]
                if self.sums_every_row:
                    sweep.pairs = &self.pairs[offset, 0]
                    if group.width == 2:
                        sweep.rows = NULL
                ogive_sweep(self.tier, &sweep)

    cdef void join_parts(self, const ColumnGroup* group, Py_ssize_t target) noexcept nogil:
        """Add the later parts' bins to the first's."""
        cdef Py_ssize_t part
        for part in range(1, self.n_parts):
            ogive_combine(self.tier, self.histograms[target] + group.starts[0],
                          self.histograms[part * self.n_targets + target] + group.starts[0],
                          group.size, 1)


cdef inline Py_ssize_t partner_of(const ColumnGroup* group, Py_ssize_t k) noexcept nogil:
    """Of leading column k, or that column itself if it has none."""
    return group.n_leading + k if group.n_leading + k < group.n_columns else k
