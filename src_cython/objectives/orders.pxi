# Merging sorted scores, for the metrics that depend on their order.
#
# Uses base/common.


cdef void merge_counts(
    const double* values, int64_t n_values, const double* limits, int64_t n_limits, int64_t* below,
    int64_t* up_to,
) noexcept nogil:
    """Two merges without branches. Each waits for its own loads, so together they take no longer."""
    cdef int64_t i = 0, j = 0, k = 0, m = 0, passes
    while max(i, k) < n_values and max(j, m) < n_limits:
        below[j], passes = i, values[i] < limits[j]
        i, j = i + passes, j + 1 - passes
        up_to[m], passes = k, values[k] <= limits[m]
        k, m = k + passes, m + 1 - passes
    for j in range(j, n_limits):
        while i < n_values and values[i] < limits[j]:
            i += 1
        below[j] = i
    for m in range(m, n_limits):
        while k < n_values and values[k] <= limits[m]:
            k += 1
        up_to[m] = k


def count_lower(values, limits):
    """For each limit, the number of values below it, and then the number at or below it.

    Both must be sorted. It is `searchsorted` from the left and from the right, in linear time.
    """
    cdef int64_t n_values = len(values), n = len(limits)
    cdef const double* value = doubles(values, n_values)
    cdef const double* limit = doubles(limits, n)
    result = empty((2, n), np.int64)
    cdef int64_t* counts = int64s(result, 2 * n)
    with nogil:
        merge_counts(value, n_values, limit, n, counts, counts + n)
    return result
