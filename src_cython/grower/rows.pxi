# The passes over a tree's rows: listing and measuring them, partitioning, and labelling.

cdef enum:
    # A leaf's gradient, Hessian and count are summed in several copies, so that neighbouring rows
    # do not wait for each other.
    LEAF_COPIES = 4
    LEAF_WORDS = 4


cdef inline bint takes_all_rows(const Growth* g) noexcept nogil:
    return g.row_mask == NULL and g.quantiser.sampler.odds == NULL


cdef uint32_t* list_rows(const Growth* g, int64_t start, int64_t n, uint32_t* listed) noexcept nogil:
    """Append those of up to BLOCK rows that the tree is grown on, and return the list's new end."""
    cdef uint32_t[BLOCK] block
    cdef uint8_t[BLOCK] drawn
    cdef uint32_t* rows = listed if takes_all_rows(g) else &block[0]
    cdef int64_t i
    for i in range(n):
        rows[i] = <uint32_t> start + <uint32_t> i
    if takes_all_rows(g):
        return listed + n
    if g.row_mask == NULL:
        draw_rows(&g.quantiser.sampler, g.quantiser.stats, start, n, drawn)
    append_by_flag(block, &drawn[0] if g.row_mask == NULL else g.row_mask + start, n, &rows, &listed)
    return listed


