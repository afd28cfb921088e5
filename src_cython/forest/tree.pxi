# A tree's splits, and the one definition of which way a row goes.
#
# Uses base/common.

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
    else:
        done = in_large_set(codes, set_of(split, sets), split.set_blocks, n, flags)
    for i in range(done, n):
        flags[i] = goes_right(split, sets, codes[i])
