# Packing columns of bins into the tiles that histograms read, and joining columns into bundles.
#
# Uses base/common, binning/bins, grower/layout.


def observed_pairs(first, second, int n_threads):
    """A 256 x 256 table of which pairs of codes occur in two byte columns."""
    cdef int64_t i, n = len(first)
    cdef const uint8_t* a = bytes_of(first, n)
    cdef const uint8_t* b = bytes_of(second, n)
    table = np.zeros((256, 256), np.uint8)
    cdef uint8_t* seen = bytes_of(table, 65536)
    for i in prange(n, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        if not seen[b[i] * 256 + a[i]]:  # threads share the table, so they write to it only for news
            seen[b[i] * 256 + a[i]] = 1
    return table.T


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
    cdef size_t[TILE_LANES] lane
    if not width <= row_size <= TILE_LANES:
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


cdef inline void place(int64_t* ends, uint32_t* cells, int64_t row, int64_t cell) noexcept nogil:
    if cells != NULL:
        cells[ends[row]] = cell
    ends[row] += 1


cdef void place_entries(
    const Bins* bins, const Feature* feature, int64_t start, int64_t stop, int64_t* ends,
    uint32_t* cells,
) noexcept nogil:
    """Append the feature's cell to each row where it is not implied. With no `cells`, only count."""
    cdef uint32_t[BLOCK + 1] rows
    cdef const BinColumn* column = bins.columns + feature.number
    cdef int64_t i, n, implied = feature.implied_bin
    if column.rows != NULL:
        for i in range(first_stored(column, start), first_stored(column, stop)):
            place(ends, cells, column.rows[i], feature.source + stored_code(column, i))
        return
    while start < stop:
        n = 0
        for i in range(start, min(start + BLOCK, stop)):
            rows[n] = i
            n += stored_code(column, i) != implied
        for i in range(n):
            place(ends, cells, rows[i], feature.source + stored_code(column, rows[i]))
        start += BLOCK


def pack_sparse_tile(binned, features, int64_t block_rows, int n_threads):
    """Where each row's cells start, and the cells, for features that have an implied bin."""
    cdef Bins bins = bins_of(binned)
    cdef int64_t f, part, n = bins.n_rows, n_features = len(features)
    cdef const Feature* feature = <const Feature*> data_of(features, sizeof(Feature), n_features)
    cdef int64_t n_parts = blocks_in(n, block_rows * n_threads) * n_threads
    starts = np.zeros(n + 1, np.int64)
    cdef int64_t* ends = int64s(starts, n + 1) + 1
    cdef uint32_t* out = NULL
    for filling in (False, True):
        if filling:
            cells = np.empty(starts.sum(), np.uint32)
            starts[1:] = np.cumsum(starts[:-1])
            out = <uint32_t*> int32s(cells, len(cells))
        for part in prange(n_parts, nogil=True, num_threads=n_threads, schedule="static"):
            for f in range(n_features):
                place_entries(&bins, feature + f, share(n, part, n_parts),
                              share(n, part + 1, n_parts), ends, out)
    return starts, cells
