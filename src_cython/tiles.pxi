# Columns of bins to the row-major tiles that histograms read, and the joint codes of bundles.


def observed_pairs(first, second, int n_threads):
    """A 256 x 256 table of which pairs of codes occur in two byte columns."""
    cdef int64_t i, n = len(first)
    cdef const uint8_t* a = bytes_of(first, n)
    cdef const uint8_t* b = bytes_of(second, n)
    cdef int worker, team = team_for(n // (4 * n_threads), n_threads)
    tables = np.zeros((team, 256, 256), np.uint8)
    cdef uint8_t* seen = bytes_of(tables, team * 65536)
    for worker in prange(team, nogil=True, num_threads=team, schedule="static"):
        for i in range(share(n, worker, team), share(n, worker + 1, team)):
            seen[worker * 65536 + b[i] * 256 + a[i]] = 1
    return tables.max(axis=0).T


def join_codes(first, second, table, int n_threads):
    """`table[second, first]` for a 256 x 256 table of bytes."""
    cdef int64_t i, n = len(first)
    cdef const uint8_t* a = bytes_of(first, n)
    cdef const uint8_t* b = bytes_of(second, n)
    cdef const uint8_t* joint = bytes_of(table, 65536)
    result = np.empty(n, np.uint8)
    cdef uint8_t* out = bytes_of(result, n)
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        out[i] = joint[b[i] * 256 + a[i]]
    return result


cdef inline void interleave(
    const code_t* lane, int64_t n, code_t* out, int64_t row_size
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        out[i * row_size] = lane[i]


def pack_tile(list lanes, int64_t row_size, int n_threads):
    """The columns side by side, each row padded to row_size codes."""
    cdef int64_t j, start, width = len(lanes), n = len(lanes[0]), code_size = lanes[0].itemsize
    cdef size_t[32] lane
    if not width <= row_size <= 32:
        raise ValueError(f"Cannot pack {width} lanes into rows of {row_size}.")
    for j in range(width):
        lane[j] = <size_t> data_of(lanes[j], code_size, n)
    tile = aligned_zeros(n * row_size, lanes[0].dtype)
    cdef void* out = data_of(tile, code_size, n * row_size)
    cdef int team = team_for(n * width, n_threads)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        for j in range(width):
            if code_size == 1:
                interleave(<const uint8_t*> lane[j] + start, min(BLOCK, n - start),
                           <uint8_t*> out + start * row_size + j, row_size)
            else:
                interleave(<const uint16_t*> lane[j] + start, min(BLOCK, n - start),
                           <uint16_t*> out + start * row_size + j, row_size)
    return tile
