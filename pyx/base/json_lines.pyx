"""A scanner of JSON Lines: it checks each line, and finds each key's values and their types.

The grammar is RFC 8259's, with the NaN and Infinity that Python writes.
"""
cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.decimal_text cimport (
    HIGH_BITS, ONES, Cursor, Decimal, scan_decimal, to_double, to_integer, trailing_zeros, word_at,
)

import numpy as np

# A value's type is one of these bits, and a key has those of all its values.
cpdef enum JsonType:
    NO_VALUE = 0  # null
    BOOLEAN = 1
    INTEGER = 2
    LONG_INTEGER = 4  # int64 holds it, but float64 may round it
    HUGE_INTEGER = 8  # int64 does not hold it
    FLOAT = 16
    STRING = 32
    OBJECT = 64
    LIST = 128
    OPAQUE = 256  # of a key only: its values are too deep, or have too many keys, to be opened

cpdef enum JsonLimit:
    MOST_COLUMNS = 10_000  # keys of the lines themselves
    MOST_KEYS = 1000  # of the objects under one key

cdef enum:
    MOST_LEVELS = 16  # that are opened
    MOST_DEPTH = 1000  # of a line, which bounds the recursion
    UNTRACKED = -1  # in place of a node, for values that are only checked
    SHORT = 32  # text up to this length is copied in one fixed move
    WHOLE = BOOLEAN | INTEGER | LONG_INTEGER  # the types that are kept as an int64
    SPANNED = HUGE_INTEGER | STRING | OBJECT | LIST  # those that are kept as a span of the data

cdef struct Span:
    int32_t start, length  # without a string's quotes

cdef union Payload:
    Span span
    int64_t integer
    double real

cdef struct Value:
    Payload payload
    int32_t parent  # which of the parent node's values holds it
    uint8_t type
    uint8_t has_escapes

# One path of keys. A list's items are a node without a name.
cdef struct Node:
    int32_t parent, n_keys
    int32_t first, following, items  # the key that last came first in it, or after it; else 0
    int32_t start, length  # its name as first written, with the closing quote
    int32_t name_length, n_values, room, n_numbers, n_words
    uint32_t hash, types
    uint8_t* name  # without escapes
    Value* values
    bint owns_values  # or else they lie in the arena

cdef struct Scanner:
    Cursor data, line, end  # `line` is the one being scanned
    # One allocation for most values: malloc would give many smaller ones back to the system, and
    # fresh pages for every block cost a tenth of the time.
    Value* arena
    Py_ssize_t arena_left
    Node* nodes  # the lines themselves are node 0
    int32_t* slots  # a hash table of nodes, by parent and name; 0 is free
    int32_t n_nodes, room  # the table has twice as many slots as there is room for nodes
    bint keeps_values, has_escapes  # the latter of the last string


cpdef Py_ssize_t end_of_lines(const uint8_t[::1] data):
    """The number of bytes up to and with the last line feed."""
    cdef Py_ssize_t size = data.shape[0]
    while size and data[size - 1] != c"\n":
        size -= 1
    return size


@cython.final
cdef class Block:
    """The lines that end in a line feed, up to the first that is too long or no JSON object."""

    cdef Scanner scanner
    cdef const uint8_t[::1] data
    cdef readonly Py_ssize_t n_lines  # that were scanned, blank ones included
    cdef readonly bytes bad_line  # the one after them, or None

    def __cinit__(self, const uint8_t[::1] data not None, Py_ssize_t longest, bint keeps_values):
        cdef Scanner* scanner = &self.scanner
        cdef Cursor rest
        if data.shape[0] > INT32_MAX // 4:
            raise ValueError("the block is too long")
        self.data, scanner.keeps_values = data, keeps_values
        scanner.data = &data[0] if data.shape[0] else <Cursor>b""
        scanner.end = scanner.data + end_of_lines(data)
        with nogil:
            scanner.arena_left = data.shape[0] // 6 if keeps_values else 0
            scanner.arena = <Value*>allocate(scanner.arena_left * sizeof(Value))
            add_node(scanner, UNTRACKED)
            rest = scan_lines(scanner, longest, &self.n_lines)
        if rest < scanner.end:
            self.bad_line = rest[:scanner.end - rest].partition(b"\n")[0]

    def __dealloc__(self):
        for index in range(self.scanner.n_nodes):
            free(self.scanner.nodes[index].name)
            if self.scanner.nodes[index].owns_values:
                free(self.scanner.nodes[index].values)
        free(self.scanner.arena)
        free(self.scanner.nodes)
        free(self.scanner.slots)

    def root(self):
        """The key whose values are the lines, with all others under it."""
        cdef Key key
        cdef list keys = []
        for index in range(self.scanner.n_nodes):
            key = Key.__new__(Key)
            key.block, key.node, key.inner = self, &self.scanner.nodes[index], {}
            key.types = key.node.types
            key.n_numbers, key.n_words = key.node.n_numbers, key.node.n_words
            if index:
                name = None if key.node.name == NULL else key.node.name[:key.node.name_length]
                keys[key.node.parent].inner[None if name is None else name.decode()] = key
            keys.append(key)
        return keys[0]

    def filled_lines(self):
        """The index of each line that holds an object, if the values were kept."""
        cdef Node* root = self.scanner.nodes
        cdef int32_t[::1] lines = np.empty(root.n_values, np.int32)
        for index in range(root.n_values):
            lines[index] = root.values[index].parent
        return np.asarray(lines)


