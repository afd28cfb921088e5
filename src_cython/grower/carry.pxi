# Carrying the root's histogram from one stump on class weights to the next.
#
# AdaBoost multiplies the weights of all rows of one class in one leaf by the same factor. The rule puts
# the largest leaf's factors into a unit for each class, which leaves those rows' statistics as they
# were. Only the rows that changed are then added, as differences. These are integers, so the result is
# exactly the histogram that all rows would give, whatever was carried.
#
# Uses base/common, grower/layout, grower/quantiser, grower/histogram, grower/partition,
# grower/growth, grower/root.


cdef uint32_t* list_changes(
    const GrowingTree* tree, uint32_t* rows, int64_t n, uint32_t* listed
) noexcept nogil:
    """Of some consecutive rows, append those with a new weight. Returns the list's new end."""
    cdef uint8_t[BLOCK] changed
    cdef const float* stats = tree.stats
    cdef float* weights = tree.carry.weights
    cdef float* earlier = tree.carry.earlier
    cdef uint32_t* end = listed
    cdef int64_t i, row, first = rows[0]
    for i in range(n):
        changed[i] = stats[2 * (first + i) + 1] != weights[first + i]
    append_by_flag(rows, changed, n, &rows, &end)
    for i in range(end - listed):
        row = listed[i]
        earlier[row], weights[row] = weights[row], stats[2 * row + 1]
    return end


cdef void changes_task(const GrowingTree* tree, const void* _, int worker) noexcept nogil:
    """Like `measure_task`, but the root gets only the rows that have changed."""
    cdef uint32_t[BLOCK] block
    cdef Sizes* sizes = cleared_sizes(tree, worker)
    cdef int64_t n, start = share(tree.fit.n_rows, worker, tree.team.size)
    cdef int64_t stop = share(tree.fit.n_rows, worker + 1, tree.team.size)
    cdef Segment* segment = segment_of(tree, tree.memory.nodes, worker)
    cdef uint32_t* listed = tree.memory.rows + start
    segment.start = start
    while start < stop:
        n = list_rows(tree, start, min(BLOCK, stop - start), block) - &block[0]
        measure_rows(tree, block, n, sizes)
        listed = list_changes(tree, block, n, listed)
        start += n
    segment.stop = listed - tree.memory.rows


cdef int choose_carried_scales(GrowingTree* tree) noexcept nogil:
    """`choose_scales` for a tree with a Carry. If the scale is new, it lists all rows after all."""
    cdef Carry* carry = tree.carry
    cdef Quantiser* q = &tree.quantiser
    cdef double carried_scale = carry.scale
    cdef int64_t carried_bits = carry.mass_bits
    carry.scale = 0  # until the histogram has caught up with the weights
    cdef int outcome = choose_scales(tree, changes_task)
    carry.mass_bits = q.mass_bits
    if outcome != GROWN:
        return outcome
    if q.hessian_scale != carried_scale:
        return choose_scales(tree, measure_task)
    q.earlier, q.mass_bits = carry.earlier, max(q.mass_bits, carried_bits)  # a fall must fit too
    q.count_bits = 62 - q.mass_bits
    return GROWN


cdef void carry_histogram(const GrowingTree* tree, double* histogram) noexcept nogil:
    """Complete the root's histogram if it has only the changes, and keep it for the next tree."""
    cdef double* carried = tree.carry.histogram
    cdef int64_t i, size = histogram_size(&tree.fit.layout)
    if tree.quantiser.earlier == NULL:
        memcpy(carried, histogram, 8 * size)
    else:
        for i in range(FIRST_CLASS * tree.fit.layout.n_cells, size):  # the counts never change
            carried[i] += histogram[i]
        memcpy(histogram, carried, 8 * size)
    tree.carry.scale = tree.quantiser.hessian_scale


cdef void apply_class_units(GrowingTree* tree, double* histogram) noexcept nogil:
    """Bring the classes of the root's histogram to one scale.

    Every sum grows 2 to 8 times, so sums that differed still do when rounded, and stay below 2^53.
    """
    cdef const Layout* layout = &tree.fit.layout
    cdef double factor, total = 0, unit = INFINITY
    cdef double* sums
    cdef int64_t k, i, last = root_cell(layout)
    for k in range(layout.n_classes):
        unit = min(unit, tree.class_units[k] / 2)
    for k in range(layout.n_classes):
        sums, factor = histogram + (FIRST_CLASS + k) * layout.n_cells, tree.class_units[k] / unit
        for i in range(layout.n_cells):
            sums[i] = ceil(sums[i] * factor)
        total += sums[last]
    tree.quantiser.hessian_scale /= unit
    tree.noise *= tree.bounds[1] * tree.quantiser.hessian_scale / total
