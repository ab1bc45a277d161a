"""What a few more rows would do to the answers of summaries, found without copying their pivots.

The rows make one more layer for queries.pyx. A row that insertion.pyx would add to a gap moves the
middle of that gap by half its weight, just as half of it on each of the gap's two pivots does.
"""
cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY, floor
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memmove

from ogive._kernels.base.common cimport allocate
from ogive._kernels.sketch.insertion cimport count_below
from ogive._kernels.sketch.plans cimport Plan, limit_of
from ogive._kernels.sketch.summary cimport Measures, Pivot, Summary, exact_capacity, gap_before

cdef double UNTOUCHED = -1


@cython.final
cdef class Preview:
    """It never changes, so threads may share it."""

    cdef tuple summaries, plans
    cdef double epsilon
    cdef readonly tuple layer
    # For each column, float64 as bytes: the rows that would become pivots; and for each pivot of
    # the layer, what the summary's gap before that value would hold: infinity once it is closed.
    cdef tuple gaps
    cdef readonly bint is_whole  # whether all the weights add up alike in any order

    @staticmethod
    def of(tuple summaries not None, tuple plans not None, double epsilon):
        """With no rows yet. None if the summaries do not allow one."""
        cdef Preview preview = Preview()
        cdef Summary summary
        preview.summaries, preview.plans = summaries, plans or (b"",) * len(summaries)
        preview.layer, preview.gaps = (Summary(),) * len(summaries), (bytes(8),) * len(summaries)
        preview.epsilon, preview.is_whole = epsilon, True
        for summary, plan in zip(summaries, preview.plans):
            summary.find_middles()
            if (summary.measures.widest and not plan) or not has_plain_middles(summary):
                return None
            preview.is_whole &= summary.whole
        return preview

    def extended(self, const double[:, :] values, const double[::1] weights):
        """With more rows, of positive weight. None if a summary might be pruned on the way."""
        cdef Preview preview = Preview()
        cdef Py_ssize_t row, column
        cdef Summary added
        if values.shape[0] != weights.shape[0] or values.shape[1] != len(self.summaries):
            raise ValueError("the values, the weights and the summaries differ in shape")
        preview.summaries, preview.plans, preview.epsilon = self.summaries, self.plans, self.epsilon
        preview.is_whole = self.is_whole
        for row in range(weights.shape[0]):
            preview.is_whole &= weights[row] == floor(weights[row]) and weights[row] < 2.0 ** 32
        layer, gaps = [], []
        for column in range(values.shape[1]):
            added = Summary()
            if (own := self.extend_column(column, values, weights, added)) is None:
                return None
            sum_layer(added)
            added.whole = preview.is_whole  # halves add as exactly
            layer.append(added)
            gaps.append(own)
        preview.layer, preview.gaps = tuple(layer), tuple(gaps)
        return preview

    cdef bytes extend_column(self, Py_ssize_t column, const double[:, :] values,
                             const double[::1] weights, Summary added):
        """Fill `added`, and return the column's gaps if its plan lasts."""
        cdef Summary summary = self.summaries[column], before = self.layer[column]
        cdef Py_ssize_t row, gap, place, room = before.size + 2 * values.shape[0]
        cdef const Pivot* pivots = summary.pivots
        cdef Plan plan = Plan(0, exact_capacity(self.epsilon), INFINITY, 0)
        cdef const uint8_t* codes = NULL
        if self.plans[column]:
            codes = <const uint8_t*>PyBytes_AS_STRING(self.plans[column]) + sizeof(Plan)
            memcpy(&plan, codes - sizeof(Plan), sizeof(Plan))
        cdef bytes data = PyBytes_FromStringAndSize(NULL, (room + 1) * sizeof(double))
        cdef double* n_new = <double*>PyBytes_AS_STRING(data)
        cdef double* gaps = n_new + 1
        cdef double value, weight
        memcpy(n_new, PyBytes_AS_STRING(self.gaps[column]), (before.size + 1) * sizeof(double))
        added.pivots, added.size = <Pivot*>allocate(room * sizeof(Pivot)), before.size
        if before.size:
            memcpy(added.pivots, before.pivots, before.size * sizeof(Pivot))
        added.count, added.missing = before.count, before.missing
        for row in range(values.shape[0]):
            value, weight = values[row, column] + 0.0, weights[row]
            if value != value:
                added.missing += 1
                continue
            added.count += 1
            gap = count_below(pivots, summary.size, value)
            if gap == summary.size or pivots[gap].value != value:
                if codes and gap < summary.size:
                    place = find_or_insert(added, gaps, pivots[gap].value)
                    gaps[place] = weight + (
                        pivots[gap].between if gaps[place] == UNTOUCHED else gaps[place])
                    if gaps[place] <= limit_of(codes[gap], plan.scale):
                        value, weight = pivots[gap - 1].value, weight / 2
                        added.pivots[place].weight += weight
                    else:
                        gaps[place] = INFINITY
                n_new[0] += value == values[row, column]
            place = find_or_insert(added, gaps, value)
            added.pivots[place].weight += weight
        if (summary.size + n_new[0] > plan.most_pivots
                or summary.count + added.count > plan.most_rows):
            return None
        return data


cdef Py_ssize_t find_or_insert(Summary layer, double* gaps, double value) noexcept:
    cdef Py_ssize_t place = count_below(layer.pivots, layer.size, value), after = layer.size - place
    if not after or layer.pivots[place].value != value:
        memmove(layer.pivots + place + 1, layer.pivots + place, after * sizeof(Pivot))
        memmove(gaps + place + 1, gaps + place, after * sizeof(double))
        layer.pivots[place], gaps[place] = Pivot(value, 0, 0, 0), UNTOUCHED
        layer.size += 1
    return place


cdef int sum_layer(Summary layer) except -1:
    """A layer has no gaps, so one running sum gives its middles and its measures."""
    cdef double total = 0
    cdef Py_ssize_t i
    layer.middles = <double*>allocate((layer.size + 1) * sizeof(double))
    layer.middles[0] = 0
    for i in range(layer.size):
        layer.middles[i + 1] = total = total + layer.pivots[i].weight
    layer.measures = Measures(total, total, 0)
    return 0


cdef bint has_plain_middles(Summary summary) noexcept:
    """Whether none had to be moved to keep them in order, beyond rounding. Rows keep that so."""
    cdef double total = 0, slack = 0 if summary.whole else 1e-12 * summary.measures.total
    cdef Py_ssize_t i
    for i in range(summary.size - 1):
        total += summary.pivots[i].between + summary.pivots[i].weight
        if abs(total + gap_before(summary.pivots + i + 1) / 2 - summary.middles[i + 1]) > slack:
            return False
    return True
