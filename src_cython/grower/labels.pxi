# The last pass over a tree's rows. It labels each row with its leaf, and if the tree was grown on a
# sample by gradients, it also sums all rows by leaf.
#
# Uses base/common, base/maths, binning/bins, forest/predict, grower/layout, grower/quantiser,
# grower/histogram, grower/split, grower/partition, grower/growth, grower/team, grower/shards.

cdef enum:
    # Each leaf is summed in several copies, so that neighbouring rows do not wait for each other.
    LEAF_COPIES = 4
    LEAF_WORDS = 3  # as the channels of a histogram
    SPAN_COUNT_BITS = 12


cdef inline bint labels_by_replay(const GrowingTree* tree) noexcept nogil:
    """Replaying the splits is quicker for a small tree, and only that reaches rows outside a sample."""
    return not takes_all_rows(tree) or tree.fit.limits.max_leaves <= 64


cdef inline void add_pair(Pair* cell, Pair value) noexcept nogil:
    cell[0] = pair_add(cell[0], value)


cdef void sum_leaves(const GrowingTree* tree, const Worker* me, int64_t start, int64_t stop) noexcept nogil:
    """Add up to SPAN rows to the worker's sums. Their counts pass through the Hessians' low bits."""
    cdef Pair[BLOCK] values
    cdef int64_t* words = <int64_t*> values
    cdef Pair* cells = me.leaf_cells
    cdef const float* stats
    cdef const int32_t* leaves
    cdef const uint8_t* mask
    cdef double gradient_scale = wide_scale(tree.bounds[0]), hessian_scale = wide_scale(tree.bounds[1])
    cdef int64_t i, copy, n
    while start < stop:
        stats, leaves, n = tree.stats + 2 * start, tree.row_leaves + start, min(BLOCK, stop - start)
        for i in range(n):
            words[2 * i] = to_integer(stats[2 * i] * gradient_scale)
            words[2 * i + 1] = <int64_t> (
                <uint64_t> quantise_weight(stats[2 * i + 1], hessian_scale) << SPAN_COUNT_BITS) + 1
        if tree.row_mask != NULL:
            mask = tree.row_mask + start
            for i in range(n):
                words[2 * i] &= -<int64_t> (mask[i] != 0)
                words[2 * i + 1] &= -<int64_t> (mask[i] != 0)
        for i in range(0, n - 3, 4):
            prefetch(stats + 2 * (i + 2 * BLOCK))
            for copy in range(4):
                add_pair(cells + leaves[i + copy] * <int64_t> LEAF_COPIES + copy, values[i + copy])
        for i in range(n - n % 4, n):
            add_pair(cells + leaves[i] * <int64_t> LEAF_COPIES, values[i])
        start += n
    for i in range(tree.n_splits + 1):
        values[0] = cells[i * LEAF_COPIES]
        for copy in range(1, LEAF_COPIES):
            add_pair(values, cells[i * LEAF_COPIES + copy])
        me.leaf_sums[i * LEAF_WORDS + GRADIENT] += words[0]
        me.leaf_sums[i * LEAF_WORDS + HESSIAN] += <uint64_t> words[1] >> SPAN_COUNT_BITS
        me.leaf_sums[i * LEAF_WORDS + COUNT] += words[1] & ((1 << SPAN_COUNT_BITS) - 1)
    memset(cells, 0, sizeof(Pair) * LEAF_COPIES * (tree.n_splits + 1))


cdef int64_t label_span(const GrowingTree* tree, int64_t start, int64_t stop) noexcept nogil:
    """Label the fit's rows from `start` that lie in one span of the bins. Returns where they end."""
    cdef uint32_t[SPAN] leaves, kept
    cdef const Bins* bins = &tree.fit.bins
    cdef const uint32_t* table_rows = tree.fit.table_rows
    cdef int32_t* row_leaves = tree.row_leaves + start
    stop = min(stop, start + SPAN)
    if table_rows == NULL:
        find_leaves(bins, tree.splits, tree.sets, tree.n_splits, start, stop - start, row_leaves)
        return stop
    cdef int64_t first = table_rows[start], n = min(SPAN, table_rows[stop - 1] + 1 - first)
    cdef uint32_t* left_out = leaves
    cdef uint32_t* end = kept
    find_leaves(bins, tree.splits, tree.sets, tree.n_splits, first, n, <int32_t*> leaves)
    append_by_flag(leaves, tree.fit.table_mask + first, n, &left_out, &end)
    n = end - &kept[0]
    memcpy(row_leaves, kept, 4 * n)
    return start + n


