# Losses, their derivatives, and the one pass over the rows that ends a stage: it adds the stage's
# trees to the raw scores, sums the loss and writes the statistics for the next trees.
#
# To add a loss, add a LossKind and a branch of `pointwise`.
#
# Uses base/common, base/maths, base/sums, forest/predict, objectives/failure_times.

cpdef enum LossKind:
    SQUARED
    ABSOLUTE
    QUANTILE  # parameter: the quantile
    HUBER  # parameter: delta
    POISSON
    GAMMA
    TWEEDIE  # parameter: the power
    BINOMIAL
    EXPONENTIAL
    MULTINOMIAL
    ONE_AGAINST_ALL
    HINGE
    CROSS_ENTROPY
    EXPOSED_CROSS_ENTROPY  # extras: the rows' exposures
    CLIPPED_HUBER  # parameter: delta
    PSEUDO_HUBER  # likewise
    FAIR  # likewise
    SQUARED_LOG
    EXPECTILE  # parameter: the expectile
    SMOOTH_ABSOLUTE
    SMOOTH_QUANTILE  # parameter: the quantile
    NORMAL_TIME  # parameter: the scale; y and extras: the logarithms of the lower and upper bounds
    LOGISTIC_TIME  # likewise
    EXTREME_TIME  # likewise
    ROOT_ERROR  # has no derivatives; parameter: the largest residual that counts in full
    ERROR_RATE  # has no derivatives

cdef struct Derivatives:
    double[BLOCK] loss
    double[BLOCK] gradient
    double[BLOCK] hessian  # a loss without curvature writes the residual here instead


cdef inline bint has_curvature(int kind) noexcept nogil:
    return kind != ABSOLUTE and kind != QUANTILE and kind != HUBER


cdef void exposed_cross_entropy(
    const double* y, const double* exposures, const double* raw, int64_t n, Derivatives* out
) noexcept nogil:
    """y is the chance of an event in a row's exposure, when events come at log(1 + exp(raw))."""
    cdef int64_t i
    cdef double x, a, b, expected, none, chance
    for i in range(n):
        x = clip(raw[i], -200, 1e100)
        a = exp(-fabs(x))
        b = a * (1 - a / 2) if a < 1e-6 else log(1 + a)
        out.loss[i] = exposures[i] * (b + x if x > 0 else b)
        out.gradient[i] = exposures[i] * (1 if x > 0 else a) / (1 + a)  # the slope of that
        out.hessian[i] = (a if x > 0 else 1) / (1 + a)
    for i in range(n):
        expected, a = out.loss[i], out.gradient[i]
        none = exp(-expected)
        chance = expected * fall_per_unit(expected, none)
        b = y[i] / chance
        out.loss[i], out.gradient[i] = (1 - y[i]) * expected - y[i] * log(chance), a * (1 - b)
        out.hessian[i] = max(a * (out.hessian[i] * (1 - b) + b * none * a / chance), 0.)


