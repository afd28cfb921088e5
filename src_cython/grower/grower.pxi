# The grower. It knows statistics, a criterion and limits, and nothing of losses.
#
# Leaves that can be split wait in a queue, each with its histogram while the pool has room. A split
# builds the smaller child's histogram from its rows and gets the larger's by subtraction.


cdef inline bint precedes(const Growth* g, int64_t a, int64_t b) noexcept nogil:
    return g.leaves[a].priority > g.leaves[b].priority or (
        g.leaves[a].priority == g.leaves[b].priority and a < b)


cdef void enqueue(Growth* g, int64_t leaf) noexcept nogil:
    cdef Leaf* state = g.leaves + leaf
    cdef int64_t at = g.queued
    state.priority = state.best.gain if g.limits.order == BEST_FIRST else g.limits.order * state.depth
    while at and precedes(g, leaf, g.queue[(at - 1) // 2]):
        g.queue[at] = g.queue[(at - 1) // 2]
        at = (at - 1) // 2
    g.queue[at] = leaf
    g.queued += 1


cdef int64_t dequeue(Growth* g) noexcept nogil:
    g.queued -= 1
    cdef int64_t first = g.queue[0], last = g.queue[g.queued], at = 0, child = 1
    while child < g.queued:
        child += child + 1 < g.queued and precedes(g, g.queue[child + 1], g.queue[child])
        if precedes(g, last, g.queue[child]):
            break
        g.queue[at] = g.queue[child]
        at, child = child, 2 * child + 1
    g.queue[at] = last
    return first


cdef void release_slot(Growth* g, int64_t leaf) noexcept nogil:
    if g.leaves[leaf].slot >= 0:
        g.free_slots[g.n_free] = g.leaves[leaf].slot
        g.n_free += 1
        g.leaves[leaf].slot = -1


cdef void take_slot(Growth* g, int64_t leaf) noexcept nogil:
    """If the pool is full, a leaf far back in the queue gives up its histogram."""
    cdef int64_t at = g.queued
    while g.n_free == 0:
        at -= 1
        check_index(at, g.queued)
        release_slot(g, g.queue[at])
    g.n_free -= 1
    g.leaves[leaf].slot = g.free_slots[g.n_free]


cdef void settle(Growth* g, int64_t leaf) noexcept nogil:
    if g.leaves[leaf].best_feature >= 0:
        enqueue(g, leaf)
    else:
        release_slot(g, leaf)


cdef int plant_root(Growth* g) noexcept nogil:
    cdef const Layout* layout = &g.layout
    cdef const Limits* limits = &g.limits
    cdef const Quantiser* q = &g.quantiser
    cdef Leaf* root = g.leaves
    cdef int64_t i
    g.n_splits, g.queued, g.n_free = 0, 0, g.n_slots
    for i in range(g.n_slots):
        g.free_slots[i] = g.n_slots - 1 - i
    root.parent, root.side, root.depth, root.best_feature = -1, 0, 0, -1
    root.low, root.high = -INFINITY, INFINITY
    for i in range(layout.n_channels):
        g.totals[i] = 1  # any class may be present
    take_slot(g, 0)
    build_histogram(g, 0)
    g.searches[0], g.n_searches = Search(0, -1), 0
    if g.sum_shards != NULL and g.sum_shards(g.owner, NULL, 1):
        return SHARDS_FAILED
    cdef const Feature* first = layout.features + layout.runs.first
    for i in range(layout.n_channels):
        g.totals[i] = histogram_of(g, 0)[i * layout.n_cells + first.cell + first.n_bins - 1]
    cdef double weight = weight_of(layout, g.totals)
    g.scorer = Scorer(
        layout, limits.criterion, limits.min_leaf_rows,
        max(limits.min_weight * q.hessian_scale, limits.min_weight_share * weight),
        limits.l1 * q.gradient_scale, limits.l2 * q.hessian_scale, limits.category_rows,
        limits.one_hot_bins, limits.max_left_levels, g.monotone)
    g.gain_unit = 1 / q.hessian_scale if layout.n_classes else (
        q.hessian_scale / q.gradient_scale / q.gradient_scale)
    g.min_gain = max(limits.min_gain, limits.min_gain_per_weight * weight / q.hessian_scale) / g.gain_unit
    if can_split(g, 0):
        find_splits(g, 0, -1)
    settle(g, 0)
    return GROWN


cdef void bound_children(Growth* g, int64_t left, int64_t right, int64_t direction) noexcept nogil:
    """Under a monotone split, no leaf may later cross the midpoint of its two values."""
    cdef const double* a = totals_of(g, left)
    cdef const double* b = totals_of(g, right)
    cdef double l1 = g.scorer.l1, l2 = g.scorer.l2
    cdef double low = g.leaves[left].low, high = g.leaves[left].high
    cdef double middle = (leaf_value(a[GRADIENT], a[HESSIAN] + l2, l1, low, high)
                          + leaf_value(b[GRADIENT], b[HESSIAN] + l2, l1, low, high)) / 2
    g.leaves[left if direction > 0 else right].high = middle
    g.leaves[right if direction > 0 else left].low = middle


cdef int64_t record_split(Growth* g, int64_t left) noexcept nogil:
    """Add the leaf's best split to the tree, and return the new leaf on its right."""
    cdef int64_t i, number = g.n_splits, right = number + 1, n = g.layout.n_channels
    cdef Leaf* leaf = g.leaves + left
    cdef const Feature* feature = g.layout.features + leaf.best_feature
    cdef Split* split = g.splits + number
    cdef double* totals = totals_of(g, left)
    memcpy(split, &leaf.best, sizeof(Split))
    if split.set_blocks:
        split.set_start = number * g.set_bytes // SET_BLOCK
        memcpy(g.sets + number * g.set_bytes, g.leaf_sets + left * g.set_bytes, g.set_bytes)
    split.gain *= g.gain_unit
    split.leaf, split.children[0], split.children[1] = left, ~left, ~right
    if leaf.parent >= 0:
        g.splits[leaf.parent].children[leaf.side] = number
    g.ancestors[number] = Ancestor(leaf.parent, feature.column)
    g.n_splits += 1
    leaf.parent, leaf.side, leaf.depth, leaf.best_feature = number, 0, leaf.depth + 1, -1
    g.leaves[right] = leaf[0]
    g.leaves[right].side, g.leaves[right].slot = 1, -1
    for i in range(n):
        totals_of(g, right)[i] = totals[i] - totals[n + i]
        totals[i] = totals[n + i]
    if feature.monotone and split.threshold > 0:
        bound_children(g, left, right, feature.monotone)
    return right


cdef void finish_search(Growth* g, Search search) noexcept nogil:
    find_splits(g, search.leaf, search.sibling)
    settle(g, search.leaf)
    if search.sibling >= 0:
        settle(g, search.sibling)


cdef void start_search(Growth* g, int64_t leaf, int64_t sibling) noexcept nogil:
    take_slot(g, leaf)
    build_histogram(g, leaf)
    if g.sum_shards == NULL:
        finish_search(g, Search(leaf, sibling))
    else:
        check_index(g.n_searches, g.capacity)
        g.searches[g.n_searches] = Search(leaf, sibling)
        g.n_searches += 1


cdef int exchange_histograms(Growth* g) noexcept nogil:
    """Finish the searches that wait for other shards, unless more of their level can join them."""
    cdef int64_t i
    if (g.limits.order == LEVEL_BY_LEVEL and g.queued and g.n_free >= 2
            and g.leaves[g.queue[0]].depth < g.leaves[g.n_splits].depth):
        return GROWN
    if g.sum_shards(g.owner, NULL, g.n_searches):
        return SHARDS_FAILED
    for i in range(g.n_searches):
        finish_search(g, g.searches[i])
    g.n_searches = 0
    return GROWN


cdef int split_leaf(Growth* g, int64_t left) noexcept nogil:
    cdef int64_t right = record_split(g, left)
    cdef int64_t small = right if totals_of(g, right)[COUNT] < totals_of(g, left)[COUNT] else left
    cdef int64_t large = left + right - small
    if can_split(g, small) or can_split(g, large) or not labels_by_replay(g):
        run(g, partition_task, 2 * local_rows(g, left))
    if can_split(g, large) and g.leaves[left].slot >= 0:
        g.leaves[small].slot, g.leaves[large].slot = -1, g.leaves[left].slot
        start_search(g, small, large)
    else:
        release_slot(g, left)
        if can_split(g, small):
            start_search(g, small, -1)
        if can_split(g, large):
            start_search(g, large, -1)
    return exchange_histograms(g) if g.n_searches else GROWN


cdef int grow_tree(Growth* g, double* leaf_totals) noexcept nogil:
    cdef int64_t leaf, i, n = g.layout.n_channels
    cdef int outcome = choose_scales(g)
    if outcome == GROWN:
        outcome = plant_root(g)
    while outcome == GROWN and g.queued and g.n_splits + 1 < g.limits.max_leaves:
        outcome = split_leaf(g, dequeue(g)) if g.n_splits + 1 < g.capacity else NO_ROOM
    if outcome != GROWN:
        return outcome
    run(g, label_task, g.n_rows)
    if g.limits.samples and total_all_rows(g) != GROWN:
        return SHARDS_FAILED
    for leaf in range(g.n_splits + 1):
        for i in range(n):
            leaf_totals[leaf * n + i] = totals_of(g, leaf)[i] / (
                1 if i == COUNT
                else g.quantiser.gradient_scale if i == GRADIENT and g.layout.n_classes == 0
                else g.quantiser.hessian_scale)
    return GROWN
