# Building a histogram. A worker adds one tile's rows into packed cells, and flushes these into the
# node's histogram before they can overflow.
#
# Uses base/common, base/maths, forest/predict, grower/layout, grower/quantiser.

cdef enum:
    # How far ahead statistics are prefetched. Bins need only one step, but a step reads all of its
    # statistics first.
    STATS_AHEAD = 2 * STEP
    ENTRIES_AHEAD = 24  # for a sparse tile's rows, whose starts have arrived by then
    MANY_BINS = 16  # are worth summing by vectors
    MOST_PICKS = 16  # compilers unroll a loop over this many picked lanes

cdef struct Accumulator:
    const Layout* layout
    const Quantiser* quantiser
    const double* totals  # the node's totals, which say which classes it holds
    void* cells  # all zero between uses
    void* prefix  # scratch for the running sums of the longest run
    double* histogram
    const uint8_t* column_mask  # the tree's columns, or NULL; the cells of the others may hold anything


cdef inline void add_lanes(
    cell_t* cells, const code_t* codes, int64_t count, int64_t lane_cells, cell_t value
) noexcept nogil:
    """Add one row to up to 16 lanes. The constant bound lets the loop unroll, with constant offsets."""
    cdef int64_t j
    for j in range(16):
        if j == count:
            break
        check_index(codes[j], lane_cells)
        cells[j * lane_cells + codes[j]] = plus(cells[j * lane_cells + codes[j]], value)


# The lanes of a tile that one tree needs. Picking them costs each update two more loads.
cdef struct Picks:
    int64_t count
    int64_t[TILE_LANES] lanes
    int64_t[TILE_LANES] cells  # where each lane's cells start


cdef inline void add_dense(
    const Tile* tile, const code_t* codes, const float* stats, const uint32_t* rows, int64_t n,
    const cell_t* values, const int32_t* planes, cell_t* cells, const Picks* picks, int64_t n_wide,
) noexcept nogil:
    cdef int64_t i, j, cell, width = tile.width, row_size = tile.row_size
    cdef int64_t lane_cells = LANE_CELLS if code_t is uint8_t else tile.lane_cells
    cdef int64_t n_picks = picks.count if picks != NULL else 0
    cdef const code_t* row
    cdef uint16_t code
    cdef cell_t* lanes
    cdef cell_t value
    for i in range(n):
        prefetch(codes + rows[i + STEP] * row_size)
        prefetch(stats + 2 * <int64_t> rows[i + STATS_AHEAD])
        row, value, lanes = codes + rows[i] * row_size, values[i], cells
        if cell_t is int64_t:
            lanes += planes[i]
        if picks != NULL:
            for j in range(MOST_PICKS):
                if j == n_picks:
                    break
                cell = picks.cells[j] + row[picks.lanes[j]]
                check_index(cell, tile.n_cells)
                lanes[cell] = plus(lanes[cell], value)
        elif width > 16:
            add_lanes(lanes, row, 16, lane_cells, value)
            add_lanes(lanes + 16 * lane_cells, row + 16, width - 16, lane_cells, value)
        else:
            add_lanes(lanes, row, width, lane_cells, value)
        for j in range(n_wide):
            memcpy(&code, <const char*> (row + width) + 2 * j, 2)
            cell = tile.wide_cells[j] + code
            check_index(cell, tile.n_cells)
            lanes[cell] = plus(lanes[cell], value)


