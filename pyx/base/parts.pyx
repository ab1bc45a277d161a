"""The parts of an accumulator's round, merged in an order that their keys alone decide.

Merges round and prune, so their order shows in the result. A part with a key therefore waits for
the flush. But keys that differ only in a last number are the leaves of a binary tree, and two
neighbours in it are merged as soon as both are here: n parts that come about in order take the
memory of log2(n).

A block (family, level, index) holds the parts numbered from index * 2^level, 2^level of them.
"""
cimport cython
from libc.stdint cimport int64_t

from ogive._kernels.base.stamps cimport Stamped

cdef tuple UNKEYED = ("", 0, 0)  # the block into which parts without a key are merged at once


@cython.final
cdef class Parts(Stamped):
    """Parts have `+`, and nobody changes them. A shape's `joined` refuses what `+` later would."""

    cdef readonly object empty
    cdef object first_shape  # of `empty`
    cdef object shape  # of all parts in this round
    cdef dict blocks

    def __cinit__(self, int64_t stamp, empty, shape):
        self.empty, self.blocks = empty, {}
        self.first_shape = self.shape = shape

    def add(self, int64_t stamp, part, shape, tuple block):
        """Return whether the part was taken. `block` is None if it has no key."""
        with self.guard._lock:
            if not self.accept(stamp) or (block is not None and self.holds(block)):
                return False
            shape, merged = self.shape.joined(shape), []
            if block is None:
                block = UNKEYED
                part = self.blocks[block] + part if block in self.blocks else part
            else:
                family, level, index = block
                while (neighbour := (family, level, index ^ 1)) in self.blocks:
                    other = self.blocks[neighbour]
                    part = other + part if index & 1 else part + other
                    merged.append((neighbour, other))  # so that none is freed halfway below
                    level, index = level + 1, index >> 1
                block = family, level, index
            # No Python code runs from here on, so neither Ctrl-C nor a fork finds half a change.
            self.blocks[block], self.shape = part, shape
            for neighbour, _ in merged:
                del self.blocks[neighbour]
            return True

    def lacks(self, list blocks):
        """For each block, whether it has yet to come."""
        with self.guard._lock:
            return [not self.holds(block) for block in blocks]

    def flush(self, int64_t stamp, int64_t next_stamp):
        """End the round, and return a new object of all its parts."""
        with self.guard._lock:
            self.require(stamp)
            parts = [part for _, part in self.in_order()] or [self.empty]
            while len(parts) > 1:  # in pairs, so that no part is copied more than log2(n) times
                odd_one = parts[len(parts) & ~1:]
                parts = [left + right for left, right in zip(parts[::2], parts[1::2])] + odd_one
            result = self.empty + parts[0]
            self.stamp, self.shape, self.blocks = next_stamp, self.first_shape, {}
            return result

    def serialize(self):
        """Return (stamp, stale updates, shape, [(block, part)]), all as of one moment."""
        with self.guard._lock:
            return self.stamp, self.stale_updates, self.shape, self.in_order()

    def deserialize(self, int64_t stamp, int64_t stale_updates, shape, list items):
        blocks = dict(items)
        with self.guard._lock:
            self.stamp, self.stale_updates = stamp, stale_updates
            self.shape, self.blocks = shape, blocks

    cdef bint holds(self, tuple block) except -1:
        family, level, index = block
        for up in range(64 - level):
            if (family, level + up, index >> up) in self.blocks:
                return True
        return False

    cdef list in_order(self):
        starts = sorted([(block[0], block[2] << block[1], block) for block in self.blocks])
        return [(block, self.blocks[block]) for _, _, block in starts]