cdef void pointwise(
    int kind, double parameter, double corner, const double* y, const double* extras,
    const double* raw, int64_t n, bint with_loss, Derivatives* out,
) noexcept nogil:
    cdef int64_t i
    cdef double r, a, b, steepness = 1 / max(corner, 1e-300)
    if kind == SQUARED:
        for i in range(n):
            r = raw[i] - y[i]
            out.loss[i], out.gradient[i], out.hessian[i] = r * r / 2, r, 1
    elif kind == ABSOLUTE:
        for i in range(n):
            r = y[i] - raw[i]
            out.loss[i], out.gradient[i], out.hessian[i] = fabs(r), clip(-r * steepness, -1, 1), r
    elif kind == QUANTILE:
        for i in range(n):
            r = y[i] - raw[i]
            a = 1 - parameter if r < 0 else -parameter
            b = clip(-r * steepness, -parameter, 1 - parameter)
            out.loss[i], out.gradient[i], out.hessian[i] = -a * r, b, r
    elif kind == HUBER:
        for i in range(n):
            r = y[i] - raw[i]
            a = clip(r, -parameter, parameter)
            out.loss[i], out.gradient[i], out.hessian[i] = a * (r - a / 2), -a, r
    elif kind == POISSON:
        exps(raw, 1, False, n, out.loss)
        for i in range(n):
            a = out.loss[i]
            out.loss[i], out.gradient[i], out.hessian[i] = a - y[i] * raw[i], a - y[i], a
    elif kind == GAMMA:
        exps(raw, -1, False, n, out.loss)
        for i in range(n):
            a = y[i] * out.loss[i]
            out.loss[i], out.gradient[i], out.hessian[i] = raw[i] + a, 1 - a, a
    elif kind == TWEEDIE:
        exps(raw, 1 - parameter, False, n, out.loss)
        exps(raw, 2 - parameter, False, n, out.hessian)
        for i in range(n):
            a, b = y[i] * out.loss[i], out.hessian[i]
            out.loss[i] = b * (1 / (2 - parameter)) - a * (1 / (1 - parameter))
            out.gradient[i] = b - a
            out.hessian[i] = (2 - parameter) * b - (1 - parameter) * a
    elif kind == EXPONENTIAL:
        for i in range(n):
            a = exp(-raw[i] if y[i] > 0 else raw[i])
            out.loss[i], out.gradient[i], out.hessian[i] = a, -a if y[i] > 0 else a, a
    elif kind == BINOMIAL:
        exps(raw, -1, True, n, out.loss)
        for i in range(n):
            r = -raw[i] if y[i] > 0 else raw[i]  # the log-odds of the wrong class
            a = out.loss[i]
            b = 1 / (1 + a)
            out.loss[i] = 1 + a
            out.hessian[i] = a * b * b
            b = b if r > 0 else a * b
            out.gradient[i] = -b if y[i] > 0 else b
        if with_loss:
            take_logs(out.loss, n)
            for i in range(n):
                r = -raw[i] if y[i] > 0 else raw[i]
                out.loss[i] += r if r > 0 else 0
    elif kind == HINGE:
        for i in range(n):
            r = 1 - (2 * y[i] - 1) * raw[i]
            a = 1 if r > 0 else 0
            out.loss[i], out.gradient[i], out.hessian[i] = a * r, a * (1 - 2 * y[i]), a
    elif kind == CROSS_ENTROPY:
        exps(raw, -1, True, n, out.loss)
        for i in range(n):
            a = out.loss[i]
            b = 1 / (1 + a)
            out.loss[i], out.hessian[i] = 1 + a, a * b * b
            out.gradient[i] = (1 - y[i]) - a * b if raw[i] > 0 else a * b - y[i]
        if with_loss:
            take_logs(out.loss, n)
            for i in range(n):
                out.loss[i] += raw[i] * (1 - y[i] if raw[i] > 0 else -y[i])
    elif kind == EXPOSED_CROSS_ENTROPY:
        exposed_cross_entropy(y, extras, raw, n, out)
    elif kind == CLIPPED_HUBER:
        for i in range(n):
            r = raw[i] - y[i]
            a = clip(r, -parameter, parameter)
            out.loss[i], out.gradient[i], out.hessian[i] = a * (r - a / 2), a, 1
    elif kind == PSEUDO_HUBER:
        for i in range(n):
            r = raw[i] - y[i]
            a = r * (1 / parameter)
            a = 1 / sqrt(1 + a * a)
            out.loss[i], out.gradient[i], out.hessian[i] = a, r * a, a * a * a
        if with_loss:
            for i in range(n):
                out.loss[i] = (raw[i] - y[i]) * out.gradient[i] / (1 + out.loss[i])
    elif kind == FAIR:
        for i in range(n):
            r = raw[i] - y[i]
            a = parameter / (fabs(r) + parameter)
            out.gradient[i], out.hessian[i] = r * a, a * a
        if with_loss:
            for i in range(n):
                a = fabs(raw[i] - y[i]) / parameter
                b = a * a * (1 / 2. - a * (1 / 3. - a / 4)) if a < 1e-3 else a - log(1 + a)
                out.loss[i] = parameter * parameter * b
    elif kind == SQUARED_LOG:
        for i in range(n):
            a = max(raw[i] + 1, 1e-6)
            r, b = log(a / (y[i] + 1)), 1 / a
            out.loss[i], out.gradient[i], out.hessian[i] = r * r / 2, r * b, max(1 - r, 1e-6) * b * b
    elif kind == EXPECTILE:
        for i in range(n):
            r = raw[i] - y[i]
            a = parameter if r < 0 else 1 - parameter
            out.loss[i], out.gradient[i], out.hessian[i] = a * r * r / 2, a * r, a
    elif kind == SMOOTH_ABSOLUTE:
        for i in range(n):
            r = raw[i] - y[i]
            a = clip(r * steepness, -1e150, 1e150)
            a = 1 / sqrt(1 + a * a)
            out.loss[i], out.gradient[i], out.hessian[i] = fabs(r), r * a, a
    elif kind == SMOOTH_QUANTILE:
        for i in range(n):
            out.loss[i] = exp(-fabs(raw[i] - y[i]) * (50 * steepness))
        for i in range(n):
            r = raw[i] - y[i]
            a = fabs(r) * (50 * steepness)
            b = fall_per_unit(a, out.loss[i]) / (1 + out.loss[i])  # tanh(a / 2) / a
            out.loss[i] = r * (1 - parameter if r > 0 else -parameter)
            out.gradient[i] = corner * ((a * b if r > 0 else -a * b) / 2 + 0.5 - parameter)
            out.hessian[i] = max(25 * b, 0.00375)
    elif NORMAL_TIME <= kind <= EXTREME_TIME:
        failure_time_losses(
            kind - NORMAL_TIME, parameter, y, extras, raw, n, out.loss, out.gradient, out.hessian)
    elif kind == ROOT_ERROR:
        for i in range(n):
            out.loss[i] = sqrt(min(fabs(raw[i] - y[i]), parameter))
    else:
        for i in range(n):
            out.loss[i] = 1. if (raw[i] > 0) != (y[i] > 0) else 0.


