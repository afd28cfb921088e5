# Bin edges from sorted keys. A key's bin is the number of edges below it, and the first edge is
# always MISSING, so bin 0 holds the missing values alone.
#
# Few distinct values get a bin each. Otherwise the infinities, and values common enough to fill a
# bin, get their own, and the other bins hold about equal numbers of rows.


cdef inline int64_t edge_between(int64_t low, int64_t high, int64_t kind) noexcept nogil:
    """A key in [low, high), halfway between the values where that is possible."""
    if kind != FLOAT_KEY:
        return low + <int64_t> ((<uint64_t> high - <uint64_t> low) // 2)
    if high == INFINITE_KEY:
        return high - 1
    cdef int64_t middle = key_of(value_at(low) / 2 + value_at(high) / 2)
    return middle if low <= middle < high else low


cdef int64_t count_runs(
    int64_t* keys, const int64_t* repeats, int64_t n, int64_t zeros, int64_t* counts
) noexcept nogil:
    """Collapse sorted keys to the distinct ones that are present, and return their number."""
    cdef int64_t i, n_values = 0, count = 0, key
    for i in range(n):
        count += repeats[i] if repeats != NULL else 1
        if i + 1 == n or keys[i + 1] != keys[i]:
            key = keys[i]
            count += zeros if key == 0 else 0
            keys[n_values], counts[n_values] = key, count
            if count > 0 and key != MISSING:
                n_values += 1
            count = 0
    return n_values


cdef int64_t balance_bins(
    const int64_t* keys, const int64_t* counts, int64_t n, int64_t max_bins, int64_t kind,
    bint infinite, int64_t* edges,
) noexcept nogil:
    """Write the inner edges for more distinct values than bins, and return their number."""
    infinite = infinite and max_bins > 2
    cdef int64_t i, n_edges = 0, n_bins = max_bins - 2 * infinite
    cdef int64_t first = infinite and keys[0] == -INFINITE_KEY
    cdef int64_t stop = n - (infinite and keys[n - 1] == INFINITE_KEY)
    cdef int64_t heavy = INT64_MAX, light_rows = 0, light_bins = n_bins, filled = 0
    for _ in range(3):  # each heavy value set aside lowers the bar for the others
        if light_rows > 0 and light_bins > 0:
            heavy = max(2, blocks_in(light_rows, light_bins))
        light_rows, light_bins = 0, n_bins
        for i in range(first, stop):
            light_rows += counts[i] if counts[i] < heavy else 0
            light_bins -= counts[i] >= heavy
        if light_bins == n_bins and heavy < INT64_MAX:
            break
    cdef bint full, few_heavy = 4 * light_bins >= 3 * n_bins
    cdef double target = <double> light_rows / max(light_bins, 1)
    if infinite:
        edges[0] = -INFINITE_KEY
        n_edges = 1
    for i in range(first, stop - 1):
        if n_edges - infinite == n_bins - 1:
            break
        if counts[i] < heavy:
            filled += counts[i]
            if counts[i + 1] < heavy:
                full = filled + counts[i + 1] / 2. >= target  # whichever cut is nearer the target
            else:
                full = filled >= target / 2 or (few_heavy and light_bins > 1)
            if not full:
                continue
            light_bins -= 1
        light_rows -= filled
        filled, target = 0, <double> light_rows / max(light_bins, 1)
        edges[n_edges] = edge_between(keys[i], keys[i + 1], kind)
        n_edges += 1
    if infinite:
        edges[n_edges] = INFINITE_KEY - 1
    return n_edges + infinite


def find_edges(sorted_keys, offsets, kinds, infinite, int64_t max_bins, zeros=None, repeats=None):
    """Edges for each segment of keys, which are overwritten.

    `infinite` flags the segments that must keep bins for the infinities. `zeros` adds to each
    one's count of key 0, and `repeats` is how often each key counts.

    Returns all edges, how many each segment has, and the value that each bin holds: MISSING for
    a segment whose values outnumber its bins.
    """
    cdef int64_t i, j, n_values, n = len(kinds), size = len(sorted_keys), used = 0
    cdef const int64_t* offset = int64s(offsets, n + 1)
    cdef const int64_t* extra = int64s(zeros, n)
    cdef const int64_t* repeat = int64s(repeats, size)
    cdef const uint8_t* has_infinity = bytes_of(infinite, n)
    cdef const int64_t* kind = int64s(kinds, n)
    cdef int64_t* all_keys = int64s(sorted_keys, size)
    cdef int64_t* keys
    lengths = np.diff(offsets)
    cdef int64_t room = np.clip(lengths, 1, max_bins).sum()
    edge_array, value_array = np.full(room, MISSING), np.full(room, MISSING)
    count_array, size_array = np.empty(lengths.max(initial=0), np.int64), np.empty(n, np.int64)
    cdef int64_t* edges = int64s(edge_array, room)
    cdef int64_t* values = int64s(value_array, room)
    cdef int64_t* counts = int64s(count_array, len(count_array))
    cdef int64_t* n_edges = int64s(size_array, n)
    with nogil:
        for j in range(n):
            keys = all_keys + offset[j]
            n_values = count_runs(keys, repeat + offset[j] if repeat != NULL else NULL,
                                  offset[j + 1] - offset[j], extra[j] if extra != NULL else 0, counts)
            if n_values > max_bins:
                n_edges[j] = 1 + balance_bins(
                    keys, counts, n_values, max_bins, kind[j], has_infinity[j], edges + used + 1)
            else:
                n_edges[j] = max(n_values, 1)
                memcpy(values + used, keys, 8 * n_values)
                for i in range(1, n_values):
                    edges[used + i] = edge_between(keys[i - 1], keys[i], kind[j])
            used += n_edges[j]
            check_index(used - 1, room)
    return edge_array[:used], size_array, value_array[:used]
