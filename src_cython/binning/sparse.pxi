# Sparse matrices: turning rows into columns, choosing rows, and reading the columns' sorted keys.
# A matrix is given as SciPy's three arrays, with starts of 64 bits and indices of 32.
#
# Uses base/common, binning/keys.

cdef enum:
    SHORT_SEGMENT = 96  # up to which sorting by insertion is quicker than a call of NumPy
    PARTS_PER_THREAD = 8

cdef struct Compressed:
    char* values
    int64_t value_size
    int32_t* indices
    int64_t* starts


cdef Compressed compressed(values, indices, starts) except *:
    cdef int64_t n_entries = len(indices)
    return Compressed(<char*> data_of(values, values.itemsize, n_entries), values.itemsize,
                      int32s(indices, n_entries), int64s(starts, len(starts)))


cdef inline int64_t first_segment(
    const int64_t* starts, int64_t n, int64_t part, int64_t n_parts
) noexcept nogil:
    """Where a part begins, when n rows or columns are cut into parts of equal work."""
    cdef int64_t middle, low = 0, high = n, work = share(starts[n] + 16 * n, part, n_parts)
    while low < high:
        middle = (low + high) // 2
        if starts[middle] + 16 * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void copy_entry(
    Compressed source, int64_t i, Compressed target, int64_t at, int32_t index
) noexcept nogil:
    cdef int64_t size = source.value_size
    target.indices[at] = index
    if size == 4:
        memcpy(target.values + 4 * at, source.values + 4 * i, 4)
    elif size == 8:
        memcpy(target.values + 8 * at, source.values + 8 * i, 8)
    elif size == 1:
        target.values[at] = source.values[i]
    else:
        memcpy(target.values + size * at, source.values + size * i, size)


cdef bint count_columns(Compressed matrix, int64_t first, int64_t stop, int64_t* counts) noexcept nogil:
    """Count the entries of some rows by column. Returns whether any row's columns fail to ascend."""
    cdef int64_t row, i
    cdef int32_t previous
    cdef bint unordered = False
    for row in range(first, stop):
        previous = -1
        for i in range(matrix.starts[row], matrix.starts[row + 1]):
            unordered |= matrix.indices[i] <= previous
            previous = matrix.indices[i]
            counts[previous] += 1
    return unordered


cdef void scatter_rows(
    Compressed matrix, int64_t first, int64_t stop, int64_t* ends, Compressed out
) noexcept nogil:
    cdef int64_t row, i, at
    for row in range(first, stop):
        for i in range(matrix.starts[row], matrix.starts[row + 1]):
            at = ends[matrix.indices[i]]
            ends[matrix.indices[i]] = at + 1
            copy_entry(matrix, i, out, at, row)


def transpose_rows(values, indices, starts, int64_t n_columns, int n_threads):
    """A valid CSR matrix as CSC, with sorted rows, and whether it may have duplicate entries."""
    cdef Compressed matrix = compressed(values, indices, starts)
    cdef int64_t part, j, count, unordered = 0, n_rows = len(starts) - 1, size = len(indices)
    cdef int team = team_for(size, n_threads)
    cdef int64_t n_parts = max(1, min(team, size // (2 * n_columns)))  # each counts every column
    result = empty(size, values.dtype), empty(size, np.int32), np.zeros(n_columns + 1, np.int64)
    cdef Compressed out = compressed(result[0], result[1], result[2])
    end_array = np.zeros((n_parts, n_columns), np.int64)
    cdef int64_t* ends = int64s(end_array, n_parts * n_columns)
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="static"):
        unordered += count_columns(matrix, first_segment(matrix.starts, n_rows, part, n_parts),
                                   first_segment(matrix.starts, n_rows, part + 1, n_parts),
                                   ends + part * n_columns)
    size = 0
    for j in range(n_columns):
        for part in range(n_parts):
            count = ends[part * n_columns + j]
            ends[part * n_columns + j], size = size, size + count
        out.starts[j + 1] = size
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="static"):
        scatter_rows(matrix, first_segment(matrix.starts, n_rows, part, n_parts),
                     first_segment(matrix.starts, n_rows, part + 1, n_parts), ends + part * n_columns, out)
    return result, unordered > 0