cdef void softmax(
    const double* raw, int64_t stride, int64_t n_classes, int64_t n, double* powers, double* top,
    double* total,
) noexcept nogil:
    """Class k's probability in row i is `powers[k * BLOCK + i] / total[i]`."""
    cdef double[BLOCK] below
    cdef int64_t i, k
    for i in range(n):
        top[i], total[i] = raw[i], 0
    for k in range(1, n_classes):
        for i in range(n):
            top[i] = max(top[i], raw[k * stride + i])
    for k in range(n_classes):
        for i in range(n):
            below[i] = raw[k * stride + i] - top[i]
        exps(below, 1, False, n, powers + k * BLOCK)
        for i in range(n):
            total[i] += powers[k * BLOCK + i]


cdef struct RowPass:
    int kind
    const double* parameters  # one for each output
    const double* corners  # one for each output, or NULL
    int64_t n_rows, n_outputs
    const int32_t* labels  # only one of these three is set
    const int8_t* byte_labels
    const double* targets
    int64_t target_stride  # the distance between two outputs' targets
    bint has_gaps  # whether a target may be NaN
    const double* extras  # a second number for each row, which some losses need
    const double* weights
    double* raw
    Trees trees
    const int32_t* leaves
    float* stats
    double gradient_unit
    double max_response
    bint newton
    double* details  # receives the Hessian, or the residual of a loss without one
    double* gradients
    bint with_loss
    const uint8_t* mask
    double* row_losses


cdef inline float to_float(double x) noexcept nogil:
    return <float> clip(x, -LARGEST_FLOAT, LARGEST_FLOAT)


cdef void write_stats(
    const RowPass* job, Derivatives* d, int64_t output, int64_t start, int64_t n
) noexcept nogil:
    cdef int64_t i, at = output * job.n_rows + start
    cdef const double* w = offset_or_null(job.weights, start)
    cdef float* stats = job.stats + 2 * at
    cdef double inverse_unit = 1 / job.gradient_unit, limit = job.max_response
    cdef bint newton = job.newton and has_curvature(job.kind)
    if job.details != NULL:
        memcpy(job.details + at, d.hessian, 8 * n)
    if job.gradients != NULL:
        memcpy(job.gradients + at, d.gradient, 8 * n)
    if job.stats == NULL:
        return
    if limit < INFINITY:
        for i in range(n):
            d.gradient[i] = clip(d.gradient[i], -limit * d.hessian[i], limit * d.hessian[i])
    if not newton:
        for i in range(n):
            d.hessian[i] = 1
    if w != NULL:
        for i in range(n):
            d.gradient[i] *= w[i]
            d.hessian[i] *= w[i]
    for i in range(n):
        stats[2 * i] = to_float(d.gradient[i] * inverse_unit)
        stats[2 * i + 1] = to_float(d.hessian[i])


cdef void skip_gaps(
    const RowPass* job, const double* y, int64_t output, int64_t start, int64_t n, double* loss
) noexcept nogil:
    """A missing target has no loss and no statistics, and its detail is NaN."""
    cdef int64_t i, at = output * job.n_rows + start
    for i in range(n):
        loss[i] = loss[i] if y[i] == y[i] else 0
    if job.stats != NULL:
        for i in range(n):
            job.stats[2 * (at + i)] = job.stats[2 * (at + i)] if y[i] == y[i] else 0
            job.stats[2 * (at + i) + 1] = job.stats[2 * (at + i) + 1] if y[i] == y[i] else 0
    if job.details != NULL:
        for i in range(n):
            job.details[at + i] = job.details[at + i] if y[i] == y[i] else NAN
    if job.gradients != NULL:
        for i in range(n):
            job.gradients[at + i] = job.gradients[at + i] if y[i] == y[i] else 0


