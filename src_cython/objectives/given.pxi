# Gradients and Hessians that Python code has computed, as the statistics that trees are grown from.
#
# Uses base/common, base/maths, base/sums, objectives/gradients.


cdef int64_t store_block(
    const double* gradients, const double* hessians, const double* w, int64_t n, double inverse_unit,
    float* stats,
) noexcept nogil:
    """Returns whether any of them is not finite."""
    cdef int64_t i
    cdef double weight
    for i in range(n):
        weight = w[i] if w != NULL else 1
        stats[2 * i] = to_float(gradients[i] * (weight * inverse_unit))
        stats[2 * i + 1] = to_float(max(hessians[i] * weight, 0))
    return max(largest_term(gradients, NULL, n), largest_term(hessians, NULL, n)) >= bits_of(INFINITY)


def store_derivatives(gradients, hessians, weights, double gradient_unit, stats, int n_threads):
    """Write one output's weighted statistics. Returns whether the derivatives are all finite."""
    cdef int64_t start, faults = 0, n = len(gradients)
    cdef const double* g = doubles(gradients, n)
    cdef const double* h = doubles(hessians, n)
    cdef const double* w = doubles(weights, n)
    cdef float* out = floats(stats, 2 * n)
    for start in prange(0, n, BLOCK, nogil=True, num_threads=team_for(n, n_threads), schedule="static"):
        faults += store_block(g + start, h + start, offset_or_null(w, start), min(BLOCK, n - start),
                              1 / gradient_unit, out + 2 * start)
    return not faults
