# The queue of leaves that wait to be split, and the pool of their histograms.
#
# Uses base/common, grower/growth.


cdef inline bint precedes(const Leaf* leaves, int64_t a, int64_t b) noexcept nogil:
    return leaves[a].priority > leaves[b].priority or (leaves[a].priority == leaves[b].priority and a < b)


cdef void enqueue(GrowingTree* tree, int64_t leaf) noexcept nogil:
    cdef Leaf* leaves = tree.memory.leaves
    cdef int64_t* queue = tree.memory.queue
    cdef int64_t at = tree.n_queued
    cdef int order = tree.fit.limits.order
    leaves[leaf].priority = leaves[leaf].best.gain if order == BEST_FIRST else order * leaves[leaf].depth
    while at and precedes(leaves, leaf, queue[(at - 1) // 2]):
        queue[at] = queue[(at - 1) // 2]
        at = (at - 1) // 2
    queue[at] = leaf
    tree.n_queued += 1


cdef int64_t dequeue(GrowingTree* tree) noexcept nogil:
    cdef const Leaf* leaves = tree.memory.leaves
    cdef int64_t* queue = tree.memory.queue
    tree.n_queued -= 1
    cdef int64_t first = queue[0], last = queue[tree.n_queued], at = 0, child = 1
    while child < tree.n_queued:
        child += child + 1 < tree.n_queued and precedes(leaves, queue[child + 1], queue[child])
        if precedes(leaves, last, queue[child]):
            break
        queue[at] = queue[child]
        at, child = child, 2 * child + 1
    queue[at] = last
    return first


cdef void free_all_slots(GrowingTree* tree) noexcept nogil:
    cdef int64_t i
    tree.n_free_slots = tree.memory.n_slots
    for i in range(tree.n_free_slots):
        tree.memory.free_slots[i] = tree.n_free_slots - 1 - i


cdef void release_slot(GrowingTree* tree, int64_t leaf) noexcept nogil:
    cdef Leaf* leaves = tree.memory.leaves
    if leaves[leaf].slot >= 0:
        tree.memory.free_slots[tree.n_free_slots] = leaves[leaf].slot
        tree.n_free_slots += 1
        leaves[leaf].slot = -1


cdef void take_slot(GrowingTree* tree, int64_t leaf) noexcept nogil:
    """If the pool is full, a leaf far back in the queue gives up its histogram."""
    cdef int64_t at = tree.n_queued
    while tree.n_free_slots == 0:
        at -= 1
        check_index(at, tree.n_queued)
        release_slot(tree, tree.memory.queue[at])
    tree.n_free_slots -= 1
    tree.memory.leaves[leaf].slot = tree.memory.free_slots[tree.n_free_slots]


cdef void settle(GrowingTree* tree, int64_t leaf) noexcept nogil:
    """After its search, a leaf either waits to be split or gives up its histogram."""
    if tree.memory.leaves[leaf].best_feature >= 0:
        enqueue(tree, leaf)
    else:
        release_slot(tree, leaf)
