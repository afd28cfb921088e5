# How small a tree's sample may be, judged on a probe of the rows.
#
# A row's chance is its size over a bar. In a leaf of value v, it moves a split's gain through
# g + v h. Below the bar, it therefore adds a variance of about (g^2 + v^2 h^2) (bar / size - 1). The
# sum of that over the sum of the Hessians is the sample's noise, in the units of a gain.
#
# Uses base/common, forest/predict, grower/sampling.

from libc.stdlib cimport qsort

HESSIAN_WEIGHT = 0.1  # of its square in that of a row's size, once it is balanced with the gradient
cdef double OUTLIER = 3  # times the root mean square of the gradients
cdef double CERTAIN = 1e300  # the size of an outlier

# A typical split must gain MARGIN sqrt(r) (1 + STEEPNESS r) times the noise, where r is the share of
# the loss that the tree explains. The faster the loss falls, the more a slightly worse tree costs.
cdef double MARGIN = 2600
cdef double STEEPNESS = 3
cdef double LEVEL_MARGIN = 2  # for each level, since sorting them finds about as many times the noise
cdef double WHOLE_STAKE = 0.03  # the r from which a sample must have room for the small leaves in full
cdef double LEAST_MARGIN = 50  # so that noise, whose best split gains about 15 times it, never wins

cdef struct Probe:
    const float* stats
    int64_t n
    double gradients  # the sum of their sizes
    double hessians
    double balance  # by which a Hessian is multiplied in a row's size
    double outlier
    double* sizes
    double* slopes  # (g^2 + v^2 h^2) / size


cdef bint measure_probe(Probe* probe, double hessian_weight, double gain) noexcept nogil:
    """Set all that follows from the rows' statistics and gain. False if those are zero or not finite."""
    cdef const float* stats = probe.stats
    cdef double* sizes = probe.sizes
    cdef double* slopes = probe.slopes
    cdef double g, h, gradients = 0, squares = 0, hessians = 0, certain = CERTAIN
    cdef int64_t i, n = probe.n
    for i in range(n):
        g = stats[2 * i]
        gradients, squares, hessians = gradients + fabs(g), squares + g * g, hessians + stats[2 * i + 1]
    if not (0 < gradients < INFINITY and 0 < hessians < INFINITY):
        return False
    cdef double squared_value = gain / hessians, unit = gradients / (2 * hessians)  # as in `sampling_odds`
    cdef double balance = sqrt(hessian_weight * unit * unit + squared_value)
    cdef double outlier = OUTLIER * sqrt(squares / n)
    for i in range(n):
        g, h = stats[2 * i], stats[2 * i + 1]
        sizes[i] = certain if fabs(g) > outlier else sqrt(g * g + (balance * h) * (balance * h)) + 1e-300
        slopes[i] = (g * g + squared_value * h * h) / sizes[i]
    probe.gradients, probe.hessians, probe.balance, probe.outlier = gradients, hessians, balance, outlier
    return True


cdef double highest_bar(const Probe* probe, double noise, double least_share) noexcept nogil:
    """The bar that adds about so much noise, or else that draws about least_share of the rows."""
    cdef double slope, squares, x, bar = 0
    cdef int64_t i, _
    for i in range(probe.n):
        bar += probe.sizes[i] * (probe.sizes[i] < CERTAIN)
    bar /= probe.n * least_share
    for _ in range(8):  # Newton's method, from above a convex function's root
        slope = squares = 0
        for i in range(probe.n):
            x = probe.slopes[i] * (probe.sizes[i] < bar)
            slope, squares = slope + x, squares + x * probe.sizes[i]
        if bar * slope - squares <= 1.02 * noise * probe.hessians:
            break
        bar = (noise * probe.hessians + squares) / slope
    return bar


# What the latest tree of an output leads one to expect of the next.
cdef struct Outlook:
    double median_gain  # 0 if it should take all rows
    double total_gain
    double leaf_share  # of the rows, with which its small leaves would have enough


cdef int compare_doubles(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const double*> a)[0], y = (<const double*> b)[0]
    return (x > y) - (x < y)


