"""Quantiles and ranks. Both read the middle of the gap that follows a pivot.

A column's rows may be spread over several summaries, its layers, of which only the first may be
inexact. The middles of their union are then the sums of theirs, so it need not be built.
"""
from libc.math cimport NAN, fmax, fmin
from libc.stdlib cimport free

from ogive._kernels.base.common cimport allocate
from ogive._kernels.sketch.moments cimport Weighed, combined, mean_and_std, no_rows
from ogive._kernels.sketch.summary cimport Pivot, Summary, remembered, weighed

cdef double CLOSE = 1e-9  # shares nearer than this may change places when added in another order

cdef enum:
    STRIP = 32  # questions that take each step of a search together, so that their loads overlap

cdef struct Layer:
    const Pivot* pivots
    const double* middles
    Py_ssize_t size
    Py_ssize_t low, high, through  # the search's place

cdef struct Column:
    Layer* layers  # those that are not empty
    Py_ssize_t n_layers
    double total
    bint rounds  # whether its sums depend on their order
    bint close


def quantiles(list layers, const double[:, :] shares, double[:, :] out):
    """For each share in [0, 1], the first pivot whose following gap has its middle that high.

    Each layer is a tuple of one summary a column. Return the columns where rounding may have
    chosen another pivot than their union would.
    """
    return answer(layers, shares, out, True)


def ranks(list layers, const double[:, :] values, double[:, :] out):
    """For each value, the middle of the bounds on the share of weight at or below it."""
    answer(layers, values, out, False)


def moments(list layers):
    """Each column's mean and standard deviation."""
    cdef Summary summary
    cdef Weighed total
    cdef double low, high, weight
    found = []
    for summaries in zip(*layers):
        total, low, high = no_rows(), NAN, NAN
        weight = 0
        for summary in summaries:
            weight += summary.measures.total
        for summary in reversed(summaries):
            total = combined(weighed(summary), total)
            if summary.size:
                low = fmin(low, remembered(summary.pivots, weight))
                high = fmax(high, remembered(summary.pivots + summary.size - 1, weight))
        found.append(mean_and_std(total.moments, low, high))
    return found


cdef void quantiles_of(const Pivot* pivots, Py_ssize_t size, const double* middles,
                       const double* shares, Py_ssize_t count, double* out) noexcept nogil:
    """For one summary, whose middles `write_middles` gave."""
    cdef Layer layer = Layer(pivots, middles, size, 0, 0, 0)
    cdef Column column = Column(&layer, size > 0, middles[size], False, False)
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = NAN
    i = 0
    while i < count:
        find_quantiles(&column, shares + i, min(count - i, <Py_ssize_t>STRIP), out + i)
        i += STRIP


cdef list answer(list layers, const double[:, :] questions, double[:, :] out, bint inverse):
    """One column of questions is asked of every column."""
    cdef Py_ssize_t i, j, start, count, n_columns = out.shape[1], step = questions.shape[1] > 1
    if (questions.shape[0] != out.shape[0] or questions.shape[1] not in (1, n_columns)
            or {len(layer) for layer in layers} != {n_columns}):
        raise ValueError("the layers, the questions and out differ in shape")
    cdef Column* columns = <Column*>allocate(
        n_columns * (sizeof(Column) + len(layers) * sizeof(Layer)))
    cdef double[STRIP] asked, found
    try:
        for j in range(n_columns):
            columns[j] = gather(layers, j, <Layer*>(columns + n_columns) + j * len(layers))
        with nogil:
            for j in range(n_columns):
                start = 0
                while start < out.shape[0]:
                    count = min(out.shape[0] - start, <Py_ssize_t>STRIP)
                    for i in range(count):
                        asked[i] = questions[start + i, j * step]
                    if inverse:
                        find_quantiles(columns + j, asked, count, found)
                    else:
                        find_ranks(columns + j, asked, count, found)
                    for i in range(count):
                        out[start + i, j] = (
                            found[i] if columns[j].n_layers and asked[i] == asked[i] else NAN)
                    start += count
        return [j for j in range(n_columns) if columns[j].close]
    finally:
        free(columns)


