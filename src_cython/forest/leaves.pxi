# A stage's bookkeeping for its leaves. They are so few that NumPy's calls would cost more than the work.
#
# Uses base/common.


def segment_owners(offsets):
    """The number of each item's segment, given where each segment starts and the last one ends."""
    cdef int64_t i, segment, n = len(offsets) - 1
    cdef const int64_t* starts = int64s(offsets, n + 1)
    for segment in range(n):
        if starts[segment + 1] < starts[segment]:
            raise ValueError("Offsets must not fall.")
    result = empty(starts[n] - starts[0], np.int32)
    cdef int32_t* owners = int32s(result, starts[n] - starts[0])
    for segment in range(n):
        for i in range(starts[segment] - starts[0], starts[segment + 1] - starts[0]):
            owners[i] = segment
    return result


def newton_steps(totals, double l1, double l2):
    """The penalised step of each row of totals: a count, a Hessian and a gradient."""
    cdef int64_t i, n = len(totals)
    cdef const double* sums = doubles(totals, 3 * n)
    cdef double gradient
    result = empty(n)
    cdef double* steps = doubles(result, n)
    for i in range(n):
        gradient = sums[3 * i + 2]
        if l1:
            gradient -= min(max(gradient, -l1), l1)
        steps[i] = -gradient / max(sums[3 * i + 1] + l2, 1e-300)
    return result


def scale_within(values, double factor, double bound, out):
    """Write the values times the factor, cut off at the bound on either side. NaN stays NaN."""
    cdef int64_t i, n = len(values)
    cdef const double* given = doubles(values, n)
    cdef double* scaled = doubles(out, n)
    cdef double x
    for i in range(n):
        x = factor * given[i]
        scaled[i] = bound if x > bound else -bound if x < -bound else x