cdef void multinomial(
    const RowPass* job, const double* y, int64_t start, int64_t n, double* powers, double* loss
) noexcept nogil:
    cdef Derivatives d
    cdef double[BLOCK] top, total
    cdef int64_t i, k
    cdef double p
    softmax(job.raw + start, job.n_rows, job.n_outputs, n, powers, top, total)
    if job.with_loss:
        for i in range(n):
            check_index(<int64_t> y[i], job.n_outputs)
            loss[i] = top[i] - job.raw[<int32_t> y[i] * job.n_rows + start + i]
        for i in range(n):
            loss[i] += log(total[i])
    for i in range(n):
        total[i] = 1 / total[i]
    if job.stats != NULL or job.details != NULL:
        for k in range(job.n_outputs):
            for i in range(n):
                p = powers[k * BLOCK + i] * total[i]
                d.gradient[i], d.hessian[i] = p - 1 if y[i] == <double> k else p, p * (1 - p)
            write_stats(job, &d, k, start, n)


cdef void multiclass_errors(
    const RowPass* job, const double* y, int64_t start, int64_t n, double* loss
) noexcept nogil:
    cdef double[BLOCK] top, best
    cdef int64_t i, k
    cdef const double* raw
    for i in range(n):
        top[i], best[i] = job.raw[start + i], 0
    for k in range(1, job.n_outputs):
        raw = job.raw + k * job.n_rows + start
        for i in range(n):
            best[i] = <double> k if raw[i] > top[i] else best[i]
            top[i] = max(top[i], raw[i])
    for i in range(n):
        loss[i] = 1. if best[i] != y[i] else 0.


cdef void sum_losses(
    const RowPass* job, const double* loss, int64_t start, int64_t n, ExactSum* sums
) noexcept nogil:
    cdef double[BLOCK] chosen
    cdef int64_t i
    cdef const double* w = offset_or_null(job.weights, start)
    if job.row_losses != NULL:
        memcpy(job.row_losses + start, loss, 8 * n)
    add_weighted(sums, loss, w, n)
    if job.mask != NULL:
        for i in range(n):
            chosen[i] = <double> (job.mask[start + i] != 0)
        add_weighted(sums + 2, chosen, w, n)
        for i in range(n):
            chosen[i] *= loss[i]
        add_weighted(sums + 1, chosen, w, n)


cdef void pass_block(const RowPass* job, int64_t start, double* powers, ExactSum* sums) noexcept nogil:
    cdef Derivatives d
    cdef double[BLOCK] labels, matches, loss
    cdef const double* y = labels
    cdef int64_t i, k, n = min(BLOCK, job.n_rows - start)
    cdef int kind = BINOMIAL if job.kind == ONE_AGAINST_ALL else job.kind
    for k in range(job.trees.count):
        prefetch_bytes(job.leaves + k * job.n_rows + start + BLOCK, 4 * BLOCK)
        add_leaves(&job.trees, k, job.leaves + k * job.n_rows + start, n, job.raw + start, job.n_rows)
    if not job.with_loss and job.stats == NULL and job.details == NULL:
        return
    if job.labels != NULL:
        for i in range(n):
            labels[i] = job.labels[start + i]
        prefetch_bytes(job.labels + start + BLOCK, 4 * BLOCK)
    elif job.byte_labels != NULL:
        for i in range(n):
            labels[i] = job.byte_labels[start + i]
        prefetch_bytes(job.byte_labels + start + BLOCK, BLOCK)
    if job.kind == MULTINOMIAL:
        multinomial(job, y, start, n, powers, loss)
    elif job.kind == ERROR_RATE and job.n_outputs > 1 and job.targets == NULL:
        multiclass_errors(job, y, start, n, loss)
    else:
        for k in range(job.n_outputs):
            if job.targets != NULL:
                y = job.targets + k * job.target_stride + start
            elif job.kind == ONE_AGAINST_ALL:
                for i in range(n):
                    matches[i] = labels[i] == <double> k
                y = matches
            pointwise(kind, job.parameters[k], job.corners[k] if job.corners != NULL else 0, y,
                      offset_or_null(job.extras, start), job.raw + k * job.n_rows + start, n,
                      job.with_loss, &d)
            prefetch_bytes(job.raw + k * job.n_rows + start + BLOCK, 8 * BLOCK)
            write_stats(job, &d, k, start, n)
            if job.has_gaps:
                skip_gaps(job, y, k, start, n, d.loss)
            if job.with_loss:
                for i in range(n):
                    loss[i] = d.loss[i] + loss[i] if k else d.loss[i]
    if job.with_loss:
        sum_losses(job, loss, start, n, sums)


