# Finding bin edges from sorted keys. A key's bin is the number of edges below it, and the first edge
# is always MISSING, so bin 0 holds the missing values alone.
#
# Few distinct values get a bin each. Otherwise a column is cut in three steps:
# 1. at the infinities and at wide gaps, which sets sentinels and separate clusters apart;
# 2. in a ladder from each end, whose bins after the outermost start at a few rows and grow;
# 3. evenly in between, where a value that is common enough to fill a bin gets its own.
#
# A sample says too little about the thinnest rungs, and nothing about what lies in a gap or beyond
# its ends. Each such Region gets one provisional bin, and is cut once all of its rows are known.
#
# Uses base/common, binning/keys.

cdef enum:
    # The outermost bin also decides for all values beyond it, such as every later time. A few rows
    # would be too little evidence for that.
    END_ROWS = 20
    FIRST_RUNG_ROWS = 3
    BINS_PER_RUNG = 8  # so that each ladder takes at most an eighth of the bins
    BINS_PER_GAP = 32
    MAX_GAPS = 16
    BINS_PER_SPARE_EDGE = 32
    GAP_BLOCK = 16  # a gap is measured against the span of this many values beside it
    TRUSTED_ROWS = 24  # a rung with fewer rows of the sample is cut again from all rows
    SPARE_GAP_EDGES = 2  # kept for values in a gap that the sample missed
    SPARE_END_EDGES = 3  # kept for values beyond each end of the sample

cdef double MIN_GROWTH = 1.25, MAX_GROWTH = 2  # the ratio of a rung's rows to those of the one before
# A gap is wide beyond this many spans of a block. Smooth data has one in about 20 million values.
cdef double WIDE_GAP = 2

cdef enum Mark:
    CUT = 1  # an edge follows this value
    GAP = 2  # that edge lies in a wide gap
    THIN = 4  # this value is in a rung that the sample cannot be trusted with

# The distinct values of a column, or of a region, while they are being cut.
cdef struct Values:
    const int64_t* keys
    const int64_t* counts
    uint8_t* marks
    int64_t n
    int64_t kind
    int64_t edges_left

cdef struct Region:
    int64_t feature
    int64_t bin
    int64_t low  # the sampled key just below the region, or MISSING at the column's end
    int64_t high  # the sampled key just above it, or MISSING
    int64_t max_edges
    int64_t step  # its ladder climbs up the keys (1) or down them (-1); 0 in a gap
    int64_t added_edges  # once it is cut, how many more edges it has than it had provisionally

REGION = int64_record("feature bin low high max_edges step added_edges")

# What is left for the even bins, once each heavy value has a bin of its own.
cdef struct LightShare:
    int64_t heavy  # the count from which a value is heavy
    int64_t rows
    int64_t bins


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


cdef inline void cut_after(Values* values, int64_t i, uint8_t mark) noexcept nogil:
    if values.edges_left > 0 and not values.marks[i] & CUT:
        values.marks[i] |= CUT | mark
        values.edges_left -= 1


cdef inline int64_t next_mark(const Values* values, int64_t i) noexcept nogil:
    """The first marked value from i on, or else the last value."""
    cdef uint64_t word
    while i + 8 < values.n:
        memcpy(&word, values.marks + i, 8)
        if word:
            break
        i += 8
    while i < values.n - 1 and not values.marks[i]:
        i += 1
    return i


cdef inline double distance(const Values* values, int64_t i, int64_t j) noexcept nogil:
    """Half the difference from value i up to value j, since the whole could overflow."""
    if values.kind == FLOAT_KEY:
        return value_at(values.keys[j]) / 2 - value_at(values.keys[i]) / 2
    return <double> (<uint64_t> values.keys[j] - <uint64_t> values.keys[i]) / 2


cdef void cut_infinities(Values* values) noexcept nogil:
    if values.kind == FLOAT_KEY and values.keys[0] == -INFINITE_KEY:
        cut_after(values, 0, GAP)
    if values.kind == FLOAT_KEY and values.keys[values.n - 1] == INFINITE_KEY:
        cut_after(values, values.n - 2, GAP)


cdef int64_t widest_gap(const Values* values, bint relative) noexcept nogil:
    """The value before the widest gap that is not yet cut, or -1.

    A `relative` width is in spans of the denser block of values beside it, and must be wide.
    """
    cdef int64_t i, block, start, stop, best = -1, last = values.n - 1
    cdef double unit = 1, widest = WIDE_GAP if relative else 0
    for block in range(blocks_in(last, GAP_BLOCK)):
        start, stop = block * GAP_BLOCK, min((block + 1) * GAP_BLOCK, last)
        if relative:
            unit = distance(values, start - GAP_BLOCK, start) if block > 0 else INFINITY
            if stop + GAP_BLOCK <= last:
                unit = min(unit, distance(values, stop, stop + GAP_BLOCK))
        if distance(values, start, stop) > widest * unit:
            for i in range(start, stop):
                if distance(values, i, i + 1) > widest * unit and not values.marks[i] & CUT:
                    best, widest = i, distance(values, i, i + 1) / unit
    return best


