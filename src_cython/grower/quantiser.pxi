# Turning the rows' statistics into the packed integers that histograms add.
#
# Each tree scales them so that they sum to about 2^50, and rounds them. Sums are then exact,
# whatever their order. A packed cell also counts its rows, in its low bits.
#
# Uses base/common, base/maths, grower/sampling.

cdef enum:
    SUM_BITS = 50
    STEP = 64  # this many rows are converted together
    # A narrow cell holds the gradient, the Hessian and the count in one word, which is a quarter
    # quicker to update. An average row then keeps 10 bits, so it serves only many, similar rows.
    NARROW_ROW_BITS = 10
    NARROW_SUM_BITS = 25
    NARROW_COUNT_BITS = 14
    NARROW_LEAST_HESSIAN = 8  # rows count as alike only if each Hessian is at least this many units
    NARROW_PROBES = 1024  # this many rows' gradients are checked for being alike

# A packed cell is a pair for (gradient, Hessian). It is one word for a class weight, for a gradient
# when all Hessians are equal, or if it is narrow.
ctypedef fused cell_t:
    int64_t
    Pair

cdef struct Quantiser:
    const float* stats  # for each row: (gradient, Hessian) or (class, weight)
    const float* earlier  # a class weight to take from each row's own, or NULL
    Sampler sampler
    double gradient_scale
    double hessian_scale
    double constant_hessian  # the scaled Hessian that all rows share, or 0 if they differ
    bint narrow
    int64_t count_bits
    int64_t mass_bits  # the mass of a cell, which is the summed size of its rows, must fit in these


cdef inline cell_t plus(cell_t a, cell_t b) noexcept nogil:
    if cell_t is Pair:
        return pair_add(a, b)
    else:
        return a + b


cdef inline cell_t minus(cell_t a, cell_t b) noexcept nogil:
    if cell_t is Pair:
        return pair_subtract(a, b)
    else:
        return a - b


cdef inline double wide_scale(double total) noexcept nogil:
    """The scale for statistics whose sizes sum to at most `total`."""
    return ldexp(1, SUM_BITS - exponent_of(total))


cdef inline int64_t quantise_weight(double weight, double scale) noexcept nogil:
    # It is at least 1, so that a side with rows always has weight.
    return to_integer(max(weight * scale, 1.))


cdef inline const float* load_stats(
    const Quantiser* q, const uint32_t* rows, int64_t n, float* buffer
) noexcept nogil:
    """The statistics of some ascending rows, side by side."""
    cdef const float* stats = q.stats
    cdef int64_t i
    if rows[n - 1] - rows[0] == n - 1 and q.sampler.odds == NULL:
        return stats + 2 * <int64_t> rows[0]
    for i in range(n):
        memcpy(buffer + 2 * i, stats + 2 * <int64_t> rows[i], 8)
    if q.sampler.odds != NULL:
        divide_by_chances(&q.sampler, buffer, n)
    return buffer


cdef inline int64_t quantise(
    const Quantiser* q, bint by_class, const uint32_t* rows, int64_t n, int64_t plane_cells,
    cell_t* values, int32_t* planes,
) noexcept nogil:
    """Write each row's packed value, and where its class's plane starts. Returns their mass."""
    cdef float[2 * STEP] gathered
    cdef const float* stats = load_stats(q, rows, n, gathered)
    cdef int64_t* words = <int64_t*> values
    cdef int64_t i, x, mass = 0, bits = q.count_bits
    cdef int32_t a, b, narrow_mass = 0
    cdef double gradient_scale = q.gradient_scale, hessian_scale = q.hessian_scale
    if cell_t is Pair:
        for i in range(n):
            x = quantise_weight(stats[2 * i + 1], hessian_scale)
            words[2 * i] = to_integer(stats[2 * i] * gradient_scale)
            words[2 * i + 1] = (x << bits) + 1
            mass += x
    elif q.narrow:
        for i in range(n):
            a = round_small(stats[2 * i] * <float> gradient_scale)
            b = max(round_small(stats[2 * i + 1] * <float> hessian_scale), 1)
            words[i] = <int64_t> (((<uint64_t> <int64_t> a << NARROW_SUM_BITS) + <uint32_t> b)
                                  << NARROW_COUNT_BITS) + 1
            narrow_mass += max(max(a, -a), b)
        mass = narrow_mass
    elif by_class:
        for i in range(n):
            words[i] = quantise_weight(stats[2 * i + 1], hessian_scale)
            planes[i] = <int32_t> stats[2 * i] * <int32_t> plane_cells
        if q.earlier != NULL:
            for i in range(n):
                words[i] -= quantise_weight(q.earlier[rows[i]], hessian_scale)
        for i in range(n):
            x = words[i]
            words[i] = <int64_t> (<uint64_t> x << bits) + 1
            mass += max(x, -x)
    else:
        for i in range(n):
            x = to_integer(stats[2 * i] * gradient_scale)
            words[i] = <int64_t> (<uint64_t> x << bits) + 1
            mass += max(x, -x)
    return mass
