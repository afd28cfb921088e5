# The state of one growing tree, and the passes over its rows: measuring, partitioning, labelling.

cpdef enum Order:
    BEST_FIRST = 0
    DEPTH_FIRST = 1  # needs the fewest histograms
    LEVEL_BY_LEVEL = -1  # needs the fewest exchanges between shards

cdef struct Limits:
    int64_t max_leaves
    int64_t max_depth
    int64_t min_leaf_rows
    int64_t min_split_rows
    int64_t category_rows
    int64_t one_hot_bins
    int64_t max_left_levels
    double min_weight  # of a leaf: its Hessian, or the weight of its classes
    double min_weight_share  # of the root's
    double min_gain
    double min_gain_per_weight  # of the root
    double l1
    double l2
    double level_share  # of the tree's columns, sampled for each depth
    double column_share  # of those, sampled at each node
    bint split_without_gain  # as CART does, to get past symmetric targets such as XOR
    bint may_narrow
    int criterion
    int order

# Sets of columns that may share a path from the root, listed in both directions.
cdef struct Interactions:
    const int64_t* group_offsets
    const int64_t* group_columns
    const int64_t* column_offsets
    const int64_t* column_groups

cdef struct Leaf:
    Split best
    int64_t best_feature  # in the layout
    int64_t parent  # a split, or -1
    int64_t side
    int64_t depth
    int64_t slot  # its histogram in the pool, or -1
    double low
    double high
    double priority

cdef struct Ancestor:
    int64_t parent
    int64_t column

# One worker's own memory.
cdef struct Worker:
    ExactSum[2] sums
    double[2] largest
    double least_hessian
    double seconds
    Scan[2] scans
    void* cells
    void* prefix
    double* scratch

# A leaf whose histogram has been built, and a sibling that holds their parent's, or -1.
cdef struct Search:
    int64_t leaf
    int64_t sibling

# Replaces n words by their sums over all shards, or with no words, the searches' histograms.
ctypedef int (*SumShards)(void* owner, void* words, int64_t n) noexcept nogil

cdef struct Growth:
    # Fixed for the fit.
    Layout layout
    Bins bins
    Limits limits
    Interactions interactions
    int64_t n_columns
    int64_t room  # the cells of the longest run
    int64_t row_work  # updates for one row
    int64_t scan_work
    bint monotone
    SumShards sum_shards  # NULL on one machine
    void* owner
    # Memory.
    int64_t capacity  # in leaves
    Leaf* leaves
    Ancestor* ancestors
    double* totals  # for each leaf: its channels, then those of its best split's left side
    Segment* segments
    int64_t* queue
    Search* searches
    uint32_t* rows
    uint8_t* marks
    double* pool
    int64_t n_slots
    int64_t* free_slots
    double* partials
    int64_t n_partials
    uint8_t* allowed
    int64_t* column_list
    Worker* workers
    # This tree.
    int team
    int stalls
    int64_t output
    uint64_t seed
    const uint8_t* row_mask
    const uint8_t* column_mask
    const double* column_weights  # positive odds of being sampled, or NULL
    Quantiser quantiser
    Scorer scorer
    double gain_unit
    double min_gain
    Split* splits
    int64_t n_splits
    int32_t* row_leaves  # also the partition's scratch, until the tree is grown
    int64_t queued
    int64_t n_free
    int64_t n_searches
    # What the workers are doing.
    int64_t leaf
    int64_t sibling
    int64_t row_groups
    int64_t tile_groups

# A worker without a core stalls each task for a time slice. After so many stalls, the calling
# thread finishes the stage alone.
cdef enum:
    MAX_STALLS = 2

ctypedef void (*Task)(Growth*, int worker) noexcept nogil


cdef void run(Growth* g, Task task, int64_t work) noexcept nogil:
    """Call the task for every worker; on this thread alone if the work is small."""
    cdef int worker
    if team_for(work, g.team) == 1 or g.stalls >= MAX_STALLS:
        for worker in range(g.team):
            task(g, worker)
        return
    cdef double longest = 0, start = openmp.omp_get_wtime()
    for worker in prange(g.team, num_threads=g.team, schedule="static"):
        g.workers[worker].seconds = openmp.omp_get_wtime()
        task(g, worker)
        g.workers[worker].seconds = openmp.omp_get_wtime() - g.workers[worker].seconds
    for worker in range(g.team):
        longest = max(longest, g.workers[worker].seconds)
    g.stalls += openmp.omp_get_wtime() - start - longest > 1e-3


cdef inline double* totals_of(const Growth* g, int64_t leaf) noexcept nogil:
    check_index(leaf, g.capacity)
    return g.totals + 2 * leaf * g.layout.n_channels


cdef inline Segment* segments_of(const Growth* g, int64_t leaf) noexcept nogil:
    check_index(leaf, g.capacity)
    return g.segments + leaf * g.team


cdef inline int64_t local_rows(const Growth* g, int64_t leaf) noexcept nogil:
    cdef int64_t worker, n = 0
    for worker in range(g.team):
        n += segments_of(g, leaf)[worker].stop - segments_of(g, leaf)[worker].start
    return n


