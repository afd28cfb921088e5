# Growing one tree. The grower knows statistics, a criterion and limits, and nothing of losses.
#
# Leaves that can be split wait in a queue, each with its histogram while the pool has room. A split
# builds the smaller child's histogram from its rows and gets the larger's by subtraction.
# Functions that return an int return an Outcome.
#
# Uses base/common, forest/tree, grower/layout, grower/quantiser, grower/histogram, grower/split,
# grower/partition, grower/growth, grower/shards, grower/root, grower/outputs, grower/labels,
# grower/search, grower/queue.


cdef void scale_limits(GrowingTree* tree) noexcept nogil:
    """Express the limits in the tree's integer units, once the root's totals are known."""
    cdef const Layout* layout = &tree.fit.layout
    cdef const Limits* limits = &tree.fit.limits
    cdef const Quantiser* q = &tree.quantiser
    cdef double weight = weight_of(layout, totals_of(tree, 0))
    cdef double noise_scale = q.hessian_scale if layout.n_classes else q.gradient_scale
    cdef LevelLimits levels = LevelLimits(
        limits.min_level_rows, limits.min_group_rows, limits.level_l2 * q.hessian_scale,
        tree.noise * noise_scale / q.hessian_scale * noise_scale, limits.one_hot_bins,
        limits.max_left_levels, tree.memory.noises)
    tree.scorer = Scorer(
        layout, limits.criterion, limits.min_leaf_rows,
        max(limits.min_weight * q.hessian_scale, limits.min_weight_share * weight),
        limits.l1 * q.gradient_scale, limits.l2 * q.hessian_scale, levels, tree.fit.monotone,
        limits.smoothing, limits.random_cuts)
    tree.gain_unit = 1 / q.hessian_scale if layout.n_classes else (
        q.hessian_scale / q.gradient_scale / q.gradient_scale)
    tree.min_gain = max(
        limits.min_gain, limits.min_gain_per_weight * weight / q.hessian_scale) / tree.gain_unit


cdef int plant_root(GrowingTree* tree) noexcept nogil:
    cdef const Layout* layout = &tree.fit.layout
    cdef Leaf* root = tree.memory.leaves
    cdef double* totals = totals_of(tree, 0)
    cdef int64_t channel
    root.parent, root.side, root.depth, root.best_feature = -1, 0, 0, -1
    root.low, root.high = -INFINITY, INFINITY
    unbound_outputs(tree)
    for channel in range(layout.n_channels):
        totals[channel] = 1  # until the histogram is built, any class may be present
    free_all_slots(tree)
    take_slot(tree, 0)
    cdef Search search = build_histogram(tree, 0, -1)
    if sum_histograms(tree, &search, 1) != GROWN:
        return SHARDS_FAILED
    cdef const Feature* feature = layout.features + layout.root_feature
    for channel in range(layout.n_channels):
        totals[channel] = histogram_of(tree, 0)[channel * layout.n_cells + feature.cell + feature.n_bins - 1]
    scale_limits(tree)
    if tree.scorer.smoothing > 0:
        root.value = leaf_value(
            totals[GRADIENT], totals[HESSIAN] + tree.scorer.l2, tree.scorer.l1, root.low, root.high)
    if can_split(tree, 0):
        find_splits(tree, &search)
    settle(tree, 0)
    return GROWN


cdef void value_children(GrowingTree* tree, int64_t left, int64_t right, int64_t direction) noexcept nogil:
    """Set their values. Under a monotone split, no leaf may later cross the midpoint of the two."""
    cdef Leaf* leaves = tree.memory.leaves
    cdef double parent = leaves[left].value, low = leaves[left].low, high = leaves[left].high
    leaves[left].value = value_below(&tree.scorer, totals_of(tree, left), parent, low, high)
    leaves[right].value = value_below(&tree.scorer, totals_of(tree, right), parent, low, high)
    cdef double middle = (leaves[left].value + leaves[right].value) / 2
    if direction:
        leaves[left if direction > 0 else right].high = middle
        leaves[right if direction > 0 else left].low = middle


cdef int64_t record_split(GrowingTree* tree, int64_t left) noexcept nogil:
    """Add the leaf's best split to the tree, and return the new leaf on its right."""
    cdef const Workspace* memory = tree.memory
    cdef int64_t i, number = tree.n_splits, right = number + 1
    cdef int64_t n_channels = tree.fit.layout.n_channels, set_bytes = tree.fit.set_bytes
    cdef Leaf* leaf = memory.leaves + left
    cdef const Feature* feature = tree.fit.layout.features + leaf.best_feature
    cdef Split* split = tree.splits + number
    cdef double* totals = totals_of(tree, left)
    memcpy(split, &leaf.best, sizeof(Split))
    if split.set_blocks:
        split.set_start = number * set_bytes // SET_BLOCK
        memcpy(tree.sets + number * set_bytes, memory.leaf_sets + left * set_bytes, set_bytes)
    split.gain *= tree.gain_unit
    split.leaf, split.children[0], split.children[1] = left, ~left, ~right
    if leaf.parent >= 0:
        tree.splits[leaf.parent].children[leaf.side] = number
    memory.ancestors[number] = Ancestor(leaf.parent, feature.column)
    tree.n_splits += 1
    leaf.parent, leaf.side, leaf.depth, leaf.best_feature = number, 0, leaf.depth + 1, -1
    memory.leaves[right] = leaf[0]
    memory.leaves[right].side, memory.leaves[right].slot = 1, -1
    for i in range(n_channels):
        totals_of(tree, right)[i] = totals[i] - totals[n_channels + i]
        totals[i] = totals[n_channels + i]
    if tree.fit.layout.leaf_width > 1:
        bound_outputs(tree, left, right, feature.monotone if split.threshold > 0 else 0)
    elif feature.monotone or tree.scorer.smoothing > 0:
        value_children(tree, left, right, feature.monotone if split.threshold > 0 else 0)
    return right