@cython.final
cdef class Key:
    """The values at one path, numbered in their order. The number -1 stands for none."""

    cdef Block block
    cdef Node* node
    cdef readonly int types
    cdef readonly int n_numbers, n_words  # of its values; a string may be either, or empty
    cdef readonly dict inner  # each key of its objects, and under None the items of its lists

    def members(self, const int32_t[::1] objects):
        """Its value in each of these ascending values of its parent. Of two, the last counts."""
        cdef int32_t[::1] found = np.empty(objects.shape[0], np.int32)
        cdef Py_ssize_t row
        cdef int32_t after = 0
        with nogil:
            for row in range(objects.shape[0]):
                after = first_after(self.node, objects[row], after)
                found[row] = -1
                if after and self.node.values[after - 1].parent == objects[row]:
                    found[row] = after - 1
        return np.asarray(found)

    def items(self, const int32_t[::1] lists):
        """Offsets as Arrow has them, and its values in these ascending values of its parent."""
        cdef int32_t[::1] offsets = np.zeros(lists.shape[0] + 1, np.int32)
        cdef int32_t[::1] found = np.empty(self.node.n_values, np.int32)
        cdef Py_ssize_t row
        cdef int32_t value = 0, count = 0
        with nogil:
            for row in range(lists.shape[0]):
                value = first_after(self.node, lists[row] - 1, value)
                while value < self.node.n_values and self.node.values[value].parent == lists[row]:
                    found[count] = value
                    count, value = count + 1, value + 1
                offsets[row + 1] = count
        return np.asarray(offsets), np.asarray(found)[:count]

    def types_of(self, const int32_t[::1] values):
        cdef uint8_t[::1] types = np.empty(values.shape[0], np.uint8)
        cdef Py_ssize_t row
        with nogil:
            for row in range(values.shape[0]):
                types[row] = NO_VALUE if values[row] < 0 else self.node.values[values[row]].type
        return np.asarray(types)

    def numbers_of(self, const int32_t[::1] values, bint as_floats):
        """As float64 or int64. What is no number or truth value becomes 0."""
        cdef int64_t[::1] numbers = np.zeros(values.shape[0], np.int64)
        cdef Py_ssize_t row
        cdef Value* value
        cdef Payload payload
        with nogil:
            for row in range(values.shape[0]):
                if values[row] < 0:
                    continue
                value = &self.node.values[values[row]]
                payload = value.payload
                if value.type & WHOLE and as_floats:
                    payload.real = payload.integer
                if value.type & WHOLE or (value.type == FLOAT and as_floats):
                    numbers[row] = payload.integer
        return np.asarray(numbers).view(np.float64 if as_floats else np.int64)

    def text_of(self, const int32_t[::1] values):
        """Offsets and UTF-8, as Arrow has them: a string's characters, or else the JSON itself.

        A float is left empty.
        """
        cdef int32_t[::1] offsets = np.zeros(values.shape[0] + 1, np.int32)
        cdef Py_ssize_t row, size = 0
        cdef Value* value
        with nogil:
            for row in range(values.shape[0]):
                if values[row] >= 0:
                    value = &self.node.values[values[row]]
                    size += value.payload.span.length if value.type & SPANNED else SHORT
        cdef uint8_t[::1] text = np.empty(size + SHORT, np.uint8)
        with nogil:
            for row in range(values.shape[0]):
                offsets[row + 1] = offsets[row]
                if values[row] >= 0:
                    value = &self.node.values[values[row]]
                    offsets[row + 1] += spell(&self.block.scanner, value, &text[offsets[row]])
        return np.asarray(offsets), np.asarray(text)


