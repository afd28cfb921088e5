# Reading columns of any numeric type, where they lie, as keys. A key is an int64 that sorts as the
# value does.
#
# Uses base/common, base/maths.

cpdef enum KeyKind:
    FLOAT_KEY  # the bits of a float64, negated for negative values
    INTEGER_KEY  # an int64 itself, for columns that a float64 cannot hold
    UNSIGNED_KEY  # a uint64, less 2^63

cdef extern from *:
    const int64_t MISSING "INT64_MIN"
    const int64_t INFINITE_KEY "0x7FF0000000000000LL"

MISSING_KEY = MISSING

cdef struct Column:
    const char* data
    int64_t stride
    int64_t type  # the position of its dtype in COLUMN_TYPES
    int64_t kind
    const uint8_t* missing  # a flag for each row, or NULL
    const double* lookup  # if set, the data are positions in this array, from -1 up

COLUMN = int64_record("data stride type kind missing lookup")
COLUMN_TYPES = [np.dtype(name) for name in "f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()]

ctypedef fused number_t:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline int64_t key_of(double x) noexcept nogil:
    cdef int64_t size = bits_of(x) & INT64_MAX
    cdef int64_t key = -size if x < 0 else size
    return key if x == x else MISSING


cdef inline double value_at(int64_t key) noexcept nogil:
    return from_bits(key) if key >= 0 else -from_bits(-key)


cdef inline int64_t whole_key(number_t x, int64_t kind) noexcept nogil:
    """The key of the least integer of that kind at or above x, saturating at both ends."""
    cdef int64_t key
    if number_t is float or number_t is double:
        if x != x:
            return MISSING
    if kind == UNSIGNED_KEY:
        if x <= 0:
            return MISSING + 1
        if number_t is float or number_t is double:
            return INT64_MAX if x >= 2.0 ** 64 else <int64_t> (<uint64_t> ceil(x)) ^ INT64_MIN
        else:
            return <int64_t> x ^ INT64_MIN
    if number_t is float or number_t is double:
        key = INT64_MAX if x >= 2.0 ** 63 else <int64_t> ceil(max(x, -2.0 ** 63))
    elif number_t is uint64_t:
        key = min(x, <uint64_t> INT64_MAX)
    else:
        key = x
    return max(key, MISSING + 1)


cdef inline void read_keys(
    const Column* column, const number_t* data, const int64_t* rows, int64_t start, int64_t n,
    int64_t* keys,
) noexcept nogil:
    cdef number_t[BLOCK] values
    cdef int64_t i, stride = column.stride
    cdef const char* base = <const char*> data
    cdef const double* lookup = column.lookup
    if rows != NULL:
        for i in range(n):
            memcpy(values + i, base + rows[start + i] * stride, sizeof(number_t))
    elif stride == sizeof(number_t):
        memcpy(values, data + start, n * sizeof(number_t))
    else:
        for i in range(n):
            memcpy(values + i, base + (start + i) * stride, sizeof(number_t))
    if lookup != NULL:
        for i in range(n):
            keys[i] = key_of(lookup[<int64_t> values[i]])
    elif column.kind == FLOAT_KEY:
        for i in range(n):
            keys[i] = key_of(<double> values[i])
    else:
        for i in range(n):
            keys[i] = whole_key(values[i], column.kind)


cdef void load_keys(
    const Column* column, const int64_t* rows, int64_t start, int64_t n, int64_t* keys
) noexcept nogil:
    """The keys of up to BLOCK rows: `rows[start:]`, or the table's own from `start`."""
    cdef int64_t i
    if column.type == 0:
        read_keys(column, <const float*> column.data, rows, start, n, keys)
    elif column.type == 1:
        read_keys(column, <const double*> column.data, rows, start, n, keys)
    elif column.type == 2:
        read_keys(column, <const int8_t*> column.data, rows, start, n, keys)
    elif column.type == 3:
        read_keys(column, <const int16_t*> column.data, rows, start, n, keys)
    elif column.type == 4:
        read_keys(column, <const int32_t*> column.data, rows, start, n, keys)
    elif column.type == 5:
        read_keys(column, <const int64_t*> column.data, rows, start, n, keys)
    elif column.type == 6:
        read_keys(column, <const uint8_t*> column.data, rows, start, n, keys)
    elif column.type == 7:
        read_keys(column, <const uint16_t*> column.data, rows, start, n, keys)
    elif column.type == 8:
        read_keys(column, <const uint32_t*> column.data, rows, start, n, keys)
    else:
        read_keys(column, <const uint64_t*> column.data, rows, start, n, keys)
    cdef const uint8_t* missing = column.missing
    if missing != NULL and rows == NULL:  # a loop of its own, which vectorises
        for i in range(n):
            keys[i] = MISSING if missing[start + i] else keys[i]
    elif missing != NULL:
        for i in range(n):
            if missing[rows[start + i]]:
                keys[i] = MISSING


cdef inline int64_t load_key(const Column* column, int64_t row) noexcept nogil:
    """One row's key, with a short cut for plain floats."""
    cdef float single
    cdef double value
    cdef int64_t key
    if column.type > 1 or column.kind != FLOAT_KEY or column.missing != NULL or column.lookup != NULL:
        load_keys(column, NULL, row, 1, &key)
        return key
    if column.type == 0:
        memcpy(&single, column.data + row * column.stride, 4)
        return key_of(single)
    memcpy(&value, column.data + row * column.stride, 8)
    return key_of(value)


def column_keys(columns, rows, int64_t n_rows, int n_threads):
    """The keys of the given rows (or of the first n_rows), one column to a row of the result."""
    cdef int64_t j, start, n_columns = len(columns)
    cdef const Column* column = <const Column*> data_of(columns, sizeof(Column), n_columns)
    cdef const int64_t* chosen = int64s(rows, n_rows)
    result = np.empty((n_columns, n_rows), np.int64)
    cdef int64_t* keys = int64s(result, n_columns * n_rows)
    cdef int team = team_for(n_rows * n_columns, n_threads)
    for start in prange(0, n_rows, BLOCK, nogil=True, num_threads=team, schedule="static"):
        for j in range(n_columns):
            load_keys(column + j, chosen, start, min(BLOCK, n_rows - start),
                      keys + j * n_rows + start)
    return result
