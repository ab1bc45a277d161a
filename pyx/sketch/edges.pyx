"""Chooses a column's bin edges from its summary.

A value that outweighs an even share of the rest is dominant and takes one bin. The pivots between
dominant values form stretches. Each spare bin goes to the stretch whose bins are the heaviest, and
a stretch is then cut evenly. Every bin holds a pivot, so none is empty. cuts.pxd then gives
each cut its value.
"""
from libc.math cimport INFINITY
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.sketch.cuts cimport Cut, gap_weight, is_copy, place_edges
from ogive._kernels.sketch.smoothing cimport with_likeliest_ranks
from ogive._kernels.sketch.summary cimport Pivot, Summary

import numpy as np

cdef struct Stretch:
    Py_ssize_t start, stop  # its pivots
    Py_ssize_t n_bins  # with none, it shares the bin of its lighter dominant neighbour
    double weight
    double left, right  # the weights of those neighbours, or infinity at the ends


def choose_edges(Summary summary not None, Py_ssize_t max_bins, double slack=0.005):
    """Return at most max_bins - 1 strictly increasing edges.

    To suit float32, an edge may pass `slack` of an even bin, or the weight of one ordinary value.
    """
    summary = with_copies_joined(summary)
    if summary.size > max_bins:
        summary = with_likeliest_ranks(summary)
    cdef const Pivot* pivots = summary.pivots
    cdef Py_ssize_t i, size = summary.size, n_cuts = 0, n_stretches
    cdef Py_ssize_t most_bins = min(size, max_bins)
    if most_bins <= 1:
        return np.empty(0)
    array = np.empty(most_bins - 1)
    cdef double[::1] edges = array
    cdef double share, leeway = INFINITY
    cdef Stretch* stretches = <Stretch*>allocate(most_bins * (sizeof(Stretch) + sizeof(Cut)))
    cdef Cut* cuts = <Cut*>(stretches + most_bins)
    try:
        with nogil:
            if size <= max_bins:
                n_cuts = size - 1
                for i in range(n_cuts):
                    cuts[i] = Cut(i + 1, 0.5)
            else:
                share = dominance(pivots, size, max_bins)
                n_stretches = find_stretches(pivots, size, share, max_bins, stretches)
                heed_after(size)
                share_bins(stretches, n_stretches, max_bins - (n_stretches - 1))
                for i in range(n_stretches):
                    n_cuts += cut_stretch(pivots, size, stretches[i], cuts + n_cuts)
                leeway = slack * share
                for i in range(size):
                    if leeway < pivots[i].weight <= share:
                        leeway = pivots[i].weight
            place_edges(pivots, size, cuts, n_cuts, leeway, &edges[0])
    finally:
        free(stretches)
    return array[:n_cuts]


cdef Summary with_copies_joined(Summary summary):
    """No edge may part a value from its float32 copy, or a batch's dtype would be a feature."""
    cdef Py_ssize_t i, size = 1
    for i in range(1, summary.size):
        if is_copy(summary.pivots, summary.size, i):
            break
    else:
        return summary
    cdef Summary joined = Summary.__new__(Summary)
    joined.fill(summary.pivots, summary.size)
    for i in range(1, summary.size):
        if is_copy(summary.pivots, summary.size, i):
            joined.pivots[size - 1].weight += summary.pivots[i].between + summary.pivots[i].weight
        else:
            joined.pivots[size] = summary.pivots[i]
            size += 1
    joined.size, joined.count = size, summary.count
    return joined


cdef inline double weight_before(const Pivot* pivots, Py_ssize_t size, Py_ssize_t i) noexcept nogil:
    """The likeliest weight in the gap before pivot i."""
    return 0 if i == 0 or i == size else gap_weight(pivots + i)


cdef double dominance(const Pivot* pivots, Py_ssize_t size, Py_ssize_t max_bins) except -1 nogil:
    """The weight above which a value is dominant. Each one found lowers the others' even share."""
    cdef double share = INFINITY, rest
    cdef Py_ssize_t i, dominant, known = -1
    while True:
        rest, dominant = 0, 0
        for i in range(size):
            rest += pivots[i].between
            if pivots[i].weight > share:
                dominant += 1
            else:
                rest += pivots[i].weight
        heed_after(size)
        if dominant <= known or dominant >= max_bins - 1:
            return share
        known = dominant
        share = rest / (max_bins - dominant)


cdef Py_ssize_t find_stretches(const Pivot* pivots, Py_ssize_t size, double share,
                               Py_ssize_t max_bins, Stretch* stretches) noexcept nogil:
    """List the stretches before, between and after the dominant values, empty ones included."""
    cdef Py_ssize_t i, last = 0
    stretches[0] = Stretch(0, size, 0, 0, INFINITY, INFINITY)
    for i in range(size):
        stretches[last].weight += weight_before(pivots, size, i)
        if pivots[i].weight > share and last < max_bins - 1:
            stretches[last].stop, stretches[last].right = i, pivots[i].weight
            last += 1
            stretches[last] = Stretch(i + 1, size, 0, 0, pivots[i].weight, INFINITY)
        else:
            stretches[last].weight += pivots[i].weight
    return last + 1


cdef int share_bins(Stretch* stretches, Py_ssize_t count, Py_ssize_t spare) except -1 nogil:
    cdef Stretch* stretch
    cdef Stretch* neediest
    cdef double load, heaviest
    cdef Py_ssize_t i, n_steps = 0
    while spare:
        neediest, heaviest = NULL, -1
        for i in range(count):
            stretch = stretches + i
            if stretch.n_bins < stretch.stop - stretch.start:
                load = (stretch.weight / stretch.n_bins if stretch.n_bins
                        else stretch.weight + min(stretch.left, stretch.right))
                if load > heaviest:
                    neediest, heaviest = stretch, load
        neediest.n_bins += 1
        spare -= 1
        n_steps = n_steps % STRETCH + count
        heed_after(n_steps)
    return 0


cdef Py_ssize_t cut_stretch(const Pivot* pivots, Py_ssize_t size, Stretch stretch,
                            Cut* cuts) noexcept nogil:
    """Write the cuts from the dominant value before the stretch to the one after it."""
    cdef bint after_dominant = stretch.start > 0, before_dominant = stretch.stop < size
    if not stretch.n_bins:
        if not (after_dominant and before_dominant):
            return 0
        cuts[0] = Cut(stretch.stop, 1) if stretch.left < stretch.right else Cut(stretch.start, 0)
        return 1

    cdef Py_ssize_t i = stretch.start, n_cuts = 0, bins_left = stretch.n_bins
    cdef double left = stretch.weight, held = weight_before(pivots, size, i), target, gap, taken
    if after_dominant:
        cuts[0] = Cut(i, 0)
        n_cuts = 1
    while bins_left > 1:
        target = left / bins_left
        held += pivots[i].weight
        gap = weight_before(pivots, size, i + 1)
        # Stop here if the next pivot would overshoot by more than this falls short, or if the
        # bins to come need every pivot that is left.
        if held + gap + pivots[i + 1].weight / 2 >= target or stretch.stop - i == bins_left:
            taken = min(max(target - held, 0.0), gap)
            cuts[n_cuts] = Cut(i + 1, taken / gap if gap else 0.5)
            n_cuts += 1
            left -= held + taken
            held = -taken
            bins_left -= 1
        held += gap
        i += 1
    if before_dominant:
        cuts[n_cuts] = Cut(stretch.stop, 1)
        n_cuts += 1
    return n_cuts
