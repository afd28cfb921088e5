# Reading rows of Python objects, a cell at a time. Only cells whose meaning is beyond doubt are
# read here: gaps, numbers that a float64 holds, and levels. Any other leaves its feature unread.
#
# Uses base/common, binning/keys.

cdef frozenset FLOAT_TYPES = frozenset([float, np.float16, np.float32, np.float64])
cdef frozenset WHOLE_TYPES = frozenset([int, bool, *(np.dtype(code).type for code in "?bhilqBHILQ")])


cdef inline bint read_number(object cell, double* value) except -1:
    """Whether the cell is a gap, or a number that a float64 holds."""
    kind = type(cell)
    if cell is None:
        value[0] = NAN
    elif kind is float or kind in FLOAT_TYPES:
        value[0] = cell
    elif kind in WHOLE_TYPES and -9007199254740992 <= int(cell) <= 9007199254740992:
        value[0] = cell
    else:
        return False
    return True


@cython.final
cdef class CellLevels:
    """One feature of a categorical column.

    `slots` has those of the fitted levels. `slot_of` gives that of None or of other text, or else
    None if the column must be read as a whole. `lookup` has the feature's value for each slot.
    """

    cdef dict slots
    cdef object slot_of, lookup, null_slot
    cdef const double* values
    cdef int64_t size

    def __init__(self, dict slots, slot_of, lookup):
        self.slots, self.slot_of, self.null_slot = slots, slot_of, slot_of(None)
        self.lookup, self.values, self.size = lookup, doubles(lookup, len(lookup)), len(lookup)

    cdef bint read(self, object cell, double* value) except -1:
        if type(cell) is str:
            slot = self.slots.get(cell)
            if slot is None:
                slot = self.slot_of(cell)
        elif read_number(cell, value):
            slot = self.slots.get(value[0]) if value[0] == value[0] else self.null_slot
        else:
            return False
        if slot is None:
            return False
        cdef int64_t at = slot
        check_index(at + 1, self.size + 1)
        value[0] = self.values[at if at >= 0 else self.size - 1]
        return True


cdef bint read_feature(list rows, int64_t j, object levels, double* values) except -1:
    cdef int64_t i
    for i in range(len(rows)):
        cell = rows[i][j]
        if not (read_number(cell, values + i) if levels is None else
                (<CellLevels?> levels).read(cell, values + i)):
            return False
    return True


def read_cells(list rows, list sources, wanted):
    """COLUMN records of the wanted features, the values that they point to, and those left unread.

    A feature's source is None if it is never read here, or else its column and either its
    CellLevels or None for numbers.
    """
    cdef int64_t at, n = len(rows), width = len(wanted)
    wanted = np.ascontiguousarray(wanted, np.int64)
    cdef const int64_t* features = int64s(wanted, width)
    records, array, unread = empty(width, COLUMN), empty(n * width), []
    cdef Column* columns = <Column*> data_of(records, sizeof(Column), width)
    cdef double* values = doubles(array, n * width)
    for at in range(width):
        source = sources[features[at]]
        if source is not None and read_feature(rows, source[0], source[1], values + at * n):
            columns[at] = Column(<const char*> (values + at * n), 8, 1, FLOAT_KEY, NULL, NULL)
        else:
            columns[at] = Column(NULL, 0, 0, FLOAT_KEY, NULL, NULL)
            unread.append(at)
    return records, array, unread