cdef inline double float_at(int32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef void measure_rows(const Growth* g, Worker* me, const uint32_t* rows, int64_t n) noexcept nogil:
    cdef float[2 * BLOCK] buffer
    cdef double[BLOCK] gradients, hessians
    cdef const float* stats = load_stats(&g.quantiser, rows, n, buffer)
    # The bits of floats order as their sizes do, and NaN is above all.
    cdef const int32_t* bits = <const int32_t*> stats
    cdef int32_t gradient = 0, hessian = 0, least = INT32_MAX
    cdef int64_t i
    for i in range(n):
        gradient = max(gradient, bits[2 * i] & INT32_MAX)
        hessian = max(hessian, bits[2 * i + 1] & INT32_MAX)
        least = min(least, bits[2 * i + 1] & INT32_MAX)
        gradients[i], hessians[i] = fabsf(stats[2 * i]), fabsf(stats[2 * i + 1])
    if g.layout.n_classes == 0:
        add_terms(me.sums, gradients, n, bits_of(float_at(gradient)))
        me.largest[0] = max(me.largest[0], float_at(gradient))
    add_terms(me.sums + 1, hessians, n, bits_of(float_at(hessian)))
    me.largest[1] = max(me.largest[1], float_at(hessian))
    me.least_hessian = min(me.least_hessian, float_at(least))


cdef void move_to_table(const Growth* g, uint32_t* rows, int64_t n) noexcept nogil:
    """Renumber some of the fit's rows as rows of the bins, and copy their statistics there."""
    cdef const uint32_t* table_rows = g.table_rows
    cdef const float* stats = g.stats
    cdef float* table_stats = g.table_stats
    cdef int64_t i, row, place
    for i in range(n):
        row = rows[i]
        place = table_rows[row]
        check_index(place, g.bins.n_rows)
        memcpy(table_stats + 2 * place, stats + 2 * row, 8)
        rows[i] = place


cdef void measure_task(Growth* g, int worker) noexcept nogil:
    """List the root's rows, and sum the sizes of their statistics."""
    cdef Worker* me = g.workers + worker
    cdef int64_t n, start = share(g.n_rows, worker, g.team)
    cdef int64_t stop = share(g.n_rows, worker + 1, g.team)
    cdef uint32_t* listed = g.rows + start
    cdef uint32_t* measured = listed
    memset(me.sums, 0, sizeof(me.sums))
    me.largest[0], me.largest[1], me.least_hessian = 0, 0, INFINITY
    g.segments[worker].start = start
    while start < stop or measured < listed:
        while start < stop and listed - measured < BLOCK:
            listed = list_rows(g, start, min(BLOCK, stop - start), listed)
            start += BLOCK
        n = min(BLOCK, listed - measured)
        if n:
            measure_rows(g, me, measured, n)
        if g.table_rows != NULL:
            move_to_table(g, measured, n)
        measured += n
    g.segments[worker].stop = listed - g.rows


cdef void choose_wide_scales(Growth* g, double gradients, double hessians) noexcept nogil:
    cdef const Worker* measured = g.workers
    cdef Quantiser* q = &g.quantiser
    q.gradient_scale, q.hessian_scale = wide_scale(gradients), wide_scale(hessians)
    # How rows are packed does not change their sums, so each shard chooses for itself.
    cdef double heaviest = measured.largest[1] * q.hessian_scale
    if g.layout.n_classes == 0 and measured.least_hessian == measured.largest[1]:
        q.constant_hessian = quantise_weight(measured.largest[1], q.hessian_scale)
        heaviest = measured.largest[0] * q.gradient_scale
    # Any row must fit in a cell. Beyond that, let counts and sums fill up equally fast.
    q.count_bits = max(11, min(
        62 - exponent_of(heaviest + 1), (exponent_of(g.n_rows) + 63 - SUM_BITS) // 2))
    q.mass_bits = 62 - q.count_bits


cdef int64_t count_lost_gradients(const Growth* g) noexcept nogil:
    """Of NARROW_PROBES rows spread over all shards, this shard's whose gradient is under one unit."""
    cdef int64_t probe, row, lost = 0, stretch = max(1, g.limits.total_rows // NARROW_PROBES)
    for probe in range(NARROW_PROBES):
        row = probe * stretch + <int64_t> (mix(0, probe) % stretch) - g.limits.first_row
        if 0 <= row < g.n_rows:
            lost += 0 < fabsf(g.quantiser.stats[2 * row]) * g.quantiser.gradient_scale < 1
    return lost


cdef int try_narrow_scales(Growth* g, double gradients, double hessians) noexcept nogil:
    """Use narrow cells if they suit the rows. They change the rounding, so all shards must agree."""
    cdef const Worker* measured = g.workers
    cdef Quantiser* q = &g.quantiser
    cdef int64_t rows = local_rows(g, 0)
    cdef int64_t[2] misfits  # shards with a row that does not fit, and gradients that would be lost
    if g.sum_shards != NULL and g.sum_shards(g.owner, &rows, 1):
        return SHARDS_FAILED
    q.gradient_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(gradients / max(rows, 1)))
    q.hessian_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(hessians / max(rows, 1)))
    cdef double largest = max(measured.largest[0] * q.gradient_scale, measured.largest[1] * q.hessian_scale)
    misfits[0] = largest > 2.0 ** (NARROW_SUM_BITS - 3) or max(q.gradient_scale, q.hessian_scale) > 1e38
    misfits[1] = 0
    if g.limits.narrowing == IF_ALIKE:
        misfits[0] |= measured.least_hessian * q.hessian_scale < NARROW_LEAST_HESSIAN
        misfits[1] = count_lost_gradients(g)
    if g.sum_shards != NULL and g.sum_shards(g.owner, misfits, 2):
        return SHARDS_FAILED
    q.narrow = misfits[0] == 0 and misfits[1] <= NARROW_PROBES // 100
    return GROWN


cdef int choose_scales(Growth* g) noexcept nogil:
    """Measure the rows, and fit the quantiser to them."""
    cdef Worker* first = g.workers
    cdef Quantiser* q = &g.quantiser
    cdef int worker, i
    run(g, measure_task, g.n_rows)
    for worker in range(1, g.team):
        first.least_hessian = min(first.least_hessian, g.workers[worker].least_hessian)
        for i in range(2):
            merge_sums(first.sums + i, g.workers[worker].sums + i)
            first.largest[i] = max(first.largest[i], g.workers[worker].largest[i])
    if g.sum_shards != NULL and g.sum_shards(g.owner, first.sums, 2 * SUM_WORDS):
        return SHARDS_FAILED
    cdef double gradients = value_of(first.sums), hessians = value_of(first.sums + 1)
    if not gradients + hessians < INFINITY:
        return NOT_FINITE
    g.bounds[0], g.bounds[1] = gradients, hessians
    for i in range(2 if q.sampler.odds != NULL else 0):  # a row above 1 / odds is always drawn
        g.bounds[i] += <double> g.limits.total_rows / q.sampler.odds[i]
    q.narrow = False
    if g.limits.narrowing != NEVER and try_narrow_scales(g, gradients, hessians) != GROWN:
        return SHARDS_FAILED
    q.constant_hessian = 0
    if q.narrow:
        q.count_bits, q.mass_bits = NARROW_COUNT_BITS, NARROW_SUM_BITS - 1
    else:
        choose_wide_scales(g, gradients, hessians)
    if g.table_rows != NULL:
        q.stats = g.table_stats
    return GROWN


cdef void partition_task(Growth* g, int worker) noexcept nogil:
    cdef const Split* split = g.splits + g.n_splits - 1
    cdef Segment* left = segments_of(g, split.leaf) + worker
    cdef Segment* right = segments_of(g, g.n_splits) + worker
    right.stop = left.stop
    left.stop = left.start + partition_rows(
        &g.bins, split, g.sets, g.rows + left.start, left.stop - left.start,
        <uint32_t*> g.row_leaves + left.start, g.marks)
    right.start = left.stop


cdef inline bint labels_by_replay(const Growth* g) noexcept nogil:
    """Small trees are quicker to replay, and only that reaches rows outside a sample."""
    return not takes_all_rows(g) or g.limits.max_leaves <= 64


cdef void sum_leaves(const Growth* g, int64_t start, int64_t stop, int64_t* sums) noexcept nogil:
    cdef Pair[BLOCK] values
    cdef int64_t* words = <int64_t*> values
    cdef int64_t* cell
    cdef const float* stats
    cdef const int32_t* leaves
    cdef double gradient_scale = wide_scale(g.bounds[0]), hessian_scale = wide_scale(g.bounds[1])
    cdef int64_t i, n
    while start < stop:
        stats, leaves, n = g.stats + 2 * start, g.row_leaves + start, min(BLOCK, stop - start)
        for i in range(n):
            words[2 * i] = to_integer(stats[2 * i] * gradient_scale)
            words[2 * i + 1] = quantise_weight(stats[2 * i + 1], hessian_scale)
        for i in range(n):
            cell = sums + (leaves[i] * <int64_t> LEAF_COPIES + (i & (LEAF_COPIES - 1))) * LEAF_WORDS
            (<Pair*> cell)[0] = pair_add((<Pair*> cell)[0], values[i])
            cell[2] += 1
        start += n


cdef int64_t replay_span(const Growth* g, int64_t start, int64_t stop) noexcept nogil:
    """Label the fit's rows from `start` that lie in one span of the bins. Returns where they end."""
    cdef int32_t[SPAN] leaves
    cdef const uint32_t* table_rows = g.table_rows
    cdef int32_t* row_leaves = g.row_leaves
    cdef int64_t i, first
    stop = min(stop, start + SPAN)
    if table_rows == NULL:
        find_leaves(&g.bins, g.splits, g.sets, g.n_splits, start, stop - start, row_leaves + start)
        return stop
    first = table_rows[start]
    cdef BinColumn candidates = BinColumn(NULL, table_rows + start, stop - start, 0)
    stop = start + first_stored(&candidates, first + SPAN)
    find_leaves(&g.bins, g.splits, g.sets, g.n_splits, first, table_rows[stop - 1] + 1 - first, leaves)
    for i in range(start, stop):
        row_leaves[i] = leaves[table_rows[i] - first]
    return stop


cdef void label_task(Growth* g, int worker) noexcept nogil:
    cdef int64_t leaf, i, end, start = share(g.n_rows, worker, g.team)
    cdef int64_t stop = share(g.n_rows, worker + 1, g.team)
    cdef int64_t* sums = g.workers[worker].leaf_sums
    if sums != NULL:
        memset(sums, 0, 8 * LEAF_COPIES * LEAF_WORDS * (g.n_splits + 1))
    if labels_by_replay(g):
        while start < stop:
            end = replay_span(g, start, stop)
            if sums != NULL:
                sum_leaves(g, start, end, sums)
            start = end
        return
    cdef int32_t* labels = g.row_leaves if g.table_rows == NULL else <int32_t*> g.table_stats
    for leaf in range(g.n_splits + 1):
        for i in range(segments_of(g, leaf)[worker].start, segments_of(g, leaf)[worker].stop):
            labels[g.rows[i]] = leaf
    if g.table_rows != NULL:
        for i in range(start, stop):
            g.row_leaves[i] = labels[g.table_rows[i]]


cdef int total_all_rows(Growth* g) noexcept nogil:
    """Replace the leaves' totals, which come from a sample, by what labelling has summed."""
    cdef int64_t* totals = g.workers.leaf_sums
    cdef int64_t leaf, worker, i, n_leaves = g.n_splits + 1
    cdef int64_t[LEAF_WORDS] total
    for leaf in range(n_leaves):
        memset(total, 0, sizeof(total))
        for worker in range(g.team):
            for i in range(LEAF_COPIES * LEAF_WORDS):
                total[i % LEAF_WORDS] += g.workers[worker].leaf_sums[leaf * LEAF_COPIES * LEAF_WORDS + i]
        memcpy(totals + leaf * LEAF_WORDS, total, sizeof(total))
    if g.sum_shards != NULL and g.sum_shards(g.owner, totals, n_leaves * LEAF_WORDS):
        return SHARDS_FAILED
    for leaf in range(n_leaves):
        totals_of(g, leaf)[GRADIENT] = totals[leaf * LEAF_WORDS]
        totals_of(g, leaf)[HESSIAN] = totals[leaf * LEAF_WORDS + 1]
        totals_of(g, leaf)[COUNT] = totals[leaf * LEAF_WORDS + 2]
    g.quantiser.gradient_scale, g.quantiser.hessian_scale = wide_scale(g.bounds[0]), wide_scale(g.bounds[1])
    return GROWN
