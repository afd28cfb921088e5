# The first pass over a tree's rows. It lists the root's rows and measures their statistics, from
# which the tree chooses its integer units.
#
# Uses base/common, base/maths, base/sums, grower/sampling, grower/quantiser, grower/histogram,
# grower/partition, grower/growth, grower/team, grower/shards.


cdef inline void flags_and(uint8_t* flags, const uint8_t* mask, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        flags[i] &= mask[i] != 0


cdef uint32_t* list_rows(const GrowingTree* tree, int64_t start, int64_t n, uint32_t* listed) noexcept nogil:
    """Of up to BLOCK rows, append those that the tree is grown on. Returns the list's new end."""
    cdef uint32_t[BLOCK] block
    cdef uint8_t[BLOCK] drawn
    cdef uint32_t* rows = listed if takes_all_rows(tree) else &block[0]
    cdef const uint8_t* flags = drawn
    cdef int64_t i
    for i in range(n):
        rows[i] = <uint32_t> start + <uint32_t> i
    if takes_all_rows(tree):
        return listed + n
    if tree.quantiser.sampler.odds == NULL:
        flags = tree.row_mask + start
    else:
        prefetch_bytes(tree.stats + 2 * (start + 2 * BLOCK), 8 * BLOCK)
        draw_rows(&tree.quantiser.sampler, tree.stats, start, n, drawn)
        if tree.row_mask != NULL:
            flags_and(drawn, tree.row_mask + start, n)
    append_by_flag(block, flags, n, &rows, &listed)
    return listed


cdef inline double float_at(int32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef void measure_rows(const GrowingTree* tree, const uint32_t* rows, int64_t n, Sizes* sizes) noexcept nogil:
    cdef float[2 * BLOCK] buffer
    cdef double[BLOCK] gradients, hessians
    cdef const float* stats = load_stats(&tree.quantiser, rows, n, buffer)
    # Read as integers, the bits of floats order as their sizes do, and NaN is above all.
    cdef const int32_t* bits = <const int32_t*> stats
    cdef int32_t gradient = 0, hessian = 0, least = INT32_MAX
    cdef int64_t i
    for i in range(n):
        gradient = max(gradient, bits[2 * i] & INT32_MAX)
        hessian = max(hessian, bits[2 * i + 1] & INT32_MAX)
        least = min(least, bits[2 * i + 1] & INT32_MAX)
        gradients[i], hessians[i] = fabsf(stats[2 * i]), fabsf(stats[2 * i + 1])
    if tree.fit.layout.n_classes == 0:
        add_terms(sizes.sums, gradients, n, bits_of(float_at(gradient)))
        sizes.largest[0] = max(sizes.largest[0], float_at(gradient))
    add_terms(sizes.sums + 1, hessians, n, bits_of(float_at(hessian)))
    sizes.largest[1] = max(sizes.largest[1], float_at(hessian))
    sizes.least_hessian = min(sizes.least_hessian, float_at(least))
    cdef double* squares = &hessians[0] if tree.fit.layout.n_classes else &gradients[0]
    if tree.fit.discounts_chance:
        if tree.class_units != NULL:
            for i in range(n):
                squares[i] *= tree.class_units[<int32_t> stats[2 * i]]
        add_weighted(sizes.sums + 2, squares, squares, n)


cdef inline Sizes* cleared_sizes(const GrowingTree* tree, int worker) noexcept nogil:
    cdef Sizes* sizes = &tree.team.workers[worker].sizes
    memset(sizes, 0, sizeof(Sizes))
    sizes.least_hessian = INFINITY
    return sizes


cdef void move_to_table(const GrowingTree* tree, uint32_t* rows, int64_t n) noexcept nogil:
    """Renumber some of the fit's rows as rows of the bins, and copy their statistics there.

    Histograms and partitions then read a view of a table just as they read a whole one.
    """
    cdef const uint32_t* table_rows = tree.fit.table_rows
    cdef const float* stats = tree.stats
    cdef float* table_stats = tree.memory.table_stats
    cdef int64_t i, row, place
    for i in range(n):
        row = rows[i]
        place = table_rows[row]
        check_index(place, tree.fit.bins.n_rows)
        memcpy(table_stats + 2 * place, stats + 2 * row, 8)
        rows[i] = place


cdef void measure_task(const GrowingTree* tree, const void* _, int worker) noexcept nogil:
    """List the worker's segment of the root's rows, and measure their statistics."""
    cdef Sizes* sizes = cleared_sizes(tree, worker)
    cdef Segment* segment = segment_of(tree, tree.memory.nodes, worker)
    cdef int64_t n, start = share(tree.fit.n_rows, worker, tree.team.size)
    cdef int64_t stop = share(tree.fit.n_rows, worker + 1, tree.team.size)
    cdef uint32_t* listed = tree.memory.rows + start
    cdef uint32_t* measured = listed
    segment.start = start
    while start < stop or measured < listed:
        while start < stop and listed - measured < BLOCK:
            listed = list_rows(tree, start, min(BLOCK, stop - start), listed)
            start += BLOCK
        n = min(BLOCK, listed - measured)
        if n:
            measure_rows(tree, measured, n, sizes)
        if tree.fit.table_rows != NULL:
            move_to_table(tree, measured, n)
        measured += n
    segment.stop = listed - tree.memory.rows


cdef void merge_sizes(Sizes* total, const Sizes* part) noexcept nogil:
    cdef int i
    total.least_hessian = min(total.least_hessian, part.least_hessian)
    for i in range(3):
        merge_sums(total.sums + i, &part.sums[i])
    for i in range(2):
        total.largest[i] = max(total.largest[i], part.largest[i])


cdef void choose_wide_scales(GrowingTree* tree, const Sizes* sizes) noexcept nogil:
    cdef Quantiser* q = &tree.quantiser
    q.gradient_scale = wide_scale(value_of(&sizes.sums[0]))
    q.hessian_scale = wide_scale(value_of(&sizes.sums[1]))
    # How rows are packed does not change their sums, so each shard chooses for itself.
    cdef double heaviest = sizes.largest[1] * q.hessian_scale
    if tree.fit.layout.n_classes == 0 and sizes.least_hessian == sizes.largest[1]:
        q.constant_hessian = quantise_weight(sizes.largest[1], q.hessian_scale)
        heaviest = sizes.largest[0] * q.gradient_scale
    # Any row must fit in a cell. Beyond that, let counts and sums fill up equally fast.
    q.count_bits = max(11, min(
        62 - exponent_of(heaviest + 1), (exponent_of(tree.fit.n_rows) + 63 - SUM_BITS) // 2))
    q.mass_bits = 62 - q.count_bits


cdef int64_t count_lost_gradients(const GrowingTree* tree) noexcept nogil:
    """Probe rows spread over all shards, and count those here whose gradient is under one unit."""
    cdef int64_t probe, row, lost = 0, stretch = max(1, tree.fit.limits.total_rows // NARROW_PROBES)
    for probe in range(NARROW_PROBES):
        row = probe * stretch + <int64_t> (mix(0, probe) % stretch) - tree.fit.limits.first_row
        if 0 <= row < tree.fit.n_rows:
            lost += 0 < fabsf(tree.stats[2 * row]) * tree.quantiser.gradient_scale < 1
    return lost


cdef inline int narrowing_of(const GrowingTree* tree) noexcept nogil:
    cdef const Limits* limits = &tree.fit.limits
    return limits.narrowing if tree.quantiser.sampler.odds == NULL else limits.sample_narrowing


cdef int try_narrow_scales(GrowingTree* tree, const Sizes* sizes) noexcept nogil:
    """Use narrow cells if they suit the rows. They change the rounding, so all shards must agree."""
    cdef Quantiser* q = &tree.quantiser
    cdef int64_t rows = sizes.n_rows
    cdef int64_t[2] misfits  # shards with a row that does not fit, and gradients that would be lost
    q.gradient_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(value_of(&sizes.sums[0]) / max(rows, 1)))
    q.hessian_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(value_of(&sizes.sums[1]) / max(rows, 1)))
    cdef double largest = max(sizes.largest[0] * q.gradient_scale, sizes.largest[1] * q.hessian_scale)
    misfits[0] = largest > 2.0 ** (NARROW_SUM_BITS - 3) or max(q.gradient_scale, q.hessian_scale) > 1e38
    misfits[1] = 0
    if narrowing_of(tree) == IF_ALIKE:
        misfits[0] |= sizes.least_hessian * q.hessian_scale < NARROW_LEAST_HESSIAN
        misfits[1] = count_lost_gradients(tree)
    if sum_words(tree, misfits, 2) != GROWN:
        return SHARDS_FAILED
    q.narrow = misfits[0] == 0 and misfits[1] <= NARROW_PROBES // 100
    return GROWN


cdef int choose_scales(GrowingTree* tree, Task measure) noexcept nogil:
    """List and measure the root's rows by a task, and fit the quantiser to them. Returns an Outcome."""
    cdef Sizes* sizes = &tree.team.workers.sizes
    cdef Quantiser* q = &tree.quantiser
    cdef int worker, i
    run_task(tree, measure, NULL, tree.fit.n_rows)
    for worker in range(1, tree.team.size):
        merge_sizes(sizes, &tree.team.workers[worker].sizes)
    sizes.n_rows = local_rows(tree, tree.memory.nodes)
    if sum_words(tree, sizes.sums, 3 * SUM_WORDS + 1) != GROWN:
        return SHARDS_FAILED
    for i in range(2):
        tree.bounds[i] = value_of(sizes.sums + i)
    if not tree.bounds[0] + tree.bounds[1] < INFINITY:
        return NOT_FINITE
    tree.noise = value_of(sizes.sums + 2) / tree.bounds[1]
    if q.sampler.odds != NULL:
        # A row above 1 / odds is always drawn, so each row that was not measured is below that.
        tree.bounds[0] += <double> tree.fit.limits.total_rows / q.sampler.odds.gradient
        tree.bounds[1] += <double> tree.fit.limits.total_rows / q.sampler.odds.hessian
    if narrowing_of(tree) != NEVER and try_narrow_scales(tree, sizes) != GROWN:
        return SHARDS_FAILED
    if q.narrow:
        q.count_bits, q.mass_bits = NARROW_COUNT_BITS, NARROW_SUM_BITS - 1
    else:
        choose_wide_scales(tree, sizes)
    if tree.fit.table_rows != NULL:
        q.stats = tree.memory.table_stats
    return GROWN