cdef void measure_task(Growth* g, int worker) noexcept nogil:
    """List the root's rows, and sum the sizes of their statistics."""
    cdef double[BLOCK] gradients, hessians
    cdef Worker* me = g.workers + worker
    cdef int64_t start = share(g.bins.n_rows, worker, g.team)
    cdef int64_t stop = share(g.bins.n_rows, worker + 1, g.team)
    cdef int64_t i, n, listed = start, least = INT64_MAX
    cdef const float* stats
    cdef const uint8_t* mask
    cdef uint32_t* rows = g.rows
    memset(me.sums, 0, sizeof(me.sums))
    me.largest[0], me.largest[1] = 0, 0
    g.segments[worker].start = start
    while start < stop:
        stats, n = g.quantiser.stats + 2 * start, min(BLOCK, stop - start)
        for i in range(n):
            gradients[i], hessians[i] = fabs(stats[2 * i]), fabs(stats[2 * i + 1])
            least = min(least, bits_of(hessians[i]))
        if g.row_mask == NULL:
            for i in range(n):
                rows[start + i] = start + i
            listed += n
        else:
            mask = g.row_mask + start
            for i in range(n):
                rows[listed] = start + i
                listed += mask[i] != 0
            for i in range(n):
                gradients[i] *= <double> (mask[i] != 0)
                hessians[i] *= <double> (mask[i] != 0)
        if g.layout.n_classes == 0:
            me.largest[0] = max(me.largest[0], add_terms(me.sums, gradients, n))
        me.largest[1] = max(me.largest[1], add_terms(me.sums + 1, hessians, n))
        start += n
    me.least_hessian = from_bits(least) if least != INT64_MAX else INFINITY
    g.segments[worker].stop = listed


cpdef enum Outcome:
    GROWN
    NO_ROOM  # for so many leaves
    NOT_FINITE
    SHARDS_FAILED


cdef void choose_wide_scales(Growth* g, double gradients, double hessians) noexcept nogil:
    cdef const Worker* measured = g.workers
    cdef Quantiser* q = &g.quantiser
    q.gradient_scale = ldexp(1, SUM_BITS - exponent_of(gradients))
    q.hessian_scale = ldexp(1, SUM_BITS - exponent_of(hessians))
    # How rows are packed does not change their sums, so each shard chooses for itself.
    cdef double heaviest = measured.largest[1] * q.hessian_scale
    if g.layout.n_classes == 0 and measured.least_hessian == measured.largest[1]:
        q.constant_hessian = quantise_weight(measured.largest[1], q.hessian_scale)
        heaviest = measured.largest[0] * q.gradient_scale
    # Any row must fit in a cell. Beyond that, let counts and sums fill up equally fast.
    q.count_bits = max(11, min(
        62 - exponent_of(heaviest + 1), (exponent_of(g.bins.n_rows) + 63 - SUM_BITS) // 2))
    q.mass_bits = 62 - q.count_bits


cdef int choose_scales(Growth* g) noexcept nogil:
    """Measure the rows, and fit the quantiser to them."""
    cdef Worker* first = g.workers
    cdef Quantiser* q = &g.quantiser
    cdef int worker, i
    run(g, measure_task, g.bins.n_rows)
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
    # Narrow cells change the rounding, so all shards must agree on them.
    cdef int64_t rows = local_rows(g, 0), outliers
    q.narrow = False
    if g.limits.may_narrow:
        if g.sum_shards != NULL and g.sum_shards(g.owner, &rows, 1):
            return SHARDS_FAILED
        q.gradient_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(gradients / max(rows, 1)))
        q.hessian_scale = ldexp(1, NARROW_ROW_BITS - exponent_of(hessians / max(rows, 1)))
        outliers = max(first.largest[0] * q.gradient_scale, first.largest[1] * q.hessian_scale) > (
            2.0 ** (NARROW_SUM_BITS - 3))
        if g.sum_shards != NULL and g.sum_shards(g.owner, &outliers, 1):
            return SHARDS_FAILED
        q.narrow = outliers == 0
    q.constant_hessian = 0
    if q.narrow:
        q.count_bits, q.mass_bits = NARROW_COUNT_BITS, NARROW_SUM_BITS - 1
    else:
        choose_wide_scales(g, gradients, hessians)
    return GROWN


cdef void partition_task(Growth* g, int worker) noexcept nogil:
    cdef const Split* split = g.splits + g.n_splits - 1
    cdef Segment* left = segments_of(g, split.leaf) + worker
    cdef Segment* right = segments_of(g, g.n_splits) + worker
    right.stop = left.stop
    left.stop = left.start + partition_rows(
        &g.bins, split, g.rows + left.start, left.stop - left.start,
        <uint32_t*> g.row_leaves + left.start, g.marks)
    right.start = left.stop


cdef inline bint labels_by_replay(const Growth* g) noexcept nogil:
    """Small trees are quicker to replay, and only that reaches rows outside the mask."""
    return g.row_mask != NULL or g.limits.max_leaves <= 64


cdef void label_task(Growth* g, int worker) noexcept nogil:
    cdef int64_t leaf, i, start = share(g.bins.n_rows, worker, g.team)
    cdef int64_t stop = share(g.bins.n_rows, worker + 1, g.team)
    if labels_by_replay(g):
        while start < stop:
            find_leaves(&g.bins, g.splits, g.n_splits, start, min(SPAN, stop - start),
                        g.row_leaves + start)
            start += SPAN
        return
    for leaf in range(g.n_splits + 1):
        for i in range(segments_of(g, leaf)[worker].start, segments_of(g, leaf)[worker].stop):
            g.row_leaves[g.rows[i]] = leaf
