# The outputs of a tree with vector leaves, each with a Hessian channel and a gradient channel.
#
# An output is measured, rounded and added up just as it would be in a tree of its own, so a small
# one keeps its digits beside a large one. Its channels are then scaled to units that all outputs
# share. That is exact, because every scale is a power of two.
#
# Uses grower/layout, grower/quantiser, grower/histogram, grower/split, grower/growth, grower/root.


cdef int choose_output_scales(GrowingTree* tree) noexcept nogil:
    """`choose_scales` for each output. The tree's own quantiser then has only the shared scales."""
    cdef const Workspace* memory = tree.memory
    cdef Workspace of_output = memory[0]
    cdef GrowingTree alone
    cdef Quantiser* shared = &tree.quantiser
    cdef int64_t k
    cdef int outcome
    shared.gradient_scale = shared.hessian_scale = INFINITY
    for k in range(tree.fit.layout.leaf_width):
        alone, alone.memory = tree[0], &of_output
        alone.stats = alone.quantiser.stats = tree.stats + 2 * k * tree.fit.n_rows
        if memory.table_stats != NULL:
            of_output.table_stats = memory.table_stats + 2 * k * tree.fit.bins.n_rows
        outcome = choose_scales(&alone, measure_task)
        if outcome != GROWN:
            return outcome
        memory.quantisers[k], memory.noises[k] = alone.quantiser, alone.noise
        shared.gradient_scale = min(shared.gradient_scale, alone.quantiser.gradient_scale)
        shared.hessian_scale = min(shared.hessian_scale, alone.quantiser.hessian_scale)
    tree.noise = 1  # the unit of the outputs' own
    return GROWN


cdef void rescale(const Accumulator* acc, const Tile* tile, int64_t channel, double factor) noexcept nogil:
    cdef const Run* run
    cdef double* sums
    cdef int64_t r, i
    if factor == 1:
        return
    for r in range(tile.first_run, tile.stop_run):
        run = acc.layout.runs + r
        if needs_run(acc.layout, acc.column_mask, run):
            sums = acc.histogram + channel * acc.layout.n_cells + run.cell
            for i in range(run.n_cells):
                sums[i] *= factor


cdef void accumulate_outputs(
    const GrowingTree* tree, const Accumulator* acc, const Tile* tile, const RowRange* node
) noexcept nogil:
    """`accumulate_tile` for each output.

    That writes counts to the channel before the output's two. So the last output goes first, and
    each overwrites the counts of the one after it.
    """
    cdef Accumulator alone = acc[0]
    cdef const Quantiser* shared = acc.quantiser
    cdef int64_t k
    for k in range(acc.layout.leaf_width - 1, -1, -1):
        alone.quantiser = tree.memory.quantisers + k
        alone.histogram = acc.histogram + 2 * k * acc.layout.n_cells
        accumulate_tile(&alone, tile, node)
        rescale(&alone, tile, HESSIAN, shared.hessian_scale / alone.quantiser.hessian_scale)
        rescale(&alone, tile, GRADIENT, shared.gradient_scale / alone.quantiser.gradient_scale)


cdef void unbound_outputs(const GrowingTree* tree) noexcept nogil:
    cdef int64_t k
    for k in range(tree.fit.layout.leaf_width):
        bounds_of(tree, tree.memory.nodes)[k] = Bounds(-INFINITY, INFINITY)


cdef void bound_outputs(const GrowingTree* tree, const Node* node, int64_t direction) noexcept nogil:
    """Pass a node's bounds to its children, and part them if the split has a direction."""
    cdef Bounds* a = bounds_of(tree, node.children)
    cdef Bounds* b = bounds_of(tree, node.children + 1)
    cdef const double* of_left
    cdef const double* of_right
    cdef Sides values
    cdef int64_t k
    for k in range(tree.fit.layout.leaf_width):
        a[k] = b[k] = bounds_of(tree, node)[k]
        of_left, of_right = node.children[0].totals + 2 * k, node.children[1].totals + 2 * k
        values = ordered_values(
            Sides(of_left[GRADIENT], of_right[GRADIENT]),
            Sides(of_left[HESSIAN] + tree.scorer.l2, of_right[HESSIAN] + tree.scorer.l2),
            tree.scorer.l1, a[k], direction)
        if direction > 0:
            a[k].high = b[k].low = (values.left + values.right) / 2
        elif direction < 0:
            a[k].low = b[k].high = (values.left + values.right) / 2
