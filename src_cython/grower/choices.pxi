# Choosing a node's split. Each worker scans some runs of its histogram and reports the best that it
# found, and the best of those findings wins.
#
# Uses forest/tree, grower/layout, grower/split, grower/random_cuts, grower/levels, grower/growth,
# grower/columns.


cdef void start_scan(const GrowingTree* tree, const Node* node, Worker* me, int which) noexcept nogil:
    """The scan gets no histogram if there is no such node, or if it cannot be split."""
    cdef Scan* scan = me.scans + which
    scan.scorer, scan.histogram, scan.best.gain, scan.best.feature = &tree.scorer, NULL, -1, -1
    if node == NULL or not node.can_split:
        return
    if restricts_columns(tree):
        allow_columns(tree, node, me.allowed[which], me.column_list)
    scan.scratch, scan.room = me.scratch, tree.fit.layout.run_cells
    start_level_search(scan, me.level_scratch[which])
    scan.histogram, scan.totals = node.histogram, node.totals
    scan.low, scan.high, scan.value, scan.seed = node.low, node.high, node.value, ~node.seed
    scan.weight = weight_of(&tree.fit.layout, scan.totals)
    if tree.fit.layout.leaf_width > 1:
        scan.output_bounds = bounds_of(tree, node)
        scan.score = vector_score(scan)
    elif tree.scorer.smoothing > 0:  # what a split that parts off no rows would score
        scan.score = value_score(
            shrink(scan.totals[GRADIENT], tree.scorer.l1), scan.weight + tree.scorer.l2, 0,
            value_below(&tree.scorer, scan.totals, scan.value, scan.low, scan.high))
    else:
        scan.score = node_score(&tree.scorer, scan.totals, scan.low, scan.high)


cdef void scan_run(Scan* scan, const Run* run, const uint8_t* allowed) noexcept nogil:
    """`allowed` has a flag for each column, or is NULL to allow all."""
    cdef const Feature* features = scan.scorer.layout.features
    cdef int64_t f, first = run.first, stop
    while first < run.stop:
        stop = run.stop
        if allowed != NULL:
            stop = first + 1
            while stop < run.stop and allowed[features[stop].column] == allowed[features[first].column]:
                stop += 1
        if allowed == NULL or allowed[features[first].column]:
            if features[first].categorical:
                scan_levels(scan, first)
            elif scan.scorer.random_cuts:
                for f in range(first, stop):
                    scan_random_threshold(scan, f)
            else:
                scan_ordered(scan, first, stop, run.has_missing)
        first = stop


cdef void report_best(const GrowingTree* tree, const Scan* scan, Choice* finding) noexcept nogil:
    """Turn the scan's best candidate into a split, and find the totals of its left side."""
    finding.feature = scan.best.feature
    if finding.feature < 0:
        return
    cdef const Feature* feature = tree.fit.layout.features + finding.feature
    memset(&finding.split, 0, sizeof(Split))
    finding.split.feature, finding.split.gain, finding.score = feature.number, scan.best.gain, scan.score
    if feature.categorical:
        describe_set(scan, &finding.split, right_set(tree, finding), left_totals(finding))
    else:
        describe_threshold(scan, &finding.split, left_totals(finding))


cdef void keep_better(const GrowingTree* tree, Choice* best, const Choice* finding) noexcept nogil:
    if finding.feature >= 0 and (
            best.feature < 0 or finding.split.gain > best.split.gain
            or (finding.split.gain == best.split.gain and finding.split.feature < best.split.feature)):
        memcpy(best, finding,
               right_set(tree, finding) - <const uint8_t*> finding + SET_BLOCK * finding.split.set_blocks)


cdef bint worth_splitting(const GrowingTree* tree, Node* node) noexcept nogil:
    cdef Split* split = &node.best.split
    if node.best.feature < 0:
        return False
    if split.gain <= 1e-13 * fabs(node.best.score):  # so small a gain is rounding error
        split.gain = 0
    if split.gain > tree.min_gain:
        return True
    # Class totals show whether a node is pure. Gradients do not, so with them only the root may try.
    return (
        tree.fit.limits.split_without_gain and tree.min_gain == 0
        and node.depth + 1 < tree.fit.limits.max_depth
        and (tree.fit.layout.n_classes > 0 or node.parent == NULL))
