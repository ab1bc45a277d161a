"""Chooses a column's bin edges from its summary.

A value that outweighs an even share of the rest is dominant and takes one bin. The pivots between
dominant values form stretches. Each spare bin goes to the stretch whose bins are the heaviest, and
a stretch is then cut evenly. Every bin holds a pivot, so none is empty.
"""
from libc.math cimport INFINITY, isfinite, nextafter, nextafterf
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.interrupts cimport STRETCH, heed_after
from ogive._kernels.sketch.summary cimport Pivot, Summary, gap_before

import numpy as np

cdef struct Stretch:
    Py_ssize_t start, stop  # its pivots
    Py_ssize_t n_bins  # with none, it shares the bin of its lighter dominant neighbour
    double weight
    double left, right  # the weights of those neighbours, or infinity at the ends


def choose_edges(Summary summary not None, Py_ssize_t max_bins):
    """Return at most max_bins - 1 strictly increasing edges."""
    cdef const Pivot* pivots = summary.pivots
    cdef Py_ssize_t i, size = summary.size, n_edges = 0, n_stretches
    array = np.empty(max(min(size, max_bins) - 1, 0))
    cdef double[::1] edges = array
    if size <= max_bins or max_bins <= 1:
        for i in range(edges.shape[0]):
            edges[i] = pivots[i].value
        return array

    cdef Stretch* stretches = <Stretch*>allocate(max_bins * sizeof(Stretch))
    try:
        with nogil:
            n_stretches = find_stretches(pivots, size, dominance(pivots, size, max_bins), max_bins,
                                         stretches)
            heed_after(size)
            share_bins(stretches, n_stretches, max_bins - (n_stretches - 1))
            for i in range(n_stretches):
                n_edges += cut_stretch(pivots, size, stretches[i], &edges[0] + n_edges)
    finally:
        free(stretches)
    return array[:n_edges]


cdef inline double weight_before(const Pivot* pivots, Py_ssize_t size, Py_ssize_t i) noexcept nogil:
    """The likeliest weight in the gap before pivot i: each rank is taken at its middle."""
    if i == 0 or i == size:
        return 0
    return max(pivots[i].between + (pivots[i].doubt - pivots[i - 1].doubt) / 2, 0.0)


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
                            double* edges) noexcept nogil:
    """Write the edges from the dominant value before the stretch to the one after it."""
    cdef bint after_dominant = stretch.start > 0, before_dominant = stretch.stop < size
    if not stretch.n_bins:
        if not (after_dominant and before_dominant):
            return 0
        edges[0] = (just_below(pivots + stretch.stop) if stretch.left < stretch.right
                    else pivots[stretch.start - 1].value)
        return 1

    cdef Py_ssize_t i = stretch.start, n_edges = 0, bins_left = stretch.n_bins
    cdef double left = stretch.weight, held = weight_before(pivots, size, i), target, gap, taken
    if after_dominant:
        edges[0] = pivots[i - 1].value
        n_edges = 1
    while bins_left > 1:
        target = left / bins_left
        held += pivots[i].weight
        gap = weight_before(pivots, size, i + 1)
        # Stop here if the next pivot would overshoot by more than this falls short, or if the
        # bins to come need every pivot that is left.
        if held + gap + pivots[i + 1].weight / 2 >= target or stretch.stop - i == bins_left:
            taken = min(max(target - held, 0.0), gap)
            edges[n_edges] = inside_gap(pivots + i + 1, taken / gap) if taken else pivots[i].value
            n_edges += 1
            left -= held + taken
            held = -taken
            bins_left -= 1
        held += gap
        i += 1
    if before_dominant:
        edges[n_edges] = just_below(pivots + stretch.stop)
        n_edges += 1
    return n_edges


cdef inline bint both_float32(const Pivot* pivot) noexcept nogil:
    """Edges stay float32 where the data is, so that float32 consumers can tell them apart."""
    return <float>pivot.value == pivot.value and <float>(pivot - 1).value == (pivot - 1).value


cdef double between_floats(double edge, double low) noexcept nogil:
    """Lower an edge, but not past `low`, to where rounding to float32 carries no value across."""
    cdef float above = <float>nextafter(edge, INFINITY), below = nextafterf(above, -INFINITY)
    cdef double middle = (<double>below + above) / 2
    if <float>middle != below:
        middle = nextafter(middle, -INFINITY)
    return middle if isfinite(above) and isfinite(below) and middle >= low else edge


cdef double just_below(const Pivot* pivot) noexcept nogil:
    """An edge that leaves nothing seen between itself and the pivot, as float32 sees it."""
    if gap_before(pivot) == 0:
        return (pivot - 1).value
    if both_float32(pivot):
        return nextafterf(<float>pivot.value, -INFINITY)
    return between_floats(nextafter(pivot.value, -INFINITY), (pivot - 1).value)


cdef double inside_gap(const Pivot* pivot, double share) noexcept nogil:
    """An edge that far through the gap before the pivot."""
    cdef double low = (pivot - 1).value, edge = low * (1 - share) + pivot.value * share
    if not isfinite(edge):
        return low if share < 0.5 else just_below(pivot)
    edge = <float>edge if both_float32(pivot) else between_floats(edge, low)
    return min(max(edge, low), just_below(pivot))