cdef inline int32_t spell(const Scanner* scanner, const Value* value, uint8_t* out) noexcept nogil:
    """Write its text, and return the length. SHORT bytes may be overwritten in any case."""
    if value.type == BOOLEAN:
        return snprintf(<char*>out, SHORT, b"%s", b"true" if value.payload.integer else b"false")
    if value.type & WHOLE:
        return snprintf(<char*>out, SHORT, b"%lld", <long long>value.payload.integer)
    if not value.type & SPANNED:
        return 0
    cdef Cursor start = scanner.data + value.payload.span.start
    cdef int32_t length = value.payload.span.length
    if value.has_escapes:
        return unescape(start, start + length, out)
    if length <= SHORT <= scanner.end - start:
        memcpy(out, start, SHORT)
    else:
        memcpy(out, start, length)
    return length


cdef inline int32_t first_after(const Node* node, int32_t parent, int32_t value) noexcept nogil:
    """From `value` on, the first value that lies in a later value of the parent than this."""
    cdef int32_t step = 1
    while value < node.n_values and node.values[value].parent <= parent:
        if step > node.n_values - value or node.values[value + step - 1].parent > parent:
            step = 1
        value, step = value + step, 2 * step
    return value


# Each scanning function returns the end of what it took, or NULL if that is not JSON. The data end
# in a line feed, which ends every token, so only reads of several bytes need to check for the end.

cdef Cursor scan_lines(Scanner* scanner, Py_ssize_t longest, Py_ssize_t* n_lines) except NULL nogil:
    """The end of the last good line."""
    cdef Cursor line = scanner.data, at
    while line < scanner.end:
        at = scanner.line = line
        if at[0] == 0xEF and at[1] == 0xBB and at[2] == 0xBF:  # a byte-order mark
            at += 3
        at = skip_spaces(at)
        if at[0] == c"{":
            at = scan_value(scanner, at, 0, n_lines[0], 0)
            if at == NULL:
                break
            at = skip_spaces(at)
        if at[0] != c"\n" or at - line > longest:
            break
        line = at + 1
        n_lines[0] += 1
    return line


cdef inline Cursor skip_spaces(Cursor at) noexcept nogil:
    while at[0] <= c" " and (at[0] == c" " or at[0] == c"\t" or at[0] == c"\r"):
        at += 1
    return at


cdef inline Cursor scan_value(
    Scanner* scanner, Cursor at, int32_t node, int32_t parent, int depth
) except? NULL nogil:
    cdef Cursor start = at
    cdef uint8_t type = NO_VALUE
    cdef Decimal decimal
    cdef Payload payload
    payload.integer = 0
    if at[0] == c"{" or at[0] == c"[":
        return scan_nested(scanner, at, node, parent, depth)
    if at[0] == c'"':
        at, type = scan_string(scanner, at + 1), STRING
    elif at[0] == c"n":
        at = scan_word(at, "null")
    elif at[0] == c"t" or at[0] == c"f":
        payload.integer = at[0] == c"t"
        at, type = scan_word(at, b"true" if at[0] == c"t" else b"false"), BOOLEAN
    else:
        at, type = scan_decimal(at, scanner.end, &decimal), FLOAT
        if at == NULL:
            at = scan_special(start, &payload.real)
        elif not (decimal.n_fraction or decimal.has_exponent):
            type = integer_type(decimal.whole, decimal.n_whole, decimal.is_negative)
            if type & WHOLE and scanner.keeps_values:
                payload.integer = to_integer(&decimal, scanner.end)
        elif scanner.keeps_values:
            payload.real = to_double(&decimal, scanner.end)
    if at == NULL or node == UNTRACKED:
        return at
    scanner.nodes[node].types |= type
    if type == STRING and scan_decimal(start + 1, scanner.end, &decimal) != at - 1:
        scanner.nodes[node].n_words += at - start > 2
    else:
        scanner.nodes[node].n_numbers += type > BOOLEAN
    if scanner.keeps_values:
        if type & SPANNED:
            payload.span.start = start - scanner.data + (type == STRING)
            payload.span.length = at - start - 2 * (type == STRING)
        keep(scanner, node, parent, payload, type)
    return at