def outlooks_of(forest, double gain_unit, double min_gain, double min_cover, double min_rows, double room):
    """Each tree's Outlook, the most leaves of any, and the mean of their rows.

    A sample cannot judge limits, so a tree that is within a factor of `room` of one has no outlook.
    """
    cdef Trees trees = trees_of(forest)
    cdef int64_t i, n, tree, most_leaves = 0, n_leaves = trees.leaf_offsets[trees.count]
    cdef const double* counts = doubles(forest.counts, n_leaves)
    cdef const double* covers = doubles(forest.covers, n_leaves)
    result, scratch = np.zeros((trees.count, 3)), empty(2 * n_leaves)
    cdef Outlook* outlooks = <Outlook*> doubles(result, 3 * trees.count)
    cdef double* gains = doubles(scratch, 2 * n_leaves)
    cdef double* sizes = gains + n_leaves
    cdef double total, rows = 0
    cdef bint is_light
    for tree in range(trees.count):
        n, total, is_light = trees.split_offsets[tree + 1] - trees.split_offsets[tree], 0, False
        for i in range(n):
            gains[i] = trees.splits[trees.split_offsets[tree] + i].gain
            total += gains[i]
        for i in range(n + 1):
            sizes[i], rows = counts[i], rows + counts[i]
            # The limit on covers is idle where the fewest rows that a leaf may have would meet it.
            is_light |= covers[i] < min_cover * min(room, counts[i] / min_rows)
        counts, covers, most_leaves = counts + n + 1, covers + n + 1, max(most_leaves, n + 1)
        qsort(gains, n, 8, compare_doubles)
        qsort(sizes, n + 1, 8, compare_doubles)
        if n and gains[0] >= room * min_gain and not is_light:
            outlooks[tree] = Outlook(
                gains[n // 2] / gain_unit, total / gain_unit, room * min_rows / max(sizes[n // 4], 1.))
    return result, most_leaves, rows / trees.count


def harmless_odds(stats, int64_t n_rows, outlooks, int64_t n_levels, double least_share, double most_share):
    """Each tree's odds, from the statistics of some of the n_rows rows; and the mean share they draw.

    No column has over n_levels levels. A tree that needs over most_share takes all rows.
    """
    cdef int64_t i, tree, n_trees = len(outlooks), n = stats.shape[1]
    cdef const float* pairs = floats(stats, 2 * n * n_trees)
    cdef const Outlook* outlook = <const Outlook*> doubles(outlooks, 3 * n_trees)
    cdef double gain, explained, margin, least, bar, drawn, skipped = 0
    result, scratch = np.zeros((n_trees, 3), np.float32), empty(2 * n)
    cdef Odds* odds = <Odds*> floats(result, 3 * n_trees)
    cdef Probe probe
    probe.n, probe.sizes = n, doubles(scratch, 2 * n)
    probe.slopes = probe.sizes + n
    for tree in range(n_trees):
        probe.stats, gain = pairs + 2 * n * tree, outlook[tree].total_gain * n / n_rows
        if not (outlook[tree].median_gain > 0 and measure_probe(&probe, HESSIAN_WEIGHT, gain)):
            continue
        # (sum |g|)^2 / sum h stands for the loss, which a probe could not estimate under heavy tails.
        explained = gain / (probe.gradients * probe.gradients / probe.hessians)
        least = max(least_share, outlook[tree].leaf_share * min(explained / WHOLE_STAKE, 1.))
        if least > most_share:
            continue
        margin = max(MARGIN * sqrt(explained) * (1 + STEEPNESS * explained), LEAST_MARGIN)
        margin += LEVEL_MARGIN * n_levels
        bar, drawn = highest_bar(&probe, outlook[tree].median_gain / margin, least), 0
        for i in range(n):
            drawn += min(probe.sizes[i], bar)
        if drawn <= most_share * n * bar and 1e-37 < bar < 1e37 and 1e-37 < bar / probe.balance < 1e37:
            odds[tree] = Odds(1 / bar, probe.balance / bar, min(probe.outlier, 1e38))
            skipped += 1 - drawn / bar / n
    return result, 1 - skipped / n_trees
