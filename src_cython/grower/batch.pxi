# Splitting many nodes at once, without changing the tree.
#
# A node's best split depends only on its rows and its path. So the leaf whose turn it is shares its
# parallel regions, and its exchange between shards, with the nodes that are likely to follow it.
# Their children then wait, outside the tree, for a turn that may never come.
#
# Uses base/common, grower/layout, grower/histogram, grower/split, grower/partition, grower/growth,
# grower/team, grower/shards, grower/outputs, grower/labels, grower/queue, grower/search.

cdef enum:
    # What a batch costs besides its nodes' work, in updates of a cell.
    BATCH_COST = 40_000  # for each worker after the first, in waiting and in merging
    EXCHANGE_COST = 1_200_000  # about half a millisecond
    NODES_PER_WORKER = 4  # are enough to even out a batch; more would only crowd the caches
    MAX_BATCH = 128


cdef inline int64_t largest_batch(const Fit* fit, int n_workers) noexcept nogil:
    if fit.limits.order != LEVEL_BY_LEVEL and (fit.limits.column_share < 1 or fit.limits.random_cuts):
        return 1  # a node's seed comes from its parent's turn, which only that order can foretell
    if fit.shard_link != NULL:
        return MAX_BATCH
    return min(MAX_BATCH, NODES_PER_WORKER * n_workers) if n_workers > 1 else 1


cdef Node* new_node(GrowingTree* tree, Node* parent, uint64_t seed) noexcept nogil:
    cdef const Workspace* memory = tree.memory
    cdef Node* node = memory.nodes + tree.n_nodes
    check_index(tree.n_nodes, memory.max_nodes)
    node.parent, node.children, node.histogram, node.seed = parent, NULL, NULL, seed
    node.totals = memory.totals + tree.n_nodes * tree.fit.layout.n_channels
    node.best = <Choice*> (memory.choices + tree.n_nodes * tree.fit.choice_bytes)
    node.best.feature = -1
    if parent == NULL:
        node.depth, node.low, node.high, node.value = 0, -INFINITY, INFINITY, 0
    else:
        node.depth, node.low, node.high, node.value = parent.depth + 1, parent.low, parent.high, parent.value
    tree.n_nodes += 1
    return node


cdef bint within_limits(const GrowingTree* tree, const Node* node, int64_t n_leaves) noexcept nogil:
    """Whether the node may be split, in a tree that already has so many leaves."""
    cdef const Limits* limits = &tree.fit.limits
    cdef double heaviest_class = 0, weight = weight_of(&tree.fit.layout, node.totals)
    cdef int64_t channel
    for channel in range(FIRST_CLASS, FIRST_CLASS + tree.fit.layout.n_classes):
        heaviest_class = max(heaviest_class, node.totals[channel])
    return (
        n_leaves < limits.max_leaves and node.depth < limits.max_depth
        and node.totals[COUNT] >= max(limits.min_split_rows, 2 * limits.min_leaf_rows)
        and weight >= 2 * tree.scorer.min_weight and heaviest_class < weight)


cdef void value_children(const GrowingTree* tree, const Node* node, int64_t direction) noexcept nogil:
    """Set their values. Under a monotone split, no leaf may later cross the midpoint of the two."""
    cdef Node* left = node.children
    cdef Node* right = left + 1
    left.value = value_below(&tree.scorer, left.totals, node.value, node.low, node.high)
    right.value = value_below(&tree.scorer, right.totals, node.value, node.low, node.high)
    if direction > 0:
        left.high = right.low = (left.value + right.value) / 2
    elif direction < 0:
        left.low = right.high = (left.value + right.value) / 2


cdef void make_children(GrowingTree* tree, Node* node, int64_t number) noexcept nogil:
    """`number` is the lowest that the node's split can get."""
    cdef int64_t i, monotone = tree.fit.layout.features[node.best.feature].monotone
    cdef int64_t direction = monotone if node.best.split.threshold > 0 else 0
    cdef Node* left = new_node(tree, node, mix(tree.seed, 2 * number + 2))
    cdef Node* right = new_node(tree, node, mix(tree.seed, 2 * number + 3))
    node.children = left
    for i in range(tree.fit.layout.n_channels):
        left.totals[i] = left_totals(node.best)[i]
        right.totals[i] = node.totals[i] - left.totals[i]
    left.can_split = within_limits(tree, left, number + 2)
    right.can_split = within_limits(tree, right, number + 2)
    if tree.fit.layout.leaf_width > 1:
        bound_outputs(tree, node, direction)
    elif monotone or tree.scorer.smoothing > 0:
        value_children(tree, node, direction)


