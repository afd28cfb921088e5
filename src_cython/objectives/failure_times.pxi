# The likelihood of accelerated failure time: log(time) = raw score + scale * noise.
#
# A time is known to lie between two bounds. Their probability is the difference of two tails of
# the noise, which is taken on the side where both are small, and from their logarithms. So a row
# far from its prediction keeps its digits.
#
# Uses base/common, base/maths.

cdef enum Noise:
    NORMAL_NOISE
    LOGISTIC_NOISE
    EXTREME_NOISE  # the logarithm of an exponential variable, which makes times Weibull

cdef struct Tails:  # of the noise, beyond one point for each row
    double[BLOCK] log_mass
    double[BLOCK] hazard  # the density at the point, over the mass
    double[BLOCK] decay  # the negated slope of the log-density there

cdef double NARROWEST = 1e-4  # bounds that are closer than this many scales count as one point
cdef double FARTHEST = 1e6  # a row that lies more scales from its prediction counts as this far
cdef double FARTHEST_EXTREME = 30  # beyond which that noise's derivatives would overflow


cdef inline double mills_ratio(double x) noexcept nogil:
    """The normal tail beyond x >= 0, over the density at x. The relative error is below 3e-14."""
    # The polynomial interpolates (x + 4) times the ratio at 20 Chebyshev points of t.
    cdef double inverse = 1 / (x + 4)
    cdef double t = (x - 4) * inverse
    cdef double s = t * t
    cdef double even = 1.893219063308448 + s * (0.9704095548750451 + s * (0.1513917620649914 + s * (
        -0.008722292071423252 + s * (3.342234209497974e-4 + s * (-4.7019217618071685e-6 + s * (
            1.6035263342928375e-6 + s * (-1.2886732292827218e-6 + s * (
                4.0688901208341107e-7 + s * -5.6787393987178804e-8))))))))
    cdef double odd = -1.5237709108199777 + s * (-0.4675409629994517 + s * (-0.018900450823788616 + s * (
        0.004087855189767708 + s * (-5.792661159318869e-4 + s * (8.808397524262547e-5 + s * (
            -1.4817157170909926e-5 + s * (2.533302176743745e-6 + s * (
                -3.721041139215228e-7 + s * 3.292225301265717e-8))))))))
    return (even + t * odd) * inverse


cdef void find_tails(int noise, const double* z, const double* side, int64_t n, Tails* out) noexcept nogil:
    """The tail above z where `side` is 1, and that below it where `side` is -1."""
    cdef int64_t i
    cdef double x, a, b, log_density, density
    if noise == NORMAL_NOISE:
        for i in range(n):
            out.hazard[i] = mills_ratio(fabs(z[i]))
        for i in range(n):
            x, a = z[i] * side[i], out.hazard[i]
            log_density = -x * x / 2 - 0.9189385332046728
            density = exp(log_density)
            b = a if x > 0 else 1 - density * a
            out.log_mass[i] = log(b) + (log_density if x > 0 else 0)
            out.hazard[i], out.decay[i] = (1 if x > 0 else density) / b, z[i]
    elif noise == LOGISTIC_NOISE:
        for i in range(n):
            x = z[i] * side[i]
            a = exp(-fabs(x))
            out.log_mass[i] = -log(1 + a) - (x if x > 0 else 0)
            b = (1 if x > 0 else a) / (1 + a)
            out.hazard[i], out.decay[i] = b, side[i] * (2 * b - 1)
    else:
        for i in range(n):
            out.hazard[i] = exp(min(z[i], 2 * FARTHEST_EXTREME))
        for i in range(n):
            a = out.hazard[i]
            b = exp(-a)
            x = fall_per_unit(a, b)
            out.log_mass[i] = -a if side[i] > 0 else min(z[i], 2 * FARTHEST_EXTREME) + log(x)
            out.hazard[i], out.decay[i] = a if side[i] > 0 else b / x, a - 1


cdef void point_losses(
    int noise, const double* z, int64_t n, double* loss, double* slope, double* curvature
) noexcept nogil:
    """The negated log-density of the noise, and its derivatives."""
    cdef int64_t i
    cdef double a, b
    if noise == NORMAL_NOISE:
        for i in range(n):
            loss[i], slope[i], curvature[i] = z[i] * z[i] / 2 + 0.9189385332046728, z[i], 1
    elif noise == LOGISTIC_NOISE:
        for i in range(n):
            a = exp(-fabs(z[i]))
            b = 1 / (1 + a)
            loss[i], curvature[i] = fabs(z[i]) - 2 * log(b), 2 * a * b * b
            slope[i] = (1 - a) * b if z[i] > 0 else (a - 1) * b
    else:
        for i in range(n):
            a = exp(z[i])
            loss[i], slope[i], curvature[i] = a - z[i], a - 1, a


cdef void failure_time_losses(
    int noise, double scale, const double* lower, const double* upper, const double* raw, int64_t n,
    double* loss, double* gradient, double* hessian,
) noexcept nogil:
    """`lower` and `upper` are the logarithms of the bounds, and infinite where there is none."""
    cdef double[BLOCK] middle, near, far, side, width
    cdef Tails inner, outer
    cdef int64_t i, n_intervals = 0
    cdef double low, high, reach, rest, a, b, slope, bend, inverse = 1 / scale
    cdef double farthest = FARTHEST_EXTREME if noise == EXTREME_NOISE else FARTHEST
    for i in range(n):
        width[i] = (upper[i] - lower[i]) * inverse
        reach = FARTHEST + min(width[i], FARTHEST)  # so that a distant interval keeps its width
        low = clip((lower[i] - raw[i]) * inverse, -reach, farthest)
        high = clip((upper[i] - raw[i]) * inverse, -FARTHEST, reach)
        high = min(high, low + width[i])
        middle[i], side[i] = clip((low + high) / 2, -FARTHEST, farthest), 1 if low + high >= 0 else -1
        near[i], far[i] = low if low + high >= 0 else high, high if low + high >= 0 else low
        n_intervals += (width[i] >= NARROWEST) & (width[i] < INFINITY)
    point_losses(noise, middle, n, loss, gradient, hessian)
    find_tails(noise, near, side, n, &inner)
    if n_intervals:
        find_tails(noise, far, side, n, &outer)
        for i in range(n):
            # The far tail is cut from the near one, which leaves the share `rest` of it.
            b = exp(outer.log_mass[i] - inner.log_mass[i])
            b = b if width[i] < INFINITY else 0
            rest = max(1 - b, 1e-16)
            a, b = inner.hazard[i] / rest, outer.hazard[i] * b / rest
            inner.log_mass[i] += log(rest) if width[i] < INFINITY else 0
            inner.hazard[i] = a - b
            inner.decay[i] = inner.decay[i] * a - outer.decay[i] * b
    else:
        for i in range(n):
            inner.decay[i] *= inner.hazard[i]
    for i in range(n):
        # A density of the noise becomes one of the time, or the probability of a narrow interval.
        loss[i] += lower[i] if width[i] == 0 else 0
        loss[i] -= log(width[i] if width[i] > 0 else inverse)
    for i in range(n):
        slope = side[i] * inner.hazard[i]
        bend = max(slope * slope - side[i] * inner.decay[i], 0.)
        loss[i] = loss[i] if width[i] < NARROWEST else -inner.log_mass[i]
        gradient[i] = -inverse * (gradient[i] if width[i] < NARROWEST else slope)
        hessian[i] = inverse * inverse * (hessian[i] if width[i] < NARROWEST else bend)
