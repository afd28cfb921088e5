# AdaBoost's weighted errors and its updates of the row weights.
#
# A learner's output is a leaf for each row and a prediction for each leaf. Learners that are not
# our trees pass each distinct prediction as a leaf.
#
# Uses base/common, base/maths, base/sums, objectives/gradients.


cdef inline int32_t misses(int32_t label, int32_t predicted) noexcept nogil:
    """Whether the prediction is wrong. A prediction of ~k stands for any class but k."""
    return <int32_t> (label != predicted) & (<int32_t> (predicted >= 0) | <int32_t> (label == ~predicted))


cdef inline void find_misses(
    const int32_t* labels, const int32_t* leaves, const int32_t* classes, int64_t n_leaves,
    int64_t n, int32_t* missed,
) noexcept nogil:
    cdef int64_t i
    cdef int32_t left = classes[0], right = classes[n_leaves - 1]
    if n_leaves == 2:
        for i in range(n):
            missed[i] = misses(labels[i], right if leaves[i] else left)
    else:
        for i in range(n):
            check_index(leaves[i], n_leaves)
            missed[i] = misses(labels[i], classes[leaves[i]])


cdef void error_block(
    const double* w, const int32_t* labels, const int32_t* leaves, const int32_t* classes,
    int64_t n_leaves, int64_t n, ExactSum* sums,
) noexcept nogil:
    cdef double[BLOCK] terms
    cdef int64_t i, heaviest = 0, heaviest_miss = 0
    cdef int32_t[BLOCK] missed
    find_misses(labels, leaves, classes, n_leaves, n, missed)
    for i in range(n):
        terms[i] = from_bits(bits_of(w[i]) & -<int64_t> missed[i])
        heaviest, heaviest_miss = max(heaviest, bits_of(w[i])), max(heaviest_miss, bits_of(terms[i]))
    add_terms(sums, terms, n, heaviest_miss)
    add_terms(sums + 1, w, n, heaviest)


def weighted_error(weights, labels, leaves, leaf_classes, shards, int n_threads):
    """The weight of the misclassified rows, and of all rows."""
    cdef int64_t start, n = len(labels), n_leaves = len(leaf_classes)
    cdef const double* w = doubles(weights, n)
    cdef const int32_t* y = int32s(labels, n)
    cdef const int32_t* leaf = int32s(leaves, n)
    cdef const int32_t* classes = int32s(leaf_classes, n_leaves)
    cdef int team = team_for(n, n_threads)
    cdef Sums sums = Sums(team, 2)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        error_block(w + start, y + start, leaf + start, classes, n_leaves, min(BLOCK, n - start),
                    sums.of_this_thread())
    return sums.values(shards)


cdef struct Reweighting:
    const int32_t* classes
    const double* factors
    int64_t n_leaves
    double floor
    int32_t positive_class
    const double* class_scales  # or NULL
    int64_t n_classes


cdef inline void write_weight(float* stats, int32_t label, double weight) noexcept nogil:
    stats[0], stats[1] = label, <float> min(weight, LARGEST_FLOAT)


cdef void reweight_block(
    const Reweighting* job, double* w, const int32_t* labels, const int32_t* leaves, int64_t n,
    float* stats,
) noexcept nogil:
    cdef int32_t[BLOCK] missed, is_positive
    cdef int64_t i
    cdef const double* factors = job.factors
    cdef double hit, miss, floor = job.floor, left_hit = factors[0], left_miss = factors[1]
    cdef double right_hit = factors[2 * job.n_leaves - 2], right_miss = factors[2 * job.n_leaves - 1]
    cdef const double* scales = job.class_scales
    cdef double first_scale, second_scale
    cdef int32_t positive_class = job.positive_class
    find_misses(labels, leaves, job.classes, job.n_leaves, n, missed)
    if job.n_leaves == 2:
        for i in range(n):
            hit, miss = right_hit if leaves[i] else left_hit, right_miss if leaves[i] else left_miss
            w[i] = max(w[i] * (miss if missed[i] else hit), floor)
    else:
        for i in range(n):
            w[i] = max(w[i] * factors[2 * leaves[i] + missed[i]], floor)
    if positive_class >= 0:
        for i in range(n):
            is_positive[i] = labels[i] == positive_class
        labels = is_positive
    if scales == NULL:
        for i in range(n):
            write_weight(stats + 2 * i, labels[i], w[i])
    elif job.n_classes == 2:
        first_scale, second_scale = scales[0], scales[1]
        for i in range(n):
            write_weight(stats + 2 * i, labels[i], w[i] * (second_scale if labels[i] else first_scale))
    else:
        for i in range(n):
            check_index(labels[i], job.n_classes)
            write_weight(stats + 2 * i, labels[i], w[i] * scales[labels[i]])