cdef void add_sparse(
    const Tile* tile, const entry_t* entries, const float* stats, const uint32_t* rows, int64_t n,
    const cell_t* values, const int32_t* planes, cell_t* cells,
) noexcept nogil:
    cdef const int64_t* starts = tile.starts
    cdef const entry_t* chunk
    cdef const entry_t* end
    cdef int64_t i, j
    cdef cell_t* plane
    cdef cell_t value
    for i in range(n):
        prefetch(stats + 2 * <int64_t> rows[i + STATS_AHEAD])
        prefetch(starts + rows[i + STEP])
        chunk, end = entries + starts[rows[i + ENTRIES_AHEAD]], entries + starts[rows[i + ENTRIES_AHEAD] + 1]
        prefetch(chunk)
        prefetch(chunk + (end - chunk) // 2)
        prefetch(end - 1)
        value, plane = values[i], cells
        if cell_t is int64_t:
            plane += planes[i]
        plane[0] = plus(plane[0], value)
        chunk, end = entries + starts[rows[i]], entries + starts[rows[i] + 1]
        while chunk < end:
            for j in range(8):  # a CHUNK
                check_index(chunk[j], tile.n_cells)
                plane[chunk[j]] = plus(plane[chunk[j]], value)
            chunk += CHUNK


cdef inline void running_sums(
    const Feature* feature, cell_t* cells, cell_t total, cell_t* prefix
) noexcept nogil:
    """Write the sum up to each bin, and clear the cells. An implied bin has what is left of the total."""
    cdef cell_t zero = minus(total, total), running = zero
    cdef int64_t b, done = 0, n = feature.n_bins, implied = feature.implied_bin
    cdef int64_t below = implied if implied >= 0 and n < MANY_BINS else n
    cells += feature.source
    if n >= MANY_BINS:
        done = running_vectors(<int64_t*> cells, sizeof(cell_t) // 8, n, <int64_t*> prefix)
        running = prefix[done - 1] if done else zero
    for b in range(done, below):
        running = plus(running, cells[b])
        prefix[b], cells[b] = running, zero
    for b in range(n - 1, below - 1, -1):  # with few bins, going back from the total saves a pass
        prefix[b] = total
        total, cells[b] = minus(total, cells[b]), zero
    if 0 <= implied < below:
        total = minus(total, running)
        for b in range(implied, n):
            prefix[b] = plus(prefix[b], total)


cdef inline void short_running_sums(
    cell_t* cells, int64_t n_cells, int64_t n_bins, int64_t implied, cell_t total, cell_t* prefix
) noexcept nogil:
    """The same for a uniform run. Given a constant n_bins of up to 4, the inner loops unroll."""
    cdef cell_t[4] sums
    cdef cell_t rest
    cdef int64_t b
    cdef const cell_t* end = cells + n_cells
    while cells < end:
        sums[0] = cells[0]
        for b in range(1, n_bins):
            sums[b] = plus(sums[b - 1], cells[b])
        rest = minus(total, sums[n_bins - 1])
        for b in range(n_bins):
            prefix[b] = plus(sums[b], rest) if b >= implied else sums[b]
        cells, prefix = cells + n_bins, prefix + n_bins
    memset(cells - n_cells, 0, sizeof(cell_t) * n_cells)


cdef inline void sum_run(
    const Layout* layout, const Run* run, cell_t* cells, cell_t total, cell_t* prefix
) noexcept nogil:
    """Most features of a wide sparse table have one or two values besides zero."""
    cdef const Feature* first = layout.features + run.first
    cdef int64_t f
    if run.uniform and first.n_bins == 3:
        short_running_sums(cells + first.source, run.n_cells, 3, first.implied_bin, total, prefix)
    elif run.uniform and first.n_bins == 4:
        short_running_sums(cells + first.source, run.n_cells, 4, first.implied_bin, total, prefix)
    else:
        for f in range(run.first, run.stop):
            running_sums(layout.features + f, cells, total, prefix + layout.features[f].cell - run.cell)


cdef inline int64_t high_bits(int64_t word, int64_t shift) noexcept nogil:
    """A signed shift right, which AVX2 lacks for 64 bits."""
    return <int64_t> (<uint64_t> (word ^ INT64_MIN) >> shift) - (<int64_t> 1 << (63 - shift))


cdef inline void unpack(
    const Accumulator* acc, const cell_t* prefix, int64_t n, int64_t cell, int64_t plane,
    bint add_counts, bint add_sums,
) noexcept nogil:
    """Write packed running sums to the histogram's channels, or add them to what those hold."""
    cdef const int64_t* words = <const int64_t*> prefix
    cdef int64_t i, bits = acc.quantiser.count_bits, low = (<int64_t> 1 << bits) - 1
    cdef int64_t stride = acc.layout.n_cells
    cdef double* counts = acc.histogram + cell
    cdef double* weights = counts + (HESSIAN + plane) * stride
    cdef double* sums = counts + GRADIENT * stride if acc.layout.n_classes == 0 else weights
    cdef double x, constant = acc.quantiser.constant_hessian
    if cell_t is Pair:
        for i in range(n):
            x = to_double(words[2 * i + 1] & low)
            counts[i] = counts[i] + x if add_sums else x
            x = to_double(<uint64_t> words[2 * i + 1] >> bits)
            weights[i] = weights[i] + x if add_sums else x
            x = to_double(words[2 * i])
            sums[i] = sums[i] + x if add_sums else x
    elif acc.quantiser.narrow:
        for i in range(n):
            x = to_double(words[i] & low)
            counts[i] = counts[i] + x if add_sums else x
            x = to_double(<uint64_t> words[i] << NARROW_SUM_BITS >> (64 - NARROW_SUM_BITS))
            weights[i] = weights[i] + x if add_sums else x
            x = to_double(high_bits(words[i], 64 - NARROW_SUM_BITS))
            sums[i] = sums[i] + x if add_sums else x
    else:
        for i in range(n):
            x = to_double(words[i] & low)
            counts[i] = counts[i] + x if add_counts else x
            x = to_double(high_bits(words[i], bits))
            sums[i] = sums[i] + x if add_sums else x
        if acc.layout.n_classes == 0:
            for i in range(n):
                weights[i] = counts[i] * constant


cdef const Picks* pick_lanes(const Accumulator* acc, const Tile* tile, Picks* picks) noexcept nogil:
    """The lanes that the tree needs, or NULL if adding to all is as quick."""
    cdef const Layout* layout = acc.layout
    cdef uint64_t unused = 0
    cdef int64_t r, f, lane
    if acc.column_mask == NULL or tile.starts != NULL:
        return NULL
    for r in range(tile.first_run, tile.stop_run):
        for f in range(layout.runs[r].first, layout.runs[r].stop):
            lane = layout.features[f].source // tile.lane_cells
            if lane < tile.width and not needs(layout, acc.column_mask, f):
                unused |= <uint64_t> 1 << lane
    picks.count = 0
    for lane in range(tile.width):
        picks.lanes[picks.count], picks.cells[picks.count] = lane, lane * tile.lane_cells
        picks.count += not unused >> lane & 1
    return picks if picks.count <= min(2 * tile.width // 3, MOST_PICKS) else NULL


cdef inline void follow_links(const int32_t* links, int64_t n, cell_t* cells, int64_t n_cells) noexcept nogil:
    """Add each bundle's cells to those of its features."""
    cdef int64_t i, target
    for i in range(n):
        target = links[2 * i + 1]
        check_index(target, n_cells)
        cells[target] = plus(cells[target], cells[links[2 * i]])


cdef void flush(const Accumulator* acc, const Tile* tile, cell_t* planes, bint adding) noexcept nogil:
    """Move the packed cells into the node's histogram. With `adding`, keep what it holds."""
    cdef const Layout* layout = acc.layout
    cdef const Run* run
    cdef cell_t* prefix = <cell_t*> acc.prefix
    cdef cell_t* cells
    cdef cell_t total
    cdef int64_t plane, i
    cdef bint counted = adding
    for plane in range(max(layout.n_classes, 1)):
        if not holds(layout, acc.totals, FIRST_CLASS + plane):
            continue
        cells = planes + plane * tile.n_cells
        total = cells[0]
        for i in range(1, tile.total_cells):
            total = plus(total, cells[i])
        follow_links(tile.links, tile.n_links, cells, tile.n_cells)
        for i in range(tile.first_run, tile.stop_run):
            run = layout.runs + i
            if not needs_run(layout, acc.column_mask, run):
                continue
            sum_run(layout, run, cells, total, prefix)
            unpack(acc, prefix, run.n_cells, run.cell, plane, counted, adding)
        # Summing has cleared all but the cells of skipped features, of bundles and of padding.
        if acc.column_mask != NULL or (tile.starts == NULL and tile.total_cells):
            memset(cells, 0, sizeof(cell_t) * tile.n_cells)
        elif tile.starts != NULL:
            memset(cells, 0, sizeof(cell_t) * CHUNK)
        counted = True


# The rows of a node: one ascending stretch of the row list for each worker that partitions it.
cdef struct Segment:
    uint32_t start
    uint32_t stop

cdef struct RowRange:
    const uint32_t* rows
    const Segment* segments
    int64_t n_segments
    int64_t stride  # between the segments
    int64_t first  # the range, as positions among the node's rows
    int64_t stop


cdef inline void prefetch_row(const Tile* tile, int64_t code_size, int64_t row) noexcept nogil:
    if tile.starts != NULL:
        prefetch(tile.starts + row)
    else:
        prefetch(<const char*> tile.codes + row * tile.row_size * code_size)


cdef const uint32_t* next_rows(const RowRange* node, int64_t first, uint32_t* buffer) noexcept nogil:
    """A span of rows from a position on, and more to prefetch. They are copied if they cross segments."""
    cdef int64_t s, size, count, wanted = min(SPAN + STATS_AHEAD, node.stop - first)
    cdef uint32_t* out = buffer
    cdef const Segment* segment
    for s in range(node.n_segments):
        segment = node.segments + s * node.stride
        size = segment.stop - segment.start
        count = min(size - first, wanted)
        if count == SPAN + STATS_AHEAD:
            return node.rows + segment.start + first
        if count > 0:
            memcpy(out, node.rows + segment.start + first, 4 * count)
            out, wanted = out + count, wanted - count
        first = max(first - size, 0)
    memset(out, 0, 4 * min(buffer + SPAN + STATS_AHEAD - out, STATS_AHEAD))
    return buffer


cdef void accumulate(
    const Accumulator* acc, const Tile* tile, const RowRange* node, cell_t* cells
) noexcept nogil:
    """Set one tile's part of the histogram to the sums over a range of rows."""
    cdef cell_t[STEP] values
    cdef int32_t[STEP] planes
    cdef uint32_t[SPAN + STATS_AHEAD] span
    cdef const Quantiser* q = acc.quantiser
    cdef const uint32_t* rows = span
    cdef int64_t n, mass, at = node.first, left = 0, held_rows = 0, held_mass = 0
    cdef bint flushed = False
    cdef Picks some
    cdef const Picks* picks = pick_lanes(acc, tile, &some)
    cdef const uint8_t* codes = <const uint8_t*> tile.codes
    memset(planes, 0, sizeof(planes))
    while at < node.stop:
        if left == 0:
            rows, left = next_rows(node, at, span), min(SPAN, node.stop - at)
        if at == node.first:
            for n in range(min(STEP, left)):
                prefetch_row(tile, acc.layout.code_size, rows[n])
        n = min(STEP, left)
        while True:
            mass = quantise(q, acc.layout.n_classes > 0, rows, n, tile.n_cells, &values[0], planes)
            if mass >> q.mass_bits == 0:
                break
            n //= 2  # this ends, because any one row fits
        if (held_rows + n) >> q.count_bits or (held_mass + mass) >> q.mass_bits:
            flush(acc, tile, cells, flushed)
            flushed, held_rows, held_mass = True, 0, 0
        if tile.starts != NULL and has_short_entries(tile.n_cells):
            add_sparse(tile, <const uint16_t*> codes, q.stats, rows, n, &values[0], planes, cells)
        elif tile.starts != NULL:
            add_sparse(tile, <const uint32_t*> codes, q.stats, rows, n, &values[0], planes, cells)
        elif acc.layout.code_size > 1:
            add_dense(tile, <const uint16_t*> codes, q.stats, rows, n, &values[0], planes, cells,
                      picks, tile.n_wide)
        elif picks != NULL:
            add_dense(tile, codes, q.stats, rows, n, &values[0], planes, cells, picks, tile.n_wide)
        elif tile.n_wide:
            add_dense(tile, codes, q.stats, rows, n, &values[0], planes, cells, <const Picks*> NULL,
                      tile.n_wide)
        else:  # the usual case gets a loop of its own
            add_dense(tile, codes, q.stats, rows, n, &values[0], planes, cells, <const Picks*> NULL, 0)
        at, rows, left, held_rows, held_mass = at + n, rows + n, left - n, held_rows + n, held_mass + mass
    flush(acc, tile, cells, flushed)


cdef void accumulate_tile(const Accumulator* acc, const Tile* tile, const RowRange* node) noexcept nogil:
    if acc.layout.n_classes or acc.quantiser.constant_hessian or acc.quantiser.narrow:
        accumulate(acc, tile, node, <int64_t*> acc.cells)
    else:
        accumulate(acc, tile, node, <Pair*> acc.cells)


cdef inline void combine(
    const Layout* layout, const Run* run, const double* totals, double* histogram,
    const double* other, double sign,
) noexcept nogil:
    """Add or subtract another histogram, over one run, in the channels of the node with `totals`."""
    cdef int64_t channel, i, at
    for channel in range(layout.n_channels):
        if holds(layout, totals, channel):
            at = channel * layout.n_cells + run.cell
            for i in range(at, at + run.n_cells):
                histogram[i] += sign * other[i]