cdef void partition_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    """Divide the worker's segment of a leaf between its children. The job is one of the tree's splits."""
    cdef const Split* split = <const Split*> job
    cdef Segment* left = segments_of(tree, split.leaf) + worker
    cdef Segment* right = segments_of(tree, split - tree.splits + 1) + worker
    right.stop = left.stop
    left.stop = left.start + partition_rows(
        &tree.fit.bins, split, tree.sets, tree.memory.rows + left.start, left.stop - left.start,
        <uint32_t*> tree.row_leaves + left.start, tree.memory.marks)
    right.start = left.stop


cdef void finish_search(GrowingTree* tree, const Search* search) noexcept nogil:
    find_splits(tree, search)
    settle(tree, search.leaf)
    if search.sibling >= 0:
        settle(tree, search.sibling)


cdef void start_search(GrowingTree* tree, int64_t leaf, int64_t sibling) noexcept nogil:
    """On one machine the search is finished at once. Otherwise it waits for the other shards."""
    take_slot(tree, leaf)
    cdef Search search = build_histogram(tree, leaf, sibling)
    if is_sharded(tree):
        check_index(tree.n_waiting, tree.memory.capacity)
        tree.memory.waiting[tree.n_waiting] = search
        tree.n_waiting += 1
    else:
        finish_search(tree, &search)


cdef int finish_waiting_searches(GrowingTree* tree) noexcept nogil:
    """They go on waiting if more searches of their level can join them in one exchange."""
    cdef const Workspace* memory = tree.memory
    cdef int64_t i
    if (tree.fit.limits.order == LEVEL_BY_LEVEL and tree.n_queued and tree.n_free_slots >= 2
            and memory.leaves[memory.queue[0]].depth < memory.leaves[tree.n_splits].depth):
        return GROWN
    if sum_histograms(tree, memory.waiting, tree.n_waiting) != GROWN:
        return SHARDS_FAILED
    for i in range(tree.n_waiting):
        finish_search(tree, memory.waiting + i)
    tree.n_waiting = 0
    return GROWN


cdef int split_leaf(GrowingTree* tree, int64_t left) noexcept nogil:
    cdef Leaf* leaves = tree.memory.leaves
    cdef int64_t right = record_split(tree, left)
    cdef int64_t small = right if totals_of(tree, right)[COUNT] < totals_of(tree, left)[COUNT] else left
    cdef int64_t large = left + right - small
    if can_split(tree, small) or can_split(tree, large) or not labels_by_replay(tree):
        run_task(tree, partition_task, tree.splits + right - 1, 2 * local_rows(tree, left))
    if can_split(tree, large) and leaves[left].slot >= 0:
        leaves[small].slot, leaves[large].slot = -1, leaves[left].slot
        start_search(tree, small, large)
    else:
        release_slot(tree, left)
        if can_split(tree, small):
            start_search(tree, small, -1)
        if can_split(tree, large):
            start_search(tree, large, -1)
    return finish_waiting_searches(tree) if tree.n_waiting else <int> GROWN


cdef void write_totals(const GrowingTree* tree, double* leaf_totals) noexcept nogil:
    """Write each leaf's totals in the units of the statistics."""
    cdef int64_t leaf, channel, n_channels = tree.fit.layout.n_channels
    cdef double scale
    for channel in range(n_channels):
        if channel == COUNT:
            scale = 1
        elif (channel - GRADIENT) % 2 == 0 and tree.fit.layout.n_classes == 0:
            scale = tree.quantiser.gradient_scale
        else:
            scale = tree.quantiser.hessian_scale
        for leaf in range(tree.n_splits + 1):
            leaf_totals[leaf * n_channels + channel] = totals_of(tree, leaf)[channel] / scale


cdef int grow_tree(GrowingTree* tree, double* leaf_totals) noexcept nogil:
    cdef int outcome = choose_output_scales(tree) if tree.fit.layout.leaf_width > 1 else choose_scales(tree)
    if outcome == GROWN:
        outcome = plant_root(tree)
    while outcome == GROWN and tree.n_queued and tree.n_splits + 1 < tree.fit.limits.max_leaves:
        if tree.n_splits + 1 >= tree.memory.capacity:
            return NO_ROOM
        outcome = split_leaf(tree, dequeue(tree))
    if outcome == GROWN:
        outcome = label_rows(tree)
    if outcome == GROWN:
        write_totals(tree, leaf_totals)
    return outcome
