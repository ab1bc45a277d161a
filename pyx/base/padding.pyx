"""CSV made ready for Arrow's parser: whole rows, without the spaces around their cells.

Arrow sees a quote only as a cell's first character, and does not say which cells had one, so it
cannot drop the spaces outside quotes and keep those inside.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcmp, memcpy

cdef enum:
    QUOTE = 34
    SPACE = 32
    TAB = 9
    CR = 13
    LF = 10


cdef inline bint is_space(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Whether these bytes are one space or tab, or one no-break or thin space in UTF-8."""
    if size == 1:
        return text[0] == SPACE or text[0] == TAB
    if size == 2:
        return memcmp(text, b"\xc2\xa0", 2) == 0
    return memcmp(text, b"\xe2\x80", 2) == 0 and (text[2] == 0xAF or text[2] == 0x89)


cdef inline Py_ssize_t space_at_edge(
    const uint8_t* start, const uint8_t* stop, bint is_at_stop
) noexcept nogil:
    """The bytes of a space that begins the text, or that ends it; 0 if there is none."""
    cdef Py_ssize_t size
    if start == stop or SPACE < (stop[-1] if is_at_stop else start[0]) < 0x80:
        return 0
    for size in range(1, min(3, stop - start) + 1):
        if is_space(stop - size if is_at_stop else start, size):
            return size
    return 0


cdef inline bint holds(const uint8_t* start, const uint8_t* stop, int byte) noexcept nogil:
    return memchr(start, byte, stop - start) != NULL


def unpad(const uint8_t[::1] text, uint8_t[::1] out, uint8_t delimiter, bint is_aligned):
    """Copy the whole rows of `text` into `out`, which is as long.

    With `is_aligned`, a run of spaces is one delimiter. Returns the bytes read and written;
    whether some quote did not enclose a whole cell; and whether the rows end at a stray quote.
    That is one whose partner comes lines later with text behind it, and so begins another cell.
    """
    cdef const uint8_t* first = &text[0]
    cdef const uint8_t* end = first + text.shape[0]
    cdef const uint8_t* at = first
    cdef const uint8_t* start
    cdef const uint8_t* closed
    cdef const uint8_t* stop
    cdef Py_ssize_t size, n_read = 0, n_written = 0, length = 0
    cdef bint is_loose = False, is_stray = False
    cdef uint8_t[256] ends_cell = [0] * 256
    ends_cell[delimiter] = ends_cell[CR] = ends_cell[LF] = 1
    with nogil:
        if not (
            holds(at, end, QUOTE)
            or ((is_aligned or delimiter != SPACE) and holds(at, end, SPACE))
            or (delimiter != TAB and holds(at, end, TAB))
            or holds(at, end, 0xC2)
            or holds(at, end, 0xE2)
        ):
            n_read = text.shape[0]
            while n_read and text[n_read - 1] != LF and text[n_read - 1] != CR:
                n_read -= 1
            memcpy(&out[0], first, n_read)
            n_written, at = n_read, end
        while at < end:
            size = 1
            while size and at < end and (is_aligned or at[0] != delimiter):
                size = space_at_edge(at, end, False)
                at += size
            start = at
            while at < end and at[0] == QUOTE:  # a doubled quote closes and opens again
                closed = <const uint8_t*>memchr(at + 1, QUOTE, end - at - 1)
                at = closed + 1 if closed else end
            closed = at
            while at < end and not ends_cell[at[0]]:
                is_loose |= at[0] == QUOTE
                at += 1
            if at == end:
                break
            stop, size = at, 1
            while size:
                size = space_at_edge(closed, stop, True)
                stop -= size
            if start < closed < stop:
                is_loose = True
                is_stray = holds(start, closed, LF) or holds(start, closed, CR)
                if is_stray:
                    break
            memcpy(&out[length], start, stop - start)
            length += stop - start
            while is_aligned and at[0] == SPACE and at + 1 < end and at[1] in (SPACE, CR, LF):
                at += 1
            out[length] = at[0]
            length += 1
            at += 1
            if at[-1] != delimiter:
                n_read, n_written = at - first, length
    return n_read, n_written, is_loose, is_stray
