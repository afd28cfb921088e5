# Growing one tree. The grower knows statistics, a criterion and limits, and nothing of losses.
#
# Leaves that can be split wait in a queue, each with its histogram while the pool has room. The first
# leaf's split joins the tree once its children have been searched, often by an earlier batch.
# Functions that return an int return an Outcome.
#
# Uses base/common, forest/tree, grower/layout, grower/quantiser, grower/split, grower/growth,
# grower/root, grower/carry, grower/outputs, grower/labels, grower/queue, grower/search, grower/batch.


cdef void scale_limits(GrowingTree* tree) noexcept nogil:
    """Express the limits in the tree's integer units, once the root's totals are known."""
    cdef const Layout* layout = &tree.fit.layout
    cdef const Limits* limits = &tree.fit.limits
    cdef const Quantiser* q = &tree.quantiser
    cdef double weight = weight_of(layout, tree.memory.nodes.totals)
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


cdef void add_leaf(GrowingTree* tree, Node* node, int64_t leaf) noexcept nogil:
    check_index(leaf, tree.memory.capacity)
    node.leaf, tree.memory.leaves[leaf] = leaf, node
    if node.best.feature >= 0:
        push_turn(&tree.queue, turn_of(tree, node, leaf))


cdef int plant_root(GrowingTree* tree) noexcept nogil:
    cdef const Layout* layout = &tree.fit.layout
    cdef Node* root = new_node(tree, NULL, mix(tree.seed, 0))
    cdef double* totals = root.totals
    cdef int64_t i
    tree.queue.turns, tree.schedule = tree.memory.queue, tree.memory.schedule
    for i in range(tree.team.size):
        tree.team.workers[i].scanned = NULL
    list_tiles(tree)
    free_all_slots(tree)
    unbound_outputs(tree)
    for i in range(layout.n_channels):
        totals[i] = 1  # until the histogram is built, any class may be present
    add_search(tree, root, NULL)
    if build_histograms(tree) != GROWN:
        return SHARDS_FAILED
    if tree.carry != NULL:
        carry_histogram(tree, root.histogram)
    if tree.class_units != NULL:
        apply_class_units(tree, root.histogram)
    for i in range(layout.n_channels):
        totals[i] = root.histogram[i * layout.n_cells + root_cell(layout)]
    scale_limits(tree)
    if tree.scorer.smoothing > 0:
        root.value = leaf_value(
            totals[GRADIENT], totals[HESSIAN] + tree.scorer.l2, tree.scorer.l1, root.low, root.high)
    root.can_split = within_limits(tree, root, 1)
    find_splits(tree)
    add_leaf(tree, root, 0)
    return GROWN


cdef void record_split(GrowingTree* tree, Node* node) noexcept nogil:
    """Add the leaf's split to the tree. Its left child keeps its number."""
    cdef int64_t number = tree.n_splits, set_bytes = tree.fit.set_bytes
    cdef Split* split = tree.splits + number
    memcpy(split, &node.best.split, sizeof(Split))
    if split.set_blocks:
        split.set_start = number * set_bytes // SET_BLOCK
        memcpy(tree.sets + number * set_bytes, right_set(tree, node.best), SET_BLOCK * split.set_blocks)
    split.gain *= tree.gain_unit
    split.leaf, split.children[0], split.children[1] = node.leaf, ~node.leaf, ~(number + 1)
    if node.parent != NULL:
        tree.splits[node.parent.split].children[node - node.parent.children] = number
    node.split, tree.n_splits = number, number + 1
    add_leaf(tree, node.children, node.leaf)
    add_leaf(tree, node.children + 1, number + 1)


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
            leaf_totals[leaf * n_channels + channel] = tree.memory.leaves[leaf].totals[channel] / scale


cdef int grow_tree(GrowingTree* tree, double* leaf_totals) noexcept nogil:
    cdef int outcome
    if tree.fit.layout.leaf_width > 1:
        outcome = choose_output_scales(tree)
    elif tree.carry != NULL:
        outcome = choose_carried_scales(tree)
    else:
        outcome = choose_scales(tree, measure_task)
    if outcome == GROWN:
        outcome = plant_root(tree)
    while outcome == GROWN and tree.queue.size and tree.n_splits + 1 < tree.fit.limits.max_leaves:
        if tree.n_splits + 1 >= tree.memory.capacity:
            return NO_ROOM
        if tree.queue.turns[0].node.children == NULL:
            outcome = split_batch(tree)
        else:
            record_split(tree, pop_turn(&tree.queue).node)
    if outcome == GROWN:
        outcome = label_rows(tree)
    if outcome == GROWN:
        write_totals(tree, leaf_totals)
    return outcome