def row_pass(
    LossKind kind, parameters, y, weights, raw, shards, int n_threads, *, forest=None, leaves=None,
    stats=None, details=None, bint newton=True, double gradient_unit=1,
    double max_response=INFINITY, bint with_loss=False, mask=None, row_losses=None, corners=None,
    bint has_gaps=False, extras=None, gradients=None,
):
    """Add `forest` to `raw` by each row's `leaves`, then evaluate the loss there.

    `stats` receives each row's weighted gradient, in gradient_units and at most max_response
    times the Hessian, beside its weighted Hessian (`newton`) or its weight. `details` receives the
    Hessian, or the residual of a loss without one. With `with_loss`, returns the weighted sums of
    the loss over all rows and over those in the mask, and the weight of the latter.

    `corners` holds, for each output, the residual within which the gradient of the absolute and
    pinball losses passes from one slope to the other. With `has_gaps`, targets that are NaN are
    skipped. `gradients`, if given with `details`, receives the plain gradients.
    """
    cdef RowPass job
    memset(&job, 0, sizeof(job))
    job.n_outputs, job.n_rows = raw.shape
    cdef int64_t start, n = job.n_rows, size = raw.size
    job.kind, job.newton, job.with_loss, job.has_gaps = kind, newton, with_loss, has_gaps
    job.gradient_unit, job.max_response = gradient_unit, max_response
    job.parameters, job.corners = doubles(parameters, job.n_outputs), doubles(corners, job.n_outputs)
    if y.dtype == np.int8:
        job.byte_labels = <const int8_t*> bytes_of(y, n)
    elif y.dtype.kind == "i":
        job.labels = int32s(y, n)
    elif kind == MULTINOMIAL:
        raise TypeError("The multinomial loss needs integer labels.")
    else:
        job.target_stride = n if y.ndim == 2 else 0
        job.targets = doubles(y, size if y.ndim == 2 else n)
    job.weights, job.raw, job.details = doubles(weights, n), doubles(raw, size), doubles(details, size)
    job.stats, job.mask = floats(stats, 2 * size), bytes_of(mask, n)
    job.row_losses, job.gradients = doubles(row_losses, n), doubles(gradients, size)
    job.extras = doubles(extras, n)
    if forest is not None:
        job.trees = trees_of(forest)
        job.leaves = int32s(leaves, job.trees.count * n)
    cdef int team = team_for(size, n_threads)
    scratch = np.empty(team * job.n_outputs * BLOCK)
    cdef double* powers = doubles(scratch, scratch.size)
    cdef Sums sums = Sums(team, 3)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        pass_block(&job, start, powers + threadid() * job.n_outputs * BLOCK, sums.of_this_thread())
    return sums.values(shards) if with_loss else None


cdef void probability_block(
    const double* raw, int64_t stride, int64_t n_outputs, int64_t n, double* powers, double* out
) noexcept nogil:
    cdef double[BLOCK] top, total
    cdef int64_t i, k
    cdef double a, likelier
    if n_outputs == 1:
        for i in range(n):
            a = exp(-fabs(raw[i]))
            likelier = 1 / (1 + a)
            out[2 * i] = a * likelier if raw[i] > 0 else likelier
            out[2 * i + 1] = likelier if raw[i] > 0 else a * likelier
        return
    softmax(raw, stride, n_outputs, n, powers, top, total)
    for k in range(n_outputs):
        for i in range(n):
            out[i * n_outputs + k] = powers[k * BLOCK + i] / total[i]


def probabilities(raw, int n_threads):
    """Each row's probability of each class, from one row of log-odds or a row of scores per class."""
    cdef int64_t start, n_outputs, n
    n_outputs, n = raw.shape
    cdef int64_t width = max(n_outputs, 2)
    cdef const double* scores = doubles(raw, n * n_outputs)
    cdef int team = team_for(n * n_outputs, n_threads)
    result = empty((n, width))
    cdef double* out = doubles(result, n * width)
    if n_outputs == 1 and n <= BLOCK:
        probability_block(scores, n, 1, n, NULL, out)
        return result
    scratch = empty(team * n_outputs * BLOCK)
    cdef double* powers = doubles(scratch, team * n_outputs * BLOCK)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team, schedule="static"):
        probability_block(scores + start, n, n_outputs, min(BLOCK, n - start),
                          powers + threadid() * n_outputs * BLOCK, out + start * width)
    return result