cdef Column gather(list layers, Py_ssize_t index, Layer* room) except *:
    cdef Column column = Column(room, 0, 0, False, False)
    cdef Summary summary
    for layer in layers:
        summary = <Summary?>(<tuple?>layer)[index]
        if summary.size:
            summary.find_middles()
            room[column.n_layers] = Layer(summary.pivots, summary.middles, summary.size, 0, 0, 0)
            column.n_layers += 1
            column.total += summary.middles[summary.size]
            column.rounds |= not summary.whole
    return column


cdef void find_ranks(const Column* column, const double* values, Py_ssize_t count,
                     double* out) noexcept nogil:
    cdef Py_ssize_t[STRIP] places
    cdef const Layer* layer
    cdef Py_ssize_t i, k
    for i in range(count):
        out[i] = 0
    for k in range(column.n_layers):
        layer = column.layers + k
        count_each(&layer.pivots.value, 4, layer.size, values, count, places)
        for i in range(count):
            out[i] += layer.middles[places[i]]
    for i in range(count):
        out[i] /= column.total


cdef void find_quantiles(Column* column, const double* shares, Py_ssize_t count,
                         double* out) noexcept nogil:
    cdef Py_ssize_t[STRIP] places
    cdef const Layer* layer = column.layers
    cdef Py_ssize_t i
    if column.n_layers != 1:
        for i in range(count if column.n_layers else 0):
            out[i] = select(column, shares[i])
        return
    # Searching by weight spares a division at each step, and only a tie can mislead it.
    for i in range(count):
        out[i] = shares[i] * column.total
    count_each(layer.middles + 1, 1, layer.size, out, count, places)
    for i in range(count):
        if (places[i] < layer.size and layer.middles[places[i]] / column.total < shares[i]
                <= layer.middles[places[i] + 1] / column.total):
            out[i] = layer.pivots[places[i]].value
        else:
            out[i] = select(column, shares[i])


cdef double select(Column* column, double share) noexcept nogil:
    """Bisect each layer in turn. Every value tried narrows the range in all of them."""
    cdef Layer* layers = column.layers
    cdef Layer* layer
    cdef Py_ssize_t k, turn, n_layers = column.n_layers
    cdef double value, reached, under = -1, over = 2, found = layers.pivots.value
    for k in range(n_layers):
        layers[k].low, layers[k].high = 0, layers[k].size
        found = max(found, layers[k].pivots[layers[k].size - 1].value)
    if share == 1:  # rounding can bring an earlier pivot's share to 1
        return found
    for turn in range(n_layers):
        while layers[turn].low < layers[turn].high:
            value = layers[turn].pivots[(layers[turn].low + layers[turn].high) // 2].value
            reached = 0
            for k in range(n_layers):
                layer = layers + k
                count_each(&(layer.pivots + layer.low).value, 4, layer.high - layer.low, &value, 1,
                           &layer.through)
                layer.through += layer.low
                reached += layer.middles[layer.through]
            reached /= column.total
            if reached < share:
                under = reached
                for k in range(n_layers):
                    layers[k].low = layers[k].through
            else:
                over, found = reached, value
                for k in range(n_layers):
                    layer = layers + k
                    layer.high = layer.through - (
                        layer.through > layer.low
                        and layer.pivots[layer.through - 1].value == value)
    if n_layers > 1 and column.rounds and share > 0:
        column.close |= min(share - under, over - share) < CLOSE
    return found


cdef inline void count_each(const double* ordered, Py_ssize_t stride, Py_ssize_t size,
                            const double* limits, Py_ssize_t count,
                            Py_ssize_t* out) noexcept nogil:
    """For each limit, how many of the ordered numbers are at or below it."""
    cdef Py_ssize_t i, half
    for i in range(count):
        out[i] = 0
    while size:
        half = (size + 1) // 2
        for i in range(count):
            out[i] += half & -<Py_ssize_t>(ordered[(out[i] + half - 1) * stride] <= limits[i])
        size //= 2
