# The queue of leaves that wait to be split, and the pool of their histograms.
#
# Uses base/common, grower/layout, grower/growth.


cdef inline Turn turn_of(const GrowingTree* tree, Node* node, int64_t leaf) noexcept nogil:
    cdef int order = tree.fit.limits.order
    return Turn(node.best.split.gain if order == BEST_FIRST else order * node.depth, leaf, -1, node)


cdef inline bint precedes(Turn a, Turn b) noexcept nogil:
    return a.priority > b.priority or (a.priority == b.priority and a.leaf < b.leaf)


cdef void push_turn(Queue* queue, Turn turn) noexcept nogil:
    cdef Turn* turns = queue.turns
    cdef int64_t at = queue.size
    while at and precedes(turn, turns[(at - 1) // 2]):
        turns[at] = turns[(at - 1) // 2]
        at = (at - 1) // 2
    turns[at] = turn
    queue.size += 1


cdef Turn pop_turn(Queue* queue) noexcept nogil:
    cdef Turn* turns = queue.turns
    queue.size -= 1
    cdef Turn first = turns[0], last = turns[queue.size]
    cdef int64_t at = 0, child = 1
    while child < queue.size:
        child += child + 1 < queue.size and precedes(turns[child + 1], turns[child])
        if precedes(last, turns[child]):
            break
        turns[at] = turns[child]
        at, child = child, 2 * child + 1
    turns[at] = last
    return first


cdef void free_all_slots(GrowingTree* tree) noexcept nogil:
    cdef int64_t i, size = histogram_size(&tree.fit.layout)
    tree.n_free_slots = tree.memory.n_slots
    for i in range(tree.n_free_slots):
        tree.memory.free_slots[i] = tree.memory.pool + (tree.n_free_slots - 1 - i) * size


cdef void release_slot(GrowingTree* tree, Node* node) noexcept nogil:
    if node.histogram != NULL:
        check_index(tree.n_free_slots, tree.memory.n_slots)
        tree.memory.free_slots[tree.n_free_slots] = node.histogram
        tree.n_free_slots += 1
        node.histogram = NULL


cdef void release_slots_below(GrowingTree* tree, Node* top) noexcept nogil:
    """Those of a leaf, and of any nodes that were made below it before its turn."""
    cdef Node* node = top
    while True:
        while node.children != NULL:
            node = node.children
        release_slot(tree, node)
        while node != top and node != node.parent.children:
            node = node.parent
        if node == top:
            return
        node += 1


cdef void take_slot(GrowingTree* tree, Node* node) noexcept nogil:
    """If the pool is full, a leaf far back in the queue gives up its histogram."""
    cdef int64_t at = tree.queue.size
    while tree.n_free_slots == 0:
        at -= 1
        check_index(at - 1, tree.queue.size)  # the first is the one being split
        release_slots_below(tree, tree.queue.turns[at].node)
    tree.n_free_slots -= 1
    node.histogram = tree.memory.free_slots[tree.n_free_slots]