cdef void cut_gaps(Values* values, int64_t max_gaps, bint relative) noexcept nogil:
    cdef int64_t i
    for _ in range(max_gaps):
        i = widest_gap(values, relative)
        if i < 0:
            break
        cut_after(values, i, GAP)


cdef int64_t cut_ladder(
    Values* values, int64_t step, int64_t n_rungs, double end_rows, double width, double growth,
    int64_t trusted,
) noexcept nogil:
    """Cut growing bins from the low end (step 1) or the high one (-1). Returns the values passed.

    The first rung reaches at least `end_rows` from the end. A run of ties takes one rung however
    long it is, so the tail behind it is still cut finely.
    """
    cdef int64_t i, j, before, seen, passed = 0, filled = 0
    for seen in range(1, values.n):
        if n_rungs == 0:
            break
        i = seen - 1 if step > 0 else values.n - seen
        before = min(i, i + step)
        filled += values.counts[i]
        if not values.marks[before] & CUT:
            if filled + values.counts[i + step] / 2. < max(width, end_rows):
                continue
            cut_after(values, before, 0)
            n_rungs -= 1
            width *= growth
        if filled < trusted:
            for j in range(seen - passed):
                values.marks[i - j * step] |= THIN
        passed, filled, end_rows = seen, 0, end_rows - filled
    return passed


cdef LightShare light_share(const int64_t* counts, int64_t n, int64_t n_bins) noexcept nogil:
    cdef int64_t i, heavy = INT64_MAX, rows = 0, bins = n_bins, largest = 0
    for i in range(n):
        rows += counts[i]
        largest = max(largest, counts[i])
    for _ in range(2):  # each heavy value set aside lowers the bar for the others
        if rows > 0 and bins > 0:
            heavy = max(2, blocks_in(rows, bins))
        if largest < heavy:
            break
        rows, bins = 0, n_bins
        for i in range(n):
            rows += counts[i] if counts[i] < heavy else 0
            bins -= counts[i] >= heavy
    return LightShare(heavy, rows, bins)


cdef inline int64_t skip_light(
    const int64_t* counts, int64_t i, int64_t stop, int64_t limit, int64_t* filled
) noexcept nogil:
    """Add values to a bin 16 at a time, while even the next one would leave it under the limit."""
    cdef int64_t j, rows
    while i + 16 < stop:
        rows = filled[0]
        for j in range(16):
            rows += counts[i + j]
        if rows + counts[i + 16] >= limit:
            break
        i, filled[0] = i + 16, rows
    return i


cdef void cut_evenly(Values* values, int64_t first, int64_t stop) noexcept nogil:
    """Spend the edges that are left on the values from `first` to `stop`."""
    cdef const int64_t* counts = values.counts
    cdef int64_t i = first, filled = 0, n_bins = values.edges_left + 1, gap = first - 1
    cdef LightShare light = light_share(counts + first, stop - first, n_bins)
    cdef bint full, few_heavy = 4 * light.bins >= 3 * n_bins
    cdef double target = <double> light.rows / max(light.bins, 1)
    while i < stop - 1:
        if gap < i:
            gap = next_mark(values, i)
        if filled == 0:
            i = skip_light(counts, i, min(gap, stop - 1), min(<int64_t> target, light.heavy), &filled)
        full = True
        if counts[i] < light.heavy:
            filled += counts[i]
            if i < gap:
                if counts[i + 1] < light.heavy:
                    full = filled + counts[i + 1] / 2. >= target  # take the cut that is nearer the target
                else:
                    full = filled >= target / 2 or (few_heavy and light.bins > 1)
                light.bins -= full
        if full:
            light.rows -= filled
            filled, target = 0, <double> light.rows / max(light.bins, 1)
            cut_after(values, i, 0)
        i += 1


cdef inline double power(double base, int64_t exponent) noexcept nogil:
    """It multiplies, because `pow` may round differently on another machine."""
    cdef double result = 1
    for _ in range(exponent):
        result *= base
    return result


