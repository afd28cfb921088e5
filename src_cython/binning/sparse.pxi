# The stored values of a sparse table, as one segment of keys for each column. A segment starts with
# one extra key, which stands for the entries that are not stored.
#
# Uses base/common, binning/keys.

cdef enum:
    SHORT_SEGMENT = 96  # up to which sorting by insertion is quicker than a call of NumPy


def segment_keys(values, starts, int64_t absent_key, int n_threads):
    """The keys of a Column of values, with `absent_key` put before each of the starts but the last."""
    cdef const Column* column = <const Column*> data_of(values, sizeof(Column), 1)
    cdef int64_t j, block, at, n = len(starts) - 1
    cdef const int64_t* start = int64s(starts, n + 1)
    result = empty(start[n] + n, np.int64)
    cdef int64_t* keys = int64s(result, start[n] + n)
    for j in prange(n, nogil=True, num_threads=team_for(start[n], n_threads), schedule="dynamic",
                    chunksize=4):
        keys[start[j] + j] = absent_key
        for block in range(blocks_in(start[j + 1] - start[j], BLOCK)):
            at = start[j] + block * BLOCK
            load_keys(column, NULL, at, min(BLOCK, start[j + 1] - at), keys + at + j + 1)
    return result


cdef bint sort_if_short(int64_t* keys, int64_t n) noexcept nogil:
    """Returns whether the keys are now in order."""
    cdef int64_t i, at, key
    for i in range(1, n):
        key, at = keys[i], i
        if key < keys[i - 1] and n > SHORT_SEGMENT:
            return False
        while at and key < keys[at - 1]:
            keys[at] = keys[at - 1]
            at -= 1
        keys[at] = key
    return True


def sort_short_segments(keys, offsets, int n_threads):
    """Returns a flag for each segment that is too long for that, and not in order."""
    cdef int64_t j, n = len(offsets) - 1
    cdef const int64_t* offset = int64s(offsets, n + 1)
    cdef int64_t* key = int64s(keys, offset[n])
    result = empty(n, bool)
    cdef uint8_t* unsorted = bytes_of(result, n)
    for j in prange(n, nogil=True, num_threads=team_for(offset[n], n_threads), schedule="dynamic",
                    chunksize=64):
        unsorted[j] = not sort_if_short(key + offset[j], offset[j + 1] - offset[j])
    return result
