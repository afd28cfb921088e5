# The last pass over a tree's rows. It labels each row with its leaf, and if the tree was grown on a
# sample by gradients, it also sums all rows by leaf.
#
# Uses base/common, base/maths, binning/bins, forest/predict, grower/layout, grower/quantiser,
# grower/histogram, grower/partition, grower/growth, grower/shards.

cdef enum:
    # Each leaf is summed in several copies, so that neighbouring rows do not wait for each other.
    LEAF_COPIES = 4
    LEAF_WORDS = 4  # the gradient, the Hessian, the count, and one that keeps them aligned


cdef inline bint labels_by_replay(const GrowingTree* tree) noexcept nogil:
    """Replaying the splits is quicker for a small tree, and only that reaches rows outside a sample."""
    return not takes_all_rows(tree) or tree.fit.limits.max_leaves <= 64


cdef void sum_leaves(const GrowingTree* tree, int64_t start, int64_t stop, int64_t* sums) noexcept nogil:
    cdef Pair[BLOCK] values
    cdef int64_t* words = <int64_t*> values
    cdef int64_t* cell
    cdef const float* stats
    cdef const int32_t* leaves
    cdef double gradient_scale = wide_scale(tree.bounds[0]), hessian_scale = wide_scale(tree.bounds[1])
    cdef int64_t i, n
    while start < stop:
        stats, leaves, n = tree.stats + 2 * start, tree.row_leaves + start, min(BLOCK, stop - start)
        for i in range(n):
            words[2 * i] = to_integer(stats[2 * i] * gradient_scale)
            words[2 * i + 1] = quantise_weight(stats[2 * i + 1], hessian_scale)
        for i in range(n):
            cell = sums + (leaves[i] * <int64_t> LEAF_COPIES + (i & (LEAF_COPIES - 1))) * LEAF_WORDS
            (<Pair*> cell)[0] = pair_add((<Pair*> cell)[0], values[i])
            cell[2] += 1
        start += n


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
    cdef int64_t* sums = tree.team.workers[worker].leaf_sums
    if sums != NULL:
        memset(sums, 0, 8 * LEAF_COPIES * LEAF_WORDS * (tree.n_splits + 1))
    if not labels_by_replay(tree):
        label_segments(tree, worker, start, stop)
        return
    while start < stop:
        end = label_span(tree, start, stop)
        if sums != NULL:
            sum_leaves(tree, start, end, sums)
        start = end


cdef int total_all_rows(GrowingTree* tree) noexcept nogil:
    """Replace the leaves' totals, which come from a sample, by the sums over all rows."""
    cdef const Worker* workers = tree.team.workers
    cdef int64_t* totals = workers.leaf_sums
    cdef int64_t leaf, worker, i, n_leaves = tree.n_splits + 1
    cdef int64_t[LEAF_WORDS] total
    for leaf in range(n_leaves):
        memset(total, 0, sizeof(total))
        for worker in range(tree.team.size):
            for i in range(LEAF_COPIES * LEAF_WORDS):
                total[i % LEAF_WORDS] += workers[worker].leaf_sums[leaf * LEAF_COPIES * LEAF_WORDS + i]
        memcpy(totals + leaf * LEAF_WORDS, total, sizeof(total))
    if sum_words(tree, totals, n_leaves * LEAF_WORDS) != GROWN:
        return SHARDS_FAILED
    for leaf in range(n_leaves):
        tree.memory.leaves[leaf].totals[GRADIENT] = totals[leaf * LEAF_WORDS]
        tree.memory.leaves[leaf].totals[HESSIAN] = totals[leaf * LEAF_WORDS + 1]
        tree.memory.leaves[leaf].totals[COUNT] = totals[leaf * LEAF_WORDS + 2]
    tree.quantiser.gradient_scale = wide_scale(tree.bounds[0])
    tree.quantiser.hessian_scale = wide_scale(tree.bounds[1])
    return GROWN


cdef int label_rows(GrowingTree* tree) noexcept nogil:
    """Returns an Outcome."""
    run_task(tree, label_task, NULL, tree.fit.n_rows)
    return total_all_rows(tree) if tree.fit.limits.samples else <int> GROWN