cdef void cut_column(Values* values, double sampled_share, int64_t spare_per_end) noexcept nogil:
    """Mark all cuts. With `spare_per_end` above 0, also mark thin rungs and keep edges for regions."""
    cdef int64_t max_bins = values.edges_left + 1, n_rungs = 0
    if max_bins > 2:
        cut_infinities(values)
    cut_gaps(values, min((max_bins + BINS_PER_GAP // 2) // BINS_PER_GAP, MAX_GAPS), True)
    if spare_per_end:
        # A common code at an end, such as -2, often has a rare one between it and the real values.
        if values.counts[0] >= TRUSTED_ROWS:
            cut_after(values, 0, GAP)
        if values.counts[values.n - 1] >= TRUSTED_ROWS:
            cut_after(values, values.n - 2, GAP)
        values.edges_left -= 2 * spare_per_end + SPARE_GAP_EDGES * (max_bins - 1 - values.edges_left)

    # The ladder is planned downwards from the width of an even bin. If it has too few rungs to
    # reach the first rung's width, it grows faster, and beyond MAX_GROWTH it starts wider.
    cdef LightShare light = light_share(values.counts, values.n, max_bins)
    cdef double width = <double> light.rows / max(light.bins, 1), growth = MIN_GROWTH
    cdef double narrowest = FIRST_RUNG_ROWS * sampled_share
    cdef double end_rows = min(END_ROWS * sampled_share, width)
    cdef int64_t max_rungs = max_bins // BINS_PER_RUNG if max_bins >= 2 * BINS_PER_RUNG else 0
    while growth < MAX_GROWTH and narrowest * power(growth, max_rungs) < width:
        growth += 1. / 64
    while n_rungs < max_rungs and width > narrowest:
        width /= growth
        n_rungs += 1
    cdef int64_t trusted = TRUSTED_ROWS if spare_per_end else 0
    cdef int64_t below = cut_ladder(values, 1, n_rungs, end_rows, width, growth, trusted)
    cdef int64_t above = cut_ladder(values, -1, n_rungs, end_rows, width, growth, trusted)
    cut_evenly(values, below, values.n - above)


cdef void cut_region(Values* values, const Region* region) noexcept nogil:
    """Mark a region's cuts. The values include its `low` and `high`, which stand for the bins beside it."""
    cdef int64_t outer = region.low if region.step > 0 else region.high
    cdef int64_t i, rows = 0, end_rows = END_ROWS if outer == MISSING else 0
    cut_infinities(values)
    if region.step == 0:
        cut_gaps(values, values.edges_left, False)
        return
    if region.low != MISSING:
        cut_after(values, 0, 0)
    if region.high != MISSING:
        cut_after(values, values.n - 2, 0)
    cut_gaps(values, blocks_in(values.edges_left, 4), True)
    for i in range(values.n):
        rows += values.counts[i]
    # Find the slowest growth at which the rungs, and the bin after them, hold all of the rows.
    cdef double growth = 1 + 1. / 64
    while values.edges_left and (
        FIRST_RUNG_ROWS * (power(growth, values.edges_left + 1) - 1) < rows * (growth - 1)
    ):
        growth *= 1 + 1. / 64
    cut_ladder(values, region.step, values.edges_left, end_rows, FIRST_RUNG_ROWS, growth, 0)


cdef int64_t write_edges(const Values* values, int64_t* edges) noexcept nogil:
    """Write an edge for each cut, and return their number."""
    cdef int64_t i = next_mark(values, 0), n_edges = 0
    while i < values.n - 1:
        edges[n_edges] = edge_between(values.keys[i], values.keys[i + 1], values.kind)
        i, n_edges = next_mark(values, i + 1), n_edges + 1
    return n_edges


cdef int64_t write_provisional_edges(
    const Values* values, int64_t feature, int64_t spare_per_end, int64_t* edges, Region** regions
) noexcept nogil:
    """Like `write_edges`, but each region is one bin, and is appended to `regions`."""
    cdef const int64_t* keys = values.keys
    cdef int64_t i, low = -1, high, n_edges = 0, n = values.n, max_edges
    cdef bint is_gap
    while low < n:
        high = low + 1
        while high < n and values.marks[high] & THIN:
            high += 1
        is_gap = low >= 0 and high == low + 1 and values.marks[low] & GAP
        if is_gap or low < 0 or high == n or high > low + 1:
            max_edges = spare_per_end * (<int64_t> (low < 0) + <int64_t> (high == n))
            for i in range(max(low, 0), high):
                max_edges += values.marks[i] & CUT
                max_edges += SPARE_GAP_EDGES if values.marks[i] & GAP else 0
            if low >= 0:
                edges[n_edges] = keys[low]
                n_edges += 1
            regions[0][0] = Region(
                feature, n_edges + 1, keys[low] if low >= 0 else MISSING,
                keys[high] if high < n else MISSING, max_edges,
                0 if is_gap else 1 if low + high < n else -1, 0)
            regions[0] += 1
            if high < n:
                edges[n_edges] = keys[high] - 1
                n_edges += 1
        else:
            edges[n_edges] = edge_between(keys[low], keys[high], values.kind)
            n_edges += 1
        low = next_mark(values, high)
    return n_edges


def find_edges(
    sorted_keys, offsets, kinds, int64_t max_bins, double sampled_share, zeros=None, repeats=None
):
    """Edges for each segment of keys, which are overwritten.

    The keys are `sampled_share` of all rows. `zeros` adds to each segment's count of key 0, and
    `repeats` is how often each key counts.

    Returns all edges, how many each segment has, the value that each bin holds (MISSING for a
    segment whose values outnumber its bins), and the regions, whose features number the segments.
    """
    cdef int64_t i, j, n = len(kinds), size = len(sorted_keys), used = 0
    cdef const int64_t* offset = int64s(offsets, n + 1)
    cdef const int64_t* extra = int64s(zeros, n)
    cdef const int64_t* repeat = int64s(repeats, size)
    cdef const int64_t* kind = int64s(kinds, n)
    cdef int64_t* all_keys = int64s(sorted_keys, size)
    cdef int64_t spare_per_end = 0
    if sampled_share < 1:
        spare_per_end = min(max_bins // BINS_PER_SPARE_EDGE, SPARE_END_EDGES)
    cdef int64_t length, capacity = 0, longest = 0, n_long = 0
    for j in range(n):
        length = offset[j + 1] - offset[j]
        capacity += min(max(length, 1), max_bins)
        longest, n_long = max(longest, length), n_long + (length > max_bins)
    edge_array, value_array = np.full(capacity, MISSING), np.full(capacity, MISSING)
    count_array, mark_array = np.empty(longest, np.int64), np.empty(longest, np.uint8)
    size_array = np.empty(n, np.int64)
    region_array = np.empty(n_long * (max_bins // 2) * (spare_per_end > 0), REGION)
    cdef int64_t* edges = int64s(edge_array, capacity)
    cdef int64_t* bin_values = int64s(value_array, capacity)
    cdef int64_t* counts = int64s(count_array, longest)
    cdef int64_t* n_edges = int64s(size_array, n)
    cdef Region* regions = <Region*> data_of(region_array, sizeof(Region), len(region_array))
    cdef Region* next_region = regions
    cdef Values values = Values(NULL, counts, bytes_of(mark_array, longest), 0, 0, 0)
    with nogil:
        for j in range(n):
            values.keys, values.kind, values.edges_left = all_keys + offset[j], kind[j], max_bins - 1
            values.n = count_runs(
                all_keys + offset[j], repeat + offset[j] if repeat != NULL else NULL,
                offset[j + 1] - offset[j], extra[j] if extra != NULL else 0, counts)
            memset(values.marks, CUT if values.n <= max_bins else 0, values.n)
            if values.n <= max_bins:
                memcpy(bin_values + used, values.keys, 8 * values.n)
            else:
                cut_column(&values, sampled_share, spare_per_end)
            if values.n > max_bins and spare_per_end:
                i = write_provisional_edges(&values, j, spare_per_end, edges + used + 1, &next_region)
            else:
                i = write_edges(&values, edges + used + 1)
            n_edges[j] = 1 + i
            used += n_edges[j]
            check_index(used - 1, capacity)
    found = region_array[:next_region - regions].copy()
    return edge_array[:used], size_array, value_array[:used], found


def find_region_edges(sorted_keys, repeats, offsets, regions, kinds):
    """The edges for each region's segment of keys, which are overwritten, and how many each has."""
    cdef int64_t j, n = len(regions), size = len(sorted_keys), used = 0
    cdef const Region* region = <const Region*> data_of(regions, sizeof(Region), n)
    cdef const int64_t* offset = int64s(offsets, n + 1)
    cdef const int64_t* repeat = int64s(repeats, size)
    cdef const int64_t* kind = int64s(kinds, n)
    cdef int64_t* keys = int64s(sorted_keys, size)
    edge_array, size_array = np.empty(size, np.int64), np.empty(n, np.int64)
    count_array, mark_array = np.empty(size, np.int64), np.zeros(size, np.uint8)
    cdef int64_t* edges = int64s(edge_array, size)
    cdef int64_t* counts = int64s(count_array, size)
    cdef int64_t* n_edges = int64s(size_array, n)
    cdef uint8_t* marks = bytes_of(mark_array, size)
    cdef Values values
    with nogil:
        for j in range(n):
            values = Values(keys + offset[j], counts, marks + offset[j], 0, kind[j], region[j].max_edges)
            values.n = count_runs(
                keys + offset[j], repeat + offset[j], offset[j + 1] - offset[j], 0, counts)
            if values.n - 1 <= values.edges_left:
                memset(values.marks, CUT, values.n)
            else:
                cut_region(&values, region + j)
            n_edges[j] = write_edges(&values, edges + used)
            used += n_edges[j]
    return edge_array[:used], size_array