def reweight(
    weights, labels, leaves, leaf_classes, factors, double floor, int32_t positive, stats,
    int n_threads, class_units=None,
):
    """Multiply each weight by `factors[leaf, missed]`, and keep it at or above the floor.

    `stats` receives each row's class and new weight. With `positive` >= 0, the class is whether
    the label equals it. With `class_units`, the weight is written in the unit of its class.
    """
    cdef int64_t start, n = len(labels), n_leaves = len(leaf_classes)
    scales = None if class_units is None else 1 / class_units
    cdef int64_t n_classes = 0 if scales is None else len(scales)
    cdef Reweighting job = Reweighting(
        int32s(leaf_classes, n_leaves), doubles(factors, 2 * n_leaves), n_leaves, floor, positive,
        doubles(scales, n_classes), n_classes)
    cdef double* w = doubles(weights, n)
    cdef const int32_t* y = int32s(labels, n)
    cdef const int32_t* leaf = int32s(leaves, n)
    cdef float* out = floats(stats, 2 * n)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team_for(n, n_threads),
                        schedule="static"):
        reweight_block(&job, w + start, y + start, leaf + start, min(BLOCK, n - start),
                       out + 2 * start)


cpdef enum RelativeLoss:
    LINEAR_LOSS
    SQUARE_LOSS
    EXPONENTIAL_LOSS


cdef inline double absolute_errors(
    const double* y, const int32_t* leaves, const double* values, double centre, int64_t n,
    double* errors,
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        errors[i] = fabs(y[i] - values[leaves[i]])
    for i in range(n):  # so small an error comes from rounding the statistics to floats
        errors[i] = errors[i] if errors[i] > 2e-7 * fabs(y[i] - centre) else 0
    return from_bits(largest_term(errors, NULL, n))


cdef inline void relative_losses(
    double* errors, int64_t n, double largest, int loss, const double* w, ExactSum* sums
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        errors[i] /= largest
    if loss == SQUARE_LOSS:
        for i in range(n):
            errors[i] *= errors[i]
    elif loss == EXPONENTIAL_LOSS:
        for i in range(n):
            errors[i] = 1 - exp(-errors[i])
    add_weighted(sums, errors, w, n)
    add_weighted(sums + 1, w, NULL, n)


def regression_error(
    weights, targets, double centre, leaves, leaf_values, RelativeLoss loss, losses, shards,
    int n_threads,
):
    """Write AdaBoost.R2's loss, from 0 to 1, for each row.

    Returns its weighted sum and the total weight.
    """
    cdef int64_t start, n = len(targets)
    cdef const double* w = doubles(weights, n)
    cdef const double* y = doubles(targets, n)
    cdef const int32_t* leaf = int32s(leaves, n)
    cdef const double* values = doubles(leaf_values, len(leaf_values))
    cdef double* out = doubles(losses, n)
    cdef int team = team_for(n, n_threads)
    maxima = np.zeros(blocks_in(n, BLOCK))
    cdef double* maximum = doubles(maxima, len(maxima))
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        maximum[start // BLOCK] = absolute_errors(
            y + start, leaf + start, values, centre, min(BLOCK, n - start), out + start)
    cdef double largest = shards.max(maxima.max(initial=0))
    cdef Sums sums = Sums(team, 2)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        relative_losses(out + start, min(BLOCK, n - start), largest if largest > 0 else 1, loss,
                        w + start, sums.of_this_thread())
    return sums.values(shards)


cdef inline void reweight_targets(
    double* w, const double* losses, const double* y, int64_t n, double rate, double shift,
    double centre, double inverse_unit, float* stats,
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        w[i] = max(w[i] * exp(rate * losses[i] + shift), 1e-300)
        stats[2 * i] = to_float(w[i] * (centre - y[i]) * inverse_unit)
        stats[2 * i + 1] = to_float(w[i])


def reweight_regression(
    weights, losses, targets, double rate, double shift, double centre, double unit, stats,
    int n_threads,
):
    """Multiply each weight by exp(rate * loss + shift).

    `stats` receives the statistics of a least-squares fit to the targets less `centre`.
    """
    cdef int64_t start, n = len(targets)
    cdef double* w = doubles(weights, n)
    cdef const double* loss = doubles(losses, n)
    cdef const double* y = doubles(targets, n)
    cdef float* out = floats(stats, 2 * n)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team_for(n, n_threads),
                        schedule="static"):
        reweight_targets(w + start, loss + start, y + start, min(BLOCK, n - start), rate, shift,
                         centre, 1 / unit, out + 2 * start)
