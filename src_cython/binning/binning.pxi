# Turning keys into bins, by a search of each feature's edges. The values in regions (see edges.pxi)
# are then collected from their provisional bins, and the codes are revised without reading the other
# values again.
#
# Uses base/common, base/maths, binning/keys, binning/sparse, binning/edges, binning/bins.

cpdef enum Finding:
    UNSEEN_VALUE = 1  # a value other than the one that its bin was made for
    INFINITE_VALUE = 2
    MISSING_VALUE = 4


cdef inline int64_t bin_of(const int64_t* edges, int64_t n_edges, int64_t key) noexcept nogil:
    cdef int64_t half, at = 0
    while n_edges > 1:
        half = n_edges // 2
        at += half if edges[at + half - 1] < key else 0
        n_edges -= half
    return at + (edges[at] < key)


cdef void find_bins(
    const int64_t* edges, int64_t n_edges, const int64_t* keys, int64_t n, code_t* bins
) noexcept nogil:
    cdef int64_t[256 + 16 + 8] buffer
    cdef int64_t* fine = buffer + (-<int64_t> &buffer[0] & 63) // 8
    cdef int64_t* coarse = fine + 256
    cdef int64_t i, j, edge
    if code_t is uint8_t and 4 < n_edges <= 255 and 32 <= n <= BLOCK:
        i = search_edges(edges, n_edges, keys, n, <uint8_t*> bins)
        keys, bins, n = keys + i, bins + i, n - i
    if n_edges <= 4:
        for j in range(4):
            fine[j] = edges[j] if j < n_edges else INT64_MAX
        for i in range(n):
            edge = <int64_t> (fine[0] < keys[i]) + <int64_t> (fine[1] < keys[i])
            bins[i] = edge + <int64_t> (fine[2] < keys[i]) + <int64_t> (fine[3] < keys[i])
    elif n_edges > 255 and edges[n_edges - 1] == key_of(n_edges - 2):
        # These look like the edges of levels, in which value v is in bin v + 1.
        for i in range(n):
            j = 1 + <int64_t> from_bits(min(max(keys[i], 0), edges[n_edges - 1]))
            bins[i] = j if edges[j - 1] < keys[i] <= edges[j] else bin_of(edges, n_edges, keys[i])
    elif n_edges > 255 or n < 16:
        for i in range(n):
            bins[i] = bin_of(edges, n_edges, keys[i])
    else:  # a search tree of two levels, 16 wide
        memcpy(fine, edges, 8 * n_edges)
        for j in range(n_edges, n_edges // 16 * 16 + 16):
            fine[j] = INT64_MAX
        for j in range(16):
            coarse[j] = fine[16 * j + 15] if 16 * j + 15 < n_edges else INT64_MAX
        # Each level has its own loop. Together, their chain of instructions is too long to overlap.
        for i in range(n):
            bins[i] = 16 * count_below(coarse, keys[i]) if n_edges > 15 else 0
        for i in range(n):
            bins[i] += count_below(fine + bins[i], keys[i])


cdef uint8_t inspect_keys(
    const int64_t* keys, const code_t* bins, int64_t n, const int64_t* values, int64_t n_values
) noexcept nogil:
    """The Findings among the keys, given the value that each bin was made for."""
    cdef int64_t i, key, found = 0, first = values[0], last = values[n_values - 1]
    for i in range(n):
        key = keys[i]
        found |= <int64_t> (key == MISSING) * MISSING_VALUE
        found |= (<int64_t> (key == INFINITE_KEY) | <int64_t> (key == -INFINITE_KEY)) * INFINITE_VALUE
    if n_values <= 2:
        for i in range(n):
            key = keys[i]
            found |= <int64_t> (key != first) & <int64_t> (key != last) & <int64_t> (key != MISSING)
    elif first != MISSING:
        for i in range(n):
            found |= (keys[i] != values[max(bins[i], 1) - 1]) & (bins[i] != 0)
    return found


cdef struct Binner:
    const int64_t* edges
    const int64_t* offsets  # where each feature's edges start
    const int64_t* values  # for each edge, the value that its bin was made for; NULL reports no Findings
    const int64_t* features  # each column's feature
    int64_t code_size


cdef inline uint8_t bin_keys(
    const Binner* binner, int64_t column, const int64_t* keys, int64_t n, char* out
) noexcept nogil:
    cdef int64_t first = binner.offsets[binner.features[column]]
    cdef int64_t n_edges = binner.offsets[binner.features[column] + 1] - first
    if binner.code_size == 1:
        find_bins(binner.edges + first, n_edges, keys, n, <uint8_t*> out)
    else:
        find_bins(binner.edges + first, n_edges, keys, n, <uint16_t*> out)
    if binner.values == NULL:
        return 0
    if binner.code_size == 1:
        return inspect_keys(keys, <uint8_t*> out, n, binner.values + first, n_edges)
    return inspect_keys(keys, <uint16_t*> out, n, binner.values + first, n_edges)


cdef uint8_t bin_block(
    const Binner* binner, const Column* column, int64_t j, const int64_t* rows, int64_t start,
    int64_t n, char* out,
) noexcept nogil:
    cdef int64_t[BLOCK] keys
    load_keys(column, rows, start, n, keys)
    return bin_keys(binner, j, keys, n, out)


cdef Binner binner_for(edges, features, int64_t code_size) except *:
    cdef int64_t n_edges = len(edges.keys)
    return Binner(
        int64s(edges.keys, n_edges), int64s(edges.offsets, len(edges.offsets)),
        int64s(edges.values, n_edges), int64s(features, len(features)), code_size)


def bin_columns(columns, features, rows, int64_t n_rows, edges, out, int n_threads):
    """Write each column's bins to its row of `out`, and return each column's Findings."""
    cdef Binner binner = binner_for(edges, features, out.itemsize)
    cdef int64_t j, start, n_columns = len(features), stride = out.shape[1]
    cdef const Column* column = <const Column*> data_of(columns, sizeof(Column), n_columns)
    cdef const int64_t* chosen = int64s(rows, n_rows)
    cdef char* bins = <char*> data_of(out, binner.code_size, n_columns * max(stride, n_rows))
    cdef int team = team_for(n_rows * n_columns, n_threads)
    findings = np.zeros((team, n_columns + 64), np.uint8)
    cdef uint8_t* found = bytes_of(findings, findings.size)
    for start in prange(0, n_rows, BLOCK, nogil=True, num_threads=team, schedule="static"):
        for j in range(n_columns):
            found[threadid() * (n_columns + 64) + j] |= bin_block(
                &binner, column + j, j, chosen, start, min(BLOCK, n_rows - start),
                bins + (j * stride + start) * binner.code_size)
    return np.bitwise_or.reduce(findings)[:n_columns]


def bin_segments(values, starts, int64_t absent_key, features, edges, out, int n_threads):
    """Bin a Column that holds the stored values of sparse columns, which begin at `starts`.

    Returns each column's Findings, and the bin of the entries that it does not store.
    """
    cdef Binner binner = binner_for(edges, features, out.itemsize)
    cdef const Column* column = <const Column*> data_of(values, sizeof(Column), 1)
    cdef int64_t j, part, block, at, n_columns = len(features)
    cdef const int64_t* start = int64s(starts, n_columns + 1)
    cdef char* bins = <char*> data_of(out, binner.code_size, start[n_columns])
    findings, default_bins = np.zeros(n_columns, np.uint8), empty(n_columns, out.dtype)
    cdef uint8_t* found = bytes_of(findings, n_columns)
    cdef char* defaults = <char*> data_of(default_bins, binner.code_size, n_columns)
    cdef int team = team_for(start[n_columns], n_threads), n_parts = PARTS_PER_THREAD * team
    for part in prange(n_parts, nogil=True, num_threads=team, schedule="dynamic"):
        for j in range(first_segment(start, n_columns, part, n_parts),
                       first_segment(start, n_columns, part + 1, n_parts)):
            found[j] = bin_keys(&binner, j, &absent_key, 1, defaults + j * binner.code_size)
            for block in range(blocks_in(start[j + 1] - start[j], BLOCK)):
                at = start[j] + block * BLOCK
                found[j] |= bin_block(&binner, column, j, NULL, at, min(BLOCK, start[j + 1] - at),
                                      bins + at * binner.code_size)
    return findings, default_bins


# A value in the provisional bin of a region.
cdef struct Found:
    int64_t region
    int64_t position  # among its column's codes, or -1 for the zeros that a sparse column leaves out
    int64_t key
    int64_t count  # of the rows that it stands for

FOUND = int64_record("region position key count")


cdef int64_t find_code(const code_t* codes, int64_t n, code_t code, int64_t* rows) noexcept nogil:
    """Count the rows that have a rare code, and list them unless `rows` is NULL."""
    cdef int64_t i, block, start, count = 0
    cdef code_t matches
    for block in range(blocks_in(n, 64)):
        start, matches = 64 * block, 1
        if start + 64 <= n:  # a vector loop rules out most blocks
            matches = 0
            for i in range(64):
                matches |= codes[start + i] == code
        if matches:
            for i in range(start, min(start + 64, n)):
                if codes[i] == code:
                    if rows != NULL:
                        rows[count] = i
                    count += 1
    return count


cdef inline int64_t find_bin(const BinColumn* column, int64_t bin, int64_t* rows) noexcept nogil:
    if column.code_size == 1:
        return find_code(<const uint8_t*> column.codes, column.length, <uint8_t> bin, rows)
    return find_code(<const uint16_t*> column.codes, column.length, <uint16_t> bin, rows)


def collect_regions(binned, columns, rows, regions, int n_threads):
    """How many stored codes lie in each region, then their positions and keys, region by region.

    `columns` hold the values beside the codes. Dense ones were binned at `rows`, if it is given.
    """
    cdef int64_t i, j, row, n = len(regions)
    cdef const Region* region = <const Region*> data_of(regions, sizeof(Region), n)
    cdef const Column* column = <const Column*> data_of(columns, sizeof(Column), len(columns))
    cdef const BinColumn* bins = <const BinColumn*> data_of(
        binned.columns, sizeof(BinColumn), len(columns))
    cdef const int64_t* chosen = int64s(rows, binned.n_rows)
    cdef int team = team_for(n * binned.n_rows // 16, n_threads)
    sizes = np.zeros(n + 1, np.int64)
    cdef int64_t* size = int64s(sizes, n + 1)
    for j in prange(n, nogil=True, num_threads=team, schedule="dynamic"):
        size[j + 1] = find_bin(bins + region[j].feature, region[j].bin, NULL)
    offsets = sizes.cumsum()
    cdef const int64_t* offset = int64s(offsets, n + 1)
    position_array, key_array = np.empty((2, offset[n]), np.int64)
    cdef int64_t* positions = int64s(position_array, offset[n])
    cdef int64_t* keys = int64s(key_array, offset[n])
    for j in prange(n, nogil=True, num_threads=team, schedule="dynamic"):
        if size[j + 1]:
            find_bin(bins + region[j].feature, region[j].bin, positions + offset[j])
        for i in range(offset[j], offset[j + 1]):
            row = positions[i]
            if chosen != NULL and bins[region[j].feature].rows == NULL:
                row = chosen[row]
            keys[i] = load_key(column + region[j].feature, row)
    return sizes[1:], position_array, key_array


cdef void shift_codes(code_t* codes, int64_t n, const Region* regions, int64_t n_regions) noexcept nogil:
    """Move each code up by the edges that were added in the regions below it."""
    cdef code_t[4 * BLOCK] old
    cdef code_t* part
    cdef code_t bin, shift
    cdef int64_t i, j, block, size
    for block in range(blocks_in(n, 4 * BLOCK)):
        part, size = codes + 4 * BLOCK * block, min(4 * BLOCK, n - 4 * BLOCK * block)
        memcpy(old, part, size * sizeof(code_t))
        for j in range(n_regions):
            bin, shift = regions[j].bin, regions[j].added_edges  # a negative shift wraps around
            for i in range(size):
                part[i] += shift if old[i] > bin else 0


def revise_bins(binned, edges, regions, firsts, found, int n_threads):
    """Bring codes in line with the edges that replaced the provisional ones around the regions.

    `firsts` tells where each feature's regions start, and `found` holds the values inside them.
    """
    cdef int64_t i, j, code, n = len(firsts) - 1
    cdef BinColumn* bins = <BinColumn*> data_of(binned.columns, sizeof(BinColumn), len(binned.columns))
    cdef const Region* region = <const Region*> data_of(regions, sizeof(Region), len(regions))
    cdef const Found* value = <const Found*> data_of(found, sizeof(Found), len(found))
    cdef const int64_t* first = int64s(firsts, n + 1)
    cdef const int64_t* keys = int64s(edges.keys, len(edges.keys))
    cdef const int64_t* offset = int64s(edges.offsets, len(binned.columns) + 1)
    cdef int team = team_for(n * binned.n_rows // 16, n_threads)
    cdef BinColumn* column
    for j in prange(n, nogil=True, num_threads=team, schedule="dynamic"):
        i = region[first[j]].feature
        column = bins + i
        if column.code_size == 1:
            shift_codes(<uint8_t*> column.codes, column.length, region + first[j], first[j + 1] - first[j])
        else:
            shift_codes(<uint16_t*> column.codes, column.length, region + first[j], first[j + 1] - first[j])
        if column.default_bin:  # it is 0 in a dense column, and the bin of zero in a sparse one
            column.default_bin = bin_of(keys + offset[i], offset[i + 1] - offset[i], 0)
    for i in range(len(found)):
        j = region[value[i].region].feature
        code = bin_of(keys + offset[j], offset[j + 1] - offset[j], value[i].key)
        if value[i].position < 0:
            continue
        if bins[j].code_size == 1:
            (<uint8_t*> bins[j].codes)[value[i].position] = code
        else:
            (<uint16_t*> bins[j].codes)[value[i].position] = code