cdef Cursor scan_special(Cursor at, double* number) noexcept nogil:
    number[0] = NAN if at[0] == c"N" else -INFINITY if at[0] == c"-" else INFINITY
    return scan_word(at, b"NaN") if at[0] == c"N" else scan_word(at + (at[0] == c"-"), b"Infinity")


cdef Cursor scan_nested(
    Scanner* scanner, Cursor at, int32_t node, int32_t parent, int depth
) except? NULL nogil:
    """An object or a list."""
    cdef bint is_object = at[0] == c"{"
    cdef uint8_t type = OBJECT if is_object else LIST, closer = c"}" if is_object else c"]"
    cdef int32_t value = 0, opened = node, inner = UNTRACKED
    cdef Payload payload
    payload.span = Span(at - scanner.data, 0)
    if depth > MOST_DEPTH:
        return NULL
    if node != UNTRACKED:
        scanner.nodes[node].types |= type | (OPAQUE if depth > MOST_LEVELS else 0)
        scanner.nodes[node].n_words += 1
        value = scanner.nodes[node].n_values
        if scanner.keeps_values:
            keep(scanner, node, parent, payload, type)
        if scanner.nodes[node].types & OPAQUE:
            opened = UNTRACKED
    at = skip_spaces(at + 1)
    if at[0] != closer:
        if not is_object and opened != UNTRACKED:
            inner = scanner.nodes[node].items or add_node(scanner, node)
            scanner.nodes[node].items = inner
        while True:
            if is_object:
                at = scan_key(scanner, at, opened, &inner)
            if at != NULL:
                at = scan_value(scanner, at, inner, value, depth + 1)
            if at == NULL:
                return NULL
            at = skip_spaces(at)
            if at[0] != c",":
                break
            at = skip_spaces(at + 1)
    if at[0] != closer:
        return NULL
    if node != UNTRACKED and scanner.keeps_values:
        payload.span.length = at + 1 - scanner.data - payload.span.start
        scanner.nodes[node].values[value].payload = payload
    return at + 1


cdef inline Cursor scan_key(
    Scanner* scanner, Cursor at, int32_t node, int32_t* key
) except? NULL nogil:
    """Up to its value. `key` comes as the node of the key before, and leaves as its own."""
    cdef int32_t before = key[0], guess = 0
    cdef Cursor start = at + 1
    if at[0] != c'"':
        return NULL
    if node != UNTRACKED:  # most lines have their keys in the order of the line before
        guess = scanner.nodes[node].first if before < 0 else scanner.nodes[before].following
    if guess and is_written_at(scanner, &scanner.nodes[guess], start):
        at, key[0] = start + scanner.nodes[guess].length, guess
    else:
        at = scan_string(scanner, start)
        if at == NULL:
            return NULL
        if node != UNTRACKED:
            key[0] = find_key(scanner, node, start, at - 1)
            if before < 0:
                scanner.nodes[node].first = max(key[0], 0)
            else:
                scanner.nodes[before].following = max(key[0], 0)
    at = skip_spaces(at)
    return skip_spaces(at + 1) if at[0] == c":" else NULL


cdef inline bint is_written_at(const Scanner* scanner, const Node* key, Cursor at) noexcept nogil:
    cdef Cursor name = scanner.data + key.start
    if scanner.end - at < max(key.length, 8):
        return False
    if key.length <= 8:
        return (word_at(name) ^ word_at(at)) << (64 - 8 * key.length) == 0
    return memcmp(name, at, key.length) == 0


cdef inline Cursor scan_word(Cursor at, const char* word) noexcept nogil:
    while word[0] and at[0] == word[0]:
        at, word = at + 1, word + 1
    return <Cursor>NULL if word[0] else at


cdef inline uint8_t integer_type(Cursor digits, Py_ssize_t count, bint is_negative) noexcept nogil:
    """By comparing its digits with those of 2**53 and 2**63."""
    if count < 16 or (count == 16 and memcmp(digits, b"9007199254740992", 16) <= 0):
        return INTEGER
    if count < 19 or (count == 19 and memcmp(digits, b"9223372036854775808", 19) < is_negative):
        return LONG_INTEGER
    return HUGE_INTEGER


