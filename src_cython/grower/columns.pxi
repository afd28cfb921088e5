# The columns that a node may split on, by interaction constraints and by sampling.
#
# Uses base/common, grower/growth.


cdef inline bint restricts_by_node(const Fit* fit) noexcept nogil:
    return fit.interactions.group_offsets != NULL or fit.limits.level_share < 1 or fit.limits.column_share < 1


cdef inline bint restricts_columns(const GrowingTree* tree) noexcept nogil:
    return tree.column_mask != NULL or restricts_by_node(tree.fit)


cdef inline int64_t split_column(const GrowingTree* tree, const Node* node) noexcept nogil:
    return tree.fit.layout.features[node.best.feature].column


cdef bint path_within(const GrowingTree* tree, const Node* node, int64_t group) noexcept nogil:
    """Whether the group holds the column of this node's split, and of every split above it."""
    cdef const Interactions* groups = &tree.fit.interactions
    cdef int64_t i
    while node != NULL:
        for i in range(groups.group_offsets[group], groups.group_offsets[group + 1]):
            if groups.group_columns[i] == split_column(tree, node):
                break
        else:
            return False
        node = node.parent
    return True


cdef void allow_interactions(const GrowingTree* tree, const Node* parent, uint8_t* allowed) noexcept nogil:
    """Flag the columns that may follow the splits from the root down to `parent`."""
    cdef const Interactions* groups = &tree.fit.interactions
    cdef bint unconstrained = groups.group_offsets == NULL or parent == NULL
    memset(allowed, unconstrained, tree.fit.n_columns)
    if unconstrained:
        return
    cdef int64_t i, j, group, column = split_column(tree, parent)
    for i in range(groups.column_offsets[column], groups.column_offsets[column + 1]):
        group = groups.column_groups[i]
        if path_within(tree, parent, group):
            for j in range(groups.group_offsets[group], groups.group_offsets[group + 1]):
                allowed[groups.group_columns[j]] = True


cdef int64_t draw_columns(
    int64_t* columns, int64_t n, double fraction, const double* weights, uint64_t seed
) noexcept nogil:
    """Move a sample of n columns to the front of their list, and return the sample's size."""
    cdef int64_t i, j, size = min(n, max(1, <int64_t> ceil(fraction * n - 1e-9)))
    cdef double point, total = 0
    if fraction >= 1:
        return size
    if weights != NULL:
        for i in range(n):
            total += weights[columns[i]]
    for i in range(size):
        j = i + mix(seed, i) % (n - i)
        if weights != NULL:
            j, point = i, total * (mix(seed, i) >> 11) / 2.0 ** 53
            while j < n - 1 and point >= weights[columns[j]]:
                point -= weights[columns[j]]
                j += 1
            total -= weights[columns[j]]
        columns[i], columns[j] = columns[j], columns[i]
    return size


cdef void allow_columns(
    const GrowingTree* tree, const Node* node, uint8_t* allowed, int64_t* columns
) noexcept nogil:
    """Sample the tree's columns for the node's depth, and then those that its path permits."""
    cdef const Fit* fit = tree.fit
    cdef int64_t i, n_in_tree = 0, n_permitted = 0
    if not restricts_by_node(fit):
        memcpy(allowed, tree.column_mask, fit.n_columns)
        return
    for i in range(fit.n_columns):
        columns[n_in_tree] = i
        n_in_tree += tree.column_mask == NULL or tree.column_mask[i] != 0
    allow_interactions(tree, node.parent, allowed)
    cdef uint64_t seed = mix(tree.seed, ~node.depth)
    for i in range(draw_columns(columns, n_in_tree, fit.limits.level_share, fit.column_weights, seed)):
        columns[n_permitted] = columns[i]
        n_permitted += allowed[columns[i]] != 0
    memset(allowed, 0, fit.n_columns)
    seed = node.seed
    for i in range(draw_columns(columns, n_permitted, fit.limits.column_share, fit.column_weights, seed)):
        allowed[columns[i]] = True
