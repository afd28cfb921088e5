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


# One worker's share of packing a sparse tile.
cdef struct Packer:
    const Bins* bins
    const Feature* features
    int64_t n_features
    int64_t block_rows
    int64_t first_row
    int64_t stop_row
    int64_t* ends  # of each row's entries so far
    uint32_t* cursors  # for each sparse column, its first stored code that has yet to be placed


cdef inline int64_t padded(int64_t n_entries) noexcept nogil:
    return (n_entries + CHUNK - 1) & -CHUNK


cdef inline void place(int64_t* ends, entry_t* entries, int64_t row, int64_t cell) noexcept nogil:
    cdef int64_t at = ends[row]
    if entries != NULL:
        entries[at] = cell
    ends[row] = at + 1


cdef inline void place_feature(
    const Packer* packer, int64_t f, int64_t start, int64_t stop, entry_t* entries
) noexcept nogil:
    """Append the feature's cell to each row where it is not implied. With no `entries`, only count."""
    cdef uint32_t[BLOCK + 1] rows
    cdef const Feature* feature = packer.features + f
    cdef BinColumn column = packer.bins.columns[feature.number]
    cdef int64_t* ends = packer.ends
    cdef int64_t i, n, implied = feature.implied_bin, source = feature.source
    if column.rows != NULL:
        i = packer.cursors[f]
        while i < column.length and column.rows[i] < stop:
            place(ends, entries, column.rows[i], source + stored_code(&column, i))
            i += 1
        packer.cursors[f] = i
        return
    while start < stop:
        n = 0
        for i in range(start, min(start + BLOCK, stop)):
            rows[n] = i
            n += stored_code(&column, i) != implied
        for i in range(n):
            place(ends, entries, rows[i], source + stored_code(&column, rows[i]))
        start += BLOCK


cdef inline void place_features(
    const Packer* packer, int64_t start, int64_t stop, entry_t* entries
) noexcept nogil:
    cdef const BinColumn* ahead
    cdef int64_t f, later
    for f in range(packer.n_features):
        later = min(f + 8, packer.n_features - 1)
        ahead = packer.bins.columns + packer.features[later].number
        if ahead.rows != NULL:
            prefetch(ahead.rows + packer.cursors[later])
            prefetch(ahead.codes + packer.cursors[later] * ahead.code_size)
        place_feature(packer, f, start, stop, entries)


cdef int64_t count_entries(const Packer* packer, uint32_t* first_cursors) noexcept nogil:
    """Leave each row's count in `ends`, and return the padded total."""
    cdef const BinColumn* column
    cdef int64_t i, total = 0, start = packer.first_row, step = 8 * packer.block_rows
    for i in range(packer.n_features):
        column = packer.bins.columns + packer.features[i].number
        first_cursors[i] = first_if_even(column, packer.bins.n_rows, start) if column.rows != NULL else 0
    memcpy(packer.cursors, first_cursors, 4 * packer.n_features)
    while start < packer.stop_row:
        place_features(packer, start, min(start + step, packer.stop_row), <uint16_t*> NULL)
        start += step
    memcpy(packer.cursors, first_cursors, 4 * packer.n_features)
    for i in range(packer.first_row, packer.stop_row):
        total += padded(packer.ends[i])
    return total


cdef void fill_entries(const Packer* packer, int64_t at, entry_t* entries) noexcept nogil:
    """Write the rows from position `at` on, and turn their counts into their ends."""
    cdef int64_t* ends = packer.ends
    cdef int64_t i, j, size, stop, block_start, start = packer.first_row
    while start < packer.stop_row:
        stop, block_start = min(start + packer.block_rows, packer.stop_row), at
        for i in range(start, stop):
            size = padded(ends[i])
            ends[i], at = at, at + size
        for i in range(block_start // CHUNK, at // CHUNK):  # a chunk's first place is never left over
            for j in range(CHUNK):
                entries[i * CHUNK + j] = j
        place_features(packer, start, stop, entries)
        for i in range(start, stop):
            ends[i] = padded(ends[i])
        start = stop


def pack_sparse_tile(binned, features, int64_t n_cells, int64_t block_rows, int n_threads):
    """Where each row's entries start, and the entries, for features that have an implied bin."""
    cdef Bins bins = bins_of(binned)
    cdef int64_t part, n = bins.n_rows, n_features = len(features)
    cdef const Feature* feature = <const Feature*> data_of(features, sizeof(Feature), n_features)
    cdef int team = team_for(n + n_features, n_threads)
    starts, cursor_array = np.zeros(n + 1, np.int64), empty((team, 2, n_features), np.uint32)
    packer_array, size_array = empty((team, sizeof(Packer)), np.uint8), np.zeros(team + 1, np.int64)
    cdef Packer* packers = <Packer*> bytes_of(packer_array, packer_array.size)
    cdef uint32_t* cursors = <uint32_t*> int32s(cursor_array, cursor_array.size)
    cdef int64_t* ends = int64s(starts, n + 1) + 1
    cdef int64_t* sizes = int64s(size_array, team + 1)
    for part in prange(team, nogil=True, num_threads=team, schedule="static"):
        packers[part] = Packer(&bins, feature, n_features, block_rows, share(n, part, team),
                               share(n, part + 1, team), ends, cursors + 2 * part * n_features)
        sizes[part + 1] = count_entries(packers + part, cursors + (2 * part + 1) * n_features)
    size_array.cumsum(out=size_array)
    entries = empty(sizes[team], np.uint16 if has_short_entries(n_cells) else np.uint32)
    cdef void* out = data_of(entries, entries.itemsize, sizes[team])
    for part in prange(team, nogil=True, num_threads=team, schedule="static"):
        if has_short_entries(n_cells):
            fill_entries(packers + part, sizes[part], <uint16_t*> out)
        else:
            fill_entries(packers + part, sizes[part], <uint32_t*> out)
    return starts, entries
