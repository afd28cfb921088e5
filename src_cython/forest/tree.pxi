# A tree's splits, a table's bins, and the one definition of which way a row goes.

# A set of bins has a bit for each, in whole blocks. One block is enough for codes of one byte.
cdef enum:
    SET_BLOCK = 32

SET_BLOCK_BYTES = SET_BLOCK

# Split number s cuts leaf `leaf` in two: the left part keeps that number, the right is leaf s + 1.
cdef struct Split:
    int64_t threshold  # the last bin that goes left
    double gain
    int32_t feature
    int32_t leaf
    int32_t[2] children  # a split's number, or ~leaf
    uint32_t set_start  # the first block of the set of bins that go right, among the forest's sets
    uint16_t set_blocks  # 0 if the split goes by its threshold
    uint8_t missing_left

SPLIT = np.dtype([
    ("threshold", "i8"), ("gain", "f8"), ("feature", "i4"), ("leaf", "i4"), ("children", "i4", 2),
    ("set_start", "u4"), ("set_blocks", "u2"), ("missing_left", "?")], align=True)

cdef struct BinColumn:
    const char* codes
    const uint32_t* rows  # NULL for a dense column; else the ascending rows that have a code
    int64_t length
    int64_t default_bin  # of the other rows

BIN_COLUMN = int64_record("codes rows length default_bin")

cdef struct Bins:
    const BinColumn* columns
    int64_t n_columns
    int64_t n_rows
    int64_t code_size


cdef Bins bins_of(bins) except *:
    cdef int64_t n_columns = len(bins.columns)
    return Bins(<const BinColumn*> data_of(bins.columns, sizeof(BinColumn), n_columns),
                n_columns, bins.n_rows, bins.code_size)


cdef inline int64_t stored_code(const Bins* bins, const BinColumn* column, int64_t i) noexcept nogil:
    check_index(i, column.length)
    if bins.code_size == 1:
        return (<const uint8_t*> column.codes)[i]
    return (<const uint16_t*> column.codes)[i]


cdef inline int64_t first_stored(const BinColumn* column, int64_t row) noexcept nogil:
    """The position of a sparse column's first code at or after the row."""
    cdef int64_t half, at = 0, n = column.length
    if n == 0:
        return 0
    while n > 1:
        half = n // 2
        at += half if column.rows[at + half - 1] < row else 0
        n -= half
    return at + (column.rows[at] < row)


cdef inline int64_t code_at(const Bins* bins, const BinColumn* column, int64_t row) noexcept nogil:
    if column.rows == NULL:
        return stored_code(bins, column, row)
    cdef int64_t at = first_stored(column, row)
    if at < column.length and column.rows[at] == row:
        return stored_code(bins, column, at)
    return column.default_bin


cdef inline bint exceeds(code_t code, code_t shift, code_t limit) noexcept nogil:
    # Missing values are bin 0. A shift of 1 wraps them round to the top, which sends them right.
    return <code_t> (code - shift) > limit


cdef inline const uint8_t* set_of(const Split* split, const uint8_t* sets) noexcept nogil:
    return sets + <int64_t> split.set_start * SET_BLOCK


cdef inline bint goes_right(const Split* split, const uint8_t* sets, int64_t code) noexcept nogil:
    cdef uint16_t shift = not split.missing_left
    if split.set_blocks:
        check_index(code, 8 * SET_BLOCK * split.set_blocks)
        return set_of(split, sets)[code >> 3] >> (code & 7) & 1
    return exceeds(<uint16_t> code, shift, <uint16_t> (split.threshold - shift))


cdef inline void flag_right(
    const Split* split, const uint8_t* sets, const code_t* codes, int64_t n, uint8_t* flags
) noexcept nogil:
    """Non-zero for each code that goes right."""
    cdef int64_t i, done = 0
    cdef code_t shift = not split.missing_left
    cdef code_t limit = split.threshold - shift
    if not split.set_blocks:
        for i in range(n):
            flags[i] = exceeds(codes[i], shift, limit)
        return
    if code_t is uint8_t:
        done = in_set(codes, set_of(split, sets), n, flags)
    for i in range(done, n):
        flags[i] = goes_right(split, sets, codes[i])
