# A table of bins, stored by column, and how to read a code from a dense or a sparse column.
#
# Uses base/common.

cdef struct BinColumn:
    const char* codes
    const uint32_t* rows  # NULL for a dense column; else the ascending rows that have a code
    int64_t length
    int64_t default_bin  # of the other rows
    int64_t code_size  # in bytes

BIN_COLUMN = int64_record("codes rows length default_bin code_size")

cdef struct Bins:
    const BinColumn* columns
    int64_t n_columns
    int64_t n_rows


cdef Bins bins_of(bins) except *:
    cdef int64_t n_columns = len(bins.columns)
    return Bins(<const BinColumn*> data_of(bins.columns, sizeof(BinColumn), n_columns),
                n_columns, bins.n_rows)


cdef inline int64_t stored_code(const BinColumn* column, int64_t i) noexcept nogil:
    check_index(i, column.length)
    if column.code_size == 1:
        return (<const uint8_t*> column.codes)[i]
    return (<const uint16_t*> column.codes)[i]


cdef inline int64_t first_between(const BinColumn* column, int64_t at, int64_t n, int64_t row) noexcept nogil:
    """A binary search among n of a sparse column's rows."""
    cdef int64_t half
    if n == 0:
        return at
    while n > 1:
        half = n // 2
        at += half if column.rows[at + half - 1] < row else 0
        n -= half
    return at + (column.rows[at] < row)


cdef inline int64_t first_stored(const BinColumn* column, int64_t row) noexcept nogil:
    """The position of a sparse column's first code at or after the row."""
    return first_between(column, 0, column.length, row)


cdef inline int64_t first_if_even(const BinColumn* column, int64_t n_rows, int64_t row) noexcept nogil:
    """The same, by steps that double from where an even spread over n_rows would put it. That saves
    most of the cache misses."""
    cdef int64_t low = share(column.length, row, max(n_rows, 1)), high = low, step = 16
    while low > 0 and column.rows[low - 1] >= row:
        low, high, step = max(low - step, 0), low, 2 * step
    while high < column.length and column.rows[high] < row:
        low, high, step = high, min(high + step, column.length), 2 * step
    return first_between(column, low, high - low, row)


cdef inline int64_t code_at(const BinColumn* column, int64_t row) noexcept nogil:
    if column.rows == NULL:
        return stored_code(column, row)
    cdef int64_t at = first_stored(column, row)
    if at < column.length and column.rows[at] == row:
        return stored_code(column, at)
    return column.default_bin