cdef void label_segments(const GrowingTree* tree, int worker, int64_t start, int64_t stop) noexcept nogil:
    """Label the worker's rows by the segments that the partitions left them in."""
    cdef const uint32_t* rows = tree.memory.rows
    cdef const uint32_t* table_rows = tree.fit.table_rows
    cdef int32_t* row_leaves = tree.row_leaves
    # Segments list rows of the bins. A view labels those first, where its statistics were.
    cdef int32_t* labels = row_leaves if table_rows == NULL else <int32_t*> tree.memory.table_stats
    cdef const Segment* segment
    cdef int64_t leaf, i
    for leaf in range(tree.n_splits + 1):
        segment = segment_of(tree, tree.memory.leaves[leaf], worker)
        for i in range(segment.start, segment.stop):
            labels[rows[i]] = leaf
    if table_rows != NULL:
        for i in range(start, stop):
            row_leaves[i] = labels[table_rows[i]]


cdef void label_task(const GrowingTree* tree, const void* _, int worker) noexcept nogil:
    cdef int64_t end, start = share(tree.fit.n_rows, worker, tree.team.size)
    cdef int64_t stop = share(tree.fit.n_rows, worker + 1, tree.team.size)
    cdef const Worker* me = tree.team.workers + worker
    cdef bint sampled = tree.quantiser.sampler.odds != NULL
    if sampled:
        memset(me.leaf_sums, 0, 8 * LEAF_WORDS * (tree.n_splits + 1))
    if not labels_by_replay(tree):
        label_segments(tree, worker, start, stop)
        return
    while start < stop:
        end = label_span(tree, start, stop)
        if sampled:
            sum_leaves(tree, me, start, end)
        start = end


cdef inline double plain_score(const int64_t* sums, const Quantiser* q, const Limits* limits) noexcept nogil:
    cdef double gradient = shrink(sums[GRADIENT] / q.gradient_scale, limits.l1)
    return gradient * gradient / (sums[HESSIAN] / q.hessian_scale + limits.l2)


cdef void scale_gains(GrowingTree* tree, int64_t* sums, bint dividing) noexcept nogil:
    """Multiply or divide each split's gain by the plain gain that follows from the leaves' totals.

    Dividing by the sample's and multiplying by that of all rows keeps any discount. `sums` is scratch.
    """
    cdef int64_t s, channel
    cdef int64_t* left
    cdef const int64_t* right
    cdef const Quantiser* q = &tree.quantiser
    cdef double gain
    for s in range(tree.n_splits + 1):
        for channel in range(LEAF_WORDS):
            sums[s * LEAF_WORDS + channel] = <int64_t> tree.memory.leaves[s].totals[channel]
    for s in range(tree.n_splits - 1, -1, -1):
        left, right = sums + tree.splits[s].leaf * LEAF_WORDS, sums + (s + 1) * LEAF_WORDS
        gain = plain_score(left, q, &tree.fit.limits) + plain_score(right, q, &tree.fit.limits)
        for channel in range(LEAF_WORDS):
            left[channel] += right[channel]
        gain -= plain_score(left, q, &tree.fit.limits)
        if not gain > 0:
            tree.splits[s].gain = 0
        elif dividing:
            tree.splits[s].gain = min(tree.splits[s].gain / gain, 1.)
        else:
            tree.splits[s].gain *= gain


cdef int total_all_rows(GrowingTree* tree) noexcept nogil:
    """Replace the leaves' totals and the splits' gains, which come from a sample, by those of all rows."""
    cdef const Worker* workers = tree.team.workers
    cdef int64_t* totals = workers.leaf_sums
    cdef int64_t worker, i, n_words = (tree.n_splits + 1) * LEAF_WORDS
    for worker in range(1, tree.team.size):
        for i in range(n_words):
            totals[i] += workers[worker].leaf_sums[i]
    if sum_words(tree, totals, n_words) != GROWN:
        return SHARDS_FAILED
    cdef int64_t* scratch = <int64_t*> workers.leaf_cells
    scale_gains(tree, scratch, True)
    for i in range(n_words):
        tree.memory.leaves[i // LEAF_WORDS].totals[i % LEAF_WORDS] = totals[i]
    tree.quantiser.gradient_scale = wide_scale(tree.bounds[0])
    tree.quantiser.hessian_scale = wide_scale(tree.bounds[1])
    scale_gains(tree, scratch, False)
    memset(scratch, 0, 8 * n_words)
    return GROWN


cdef int label_rows(GrowingTree* tree) noexcept nogil:
    """Returns an Outcome."""
    run_task(tree, label_task, NULL, tree.fit.n_rows)
    return total_all_rows(tree) if tree.quantiser.sampler.odds != NULL else <int> GROWN