cdef inline Cursor scan_string(Scanner* scanner, Cursor at) noexcept nogil:
    """From after the opening quote to after the closing one."""
    cdef uint64_t word, special
    scanner.has_escapes = False
    while at != NULL:
        while scanner.end - at >= 8:
            # A byte's high bit is set for a quote, a backslash, a control or one beyond ASCII.
            word = word_at(at)
            special = ((word ^ (ONES * 0x22)) - ONES) | ((word ^ (ONES * 0x5C)) - ONES)
            special = (special | (word - ONES * 0x20) | word) & HIGH_BITS
            if special:
                at += trailing_zeros(special) // 8
                break
            at += 8
        if at[0] == c'"':
            return at + 1
        if at[0] == c"\\":
            scanner.has_escapes = True
            if at[1] == c"u":
                at = <Cursor>NULL if code_unit(at + 2) < 0 else at + 6
            else:
                at = at + 2 if escaped(at[1]) else NULL
        elif at[0] >= 0x80:
            at = scan_utf8(at)
        else:
            at = at + 1 if at[0] >= c" " else NULL
    return NULL


cdef inline Cursor scan_utf8(Cursor at) noexcept nogil:
    """One character of several bytes, in its shortest form, and no surrogate."""
    cdef int index, length = 2 + (at[0] >= 0xE0) + (at[0] >= 0xF0)
    cdef uint8_t low = 0xA0 if at[0] == 0xE0 else 0x90 if at[0] == 0xF0 else 0x80
    cdef uint8_t high = 0x9F if at[0] == 0xED else 0x8F if at[0] == 0xF4 else 0xBF
    if not (0xC2 <= at[0] <= 0xF4 and low <= at[1] <= high):
        return NULL
    for index in range(2, length):
        if at[index] & 0xC0 != 0x80:
            return NULL
    return at + length


cdef inline uint8_t escaped(uint8_t letter) noexcept nogil:
    """What a backslash and this letter stand for, or 0."""
    cdef const char* letters = b'"\\/bfnrt'
    cdef const char* meanings = b'"\\/\b\f\n\r\t'
    cdef int index
    for index in range(8):
        if letter == letters[index]:
            return meanings[index]
    return 0


cdef inline int code_unit(Cursor at) noexcept nogil:
    """The value of four hexadecimal digits, or -1."""
    cdef int index, unit = 0
    for index in range(4):
        if c"0" <= at[index] <= c"9":
            unit = 16 * unit + at[index] - 0x30
        elif c"a" <= at[index] | 0x20 <= c"f":
            unit = 16 * unit + (at[index] | 0x20) - 0x61 + 10
        else:
            return -1
    return unit


cdef Py_ssize_t unescape(Cursor at, Cursor end, uint8_t* out) noexcept nogil:
    """Write a checked string as UTF-8, which is never longer, and return its length."""
    cdef Py_ssize_t size = 0
    cdef int index, point, n_more
    while at < end:
        if at[0] != c"\\" or at[1] != c"u":
            out[size] = escaped(at[1]) if at[0] == c"\\" else at[0]
            size, at = size + 1, at + 1 + (at[0] == c"\\")
            continue
        point, at = code_unit(at + 2), at + 6
        if point >> 10 == 0xD800 >> 10 and at[0] == c"\\" and at[1] == c"u":
            if code_unit(at + 2) >> 10 == 0xDC00 >> 10:
                point, at = 0x10000 + ((point & 0x3FF) << 10 | code_unit(at + 2) & 0x3FF), at + 6
        if 0xD800 <= point <= 0xDFFF:  # half of a pair is not UTF-8, so it stays an escape
            out[size] = c"\\"
            for index in range(1, 6):
                out[size + index] = at[index - 6] | 0x20
            size += 6
            continue
        n_more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        out[size] = point >> 6 * n_more | (0xF80 >> n_more & 0xF0 if n_more else 0)
        for index in range(1, n_more + 1):
            out[size + index] = 0x80 | point >> 6 * (n_more - index) & 0x3F
        size += n_more + 1
    return size


cdef void* resized(void* data, size_t size) except NULL nogil:
    cdef void* moved = realloc(data, size)
    if moved == NULL:
        with gil:
            raise MemoryError(f"cannot allocate {size} bytes")
    return moved