cdef int64_t count_kept(Compressed matrix, int64_t j, const uint8_t* is_kept) noexcept nogil:
    cdef int64_t i, count = 0
    for i in range(matrix.starts[j], matrix.starts[j + 1]):
        count += is_kept[matrix.indices[i]]
    return count


cdef void copy_kept(Compressed matrix, int64_t j, const int32_t* new_rows, Compressed out) noexcept nogil:
    """Every entry is written, and one that is not kept is then overwritten, which needs no branch."""
    cdef int64_t i = matrix.starts[j], at = out.starts[j], stop = out.starts[j + 1]
    cdef int32_t row
    while at < stop:
        row = new_rows[matrix.indices[i]]
        copy_entry(matrix, i, out, at, row - 1)
        i, at = i + 1, at + (row > 0)


def take_sparse_rows(values, indices, starts, int64_t n_rows, rows, int n_threads):
    """Some strictly ascending rows of a valid CSC matrix."""
    cdef Compressed matrix = compressed(values, indices, starts)
    cdef int64_t i, j, part, n_columns = len(starts) - 1, n = len(rows)
    cdef const int64_t* chosen = int64s(rows, n)
    cdef int team = team_for(len(indices), n_threads), n_parts = PARTS_PER_THREAD * team
    new_array, kept_array = np.zeros(n_rows, np.int32), np.zeros(n_rows, np.uint8)
    new_starts = np.zeros(n_columns + 1, np.int64)
    cdef int32_t* new_rows = int32s(new_array, n_rows)  # counted from 1
    cdef uint8_t* is_kept = bytes_of(kept_array, n_rows)
    cdef int64_t* sizes = int64s(new_starts, n_columns + 1) + 1
    for i in prange(n, nogil=True, num_threads=team, schedule="static"):
        check_index(chosen[i], n_rows)
        new_rows[chosen[i]], is_kept[chosen[i]] = i + 1, True
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="dynamic"):
        for j in range(first_segment(matrix.starts, n_columns, part, n_parts),
                       first_segment(matrix.starts, n_columns, part + 1, n_parts)):
            sizes[j] = count_kept(matrix, j, is_kept)
    size = new_starts.cumsum(out=new_starts)[n_columns]
    result = empty(size, values.dtype), empty(size, np.int32), new_starts
    cdef Compressed out = compressed(result[0], result[1], new_starts)
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="dynamic"):
        for j in range(first_segment(matrix.starts, n_columns, part, n_parts),
                       first_segment(matrix.starts, n_columns, part + 1, n_parts)):
            copy_kept(matrix, j, new_rows, out)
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


def segment_keys(values, starts, int64_t absent_key):
    """The keys of the segments of a Column, each with an `absent_key` for what it does not store.

    Also returns a flag for each segment that was too long to sort here, and is not in order.
    """
    cdef const Column* column = <const Column*> data_of(values, sizeof(Column), 1)
    cdef int64_t j, block, at, n = len(starts) - 1
    cdef const int64_t* start = int64s(starts, n + 1)
    key_array, flag_array = empty(start[n] - start[0] + n, np.int64), empty(n, bool)
    cdef int64_t* keys = int64s(key_array, len(key_array))
    cdef uint8_t* unsorted = bytes_of(flag_array, n)
    with nogil:
        for j in range(n):
            keys[0] = absent_key
            for block in range(blocks_in(start[j + 1] - start[j], BLOCK)):
                at = start[j] + block * BLOCK
                load_keys(column, NULL, at, min(BLOCK, start[j + 1] - at), keys + 1 + block * BLOCK)
            unsorted[j] = not sort_if_short(keys, start[j + 1] - start[j] + 1)
            keys += start[j + 1] - start[j] + 1
    return key_array, flag_array