cdef void add_to_batch(GrowingTree* tree, Node* node, int64_t number) noexcept nogil:
    """The smaller child's histogram will come from its rows, and the larger's by subtraction."""
    make_children(tree, node, number)
    cdef bint right_is_small = node.children[1].totals[COUNT] < node.children[0].totals[COUNT]
    cdef Node* small = node.children + right_is_small
    cdef Node* large = node.children + (not right_is_small)
    if small.can_split or large.can_split or not labels_by_replay(tree):
        check_index(tree.n_batch, tree.memory.max_batch)
        tree.memory.batch[tree.n_batch] = node
        tree.n_batch += 1
    if large.can_split and node.histogram != NULL:
        large.histogram, node.histogram = node.histogram, NULL
        add_search(tree, small, large)
        return
    release_slot(tree, node)
    if small.can_split:
        add_search(tree, small, NULL)
    if large.can_split:
        add_search(tree, large, NULL)


cdef inline bint worth_the_risk(const GrowingTree* tree, int64_t rank, double n_rows) noexcept nogil:
    """Whether to split a node early, when `rank` known nodes go before it and it has n_rows to add up.

    Only best-first order can pass a node over. Measured on real trees, the chance of that is about
    the node's rank as a share of the splits that remain.
    """
    cdef double remaining = tree.fit.limits.max_leaves - 1 - tree.n_splits
    cdef double work = n_rows * tree.fit.row_cost + tree.fit.node_cost
    cdef double saving = EXCHANGE_COST if is_sharded(tree) else BATCH_COST * (threads_at_work(tree.team) - 1)
    return rank < remaining and (
        tree.fit.limits.order != BEST_FIRST or rank * work <= (remaining - rank) * saving)


cdef void look_behind(const GrowingTree* tree, Queue* ahead, int64_t place) noexcept nogil:
    """Add the two turns that follow this place in the queue's heap."""
    cdef Turn turn
    cdef int64_t at
    for at in range(2 * place + 1, min(2 * place + 3, tree.queue.size)):
        turn = tree.queue.turns[at]
        turn.place = at
        push_turn(ahead, turn)


cdef void choose_batch(GrowingTree* tree) noexcept nogil:
    """Take the queue's first leaf, and then play out the turns after it among the nodes known so far."""
    cdef Queue ahead = Queue(tree.memory.turns_ahead, 0)
    cdef Node* first = tree.queue.turns[0].node
    cdef Node* node
    cdef Turn turn
    cdef double left_rows
    cdef int64_t side, rank = 1, n_more = largest_batch(tree.fit, tree.team.size) - 1
    tree.n_batch = 0
    add_to_batch(tree, first, tree.n_splits)
    # Enough nodes must stay in hand for the rest of the tree, should all of these be passed over.
    n_more = min(n_more, tree.memory.capacity - (tree.n_nodes // 2 - tree.n_splits))
    look_behind(tree, &ahead, 0)
    while n_more > 0 and ahead.size and tree.n_free_slots >= 2 and worth_the_risk(tree, rank, 0):
        turn = pop_turn(&ahead)
        node = turn.node
        if tree.fit.limits.order == LEVEL_BY_LEVEL and node.depth > first.depth:
            return
        if turn.place >= 0:
            look_behind(tree, &ahead, turn.place)
        left_rows = left_totals(node.best)[COUNT]
        if node.children != NULL:
            for side in range(2):
                if node.children[side].best.feature >= 0:
                    push_turn(&ahead, turn_of(
                        tree, node.children + side, tree.n_splits + rank + 1 if side else turn.leaf))
        elif worth_the_risk(tree, rank, min(left_rows, node.totals[COUNT] - left_rows)):
            add_to_batch(tree, node, tree.n_splits + rank)
            n_more -= 1
        rank += 1


cdef void partition_task(const GrowingTree* tree, const void* _, int worker) noexcept nogil:
    """Divide the worker's segment of each of the batch's nodes between its children."""
    cdef const Node* node
    cdef Segment whole
    cdef int64_t i, middle
    for i in range(tree.n_batch):
        node = tree.memory.batch[i]
        whole = segment_of(tree, node, worker)[0]
        middle = whole.start + partition_rows(
            &tree.fit.bins, &node.best.split, right_set(tree, node.best), tree.memory.rows + whole.start,
            whole.stop - whole.start, <uint32_t*> tree.row_leaves + whole.start, tree.memory.marks)
        segment_of(tree, node.children, worker)[0] = Segment(whole.start, middle)
        segment_of(tree, node.children + 1, worker)[0] = Segment(middle, whole.stop)


cdef int split_batch(GrowingTree* tree) noexcept nogil:
    """Make and search the children of the queue's first leaf, and of others. Returns an Outcome."""
    cdef double n_rows = 0
    cdef int64_t i
    choose_batch(tree)
    for i in range(tree.n_batch):
        n_rows += likely_rows(tree, tree.memory.batch[i])
    run_task(tree, partition_task, NULL, <int64_t> (2 * n_rows))
    if tree.n_searches and build_histograms(tree) != GROWN:
        return SHARDS_FAILED
    if tree.n_searches:
        find_splits(tree)
    return GROWN