cdef int make_room(Scanner* scanner, Node* node) except -1 nogil:
    """For twice its values, or once there are enough to judge by, for those of the whole block."""
    cdef Py_ssize_t room = 2 * node.room + 4, size = scanner.end - scanner.data
    cdef Py_ssize_t expected = node.room * size // (scanner.line - scanner.data + 1) * 9 // 8
    cdef Value* values
    if node.room > 100 and room < expected <= scanner.arena_left:
        room = expected
    cdef bint owns_values = room > scanner.arena_left
    if owns_values:
        values = <Value*>allocate(room * sizeof(Value))
    else:
        scanner.arena_left -= room
        values = scanner.arena + scanner.arena_left
    if node.n_values:
        memcpy(values, node.values, node.n_values * sizeof(Value))
    if node.owns_values:
        free(node.values)
    node.values, node.room, node.owns_values = values, room, owns_values
    return 0


cdef inline int keep(
    Scanner* scanner, int32_t index, int32_t parent, Payload payload, uint8_t type
) except -1 nogil:
    cdef Node* node = &scanner.nodes[index]
    if node.n_values == node.room:
        make_room(scanner, node)
    cdef Value* value = &node.values[node.n_values]
    value.payload, value.parent, value.type = payload, parent, type
    value.has_escapes = type == STRING and scanner.has_escapes
    node.n_values += 1
    return 0


cdef int32_t add_node(Scanner* scanner, int32_t parent) except -1 nogil:
    """It may move the nodes. It leaves at least half of the hash table free."""
    cdef int32_t index, room = 2 * scanner.room if scanner.room else 32
    if scanner.n_nodes == scanner.room:
        scanner.nodes = <Node*>resized(scanner.nodes, room * sizeof(Node))
        scanner.slots = <int32_t*>resized(scanner.slots, 2 * room * sizeof(int32_t))
        scanner.room = room
        memset(scanner.slots, 0, 2 * room * sizeof(int32_t))
        for index in range(scanner.n_nodes):
            if scanner.nodes[index].name != NULL:
                slot_of(scanner, &scanner.nodes[index])[0] = index
    memset(&scanner.nodes[scanner.n_nodes], 0, sizeof(Node))
    scanner.nodes[scanner.n_nodes].parent = parent
    scanner.n_nodes += 1
    return scanner.n_nodes - 1


cdef inline int32_t* slot_of(const Scanner* scanner, const Node* key) noexcept nogil:
    """The slot that holds a node of this parent and name, or else the free one for it."""
    cdef uint32_t slot = key.hash
    cdef const Node* other
    while True:
        slot &= 2 * scanner.room - 1
        other = &scanner.nodes[scanner.slots[slot]]
        if not scanner.slots[slot] or (
            other.parent == key.parent
            and other.name_length == key.name_length
            and memcmp(other.name, key.name, key.name_length) == 0
        ):
            return &scanner.slots[slot]
        slot += 1


cdef int32_t find_key(Scanner* scanner, int32_t parent, Cursor start, Cursor stop) except -2 nogil:
    """The node of a key that was just scanned, which is added if it is new and there is room."""
    cdef Node key
    cdef int32_t index
    memset(&key, 0, sizeof(Node))
    key.parent, key.start, key.length = parent, start - scanner.data, stop + 1 - start
    key.name, key.name_length = <uint8_t*>start, stop - start
    cdef uint8_t* spare = NULL
    try:
        if scanner.has_escapes:
            key.name = spare = <uint8_t*>allocate(stop - start)
            key.name_length = unescape(start, stop, spare)
        key.hash = <uint32_t>parent * 0x9E3779B1U
        for index in range(key.name_length):
            key.hash = (key.hash ^ key.name[index]) * 0x01000193U  # FNV-1a
        key.hash ^= key.hash >> 16
        index = slot_of(scanner, &key)[0]
        return index or add_key(scanner, &key)
    finally:
        free(spare)


cdef int32_t add_key(Scanner* scanner, Node* key) except -2 nogil:
    if scanner.nodes[key.parent].n_keys == (<int>MOST_KEYS if key.parent else <int>MOST_COLUMNS):
        scanner.nodes[key.parent].types |= OPAQUE
        return UNTRACKED
    cdef int32_t index = add_node(scanner, key.parent)
    key.name = <uint8_t*>memcpy(allocate(key.name_length), key.name, key.name_length)
    scanner.nodes[index] = key[0]
    scanner.nodes[key.parent].n_keys += 1
    slot_of(scanner, key)[0] = index
    return index
