# Partitioning one segment of a node's rows in place, stably and without branches on the data.
#
# Uses base/common, binning/bins, forest/tree.

cdef enum:
    FAR_APART = 32  # the codes of nearer rows are a stream that the CPU prefetches by itself
    CODES_AHEAD = 128


cdef inline void append_by_flag(
    const uint32_t* rows, const uint8_t* flags, int64_t n, uint32_t** unset, uint32_t** flagged
) noexcept nogil:
    """Append each row to one of two lists, by its flag.

    Each list needs room for all n rows. The first may trail `rows` in the same array.
    """
    cdef int64_t i, done = compress(rows, flags, n, unset, flagged)
    cdef uint32_t* left = unset[0]
    cdef uint32_t* right = flagged[0]
    cdef uint32_t row
    for i in range(done, n):
        row = rows[i]
        left[0], right[0] = row, row
        left, right = left + (flags[i] == 0), right + (flags[i] != 0)
    unset[0], flagged[0] = left, right


cdef inline void gather_flags(
    const Split* split, const uint8_t* sets, const code_t* codes, const uint32_t* rows, int64_t n,
    int64_t n_later, uint8_t* flags,
) noexcept nogil:
    """`n_later` more rows follow these."""
    cdef code_t[BLOCK] gathered
    cdef int64_t i
    if rows[n - 1] - rows[0] == n - 1:
        flag_right(split, sets, codes + rows[0], n, flags)
        return
    if n_later >= CODES_AHEAD and rows[n - 1] - rows[0] > FAR_APART * n:
        for i in range(n):
            prefetch(codes + rows[i + CODES_AHEAD])
            gathered[i] = codes[rows[i]]
    else:
        for i in range(n):
            gathered[i] = codes[rows[i]]
    flag_right(split, sets, &gathered[0], n, flags)


cdef void mark_exceptions(
    const Split* split, const uint8_t* sets, const code_t* codes, const uint32_t* rows, int64_t n,
    bint usual, uint8_t* marks,
) noexcept nogil:
    """Mark those of a sparse column's rows that go the other way than its default."""
    cdef uint8_t[BLOCK] flags
    cdef int64_t i, size
    while n > 0:
        size = min(BLOCK, n)
        flag_right(split, sets, codes, size, flags)
        for i in range(size):
            flags[i] = (flags[i] != 0) ^ usual
        for i in range(size):
            marks[rows[i]] = flags[i]
        codes, rows, n = codes + size, rows + size, n - size


cdef void clear_marks(const uint32_t* rows, int64_t n, uint8_t* marks) noexcept nogil:
    cdef int64_t i
    if n and rows[n - 1] - rows[0] < 32 * n:
        memset(marks + rows[0], 0, rows[n - 1] - rows[0] + 1)
        return
    for i in range(n):
        marks[rows[i]] = 0


cdef int64_t partition_rows(
    const Bins* bins, const Split* split, const uint8_t* sets, uint32_t* rows, int64_t n,
    uint32_t* scratch, uint8_t* marks,
) noexcept nogil:
    """Move the rows that go left to the front, and return their number.

    `scratch` has room for n rows. `marks` has a zero for each row of a table with sparse columns.
    """
    cdef uint8_t[BLOCK] flags
    cdef const BinColumn* column = bins.columns + split.feature
    cdef uint32_t* left = rows
    cdef uint32_t* right = scratch
    cdef uint32_t* block = rows
    cdef int64_t i, size, n_later, first = 0, stop = 0
    cdef bint usual = goes_right(split, sets, column.default_bin), marked = False
    if n == 0:
        return 0
    check_index(rows[n - 1], bins.n_rows)
    if column.rows != NULL:
        first, stop = first_stored(column, rows[0]), first_stored(column, <int64_t> rows[n - 1] + 1)
        marked = stop - first < 32 * n  # otherwise it is less work to search for each row
    if marked and column.code_size == 1:
        mark_exceptions(split, sets, <const uint8_t*> column.codes + first, column.rows + first,
                        stop - first, usual, marks)
    elif marked:
        mark_exceptions(split, sets, <const uint16_t*> column.codes + first, column.rows + first,
                        stop - first, usual, marks)
    while block < rows + n:
        size = min(BLOCK, rows + n - block)
        n_later = rows + n - block - size
        if marked:
            for i in range(size):
                flags[i] = marks[block[i]] ^ usual
        elif column.rows != NULL:
            for i in range(size):
                flags[i] = goes_right(split, sets, code_at(column, block[i]))
        elif column.code_size == 1:
            gather_flags(split, sets, <const uint8_t*> column.codes, block, size, n_later, flags)
        else:
            gather_flags(split, sets, <const uint16_t*> column.codes, block, size, n_later, flags)
        append_by_flag(block, flags, size, &left, &right)
        block += size
    memcpy(left, scratch, 4 * (right - scratch))
    if marked:
        clear_marks(column.rows + first, stop - first, marks)
    return left - rows
