"""The stamped stream. Checking a stamp and acting on it happen under one lock."""
cimport cython
from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t

from ogive._kernels.base.stamps cimport Stamped
from ogive._kernels.sketch.summary cimport Summary

from contextlib import ExitStack

import numpy as np

from ogive._base.errors import InvalidArgumentError
from ogive._kernels.tensorflow.buckets import boundary_rule, quantile_rule

cdef int64_t MOST_ROWS = 2 ** 61


def check_total_weight(double total):
    """Refuse a total that the float32 ranks of a message could not hold."""
    if not total <= FLT_MAX * (1 - 1e-9):
        raise InvalidArgumentError(f"the total weight would be {total:g}, which overflows float32")


def check_totals(Summary summary not None):
    """Leave room for the sum of any two summaries that pass."""
    check_total_weight(summary.total_weight)
    if max(summary.count, summary.missing) >= MOST_ROWS:
        raise InvalidArgumentError("the count of rows would overflow")


@cython.final
cdef class Stream(Stamped):
    """A stamp, the summary of this round, and the buckets of the last flush.

    `epsilon` is TensorFlow's: the widest gap over the total weight, so twice the engine's.
    """

    cdef readonly double epsilon
    cdef readonly int64_t num_quantiles
    cdef readonly bint generate_quantiles
    cdef Summary summary
    cdef object buckets  # None until a flush. Replaced, never written to

    def __cinit__(self, int64_t stamp, double epsilon, int64_t num_quantiles,
                  bint generate_quantiles):
        self.epsilon = epsilon
        self.num_quantiles = num_quantiles
        self.generate_quantiles = generate_quantiles
        self.summary = Summary()

    def extend(self, int64_t stamp, fold):
        """Replace the summary by `fold(summary)` if the stamp is current. Return whether it was."""
        cdef Summary extended
        with self.guard._lock:
            if not self.accept(stamp):
                return False
            extended = fold(self.summary)
            check_totals(extended)
            self.summary = extended
            return True

    def flush(self, int64_t stamp, int64_t next_stamp):
        """End the round, turning its summary into buckets."""
        rule = quantile_rule if self.generate_quantiles else boundary_rule
        with self.guard._lock:
            self.require(stamp)
            self.buckets = rule(self.summary, self.num_quantiles)
            self.summary, self.stamp = Summary(), next_stamp

    def flush_summary(self, int64_t stamp, int64_t next_stamp, encode):
        """End the round, and return `encode(summary)`. The buckets stay."""
        with self.guard._lock:
            self.require(stamp)
            encoded = encode(self.summary)
            self.summary, self.stamp = Summary(), next_stamp
            return encoded

    def get_buckets(self, int64_t stamp):
        """Return whether buckets are ready under this stamp, and a copy of them."""
        with self.guard._lock:
            return expose(self.buckets if stamp == self.stamp else None)

    def serialize(self):
        """Return (stamp, summary, ready, buckets, stale updates), all as of one moment."""
        with self.guard._lock:
            return (self.stamp, self.summary, *expose(self.buckets), self.stale_updates)

    def deserialize(self, int64_t stamp, Summary summary not None, bint ready, buckets,
                    stale_updates=None):
        """Replace the state with a checked one. Without `stale_updates`, that count stays."""
        check_totals(summary)
        buckets = np.array(buckets, np.float32) if ready else None
        with self.guard._lock:
            if stale_updates is not None:
                self.stale_updates = stale_updates
            self.stamp, self.summary, self.buckets = stamp, summary, buckets


cdef tuple expose(buckets):
    return (False, np.empty(0, np.float32)) if buckets is None else (True, buckets.copy())


def add_summaries(list streams, int64_t stamp, list summaries):
    """Add summary i to stream i, and return which stamps were current. A refusal changes none."""
    cdef Stream stream
    with ExitStack() as held:
        # One order for every caller, so that two cannot wait for each other.
        for stream in sorted(set(streams), key=id):
            held.enter_context(stream.guard._lock)
        merged = {}
        for stream, summary in zip(streams, summaries, strict=True):
            check_totals(summary)
            if stream.stamp == stamp:
                merged[stream] = merged.get(stream, stream.summary).merged(
                    summary, stream.epsilon / 2)
                check_totals(merged[stream])
        for stream in streams:
            if stream.accept(stamp):
                stream.summary = merged[stream]
        return [stream in merged for stream in streams]
